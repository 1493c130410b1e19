//! [`Reader`]: a loader that Python's threads can wait for.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::Instant,
};

use futures::{StreamExt, channel::mpsc};
use neap_data::{Loader, LoaderBuilder, LoaderState, arrow::array::RecordBatch};
use pyo3::{
    exceptions::{PyException, PyStopIteration},
    prelude::*,
    sync::MutexExt,
    types::{PyDict, PyIterator},
};

use crate::{
    arrays::Layout,
    calling::{call, call_method},
    exchange::{export_batch, export_schema, import_batch, import_schema},
    files::Files,
    local::Local,
    raised,
    waiting::wait,
};

/// Up to so many rows, a batch that is ready takes less time than getting the GIL back may.
const QUICK_ROWS_MAX: usize = 4096;

#[derive(FromPyObject)]
struct Settings {
    batch_size: Option<usize>,
    drop_last: bool,
    shuffle_rows: usize,
    seed: u64,
    rank: usize,
    world_size: usize,
    even: String,
    part: (usize, usize),
    memory: Option<usize>,
    threads: Option<usize>,
}

#[pyclass(frozen, module = "neap._native")]
pub(crate) struct Reader {
    loader: Local<Mutex<Loader>>,
    source: Option<Local<Source>>,
    #[pyo3(get)]
    schema: Py<PyAny>,
    is_quick: bool,
    /// A batch whose conversion failed or was interrupted, with the state before it.
    held: Mutex<Option<(RecordBatch, LoaderState)>>,
}

/// The user's own batches. They are taken on the consumer's thread, since many iterators work on no other.
struct Source {
    blocks: Py<PyIterator>,
    sender: Mutex<mpsc::Sender<Result<RecordBatch, &'static str>>>,
    /// Raised once the batches before it are out.
    failure: Mutex<Option<PyErr>>,
}

fn lock<'a, T>(py: Python<'_>, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    mutex.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl Reader {
    #[staticmethod]
    fn of_files(py: Python<'_>, files: &Files, settings: Settings) -> PyResult<Self> {
        Self::new(py, files.read(settings.builder()?).map_err(raised)?, None, &settings)
    }

    #[staticmethod]
    fn of_blocks(
        blocks: Bound<'_, PyIterator>,
        schema: &Bound<'_, PyAny>,
        settings: Settings,
    ) -> PyResult<Self> {
        let (sender, receiver) = mpsc::channel(0);
        let loader = settings.builder()?.read_stream(receiver, import_schema(schema)?);
        let source =
            Source { blocks: blocks.unbind(), sender: sender.into(), failure: None.into() };
        Self::new(schema.py(), loader.map_err(raised)?, Some(source), &settings)
    }

    /// A pyarrow batch, or with a layout a dict of numpy arrays, and then what `finish` makes of that.
    fn next<'py>(
        &self,
        py: Python<'py>,
        layout: Option<&Layout>,
        finish: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let held = lock(py, &self.held).take();
        let Some((batch, before)) = held.map_or_else(|| self.take(py), |it| Ok(Some(it)))? else {
            return Ok(None);
        };
        let start = Instant::now();
        let convert = || {
            let plain = match layout {
                Some(layout) => layout.arrays(py, &batch)?,
                None => export_batch(batch.clone(), self.schema.bind(py))?,
            };
            let finished = finish.map_or(Ok(plain.clone()), |finish| call(finish, (plain,)))?;
            // A signal that has come meanwhile would be raised on return, and take the batch with it.
            py.check_signals().map(|()| Some(finished))
        };
        let converted = convert();
        if converted.is_err() {
            *lock(py, &self.held) = Some((batch, before));
        }
        lock(py, &self.loader).count_as_formatting(start.elapsed());
        converted
    }

    fn batches(&self, py: Python<'_>) -> Option<u64> {
        lock(py, &self.loader).batches()
    }

    fn state(&self, py: Python<'_>) -> String {
        let held = lock(py, &self.held).as_ref().map(|(_, before)| before.clone());
        held.unwrap_or_else(|| lock(py, &self.loader).state()).to_string()
    }

    /// None if a thread is changing it, which in a forked child is for ever.
    fn state_if_free(&self) -> Option<String> {
        let held = self.held.try_lock().ok()?.as_ref().map(|(_, before)| before.clone());
        Some(held.or_else(|| Some(self.loader.try_lock().ok()?.state()))?.to_string())
    }

    fn restore(&self, py: Python<'_>, state: &str) -> PyResult<()> {
        state.parse().and_then(|state| lock(py, &self.loader).restore(&state)).map_err(raised)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, figures) = (lock(py, &self.loader).stats(), PyDict::new(py));
        let counts = [
            ("rows", stats.rows),
            ("batches", stats.batches),
            ("fetched_bytes", stats.fetched_bytes),
            ("rereads", stats.rereads),
        ];
        let times = [
            ("waiting", stats.waiting),
            ("formatting", stats.formatting),
            ("user", stats.user),
            ("fetching", stats.fetching),
            ("decoding", stats.decoding),
            ("batching", stats.batching),
        ];
        counts.into_iter().try_for_each(|(name, count)| figures.set_item(name, count))?;
        times
            .into_iter()
            .try_for_each(|(name, time)| figures.set_item(name, time.as_secs_f64()))?;
        Ok(figures)
    }
}

