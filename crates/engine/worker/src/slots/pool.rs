//! Idle slots, and the resources that slots hold. The main type is [`Pool`].

use std::{sync::Arc, sync::Mutex, time::Duration};

use futures::future::join_all;
use neap_scheduler::Room;
use neap_types::Resources;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    gpus::{Gpus, Grant},
    process::{Slot, Spawner},
    stage::Purpose,
};
use crate::{Batch, lock};

/// Bridges the gap between jobs that come back to back. Another starts within milliseconds anyway.
const IDLE: Duration = Duration::from_secs(3);
/// A state may take minutes to build, so it outlasts a retry's pause or a change of controller.
const IDLE_WITH_STATE: Duration = Duration::from_secs(15);
const IDLE_CHECK: Duration = Duration::from_secs(1);
/// With this many idle slots that suit nobody, a new one replaces the oldest.
const UNSUITED_MAX: usize = 4;

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) spawner: Spawner,
    state: Mutex<State>,
    freed: Notify,
    has_idle: Notify,
}

#[derive(Debug)]
struct State {
    /// Less what running batches use, and what idle slots hold.
    room: Room,
    gpus: Gpus,
    /// Oldest first.
    idle: Vec<Idle>,
    /// How many slots are being ended.
    ending: usize,
}

#[derive(Debug)]
struct Idle {
    slot: Slot,
    until: Instant,
    share: Option<Share>,
}

/// The resources of one seat.
#[derive(Debug)]
pub(super) struct Share {
    need: Resources,
    grant: Grant,
    pub(super) visible_gpus: Option<String>,
}

enum Step {
    Go(Share, Option<Slot>),
    End(Idle),
    Wait,
}

impl Pool {
    pub(super) fn new(spawner: Spawner, room: Room, gpus: Gpus) -> Self {
        let state = Mutex::new(State { room, gpus, idle: Vec::new(), ending: 0 });
        Self { spawner, state, freed: Notify::new(), has_idle: Notify::new() }
    }

    /// Resources for a batch, with a warm slot if one suits. `None` if the batch is stopped first.
    pub(super) async fn acquire(
        &self,
        purpose: &Arc<Purpose>,
        need: &Resources,
        batch: &Batch,
    ) -> Option<(Share, Option<Slot>)> {
        loop {
            let freed = self.freed.notified();
            let step = lock(&self.state).next_step(purpose, need);
            match step {
                Step::Go(share, slot) => return Some((share, slot)),
                Step::End(idle) => self.end(idle).await,
                Step::Wait => tokio::select! {
                    biased;
                    () = batch.stopped() => return None,
                    () = freed => {}
                },
            }
        }
    }

    /// Takes the resources back, unless the slot lives on and holds them.
    pub(super) fn release(&self, share: Share, slot: Option<Slot>) {
        let mut state = lock(&self.state);
        let holds = slot.as_ref().is_some_and(|slot| slot.purpose.holds_resources());
        if !holds {
            state.give_back(&share);
        }
        if let Some(slot) = slot {
            let until = Instant::now() + if holds { IDLE_WITH_STATE } else { IDLE };
            state.idle.push(Idle { slot, until, share: holds.then_some(share) });
            self.has_idle.notify_one();
        }
        self.freed.notify_waiters();
    }

    /// Never returns, and never wakes while no slot is idle.
    pub(super) async fn end_idle_slots(self: Arc<Self>) {
        loop {
            if lock(&self.state).idle.is_empty() {
                self.has_idle.notified().await;
            }
            sleep(IDLE_CHECK).await;
            let now = Instant::now();
            self.end_all(|idle| idle.until <= now).await;
        }
    }

    pub(super) async fn close(&self) {
        self.end_all(|_| true).await;
        loop {
            let freed = self.freed.notified();
            if lock(&self.state).ending == 0 {
                return;
            }
            freed.await;
        }
    }

    async fn end_all(&self, is_due: impl Fn(&Idle) -> bool) {
        let due: Vec<_> = lock(&self.state).idle.extract_if(.., |idle| is_due(idle)).collect();
        join_all(due.into_iter().map(|idle| self.end(idle))).await;
    }

    async fn end(&self, Idle { slot, share, .. }: Idle) {
        lock(&self.state).ending += 1;
        self.spawner.end(slot).await;
        let mut state = lock(&self.state);
        state.ending -= 1;
        share.inspect(|share| state.give_back(share));
        self.freed.notify_waiters();
    }
}

impl State {
    fn next_step(&mut self, purpose: &Arc<Purpose>, need: &Resources) -> Step {
        let warm = self.idle.iter().rposition(|idle| idle.slot.purpose == *purpose);
        if let Some(place) = warm
            && let Some(share) = self.idle[place].share.take()
        {
            return Step::Go(share, Some(self.idle.remove(place).slot));
        }
        let mut unsuited = (0..self.idle.len()).filter(|&place| self.idle[place].share.is_none());
        if warm.is_none()
            && let Some(place) = unsuited.nth_back(UNSUITED_MAX - 1)
        {
            return Step::End(self.idle.remove(place));
        }
        if let Some(share) = self.take(need) {
            return Step::Go(share, warm.map(|place| self.idle.remove(place).slot));
        }
        // With no holder left, one is on its way out, or no single GPU has room for a fraction.
        let holder = self.idle.iter().position(|idle| idle.share.is_some());
        holder.map_or(Step::Wait, |place| Step::End(self.idle.remove(place)))
    }

    fn take(&mut self, need: &Resources) -> Option<Share> {
        let grant = self.room.holds(need).then(|| self.gpus.grant(need.get("gpu")))??;
        self.room.take(need, 1);
        Some(Share { need: need.clone(), visible_gpus: self.gpus.visible(&grant), grant })
    }

    fn give_back(&mut self, share: &Share) {
        self.room.give_back(&share.need, 1);
        self.gpus.give_back(&share.grant);
    }
}
