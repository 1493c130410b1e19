//! The leader's side of the management calls.

use neap_cloud::Offering;
use neap_protocol::{CallError, Identity, Manage, Managed, WorkerRange};
use neap_scheduler::{JobId, JobStatus};
use neap_types::{Money, PoolName, Time, describe};

use super::{Core, Leader};
use crate::{
    Pool,
    fleet_view::fleet_view,
    settings,
    stored::{no_such_job, unfinished_job},
};

impl Leader {
    pub(super) async fn manage(&self, request: Manage) -> Result<Managed, CallError> {
        match request {
            Manage::Describe => {
                let (setup, offerings) = (&self.setup, self.offerings().await?);
                Ok(Managed::Settings(settings(&setup.pools, &offerings, setup.timing.alone_limit)))
            }
            Manage::ListFleet => self.list_fleet().await,
            Manage::Scale { pool, size } => self.scale(&pool, size).await,
            Manage::Update { job, changes } => match changes[..] {
                [neap_scheduler::Change::Budget(budget)] => self.set_budget(&job, budget).await,
                _ => Err(CallError::Refused("only a budget can be changed".into())),
            },
            Manage::Cancel { .. } => Err(CallError::Refused("a job cannot be cancelled".into())),
            Manage::Identify => Ok(self.identity()),
            Manage::StepDown(term) => {
                if term == self.term {
                    self.step_down.notify_one();
                }
                Ok(self.identity())
            }
        }
    }

    fn identity(&self) -> Managed {
        Managed::Identity(Identity { term: self.term, is_service: self.setup.is_service })
    }

    async fn offerings(&self) -> Result<Vec<Offering>, CallError> {
        let offerings = self.setup.provider.offerings().await;
        offerings.map_err(|error| CallError::Unavailable(describe(&error)))
    }

    async fn list_fleet(&self) -> Result<Managed, CallError> {
        // The records are worth seeing most of all when the provider is down.
        let offerings = self.offerings().await.unwrap_or_default();
        self.read(|core| {
            let asked = core.attachments.workers();
            let pools = core.scales.pools().into_iter();
            let pools: Vec<_> = pools.map(|it| Pool { size: it.size_for(&asked), ..it }).collect();
            let records = core.fleet.records();
            let mut view = fleet_view(&records, &offerings, &self.setup.pools, &pools, self.now());
            let status = core.fleet.status();
            view.unmet = status.unmet.iter().map(ToString::to_string).collect();
            view.problem = status.problem;
            Managed::Fleet(view)
        })
    }

    async fn scale(&self, pool: &PoolName, size: WorkerRange) -> Result<Managed, CallError> {
        let durable = self.with(|core| {
            core.attachments.check_open()?;
            if core.scales.scale(pool, size)?.follows_commands {
                // The later word counts.
                core.attachments.forget_workers();
            }
            core.apply_limits();
            Ok::<_, CallError>(core.scales.durable())
        })??;
        durable.await.map_err(|error| CallError::Unavailable(describe(&error)))?;
        Ok(Managed::Scaled)
    }

    async fn set_budget(&self, job: &str, budget: Option<Money>) -> Result<Managed, CallError> {
        let status = self.with(|core| {
            core.attachments.check_open()?;
            let id = unfinished_job(core.scheduler.ledger(), job)?;
            core.scheduler.set_budget(id, budget);
            core.status_with_spend(id, self.now()).ok_or_else(|| no_such_job(job))
        })??;
        self.settle().await?;
        Ok(Managed::Job(status.into()))
    }
}

impl Core {
    pub(super) fn status_with_spend(&self, job: JobId, now: Time) -> Option<JobStatus> {
        let spent = self.fleet.records().spent(&job.account(), now);
        Some(JobStatus { spent, ..self.scheduler.status(job)? })
    }
}
