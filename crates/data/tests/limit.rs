//! The memory limit, as the kernel sees it. It is one test in its own binary, as all threads count.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use neap_data::arrow::array::{Int64Array, RecordBatch, StringArray};
use neap_data::object_store::local::LocalFileSystem;
use neap_data::{Dataset, Listing, Loader, Location};
use parquet::arrow::ArrowWriter;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MIB: usize = 1 << 20;
const THREADS: usize = 4;
/// What the allocator may keep for each thread, beyond what is in use.
const ALLOCATOR_BYTES: usize = 4 * MIB;
const FILES: i64 = 4;
const GROUP_ROWS: i64 = 40_000;

/// Each file is one row group of 40 MB.
fn write_files(folder: &Path) {
    for file in 0..FILES {
        let ids = file * GROUP_ROWS..(file + 1) * GROUP_ROWS;
        let texts =
            StringArray::from_iter_values(ids.clone().map(|id| format!("{id:010}").repeat(100)));
        let columns = [
            ("id", Arc::new(Int64Array::from_iter_values(ids)) as _),
            ("text", Arc::new(texts) as _),
        ];
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        let out = File::create(folder.join(format!("{file}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(out, rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();
    }
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "{what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// The state letter of each thread of the loader.
fn loader_threads() -> Vec<char> {
    let stats = fs::read_dir("/proc/self/task").unwrap().flatten();
    let stats = stats.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
    stats
        .filter_map(|stat| stat.split_once("(neap-")?.1.split_once(") ")?.1.chars().next())
        .collect()
}

/// Without the program's own code.
fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let figure = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    figure.unwrap().trim().parse::<usize>().unwrap() * 1024
}

fn the_limit_holds_while_the_consumer_stalls(dataset: &Dataset, shuffle_rows: usize, limit: usize) {
    let before = resident_bytes();
    let builder =
        Loader::builder().batch_size(100).shuffle_rows(shuffle_rows).threads(THREADS).memory(limit);
    let mut reader = builder.read(dataset).unwrap().blocking();
    let mut rows = reader.next().unwrap().unwrap().num_rows();
    wait_until("the threads keep working", || loader_threads().iter().all(|&state| state == 'S'));
    let mut peak = resident_bytes();
    for batch in reader {
        rows += batch.unwrap().num_rows();
        peak = peak.max(resident_bytes());
    }
    assert_eq!(rows as i64, FILES * GROUP_ROWS);
    let peak = peak.saturating_sub(before);
    assert!(
        peak <= limit + THREADS * ALLOCATOR_BYTES,
        "shuffling {shuffle_rows} rows took {peak} bytes of {limit}"
    );
    wait_until("a thread lives on", || loader_threads().is_empty());
}

fn abandoned_epochs_leave_nothing(dataset: &Dataset, shuffle_rows: usize) {
    let before = HEAP.current_usage();
    let builder =
        Loader::builder().batch_size(10).shuffle_rows(shuffle_rows).threads(2).memory(4 * MIB);
    let mut reader = builder.read(dataset).unwrap().blocking();
    for epoch in 1..=1000 {
        reader.loader_mut().set_epoch(epoch);
        reader.next().unwrap().unwrap();
    }
    reader.loader_mut().set_epoch(0);
    wait_until("a thread lives on", || loader_threads().is_empty());
    assert!(HEAP.current_usage() < before + 4 * MIB);
    drop(reader);
    assert!(HEAP.current_usage() < before + MIB / 16);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn memory_and_threads_stay_within_bounds() {
    // What glibc keeps of freed memory swings by tens of MiB, unless it is told at the start not to.
    const THRESHOLDS: [&str; 2] = ["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"];
    if env::var_os(THRESHOLDS[0]).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        assert!(again.envs(THRESHOLDS.map(|name| (name, "65536"))).status().unwrap().success());
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    write_files(folder.path());
    let ids =
        RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..500)) as _)])
            .unwrap();
    let out = File::create(folder.path().join("_small")).unwrap();
    let mut writer = ArrowWriter::try_new(out, ids.schema(), None).unwrap();
    writer.write(&ids).unwrap();
    writer.close().unwrap();

    let store = Arc::new(LocalFileSystem::new_with_prefix(folder.path()).unwrap());
    let open = |input: Location| {
        block_on(async { Dataset::open(Listing::of(&[input]).await?).await }).unwrap()
    };
    let both = |path: &str| {
        let local = Location::parse(&format!("./{path}"), folder.path()).unwrap();
        [open(local), open(Location::in_store("remote://test", store.clone(), path.into()))]
    };
    for dataset in both("") {
        for (shuffle_rows, limit) in [(0, 16 * MIB), (5_000, 32 * MIB), (20_000, 64 * MIB)] {
            the_limit_holds_while_the_consumer_stalls(&dataset, shuffle_rows, limit);
        }
    }
    for (dataset, shuffle_rows) in both("_small").iter().zip([0, 100]) {
        abandoned_epochs_leave_nothing(dataset, shuffle_rows);
    }
}
