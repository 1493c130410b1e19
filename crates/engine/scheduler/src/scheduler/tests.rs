//! The scheduler's decisions, read as lines of text.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use neap_storage::State;
use neap_types::{Money, Resources, Term, Time};

use crate::*;

const SILENCE: Duration = Duration::from_secs(10);
const SETTINGS: Settings =
    Settings { silence: SILENCE, runs_standing_jobs: true, keep_jobs: None, random: 7 };
const STAGE: StageId = StageId { job: JobId(1), position: 0 };

/// A scheduler, and the ledger that its events alone would rebuild.
struct Scene {
    scheduler: Scheduler,
    replayed: Ledger,
    now: Time,
}

fn attempt(index: u32, number: u32) -> AttemptId {
    STAGE.task(index).attempt(number)
}

fn stage(tasks: u32, resources: &str) -> StageSpec {
    let resources = resources.parse().unwrap();
    StageSpec { resources, ..StageSpec::new("s", vec!["true".into()], Source::Count(tasks)) }
}

fn leaving(name: &str) -> Outcome {
    let files = vec![ProductFile { name: name.into(), bytes: 1 }];
    Outcome::Succeeded(Some(Product { term: Term(1), files, rows: 0, schema: None }))
}

impl Scene {
    fn new() -> Self {
        let now = Time::from_millis(1000);
        let scheduler = Scheduler::new(Ledger::default(), SETTINGS, now);
        Self { scheduler, replayed: Ledger::default(), now }
    }

    fn with_job(stage: StageSpec) -> Self {
        let mut scene = Self::new();
        scene.submit(stage);
        scene
    }

    /// One task with an output, whose folder has been checked.
    fn with_output() -> Self {
        let mut scene =
            Self::with_job(StageSpec { output: Some("/out".into()), ..stage(1, "cpu=1") });
        scene.join("a", "cpu=1", &[]);
        scene.check("publish []");
        scene.scheduler.published(scene.now, STAGE, PublishOutcome::Published);
        scene.check("a: run 1:0.1");
        scene
    }

    fn submit(&mut self, stage: StageSpec) {
        let spec = JobSpec::new("j", "/", vec![stage]);
        let key = JobKey(self.scheduler.ledger().jobs().count() as u64);
        let job = self.scheduler.submit(self.now, key, Arc::new(spec), false);
        self.scheduler.attach(job);
    }

    fn join(&mut self, agent: &str, resources: &str, held: &[AttemptId]) {
        let (resources, held) = (resources.parse().unwrap(), held.iter().copied().collect());
        let member = Member { resources, ..Member::default() };
        self.scheduler.join(self.now, &agent.into(), Arrival { member, held, seats: Vec::new() });
    }

    /// A worker on a launched machine of the same name.
    fn launch(&mut self, name: &str, resources: &str) {
        let (machine, resources) = (Some(name.into()), resources.parse().unwrap());
        let member = Member { machine, resources, ..Member::default() };
        self.scheduler.join(self.now, &name.into(), Arrival { member, ..Arrival::default() });
    }

    fn restrict(&mut self, budget: u64, machines: &[&str], vacate: &[&str], exhausted: bool) {
        let set = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let (budget, confined_to, vacate) =
            (Money::from_nanos(budget), Some(set(machines)), set(vacate));
        self.scheduler.restrict(STAGE.job, Restriction { budget, confined_to, vacate, exhausted });
    }

    fn finish(&mut self, agent: &str, attempt: AttemptId, outcome: Outcome) {
        self.scheduler.finished(
            self.now,
            &agent.into(),
            vec![Finished(attempt, outcome, 1_000_000)],
        );
    }

