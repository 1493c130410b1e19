//! [`Hybrid`]: Parquet's mix of repeated and bit-packed runs, which holds levels and dictionary keys.

use std::collections::VecDeque;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::varint;

/// Numbers of one bit width. Every method gives `None` for bytes that are not valid.
pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Where the next run starts.
    next: usize,
    run: Run,
    /// The numbers left in `run`.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(usize),
    /// The position of the next number, in bits.
    Packed(usize),
}

/// The parts of a page of values.
pub(super) struct Sections {
    pub(super) repetitions: Hybrid,
    pub(super) definitions: Hybrid,
    pub(super) values: Bytes,
}

impl Sections {
    /// Takes the highest level of each kind.
    pub(super) fn of(
        page: &Page,
        (repetition_max, definition_max): (usize, usize),
    ) -> Option<Self> {
        let mut values = page.buffer().clone();
        let mut levels = |length: Option<u32>, encoding: Encoding, most: usize| {
            let (skipped, length) = match length {
                Some(length) => (0, length as usize),
                None if most == 0 => (0, 0),
                None if encoding == Encoding::RLE => {
                    (4, u32::from_le_bytes(*values.first_chunk()?) as usize)
                }
                None => return None,
            };
            let levels =
                (skipped + length <= values.len()).then(|| values.split_to(skipped + length))?;
            Hybrid::new(levels.slice(skipped..), (usize::BITS - most.leading_zeros()) as usize)
        };
        let (repetitions, definitions) = match *page {
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => (
                levels(None, rep_level_encoding, repetition_max)?,
                levels(None, def_level_encoding, definition_max)?,
            ),
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => (
                levels(Some(rep_levels_byte_len), Encoding::RLE, repetition_max)?,
                levels(Some(def_levels_byte_len), Encoding::RLE, definition_max)?,
            ),
            Page::DictionaryPage { .. } => return None,
        };
        Some(Self { repetitions, definitions, values })
    }

    /// The values, if they are keys of a dictionary.
    pub(super) fn keys(&self) -> Option<Hybrid> {
        let width = usize::from(*self.values.first()?);
        Hybrid::new(self.values.slice(1..), width)
    }
}

impl Hybrid {
    fn new(bytes: Bytes, width: usize) -> Option<Self> {
        (width <= 32).then_some(Self { bytes, width, next: 0, run: Run::Repeated(0), left: 0 })
    }

    /// Takes up to `most` numbers that lie in one run.
    #[inline]
    fn take(&mut self, most: usize) -> Option<(Run, usize)> {
        while self.left == 0 {
            self.start_run()?;
        }
        let (run, count) = (self.run, self.left.min(most));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Some((run, count))
    }

