//! What follows from the end of an attempt.

use std::time::Duration;

use neap_types::{AgentId, Time};

use super::{Effect, Order, Scheduler};
use crate::{AttemptId, Event, Failure, Outcome, Product, ledger::Task};

const BACK_OFF_FIRST: Duration = Duration::from_millis(250);
const BACK_OFF_MAX: Duration = Duration::from_secs(30);
/// High enough that spot interruptions alone never reach it.
const LOSSES_MAX: u32 = 20;

impl Scheduler {
    /// Takes in how an attempt ended. A repeat, or the outcome of a refused attempt, changes nothing.
    pub fn finished(&mut self, now: Time, agent: &AgentId, attempt: AttemptId, outcome: Outcome) {
        let held = self.workers.get_mut(agent).is_some_and(|worker| worker.release(attempt));
        let counts = held && self.is_unfinished(attempt.task.stage);
        match outcome {
            Outcome::Succeeded(product) if counts => self.accept(now, attempt, product),
            Outcome::Failed(failure) if counts => self.fail(now, attempt, failure),
            Outcome::Succeeded(Some(product)) if held => self.reject(now, attempt, product),
            _ if held => self.record(Event::Lost { attempt, charged: false }),
            Outcome::Succeeded(Some(product)) if self.is_superseded(attempt) => {
                self.effects.push_back(Effect::Discard(attempt, product));
            }
            _ => {}
        }
        self.order(agent, Order::Acknowledge(attempt));
    }

    pub(super) fn lose_with_worker(&mut self, now: Time, attempt: AttemptId, charged: bool) {
        if charged && self.task(attempt).is_some_and(|task| task.losses + 1 >= LOSSES_MAX) {
            let cause = format!(
                "its worker was lost {LOSSES_MAX} times while it ran; it may be using up the \
                 machine's memory"
            );
            self.give_up(now, attempt, Failure::new(cause));
        } else {
            self.record(Event::Lost { attempt, charged });
        }
    }

    fn accept(&mut self, now: Time, attempt: AttemptId, product: Option<Product>) {
        if let Some(product) = &product
            && let Err(cause) = self.enter_part(attempt.task, product)
        {
            self.give_up(now, attempt, Failure::new(cause));
            self.effects.push_back(Effect::Discard(attempt, product.clone()));
            return;
        }
        self.record(Event::Accepted { attempt, product, at: now });
    }

    /// Turns down a success whose stage has ended. It is recorded as failed and not as lost, so that
    /// it cannot be adopted after its files are gone.
    fn reject(&mut self, now: Time, attempt: AttemptId, product: Product) {
        self.record(Event::Failed { attempt, retry_at: Some(now) });
        self.effects.push_back(Effect::Discard(attempt, product));
    }

    fn fail(&mut self, now: Time, attempt: AttemptId, failure: Failure) {
        let retries = self.ledger.stage(attempt.task.stage).map_or(0, |(spec, _)| spec.retries);
        let failures = self.task(attempt).map_or(0, |task| task.failures);
        if failures < retries {
            self.record(Event::Failed {
                attempt,
                retry_at: Some(now + back_off(attempt, failures)),
            });
        } else {
            self.give_up(now, attempt, failure);
        }
    }

    fn give_up(&mut self, now: Time, attempt: AttemptId, mut failure: Failure) {
        self.record(Event::Failed { attempt, retry_at: None });
        let AttemptId { task, number } = attempt;
        failure.cause = format!("task {}, attempt {number}: {}", task.index, failure.cause);
        self.fail_stage(now, task.stage, failure);
    }

    /// Whether the records prove that the attempt is not the winner and never will be. An attempt
    /// that they do not know may be a later leader's.
    fn is_superseded(&self, attempt: AttemptId) -> bool {
        let index = attempt.task.index;
        self.ledger.stage(attempt.task.stage).is_some_and(|(_, stage)| {
            let is_winner = stage.parts.get(&index).is_some_and(|it| it.attempt == attempt.number);
            let is_older =
                stage.latest_attempt(index).is_some_and(|latest| attempt.number < latest);
            stage.has_succeeded() || (is_older && !is_winner)
        })
    }

    fn task(&self, attempt: AttemptId) -> Option<&Task> {
        self.ledger.stage(attempt.task.stage)?.1.open.get(&attempt.task.index)
    }
}

/// Doubles with each failure. The jitter, from half to all of it, comes from the attempt's id, so
/// that tasks spread out and a run still repeats.
fn back_off(attempt: AttemptId, failures: u32) -> Duration {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let jitter =
        (f64::from(attempt.task.index.wrapping_add(attempt.number)) * GOLDEN_RATIO).fract();
    let full = BACK_OFF_FIRST.saturating_mul(2u32.saturating_pow(failures)).min(BACK_OFF_MAX);
    full.mul_f64(0.5 + jitter / 2.0)
}
