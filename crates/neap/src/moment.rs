//! Reading a deadline or a not-before time.

use chrono::{FixedOffset, Local, MappedLocalTime, NaiveDate, NaiveDateTime, TimeZone};
use neap_scheduler::Moment;
use neap_types::Time;
use toml::value::{Datetime, Offset};

const FORMS: &str =
    "give a length such as \"8h\", or a date and time such as \"2030-01-31T06:00:00+01:00\"";

/// Reads a length of time, or an RFC 3339 date and time. One with no offset is in this machine's
/// time zone.
pub(crate) fn parse(text: &str) -> Result<Moment, String> {
    let text = text.trim();
    let moment = match text.parse::<Datetime>() {
        Ok(written) => Moment::At(instant(written)?),
        Err(why) if text.contains([':', '-', '/']) => {
            return Err(format!("this is not a time ({why}): {FORMS}"));
        }
        Err(_) => Moment::After(
            humantime::parse_duration(text)
                .map_err(|why| format!("this is not a time ({why}): {FORMS}"))?,
        ),
    };
    moment.validate().map(|()| moment)
}

fn instant(written: Datetime) -> Result<Time, String> {
    let plain = plain(written)?;
    let millis = match written.offset {
        None => millis_in(&Local, plain),
        Some(Offset::Z) => Some(plain.and_utc().timestamp_millis()),
        Some(Offset::Custom { minutes }) => {
            FixedOffset::east_opt(i32::from(minutes) * 60).and_then(|zone| millis_in(&zone, plain))
        }
    };
    let millis = millis.ok_or_else(|| {
        format!("the clocks here skip or repeat {written}: add an offset, such as Z or +01:00")
    })?;
    Ok(Time::from_millis(millis.try_into().unwrap_or(0)))
}

fn plain(written: Datetime) -> Result<NaiveDateTime, String> {
    let (date, time) = match (written.date, written.time) {
        (Some(date), Some(time)) => (date, time),
        (Some(date), None) => return Err(format!("add the time of day, as in {date}T06:00:00")),
        (None, _) => return Err(format!("{written} does not say which day: {FORMS}")),
    };
    // TOML allows a leap second.
    let (second, nanos) = (time.second.unwrap_or(0).min(59), time.nanosecond.unwrap_or(0));
    let day = NaiveDate::from_ymd_opt(date.year.into(), date.month.into(), date.day.into());
    day.and_then(|it| {
        it.and_hms_nano_opt(time.hour.into(), time.minute.into(), second.into(), nanos)
    })
    .ok_or_else(|| format!("there is no such time as {written}"))
}

fn millis_in(zone: &impl TimeZone, plain: NaiveDateTime) -> Option<i64> {
    match zone.from_local_datetime(&plain) {
        MappedLocalTime::Single(time) => Some(time.timestamp_millis()),
        MappedLocalTime::Ambiguous(..) | MappedLocalTime::None => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn lengths_and_dates_are_read() {
        assert_eq!(parse(" 1h 30m"), Ok(Moment::After(Duration::from_secs(5400))));
        for text in [
            "2030-01-01T00:00:00Z",
            "2030-01-01 00:00z",
            "2030-01-01T05:30:00+05:30",
            "2029-12-31T16:00:00.0004-08:00",
        ] {
            assert_eq!(parse(text), Ok(Moment::At(Time::from_millis(1_893_456_000_000))), "{text}");
        }
    }

    #[test]
    fn what_could_mean_several_times_is_refused() {
        for (text, saying) in [
            ("8", "give a length"),
            ("tomorrow", "give a length"),
            ("01/02/2030", "2030-01-31T"),
            ("2030-02-30T00:00:00Z", "not a time"),
            ("2030-01-31", "as in 2030-01-31T06:00:00"),
            ("22:00", "which day"),
            ("11years", "limit of 10 years"),
            ("9999-01-01T00:00:00Z", "2999"),
        ] {
            let message = parse(text).unwrap_err();
            assert!(message.contains(saying), "{text}: {message}");
        }
    }
}
