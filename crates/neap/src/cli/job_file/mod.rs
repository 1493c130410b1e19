//! Reading a job file into a spec.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use neap_data::{Format, Location};
use neap_scheduler::{DataSource, JobSpec, Source, SpecError, StageSpec};
use neap_types::{Money, Resources};
use serde::Deserialize;
use toml::Spanned;

use super::{
    Error,
    job_flags::{name_after, with_default_cpu},
    paths,
    toml_file::TomlFile,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JobKeys {
    name: Option<Spanned<String>>,
    #[serde(default)]
    overwrite: bool,
    budget: Option<Money>,
    #[serde(default)]
    stage: Vec<Spanned<StageKeys>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StageKeys {
    name: Option<Spanned<String>>,
    command: Spanned<Words>,
    after: Option<Spanned<Words>>,
    count: Option<Spanned<u32>>,
    input: Option<Spanned<Words>>,
    output: Option<Spanned<String>>,
    format: Option<Spanned<String>>,
    shards: Option<Spanned<u32>>,
    batch_size: Option<Spanned<usize>>,
    columns: Option<Spanned<Words>>,
    resources: Option<Spanned<Resources>>,
    retries: Option<u32>,
    timeout: Option<Spanned<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a text in quotes, or a list of them")]
enum Words {
    One(String),
    Many(Vec<String>),
}

fn words(key: Option<&Spanned<Words>>) -> Vec<String> {
    match key.map(|words| words.get_ref().clone()) {
        Some(Words::One(word)) => vec![word],
        Some(Words::Many(words)) => words,
        None => Vec::new(),
    }
}

fn value<T: Clone>(key: &Option<Spanned<T>>) -> Option<T> {
    key.as_ref().map(|value| value.get_ref().clone())
}

fn span<T>(key: &Option<Spanned<T>>) -> Option<Range<usize>> {
    key.as_ref().map(Spanned::span)
}

impl StageKeys {
    fn span_of(&self, key: &str) -> Option<Range<usize>> {
        match key {
            "name" => span(&self.name),
            "command" => Some(self.command.span()),
            "after" => span(&self.after),
            "count" => span(&self.count),
            "input" => span(&self.input),
            "output" => span(&self.output),
            "format" => span(&self.format),
            "shards" => span(&self.shards),
            "batch_size" => span(&self.batch_size),
            "columns" => span(&self.columns),
            "resources" => span(&self.resources),
            "timeout" => span(&self.timeout),
            _ => None,
        }
    }
}

struct Reader {
    file: TomlFile,
    /// The file's own, which its paths are relative to and its tasks start in.
    folder: PathBuf,
}

pub(super) fn read(base: &Path, path: &Path) -> Result<JobSpec, Error> {
    let file = TomlFile::read(path, "job file")?;
    let keys: JobKeys = file.parse()?;
    // A file that comes through a pipe has no folder of its own.
    let is_piped = !path.is_file() || path.starts_with("/dev");
    let folder = paths::resolve(base, path.parent().filter(|_| !is_piped).unwrap_or(base));
    let reader = Reader { file, folder };

    let stages = keys.stage.iter().enumerate().map(|(position, it)| reader.stage(position, it));
    let mut spec = JobSpec {
        name: value(&keys.name).unwrap_or_else(|| name_after(path.file_stem())),
        folder: paths::text(&reader.folder)?,
        overwrite: keys.overwrite,
        budget: keys.budget,
        priority: 0,
        deadline: None,
        stages: stages.collect::<Result<_, _>>()?,
    };
    let locate = |SpecError { stage, key, message }| {
        let stage = stage.map(|position| &keys.stage[position]);
        let at = stage.map(|stage| stage.get_ref().span_of(&key).unwrap_or(stage.span()));
        reader
            .file
            .error(at.or(span(&keys.name).filter(|_| key == "name")).unwrap_or(0..0), message)
    };
    // The limits are checked first, and the links again once the implied ones are among them.
    spec.validate().map_err(locate)?;
    link_readers_to_writers(&mut spec);
    spec.validate().map_err(locate)?;
    Ok(spec)
}

impl Reader {
    fn stage(&self, position: usize, stage: &Spanned<StageKeys>) -> Result<StageSpec, Error> {
        let keys = stage.get_ref();
        let at = |key, message: String| {
            self.file.error(keys.span_of(key).unwrap_or(stage.span()), message)
        };
        if matches!(keys.command.get_ref(), Words::One(text) if text.contains(' ')) {
            let remedy = r#"write ["program", "argument"], or ["sh", "-c", "..."] for a shell"#;
            return Err(at("command", format!("a command is a list of words: {remedy}")));
        }
        let name = value(&keys.name).unwrap_or_else(|| format!("stage-{}", position + 1));
        let mut spec = StageSpec::new(name, words(Some(&keys.command)), self.source(keys, &at)?);
        spec.after = words(keys.after.as_ref());
        let output = value(&keys.output).map(|output| paths::output(&self.folder, &output));
        spec.output = output.transpose().map_err(|error| at("output", error.to_string()))?;
        spec.resources = with_default_cpu(value(&keys.resources).unwrap_or_default());
        spec.retries = keys.retries.unwrap_or(spec.retries);
        let timeout = value(&keys.timeout).map(|text| humantime::parse_duration(&text));
        spec.timeout = timeout.transpose().map_err(|error| {
            at("timeout", format!("this is not a length of time, such as \"20m\": {error}"))
        })?;
        Ok(spec)
    }

    fn source(
        &self,
        keys: &StageKeys,
        at: &impl Fn(&'static str, String) -> Error,
    ) -> Result<Source, Error> {
        if keys.input.is_none() {
            let mut of_inputs = ["format", "shards", "batch_size", "columns"].into_iter();
            return match of_inputs.find(|key| keys.span_of(key).is_some()) {
                Some(key) => {
                    Err(at(key, format!("`{key}` needs an `input`: add one, or remove it")))
                }
                None => Ok(Source::Count(value(&keys.count).unwrap_or(1))),
            };
        }
        if keys.count.is_some() {
            return Err(at(
                "count",
                "a stage with an `input` is cut by `shards`, not `count`".into(),
            ));
        }
        let inputs = paths::inputs(&self.folder, &words(keys.input.as_ref()));
        let inputs = inputs.map_err(|error| at("input", error.to_string()))?;
        let format = value(&keys.format).map_or(Ok(Format::Arrow), |format| format.parse());
        Ok(Source::Data(DataSource {
            inputs: inputs.iter().map(ToString::to_string).collect(),
            columns: words(keys.columns.as_ref()),
            format: format.map_err(|error| at("format", error.to_string()))?.to_string(),
            shards: value(&keys.shards),
            batch_size: value(&keys.batch_size),
        }))
    }
}

/// A stage that reads another's output waits for it, or it would see a part of it.
fn link_readers_to_writers(spec: &mut JobSpec) {
    let outputs = spec.outputs().map(|(it, output)| (spec.stages[it].name.clone(), output.into()));
    let outputs: Vec<(String, PathBuf)> = outputs.collect();
    for stage in &mut spec.stages {
        let inputs = stage.data().into_iter().flat_map(|data| &data.inputs);
        let inputs: Vec<_> =
            inputs.flat_map(|input| Location::parse(input, Path::new("/"))).collect();
        for (writer, output) in &outputs {
            let reads = |input: &Location| {
                input.covers(output) || input.local_path().is_some_and(|it| it.starts_with(output))
            };
            if *writer != stage.name && !stage.after.contains(writer) && inputs.iter().any(reads) {
                stage.after.push(writer.clone());
            }
        }
    }
}
