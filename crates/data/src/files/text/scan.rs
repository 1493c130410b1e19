//! The first pass over a file: its layout, its groups and the evidence about its columns.

use std::pin::pin;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::columns::TextColumns;
use super::file::{Group, Layout, TextFile};
use super::options::TextOptions;
use super::piece::{Ending, Flaw, Piece};
use super::sniff::{Format, sniff};
use super::stream::TextStream;
use super::tally::Tally;
use super::unpack::{Next, Packing, Unpacker, WINDOW_BYTES_MAX};
use crate::cores::Cores;
use crate::input::Source;
use crate::text::RECORD_BYTES_MAX;
use crate::{Error, Result};

const KIB: u64 = 1024;
/// The first request. Most files need no other.
const HEAD_BYTES: u64 = 1024 * KIB;
const REQUESTS_IN_FLIGHT: usize = 6;
/// The text that the layout is judged from, unless its first line is longer.
const SAMPLE_BYTES: usize = 128 * 1024;

#[derive(Debug)]
pub(crate) struct Scan {
    pub(crate) file: TextFile,
    /// Empty if a schema was given.
    pub(crate) columns: TextColumns,
    /// The CRC-32 of the stored bytes.
    pub(crate) digest: u32,
}

/// They follow from the size of the file alone, so that no setting moves a group.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sizes {
    pub(super) head: u64,
    pub(super) request: u64,
    pub(super) group: u64,
}

impl Sizes {
    pub(super) fn of(size: u64) -> Self {
        let group = (size / 64).clamp(64 * KIB, 4096 * KIB);
        Self { head: HEAD_BYTES, request: group.max(HEAD_BYTES), group }
    }
}

/// Reads the whole file once, and refuses one that is not a table. With `given`, it infers no types.
///
/// An error is the first in the file. It names the line, but not the file.
pub(crate) async fn scan(
    source: &Source,
    options: &TextOptions,
    given: Option<&Schema>,
    cores: &Cores,
) -> Result<Scan> {
    scan_in(Sizes::of(source.object.size), source, options, given.is_none(), cores).await
}

pub(super) async fn scan_in(
    sizes: Sizes,
    source: &Source,
    options: &TextOptions,
    infers: bool,
    cores: &Cores,
) -> Result<Scan> {
    let size = source.object.size;
    let pieces_in_flight = cores.threads() + 1;
    let need = |packing: Packing| {
        let text = sizes.group * (pieces_in_flight as u64 + 2) + 2 * SAMPLE_BYTES as u64;
        let text = if packing == Packing::Plain { text.min(3 * size) } else { text };
        size.min(sizes.request * (REQUESTS_IN_FLIGHT as u64 + 1)) + text + packing.held_bytes()
    };
    let mut share = cores.reserve(need(Packing::Plain)).await;
    let head = source.fetch(0..size.min(sizes.head)).await?;
    let packing = Packing::of(&head);
    if packing != Packing::Plain {
        // Waiting for more while holding some could leave every scan waiting.
        drop(share);
        share = cores.reserve(need(packing)).await;
    }

    let mut reader = Reader::new(source, sizes, head, packing, options, cores)?;
    let format = options.format.or(Format::of_url(&source.object.url));
    let (layout, preamble) = reader.layout(format, options).await?;
    let layout = Arc::new(layout);
    let (mut total, mut groups) = (Tally::default(), Vec::new());
    let is_seekable =
        packing == Packing::Plain && reader.front()?.text.charset().stored_length("").is_some();
    {
        let pieces =
            stream::try_unfold((&mut reader, &layout), move |(reader, layout)| async move {
                let piece = reader.piece(layout, sizes.group as usize).await?;
                Ok(piece.map(|piece| (piece, (reader, layout))))
            });
        let tallies = pieces.boxed().map(|piece: Result<Piece>| {
            let layout = layout.clone();
            cores.run(move || tally(&piece?, &layout, infers))
        });
        let mut tallies = pin!(tallies.buffered(pieces_in_flight));
        while let Some((group, tally)) = tallies.try_next().await? {
            let line = group.first_line;
            total
                .merge(tally)
                .map_err(|problem| Error::failed(format!("from line {line} on: {problem}")))?;
            match groups.last_mut() {
                _ if group.rows == 0 => {}
                _ if is_seekable => groups.push(group),
                Some(whole) => {
                    whole.rows += group.rows;
                    whole.decoded_bytes += group.decoded_bytes;
                }
                None => groups.push(Group { bytes: 0..size, first_line: 1, ..group }),
            }
        }
    }
    let front = reader.front()?;
    let (encoding, digest) = (front.text.charset().encoding(), front.digest.clone().finalize());
    drop((reader, share));

    if let Some(doubt) = total.doubt_about_total().filter(|_| options.skips_totals.is_none()) {
        return Err(Error::refused(doubt));
    }
    let mut layout = Arc::unwrap_or_clone(layout);
    let rows = total.rows;
    let survey = total.finish(&mut layout).map_err(Error::failed)?;
    let mut columns = TextColumns::default();
    if infers {
        let row_bytes = survey.sizes().map(|(_, bytes)| bytes).sum::<u64>().div_ceil(rows.max(1));
        groups.iter_mut().for_each(|group| group.decoded_bytes = group.rows * row_bytes);
        columns =
            TextColumns { survey, kept_as_text: options.text_columns.clone().unwrap_or_default() };
    }
    let preamble = if is_seekable { 0 } else { preamble };
    let file = TextFile { packing, encoding: encoding.name().to_owned(), layout, preamble, groups };
    Ok(Scan { file, columns, digest })
}

