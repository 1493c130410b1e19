//! `neap map` over the flights data in a bucket, held up halfway. The main type is [`Job`].

use std::fs;

use arrow::{array::RecordBatch, compute::concat_batches};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::{
    project::{Running, checkout},
    rig::Rig,
};

const SHARDS: usize = 8;
/// The first two tasks run through, and the others wait for the file `go`.
const SCRIPT: &str = "echo $NEAP_INDEX.$NEAP_ATTEMPT | tee -a ran >&2
    [ $NEAP_INDEX -lt 2 ] || until [ -e go ]; do sleep 0.05; done; cat";

pub(crate) struct Job {
    pub(crate) command: Running,
}

impl Job {
    /// Returns when two tasks are done, and each of two workers is in the middle of another.
    pub(crate) fn begin(rig: &Rig) -> Self {
        for file in fs::read_dir(checkout().join("../shared/data/flights")).unwrap() {
            let file = file.unwrap();
            let name = format!("in/{}", file.file_name().display());
            if name.ends_with(".parquet") {
                rig.put(&name, fs::read(file.path()).unwrap());
            }
        }
        let job = Self::again(rig, "laptop");
        rig.project.await_starts(4);
        job
    }

    /// With no retry, so that an attempt that is charged for the fault fails the job.
    pub(crate) fn again(rig: &Rig, machine: &str) -> Self {
        let words = format!("map s3://neap/in --out s3://neap/out --shards {SHARDS} --retries 0");
        Self { command: rig.start(machine, &words, SCRIPT) }
    }

    /// Lets the tasks go on, and checks that the output has every row once, in order.
    #[track_caller]
    pub(crate) fn finish(self, rig: &Rig) {
        rig.project.write("go", "");
        self.command.wait().ends(0, "succeeded");
        assert_whole(rig);
    }
}

#[track_caller]
pub(crate) fn assert_whole(rig: &Rig) {
    let (input, mut output) = (rig.objects("in"), rig.objects("out"));
    output.retain(|(name, _)| !name.starts_with("out/_neap/"));
    let parts = (0..SHARDS).map(|index| format!("out/part-{index:05}.parquet"));
    let expected: Vec<_> = ["out/_SUCCESS".to_owned()].into_iter().chain(parts).collect();
    assert_eq!(output.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), expected);
    let (input, output) = (rows(&input), rows(&output[1..]));
    assert_eq!(output.num_rows(), 336_776);
    assert!(input.columns() == output.columns(), "the rows differ");
}

/// Whether the tasks that were running were adopted, and no other was started twice.
#[track_caller]
pub(crate) fn assert_each_ran_once(rig: &Rig) {
    let tasks: Vec<_> = rig.project.lines("ran").iter().map(|it| it[..1].to_owned()).collect();
    assert_eq!(tasks, (0..SHARDS).map(|index| index.to_string()).collect::<Vec<_>>());
}

fn rows(files: &[(String, Bytes)]) -> RecordBatch {
    let read = |(_, bytes): &(_, Bytes)| {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes.clone()).unwrap();
        reader.with_batch_size(1 << 16).build().unwrap().map(Result::unwrap)
    };
    let batches: Vec<_> = files.iter().flat_map(read).collect();
    concat_batches(&batches[0].schema(), &batches).unwrap()
}
