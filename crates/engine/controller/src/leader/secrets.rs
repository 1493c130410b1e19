//! The values of jobs' secrets, which live only in the leader's memory.

use std::collections::{BTreeMap, BTreeSet};

use neap_protocol::Environment;
use neap_scheduler::{Job, JobId, StageSpec};

use super::{Core, Leader};

#[derive(Default)]
pub(super) struct Secrets {
    /// What clients have given for each job. Of two values for one name, the later counts.
    given: BTreeMap<JobId, Environment>,
    /// The variables of this process that a job has named as secrets. Launched workers inherit them.
    own: BTreeSet<String>,
}

impl Core {
    /// Takes the job's secrets from a client's variables. One that only watches replaces no value.
    pub(super) fn take_secrets(
        &mut self,
        leader: &Leader,
        job: JobId,
        from: &Environment,
        replaces: bool,
    ) {
        let record = self.scheduler.ledger().job(job).filter(|job| !job.has_succeeded());
        let Some(spec) =
            record.map(|it| it.spec.clone()).filter(|it| it.secrets().next().is_some())
        else {
            return;
        };
        let known = self.secrets.given.entry(job).or_default();
        let merged = if replaces { join(known, from) } else { join(from, known) };
        *known = merged.only(spec.secrets());
        let has = |name: &&str| known.get(name).or(leader.setup.environment.get(name)).is_some();
        self.scheduler.supply_secrets(job, spec.secrets().filter(has).map(String::from).collect());
        let own = spec.secrets().filter(|name| leader.setup.environment.get(name).is_some());
        self.secrets.own.extend(own.map(String::from));
        self.forget_contexts(job);
    }

    /// Lets the last leader's jobs go on with the secrets in this process's environment.
    pub(super) fn supply_own_secrets(&mut self, leader: &Leader) {
        let jobs: Vec<_> = self.scheduler.ledger().unfinished_jobs().map(|job| job.id).collect();
        jobs.into_iter()
            .for_each(|job| self.take_secrets(leader, job, &Environment::default(), false));
    }

    pub(super) fn secrets_of(&self, leader: &Leader, job: JobId, stage: &StageSpec) -> Environment {
        let names = || stage.secrets.iter().map(String::as_str);
        let given = self.secrets.given.get(&job).cloned().unwrap_or_default();
        join(&leader.setup.environment.only(names()), &given).only(names())
    }

    /// What the job's tasks get only by naming it, since it is masked only for those that do.
    pub(super) fn withheld_from(&self, job: &Job) -> BTreeSet<String> {
        let inherits_ours = self.attachments.wishes(job.id).is_none();
        let own = self.secrets.own.iter().filter(|_| inherits_ours).cloned();
        own.chain(job.spec.secrets().map(String::from)).collect()
    }

    /// A job that may be retried keeps its secrets.
    pub(super) fn forget_spent_secrets(&mut self, job: JobId) {
        if self.scheduler.ledger().job(job).is_none_or(|job| job.has_succeeded() || job.replaced) {
            self.secrets.given.remove(&job);
        }
    }
}

fn join(first: &Environment, later: &Environment) -> Environment {
    Environment(first.0.iter().chain(later.0.iter()).cloned().collect())
}
