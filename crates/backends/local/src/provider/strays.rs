//! Machines that outlived their records, as when the state folder was deleted. The main type is
//! [`Strays`].
//!
//! They are kept in memory, so that looking for them never brings a deleted folder back.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use neap_types::MachineId;

use super::host::{MainProcess, find_machines};
use crate::files::{FileId, if_present};

#[derive(Debug, Default)]
pub(super) struct Strays(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    /// The folder of records as of the last search. While it stays in place, no record is lost.
    records: Option<File>,
    live: BTreeMap<MachineId, MainProcess>,
    ended: BTreeMap<MachineId, Instant>,
}

impl Strays {
    /// Looks for machines with a disk in `disks` and no record in `records`, unless that folder is
    /// the same one as last time.
    pub(super) fn search(&self, records: &Path, disks: &Path) -> io::Result<()> {
        let mut known = self.known();
        let searched = known.records.as_ref().map(File::metadata).transpose()?;
        if searched.is_some_and(|metadata| FileId::of(&metadata).is_at(records)) {
            return Ok(());
        }
        let folder = if_present(File::open(records))?;
        let is_ours = |theirs: &Path| theirs == disks || resolve(theirs) == resolve(disks);
        for (id, main) in find_machines(is_ours)? {
            // A record is made before its process starts, so it is looked for afterwards.
            if !records.join(id.as_str()).try_exists()? {
                known.ended.remove(&id);
                known.live.entry(id).or_insert(main);
            }
        }
        known.records = folder;
        Ok(())
    }

    pub(super) fn live(&self) -> BTreeMap<MachineId, MainProcess> {
        self.known().live.clone()
    }

    /// Does nothing for a machine that has a record.
    #[allow(clippy::disallowed_methods, reason = "processes end in real time")]
    pub(super) fn note_end(&self, id: &MachineId) {
        let mut known = self.known();
        if known.live.remove(id).is_some() {
            known.ended.insert(id.clone(), Instant::now());
        }
    }

    pub(super) fn ended_within(&self, age: Duration) -> Vec<MachineId> {
        let mut known = self.known();
        known.ended.retain(|_, at| at.elapsed() <= age);
        known.ended.keys().cloned().collect()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Follows the links in as much of a path as still exists, since a folder has many spellings.
fn resolve(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(fs::canonicalize(ancestor).ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or_else(|| path.into())
}