fn tally(piece: &Piece, layout: &Layout, infers: bool) -> Result<(Group, Tally)> {
    let tally = Tally::of(piece, layout, infers).map_err(|flaw| piece.error(&flaw))?;
    let group = Group {
        bytes: piece.stored.clone(),
        first_line: piece.first_line,
        rows: tally.rows,
        // Without types there is nothing better to go by.
        decoded_bytes: piece.text.len() as u64 * 3 / 2,
    };
    Ok((group, tally))
}

/// Brings a file's bytes to a [`TextStream`], and runs that on the cores.
struct Reader<'a> {
    chunks: BoxStream<'a, Result<Bytes>>,
    unfed: u64,
    /// Away while a core works on it.
    front: Option<Front>,
    cores: &'a Cores,
}

struct Front {
    text: TextStream,
    digest: crc32fast::Hasher,
}

impl<'a> Reader<'a> {
    fn new(
        source: &'a Source,
        sizes: Sizes,
        head: Bytes,
        packing: Packing,
        options: &TextOptions,
        cores: &'a Cores,
    ) -> Result<Self> {
        let size = source.object.size;
        let starts = (head.len() as u64..size).step_by(sizes.request as usize);
        let rest = stream::iter(starts)
            .map(move |start| source.fetch(start..size.min(start + sizes.request)));
        let chunks = stream::iter([Ok(head)]).chain(rest.buffered(REQUESTS_IN_FLIGHT)).boxed();
        let text = TextStream::unknown(Unpacker::new(packing, WINDOW_BYTES_MAX)?, options.encoding);
        let front = Some(Front { text, digest: crc32fast::Hasher::new() });
        Ok(Self { chunks, unfed: size, front, cores })
    }

    fn front(&mut self) -> Result<&mut Front> {
        self.front.as_mut().ok_or_else(stopped)
    }

    /// Repeats `step`, with more bytes each time, until it is no longer hungry and returns something.
    async fn run<T, F>(&mut self, mut step: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnMut(&mut TextStream) -> Result<Option<T>> + Send + 'static,
    {
        let mut chunk: Option<Bytes> = None;
        loop {
            let (mut front, is_last) = (self.front.take().ok_or_else(stopped)?, self.unfed == 0);
            let work = self.cores.run(move || {
                if let Some(bytes) = chunk {
                    front.digest.update(&bytes);
                    front.text.feed(bytes, is_last);
                }
                Ok((step(&mut front.text)?, front, step))
            });
            let (outcome, front, same_step) = work.await?;
            (self.front, step) = (Some(front), same_step);
            if let Some(outcome) = outcome {
                return Ok(outcome);
            }
            let bytes = self.chunks.next().await.ok_or_else(stopped)??;
            self.unfed -= bytes.len() as u64;
            chunk = Some(bytes);
        }
    }

    /// Takes the text before the first row, and also returns its length.
    async fn layout(
        &mut self,
        format: Option<Format>,
        options: &TextOptions,
    ) -> Result<(Layout, usize)> {
        let (options, mut wanted) = (options.clone(), SAMPLE_BYTES);
        self.run(move |text| {
            while let Some((sample, is_all)) = text.peek(wanted)? {
                match sniff(sample, is_all, format, &options) {
                    Ok(Some((layout, start))) => {
                        text.take(start, Ending::Border);
                        return Ok(Some((layout, start)));
                    }
                    Ok(None) if wanted >= RECORD_BYTES_MAX => {
                        return Err(Error::failed(Flaw::too_long(0).describe(sample, 1)));
                    }
                    // A sample that a flaw has cut short proves nothing.
                    outcome => text.check_beyond(wanted).and(outcome)?,
                };
                wanted = (8 * wanted).min(RECORD_BYTES_MAX);
            }
            Ok(None)
        })
        .await
    }

    async fn piece(&mut self, layout: &Arc<Layout>, size: usize) -> Result<Option<Piece>> {
        let layout = layout.clone();
        self.run(move |text| {
            Ok(match text.next(&layout, size)? {
                Next::Item(piece) => Some(Some(piece)),
                Next::Hungry => None,
                Next::End => Some(None),
            })
        })
        .await
    }
}

fn stopped() -> Error {
    Error::failed("the scan stopped before the end of the file")
}
