//! One attempt's log: its start, and its end if it grows past the cap.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use neap_protocol::layout;
use neap_scheduler::AttemptId;
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};

const HEAD_BYTES: u64 = 8 << 20;
/// The end of a flood is where its error is.
const TAIL_BYTES: usize = 64 << 10;
/// Enough for a traceback, and small enough to journal and print.
const EXCERPT_LINES: usize = 20;
const EXCERPT_BYTES: usize = 2048;

pub(super) struct Log {
    path: PathBuf,
    /// Made with the first byte, because most tasks say nothing.
    file: Option<File>,
    bytes: u64,
    tail: VecDeque<u8>,
}

impl Log {
    pub(super) fn new(artifacts: &str, attempt: AttemptId) -> Self {
        let folder = Path::new(artifacts).join(layout::log_folder(attempt.task.stage.job));
        let path = folder.join(layout::log_name(attempt));
        Self { path, file: None, bytes: 0, tail: VecDeque::new() }
    }

    /// Takes in a pipe until it closes. Safe to cancel.
    pub(super) async fn follow(&mut self, pipe: &mut Receiver) {
        let mut buffer = Vec::with_capacity(TAIL_BYTES);
        while let Ok(1..) = pipe.read_buf(&mut buffer).await {
            let room = HEAD_BYTES.saturating_sub(self.bytes).min(buffer.len() as u64);
            self.write(&buffer[..room as usize]);
            self.bytes += buffer.len() as u64;
            self.tail.extend(&buffer);
            self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
            buffer.clear();
        }
    }

    /// Completes the file, with the reason for a failure if there was one, and gives its last lines.
    pub(super) fn close(mut self, failure: Option<&str>) -> String {
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let unwritten = self.bytes.saturating_sub(HEAD_BYTES);
        let kept = unwritten.min(tail.len() as u64);
        if unwritten > kept {
            self.write(
                format!("\nneap: {} bytes are left out here\n", unwritten - kept).as_bytes(),
            );
        }
        self.write(&tail[tail.len() - kept as usize..]);
        let Some(cause) = failure else { return String::new() };
        let break_line = if tail.last().is_some_and(|&byte| byte != b'\n') { "\n" } else { "" };
        self.write(format!("{break_line}neap: {cause}\n").as_bytes());

        let end = String::from_utf8_lossy(&tail[tail.len().saturating_sub(EXCERPT_BYTES)..]);
        let lines: Vec<_> = end.trim_end().lines().collect();
        lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n")
    }

    /// A log that cannot be written is no reason to fail the work.
    fn write(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if self.file.is_none() {
            self.path.parent().map(fs::create_dir_all);
            self.file = File::create(&self.path).ok();
        }
        self.file.as_mut().map(|file| file.write_all(bytes));
    }
}
