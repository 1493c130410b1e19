//! What the loader asks of a store, and what it does when the store lets it down.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use fastrand::Rng;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use neap_data::arrow::array::{Int64Array, RecordBatch};
use neap_data::object_store::memory::InMemory;
use neap_data::object_store::path::Path;
use neap_data::object_store::{self, *};
use neap_data::{Dataset, Listing, Loader, LoaderBuilder, Location};

use crate::support::*;
use crate::tables::{ipc, sorted};

/// Records each request, and may break replies.
#[derive(Debug, Default)]
struct Watched {
    files: InMemory,
    requests: Mutex<Vec<(Path, Range<u64>)>>,
    breaking: Mutex<Option<Breaking>>,
}

#[derive(Debug)]
enum Breaking {
    /// Half of the replies end early, with an error or without.
    Some(Rng),
    /// Every reply fails before its first byte.
    All,
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("watched")
    }
}

#[async_trait]
impl ObjectStore for Watched {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        let reply = self.files.get_opts(path, options).await?;
        let (meta, range) = (reply.meta.clone(), reply.range.clone());
        let mut shell = self.files.get_opts(path, GetOptions::default()).await?;
        let mut bytes = reply.bytes().await?;
        let mut ending = None;
        let reset = || Err(Error::Generic { store: "watched", source: "connection reset".into() });
        match &mut *self.breaking.lock().unwrap() {
            Some(Breaking::All) => (bytes, ending) = (Default::default(), Some(reset())),
            Some(Breaking::Some(random)) if bytes.len() > 1 => {
                let (length, breaks) = (random.usize(1..bytes.len()), random.bool());
                bytes.truncate(if breaks { length } else { bytes.len() });
                ending = (breaks && random.bool()).then(reset);
            }
            _ => {}
        }
        self.requests
            .lock()
            .unwrap()
            .push((path.clone(), range.start..range.start + bytes.len() as u64));
        shell.payload =
            GetResultPayload::Stream(stream::iter([Ok(bytes)].into_iter().chain(ending)).boxed());
        (shell.meta, shell.range) = (meta, range);
        Ok(shell)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        self.files.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        self.files.delete_stream(paths)
    }

    async fn copy_opts(
        &self,
        from: &Path,
        to: &Path,
        options: CopyOptions,
    ) -> object_store::Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

