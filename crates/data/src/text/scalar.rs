//! [`Scalars`]: what fits a type that is not nested, and the array that such values make.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, NullArray, PrimitiveBuilder, StringBuilder,
};
use arrow::datatypes::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::number::{Number, parse_f32, parse_f64, parse_integer, parse_non_finite};
use super::row::Kind;
use super::time::{Moment, parse_duration, parse_time_of_day};

/// Both passes use it, so the second never meets a value that the first judged differently.
pub(super) trait Scalars: Send {
    /// Whether a value that is not null keeps its meaning in this type.
    fn fits(&self, kind: Kind, text: &str) -> bool;

    /// Adds a value. One that cannot be read as this type adds a null, and returns false.
    fn push(&mut self, text: Option<&str>) -> bool;

    /// Takes the array, which may still need a cast that cannot change a value.
    fn finish(&mut self) -> ArrayRef;
}

/// `None` for a type that is nested, or that text cannot hold.
pub(super) fn scalars(data_type: &DataType) -> Option<Box<dyn Scalars>> {
    use DataType::*;
    use TimeUnit::*;
    let to = data_type;
    let decimal = |text: &str, precision, scale| Number::parse(text)?.scaled(precision, scale);
    Some(match *to {
        Null => Box::new(Nulls(0)),
        Boolean => Box::new(BooleanBuilder::new()),
        Utf8 | LargeUtf8 | Utf8View => Box::new(StringBuilder::new()),
        Binary | LargeBinary | BinaryView => {
            Box::new(Bytes { builder: BinaryBuilder::new(), length: None })
        }
        FixedSizeBinary(length) => {
            Box::new(Bytes { builder: BinaryBuilder::new(), length: length.try_into().ok() })
        }
        Int8 => parsed::<Int8Type>(to, parse_integer),
        Int16 => parsed::<Int16Type>(to, parse_integer),
        Int32 => parsed::<Int32Type>(to, parse_integer),
        Int64 => parsed::<Int64Type>(to, parse_integer),
        UInt8 => parsed::<UInt8Type>(to, parse_integer),
        UInt16 => parsed::<UInt16Type>(to, parse_integer),
        UInt32 => parsed::<UInt32Type>(to, parse_integer),
        UInt64 => parsed::<UInt64Type>(to, parse_integer),
        Float16 => parsed::<Float16Type>(to, |text| {
            let wide = parse_f32(text)?;
            let narrow = <Float16Type as ArrowPrimitiveType>::Native::from_f32(wide);
            (wide.is_nan() || narrow.to_f32() == wide).then_some(narrow)
        }),
        Float32 => parsed::<Float32Type>(to, parse_f32),
        Float64 => parsed::<Float64Type>(to, parse_f64),
        Decimal32(all, scale) => parsed::<Decimal32Type>(to, move |text| {
            decimal(text, all, scale)?.to_i128()?.try_into().ok()
        }),
        Decimal64(all, scale) => parsed::<Decimal64Type>(to, move |text| {
            decimal(text, all, scale)?.to_i128()?.try_into().ok()
        }),
        Decimal128(all, scale) => {
            parsed::<Decimal128Type>(to, move |text| decimal(text, all, scale)?.to_i128())
        }
        Decimal256(all, scale) => {
            parsed::<Decimal256Type>(to, move |text| decimal(text, all, scale))
        }
        Date32 => parsed::<Date32Type>(to, |text| Moment::parse(text)?.days()),
        Date64 => parsed::<Date64Type>(to, |text| {
            Some(i64::from(Moment::parse(text)?.days()?) * 86_400_000)
        }),
        Time32(Second) => parsed::<Time32SecondType>(to, |text| parse_time_of_day(text, Second)),
        Timestamp(Second, ref zone) => timestamps::<TimestampSecondType>(to, zone.is_some()),
        Time32(Millisecond) => {
            parsed::<Time32MillisecondType>(to, |text| parse_time_of_day(text, Millisecond))
        }
        Time64(Microsecond) => {
            parsed::<Time64MicrosecondType>(to, |text| parse_time_of_day(text, Microsecond))
        }
        Time64(Nanosecond) => {
            parsed::<Time64NanosecondType>(to, |text| parse_time_of_day(text, Nanosecond))
        }
        Timestamp(Millisecond, ref zone) => {
            timestamps::<TimestampMillisecondType>(to, zone.is_some())
        }
        Timestamp(Microsecond, ref zone) => {
            timestamps::<TimestampMicrosecondType>(to, zone.is_some())
        }
        Timestamp(Nanosecond, ref zone) => {
            timestamps::<TimestampNanosecondType>(to, zone.is_some())
        }
        Duration(Second) => parsed::<DurationSecondType>(to, |text| parse_duration(text, Second)),
        Duration(Millisecond) => {
            parsed::<DurationMillisecondType>(to, |text| parse_duration(text, Millisecond))
        }
        Duration(Microsecond) => {
            parsed::<DurationMicrosecondType>(to, |text| parse_duration(text, Microsecond))
        }
        Duration(Nanosecond) => {
            parsed::<DurationNanosecondType>(to, |text| parse_duration(text, Nanosecond))
        }
        Dictionary(_, ref value) => return scalars(value),
        _ => return None,
    })
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn timestamps<T: ArrowTimestampType>(data_type: &DataType, has_zone: bool) -> Box<dyn Scalars> {
    parsed::<T>(data_type, move |text| {
        Moment::parse(text).filter(|moment| moment.has_offset == has_zone)?.count(T::UNIT)
    })
}

fn parsed<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Scalars> {
    let builder = PrimitiveBuilder::<T>::with_capacity(0).with_data_type(data_type.clone());
    Box::new(Parsed { builder, parse })
}

struct Parsed<T: ArrowPrimitiveType, F> {
    builder: PrimitiveBuilder<T>,
    parse: F,
}

impl<T: ArrowPrimitiveType, F: Fn(&str) -> Option<T::Native> + Send> Scalars for Parsed<T, F> {
    fn fits(&self, kind: Kind, text: &str) -> bool {
        // In JSON a string is not a number, except where a number would be invalid or be rounded.
        let is_quoted_number = kind == Kind::String
            && (T::DATA_TYPE.is_integer()
                || (T::DATA_TYPE.is_floating() && parse_non_finite(text).is_none()));
        !is_quoted_number && (self.parse)(text).is_some()
    }

    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(&self.parse);
        self.builder.append_option(value);
        value.is_some() == text.is_some()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.builder.finish())
    }
}

