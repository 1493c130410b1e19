//! Records as stored: each follows its length, in 8 bytes with the lowest first.

use bytes::{Buf, BufMut, Bytes};

pub(super) fn encoded_size(records: &[Bytes]) -> usize {
    records.iter().map(|record| size_of::<u64>() + record.len()).sum()
}

pub(super) fn encode(mut prefix: Vec<u8>, records: &[Bytes]) -> Bytes {
    prefix.reserve(encoded_size(records));
    for record in records {
        prefix.put_u64_le(record.len() as u64);
        prefix.put_slice(record);
    }
    prefix.into()
}

/// `None` if the last record is cut short.
pub(super) fn decode(mut bytes: Bytes) -> Option<Vec<Bytes>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let length = usize::try_from(bytes.try_get_u64_le().ok()?).ok()?;
        if length > bytes.len() {
            return None;
        }
        records.push(bytes.split_to(length));
    }
    Some(records)
}
