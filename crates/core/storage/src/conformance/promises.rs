//! Each promise of a storage, as a test that panics if it is broken.

use std::{ops::RangeInclusive, panic};

use bytes::Bytes;
use futures::future::join_all;

use super::fixture::{Fixture, Log};
use crate::{Contents, Snapshot, Version};

const RACERS: u64 = 6;

/// A log that was never written has no snapshot and no records.
pub async fn a_new_log_is_empty(fixture: &Fixture) {
    assert_eq!(fixture.open("log").await.load().await, Contents::default());
}

/// Each append adds 1, and records keep their order as their numbers gain digits.
pub async fn records_load_in_order(fixture: &Fixture) {
    let log = fixture.open("log").await;
    fill(&log, 1..=1100).await;
    assert_eq!(log.load().await, history(0, 1100));
}

/// Records and snapshots may be empty, and may hold any byte.
pub async fn any_bytes_are_kept(fixture: &Fixture) {
    let log = fixture.open("log").await;
    let records = [Bytes::new(), (0..=255).collect(), Bytes::new()];
    for (version, record) in (0..).zip(&records) {
        assert_eq!(log.append(version, record.clone()).await, Some(version + 1));
    }
    assert_eq!(log.load().await.records, records);
    for (through, bytes) in (1..).zip(records) {
        assert_eq!(log.compact(through, bytes.clone()).await, Some(()));
        assert_eq!(log.load().await.snapshot, Some(Snapshot { through: Version(through), bytes }));
    }
}

/// An append from behind or ahead is a conflict, and writes nothing.
pub async fn an_append_at_another_version_is_refused(fixture: &Fixture) {
    let log = fixture.open("log").await;
    assert_eq!(log.append(1, "early").await, None, "an empty log took an append at 1");
    fill(&log, 1..=3).await;
    for expected in [0, 2, 4, 1000, u64::MAX] {
        assert_eq!(log.append(expected, "wrong").await, None, "a log at 3 took one at {expected}");
    }
    assert_eq!(log.load().await, history(0, 3));
}

/// Of appends that race for one version, one wins, and its record is the one kept.
pub async fn one_racing_append_wins(fixture: &Fixture) {
    let logs = join_all((0..RACERS).map(|_| fixture.open("log"))).await;
    let mut kept = Vec::new();
    for version in 0..15 {
        let racers = logs.iter().cloned().enumerate().map(|(racer, log)| async move {
            let record = format!("racer {racer} at {version}");
            log.append(version, record.clone()).await.map(|_| record)
        });
        let winners: Vec<_> = race(racers).await.into_iter().flatten().collect();
        assert_eq!(winners.len(), 1, "the winners of one race: {winners:?}");
        kept.extend(winners);
    }
    assert_eq!(logs[0].load().await.records, kept);
}

/// What one connection wrote, another sees at once, and so does one that is opened later.
pub async fn connections_share_their_logs(fixture: &Fixture) {
    let (first, second) = (fixture.open("log").await, fixture.open("log").await);
    for version in 1..=6 {
        let (writer, reader) = if version % 2 == 0 { (&first, &second) } else { (&second, &first) };
        fill(writer, version..=version).await;
        assert_eq!(reader.append(version - 1, "stale").await, None, "a stale append was taken");
        assert_eq!(reader.load().await, history(0, version));
    }
    compact(&first, 4).await;
    assert_eq!(second.load().await, history(4, 6));
    drop((first, second));
    assert_eq!(fixture.open("log").await.load().await, history(4, 6));
}

/// A snapshot replaces just the records that it covers, and the version stays.
pub async fn compaction_keeps_the_version(fixture: &Fixture) {
    let log = fixture.open("log").await;
    fill(&log, 1..=5).await;
    for through in [3, 5] {
        compact(&log, through).await;
        assert_eq!(log.load().await, history(through, 5));
    }
    fill(&log, 6..=6).await;
    assert_eq!(log.load().await, history(5, 6));
}

/// A slot that compaction has emptied is not free again.
pub async fn a_stale_writer_is_refused_after_compaction(fixture: &Fixture) {
    let (stale, leader) = (fixture.open("log").await, fixture.open("log").await);
    fill(&stale, 1..=1).await;
    fill(&leader, 2..=4).await;
    compact(&leader, 4).await;
    for expected in [1, 0, 2, 3] {
        assert_eq!(stale.append(expected, "stale").await, None, "a stale append was taken");
    }
    assert_eq!(leader.load().await, history(4, 4));
}

/// A snapshot that is no newer than the log's succeeds, and changes nothing.
pub async fn a_late_compaction_does_nothing(fixture: &Fixture) {
    let (late, log) = (fixture.open("log").await, fixture.open("log").await);
    fill(&log, 1..=6).await;
    compact(&log, 4).await;
    for through in [2, 4] {
        assert_eq!(late.compact(through, "late").await, Some(()));
        assert_eq!(log.load().await, history(4, 6), "a late snapshot was kept");
    }
}

