//! What the suites about services share: controllers, workers started by hand, and submitted jobs.

use std::{fs, path::Path};

use rustix::process::Signal;
use serde_json::Value;

use crate::project::{Finished, Project, Running, wait_until};

/// Notes its start with its attempt, and runs until the file `go` exists.
pub(crate) const NOTED: &str =
    "echo $NEAP_INDEX.$NEAP_ATTEMPT >> ran; until [ -e go ]; do sleep 0.05; done";

impl Project {
    /// A project whose `c.toml` has no pool, and gives a silent worker up soon.
    pub(crate) fn by_hand() -> Self {
        let project = Self::new();
        project.write("c.toml", "worker_silence = \"2s\"");
        project
    }

    /// Starts a controller, and waits until it leads.
    #[track_caller]
    pub(crate) fn leader(&self, flags: &str) -> Running {
        let controller = self.start(&format!("controller {flags}"), "");
        controller.says("leading at");
        controller
    }

    #[track_caller]
    pub(crate) fn standby(&self, flags: &str) -> Running {
        let controller = self.start(&format!("controller {flags}"), "");
        controller.says("standing by");
        controller
    }

    /// Starts a worker with one CPU, whose tasks see `name` in `$WORKER`.
    pub(crate) fn hand_worker(&self, name: &str) -> Running {
        self.start_with_env("worker --resources cpu=1", "", &[("WORKER", name)])
    }

    /// Gives the job's number.
    #[track_caller]
    pub(crate) fn submit(&self, flags: &str, script: &str) -> String {
        self.neap(&format!("submit {flags}"), script).ok().text().trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn status(&self, job: &str) -> Value {
        self.neap(&format!("status {job} --json"), "").ok().json()
    }

    #[track_caller]
    pub(crate) fn workers(&self) -> Vec<Value> {
        let fleet = self.neap("fleet list --json", "").ok().json();
        fleet["workers"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn await_starts(&self, count: usize) {
        wait_until(&format!("{count} tasks have started"), || self.lines("ran").len() >= count);
    }

    #[track_caller]
    pub(crate) fn await_reason(&self, job: &str, saying: &str) {
        let why = || self.neap(&format!("why {job}"), "").ok();
        wait_until(&format!("`why` says {saying:?}"), || why().text().contains(saying));
    }

    /// Ends the services, which must all exit with 0 and leave no process.
    #[track_caller]
    pub(crate) fn stop_all(&self, services: impl IntoIterator<Item = Running>) {
        services.into_iter().for_each(|service| drop(service.stop().ok()));
        self.assert_nothing_runs();
    }

    /// Whether any file of the state holds these bytes.
    pub(crate) fn state_holds(&self, text: &str) -> bool {
        fn holds(path: &Path, text: &[u8]) -> bool {
            match fs::read_dir(path) {
                Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
                Err(_) if !path.is_file() => false,
                Err(_) => {
                    fs::read(path).is_ok_and(|it| it.windows(text.len()).any(|it| it == text))
                }
            }
        }
        holds(&self.path(".neap"), text.as_bytes())
    }
}

impl Running {
    /// Waits until it has said this on standard error.
    #[track_caller]
    pub(crate) fn says(&self, saying: &str) {
        wait_until(&format!("the command says {saying:?}"), || self.stderr().contains(saying));
    }

    pub(crate) fn stop(mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub(crate) fn crash(mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// Where a controller last said that it leads.
    pub(crate) fn address(&self) -> String {
        let said = self.stderr();
        said.rsplit("leading at http://").next().unwrap().split(' ').next().unwrap().to_owned()
    }
}
