//! Starting a stage's command, and ending it with all that it started.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
};

use neap_protocol::StageContext;
use neap_scheduler::AttemptId;
use rustix::{
    fs::{OFlags, fcntl_setfl},
    io::retry_on_intr,
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid},
};

use super::{
    GPU_VARIABLE,
    lifeline::Lifeline,
    program::{explain, find_program},
};
use crate::process_tree;

/// Starts the attempts of one stage.
pub(super) struct Launcher<'a> {
    context: Arc<StageContext>,
    lifeline: &'a Lifeline,
    gpus: Option<String>,
    /// Built once the program has been found.
    command: Option<Command>,
}

/// A running command. Dropping it ends it, and whatever it started.
pub(super) struct Process<'a> {
    child: Child,
    lifeline: &'a Lifeline,
    is_reaped: bool,
}

impl<'a> Launcher<'a> {
    pub(super) fn new(context: Arc<StageContext>, lifeline: &'a Lifeline) -> Self {
        Self { context, lifeline, gpus: None, command: None }
    }

    pub(super) fn set_gpus(&mut self, gpus: Option<&str>) {
        self.gpus = gpus.map(String::from);
    }

    /// Both of its outputs are its log.
    pub(super) fn spawn_plain(
        &mut self,
        id: AttemptId,
        scratch: &Path,
    ) -> Result<Process<'a>, String> {
        self.spawn(id, |command| command.env("NEAP_OUTPUT", scratch).spawn())
    }

    pub(super) fn spawn_piped(
        &mut self,
        id: AttemptId,
        input: PipeReader,
        output: PipeWriter,
    ) -> Result<Process<'a>, String> {
        self.spawn(id, |command| {
            let spawned = command.stdin(input).stdout(output).spawn();
            // This closes the slot's copies of the command's ends.
            command.stdin(Stdio::inherit()).stdout(Stdio::inherit());
            spawned
        })
    }

    fn spawn(
        &mut self,
        id: AttemptId,
        spawn: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> Result<Process<'a>, String> {
        let command = match &mut self.command {
            Some(command) => command,
            None => self.command.insert(build(&self.context)?),
        };
        command
            .envs(self.gpus.as_ref().map(|gpus| (GPU_VARIABLE, gpus)))
            .env("NEAP_JOB", id.task.stage.job.to_string())
            .env("NEAP_INDEX", id.task.index.to_string())
            .env("NEAP_ATTEMPT", id.number.to_string());
        // Commands share the log's pipe, and some leave it non-blocking.
        let _ = fcntl_setfl(io::stderr(), OFlags::empty());
        let mut group = self.lifeline.hold();
        let child = spawn(command).map_err(|error| {
            explain(Path::new(command.get_program()), Path::new(&self.context.folder), &error)
        })?;
        *group = Some(Pid::from_child(&child));
        Ok(Process { child, lifeline: self.lifeline, is_reaped: false })
    }
}

fn build(context: &StageContext) -> Result<Command, String> {
    let words = context.action.command().unwrap_or_default();
    let (name, args) = words.split_first().ok_or("the command has no words")?;
    let (environment, folder) =
        (context.environment.clone().unwrap_or_default(), Path::new(&context.folder));
    // With a full path the standard library can spawn without forking.
    let mut command = Command::new(find_program(name, environment.get("PATH"), folder)?);
    command.arg0(name).args(args).current_dir(folder).process_group(0);
    command.env_clear().envs(environment.0.iter().cloned()).env("NEAP_STAGE", &context.name);
    Ok(command)
}

impl Process<'_> {
    /// Waits for the command, and ends what it left behind.
    pub(super) fn finish(mut self) -> Result<(), String> {
        let status = self.child.wait();
        self.is_reaped = true;
        match status {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(format!("the command {}", describe_exit(status))),
            Err(error) => Err(format!("the command was lost: {error}")),
        }
    }

    /// Lets another thread wait for the command without reaping it.
    pub(super) fn exit_watcher(&self) -> impl FnOnce() + Send + 'static {
        let (pid, options) =
            (Pid::from_child(&self.child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        move || _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options))
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // Once the command is reaped its id may be reused, so that is risked only where nothing
        // better exists.
        let may_kill = !self.is_reaped || cfg!(not(target_os = "linux"));
        if let Some(group) = self.lifeline.hold().take().filter(|_| may_kill) {
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        process_tree::end_children();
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
