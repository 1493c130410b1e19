//! `neap plan`, and a run that is held against it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    fleet_support::*,
    project::{Project, checkout},
    tables::project_with_input,
};

const PLAN: &str = "plan job.toml --config c.toml --json";

fn tasks_held(plan: &Value, stage: &str) -> u64 {
    let held =
        |it: &Value| it["count"].as_u64().unwrap() * it["tasks"][stage].as_u64().unwrap_or(0);
    list(plan, "launch").iter().map(held).sum()
}

#[test]
fn a_run_launches_what_the_plan_said_and_returns_to_zero() {
    let project = mixed_project();
    let plan = project.neap(PLAN, "").ok().json();
    let planned = by_type(list(&plan, "launch"));
    assert_eq!(planned, BTreeMap::from([("card", 1), ("large", 1), ("small", 1)]));
    assert_eq!((&plan["price_per_hour"], &plan["later"]), (&json!(1.35), &json!(["report"])));
    assert_eq!(["crunch", "train", "report"].map(|stage| tasks_held(&plan, stage)), [6, 1, 0]);
    assert_eq!(project.visible("."), ["c.toml", "job.toml", "task.sh"]);

    let running = project.start("run job.toml --config c.toml --json", "");
    wait_for_starts(&project, 7);
    let during = fleet(&project);
    assert_eq!(by_type(list(&during, "machines")), planned);
    assert_eq!((&during["price_per_hour"], &during["controller"]), (&json!(1.35), &json!(true)));
    project.write("go", "");
    let job = running.wait().ends(0, "estimated from the machines' prices").json();

    let after = fleet(&project);
    assert_eq!((list(&after, "machines").len(), by_type(list(&after, "ended"))), (0, planned));
    assert!(number(&job, "spent") > 0.0);
    assert!((number(&job, "spent") - number(&after, "spent")).abs() < 1e-7, "{job} {after}");
    assert_eq!(project.neap("status 1 --json", "").ok().json()["spent"], job["spent"]);
    project.assert_nothing_runs();
}

#[test]
fn demand_that_is_not_met_has_its_reason_and_the_status_that_a_run_would_have() {
    // With the reserve of half a minute, a machine at 120 an hour needs a little over 1.
    for (keys, flags, code, held, reason) in [
        ("max = 2", "", 0, 2, "over a limit"),
        ("max = 9\nmax_price_per_hour = 400", "", 0, 3, "over a limit"),
        ("max = 9", "--budget 2.9", 0, 2, "over budget"),
        ("max = 9", "--budget 0.5", 1, 0, "over budget"),
        ("max = 0", "", 2, 0, "over a limit"),
        ("max = 9", "--resources gpu=1", 2, 0, "fits no type"),
    ] {
        let project = priced_project("", keys, 120.0);
        project.write("job.toml", "[[stage]]\nname = \"s\"\ncount = 5\ncommand = [\"true\"]");
        let plan = project.neap(&format!("{PLAN} {flags}"), "").ends(code, "").json();
        assert_eq!(tasks_held(&plan, "s"), held, "{keys} {flags}");
        assert_eq!(plan["unmet"], json!([{ "stage": "s", "count": 5 - held, "reason": reason }]));
        let text = project.neap(&format!("plan job.toml --config c.toml {flags}"), "");
        assert!(text.text().contains(&format!("tasks of `s`: {reason}")), "{}", text.text());
    }
}

#[test]
fn a_pools_minimum_is_planned_for() {
    let project = priced_project("", "min = 3\nmax = 5", 0.5);
    project.write("job.toml", "[[stage]]\nname = \"s\"\ncommand = [\"true\"]");
    let plan = project.neap(PLAN, "").ok().json();
    assert_eq!((tasks_held(&plan, "s"), number(&plan, "price_per_hour")), (1, 1.5));
}

#[test]
fn an_input_is_cut_into_shards_and_no_output_is_made() {
    let project = project_with_input();
    project.write("c.toml", MIXED_CLUSTER);
    let keys = "name = \"s\"\ninput = \"in\"\noutput = \"out\"\nshards = 4\ncommand = [\"cat\"]";
    project.write("job.toml", format!("[[stage]]\n{keys}"));
    assert_eq!(project.neap(PLAN, "").ok().json()["launch"][0]["tasks"], json!({ "s": 4 }));
    assert_eq!(project.visible("."), ["c.toml", "in", "job.toml"]);
}

#[test]
fn only_what_is_left_of_an_unfinished_job_is_planned_for() {
    let project = mixed_project();
    project.write("task.sh", "test $NEAP_STAGE = train");
    project.write("job.toml", MIXED_JOB.replace("count = 6", "count = 6\nafter = [\"train\"]"));
    project.neap("run job.toml --config c.toml --retries 0", "").ends(1, "failed");
    let plan = project.neap(PLAN, "").ok().json();
    assert_eq!(["crunch", "train"].map(|stage| tasks_held(&plan, stage)), [6, 0]);
    assert_eq!(plan["resumes"], "1");
}

#[test]
fn the_example_has_a_whole_plan() {
    let project = Project::new();
    for (name, copy) in [("cluster.toml", "c.toml"), ("job.toml", "job.toml")] {
        project.write(copy, std::fs::read(checkout().join("examples/cluster").join(name)).unwrap());
    }
    let plan = project.neap(PLAN, "").ok().json();
    assert_eq!((by_type(list(&plan, "launch")).len(), &plan["unmet"]), (3, &json!([])));
}
