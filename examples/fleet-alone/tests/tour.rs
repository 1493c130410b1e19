//! Runs the example as a user would.

use std::{collections::BTreeSet, fs, process::Command};

#[test]
fn machines_come_and_go_and_nothing_is_left() {
    let temporary = tempfile::tempdir().unwrap();
    let mut example = Command::new(env!("CARGO_BIN_EXE_fleet-alone"));
    let output = example.env("TMPDIR", temporary.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let printed = String::from_utf8(output.stdout).unwrap();
    let story: Vec<_> =
        printed.lines().map(|it| it.split(" local-").next().unwrap().trim()).collect();
    assert_eq!(
        story.join("; "),
        "the first candidate leads in term 1, with a target of 3; +; +; +; a machine dies; -; +; \
         the second candidate leads in term 2; the target drops to 1; -; -; the fleet ends; -"
    );
    let machines =
        |sign| printed.lines().filter_map(|it| it.strip_prefix(sign)).collect::<BTreeSet<_>>();
    assert_eq!(machines("  + "), machines("  - "));

    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    // Each worker has the folder among its arguments.
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        assert!(!line.contains(temporary.path().to_str().unwrap()), "{line} still runs");
    }
}
