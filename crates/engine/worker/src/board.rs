//! Memory that a worker shares with one slot. The main type is [`Board`].
//!
//! A slot marks each start and each plain success here, which costs no system call. The worker can
//! still tell at any moment which attempt to blame for a crash or a time-out, and which to take back.

use std::{
    fs::File,
    io, slice,
    sync::atomic::{AtomicU64, Ordering::*},
};

use memmap2::{MmapOptions, MmapRaw};

use crate::batch::{BATCH_MAX, Cursor};

/// The started attempts in the high half, and the limit in the low half.
const CURSOR: usize = 0;
/// How many attempts have succeeded with nothing more to say.
const SUCCEEDED: usize = 1;
const ROWS_READ: usize = 2;
/// For each attempt, the microseconds from the start of the batch to its end.
const ENDS: usize = 3;
const WORDS: usize = ENDS + BATCH_MAX;
const BYTES: usize = WORDS * size_of::<u64>();

#[derive(Debug)]
pub(crate) struct Board(MmapRaw);

fn pack(Cursor { started, limit }: Cursor) -> u64 {
    (started as u64) << 32 | limit as u64
}

fn unpack(word: u64) -> Cursor {
    Cursor { started: (word >> 32) as usize, limit: word as u32 as usize }
}

impl Board {
    /// Also gives the file that the slot opens it from.
    pub(crate) fn create() -> io::Result<(Self, File)> {
        #[cfg(target_os = "linux")]
        let file = rustix::fs::memfd_create("neap-board", rustix::fs::MemfdFlags::CLOEXEC)?.into();
        #[cfg(not(target_os = "linux"))]
        let file = tempfile::tempfile()?;
        File::set_len(&file, BYTES as u64)?;
        Ok((Self::open(&file)?, file))
    }

    pub(crate) fn open(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != BYTES as u64 {
            return Err(io::Error::other("the worker is another version of Neap: restart it"));
        }
        MmapOptions::new().len(BYTES).map_raw(file).map(Self)
    }

    #[allow(unsafe_code)]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: The mapping is aligned to a page, is `WORDS` long and lives as long as `self`. Any bits
        // are a valid `AtomicU64`, and both processes reach them through atomics alone.
        unsafe { slice::from_raw_parts(self.0.as_mut_ptr().cast(), WORDS) }
    }

    pub(crate) fn reset(&self, cursor: Cursor) {
        self.words()[SUCCEEDED].store(0, Relaxed);
        self.words()[ROWS_READ].store(0, Relaxed);
        self.words()[CURSOR].store(pack(cursor), Release);
    }

    pub(crate) fn started(&self) -> usize {
        unpack(self.words()[CURSOR].load(Acquire)).started
    }

    /// Starts the next attempt and gives its position, unless the rest have been taken back.
    pub(crate) fn start_next(&self) -> Option<usize> {
        self.words()[ROWS_READ].store(0, Relaxed);
        let advance = |word| unpack(word).advanced().map(pack);
        Some(unpack(self.words()[CURSOR].fetch_update(AcqRel, Acquire, advance).ok()?).started)
    }

    pub(crate) fn cut(&self, keep: usize) {
        let cut = |word| Some(pack(unpack(word).cut(keep)));
        let _ = self.words()[CURSOR].fetch_update(AcqRel, Acquire, cut);
    }

    pub(crate) fn succeed(&self, position: usize, end: u64) {
        self.words().get(ENDS + position).inspect(|word| word.store(end, Relaxed));
        self.words()[SUCCEEDED].store(position as u64 + 1, Release);
    }

    pub(crate) fn succeeded(&self) -> usize {
        self.words()[SUCCEEDED].load(Acquire) as usize
    }

    pub(crate) fn end_of(&self, position: usize) -> u64 {
        self.words().get(ENDS + position).map_or(0, |word| word.load(Relaxed))
    }

    pub(crate) fn add_rows_read(&self, rows: usize) {
        self.words()[ROWS_READ].fetch_add(rows as u64, Relaxed);
    }

    pub(crate) fn rows_read(&self) -> u64 {
        self.words()[ROWS_READ].load(Relaxed)
    }
}
