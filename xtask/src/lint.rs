//! `cargo xtask lint`.

use anyhow::Result;

use crate::{
    integration::SERVERS,
    layers,
    shell::{self, command},
};

/// The quick ones first. The advisories are left out, as they need the internet.
const CHECKS: [&str; 5] = [
    "cargo fmt --all --check",
    "ruff check .",
    "ruff format --check .",
    "mypy .",
    "cargo-deny check bans licenses sources",
];

pub(crate) fn run() -> Result<()> {
    layers::check_workspace()?;
    let clippy =
        format!("cargo clippy --workspace --all-targets --features {SERVERS} -- --deny warnings");
    CHECKS.into_iter().chain([clippy.as_str()]).try_for_each(|line| {
        eprintln!("lint: {line}");
        shell::run(&mut command(line))
    })
}
