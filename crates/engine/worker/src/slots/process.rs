//! A slot's process as its worker holds it. The main types are [`Spawner`] and [`Slot`].

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, ErrorKind, PipeWriter},
    os::fd::{AsFd, AsRawFd},
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use neap_protocol::StageContext;
use rustix::{
    io::{FdFlags, fcntl_setfd, ioctl_fionread},
    process::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{UnixStream, unix::pipe::Receiver},
    process::{Child, Command},
    sync::Mutex,
    task::spawn_blocking,
    time::timeout,
};

use super::stage::Purpose;
use crate::{
    board::Board,
    process_tree,
    scratch::Scratch,
    slot::{GPU_VARIABLE, Reply, Request, describe_exit},
};

/// How long a slot gets to end its task and tidy up before it is killed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Spawner {
    program: PathBuf,
    args: Vec<OsString>,
    scratch: PathBuf,
    started: AtomicU64,
    /// The slots' process ids. Any other child of this process is a dead slot's orphan.
    pids: Arc<Mutex<BTreeSet<i32>>>,
}

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) process: Child,
    pub(super) pid: Pid,
    pub(super) channel: Channel,
    pub(super) board: Arc<Board>,
    pub(super) output: Output,
    pub(super) purpose: Arc<Purpose>,
    /// The last one that it was sent.
    pub(super) context: Option<Arc<StageContext>>,
    scratch: Scratch,
}

#[derive(Debug)]
pub(super) struct Channel(Lines<BufReader<UnixStream>>);

/// The pipe behind the slot's standard output and error. The worker reads it, so that what a process
/// says as it crashes is kept.
#[derive(Debug)]
pub(super) struct Output {
    pipe: Receiver,
    /// Without a writer the pipe would be ready for ever, with nothing in it.
    _writer: PipeWriter,
}

impl Spawner {
    pub(super) fn new(program: PathBuf, args: Vec<OsString>, scratch: PathBuf) -> Self {
        Self { program, args, scratch, started: AtomicU64::new(0), pids: Arc::default() }
    }

    pub(super) async fn spawn(
        &self,
        purpose: Arc<Purpose>,
        gpus: Option<&str>,
    ) -> io::Result<Slot> {
        // Held throughout, so that a sweep cannot take the new slot for an orphan, and no other slot
        // inherits its descriptors.
        let mut pids = self.pids.lock().await;
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let scratch = Scratch::create(self.scratch.join(format!("slot-{number}")))?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let channel = Channel(BufReader::new(UnixStream::from_std(ours)?).lines());
        let ((board, board_file), (reader, writer)) = (Board::create()?, io::pipe()?);
        let output =
            Output { pipe: Receiver::from_owned_fd(reader.into())?, _writer: writer.try_clone()? };

        let mut command = Command::new(&self.program);
        command.args(&self.args).arg(scratch.path());
        for inherited in [theirs.as_fd(), board_file.as_fd()] {
            fcntl_setfd(inherited, FdFlags::empty())?;
            command.arg(inherited.as_raw_fd().to_string());
        }
        if let Purpose::Functions { folder, variables, .. } = &*purpose {
            command.current_dir(folder).env_clear().envs(variables);
            command.envs(gpus.map(|gpus| (GPU_VARIABLE, gpus)));
        }
        // In a group of its own, it is spared the Ctrl-C that is meant for its worker.
        command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = command.spawn()?;
        let pid = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let pid = pid.ok_or(ErrorKind::NotFound)?;
        pids.insert(pid.as_raw_nonzero().get());
        let board = Arc::new(board);
        Ok(Slot { process, pid, channel, board, output, purpose, context: None, scratch })
    }

    /// Ends the slot and all that it ran. Says how its process ended, and gives its last output.
    pub(super) async fn end(&self, slot: Slot) -> (String, Vec<u8>) {
        let Slot { mut process, pid, channel, output, scratch, .. } = slot;
        drop(channel);
        if timeout(EXIT_GRACE, process.wait()).await.is_err() {
            let _ = process.start_kill();
        }
        let status = process.wait().await;
        let pids = self.pids.clone();
        let tidy = spawn_blocking(move || {
            let mut pids = pids.blocking_lock();
            pids.remove(&pid.as_raw_nonzero().get());
            process_tree::end_children_except(|it| pids.contains(&it.as_raw_nonzero().get()));
            drop((pids, scratch));
        });
        let _ = tidy.await;
        (status.map_or_else(|error| format!("was lost ({error})"), describe_exit), output.take())
    }
}

impl Channel {
    pub(super) async fn send(&mut self, request: &Request<'_>) -> io::Result<()> {
        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).await
    }

    /// `None` once the slot is gone, or talks nonsense. Safe to cancel.
    pub(super) async fn receive(&mut self) -> Option<Reply> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

impl Output {
    /// Waits until the pipe has something in it. Safe to cancel.
    pub(super) async fn filled(&self) {
        let check = || match ioctl_fionread(&self.pipe) {
            Ok(1..) => Ok(()),
            _ => Err(ErrorKind::WouldBlock.into()),
        };
        while self.pipe.readable().await.is_ok() && self.pipe.try_io(check).is_err() {}
    }

    /// What the pipe has in it now.
    pub(super) fn take(&self) -> Vec<u8> {
        let mut bytes = vec![0; ioctl_fionread(&self.pipe).unwrap_or(0) as usize];
        let count = rustix::io::read(&self.pipe, &mut bytes[..]).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }
}
