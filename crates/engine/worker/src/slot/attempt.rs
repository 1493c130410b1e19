//! One attempt, from its scratch folder to its staged files. The main type is [`Bench`].

use std::{collections::BTreeMap, fs::File, io, path::Path, sync::Arc};

use neap_data::{AnswerWriter, arrow::datatypes::SchemaRef, encode_schema};
use neap_protocol::{StageContext, StageInput, layout};
use neap_scheduler::{Action, AttemptId, Opaque, Product};
use neap_types::describe;

use super::{
    call::Caller,
    command::Launcher,
    lifeline::Lifeline,
    pipes::{self, Flow},
    python::Python,
    rewrite::rewrite,
    shards::Shards,
    staging::{self, Left},
};
use crate::{
    Work,
    board::Board,
    function::{Function, scratch_name},
    scratch::{Scratch, Spare},
};

/// The schema and the rows of a part that has been written.
pub(super) type Saved = (SchemaRef, u64);

/// What a slot keeps from one attempt to the next.
pub(super) struct Bench<'a> {
    pub(super) board: Arc<Board>,
    pub(super) lifeline: &'a Lifeline,
    folder: &'a Path,
    context: Option<Arc<StageContext>>,
    /// Set while the stage is a command.
    launcher: Option<Launcher<'a>>,
    caller: Caller<'a>,
    /// Set if the stage is in Python, and then the slot gets no other.
    python: Option<Python<'a>>,
    shards: Shards,
    spare: Spare,
}

/// What an attempt has left in its scratch folder.
#[derive(Default)]
pub(super) struct Made {
    scratch: Option<Scratch>,
    /// Its one file, with that file's rows and schema, if it had an input.
    part: Option<(Left, u64, Arc<str>)>,
}

