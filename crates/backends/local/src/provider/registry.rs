//! The files that say which machines exist. The main type is [`Registry`].
//!
//! | Folder | Holds |
//! | --- | --- |
//! | `requests` | what was done for each request |
//! | `live` | a record for each machine, locked from before it starts until its main process ends |
//! | `ended` | the same record, once nothing of the machine is left |
//! | `disks`, `logs` | each machine's folder, and its output |
//!
//! A record's first line is the machine's [`Origin`]. The main process adds the second, about itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use neap_cloud::{Machine, MachineState};
use neap_types::{MachineId, OfferingId, RequestId};
use serde::{Deserialize, Serialize};

use super::{
    host::{MainProcess, Sweep, Target},
    strays::Strays,
};
use crate::files::{Lock, create_private_folder, if_present, is_locked, name_for, open_private};

/// Short, because every listing reads these records.
const LISTED_AFTER_END: Duration = Duration::from_secs(120);
const REMEMBERED: Duration = Duration::from_secs(7 * 24 * 3600);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// A killed process that outlasts this is stuck in the kernel, and is left for a later call.
const END_PATIENCE: Duration = Duration::from_secs(2);
const SHUTDOWN_PATIENCE: Duration = Duration::from_millis(500);
const DRAFT_EXTENSION: &str = "draft";

#[derive(Debug)]
pub(super) struct Registry {
    folder: PathBuf,
    requests: PathBuf,
    live: PathBuf,
    ended: PathBuf,
    disks: PathBuf,
    logs: PathBuf,
    strays: Strays,
}

/// Where a machine came from.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) request: RequestId,
    pub(super) offering: OfferingId,
}

/// What a registered machine starts with.
pub(super) struct Berth {
    /// Locked for as long as any process has it open.
    pub(super) record: File,
    pub(super) disk: PathBuf,
    pub(super) log: File,
}

struct Record {
    id: MachineId,
    /// Missing only if the host lost power, and the record with it.
    origin: Option<Origin>,
    main: Option<MainProcess>,
    /// Whether the main process runs, or is about to.
    is_alive: bool,
}

