//! What the file lock promises beyond the conformance suite.

use std::{fs, path::Path};

use neap_coordination::{Coordinator, Leader};
use neap_local::LocalCoordinator;
use neap_types::{ClusterName, Term, describe};
use tempfile::tempdir;

use crate::support::{Peer, eventually, role_folder, say, wait_for_release, within};

fn cluster() -> ClusterName {
    "cluster".into()
}

#[tokio::test]
#[ignore = "a role that another test starts"]
async fn candidate() {
    let Some(folder) = role_folder() else { return };
    let coordinator = LocalCoordinator::open(&folder).unwrap();
    let leadership = coordinator.campaign(&cluster(), "peer").await.unwrap();
    say(leadership.term());
    wait_for_release();
}

#[tokio::test]
async fn a_killed_leader_is_gone_at_once_and_is_succeeded() {
    let folder = tempdir().unwrap();
    let mut peer = Peer::start("coordinator::candidate", folder.path());
    assert_eq!(peer.hear().unwrap(), "1");
    let coordinator = LocalCoordinator::open(folder.path()).unwrap();
    assert_eq!(coordinator.leader(&cluster()).await.unwrap(), Some(Leader::new("peer", Term(1))));

    peer.kill();
    assert_eq!(coordinator.leader(&cluster()).await.unwrap(), None);
    let _leadership = within(coordinator.campaign(&cluster(), "heir")).await.unwrap();
    assert_eq!(coordinator.leader(&cluster()).await.unwrap(), Some(Leader::new("heir", Term(2))));
}

#[tokio::test]
async fn a_winner_that_has_not_announced_itself_does_not_revive_the_last_address() {
    let (folder, cluster) = (tempdir().unwrap(), cluster());
    let coordinator = LocalCoordinator::open(folder.path()).unwrap();
    coordinator.campaign(&cluster, "old").await.unwrap().resign().await;

    // The winner gets the seat, and then waits to write its term.
    let blocker = rusqlite::Connection::open(folder.path().join("state.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (leadership, ()) = tokio::join!(biased; coordinator.campaign(&cluster, "new"), async {
        assert_eq!(coordinator.leader(&cluster).await.unwrap(), None);
        drop(blocker);
    });
    assert_eq!(leadership.unwrap().term(), Term(2));
}

#[tokio::test]
async fn a_leader_has_lost_once_any_of_its_files_is_deleted_or_replaced() {
    let delete: fn(&Path) = |path| fs::remove_file(path).unwrap();
    let replace: fn(&Path) = |path| {
        fs::write(path.with_extension("other"), "").unwrap();
        fs::rename(path.with_extension("other"), path).unwrap();
    };
    for harm in [delete, replace] {
        for extension in ["db", "seat", "leader"] {
            let folder = tempdir().unwrap();
            let coordinator = LocalCoordinator::open(folder.path()).unwrap();
            let leadership = coordinator.campaign(&cluster(), "address").await.unwrap();
            let folders = [folder.path().to_owned(), folder.path().join("elections")];
            let files = folders.into_iter().flat_map(|it| fs::read_dir(it).unwrap());
            let mut paths = files.map(|file| file.unwrap().path());
            harm(&paths.find(|path| path.extension().is_some_and(|it| it == extension)).unwrap());
            within(leadership.lost()).await;
        }
    }
}

#[tokio::test]
async fn a_deleted_state_ends_its_elections_and_a_new_one_starts_afresh() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("state");
    let old = LocalCoordinator::open(&folder).unwrap();
    let leadership = old.campaign(&cluster(), "old").await.unwrap();
    fs::remove_dir_all(&folder).unwrap();
    within(leadership.lost()).await;
    let error = old.campaign(&cluster(), "old").await.unwrap_err();
    assert!(describe(&error).contains("was deleted or replaced"), "{error:?}");
    assert!(!folder.exists());

    let _peer = Peer::start("coordinator::candidate", &folder);
    let leader = eventually(async || old.leader(&cluster()).await.unwrap()).await;
    assert_eq!(leader, Leader::new("peer", Term(1)));
}
