//! Each promise of a provider, as a test that panics if it is broken.

use std::{collections::BTreeSet, panic};

use futures::future::join_all;
use neap_types::OfferingId;

use super::fixture::{Fixture, ended};
use crate::{Machine, MachineState, Shape};

/// Offerings have ids that differ, and that every connection agrees on.
pub async fn offerings_keep_their_ids(fixture: &Fixture) {
    let mut catalogues = Vec::new();
    for _ in 0..2 {
        let offerings = fixture.open("cluster").await.offerings().await;
        let ids: BTreeSet<_> = offerings.iter().map(|offering| offering.id.clone()).collect();
        assert!(!ids.is_empty(), "there are no offerings");
        assert_eq!(ids.len(), offerings.len(), "two offerings share an id");
        catalogues.push(ids);
    }
    assert_eq!(catalogues[0], catalogues[1]);
}

/// Before any launch there is nothing to list.
pub async fn a_new_cluster_has_no_machines(fixture: &Fixture) {
    assert_eq!(fixture.open("cluster").await.list().await, []);
}

/// Each offering is answered, and each machine is listed with its request and its offering.
pub async fn launched_machines_are_listed(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let machines = cluster.launch("request", &cluster.shape(&[2, 1]).await).await;
    cluster.expect_only_and_end(&machines).await;
}

/// Machines outlive the connection that launched them, and another lists and ends them.
pub async fn another_connection_takes_over(fixture: &Fixture) {
    let launcher = fixture.open("cluster").await;
    let machines = launcher.launch("request", &launcher.shape(&[2]).await).await;
    drop(launcher);
    fixture.open("cluster").await.expect_only_and_end(&machines).await;
}

/// A shape that asks for nothing is answered, and launches nothing.
pub async fn an_empty_shape_launches_nothing(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    assert_eq!(cluster.launch("empty", &Shape::new()).await, []);
    let machines = cluster.launch("zero and one", &cluster.shape(&[0, 1]).await).await;
    cluster.expect_only_and_end(&machines).await;
}

/// An offering that does not exist falls short, and the rest of the shape is launched.
pub async fn a_launch_is_answered_per_offering(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let mut shape = cluster.shape(&[1]).await;
    let (known, unknown) = (shape.keys().next().cloned().unwrap(), OfferingId::from("no/such"));
    shape.insert(unknown.clone(), 2);
    let grants = cluster.try_launch("request", &shape).await.expect("it was refused as a whole");
    assert_eq!(grants[&unknown].machines, []);
    assert!(grants[&unknown].shortfall.is_some(), "a shortfall has no reason");
    let [id] = &grants[&known].machines[..] else { panic!("one was asked for: {grants:?}") };
    let machine = Machine::new(id.clone(), "request".into(), known, MachineState::Alive);
    cluster.expect_only_and_end(&[machine]).await;
}

/// A repeat answers with the same machines, from any connection.
pub async fn a_repeated_request_launches_nothing(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let shape = cluster.shape(&[2, 1]).await;
    let machines = cluster.launch("request", &shape).await;
    for connection in [cluster.clone(), fixture.open("cluster").await] {
        assert_eq!(connection.launch("request", &shape).await, machines, "a repeat launched");
    }
    cluster.expect_only_and_end(&machines).await;
}

/// Repeats that race each other launch once, and all give the same answer.
pub async fn racing_repeats_launch_once(fixture: &Fixture) {
    let connections = join_all((0..6).map(|_| fixture.open("cluster"))).await;
    let shape = connections[0].shape(&[2, 1]).await;
    let mut machines = Vec::new();
    for request in ["first", "second", "third"] {
        let racers = connections.iter().map(|cluster| (cluster.clone(), shape.clone()));
        let mut answers =
            race(racers.map(|(it, shape)| async move { it.launch(request, &shape).await })).await;
        answers.dedup();
        assert_eq!(answers.len(), 1, "a repeat launched: {answers:?}");
        machines.extend(answers.remove(0));
    }
    connections[0].expect_only_and_end(&machines).await;
}

