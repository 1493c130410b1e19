//! The planner on one case file, from putting the problem together to having the plan.

use std::{fs, path::Path, time::Instant};

use anyhow::{Context, Result};
use neap_cloud::Offering;
use neap_fleet::planner::Problem;
use neap_types::{Money, Resources};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Case {
    node_types: Vec<NodeType>,
    demand: Vec<Group>,
    existing: Vec<Group>,
}

#[derive(Deserialize)]
struct NodeType {
    name: String,
    resources: Size,
    price: Money,
}

#[derive(Deserialize)]
struct Group {
    #[serde(alias = "free")]
    resources: Size,
    count: u64,
}

#[derive(Deserialize)]
struct Size {
    cpu: f64,
    memory_gib: f64,
    gpu: f64,
}

impl Size {
    fn resources(&self) -> Resources {
        Resources::default()
            .with("cpu", (self.cpu * 1000.0).round() as u64)
            .with("memory", (self.memory_gib * f64::from(1 << 30)).round() as u64)
            .with("gpu", (self.gpu * 1000.0).round() as u64)
    }
}

pub(crate) fn measure(file: &Path) -> Result<Value> {
    let read = || -> Result<Case> { Ok(serde_json::from_slice(&fs::read(file)?)?) };
    let case = read().with_context(|| format!("cannot read the case {}", file.display()))?;

    let start = Instant::now();
    let offering =
        |it: &NodeType| Offering::new("pool", &it.name, it.resources.resources(), it.price);
    let mut problem = Problem::new(case.node_types.iter().map(offering));
    for group in &case.demand {
        problem.demand(group.resources.resources(), group.count);
    }
    for group in &case.existing {
        problem.room(group.resources.resources(), group.count);
    }
    let plan = problem.solve();
    let seconds = start.elapsed().as_secs_f64();

    Ok(json!({
        "price": plan.price,
        "seconds": seconds,
        "requests": case.demand.iter().map(|it| it.count).sum::<u64>(),
        "unplaced": plan.unmet.iter().map(|it| it.count).sum::<u64>(),
    }))
}
