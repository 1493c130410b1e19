//! Jobs given on the command line, and the flags that adjust any job.

use std::{mem::take, path::Path};

use neap_data::Format;
use neap_scheduler::{DataSource, JobSpec, Source, StageSpec};

use super::{
    action_flags::adjust_actions,
    args::{Global, InputArgs, JobArgs, MapArgs, PlanArgs, RunArgs},
};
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
        Some(file) => redirect(job_file::read(&base, file)?, &base, args)?,
        None => {
            let source = match args.input.inputs.as_slice() {
                [] => Source::Count(args.count.unwrap_or(1)),
                _ => data_source(&base, &[], &args.input)?,
            };
            // `neap submit --input` gives the job that `neap map` would.
            let name = if matches!(source, Source::Count(_)) { "run" } else { "map" };
            let stage = StageSpec::new(name, args.command.clone(), source);
            one_stage_job(&base, stage, args.out.as_deref(), &args.job)?
        }
    };
    let has_input = draft.spec.stages.iter().any(|stage| stage.data().is_some());
    if let Some(flag) = args.input.first_option().filter(|_| !has_input) {
        return Err(Error::refused(format!("{flag} needs --input: add one, or remove it")));
    }
    adjust(draft, &base, global, &args.job)
}

pub(super) fn planned_job(global: &Global, args: &PlanArgs) -> Result<GivenJob, Error> {
    let base = paths::current_folder()?;
    adjust(job_file::read(&base, &args.file)?, &base, global, &args.job)
}

/// Lets one job file serve for a sample on a laptop and for the whole data set in a bucket.
fn redirect(mut draft: Draft, base: &Path, args: &RunArgs) -> Result<Draft, Error> {
    let RunArgs { input, out, .. } = args;
    let flag = input.inputs.first().map(|_| "--input").or(out.as_ref().map(|_| "--out"));
    let Some(flag) = flag.or(input.first_option()) else { return Ok(draft) };
    let [stage] = &mut draft.spec.stages[..] else {
        return Err(Error::refused(format!(
            "{flag} does not say which stage it is for: set it in the job file"
        )));
    };
    if let Some(out) = out {
        stage.output = Some(paths::output(base, out)?);
        draft.origin.given_by_flag("output");
    }
    if !input.inputs.is_empty() {
        let source = data_source(base, &[], input)?;
        match (&mut stage.source, source) {
            (Source::Data(own), Source::Data(given)) => own.inputs = given.inputs,
            (own, given) => *own = given,
        }
        draft.origin.given_by_flag("input");
    }
    if let Source::Data(data) = &mut stage.source {
        data.columns = Some(input.column_names())
            .filter(|it| !it.is_empty())
            .unwrap_or(take(&mut data.columns));
        data.text.extend(input.text.options()?.settings().clone());
        data.format = input.format.map_or(take(&mut data.format), |format| format.to_string());
        data.shards = input.shards.or(data.shards);
        data.batch_size = input.batch_size.or(data.batch_size);
    }
    if let Some(flag) = input.first_option() {
        draft.origin.given_by_flag(flag.trim_start_matches('-').replace('-', "_"));
    }
    Ok(draft)
}

fn data_source(base: &Path, inputs: &[String], args: &InputArgs) -> Result<Source, Error> {
    let inputs = paths::inputs(base, &[inputs, &args.inputs].concat())?;
    Ok(Source::Data(DataSource {
        inputs: inputs.iter().map(ToString::to_string).collect(),
        columns: args.column_names(),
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
    let program = program.map(String::as_str).or_else(|| args.python.as_ref()?.rsplit(':').next());
    let name = name_after(program.and_then(|program| Path::new(program).file_name()));
    Ok(JobSpec::new(name, paths::text(base)?, vec![stage]).into())
}

fn adjust(
    mut draft: Draft,
    base: &Path,
    global: &Global,
    args: &JobArgs,
) -> Result<GivenJob, Error> {
    adjust_actions(&mut draft, base, args)?;
    let spec = &mut draft.spec;
    spec.name = args.name.clone().unwrap_or(spec.name.clone());
    spec.budget = args.budget.or(spec.budget);
    spec.priority = args.priority.unwrap_or(spec.priority);
    spec.deadline = args.deadline.or(spec.deadline);
    spec.overwrite |= args.overwrite;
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

/// The keys that flags give and that can yet be refused.
fn keys_given(args: &JobArgs, files: &[String]) -> impl Iterator<Item = String> {
    let whole = [
        ("name", args.name.is_some()),
        ("function", args.function.is_some()),
        ("python", args.python.is_some()),
        ("requirements", args.requirements.is_some()),
        ("args", args.args.is_some()),
        ("resources", args.resources.is_some()),
        ("timeout", args.timeout.is_some()),
    ];
    (whole.into_iter().filter(|&(_, is_given)| is_given).map(|(key, _)| key.to_owned()))
        .chain(args.env.iter().map(|(name, _)| format!("env.{name}")))
        .chain(args.secrets.iter().map(|name| format!("secrets.{name}")))
        .chain(files.iter().map(|path| format!("files.{path}")))
}
