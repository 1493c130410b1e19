//! `cargo xtask wheel`: the Python package, with the command `neap` in it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cargo_metadata::MetadataCommand;
use clap::{Args, ValueEnum};

use crate::shell::{self, command};

/// maturin puts what it finds here among the wheel's programs.
const SCRIPTS: &str = "crates/python/neap.data/scripts";

#[derive(Args)]
pub(crate) struct Options {
    /// Which backends the command gets
    #[arg(long, default_value = "all")]
    pub(crate) backends: Backends,
    /// Build without optimising, for tests
    #[arg(long)]
    pub(crate) debug: bool,
    /// The folder to put it in [default: `wheels` in the target folder]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Backends {
    /// As in a release
    All,
    /// All but EC2, whose SDK takes ten minutes to build
    NoEc2,
    /// Those of a plain `cargo build`: folders, S3 and local workers
    Default,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    build(options).map(|wheel| println!("{}", wheel.display()))
}

pub(crate) fn build(options: &Options) -> Result<PathBuf> {
    let features = match options.backends {
        Backends::All => "neap-python/backends,neap-python/ec2",
        Backends::NoEc2 => "neap-python/backends",
        Backends::Default => "neap-python/command",
    };
    let (profile, folder) = if options.debug { ("dev", "debug") } else { ("release", "release") };
    let flags = format!("--locked --profile {profile} --features {features}");
    // Naming both packages gives their dependencies the features that maturin's build will ask for.
    shell::run(&mut command(&format!("cargo build -p neap -p neap-python --bin neap {flags}")))?;
    let target = PathBuf::from(MetadataCommand::new().no_deps().exec()?.target_directory);
    let program = Path::new(SCRIPTS).join("neap");
    fs::create_dir_all(SCRIPTS)?;
    shell::run(command("strip -S -o").arg(&program).arg(target.join(folder).join("neap")))?;

    let draft = tempfile::tempdir()?;
    let mut maturin = command(&format!("maturin build -m crates/python/Cargo.toml {flags}"));
    // maturin sees only the library, and the command may need a later C library than that.
    maturin
        .args(glibc().iter().flat_map(|it| ["--compatibility".into(), format!("manylinux_{it}")]));
    let built = shell::run(
        maturin
            .args(["--compression-level", if options.debug { "1" } else { "6" }, "--out"])
            .arg(draft.path()),
    );
    fs::remove_dir_all(Path::new(SCRIPTS).with_file_name(""))?;
    built?;

    let made = fs::read_dir(&draft)?.next().context("maturin made no wheel")??;
    let out = options.out.clone().unwrap_or(target.join("wheels"));
    fs::create_dir_all(&out)?;
    let wheel = out.join(made.file_name());
    fs::copy(made.path(), &wheel)?;
    Ok(wheel)
}

/// This machine's version, as in `2_36`.
fn glibc() -> Option<String> {
    let said = command("getconf GNU_LIBC_VERSION").output().ok()?.stdout;
    Some(str::from_utf8(&said).ok()?.trim().strip_prefix("glibc ")?.replace('.', "_"))
}
