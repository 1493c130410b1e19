//! Workers and leaders that go and come back.

use super::*;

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

#[test]
fn a_returning_worker_keeps_more_results_than_it_has_seats() {
    let mut scene = Scene::with_job(stage(9, "cpu=1"));
    scene.join("a", "cpu=1", &[]);
    scene.commit();
    scene.scheduler.finished(
        scene.now,
        &"a".into(),
        vec![Finished(attempt(0, 1), Outcome::Succeeded(None), 1)],
    );
    scene.commit();
    scene.wait(11, &[]);
    let held: Vec<_> = (1..9).map(|index| attempt(index, 1)).collect();
    scene.join("a", "cpu=1", &held);
    held.into_iter().for_each(|it| scene.finish("a", it, Outcome::Succeeded(None)));
    scene.commit();
    assert_eq!(scene.state(), JobState::Succeeded);
}
