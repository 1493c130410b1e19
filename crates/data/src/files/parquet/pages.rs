//! [`Pages`]: the pages of one column chunk, fetched and decompressed as a decoder comes to them.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::density::Density;
use super::footer::chunk_range;
use super::header::{Header, Kind, Problem};
use super::{codec, damaged, snappy};
use crate::buffers::{Buffers, Scratch};
use crate::error::quoted;
use crate::files::{Fetch, check_fits};
use crate::{Error, Result};

/// Below this, a request costs more than the bytes do.
const FETCH_BYTES_MIN: usize = 16 * 1024;
/// Enough for most headers. It is fetched along with the page before.
const HEADER_BYTES_LIKELY: usize = 1024;
/// A header may hold the page's smallest and largest value.
const HEADER_BYTES_MAX: usize = 16 * 1024 * 1024;

/// About what the decoder of a column takes, which matters where there are thousands.
const READER_BYTES: usize = 1024;

/// What the columns of one read share.
#[derive(Clone)]
pub(super) struct Supply {
    pub(super) fetch: Fetch,
    pub(super) buffers: Buffers,
    pub(super) memory: usize,
    /// Up to this, the columns may hold more than they must, to be quicker.
    pub(super) spare_bytes: usize,
    /// A page that is too dense for this lowers it and fails, and the read must start again.
    pub(super) block_rows: Arc<AtomicUsize>,
    /// The latest page and the dictionary of every column, and what is fetched of the next.
    pub(super) held_bytes: Arc<AtomicUsize>,
}

pub(super) struct Pages {
    supply: Supply,
    column: String,
    density: Density,
    codec: Compression,
    /// The fewest bits that a value takes in a dictionary page.
    value_bits: u64,
    /// The values that the footer leaves for the pages to come.
    values_left: u64,
    /// What is left of the chunk.
    range: Range<u64>,
    /// The start of `range`, as far as it has been fetched.
    fetched: Bytes,
    /// The header of the page whose body starts `range`.
    header: Option<Header>,
    /// That page, if it was decompressed along with the one before. Its body is then behind.
    early: Option<Bytes>,
    dictionary_bytes: usize,
    page_bytes: usize,
}

impl Pages {
    pub(super) fn new(chunk: &ColumnChunkMetaData, supply: Supply) -> Self {
        Self {
            supply,
            column: chunk.column_path().string(),
            density: Density::new(chunk),
            codec: chunk.compression(),
            value_bits: match chunk.column_type() {
                PhysicalType::BOOLEAN => 1,
                PhysicalType::FIXED_LEN_BYTE_ARRAY => 8,
                _ => 32,
            },
            values_left: chunk.num_values().try_into().unwrap_or(0),
            range: chunk_range(chunk).unwrap_or_default(),
            fetched: Bytes::new(),
            header: None,
            early: None,
            dictionary_bytes: 0,
            page_bytes: 0,
        }
    }

    pub(super) fn supply(&self) -> &Supply {
        &self.supply
    }

    /// The header of the next page that holds values.
    pub(super) fn peek(&mut self) -> Result<Option<Header>> {
        while self.header.is_none() && !self.range.is_empty() {
            let header = self.read_header()?;
            self.check(&header)?;
            match header.kind {
                Kind::Other => self.advance(header.stored_bytes),
                _ => self.header = Some(header),
            }
        }
        Ok(self.header)
    }

    pub(super) fn skip(&mut self) -> Result<()> {
        if let Some(header) = self.peek()? {
            (self.header, self.early) = (None, None);
            self.advance(header.stored_bytes);
        }
        Ok(())
    }

