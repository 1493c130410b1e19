//! Jobs given on the command line, and the flags that adjust any job.

use std::path::Path;

use neap_scheduler::{DataSource, JobSpec, Source, StageSpec};
use neap_types::Resources;

use super::{
    Error,
    args::{JobArgs, MapArgs, PlanArgs, RunArgs},
    job_file, paths,
};

pub(super) fn map_job(args: &MapArgs) -> Result<JobSpec, Error> {
    let base = paths::current_folder()?;
    let source = DataSource {
        inputs: paths::inputs(&base, &args.inputs)?.iter().map(ToString::to_string).collect(),
        columns: args.columns.clone(),
        format: args.format.to_string(),
        shards: args.shards,
        batch_size: args.batch_size,
    };
    let stage = StageSpec::new("map", args.command.clone(), Source::Data(source));
    adjust(one_stage_job(&base, stage, Some(&args.out))?, &args.job)
}

pub(super) fn run_job(args: &RunArgs) -> Result<JobSpec, Error> {
    let base = paths::current_folder()?;
    let spec = match &args.file {
        Some(file) => job_file::read(&base, file)?,
        None => {
            let source = Source::Count(args.count.unwrap_or(1));
            let stage = StageSpec::new("run", args.command.clone(), source);
            one_stage_job(&base, stage, args.out.as_deref())?
        }
    };
    adjust(spec, &args.job)
}

pub(super) fn planned_job(args: &PlanArgs) -> Result<JobSpec, Error> {
    adjust(job_file::read(&paths::current_folder()?, &args.file)?, &args.job)
}

/// A request that does not name the CPU still gets one.
pub(super) fn with_default_cpu(mut resources: Resources) -> Resources {
    resources.add(&Resources::cpus(1), u64::from(resources.get("cpu") == 0));
    resources
}

/// Makes a job's name from a file's.
pub(super) fn name_after(file_name: Option<&std::ffi::OsStr>) -> String {
    let name = file_name.map(|name| name.to_string_lossy()).unwrap_or_default();
    let name: String = name.chars().filter(|c| !c.is_control()).take(40).collect();
    if name.is_empty() { "job".into() } else { name }
}

fn one_stage_job(
    base: &Path,
    mut stage: StageSpec,
    output: Option<&str>,
) -> Result<JobSpec, Error> {
    stage.output = output.map(|output| paths::output(base, output)).transpose()?;
    let program = stage.action.command().and_then(<[String]>::first);
    let name = name_after(program.and_then(|program| Path::new(program).file_name()));
    Ok(JobSpec::new(name, paths::text(base)?, vec![stage]))
}

fn adjust(mut spec: JobSpec, args: &JobArgs) -> Result<JobSpec, Error> {
    spec.name = args.name.clone().unwrap_or(spec.name);
    spec.budget = args.budget.or(spec.budget);
    spec.overwrite |= args.overwrite;
    for stage in &mut spec.stages {
        if let Some(resources) = &args.resources {
            stage.resources = with_default_cpu(resources.clone());
        }
        stage.retries = args.retries.unwrap_or(stage.retries);
        stage.timeout = args.timeout.or(stage.timeout);
    }
    spec.validate().map_err(|error| Error::refused(error.message))?;
    Ok(spec)
}
