//! What the tests share: other processes, and waiting.

use std::{
    env,
    io::{self, BufRead, BufReader, Lines},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use neap_cloud::Offering;
use neap_local::LocalProvider;
use neap_types::{Money, Resources};
use tokio::time::{sleep, timeout};

const FOLDER_VARIABLE: &str = "NEAP_TEST_FOLDER";
const PREFIX: &str = "peer says ";

/// This program as another process, running one ignored test as its role. Dropping it kills it.
pub(crate) struct Peer {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    pub(crate) fn start(role: &str, folder: &Path) -> Self {
        let mut process = Command::new(env::current_exe().unwrap())
            .args([role, "--exact", "--ignored", "--nocapture"])
            .env(FOLDER_VARIABLE, folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, lines }
    }

    /// The next thing that it says, unless it has ended.
    pub(crate) fn hear(&mut self) -> Option<String> {
        self.lines.find_map(|line| Some(line.unwrap().split_once(PREFIX)?.1.to_owned()))
    }

    /// Ends its [`wait_for_release`].
    pub(crate) fn release(&mut self) {
        self.process.stdin = None;
    }

    pub(crate) fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The folder that a role acts on. There is none when every ignored test is run by hand.
pub(crate) fn role_folder() -> Option<PathBuf> {
    env::var_os(FOLDER_VARIABLE).map(PathBuf::from)
}

pub(crate) fn say(text: impl std::fmt::Display) {
    println!("{PREFIX}{text}");
}

pub(crate) fn wait_for_release() {
    io::read_to_string(io::stdin()).unwrap();
}

pub(crate) async fn within<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), work).await.expect("waited a minute in vain")
}

pub(crate) async fn eventually<T>(mut answer: impl AsyncFnMut() -> Option<T>) -> T {
    within(async {
        loop {
            match answer().await {
                Some(answer) => return answer,
                None => sleep(Duration::from_millis(2)).await,
            }
        }
    })
    .await
}

pub(crate) fn offerings() -> Vec<Offering> {
    let offering = |name, cpus| Offering::new("local", name, Resources::cpus(cpus), Money::ZERO);
    vec![offering("small", 1), offering("large", 4)]
}

/// Its machines run `script`, with the folder as `$0`.
pub(crate) fn shell_provider(folder: &Path, script: &str) -> LocalProvider {
    LocalProvider::new(
        folder,
        offerings(),
        "sh".into(),
        vec!["-c".into(), script.into(), folder.into()],
    )
}
