//! Each promise of a coordinator, as a test that panics if it is broken.

use std::{
    panic,
    pin::pin,
    sync::{Arc, Mutex},
};

use futures::future::{join, join_all};
use neap_types::Term;

use super::fixture::{Fixture, Seat};
use crate::{Leader, Leadership};

/// Before any campaign there is nobody to find.
pub async fn a_new_cluster_has_no_leader(fixture: &Fixture) {
    assert_eq!(fixture.open("cluster").await.leader().await, None);
}

/// Every connection finds the winner's address and term, until it resigns.
pub async fn the_winner_is_announced(fixture: &Fixture) {
    let (candidate, observer) = (fixture.open("cluster").await, fixture.open("cluster").await);
    for address in ["https://[::1]:7070", "", "two\nlines, \"quoted\" \u{1f30a} "] {
        let (leadership, leader) = win(&candidate, address).await;
        candidate.expect_leader(Some(&leader)).await;
        observer.expect_leader(Some(&leader)).await;
        leadership.resign().await;
        observer.expect_leader(None).await;
    }
}

/// A rival waits until the leader resigns, even one with the same connection and address.
pub async fn a_rival_waits_for_the_leader(fixture: &Fixture) {
    let seat = fixture.open("cluster").await;
    for rival in [fixture.open("cluster").await, seat.clone()] {
        let (leadership, first) = win(&seat, "address").await;
        let mut campaign = pin!(win(&rival, "address"));
        fixture.never("two candidates lead at once", &mut campaign).await;
        seat.expect_leader(Some(&first)).await;
        let ((), (leadership, second)) = join(leadership.resign(), campaign).await;
        assert!(second.term > first.term, "term {} followed {}", second.term, first.term);
        leadership.resign().await;
    }
}

/// A leader is not told that it has lost while it leads, and asking does not end its lead.
pub async fn a_leader_keeps_its_lead(fixture: &Fixture) {
    let seat = fixture.open("cluster").await;
    let (leadership, leader) = win(&seat, "address").await;
    for _ in 0..2 {
        fixture.never("a leader was told that it has lost", leadership.lost()).await;
    }
    seat.expect_leader(Some(&leader)).await;
}

/// A deposed leader is told so, as often as it asks, and its resignation spares its successor.
pub async fn a_deposed_leader_is_told(fixture: &Fixture) {
    let (seat, rival) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let (deposed, first) = win(&seat, "first").await;
    (fixture.depose)("cluster".into()).await;
    let (successor, second) = win(&rival, "second").await;
    assert!(second.term > first.term, "term {} followed {}", second.term, first.term);
    for _ in 0..2 {
        fixture.within("a deposed leader to be told", deposed.lost()).await;
    }
    deposed.resign().await;
    fixture.never("a deposed leader ended its successor's lead", successor.lost()).await;
    seat.expect_leader(Some(&second)).await;
}

/// A leader that goes away without resigning is succeeded.
pub async fn a_dropped_lead_passes_on(fixture: &Fixture) {
    let (seat, rival) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let (leadership, first) = win(&seat, "first").await;
    drop(leadership);
    let (leadership, second) = win(&rival, "second").await;
    assert!(second.term > first.term, "term {} followed {}", second.term, first.term);
    seat.expect_leader(Some(&second)).await;
    drop(leadership);
    seat.expect_leader(None).await;
}

/// Terms go on rising when no connection is left to remember them.
pub async fn terms_rise_across_connections(fixture: &Fixture) {
    let mut last = None;
    for _ in 0..12 {
        let leadership = fixture.open("cluster").await.campaign("address").await;
        let term = Some(leadership.term());
        assert!(term > last, "term {term:?} followed {last:?}");
        last = term;
        leadership.resign().await;
    }
}

/// Racing candidates lead one at a time, in rising terms, and each is found under its own.
pub async fn racing_candidates_take_turns(fixture: &Fixture) {
    let seats = join_all((0..6).map(|_| fixture.open("cluster"))).await;
    let reign = Arc::new(Mutex::new((false, None::<Term>)));
    race(seats.into_iter().enumerate().map(|(racer, seat)| {
        let reign = reign.clone();
        async move {
            for _ in 0..3 {
                let (leadership, leader) = win(&seat, &format!("racer {racer}")).await;
                let term = Some(leader.term);
                let (is_held, last) = std::mem::replace(&mut *reign.lock().unwrap(), (true, term));
                assert!(!is_held, "two candidates lead at once");
                assert!(term > last, "term {term:?} followed {last:?}");
                seat.expect_leader(Some(&leader)).await;
                reign.lock().unwrap().0 = false;
                leadership.resign().await;
            }
        }
    }))
    .await;
}

