//! Jobs, tasks and placement, as a synchronous state machine. The main type is [`Scheduler`].
//!
//! It is told what happened and when. It answers with [`Event`]s for the journal, which rebuild its
//! [`Ledger`], and with [`Effect`]s, which must wait until the events before them are durable. It
//! knows no cloud and no Arrow. This crate is internal to Neap.

mod attempt;
mod ids;
mod ledger;
mod plan;
mod room;
mod scheduler;
mod spec;
mod status;
mod validate;
mod why;

pub use attempt::{Failure, Finished, Outcome, Product, ProductFile, Progress};
pub use ids::{AttemptId, JobId, JobKey, StageId, TaskId};
pub use ledger::{Blame, Event, Job, Ledger, Member, Part, Span, Stage};
pub use plan::{Opaque, Plan, ShardPlan};
pub use room::Room;
pub use scheduler::{
    Arrival, Effect, Kept, Order, Publication, PublishOutcome, Restriction, Running, Scheduler,
    Settings, Waiting, Work, WorkerView,
};
pub use spec::{
    Action, Bundle, Change, DataSource, JobSpec, Moment, PythonCall, Source, StageSpec,
};
pub use status::{JobState, JobStatus, RowCounts, StageState, StageStatus, Straggler, TaskCounts};
pub use validate::{SpecError, TASKS_MAX};