    /// Lets time pass with the leader awake, and only these workers heard.
    fn wait(&mut self, seconds: u64, heard: &[&str]) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            for &agent in heard {
                self.scheduler.heard(self.now, &agent.into(), &[]);
            }
            self.scheduler.advance(self.now);
        }
    }

    /// Goes through JSON, as the journal does.
    fn commit(&mut self) {
        self.scheduler.advance(self.now);
        let events = serde_json::to_string(&self.scheduler.take_events()).unwrap();
        serde_json::from_str::<Vec<Event>>(&events)
            .unwrap()
            .iter()
            .for_each(|it| self.replayed.apply(it));
        assert_eq!(&self.replayed, self.scheduler.ledger());
    }

    fn restart(&mut self) {
        self.commit();
        let snapshot =
            serde_json::from_str(&serde_json::to_string(&self.replayed).unwrap()).unwrap();
        self.scheduler = Scheduler::new(snapshot, SETTINGS, self.now);
    }

    #[track_caller]
    fn check(&mut self, expected: &str) {
        self.commit();
        let name = |it: AttemptId| format!("{}:{}.{}", it.task.stage.job, it.task.index, it.number);
        let lines = std::iter::from_fn(|| self.scheduler.poll_effect())
            .filter(|it| !matches!(it, Effect::Release(_)))
            .map(|effect| match effect {
                Effect::Order(agent, Order::Run(it, ..)) => format!("{agent}: run {}", name(it)),
                Effect::Order(agent, Order::Stop(it)) => format!("{agent}: stop {}", name(it)),
                Effect::Order(agent, Order::Acknowledge(it)) => {
                    format!("{agent}: ack {}", name(it))
                }
                Effect::Order(agent, Order::Leave) => format!("{agent}: leave"),
                Effect::Discard(it, _) => format!("discard {}", name(it)),
                Effect::Publish(Publication { parts, seal, .. }) => {
                    let parts: Vec<_> =
                        parts.iter().map(|(index, part)| (index, part.attempt)).collect();
                    format!("{} {parts:?}", if seal { "seal" } else { "publish" })
                }
                other => format!("{other:?}"),
            });
        assert_eq!(lines.collect::<Vec<_>>().join("; "), expected);
    }

    fn state(&self) -> JobState {
        self.scheduler.status(self.now, STAGE.job, |_| None).unwrap().state
    }
}

#[test]
fn tasks_are_packed_densely_and_kept_off_gpus() {
    let mut scene = Scene::with_job(stage(4, "cpu=2"));
    scene.join("gpu", "cpu=2,gpu=1", &[]);
    scene.join("large", "cpu=16", &[]);
    scene.join("small", "cpu=5", &[]);
    scene.check("small: run 1:0.1; small: run 1:1.1; large: run 1:2.1; large: run 1:3.1");
}

#[test]
fn a_machine_gets_the_tasks_that_it_was_bought_for() {
    let mut scene = Scene::with_job(stage(2, "cpu=1"));
    scene.submit(stage(1, "cpu=2"));
    scene.launch("even", "cpu=2");
    scene.check("");
    scene.scheduler.prefer(&"even".into(), vec![(Resources::cpus(2), 1)]);
    scene.check("even: run 2:0.1");
}

#[test]
fn a_job_with_a_budget_runs_only_where_it_is_allowed_to() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    scene.scheduler.change(scene.now, STAGE.job, Change::Budget(Some(Money::from_nanos(5))));
    scene.launch("dear", "cpu=1");
    scene.launch("paid", "cpu=1");
    scene.join("free", "cpu=1", &[]);
    scene.check("free: run 1:0.1");
    scene.restrict(5, &["paid"], &[], false);
    scene.check("paid: run 1:1.1");
    scene.restrict(5, &[], &["paid"], false);
    scene.check("paid: stop 1:1.1");
}

#[test]
fn a_job_pauses_on_its_present_budget_only_and_goes_on_with_a_higher_one() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    scene.scheduler.change(scene.now, STAGE.job, Change::Budget(Some(Money::from_nanos(5))));
    scene.restrict(4, &[], &[], true);
    assert_eq!(scene.state(), JobState::Running);
    scene.restrict(5, &[], &[], true);
    scene.restart();
    scene.scheduler.attach(STAGE.job);
    scene.join("a", "cpu=1", &[]);
    scene.check("");
    assert!(scene.state() == JobState::Paused && scene.scheduler.is_settled(STAGE.job));
    scene.scheduler.change(scene.now, STAGE.job, Change::Budget(Some(Money::from_nanos(6))));
    scene.check("a: run 1:0.1");
}

#[test]
fn an_interrupted_worker_gets_no_more_and_its_tasks_are_not_blamed() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    for number in 1..=30 {
        let name = format!("w{number}");
        scene.launch(&name, "cpu=1");
        scene.check(&format!("{name}: run 1:0.{number}"));
        scene.scheduler.interrupt(&name.into());
        scene.wait(11, &[]);
    }
}