    fn start_run(&mut self) -> Option<()> {
        let mut rest = self.bytes.get(self.next..)?;
        let header = u32::try_from(varint(&mut rest)?).ok()? as usize;
        let (start, count) = (self.bytes.len() - rest.len(), header >> 1);
        if header & 1 == 0 {
            let value = rest.get(..self.width.div_ceil(8))?;
            self.next = start + value.len();
            let value = value.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte));
            (self.run, self.left) = (Run::Repeated(value), count);
        } else {
            // A writer may leave out the padding of the last run.
            let present = (rest.len() * 8).checked_div(self.width).unwrap_or(usize::MAX);
            self.next = start + count * self.width;
            (self.run, self.left) = (Run::Packed(start * 8), present.min(count * 8));
        }
        Some(())
    }

    fn number_at(&self, bit: usize) -> usize {
        let bytes = self.bytes[bit / 8..].iter().take(5);
        let word = bytes.rfold(0, |word, &byte| word << 8 | u64::from(byte));
        (word >> (bit % 8) & ((1 << self.width) - 1)) as usize
    }

    /// Whether the next `count` numbers all are `value`.
    pub(super) fn are_all(&mut self, mut count: usize, value: usize) -> Option<bool> {
        while count > 0 {
            let (run, taken) = self.take(count)?;
            let is_equal = match run {
                Run::Repeated(found) => found == value,
                Run::Packed(bit) => {
                    (0..taken).all(|i| self.number_at(bit + i * self.width) == value)
                }
            };
            if !is_equal {
                return Some(false);
            }
            count -= taken;
        }
        Some(true)
    }

    /// The positions of the zeros among `count` numbers of one bit, unless there are more than `most`.
    pub(super) fn zeros(&mut self, count: usize, most: usize) -> Option<VecDeque<u32>> {
        let (mut zeros, mut at) = (VecDeque::new(), 0);
        while at < count {
            let (run, taken) = self.take(count - at)?;
            let positions = at as u32..(at + taken) as u32;
            match run {
                Run::Repeated(0) if zeros.len() + taken > most => return None,
                Run::Repeated(0) => zeros.extend(positions),
                Run::Repeated(_) => {}
                Run::Packed(bit) => {
                    let is_zero = |bit: usize| self.bytes[bit / 8] >> (bit % 8) & 1 == 0;
                    let found = positions.zip(bit..).filter(|&(_, bit)| is_zero(bit));
                    zeros.extend(found.map(|(position, _)| position));
                }
            }
            at += taken;
        }
        Some(zeros)
    }

    /// The next `count` numbers, each with how often it comes in a row. They end early at damage.
    pub(super) fn runs(&mut self, mut count: usize) -> impl Iterator<Item = (usize, usize)> {
        std::iter::from_fn(move || {
            let (run, _) = self.take(0).filter(|_| count > 0)?;
            let (number, most) = match run {
                Run::Repeated(number) => (number, count),
                Run::Packed(bit) => (self.number_at(bit), 1),
            };
            let (_, taken) = self.take(most)?;
            count -= taken;
            Some((number, taken))
        })
    }

    pub(super) fn skip(&mut self, mut count: usize) -> Option<()> {
        while count > 0 {
            count -= self.take(count)?.1;
        }
        Some(())
    }

    /// Fills `out` with the entries that the next numbers point to.
    pub(super) fn look_up<T: Copy>(&mut self, entries: &[T], mut out: &mut [T]) -> Option<()> {
        while !out.is_empty() {
            let (run, count) = self.take(out.len())?;
            let out = out.split_off_mut(..count)?;
            match run {
                Run::Repeated(key) => out.fill(*entries.get(key)?),
                Run::Packed(bit) => self.look_up_packed(bit, entries, out)?,
            }
        }
        Some(())
    }

    fn look_up_packed<T: Copy>(
        &self,
        mut bit: usize,
        entries: &[T],
        mut out: &mut [T],
    ) -> Option<()> {
        while !out.is_empty() {
            let mut count = 0;
            if bit.is_multiple_of(8) {
                let bytes = &self.bytes[bit / 8..];
                macro_rules! for_widths {
                    ($($width:literal)*) => {
                        match self.width {
                            $($width => look_up_eights::<T, $width>(bytes, entries, out)?,)*
                            _ => 0,
                        }
                    };
                }
                count = for_widths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
            }
            if count == 0 {
                (out[0], count) = (*entries.get(self.number_at(bit))?, 1);
            }
            (bit, out) = (bit + count * self.width, &mut out[count..]);
        }
        Some(())
    }
}

/// Eight numbers fill whole bytes, so with the width known every shift is a constant. Gives how many it did.
fn look_up_eights<T: Copy, const WIDTH: usize>(
    mut bytes: &[u8],
    entries: &[T],
    out: &mut [T],
) -> Option<usize> {
    let mut count = 0;
    for eight in out.as_chunks_mut::<8>().0 {
        let Some(group) = bytes.get(..WIDTH + 4) else { break };
        for (index, entry) in eight.iter_mut().enumerate() {
            let word = u32::from_le_bytes(*group[index * WIDTH / 8..].first_chunk()?);
            *entry = *entries.get((word >> (index * WIDTH % 8)) as usize & ((1 << WIDTH) - 1))?;
        }
        (bytes, count) = (&bytes[WIDTH..], count + 8);
    }
    Some(count)
}
