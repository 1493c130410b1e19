//! [`Charset`]: turns bytes into UTF-8, and finds out what they are if nobody has said.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const UTF8_CHARACTER_BYTES_MAX: usize = 4;
/// Western words have few accents in a row. Other scripts in their old encodings have little else.
const ACCENTS_IN_A_ROW_MAX: usize = 3;

/// What the first bytes show: a byte order mark, or the zeros that UTF-16 puts beside each ASCII letter.
pub(super) fn announced(
    head: &[u8],
    given: Option<&'static Encoding>,
) -> Option<&'static Encoding> {
    let has =
        |is_pair: fn(&[u8]) -> bool| head.chunks_exact(2).filter(|pair| is_pair(pair)).count();
    let low_first = has(|pair| pair[0] != 0 && pair[1] == 0);
    let high_first = has(|pair| pair[0] == 0 && pair[1] != 0);
    let zeros = has(|pair| pair == [0, 0]);
    // Stray zeros in other text do not stand beside most of its delimiters and line ends.
    let is_mark = |byte: &u8| b"\n\r\t,;|\"".contains(byte);
    let marks = head.iter().filter(|byte| is_mark(byte)).count();
    let has_wide_marks = |low: usize| {
        let wide = head.chunks_exact(2).filter(|pair| is_mark(&pair[low]) && pair[1 - low] == 0);
        3 * wide.count() >= 2 * marks
    };
    let prevails = |ours: usize, theirs: usize, low: usize| {
        ours > head.len() / 16 && ours > 8 * (theirs + zeros) && has_wide_marks(low)
    };
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    marked
        .or(given)
        .or(prevails(low_first, high_first, 0).then_some(UTF_16LE))
        .or(prevails(high_first, low_first, 1).then_some(UTF_16BE))
}

/// A byte order mark is decoded like any other character.
pub(super) struct Charset {
    /// None while all has been ASCII. The first other character decides between UTF-8 and Windows-1252.
    decoder: Option<Decoder>,
    /// The start of that character.
    undecided: Vec<u8>,
    /// While Windows-1252 is a guess: the latest run of bytes that are not ASCII.
    accents: Option<Vec<u8>>,
}

impl Charset {
    pub(super) fn new(encoding: Option<&'static Encoding>) -> Self {
        let decoder = encoding.map(Encoding::new_decoder_without_bom_handling);
        Self { decoder, undecided: Vec::new(), accents: None }
    }

    pub(super) fn encoding(&self) -> &'static Encoding {
        self.decoder.as_ref().map_or(UTF_8, Decoder::encoding)
    }

    /// How many bytes `text` was decoded from, in the encodings where that can be told.
    pub(super) fn stored_length(&self, text: &str) -> Option<u64> {
        let length = match self.encoding() {
            encoding if encoding == UTF_8 => text.len(),
            encoding if encoding == UTF_16LE || encoding == UTF_16BE => {
                2 * (text.chars().count() + text.bytes().filter(|&byte| byte >= 0xf0).count())
            }
            encoding if encoding.is_single_byte() => text.chars().count(),
            _ => return None,
        };
        Some(length as u64)
    }

    /// Adds to `text` all that comes before the first flaw.
    pub(super) fn decode(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        text: &mut String,
    ) -> Result<(), String> {
        let Some(decoder) = &mut self.decoder else { return self.decide(bytes, is_last, text) };
        let doubt = self.accents.as_mut().and_then(|accents| first_doubt(accents, bytes));
        let bytes = &bytes[..doubt.unwrap_or(bytes.len())];
        text.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
        let (result, _) = decoder.decode_to_string_without_replacement(bytes, text, is_last);
        let problem = match (result, doubt) {
            (DecoderResult::InputEmpty, None) => return Ok(()),
            (_, Some(_)) => "the file is not UTF-8, and does not look like Windows-1252".to_owned(),
            (_, None) => format!("it is not valid {}", decoder.encoding().name()),
        };
        Err(format!(
            "{problem}; save the file as UTF-8, or set the text option encoding=windows-1252 or whichever it is"
        ))
    }

    fn decide(&mut self, bytes: &[u8], is_last: bool, text: &mut String) -> Result<(), String> {
        let ascii = if self.undecided.is_empty() { Encoding::ascii_valid_up_to(bytes) } else { 0 };
        text.push_str(simdutf8::basic::from_utf8(&bytes[..ascii]).unwrap_or_default());
        self.undecided.extend(&bytes[ascii..]);
        if self.undecided.is_empty()
            || (self.undecided.len() < UTF8_CHARACTER_BYTES_MAX && !is_last)
        {
            return Ok(());
        }
        let rest = std::mem::take(&mut self.undecided);
        let is_utf8 = rest.utf8_chunks().next().is_some_and(|chunk| !chunk.valid().is_empty());
        *self = Self::new(Some(if is_utf8 { UTF_8 } else { WINDOWS_1252 }));
        self.accents = (!is_utf8).then(Vec::new);
        self.decode(&rest, is_last, text)
    }
}

/// The first byte that would be misread as Windows-1252: of another script, or of UTF-8 mixed in.
fn first_doubt(accents: &mut Vec<u8>, bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|&byte| {
        if byte.is_ascii() {
            accents.clear();
            return false;
        }
        // A run of one character is a rule or padding.
        if accents.last() != Some(&byte) {
            accents.push(byte);
        }
        accents.len() > ACCENTS_IN_A_ROW_MAX
            || matches!(accents[..], [0xc2 | 0xc3, 0x80..=0xbf] | [0xe2, 0x80..=0x82, 0x80..=0xbf])
            || matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d)
    })
}
