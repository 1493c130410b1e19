//! [`ParquetWriter`]: batches to one Parquet file, in bounded memory.

use std::fmt;
use std::io::Write;

use arrow::array::{Array, ArrayData, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::panics::without_panic;
use crate::schema::{conform, key_capacity, storable_schema};
use crate::{Error, Result};

/// A row group stays in memory until it is complete, so these two limits set the writer's peak.
const ROW_GROUP_BYTES: usize = 8 * 1024 * 1024;
const ROW_GROUP_ROWS: usize = 128 * 1024;

/// Writes batches as Parquet, compressed with Snappy.
///
/// A type that other programs would misread is stored as its nearest kin: seconds as milliseconds, for
/// example. Schema-level metadata is left out.
pub struct ParquetWriter<W: Write + Send> {
    writer: ArrowWriter<W>,
    schema: SchemaRef,
    rows: u64,
    /// For each dictionary with narrow keys: its latest values, and how many this row group may hold.
    dictionaries: Vec<(ArrayData, usize)>,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Starts a file. It fails for a column that Parquet cannot hold.
    pub fn new(out: W, schema: SchemaRef) -> Result<Self> {
        let schema = storable_schema(&schema)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            // Statistics for each page would pile up in memory until the file ends.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build();
        let writer = without_panic(|| {
            ArrowWriter::try_new(out, schema.clone(), Some(properties)).map_err(cannot_write)
        })?;
        Ok(Self { writer, schema, rows: 0, dictionaries: Vec::new() })
    }

    /// The schema as it is stored.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Adds the rows of a batch that has the schema given to [`ParquetWriter::new`].
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        if self.schema.fields().is_empty() {
            return Err(Error::failed(
                "there are rows but no columns, which Parquet cannot hold; keep a column",
            ));
        }
        if batch.num_columns() != self.schema.fields().len()
            || self
                .schema
                .fields()
                .iter()
                .zip(batch.schema_ref().fields())
                .any(|(a, b)| a.name() != b.name())
        {
            return Err(Error::refused(
                "a batch has other columns than the Parquet file that is being written",
            ));
        }
        without_panic(|| {
            let batch = conform(batch, &self.schema)?;
            self.make_room_for_dictionaries(&batch)?;
            self.writer.write(&batch).map_err(cannot_write)
        })?;
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    /// Writes the footer, flushes, and returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        without_panic(|| self.writer.finish().map_err(cannot_write))?;
        Ok(self.rows)
    }

    /// Readers get one dictionary for each row group. So the group must end before the dictionaries of its
    /// batches, taken together, outgrow their keys.
    fn make_room_for_dictionaries(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut found = Vec::new();
        for column in batch.columns().iter().filter(|column| !column.data_type().is_primitive()) {
            find_narrow_dictionaries(&column.to_data(), &mut found);
        }
        let held =
            found.iter().zip(&self.dictionaries).map(|((values, capacity), (previous, held))| {
                Some(if values == previous { *held } else { held + values.len() })
                    .filter(|held| held <= capacity)
            });
        let held = held.collect::<Option<Vec<_>>>().unwrap_or_default();
        if held.len() < found.len() {
            self.writer.flush().map_err(cannot_write)?;
        }
        let counted = found.into_iter().enumerate().map(|(index, (values, _))| {
            let count = held.get(index).copied().unwrap_or(values.len());
            (values, count)
        });
        self.dictionaries = counted.collect();
        Ok(())
    }
}

/// Collects the values and the capacity of each dictionary that could run out of keys.
fn find_narrow_dictionaries(data: &ArrayData, found: &mut Vec<(ArrayData, usize)>) {
    for child in data.child_data() {
        match data.data_type() {
            DataType::Dictionary(key, _) => {
                found.extend(key_capacity(key).map(|capacity| (child.clone(), capacity)))
            }
            _ => find_narrow_dictionaries(child, found),
        }
    }
}

fn cannot_write(cause: ParquetError) -> Error {
    match &cause {
        ParquetError::External(inner) if let Some(cause) = inner.downcast_ref() => {
            Error::io("write the Parquet file", cause)
        }
        _ => Error::failed(format!("cannot write the Parquet file: {cause}")),
    }
}

impl<W: Write + Send> fmt::Debug for ParquetWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetWriter").field("rows", &self.rows).finish_non_exhaustive()
    }
}
