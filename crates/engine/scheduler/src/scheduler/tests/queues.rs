//! Short tasks, queued ahead and taken back.

use std::ops::Range;

use super::*;

impl Scene {
    /// Worker `a` has one seat, has finished five tasks of a millisecond, and holds the next 41.
    fn with_queue(tasks: u32) -> Self {
        let mut scene = Self::with_job(stage(tasks, "cpu=1"));
        scene.join("a", "cpu=1", &[]);
        scene.check("a: run 1:0.1");
        scene.finish_quickly("a", 0..1);
        assert_eq!(scene.runs().len(), 9);
        scene.finish_quickly("a", 1..5);
        assert_eq!(scene.runs().last().unwrap().1, attempt(45, 1));
        scene
    }

    fn finish_quickly(&mut self, agent: &str, indexes: Range<u32>) {
        let finished = indexes.map(|it| Finished(attempt(it, 1), Outcome::Succeeded(None), 1000));
        self.scheduler.finished(self.now, &agent.into(), finished.collect());
    }

    fn hand_back(&mut self, agent: &str, indexes: Range<u32>) {
        self.scheduler.returned(&agent.into(), indexes.map(|it| attempt(it, 1)).collect());
    }

    #[track_caller]
    fn check_recall(&mut self, count: u32) {
        assert_eq!(self.orders(), [("a".into(), Order::Recall(STAGE, count))]);
    }
}

#[test]
fn a_queue_takes_no_room_and_few_events() {
    let mut scene = Scene::with_queue(999);
    assert_eq!(scene.status(STAGE.job).tasks.running, 1);
    scene.finish_quickly("a", 5..30);
    scene.scheduler.advance(scene.now);
    assert!(matches!(scene.scheduler.events[..], [Event::Accepted { .. }, Event::Started { .. }]));
    let orders = scene.orders();
    assert!(orders.len() == 25 && orders.iter().all(|it| matches!(it.1, Order::Run(_, _, 1))));
}

#[test]
fn long_tasks_are_never_queued() {
    let mut scene = Scene::with_job(stage(99, "cpu=1"));
    scene.join("a", "cpu=2", &[]);
    assert_eq!(scene.play(10, &["a"], |_| 1, succeeds).len(), 20);
}

#[test]
fn an_idle_worker_gets_its_part_of_a_queue_under_the_same_attempt_numbers() {
    let mut scene = Scene::with_queue(46);
    scene.join("b", "cpu=1", &[]);
    scene.check_recall(20);
    scene.check("");
    scene.hand_back("a", 26..46);
    assert_eq!(scene.runs()[0], ("b".into(), attempt(26, 1)));
}

#[test]
fn a_queue_behind_a_long_task_is_taken_back_and_shown_to_the_fleet() {
    let mut scene = Scene::with_queue(46);
    assert_eq!(scene.scheduler.waiting(scene.now).count(), 0);
    scene.wait(1, &["a"]);
    scene.check_recall(40);
    scene.hand_back("a", 6..46);
    scene.check("");
    assert_eq!(scene.scheduler.waiting(scene.now).next().unwrap().count, 40);
}

#[test]
fn a_queue_makes_way_for_a_higher_priority_and_runs_dry_for_an_equal() {
    let mut scene = Scene::with_queue(999);
    let other = scene.submit(stage(1, "cpu=1"));
    scene.finish_quickly("a", 5..10);
    assert_eq!(scene.orders(), []);
    scene.scheduler.change(scene.now, other, Change::Priority(1));
    scene.finish_quickly("a", 10..11);
    scene.check_recall(34);
    scene.hand_back("a", 12..46);
    scene.finish_quickly("a", 11..12);
    assert_eq!(scene.runs()[0].1.task.stage.job, other);
}

#[test]
fn a_draining_worker_hands_its_queue_back() {
    let mut scene = Scene::with_queue(999);
    scene.scheduler.drain(&"a".into());
    scene.check_recall(40);
}

#[test]
fn only_tasks_that_were_running_are_charged_with_a_lost_worker() {
    let mut scene = Scene::with_queue(999);
    scene.scheduler.heard(
        scene.now,
        &"a".into(),
        &[Progress { attempt: attempt(7, 1), rows: 0, millis: 5 }],
    );
    scene.scheduler.disconnect(&"a".into());
    scene.scheduler.evict(scene.now, &"a".into());
    let open = &scene.scheduler.ledger().stage(STAGE).unwrap().1.open;
    let charged = open.iter().filter(|(_, task)| task.losses > 0).map(|(&index, _)| index);
    assert_eq!((open.len(), charged.collect::<Vec<_>>()), (41, vec![7]));
}

#[test]
fn a_new_leader_learns_from_the_worker_what_is_only_queued() {
    let mut scene = Scene::with_job(stage(999, "cpu=1"));
    let other = scene.submit(stage(1, "cpu=1"));
    scene.join("a", "cpu=2", &[]);
    scene.commit();
    scene.finish_quickly("a", 0..1);
    let held: BTreeSet<_> =
        scene.runs().into_iter().map(|it| it.1).filter(|it| *it != attempt(0, 1)).collect();
    scene.restart();
    scene.scheduler.attach(STAGE.job);
    scene.scheduler.attach(other);
    let member = Member { resources: Resources::cpus(2), ..Member::default() };
    scene.scheduler.join(scene.now, &"a".into(), Arrival { member, held, seats: vec![(STAGE, 1)] });
    assert_eq!(scene.runs(), []);
    assert_eq!([STAGE.job, other].map(|job| scene.status(job).tasks.running), [1, 1]);
}
