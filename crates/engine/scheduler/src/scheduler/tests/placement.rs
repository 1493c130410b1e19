//! Who gets which room.

use super::*;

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
fn jobs_share_the_workers() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    scene.submit(stage(9, "cpu=1"));
    scene.join("a", "cpu=4", &[]);
    scene.check("a: run 1:0.1; a: run 2:0.1; a: run 1:1.1; a: run 2:1.1");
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
fn a_task_that_asks_for_nothing_takes_a_slot() {
    let mut scene = Scene::with_job(stage(9, ""));
    let member = Member { resources: Resources::cpus(8), slots: Some(1), ..Member::default() };
    scene.scheduler.join(scene.now, &"one".into(), Arrival { member, ..Arrival::default() });
    scene.join("two", "cpu=2", &[]);
    scene.check("one: run 1:0.1; two: run 1:1.1; two: run 1:2.1");
    assert!(scene.scheduler.workers(scene.now).all(|worker| worker.free.is_empty()));
}

#[test]
fn a_higher_priority_goes_first_and_can_be_changed() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    let urgent = scene.submit_with(1, vec![stage(9, "cpu=1")]);
    scene.join("a", "cpu=2", &[]);
    scene.check("a: run 2:0.1; a: run 2:1.1");
    scene.check_why(STAGE.job, "9 tasks wait for room (cpu=1 each): job 2 has a higher priority");
    scene.scheduler.change(scene.now, urgent, Change::Priority(-1));
    scene.join("b", "cpu=1", &[]);
    scene.check("b: run 1:0.1");
}

#[test]
fn jobs_share_by_their_scarcest_resource_and_not_by_their_count_of_tasks() {
    let mut scene = Scene::with_job(stage(99, "cpu=1"));
    let wide = scene.submit(stage(99, "cpu=4"));
    scene.join("a", "cpu=16", &[]);
    scene.commit();
    assert_eq!([STAGE.job, wide].map(|job| scene.status(job).tasks.running), [8, 2]);
}