#[test]
fn a_job_whose_command_is_away_makes_room_for_one_that_waits() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.restart();
    scene.join("a", "cpu=1", &[attempt(0, 1)]);
    scene.submit(stage(1, "cpu=1"));
    scene.check("");
    scene.wait(1, &["a"]);
    scene.check("a: stop 1:0.1");
}

#[test]
fn jobs_share_the_workers() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    scene.submit(stage(9, "cpu=1"));
    scene.join("a", "cpu=4", &[]);
    scene.check("a: run 1:0.1; a: run 2:0.1; a: run 1:1.1; a: run 2:1.1");
}

#[test]
fn waiting_tasks_take_no_room_in_the_ledger() {
    let mut scene = Scene::with_job(stage(TASKS_MAX, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    assert!(serde_json::to_string(&scene.replayed).unwrap().len() < 2000);
}

#[test]
fn a_failure_is_retried_after_a_pause_and_then_stops_its_stage() {
    let mut scene = Scene::with_job(StageSpec { retries: 1, ..stage(2, "cpu=1") });
    scene.join("a", "cpu=2", &[]);
    scene.check("a: run 1:0.1; a: run 1:1.1");
    scene.finish("a", attempt(0, 1), Outcome::Failed(Failure::new("no")));
    scene.check("a: ack 1:0.1");
    scene.wait(1, &["a"]);
    scene.check("a: run 1:0.2");
    scene.finish("a", attempt(0, 2), Outcome::Failed(Failure::new("no")));
    scene.check("a: ack 1:0.2; a: stop 1:1.1");
    assert_eq!(scene.state(), JobState::Running);
    scene.finish("a", attempt(1, 1), Outcome::Stopped);
    assert_eq!(scene.state(), JobState::Failed);
}

#[test]
fn one_loss_makes_one_new_attempt_and_uses_no_retry() {
    let mut scene = Scene::with_job(StageSpec { retries: 0, ..stage(1, "cpu=1") });
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    scene.join("b", "cpu=2", &[]);
    scene.wait(9, &["b"]);
    scene.check("");
    scene.wait(1, &["b"]);
    scene.scheduler.evict(scene.now, &"a".into());
    scene.check("b: run 1:0.2");
}

#[test]
fn a_task_that_keeps_taking_its_worker_down_fails() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    for number in 1..=10 {
        assert_eq!(scene.state(), JobState::Running);
        scene.join(&format!("w{number}"), "cpu=1", &[]);
        scene.commit();
        scene.scheduler.disconnect(&format!("w{number}").into());
        scene.scheduler.evict(scene.now, &format!("w{number}").into());
    }
    assert_eq!(scene.state(), JobState::Failed);
}

#[test]
fn a_frozen_leader_evicts_nobody() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    scene.now = scene.now + 6 * SILENCE;
    scene.join("b", "cpu=1", &[]);
    scene.check("");
}

#[test]
fn a_returning_worker_keeps_its_attempt_if_no_other_has_started() {
    let mut scene = Scene::with_output();
    scene.wait(11, &[]);
    scene.join("a", "cpu=1", &[attempt(0, 1)]);
    scene.finish("a", attempt(0, 1), leaving("x"));
    scene.check("a: ack 1:0.1; seal [(0, 1)]");
}

#[test]
fn a_superseded_attempt_is_stopped_and_its_files_discarded() {
    let mut scene = Scene::with_output();
    scene.join("b", "cpu=1", &[]);
    scene.wait(11, &["b"]);
    scene.check("b: run 1:0.2");
    scene.join("a", "cpu=1", &[attempt(0, 1)]);
    scene.finish("a", attempt(0, 1), leaving("x"));
    scene.check("a: stop 1:0.1; discard 1:0.1; a: ack 1:0.1");
    scene.finish("b", attempt(0, 2), leaving("x"));
    scene.check("b: ack 1:0.2; seal [(0, 2)]");
}

#[test]
fn neither_a_repeated_win_nor_an_unknown_attempt_is_discarded() {
    let mut scene = Scene::with_output();
    scene.finish("a", attempt(0, 1), leaving("x"));
    scene.check("a: ack 1:0.1; seal [(0, 1)]");
    scene.finish("a", attempt(0, 1), leaving("x"));
    scene.finish("a", attempt(0, 2), leaving("x"));
    scene.check("a: ack 1:0.1; a: ack 1:0.2");
}

