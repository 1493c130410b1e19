//! [`AnswerWriter`]: a function's answers to many batches, as one Parquet file.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::{Answer, ipc};
use crate::schema::{Leniency, Union, conform, storable_schema};
use crate::{Error, ParquetWriter, Result};

const REREAD_ROWS: usize = 1024;

/// Saves answers whose types were inferred one by one, and so may differ.
///
/// They are united like the answers to different shards. One that widens the schema has the rows so far
/// written again. An answer without rows counts only if no other has any.
#[derive(Debug)]
pub struct AnswerWriter {
    out: File,
    scratch: PathBuf,
    writer: Option<ParquetWriter<File>>,
    /// The last answer's, which needs no second look.
    latest: Option<SchemaRef>,
}

impl AnswerWriter {
    /// `out` is empty, and open for reading too. A copy of it may wait in a nameless file in `scratch`.
    pub fn new(out: File, scratch: &Path) -> Self {
        Self { out, scratch: scratch.into(), writer: None, latest: None }
    }

    /// Adds one whole Arrow IPC stream. It blocks.
    pub fn add(&mut self, answer: impl Read) -> Result<()> {
        let mut batches = ipc::Batches::open(answer)?;
        while let Some(batch) = batches.next()? {
            if batch.num_rows() == 0 {
                continue;
            }
            let is_known = self.latest.as_ref() == Some(batch.schema_ref());
            let writer = match self.writer.take() {
                Some(writer) if is_known => writer,
                Some(writer) => self.widen(writer, batch.schema_ref())?,
                None => self.start(stored(batch.schema_ref())?)?,
            };
            self.latest = Some(batch.schema());
            let writer = self.writer.insert(writer);
            writer.write(&conform(&batch, &writer.schema())?)?;
        }
        if self.writer.is_none() {
            self.latest = Some(batches.schema());
        }
        Ok(())
    }

    /// Completes the file. It has no columns if there was no answer.
    pub fn finish(mut self) -> Result<Answer> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.start(stored(self.latest.as_deref().unwrap_or(&Schema::empty()))?)?,
        };
        Ok(Answer { schema: writer.schema(), rows: writer.finish()? })
    }

    fn start(&self, schema: SchemaRef) -> Result<ParquetWriter<File>> {
        let out = self.out.try_clone();
        ParquetWriter::new(
            out.map_err(|cause| Error::io("write the Parquet file", &cause))?,
            schema,
        )
    }

    fn widen(
        &mut self,
        writer: ParquetWriter<File>,
        later: &Schema,
    ) -> Result<ParquetWriter<File>> {
        let mut union = Union::new(Leniency::Strict);
        for (schema, origin) in [(writer.schema(), "one answer"), (stored(later)?, "a later one")] {
            union.add(&schema, origin).map_err(|conflict| {
                Error::failed(format!("{conflict}; give it the same type for every batch"))
            })?;
        }
        let united = stored(&union.finish())?;
        if united == writer.schema() {
            return Ok(writer);
        }
        writer.finish()?;
        let action = "widen the earlier answers";
        let earlier = self.set_aside().map_err(|cause| Error::io(action, &cause))?;
        let earlier = ParquetRecordBatchReader::try_new(earlier, REREAD_ROWS);
        let mut writer = self.start(united.clone())?;
        for batch in earlier.map_err(|cause| Error::arrow(action, cause.into()))? {
            writer
                .write(&conform(&batch.map_err(|cause| Error::arrow(action, cause))?, &united)?)?;
        }
        Ok(writer)
    }

    /// Moves what has been written to another file.
    fn set_aside(&mut self) -> io::Result<File> {
        let mut copy = tempfile::tempfile_in(&self.scratch)?;
        self.out.rewind()?;
        io::copy(&mut self.out, &mut copy)?;
        self.out.set_len(0)?;
        self.out.rewind()?;
        Ok(copy)
    }
}

/// Every column may hold nulls, whatever one answer says.
fn stored(schema: &Schema) -> Result<SchemaRef> {
    let columns = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
    storable_schema(&Schema::new(columns.collect::<Vec<_>>()))
}
