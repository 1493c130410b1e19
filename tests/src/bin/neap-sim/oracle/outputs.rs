//! Checks what a reader of an output folder would see.

use std::collections::BTreeMap;

use neap_scheduler::{AttemptId, StageId};

use super::{Invariant, Oracle, Truth};

/// The files under their final names, each with the attempt that wrote it.
pub(crate) type Visible = BTreeMap<String, Option<AttemptId>>;

impl Truth {
    fn files_of(&self, stage: StageId) -> Visible {
        let winners = self.tasks.winners.range(stage.task(0)..=stage.task(u32::MAX));
        let files = winners.flat_map(|(_, winner)| {
            let files = winner.product.iter().flat_map(|product| &product.files);
            files.map(|file| (file.name.to_string(), Some(winner.attempt)))
        });
        files.collect()
    }
}

impl Oracle {
    pub(crate) fn revealed(&self, name: &str, writer: Option<AttemptId>) {
        let is_accepted = writer.is_some_and(|it| self.truth().tasks.accepted.contains(&it));
        self.check(Invariant::OnlyWinnersVisible, is_accepted, || {
            format!("{name} of {writer:?} is visible, and the log has not accepted it")
        });
    }

    pub(crate) fn sealed(&self, output: &str, visible: &Visible) {
        let truth = self.truth();
        let stage = truth.jobs.stage_of(output).filter(|&stage| self.is_complete(&truth, stage));
        let expected = stage.map(|stage| truth.files_of(stage));
        self.check(Invariant::SealedIsWhole, expected.as_ref() == Some(visible), || {
            format!("{output} is sealed with {visible:?}, and its winners left {expected:?}")
        });
    }

    /// For when every job has settled.
    pub(crate) fn audit_output(&self, output: &str, visible: &Visible, has_manifest: bool) {
        if has_manifest {
            return self.sealed(output, visible);
        }
        let truth = self.truth();
        let has_succeeded =
            truth.jobs.stage_of(output).is_some_and(|it| truth.jobs.has_succeeded(it));
        self.check(Invariant::NothingLost, !has_succeeded, || format!("{output} has no manifest"));
    }
}