#[test]
fn a_new_leader_adopts_what_runs_and_requeues_what_never_arrived() {
    let mut scene = Scene::with_job(stage(2, "cpu=1"));
    scene.join("a", "cpu=2", &[]);
    scene.restart();
    scene.scheduler.attach(STAGE.job);
    scene.check("");
    scene.join("a", "cpu=2", &[attempt(0, 1)]);
    scene.check("a: run 1:1.2");
}

#[test]
fn a_new_leader_publishes_every_winner_again_and_reruns_a_missing_one() {
    let mut scene = Scene::with_output();
    scene.finish("a", attempt(0, 1), leaving("x"));
    scene.restart();
    scene.scheduler.attach(STAGE.job);
    scene.join("a", "cpu=1", &[]);
    scene.check("seal [(0, 1)]");
    scene.scheduler.published(scene.now, STAGE, PublishOutcome::Missing(vec![0]));
    scene.check("discard 1:0.1; a: run 1:0.2");
}

#[test]
fn a_job_whose_command_does_not_return_is_stopped() {
    let mut scene = Scene::with_job(stage(3, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.restart();
    scene.join("a", "cpu=1", &[attempt(0, 1)]);
    scene.wait(9, &["a"]);
    scene.check("");
    scene.wait(1, &["a"]);
    scene.finish("a", attempt(0, 1), Outcome::Stopped);
    scene.check("a: stop 1:0.1; a: ack 1:0.1");
    assert_eq!(scene.state(), JobState::Paused);
}

#[test]
fn only_an_empty_worker_retires_and_a_draining_one_gets_no_more() {
    let mut scene = Scene::with_job(stage(3, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    assert!(!scene.scheduler.retire(&"a".into()));
    scene.scheduler.drain(&"a".into());
    scene.finish("a", attempt(0, 1), Outcome::Succeeded(None));
    scene.check("a: ack 1:0.1");
    assert!(scene.scheduler.retire(&"a".into()));
    scene.check("a: leave");
}

#[test]
fn each_task_is_accepted_once_through_random_losses_and_restarts() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut scene = Scene::with_job(StageSpec { retries: 1000, ..stage(12, "cpu=1") });
        let (names, mut held) = (["a", "b", "c"], [(); 3].map(|()| BTreeSet::new()));
        let (mut started, mut accepted) = (BTreeSet::new(), Vec::new());
        for _ in 0..5000 {
            let worker = random.usize(..3);
            let holding: Vec<_> = held[worker].iter().copied().collect();
            match (random.u8(..20), random.choice(&holding)) {
                (0, _) => scene.wait(11, &[names[worker]]),
                (1, _) => {
                    scene.scheduler.advance(scene.now);
                    accepted.extend(scene.accepted());
                    scene.restart();
                    scene.scheduler.attach(STAGE.job);
                }
                (2..8, _) | (_, None) => scene.join(names[worker], "cpu=2", &holding),
                (8, Some(&it)) => {
                    scene.finish(names[worker], it, Outcome::Failed(Failure::new("no")))
                }
                (_, Some(&it)) => scene.finish(names[worker], it, Outcome::Succeeded(None)),
            }
            accepted.extend(scene.accepted());
            scene.commit();
            while let Some(Effect::Order(agent, order)) = scene.scheduler.poll_effect() {
                let held = &mut held[names.iter().position(|&it| it == agent.as_str()).unwrap()];
                match order {
                    Order::Run(it, ..) => {
                        assert!(
                            started.insert(it) && !accepted.contains(&it.task.index),
                            "seed {seed}"
                        );
                        held.insert(it);
                    }
                    Order::Acknowledge(it) => drop(held.remove(&it)),
                    _ => {}
                }
            }
            assert!(scene.scheduler.workers(scene.now).all(|it| it.free.fits(&Resources::cpus(2))));
            if scene.state() == JobState::Succeeded {
                break;
            }
        }
        accepted.sort();
        assert_eq!(accepted, (0..12).collect::<Vec<_>>(), "seed {seed}");
    }
}

impl Scene {
    /// The tasks accepted since the last commit.
    fn accepted(&self) -> Vec<u32> {
        let index = |event: &Event| match event {
            Event::Accepted { attempts, .. } => Some(attempts.iter().map(|it| it.task.index)),
            _ => None,
        };
        self.scheduler.events.iter().filter_map(index).flatten().collect()
    }
}
