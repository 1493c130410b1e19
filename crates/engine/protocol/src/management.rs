//! The calls that look at the fleet, or change a limit. The main type is [`Manage`].

use std::collections::BTreeMap;

use neap_scheduler::JobStatus;
use neap_types::{MachineId, Money, PoolName, Time};
use serde::{Deserialize, Serialize};

use crate::WorkerRange;

/// A management call. Each may be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Manage {
    /// Answered with [`Managed::Settings`].
    Describe,
    /// Answered with [`Managed::Fleet`].
    ListFleet,
    /// Gives a pool another size. Answered with [`Managed::Scaled`].
    Scale {
        /// The pool's name.
        pool: PoolName,
        /// Holds until the cluster file gives the pool another size than it does now.
        size: WorkerRange,
    },
    /// Gives an unfinished job another budget. Answered with [`Managed::Job`].
    SetBudget {
        /// The job's number or name.
        job: String,
        /// The most that it may cost in all.
        budget: Option<Money>,
    },
}

/// The answer to a [`Manage`] call. What it reports is durable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Managed {
    /// What the controller was started with.
    Settings(Settings),
    /// The machines and the pools.
    Fleet(FleetView),
    /// The pool has its new size.
    Scaled,
    /// The job after the change.
    Job(JobStatus),
}

/// A cluster file's values by their names, in words that a user would know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, String>);

/// A fleet at one moment. This is also the shape of `neap fleet list --json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetView {
    /// Those that are wanted, up or leaving.
    pub machines: Vec<MachineView>,
    /// The last ones that have ended.
    pub ended: Vec<MachineView>,
    /// In the order of the cluster file.
    pub pools: Vec<PoolView>,
    /// What `machines` cost together.
    pub price_per_hour: Money,
    /// What every machine of this state has cost, ended ones included.
    pub spent: Money,
    /// What holds the fleet back, if anything does.
    pub problem: Option<String>,
    /// A line for each size of task that can get no machine, with the reason.
    pub unmet: Vec<String>,
}

/// One machine at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineView {
    /// The number of its record, if it has one.
    pub instance: Option<u64>,
    /// The provider's name for it, once it has one.
    pub machine: Option<MachineId>,
    /// The pool that it counts against.
    pub pool: Option<PoolName>,
    /// Its type's name.
    #[serde(rename = "type")]
    pub machine_type: Option<String>,
    /// Where it is in its life, as in `running` or `stop-requested`.
    pub status: String,
    /// Why it took that status, or why it began to leave.
    pub reason: String,
    /// What an hour of it costs.
    pub price_per_hour: Money,
    /// What it has cost.
    pub spent: Money,
    /// When it came on record.
    pub started: Option<Time>,
    /// How long it has been, or was, up.
    pub age_seconds: Option<f64>,
}

/// One pool at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolView {
    /// As in the cluster file.
    pub name: PoolName,
    /// The size in force.
    #[serde(flatten)]
    pub size: WorkerRange,
    /// The cluster file's, which `neap fleet scale` and `--workers` take the place of.
    pub configured: WorkerRange,
    /// The most that its machines may cost in an hour.
    pub max_price_per_hour: Option<Money>,
}
