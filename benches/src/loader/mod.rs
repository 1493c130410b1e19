//! The loader, measured as `loader_peers.py` measures its peers.

mod slow;

use std::{
    fs::{self, File},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use neap::data::{
    Dataset, Listing, Loader, LoaderBuilder, Location, ParquetWriter,
    arrow::{
        array::{AsArray, Int64Array, RecordBatch},
        datatypes::Int64Type,
    },
    object_store::local::LocalFileSystem,
};
use serde_json::{Value, json};

use slow::Slow;

const BATCH_ROWS: usize = 256;
const TIMED_EPOCHS: u64 = 3;

fn location(folder: &Path, delay_ms: u64) -> Result<Location> {
    if delay_ms == 0 {
        return Ok(Location::parse(".", folder)?);
    }
    let (files, delay) =
        (LocalFileSystem::new_with_prefix(folder)?, Duration::from_millis(delay_ms));
    Ok(Location::in_store("slow://bench", Arc::new(Slow { files, delay }), "".into()))
}

fn builder(shuffle_rows: usize) -> LoaderBuilder {
    Loader::builder().batch_size(BATCH_ROWS).shuffle_rows(shuffle_rows)
}

/// A first epoch warms the caches and checks the ids. Each of the others starts by listing the input.
pub(crate) async fn epochs(folder: &Path, shuffle_rows: usize, delay_ms: u64) -> Result<Value> {
    let input = [location(folder, delay_ms)?];
    let dataset = Dataset::open(Listing::of(&input).await?).await?;
    check_ids(builder(shuffle_rows).read(&dataset)?, dataset.rows()).await?;

    let mut runs = Vec::new();
    for seed in 1..=TIMED_EPOCHS {
        let start = Instant::now();
        let dataset = Dataset::open(Listing::of(&input).await?).await?;
        let mut loader = builder(shuffle_rows).seed(seed).read(&dataset)?;
        loader.try_next().await?;
        let first = start.elapsed();
        while loader.try_next().await?.is_some() {}
        runs.push((start.elapsed(), first, loader.stats()));
    }
    runs.sort_by_key(|&(seconds, ..)| seconds);
    let (seconds, first, stats) = runs[runs.len() / 2];
    ensure!(stats.rows == dataset.rows(), "{} rows of {} came", stats.rows, dataset.rows());
    Ok(json!({
        "seconds": seconds.as_secs_f64(),
        "rows_per_second": stats.rows as f64 / seconds.as_secs_f64(),
        "rows_per_second_after_first": (stats.rows as f64 - BATCH_ROWS as f64) / (seconds - first).as_secs_f64(),
        "peak_rss_mib": peak_mib()?,
        "fetching": stats.fetching.as_secs_f64(),
        "decoding": stats.decoding.as_secs_f64(),
        "batching": stats.batching.as_secs_f64(),
    }))
}

/// Compares sums of hashes, since a table of the ids would grow with the data and spoil the peak memory.
async fn check_ids(mut loader: Loader, rows: u64) -> Result<()> {
    let add = |sum: u64, id: u64| {
        let mixed = id.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        sum.wrapping_add((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9))
    };
    let mut sum = 0;
    while let Some(batch) = loader.try_next().await? {
        sum = batch["id"]
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .map(|&id| id as u64)
            .fold(sum, add);
    }
    ensure!(sum == (0..rows).fold(0, add), "not every id came exactly once");
    Ok(())
}

fn peak_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel gives no peak")?.trim().parse::<f64>()? / 1024.0)
}

/// The seconds to the first batch of so many files of 100 rows each, with and without a given schema.
pub(crate) async fn small_files(count: i64, shuffle_rows: usize, delay_ms: u64) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    for file in 0..count {
        let ids = Int64Array::from_iter_values(file * 100..(file + 1) * 100);
        let rows = RecordBatch::try_from_iter([("id", Arc::new(ids) as _)])?;
        let out = File::create(folder.path().join(format!("{file}.parquet")))?;
        let mut writer = ParquetWriter::new(out, rows.schema())?;
        writer.write(&rows)?;
        writer.finish()?;
    }
    let start = Instant::now();
    let listing = Listing::of(&[location(folder.path(), delay_ms)?]).await?;
    let listed = start.elapsed();
    let dataset = Dataset::open(listing.clone()).await?;
    builder(shuffle_rows).read(&dataset)?.try_next().await?.context("no batch came")?;
    let (first, start) = (start.elapsed(), Instant::now());
    builder(shuffle_rows)
        .read_listing(&listing, dataset.schema())?
        .try_next()
        .await?
        .context("no batch came")?;
    Ok(json!({
        "listing": listed.as_secs_f64(),
        "first": first.as_secs_f64(),
        "first_with_schema": start.elapsed().as_secs_f64(),
    }))
}
