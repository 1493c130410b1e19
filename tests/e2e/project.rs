//! A scratch folder to give commands in, and the processes that they start.

use std::{
    fs::{self, File},
    iter,
    net::{Ipv4Addr, TcpListener},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub(crate) const NEAP: &str = env!("CARGO_BIN_EXE_neap-under-test");
/// Everything that a project starts inherits this, which tells its processes from all others.
const MARK: &str = "NEAP_TEST_PROJECT";
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// The checkout. Cargo names it at run time, as one target folder may serve several checkouts.
pub(crate) fn checkout() -> PathBuf {
    Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..")
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn signal(pid: Pid, signal: Signal) {
    let _ = kill_process(pid, signal);
}

/// One that was free a moment ago, and below those that the system hands out by itself.
pub(crate) fn free_port() -> u16 {
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    iter::repeat_with(|| fastrand::u16(10_000..32_000)).find(is_free).unwrap()
}

pub(crate) struct Project {
    folder: PathBuf,
    _guard: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let guard = tempfile::Builder::new().prefix("neap é [1] ").tempdir().unwrap();
        Self { folder: guard.path().canonicalize().unwrap(), _guard: guard }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The lines of a file that tasks append to, sorted.
    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.read(name).lines().map(String::from).collect();
        lines.sort();
        lines
    }

    /// What a reader sees in an output folder, the manifest included.
    pub(crate) fn visible(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name != "_neap").collect();
        names.sort();
        names
    }

    /// Starts `neap WORDS`, and with a script, `neap WORDS -- sh -c SCRIPT`.
    pub(crate) fn start(&self, words: &str, script: &str) -> Running {
        self.start_with_env(words, script, &[])
    }

    pub(crate) fn start_with_env(
        &self,
        words: &str,
        script: &str,
        env: &[(&str, &str)],
    ) -> Running {
        self.start_as(Command::new(NEAP), words, script, env)
    }

    /// `command` ends in [`NEAP`], and may wrap it.
    pub(crate) fn start_as(
        &self,
        mut command: Command,
        words: &str,
        script: &str,
        env: &[(&str, &str)],
    ) -> Running {
        command.args(words.split_whitespace());
        if !script.is_empty() {
            command.args(["--", "sh", "-c", script]);
        }
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = (command.current_dir(&self.folder).stdin(Stdio::null()))
            .envs([(MARK, self.folder.as_path()), ("NEAP", Path::new(NEAP))])
            .env_remove("NEAP_STATE")
            .env_remove("NEAP_CONFIG")
            .env_remove("NEAP_JOIN")
            .env_remove("NEAP_LISTEN")
            .envs(env.iter().copied())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap())
            .spawn()
            .unwrap();
        Running { child, stdout, stderr }
    }

    pub(crate) fn neap(&self, words: &str, script: &str) -> Finished {
        self.start(words, script).wait()
    }

    /// The live processes whose first argument starts with `role`.
    pub(crate) fn processes(&self, role: &str) -> Vec<Pid> {
        let mark = format!("{MARK}={}", self.folder.display());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ours = entries.filter_map(|entry| {
            let read = |name| fs::read(entry.path().join(name)).ok();
            let (environment, line) = (read("environ")?, read("cmdline")?);
            environment.split(|&byte| byte == 0).find(|&it| it == mark.as_bytes())?;
            let first = line.split(|&byte| byte == 0).nth(1).unwrap_or_default();
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            first.starts_with(role.as_bytes()).then_some(pid)
        });
        ours.collect()
    }

    #[track_caller]
    pub(crate) fn assert_nothing_runs(&self) {
        assert_eq!(self.processes(""), [], "processes were left behind");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.processes("").into_iter().for_each(|pid| signal(pid, Signal::KILL));
    }
}

pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn signal(&mut self, sent: Signal) {
        if self.is_running() {
            signal(Pid::from_child(&self.child), sent);
        }
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub(crate) fn wait(mut self) -> Finished {
        wait_until("the command exits", || !self.is_running());
        let status = self.child.wait().unwrap();
        let code = status.code().or(status.signal().map(|number| -number)).unwrap();
        Finished { code, stdout: fs::read(&self.stdout).unwrap(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("process {} has said:\n{}", self.child.id(), self.stderr());
        }
    }
}

pub(crate) struct Finished {
    /// The exit status, or minus the signal.
    pub(crate) code: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.ends(0, "")
    }

    #[track_caller]
    pub(crate) fn ends(self, code: i32, saying: &str) -> Self {
        let Self { stderr, .. } = &self;
        assert!(self.code == code && stderr.contains(saying), "status {}:\n{stderr}", self.code);
        self
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}
