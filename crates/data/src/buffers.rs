//! [`Buffers`]: large allocations that are used again.
//!
//! The system's allocator hands large blocks back to the kernel, and faulting them in anew costs more
//! than decoding into them.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arrow::buffer::Buffer;
use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};

/// The allocator is good at anything smaller.
const POOLED_BYTES_MIN: usize = 32 * 1024;

/// From this size, a buffer comes straight from the kernel, and goes back to it. In the allocator's heap such
/// buffers leave holes, and the process takes up to twice as much.
const MAPPED_BYTES_MIN: usize = 64 * 1024;

/// Aligned for every Arrow type.
type Word = i128;
const WORD_BYTES: usize = size_of::<Word>();

/// A pool that holds little more than was ever in use at once. Buffers may outlive it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<Pool>>);

#[derive(Debug, Default)]
struct Pool {
    /// By length. The last of a list was used last, and may still be in a cache.
    idle: BTreeMap<usize, Vec<Words>>,
    idle_words: usize,
    lent_words: usize,
    lent_words_peak: usize,
}

/// Bytes to write to. They start with any contents.
#[derive(Debug)]
pub(crate) struct Scratch {
    words: Words,
    length: usize,
    pool: Option<Weak<Mutex<Pool>>>,
}

#[derive(Debug)]
enum Words {
    Heap(Vec<Word>),
    Mapped(MmapMut),
}

impl Words {
    fn new(count: usize) -> Self {
        let bytes = count.saturating_mul(WORD_BYTES);
        let mapped = (bytes >= MAPPED_BYTES_MIN).then(|| MmapOptions::new().len(bytes).map_anon());
        mapped.and_then(Result::ok).map_or_else(|| Self::Heap(vec![0; count]), Self::Mapped)
    }

    fn len(&self) -> usize {
        match self {
            Self::Heap(words) => words.len(),
            Self::Mapped(bytes) => bytes.len() / WORD_BYTES,
        }
    }
}

impl Buffers {
    pub(crate) fn take(&self, length: usize) -> Scratch {
        if length < POOLED_BYTES_MIN {
            return Scratch {
                words: Words::Heap(vec![0; length.div_ceil(WORD_BYTES)]),
                length,
                pool: None,
            };
        }
        self.take_pooled(length)
    }

    /// For a buffer that another thread will free, which the allocator is slow at whatever the size.
    pub(crate) fn take_pooled(&self, length: usize) -> Scratch {
        // Eight sizes between one power of two and the next.
        let words = length.div_ceil(WORD_BYTES);
        let words = words.next_multiple_of((words.next_power_of_two() / 16).max(1));
        let found = lock(&self.0).lend(words);
        let words = found.unwrap_or_else(|| Words::new(words));
        Scratch { words, length, pool: Some(Arc::downgrade(&self.0)) }
    }
}

fn lock(pool: &Mutex<Pool>) -> MutexGuard<'_, Pool> {
    pool.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn lend(&mut self, words: usize) -> Option<Words> {
        let fitting = self.idle.range(words..=words + words / 4).next().map(|(&size, _)| size);
        let found = fitting.and_then(|size| self.remove(size));
        self.lent_words += fitting.unwrap_or(words);
        self.lent_words_peak = self.lent_words_peak.max(self.lent_words);
        while self.lent_words + self.idle_words > self.lent_words_peak + self.lent_words_peak / 8
            && let Some((&size, _)) = self.idle.iter().max_by_key(|(size, list)| *size * list.len())
        {
            self.remove(size);
        }
        found
    }

    fn remove(&mut self, size: usize) -> Option<Words> {
        let list = self.idle.get_mut(&size)?;
        let words = list.pop();
        if list.is_empty() {
            self.idle.remove(&size);
        }
        self.idle_words -= size;
        words
    }
}

impl Scratch {
    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// A buffer that keeps all of this alive, and reports only its own size.
    #[allow(unsafe_code)]
    pub(crate) fn part(self: &Arc<Self>, range: Range<usize>) -> Buffer {
        let bytes = &self[range];
        // SAFETY: the bytes belong to the owner that goes with them, and nothing can change them while that
        // is shared.
        unsafe {
            Buffer::from_custom_allocation(NonNull::from(bytes).cast(), bytes.len(), self.clone())
        }
    }

    pub(crate) fn into_buffer(mut self) -> Buffer {
        let (None, Words::Heap(words)) = (&self.pool, &mut self.words) else {
            let length = self.length;
            return Arc::new(self).part(0..length);
        };
        let buffer = Buffer::from_vec(std::mem::take(words));
        if buffer.len() == self.length { buffer } else { buffer.slice_with_length(0, self.length) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(pool) = self.pool.as_ref().and_then(Weak::upgrade) else { return };
        let (mut pool, words) =
            (lock(&pool), std::mem::replace(&mut self.words, Words::Heap(Vec::new())));
        pool.lent_words -= words.len();
        pool.idle_words += words.len();
        pool.idle.entry(words.len()).or_default().push(words);
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.words {
            Words::Heap(words) => &bytemuck::cast_slice(words)[..self.length],
            Words::Mapped(bytes) => &bytes[..self.length],
        }
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.words {
            Words::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.length],
            Words::Mapped(bytes) => &mut bytes[..self.length],
        }
    }
}

impl AsRef<[u8]> for Scratch {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_used_again_and_the_pool_stays_near_its_peak() {
        let buffers = Buffers::default();
        let first = buffers.take(100_000).into_buffer();
        let address = first.as_ptr();
        assert_ne!(buffers.take(100_000).as_ptr(), address);
        drop(first);
        assert_eq!(buffers.take(99_000).as_ptr(), address);

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let length = random.usize(..4 << 20);
            assert_eq!(buffers.take(length).len(), length);
            assert!(lock(&buffers.0).idle_words * WORD_BYTES <= 6 << 20);
        }
    }
}
