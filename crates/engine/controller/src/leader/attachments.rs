//! The commands that wait for jobs. A job runs only while one of them wants it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use neap_protocol::{
    AttachRequest, Attached, CallError, Environment, JobUpdate, WorkerCounts, WorkerRange,
};
use neap_scheduler::{JobId, JobKey};
use neap_types::Time;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;

use super::{Action, Core, Leader, stepped_down};
use crate::pools;

const UPDATE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Attachments {
    last_ticket: u64,
    /// `None` while a request is being admitted.
    by_ticket: BTreeMap<u64, Option<Attachment>>,
    closed: bool,
}

struct Attachment {
    job: JobId,
    key: JobKey,
    attached: Attached,
    environment: Environment,
    workers: Option<WorkerRange>,
    /// False once the command has asked to stop, and only waits for that to be done.
    wants_job: bool,
    /// Holds only the latest, so a command that stalls costs no memory.
    updates: watch::Sender<Option<JobUpdate>>,
    next_update: Time,
}

/// An update that waits until what it says is durable.
pub(super) struct Delivery(watch::Sender<Option<JobUpdate>>, Box<JobUpdate>);

impl Delivery {
    pub(super) fn send(self) {
        self.0.send_replace(Some(*self.1));
    }
}

impl Attachments {
    /// Says whether any command is still here. From now on none gets a last word, so each must find
    /// or become the next leader, and that one answers for the machines.
    pub(crate) fn close(&mut self) -> bool {
        self.closed = true;
        !self.by_ticket.is_empty()
    }

    pub(super) fn check_open(&self) -> Result<(), CallError> {
        if self.closed { Err(stepped_down()) } else { Ok(()) }
    }

    fn wanting(&self, job: JobId) -> Option<&Attachment> {
        self.by_ticket.values().flatten().find(|it| it.job == job && it.wants_job)
    }

    /// The `--workers` of each command.
    pub(super) fn workers(&self) -> Vec<Option<WorkerRange>> {
        self.by_ticket.values().flatten().map(|it| it.workers).collect()
    }

    pub(super) fn forget_workers(&mut self) {
        self.by_ticket.values_mut().flatten().for_each(|it| it.workers = None);
    }

    /// The environment and the `--workers` of the command that the job runs for.
    pub(super) fn wishes(&self, job: JobId) -> Option<(&Environment, Option<WorkerRange>)> {
        self.wanting(job).map(|attachment| (&attachment.environment, attachment.workers))
    }
}

/// A command's place among the attachments, which it gives up by being dropped.
pub(super) struct Ticket {
    leader: Arc<Leader>,
    number: u64,
}

impl Ticket {
    pub(super) fn take(leader: &Arc<Leader>) -> Result<Self, CallError> {
        let number = leader.with(|Core { attachments, .. }| {
            attachments.check_open().map(|()| {
                attachments.last_ticket += 1;
                attachments.by_ticket.insert(attachments.last_ticket, None);
                attachments.last_ticket
            })
        })??;
        Ok(Self { number, leader: leader.clone() })
    }

    pub(super) fn attach(
        self,
        job: JobId,
        attached: Attached,
        AttachRequest { key, environment, workers, .. }: AttachRequest,
    ) -> Result<BoxStream<'static, JobUpdate>, CallError> {
        let (updates, receiver) = watch::channel(None);
        let (wants_job, next_update) = (true, Time::default());
        let attachment = Attachment {
            job,
            key,
            attached,
            environment,
            workers,
            wants_job,
            updates,
            next_update,
        };
        self.leader.with(|core| {
            core.attachments.by_ticket.insert(self.number, Some(attachment));
            core.reconsider(&self.leader, job);
        })?;
        let stream = WatchStream::new(receiver).filter_map(move |update| {
            let _lives_as_long_as_the_stream = &self;
            std::future::ready(update)
        });
        Ok(stream.boxed())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = self.leader.with(|core| core.remove_attachment(&self.leader, self.number));
    }
}

impl Core {
    pub(super) fn detach(&mut self, leader: &Leader, key: JobKey) {
        let mut job = None;
        for attachment in
            self.attachments.by_ticket.values_mut().flatten().filter(|it| it.key == key)
        {
            attachment.wants_job = false;
            job = Some(attachment.job);
        }
        job.into_iter().for_each(|job| self.reconsider(leader, job));
    }

    /// Queues the updates that are due, and says when the next one is.
    pub(super) fn update_attachments(&mut self, leader: &Leader, now: Time) -> Option<Time> {
        self.attachments.check_open().ok()?;
        let mut due = Vec::new();
        for (&ticket, attachment) in &self.attachments.by_ticket {
            let Some(Attachment { job, wants_job, next_update, .. }) = attachment else { continue };
            let runs_for_another = !wants_job && self.scheduler.is_attached(*job);
            let settled = runs_for_another || self.scheduler.is_settled(*job);
            // While the journal stalls, updates would only pile up behind it.
            if settled || (*next_update <= now && self.journal.trouble().is_none()) {
                due.push((ticket, settled));
            }
        }
        for (ticket, settled) in due {
            self.update(ticket, settled, now);
            if settled {
                self.remove_attachment(leader, ticket);
            }
        }
        let next = self.attachments.by_ticket.values().flatten().map(|it| it.next_update).min()?;
        Some(if next <= now { now + UPDATE_INTERVAL } else { next })
    }

    fn update(&mut self, ticket: u64, settled: bool, now: Time) -> Option<()> {
        let attachment = self.attachments.by_ticket.get_mut(&ticket)?.as_mut()?;
        attachment.next_update = now + UPDATE_INTERVAL;
        let fleet = self.fleet.status();
        let mut status = self.scheduler.status(attachment.job)?;
        status.spent = self.fleet.records().spent(&attachment.job.account(), now);
        // A wait at a limit is worth a word only while nothing of the job runs or is about to.
        let is_stalled =
            status.tasks.running == 0 && fleet.starting + fleet.stopping == 0 && !settled;
        let held_up = fleet.unmet.first().filter(|_| is_stalled);
        let held_up =
            held_up.map(|it| format!("no machine for tasks of {}: {}", it.resources, it.reason));
        let update = JobUpdate {
            attached: attachment.attached,
            status,
            workers: WorkerCounts {
                starting: fleet.starting,
                running: fleet.running,
                stopping: fleet.stopping,
            },
            problem: fleet.problem.or(held_up),
            settled,
        };
        let delivery = Delivery(attachment.updates.clone(), Box::new(update));
        self.hold(Action::Deliver(delivery));
        Some(())
    }

    fn remove_attachment(&mut self, leader: &Leader, ticket: u64) {
        if let Some(Some(attachment)) = self.attachments.by_ticket.remove(&ticket) {
            self.reconsider(leader, attachment.job);
        }
    }

    /// Brings the job and the fleet's limits in line with the commands that are here.
    fn reconsider(&mut self, leader: &Leader, job: JobId) {
        self.forget_contexts(job);
        match self.attachments.wanting(job) {
            Some(_) => self.scheduler.attach(job),
            None => self.scheduler.detach(leader.now(), job),
        }
        if !self.attachments.workers().is_empty() {
            self.apply_limits();
        }
    }

    pub(super) fn apply_limits(&self) {
        self.fleet.set_policy(pools::policy(&self.scales.pools(), &self.attachments.workers()));
    }
}
