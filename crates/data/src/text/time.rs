//! Dates, times and durations in ISO 8601, read only into types that keep their value.

use std::sync::LazyLock;

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::TimeUnit;

use super::number::Number;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;
const DATE_LENGTH: usize = "2013-01-01".len();

static UTC: LazyLock<Option<Tz>> = LazyLock::new(|| "+00:00".parse().ok());

/// A date, with or without a time and an offset.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment {
    /// Since 1970: in UTC if there is an offset.
    nanos: i128,
    pub(super) has_time: bool,
    pub(super) has_offset: bool,
}

impl Moment {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.as_bytes().get(4) != Some(&b'-') || has_excess_digits(text) {
            return None;
        }
        let time = text.get(DATE_LENGTH..)?;
        let parsed = string_to_datetime(UTC.as_ref()?, text).ok()?;
        // A leap second has no number of its own.
        let nanos = Some(i128::from(parsed.timestamp_subsec_nanos()))
            .filter(|&nanos| nanos < NANOS_PER_SECOND)?;
        Some(Self {
            nanos: i128::from(parsed.timestamp()) * NANOS_PER_SECOND + nanos,
            has_time: !time.is_empty(),
            has_offset: time.bytes().skip(1).any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.')),
        })
    }

    #[inline]
    pub(super) fn count(self, unit: TimeUnit) -> Option<i64> {
        divide_exactly(self.nanos, nanos_per(unit))
    }

    pub(super) fn days(self) -> Option<i32> {
        divide_exactly(self.nanos, NANOS_PER_DAY).filter(|_| !self.has_offset)
    }
}

pub(super) fn parse_time_of_day<T: TryFrom<i128>>(text: &str, unit: TimeUnit) -> Option<T> {
    let nanos = i128::from(string_to_time_nanoseconds(text).ok()?);
    divide_exactly(nanos, nanos_per(unit))
        .filter(|_| nanos < NANOS_PER_DAY && !has_excess_digits(text))
}

/// Reads what [`format_duration`] writes.
pub(super) fn parse_duration(text: &str, unit: TimeUnit) -> Option<i64> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let seconds = Number::parse(unsigned.strip_prefix("PT")?.strip_suffix('S')?)?;
    divide_exactly(sign * seconds.scaled(30, 9)?.to_i128()?, nanos_per(unit))
}

/// Writes a duration in seconds, as in `PT1.5S`.
pub(super) fn format_duration(count: i64, unit: TimeUnit) -> String {
    let nanos = i128::from(count).abs() * nanos_per(unit);
    let seconds = format!("{}.{:09}", nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
    format!(
        "{}PT{}S",
        if count < 0 { "-" } else { "" },
        seconds.trim_end_matches('0').trim_end_matches('.')
    )
}

/// Arrow's parsers drop what follows the nanoseconds.
fn has_excess_digits(text: &str) -> bool {
    text.len() > ".123456789".len()
        && text.contains('.')
        && text
            .bytes()
            .skip_while(|&byte| byte != b'.')
            .skip(1)
            .take_while(u8::is_ascii_digit)
            .skip(9)
            .any(|digit| digit != b'0')
}

fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

#[inline]
fn divide_exactly<T: TryFrom<i128>>(nanos: i128, step: i128) -> Option<T> {
    // Dividing 128 bits is several times slower.
    let count = match (i64::try_from(nanos), i64::try_from(step)) {
        (Ok(nanos), Ok(step)) => (nanos / step).into(),
        _ => nanos / step,
    };
    if count * step == nanos { count.try_into().ok() } else { None }
}
