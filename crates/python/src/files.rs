//! [`Files`]: a loader's inputs, listed and opened.

use std::{collections::BTreeMap, path::PathBuf};

use futures::FutureExt;
use neap_data::{
    Dataset, Listing, Loader, LoaderBuilder, Location, TextOptions, arrow::datatypes::SchemaRef,
};
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use tokio::runtime::{Builder, Runtime};

use crate::{exchange::import_schema, local::Local, raised, waiting::wait};

#[pyclass(frozen, module = "neap._native")]
pub(crate) struct Files {
    opened: Local<Opened>,
    /// Says that rows may be missing.
    #[pyo3(get)]
    doubt: Option<String>,
    /// Connections to a store live on it.
    _runtime: Local<Background>,
}

enum Opened {
    Dataset(Dataset),
    /// Its files are opened as they are read.
    Listing(Listing, SchemaRef),
}

#[derive(FromPyObject)]
struct Request {
    /// Where relative paths start.
    folder: PathBuf,
    inputs: Vec<String>,
    columns: Vec<String>,
    text: BTreeMap<String, String>,
    schema_from: Vec<String>,
    memory: Option<usize>,
}

struct Background(Option<Runtime>);

#[pymethods]
impl Files {
    #[new]
    fn new(py: Python<'_>, request: Request, schema: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let schema = schema.as_ref().map(import_schema).transpose()?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let mut opening = runtime.spawn(request.open(schema));
        let _runtime = Local::new(Background(Some(runtime)));
        let opened = wait(py, |context| Ok(opening.poll_unpin(context)))?;
        let opened = opened.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        let (opened, doubt) = opened.map_err(raised)?;
        Ok(Self { opened: Local::new(opened), doubt, _runtime })
    }
}

impl Files {
    pub(crate) fn read(&self, builder: LoaderBuilder) -> neap_data::Result<Loader> {
        match &*self.opened {
            Opened::Dataset(dataset) => builder.read(dataset),
            Opened::Listing(listing, schema) => builder.read_listing(listing, schema.clone()),
        }
    }
}

impl Request {
    async fn open(self, schema: Option<SchemaRef>) -> neap_data::Result<(Opened, Option<String>)> {
        let listing = self.list(&self.inputs).await?;
        let doubt = listing.check_complete().err().map(|it| it.to_string());
        let opened = match schema {
            Some(schema) => Opened::Listing(listing, schema),
            None if self.schema_from.is_empty() => Opened::Dataset(self.dataset(listing).await?),
            None => {
                let sample = self.dataset(self.list(&self.schema_from).await?).await?;
                Opened::Listing(listing, sample.schema())
            }
        };
        Ok((opened, doubt))
    }

    async fn list(&self, inputs: &[String]) -> neap_data::Result<Listing> {
        let locations = inputs.iter().map(|input| Location::parse(input, &self.folder));
        let locations = locations.collect::<Result<Vec<_>, _>>()?;
        let text = TextOptions::of(self.text.clone())?;
        Ok(Listing::of(&locations).await?.with_text(text))
    }

    async fn dataset(&self, listing: Listing) -> neap_data::Result<Dataset> {
        let builder = Dataset::builder().columns(&self.columns);
        self.memory.into_iter().fold(builder, |it, bytes| it.memory(bytes)).open(listing).await
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
