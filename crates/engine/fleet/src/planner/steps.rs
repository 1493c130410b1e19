//! The planner's measure of work. The main type is [`Steps`].

/// An allowance of work. A step is about one multiplication and addition.
#[derive(Debug)]
pub(super) struct Steps(usize);

impl Steps {
    pub(super) fn new(count: usize) -> Self {
        Self(count)
    }

    pub(super) fn spend(&mut self, count: usize) {
        self.0 = self.0.saturating_sub(count);
    }

    pub(super) fn are_spent(&self) -> bool {
        self.0 == 0
    }

    /// Lets `work` spend at most `count` of them.
    pub(super) fn lend<T>(&mut self, count: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut loan = Self(count.min(self.0));
        self.0 -= loan.0;
        let result = work(&mut loan);
        self.0 += loan.0;
        result
    }
}
