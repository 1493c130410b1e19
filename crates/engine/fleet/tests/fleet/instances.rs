//! The instance manager, used alone.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use neap_fleet::instances::{
    Change, InstanceId, InstanceManager, Kind, Status, Update, UpdateError,
};
use neap_memory::{Failure, Faults, MemoryStorage, Operation};
use neap_storage::{JournalError, JournalOptions};
use neap_types::{Clock, Time};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

/// Written out apart from the code, so that a slip in either shows.
const MOVES: &str = "
    Queued: Requested Terminated
    Requested: Allocated Queued AllocationFailed
    Allocated: Installing Running AllocationTimedOut Draining Stopped Terminating Terminated
    Installing: Running InstallFailed Stopped Terminating Terminated
    Running: StopRequested Draining Stopped Terminating Terminated
    StopRequested: Draining Stopped Running Terminated
    Draining: Stopped Terminating Terminated
    Stopped: Terminating Terminated
    AllocationTimedOut: Terminating Terminated
    InstallFailed: Terminating Terminated
    Terminating: Terminated TerminationFailed
    TerminationFailed: Terminating Terminated
    new: Queued Allocated Terminating";

fn is_in_table(from: Option<Status>, to: Status) -> bool {
    let from = from.map_or("new:".to_owned(), |from| format!("{from:?}:"));
    let row = MOVES.lines().find_map(|row| row.trim().strip_prefix(&from));
    row.is_some_and(|row| row.split(' ').any(|name| name == format!("{to:?}")))
}

fn queued() -> Change {
    Change::Queued { offering: "small".into() }
}

fn requested(request: &str) -> Change {
    Change::Requested { request: request.into(), offering: "small".into() }
}

fn allocated() -> Change {
    Change::Allocated { machine: "m".into(), offering: "small".into(), kind: Kind::Worker }
}

fn terminating(machine: &str) -> Change {
    Change::Terminating { machine: machine.into() }
}

fn every_change(request: &str) -> [Change; 14] {
    use Change::*;
    [
        queued(),
        requested(request),
        allocated(),
        Installing,
        Running { agent: "a".into() },
        StopRequested,
        Draining,
        Stopped,
        AllocationTimedOut,
        InstallFailed,
        terminating("m"),
        TerminationFailed,
        Terminated,
        AllocationFailed,
    ]
}

fn insert(id: u64, change: Change) -> Update {
    Update::insert(InstanceId(id), change, "a test")
}

fn update(id: u64, change: Change) -> Update {
    Update::new(InstanceId(id), change, "a test")
}

async fn open(storage: &MemoryStorage) -> InstanceManager {
    let clock = Clock::starting_at(Time::default());
    let options = JournalOptions::default().snapshot_bytes(16 * 1024);
    InstanceManager::take_over(Arc::new(storage.clone()), options, clock).await.unwrap()
}

async fn commit(manager: &InstanceManager, updates: Vec<Update>) {
    manager.update(manager.read().version(), updates).await.unwrap();
}

fn listen(manager: &InstanceManager) -> Arc<Mutex<Vec<Update>>> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = heard.clone();
    manager.subscribe(move |batch| notes.lock().unwrap().extend(batch.updates.clone()));
    heard
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn walk(batches: Vec<Vec<(u64, usize)>>) {
    let storage = MemoryStorage::new();
    let manager = open(&storage).await;
    let heard = listen(&manager);
    let (mut model, mut accepted, mut version) = (BTreeMap::new(), Vec::new(), 0);
    for batch in batches {
        let (mut next, mut is_legal, mut updates) = (model.clone(), true, Vec::new());
        for (id, change) in batch {
            let change = every_change(&format!("r{version}"))[change].clone();
            let from = next.insert(id, change.status());
            is_legal &= is_in_table(from, change.status());
            updates.push(if from.is_some() { update(id, change) } else { insert(id, change) });
        }
        let answer = manager.update(version, updates.clone()).await;
        assert_eq!(answer.is_ok(), is_legal, "{model:?}, {updates:?}: {answer:?}");
        if is_legal {
            (model, version) = (next, version + 1);
            accepted.extend(updates);
        }
        let records = manager.read();
        let statuses: BTreeMap<_, _> =
            records.instances().map(|it| (it.id.0, it.status())).collect();
        assert_eq!((&statuses, records.version()), (&model, version));
    }
    assert_eq!(*heard.lock().unwrap(), accepted);
    assert_eq!(open(&storage).await.read(), manager.read());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 32,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn random_moves_follow_the_table(batches in vec(vec((0..6u64, 0..14usize), 1..3), 0..400)) {
        walk(batches);
    }
}