impl Reader {
    fn new(
        py: Python<'_>,
        loader: Loader,
        source: Option<Source>,
        settings: &Settings,
    ) -> PyResult<Self> {
        Ok(Self {
            schema: export_schema(py, &loader.schema())?.unbind(),
            loader: Local::new(loader.into()),
            source: source.map(Local::new),
            held: None.into(),
            is_quick: settings.batch_size.is_some_and(|rows| rows <= QUICK_ROWS_MAX),
        })
    }

    fn take(&self, py: Python<'_>) -> PyResult<Option<(RecordBatch, LoaderState)>> {
        let before = lock(py, &self.loader).state();
        let batch = wait(py, |context| self.poll(py, context))?.transpose().map_err(|error| {
            let failure = self.source.as_ref().and_then(|it| lock(py, &it.failure).take());
            failure.unwrap_or_else(|| raised(error))
        })?;
        Ok(batch.map(|batch| (batch, before)))
    }

    fn poll(
        &self,
        py: Python<'_>,
        context: &mut Context<'_>,
    ) -> PyResult<Poll<Option<neap_data::Result<RecordBatch>>>> {
        loop {
            let polled = if self.is_quick {
                lock(py, &self.loader).poll_next_unpin(context)
            } else {
                let waker = context.waker();
                py.detach(|| {
                    let mut loader = self.loader.lock().unwrap_or_else(PoisonError::into_inner);
                    loader.poll_next_unpin(&mut Context::from_waker(waker))
                })
            };
            match &self.source {
                Some(source) if polled.is_pending() && source.feed(py, context)? => {}
                _ => return Ok(polled),
            }
        }
    }
}

impl Source {
    /// Passes on one block, or says that there is no room or no block.
    fn feed(&self, py: Python<'_>, context: &mut Context<'_>) -> PyResult<bool> {
        let mut sender = lock(py, &self.sender);
        if !matches!(sender.poll_ready(context), Poll::Ready(Ok(()))) {
            return Ok(false);
        }
        let block = match call_method(self.blocks.bind(py), "__next__") {
            Err(error) if error.is_instance_of::<PyStopIteration>(py) => None,
            block => Some(block.and_then(|block| import_batch(&block))),
        };
        let sent = match block {
            Some(Ok(block)) => return Ok(sender.start_send(Ok(block)).is_ok()),
            Some(Err(error)) => {
                // A generator is finished after any exception, and that must not look like its end.
                let _ = sender.start_send(Err("the iterable was interrupted"));
                match error.is_instance_of::<PyException>(py) {
                    true => Ok(lock(py, &self.failure).replace(error)),
                    false => Err(error),
                }
            }
            None => Ok(None),
        };
        sender.disconnect();
        sent.map(|_| true)
    }
}

impl Settings {
    fn builder(&self) -> PyResult<LoaderBuilder> {
        let builder = Loader::builder()
            .drop_last(self.drop_last)
            .shuffle_rows(self.shuffle_rows)
            .seed(self.seed)
            .rank(self.rank, self.world_size)
            .part(self.part.0, self.part.1)
            .even(self.even.parse().map_err(raised)?);
        let builder = self.batch_size.into_iter().fold(builder, LoaderBuilder::batch_size);
        let builder = self.memory.into_iter().fold(builder, LoaderBuilder::memory);
        Ok(self.threads.into_iter().fold(builder, LoaderBuilder::threads))
    }
}
