//! Finding a command's program, and saying why it cannot be run.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
};

/// Finds a program as a shell in `folder` with this `PATH` would, or says why it cannot be run.
pub fn find_program(
    name: &str,
    search_path: Option<&OsString>,
    folder: &Path,
) -> Result<PathBuf, String> {
    let search_path = search_path.map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
    let folders = env::split_paths(search_path).map(|entry| folder.join(entry));
    let found = which::which_in(name, env::join_paths(folders).ok(), folder);
    found.map_err(|_| match (folder.join(name), name.contains('/')) {
        (path, true) if path.is_file() => {
            format!("the command {name:?} is not executable: run `chmod +x` on it")
        }
        (_, true) => format!("the command {name:?} was not found in {}", folder.display()),
        (path, false) if path.is_file() => {
            format!(
                "the command {name:?} was not found on PATH: write \"./{name}\" for the one here"
            )
        }
        (_, false) if name.contains(' ') => format!(
            "the command {name:?} was not found on PATH: give the program and each argument as \
             separate words, or use `sh -c`"
        ),
        (_, false) => {
            format!("the command {name:?} was not found on PATH: install it or give its path")
        }
    })
}

pub(super) fn explain(program: &Path, folder: &Path, error: &io::Error) -> String {
    let hint = match rustix::io::Errno::from_io_error(error) {
        Some(rustix::io::Errno::NOEXEC) => "; a script needs a first line such as #!/bin/sh",
        Some(rustix::io::Errno::NOENT) if !folder.is_dir() => "; the job's folder is gone",
        Some(rustix::io::Errno::NOENT) if program.is_file() => {
            "; its #! line names a missing interpreter, or ends in a Windows line break"
        }
        _ => "",
    };
    format!("cannot start {}: {error}{hint}", program.display())
}
