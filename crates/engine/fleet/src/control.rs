//! The loop that runs the reconciler and carries out its plans. The main type is [`Control`].

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::future::join_all;
use neap_types::{Clock, Time};
use tokio::sync::{mpsc, watch};

use crate::{
    FleetError, FleetStatus, Policy, Timing, Workload,
    calls::Query,
    instances::InstanceManager,
    reconciler::{Plan, Reconciler, Report, Step},
};

/// How many changes in a row are each looked at without delay. Starting a job makes a few.
const BURST: u32 = 8;

/// What the owner of a fleet has asked of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Orders {
    pub(crate) policy: Policy,
    /// How often every machine was ordered to end. Each order needs a listing of its own.
    pub(crate) endings: u64,
}

/// What a fleet tells its owner.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) status: FleetStatus,
    /// The last of [`Orders::endings`] that was carried out.
    pub(crate) endings: u64,
    pub(crate) stopped: Option<FleetError>,
}

pub(crate) struct Control {
    pub(crate) reconciler: Reconciler,
    pub(crate) manager: Arc<InstanceManager>,
    pub(crate) workload: Option<Arc<dyn Workload>>,
    pub(crate) timing: Timing,
    pub(crate) clock: Clock,
    pub(crate) orders: watch::Receiver<Orders>,
    pub(crate) progress: watch::Sender<Progress>,
    pub(crate) queries: mpsc::Sender<Query>,
    pub(crate) reports: mpsc::Receiver<Report>,
}

impl Control {
    pub(crate) async fn run(mut self) -> Result<Infallible, FleetError> {
        let mut throttle = Throttle { gap: self.timing.pass_gap, paid_until: Time::default() };
        let mut endings = 0;
        loop {
            let orders = self.orders.borrow_and_update().clone();
            self.reconciler.set_policy(orders.policy);
            if orders.endings > endings {
                endings = orders.endings;
                self.reconciler.end_all();
            }
            let Plan { updates, entries, steps, wake_at, problem, outlook, all_ended } =
                self.plan().await;

            // An agent is evicted before its machine can end, so that no task is blamed for it.
            let (after_commit, at_once): (Vec<_>, _) =
                steps.into_iter().partition(|step| matches!(step, Step::Retire { .. }));
            self.take(at_once).await;
            if !updates.is_empty() || !entries.is_empty() {
                let version = self.manager.read().version();
                self.manager.update_with_books(version, updates, entries).await?;
            }
            let has_answers = !after_commit.is_empty();
            self.take(after_commit).await;

            let status = FleetStatus::new(&self.manager.read(), problem).with(outlook);
            self.progress.send_modify(|progress| {
                progress.status = status;
                progress.endings = if all_ended { endings } else { progress.endings };
            });
            self.rest(wake_at, has_answers, &mut throttle).await;
        }
    }

    async fn plan(&mut self) -> Plan {
        while let Ok(report) = self.reports.try_recv() {
            self.reconciler.hear(report, self.clock.now());
        }
        let observation = match &self.workload {
            Some(workload) => self.in_time(workload.observe()).await.flatten(),
            None => None,
        };
        self.reconciler.reconcile(self.manager.read(), observation.as_ref(), self.clock.now())
    }

    async fn take(&mut self, steps: Vec<Step>) {
        let reports = join_all(steps.into_iter().map(|step| self.take_one(step))).await;
        for report in reports.into_iter().flatten() {
            self.reconciler.hear(report, self.clock.now());
        }
    }

    async fn take_one(&self, step: Step) -> Option<Report> {
        tracing::trace!(?step, "taking a step");
        let workload = self.workload.as_deref();
        match step {
            Step::ReadOfferings => self.queries.send(Query::Offerings).await.ok()?,
            Step::List => self.queries.send(Query::Listing).await.ok()?,
            Step::Prefer { agent, mix } => self.in_time(workload?.prefer(&agent, &mix)).await?,
            Step::Evict { agent, reason } => {
                tracing::debug!(%agent, "evicting: {reason}");
                self.in_time(workload?.evict(&agent)).await?;
            }
            Step::Drain { agent } => self.in_time(workload?.drain(&agent)).await?,
            Step::Restrict { account, standing } => {
                self.in_time(workload?.restrict(&account, &standing)).await?;
            }
            Step::Retire { instance, agent } => {
                let is_retired = self.in_time(workload?.retire(&agent)).await?;
                return Some(Report::Retirement { instance, is_retired });
            }
        }
        None
    }

    async fn in_time<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        tokio::time::timeout(self.timing.workload_deadline, call).await.ok()
    }

    /// Waits for a reason to make another pass.
    async fn rest(&mut self, wake_at: Time, has_answers: bool, throttle: &mut Throttle) {
        let (clock, workload) = (self.clock, self.workload.as_deref());
        let changed = async {
            match workload {
                Some(_) if has_answers => {}
                Some(workload) => workload.changed().await,
                None => std::future::pending().await,
            }
            throttle.admit(clock).await;
        };
        tokio::select! {
            biased;
            Some(report) = self.reports.recv() => self.reconciler.hear(report, clock.now()),
            Ok(()) = self.orders.changed() => {}
            () = changed => {}
            () = clock.sleep_until(Some(wake_at)) => {}
        }
    }
}

/// Lets a burst through at once, and after that one for each `gap`.
struct Throttle {
    gap: Duration,
    paid_until: Time,
}

impl Throttle {
    async fn admit(&mut self, clock: Clock) {
        let debt = self.paid_until.since(clock.now());
        clock.sleep_until(Some(clock.now() + debt.saturating_sub(self.gap * BURST))).await;
        self.paid_until = self.paid_until.max(clock.now()) + self.gap;
    }
}
