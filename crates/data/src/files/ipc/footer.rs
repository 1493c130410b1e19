//! Opens the file format, whose footer lists the messages but not their row counts.

use std::ops::Range;

use arrow::ipc::{Block, root_as_footer};
use bytes::Bytes;
use futures::{StreamExt, stream};

use super::index::Index;
use super::{
    FIRST_FETCH_BYTES, IpcFile, MAGIC, MESSAGE_MARK, METADATA_BYTES_MAX, damaged, length, message,
    truncated,
};
use crate::Result;
use crate::input::Source;

/// The footer's length and the magic bytes.
const TAIL_BYTES: u64 = 10;
/// Headers this close share a request.
const GAP_BYTES_MAX: u64 = 64 * 1024;
const REQUEST_BYTES_MAX: u64 = 256 * 1024;
const BYTES_IN_FLIGHT: u64 = 1024 * 1024;
const REQUESTS_IN_FLIGHT_MAX: u64 = 32;
/// The most padding that writers put before a message.
const PADDING_BYTES: u64 = 64;

/// A message that the footer lists.
struct Entry {
    start: u64,
    body: Range<u64>,
    is_dictionary: bool,
    number: usize,
}

/// The file, with the bytes at its ends at hand.
struct Ends<'a> {
    source: &'a Source,
    known: Vec<(u64, Bytes)>,
}

impl Ends<'_> {
    async fn get(&self, range: Range<u64>) -> Result<Bytes> {
        for (start, bytes) in &self.known {
            if *start <= range.start && range.end <= start + bytes.len() as u64 {
                return Ok(
                    bytes.slice((range.start - start) as usize..(range.end - start) as usize)
                );
            }
        }
        self.source.fetch(range).await
    }
}

pub(super) async fn read(source: &Source, head: Bytes) -> Result<IpcFile> {
    let size = source.object.size;
    let mut file = Ends { source, known: vec![(0, head.clone())] };
    let tail_start = size.saturating_sub(FIRST_FETCH_BYTES);
    let tail = file.get(tail_start..size).await?;
    file.known.push((tail_start, tail.clone()));

    let claimed = tail.strip_suffix(MAGIC).and_then(|before| before.last_chunk());
    let claimed = claimed.ok_or_else(|| truncated("it has no footer"))?;
    let footer_bytes = u64::from(u32::from_le_bytes(*claimed));
    if footer_bytes + TAIL_BYTES > size || footer_bytes > METADATA_BYTES_MAX {
        return Err(damaged(format!("its footer claims {footer_bytes} bytes in a file of {size}")));
    }
    let footer_start = size - TAIL_BYTES - footer_bytes;
    let (mut index, entries) =
        parse(&file.get(footer_start..size - TAIL_BYTES).await?, footer_start)?;
    check_nothing_is_left_out(&file, &head, &entries, footer_start).await?;
    index.digest.update(&head);
    index.digest.update(&tail);

    let requests = requests(&entries);
    let largest = requests.iter().map(|(range, _)| length(range)).max().unwrap_or(1);
    let in_flight = (BYTES_IN_FLIGHT / largest.max(1)).clamp(1, REQUESTS_IN_FLIGHT_MAX);
    let ranges: Vec<_> = requests.iter().map(|(range, _)| range.clone()).collect();
    let mut replies =
        stream::iter(ranges).map(|range| file.get(range)).buffered(in_flight as usize);
    for (range, members) in requests {
        let Some(reply) = replies.next().await.transpose()? else { break };
        for entry in &entries[members] {
            let header =
                (entry.start - range.start) as usize..(entry.body.start - range.start) as usize;
            add(&mut index, entry, &reply[header]).map_err(|error| {
                let kind = if entry.is_dictionary { "dictionary" } else { "record batch" };
                error.at(format!("{kind} {} at byte {}", entry.number, entry.start))
            })?;
        }
    }
    Ok(index.finish())
}

