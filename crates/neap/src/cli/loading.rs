//! From the flags of `neap data` to a data set or a loader, and a loader's state in a file.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use futures::StreamExt;
use neap_data::{Dataset, Listing, Loader, LoaderState, arrow::array::RecordBatch};

use super::{
    args::{DataArgs, LoaderArgs},
    display::{printable, say},
};
use crate::{error::Error, paths};

/// A state is a few hundred bytes, so a larger file is the wrong one.
const STATE_BYTES_MAX: u64 = 1 << 20;

async fn list(inputs: &[String], args: &DataArgs) -> Result<Listing, Error> {
    let (text, locations) =
        (args.text.options()?, paths::inputs(&paths::current_folder()?, inputs)?);
    let listing = Listing::of(&locations).await?;
    if let Err(doubt) = listing.check_complete() {
        say(format_args!("warning: {}", printable(&doubt.to_string())));
    }
    Ok(listing.with_text(text))
}

pub(super) async fn dataset(
    inputs: &[String],
    args: &DataArgs,
    memory: Option<usize>,
) -> Result<Dataset, Error> {
    let builder = Dataset::builder().columns(&args.columns);
    let builder = memory.into_iter().fold(builder, |builder, bytes| builder.memory(bytes));
    Ok(builder.open(list(inputs, args).await?).await?)
}

/// One run of a loader, as far as the flags let it go.
pub(super) struct Loading<'a> {
    pub(super) loader: Loader,
    args: &'a LoaderArgs,
}

impl<'a> Loading<'a> {
    pub(super) async fn start(args: &'a LoaderArgs) -> Result<Self, Error> {
        let mut builder = Loader::builder()
            .drop_last(args.drop_last)
            .shuffle_rows(args.shuffle_rows)
            .seed(args.seed)
            .even(args.even);
        let memory = args.memory.map(|size| size.as_u64().try_into().unwrap_or(usize::MAX));
        if let Some(bytes) = memory {
            builder = builder.memory(bytes);
        }
        if let Some(rows) = args.batch_size {
            builder = builder.batch_size(rows);
        }
        if let Some(threads) = args.threads {
            builder = builder.threads(threads);
        }
        match (args.rank, args.world_size) {
            (None, Some(2..)) => return Err(Error::refused("--world-size needs --rank: add it")),
            (rank, size) => builder = builder.rank(rank.unwrap_or(0), size.unwrap_or(1)),
        }
        let state = args.resume.as_deref().map(read_state).transpose()?;
        if let Some(path) = &args.save {
            draft_beside(path).map_err(|cause| Error::refused(cannot_save(path, &cause)))?;
        }
        let mut loader = match &args.schema_from {
            None => builder.read(&dataset(&args.data.inputs, &args.data, memory).await?)?,
            Some(input) => {
                let schema =
                    dataset(std::slice::from_ref(input), &args.data, memory).await?.schema();
                builder.read_listing(&list(&args.data.inputs, &args.data).await?, schema)?
            }
        };
        state.iter().try_for_each(|state| loader.restore(state))?;
        args.epoch.into_iter().for_each(|epoch| loader.set_epoch(epoch));
        Ok(Self { loader, args })
    }

    pub(super) async fn next(&mut self) -> neap_data::Result<Option<RecordBatch>> {
        if self.args.max_batches.is_some_and(|most| self.loader.stats().batches >= most) {
            return Ok(None);
        }
        self.loader.next().await.transpose()
    }

    /// Saves the state, if that was asked for. An earlier one is replaced in one step.
    pub(super) fn finish(self) -> Result<(), Error> {
        let Some(path) = &self.args.save else { return Ok(()) };
        let saved = draft_beside(path).and_then(|mut draft| {
            writeln!(draft, "{}", self.loader.state())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(path).map(drop)?)
        });
        saved.map_err(|cause| Error::failure(cannot_save(path, &cause)))
    }
}

fn draft_beside(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(std::io::Error::other("it is not a plain file"));
    }
    tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))
}

fn cannot_save(path: &Path, cause: &std::io::Error) -> String {
    format!("cannot save the state to {}: {cause}", path.display())
}

fn read_state(path: &Path) -> Result<LoaderState, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(STATE_BYTES_MAX).read_to_end(&mut bytes));
    let refusal =
        |cause: &dyn ToString| Error::refused(format!("{}: {}", path.display(), cause.to_string()));
    read.map_err(|cause| refusal(&cause))?;
    String::from_utf8_lossy(&bytes).parse().map_err(|cause| refusal(&cause))
}
