//! Tasks that fail, and workers that fail them.

use super::*;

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
fn a_failure_after_a_notice_uses_no_retry() {
    let mut scene = Scene::with_job(StageSpec { retries: 0, ..stage(1, "cpu=1") });
    scene.launch("a", "cpu=1");
    scene.check("a: run 1:0.1");
    scene.scheduler.interrupt(&"a".into());
    scene.finish("a", attempt(0, 1), Outcome::Failed(Failure::new("killed")));
    scene.check("a: ack 1:0.1");
    scene.launch("b", "cpu=1");
    scene.check("b: run 1:0.2");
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
fn the_neighbours_of_a_task_that_kills_its_worker_are_kept_apart_from_it() {
    let mut scene = Scene::with_job(stage(2, "cpu=1"));
    let together = (1..=4).map(|number| {
        let name = format!("w{number}");
        scene.join(&name, "cpu=2", &[]);
        let count = scene.runs().len();
        scene.wait(11, &[]);
        count
    });
    assert_eq!(together.collect::<Vec<_>>(), [2, 2, 2, 1]);
    scene.join("w5", "cpu=2", &[]);
    scene.check_why(STAGE.job, "is kept apart");
}

#[test]
fn a_worker_that_is_told_to_end_costs_its_tasks_nothing_and_is_dismissed() {
    let mut scene = Scene::with_job(StageSpec { retries: 0, ..stage(1, "cpu=1") });
    scene.join("a", "cpu=1", &[]);
    scene.check("a: run 1:0.1");
    scene.scheduler.leaving(&"a".into());
    scene.finish("a", attempt(0, 1), Outcome::Stopped);
    scene.scheduler.leaving(&"a".into());
    scene.join("b", "cpu=1", &[]);
    scene.check("a: ack 1:0.1; a: leave; b: run 1:0.2");
}

#[test]
fn a_worker_that_fails_everything_is_set_aside_and_fails_no_job() {
    let mut scene = Scene::with_job(StageSpec { retries: 1, ..stage(60, "cpu=1") });
    scene.join("bad", "cpu=1", &[]);
    scene.join("good", "cpu=1", &[]);
    let outcome =
        |agent: &str, _| if agent == "bad" { failure() } else { Outcome::Succeeded(None) };
    let starts = scene.play(70, &["bad", "good"], |_| 1, outcome);
    assert_eq!(scene.state(), JobState::Succeeded);
    let seconds = starts.iter().filter(|it| it.1.as_str() == "bad").map(|it| it.0);
    assert_eq!(seconds.collect::<Vec<_>>(), [0, 1, 2, 5, 14, 47]);
}

#[test]
fn the_only_worker_is_never_set_aside() {
    let mut scene = Scene::with_job(stage(8, "cpu=1"));
    scene.join("a", "cpu=8", &[]);
    let outcome =
        |_: &str, it: AttemptId| if it.number == 1 { failure() } else { Outcome::Succeeded(None) };
    scene.play(4, &["a"], |_| 1, outcome);
    assert_eq!(scene.state(), JobState::Succeeded);
}

#[test]
fn a_stage_whose_first_many_tasks_fail_alike_stops_early_however_many_retries_it_has() {
    let mut scene = Scene::with_job(StageSpec { retries: 1000, ..stage(100_000, "cpu=1") });
    scene.join("a", "cpu=20", &[]);
    let mut starts = scene.play(1, &["a"], |_| 1, |_, _| failure());
    scene.check_why(STAGE.job, "the first 20 tasks have all failed the same way (no)");
    starts.extend(scene.play(12, &["a"], |_| 1, |_, _| failure()));
    assert_eq!((scene.state(), starts.len()), (JobState::Failed, 80));
    scene.check_why(STAGE.job, "attempt 4: no (the first 20 tasks all failed this way, so");
}

#[test]
fn tasks_that_all_fail_once_still_succeed() {
    let mut scene = Scene::with_job(stage(100, "cpu=1"));
    scene.join("a", "cpu=20", &[]);
    scene.join("b", "cpu=20", &[]);
    let outcome =
        |_: &str, it: AttemptId| if it.number == 1 { failure() } else { Outcome::Succeeded(None) };
    scene.play(15, &["a", "b"], |_| 1, outcome);
    assert_eq!(scene.state(), JobState::Succeeded);
}

#[test]
fn a_failed_stage_skips_its_dependants_and_a_retry_runs_only_what_is_missing() {
    let mut scene = Scene::new();
    let later = StageSpec { name: "later".into(), after: vec!["s".into()], ..stage(1, "cpu=1") };
    let job = scene.submit_with(0, vec![StageSpec { retries: 0, ..stage(2, "cpu=1") }, later]);
    scene.join("a", "cpu=1", &[]);
    scene.play(
        3,
        &["a"],
        |_| 1,
        |_, it| if it.task.index == 1 { failure() } else { Outcome::Succeeded(None) },
    );
    let why = scene.status(job).stages[1].why.clone();
    assert_eq!(why.unwrap(), "it is skipped, because `s` did not succeed");
    let spec = scene.scheduler.ledger().job(job).unwrap().spec.clone();
    scene.scheduler.resume(scene.now, job, JobKey(9), spec, false);
    let starts = scene.play(3, &["a"], |_| 1, succeeds).into_iter().map(|it| it.2.into());
    assert_eq!(starts.collect::<Vec<(JobId, u16, u32, u32)>>(), [(job, 0, 1, 2), (job, 1, 0, 1)]);
}

#[test]
fn a_task_that_runs_far_longer_than_its_siblings_is_pointed_at() {
    let mut scene = Scene::with_job(stage(4, "cpu=1"));
    scene.join("a", "cpu=4", &[]);
    let lasts = |it: AttemptId| if it.task.index == 2 { 99 } else { 2 };
    scene.play(10, &["a"], lasts, succeeds);
    assert_eq!(scene.status(STAGE.job).stages[0].stragglers, []);
    scene.play(1, &["a"], lasts, succeeds);
    let late =
        Straggler { task: 2, attempt: 1, worker: "a".into(), seconds: 11.0, typical_seconds: 2.0 };
    assert_eq!(scene.status(STAGE.job).stages[0].stragglers, [late]);
}

#[test]
fn a_large_bad_worker_cannot_stop_a_stage_early_while_a_sound_one_is_busy() {
    let mut scene = Scene::with_job(StageSpec { retries: 10, ..stage(17, "cpu=1") });
    scene.join("good", "cpu=1", &[]);
    scene.commit();
    scene.join("bad", "cpu=16", &[]);
    let outcome =
        |agent: &str, _| if agent == "bad" { failure() } else { Outcome::Succeeded(None) };
    scene.play(150, &["bad", "good"], |it| if it.task.index == 0 { 100 } else { 1 }, outcome);
    assert_eq!(scene.state(), JobState::Succeeded);
}

#[test]
fn a_last_try_claims_the_other_worker_that_it_waits_for() {
    let mut scene = Scene::with_job(stage(9999, "cpu=1,licence=1"));
    scene.join("busy", "cpu=2,licence=2", &[]);
    scene.join("idle", "cpu=2", &[]);
    scene.commit();
    let urgent = scene.submit_with(9, vec![StageSpec { retries: 1, ..stage(1, "cpu=2") }]);
    let outcome =
        |agent: &str, _| if agent == "idle" { failure() } else { Outcome::Succeeded(None) };
    let lasts = |it: AttemptId| if it.task.index == 0 { 1 } else { 2 };
    scene.play(8, &["busy", "idle"], lasts, outcome);
    assert_eq!(scene.status(urgent).state, JobState::Succeeded);
}
