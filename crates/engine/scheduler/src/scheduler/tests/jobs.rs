//! When a job runs, and how long it is kept.

use super::*;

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
fn waiting_tasks_take_no_room_in_the_ledger() {
    let mut scene = Scene::with_job(stage(TASKS_MAX, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    assert!(serde_json::to_string(&scene.replayed).unwrap().len() < 2000);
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

impl Scene {
    fn with_standing_job(key: JobKey, stage: StageSpec) -> Self {
        let mut scene = Self::new();
        scene.scheduler.submit(scene.now, key, Arc::new(JobSpec::new("j", "/", vec![stage])), true);
        scene
    }

    fn wait_out_retention(&mut self) {
        self.now = self.now + Ledger::KEEP_JOBS + Duration::from_secs(60);
        self.commit();
    }
}

#[test]
fn a_standing_job_runs_under_a_service_and_only_ends_its_attempts_under_a_host() {
    let mut scene = Scene::with_standing_job(JobKey(1), stage(3, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    let settings = Settings { runs_standing_jobs: false, ..SETTINGS };
    scene.scheduler = Scheduler::new(scene.replayed.clone(), settings, scene.now);
    scene.join("a", "cpu=1", &[attempt(0, 1)]);
    scene.wait(60, &["a"]);
    scene.finish("a", attempt(0, 1), Outcome::Succeeded(None));
    scene.check("a: ack 1:0.1");
    scene.check_why(STAGE.job, "start `neap controller`");
    scene.restart();
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:1.1");
}

#[test]
fn a_cancel_stops_the_attempts_and_a_retry_goes_on() {
    let mut scene = Scene::with_standing_job(JobKey(1), stage(3, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.play(1, &["a"], |_| 1, succeeds);
    scene.commit();
    scene.scheduler.cancel(scene.now, STAGE.job);
    scene.check("a: ack 1:0.1; a: run 1:1.1; a: stop 1:1.1");
    assert_eq!(scene.state(), JobState::Running);
    scene.finish("a", attempt(1, 1), Outcome::Stopped);
    assert_eq!(scene.state(), JobState::Cancelled);
    let spec = scene.replayed.job(STAGE.job).unwrap().spec.clone();
    scene.scheduler.resume(scene.now, STAGE.job, JobKey(2), spec, true);
    scene.check("a: ack 1:1.1; a: run 1:1.2");
}

#[test]
fn a_new_leader_holds_a_stage_back_until_it_has_its_secrets() {
    let mut scene = Scene::with_standing_job(
        JobKey(1),
        StageSpec { secrets: vec!["KEY".into()], ..stage(1, "cpu=1") },
    );
    scene.join("a", "cpu=1", &[]);
    scene.check("");
    scene.check_why(STAGE.job, "wait for the secret KEY");
    scene.scheduler.supply_secrets(STAGE.job, ["KEY".into()].into());
    scene.check("a: run 1:0.1");
}

#[test]
fn a_deadline_is_shared_among_the_stages_and_missing_it_stops_nothing() {
    let mut scene = Scene::new();
    let later = StageSpec { name: "later".into(), after: vec!["s".into()], ..stage(1, "cpu=1") };
    let job = scene.submit_with(0, vec![stage(1, "cpu=1"), later]);
    let deadline = Moment::After(Duration::from_secs(8));
    scene.scheduler.change(scene.now, job, Change::Deadline(Some(deadline)));
    assert_eq!(
        scene.scheduler.waiting(scene.now).next().unwrap().within,
        Some(Duration::from_secs(4))
    );
    scene.join("a", "cpu=1", &[]);
    scene.play(8, &["a"], |_| 5, succeeds);
    assert!(!scene.status(job).late);
    scene.play(3, &["a"], |_| 5, succeeds);
    assert!(scene.status(job).late && scene.state() == JobState::Succeeded);
}

#[test]
fn an_old_job_is_dropped_and_its_key_still_tells_of_its_success() {
    let key = JobKey::named("nightly");
    let mut scene = Scene::with_standing_job(key, stage(1, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.play(120, &["a"], |_| 1, succeeds);
    assert!(scene.replayed.job(STAGE.job).is_some());
    scene.wait_out_retention();
    let kept = Kept { jobs: BTreeSet::new(), next_job: JobId(2), bundles: BTreeSet::new() };
    assert!(
        std::iter::from_fn(|| scene.scheduler.poll_effect())
            .any(|it| it == Effect::Sweep(kept.clone()))
    );
    scene.restart();
    assert_eq!(
        (scene.replayed.jobs().count(), scene.replayed.job_with_key(key)),
        (0, Some(STAGE.job))
    );
    assert_eq!(scene.state(), JobState::Succeeded);
    let difference =
        |stage| scene.replayed.difference(STAGE.job, &JobSpec::new("k", "/", vec![stage]));
    assert_eq!(
        (difference(stage(1, "cpu=2")), difference(stage(2, "cpu=1"))),
        (None, Some("work"))
    );
}

#[test]
fn a_job_is_kept_while_dropping_it_would_lose_or_repeat_work() {
    let mut waiting = Scene::with_standing_job(JobKey(1), stage(1, "cpu=1"));
    waiting.wait_out_retention();
    assert!(waiting.replayed.job(STAGE.job).is_some());

    let mut scene = Scene::with_job(StageSpec { retries: 0, ..stage(2, "cpu=1") });
    scene.join("a", "cpu=1", &[]);
    scene.play(
        3,
        &["a"],
        |_| 1,
        |_, it| if it.task.index == 1 { failure() } else { Outcome::Succeeded(None) },
    );
    scene.scheduler.detach(STAGE.job);
    scene.wait_out_retention();
    assert!(scene.replayed.job(STAGE.job).is_some());
    scene.scheduler.cancel(scene.now, STAGE.job);
    scene.wait_out_retention();
    assert!(scene.replayed.job(STAGE.job).is_none());
}

#[test]
fn a_job_is_kept_while_only_its_record_knows_which_files_it_published() {
    let mut scene = Scene::with_output();
    scene.finish("a", attempt(0, 1), leaving("result.txt"));
    scene.check("a: ack 1:0.1; seal [(0, 1)]");
    scene.scheduler.replace(scene.now, STAGE.job);
    scene.scheduler.detach(STAGE.job);
    scene.scheduler.published(scene.now, STAGE, PublishOutcome::Published);
    scene.wait_out_retention();
    assert!(scene.replayed.job(STAGE.job).is_some());

    scene.submit(StageSpec { output: Some("/out".into()), ..stage(1, "cpu=1") });
    scene.wait_out_retention();
    assert!(scene.replayed.job(STAGE.job).is_none());
}
