//! [`TextStream`]: is fed stored bytes, and gives pieces of whole records.

use bytes::Bytes;
use encoding_rs::Encoding;

use super::charset::{Charset, announced};
use super::file::Layout;
use super::piece::{Ending, Flaw, Piece, count_lines};
use super::sniff::refuse_binary;
use super::unpack::{Next, Unpacker};
use crate::text::RECORD_BYTES_MAX;
use crate::{Error, Result};

/// Enough to tell UTF-16 and binary data from the rest.
const HEAD_BYTES: usize = 1024;

/// Where pieces end follows from the text and the size asked for, however the bytes are fed.
pub(super) struct TextStream {
    unpacker: Unpacker,
    /// The first bytes, while they wait to be looked at, and the encoding that the user gave.
    head: Option<(Vec<u8>, Option<&'static Encoding>)>,
    charset: Charset,
    text: String,
    /// Where the text that has not been taken starts: in `text`, in lines and in stored bytes.
    start: usize,
    line: u64,
    offset: u64,
    /// How far the search for the end of a long record has got.
    reach: usize,
    state: State,
}

enum State {
    Open,
    /// All of the text has been decoded.
    Whole,
    /// The text stops at a flaw, which is reported after any in the records before it.
    Flawed(String),
    Done,
}

impl TextStream {
    /// For a file of which nothing is known.
    pub(super) fn unknown(unpacker: Unpacker, given: Option<&'static Encoding>) -> Self {
        Self { head: Some((Vec::new(), given)), ..Self::known(unpacker, encoding_rs::UTF_8, 1) }
    }

    pub(super) fn known(unpacker: Unpacker, encoding: &'static Encoding, line: u64) -> Self {
        Self {
            unpacker,
            head: None,
            charset: Charset::new(Some(encoding)),
            text: String::new(),
            start: 0,
            line,
            offset: 0,
            reach: 0,
            state: State::Open,
        }
    }

    pub(super) fn feed(&mut self, bytes: Bytes, is_last: bool) {
        self.unpacker.feed(bytes, is_last);
    }

    pub(super) fn charset(&self) -> &Charset {
        &self.charset
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.text.capacity()
    }

    /// The next `wanted` bytes of text or fewer, and whether they are all that is left. `None` if hungry.
    pub(super) fn peek(&mut self, wanted: usize) -> Result<Option<(&str, bool)>> {
        while self.text.len() - self.start <= wanted && matches!(self.state, State::Open) {
            self.text.drain(..std::mem::take(&mut self.start));
            match self.unpacker.next() {
                Ok(Next::Item(bytes)) => self.decode(&bytes, false)?,
                Ok(Next::Hungry) => return Ok(None),
                Ok(Next::End) => self.decode(&[], true)?,
                Err(problem) => self.state = State::Flawed(problem),
            }
        }
        let rest = &self.text[self.start..];
        let is_all = rest.len() <= wanted && matches!(self.state, State::Whole);
        Ok(Some((&rest[..rest.floor_char_boundary(wanted)], is_all)))
    }

    /// Fails if there is no more than `seen` bytes of text because of a flaw.
    pub(super) fn check_beyond(&self, seen: usize) -> Result<()> {
        let rest = &self.text[self.start..];
        match &self.state {
            State::Flawed(problem) if rest.len() <= seen => {
                Err(Error::failed(Flaw::new(rest.len(), problem).describe(rest, self.line)))
            }
            _ => Ok(()),
        }
    }

    /// Takes text that has been peeked at.
    pub(super) fn take(&mut self, length: usize, ending: Ending) -> Piece {
        let text = self.text[self.start..][..length].to_owned();
        let (first_line, first_byte) = (self.line, self.offset);
        self.start += length;
        self.line += count_lines(text.as_bytes());
        self.offset += self.charset.stored_length(&text).unwrap_or(0);
        self.reach = 0;
        if ending != Ending::Border {
            self.state = State::Done;
        }
        Piece { text, first_line, stored: first_byte..self.offset, ending }
    }

    /// The records that end within `size` bytes, or within more if none does.
    pub(super) fn next(&mut self, layout: &Layout, size: usize) -> Result<Next<Piece>> {
        while !matches!(self.state, State::Done) {
            let reach = self.reach.max(size);
            let Some((text, is_all)) = self.peek(reach)? else { return Ok(Next::Hungry) };
            let length = text.len();
            if is_all {
                return Ok(Next::Item(self.take(length, Ending::File)));
            }
            if let Some(border) = layout.last_border(text.as_bytes()) {
                return Ok(Next::Item(self.take(border, Ending::Border)));
            }
            self.check_beyond(reach)?;
            if reach >= RECORD_BYTES_MAX {
                return Ok(Next::Item(self.take(length, Ending::Limit)));
            }
            self.reach = (2 * reach).min(RECORD_BYTES_MAX);
        }
        Ok(Next::End)
    }

    fn decode(&mut self, bytes: &[u8], is_last: bool) -> Result<()> {
        if let Some((mut head, given)) = self.head.take() {
            head.extend(bytes);
            if head.len() < HEAD_BYTES && !is_last {
                self.head = Some((head, given));
                return Ok(());
            }
            let start = &head[..head.len().min(HEAD_BYTES)];
            let encoding = announced(start, given);
            refuse_binary(start, encoding)?;
            self.charset = Charset::new(encoding);
            return self.decode(&head, is_last);
        }
        match self.charset.decode(bytes, is_last, &mut self.text) {
            Ok(()) if is_last => self.state = State::Whole,
            Ok(()) => {}
            Err(problem) => self.state = State::Flawed(problem),
        }
        Ok(())
    }
}
