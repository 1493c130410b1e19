//! What a worker and the controller say to each other.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use neap_scheduler::{AttemptId, JobKey, Order, Outcome, StageId};
use neap_types::{AgentId, MachineId, Resources, Term};
use serde::{Deserialize, Serialize};

use crate::Environment;

/// One message from a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromWorker {
    /// The first on each link.
    Hello(Hello),
    /// Every later one. An empty report is a heartbeat.
    Report(Report),
}

/// Who a worker is and what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The sender's [`PROTOCOL`](crate::PROTOCOL).
    pub protocol: u32,
    /// Names this life of the process.
    pub agent: AgentId,
    /// The machine that a provider launched it on.
    pub machine: Option<MachineId>,
    /// What it offers.
    pub resources: Resources,
    /// Every attempt that is running, or whose outcome is not yet acknowledged.
    pub held: BTreeSet<AttemptId>,
}

/// What has happened since the last report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// Each is sent once on every link, until it is acknowledged.
    pub finished: Vec<(AttemptId, Outcome)>,
    /// The input rows that running attempts have been given so far.
    pub rows_read: Vec<(AttemptId, u64)>,
    /// Whether the provider has given notice that it is taking the machine back.
    pub interrupted: bool,
}

/// One message to a worker. An empty one answers a heartbeat.
pub type ToWorker = Vec<Instruction>;

/// One thing for a worker to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Instruction {
    /// Use this for the stage's later orders on this link.
    Describe(StageId, Arc<StageContext>),
    /// Forget every description. Whichever is needed again will be sent again.
    ForgetStages,
    /// Start, stop or forget an attempt, or leave.
    Order(Order),
    /// Exit, for the given reason.
    Refuse(String),
}

/// What all attempts of a stage have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageContext {
    /// The key that output folders know the job by.
    pub key: JobKey,
    /// The dispatching leader's.
    pub term: Term,
    /// The stage's name.
    pub name: String,
    /// A program and its arguments.
    pub command: Vec<String>,
    /// Where the command starts.
    pub folder: String,
    /// What the command starts with.
    pub environment: Environment,
    /// What each attempt may use.
    pub resources: Resources,
    /// How long each attempt may run.
    pub timeout: Option<Duration>,
    /// How shards are read and answered, if the stage has an input.
    pub input: Option<StageInput>,
    /// The folder to stage files in.
    pub output: Option<String>,
    /// Where the cluster keeps logs.
    pub artifacts: String,
}

/// How a stage's shards reach its command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageInput {
    /// The encoded schema that every shard is read as.
    pub schema: Arc<str>,
    /// The name of the format on the command's pipes.
    pub format: String,
    /// Rows in each batch.
    pub batch_size: Option<usize>,
    /// How many shards there are, which sets the width of the parts' names.
    pub shards: u32,
}
