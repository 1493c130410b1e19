//! Jobs given on the command line, and the flags that adjust any job.

use std::path::Path;

use neap_data::Format;
use neap_scheduler::{Action, DataSource, JobSpec, Opaque, Source, StageSpec};

use super::args::{Global, InputArgs, JobArgs, MapArgs, PlanArgs, RunArgs};
use crate::{
    defaults::name_after,
    error::Error,
    given_job::{Draft, GivenJob},
    job_file, paths,
};

pub(super) fn map_job(global: &Global, args: &MapArgs) -> Result<GivenJob, Error> {
    let base = paths::current_folder()?;
    let source = data_source(&base, &args.inputs, &args.input)?;
    let stage = StageSpec::new("map", args.command.clone(), source);
    adjust(one_stage_job(&base, stage, Some(&args.out), &args.job)?, &base, global, &args.job)
}

pub(super) fn run_job(global: &Global, args: &RunArgs) -> Result<GivenJob, Error> {
    let base = paths::current_folder()?;
    let draft = match &args.file {
        Some(file) => job_file::read(&base, file)?,
        None => {
            let source = match args.input.inputs.as_slice() {
                [] => Source::Count(args.count.unwrap_or(1)),
                _ => data_source(&base, &[], &args.input)?,
            };
            let stage = StageSpec::new("run", args.command.clone(), source);
            one_stage_job(&base, stage, args.out.as_deref(), &args.job)?
        }
    };
    if let Some(flag) = args.input.first_option().filter(|_| args.input.inputs.is_empty()) {
        return Err(Error::refused(format!("{flag} needs --input: add one, or remove it")));
    }
    adjust(draft, &base, global, &args.job)
}

pub(super) fn planned_job(global: &Global, args: &PlanArgs) -> Result<GivenJob, Error> {
    let base = paths::current_folder()?;
    adjust(job_file::read(&base, &args.file)?, &base, global, &args.job)
}

fn data_source(base: &Path, inputs: &[String], args: &InputArgs) -> Result<Source, Error> {
    let inputs = paths::inputs(base, &[inputs, &args.inputs].concat())?;
    Ok(Source::Data(DataSource {
        inputs: inputs.iter().map(ToString::to_string).collect(),
        columns: args.columns.clone(),
        text: args.text.options()?.settings().clone(),
        format: args.format.unwrap_or(Format::Arrow).to_string(),
        shards: args.shards,
        batch_size: args.batch_size,
    }))
}

fn one_stage_job(
    base: &Path,
    mut stage: StageSpec,
    output: Option<&str>,
    args: &JobArgs,
) -> Result<Draft, Error> {
    stage.output = output.map(|output| paths::output(base, output)).transpose()?;
    let program = stage.action.command().and_then(<[String]>::first).or(args.function.as_ref());
    let name = name_after(program.and_then(|program| Path::new(program).file_name()));
    Ok(JobSpec::new(name, paths::text(base)?, vec![stage]).into())
}

fn adjust(
    mut draft: Draft,
    base: &Path,
    global: &Global,
    args: &JobArgs,
) -> Result<GivenJob, Error> {
    let spec = &mut draft.spec;
    spec.name = args.name.clone().unwrap_or(spec.name.clone());
    spec.budget = args.budget.or(spec.budget);
    spec.priority = args.priority.unwrap_or(spec.priority);
    spec.deadline = args.deadline.or(spec.deadline);
    spec.overwrite |= args.overwrite;
    adjust_actions(&mut spec.stages, args)?;
    for stage in &mut spec.stages {
        stage.resources = args.resources.as_ref().unwrap_or(&stage.resources).clone();
        stage.retries = args.retries.unwrap_or(stage.retries);
        stage.timeout = args.timeout.or(stage.timeout);
        stage.not_before = args.not_before.or(stage.not_before);
        stage.env.extend(args.env.iter().cloned());
        stage.secrets.extend(args.secrets.iter().cloned());
    }
    // Like every path on a command line these start from the current folder, not the job file's.
    let is_here = Path::new(&spec.folder) == base;
    let from_here =
        |path: &String| if is_here { Ok(path.clone()) } else { paths::text(&base.join(path)) };
    let files = args.file_paths.iter().chain(&args.files).map(from_here);
    let files = files.collect::<Result<Vec<_>, _>>()?;
    draft.files.iter_mut().for_each(|paths| paths.extend(files.iter().cloned()));

    keys_given(args, &files).for_each(|key| draft.origin.given_by_flag(key));
    draft.finish(global.place().folder()?.as_deref())
}

fn adjust_actions(stages: &mut [StageSpec], flags: &JobArgs) -> Result<(), Error> {
    if flags.python.is_some() || flags.requirements.is_some() {
        return Err(Error::refused(job_file::NO_PYTHON));
    }
    if let Some(name) = flags.function.clone() {
        let [stage] = stages else {
            return Err(Error::refused(
                "--function does not say which stage it is for: set `function` in the job file",
            ));
        };
        let args = match &stage.action {
            Action::Function { args, .. } => args.clone(),
            Action::Command(_) => Opaque::encode(&()).map_err(Error::failed)?,
        };
        stage.action = Action::Function { name, args };
    }
    let Some(given) = &flags.args else { return Ok(()) };
    if stages.iter().all(|stage| stage.action.function().is_none()) {
        return Err(Error::refused(
            "--args is for a function: add --function, or put a command's arguments after it",
        ));
    }
    for stage in stages {
        if let Action::Function { args, .. } = &mut stage.action {
            *args = given.clone();
        }
    }
    Ok(())
}

/// The keys that flags give and that can yet be refused.
fn keys_given(args: &JobArgs, files: &[String]) -> impl Iterator<Item = String> {
    let whole = [
        ("name", args.name.is_some()),
        ("function", args.function.is_some()),
        ("args", args.args.is_some()),
        ("resources", args.resources.is_some()),
        ("timeout", args.timeout.is_some()),
    ];
    (whole.into_iter().filter(|&(_, is_given)| is_given).map(|(key, _)| key.to_owned()))
        .chain(args.env.iter().map(|(name, _)| format!("env.{name}")))
        .chain(args.secrets.iter().map(|name| format!("secrets.{name}")))
        .chain(files.iter().map(|path| format!("files.{path}")))
}
