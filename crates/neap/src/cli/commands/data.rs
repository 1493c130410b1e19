//! `neap data info`, `cat` and `bench`.

use std::{
    io::{self, IsTerminal, Write},
    time::Instant,
};

use bytesize::ByteSize;
use indicatif::HumanCount;
use neap_data::{Encoder, Format, Stats};
use serde_json::json;

use crate::{
    cli::{
        args::{BenchArgs, CatArgs, DataArgs, Global},
        display::{counted, print, print_json, say, table},
        loading::{Loading, dataset},
    },
    error::{Error, Exit},
};

pub(in crate::cli) async fn info(global: &Global, args: DataArgs) -> Result<Exit, Error> {
    let dataset = dataset(&args.inputs, &args, None).await?;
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
    let mut loading = Loading::start(&args.loader).await?;
    let format = args.format.unwrap_or_else(|| match io::stdout().is_terminal() {
        false => Format::Arrow,
        true if Format::Csv.check(&loading.loader.schema()).is_ok() => Format::Csv,
        true => Format::Jsonl,
    });
    match copy_rows(&mut loading, format, io::stdout().lock()).await {
        Err(error) if error.is_broken_pipe() && args.loader.save.is_some() => Err(Error::failure(
            "the reader closed the pipe, so it is not known which rows it got, and no state was saved: \
             stop with --max-batches",
        )),
        Err(error) if error.is_broken_pipe() => Ok(Exit::Success),
        Err(error) => Err(error.into()),
        Ok(()) => finish(loading).map(|()| Exit::Success),
    }
}

async fn copy_rows(
    loading: &mut Loading<'_>,
    format: Format,
    out: impl Write,
) -> neap_data::Result<()> {
    let mut encoder = Encoder::new(format, loading.loader.schema(), out)?;
    while let Some(batch) = loading.next().await? {
        loading.loader.formatting(|| encoder.write(&batch))?;
    }
    encoder.finish()
}

fn finish(loading: Loading<'_>) -> Result<(), Error> {
    let rereads = loading.loader.stats().rereads;
    if rereads > 0 {
        say(format_args!(
            "the shuffle read pages again {} to stay within the memory limit: a larger --memory is faster",
            counted(rereads, "time")
        ));
    }
    loading.finish()
}

pub(in crate::cli) async fn bench(global: &Global, args: BenchArgs) -> Result<Exit, Error> {
    let start = Instant::now();
    let mut loading = Loading::start(&args.loader).await?;
    let opening = start.elapsed();
    match args.format {
        Some(format) => copy_rows(&mut loading, format, io::sink()).await?,
        None => while loading.next().await?.is_some() {},
    }
    let (seconds, stats) = (start.elapsed().as_secs_f64(), loading.loader.stats());
    finish(loading)?;
    let Stats { rows, batches, fetched_bytes, rereads, .. } = stats;
    let times = [
        ("opening", "consumer", opening),
        ("waiting", "consumer", stats.waiting),
        ("formatting", "consumer", stats.formatting),
        ("user", "consumer", stats.user),
        ("fetching", "all threads", stats.fetching),
        ("decoding", "all threads", stats.decoding),
        ("batching", "all threads", stats.batching),
    ];
    let rate = (rows as f64 / seconds) as u64;
    if global.json {
        let times: serde_json::Map<_, _> = times
            .iter()
            .map(|(name, _, time)| ((*name).to_owned(), time.as_secs_f64().into()))
            .collect();
        return print_json(&json!({
            "rows": rows, "batches": batches, "seconds": seconds, "rows_per_second": rate,
            "fetched_bytes": fetched_bytes, "rereads": rereads, "times": times,
        }));
    }
    let times = times.map(|(name, of, time)| {
        [name.to_owned(), format!("{:.3}", time.as_secs_f64()), of.to_owned()]
    });
    print(|out| {
        writeln!(
            out,
            "rows: {}, in {seconds:.3} s: {} a second",
            HumanCount(rows),
            HumanCount(rate)
        )?;
        writeln!(out, "batches: {}\nfetched: {}\n", HumanCount(batches), ByteSize(fetched_bytes))?;
        writeln!(out, "{}", table(["TIME", "SECONDS", "OF"], times.into_iter()))
    })
}
