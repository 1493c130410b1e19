//! `neap data info` and `neap data cat`.

use std::io::{self, BufWriter, IsTerminal};

use bytesize::ByteSize;
use futures::TryStreamExt;
use indicatif::HumanCount;
use neap_data::{Dataset, Encoder, Format, Listing, Loader};
use serde_json::json;

use crate::{
    cli::{
        args::{CatArgs, Global},
        display::{counted, print, print_json, table},
    },
    error::{Error, Exit},
    paths,
};

async fn open(inputs: &[String]) -> Result<Dataset, Error> {
    let locations = paths::inputs(&paths::current_folder()?, inputs)?;
    Ok(Dataset::open(Listing::of(&locations).await?).await?)
}

pub(in crate::cli) async fn info(global: &Global, inputs: Vec<String>) -> Result<Exit, Error> {
    let dataset = open(&inputs).await?;
    let (schema, rows, row_groups) = (dataset.schema(), dataset.rows(), dataset.row_groups());
    let files = dataset.objects().len();
    let bytes: u64 = dataset.objects().iter().map(|object| object.size).sum();
    let columns = schema.fields().iter().map(|it| [it.name().clone(), it.data_type().to_string()]);
    if global.json {
        let columns: Vec<_> =
            columns.map(|[name, kind]| json!({ "name": name, "type": kind })).collect();
        return print_json(&json!({
            "rows": rows, "columns": columns, "files": files, "row_groups": row_groups, "bytes": bytes,
        }));
    }
    let (files, row_groups) =
        (counted(files as u64, "file"), counted(row_groups as u64, "row group"));
    print(|out| {
        writeln!(out, "rows: {}", HumanCount(rows))?;
        writeln!(out, "size: {} in {files}, {row_groups}\n", ByteSize(bytes))?;
        writeln!(out, "{}", table(["COLUMN", "TYPE"], columns))
    })
}

pub(in crate::cli) async fn cat(global: &Global, args: CatArgs) -> Result<Exit, Error> {
    if global.json {
        return Err(Error::refused("`data cat` writes rows, not one document: use --format jsonl"));
    }
    let mut dataset = open(&args.inputs).await?;
    if !args.columns.is_empty() {
        dataset = dataset.select(&args.columns)?;
    }
    let format = args.format.unwrap_or_else(|| match io::stdout().is_terminal() {
        false => Format::Arrow,
        true if Format::Csv.check(&dataset.schema()).is_ok() => Format::Csv,
        true => Format::Jsonl,
    });
    let mut builder = Loader::builder().drop_last(args.drop_last);
    if let Some(rows) = args.batch_size {
        builder = builder.batch_size(rows);
    }
    if let Some(memory) = args.memory {
        builder = builder.memory(memory.as_u64().try_into().unwrap_or(usize::MAX));
    }
    match copy_rows(builder.read(&dataset)?, format).await {
        Err(error) if !error.is_broken_pipe() => Err(error.into()),
        _ => Ok(Exit::Success),
    }
}

async fn copy_rows(mut loader: Loader, format: Format) -> neap_data::Result<()> {
    let mut encoder = Encoder::new(format, loader.schema(), BufWriter::new(io::stdout().lock()))?;
    while let Some(batch) = loader.try_next().await? {
        encoder.write(&batch)?;
    }
    encoder.finish()
}
