//! The main job on real data, with pyarrow as the judge.

use std::process::Command;

use rustix::process::Signal;

use crate::project::{Project, checkout, signal, wait_until};

const JUDGE: &str = r#"
import sys
import pyarrow.compute as pc, pyarrow.parquet as pq
flights, out = pq.read_table("flights"), pq.read_table("out")
assert out.column_names == flights.column_names + sys.argv[1:], out.column_names
assert out.num_rows == 336_776 and pc.sum(out["distance"]).as_py() == 350_217_607
assert out.select(flights.column_names).equals(flights)
"#;

fn project_with_flights() -> Project {
    let project = Project::new();
    for (name, target) in [
        ("flights", "../shared/data/flights"),
        ("add_speed.py", "examples/add-column/add_speed.py"),
    ] {
        let target = checkout().join(target).canonicalize().expect(target);
        std::os::unix::fs::symlink(target, project.path(name)).unwrap();
    }
    project
}

fn judge(project: &Project, added: &[&str]) {
    let mut python = Command::new("python3");
    assert!(
        python
            .current_dir(project.path(""))
            .args(["-c", JUDGE])
            .args(added)
            .status()
            .unwrap()
            .success()
    );
    project.assert_nothing_runs();
}

#[test]
#[ignore = "needs ../shared and pyarrow"]
fn cat_keeps_every_row_and_type() {
    let project = project_with_flights();
    project.neap("map flights --out out --format csv -- cat", "").ok();
    judge(&project, &[]);
}

#[test]
#[ignore = "needs ../shared and pyarrow"]
fn a_pyarrow_script_adds_a_column_through_kills() {
    let project = project_with_flights();
    let words = "map flights --out out --shards 12 --workers 2 -- python3 add_speed.py";
    let mut first = project.start(words, "");
    wait_until("a part is visible", || !project.visible("out").is_empty());
    signal(project.processes("worker")[0], Signal::KILL);
    wait_until("more parts are visible", || project.visible("out").len() > 2);
    first.signal(Signal::KILL);
    first.wait();
    project.neap(words, "").ends(0, "resumed");
    judge(&project, &["speed"]);
}
