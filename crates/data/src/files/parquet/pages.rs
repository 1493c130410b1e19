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
use super::{codec, damaged};
use crate::buffers::Buffers;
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
            self.header = None;
            self.advance(header.stored_bytes);
        }
        Ok(())
    }

    pub(super) fn next(&mut self) -> Result<Option<Page>> {
        let Some(header) = self.peek()? else { return Ok(None) };
        let what = format_args!("a page of column {}", quoted(&self.column));
        check_fits(what, header.plain_bytes.max(header.stored_bytes) as u64, self.supply.memory)?;
        if self.fetched.len() < header.stored_bytes {
            self.fetch((header.stored_bytes + HEADER_BYTES_LIKELY).max(FETCH_BYTES_MIN))?;
        }
        let buf = self.decompress(&header, &self.fetched[..header.stored_bytes])?;
        self.skip()?;
        if header.stored_bytes > FETCH_BYTES_MIN {
            // The start of the next header must not keep this page's stored bytes alive.
            self.fetched = Bytes::copy_from_slice(&self.fetched);
        }
        let ahead = if header.stored_bytes > FETCH_BYTES_MIN {
            self.fetched.len()
        } else {
            header.stored_bytes + self.fetched.len()
        };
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

    fn decompress(&self, header: &Header, stored: &[u8]) -> Result<Bytes> {
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(stored)) {
            return Err(self.damaged("its checksum does not match"));
        }
        let (levels, codec) = match header.kind {
            Kind::DataV2 { definition_bytes, repetition_bytes, is_compressed, .. } => (
                (definition_bytes + repetition_bytes) as usize,
                if is_compressed { self.codec } else { Compression::UNCOMPRESSED },
            ),
            _ => (0, self.codec),
        };
        let is_plain = codec == Compression::UNCOMPRESSED;
        let mut plain =
            self.supply.buffers.take(if is_plain { stored.len() } else { header.plain_bytes });
        plain[..levels].copy_from_slice(&stored[..levels]);
        match codec::decompress(codec, &stored[levels..], &mut plain[levels..]) {
            Ok(()) => Ok(plain.into_bytes()),
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => Err(Error::failed(
                format!("{codec} compression is not supported; write the file with Snappy or zstd"),
            )),
            Err(cause) => Err(self.damaged(cause)),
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
        let (column, position) = (quoted(&self.column), self.range.start);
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