pub(super) fn set_up_failed(error: io::Error) -> String {
    format!("the worker cannot set the task up: {error}")
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        folder: &'a Path,
        board: Arc<Board>,
        lifeline: &'a Lifeline,
        functions: &'a BTreeMap<String, Function>,
    ) -> Self {
        let (caller, shards) = (Caller::new(functions, folder), Shards::new(board.clone()));
        let (context, launcher, python, spare) = Default::default();
        Self { board, lifeline, folder, context, launcher, caller, python, shards, spare }
    }

    /// Gets ready for a batch, and gives its stage.
    pub(super) fn set_up(
        &mut self,
        stage: Option<Arc<StageContext>>,
        gpus: Option<&str>,
    ) -> io::Result<Arc<StageContext>> {
        if let Some(context) = stage {
            self.launcher = None;
            match &context.action {
                Action::Command(_) => {
                    self.launcher = Some(Launcher::new(context.clone(), self.lifeline))
                }
                Action::Function { name, args } => self.caller.set_up(&context, name, args),
                Action::Python(call) => {
                    let new = || {
                        Python::new(context.clone(), (**call).clone(), self.folder, self.lifeline)
                    };
                    self.python.get_or_insert_with(new);
                }
            }
            self.context = Some(context);
        }
        if let Some(launcher) = &mut self.launcher {
            launcher.set_gpus(gpus);
        }
        self.context.clone().ok_or_else(|| io::Error::other("a request has no stage"))
    }

    /// When it returns, nothing that the attempt started is running, unless a function's state has it.
    pub(super) fn run(
        &mut self,
        context: &StageContext,
        id: AttemptId,
        work: &Work,
    ) -> Result<Made, String> {
        match (work, &context.input) {
            (Work::Plain, None) => Ok(Made { scratch: self.run_plain(id)?, part: None }),
            (Work::Shard(shard), Some(input)) => {
                self.make_part(id, input, |bench, scratch, file| {
                    let (schema, rows) = bench.map(context, id, input, shard, scratch, file)?;
                    Ok((rows, encode_schema(&schema).into()))
                })
            }
            (Work::Rewrite(schema), Some(input)) => self.make_part(id, input, |bench, _, copy| {
                let output = context.output.as_deref().unwrap_or_default();
                let name = layout::part(id.task.index, input.shards);
                let rows = bench.shards.runtime()?.block_on(rewrite(output, &name, schema, copy));
                let rows = rows.map_err(|error| {
                    format!(
                        "cannot rewrite {name} to the schema of all parts: {}. Remove that file, \
                         and its task runs again",
                        describe(&*error)
                    )
                })?;
                Ok((rows, schema.clone()))
            }),
            _ => Err("the order does not match its stage".into()),
        }
    }

    fn run_plain(&mut self, id: AttemptId) -> Result<Option<Scratch>, String> {
        let path = || self.folder.join(scratch_name(id));
        if let Some(python) = &mut self.python {
            let scratch = Scratch::create(path()).map_err(set_up_failed)?;
            return python.call(id, scratch.path()).map(|()| Some(scratch));
        }
        let Some(launcher) = &mut self.launcher else { return self.caller.call(id) };
        let scratch = self.spare.take_or_create(path()).map_err(set_up_failed)?;
        launcher.spawn_plain(id, scratch.path())?.finish()?;
        Ok(Some(scratch))
    }

    fn make_part(
        &mut self,
        id: AttemptId,
        input: &StageInput,
        write: impl FnOnce(&mut Self, &Path, File) -> Result<(u64, Arc<str>), String>,
    ) -> Result<Made, String> {
        let scratch = Scratch::create(self.folder.join(format!("{}-part", scratch_name(id))));
        let scratch = scratch.map_err(set_up_failed)?;
        // The scratch folder may be inside the user's project, where no glob should find this.
        let path = scratch.path().join("answer.partial");
        let file = File::create_new(&path).map_err(set_up_failed)?;
        let (rows, schema) = write(self, scratch.path(), file)?;
        let left = Left { path, name: layout::part(id.task.index, input.shards) };
        Ok(Made { scratch: Some(scratch), part: Some((left, rows, schema)) })
    }

    fn map(
        &mut self,
        context: &StageContext,
        id: AttemptId,
        input: &StageInput,
        shard: &Opaque,
        scratch: &Path,
        part: File,
    ) -> Result<Saved, String> {
        let batches = self.shards.open(context, input, shard)?;
        if let Some(python) = &mut self.python {
            return python.map(id, shard, batches, AnswerWriter::new(part, scratch));
        }
        let Some(launcher) = &mut self.launcher else { return self.caller.map(id, batches, part) };
        let format = input.format.parse().map_err(|error| describe(&error))?;
        let flow = Flow { format, batches, spool: scratch.to_owned(), part };
        let answer = pipes::map(flow, |input, output| launcher.spawn_piped(id, input, output))?;
        Ok((answer.schema, answer.rows))
    }

    pub(super) fn recycle(&mut self, made: Made) {
        if let Some(scratch) = made.scratch.filter(|_| self.launcher.is_some()) {
            self.spare.offer(scratch);
        }
    }

    /// Leaves no folder behind a batch.
    pub(super) fn clear(&mut self) {
        self.spare.clear();
    }

    pub(super) fn is_spent(&self) -> bool {
        self.caller.has_panicked()
    }
}

impl Made {
    /// Moves the files to the stage's output, if it has one, and removes the scratch folder.
    pub(super) fn stage(
        self,
        context: &StageContext,
        id: AttemptId,
    ) -> Result<Option<Product>, String> {
        let Some(output) = &context.output else { return Ok(None) };
        let (left, rows, schema) = match (self.part, &self.scratch) {
            (Some((part, rows, schema)), _) => (vec![part], rows, Some(schema)),
            (None, Some(scratch)) => (staging::collect(scratch.path())?, 0, None),
            (None, None) => (Vec::new(), 0, None),
        };
        let files = staging::stage(context, output, id, &left)?;
        Ok(Some(Product { term: context.term, files, rows, schema }))
    }
}
