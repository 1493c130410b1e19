//! A whole job under a service, while workers and controllers are killed and frozen at random.
//!
//! `NEAP_CHAOS_SEEDS=7,8` picks other seeds. A seed fixes the blows, and not what they happen to hit.
#![cfg(target_os = "linux")]

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    datatypes::Int64Type,
};
use rustix::process::{Pid, Signal};

use crate::{
    project::{Project, Running, signal, wait_until},
    tables::{read_output, write},
};

const SHARDS: usize = 600;
const COPIES: usize = 800;
const CONTROLLER: &str = "controller --config c.toml";
const CLUSTER: &str = "worker_silence = \"2s\"\n[[pool]]\nmin = 2\nmax = 2";

/// With no retries, a loss that is taken for a failure fails the job.
const JOB: &str = r#"
[[stage]]
name = "first"
input = "in"
output = "first"
shards = 600
format = "csv"
retries = 0
command = ["sh", "task.sh"]

[[stage]]
name = "second"
input = "first"
output = "second"
shards = 600
format = "csv"
retries = 0
command = ["sh", "task.sh"]

[[stage]]
name = "third"
after = ["second"]
count = 800
output = "third"
retries = 0
command = ["sh", "task.sh"]
"#;

/// Notes its start, and whether its result is visible already. It then signs that result with its
/// attempt's number: as a new column, or after the size of a part of the second stage.
const TASK: &str = r#"
part() { printf part-%05d.parquet $1; }
[ $NEAP_STAGE = third ] && result=$NEAP_INDEX || result=$(part $NEAP_INDEX)
[ -e $NEAP_STAGE/$result ] && visible=true || visible=false
echo $NEAP_STAGE $NEAP_INDEX $NEAP_ATTEMPT $visible >> starts
if [ $NEAP_STAGE = third ]; then
    echo $(wc -c < second/$(part $((NEAP_INDEX % 600)))) $NEAP_ATTEMPT > "$NEAP_OUTPUT/$result"
else
    sed "1s/\$/,$NEAP_STAGE/; 2,\$s/\$/,$NEAP_ATTEMPT/"
fi
"#;

#[derive(Clone, Copy, Debug)]
enum Blow {
    KillController,
    KillBothControllers,
    FreezeController,
    KillWorker,
    FreezeWorker,
}

struct Chaos<'a> {
    project: &'a Project,
    random: fastrand::Rng,
    controllers: Vec<Running>,
    by_hand: Vec<Running>,
    frozen: Vec<(Pid, Instant)>,
}

impl Chaos<'_> {
    fn strike(&mut self, blow: Blow) {
        // Shorter or longer than a worker may be silent.
        let millis = self.random.choice([100, 600, 2600]).unwrap();
        let thaw_at = Instant::now() + Duration::from_millis(millis);
        let worker = self.random.choice(self.project.processes("worker"));
        match blow {
            Blow::KillController => self.take_leader().crash(),
            Blow::KillBothControllers => self.controllers.drain(..).for_each(Running::crash),
            Blow::FreezeController => {
                let leader = self.take_leader();
                self.freeze(leader.pid(), thaw_at);
                self.controllers.push(leader);
            }
            Blow::KillWorker => worker.into_iter().for_each(|pid| signal(pid, Signal::KILL)),
            Blow::FreezeWorker => worker.into_iter().for_each(|pid| self.freeze(pid, thaw_at)),
        }
    }

    /// The one that has said so, or else either.
    fn take_leader(&mut self) -> Running {
        let leads = |it: &Running| it.stderr().contains("leading at");
        self.controllers.remove(self.controllers.iter().position(leads).unwrap_or(0))
    }

    fn freeze(&mut self, pid: Pid, until: Instant) {
        signal(pid, Signal::STOP);
        self.frozen.push((pid, until));
    }

    /// Thaws what is due, and replaces what has been killed.
    fn mend(&mut self) {
        for (pid, _) in self.frozen.extract_if(.., |(_, until)| *until <= Instant::now()) {
            // One that was ended meanwhile may have passed its number on.
            if self.project.processes("").contains(&pid) {
                signal(pid, Signal::CONT);
            }
        }
        for controller in &mut self.controllers {
            assert!(controller.is_running(), "a controller has ended:\n{}", controller.stderr());
        }
        self.controllers.resize_with(2, || self.project.start(CONTROLLER, ""));
        self.by_hand.retain_mut(Running::is_running);
        self.by_hand.resize_with(2, || self.project.hand_worker("hand"));
    }
}