impl Registry {
    pub(super) fn new(folder: &Path) -> Self {
        let [requests, live, ended, disks, logs] =
            ["requests", "live", "ended", "disks", "logs"].map(|name| folder.join(name));
        Self {
            folder: folder.into(),
            requests,
            live,
            ended,
            disks,
            logs,
            strays: Strays::default(),
        }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn log_file(&self, id: &MachineId) -> PathBuf {
        self.logs.join(format!("{id}.log"))
    }

    /// Waits for any other launch of the same request, and gives its file.
    pub(super) fn lock_request(&self, request: &RequestId) -> io::Result<Lock> {
        for folder in [&self.requests, &self.live, &self.ended, &self.disks, &self.logs] {
            create_private_folder(folder)?;
        }
        Lock::wait_for(open_private(&self.requests.join(name_for(request.as_str())))?)
    }

    /// Lists a machine as alive, until the berth's record is closed everywhere.
    pub(super) fn register(&self, id: &MachineId, origin: &Origin) -> io::Result<Berth> {
        let record = publish(&self.live.join(id.as_str()), origin)?;
        let disk = self.disks.join(id.as_str());
        create_private_folder(&disk)?;
        Ok(Berth { record, disk, log: open_private(&self.log_file(id))? })
    }

    /// Lists a machine as terminated if it has no record, as when its launcher died just before.
    pub(super) fn ensure_listed(&self, id: &MachineId, origin: &Origin) -> io::Result<()> {
        let ended = self.ended.join(id.as_str());
        if !self.live.join(id.as_str()).try_exists()? && !ended.try_exists()? {
            publish(&ended, origin)?;
        }
        Ok(())
    }

    /// Removes every trace of a machine that could not start.
    pub(super) fn forget(&self, id: &MachineId) -> io::Result<()> {
        self.clear_away(id)?;
        // A listing may have found it dead already.
        for folder in [&self.live, &self.ended] {
            if_present(fs::remove_file(folder.join(id.as_str())))?;
        }
        Ok(())
    }

    /// Also ends what is left of each machine whose main process has died.
    pub(super) fn list(&self) -> io::Result<Vec<Machine>> {
        self.strays.search(&self.live, &self.disks)?;
        let live = self.read_live(|_| true)?;
        self.end(live.iter().filter(|record| !record.is_alive).map(Record::target).collect())?;
        let mut machines = BTreeMap::new();
        let mut add = |record: Record, state| {
            if let Some(Origin { request, offering }) = record.origin {
                machines
                    .insert(record.id.clone(), Machine::new(record.id, request, offering, state));
            }
        };
        live.into_iter().for_each(|record| add(record, MachineState::Alive));
        // Records only move from `live` to `ended`, so reading in that order misses none.
        for path in entries(&self.ended)? {
            if is_older(&path, LISTED_AFTER_END) {
                if_present(fs::remove_file(&path))?;
            } else if let Some(record) = Record::read(&path, false)? {
                add(record, MachineState::Terminated);
            }
        }
        for id in self.strays.ended_within(LISTED_AFTER_END) {
            let Origin { request, offering } = Origin::unknown();
            let machine = Machine::new(id.clone(), request, offering, MachineState::Terminated);
            machines.insert(id, machine);
        }
        Ok(machines.into_values().collect())
    }

    /// Whether they have all ended.
    pub(super) fn terminate(&self, ids: &BTreeSet<MachineId>) -> io::Result<bool> {
        self.strays.search(&self.live, &self.disks)?;
        self.shut_down(ids)?;
        let mut wait = Wait::new();
        loop {
            let records = self.read_live(|id| ids.contains(id))?;
            // A machine that is being launched has no process to signal for a moment.
            let (starting, started): (Vec<_>, Vec<_>) =
                records.iter().partition(|record| record.is_alive && record.main.is_none());
            let have_ended = self.end(started.into_iter().map(Record::target).collect())?;
            if starting.is_empty() || !wait.pause() {
                return Ok(have_ended && starting.is_empty());
            }
        }
    }

    /// Gives the main processes a moment to end their own children, which would otherwise be left
    /// for an init that may never reap them.
    fn shut_down(&self, ids: &BTreeSet<MachineId>) -> io::Result<()> {
        let running = || -> io::Result<Vec<_>> {
            let records = self.read_live(|id| ids.contains(id))?;
            Ok(records.iter().filter(|it| it.is_alive).filter_map(|it| it.main).collect())
        };
        running()?.into_iter().for_each(MainProcess::ask_to_end);
        let mut wait = Wait::new();
        while !running()?.is_empty() && wait.pause_within(SHUTDOWN_PATIENCE) {}
        Ok(())
    }

    /// Kills everything on the machines, and says whether it is all gone.
    fn end(&self, targets: Vec<Target>) -> io::Result<bool> {
        if targets.is_empty() {
            return Ok(true);
        }
        let ids: Vec<_> = targets.iter().map(|target| target.id.clone()).collect();
        let (mut sweep, mut wait) = (Sweep::new(targets), Wait::new());
        while !sweep.pass()? && wait.pause() {}
        for id in ids.iter().filter(|id| !sweep.has_survivors(id)) {
            self.clear_away(id)?;
            self.strays.note_end(id);
            let live = self.live.join(id.as_str());
            if_present(touch(&live).and_then(|()| fs::rename(live, self.ended.join(id.as_str()))))?;
        }
        Ok(!ids.iter().any(|id| sweep.has_survivors(id)))
    }

    fn clear_away(&self, id: &MachineId) -> io::Result<()> {
        remove_disk(&self.disks.join(id.as_str()));
        let log = self.log_file(id);
        if fs::metadata(&log).is_ok_and(|metadata| metadata.len() == 0) {
            if_present(fs::remove_file(log))?;
        }
        Ok(())
    }

    fn read_live(&self, is_wanted: impl Fn(&MachineId) -> bool) -> io::Result<Vec<Record>> {
        let paths = entries(&self.live)?.into_iter().filter(|path| is_wanted(&id_of(path)));
        let records = paths.filter_map(|path| Record::read(&path, true).transpose());
        let strays = self.strays.live().into_iter().filter(|(id, _)| is_wanted(id));
        records.chain(strays.map(|(id, main)| Record::of_stray(id, main))).collect()
    }

    /// Removes the old files that no live machine needs, unless that was done lately.
    pub(super) fn prune(&self) -> io::Result<()> {
        let marker = self.folder.join("pruned");
        if marker.try_exists()? && !is_older(&marker, PRUNE_INTERVAL) {
            return Ok(());
        }
        open_private(&marker).and_then(|_| touch(&marker))?;
        let mut needed = BTreeSet::new();
        for Record { id, origin, .. } in self.read_live(|_| true)? {
            needed.extend(origin.map(|it| self.requests.join(name_for(it.request.as_str()))));
            let [record, disk] = [&self.live, &self.disks].map(|folder| folder.join(id.as_str()));
            needed.extend([record, disk, self.log_file(&id)]);
        }
        for folder in [&self.requests, &self.live, &self.disks, &self.logs] {
            for path in entries(folder)? {
                if needed.contains(&path) || !is_older(&path, REMEMBERED) {
                    continue;
                }
                if *folder == self.disks {
                    remove_disk(&path);
                } else {
                    if_present(fs::remove_file(path))?;
                }
            }
        }
        Ok(())
    }
}

impl Origin {
    fn unknown() -> Self {
        Self { request: "unknown".into(), offering: "unknown".into() }
    }
}

impl Record {
    fn of_stray(id: MachineId, main: MainProcess) -> io::Result<Self> {
        let is_alive = main.is_running()?;
        Ok(Self { id, origin: Some(Origin::unknown()), main: Some(main), is_alive })
    }

