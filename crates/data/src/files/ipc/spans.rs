//! Which bytes a read will fetch.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::buffers::join;
use super::dictionaries::Dictionaries;
use super::layout::{Node, can_be_streamed, children, shape};
use super::message::Header;
use super::{IpcFile, length};
use crate::files::read::{BLOCK_BYTES, Read, Span};

/// Whether these rows of a record batch are fetched block by block, as opposed to with all its other rows.
pub(super) fn is_streamed(
    file: &IpcFile,
    header: &Header,
    columns: &[usize],
    rows: &Range<u64>,
    memory: u64,
) -> bool {
    let stored: u64 = join(header.buffers(columns)).iter().map(length).sum();
    // Taking a small batch whole saves a request for each buffer.
    let is_small = length(rows) == header.rows && stored <= (2 * BLOCK_BYTES).min(memory / 2);
    header.codec.is_none()
        && !is_small
        && columns.iter().all(|&column| can_be_streamed(file.schema.field(column).data_type()))
}

pub(super) fn of(file: &IpcFile, read: &Read) -> Vec<Span> {
    let columns = file.columns(read);
    if columns.is_empty() {
        return Vec::new();
    }
    let dictionaries = Dictionaries::new(file, &columns);
    let (mut whole, mut streamed, mut for_dictionaries) = (Vec::new(), Vec::new(), Vec::new());
    let mut reached = 0;
    for (batch, rows) in file.parts(read) {
        let batch = &file.batches[batch];
        for dictionary in dictionaries.needed(file, reached..batch.dictionaries) {
            for_dictionaries.extend(dictionary.header.buffers(&[0]));
        }
        reached = batch.dictionaries;
        match &batch.header {
            None => whole.push(batch.start..batch.body.end),
            Some(header) if is_streamed(file, header, &columns, &rows, read.memory as u64) => {
                for &column in &columns {
                    let data_type = file.schema.field(column).data_type();
                    add_rows(data_type, &header.columns[column], &rows, &mut streamed);
                }
            }
            Some(header) => whole.extend(header.buffers(&columns)),
        }
    }
    // A dictionary may lie after the rows that need it, so the two never share a span.
    for mut ranges in [whole, for_dictionaries] {
        ranges.sort_by_key(|range| range.start);
        streamed.extend(join(ranges));
    }
    streamed.sort_by_key(|span| span.start);
    streamed
}

/// A span for each buffer, since all of them advance together.
fn add_rows(data_type: &DataType, node: &Node, rows: &Range<u64>, spans: &mut Vec<Span>) {
    // Only the offsets know where values of varying length lie, so these are taken to be spread evenly.
    let share = |total: u64| {
        let scale =
            |row: u64| (u128::from(row) * u128::from(total) / u128::from(node.rows.max(1))) as u64;
        scale(rows.start)..scale(rows.end)
    };
    let (mut total, mut passed) = (0, 0);
    let buffers = || {
        node.buffers
            .iter()
            .enumerate()
            .map(|(at, buffer)| (buffer, shape(data_type, at).bytes(rows)))
    };
    buffers().filter(|(_, part)| part.is_none()).for_each(|(buffer, _)| total += length(buffer));
    let varying = share(total);
    for (buffer, part) in buffers() {
        let part = part.unwrap_or_else(|| {
            let part = varying.start.saturating_sub(passed)..varying.end.saturating_sub(passed);
            passed += length(buffer);
            part
        });
        let end = part.end.min(length(buffer));
        if part.start < end {
            spans.push(buffer.start + part.start..buffer.start + end);
        }
    }
    for (field, child) in children(data_type).into_iter().zip(&node.children) {
        add_rows(field.data_type(), child, &share(child.rows), spans);
    }
}
