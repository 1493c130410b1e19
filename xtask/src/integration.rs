//! `cargo xtask integration`: the tests that need more than Rust. Their modules are named `shared_*`.

use anyhow::Result;

use crate::shell::{self, command};

pub(crate) fn run() -> Result<()> {
    if shell::shared().is_none() {
        eprintln!("integration: skipped the tests that read ../shared, because it is not there");
        return Ok(());
    }
    shell::run(&mut command("cargo test --tests -- --ignored shared_"))
}
