//! The process that runs a worker's attempts, one at a time.
//!
//! Every descendant of a slot belongs to its one attempt, so the attempt's whole tree can be ended.
//! The slot does that when its channel closes, which is how a stop is ordered, and also what happens
//! when the worker is killed. A crash while decoding fails one attempt and not the worker.

mod attempt;
mod channel;
mod command;
mod log;
mod pipes;
mod rewrite;
mod staging;

use std::{
    fs, io,
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::time::sleep;

use crate::process_tree;
use attempt::Attempt;
pub(crate) use channel::{Channel, Reply, Request};
use command::Launcher;
pub(crate) use command::describe_exit;
pub use command::find_program;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Runs the attempts that arrive on standard input until that closes. The caller should then exit.
pub fn serve(scratch: &Path) -> io::Result<()> {
    process_tree::adopt_orphans()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        run_attempts(Channel::new(socket)?, scratch).await
    });
    process_tree::end_children();
    // Threads may still be reading or writing for an attempt that nobody wants.
    runtime.shutdown_background();
    let _ = fs::remove_dir_all(scratch);
    served
}

async fn run_attempts(mut channel: Channel, scratch: &Path) -> io::Result<()> {
    let mut launcher = None;
    while let Some(request) = channel.receive::<Request>().await {
        launcher = request.context.map(Launcher::new).or(launcher);
        let launcher =
            launcher.as_ref().ok_or_else(|| io::Error::other("a request has no stage"))?;
        let rows_read = Arc::new(AtomicU64::new(0));
        let attempt = Attempt { id: request.attempt, launcher, rows_read: rows_read.clone() };
        let mut running = pin!(attempt.run(request.work, scratch));
        let mut reported = 0;
        loop {
            let reply = tokio::select! {
                biased;
                outcome = &mut running => Reply::Done(outcome),
                _ = channel.receive::<Request>() => return Ok(()),
                () = sleep(PROGRESS_INTERVAL) => {
                    let rows = rows_read.load(Ordering::Relaxed);
                    if rows == std::mem::replace(&mut reported, rows) {
                        continue;
                    }
                    Reply::RowsRead(rows)
                }
            };
            if channel.send(&reply).await.is_err() {
                return Ok(());
            }
            if matches!(reply, Reply::Done(_)) {
                break;
            }
        }
    }
    Ok(())
}
