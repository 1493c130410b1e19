//! Folders that are removed with whatever was left in them. The main type is [`Scratch`].

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

const HOME_RANDOM_BYTES: usize = 10;
const HOME_EXTENSION: &str = "worker-scratch";

#[derive(Debug)]
pub(crate) struct Scratch(PathBuf);

/// An attempt's folder that was left as it was made. Renaming it costs a fraction of making another.
#[derive(Debug, Default)]
pub(crate) struct Spare {
    folder: Option<Scratch>,
    /// Those of a new folder.
    permissions: Option<Permissions>,
}

impl Spare {
    pub(crate) fn take_or_create(&mut self, path: PathBuf) -> io::Result<Scratch> {
        if let Some(mut folder) = self.folder.take()
            && fs::rename(&folder.0, &path).is_ok()
        {
            folder.0 = path;
            return Ok(folder);
        }
        let folder = Scratch::create(path)?;
        if self.permissions.is_none() {
            self.permissions = Some(fs::metadata(&folder.0)?.permissions());
        }
        Ok(folder)
    }

    /// Keeps the folder if it is as good as new, and otherwise removes it.
    pub(crate) fn offer(&mut self, folder: Scratch) {
        // The mode includes the type, so this also tells a folder from a link to one.
        let permissions = fs::symlink_metadata(&folder.0).ok().map(|it| it.permissions());
        let is_empty = || fs::read_dir(&folder.0).is_ok_and(|mut it| it.next().is_none());
        self.folder = (permissions == self.permissions && is_empty()).then_some(folder);
    }

    pub(crate) fn clear(&mut self) {
        self.folder = None;
    }
}

impl Scratch {
    pub(crate) fn create(path: PathBuf) -> io::Result<Self> {
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

pub(crate) fn remove(folder: &Path) {
    if fs::remove_dir(folder).is_ok() || fs::remove_dir_all(folder).is_ok() {
        return;
    }
    make_writable(folder);
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("cannot remove {}: {error}", folder.display());
        }
        _ => {}
    }
}

/// The folder of one life of a worker, which is locked for as long as that lasts.
#[derive(Debug)]
pub(crate) struct Home {
    pub(crate) folder: Scratch,
    _lock: File,
}

impl Home {
    /// Also removes those that this user's killed workers have left in `parent`.
    pub(crate) fn create(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix("neap-").rand_bytes(HOME_RANDOM_BYTES).tempdir_in(parent)?;
        let lock = File::open(&draft)?;
        // Where locks do not work, no other worker can take this one either.
        let _ = lock.try_lock();
        // It gets the name that others look for only once it is locked.
        let path = draft.path().with_extension(HOME_EXTENSION);
        fs::rename(draft.keep(), &path)?;
        let owner = lock.metadata()?.uid();
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let is_ours = || entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == owner);
            let is_dead = || File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok());
            if is_home(&entry.file_name().to_string_lossy()) && is_ours() && is_dead() {
                remove(&entry.path());
            }
        }
        Ok(Self { folder: Scratch(path), _lock: lock })
    }
}

fn is_home(name: &str) -> bool {
    let parts = name.strip_prefix("neap-").and_then(|rest| rest.split_once('.'));
    parts.is_some_and(|(random, end)| random.len() == HOME_RANDOM_BYTES && end == HOME_EXTENSION)
}

/// A link to `folder` that is safe in a shell without quotes, unless its own path is. Scripts are full
/// of a bare `$NEAP_OUTPUT`, and people's folders of spaces.
pub(crate) fn plain_alias(folder: &Path) -> Option<NamedTempFile<()>> {
    let is_special = |c: char| c.is_whitespace() || "*?[".contains(c);
    folder.to_string_lossy().contains(is_special).then_some(())?;
    tempfile::Builder::new().prefix("neap-").make(|alias| symlink(folder, alias)).ok()
}

/// Build tools and archives leave read-only folders, whose files cannot be removed.
fn make_writable(folder: &Path) {
    if fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            make_writable(&entry.path());
        }
    }
}
