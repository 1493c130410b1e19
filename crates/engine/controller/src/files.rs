//! The [`DataPlane`] over real files.

use std::{fmt::Write, path::Path, sync::Arc};

use async_trait::async_trait;
use neap_data::{
    Bucket, Dataset, Format, Listing, Location, Object, Shard, TextOptions, decode_schema,
    encode_schema,
};
use neap_scheduler::{DataSource, Kept, Opaque, Plan, ShardPlan, StageSpec};
use neap_types::{Time, describe};
use sha2::{Digest, Sha256};

use crate::{
    DataPlane, Folder, PlanError, artifacts,
    output::{BucketFolder, LocalFolder},
};

/// A shard this large hides a command's start-up, and is still cheap to lose.
const SHARD_BYTES: u64 = 128 << 20;
/// Below this, cutting inside a row group to keep more workers busy costs more than it saves.
const SHARD_BYTES_MIN: u64 = 16 << 20;
/// A shard names its objects, and travels in one message.
const SHARD_OBJECTS: u64 = 1000;
const SHARD_OBJECTS_MAX: usize = 50_000;

/// Reads inputs with `neap-data`, and publishes to local folders and buckets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Files;

impl From<neap_data::Error> for PlanError {
    fn from(error: neap_data::Error) -> Self {
        let kind = match () {
            () if error.is_refusal() => Self::Refused,
            () if error.is_transient() => Self::Unreachable,
            () => Self::Unreadable,
        };
        kind(describe(&error))
    }
}

fn sentence(error: impl std::error::Error + 'static) -> String {
    describe(&error)
}

fn locations(source: &DataSource) -> Result<Vec<Location>, neap_data::Error> {
    source.inputs.iter().map(|input| Location::parse(input, Path::new("/"))).collect()
}

#[async_trait]
impl DataPlane for Files {
    fn check(&self, stage: &StageSpec) -> Result<(), String> {
        let Some(output) = stage.output.as_deref() else { return Ok(()) };
        let (is_url, folder) = (Bucket::is_url(output), Path::new(output));
        if is_url {
            Bucket::normalize(output).map_err(sentence)?;
        } else if !folder.is_absolute() {
            return Err(format!("cannot publish to {output}: give a folder or a bucket's URL"));
        }
        let Some(source) = stage.data() else { return Ok(()) };
        source.format.parse::<Format>().map_err(sentence)?;
        TextOptions::of(&source.text).map_err(sentence)?;
        for input in locations(source).map_err(sentence)? {
            let (inner, outer) = match input.local_path() {
                _ if is_url && input.covers_url(output) => ("output", "input"),
                _ if is_url && input.is_inside_url(output) => ("input", "output"),
                _ if is_url => continue,
                _ if input.covers(folder) => ("output", "input"),
                Some(path) if is_inside(path, folder) => ("input", "output"),
                _ => continue,
            };
            return Err(format!(
                "the {inner} is inside the {outer} (input {input}, output {output}): choose an \
                 output folder beside the input"
            ));
        }
        Ok(())
    }

    async fn plan(&self, source: &DataSource, slots: u64) -> Result<Plan, PlanError> {
        let listing =
            Listing::of(&locations(source)?).await?.with_text(TextOptions::of(&source.text)?);
        listing.check_complete()?;
        let dataset = Dataset::builder().columns(&source.columns).open(listing).await?;
        source.format.parse::<Format>()?.check(&dataset.schema())?;
        let size = Size {
            bytes: dataset.decoded_bytes(),
            objects: dataset.objects().len() as u64,
            row_groups: dataset.row_groups() as u64,
        };
        let count = source.shards.map_or_else(|| default_shards(size, slots), u64::from);
        let shards = dataset.shards(count as usize);
        Ok(Plan {
            tasks: shards.len() as u32,
            rows: dataset.rows(),
            fingerprint: fingerprint(dataset.objects()),
            schema: Some(encode_schema(&dataset.schema()).into()),
            shards: shards.iter().map(shard_plan).collect::<Result<_, _>>()?,
        })
    }

