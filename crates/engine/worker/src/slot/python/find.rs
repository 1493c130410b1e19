//! Finding Python, and the programs that come with it.

use std::{
    env,
    path::{Path, PathBuf},
};

const VARIABLE: &str = "NEAP_PYTHON";

/// The interpreter that this process's user means: `$NEAP_PYTHON`, that of the active virtual
/// environment, that of the one which holds this program, or the first on `PATH`.
pub fn find_python() -> Result<PathBuf, String> {
    chosen()?.or_else(usual).ok_or_else(missing)
}

/// On another machine than the submitter's, the nearest thing to its `interpreter` of `version`.
pub(super) fn find_like(interpreter: &Path, version: &str) -> Result<PathBuf, String> {
    let same = || interpreter.is_file().then(|| interpreter.to_owned());
    let found = chosen()?.or_else(same).or_else(of_environment);
    found.or_else(|| on_path(&format!("python{version}"))).or_else(usual).ok_or_else(missing)
}

/// The package `neap-rs` depends on uv, which is so installed beside it. uv's own installer uses the
/// last place, which services do not have on their `PATH`.
pub(super) fn find_uv(interpreter: &Path) -> Option<PathBuf> {
    let neighbours = env::current_exe().into_iter().chain([interpreter.to_owned()]);
    let beside = neighbours.map(|it| it.with_file_name("uv")).find(|it| it.is_file());
    let at_home = || Some(env::home_dir()?.join(".local/bin/uv")).filter(|it| it.is_file());
    beside.or_else(|| on_path("uv")).or_else(at_home)
}

fn chosen() -> Result<Option<PathBuf>, String> {
    let Some(name) = env::var_os(VARIABLE).filter(|name| !name.is_empty()) else { return Ok(None) };
    // Links are not followed: a virtual environment's interpreter is one.
    let found = which::which(&name).ok().and_then(|path| std::path::absolute(path).ok());
    let wrong = || format!("{VARIABLE} is {name:?}, which is no program: correct it, or unset it");
    found.map(Some).ok_or_else(wrong)
}

fn of_environment() -> Option<PathBuf> {
    let active = env::var_os("VIRTUAL_ENV").filter(|it| !it.is_empty()).map(PathBuf::from);
    let own = env::current_exe().ok().and_then(|it| Some(it.parent()?.parent()?.to_owned()));
    let own = own.filter(|it| it.join("pyvenv.cfg").is_file() || it.join("conda-meta").is_dir());
    active.into_iter().chain(own).map(|it| it.join("bin/python")).find(|it| it.is_file())
}

fn usual() -> Option<PathBuf> {
    of_environment().or_else(|| on_path("python3")).or_else(|| on_path("python"))
}

fn on_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(which::which(name).ok()?).ok()
}

fn missing() -> String {
    format!("no Python was found on PATH: install it, or set {VARIABLE} to its path")
}
