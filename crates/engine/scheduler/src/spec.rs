//! What a user asks for. The main type is [`JobSpec`].

use std::time::Duration;

use neap_types::{Money, Resources};
use serde::{Deserialize, Serialize};

/// A graph of stages. Every path in it is absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    /// What people call it.
    pub name: String,
    /// Where local tasks start.
    pub folder: String,
    /// Whether it may replace what Neap wrote in its outputs before.
    pub overwrite: bool,
    /// The most that its machines may cost in all.
    pub budget: Option<Money>,
    /// At least one.
    pub stages: Vec<StageSpec>,
}

/// A numbered range of tasks that run one command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSpec {
    /// Unique in the job.
    pub name: String,
    /// The stages that must succeed first.
    pub after: Vec<String>,
    /// A program and its arguments, never passed through a shell.
    pub command: Vec<String>,
    /// Where its tasks come from.
    pub source: Source,
    /// The folder that it publishes to.
    pub output: Option<String>,
    /// What each task needs.
    pub resources: Resources,
    /// How often a failed task is tried again.
    pub retries: u32,
    /// How long one attempt may run.
    pub timeout: Option<Duration>,
}

/// Where a stage's tasks come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// So many tasks with no input.
    Count(u32),
    /// One task for each shard of a data set.
    Data(DataSource),
}

/// A data set, and how a command gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataSource {
    /// Files, folders, globs or URLs.
    pub inputs: Vec<String>,
    /// The columns to read, or all if empty.
    pub columns: Vec<String>,
    /// The name of the format on the command's pipes.
    pub format: String,
    /// How many shards to cut; by default it follows the size and the workers.
    pub shards: Option<u32>,
    /// Rows in each batch.
    pub batch_size: Option<usize>,
}

impl StageSpec {
    /// The default of [`StageSpec::retries`].
    pub const RETRIES: u32 = 3;

    /// A stage with one CPU a task, no output and the default retries.
    pub fn new(name: impl Into<String>, command: Vec<String>, source: Source) -> Self {
        Self {
            name: name.into(),
            after: Vec::new(),
            command,
            source,
            output: None,
            resources: Resources::cpus(1),
            retries: Self::RETRIES,
            timeout: None,
        }
    }

    /// Its data set, if it has one.
    pub fn data(&self) -> Option<&DataSource> {
        match &self.source {
            Source::Data(data) => Some(data),
            Source::Count(_) => None,
        }
    }

    fn difference(&self, other: &Self) -> Option<&'static str> {
        let source = match (&self.source, &other.source) {
            (Source::Count(ours), Source::Count(theirs)) => (ours != theirs).then_some("count"),
            (Source::Data(ours), Source::Data(theirs)) => first_change([
                ("input", ours.inputs != theirs.inputs),
                ("choice of columns", ours.columns != theirs.columns),
                ("format", ours.format != theirs.format),
            ]),
            _ => Some("input"),
        };
        source.or(first_change([
            ("command", self.command != other.command),
            ("output", self.output != other.output),
            ("list of stages", self.name != other.name || self.after != other.after),
        ]))
    }
}

impl JobSpec {
    /// Names what would make `other` give another result. Workers, shards, batch sizes, retries,
    /// time-outs and resources do not.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let mut pairs = self.stages.iter().zip(&other.stages);
        // An output says which job is meant. Without one, only the folder tells two projects apart.
        let moved = self.folder != other.folder && self.outputs().next().is_none();
        first_change([
            ("list of stages", self.stages.len() != other.stages.len()),
            ("folder", moved),
        ])
        .or_else(|| pairs.find_map(|(ours, theirs)| ours.difference(theirs)))
    }

    /// Each output folder, with the position of its stage.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, &str)> {
        let stages = self.stages.iter().enumerate();
        stages.filter_map(|(position, stage)| Some((position, stage.output.as_deref()?)))
    }

    /// The positions of the stages that the one at `position` waits for.
    pub(crate) fn predecessors(&self, position: usize) -> impl Iterator<Item = usize> {
        let names = self.stages[position].after.iter();
        names.filter_map(|name| self.stages.iter().position(|stage| stage.name == *name))
    }
}

fn first_change<const N: usize>(changes: [(&'static str, bool); N]) -> Option<&'static str> {
    changes.into_iter().find_map(|(what, changed)| changed.then_some(what))
}
