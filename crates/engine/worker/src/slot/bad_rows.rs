//! Finding the rows that a function throws on, and keeping them. The main type is [`BadRows`].

use std::{fs::File, path::PathBuf, sync::Arc};

use neap_data::{
    ParquetWriter,
    arrow::{
        array::{RecordBatch, StringArray},
        datatypes::{DataType, Field, Schema},
    },
};
use neap_types::{Cause, describe};

const ERROR_COLUMN: &str = "_error";
const ERROR_BYTES_MAX: usize = 2048;

/// How a call went, unless the attempt must fail. The answer to one that has thrown is not kept.
pub(super) enum Call {
    Answered,
    Threw(String),
}

pub(super) struct BadRows {
    /// With none, the first throw fails the attempt.
    max: Option<u64>,
    count: u64,
    path: PathBuf,
    /// Made for the first.
    writer: Option<ParquetWriter<File>>,
}

impl BadRows {
    pub(super) fn new(max: Option<u64>, path: PathBuf) -> Self {
        Self { max, count: 0, path, writer: None }
    }

    pub(super) fn are_allowed(&self) -> bool {
        self.max.is_some()
    }

    /// Has each row of the batch answered or kept, in their order.
    pub(super) fn sift<E: From<String>>(
        &mut self,
        batch: RecordBatch,
        call: &mut impl FnMut(RecordBatch) -> Result<Call, E>,
    ) -> Result<(), E> {
        if self.are_allowed() && batch.num_rows() > 0 {
            // Bad rows are rare, so one call mostly does for all that follow the first.
            let (done, rows) = (self.through_first(&batch, call)?, batch.num_rows());
            if done < rows {
                self.halve(&batch.slice(done, rows - done), false, call)?;
            }
            return Ok(());
        }
        match call(batch)? {
            Call::Answered => Ok(()),
            Call::Threw(cause) => Err(cause.into()),
        }
    }

    /// Deals with the rows up to the first bad one and with that, and gives their number.
    fn through_first<E: From<String>>(
        &mut self,
        batch: &RecordBatch,
        call: &mut impl FnMut(RecordBatch) -> Result<Call, E>,
    ) -> Result<usize, E> {
        // The first bad row, if there is one, is in `start..end`.
        let (mut start, mut end, mut length) = (0, batch.num_rows(), batch.num_rows());
        while start < end {
            let some = batch.slice(start, length);
            match call(some.clone())? {
                Call::Answered => start += length,
                Call::Threw(cause) if length == 1 => {
                    self.keep(&some, cause)?;
                    return Ok(start + 1);
                }
                Call::Threw(_) => end = start + length,
            }
            length = (end - start).div_ceil(2);
        }
        Ok(end)
    }

    /// Says whether the function threw. It is not called for several rows that are sure to make it.
    fn halve<E: From<String>>(
        &mut self,
        batch: &RecordBatch,
        is_sure: bool,
        call: &mut impl FnMut(RecordBatch) -> Result<Call, E>,
    ) -> Result<bool, E> {
        let rows = batch.num_rows();
        if !is_sure || rows == 1 {
            match call(batch.clone())? {
                Call::Answered => return Ok(false),
                Call::Threw(cause) if rows == 1 => {
                    return Ok(self.keep(batch, cause).map(|()| true)?);
                }
                Call::Threw(_) => {}
            }
        }
        let first_threw = self.halve(&batch.slice(0, rows / 2), false, call)?;
        self.halve(&batch.slice(rows / 2, rows - rows / 2), !first_threw, call)?;
        Ok(true)
    }

    fn keep(&mut self, row: &RecordBatch, mut cause: String) -> Result<(), String> {
        cause.truncate(cause.floor_char_boundary(ERROR_BYTES_MAX));
        self.count += 1;
        if let Some(max) = self.max.filter(|&max| self.count > max) {
            return Err(format!(
                "more rows are bad than the {max} that `max_bad_rows` allows; for the last, {cause}"
            ));
        }
        self.write(row, &cause)
            .map_err(|error| format!("cannot keep a bad row: {}", describe(&*error)))
    }

    fn write(&mut self, row: &RecordBatch, cause: &str) -> Result<(), Cause> {
        let (mut fields, mut columns) = (row.schema().fields().to_vec(), row.columns().to_vec());
        // The input may itself be rows that were set aside.
        let mut name = ERROR_COLUMN.to_owned();
        while row.column_by_name(&name).is_some() {
            name.insert(0, '_');
        }
        fields.push(Field::new(name, DataType::Utf8, false).into());
        columns.push(Arc::new(StringArray::from(vec![cause])));
        let row = RecordBatch::try_new(Schema::new(fields).into(), columns)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                self.writer.insert(ParquetWriter::new(File::create_new(&self.path)?, row.schema())?)
            }
        };
        Ok(writer.write(&row)?)
    }

    /// The file and its number of rows, if there are any.
    pub(super) fn finish(self) -> Result<Option<(PathBuf, u64)>, String> {
        let rows =
            self.writer.map(ParquetWriter::finish).transpose().map_err(|error| describe(&error))?;
        Ok(rows.map(|rows| (self.path, rows)))
    }
}

#[cfg(test)]
mod tests {
    use neap_data::arrow::{
        array::{AsArray, UInt32Array},
        datatypes::UInt32Type,
    };

    use super::*;

    #[test]
    fn every_row_is_answered_once_and_in_order_or_is_kept() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..100 {
            let (folder, rows, odds) =
                (tempfile::tempdir().unwrap(), random.u32(1..70), random.u32(1..30));
            let is_bad: Vec<_> = (0..rows).map(|_| random.u32(..odds) == 0).collect();
            // It may also choke on a large batch, which is no row's fault.
            let (largest, mut answered) = (random.usize(1..100), Vec::<u32>::new());
            let mut call = |batch: RecordBatch| {
                let ids = batch.column(0).as_primitive::<UInt32Type>().values();
                if ids.len() > largest || ids.iter().any(|&id| is_bad[id as usize]) {
                    return Ok::<_, String>(Call::Threw("no".into()));
                }
                answered.extend(ids);
                Ok(Call::Answered)
            };
            let ids = Arc::new(UInt32Array::from_iter_values(0..rows)) as _;
            let mut bad = BadRows::new(Some(rows.into()), folder.path().join("bad"));
            bad.sift(RecordBatch::try_from_iter([("id", ids)]).unwrap(), &mut call).unwrap();
            let kept = bad.finish().unwrap().map_or(0, |(_, rows)| rows);
            assert_eq!(answered, Vec::from_iter((0..rows).filter(|&id| !is_bad[id as usize])));
            assert_eq!(kept + answered.len() as u64, u64::from(rows));
        }
    }

    #[test]
    fn one_bad_row_costs_a_call_for_each_halving_and_two_more() {
        let folder = tempfile::tempdir().unwrap();
        let ids = Arc::new(UInt32Array::from_iter_values(0..64)) as _;
        let batch = RecordBatch::try_from_iter([("id", ids)]).unwrap();
        for bad_id in 0..64 {
            let mut calls = 0;
            let mut call = |batch: RecordBatch| {
                calls += 1;
                let has_it =
                    batch.column(0).as_primitive::<UInt32Type>().values().contains(&bad_id);
                Ok::<_, String>(if has_it { Call::Threw("no".into()) } else { Call::Answered })
            };
            let mut bad = BadRows::new(Some(1), folder.path().join(bad_id.to_string()));
            bad.sift(batch.clone(), &mut call).unwrap();
            assert_eq!(bad.count, 1);
            assert!(calls <= 1 + 6 + 2, "{calls} calls for row {bad_id}");
        }
    }
}
