//! A column of every type that Parquet stores as it is, with awkward values.

use std::sync::Arc;

use neap_data::arrow::array::*;
use neap_data::arrow::compute::cast;
use neap_data::arrow::datatypes::DataType::*;
use neap_data::arrow::datatypes::TimeUnit::*;
use neap_data::arrow::datatypes::{DataType, Field, Int32Type};

pub(crate) fn dictionary(key: DataType, value: DataType) -> DataType {
    Dictionary(Box::new(key), Box::new(value))
}

fn casts(array: impl Array, types: impl IntoIterator<Item = DataType>) -> Vec<ArrayRef> {
    types.into_iter().map(|data_type| cast(&array, &data_type).unwrap()).collect()
}

pub(crate) fn flat_columns() -> Vec<ArrayRef> {
    let texts =
        ["", "NA", "007", "a,\"b\"\r\n\nc", " é\u{1}\\", "\u{feff}", "null", "\r"].map(Some);
    let floats = [
        0.1,
        -0.0,
        f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::MAX,
        5e-324,
        1e16,
        2.0,
        1.0 / 3.0,
    ];
    let zones = [None, Some("UTC"), Some("America/New_York"), Some("+05:30")];
    let timestamps = [Millisecond, Microsecond, Nanosecond]
        .map(|unit| zones.map(|zone| Timestamp(unit, zone.map(Into::into))));
    let (strings, bytes) = ([Utf8, LargeUtf8, Utf8View], [Binary, LargeBinary, BinaryView]);
    let texts = || StringArray::from_iter(texts.into_iter().chain([None]));
    [
        casts(NullArray::new(2), [Null, Int32, Utf8, Timestamp(Millisecond, None)]),
        casts(BooleanArray::from(vec![Some(true), None, Some(false)]), [Boolean]),
        casts(
            Int64Array::from(vec![Some(0), None, Some(127), Some(-128), None]),
            [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, dictionary(Int8, Int64)],
        ),
        casts(
            Float64Array::from_iter(floats.map(Some).into_iter().chain([None])),
            [Float16, Float32, Float64],
        ),
        casts(
            StringArray::from(vec![Some("0"), Some("-1234.5"), None, Some("0.01")]),
            [
                Decimal32(7, 2),
                Decimal64(12, 3),
                Decimal128(10, 2),
                Decimal128(38, 18),
                Decimal256(60, 20),
            ],
        ),
        casts(texts(), [strings, bytes].concat()),
        casts(
            texts(),
            [dictionary(Int8, Utf8), dictionary(UInt32, LargeUtf8), dictionary(Int32, Binary)],
        ),
        casts(
            BinaryArray::from(vec![Some(&b"\xff\0"[..]), None, Some(b"ab")]),
            [FixedSizeBinary(2)],
        ),
        casts(
            Int64Array::from(vec![Some(0), Some(-1), None, Some(1_357_034_400_123)]),
            timestamps.concat(),
        ),
        casts(
            Int64Array::from(vec![Some(0), Some(-1_500), None, Some(86_399_999)]),
            [Second, Millisecond, Microsecond, Nanosecond].map(Duration),
        ),
        casts(Int32Array::from(vec![Some(0), None, Some(15_706)]), [Date32, Time32(Millisecond)]),
        casts(
            Int64Array::from(vec![Some(0), None, Some(86_399_999_999)]),
            [Time64(Microsecond), Time64(Nanosecond)],
        ),
    ]
    .concat()
}

/// Values that widen to no float.
pub(crate) fn extreme_columns() -> Vec<ArrayRef> {
    vec![
        Arc::new(Int64Array::from(vec![i64::MIN, i64::MAX])),
        Arc::new(UInt64Array::from(vec![u64::MAX])),
        Arc::new(
            Decimal128Array::from(vec![10_i128.pow(38) - 1])
                .with_precision_and_scale(38, 10)
                .unwrap(),
        ),
    ]
}

pub(crate) fn nested_columns() -> Vec<ArrayRef> {
    let item = |name: &str, data_type| Arc::new(Field::new(name, data_type, true));
    let pairs = [Some(vec![Some(1), None]), None, Some(vec![Some(3), Some(4)])];
    let pairs = ListArray::from_iter_primitive::<Int32Type, _, _>(pairs);
    let ragged = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some(vec![]),
        None,
        Some(vec![Some(7)]),
    ]);
    let record = |members: Vec<(&str, ArrayRef)>| {
        let fields =
            members.iter().map(|(name, member)| item(name, member.data_type().clone())).collect();
        let nulls = Some(vec![true, false, true].into());
        Arc::new(StructArray::new(
            fields,
            members.into_iter().map(|(_, member)| member).collect(),
            nulls,
        )) as ArrayRef
    };
    let words: ArrayRef = Arc::new(StringArray::from(vec![Some("a\"b"), None, Some("")]));

    let mut by_text = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    let mut by_number = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    for (text, number) in [("", 1), ("k", 2)] {
        by_text.keys().append_value(text);
        by_text.values().append_value(number);
        by_number.keys().append_value(number);
        by_number.values().append_value(text);
    }
    for is_valid in [true, false, true] {
        by_text.append(is_valid).unwrap();
        by_number.append(is_valid).unwrap();
    }
    let lists = [
        List(item("element", Int32)),
        LargeList(item("item", Int64)),
        FixedSizeList(item("item", Float32), 2),
        FixedSizeList(item("item", Int32), 2),
        List(item("item", dictionary(Int8, Utf8))),
    ];
    let others = vec![
        record(vec![("a", Arc::new(ragged.clone())), ("b", words.clone())]),
        record(vec![("c", record(vec![("d", words.clone())])), ("b", words)]),
        Arc::new(ragged),
        Arc::new(by_text.finish()),
        Arc::new(by_number.finish()),
    ];
    [casts(pairs, lists), others].concat()
}