/// A campaign that was dropped does not keep the seat from a later one.
pub async fn a_dropped_campaign_withdraws(fixture: &Fixture) {
    let (seat, rival) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let leadership = seat.campaign("first").await;
    fixture.never("two candidates lead at once", rival.campaign("withdrawn")).await;
    leadership.resign().await;
    seat.expect_leader(None).await;
    // This one is dropped just as it begins, with the seat free.
    drop(futures::poll!(Box::pin(rival.campaign("withdrawn"))));
    let (_leadership, last) = win(&seat, "last").await;
    rival.expect_leader(Some(&last)).await;
}

/// A watch is silent while its knowledge is true, and answers when that changes.
pub async fn a_watch_waits_for_a_change(fixture: &Fixture) {
    let (seat, observer) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let mut arrival = pin!(observer.watch(None));
    fixture.never("a watch answered with no news", &mut arrival).await;
    let (seen, (leadership, leader)) = join(arrival, win(&seat, "address")).await;
    assert_eq!(seen.as_ref(), Some(&leader));

    let mut departure = pin!(observer.watch(Some(&leader)));
    fixture.never("a watch answered with no news", &mut departure).await;
    assert_eq!(join(departure, leadership.resign()).await.0, None);
}

/// A watch tells of a change that came before it, even a new term at the same address.
pub async fn a_late_watch_catches_up(fixture: &Fixture) {
    let (seat, observer) = (fixture.open("cluster").await, fixture.open("cluster").await);
    let (leadership, first) = win(&seat, "address").await;
    assert_eq!(observer.watch(None).await.as_ref(), Some(&first));
    leadership.resign().await;
    let (_leadership, second) = win(&seat, "address").await;
    let follow = async {
        // A lagging backend may still show the vacancy in between.
        let seen = observer.watch(Some(&first)).await;
        if seen.is_some() { seen } else { observer.watch(None).await }
    };
    assert_eq!(fixture.within("the second leader", follow).await, Some(second));
}

/// Any text names a cluster, and no two names share a leader.
pub async fn clusters_with_odd_names_are_separate(fixture: &Fixture) {
    let connection = fixture.open("").await;
    let mut reigns = Vec::new();
    for (index, name) in odd_names().iter().enumerate() {
        let seat = connection.sibling(name);
        assert_eq!(seat.leader().await, None, "{name:?} shares a leader");
        reigns.push((win(&seat, &format!("address {index}")).await, seat));
    }
    for ((leadership, leader), seat) in reigns {
        seat.expect_leader(Some(&leader)).await;
        leadership.resign().await;
        seat.expect_leader(None).await;
    }
}

async fn win(seat: &Seat, address: &str) -> (Box<dyn Leadership>, Leader) {
    let leadership = seat.campaign(address).await;
    let leader = Leader::new(address, leadership.term());
    (leadership, leader)
}

/// Names that a careless mapping to keys, paths or patterns would refuse or confuse.
fn odd_names() -> Vec<String> {
    let short = [
        "",
        " ",
        ".",
        "..",
        "../a",
        "a",
        "A",
        "a/",
        "/a",
        "a/b",
        "a/1",
        "a%2Fb",
        "a_b",
        "a*",
        "a%",
        "a\0",
        "a\0b",
        "a\nb",
        "'; --",
        "\u{e9}",
        "e\u{301}",
        "\u{1f30a}",
    ];
    let long = ["a", "b"].map(|end| "x".repeat(2000) + end);
    short.into_iter().map(String::from).chain(long).collect()
}

/// Runs each future as a task of its own, and gives their answers in order.
async fn race<T: Send + 'static>(
    racers: impl IntoIterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    let answers = join_all(racers.into_iter().map(tokio::spawn)).await.into_iter();
    answers.map(|it| it.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))).collect()
}
