//! Attempts that only take time, and then do as their script says.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use neap_protocol::{StageContext, layout};
use neap_scheduler::{AttemptId, Failure, Outcome, Product, ProductFile};
use neap_types::Resources;
use neap_worker::{Assignment, Control, Runner, Work, Worker};
use tokio::time::sleep;

use super::{Machine, World};
use crate::{oracle::Invariant, runtime::lock};

const REWRITE: Duration = Duration::from_millis(100);
const LONGEST_STOP: Duration = Duration::from_millis(100);

pub(super) struct ScriptedRunner {
    world: Arc<World>,
    machine: Arc<Machine>,
    worker: Worker,
    used: Mutex<Resources>,
}

impl ScriptedRunner {
    pub(super) fn new(world: Arc<World>, machine: Arc<Machine>, worker: Worker) -> Self {
        Self { world, machine, worker, used: Mutex::default() }
    }

    fn occupy(&self, need: &Resources) {
        let (mut used, Worker { agent, resources, .. }) = (lock(&self.used), &self.worker);
        used.add(need, 1);
        self.world.recorder.check(Invariant::WorkerResources, used.fits(resources), || {
            format!("{agent} has {resources}, and its attempts use {used}")
        });
    }

    async fn work(&self, Assignment { attempt, context, work }: &Assignment) -> Outcome {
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
    async fn run(&self, assignment: Assignment, control: &Control) -> Outcome {
        let (World { oracle, dice, .. }, need) = (&*self.world, &assignment.context.resources);
        oracle.attempt_began(assignment.attempt, &self.worker.agent);
        self.occupy(need);
        let outcome = tokio::select! {
            biased;
            outcome = self.work(&assignment) => outcome,
            () = control.stopped() => {
                sleep(dice.up_to(LONGEST_STOP)).await;
                Outcome::Stopped
            }
        };
        lock(&self.used).subtract(need, 1);
        oracle.attempt_ended(assignment.attempt, &outcome);
        outcome
    }

    async fn interrupted(&self) {
        self.machine.notice.wait().await;
    }
}
