//! A worker's loop: take orders, run attempts, and hold their outcomes until they are acknowledged.

use std::{collections::BTreeMap, fmt, ops::ControlFlow, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use neap_protocol::{FromWorker, Hello, Instruction, Locator, PROTOCOL, StageContext};
use neap_scheduler::{AttemptId, Order, StageId};
use neap_types::{AgentId, MachineId, Resources};
use tokio::time::{Instant, sleep};

use crate::{
    Assignment, Runner, Work,
    attempts::Attempts,
    link::{Link, LinkEvent},
};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// While attempts run, heartbeats also feed the progress display.
const HEARTBEAT_BUSY: Duration = Duration::from_millis(250);
/// The controller answers every heartbeat, so a link this quiet is dead.
const LINK_SILENCE: Duration = Duration::from_secs(5);

/// One life of a worker.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Must be new for every life.
    pub agent: AgentId,
    /// The machine that a provider launched it on.
    pub machine: Option<MachineId>,
    /// What it offers.
    pub resources: Resources,
    /// How long it goes on with no controller; for ever if `None`.
    pub alone_limit: Option<Duration>,
}

/// Why a worker ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The controller told it to leave.
    Dismissed,
    /// Its own process was told to stop.
    ShutDown,
    /// It had no controller for too long.
    Alone,
    /// The controller will not have it, for the given reason.
    Refused(String),
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dismissed => f.write_str("the controller dismissed this worker"),
            Self::ShutDown => f.write_str("this worker was told to stop"),
            Self::Alone => f.write_str("this worker had no controller for too long"),
            Self::Refused(reason) => write!(f, "the controller refused this worker: {reason}"),
        }
    }
}

struct Session {
    link: Link,
    attempts: Attempts,
    stages: BTreeMap<StageId, Arc<StageContext>>,
}

impl Worker {
    /// Works for whichever controller leads. When it returns, none of its attempts is running.
    pub async fn run(
        self,
        locator: Arc<dyn Locator>,
        runner: Arc<dyn Runner>,
        shutdown: impl Future<Output = ()>,
    ) -> Departure {
        let mut session = Session {
            link: Link::new(locator),
            attempts: Attempts::new(runner.clone()),
            stages: BTreeMap::new(),
        };
        let departure = self.serve(&mut session, shutdown, runner.interrupted()).await;
        session.attempts.stop_all().await;
        departure
    }

    async fn serve(
        &self,
        session: &mut Session,
        shutdown: impl Future<Output = ()>,
        notice: impl Future<Output = ()>,
    ) -> Departure {
        let (mut notice, mut interrupted) = (pin!(notice), false);
        let (mut shutdown, mut heartbeat) = (pin!(shutdown), pin!(sleep(HEARTBEAT_BUSY)));
        let (mut heard, mut opened) = (Instant::now(), Instant::now());
        loop {
            let mut is_report_due = false;
            tokio::select! {
                biased;
                () = &mut shutdown => return Departure::ShutDown,
                () = &mut notice, if !interrupted => (interrupted, is_report_due) = (true, true),
                event = session.link.next() => match event {
                    LinkEvent::Opened => {
                        opened = Instant::now();
                        session.greet(self);
                        is_report_due = true;
                    }
                    LinkEvent::Received(instructions) => {
                        heard = Instant::now();
                        let obeyed = instructions.into_iter().try_for_each(|it| session.obey(it));
                        if let ControlFlow::Break(departure) = obeyed {
                            return departure;
                        }
                    }
                    LinkEvent::Refused(reason) => return Departure::Refused(reason),
                },
                Some(()) = session.attempts.finish_one() => {
                    while let Some(Some(())) = session.attempts.finish_one().now_or_never() {}
                }
                () = &mut heartbeat => {
                    // A heartbeat this late means that it was this process that was frozen.
                    if heartbeat.deadline().elapsed() > LINK_SILENCE {
                        heard = Instant::now();
                    }
                    if self.alone_limit.is_some_and(|limit| heard.elapsed() >= limit) {
                        return Departure::Alone;
                    }
                    if session.link.is_open() && heard.max(opened).elapsed() >= LINK_SILENCE {
                        session.link.redial();
                    }
                    let busy = session.attempts.is_running_any();
                    let interval = if busy { HEARTBEAT_BUSY } else { HEARTBEAT };
                    // Budgets count on the limit being kept to the moment.
                    let left = self.alone_limit.map_or(interval, |it| it.saturating_sub(heard.elapsed()));
                    // With a short limit, an answer must have time to come.
                    let interval = self.alone_limit.map_or(interval, |it| interval.min(it / 4));
                    heartbeat.as_mut().reset(Instant::now() + interval.min(left));
                    is_report_due = true;
                }
            }
            while session.link.is_open() && (is_report_due || session.attempts.has_news()) {
                session.link.send(FromWorker::Report(session.attempts.report(interrupted)));
                is_report_due = false;
            }
        }
    }
}

impl Session {
    fn greet(&mut self, worker: &Worker) {
        self.stages.clear();
        self.link.send(FromWorker::Hello(Hello {
            protocol: PROTOCOL,
            agent: worker.agent.clone(),
            machine: worker.machine.clone(),
            resources: worker.resources.clone(),
            slots: None,
            functions: Default::default(),
            seats: Vec::new(),
            held: self.attempts.announce(),
        }));
    }

    fn obey(&mut self, instruction: Instruction) -> ControlFlow<Departure> {
        match instruction {
            Instruction::Describe(stage, context) => drop(self.stages.insert(stage, context)),
            Instruction::ForgetStages => self.stages.clear(),
            Instruction::Refuse(reason) => return ControlFlow::Break(Departure::Refused(reason)),
            Instruction::Order(order) => match order {
                Order::Run(attempt, work, _) => self.start(attempt, work),
                Order::Recall(..) => {}
                Order::Stop(attempt) => self.attempts.stop(attempt),
                Order::Acknowledge(attempt) => self.attempts.forget(attempt),
                Order::Leave => return ControlFlow::Break(Departure::Dismissed),
            },
        }
        ControlFlow::Continue(())
    }

    fn start(&mut self, attempt: AttemptId, work: Work) {
        match self.stages.get(&attempt.task.stage).cloned() {
            Some(context) => self.attempts.start(Assignment { attempt, context, work }),
            // The next hello lacks the attempt, so the controller queues it again.
            None => self.link.redial(),
        }
    }
}
