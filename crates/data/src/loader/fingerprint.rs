//! Tells the data that a state was saved for from other data.

use arrow::datatypes::Schema;
use crc32fast::Hasher;

use super::pass::Origin;
use super::state::Fingerprint;

impl Fingerprint {
    pub(super) fn of(origin: &Origin, schema: &Schema) -> Self {
        let columns = checksum(schema.fields(), |field| format!("{}\0", field.name()));
        let Origin::Files(catalog, size) = origin else {
            return Self { columns, files: None, contents: None };
        };
        let columns =
            checksum(catalog.text.settings(), |(key, value)| format!("{key}={value}\0")) ^ columns;
        let files = checksum(&catalog.files, |file| {
            let object = &file.source.object;
            let name = object.url.rsplit('/').next().unwrap_or_default();
            let cut = file.cut.clone().unwrap_or_default();
            format!("{}{name}/{}/{}/{}\0", file.partition, object.size, cut.start, cut.end)
        });
        let contents = size.map(|_| {
            checksum(catalog.files.iter().filter_map(|file| file.known()), |facts| {
                format!("{}/{}\0", facts.digest, facts.group_rows.iter().sum::<u64>())
            })
        });
        Self { columns, files: Some(files), contents }
    }
}

fn checksum<T>(items: impl IntoIterator<Item = T>, describe: impl Fn(T) -> String) -> u32 {
    let mut hasher = Hasher::new();
    items.into_iter().for_each(|item| hasher.update(describe(item).as_bytes()));
    hasher.finalize()
}