/// A snapshot of records that do not exist is a conflict.
pub async fn a_compaction_past_the_end_is_refused(fixture: &Fixture) {
    let log = fixture.open("log").await;
    assert_eq!(log.compact(1, "early").await, None, "an empty log took a snapshot");
    fill(&log, 1..=2).await;
    for through in [3, u64::MAX] {
        assert_eq!(log.compact(through, "early").await, None, "a log at 2 took one at {through}");
    }
    assert_eq!(log.load().await, history(0, 2));
}

/// However compactions interleave, the newest snapshot is the one that stays.
pub async fn the_newest_racing_compaction_wins(fixture: &Fixture) {
    let logs = join_all((0..RACERS).map(|_| fixture.open("log"))).await;
    for last in (1..=5).map(|round| round * RACERS) {
        fill(&logs[0], last - RACERS + 1..=last).await;
        let racers = logs.iter().cloned().zip(0..);
        race(racers.map(|(log, behind)| async move { compact(&log, last - behind).await })).await;
        assert_eq!(logs[0].load().await, history(last, last));
    }
}

/// A load is a true state of the log, even while it is appended to and compacted.
pub async fn a_load_that_races_compaction_has_no_gap(fixture: &Fixture) {
    const LAST: u64 = 120;
    let logs = join_all((0..3).map(|_| fixture.open("log"))).await;
    race(logs.into_iter().enumerate().map(|(role, log)| async move {
        let mut seen = 0;
        while seen < LAST {
            if role == 0 {
                fill(&log, seen + 1..=seen + 3).await;
                seen += 3;
                compact(&log, seen - 1).await;
            } else {
                let contents = log.load().await;
                let version = contents.version().0;
                assert_eq!(contents, history(contents.base().0, version), "a load was torn");
                assert!(version >= seen, "a load went back from {seen} to {version}");
                seen = version;
                tokio::task::yield_now().await;
            }
        }
    }))
    .await;
}

/// Any text names a log, and no two names share one.
pub async fn logs_with_odd_names_are_separate(fixture: &Fixture) {
    let connection = fixture.open("").await;
    let names = odd_names();
    for name in &names {
        for version in 0..2 {
            let appended = connection.sibling(name).append(version, name.clone()).await;
            assert_eq!(appended, Some(version + 1), "{name:?} shares a log");
        }
    }
    for name in &names {
        let log = connection.sibling(name);
        let records = vec![Bytes::from(name.clone()); 2];
        assert_eq!(log.load().await, Contents { snapshot: None, records }, "in {name:?}");
        compact(&log, 2).await;
    }
    for name in &names {
        assert_eq!(connection.sibling(name).load().await, history(2, 2), "in {name:?}");
    }
}

/// A record may have 8 MiB, and one that is refused leaves the winner whole.
pub async fn a_large_record_is_kept(fixture: &Fixture) {
    let log = fixture.open("log").await;
    let large = noise(8 << 20);
    assert_eq!(log.append(0, large.clone()).await, Some(1));
    assert_eq!(log.append(0, large.slice(1..)).await, None);
    fill(&log, 2..=2).await;
    let records = fixture.open("log").await.load().await.records;
    // `assert_eq` would print it all.
    assert!(records == [large, record(2)], "a large record came back changed");
}

/// A snapshot may have 64 MiB, and a small one replaces all of it.
pub async fn a_large_snapshot_is_kept(fixture: &Fixture) {
    let log = fixture.open("log").await;
    let bytes = noise(64 << 20);
    fill(&log, 1..=2).await;
    assert_eq!(log.compact(1, bytes.clone()).await, Some(()));
    let snapshot = Some(Snapshot { through: Version(1), bytes });
    let is_whole = fixture.open("log").await.load().await == Contents { snapshot, ..history(1, 2) };
    assert!(is_whole, "a large snapshot came back changed");
    compact(&log, 2).await;
    assert!(log.load().await == history(2, 2), "a large snapshot was not replaced");
}

fn record(version: u64) -> Bytes {
    format!("record {version}").into()
}

fn snapshot(through: u64) -> Bytes {
    format!("snapshot {through}").into()
}

/// What `fill` up to `last` and `compact` through `base` leave.
fn history(base: u64, last: u64) -> Contents {
    Contents {
        snapshot: (base > 0).then(|| Snapshot { through: Version(base), bytes: snapshot(base) }),
        records: (base + 1..=last).map(record).collect(),
    }
}

async fn fill(log: &Log, versions: RangeInclusive<u64>) {
    for version in versions {
        assert_eq!(log.append(version - 1, record(version)).await, Some(version));
    }
}

async fn compact(log: &Log, through: u64) {
    assert_eq!(log.compact(through, snapshot(through)).await, Some(()));
}

/// Bytes whose pieces all differ, so that swapping two of them shows.
fn noise(length: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(length);
    for index in 0..length as u64 / 8 {
        bytes.extend_from_slice(&index.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
    }
    bytes.into()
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
