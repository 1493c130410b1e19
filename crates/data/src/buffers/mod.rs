//! [`Buffers`]: large allocations that are used again.
//!
//! Faulting in fresh memory a small page at a time costs more than decoding into it, and in the system
//! allocator's heap such buffers leave holes that can double the size of the process.

mod arena;

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::buffer::Buffer;
use bytes::Bytes;

use arena::{Arena, Piece};

/// The allocator is good at anything smaller.
const POOLED_BYTES_MIN: usize = 32 * 1024;
/// A huge page is not worth clearing for less work than this.
const UNPOOLED_BYTES: usize = 1024 * 1024;

/// Aligned for every Arrow type.
type Word = i128;
const WORD_BYTES: usize = size_of::<Word>();

/// A pool that holds little more than was ever in use at once. Buffers may outlive it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Buffers(Arc<Lender>);

#[derive(Debug, Default)]
struct Lender(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    pool: Mutex<Pool>,
    /// The process that made it.
    process: u32,
}

#[derive(Debug, Default)]
struct Pool {
    arena: Arena,
    /// What was asked for before the last request.
    asked_bytes: usize,
}

/// Bytes to write to. They start with any contents.
#[derive(Debug)]
pub(crate) struct Scratch {
    memory: Memory,
    length: usize,
}

#[derive(Debug)]
enum Memory {
    Heap(Vec<Word>),
    Lent(Piece, Arc<Shared>),
}

impl Buffers {
    pub(crate) fn take(&self, length: usize) -> Scratch {
        if length < POOLED_BYTES_MIN { Scratch::on_heap(length) } else { self.take_pooled(length) }
    }

    /// For a buffer that another thread will free, which the allocator is slow at whatever the size.
    pub(crate) fn take_pooled(&self, length: usize) -> Scratch {
        let Some(mut pool) = self.0.0.lock() else { return Scratch::on_heap(length) };
        let piece = (pool.asked_bytes >= UNPOOLED_BYTES).then(|| pool.arena.lend(length)).flatten();
        pool.asked_bytes = pool.asked_bytes.saturating_add(length);
        drop(pool);
        match piece {
            Some(piece) => Scratch { memory: Memory::Lent(piece, self.0.0.clone()), length },
            None => Scratch::on_heap(length),
        }
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        if let Some(mut pool) = self.0.lock() {
            pool.arena.close();
        }
    }
}

impl Default for Shared {
    fn default() -> Self {
        Self { pool: Mutex::default(), process: std::process::id() }
    }
}

impl Shared {
    /// A forked child may drop its parent's batches, and does not have the thread that held the lock.
    fn lock(&self) -> Option<MutexGuard<'_, Pool>> {
        let wait = || self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        self.pool.try_lock().ok().or_else(|| (self.process == std::process::id()).then(wait))
    }
}

impl Scratch {
    fn on_heap(length: usize) -> Self {
        Self { memory: Memory::Heap(vec![0; length.div_ceil(WORD_BYTES)]), length }
    }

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
        let length = self.length;
        let Memory::Heap(words) = &mut self.memory else { return Arc::new(self).part(0..length) };
        let buffer = Buffer::from_vec(std::mem::take(words));
        if buffer.len() == length { buffer } else { buffer.slice_with_length(0, length) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Memory::Lent(piece, shared) =
            std::mem::replace(&mut self.memory, Memory::Heap(Vec::new()))
            && let Some(mut pool) = shared.lock()
        {
            pool.arena.give_back(piece);
        }
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(words) => &bytemuck::cast_slice(words)[..self.length],
            Memory::Lent(piece, _) => &piece.bytes()[..self.length],
        }
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.length],
            Memory::Lent(piece, _) => &mut piece.bytes_mut()[..self.length],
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
    fn buffers_are_used_again_and_outlive_their_pool() {
        let buffers = Buffers::default();
        buffers.take(UNPOOLED_BYTES);
        let first = buffers.take(100_000).into_buffer();
        let address = first.as_ptr();
        assert_ne!(buffers.take(100_000).as_ptr(), address);
        drop(first);
        let mut last = buffers.take(99_000);
        assert_eq!(last.as_ptr(), address);
        last.fill(7);
        drop(buffers);
        assert_eq!(*last, [7; 99_000]);
    }
}
