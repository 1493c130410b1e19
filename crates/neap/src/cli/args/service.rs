//! The arguments of `neap controller`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use clap::{Args, Subcommand};
use neap_protocol::WorkerRange;

use super::parse_size;
use crate::cluster_file::parse_length_of_time;

#[derive(Debug, Args)]
pub(in crate::cli) struct ControllerArgs {
    #[command(subcommand)]
    pub(in crate::cli) command: Option<ControllerCommand>,
    /// A loopback address and a port; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = parse_listen)]
    pub(in crate::cli) listen: SocketAddr,
    /// The fewest and the most workers of the local pool; 0..0 for only those started by hand
    /// [default: the cluster file's, or 0..CORES]
    #[arg(long, value_name = "MIN..MAX", value_parser = parse_size)]
    pub(in crate::cli) workers: Option<WorkerRange>,
    /// How long a job and its logs are kept after its end. The state remembers it [at first: 7d]
    #[arg(long, value_name = "TIME", value_parser = parse_length_of_time)]
    pub(in crate::cli) keep_jobs: Option<Duration>,
}

#[derive(Debug, Subcommand)]
pub(in crate::cli) enum ControllerCommand {
    /// Tell the leading controller to make way for one that stands by
    StepDown,
}

/// Reads `IP:PORT`, and `localhost:PORT`, `:PORT` or `PORT` for IPv4's loopback.
fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let text = text.strip_prefix("http://").unwrap_or(text);
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let address = port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    match address.or_else(|_| text.parse::<SocketAddr>()) {
        Ok(address) if address.ip().is_loopback() => Ok(address),
        Ok(address) => Err(format!(
            "this version has no TLS, so it listens only on loopback: give 127.0.0.1:{}",
            address.port()
        )),
        Err(_) => Err("give a loopback address and a port, as in 127.0.0.1:7070".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_listened_on() {
        for text in ["7070", ":7070", "localhost:7070", "127.0.0.1:7070", "http://127.0.0.1:7070"] {
            assert_eq!(parse_listen(text), Ok((Ipv4Addr::LOCALHOST, 7070).into()), "{text}");
        }
        assert!(parse_listen("[::1]:7070").is_ok());
        for text in ["0.0.0.0:7070", "[::]:7070", "192.0.2.1:7070"] {
            assert!(parse_listen(text).unwrap_err().contains("no TLS"), "{text}");
        }
        for text in ["", "127.0.0.1", "example.invalid:7070", "70700"] {
            assert!(parse_listen(text).unwrap_err().contains("as in"), "{text}");
        }
    }
}
