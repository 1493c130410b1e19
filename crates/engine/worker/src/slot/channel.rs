//! Lines of JSON between a worker and one of its slots, over a socket pair.

use std::{io, sync::Arc};

use neap_protocol::StageContext;
use neap_scheduler::{AttemptId, Outcome};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
};

use crate::Work;

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) attempt: AttemptId,
    /// Left out when it is the same as for the last request.
    pub(crate) context: Option<Arc<StageContext>>,
    pub(crate) work: Work,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    RowsRead(u64),
    Done(Outcome),
}

#[derive(Debug)]
pub(crate) struct Channel(Lines<BufReader<UnixStream>>);

impl Channel {
    pub(crate) fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self(BufReader::new(UnixStream::from_std(socket)?).lines()))
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).await
    }

    /// `None` once the other side is gone, or talks nonsense. Safe to cancel.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}
