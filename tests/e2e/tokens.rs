//! Every call needs the right token, and no secret is left lying about.

use std::{fs, os::unix::fs::PermissionsExt, sync::Arc};

use futures::{StreamExt, stream};
use neap::local::LocalCoordinator;
use neap_protocol::{CallError, Credentials, Discovery, Locator, Token};

use crate::project::{Project, wait_until};

fn credentials(project: &Project) -> Credentials {
    serde_json::from_str(&project.read(".neap/credentials.json")).unwrap()
}

#[tokio::test]
async fn each_token_opens_only_its_own_calls() {
    let project = Project::new();
    let running = project.start("run", "touch up; until [ -e go ]; do sleep 0.05; done");
    wait_until("the task runs", || project.path("up").exists());
    let coordinator = Arc::new(LocalCoordinator::open(&project.path(".neap")).unwrap());
    let may_call = async |token: Token| {
        let discovery = Discovery::new(coordinator.clone(), "default".into(), token);
        let api = discovery.locate().await.unwrap().unwrap();
        let calls =
            [api.status(None).await.map(drop), api.work(stream::empty().boxed()).await.map(drop)];
        calls.map(|call| match call {
            Err(CallError::Refused(reason)) if reason.contains("token") => false,
            other => other.map(|()| true).unwrap(),
        })
    };
    let Credentials { client, worker } = credentials(&project);
    assert_eq!(may_call(client).await, [true, false]);
    assert_eq!(may_call(worker).await, [false, true]);
    assert_eq!(may_call(Credentials::generate().unwrap().client).await, [false, false]);
    project.write("go", "");
    running.wait().ok();
}

#[test]
fn tokens_stay_out_of_tasks_and_the_environment_out_of_the_journal() {
    let project = Project::new();
    project.neap("run", "env > seen; ps -eo args >> seen || true").ok();
    let Credentials { client, worker } = credentials(&project);
    for token in [client, worker] {
        let token = serde_json::to_value(token).unwrap();
        assert!(!project.read("seen").contains(token.as_str().unwrap()));
    }
    let mode = fs::metadata(project.path(".neap/credentials.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);

    let variable = "NEAP_TEST_PROJECT";
    assert!(project.read("seen").contains(variable));
    let files = ["state.db", "state.db-wal"].map(|name| fs::read(project.path(".neap").join(name)));
    let stored =
        String::from_utf8_lossy(&files.into_iter().flatten().flatten().collect::<Vec<_>>())
            .into_owned();
    let as_bytes = serde_json::to_string(variable.as_bytes()).unwrap();
    assert!(
        stored.contains("env > seen") && !stored.contains(variable) && !stored.contains(&as_bytes)
    );
}
