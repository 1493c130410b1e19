//! [`Arena`]: regions of huge pages, lent out in pieces.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

const HUGE_PAGE_BYTES: usize = 2 * 1024 * 1024;
/// Many pages of a file fit in one, so little is lost at its end.
const REGION_BYTES: usize = 16 * HUGE_PAGE_BYTES;
/// No two pieces share a cache line, and each is aligned for every Arrow type.
const GRAIN_BYTES: usize = 64;
/// A multiple of every system's page size.
const PAGE_BYTES: usize = 64 * 1024;

#[derive(Debug, Default)]
pub(super) struct Arena {
    /// The end of each free range, by its start.
    holes: BTreeMap<usize, usize>,
    /// The length and the start of each.
    by_length: BTreeSet<(usize, usize)>,
    /// By their start.
    regions: BTreeMap<usize, Region>,
    /// Whether nothing more will be lent, so that what comes back goes to the system.
    is_closed: bool,
}

#[derive(Debug)]
struct Region {
    mapping: Arc<MmapRaw>,
    end: usize,
}

/// Memory that nobody else has until it is given back.
#[derive(Debug)]
pub(super) struct Piece {
    mapping: Arc<MmapRaw>,
    addresses: Range<usize>,
}

#[allow(unsafe_code)]
impl Piece {
    fn start(&self) -> *mut u8 {
        self.mapping.as_mut_ptr().with_addr(self.addresses.start)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the addresses lie in the mapping, which this keeps alive, and in no other piece or hole.
        unsafe { std::slice::from_raw_parts(self.start(), self.addresses.len()) }
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and a piece cannot be cloned.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.addresses.len()) }
    }
}

impl Arena {
    /// Takes from the smallest hole that will do, which leaves the untouched end of a region for last.
    pub(super) fn lend(&mut self, length: usize) -> Option<Piece> {
        let length = length.max(1).checked_next_multiple_of(GRAIN_BYTES)?;
        let hole = match self.by_length.range((length, 0)..).next() {
            Some(&(length, start)) => self.remove_hole(start..start + length),
            None => self.grow(length)?,
        };
        self.add_hole(hole.start + length..hole.end);
        let (_, region) = self.regions.range(..=hole.start).next_back()?;
        Some(Piece { mapping: region.mapping.clone(), addresses: hole.start..hole.start + length })
    }

    pub(super) fn give_back(&mut self, Piece { addresses: mut hole, .. }: Piece) {
        // Regions never touch, so neighbours are of the same one.
        if let Some((&start, &end)) = self.holes.range(..hole.start).next_back()
            && end == hole.start
        {
            hole.start = self.remove_hole(start..end).start;
        }
        if let Some(&end) = self.holes.get(&hole.end) {
            hole.end = self.remove_hole(hole.end..end).end;
        }
        if self.is_closed { self.release(hole) } else { self.add_hole(hole) }
    }

    /// From now on, a piece that is kept holds little more than its own memory.
    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.by_length.clear();
        std::mem::take(&mut self.holes)
            .into_iter()
            .for_each(|(start, end)| self.release(start..end));
    }

    fn grow(&mut self, length: usize) -> Option<Range<usize>> {
        // Regions that are too small for what is asked now would only add up.
        let whole = self.regions.iter().map(|(&start, region)| start..region.end);
        let unused: Vec<_> =
            whole.filter(|it| self.holes.get(&it.start) == Some(&it.end)).collect();
        for region in unused {
            self.regions.remove(&region.start);
            self.remove_hole(region);
        }
        let length = length.max(REGION_BYTES).checked_next_multiple_of(HUGE_PAGE_BYTES)?;
        let mapping =
            MmapOptions::new().len(length.checked_add(HUGE_PAGE_BYTES)?).map_anon().ok()?;
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let start = (mapping.as_ptr().addr() + 1).next_multiple_of(HUGE_PAGE_BYTES);
        self.regions
            .insert(start, Region { mapping: Arc::new(mapping.into()), end: start + length });
        Some(start..start + length)
    }

    #[allow(unsafe_code)]
    fn release(&mut self, hole: Range<usize>) {
        let Some((&start, region)) = self.regions.range(..=hole.start).next_back() else { return };
        if hole == (start..region.end) {
            self.regions.remove(&start);
            return;
        }
        let pages = hole.start.next_multiple_of(PAGE_BYTES)..hole.end / PAGE_BYTES * PAGE_BYTES;
        if !pages.is_empty() {
            let offset = pages.start - region.mapping.as_ptr().addr();
            // SAFETY: these whole pages lie in a hole, so nothing refers to them.
            let _ = unsafe {
                region.mapping.unchecked_advise_range(
                    UncheckedAdvice::DontNeed,
                    offset,
                    pages.len(),
                )
            };
        }
        self.add_hole(hole);
    }

    fn add_hole(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.by_length.insert((hole.len(), hole.start));
        }
    }

    fn remove_hole(&mut self, hole: Range<usize>) -> Range<usize> {
        self.holes.remove(&hole.start);
        self.by_length.remove(&(hole.len(), hole.start));
        hole
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_bytes_and_every_region_goes_in_the_end() {
        let (mut arena, mut lent) = (Arena::default(), Vec::<(Piece, u8)>::new());
        let mut random = fastrand::Rng::with_seed(1);
        let check_and_return = |arena: &mut Arena, (piece, mark): (Piece, u8)| {
            let bytes = piece.bytes();
            assert!(bytes.iter().step_by(997).chain(bytes.last()).all(|&byte| byte == mark));
            arena.give_back(piece);
        };
        for step in 0..2000 {
            let most = if step % 500 == 0 {
                3 * REGION_BYTES
            } else {
                random.choice([100, 1 << 20]).unwrap()
            };
            let (length, mark) = (random.usize(..most), random.u8(1..));
            let mut piece = arena.lend(length).unwrap();
            assert!(
                piece.bytes().len() >= length && piece.start().addr().is_multiple_of(GRAIN_BYTES)
            );
            piece.bytes_mut().fill(mark);
            lent.push((piece, mark));
            if lent.len() > 100 {
                check_and_return(&mut arena, lent.swap_remove(random.usize(..100)));
            }
            assert!(arena.regions.len() <= 5);
        }
        arena.close();
        lent.into_iter().for_each(|piece| check_and_return(&mut arena, piece));
        assert!(arena.regions.is_empty() && arena.holes.is_empty() && arena.by_length.is_empty());
    }
}
