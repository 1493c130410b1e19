//! Users: each sees one job through, leaves and returns, and raises its budget.

use std::{future::pending, sync::Arc, time::Duration};

use futures::StreamExt;
use neap_protocol::{AttachRequest, CallError, Environment, Locator, PROTOCOL};
use neap_scheduler::{JobKey, JobState, JobStatus};
use tokio::time::{sleep, timeout};

use super::{Socket, World};
use crate::{oracle::Invariant, scenario::Absence};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// After this much silence a client looks for another leader.
const QUIET: Duration = Duration::from_secs(5);

impl World {
    pub(super) async fn run_client(self: Arc<Self>, position: usize) {
        let (plan, socket) =
            (&self.scenario.jobs[position], self.socket(self.clients[position].clone()));
        let (mut absences, mut raises) = (plan.absences.iter(), plan.raises.iter());
        let mut request = AttachRequest {
            protocol: PROTOCOL,
            key: JobKey::random(self.dice.seed()),
            given: neap_protocol::Given::Job(plan.spec.clone()),
            standing: false,
            environment: Environment::default(),
            workers: None,
        };
        let mut has_left = false;
        sleep(plan.arrives).await;
        loop {
            let leaving = async {
                let Some(absence) = absences.next() else { return pending().await };
                sleep(absence.after).await;
                absence
            };
            let status = tokio::select! {
                biased;
                status = self.follow(&socket, &request) => status,
                absence = leaving => {
                    has_left = true;
                    self.stay_away(absence, &socket, &mut request).await;
                    continue;
                }
            };
            let JobStatus { name, state, over_budget, .. } = &status;
            self.recorder.note(format_args!("{name} has settled as {state}"));
            match state {
                JobState::Succeeded => return self.recorder.count("jobs that succeeded"),
                JobState::Failed if plan.is_retried => {}
                JobState::Failed => return self.recorder.count("jobs left failed"),
                JobState::Paused if *over_budget => match raises.next() {
                    Some(&budget) => {
                        self.recorder.count("budgets raised");
                        spec_of(&mut request).budget = budget;
                    }
                    None => return self.recorder.count("jobs left paused by their budget"),
                },
                // What it said before it left may arrive only now.
                _ => {
                    let why = || format!("{name} settled as {state}, and its client never left");
                    self.recorder.check(Invariant::JobsEnd, has_left, why);
                    sleep(RETRY_PAUSE).await;
                    if *state != JobState::Cancelled {
                        continue;
                    }
                }
            }
            // The same command, given anew.
            request.key = JobKey::random(self.dice.seed());
        }
    }

    async fn stay_away(&self, absence: &Absence, socket: &Socket, request: &mut AttachRequest) {
        let name = &spec_of(request).name.clone();
        if absence.says_goodbye {
            self.recorder.fault("ClientDetaches", format_args!("{name}"));
            let detach = async { socket.locate().await.ok()??.detach(request.key).await.ok() };
            let _ = timeout(QUIET, detach).await;
        } else {
            self.recorder.fault("ClientVanishes", format_args!("{name}"));
        }
        sleep(absence.lasts).await;
        if absence.changes_mind {
            self.recorder.fault("ClientReplacesJob", format_args!("{name}"));
            request.key = JobKey::random(self.dice.seed());
            spec_of(request).overwrite = true;
            if let neap_scheduler::Action::Command(words) = &mut spec_of(request).stages[0].action {
                words.push("again".to_owned());
            }
        }
    }

    /// Attaches to one leader after another until the job has settled.
    async fn follow(&self, socket: &Socket, request: &AttachRequest) -> JobStatus {
        loop {
            match self.attach_once(socket, request).await {
                Ok(Some(status)) => return status,
                // Its own earlier request, or a stale leader, may be in the way for a while.
                Err(CallError::Refused(reason)) => {
                    self.recorder.note(format_args!(
                        "{} is refused: {reason}",
                        spec_of(&mut request.clone()).name
                    ));
                }
                _ => {}
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn attach_once(
        &self,
        socket: &Socket,
        request: &AttachRequest,
    ) -> Result<Option<JobStatus>, CallError> {
        let Some(api) = socket.locate().await? else { return Ok(None) };
        let Ok(updates) = timeout(QUIET, api.attach(request.clone())).await else {
            return Ok(None);
        };
        let mut updates = updates?;
        while let Ok(Some(update)) = timeout(QUIET, updates.next()).await {
            self.oracle.told(&update.status);
            if update.settled {
                return Ok(Some(update.status));
            }
        }
        Ok(None)
    }
}

fn spec_of(request: &mut AttachRequest) -> &mut neap_scheduler::JobSpec {
    let neap_protocol::Given::Job(spec) = &mut request.given else { unreachable!() };
    spec
}
