//! Batches, shards, and how the loader treats its store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use neap_data::arrow::array::{AsArray, RecordBatch};
use neap_data::arrow::datatypes::Int64Type;
use neap_data::object_store::ObjectStoreExt;
use neap_data::object_store::memory::InMemory;
use neap_data::object_store::throttle::{ThrottleConfig, ThrottledStore};
use neap_data::{Dataset, Listing, Loader, Location, ParquetWriter, Shard};
use tempfile::TempDir;

use crate::samples::{flat_columns, nested_columns};
use crate::support::*;

/// Files of row groups of random sizes, some empty, with the ids counting up. Also where each group ends.
fn random_dataset(random: &mut fastrand::Rng) -> (TempDir, Dataset, Vec<i64>) {
    let folder = tempfile::tempdir().unwrap();
    let (mut rows, mut borders) = (0, Vec::new());
    for file in 0..random.usize(1..5) {
        let mut groups = Vec::new();
        for _ in 0..random.usize(1..5) {
            let most = random.choice([1, 3, 50, 50, 12_000]).unwrap();
            groups.push(id_table(rows..rows + random.i64(0..most)));
            rows += groups.last().unwrap().num_rows() as i64;
            borders.push(rows);
        }
        put(folder.path(), &format!("{file}.parquet"), parquet(&groups));
    }
    let dataset = open(folder.path(), ".").unwrap();
    assert_eq!(dataset.rows(), rows as u64);
    (folder, dataset, borders)
}

#[test]
fn batches_are_exact_whatever_the_blocks_threads_and_memory() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (_folder, dataset, _) = random_dataset(random);
        let (size, drop_last) =
            (random.choice([1, 7, 256, 10_000, 1 << 40]).unwrap(), random.bool());
        let builder = Loader::builder()
            .threads(random.usize(1..6))
            .memory(random.choice([1, 100_000, 1 << 30]).unwrap());

        let blocks = drain(builder.clone().read(&dataset)).unwrap();
        assert_eq!(
            blocks,
            drain(Loader::builder().threads(1).read(&dataset)).unwrap(),
            "seed {seed}"
        );

        let batches = drain(builder.batch_size(size).drop_last(drop_last).read(&dataset)).unwrap();
        let all: Vec<i64> = (0..dataset.rows() as i64).collect();
        let expected = all.chunks(size).filter(|chunk| chunk.len() == size || !drop_last);
        assert!(batches.chunks(1).map(ids).eq(expected), "seed {seed}");
    }
}

#[test]
fn shards_hold_each_row_once() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (_folder, dataset, borders) = random_dataset(random);
        let count = random.usize(0..20);
        let shards: Vec<Shard> =
            serde_json::from_str(&serde_json::to_string(&dataset.shards(count)).unwrap()).unwrap();
        assert_eq!(shards.len(), count.min(dataset.rows() as usize).max(1), "seed {seed}");

        let mut seen = Vec::new();
        for shard in &shards {
            let found = ids(&drain(Loader::builder().read_shard(shard, dataset.schema())).unwrap());
            assert_eq!(found.len() as u64, shard.rows(), "seed {seed}");
            assert!(shard.rows() > 0 || dataset.rows() == 0, "seed {seed}");
            seen.extend(found);
            assert!(
                count > dataset.row_groups() || borders.contains(&(seen.len() as i64)),
                "seed {seed}"
            );
        }
        assert!(seen.into_iter().eq(0..dataset.rows() as i64), "seed {seed}");
    }
}

#[test]
fn shards_are_balanced() {
    let cases: [(&[i64], usize, &[u64]); 5] = [
        (&[10; 8], 3, &[30, 20, 30]),
        (&[1, 1, 1, 97], 2, &[3, 97]),
        (&[97, 1, 1, 1], 3, &[97, 2, 1]),
        (&[10], 4, &[3, 3, 2, 2]),
        (&[0], 4, &[0]),
    ];
    for (groups, count, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        put(
            folder.path(),
            "a",
            parquet(&groups.iter().map(|&rows| id_table(0..rows)).collect::<Vec<_>>()),
        );
        assert_eq!(
            open(folder.path(), "a")
                .unwrap()
                .shards(count)
                .iter()
                .map(Shard::rows)
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_batch_inside_a_block_is_a_slice() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a", parquet(&[id_table(0..10)]));
    let dataset = open(folder.path(), "a").unwrap();
    let batches = drain(Loader::builder().batch_size(5).read(&dataset)).unwrap();
    let memory =
        |batch: &RecordBatch| batch["id"].as_primitive::<Int64Type>().values().as_ptr_range();
    assert_eq!(memory(&batches[0]).end, memory(&batches[1]).start);
    assert_refused(Loader::builder().batch_size(0).read(&dataset), &["batch size"]);
}

#[test]
fn a_changed_or_removed_file_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a.parquet", parquet(&[id_table(0..100)]));
    let dataset = open(folder.path(), ".").unwrap();
    for rows in [1, 200] {
        put(folder.path(), "a.parquet", parquet(&[id_table(0..rows)]));
        assert_failed(drain(Loader::builder().read(&dataset)), &["a.parquet", "changed"]);
    }
    std::fs::remove_file(folder.path().join("a.parquet")).unwrap();
    assert_failed(drain(Loader::builder().read(&dataset)), &["a.parquet", "removed"]);
}

#[test]
fn damage_anywhere_is_never_a_panic_or_a_lost_row() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut errors_in_row_groups = 0;
    for column in [flat_columns(), nested_columns()].concat() {
        let batch = table([("x", column)]);
        for _ in 0..8 {
            let mut bytes = parquet(&[batch.clone(), batch.clone()]);
            let position = random.usize(..bytes.len());
            bytes[position] = random.u8(..);
            put(folder.path(), "a.parquet", bytes);
            match open(folder.path(), ".")
                .and_then(|dataset| drain(Loader::builder().read(&dataset)))
            {
                Ok(back) => assert_eq!(
                    back.iter().map(RecordBatch::num_rows).sum::<usize>(),
                    2 * batch.num_rows()
                ),
                Err(error) => {
                    assert!(error.to_string().contains("a.parquet"), "{error}");
                    errors_in_row_groups += usize::from(error.to_string().contains(", row group "));
                }
            }
        }
    }
    assert!(errors_in_row_groups > 0);
}