    pub(super) fn next(&mut self) -> Result<Option<Page>> {
        let Some(header) = self.peek()? else { return Ok(None) };
        let buf = match self.early.take() {
            Some(plain) => self.skip().map(|()| plain)?,
            None => {
                let (stored, position) = (self.body(&header)?, self.range.start);
                self.skip()?;
                match self.decompress_with_next(&header, &stored)? {
                    Some(plain) => plain,
                    None => self.decompress(&header, &stored, position)?,
                }
            }
        };
        let mut ahead = self.fetched.len() + self.early.as_ref().map_or(0, Bytes::len);
        if header.stored_bytes > FETCH_BYTES_MIN {
            // The start of the next header must not keep this page's stored bytes alive.
            self.fetched = Bytes::copy_from_slice(&self.fetched);
        } else {
            ahead += header.stored_bytes;
        }
        let bytes = buf.len() + ahead + READER_BYTES;
        let held = match header.kind {
            Kind::Dictionary { .. } => &mut self.dictionary_bytes,
            _ => &mut self.page_bytes,
        };
        self.supply.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.supply.held_bytes.fetch_sub(std::mem::replace(held, bytes), Ordering::Relaxed);
        let (page, block_rows) = (page(header.kind, buf), &self.supply.block_rows);
        let fewer = |page| self.density.fewer_rows(page, block_rows.load(Ordering::Relaxed));
        if let Some(rows) = page.as_ref().and_then(fewer) {
            block_rows.store(rows, Ordering::Relaxed);
            return Err(Error::failed("its rows are too long for a block"));
        }
        Ok(page)
    }

    /// The stored bytes of the page whose header was read last.
    fn body(&mut self, header: &Header) -> Result<Bytes> {
        let what = format_args!("a page of column {}", quoted(&self.column));
        check_fits(what, header.plain_bytes.max(header.stored_bytes) as u64, self.supply.memory)?;
        if self.fetched.len() < header.stored_bytes {
            self.fetch((header.stored_bytes + HEADER_BYTES_LIKELY).max(FETCH_BYTES_MIN))?;
        }
        let stored = self.fetched.slice(..header.stored_bytes);
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&stored)) {
            return Err(self.damaged("its checksum does not match"));
        }
        Ok(stored)
    }

    /// Two pages of Snappy together take little longer than one. Damage is left for each to find on its own.
    fn decompress_with_next(&mut self, header: &Header, stored: &[u8]) -> Result<Option<Bytes>> {
        let room =
            self.supply.spare_bytes.saturating_sub(self.supply.held_bytes.load(Ordering::Relaxed));
        let codec = self.codec;
        let is_worth_it = |header: &Header| {
            packing(header, codec).1 == Compression::SNAPPY
                && (FETCH_BYTES_MIN..header.plain_bytes / 8 * 7).contains(&header.stored_bytes)
                && header.plain_bytes <= room
        };
        if !is_worth_it(header) {
            return Ok(None);
        }
        let Some(next) = self.peek()?.filter(is_worth_it) else { return Ok(None) };
        let next_stored = self.body(&next)?;
        let (mut plain, levels) = self.with_levels(header, stored);
        let (mut early, next_levels) = self.with_levels(&next, &next_stored);
        let both = [
            (&stored[levels..], &mut plain[levels..]),
            (&next_stored[next_levels..], &mut early[next_levels..]),
        ];
        if snappy::decompress_both(both).is_none() {
            return Ok(None);
        }
        self.advance(next.stored_bytes);
        (self.header, self.early) =
            (Some(Header { stored_bytes: 0, ..next }), Some(early.into_bytes()));
        Ok(Some(plain.into_bytes()))
    }

    fn read_header(&mut self) -> Result<Header> {
        loop {
            let has_more = (self.fetched.len() as u64) < self.range.end - self.range.start;
            match Header::parse(&self.fetched) {
                Ok((header, length)) => {
                    self.advance(length);
                    return Ok(header);
                }
                Err(Problem::CutShort) if has_more && self.fetched.len() < HEADER_BYTES_MAX => {
                    self.fetch((self.fetched.len() * 8).max(HEADER_BYTES_LIKELY))?;
                }
                Err(_) => return Err(self.damaged("its header is not valid")),
            }
        }
    }

    fn check(&mut self, header: &Header) -> Result<()> {
        if header.stored_bytes as u64 > self.range.end - self.range.start {
            return Err(self.damaged("it ends outside its column"));
        }
        let values = match header.kind {
            Kind::Dictionary { values, .. } => {
                let is_possible =
                    u64::from(values) * self.value_bits / 8 <= header.plain_bytes as u64;
                is_possible.then_some(0)
            }
            Kind::Data { values, .. } => Some(values),
            Kind::DataV2 { values, definition_bytes, repetition_bytes, .. } => {
                let levels = (definition_bytes + repetition_bytes) as usize;
                (levels <= header.plain_bytes.min(header.stored_bytes)).then_some(values)
            }
            Kind::Other => Some(0),
        };
        let left = values.and_then(|values| self.values_left.checked_sub(values.into()));
        self.values_left = left.ok_or_else(|| self.damaged("it claims too many values"))?;
        Ok(())
    }

    /// Room for a page, with the bytes that are not compressed in place, and their number.
    fn with_levels(&self, header: &Header, stored: &[u8]) -> (Scratch, usize) {
        let (levels, codec) = packing(header, self.codec);
        let is_plain = codec == Compression::UNCOMPRESSED;
        let mut plain =
            self.supply.buffers.take(if is_plain { stored.len() } else { header.plain_bytes });
        plain[..levels].copy_from_slice(&stored[..levels]);
        (plain, levels)
    }

    fn decompress(&self, header: &Header, stored: &[u8], position: u64) -> Result<Bytes> {
        let ((mut plain, levels), (_, codec)) =
            (self.with_levels(header, stored), packing(header, self.codec));
        match codec::decompress(codec, &stored[levels..], &mut plain[levels..]) {
            Ok(()) => Ok(plain.into_bytes()),
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => Err(Error::failed(
                format!("{codec} compression is not supported; write the file with Snappy or zstd"),
            )),
            Err(cause) => Err(self.damaged_at(position, cause)),
        }
    }

    /// Fetches the next `length` bytes, or what is left.
    fn fetch(&mut self, length: usize) -> Result<()> {
        let end = self.range.end.min(self.range.start + length as u64);
        self.fetched = (self.supply.fetch)(self.range.start..end)?;
        Ok(())
    }

    fn advance(&mut self, length: usize) {
        self.range.start += length as u64;
        self.fetched.advance(length.min(self.fetched.len()));
    }

    fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        self.damaged_at(self.range.start, problem)
    }

    fn damaged_at(&self, position: u64, problem: impl std::fmt::Display) -> Error {
        let column = quoted(&self.column);
        damaged(format_args!("the page of column {column} at byte {position}: {problem}"))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.supply
            .held_bytes
            .fetch_sub(self.dictionary_bytes + self.page_bytes, Ordering::Relaxed);
    }
}

