//! Starting a stage's command, and ending it with all that it started.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use neap_cloud::MACHINE_VARIABLE;
use neap_protocol::StageContext;
use neap_scheduler::AttemptId;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use crate::process_tree;

/// Left alone, each of these libraries starts a thread for every core of the machine.
const THREAD_VARIABLES: [&str; 7] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
];

/// What is worked out once for all attempts of a stage.
pub(super) struct Launcher {
    pub(super) context: Arc<StageContext>,
    environment: BTreeMap<OsString, OsString>,
    program: Option<PathBuf>,
}

/// A command's standard streams.
pub(super) struct Streams {
    pub(super) input: Stdio,
    pub(super) output: Stdio,
    pub(super) error: Stdio,
}

impl Launcher {
    pub(super) fn new(context: Arc<StageContext>) -> Self {
        let mut launcher = Self { environment: BTreeMap::new(), program: None, context };
        let threads = OsString::from(launcher.threads().to_string());
        let Self { context, environment, .. } = &mut launcher;
        environment.extend(THREAD_VARIABLES.map(|name| (name.into(), threads.clone())));
        environment.extend(context.environment.iter().flat_map(|it| it.0.iter().cloned()));
        environment.remove(OsStr::new("NEAP_OUTPUT"));
        environment.insert("PWD".into(), context.folder.clone().into());
        environment.insert("NEAP_STAGE".into(), context.name.clone().into());
        // The provider finds what a dead machine left behind by this.
        environment.extend(env::var_os(MACHINE_VARIABLE).map(|id| (MACHINE_VARIABLE.into(), id)));
        launcher.program = launcher.find_program().ok();
        launcher
    }

    /// The task's CPUs, rounded up.
    pub(super) fn threads(&self) -> usize {
        self.context.resources.get("cpu").div_ceil(1000).max(1) as usize
    }

    /// With a full path the standard library can spawn without forking.
    fn find_program(&self) -> Result<PathBuf, String> {
        let name =
            self.context.action.command().unwrap_or_default().first().map_or("", String::as_str);
        find_program(
            name,
            self.environment.get(OsStr::new("PATH")),
            Path::new(&self.context.folder),
        )
    }

    pub(super) fn spawn(
        &self,
        attempt: AttemptId,
        output_folder: Option<&Path>,
        streams: Streams,
    ) -> Result<Process, String> {
        let program = self.program.clone().map_or_else(|| self.find_program(), Ok)?;
        let StageContext { action, folder, .. } = &*self.context;
        let command = action.command().unwrap_or_default();
        let spawned = Command::new(&program)
            .arg0(&command[0])
            .args(&command[1..])
            .current_dir(folder)
            .env_clear()
            .envs(&self.environment)
            .envs(output_folder.map(|folder| ("NEAP_OUTPUT", folder)))
            .env("NEAP_JOB", attempt.task.stage.job.to_string())
            .env("NEAP_INDEX", attempt.task.index.to_string())
            .env("NEAP_ATTEMPT", attempt.number.to_string())
            .stdin(streams.input)
            .stdout(streams.output)
            .stderr(streams.error)
            .process_group(0)
            .spawn();
        let child = spawned.map_err(|error| explain(&program, Path::new(folder), &error))?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Process { child, group })
    }
}

/// Finds a program as a shell in `folder` with this `PATH` would, or says why it cannot be run.
pub fn find_program(
    name: &str,
    search_path: Option<&OsString>,
    folder: &Path,
) -> Result<PathBuf, String> {
    let search_path = search_path.map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
    let folders = env::split_paths(search_path).map(|entry| folder.join(entry));
    let found = which::which_in(name, env::join_paths(folders).ok(), folder);
    found.map_err(|_| match (folder.join(name), name.contains('/')) {
        (path, true) if path.is_file() => {
            format!("the command {name:?} is not executable: run `chmod +x` on it")
        }
        (_, true) => format!("the command {name:?} was not found in {}", folder.display()),
        (path, false) if path.is_file() => {
            format!(
                "the command {name:?} was not found on PATH: write \"./{name}\" for the one here"
            )
        }
        (_, false) if name.contains(' ') => format!(
            "the command {name:?} was not found on PATH: give the program and each argument as \
             separate words, or use `sh -c`"
        ),
        (_, false) => {
            format!("the command {name:?} was not found on PATH: install it or give its path")
        }
    })
}

fn explain(program: &Path, folder: &Path, error: &io::Error) -> String {
    let hint = match rustix::io::Errno::from_io_error(error) {
        Some(rustix::io::Errno::NOEXEC) => "; a script needs a first line such as #!/bin/sh",
        Some(rustix::io::Errno::NOENT) if !folder.is_dir() => "; the job's folder is gone",
        Some(rustix::io::Errno::NOENT) if program.is_file() => {
            "; its #! line names a missing interpreter, or ends in a Windows line break"
        }
        _ => "",
    };
    format!("cannot start {}: {error}{hint}", program.display())
}

/// A running command.
pub(super) struct Process {
    child: Child,
    group: Option<Pid>,
}

impl Process {
    /// Waits for the command itself. Safe to cancel.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends the command if it still runs, and whatever it started.
    pub(super) async fn end(&mut self) {
        self.kill_group();
        let _ = self.child.wait().await;
        process_tree::end_children();
    }

    fn kill_group(&mut self) {
        // Once the command is reaped its id may be reused, so that is risked only where nothing
        // better exists.
        let may_kill = self.child.id().is_some() || cfg!(not(target_os = "linux"));
        if let Some(group) = self.group.take().filter(|_| may_kill) {
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_group();
    }
}

/// Completes "the command ...".
pub(crate) fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(number)) => match signal_hook::low_level::signal_name(number) {
            Some(name) => format!("was killed by signal {number} ({name})"),
            None => format!("was killed by signal {number}"),
        },
        (None, None) => format!("ended with {status}"),
    }
}