/// The dictionaries come first, since all of them apply to every record batch.
fn parse(bytes: &[u8], footer_start: u64) -> Result<(Index, Vec<Entry>)> {
    let footer = root_as_footer(bytes)
        .map_err(|_| damaged(format!("its footer at byte {footer_start} cannot be read")))?;
    let index = Index::new(footer.schema())?;
    let place = |block: &Block| {
        let start = u64::try_from(block.offset()).ok()?;
        let header = u64::try_from(block.metaDataLength())
            .ok()
            .filter(|&bytes| bytes <= METADATA_BYTES_MAX)?;
        let end = (start + header).checked_add(block.bodyLength().try_into().ok()?)?;
        (end <= footer_start).then_some((start, start + header..end))
    };
    let mut entries = Vec::new();
    for (is_dictionary, blocks) in [(true, footer.dictionaries()), (false, footer.recordBatches())]
    {
        for (number, block) in blocks.into_iter().flatten().enumerate() {
            let (start, body) = place(block).ok_or_else(|| {
                damaged(format!(
                    "its footer puts a message at byte {}, where it does not fit",
                    block.offset()
                ))
            })?;
            entries.push(Entry { start, body, is_dictionary, number });
        }
    }
    Ok((index, entries))
}

/// Nothing else would notice a footer that has lost some of its entries.
async fn check_nothing_is_left_out(
    file: &Ends<'_>,
    head: &[u8],
    entries: &[Entry],
    footer_start: u64,
) -> Result<()> {
    let mut listed: Vec<_> = entries.iter().map(|entry| entry.start..entry.body.end).collect();
    listed.sort_by_key(|range| range.start);
    listed.push(footer_start..footer_start);
    // Not every writer frames the schema as a message. Its end is then unknown.
    let schema_end = first_message(head.get(8..).unwrap_or_default()).map(|schema| 8 + schema.end);
    let mut end = schema_end.unwrap_or(u64::MAX).min(listed[0].start);
    for range in listed {
        if range.start < end {
            return Err(damaged(format!("its footer lists two messages at byte {}", range.start)));
        }
        if range.start - end > PADDING_BYTES
            && first_message(&file.get(end..range.start.min(end + 2 * PADDING_BYTES)).await?)
                .is_some()
        {
            return Err(damaged(format!("its footer leaves out the message at byte {end}")));
        }
        end = range.end;
    }
    Ok(())
}

/// The header of the message that `bytes` start with, after any padding.
fn first_message(bytes: &[u8]) -> Option<Range<u64>> {
    let (words, _) = bytes.as_chunks::<8>();
    let position = words.iter().position(|word| *word != [0; 8])?;
    let claimed = u32::from_le_bytes(words[position].strip_prefix(MESSAGE_MARK)?.try_into().ok()?);
    let start = position as u64 * 8;
    (claimed > 0).then(|| start..start + 8 + u64::from(claimed))
}

/// The ranges to fetch, each with the entries whose headers it holds.
fn requests(entries: &[Entry]) -> Vec<(Range<u64>, Range<usize>)> {
    let mut requests: Vec<(Range<u64>, Range<usize>)> = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        match requests.last_mut() {
            Some((range, members))
                if (range.end..=range.end + GAP_BYTES_MAX).contains(&entry.start)
                    && entry.body.start - range.start <= REQUEST_BYTES_MAX =>
            {
                range.end = entry.body.start;
                members.end += 1;
            }
            _ => requests.push((entry.start..entry.body.start, position..position + 1)),
        }
    }
    requests
}

fn add(index: &mut Index, entry: &Entry, header: &[u8]) -> Result<()> {
    let message = message::parse(header)?;
    // The footer's length says where the body starts, so a wrong one would shift every value.
    let claimed = header.strip_prefix(MESSAGE_MARK).and_then(|rest| rest.first_chunk());
    if claimed
        .is_some_and(|&claimed| u64::from(u32::from_le_bytes(claimed)) + 8 != header.len() as u64)
        || message.header_as_dictionary_batch().is_some() != entry.is_dictionary
    {
        return Err(damaged("its header and the footer disagree"));
    }
    index.digest.update(header);
    index.add(&message, entry.start, entry.body.clone())
}
