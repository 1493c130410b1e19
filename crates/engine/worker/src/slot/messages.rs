//! What a worker and a slot say to each other: lines of JSON over a socket pair, one reply for each
//! request. Starts and plain successes go on the [`Board`](crate::board::Board) instead.

use std::{borrow::Cow, sync::Arc};

use neap_protocol::StageContext;
use neap_scheduler::Outcome;
use serde::{Deserialize, Serialize};

use crate::Assignment;

/// Attempts to run in order, as far as the board allows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request<'a> {
    /// Left out when it is the same as for the last request.
    pub(crate) stage: Option<Arc<StageContext>>,
    /// A command's `CUDA_VISIBLE_DEVICES`, if the worker has GPUs.
    pub(crate) gpus: Option<Cow<'a, str>>,
    pub(crate) attempts: Cow<'a, [Assignment]>,
}

/// Ends a batch.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    /// How the last started attempt ended, and how many microseconds into the batch, unless the board
    /// says so. A failure, a product or unread output thus ends a batch early.
    pub(crate) last: Option<(Outcome, u64)>,
    /// Whether the process is unfit for more work.
    pub(crate) is_spent: bool,
}
