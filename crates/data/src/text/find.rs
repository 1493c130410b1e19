//! Finding the end of a field.

/// The position of the first of `needles` at or after `at`, or else one at or past the end.
///
/// Most fields end within a word, before `memchr` would have got going.
#[inline]
pub(crate) fn find_any(bytes: &[u8], mut at: usize, needles: [u8; 3]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let [a, b, c] = needles;
    for _ in 0..4 {
        let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) else { break };
        let word = u64::from_le_bytes(*word);
        // The lowest high bit that this sets is that of the first byte equal to the needle.
        let equal = |needle: u8| {
            let difference = word ^ (ONES * u64::from(needle));
            difference.wrapping_sub(ONES) & !difference
        };
        let found = (equal(a) | equal(b) | equal(c)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let rest = bytes.get(at..).unwrap_or_default();
    at + memchr::memchr3(a, b, c, rest).unwrap_or(rest.len())
}
