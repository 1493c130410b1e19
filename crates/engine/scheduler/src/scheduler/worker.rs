//! What the leader alone knows of a member. The main type is [`Worker`].

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use neap_types::{Resources, Time};

use super::{health::Health, lane::Lane};
use crate::{AttemptId, Member, Room, StageId, StageSpec};

/// The fleet says it within milliseconds, unless it is in trouble.
const MIX_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Worker {
    pub(super) member: Member,
    /// Its room with no task.
    pub(super) whole: Room,
    /// What the seats of its lanes leave of that.
    pub(super) room: Room,
    pub(super) lanes: BTreeMap<StageId, Lane>,
    /// Refused attempts that it has yet to stop. They use an unknown share of it.
    pub(super) strays: BTreeSet<AttemptId>,
    /// The stages that it cannot run, with its reason and the time at which it is asked again.
    pub(super) declined: BTreeMap<StageId, (String, Time)>,
    /// The stage that it is being cleared for.
    pub(super) claimed_by: Option<StageId>,
    pub(super) health: Health,
    /// How many tasks of each size its machine was bought for, once that has been said.
    pub(super) mix: Option<Vec<(Resources, u64)>>,
    pub(super) connected: bool,
    pub(super) interrupted: bool,
    pub(super) draining: bool,
    /// Whether its process has been told to end.
    pub(super) leaving: bool,
    pub(super) heard: Time,
    joined: Time,
}

impl Worker {
    pub(super) fn expected(member: Member, now: Time) -> Self {
        Self {
            whole: member.room(),
            room: member.room(),
            member,
            lanes: BTreeMap::new(),
            strays: BTreeSet::new(),
            declined: BTreeMap::new(),
            claimed_by: None,
            health: Health::default(),
            mix: None,
            connected: false,
            interrupted: false,
            draining: false,
            leaving: false,
            heard: now,
            joined: now,
        }
    }

    pub(super) fn takes_work(&self) -> bool {
        self.connected && !self.draining && !self.member.retired && self.strays.is_empty()
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub(super) fn holds(&self, attempt: AttemptId) -> bool {
        self.lanes.get(&attempt.task.stage).is_some_and(|lane| lane.holds(attempt))
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.lanes.iter().flat_map(|(stage, lane)| {
            lane.attempts.iter().map(|(&index, &number)| stage.task(index).attempt(number))
        })
    }

    /// Whether it is able to run the stage, if it has room.
    pub(super) fn is_able(&self, id: StageId, spec: &StageSpec) -> bool {
        self.member.knows(spec) && !self.declined.contains_key(&id)
    }

    /// Whether it has room for one more seat. A lane whose request has changed must empty first.
    pub(super) fn has_seat(&self, stage: StageId, need: &Resources) -> bool {
        self.room.holds(need) && self.lanes.get(&stage).is_none_or(|lane| lane.resources == *need)
    }

    pub(super) fn has_gpu(&self) -> bool {
        self.member.resources.get("gpu") > 0
    }

    /// Whether it has just come from a launch, and has yet to hear what it was bought for.
    pub(super) fn awaits_mix(&self, now: Time) -> bool {
        self.member.machine.is_some() && self.mix.is_none() && now < self.joined + MIX_PATIENCE
    }

    /// Whether it was bought for more tasks of this size than it has.
    pub(super) fn has_planned_room(&self, need: &Resources) -> bool {
        let planned = self.mix.iter().flatten().filter(|(size, _)| size == need);
        let held = self.lanes.values().filter(|lane| lane.resources == *need);
        planned.map(|(_, count)| count).sum::<u64>() > held.map(|it| u64::from(it.seats)).sum()
    }

    /// Its room if it had only the lanes of some stages. Counting afresh stays right even if a request
    /// has grown under running attempts, and taken a resource past zero.
    pub(super) fn room_beside(&self, stays: impl Fn(StageId) -> bool) -> Room {
        let mut room = self.whole.clone();
        for (_, lane) in self.lanes.iter().filter(|&(&stage, _)| stays(stage)) {
            room.take(&lane.resources, lane.seats.into());
        }
        room
    }
}
