//! Three servers and a laptop that share nothing but a network.

use std::fs;

use crate::{
    network::{Host, is_in_own_network},
    project::Project,
};

#[test]
fn three_servers_become_a_cluster_with_one_command_each() {
    if !is_in_own_network("lab::three_servers_become_a_cluster_with_one_command_each") {
        return;
    }
    let project = Project::new();
    let home = project.path("home");
    fs::create_dir(&home).unwrap();
    // Each has a disk of its own at `home`, and the laptop has the real one.
    let hosts = ["lab1", "lab2", "lab3"].map(|name| Host::new(name, Some(&home)));
    let _links: Vec<_> = hosts.iter().zip(1..).map(|(host, number)| host.link(number)).collect();
    let on = |host: &Host, words: &str| {
        project.start_as(host.command(&home), words, "", &[("WHOSE", "server")])
    };

    let controller = on(&hosts[0], "controller --listen 0.0.0.0 --workers 0..0");
    controller.says("leading at https://10.0.1.2:7070");
    for role in ["worker", "client"] {
        let printed = on(&hosts[0], &format!("token {role}")).wait().ok();
        project.write(&format!("{role}.json"), printed.stdout);
    }
    let workers = [1, 2].map(|it| on(&hosts[it], "worker --join ../worker.json --resources cpu=1"));
    workers.iter().for_each(|worker| worker.says("joined the controller"));

    // Neither task ends before the other has started, so each server gets one.
    let meet =
        r#"touch "$MET/$NEAP_INDEX"; until [ -e "$MET/0" -a -e "$MET/1" ]; do sleep 0.05; done"#;
    project.write("home/job/task.sh", format!("{meet}; echo $(hostname) $WHOSE >&2"));
    let job = "[[stage]]\nname = 's'\ncount = 2\ncommand = ['sh', 'task.sh']\nfiles = ['task.sh']";
    project.write("home/job/job.toml", format!("{job}\nenv = {{ MET = {:?} }}", project.path("")));
    let laptop = |words: &str| {
        let env = [("NEAP_JOIN", "client.json"), ("WHOSE", "laptop")];
        project.start_with_env(words, "", &env).wait().ok()
    };
    laptop("run home/job/job.toml");
    let logs = laptop("logs 1");
    assert!(
        ["lab2 server", "lab3 server"].iter().all(|it| logs.text().contains(it)),
        "{}",
        logs.text()
    );

    // A command's environment stays on the controller's machine, whatever the workers call theirs.
    let script = r#"test "$WHOSE" = server"#;
    let env = [("NEAP_JOIN", "../client.json"), ("WHOSE", "the command's")];
    project
        .start_as(hosts[1].command(&home), "run --count 4 --retries 0", script, &env)
        .wait()
        .ok();

    // With no files to ship, a task starts in an empty folder.
    project.write(
        "home/job/bare.toml",
        "[[stage]]\nname = 's'\ncommand = ['sh', '-c', 'test -z \"$(ls)\"']",
    );
    laptop("run home/job/bare.toml");
    assert!(!project.path(".neap").exists());
    project.stop_all(workers.into_iter().chain([controller]));
}
