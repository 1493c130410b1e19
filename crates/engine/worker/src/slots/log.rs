//! One attempt's log: its start, and its end if it grows past the cap.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use neap_protocol::layout;
use neap_scheduler::AttemptId;
use tokio::task::spawn_blocking;

use super::{
    courier::{Consignment, Courier},
    redaction::Secrets,
    stage::Stage,
};

const HEAD_BYTES: u64 = 8 << 20;
/// The end of a flood is where its error is.
const TAIL_BYTES: usize = 64 << 10;
/// Enough for a traceback, and small enough to journal and print.
const EXCERPT_LINES: usize = 20;
const EXCERPT_BYTES: usize = 2048;

pub(super) struct Log<'a> {
    attempt: AttemptId,
    path: PathBuf,
    courier: Option<&'a Courier>,
    consignment: Option<Consignment>,
    secrets: &'a Secrets,
    /// Made with the first byte, because most tasks say nothing.
    file: Option<File>,
    /// What may be the start of a secret.
    pending: Vec<u8>,
    bytes: u64,
    tail: VecDeque<u8>,
}

impl<'a> Log<'a> {
    pub(super) fn new(stage: &'a Stage, attempt: AttemptId) -> Self {
        let folder = layout::log_folder(attempt.task.stage.job);
        Self {
            attempt,
            path: Path::new(&stage.context.artifacts).join(folder).join(layout::log_name(attempt)),
            courier: stage.courier.as_ref(),
            consignment: None,
            secrets: &stage.secrets,
            file: None,
            pending: Vec::new(),
            bytes: 0,
            tail: VecDeque::new(),
        }
    }

    pub(super) async fn append(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
        self.take_pending(false).await;
    }

    /// Completes the file, with the reason for a failure if there was one, and gives its last lines.
    pub(super) async fn close(mut self, failure: Option<&str>) -> String {
        self.take_pending(true).await;
        let (tail, mut rest) = (Vec::from(std::mem::take(&mut self.tail)), Vec::new());
        let unwritten = self.bytes.saturating_sub(HEAD_BYTES);
        let kept = unwritten.min(tail.len() as u64);
        if unwritten > kept {
            rest.extend(format!("\nneap: {} bytes are left out here\n", unwritten - kept).bytes());
        }
        rest.extend(&tail[tail.len() - kept as usize..]);
        if let Some(cause) = failure {
            let break_line = if tail.last().is_some_and(|&byte| byte != b'\n') { "\n" } else { "" };
            rest.extend(format!("{break_line}neap: {cause}\n").bytes());
        }
        self.write(rest).await;
        if let Some(consignment) = self.consignment.take() {
            consignment.finish().await;
        }

        let end = String::from_utf8_lossy(&tail[tail.len().saturating_sub(EXCERPT_BYTES)..]);
        let lines: Vec<_> = end.trim_end().lines().collect();
        lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n")
    }

    async fn take_pending(&mut self, is_last: bool) {
        let mut masked = self.secrets.take_masked(&mut self.pending, is_last);
        let room = HEAD_BYTES.saturating_sub(self.bytes);
        self.bytes += masked.len() as u64;
        self.tail.extend(&masked);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        masked.truncate(room as usize);
        self.write(masked).await;
    }

    /// A slow disk must not hold up the worker, and one that fails is no reason to fail the work.
    async fn write(&mut self, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let (file, path) = (self.file.take(), self.path.clone());
        let written = spawn_blocking(move || {
            let mut file = file.or_else(|| {
                path.parent().map(fs::create_dir_all);
                File::create(&path).ok()
            })?;
            let _ = file.write_all(&bytes);
            Some(file)
        });
        self.file = written.await.ok().flatten();
        if self.file.is_some() && self.consignment.is_none() {
            self.consignment = self.courier.map(|it| it.consign(self.attempt, self.path.clone()));
        }
    }
}
