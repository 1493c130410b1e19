//! [`Encoder`]: batches into a pipe.

use std::fmt;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;

use super::Format;
use crate::gather::without_ballast;
use crate::text::{RowWriter, csv_header};
use crate::{Error, Result};

/// What a pipe holds on Linux.
const BUFFER_BYTES: usize = 64 * 1024;

/// Writes batches in a [`Format`]. It does its own buffering, and flushes after each batch.
pub struct Encoder<W: Write> {
    schema: SchemaRef,
    output: Output<W>,
}

enum Output<W: Write> {
    Arrow(Box<StreamWriter<std::io::BufWriter<W>>>),
    Text { format: Format, out: W, buffer: Vec<u8> },
}

impl<W: Write> Encoder<W> {
    /// Starts a stream, unless [`Format::check`] refuses the schema.
    pub fn new(format: Format, schema: SchemaRef, out: W) -> Result<Self> {
        format.check(&schema)?;
        let output = match format {
            Format::Arrow => {
                let out = std::io::BufWriter::with_capacity(BUFFER_BYTES, out);
                Output::Arrow(Box::new(StreamWriter::try_new(out, &schema).map_err(cannot_write)?))
            }
            Format::Csv => Output::Text { format, out, buffer: csv_header(&schema) },
            Format::Jsonl => Output::Text { format, out, buffer: Vec::new() },
        };
        Ok(Self { schema, output })
    }

    /// Writes a batch that has the encoder's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let wanted = self.schema.fields().iter().map(|field| (field.name(), field.data_type()));
        if !wanted.eq(batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| (field.name(), field.data_type())))
        {
            return Err(Error::refused(
                "a batch has other columns than the stream that is being written",
            ));
        }
        match &mut self.output {
            Output::Arrow(writer) => {
                let written = without_ballast(batch).and_then(|batch| writer.write(&batch));
                written.and_then(|()| writer.flush()).map_err(cannot_write)
            }
            Output::Text { format, out, buffer } => {
                let mut rows = if *format == Format::Csv {
                    RowWriter::csv(batch)
                } else {
                    RowWriter::jsonl(batch)
                }?;
                for row in 0..batch.num_rows() {
                    rows.write(row, buffer)?;
                    if buffer.len() >= BUFFER_BYTES {
                        drain(buffer, out)?;
                    }
                }
                drain(buffer, out)
            }
        }
    }

    /// Ends the stream, flushes, and drops the writer.
    pub fn finish(mut self) -> Result<()> {
        match &mut self.output {
            Output::Arrow(writer) => {
                writer.finish().and_then(|()| writer.flush()).map_err(cannot_write)
            }
            Output::Text { out, buffer, .. } => drain(buffer, out),
        }
    }
}

fn drain(buffer: &mut Vec<u8>, out: &mut impl Write) -> Result<()> {
    let written = out.write_all(buffer).and_then(|()| out.flush());
    buffer.clear();
    written.map_err(|cause| cannot_write(cause.into()))
}

fn cannot_write(cause: ArrowError) -> Error {
    Error::arrow("write the rows", cause)
}

impl<W: Write> fmt::Debug for Encoder<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("schema", &self.schema).finish_non_exhaustive()
    }
}
