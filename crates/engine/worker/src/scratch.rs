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
