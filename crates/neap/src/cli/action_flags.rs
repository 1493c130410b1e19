//! The flags that change what a job's stages call.

use std::path::Path;

use neap_scheduler::{Action, Opaque};
use neap_worker::bundle::{Parcel, Survey};

use super::args::JobArgs;
use crate::{
    error::Error,
    given_job::Draft,
    paths,
    python_stage::{self, Interpreter},
};

/// `base` is the current folder, where every path on a command line starts.
pub(super) fn adjust_actions(draft: &mut Draft, base: &Path, flags: &JobArgs) -> Result<(), Error> {
    draft.pickle = flags.package.pickled.as_deref().map(pack).transpose()?;
    replace_callable(draft, base, flags)?;
    adjust_python(draft, base, flags)?;
    let Some(given) = &flags.args else { return Ok(()) };
    let stages = draft.spec.stages.iter_mut();
    let takers: Vec<_> = stages.filter_map(|stage| args_of(&mut stage.action)).collect();
    if takers.is_empty() {
        return Err(Error::refused(
            "--args is for a function: add --function or --python, or put a command's arguments \
             after it",
        ));
    }
    takers.into_iter().for_each(|args| *args = given.clone());
    Ok(())
}

fn args_of(action: &mut Action) -> Option<&mut Opaque> {
    match action {
        Action::Command(_) => None,
        Action::Function { args, .. } => Some(args),
        Action::Python(call) => Some(&mut call.args),
    }
}

fn pack(folder: &Path) -> Result<Parcel, Error> {
    let survey = Survey::of(folder, &[".".into()], &[]).map_err(|error| {
        Error::refused(format!(
            "the pickled function is too large; load models and data in a class's constructor ({error})"
        ))
    })?;
    survey.pack().map_err(Error::failed)
}

fn replace_callable(draft: &mut Draft, base: &Path, flags: &JobArgs) -> Result<(), Error> {
    let Some(name) = flags.function.as_ref().or(flags.python.as_ref()) else { return Ok(()) };
    let [stage] = &mut draft.spec.stages[..] else {
        let key = if flags.python.is_some() { "python" } else { "function" };
        return Err(Error::refused(format!(
            "--{key} does not say which stage it is for: set `{key}` in the job file"
        )));
    };
    let args = args_of(&mut stage.action).cloned().map_or_else(|| Opaque::encode(&()), Ok);
    let args = args.map_err(Error::failed)?;
    if flags.python.is_none() {
        stage.action = Action::Function { name: name.clone(), args };
        return Ok(());
    }
    let mut call = stage.action.python().cloned().unwrap_or_else(|| python_stage::call(name, args));
    call.target.clone_from(name);
    call.pickle = draft.pickle.as_ref().map(Parcel::bundle);
    call.fingerprint.clone_from(&flags.package.fingerprint);
    if call.file().is_some() {
        call.target = paths::text(&base.join(name))?;
    }
    stage.action = call.into();
    Ok(())
}

fn adjust_python(draft: &mut Draft, base: &Path, flags: &JobArgs) -> Result<(), Error> {
    let stages = &mut draft.spec.stages;
    let mut of_python = stages.iter().filter(|stage| stage.action.python().is_some()).peekable();
    if flags.requirements.is_some() && of_python.peek().is_none() {
        return Err(Error::refused("--requirements is for a Python function: add --python"));
    }
    if flags.batch_format.is_some() && of_python.all(|stage| stage.data().is_none()) {
        return Err(Error::refused("--batch-format needs --python and an input"));
    }
    let read = |file| python_stage::read_requirements(&base.join(file));
    let requirements = flags.requirements.as_ref().map(read).transpose().map_err(Error::refused)?;
    let python = flags.package.interpreter.as_deref().map(Interpreter::at);
    let python = python.transpose().map_err(Error::refused)?;
    for stage in stages {
        let Action::Python(call) = &mut stage.action else { continue };
        call.requirements = requirements.clone().or(call.requirements.take());
        flags.batch_format.iter().for_each(|format| call.batch_format.clone_from(format));
        if let Some(python) = python.clone() {
            (call.interpreter, call.version) = (python.path, python.version);
        }
    }
    Ok(())
}
