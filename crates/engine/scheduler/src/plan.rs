//! How a stage is cut into tasks.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// A stage's tasks, fixed when it becomes ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// How many there are.
    pub tasks: u32,
    /// The rows of all shards.
    pub rows: u64,
    /// Stands for the input objects and their versions; empty with no input.
    pub fingerprint: String,
    /// The encoded schema that every shard is read as.
    pub schema: Option<Arc<str>>,
    /// One for each task, or none with no input.
    pub shards: Vec<ShardPlan>,
}

/// One task's share of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardPlan {
    /// How many rows it has.
    pub rows: u64,
    /// What a worker needs to read them.
    pub shard: Opaque,
}

impl Plan {
    /// So many tasks with no input.
    pub fn counted(tasks: u32) -> Self {
        Self { tasks, rows: 0, fingerprint: String::new(), schema: None, shards: Vec::new() }
    }
}

/// A value that the scheduler stores and hands on without knowing its type.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Opaque(Arc<RawValue>);

impl Opaque {
    /// Wraps a value.
    pub fn encode(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(|raw| Self(raw.into()))
    }

    /// Unwraps the value.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.0.get())
    }
}

impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}
