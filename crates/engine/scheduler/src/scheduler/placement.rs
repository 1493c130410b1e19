//! Choosing a worker for each task that can start.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_types::{AgentId, Resources, Time};

use super::{Order, Scheduler, Work, Worker};
use crate::{Event, JobId, Stage, StageId, StageSpec};

/// A stage's tasks that could start now but have no place.
#[derive(Clone, Copy, Debug)]
pub struct Waiting<'a> {
    /// Whose they are.
    pub stage: StageId,
    /// What each needs.
    pub resources: &'a Resources,
    /// How many there are.
    pub count: u64,
    /// How long the stage's tasks have taken on average.
    pub duration: Option<Duration>,
}

/// A stage with tasks to start, and the workers that may have room for them, best last.
struct Candidate {
    stage: StageId,
    need: Resources,
    workers: Vec<AgentId>,
}

impl Scheduler {
    /// What would start if there were room.
    pub fn waiting(&self, now: Time) -> impl Iterator<Item = Waiting<'_>> {
        self.startable_stages(now).map(move |(id, spec, stage)| Waiting {
            stage: id,
            resources: &spec.resources,
            count: stage.startable(now),
            duration: stage.mean_duration(),
        })
    }

    /// Each machine first gets the tasks that it was bought for, or the plan's last tasks might find
    /// no room. With tasks of one size the order makes no difference.
    pub(super) fn place(&mut self, now: Time) {
        let sizes: BTreeSet<_> =
            self.startable_stages(now).map(|(_, it, _)| &it.resources).collect();
        if sizes.len() > 1 {
            self.place_where(now, |worker, need| worker.has_planned_room(need));
            self.place_where(now, |worker, _| !worker.awaits_mix(now));
        } else {
            self.place_where(now, |_, _| true);
        }
    }

    /// Starts one task at a time for the job that has the fewest running, so that jobs share.
    fn place_where(&mut self, now: Time, suits: impl Fn(&Worker, &Resources) -> bool) {
        let mut jobs = BTreeMap::<(u32, JobId), Vec<Candidate>>::new();
        for (stage, spec, _) in self.startable_stages(now) {
            if spec.output.is_some() && !self.is_checked(stage) {
                continue;
            }
            let running = self.ledger.job(stage.job).map_or(0, |job| job.running_tasks());
            let workers = self.rank_workers(stage.job, &spec.resources);
            let candidate = Candidate { stage, need: spec.resources.clone(), workers };
            jobs.entry((running, stage.job)).or_default().insert(0, candidate);
        }
        while let Some(((running, job), mut candidates)) = jobs.pop_first() {
            let Some(candidate) = candidates.last_mut() else { continue };
            let started = self.start_one(now, candidate, &suits).is_some();
            if !started {
                candidates.pop();
            }
            jobs.insert((running + u32::from(started), job), candidates);
        }
    }

    fn startable_stages(&self, now: Time) -> impl Iterator<Item = (StageId, &StageSpec, &Stage)> {
        self.running_stages().filter(move |(_, _, stage)| stage.next_to_start(now).is_some())
    }

    /// Packs densely, so that other workers empty and can be ended, and keeps GPUs for those who ask.
    fn rank_workers(&self, job: JobId, need: &Resources) -> Vec<AgentId> {
        let fitting = self.workers.iter().filter(|(_, it)| it.takes_work() && need.fits(&it.free));
        let mut ranked: Vec<_> = fitting
            .filter(|(_, worker)| self.may_use(job, worker.machine.as_ref()))
            .map(|(agent, worker)| {
                let wastes_gpu = need.get("gpu") == 0 && worker.total.get("gpu") > 0;
                Reverse((wastes_gpu, !worker.is_busy(), need.copies_in(&worker.free), agent))
            })
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|Reverse((.., agent))| agent.clone()).collect()
    }

    fn start_one(
        &mut self,
        now: Time,
        candidate: &mut Candidate,
        suits: impl Fn(&Worker, &Resources) -> bool,
    ) -> Option<()> {
        let (_, stage) = self.ledger.stage(candidate.stage)?;
        let (index, number) = stage.next_to_start(now)?;
        let attempt = candidate.stage.task(index).attempt(number);
        let work = match &stage.united {
            Some(schema) if stage.parts.contains_key(&index) => Work::Rewrite(schema.clone()),
            _ => {
                let shard = stage.plan.as_ref()?.shards.get(index as usize);
                shard.map_or(Work::Plain, |plan| Work::Shard(plan.shard.clone()))
            }
        };
        let agent = loop {
            let agent = candidate.workers.last()?;
            let worker = self.workers.get_mut(agent)?;
            if candidate.need.fits(&worker.free) && suits(worker, &candidate.need) {
                worker.hold(attempt, &candidate.need, now);
                break agent;
            }
            candidate.workers.pop();
        };
        self.record(Event::Started { attempt, agent: agent.clone(), at: now });
        self.order(agent, Order::Run(attempt, work, u32::MAX));
        Some(())
    }
}
