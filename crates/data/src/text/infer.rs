//! [`Evidence`]: the narrowest type that keeps every value seen so far.

use arrow::datatypes::{DataType, TimeUnit};

use super::number::{
    Number, parse_f64, parse_non_finite, parse_plain_fraction, parse_small_integer,
};
use super::row::Kind;
use super::scalar::parse_boolean;
use super::time::Moment;

const BOOLEAN: u8 = 1;
const INTEGER: u8 = 1 << 1;
const FLOAT: u8 = 1 << 2;
const DATE: u8 = 1 << 3;
const LOCAL: u8 = 1 << 4;
const ZONED: u8 = 1 << 5;
const MICROS: u8 = 1 << 6;
const NANOS: u8 = 1 << 7;

/// The types that are still possible. Text always is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Evidence {
    possible: u8,
    /// JSON strings are text, unless the column was sent as strings that stood for another type.
    strings_may_be: u8,
}

impl Evidence {
    pub(crate) fn new(input: Option<&DataType>) -> Self {
        let strings_may_be = match input {
            Some(input) if input.is_floating() => FLOAT,
            Some(input) if input.is_temporal() => DATE | LOCAL | ZONED | MICROS | NANOS,
            _ => 0,
        };
        Self { possible: u8::MAX, strings_may_be }
    }

    #[inline]
    pub(crate) fn observe(&mut self, kind: Kind, text: &str) {
        if self.possible != 0 {
            self.possible &= match kind {
                Kind::String if parse_non_finite(text).is_some() => FLOAT & self.strings_may_be,
                Kind::String => types_holding(text) & !FLOAT & self.strings_may_be,
                _ => types_holding(text),
            };
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.possible &= other.possible;
    }

    /// Whether no further value can change the type.
    #[inline]
    pub(crate) fn is_settled(self) -> bool {
        self.possible == 0
    }

    pub(crate) fn settle_on_text(&mut self) {
        self.possible = 0;
    }

    pub(crate) fn data_type(self) -> DataType {
        let allows = |types: u8| self.possible & types != 0;
        let unit = if allows(MICROS) { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
        let candidates = [
            (allows(BOOLEAN), DataType::Boolean),
            (allows(INTEGER), DataType::Int64),
            (allows(FLOAT), DataType::Float64),
            (allows(DATE), DataType::Date32),
            (allows(LOCAL) && allows(MICROS | NANOS), DataType::Timestamp(unit, None)),
            (
                allows(ZONED) && allows(MICROS | NANOS),
                DataType::Timestamp(unit, Some("UTC".into())),
            ),
        ];
        candidates
            .into_iter()
            .find_map(|(is_possible, found)| is_possible.then_some(found))
            .unwrap_or(DataType::Utf8)
    }
}

#[inline]
fn types_holding(text: &str) -> u8 {
    let only_if = |condition: bool, types: u8| if condition { types } else { 0 };
    if parse_small_integer(text).is_some() {
        INTEGER | FLOAT
    } else if parse_plain_fraction(text).is_some() {
        FLOAT
    } else if Number::parse(text).is_some_and(Number::looks_whole) {
        // What is too long for an integer is an id, even where a float happens to hold it.
        text.parse::<i64>().map_or(0, |_| INTEGER | only_if(parse_f64(text).is_some(), FLOAT))
    } else if let Some(moment) = Moment::parse(text) {
        only_if(!moment.has_time, DATE)
            | if moment.has_offset { ZONED } else { LOCAL }
            | only_if(moment.count(TimeUnit::Microsecond).is_some(), MICROS)
            | only_if(moment.count(TimeUnit::Nanosecond).is_some(), NANOS)
    } else {
        only_if(parse_f64(text).is_some(), FLOAT) | only_if(parse_boolean(text).is_some(), BOOLEAN)
    }
}
