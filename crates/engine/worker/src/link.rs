//! A worker's connection to whichever controller leads.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use neap_protocol::{CallError, FromWorker, Locator, ToWorker};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

/// A successor usually leads within milliseconds, and a gone controller may stay away for long.
const REDIAL_FIRST: Duration = Duration::from_millis(10);
const REDIAL_MAX: Duration = Duration::from_millis(250);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Reports fold together while they wait, so only a stalled link fills this.
const OUTBOX_MESSAGES: usize = 256;

type Connection = (mpsc::Sender<FromWorker>, BoxStream<'static, ToWorker>);

pub(crate) struct Link {
    locator: Arc<dyn Locator>,
    state: State,
}

enum State {
    Dialling(BoxFuture<'static, Result<Connection, String>>),
    Open(Connection),
}

pub(crate) enum LinkEvent {
    /// The next message must be a hello.
    Opened,
    Received(ToWorker),
    /// It is already dialling again.
    Closed,
    Refused(String),
}

impl Link {
    pub(crate) fn new(locator: Arc<dyn Locator>) -> Self {
        Self { state: State::Dialling(Box::pin(dial(locator.clone(), Duration::ZERO))), locator }
    }

    /// Connects, and connects again, as often as it takes. Safe to cancel.
    pub(crate) async fn next(&mut self) -> LinkEvent {
        let event = match &mut self.state {
            State::Dialling(dialling) => match dialling.await {
                Ok(connection) => {
                    self.state = State::Open(connection);
                    return LinkEvent::Opened;
                }
                Err(reason) => LinkEvent::Refused(reason),
            },
            State::Open((_, inbox)) => match inbox.next().await {
                Some(message) => return LinkEvent::Received(message),
                None => LinkEvent::Closed,
            },
        };
        self.redial();
        event
    }

    pub(crate) fn has_room(&self) -> bool {
        matches!(&self.state, State::Open((outbox, _)) if outbox.capacity() > 0)
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// A link that cannot take the message is dropped, so that none is ever skipped.
    pub(crate) fn send(&mut self, message: FromWorker) {
        if matches!(&self.state, State::Open((outbox, _)) if outbox.try_send(message).is_err()) {
            self.redial();
        }
    }

    pub(crate) fn redial(&mut self) {
        self.state = State::Dialling(Box::pin(dial(self.locator.clone(), REDIAL_FIRST)));
    }
}

async fn dial(locator: Arc<dyn Locator>, mut pause: Duration) -> Result<Connection, String> {
    loop {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        match timeout(DIAL_TIMEOUT, connect(&*locator)).await {
            Ok(Ok(Some(connection))) => return Ok(connection),
            Ok(Err(CallError::Refused(reason))) => return Err(reason),
            Ok(Err(error)) => tracing::debug!("{error}"),
            Ok(Ok(None)) | Err(_) => {}
        }
        pause = (pause * 2).clamp(REDIAL_FIRST, REDIAL_MAX);
    }
}

async fn connect(locator: &dyn Locator) -> Result<Option<Connection>, CallError> {
    let Some(api) = locator.locate().await? else { return Ok(None) };
    let (outbox, messages) = mpsc::channel(OUTBOX_MESSAGES);
    Ok(Some((outbox, api.work(ReceiverStream::new(messages).boxed()).await?)))
}
