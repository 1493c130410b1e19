//! A folder that is removed with whatever was left in it.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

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
        if fs::remove_dir(&self.0).is_ok() || fs::remove_dir_all(&self.0).is_ok() {
            return;
        }
        make_writable(&self.0);
        match fs::remove_dir_all(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", self.0.display());
            }
            _ => {}
        }
    }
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