#[test]
fn the_writer_ends_row_groups_by_size() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    let mut noise = vec![0; 100_000];
    let mut row = || {
        random.fill(&mut noise);
        noise.clone()
    };
    let batch = table([(
        "x",
        Arc::new(neap_data::arrow::array::BinaryArray::from_iter_values((0..100).map(|_| row()))),
    )]);
    let mut writer =
        ParquetWriter::new(std::fs::File::create(folder.path().join("a")).unwrap(), batch.schema())
            .unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(writer.finish().unwrap(), 100);
    assert_eq!(open(folder.path(), "a").unwrap().row_groups(), 2);
}

type SlowStore = Arc<ThrottledStore<InMemory>>;

/// One row group of 8 MB, in a store that needs the runtime's timers.
async fn slow_dataset() -> (SlowStore, Dataset) {
    let delay =
        ThrottleConfig { wait_get_per_call: Duration::from_millis(1), ..ThrottleConfig::default() };
    let store = Arc::new(ThrottledStore::new(InMemory::new(), delay));
    store.put(&"set/a b.parquet".into(), parquet(&[id_table(0..1_000_000)]).into()).await.unwrap();
    let input = Location::in_store("memory://test", store.clone(), "set".into());
    // Spawning shows that these futures are `Send`.
    let dataset = tokio::spawn(async move { Dataset::open(Listing::of(&[input]).await?).await });
    (store, dataset.await.unwrap().unwrap())
}

#[tokio::test]
async fn a_callers_store_is_read_on_a_current_thread_runtime() {
    let (store, dataset) = slow_dataset().await;
    let shard = &dataset.shards(1_000)[999];
    assert_refused(
        Loader::builder().read_shard(shard, dataset.schema()),
        &["memory://test/set/a%20b.parquet", "unknown"],
    );
    let loader = Loader::builder()
        .store("memory://test", store)
        .read_shard(shard, dataset.schema())
        .unwrap();
    let batches = tokio::spawn(loader.try_collect::<Vec<_>>()).await.unwrap().unwrap();
    assert!(ids(&batches).into_iter().eq(999_000..1_000_000));
}

#[tokio::test]
async fn a_stalled_consumer_stops_the_fetching_of_a_large_row_group() {
    let (store, dataset) = slow_dataset().await;
    let mut loader = Loader::builder().memory(512 * 1024).read(&dataset).unwrap();
    let mut rows = loader.next().await.unwrap().unwrap().num_rows();
    tokio::time::sleep(Duration::from_millis(300)).await;

    // Only what was fetched ahead can be read once the file has gone.
    store.delete(&"set/a b.parquet".into()).await.unwrap();
    let error = loop {
        match loader.next().await.unwrap() {
            Ok(batch) => rows += batch.num_rows(),
            Err(error) => break error,
        }
    };
    assert!(rows < 200_000, "{rows} rows were read ahead");
    assert_failed::<()>(Err(error), &["row group 0", "removed"]);
    assert!(loader.next().await.is_none());
}

#[tokio::test]
async fn dropping_the_loader_ends_its_threads() {
    let (store, dataset) = slow_dataset().await;
    let holders = Arc::strong_count(&store);
    // The threads wait first for room, and then for a store that does not answer.
    for delay in [Duration::ZERO, Duration::from_secs(3600)] {
        store.config_mut(|config| config.wait_get_per_call = delay);
        let mut loader = Loader::builder().memory(1).read(&dataset).unwrap();
        let _ = tokio::time::timeout(Duration::from_millis(50), loader.next()).await;
        wait_for("no thread holds the store", || Arc::strong_count(&store) > holders).await;
        drop(loader);
        wait_for("a thread still holds the store", || Arc::strong_count(&store) == holders).await;
    }
}

async fn wait_for(problem: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(30), "{problem}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
