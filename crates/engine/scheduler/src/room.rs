//! What is left of a worker. The main type is [`Room`].

use neap_types::Resources;

/// Each task is a process or two, however little it asks for.
const SLOTS: u64 = 1024;

/// A worker's resources and slots, less what its tasks use. Scheduler and worker count alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    resources: Resources,
    /// Every task takes one.
    slots: u64,
    /// A task that asks for nothing takes one of these too.
    light_slots: u64,
}

impl Room {
    /// An empty worker. Without `slots`, tasks that ask for nothing get one for each CPU.
    pub fn new(resources: Resources, slots: Option<u32>) -> Self {
        let cpus = (resources.get("cpu") / 1000).max(1);
        let slots = slots.map(u64::from);
        Self { resources, slots: slots.unwrap_or(SLOTS), light_slots: slots.unwrap_or(cpus) }
    }

    /// The resources that no task uses.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Whether one more such task may start.
    pub fn holds(&self, need: &Resources) -> bool {
        self.slots_for(need) > 0 && need.fits(&self.resources)
    }

    /// How many more such tasks may start.
    pub fn copies(&self, need: &Resources) -> u64 {
        self.slots_for(need).min(need.copies_in(&self.resources))
    }

    /// Makes room for `count` tasks, stopping at zero.
    pub fn take(&mut self, need: &Resources, count: u64) {
        self.resources.subtract(need, count);
        self.slots = self.slots.saturating_sub(count);
        self.light_slots = self.light_slots.saturating_sub(if need.is_empty() { count } else { 0 });
    }

    /// Undoes a [`Room::take`] of tasks that fitted.
    pub fn give_back(&mut self, need: &Resources, count: u64) {
        self.resources.add(need, count);
        self.slots = self.slots.saturating_add(count);
        self.light_slots += if need.is_empty() { count } else { 0 };
    }

    fn slots_for(&self, need: &Resources) -> u64 {
        if need.is_empty() { self.slots.min(self.light_slots) } else { self.slots }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_bound_every_task_and_cpus_stand_in_for_them() {
        let (nothing, tenth) = (Resources::default(), Resources::default().with("cpu", 100));
        for (slots, light, small) in [(None, 4, 40), (Some(2), 2, 2), (Some(64), 64, 40)] {
            let mut room = Room::new(Resources::cpus(4), slots);
            assert_eq!((room.copies(&nothing), room.copies(&tenth)), (light, small));
            room.take(&nothing, light);
            assert!(!room.holds(&nothing));
            room.give_back(&nothing, light);
            assert_eq!(room, Room::new(Resources::cpus(4), slots));
        }
    }
}
