//! What lies between a leader and its workers and clients. The main type is [`Network`].
//!
//! It behaves like TCP: a partition delays messages, and one is lost only with its connection.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use neap_coordination::Coordinator;
use neap_memory::MemoryCoordinator;
use neap_protocol::{
    Api, AttachRequest, CallError, FromWorker, Instruction, JobUpdate, Locator, Manage, Managed,
    ToWorker,
};
use neap_scheduler::{JobKey, JobStatus, Order};
use tokio::time::sleep;

use super::{Gate, cluster};
use crate::{dice::Dice, recorder::Recorder, runtime::lock, scenario::Weather};

pub(super) struct Network {
    coordinator: MemoryCoordinator,
    recorder: Arc<Recorder>,
    dice: Dice,
    latency: Duration,
    resets: f64,
    is_healed: AtomicBool,
    ports: Arc<Ports>,
}

type Ports = Mutex<BTreeMap<String, (Arc<dyn Api>, Arc<Gate>)>>;

/// Dropping it closes the port.
pub(super) struct Listener(Arc<Ports>, String);

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

impl Network {
    pub(super) fn new(
        coordinator: MemoryCoordinator,
        recorder: Arc<Recorder>,
        &Weather { latency, resets, .. }: &Weather,
        seed: u64,
    ) -> Self {
        let (is_healed, ports) = Default::default();
        Self { coordinator, recorder, dice: Dice::new(seed), latency, resets, is_healed, ports }
    }

    pub(super) fn listen(&self, address: &str, api: Arc<dyn Api>, link: Arc<Gate>) -> Listener {
        lock(&self.ports).insert(address.to_owned(), (api, link));
        Listener(self.ports.clone(), address.to_owned())
    }

    /// How many believe that they lead.
    pub(super) fn leaders(&self) -> usize {
        lock(&self.ports).len()
    }

    pub(super) fn heal(&self) {
        self.is_healed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_healed(&self) -> bool {
        self.is_healed.load(Ordering::Relaxed)
    }
}

/// One worker's or client's way to the leader.
pub(super) struct Socket {
    pub(super) network: Arc<Network>,
    pub(super) link: Arc<Gate>,
}

#[async_trait]
impl Locator for Socket {
    async fn locate(&self) -> Result<Option<Arc<dyn Api>>, CallError> {
        let Self { network, link } = self;
        let leader = link.around(network.coordinator.leader(&cluster())).await;
        let Some(leader) = leader.map_err(|_| unavailable("no coordinator"))? else {
            return Ok(None);
        };
        let port = lock(&network.ports).get(&leader.address).cloned();
        let (api, far) = port.ok_or_else(|| unavailable("connection refused"))?;
        let path = Arc::new(Path { network: network.clone(), ends: [link.clone(), far] });
        Ok(Some(Arc::new(Connection { api, path })))
    }
}

fn unavailable(why: &str) -> CallError {
    CallError::Unavailable(why.to_owned())
}

struct Path {
    network: Arc<Network>,
    ends: [Arc<Gate>; 2],
}

impl Path {
    /// Takes one message across, unless the connection breaks.
    async fn cross(&self) -> Result<(), CallError> {
        let Network { dice, latency, resets, recorder, .. } = &*self.network;
        if !latency.is_zero() {
            sleep(dice.up_to(*latency)).await;
        }
        while let Some(closed) = self.ends.iter().find(|end| !end.is_open()) {
            closed.pass().await;
        }
        if !self.network.is_healed() && dice.chance(*resets) {
            recorder.fault("network: LostMessage", format_args!("its connection is reset"));
            return Err(unavailable("connection reset"));
        }
        Ok(())
    }

    fn carry<T: Send + 'static>(
        self: &Arc<Self>,
        messages: BoxStream<'static, T>,
    ) -> BoxStream<'static, T> {
        let step = |(path, mut messages): (Arc<Self>, BoxStream<'static, T>)| async move {
            // The end of the stream must cross too.
            let message = messages.next().await;
            path.cross().await.ok()?;
            Some((message?, (path, messages)))
        };
        stream::unfold((self.clone(), messages), step).fuse().boxed()
    }
}

struct Connection {
    api: Arc<dyn Api>,
    path: Arc<Path>,
}

impl Connection {
    /// A request that has arrived is carried out even if its caller has given up.
    async fn call<T: Send + 'static, F>(
        &self,
        call: impl FnOnce(Arc<dyn Api>) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        self.path.cross().await?;
        let reply = tokio::spawn(call(self.api.clone())).await;
        self.path.cross().await?;
        reply.map_err(|_| unavailable("it has crashed"))?
    }
}

#[async_trait]
impl Api for Connection {
    async fn work(
        &self,
        messages: BoxStream<'static, FromWorker>,
    ) -> Result<BoxStream<'static, ToWorker>, CallError> {
        let messages = self.path.carry(messages);
        let instructions = self.call(async move |api| api.work(messages).await).await?;
        let recorder = self.path.network.recorder.clone();
        let count_recalls = move |message: &ToWorker| {
            let recalls =
                message.iter().filter(|it| matches!(it, Instruction::Order(Order::Recall(..))));
            recalls.for_each(|_| recorder.count("queues recalled"));
        };
        Ok(self.path.carry(instructions.inspect(count_recalls).boxed()))
    }

    async fn attach(
        &self,
        request: AttachRequest,
    ) -> Result<BoxStream<'static, JobUpdate>, CallError> {
        Ok(self.path.carry(self.call(async move |api| api.attach(request).await).await?))
    }

    async fn detach(&self, key: JobKey) -> Result<(), CallError> {
        self.call(async move |api| api.detach(key).await).await
    }

    async fn status(&self, job: Option<String>) -> Result<Vec<JobStatus>, CallError> {
        self.call(async move |api| api.status(job).await).await
    }

    async fn manage(&self, request: Manage) -> Result<Managed, CallError> {
        self.call(async move |api| api.manage(request).await).await
    }
}
