//! The arguments of `neap data`.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use neap_data::{Even, Format, TextOptions};

#[derive(Debug, Subcommand)]
pub(in crate::cli) enum DataCommand {
    /// Count the rows and list the columns
    Info(DataArgs),
    /// Write the rows to standard output
    #[command(
        after_help = "Example: neap data cat flights/ --shuffle-rows 20000 --seed 1 --format csv"
    )]
    Cat(CatArgs),
    /// Read one epoch, and say how fast it went and where the time went
    #[command(
        after_help = "Example: neap data bench flights/ --batch-size 256 --shuffle-rows 20000"
    )]
    Bench(BenchArgs),
}

/// A data set.
#[derive(Debug, Args)]
pub(in crate::cli) struct DataArgs {
    /// Files, folders or globs of Parquet, Arrow, CSV or JSON
    #[arg(required = true, value_name = "INPUT")]
    pub(in crate::cli) inputs: Vec<String>,
    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(in crate::cli) columns: Vec<String>,
    #[command(flatten)]
    pub(in crate::cli) text: TextArgs,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct TextArgs {
    /// How to read CSV or JSON inputs, as in delimiter=';' or dates=dmy; may be repeated. The keys
    /// are format, delimiter, decimal, encoding, header, skip_lines, totals, quotes, trim, nulls,
    /// dates and text_columns [default: detected]
    #[arg(long = "text", value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub(in crate::cli) settings: Vec<(String, String)>,
}

impl TextArgs {
    pub(in crate::cli) fn options(&self) -> neap_data::Result<TextOptions> {
        TextOptions::of(self.settings.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Debug, Args)]
pub(in crate::cli) struct CatArgs {
    /// arrow (the IPC stream format), csv or jsonl [default: arrow, and text on a terminal]
    #[arg(long)]
    pub(in crate::cli) format: Option<Format>,
    #[command(flatten)]
    pub(in crate::cli) loader: LoaderArgs,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct BenchArgs {
    /// Also turn each batch into arrow, csv or jsonl, and throw that away
    #[arg(long)]
    pub(in crate::cli) format: Option<Format>,
    #[command(flatten)]
    pub(in crate::cli) loader: LoaderArgs,
}

#[derive(Debug, Args)]
pub(in crate::cli) struct LoaderArgs {
    #[command(flatten)]
    pub(in crate::cli) data: DataArgs,
    /// Take the columns and their types from this input, and open the others only as they are reached
    #[arg(long, value_name = "INPUT")]
    pub(in crate::cli) schema_from: Option<String>,
    /// Rows in each batch but the last [default: as they are decoded, and 1024 with a shuffle]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) batch_size: Option<usize>,
    /// Leave out a last batch that is short
    #[arg(long, requires = "batch_size")]
    pub(in crate::cli) drop_last: bool,
    /// Draw each batch from at least this many rows; 0 keeps their order
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(in crate::cli) shuffle_rows: usize,
    /// Chooses the shuffle's order, together with the epoch
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(in crate::cli) seed: u64,
    /// Each epoch has another order [default: 0, or that of --resume]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) epoch: Option<u64>,
    /// Read only the share of this rank, counted from 0
    #[arg(long, value_name = "R", requires = "world_size")]
    pub(in crate::cli) rank: Option<usize>,
    /// How many ranks share the rows
    #[arg(long, value_name = "W")]
    pub(in crate::cli) world_size: Option<usize>,
    /// Give all ranks as many batches, by leaving out (drop) or repeating (pad) a row each at most
    #[arg(long, value_name = "off|drop|pad", default_value_t)]
    pub(in crate::cli) even: Even,
    /// Stop after this many batches
    #[arg(long, value_name = "N")]
    pub(in crate::cli) max_batches: Option<u64>,
    /// Write the loader's state to this file at the end
    #[arg(long, value_name = "FILE")]
    pub(in crate::cli) save: Option<PathBuf>,
    /// Go on from the state in this file
    #[arg(long, value_name = "FILE")]
    pub(in crate::cli) resume: Option<PathBuf>,
    /// The most memory to fetch, decode and shuffle with [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    pub(in crate::cli) memory: Option<ByteSize>,
    /// How many threads decode and shuffle [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) threads: Option<usize>,
}

fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("give a key and a value, as in dates=dmy")?;
    Ok((key.replace('-', "_"), value.to_owned()))
}
