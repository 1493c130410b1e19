//! The Python package as a user gets it: a wheel in a virtual environment outside the checkout.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    shell::{self, command},
    wheel::{self, Backends},
};

const EMBEDDING_REQUIREMENTS: &str = "examples/embed/requirements.txt";
const FETCH_MODEL: &str =
    "import sys; sys.path[0] = 'examples/embed'; import embed; embed.Embedder()";

/// Builds the wheel, and puts it with `packages` in the environment of this name. Gives its interpreter.
pub(crate) fn install(name: &str, debug: bool, packages: &[&str]) -> Result<PathBuf> {
    let wheel = wheel::build(&wheel::Options { backends: Backends::Default, debug, out: None })?;
    let folder = shell::cache()?.join(name);
    let python = folder.join("bin/python");
    if !python.exists() {
        shell::run(command("python3 -m venv --clear").arg(&folder))?;
    }
    let mut uv = command("uv pip install --quiet --reinstall-package neap-rs --python");
    // Peers are installed by pip, which does so too.
    uv.env("UV_COMPILE_BYTECODE", (!debug).to_string());
    shell::run(uv.arg(&python).arg(wheel).args(["-r", EMBEDDING_REQUIREMENTS]).args(packages))?;
    Ok(python)
}

/// Downloads what the embedding example needs, and gives the variables that keep it off the network.
pub(crate) fn offline(python: &Path) -> Result<[(&'static str, OsString); 3]> {
    let wheels = shell::cache()?.join("wheels");
    let mut download = Command::new(python);
    download.args(["-m", "pip", "download", "--quiet", "-r", EMBEDDING_REQUIREMENTS]);
    shell::run(download.args(["cloudpickle", "numpy", "pyarrow", "--dest"]).arg(&wheels))?;
    if shell::run(Command::new(python).args(["-B", "-c", FETCH_MODEL])).is_err() {
        eprintln!("warning: the embedding model cannot be downloaded");
    }
    Ok([
        ("UV_OFFLINE", "1".into()),
        ("UV_FIND_LINKS", wheels.into()),
        ("HF_HUB_OFFLINE", "1".into()),
    ])
}

pub(crate) fn tests() -> Result<Command> {
    let python = install("python-tests", true, &["-r", "crates/python/tests/requirements.txt"])?;
    let mut pytest = Command::new(&python);
    pytest.args(["-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", "crates/python/tests"]);
    // Without cached bytecode, each of the many imports of torch takes seconds.
    pytest.env_remove("PYTHONDONTWRITEBYTECODE").envs(offline(&python)?);
    Ok(pytest)
}
