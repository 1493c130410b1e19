//! The arguments of `neap data`.

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use neap_data::Format;

#[derive(Debug, Subcommand)]
pub(in crate::cli) enum DataCommand {
    /// Count the rows and list the columns
    Info {
        /// Parquet files, folders or globs
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<String>,
    },
    /// Write the rows to standard output
    Cat(CatArgs),
}

#[derive(Debug, Args)]
pub(in crate::cli) struct CatArgs {
    /// Parquet files, folders or globs
    #[arg(required = true, value_name = "INPUT")]
    pub(in crate::cli) inputs: Vec<String>,
    /// arrow (the IPC stream format), csv or jsonl [default: arrow, and text on a terminal]
    #[arg(long)]
    pub(in crate::cli) format: Option<Format>,
    /// Rows in each batch but the last [default: as they are decoded]
    #[arg(long, value_name = "N")]
    pub(in crate::cli) batch_size: Option<usize>,
    /// Leave out a last batch that is short
    #[arg(long, requires = "batch_size")]
    pub(in crate::cli) drop_last: bool,
    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(in crate::cli) columns: Vec<String>,
    /// The most memory to read ahead with, as in 256MiB
    #[arg(long, value_name = "SIZE")]
    pub(in crate::cli) memory: Option<ByteSize>,
}
