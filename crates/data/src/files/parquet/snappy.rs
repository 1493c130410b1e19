//! Decompresses raw Snappy.
//!
//! Prose compresses to elements of a few bytes, literals and copies in no pattern that a processor can
//! predict. The `snap` crate branches on each. Here both kinds are one move of fixed size from a chosen
//! address.

use std::hint::select_unpredictable;

use super::varint;

/// The bytes moved for a short element, whatever its length. What is too much is written over later.
const MOVE_BYTES: usize = 16;

/// What a tag byte says about its element.
#[derive(Clone, Copy)]
struct Tag {
    /// The bits of the following two bytes that belong to a copy's distance.
    distance_mask: u16,
    distance_high: u16,
    /// The shortest distance at which one move will do: out of reach if the element is not short.
    distance_min: u16,
    length: u16,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { distance_mask: 0, distance_high: 0, distance_min: 0, length: 0 }; 256];
    let mut byte = 0;
    while byte < 256 {
        let length = if byte & 3 == 1 { (byte >> 2 & 7) + 4 } else { (byte >> 2) + 1 };
        let is_short = length as usize <= MOVE_BYTES;
        let (distance_mask, distance_high, distance_min) = match byte & 3 {
            0 if is_short => (0, 0, 0),
            // A copy from 8 bytes back is left to `like_words`.
            1 => (0xff, byte >> 5 << 8, if length > 9 { length } else { 9 }),
            2 if is_short => (0xffff, 0, length),
            _ => (0, 0, 1),
        };
        tags[byte as usize] = Tag { distance_mask, distance_high, distance_min, length };
        byte += 1;
    }
    tags
};

/// Fills all of `output`, or fails.
pub(super) fn decompress(input: &[u8], output: &mut [u8]) -> Option<()> {
    Stream::new(input, output)?.finish()
}

/// Does two at once. Each element waits for the one before it, and so leaves time for one of the other's.
pub(super) fn decompress_both([(a, a_out), (b, b_out)]: [(&[u8], &mut [u8]); 2]) -> Option<()> {
    let (mut a, mut b) = (Stream::new(a, a_out)?, Stream::new(b, b_out)?);
    while a.has_more() && b.has_more() {
        let stuck = if both_short_elements(&mut a, &mut b) { &mut a } else { &mut b };
        stuck.other_elements()?;
    }
    a.finish().and(b.finish())
}

struct Stream<'a> {
    input: &'a [u8],
    output: &'a mut [u8],
    read: usize,
    written: usize,
}

/// A place in a stream, in as few registers as can be.
struct Cursor {
    /// After the tag.
    from: *const u8,
    to: *mut u8,
    start: *const u8,
    tag: usize,
}

impl<'a> Stream<'a> {
    fn new(mut input: &'a [u8], output: &'a mut [u8]) -> Option<Self> {
        (varint(&mut input)? == output.len() as u64).then_some(Self {
            input,
            output,
            read: 0,
            written: 0,
        })
    }

    fn has_more(&self) -> bool {
        self.read < self.input.len()
    }

    fn finish(mut self) -> Option<()> {
        while self.has_more() {
            short_elements(&mut self);
            self.other_elements()?;
        }
        (self.written == self.output.len()).then_some(())
    }

    fn other_elements(&mut self) -> Option<()> {
        let (read, written) = like_words(self.input, self.output, self.read, self.written);
        (self.read, self.written) = any_element(self.input, self.output, read, written)?;
        Some(())
    }

    /// How many short elements are sure to leave both ends out of reach, and some input.
    fn safe_steps(&self) -> usize {
        // A step looks as far as a literal of 64 bytes would go, and at the next tag.
        let input = (self.input.len() - self.read).saturating_sub(66) / (1 + MOVE_BYTES);
        input.min((self.output.len() - self.written) / MOVE_BYTES)
    }

    fn cursor(&mut self) -> Cursor {
        let (tag, start) = (self.input[self.read].into(), self.output.as_mut_ptr());
        let from = self.input.as_ptr().wrapping_add(self.read + 1);
        Cursor { from, to: start.wrapping_add(self.written), start, tag }
    }

