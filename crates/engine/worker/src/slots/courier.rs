//! Carries logs to an artifacts location that is no folder of this machine, and shipped files from
//! it. The main type is [`Courier`].

use std::{
    fmt::Debug,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use neap_protocol::{Item, OUTAGE, READ_BYTES_MAX, Shelf};
use neap_scheduler::AttemptId;
use tempfile::NamedTempFile;
use tokio::{
    fs,
    sync::{Semaphore, oneshot},
    task::{JoinHandle, spawn_blocking},
    time::{Instant, sleep, timeout},
};

/// A log is sent whole each time, so a long task's is sent ever more rarely.
const SEND_INTERVAL_FIRST: Duration = Duration::from_secs(2);
const SEND_INTERVAL_MAX: Duration = Duration::from_secs(30);
/// An outcome waits this long for its log, since the worker may be ended right after it.
const HANDOVER: Duration = Duration::from_secs(5);
/// After that the log is tried for this long in the background.
const PATIENCE: Duration = Duration::from_secs(300);
/// How long a stage waits for shipped files whose store is down.
const FETCH_PATIENCE: Duration = Duration::from_secs(120);
/// Logs are in memory while they are sent.
static SENDING: Semaphore = Semaphore::const_new(16);

/// How a worker reaches an artifacts location.
pub trait Shelves: Debug + Send + Sync + 'static {
    /// `None` if it is a folder that the worker can use as it is.
    fn reach(&self, location: &str) -> io::Result<Option<Arc<dyn Shelf>>>;
}

#[derive(Clone, Debug)]
pub(super) struct Courier {
    pub(super) shelf: Arc<dyn Shelf>,
    /// Stands in for the artifacts folder.
    pub(super) spool: PathBuf,
}

/// A log on its way. Dropping it says that the log is complete.
pub(super) struct Consignment {
    complete: oneshot::Sender<()>,
    sent: JoinHandle<()>,
}

impl Courier {
    /// Puts the archive in the spool, unless it is there.
    pub(super) async fn fetch(&self, hash: &str) -> io::Result<()> {
        let (item, deadline) = (Item::Bundle(hash.to_owned()), Instant::now() + FETCH_PATIENCE);
        loop {
            match self.fetch_once(&item).await {
                Err(error) if error.kind() == OUTAGE && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            sleep(SEND_INTERVAL_FIRST).await;
        }
    }

    async fn fetch_once(&self, item: &Item) -> io::Result<()> {
        let path = self.spool.join(item.name()?);
        if fs::try_exists(&path).await? {
            return Ok(());
        }
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).await?;
        let (mut draft, mut offset) = (NamedTempFile::new_in(folder)?, 0);
        while offset % READ_BYTES_MAX == 0 {
            let piece = self.shelf.read(item, offset).await?.ok_or_else(|| {
                io::Error::other("they are not in the artifacts location; give the job again")
            })?;
            if piece.is_empty() {
                break;
            }
            offset += piece.len() as u64;
            draft = spawn_blocking(move || draft.write_all(&piece).map(|()| draft)).await??;
        }
        draft.persist(path).map(drop).map_err(Into::into)
    }

    /// Sends the spooled log as it grows, and removes it in the end.
    pub(super) fn consign(&self, attempt: AttemptId, path: PathBuf) -> Consignment {
        let (complete, mut completed) = oneshot::channel();
        let mut log = Spooled { shelf: self.shelf.clone(), attempt, path, sent_bytes: 0 };
        let send = async move {
            let mut interval = SEND_INTERVAL_FIRST;
            while timeout(interval, &mut completed).await.is_err() {
                let _ = log.send().await;
                interval = interval.mul_f32(1.1).min(SEND_INTERVAL_MAX);
            }
            let deadline = Instant::now() + PATIENCE;
            while let Err(error) = log.send().await {
                if Instant::now() > deadline {
                    tracing::error!("a task's log is lost: {error}");
                    break;
                }
                sleep(SEND_INTERVAL_FIRST).await;
            }
            let _ = fs::remove_file(log.path).await;
        };
        Consignment { complete, sent: tokio::spawn(send) }
    }
}

impl Consignment {
    pub(super) async fn finish(self) {
        drop(self.complete);
        let _ = timeout(HANDOVER, self.sent).await;
    }
}

struct Spooled {
    shelf: Arc<dyn Shelf>,
    attempt: AttemptId,
    path: PathBuf,
    sent_bytes: u64,
}

impl Spooled {
    async fn send(&mut self) -> io::Result<()> {
        if fs::metadata(&self.path).await?.len() > self.sent_bytes {
            let _turn = SENDING.acquire().await;
            let bytes = fs::read(&self.path).await?;
            let length = bytes.len() as u64;
            self.shelf.put(&Item::Log(self.attempt), bytes.into()).await?;
            self.sent_bytes = length;
        }
        Ok(())
    }
}
