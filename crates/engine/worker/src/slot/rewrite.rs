//! Copies a published part into its stage's united schema.

use std::{fs::File, path::Path};

use futures::TryStreamExt;
use neap_data::{Bucket, Listing, Loader, Location, ParquetWriter, Shard, decode_schema};
use neap_types::Cause;

/// Gives the number of rows.
pub(super) async fn rewrite(
    output: &str,
    part: &str,
    schema: &str,
    copy: File,
) -> Result<u64, Cause> {
    let schema = decode_schema(schema)?;
    let part = if Bucket::is_url(output) { format!("{output}/{part}") } else { part.to_owned() };
    let part = [Location::parse(&part, Path::new(output))?];
    let listing = Bucket::patiently(|| Listing::of(&part)).await?;
    let object = listing.objects().first().ok_or("it is gone")?;
    let mut loader = Loader::builder().read_shard(&Shard::whole(object.clone()), schema.clone())?;
    let mut writer = ParquetWriter::new(copy, schema)?;
    while let Some(batch) = loader.try_next().await? {
        writer.write(&batch)?;
    }
    Ok(writer.finish()?)
}