#[test]
fn on_one_slot_jobs_get_equal_time_and_a_latecomer_no_credit() {
    let mut scene = Scene::with_job(stage(999, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    let lasts = |it: AttemptId| if it.task.stage.job == STAGE.job { 4 } else { 1 };
    scene.play(100, &["a"], lasts, succeeds);
    scene.submit(stage(999, "cpu=1"));
    let starts = scene.play(80, &["a"], lasts, succeeds);
    let first: u64 =
        starts.iter().filter(|it| it.2.task.stage == STAGE).map(|it| lasts(it.2)).sum();
    assert!((36..=44).contains(&first), "{first}");
}

/// The second in which a task that needs a whole worker starts, among small ones that never all end at once.
fn start_of_big_task(priority: i32, in_one_job: bool) -> Option<u64> {
    let mut scene = Scene::new();
    let big = StageSpec {
        name: "big".into(),
        not_before: Some(Moment::After(Duration::from_secs(5))),
        ..stage(1, "cpu=4")
    };
    if in_one_job {
        scene.submit_with(0, vec![stage(9999, "cpu=1"), big]);
    } else {
        scene.submit(stage(9999, "cpu=1"));
        scene.submit_with(priority, vec![big]);
    }
    scene.join("a", "cpu=4", &[]);
    scene.join("b", "cpu=4", &[]);
    let lasts =
        |it: AttemptId| if it.task.index < 8 { 1 + u64::from(it.task.index % 4) } else { 4 };
    let starts = scene.play(60, &["a", "b"], lasts, succeeds);
    let start = starts.iter().find(|it| it.2.task.stage != STAGE).map(|it| it.0);
    assert_eq!(scene.runs().len() + scene.running.len(), 8, "no claim is left behind");
    start
}

#[test]
fn a_big_tasks_wait_is_bounded_under_a_stream_of_small_ones() {
    assert_eq!(start_of_big_task(1, false), Some(8));
    assert_eq!(start_of_big_task(0, false), Some(10));
    assert_eq!(start_of_big_task(0, true), Some(10));
    assert_eq!(start_of_big_task(-1, false), None);
}

#[test]
fn a_claim_on_a_worker_with_an_endless_task_is_followed_by_another() {
    let mut scene = Scene::with_job(stage(9999, "cpu=1"));
    scene.join("a", "cpu=2", &[]);
    scene.join("b", "cpu=2", &[]);
    let lasts = |it: AttemptId| [1000, 1, 1].get(it.task.index as usize).copied().unwrap_or(2);
    scene.play(3, &["a", "b"], lasts, succeeds);
    let big = scene.submit(stage(1, "cpu=2"));
    scene.play(12, &["a", "b"], |it| if it.task.stage == STAGE { 2 } else { 1 }, succeeds);
    assert_eq!(scene.status(big).state, JobState::Succeeded);
}

#[test]
fn a_not_before_time_delays_nobody_else_and_wants_no_machine() {
    let not_before = Some(Moment::After(Duration::from_secs(90)));
    let mut scene = Scene::new();
    scene.submit_with(9, vec![StageSpec { not_before, ..stage(1, "cpu=1") }]);
    assert_eq!(scene.scheduler.waiting(scene.now).count(), 0);
    scene.submit(stage(1, "cpu=1"));
    scene.join("a", "cpu=2", &[]);
    scene.check("a: run 2:0.1");
    scene.check_why(STAGE.job, "which is in 1m 30s");
    scene.wait(89, &["a"]);
    scene.check("");
    scene.wait(1, &["a"]);
    scene.check("a: run 1:0.1");
}

#[test]
fn a_worker_that_declines_gets_no_more_of_the_stage_and_is_named() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    scene.join("far", "cpu=1", &[]);
    scene.check("far: run 1:0.1");
    scene.scheduler.declined(scene.now, &"far".into(), STAGE, "cannot see /in".into());
    scene.scheduler.returned(&"far".into(), vec![attempt(0, 1)]);
    scene.check("");
    scene.check_why(STAGE.job, "far cannot see /in");
    assert!(scene.scheduler.workers(scene.now).all(|worker| worker.free.is_empty()));
    scene.join("near", "cpu=1", &[]);
    scene.check("near: run 1:0.1");
}

#[test]
fn a_worker_that_declines_is_no_way_round_a_budget() {
    let mut scene = Scene::with_job(stage(1, "cpu=1"));
    scene.join("far", "cpu=1", &[]);
    scene.check("far: run 1:0.1");
    assert!(scene.scheduler.can_run_by_hand(STAGE));
    scene.scheduler.declined(scene.now, &"far".into(), STAGE, "cannot see /in".into());
    scene.join("small", "cpu=0.5", &[]);
    scene.launch("paid", "cpu=1");
    assert!(!scene.scheduler.can_run_by_hand(STAGE));
}

#[test]
fn a_task_waits_for_a_worker_that_could_run_it_and_says_what_is_lacking() {
    let action = Action::Function { name: "f".into(), args: Opaque::encode(&()).unwrap() };
    let mut scene = Scene::with_job(StageSpec { action, ..stage(1, "gpu=1") });
    scene.check_why(STAGE.job, "1 task waits for a worker with gpu=1, and none has joined");
    scene.join("small", "cpu=2", &[]);
    scene.check_why(STAGE.job, "the largest that has joined has cpu=2");
    scene.join("plain", "gpu=1", &[]);
    scene.check_why(STAGE.job, "whose binary has the function `f`");
    let member = Member {
        resources: "gpu=1".parse().unwrap(),
        functions: ["f".into()].into(),
        ..Member::default()
    };
    scene.scheduler.join(scene.now, &"able".into(), Arrival { member, ..Arrival::default() });
    scene.check("able: run 1:0.1");
}
