//! Attempts that only take time, and then do as their script says.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use neap_protocol::{StageContext, layout};
use neap_scheduler::{AttemptId, Failure, Outcome, Product, ProductFile};
use neap_types::Resources;
use neap_worker::{Assignment, Batch, Runner, StageRunner, Unfit, Work, Worker};
use tokio::time::{Instant, sleep};

use super::{Machine, World};
use crate::{oracle::Invariant, runtime::lock};

const REWRITE: Duration = Duration::from_millis(100);
const LONGEST_STOP: Duration = Duration::from_millis(100);
/// As in a real slot, a batch that takes longer gives the rest of its attempts back.
const OVERDUE: Duration = Duration::from_millis(15);

#[derive(Clone)]
pub(super) struct ScriptedRunner {
    world: Arc<World>,
    machine: Arc<Machine>,
    worker: Worker,
    used: Arc<Mutex<Resources>>,
}

struct ScriptedStage {
    runner: ScriptedRunner,
    context: Arc<StageContext>,
}

impl ScriptedRunner {
    pub(super) fn new(world: Arc<World>, machine: Arc<Machine>, worker: Worker) -> Self {
        Self { world, machine, worker, used: Arc::default() }
    }

    fn occupy(&self, need: &Resources) {
        let (mut used, Worker { agent, resources, .. }) = (lock(&self.used), &self.worker);
        used.add(need, 1);
        self.world.recorder.check(Invariant::WorkerResources, used.fits(resources), || {
            format!("{agent} has {resources}, and its attempts use {used}")
        });
    }

    async fn work(
        &self,
        context: &StageContext,
        Assignment(attempt, work): &Assignment,
    ) -> Outcome {
        let script = self.world.scenario.scripts[&context.name][attempt.task.index as usize];
        let schema = match work {
            Work::Rewrite(schema) => {
                sleep(REWRITE).await;
                schema.clone()
            }
            Work::Plain | Work::Shard(_) => {
                sleep(script.duration).await;
                if attempt.number <= script.failures {
                    self.world.recorder.fault("FailedAttempt", format_args!("{attempt:?}"));
                    return Outcome::Failed(Failure::new("it exited with 1"));
                }
                if script.is_narrow { "a" } else { "a,b" }.into()
            }
        };
        Outcome::Succeeded(self.stage(*attempt, context, schema))
    }

    fn stage(
        &self,
        attempt: AttemptId,
        context: &StageContext,
        schema: Arc<str>,
    ) -> Option<Product> {
        let (output, index) = (context.output.as_ref()?, attempt.task.index);
        let names = match &context.input {
            Some(input) => vec![layout::part(index, input.shards)],
            None => (0..index % 3).map(|number| format!("{index}-{number}.txt")).collect(),
        };
        // Attempts leave files of one size, so that the publisher cannot tell them apart by that.
        let bytes = schema.len();
        let files = names.into_iter().enumerate().map(|(number, name)| {
            let staged = layout::staged(context.key, context.term, attempt, number);
            self.world.disk.stage(output, staged, attempt, bytes);
            ProductFile { name: name.into(), bytes: bytes as u64 }
        });
        let schema = context.input.is_some().then_some(schema);
        Some(Product { term: context.term, files: files.collect(), rows: 1, schema })
    }
}

#[async_trait]
impl Runner for ScriptedRunner {
    async fn prepare(
        &self,
        context: Arc<StageContext>,
        _: Assignment,
    ) -> Result<Arc<dyn StageRunner>, Unfit> {
        Ok(Arc::new(ScriptedStage { runner: self.clone(), context }))
    }

    async fn interrupted(&self) {
        self.machine.notice.wait().await;
    }
}

impl ScriptedStage {
    async fn attempt(&self, assignment: &Assignment, batch: &Batch) -> Outcome {
        let Self { runner, context } = self;
        let (World { oracle, dice, .. }, attempt) = (&*runner.world, assignment.0);
        oracle.attempt_began(attempt, &runner.worker.agent);
        runner.occupy(&context.resources);
        let outcome = tokio::select! {
            biased;
            outcome = runner.work(context, assignment) => outcome,
            () = batch.stopped() => {
                sleep(dice.up_to(LONGEST_STOP)).await;
                Outcome::Stopped
            }
        };
        lock(&runner.used).subtract(&context.resources, 1);
        oracle.attempt_ended(attempt, &outcome);
        outcome
    }
}

#[async_trait]
impl StageRunner for ScriptedStage {
    async fn run(&self, batch: &Batch) {
        let run_all = async {
            while let Some(assignment) = batch.start_next() {
                let began = Instant::now();
                let outcome = self.attempt(assignment, batch).await;
                batch.finish(outcome, began.elapsed().as_micros() as u64);
            }
        };
        let cut_when_overdue = async {
            sleep(OVERDUE).await;
            batch.cut(1);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = run_all => {}
            () = cut_when_overdue => {}
        }
    }
}
