//! An instance's processes and its disk, which is a scratch folder. The main type is [`Host`].

use std::{
    fs::{self, File},
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{account::Instance, metadata::Metadata};

/// Everything that a host starts inherits this, which tells its processes from all others.
const MARK: &str = "NEAP_TEST_HOST";
/// Each has a stand-in that comes first on `PATH`, so that no script reaches the real one.
const POWER_COMMANDS: [&str; 5] = ["shutdown", "poweroff", "halt", "reboot", "systemctl"];
const POWER_STAND_IN: &str = "#!/bin/sh\n: > \"${0%/*}/../wants-shutdown\"\n";

/// One run of some user data, whose processes see the instance's id in `$INSTANCE`. Dropping it ends
/// them.
#[derive(Debug)]
pub struct Host {
    id: String,
    folder: TempDir,
    metadata: Metadata,
    script: Option<Child>,
}

impl Host {
    /// Runs the user data if it is a script, as cloud-init does.
    pub(super) fn boot(instance: &Instance, env: &[(&str, String)]) -> Self {
        let folder = TempDir::new().expect("cannot make a folder for an instance");
        let metadata = Metadata::start(instance.clone());
        let mut host = Self { id: instance.id.clone(), folder, metadata, script: None };
        host.script = host.run(&instance.user_data(), env).expect("cannot boot an instance");
        host
    }

    fn run(&self, user_data: &str, env: &[(&str, String)]) -> io::Result<Option<Child>> {
        let first_line = user_data.lines().next().unwrap_or_default();
        let mut interpreter = first_line.strip_prefix("#!").unwrap_or_default().split_whitespace();
        let Some(program) = interpreter.next() else { return Ok(None) };
        let [bin, home, script, console] =
            ["bin", "home", "cloud/instance/scripts/part-001", "console"]
                .map(|name| self.folder.path().join(name));
        fs::create_dir(&home)?;
        install_stand_ins(&bin)?;
        for folder in ["cloud/instance/scripts", "cloud/data"] {
            fs::create_dir_all(self.folder.path().join(folder))?;
        }
        fs::write(self.folder.path().join("cloud/data/instance-id"), format!("{}\n", self.id))?;
        fs::write(&script, user_data)?;
        let console = File::create(console)?;
        let mut command = Command::new(program);
        command.args(interpreter).arg(script).current_dir(&home).process_group(0);
        command.env_clear().envs(env.iter().cloned());
        command.env(MARK, self.folder.path()).env("INSTANCE", &self.id);
        command.env("HOME", &home).env("TMPDIR", self.folder.path());
        command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display()));
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.metadata.url());
        command.env_remove("AWS_EC2_METADATA_DISABLED");
        command.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console).spawn().map(Some)
    }

    /// Ends its processes, and runs what cloud-init runs at every boot.
    pub fn reboot(&self) {
        stop_and_kill(&self.processes());
        let path = format!("{}/bin:/usr/bin:/bin", self.folder.path().display());
        let scripts = fs::read_dir(self.folder.path().join("cloud/scripts/per-boot"));
        for script in scripts.into_iter().flatten().flatten() {
            let ran = Command::new(script.path()).env_clear().env("PATH", &path).status();
            assert!(ran.is_ok_and(|it| it.success()), "a script of the boot has failed");
        }
    }

    /// Whether it has run `shutdown`.
    pub fn wants_shutdown(&self) -> bool {
        self.folder.path().join("wants-shutdown").exists()
    }

    pub(super) fn power_off(&mut self) {
        let Some(mut script) = self.script.take() else { return };
        loop {
            let processes = self.processes();
            stop_and_kill(&processes);
            if processes.is_empty() && !matches!(script.try_wait(), Ok(None)) {
                return;
            }
            // A process in the middle of `exec` shows no environment.
            let _ = script.kill();
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub(super) fn metadata_url(&self) -> String {
        self.metadata.url()
    }

    pub(super) fn give_spot_notice(&self) {
        self.metadata.give_spot_notice();
    }

    pub(super) fn console(&self) -> String {
        fs::read_to_string(self.folder.path().join("console")).unwrap_or_default()
    }

    /// What Neap's boot script and the program that it started have said.
    pub fn boot_log(&self) -> String {
        let bytes = fs::read(self.folder.path().join("home/neap/boot.log"));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    fn processes(&self) -> Vec<Pid> {
        let mark = format!("{MARK}={}", self.folder.path().display());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ours = entries.filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let environment = fs::read(entry.path().join("environ")).ok()?;
            environment.split(|&byte| byte == 0).any(|it| it == mark.as_bytes()).then_some(pid)
        });
        ours.collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.power_off();
    }
}

/// Stops all before it kills any, so that none sees another die.
fn stop_and_kill(processes: &[Pid]) {
    for signal in [Signal::STOP, Signal::KILL] {
        for &pid in processes {
            let _ = kill_process(pid, signal);
        }
    }
}

fn install_stand_ins(bin: &Path) -> io::Result<()> {
    fs::create_dir(bin)?;
    POWER_COMMANDS.into_iter().try_for_each(|name| {
        fs::write(bin.join(name), POWER_STAND_IN)?;
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755))
    })
}