    fn check_apart(&self, plan: &Plan, output: &str) -> Result<(), String> {
        let Ok(output) = Path::new(output).canonicalize() else { return Ok(()) };
        for ShardPlan { shard, .. } in &plan.shards {
            let shard: Shard = shard.decode().map_err(sentence)?;
            if let Some(object) =
                shard.objects().find(|it| is_inside(it.to_string().as_ref(), &output))
            {
                return Err(format!(
                    "the input is inside the output ({object} leads into {}): choose an output \
                     folder beside the input",
                    output.display()
                ));
            }
        }
        Ok(())
    }

    fn has_columns(&self, schema: &str) -> bool {
        decode_schema(schema).is_ok_and(|schema| !schema.fields().is_empty())
    }

    fn unite(&self, source: &DataSource, schemas: &[Arc<str>]) -> Result<Arc<str>, String> {
        let unite = || {
            let schemas: Result<Vec<_>, _> = schemas.iter().map(|it| decode_schema(it)).collect();
            neap_data::unite_answers(source.format.parse()?, &schemas?)
        };
        Ok(encode_schema(&*unite().map_err(sentence)?).into())
    }

    fn objects(&self, shard: &Opaque) -> Result<Opaque, String> {
        let shard: Shard = shard.decode().map_err(sentence)?;
        Opaque::encode(&shard.objects().collect::<Vec<_>>()).map_err(sentence)
    }

    async fn sweep(&self, artifacts: &str, kept: Kept, now: Time) {
        artifacts::sweep(artifacts, kept, now.into()).await;
    }

    fn folder(&self, location: &str) -> Arc<dyn Folder> {
        if Bucket::is_url(location) {
            Arc::new(BucketFolder::new(location))
        } else {
            Arc::new(LocalFolder::new(location))
        }
    }
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    real(path).starts_with(real(folder))
}

fn shard_plan(shard: &Shard) -> Result<ShardPlan, PlanError> {
    if shard.objects().count() > SHARD_OBJECTS_MAX {
        return Err(PlanError::Refused(format!(
            "a shard would have more than the limit of {SHARD_OBJECTS_MAX} files: ask for more shards"
        )));
    }
    let encoded = Opaque::encode(shard).map_err(|error| PlanError::Unreadable(sentence(error)))?;
    Ok(ShardPlan { rows: shard.rows(), shard: encoded })
}

fn fingerprint(objects: &[Object]) -> String {
    let mut hash = Sha256::new();
    for Object { url, size, version, .. } in objects {
        hash.update(format!("{url}\0{size}\0{version}\0"));
    }
    hash.finalize().iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

#[derive(Clone, Copy)]
struct Size {
    bytes: u64,
    objects: u64,
    row_groups: u64,
}

/// Every shard pays for a start of the command, so there are as few as keep all slots busy to the end.
fn default_shards(size: Size, slots: u64) -> u64 {
    let fewest = size.bytes.div_ceil(SHARD_BYTES).max(size.objects.div_ceil(SHARD_OBJECTS)).max(1);
    let most = size.row_groups.max(size.bytes / SHARD_BYTES_MIN).max(1);
    fewest.checked_next_multiple_of(slots.max(1)).unwrap_or(most).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(mebibytes: u64, row_groups: u64, slots: u64, expected: u64) {
        let size = Size { bytes: mebibytes << 20, objects: 1, row_groups };
        assert_eq!(default_shards(size, slots), expected);
    }

    #[test]
    fn shards_follow_the_size_and_the_workers() {
        check(50, 48, 2, 2);
        check(50, 48, 100, 48);
        check(600, 480, 2, 6);
        check(600, 480, u64::MAX, 480);
        check(1, 1, 8, 1);
        check(100, 1, 4, 4);
        check(0, 0, 0, 1);
    }
}
