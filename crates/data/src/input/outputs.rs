//! Tells, from the names in a listing, whether a job has yet to finish writing there.

use std::collections::HashSet;

use object_store::path::Path as StorePath;

/// The folders that a job has claimed, and those that have their manifest.
#[derive(Default)]
pub(super) struct Outputs {
    claimed: HashSet<StorePath>,
    sealed: HashSet<StorePath>,
}

impl Outputs {
    pub(super) fn note_file(&mut self, file: &StorePath) {
        match file.filename() {
            Some("_SUCCESS") => self.sealed.extend(file.parent()),
            Some("owner") => file.parent().iter().for_each(|folder| self.note_folder(folder)),
            _ => {}
        }
    }

    pub(super) fn note_folder(&mut self, folder: &StorePath) {
        if folder.filename() == Some("_neap") {
            self.claimed.extend(folder.parent());
        }
    }

    /// Whether any of these files lies in an output that is not complete.
    pub(super) fn lack_rows<'a>(&self, mut files: impl Iterator<Item = &'a StorePath>) -> bool {
        let open: Vec<_> = self.claimed.difference(&self.sealed).collect();
        files.any(|file| open.iter().any(|folder| file.prefix_matches(folder)))
    }
}