/// A launch whose caller stopped waiting is settled by repeating it.
pub async fn an_abandoned_launch_is_settled_by_a_repeat(fixture: &Fixture) {
    let (first, second) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let shape = first.shape(&[2, 1]).await;
    drop(futures::poll!(Box::pin(first.launch("request", &shape))));
    second.expect_only_and_end(&second.launch("request", &shape).await).await;
}

/// A request is remembered after its machines are gone, and their ids are not used again.
pub async fn a_request_outlives_its_machines(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let shape = cluster.shape(&[2]).await;
    let machines = cluster.launch("request", &shape).await;
    cluster.expect_only_and_end(&machines).await;
    let repeat = fixture.open("cluster").await.launch("request", &shape).await;
    assert_eq!(repeat, machines, "a repeat launched");

    let fresh = cluster.launch("another request", &shape).await;
    let is_reused = fresh.iter().any(|new| machines.iter().any(|old| old.id == new.id));
    assert!(!is_reused, "an id was used again: {fresh:?}");
    cluster.expect_listing(&[cluster.end(&fresh).await, ended(&machines)].concat()).await;
}

/// Terminating some machines spares the others, even of the same request.
pub async fn termination_ends_only_those_named(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let machines = cluster.launch("request", &cluster.shape(&[3]).await).await;
    let (doomed, spared) = machines.split_at(1);
    cluster.expect_listing(&[&cluster.end(doomed).await, spared].concat()).await;
    cluster.expect_listing(&cluster.end(&machines).await).await;
}

/// Ids that are unknown, repeated or already gone do not keep the others from ending.
pub async fn termination_ignores_what_is_not_there(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let machines = cluster.launch("request", &cluster.shape(&[1]).await).await;
    cluster.terminate(&[]).await;
    cluster.terminate(&["*".into(), "".into(), "..".into()]).await;
    cluster.expect_listing(&machines).await;
    let id = &machines[0].id;
    for _ in 0..2 {
        cluster.terminate(&["i-0123456789abcdef0".into(), id.clone(), id.clone()]).await;
        cluster.expect_listing(&ended(&machines)).await;
    }
}

/// Clusters share neither requests nor listings, and cannot end each other's machines.
pub async fn clusters_are_separate(fixture: &Fixture) {
    let mut fleets = Vec::new();
    for name in ["a", "A", "a*", "a/b", "a b \u{1f30a}"] {
        let cluster = fixture.open(name).await;
        let machines = cluster.launch("request", &cluster.shape(&[1]).await).await;
        fleets.push((cluster, machines));
    }
    while let Some((cluster, machines)) = fleets.pop() {
        cluster.expect_listing(&machines).await;
        for (_, foreign) in &fleets {
            cluster.end(foreign).await;
        }
        cluster.expect_listing(&cluster.end(&machines).await).await;
    }
}

/// Request ids come back as they were given, and no two are taken for one.
pub async fn odd_request_ids_are_separate(fixture: &Fixture) {
    let cluster = fixture.open("cluster").await;
    let shape = cluster.shape(&[1]).await;
    let long = ["a", "b"].map(|end| "x".repeat(200) + end);
    let mut machines = Vec::new();
    for request in ["a", "A", "a*", "../a/b", "a%2Fb", "a \"b\" \u{1f30a}", &long[0], &long[1]] {
        machines.extend(cluster.launch(request, &shape).await);
    }
    cluster.expect_only_and_end(&machines).await;
}

/// Runs each future as a task of its own, and gives their answers in order.
async fn race<T: Send + 'static>(
    racers: impl IntoIterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    let answers = join_all(racers.into_iter().map(tokio::spawn)).await.into_iter();
    answers.map(|it| it.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))).collect()
}