#[test]
fn every_pair_of_statuses_follows_the_table() {
    let statuses = every_change("r").map(|change| change.status());
    for (from, to) in statuses.into_iter().flat_map(|from| statuses.map(|to| (from, to))) {
        assert_eq!(from.may_move_to(to), is_in_table(Some(from), to), "{from:?} to {to:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_batch_names_its_fault_and_changes_nothing() {
    let manager = open(&MemoryStorage::new()).await;
    commit(&manager, vec![insert(0, queued()), update(0, requested("r")), insert(1, allocated())])
        .await;
    let (before, heard) = (manager.read(), listen(&manager));
    for (version, bad, expected) in [
        (0, insert(3, queued()), "the records are at version 1, not 0"),
        (1, update(0, Change::Terminated), "instance 0 cannot move from Requested to Terminated"),
        (1, update(3, queued()), "instance 3 is not on record"),
        (1, insert(0, queued()), "instance 0 is already on record"),
        (1, insert(3, Change::Stopped), "instance 3 cannot start as Stopped"),
        (1, update(1, terminating("other")), "instance 1 does not have the machine other"),
        (1, update(2, requested("r")), "the launch r is already under way"),
        (1, update(2, requested(&"r".repeat(65))), "a request id must be 1 to 64 ASCII"),
    ] {
        let error = manager.update(version, vec![insert(2, queued()), bad]).await.unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
    }
    assert_eq!((manager.read(), heard.lock().unwrap().len()), (before, 0));
}

#[tokio::test(start_paused = true)]
async fn a_lost_race_differs_from_a_failed_write() {
    let storage = MemoryStorage::new();
    let (first, second, third) = (open(&storage).await, open(&storage).await, open(&storage).await);
    let answer = first.update(0, vec![insert(0, queued())]).await;
    assert!(matches!(answer, Err(UpdateError::Journal(JournalError::Fenced { .. }))));

    commit(&third, vec![insert(0, queued())]).await;
    let answer = second.update(0, vec![insert(0, queued())]).await;
    assert!(matches!(answer, Err(UpdateError::VersionMismatch { expected: 0, found: 1 })));

    storage.set_faults(Faults::seeded(0).refusals(1.0));
    let answer = third.update(1, vec![insert(1, queued())]).await;
    assert!(matches!(answer, Err(UpdateError::Journal(JournalError::Storage { .. }))));
    assert_eq!(third.read().version(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_batch_shows_only_once_it_is_durable_even_if_its_caller_gave_up() {
    let storage = MemoryStorage::new();
    let manager = open(&storage).await;
    let heard = listen(&manager);
    storage.fail_next(Operation::Append, Failure::Slow(Duration::from_secs(2)));
    assert!(manager.update(0, vec![insert(0, queued())]).now_or_never().is_none());
    for (seconds, expected) in [(1, 0), (2, 1)] {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        assert_eq!(manager.read().version(), expected);
        assert_eq!(heard.lock().unwrap().len() as u64, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_launch_keeps_its_arguments_and_its_machines_until_it_is_settled() {
    let storage = MemoryStorage::new();
    let manager = open(&storage).await;
    let launch = (0..2).flat_map(|id| [insert(id, queued()), update(id, requested("r"))]);
    commit(&manager, launch.collect()).await;
    commit(&manager, vec![update(0, allocated()), update(0, Change::Terminated)]).await;
    for id in 2..400 {
        commit(&manager, vec![insert(id, queued()), update(id, Change::Terminated)]).await;
    }

    let manager = open(&storage).await;
    let records = manager.read();
    assert_eq!(records.launch(&"r".into()), Some(&[("small".into(), 2)].into()));
    assert!(records.get(InstanceId(0)).is_some());
    assert_eq!((records.instances().count(), records.next_id()), (101, InstanceId(400)));

    commit(&manager, vec![update(1, Change::AllocationFailed)]).await;
    assert_eq!(manager.read().launch(&"r".into()), None);
    assert_eq!(manager.read().instances().count(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_history_keeps_the_last_moves() {
    let manager = open(&MemoryStorage::new()).await;
    commit(&manager, vec![insert(0, terminating("m"))]).await;
    for _ in 0..20 {
        commit(&manager, vec![update(0, Change::TerminationFailed)]).await;
        commit(&manager, vec![update(0, terminating("m"))]).await;
    }
    let records = manager.read();
    let versions = records.get(InstanceId(0)).unwrap().history().map(|it| it.stamp.version);
    assert!(versions.eq(26..=41));
}
