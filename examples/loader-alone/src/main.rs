//! Fits a line to shuffled batches. The training stops partway, and goes on from a checkpoint.
//!
//! It uses `neap-data` alone, with no cluster and no async runtime: `cargo run -p loader-alone`.

use std::{fs::File, path::Path, sync::Arc};

use anyhow::Result;
use futures::executor::block_on;
use neap_data::{
    Dataset, Listing, Loader, Location, ParquetWriter,
    arrow::{
        array::{AsArray, Float64Array, RecordBatch},
        datatypes::Float64Type,
    },
};

const EPOCHS: u64 = 3;

#[derive(Clone, Default)]
struct Checkpoint {
    slope: f64,
    offset: f64,
    steps: u64,
    /// One line of JSON.
    loader: Option<String>,
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_points(folder.path())?;
    let dataset = block_on(async {
        Dataset::open(Listing::of(&[Location::parse("*.parquet", folder.path())?]).await?).await
    })?;

    let stopped = train(&dataset, Checkpoint::default(), 500)?;
    println!(
        "stopped after {} steps, with {}",
        stopped.steps,
        stopped.loader.as_deref().unwrap_or("")
    );
    let resumed = train(&dataset, stopped, u64::MAX)?;
    let unbroken = train(&dataset, Checkpoint::default(), u64::MAX)?;
    for (name, Checkpoint { slope, offset, steps, .. }) in
        [("resumed", resumed), ("unbroken", unbroken)]
    {
        println!("{name}: y = {slope} x + {offset}, after {steps} steps");
    }
    Ok(())
}

fn train(dataset: &Dataset, mut model: Checkpoint, steps_max: u64) -> Result<Checkpoint> {
    let mut loader =
        Loader::builder().batch_size(256).shuffle_rows(10_000).seed(7).read(dataset)?;
    if let Some(state) = &model.loader {
        loader.restore(&state.parse()?)?;
    }
    let mut batches = loader.blocking();
    for epoch in batches.loader().epoch()..EPOCHS {
        batches.loader_mut().set_epoch(epoch);
        while model.steps < steps_max
            && let Some(batch) = batches.next()
        {
            model.learn(&batch?);
        }
        if model.steps == steps_max {
            break;
        }
    }
    Ok(Checkpoint { loader: Some(batches.loader().state().to_string()), ..model })
}

impl Checkpoint {
    /// One step of gradient descent.
    fn learn(&mut self, batch: &RecordBatch) {
        let [xs, ys] = ["x", "y"].map(|name| batch[name].as_primitive::<Float64Type>().values());
        let (rate, slope, offset) = (0.1 / batch.num_rows() as f64, self.slope, self.offset);
        for (x, y) in xs.iter().zip(ys) {
            let error = slope * x + offset - y;
            self.slope -= rate * error * x;
            self.offset -= rate * error;
        }
        self.steps += 1;
    }
}

/// Points near y = 3x + 1, sorted by x over 20 files: the worst order to learn from.
fn write_points(folder: &Path) -> Result<()> {
    for file in 0..20 {
        let xs = (file * 5_000..(file + 1) * 5_000).map(|row| f64::from(row) / 100_000.0);
        let ys = xs.clone().map(|x| 3.0 * x + 1.0 + (x * 1e6).sin() / 10.0);
        let points = RecordBatch::try_from_iter([
            ("x", Arc::new(Float64Array::from_iter_values(xs)) as _),
            ("y", Arc::new(Float64Array::from_iter_values(ys)) as _),
        ])?;
        let out = File::create(folder.join(format!("{file:02}.parquet")))?;
        let mut writer = ParquetWriter::new(out, points.schema())?;
        writer.write(&points)?;
        writer.finish()?;
    }
    Ok(())
}
