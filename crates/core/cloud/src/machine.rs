//! What a provider says of the machines it has launched.

use neap_types::{MachineId, OfferingId, RequestId};

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// The provider's name for it.
    pub id: MachineId,
    /// The launch that made it.
    pub request: RequestId,
    /// What it was launched as.
    pub offering: OfferingId,
    /// Whether it still runs.
    pub state: MachineState,
}

impl Machine {
    /// A line of a listing.
    pub fn new(
        id: MachineId,
        request: RequestId,
        offering: OfferingId,
        state: MachineState,
    ) -> Self {
        Self { id, request, offering, state }
    }
}

/// Whether a machine still runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MachineState {
    /// It is booting, running or shutting down, and costs money.
    Alive,
    /// It is gone for good.
    Terminated,
}

/// The answer for one offering of a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The machines launched, at most as many as were asked for.
    pub machines: Vec<MachineId>,
    /// Why there are fewer, if there are. The rest will never come under this request.
    pub shortfall: Option<Shortfall>,
}

impl Grant {
    /// Everything that was asked for.
    pub fn whole(machines: Vec<MachineId>) -> Self {
        Self { machines, shortfall: None }
    }

    /// Fewer machines than were asked for, or none.
    pub fn partial(machines: Vec<MachineId>, shortfall: Shortfall) -> Self {
        Self { machines, shortfall: Some(shortfall) }
    }
}

/// Why a launch was not granted in full.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shortfall {
    /// The provider has no more of this offering for now.
    SoldOut,
    /// The account may have no more of a group of offerings.
    Quota {
        /// Every offering that the quota covers.
        offerings: Vec<OfferingId>,
    },
    /// The machines could not be started, for the given reason.
    Failed(String),
}
