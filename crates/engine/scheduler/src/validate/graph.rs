//! The checks of how stages stand to each other.

use std::{collections::BTreeMap, path::Path};

use neap_types::closest;

use super::{Check, SpecError};
use crate::StageSpec;

/// For stages that are each valid.
pub(super) fn check(stages: &[StageSpec]) -> Check {
    let waits = links(stages)?;
    check_outputs(stages)?;
    let Some(cycle) = find_cycle(&waits) else { return Ok(()) };
    let names: Vec<_> = cycle.iter().map(|&it| stages[it].name.as_str()).collect();
    let message = format!(
        "stages wait for each other in a cycle ({}): remove one of these links",
        names.join(" after ")
    );
    Err(SpecError::in_stage(cycle[0], "after", message))
}

/// For each stage, the positions of those that it waits for.
fn links(stages: &[StageSpec]) -> Result<Vec<Vec<usize>>, SpecError> {
    let mut positions = BTreeMap::new();
    for (position, StageSpec { name, .. }) in stages.iter().enumerate() {
        if positions.insert(name.as_str(), position).is_some() {
            let message = format!("two stages are named `{name}`: rename one");
            return Err(SpecError::in_stage(position, "name", message));
        }
    }
    let names = || stages.iter().map(|stage| stage.name.as_str());
    let find = |position, name: &str| {
        positions.get(name).copied().ok_or_else(|| {
            let remedy = match closest(name, names()) {
                Some(meant) => format!(": did you mean `{meant}`?"),
                None => format!("; there are: {}", names().collect::<Vec<_>>().join(", ")),
            };
            let message = format!("no stage is named `{name}`{remedy}");
            SpecError::in_stage(position, format!("after.{name}"), message)
        })
    };
    let stages = stages.iter().enumerate();
    stages.map(|(it, stage)| stage.after.iter().map(|name| find(it, name)).collect()).collect()
}

fn check_outputs(stages: &[StageSpec]) -> Check {
    let outputs = stages.iter().enumerate();
    let mut outputs: Vec<_> =
        outputs.filter_map(|(it, stage)| Some((Path::new(stage.output.as_ref()?), it))).collect();
    // Whatever is inside a folder sorts right after it.
    outputs.sort();
    let Some(pair) = outputs.windows(2).find(|pair| pair[1].0.starts_with(pair[0].0)) else {
        return Ok(());
    };
    let (earlier, later) = (pair[0].1.min(pair[1].1), pair[0].1.max(pair[1].1));
    let message = format!(
        "the outputs of `{}` and `{}` overlap: give each stage a folder of its own",
        stages[earlier].name, stages[later].name
    );
    Err(SpecError::in_stage(later, "output", message))
}

/// A chain of stages, each after the next, whose last is its first.
fn find_cycle(waits: &[Vec<usize>]) -> Option<Vec<usize>> {
    let (mut chain, mut cleared) = (Vec::new(), vec![false; waits.len()]);
    (0..waits.len()).find_map(|position| follow(position, waits, &mut chain, &mut cleared))
}

fn follow(
    position: usize,
    waits: &[Vec<usize>],
    chain: &mut Vec<usize>,
    cleared: &mut [bool],
) -> Option<Vec<usize>> {
    if cleared[position] {
        return None;
    }
    let seen = chain.iter().position(|&earlier| earlier == position);
    chain.push(position);
    if let Some(start) = seen {
        return Some(chain.split_off(start));
    }
    let cycle = waits[position].iter().find_map(|&next| follow(next, waits, chain, cleared));
    chain.pop();
    cleared[position] = true;
    cycle
}