    fn move_to(&mut self, cursor: &Cursor) {
        self.read = cursor.from.addr() - 1 - self.input.as_ptr().addr();
        self.written = cursor.to.addr() - cursor.start.addr();
    }
}

#[allow(unsafe_code)]
impl Cursor {
    /// Does one element, unless it is long or invalid.
    ///
    /// # Safety
    ///
    /// It must have taken fewer than its stream's [`Stream::safe_steps`].
    #[inline(always)]
    unsafe fn step(&mut self) -> bool {
        // SAFETY: more than 65 bytes of input follow `from`, and `MOVE_BYTES` of output follow `to`. No access
        // reaches further, and a copy starts no earlier than `start`.
        unsafe {
            let (byte, tag) = (self.tag, &TAGS[self.tag & 255]);
            let distance =
                u16::from_le(self.from.cast::<u16>().read_unaligned()) & tag.distance_mask;
            let distance = usize::from(distance | tag.distance_high);
            let earlier = self.to.wrapping_sub(distance).cast_const();
            if distance < usize::from(tag.distance_min)
                || distance > self.to.addr() - self.start.addr()
            {
                return false;
            }
            let (is_literal, literal_bytes, copy_bytes) =
                (byte & 3 == 0, (byte >> 2) + 1, byte & 3);
            // Loading both candidates for the next tag keeps the choice off the path to the load.
            let after_literal = self.from.add(literal_bytes).read_volatile();
            let after_copy = self.from.add(copy_bytes).read_volatile();
            let bytes = select_unpredictable(is_literal, self.from, earlier)
                .cast::<[u8; MOVE_BYTES]>()
                .read();
            self.to.cast::<[u8; MOVE_BYTES]>().write(bytes);
            self.to = self.to.add(tag.length.into());
            self.from =
                self.from.add(1 + select_unpredictable(is_literal, literal_bytes, copy_bytes));
            self.tag = select_unpredictable(is_literal, after_literal.into(), after_copy.into());
        }
        true
    }
}

/// Goes on until an element is long or invalid, or either end may be near.
#[allow(unsafe_code)]
#[inline(never)]
fn short_elements(stream: &mut Stream<'_>) {
    let (steps, mut cursor) = (stream.safe_steps(), stream.cursor());
    // SAFETY: it takes no more than so many steps.
    let _ = (0..steps).all(|_| unsafe { cursor.step() });
    stream.move_to(&cursor);
}

/// The same for two streams. Says whether it is the first that cannot go on.
#[allow(unsafe_code)]
#[inline(never)]
fn both_short_elements(a: &mut Stream<'_>, b: &mut Stream<'_>) -> bool {
    let (a_steps, b_steps) = (a.safe_steps(), b.safe_steps());
    let (mut a_cursor, mut b_cursor) = (a.cursor(), b.cursor());
    // SAFETY: neither takes more than its number of steps.
    let stuck = (0..a_steps.min(b_steps)).find_map(|_| unsafe {
        if !a_cursor.step() { Some(true) } else { (!b_cursor.step()).then_some(false) }
    });
    a.move_to(&a_cursor);
    b.move_to(&b_cursor);
    stuck.unwrap_or(a_steps <= b_steps)
}

/// Ids and timestamps compress to a copy of the start of the word before, and a literal for the rest of it.
/// Reading back what was just written stalls a processor, so here the word stays in a register.
/// It leaves some input.
fn like_words(
    input: &[u8],
    output: &mut [u8],
    mut read: usize,
    mut written: usize,
) -> (usize, usize) {
    let Some(mut word) = output[..written].last_chunk().copied().map(u64::from_le_bytes) else {
        return (read, written);
    };
    while let Some(&[copy, 8, literal, a, b, c, d, _]) = input[read..].first_chunk()
        && let Some(out) = output[written..].first_chunk_mut()
    {
        let new = match (copy, literal) {
            (0x0d, 0x00) => 1,
            (0x09, 0x04) => 2,
            (0x05, 0x08) => 3,
            (0x01, 0x0c) => 4,
            _ => break,
        };
        let literal = u64::from(u32::from_le_bytes([a, b, c, d])) << (64 - 8 * new);
        word = word & u64::MAX >> (8 * new) | literal;
        *out = word.to_le_bytes();
        (read, written) = (read + 3 + new, written + 8);
    }
    (read, written)
}

