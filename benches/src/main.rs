//! The measurements that `cargo xtask bench` takes inside a process. Each prints one line of JSON.

mod journal;

use clap::Parser;

#[derive(Parser)]
enum Measurement {
    /// Events and commits a second on SQLite
    Journal { writers: u32 },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let figures = match Measurement::parse() {
        Measurement::Journal { writers } => journal::measure(writers).await?,
    };
    println!("{figures}");
    Ok(())
}
