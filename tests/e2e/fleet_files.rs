//! Cluster files: their defaults, their mistakes, and commands that disagree on them.

use std::collections::BTreeMap;

use crate::{fleet_support::*, project::Project};

#[test]
fn a_cluster_file_is_refused_with_its_line() {
    let project = Project::new();
    for (keys, saying) in [
        ("maxx = 1", "line 3: unknown key `maxx`: did you mean `max`?"),
        ("min = 5\nmax = 2", "line 3: `min` (5) is above `max` (2)"),
        ("max = -1", "line 3: expected a whole number of machines"),
        ("idle = \"2 parsecs\"", "line 3: this is not a length of time"),
        ("idle = 120", "line 3: this is not a length of time"),
        ("max_price_per_hour = -1", "line 3: -1 is not an amount of money"),
        ("[[pool]]\nname = \"cpu\"", "line 4: the pool name `cpu` is repeated"),
        ("[[pool]]\nname = \"a/b\"", "line 4: \"a/b\" cannot name a pool"),
        ("region = \"x\"\nprovider = \"gce\"", "line 4: there is no provider \"gce\""),
        ("region = \"x\"", "line 3: `region` is a key of EC2 pools"),
        ("[timing]\ntick = \"0s\"", "line 4: this is too short"),
        ("[controller]", "line 3: [controller] needs a `pool` that has provider"),
        ("max_price_per_hour = \"$1\"", "line 3: invalid type: string \"$1\", expected a number"),
        ("types = []", "line 3: a pool needs a type"),
        ("types = [\n{ name = \"a\", price = -0.5 }]", "line 4: -0.5 is not an amount of money"),
        ("types = [\n{ name = \"a\", prize = 1 }]", "line 4: unknown key `prize`: did you mean"),
        ("types = [{ name = \"a\" },\n{ name = \"a\" }]", "line 4: the type name `a` is repeated"),
        ("types = [\n{ name = \"a\", resources = { memory = \"1GiBs\" } }]", "line 4: \"1GiBs\""),
    ] {
        project.write("c.toml", format!("[[pool]]\nname = \"cpu\"\n{keys}\n"));
        project.neap("run --config c.toml -- true", "").ends(2, &format!("c.toml, {saying}"));
    }
    project.write("c.toml", "alone_limit = \"1s\"");
    project.neap("fleet list --config c.toml", "").ends(2, "line 1: workers would leave");
    project.neap("run --config no.toml -- true", "").ends(2, "cannot read the cluster file");
    assert_eq!(project.visible("."), ["c.toml"]);
}

#[test]
fn whatever_is_left_out_has_a_default() {
    let project = Project::new();
    for text in ["[[pool]]", "[[pool]]\ntypes = [{ name = \"a\" }]"] {
        project.write("c.toml", text);
        project.neap("run --config c.toml -- true", "").ok();
        assert_eq!(fleet(&project)["pools"][0]["name"], "local");
    }
    // A file with no pool launches nothing, unless --workers asks for that.
    project.write("c.toml", "");
    assert_eq!(fleet(&project)["pools"], serde_json::json!([]));
    project.neap("run --config c.toml --workers 1 -- true", "").ok();
}

#[test]
fn the_environment_may_name_the_file() {
    let project = mixed_project();
    let script = r#"NEAP_CONFIG=c.toml "$NEAP" plan job.toml --state other --json > plan"#;
    project.neap("run", script).ok();
    assert!(project.read("plan").contains("\"card\""));
}

#[test]
fn a_task_that_no_pool_could_hold_is_refused_with_the_largest_size() {
    let project = mixed_project();
    let words = "run --config c.toml --resources cpu=8 -- true";
    project.neap(words, "").ends(2, "the largest worker on offer has cpu=4,memory=16GiB");
    for (keys, saying) in [("max = 0", "max is 0"), ("max_price_per_hour = 1", "it costs 2.00")] {
        priced_project("", keys, 2.0).neap("run --config c.toml -- true", "").ends(2, saying);
    }
}

#[test]
fn workers_bounds_one_pool_of_several() {
    let project = mixed_project();
    let planned = project.neap("plan job.toml --config c.toml --workers 1 --json", "");
    let plan = planned.ends(0, "--workers bounds the pool `cpu`").json();
    assert_eq!(by_type(list(&plan, "launch")), BTreeMap::from([("card", 2), ("large", 1)]));
}

#[test]
fn a_command_is_told_when_the_controller_has_another_cluster() {
    let project = priced_project("", "max = 2", 1.0);
    project.write("same.toml", format!("# A copy\n{}", project.read("c.toml")));
    project.write("other.toml", project.read("c.toml").replace("max = 2", "max = 7"));
    let host = project.start("run --config c.toml", HELD);
    wait_for_starts(&project, 1);

    let told = "pool `cpu`: 0..2 machines there, 0..7 machines here";
    project.neap("run --config other.toml -- true", "").ends(0, told);
    project.neap("fleet list --config other.toml", "").ends(0, told);
    project.neap("run -- true", "").ends(0, "another cluster file");
    assert!(!project.neap("run --config same.toml -- true", "").ok().stderr.contains("warning"));
    project.write("go", "");
    host.wait().ok();
}
