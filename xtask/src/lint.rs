//! `cargo xtask lint`.

use anyhow::Result;

use crate::{
    layers,
    shell::{self, command},
};

/// The quick ones first. The advisories are left out, as they need the internet.
const CHECKS: [&str; 6] = [
    "cargo fmt --all --check",
    "ruff check .",
    "ruff format --check .",
    "mypy .",
    "cargo-deny check bans licenses sources",
    "cargo clippy --workspace --all-targets --features neap-tests/etcd -- --deny warnings",
];

pub(crate) fn run() -> Result<()> {
    layers::check_workspace()?;
    CHECKS.into_iter().try_for_each(|line| {
        eprintln!("lint: {line}");
        shell::run(&mut command(line))
    })
}