/// How many bytes of a page are never compressed, and the codec of the rest.
fn packing(header: &Header, codec: Compression) -> (usize, Compression) {
    match header.kind {
        Kind::DataV2 { definition_bytes, repetition_bytes, is_compressed, .. } => (
            (definition_bytes + repetition_bytes) as usize,
            if is_compressed { codec } else { Compression::UNCOMPRESSED },
        ),
        _ => (0, codec),
    }
}

fn page(kind: Kind, buf: Bytes) -> Option<Page> {
    Some(match kind {
        Kind::Dictionary { values, encoding } => {
            Page::DictionaryPage { buf, num_values: values, encoding, is_sorted: false }
        }
        Kind::Data { values, encoding, definitions, repetitions } => Page::DataPage {
            buf,
            num_values: values,
            encoding,
            def_level_encoding: definitions,
            rep_level_encoding: repetitions,
            statistics: None,
        },
        Kind::DataV2 {
            values, nulls, rows, encoding, definition_bytes, repetition_bytes, ..
        } => Page::DataPageV2 {
            buf,
            num_values: values,
            encoding,
            num_nulls: nulls,
            num_rows: rows,
            def_levels_byte_len: definition_bytes,
            rep_levels_byte_len: repetition_bytes,
            is_compressed: false,
            statistics: None,
        },
        Kind::Other => return None,
    })
}
