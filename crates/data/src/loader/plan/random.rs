//! [`Random`]: the orders that a seed stands for.
//!
//! Saved states rely on these very numbers, so they come from no crate that might change them.

/// What a sequence of numbers is for. Each use gets its own.
#[derive(Debug, Clone, Copy)]
pub(in crate::loader) enum Purpose {
    Files,
    Groups { file: usize },
    Window { rank: usize, index: u64 },
}

/// Everything that an order depends on, but its purpose.
#[derive(Debug, Clone, Copy)]
pub(in crate::loader) struct Seed {
    pub(in crate::loader) seed: u64,
    pub(in crate::loader) epoch: u64,
    /// How often the world size has changed in this epoch.
    pub(in crate::loader) stage: usize,
}

/// WyRand.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x2d35_8dcc_aa6c_78a5);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0x8bb8_4b93_962e_acc9);
        product as u64 ^ (product >> 64) as u64
    }
}

impl Seed {
    /// Permutes any items in a way that depends only on their number.
    pub(in crate::loader) fn shuffle<T>(self, purpose: Purpose, items: &mut [T]) {
        let purpose = match purpose {
            Purpose::Files => [0, 0, 0],
            Purpose::Groups { file } => [1, file as u64, 0],
            Purpose::Window { rank, index } => [2, rank as u64, index],
        };
        let parts = [self.seed, self.epoch, self.stage as u64].into_iter().chain(purpose);
        let mut random = Random(parts.fold(0, |state, part| Random(state ^ part).next()));
        for index in 1..items.len() {
            let other = (u128::from(random.next()) * (index as u128 + 1)) >> 64;
            items.swap(index, other as usize);
        }
    }
}
