//! The subscriber that drives the provider, given records that a crashed leader left.

use std::{sync::Arc, time::Duration};

use neap_fleet::{
    Fleet, Timing,
    instances::{Change, InstanceId, InstanceManager, Update},
};
use neap_memory::CallKind;
use neap_storage::JournalOptions;
use neap_types::Term;

use crate::world::World;

/// The calls that a new leader makes for instances with these moves.
async fn calls_for(lives: Vec<Vec<Change>>) -> Vec<CallKind> {
    let world = World::new(Timing::local(), Duration::ZERO);
    let storage = Arc::new(world.storage.clone());
    let manager =
        InstanceManager::take_over(storage.clone(), JournalOptions::default(), world.clock);
    let manager = manager.await.unwrap();
    let updates = (0..).zip(lives).flat_map(|(id, life)| {
        life.into_iter().enumerate().map(move |(step, change)| match step {
            0 => Update::insert(InstanceId(id), change, "a test"),
            _ => Update::new(InstanceId(id), change, "a test"),
        })
    });
    manager.update(0, updates.collect()).await.unwrap();

    let fleet = Fleet::builder(storage, Arc::new(world.cloud.provider("test".into())));
    let _fleet = fleet.clock(world.clock).take_over(Term(2)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    world.writes()
}

fn requested(request: &str, offering: &str) -> Vec<Change> {
    let queued = Change::Queued { offering: offering.into() };
    vec![queued, Change::Requested { request: request.into(), offering: offering.into() }]
}

#[tokio::test(start_paused = true)]
async fn each_request_is_one_launch_with_the_count_of_each_offering() {
    let (cheap, dear) = ("cpu/cheap/spot", "cpu/dear");
    let lives = [("a", cheap), ("b", dear), ("a", dear), ("a", cheap)];
    let calls =
        calls_for(lives.map(|(request, offering)| requested(request, offering)).into()).await;
    let expected = [
        CallKind::Launch("a".into(), [(cheap.into(), 2), (dear.into(), 1)].into()),
        CallKind::Launch("b".into(), [(dear.into(), 1)].into()),
    ];
    assert_eq!(calls, expected);
}

#[tokio::test(start_paused = true)]
async fn all_terminations_are_one_call_and_an_empty_group_is_none() {
    let lives = ["x", "y"].map(|machine| vec![Change::Terminating { machine: machine.into() }]);
    assert_eq!(calls_for(lives.into()).await, [CallKind::Terminate(vec!["x".into(), "y".into()])]);
    let cancelled = vec![Change::Queued { offering: "cpu/dear".into() }, Change::Terminated];
    assert_eq!(calls_for(vec![cancelled]).await, []);
}