#[test]
fn a_three_stage_job_of_2000_tasks_survives_kills_and_freezes() {
    let seeds = std::env::var("NEAP_CHAOS_SEEDS").unwrap_or("1".into());
    for seed in seeds.split(',').map(|seed| seed.parse().unwrap()) {
        println!("seed {seed}");
        let project = Project::new();
        project.write("c.toml", CLUSTER);
        project.write("job.toml", JOB);
        project.write("task.sh", TASK);
        for id in 0..SHARDS {
            let ids: ArrayRef = Arc::new(Int64Array::from(vec![id as i64]));
            let row = RecordBatch::try_from_iter([("id", ids)]).unwrap();
            write(&project.path(&format!("in/{id:03}.parquet")), &row);
        }
        run_under_blows(&project, seed);
        check_starts(&project, &winners(&project));
    }
}

fn run_under_blows(project: &Project, seed: u64) {
    use Blow::*;
    let (controllers, by_hand, frozen) = Default::default();
    let random = fastrand::Rng::with_seed(seed);
    let mut chaos = Chaos { project, random, controllers, by_hand, frozen };
    let kinds = [KillController, KillBothControllers, FreezeController, KillWorker, FreezeWorker];
    let mut blows = [kinds; 6].concat();
    chaos.random.shuffle(&mut blows);
    // Blows are timed by progress, so that all fall within the job on a machine of any speed.
    let mut marks: Vec<_> = blows.iter().map(|_| chaos.random.usize(1..1950)).collect();
    marks.sort_unstable();

    chaos.mend();
    project.submit("job.toml --config c.toml", "");
    let mut waiting = project.start("wait 1 --json", "");
    for (mark, blow) in marks.into_iter().zip(blows) {
        wait_until(&format!("{mark} tasks have started"), || {
            chaos.mend();
            project.read("starts").lines().count() >= mark || !waiting.is_running()
        });
        chaos.strike(blow);
    }
    wait_until("the job has ended, and all is thawed", || {
        chaos.mend();
        !waiting.is_running() && chaos.frozen.is_empty()
    });
    let tasks = &waiting.wait().ok().json()["tasks"];
    assert_eq!([&tasks["total"], &tasks["succeeded"]], [2000, 2000]);

    // Each must have got as far as listening for signals.
    let has_spoken =
        |it: &Running| ["leading at", "standing by"].iter().any(|word| it.stderr().contains(word));
    wait_until("the controllers are up", || chaos.controllers.iter().all(has_spoken));
    chaos.by_hand.into_iter().for_each(|worker| drop(worker.stop()));
    chaos.controllers.into_iter().for_each(|controller| drop(controller.stop().ok()));
    wait_until("no process is left", || project.processes("").is_empty());
}

/// Checks that each output is there exactly once, and gives the attempt that has signed it.
fn winners(project: &Project) -> BTreeMap<(&'static str, usize), i64> {
    let column =
        |table: &RecordBatch, name| table[name].as_primitive::<Int64Type>().values().to_vec();
    let [first, second] = ["first", "second"].map(|stage| read_output(project, stage));
    assert_eq!(column(&first, "id"), (0..SHARDS as i64).collect::<Vec<_>>());
    assert_eq!(column(&second, "id"), column(&first, "id"));
    assert_eq!(column(&second, "first"), column(&first, "first"));

    assert_eq!(project.visible("third").len(), COPIES + 1);
    assert_eq!(project.visible("third/_neap"), ["owner"]);
    let third = (0..COPIES).map(|index| {
        let part = project.path(&format!("second/part-{:05}.parquet", index % SHARDS));
        let result = project.read(&format!("third/{index}"));
        let (bytes, attempt) = result.trim_end().split_once(' ').unwrap();
        assert_eq!(bytes.parse(), Ok(part.metadata().unwrap().len()));
        attempt.parse().unwrap()
    });
    let signed = [
        ("first", column(&first, "first")),
        ("second", column(&second, "second")),
        ("third", third.collect()),
    ];
    let each = signed.into_iter().flat_map(|(stage, attempts)| {
        attempts.into_iter().enumerate().map(move |(index, attempt)| ((stage, index), attempt))
    });
    each.collect()
}

/// By the tasks' own notes, each winner started once, before its task had a result, and no later
/// attempt did. An earlier one may start late on a worker that wakes, and is then refused.
fn check_starts(project: &Project, winners: &BTreeMap<(&str, usize), i64>) {
    let (starts, mut unseen) = (project.read("starts"), winners.clone());
    let mut stale = 0;
    for line in starts.lines() {
        let [stage, index, attempt, visible] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line:?} is no start");
        };
        let (task, attempt) = ((stage, index.parse().unwrap()), attempt.parse::<i64>().unwrap());
        assert!(attempt <= winners[&task], "{line}: this came after the winner");
        if attempt == winners[&task] {
            assert_eq!(visible, "false", "{line}: the task had a result already");
            assert!(unseen.remove(&task).is_some(), "{line}: this attempt started twice");
        }
        stale += usize::from(visible == "true");
    }
    assert_eq!(unseen.len(), 0, "results without a start: {unseen:?}");
    println!("{} starts, of which {stale} by a waking worker", starts.lines().count());
}
