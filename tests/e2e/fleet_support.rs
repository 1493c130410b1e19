//! What the fleet's suites share: a priced cluster, and tasks that run until they are let go.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::project::{Project, wait_until};

/// Notes its start, and runs until the file `go` exists.
pub(crate) const HELD: &str =
    "echo $NEAP_STAGE$NEAP_INDEX >> ran; until [ -e go ]; do sleep 0.1; done";

/// Two pools, where the cheapest fleet for [`MIXED_JOB`] takes each of the three types.
pub(crate) const MIXED_CLUSTER: &str = r#"
[[pool]]
name = "cpu"
provider = "local"
max = 10
idle = "1m"
types = [
  { name = "small", resources = { cpu = 1, memory = "2GiB" }, price = 0.10 },
  { name = "large", resources = { cpu = 4, memory = "16GiB" }, price = 0.25 },
]

[[pool]]
name = "gpu"
max = 2
idle = "1m"
types = [{ name = "card", resources = { cpu = 2, memory = "8GiB", gpu = 1 }, price = 1.0 }]
"#;

/// Its stages run `task.sh`.
pub(crate) const MIXED_JOB: &str = r#"
[[stage]]
name = "crunch"
count = 6
command = ["sh", "task.sh"]

[[stage]]
name = "train"
command = ["sh", "task.sh"]
resources = { cpu = 1, gpu = 1 }

[[stage]]
name = "report"
after = ["crunch", "train"]
command = ["true"]
"#;

pub(crate) fn mixed_project() -> Project {
    let project = Project::new();
    project.write("c.toml", MIXED_CLUSTER);
    project.write("job.toml", MIXED_JOB);
    project.write("task.sh", HELD);
    project
}

/// A project whose `c.toml` has `top`, and the pool `cpu` of one 1-CPU type, with `keys`.
pub(crate) fn priced_project(top: &str, keys: &str, price: f64) -> Project {
    let project = Project::new();
    let types = format!(r#"[{{ name = "one", resources = {{ cpu = 1 }}, price = {price} }}]"#);
    project.write("c.toml", format!("{top}\n[[pool]]\nname = \"cpu\"\n{keys}\ntypes = {types}\n"));
    project
}

pub(crate) fn fleet(project: &Project) -> Value {
    project.neap("fleet list --json --config c.toml", "").ok().json()
}

pub(crate) fn list<'a>(document: &'a Value, key: &str) -> &'a [Value] {
    document[key].as_array().unwrap()
}

pub(crate) fn number(document: &Value, key: &str) -> f64 {
    document[key].as_f64().unwrap()
}

/// How many machines of each type a plan's launches, or a listing's machines, come to.
pub(crate) fn by_type(entries: &[Value]) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for entry in entries {
        let count = entry["count"].as_u64().unwrap_or(1);
        *counts.entry(entry["type"].as_str().unwrap()).or_default() += count;
    }
    counts
}

#[track_caller]
pub(crate) fn wait_for_starts(project: &Project, count: usize) {
    wait_until(&format!("{count} tasks have started"), || project.lines("ran").len() >= count);
}
