//! Hourly caps and budgets.

use serde_json::json;

use crate::{fleet_support::*, project::Project};

#[test]
fn an_hourly_cap_holds() {
    let project = priced_project("", "max = 9\nidle = \"1m\"\nmax_price_per_hour = 2.5", 1.0);
    let running = project.start("run --count 6 --config c.toml", HELD);
    wait_for_starts(&project, 2);
    assert_eq!(fleet(&project)["price_per_hour"], 2.0);
    project.write("go", "");
    running.wait().ok();
    assert_eq!((project.lines("ran").len(), list(&fleet(&project), "ended").len()), (6, 2));
}

#[test]
fn a_budget_pauses_a_job_with_its_commits_and_an_update_lets_it_resume() {
    // A machine costs 1 a second, so the reserve of the last is a small part of the budget.
    let project = priced_project("alone_limit = \"2s\"", "max = 6", 3600.0);
    let words = "run --count 9 --budget 60 --out out --config c.toml --json";
    let script = r#"echo $NEAP_INDEX >> ran; touch "$NEAP_OUTPUT/$NEAP_INDEX"
        until [ $NEAP_INDEX -lt 3 -o -e go ]; do sleep 0.1; done"#;
    let paused = project.neap(words, script).ends(1, "`neap update 1 --budget N`");
    assert!(paused.stderr.contains("a reserve is held back"), "{}", paused.stderr);
    let job = paused.json();
    assert_eq!((&job["state"], &job["over_budget"]), (&json!("paused"), &json!(true)));
    assert!((54.0..=60.0).contains(&number(&job, "spent")), "{job}");
    assert_eq!(project.visible("out"), ["0", "1", "2"]);
    project.assert_nothing_runs();

    let launched = list(&fleet(&project), "ended").len();
    project.neap(words, script).ends(1, "paused over budget");
    let updated = project.neap("update 1 --budget 5000 --json", "").ok().json();
    assert_eq!((&updated["budget"], &updated["spent"]), (&json!(5000.0), &job["spent"]));
    assert_eq!(list(&fleet(&project), "ended").len(), launched);

    project.write("go", "");
    let done = project.neap(words, script).ends(0, "resumed").json();
    assert_eq!((&done["job"], &done["budget"]), (&json!("1"), &json!(5000.0)));
    assert!(number(&done, "spent") > number(&job, "spent"));
    assert_eq!(project.lines("ran").iter().filter(|index| index.as_str() < "3").count(), 3);
    project.neap("update 1 --budget 9", "").ends(2, "job 1 has ended (succeeded)");
}

#[test]
fn a_running_jobs_budget_changes_at_once() {
    let project = priced_project("", "max = 1", 36.0);
    project.write("job.toml", "budget = 1000\n[[stage]]\ncommand = [\"sh\", \"task.sh\"]");
    project.write("task.sh", HELD);
    let running = project.start("run job.toml --config c.toml", "");
    wait_for_starts(&project, 1);
    let status = project.neap("status job", "").ok();
    assert!(status.text().contains("of 1000.00, estimated"), "{}", status.text());

    assert_eq!(project.neap("update job --budget 2000 --json", "").ok().json()["state"], "running");
    project.neap("update job --budget 0", "").ends(0, "used up already");
    running.wait().ends(1, "paused over budget");
    project.assert_nothing_runs();
}

#[test]
fn free_machines_need_no_budget_and_get_no_word_on_money() {
    let project = Project::new();
    project.neap("run --budget 0 -- true", "").ok();
    assert!(!project.neap("run --state other -- true", "").ok().stderr.contains("spent"));
    assert!(!project.neap("status --state other", "").ok().text().contains("SPENT"));
}

#[test]
fn a_wrong_budget_is_refused() {
    let project = Project::new();
    project.write("job.toml", "budget = -4\n[[stage]]\ncommand = [\"true\"]");
    for (words, saying) in [
        ("run job.toml", "line 1: -4 is not an amount of money"),
        ("run --budget -1 -- true", "give a number from 0"),
        ("run --budget $5 -- true", "with no currency"),
        ("update 1 --budget nan", "give a number from 0"),
        ("update 1", "--budget"),
        ("update 1 --budget 5", "has no job \"1\""),
    ] {
        project.neap(words, "").ends(2, saying);
    }
    assert_eq!(project.visible("."), ["job.toml"]);
}