impl Scalars for StringBuilder {
    fn fits(&self, kind: Kind, _: &str) -> bool {
        matches!(kind, Kind::Cell | Kind::String)
    }

    fn push(&mut self, text: Option<&str>) -> bool {
        self.append_option(text);
        true
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(StringBuilder::finish(self))
    }
}

impl Scalars for BooleanBuilder {
    fn fits(&self, kind: Kind, text: &str) -> bool {
        kind != Kind::String && parse_boolean(text).is_some()
    }

    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(parse_boolean);
        self.append_option(value);
        value.is_some() == text.is_some()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(BooleanBuilder::finish(self))
    }
}

struct Bytes {
    builder: BinaryBuilder,
    length: Option<usize>,
}

impl Bytes {
    fn decode(&self, text: &str) -> Option<Vec<u8>> {
        STANDARD
            .decode(text)
            .ok()
            .filter(|bytes| self.length.is_none_or(|length| length == bytes.len()))
    }
}

impl Scalars for Bytes {
    fn fits(&self, kind: Kind, text: &str) -> bool {
        matches!(kind, Kind::Cell | Kind::String) && self.decode(text).is_some()
    }

    fn push(&mut self, text: Option<&str>) -> bool {
        let value = text.and_then(|text| self.decode(text));
        self.builder.append_option(value.as_ref());
        value.is_some() == text.is_some()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.builder.finish())
    }
}

struct Nulls(usize);

impl Scalars for Nulls {
    fn fits(&self, _: Kind, _: &str) -> bool {
        false
    }

    fn push(&mut self, text: Option<&str>) -> bool {
        self.0 += 1;
        text.is_none()
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(NullArray::new(std::mem::take(&mut self.0)))
    }
}
