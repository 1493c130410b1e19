//! Runs the example as a user would, beside a controller.

use std::{
    path::Path,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};

/// Ends the controller and its workers, even if the test fails.
struct Controller(Child);

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_remove("NEAP_STATE").env_remove("NEAP_CONFIG");
    command
}

#[test]
fn the_job_runs_once_however_often_the_program_does() {
    let folder = tempfile::tempdir().unwrap();
    let mut neap = command(env!("CARGO_BIN_EXE_example-neap"), folder.path());
    let _controller = Controller(neap.arg("controller").spawn().unwrap());
    for _ in 0..2 {
        let mut example = command(env!("CARGO_BIN_EXE_typed-client"), folder.path());
        let output = example.arg("10").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(str::from_utf8(&output.stdout), Ok("job 1 ran 11 tasks\nthe sum is 285\n"));
    }
}
