//! Finding the files that a stage ships. The main type is [`Survey`].

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

use neap_types::{closest, describe};
use walkdir::WalkDir;

use super::Parcel;

/// Folders count too, or a walk through a tree of them would have no bound.
const ENTRIES_MAX: usize = 10_000;
const BYTES_MAX: u64 = 1 << 30;
/// These change while the code does not, which would keep a job from resuming.
const SKIPPED: [&str; 2] = [".git", "__pycache__"];

/// The files under some paths of a job's folder. None has been read yet.
#[derive(Clone, Debug)]
pub struct Survey {
    pub(super) folder: PathBuf,
    /// What was named, relative to the folder.
    pub(super) paths: BTreeSet<String>,
    /// Relative to the folder.
    pub(super) files: BTreeSet<PathBuf>,
    entries: usize,
    bytes: u64,
}

/// Why files cannot be shipped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot ship {path:?}: {why}")]
pub struct SurveyError {
    /// The path at fault, as it was given.
    pub path: String,
    why: String,
}

impl Survey {
    /// Lists `paths`, which must be inside `folder`. A link stands for what it leads to, as that may
    /// not exist elsewhere. Nothing under `left_out`, whose paths have no links in them, is taken.
    pub fn of(folder: &Path, paths: &[String], left_out: &[PathBuf]) -> Result<Self, SurveyError> {
        let (named, files) = Default::default();
        let mut survey = Self { folder: folder.into(), paths: named, files, entries: 0, bytes: 0 };
        for path in paths {
            survey.add(path, left_out).map_err(|why| SurveyError { path: path.clone(), why })?;
        }
        Ok(survey)
    }

    /// Reads the files, to give them their hash.
    pub fn pack(self) -> std::io::Result<Parcel> {
        Parcel::new(self)
    }

    fn add(&mut self, given: &str, left_out: &[PathBuf]) -> Result<(), String> {
        if given.is_empty() {
            return Err("name a file or a folder, or \".\" for the job's whole folder".into());
        }
        let (root, relative) = self.place(given)?;
        let name = relative.to_str().filter(|name| !name.is_empty()).unwrap_or(".");
        if !self.paths.insert(name.to_owned()) {
            return Ok(());
        }
        let is_left_out = |path: &Path| {
            let real = path.canonicalize();
            real.is_ok_and(|real| left_out.iter().any(|folder| real.starts_with(folder)))
        };
        if is_left_out(&root) {
            return Err("it is in the state folder or in an output, which never travel".into());
        }
        fs::metadata(&root).map_err(|error| match error.kind() {
            ErrorKind::NotFound => missing(&root),
            _ => error.to_string(),
        })?;
        let mut has_file = false;
        let walk = WalkDir::new(&root).follow_links(true).into_iter().filter_entry(|entry| {
            let is_skipped = SKIPPED.iter().any(|name| entry.file_name() == *name);
            entry.depth() == 0 || !(is_skipped || is_left_out(entry.path()))
        });
        for entry in walk {
            let entry = entry.map_err(|error| describe(&error))?;
            let metadata = fs::metadata(entry.path()).map_err(|error| error.to_string())?;
            let name = entry.path().strip_prefix(&self.folder).unwrap_or(entry.path());
            has_file |= metadata.is_file();
            if !metadata.is_file() {
                self.count(0)?;
            } else if self.files.insert(name.into()) {
                self.count(metadata.len())?;
            }
        }
        if has_file { Ok(()) } else { Err("it holds no file that could be shipped".into()) }
    }

    /// The path in full, and from the folder.
    fn place(&self, given: &str) -> Result<(PathBuf, PathBuf), String> {
        let mut full = PathBuf::new();
        for component in self.folder.join(given).components() {
            match component {
                Component::ParentDir => drop(full.pop()),
                other => full.push(other),
            }
        }
        let relative = full.strip_prefix(&self.folder).map(PathBuf::from).map_err(|_| {
            let folder = self.folder.display();
            format!(
                "it is outside the job's folder, {folder}; make a link to it there, and name that"
            )
        })?;
        Ok((full, relative))
    }

    fn count(&mut self, bytes: u64) -> Result<(), String> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        let limit = if self.entries > ENTRIES_MAX {
            format!("{ENTRIES_MAX} shipped files and folders")
        } else if self.bytes > BYTES_MAX {
            format!("{} GiB of shipped files", BYTES_MAX >> 30)
        } else {
            return Ok(());
        };
        Err(format!(
            "that passes a stage's limit of {limit}; ship the code, and read data in place"
        ))
    }
}

fn missing(path: &Path) -> String {
    if path.is_symlink() {
        return "it is a link that leads nowhere".into();
    }
    let typed = path.file_name().unwrap_or_default().to_string_lossy();
    let siblings = path.parent().and_then(|parent| fs::read_dir(parent).ok());
    let siblings = siblings.into_iter().flatten().flatten().take(ENTRIES_MAX);
    let names: Vec<_> = siblings.flat_map(|entry| entry.file_name().into_string()).collect();
    let alike = names.iter().filter(|name| name.len().abs_diff(typed.len()) <= 3);
    let remedy = match closest(&typed, alike.map(String::as_str)) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None if path.to_string_lossy().contains('*') => {
            "; patterns are not expanded, so name the folder".into()
        }
        None => String::new(),
    };
    format!("{} does not exist{remedy}", path.display())
}
