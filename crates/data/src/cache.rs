//! Getting memory into a core's cache before it is read at random.

use std::hint::black_box;

const LINE_BYTES: usize = 64;
/// More would not stay in a cache anyway.
const WARM_BYTES_MAX: usize = 4 * 1024 * 1024;

/// Reads through memory in which `lookups` random reads will follow, if they would touch most of it.
///
/// In order, memory is read several times faster than one missing line at a time.
pub(crate) fn warm<'a>(slices: impl Iterator<Item = &'a [u8]> + Clone, lookups: usize) {
    let bytes: usize = slices.clone().map(<[u8]>::len).sum();
    if bytes <= WARM_BYTES_MAX && bytes / LINE_BYTES <= lookups {
        for slice in slices {
            black_box(slice.chunks(LINE_BYTES).fold(0, |all, line| all ^ line[0]));
        }
    }
}

/// Asks for the start of a slice, without waiting for it.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub(crate) fn prefetch(bytes: &[u8]) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // The processor sees for itself that a long slice goes on.
    for line in bytes.chunks(LINE_BYTES).take(32) {
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn prefetch(_: &[u8]) {}
