//! Runs each attempt in a slot: a child process that is kept warm for the next one.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use neap_protocol::StageContext;
use neap_scheduler::{Failure, Outcome};
use tempfile::NamedTempFile;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use crate::{
    Assignment, Control, Runner, process_tree,
    scratch::{Scratch, plain_alias},
    slot::{Channel, Reply, Request, describe_exit},
};

/// How long a slot gets to end its task and tidy up before it is killed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// The [`Runner`] that runs real processes.
#[derive(Debug)]
pub struct Slots {
    program: PathBuf,
    args: Vec<OsString>,
    scratch: PathBuf,
    _alias: Option<NamedTempFile<()>>,
    started: AtomicU64,
    idle: Mutex<Vec<Slot>>,
    /// The slots' process ids. Any other child of this process is a dead slot's orphan.
    pids: Arc<Mutex<BTreeSet<i32>>>,
}

#[derive(Debug)]
struct Slot {
    process: Child,
    pid: i32,
    channel: Channel,
    /// The last one that it was sent.
    context: Option<Arc<StageContext>>,
    scratch: Scratch,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Slots {
    /// Starts slots as `program args FOLDER`, which must call [`serve`](crate::slot::serve) with that
    /// folder. They keep their scratch files under `scratch`, which must exist and be absolute.
    pub fn new(program: PathBuf, args: Vec<OsString>, scratch: PathBuf) -> io::Result<Self> {
        process_tree::adopt_orphans()?;
        let (started, idle, pids) = Default::default();
        let alias = plain_alias(&scratch);
        let scratch = alias.as_ref().map_or(scratch, |alias| alias.path().to_owned());
        Ok(Self { program, args, scratch, _alias: alias, started, idle, pids })
    }

    /// Ends the idle slots, and waits for them.
    pub async fn close(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        futures::future::join_all(idle.into_iter().map(|slot| self.end(slot))).await;
    }

    fn spawn(&self) -> io::Result<Slot> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let scratch = Scratch::create(self.scratch.join(format!("slot-{number}")))?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let channel = Channel::new(ours)?;
        // Held across the spawn, so that a sweep cannot take the new slot for an orphan.
        let mut pids = lock(&self.pids);
        let process = Command::new(&self.program)
            .args(&self.args)
            .arg(scratch.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;
        let pid = process.id().unwrap_or_default().cast_signed();
        pids.insert(pid);
        Ok(Slot { process, pid, channel, context: None, scratch })
    }

    /// A slot that takes the request. An idle one may have died meanwhile, at no cost to the attempt.
    async fn dispatch(&self, assignment: &Assignment) -> io::Result<Slot> {
        loop {
            let warm = lock(&self.idle).pop();
            let is_new = warm.is_none();
            let mut slot = warm.map_or_else(|| self.spawn(), Ok)?;
            let known = slot.context.replace(assignment.context.clone());
            let is_known = known.is_some_and(|known| Arc::ptr_eq(&known, &assignment.context));
            let request = Request {
                attempt: assignment.attempt,
                context: (!is_known).then(|| assignment.context.clone()),
                work: assignment.work.clone(),
            };
            let Err(error) = slot.channel.send(&request).await else { return Ok(slot) };
            self.end(slot).await;
            if is_new {
                return Err(error);
            }
        }
    }

    /// Ends the slot and all that it ran, and says how its process ended.
    async fn end(&self, slot: Slot) -> String {
        let Slot { mut process, pid, channel, scratch, .. } = slot;
        drop(channel);
        if timeout(EXIT_GRACE, process.wait()).await.is_err() {
            let _ = process.start_kill();
        }
        let status = process.wait().await;
        let (pids, was_clean) = (self.pids.clone(), status.as_ref().is_ok_and(|it| it.success()));
        let tidy = tokio::task::spawn_blocking(move || {
            let mut pids = lock(&pids);
            pids.remove(&pid);
            if !was_clean {
                process_tree::end_children_except(|it| pids.contains(&it.as_raw_nonzero().get()));
            }
            drop((pids, scratch));
        });
        let _ = tidy.await;
        status.map_or_else(|error| format!("was lost ({error})"), describe_exit)
    }
}

#[async_trait]
impl Runner for Slots {
    async fn run(&self, assignment: Assignment, control: &Control) -> Outcome {
        let failed = |cause| Outcome::Failed(Failure::new(cause));
        let mut slot = match self.dispatch(&assignment).await {
            Ok(slot) => slot,
            Err(error) => return failed(format!("the worker cannot start a process: {error}")),
        };
        loop {
            let reply = tokio::select! {
                biased;
                reply = slot.channel.receive() => reply,
                () = control.stopped() => {
                    self.end(slot).await;
                    return Outcome::Stopped;
                }
            };
            match reply {
                Some(Reply::RowsRead(rows)) => control.set_rows_read(rows),
                Some(Reply::Done(outcome)) => {
                    lock(&self.idle).push(slot);
                    return outcome;
                }
                None => return failed(format!("the process that ran it {}", self.end(slot).await)),
            }
        }
    }
}