impl Watched {
    async fn with(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> (Arc<Self>, Listing) {
        let store = Arc::new(Self::default());
        for (name, bytes) in files {
            store.put(&name.into(), bytes.into()).await.unwrap();
        }
        let input = Location::in_store("memory://test", store.clone(), "".into());
        (store, Listing::of(&[input]).await.unwrap())
    }

    /// Since the last call.
    fn bytes_sent(&self) -> u64 {
        self.requests.lock().unwrap().drain(..).map(|(_, range)| range.end - range.start).sum()
    }
}

async fn read(builder: LoaderBuilder, dataset: &Dataset) -> neap_data::Result<Vec<i64>> {
    Ok(ids(&builder.read(dataset)?.try_collect::<Vec<_>>().await?))
}

const GROUP_ROWS: i64 = 4000;

/// Four files of eight groups, with four columns of one size.
async fn four_columns(write: fn(&[RecordBatch]) -> Vec<u8>) -> (Arc<Watched>, Listing, u64) {
    let group = |index: i64| {
        let ids =
            Arc::new(Int64Array::from_iter_values(index * GROUP_ROWS..(index + 1) * GROUP_ROWS));
        table(["a", "id", "b", "c"].map(|name| (name, ids.clone() as _)))
    };
    let file = |index: i64| {
        (index.to_string(), write(&(index * 8..index * 8 + 8).map(group).collect::<Vec<_>>()))
    };
    let (store, listing) = Watched::with((0..4).map(file)).await;
    let bytes = listing.objects().iter().map(|object| object.size).sum();
    (store, listing, bytes)
}

#[tokio::test]
async fn only_the_chosen_columns_and_the_ranks_share_are_fetched() {
    for write in [parquet, ipc] {
        let (store, listing, all) = four_columns(write).await;
        let one_column = Dataset::builder().columns(["id"]).open(listing.clone()).await.unwrap();
        let dataset = Dataset::open(listing).await.unwrap();
        for shuffle_rows in [0, 10_000] {
            let builder = Loader::builder().batch_size(100).shuffle_rows(shuffle_rows);
            let quarters = (0..4).map(|rank| (builder.clone().rank(rank, 4), &dataset));
            for (builder, dataset) in quarters.chain([(builder.clone(), &one_column)]) {
                store.bytes_sent();
                read(builder, dataset).await.unwrap();
                let sent = store.bytes_sent();
                assert!((all / 5..all / 3).contains(&sent), "{sent} of {all} bytes");
            }
        }
    }
}

#[tokio::test]
async fn a_resume_fetches_only_the_groups_that_are_open_or_still_to_come() {
    for write in [parquet, ipc] {
        let (store, listing, all) = four_columns(write).await;
        let dataset = Dataset::open(listing).await.unwrap();
        for (shuffle_rows, most) in [(0, all / 6), (2000, all * 6 / 10)] {
            let builder = Loader::builder().batch_size(1000).shuffle_rows(shuffle_rows);
            let mut loader = builder.clone().read(&dataset).unwrap();
            loader.by_ref().take(115).count().await;
            let state = loader.state();
            let expected = ids(&loader.try_collect::<Vec<_>>().await.unwrap());

            store.bytes_sent();
            let mut loader = builder.read(&dataset).unwrap();
            loader.restore(&state).unwrap();
            assert_eq!(ids(&loader.try_collect::<Vec<_>>().await.unwrap()), expected);
            let sent = store.bytes_sent();
            assert!(sent < most, "{sent} of {all} bytes");
        }
    }
}

#[tokio::test]
async fn with_a_schema_the_first_batch_does_not_wait_for_all_files() {
    let file = |index: i64| {
        (format!("{index:04}.parquet"), parquet(&[id_table(index * 10..index * 10 + 10)]))
    };
    let (store, listing) = Watched::with((0..3000).map(file)).await;
    // Reading it would fail.
    store.delete(&"2999.parquet".into()).await.unwrap();
    let mut loader =
        Loader::builder().batch_size(5).read_listing(&listing, id_table(0..0).schema()).unwrap();
    assert_eq!(ids(&[loader.try_next().await.unwrap().unwrap()]), [0, 1, 2, 3, 4]);
    let requests = store.requests.lock().unwrap().len();
    assert!(requests < 1500, "{requests} requests");
    assert_failed(loader.try_collect::<Vec<_>>().await, &["2999.parquet", "removed"]);
}

fn three_formats() -> [(String, Vec<u8>); 3] {
    let lines: String = (100_000..150_000).map(|id| format!("{id}\n")).collect();
    [
        ("a.parquet".to_owned(), parquet(&[id_table(0..20_000), id_table(20_000..50_000)])),
        ("b.arrow".to_owned(), ipc(&[id_table(50_000..100_000)])),
        ("c.csv".to_owned(), format!("id\n{lines}").into()),
    ]
}

#[tokio::test]
async fn a_broken_reply_is_asked_for_again_from_where_it_broke() {
    for shuffle_rows in [0, 10_000] {
        let (store, listing) = Watched::with(three_formats()).await;
        let builder = Loader::builder().batch_size(1000).shuffle_rows(shuffle_rows);
        let whole = async || read(builder.clone(), &Dataset::open(listing.clone()).await?).await;
        let (expected, bytes) = (whole().await.unwrap(), store.bytes_sent());
        assert!(sorted(expected.clone()).into_iter().eq(0..150_000));
        for seed in 0..5 {
            *store.breaking.lock().unwrap() = Some(Breaking::Some(Rng::with_seed(seed)));
            assert!(whole().await.unwrap() == expected, "seed {seed}");
            assert_eq!(store.bytes_sent(), bytes, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_store_that_keeps_failing_is_an_error_and_the_epoch_can_go_on_later() {
    let (store, listing) = Watched::with(three_formats()).await;
    let mut loader = Loader::builder()
        .batch_size(1000)
        .memory(1)
        .read(&Dataset::open(listing).await.unwrap())
        .unwrap();
    let mut batches = vec![loader.try_next().await.unwrap().unwrap()];
    *store.breaking.lock().unwrap() = Some(Breaking::All);
    let error = loop {
        match loader.next().await.unwrap() {
            Ok(batch) => batches.push(batch),
            Err(error) => break error,
        }
    };
    assert_failed::<()>(Err(error), &["memory://test/a.parquet", "connection reset"]);
    *store.breaking.lock().unwrap() = None;
    loader.set_epoch(0);
    batches.extend(loader.try_collect::<Vec<_>>().await.unwrap());
    assert!(ids(&batches).into_iter().eq(0..150_000));
}

#[tokio::test]
async fn an_object_that_was_replaced_is_an_error_even_at_the_same_size() {
    for (name, bytes) in three_formats() {
        let (store, listing) = Watched::with(three_formats()).await;
        let dataset = Dataset::open(listing).await.unwrap();
        store.put(&name.as_str().into(), bytes.into()).await.unwrap();
        for shuffle_rows in [0, 100] {
            assert_failed(
                read(Loader::builder().shuffle_rows(shuffle_rows), &dataset).await,
                &[&name, "changed"],
            );
        }
    }
}

#[tokio::test]
async fn an_unfinished_output_is_told_in_a_folder_and_in_a_store() {
    for (names, is_complete) in [
        ("a.pq", true),
        ("a.pq _neap/owner", false),
        ("a.pq _neap/owner _SUCCESS", true),
        ("x/a.pq x/_neap/owner _SUCCESS", false),
        ("x/a.pq x/_neap/owner x/_SUCCESS", true),
        ("xy/a.pq x/_neap/owner", true),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for name in names.split(' ') {
            put(folder.path(), name, "1");
        }
        let (_, remote) = Watched::with(names.split(' ').map(|it| (it.into(), vec![1]))).await;
        assert_eq!(remote.check_complete().is_ok(), is_complete, "{names}");
        for (input, passes) in [(".", is_complete), ("**/*.pq", true)] {
            let local = Listing::of(&[Location::parse(input, folder.path()).unwrap()]).await;
            assert_eq!(local.unwrap().check_complete().is_ok(), passes, "{input} of {names}");
        }
    }
}
