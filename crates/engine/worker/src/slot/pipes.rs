//! Streams a shard into a command, and its answer into a Parquet file.

use std::{
    fs::File,
    io::{self, BufWriter, PipeReader, PipeWriter},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::StreamExt;
use neap_data::{Answer, Encoder, Format, Loader, Shard, decode_schema, save_answer};
use neap_protocol::StageInput;
use neap_scheduler::Opaque;
use neap_types::{Cause, describe};
use tokio::{runtime::Handle, sync::oneshot, task::spawn_blocking};

/// Large enough that a Python loop's cost per batch vanishes, and small enough for wide rows.
const BATCH_ROWS: usize = 8192;
/// Sixteen times Linux's default, so that the two ends take turns less often.
#[cfg(target_os = "linux")]
const PIPE_BYTES: usize = 1 << 20;

/// The threads at the slot's ends of a command's pipes. Each ends when the command's end closes.
pub(super) struct Pipes {
    pub(super) fed: oneshot::Receiver<Result<(), String>>,
    pub(super) answered: oneshot::Receiver<Result<Answer, String>>,
}

/// What the threads work on.
pub(super) struct Flow<'a> {
    pub(super) input: &'a StageInput,
    pub(super) shard: &'a Opaque,
    pub(super) threads: usize,
    pub(super) rows_read: Arc<AtomicU64>,
    pub(super) spool: PathBuf,
    pub(super) part: File,
}

impl Pipes {
    /// Also gives the command's standard input and output.
    pub(super) fn open(flow: Flow<'_>) -> Result<(Self, PipeReader, PipeWriter), Cause> {
        let Flow { input, shard, threads, rows_read, spool, part } = flow;
        let (format, schema) = (input.format.parse::<Format>()?, decode_schema(&input.schema)?);
        let loader = Loader::builder()
            .batch_size(input.batch_size.unwrap_or(BATCH_ROWS))
            .threads(threads)
            .read_shard(&shard.decode::<Shard>()?, schema.clone())?;
        let ((stdin, to_command), (mut from_command, stdout)) = (wide_pipe()?, wide_pipe()?);

        let (send_fed, fed) = oneshot::channel();
        spawn_blocking(move || {
            let result = match feed(loader, format, &to_command, &rows_read) {
                // A command may stop reading; its exit status then decides.
                Err(error) if !error.is_broken_pipe() => Err(describe(&error)),
                _ => Ok(()),
            };
            // Sent before the pipe closes, so that a cut input is known before the command's exit.
            let _ = send_fed.send(result);
        });
        let (send_answered, answered) = oneshot::channel();
        spawn_blocking(move || {
            let answer = save_answer(format, &mut from_command, &schema, &spool, part);
            let _ = send_answered.send(answer.map_err(|error| describe(&error)));
            // Closing the pipe would kill the command, and hide how it would have ended.
            let _ = io::copy(&mut from_command, &mut io::sink());
        });
        Ok((Self { fed, answered }, stdin, stdout))
    }
}

fn feed(
    mut loader: Loader,
    format: Format,
    pipe: &PipeWriter,
    rows_read: &AtomicU64,
) -> Result<(), neap_data::Error> {
    let mut encoder = Encoder::new(format, loader.schema(), BufWriter::new(pipe))?;
    while let Some(batch) = Handle::current().block_on(loader.next()).transpose()? {
        encoder.write(&batch)?;
        rows_read.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
    }
    encoder.finish()
}

fn wide_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&writer, PIPE_BYTES);
    Ok((reader, writer))
}
