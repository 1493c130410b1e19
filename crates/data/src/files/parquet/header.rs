//! [`Header`]: what a page says about itself, in Thrift's compact protocol.
//!
//! The `parquet` crate keeps its own reading of this private, and allocates whatever is claimed.

use parquet::basic::Encoding;

use super::varint;

/// Real headers nest three deep.
const DEPTH_MAX: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) stored_bytes: usize,
    pub(super) plain_bytes: usize,
    pub(super) checksum: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dictionary {
        values: u32,
        encoding: Encoding,
    },
    Data {
        values: u32,
        encoding: Encoding,
        definitions: Encoding,
        repetitions: Encoding,
    },
    DataV2 {
        values: u32,
        nulls: u32,
        rows: u32,
        encoding: Encoding,
        definition_bytes: u32,
        repetition_bytes: u32,
        is_compressed: bool,
    },
    /// A page that holds no rows, such as an index.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Problem {
    /// More bytes might complete it.
    CutShort,
    Invalid,
}

/// The whole numbers and booleans of a struct, by field id.
type Numbers = [Option<i64>; 9];

impl Header {
    /// Also gives the header's length.
    pub(super) fn parse(all: &[u8]) -> Result<(Self, usize), Problem> {
        let (mut bytes, mut inner) = (all, [[None; 9]; 9]);
        let outer = read_struct(&mut bytes, &mut inner, 0)?;
        let header = Self::from_numbers(&outer, &inner).ok_or(Problem::Invalid)?;
        Ok((header, all.len() - bytes.len()))
    }

    fn from_numbers(outer: &Numbers, inner: &[Numbers; 9]) -> Option<Self> {
        let count = |number: Option<i64>| u32::try_from(i32::try_from(number?).ok()?).ok();
        let [.., data, _, dictionary, data_v2] = inner;
        let kind = match outer[1]? {
            0 => Kind::Data {
                values: count(data[1])?,
                encoding: encoding(data[2])?,
                definitions: encoding(data[3])?,
                repetitions: encoding(data[4])?,
            },
            1 => Kind::Other,
            2 => Kind::Dictionary {
                values: count(dictionary[1])?,
                encoding: encoding(dictionary[2])?,
            },
            3 => Kind::DataV2 {
                values: count(data_v2[1])?,
                nulls: count(data_v2[2])?,
                rows: count(data_v2[3])?,
                encoding: encoding(data_v2[4])?,
                definition_bytes: count(data_v2[5])?,
                repetition_bytes: count(data_v2[6])?,
                is_compressed: data_v2[7] != Some(0),
            },
            _ => return None,
        };
        Some(Self {
            kind,
            plain_bytes: count(outer[2])? as usize,
            stored_bytes: count(outer[3])? as usize,
            checksum: outer[4].map(|checksum| checksum as u32),
        })
    }
}

fn encoding(number: Option<i64>) -> Option<Encoding> {
    Encoding::VARIANTS.iter().copied().find(|&encoding| Some(encoding as i64) == number)
}

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const STRUCT: u8 = 12;

/// Members that are structs go to `inner`, as far as it reaches.
fn read_struct(bytes: &mut &[u8], inner: &mut [Numbers], depth: usize) -> Result<Numbers, Problem> {
    let (mut numbers, mut id) = ([None; 9], 0_usize);
    loop {
        let start = byte(bytes)?;
        id = match start {
            0 => return Ok(numbers),
            1..=15 => zigzag(bytes)? as usize,
            _ => id.saturating_add(usize::from(start >> 4)),
        };
        let number = match start & 15 {
            kind @ (TRUE | FALSE) => Some(i64::from(kind == TRUE)),
            STRUCT if id < inner.len() => {
                inner[id] = read_struct(bytes, &mut [], depth + 1)?;
                None
            }
            kind => read_value(bytes, kind, depth)?,
        };
        if let Some(field) = numbers.get_mut(id) {
            *field = number;
        }
    }
}

/// Passes over any value, and gives it if it is a whole number.
fn read_value(bytes: &mut &[u8], kind: u8, depth: usize) -> Result<Option<i64>, Problem> {
    let length = match kind {
        _ if depth > DEPTH_MAX => return Err(Problem::Invalid),
        TRUE | FALSE | 3 => 1,
        4..=6 => return zigzag(bytes).map(Some),
        7 => 8,
        8 => unsigned(bytes)? as usize,
        9 | 10 => {
            let start = byte(bytes)?;
            let items = if start >> 4 == 15 { unsigned(bytes)? } else { (start >> 4).into() };
            for _ in 0..items {
                read_value(bytes, start & 15, depth + 1)?;
            }
            0
        }
        STRUCT => read_struct(bytes, &mut [], depth + 1).map(|_| 0)?,
        _ => return Err(Problem::Invalid),
    };
    bytes.split_off(..length).map(|_| None).ok_or(Problem::CutShort)
}

fn byte(bytes: &mut &[u8]) -> Result<u8, Problem> {
    bytes.split_off_first().copied().ok_or(Problem::CutShort)
}

fn unsigned(bytes: &mut &[u8]) -> Result<u64, Problem> {
    varint(bytes).ok_or(if bytes.is_empty() { Problem::CutShort } else { Problem::Invalid })
}

fn zigzag(bytes: &mut &[u8]) -> Result<i64, Problem> {
    unsigned(bytes).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}
