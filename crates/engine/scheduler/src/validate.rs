//! The checks that a job must pass before it is recorded.

use std::path::Path;

use neap_types::closest;
use serde::{Deserialize, Serialize};

use crate::{JobSpec, Source, StageSpec};

/// The most tasks in one stage.
pub const TASKS_MAX: u32 = 100_000_000;
/// Shards are journalled one by one, unlike plain tasks.
const SHARDS_MAX: u32 = 1_000_000;
const STAGES_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 200;

/// Why a job is refused, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct SpecError {
    /// The position of the stage at fault, if it is one stage.
    pub stage: Option<usize>,
    /// The key at fault.
    pub key: String,
    /// The cause and the remedy.
    pub message: String,
}

type Check = Result<(), (&'static str, String)>;

fn require(holds: bool, key: &'static str, message: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err((key, message())) }
}

impl JobSpec {
    /// Checks everything that can be known without looking at files or pools.
    pub fn validate(&self) -> Result<(), SpecError> {
        let at =
            |stage| move |(key, message): (&str, _)| SpecError { stage, key: key.into(), message };
        self.check_job().map_err(at(None))?;
        for position in 0..self.stages.len() {
            check_stage(&self.stages[position]).map_err(at(Some(position)))?;
            self.check_neighbours(position).map_err(at(Some(position)))?;
        }
        match self.find_cycle() {
            None => Ok(()),
            Some(cycle) => {
                let names: Vec<_> = cycle.iter().map(|&it| self.stages[it].name.as_str()).collect();
                let message = format!(
                    "stages wait for each other in a cycle ({}): remove one of these links",
                    names.join(" after ")
                );
                Err(at(Some(cycle[0]))(("after", message)))
            }
        }
    }

    fn check_job(&self) -> Check {
        check_name(&self.name)?;
        require(!self.stages.is_empty(), "stage", || {
            "the job has no stage: add a [[stage]]".into()
        })?;
        require(self.stages.len() <= STAGES_MAX, "stage", || {
            format!("the job has {} stages, and the limit is {STAGES_MAX}", self.stages.len())
        })
    }

    fn check_neighbours(&self, position: usize) -> Check {
        let stage = &self.stages[position];
        for earlier in &self.stages[..position] {
            require(earlier.name != stage.name, "name", || {
                format!("two stages are named `{}`: rename one", stage.name)
            })?;
            let overlap =
                stage.output.as_ref().zip(earlier.output.as_ref()).is_some_and(|(a, b)| {
                    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
                });
            require(!overlap, "output", || {
                format!(
                    "the outputs of `{}` and `{}` overlap: give each stage a folder of its own",
                    earlier.name, stage.name
                )
            })?;
        }
        require(stage.after.len() <= STAGES_MAX, "after", || {
            format!("`after` has more names than the limit of {STAGES_MAX} stages")
        })?;
        let names = || self.stages.iter().map(|stage| stage.name.as_str());
        stage.after.iter().try_for_each(|name| {
            require(names().any(|known| known == name), "after", || match closest(name, names()) {
                Some(meant) => format!("no stage is named `{name}`: did you mean `{meant}`?"),
                None => format!(
                    "no stage is named `{name}`; there are: {}",
                    names().collect::<Vec<_>>().join(", ")
                ),
            })
        })
    }

    /// A chain of stages, each after the next, whose last is its first.
    fn find_cycle(&self) -> Option<Vec<usize>> {
        let positions = 0..self.stages.len();
        let mut waits: Vec<Vec<_>> =
            positions.clone().map(|position| self.predecessors(position).collect()).collect();
        let mut free: Vec<_> = positions.clone().filter(|&it| waits[it].is_empty()).collect();
        while let Some(done) = free.pop() {
            for (position, others) in waits.iter_mut().enumerate().filter(|(_, it)| !it.is_empty())
            {
                others.retain(|&other| other != done);
                free.extend(others.is_empty().then_some(position));
            }
        }
        // Whatever still waits, waits for another such stage, so following them must loop.
        let mut chain = vec![waits.iter().position(|others| !others.is_empty())?];
        loop {
            let next = waits[*chain.last()?][0];
            let seen = chain.iter().position(|&position| position == next);
            chain.push(next);
            if let Some(start) = seen {
                return Some(chain.split_off(start));
            }
        }
    }
}

fn check_name(name: &str) -> Check {
    let is_plain = (1..=NAME_BYTES_MAX).contains(&name.len()) && !name.contains(char::is_control);
    require(is_plain, "name", || {
        format!("a name needs 1 to {NAME_BYTES_MAX} bytes of text, with no control characters")
    })
}

fn check_stage(stage: &StageSpec) -> Check {
    check_name(&stage.name)?;
    let command = stage.action.command();
    require(
        command.is_none_or(|it| it.first().is_some_and(|program| !program.is_empty())),
        "command",
        || "the command is empty: give a program and its arguments".into(),
    )?;
    require(!command.into_iter().flatten().any(|word| word.contains('\0')), "command", || {
        "the command holds a NUL character, which no program can be given".into()
    })?;
    require(!stage.resources.is_empty(), "resources", || {
        "a task must ask for some resource, such as cpu = 1".into()
    })?;
    require(stage.timeout.is_none_or(|timeout| !timeout.is_zero()), "timeout", || {
        "a time-out of zero would end every task at once: leave it out for none".into()
    })?;
    let data = match &stage.source {
        Source::Data(data) => data,
        Source::Count(count) => {
            return require((1..=TASKS_MAX).contains(count), "count", || {
                format!(
                    "the count is {count}, and must be from 1 to the limit of {TASKS_MAX} tasks"
                )
            });
        }
    };
    require(!data.inputs.is_empty(), "input", || {
        "the input is empty: name a file or folder".into()
    })?;
    require(stage.output.is_some(), "input", || {
        "a stage with an input needs an `output` folder for its answers".into()
    })?;
    require(data.shards.is_none_or(|shards| (1..=SHARDS_MAX).contains(&shards)), "shards", || {
        format!("the number of shards must be from 1 to the limit of {SHARDS_MAX}")
    })?;
    require(data.batch_size != Some(0), "batch_size", || "the batch size must be at least 1".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stages are written `name` or `name<after,after`.
    fn check(stages: &[&str], expected: Result<(), (usize, &str)>) {
        let stage = |text: &&str| {
            let (name, after) = text.split_once('<').unwrap_or((text, ""));
            let after = after.split_terminator(',').map(String::from).collect();
            StageSpec { after, ..StageSpec::new(name, vec!["true".into()], Source::Count(1)) }
        };
        let stages = stages.iter().map(stage).collect();
        let spec = JobSpec::new("job", "/", stages);
        match (spec.validate(), expected) {
            (Ok(()), Ok(())) => {}
            (Err(error), Err((stage, text))) => {
                assert_eq!(error.stage, Some(stage));
                assert!(error.message.contains(text), "{error}");
            }
            (actual, _) => panic!("got {actual:?}, expected {expected:?}"),
        }
    }

    #[test]
    fn a_diamond_in_any_order_is_fine() {
        check(&["d<b,c", "b<a", "a", "c<a,a"], Ok(()));
    }

    #[test]
    fn a_cycle_is_spelt_out() {
        check(&["x<b", "a<c", "b<a", "c<b"], Err((2, "(b after a after c after b)")));
        check(&["a<a"], Err((0, "(a after a)")));
    }

    #[test]
    fn a_misspelt_stage_gets_a_suggestion() {
        check(&["embed", "index<embde"], Err((1, "did you mean `embed`")));
    }

    #[test]
    fn a_repeated_name_is_refused() {
        check(&["a", "a"], Err((1, "two stages are named `a`")));
    }
}