    fn read(path: &Path, may_be_alive: bool) -> io::Result<Option<Self>> {
        if path.extension().is_some() {
            return Ok(None);
        }
        let Some(mut file) = if_present(File::open(path))? else { return Ok(None) };
        // The lock comes first: once it is free, the text can no longer grow.
        let is_locked = may_be_alive && is_locked(&file)?;
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let mut lines = text.splitn(2, |&byte| byte == b'\n');
        let origin = lines.next().and_then(|line| serde_json::from_slice(line).ok());
        let main = lines.next().filter(|line| line.ends_with(b"\n")).and_then(MainProcess::parse);
        // The lock alone is not enough, as a process that the main one started may share it.
        let is_alive = is_locked && main.map_or(Ok(true), MainProcess::is_running)?;
        Ok(Some(Self { id: id_of(path), origin, main, is_alive }))
    }

    fn target(&self) -> Target {
        Target { id: self.id.clone(), main: self.main, main_is_running: self.is_alive }
    }
}

/// Pauses that start short, since a killed process is as a rule gone within a millisecond.
struct Wait(Instant);

#[allow(clippy::disallowed_methods, reason = "processes end in real time")]
impl Wait {
    fn new() -> Self {
        Self(Instant::now())
    }

    /// False once it is time to give up.
    fn pause(&mut self) -> bool {
        self.pause_within(END_PATIENCE)
    }

    fn pause_within(&mut self, patience: Duration) -> bool {
        let waited = self.0.elapsed();
        thread::sleep((waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
        waited < patience
    }
}

/// Makes a record appear whole and already locked.
fn publish(path: &Path, origin: &Origin) -> io::Result<File> {
    let draft = path.with_extension(DRAFT_EXTENSION);
    let mut record = open_private(&draft)?;
    record.set_len(0)?;
    record.lock()?;
    record.write_all(format!("{}\n", serde_json::to_string(origin)?).as_bytes())?;
    fs::rename(draft, path)?;
    Ok(record)
}

/// A disk that cannot be removed is no reason to say that its machine still runs.
fn remove_disk(disk: &Path) {
    let remove = || if_present(fs::remove_dir_all(disk));
    if let Err(error) = remove().or_else(|_| make_writable(disk).and_then(|()| remove())) {
        tracing::warn!("cannot remove {}: {error}", disk.display());
    }
}

/// Some tools leave read-only folders behind, whose files cannot be removed.
fn make_writable(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir()) {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        entries(path)?.iter().try_for_each(|entry| make_writable(entry))?;
    }
    Ok(())
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if_present(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}

fn id_of(record: &Path) -> MachineId {
    record.file_name().unwrap_or_default().to_string_lossy().as_ref().into()
}

#[allow(clippy::disallowed_methods, reason = "files are dated by the host's clock")]
fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}

fn is_older(path: &Path, age: Duration) -> bool {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}
