//! [`Catalog`]: the files that a loader reads, each opened when it is first needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use arrow::datatypes::Schema;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::cores::{Cores, core_count};
use crate::files::{Columns, Layout, TextFile};
use crate::input::{Partition, Source};
use crate::{Error, Listing, Result, TextOptions};

/// With 50 ms for a request, 10,000 files take 4 seconds.
const REMOTE_FILES_AT_ONCE: usize = 128;
/// More than this only pushes the data out of the caches.
const SCAN_BYTES_MAX: usize = 64 * 1024 * 1024;
/// The part of the memory limit that keeps footers, so that they need not be fetched again.
const KEPT_SHARE: usize = 32;

#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) files: Vec<File>,
    /// The columns that the caller named, which spares text the inferring of types.
    given: Option<Arc<Schema>>,
    pub(crate) text: TextOptions,
    memory: usize,
    /// The layouts opened last, and their bytes in all.
    kept: Mutex<(VecDeque<Weighed>, usize)>,
}

/// A layout with its bytes.
type Weighed = (Arc<Layout>, usize);

#[derive(Debug)]
pub(crate) struct File {
    pub(crate) source: Source,
    pub(crate) partition: Partition,
    /// The rows that a shard takes, if not all.
    pub(crate) cut: Option<Range<u64>>,
    facts: OnceLock<Facts>,
    /// It is locked while the file is being opened.
    layout: futures::lock::Mutex<Weak<Layout>>,
}

/// What stays known of a file once it has been opened.
#[derive(Debug)]
pub(crate) struct Facts {
    pub(crate) group_rows: Vec<u64>,
    pub(crate) digest: u32,
    /// A layout that took a scan to find.
    pub(crate) layout: Option<Arc<Layout>>,
}

impl File {
    pub(crate) fn new(source: Source, partition: Partition) -> Self {
        Self { source, partition, cut: None, facts: OnceLock::new(), layout: Default::default() }
    }

    /// Spares a shard's file the scan that the whole data set has had.
    pub(crate) fn set_scanned(&mut self, text: TextFile) {
        let (group_rows, layout) = (text.group_rows(), Some(Arc::new(Layout::Text(text))));
        self.facts = Facts { group_rows, digest: 0, layout }.into();
    }

    pub(crate) fn known(&self) -> Option<&Facts> {
        self.facts.get()
    }

    /// The groups that hold wanted rows, with those rows.
    pub(crate) fn groups(&self, facts: &Facts) -> Result<Vec<(usize, Range<u64>)>> {
        let present = facts.group_rows.iter().sum();
        let wanted = self.cut.clone().unwrap_or(0..present);
        if wanted.end > present {
            let problem =
                format!("the shard ends at row {}, but the file has {present}", wanted.end);
            return Err(Error::failed(problem).at(&self.source.object));
        }
        let mut first = 0;
        let groups = facts.group_rows.iter().map(|&count| {
            let rows =
                wanted.start.saturating_sub(first)..wanted.end.saturating_sub(first).min(count);
            first += count;
            rows
        });
        Ok(groups.enumerate().filter(|(_, rows)| !rows.is_empty()).collect())
    }
}

impl Catalog {
    pub(crate) fn new(files: Vec<File>, given: Option<Arc<Schema>>, memory: usize) -> Self {
        Self { files, given, text: TextOptions::default(), memory, kept: Mutex::default() }
    }

    pub(crate) fn of(listing: &Listing, given: Option<Arc<Schema>>, memory: usize) -> Result<Self> {
        let files = listing.objects().iter().zip(listing.partitions());
        let files = files.map(|(object, partition)| {
            Ok(File::new(listing.stores.source(object)?, partition.clone()))
        });
        Ok(Self {
            text: listing.text.clone(),
            ..Self::new(files.collect::<Result<_>>()?, given, memory)
        })
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.files.iter().any(|file| file.source.is_remote)
    }

    /// Threads and memory for opening files.
    pub(crate) fn cores(&self) -> Cores {
        Cores::new(core_count(), (self.memory / 4).min(SCAN_BYTES_MAX))
    }

    pub(crate) fn files_at_once(&self) -> usize {
        if self.is_remote() { REMOTE_FILES_AT_ONCE } else { 2 * core_count() }
    }

    /// Opens every file, and gives what each says about its columns.
    pub(crate) fn open_all(self: Arc<Self>) -> impl Stream<Item = Result<(usize, Columns)>> {
        let (cores, at_once) = (self.cores(), self.files_at_once());
        let opened = stream::iter(0..self.files.len()).map(move |index| {
            let (catalog, cores) = (self.clone(), cores.clone());
            async move {
                let file = &catalog.files[index];
                let (layout, columns) = catalog.open(file, &cores).await?;
                *file.layout.lock().await = Arc::downgrade(&layout);
                Ok((index, columns))
            }
        });
        opened.buffered(at_once)
    }

    /// Makes sure that these files have been opened.
    pub(crate) async fn count(&self, files: Vec<usize>, cores: &Cores) -> Result<()> {
        let unknown: Vec<_> =
            files.into_iter().filter(|&it| self.files[it].known().is_none()).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let opened = stream::iter(unknown).map(|index| self.layout(index, cores));
        opened.buffered(self.files_at_once()).try_for_each(|_| async { Ok(()) }).await
    }

    pub(crate) async fn layout(&self, index: usize, cores: &Cores) -> Result<Arc<Layout>> {
        let file = &self.files[index];
        let mut latest = file.layout.lock().await;
        if let Some(layout) = latest.upgrade().or_else(|| file.known()?.layout.clone()) {
            return Ok(layout);
        }
        let (layout, _) = self.open(file, cores).await?;
        *latest = Arc::downgrade(&layout);
        Ok(layout)
    }

    async fn open(&self, file: &File, cores: &Cores) -> Result<(Arc<Layout>, Columns)> {
        let opened = Layout::open(&file.source, &self.text, self.given.as_deref(), cores).await;
        let opened = opened.map_err(|error| error.at(&file.source.object))?;
        let layout = Arc::new(opened.layout);
        let spare_bytes = layout.spare_bytes();
        file.facts.get_or_init(|| Facts {
            group_rows: layout.group_rows(),
            digest: opened.digest,
            layout: spare_bytes.is_none().then(|| layout.clone()),
        });
        if let Some(bytes) = spare_bytes {
            let (kept, kept_bytes) = &mut *self.kept.lock().unwrap_or_else(PoisonError::into_inner);
            while *kept_bytes + bytes > self.memory / KEPT_SHARE
                && let Some((_, freed)) = kept.pop_front()
            {
                *kept_bytes -= freed;
            }
            kept.push_back((layout.clone(), bytes));
            *kept_bytes += bytes;
        }
        Ok((layout, opened.columns))
    }
}
