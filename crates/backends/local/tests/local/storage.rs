//! What `state.db` promises beyond the conformance suite.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use bytes::Bytes;
use neap_local::{LocalCoordinator, LocalError, LocalStorage};
use neap_storage::{LogName, Storage, StorageError, Version};
use neap_types::describe;
use rusqlite::Connection;
use tempfile::tempdir;

use crate::support::{Peer, role_folder, say, wait_for_release};

fn log() -> LogName {
    "log".into()
}

fn run_sql(folder: &Path, sql: &str) {
    Connection::open(folder.join("state.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_state_is_made_only_by_open_and_only_for_its_user() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("a/state");
    assert!(LocalStorage::open_existing(&folder).unwrap().is_none());
    assert!(LocalStorage::open_existing(parent.path()).unwrap().is_none());
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);

    let _storage = LocalStorage::open(&folder).unwrap();
    let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "state.db", "state.db-wal"].map(mode), [0o700, 0o600, 0o600]);
    assert!(LocalStorage::open_existing(&folder).unwrap().is_some());
}

#[tokio::test]
#[ignore = "a role that another test starts"]
async fn racing_opener() {
    let Some(folder) = role_folder() else { return };
    say("ready");
    wait_for_release();
    let storage = LocalStorage::open(&folder).unwrap();
    match storage.append(&log(), Version(0), "first".into()).await {
        Ok(_) => say("won"),
        Err(error) => say(describe(&error)),
    }
}

#[test]
fn processes_that_make_a_state_together_share_one() {
    for _ in 0..10 {
        let parent = tempdir().unwrap();
        let folder = parent.path().join("state");
        let mut peers = [(); 6].map(|()| Peer::start("storage::racing_opener", &folder));
        peers.iter_mut().for_each(|peer| assert_eq!(peer.hear().unwrap(), "ready"));
        peers.iter_mut().for_each(Peer::release);
        let mut answers = peers.each_mut().map(|peer| peer.hear().unwrap());
        answers.sort();
        assert_eq!(answers[..5], ["the log is at another version"; 5]);
        assert_eq!(answers[5], "won");
    }
}

#[tokio::test]
#[ignore = "a role that another test starts"]
async fn busy_writer() {
    let Some(folder) = role_folder() else { return };
    let storage = LocalStorage::open(&folder).unwrap();
    let mut version = storage.load(&log()).await.unwrap().version();
    loop {
        version = storage.append(&log(), version, version.next().to_string().into()).await.unwrap();
        say(version);
        if version.0 % 7 == 0 {
            storage.compact(&log(), version, version.to_string().into()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn confirmed_appends_are_read_beside_their_writer_and_after_it_is_killed() {
    let folder = tempdir().unwrap();
    let check = async |confirmed: String| {
        let storage = LocalStorage::open_existing(folder.path()).unwrap().unwrap();
        let contents = storage.load(&log()).await.unwrap();
        assert!(contents.version().0 >= confirmed.parse().unwrap());
        let versions = contents.base().0 + 1..=contents.version().0;
        assert_eq!(contents.records, versions.map(|it| it.to_string()).collect::<Vec<_>>());
    };
    for round in 1..10 {
        let mut writer = Peer::start("storage::busy_writer", folder.path());
        for _ in 0..round {
            check(writer.hear().unwrap()).await;
        }
        let confirmed = writer.hear().unwrap();
        writer.kill();
        check(std::iter::from_fn(|| writer.hear()).last().unwrap_or(confirmed)).await;
    }
}

#[tokio::test]
async fn space_is_reused_after_compaction() {
    let folder = tempdir().unwrap();
    let storage = LocalStorage::open(folder.path()).unwrap();
    let record = Bytes::from(vec![7; 256 << 10]);
    for version in 0..200 {
        let version = storage.append(&log(), Version(version), record.clone()).await.unwrap();
        if version.0 % 4 == 0 {
            storage.compact(&log(), version, record.clone()).await.unwrap();
        }
    }
    let files = fs::read_dir(folder.path()).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 8 << 20, "{bytes} bytes are left of 60 MiB written");
}

#[test]
fn a_newer_schema_is_refused() {
    let folder = tempdir().unwrap();
    drop(LocalStorage::open(folder.path()).unwrap());
    run_sql(folder.path(), "PRAGMA user_version = 2");
    let path = folder.path().join("state.db");
    let message =
        format!("{} has schema 2, and this program reads up to 1; upgrade it", path.display());
    assert_eq!(LocalStorage::open(folder.path()).unwrap_err().to_string(), message);
    assert_eq!(LocalCoordinator::open(folder.path()).unwrap_err().to_string(), message);
}

#[test]
fn a_file_that_is_no_state_is_named_and_left_alone() {
    for text in ["", "not a database, though long enough to hold the header of one\n"] {
        let folder = tempdir().unwrap();
        let path = folder.path().join("state.db");
        fs::write(&path, text.repeat(9)).unwrap();
        let error = LocalStorage::open(folder.path()).unwrap_err();
        assert!(matches!(&error, LocalError::Damaged { path: it, .. } if *it == path), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text.repeat(9));

        let error = LocalStorage::open(&path).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot use {}", path.display())), "{error}");
    }
}

#[tokio::test]
async fn a_missing_record_is_damage() {
    let folder = tempdir().unwrap();
    let storage = LocalStorage::open(folder.path()).unwrap();
    for version in 0..3 {
        storage.append(&log(), Version(version), "record".into()).await.unwrap();
    }
    run_sql(folder.path(), "DELETE FROM entries WHERE version = 2");
    let error = storage.load(&log()).await.unwrap_err();
    assert!(matches!(error, StorageError::Unreadable(_)));
    assert!(describe(&error).ends_with("record 2 of the log `log` is missing"), "{error:?}");
}

#[tokio::test]
async fn a_deleted_database_takes_no_writes_and_does_not_haunt_the_next() {
    let folder = tempdir().unwrap();
    let old = LocalStorage::open(folder.path()).unwrap();
    old.append(&log(), Version(0), "old".into()).await.unwrap();
    fs::remove_file(folder.path().join("state.db")).unwrap();

    let new = LocalStorage::open(folder.path()).unwrap();
    new.append(&log(), Version(0), "new".into()).await.unwrap();
    let refused = old.append(&log(), Version(1), "lost".into()).await;
    assert!(matches!(refused, Err(StorageError::Unreadable(_))), "{refused:?}");
    drop(old);
    let reopened = LocalStorage::open(folder.path()).unwrap();
    assert_eq!(reopened.load(&log()).await.unwrap().records, ["new"]);
}