fn any_element(
    input: &[u8],
    output: &mut [u8],
    read: usize,
    written: usize,
) -> Option<(usize, usize)> {
    let (&byte, mut rest) = input[read..].split_first()?;
    let mut number = |length: usize| {
        let bytes = rest.split_off(..length)?.iter();
        Some(bytes.rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let tag = TAGS[usize::from(byte)];
    let mut length = usize::from(tag.length);
    if byte & 3 == 0 {
        if length > 60 {
            length = number(length - 60)?.checked_add(1)?;
        }
        output[written..].get_mut(..length)?.copy_from_slice(rest.split_off(..length)?);
    } else {
        let distance = number(1 << ((byte & 3) - 1))? | usize::from(tag.distance_high);
        let start = written.checked_sub(distance).filter(|&start| start < written)?;
        let run = output.get_mut(start..written + length)?;
        // A copy longer than its distance repeats itself.
        let mut filled = distance;
        while filled < run.len() {
            let step = filled.min(run.len() - filled);
            run.copy_within(..step, filled);
            filled += step;
        }
    }
    Some((input.len() - rest.len(), written + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise, counters, runs, and repeats from near and far.
    fn sample(random: &mut fastrand::Rng) -> Vec<u8> {
        let (mut bytes, longest) = (vec![], random.choice([4, 20, 300]).unwrap());
        for _ in 0..random.usize(..400) {
            let length = random.usize(1..longest);
            if random.u8(..8) == 0 {
                let (start, step) = (random.u64(..), 1 << random.u32(..30));
                bytes.extend(
                    (0..length as u64)
                        .flat_map(|it| start.wrapping_add(it * (step + 1)).to_le_bytes()),
                );
            } else if bytes.is_empty() || random.bool() {
                bytes.extend((0..length).map(|_| random.u8(..)));
            } else {
                let reach = random.choice([2, 9, 40, 70_000]).unwrap().min(bytes.len());
                let distance = random.usize(1..=reach);
                (0..length).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
        }
        bytes
    }

    fn ours(input: &[u8], length: usize) -> Option<Vec<u8>> {
        let mut output = vec![0xaa; length];
        let alone = decompress(input, &mut output).map(|()| output);
        let partner = sample(&mut fastrand::Rng::with_seed(length as u64));
        let stored = snap::raw::Encoder::new().compress_vec(&partner).unwrap();
        for is_first in [true, false] {
            let (mut own, mut other) = (vec![0xaa; length], vec![0xaa; partner.len()]);
            let mut both = [(input, &mut own[..]), (&stored[..], &mut other[..])];
            both.rotate_left(is_first.into());
            assert!(
                decompress_both(both).map(|()| own) == alone
                    && (alone.is_none() || other == partner)
            );
        }
        alone
    }

    #[test]
    fn it_agrees_with_the_snap_crate_on_valid_and_damaged_input() {
        for seed in 0..300 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let plain = sample(random);
            let mut stored = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            assert!(ours(&stored, plain.len()).as_ref() == Some(&plain), "seed {seed}");
            assert!(ours(&stored[..stored.len() - 1], plain.len()).is_none(), "seed {seed}");
            for _ in 0..3 {
                let position = random.usize(..stored.len());
                stored[position] = random.u8(..);
                let mut expected = vec![0; plain.len()];
                let length = snap::raw::Decoder::new().decompress(&stored, &mut expected);
                let expected = (length == Ok(plain.len())).then_some(expected);
                assert!(ours(&stored, plain.len()) == expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_copy_may_have_a_distance_of_four_bytes() {
        assert_eq!(ours(&[5, 4, b'a', b'b', 11, 2, 0, 0, 0], 5).unwrap(), b"ababa");
    }
}
