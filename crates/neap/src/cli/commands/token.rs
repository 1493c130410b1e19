//! `neap token`.

use std::io;

use neap_protocol::{Address, Role};
use rustix::fs::{FileType, Mode, fchmod, fstat};

use crate::{
    cli::{
        args::{Global, Holder, TokenArgs},
        display::{print_json, say},
    },
    election::{leader, standby},
    error::{Error, Exit},
    port::{DEFAULT_PORT, with_port},
    state::{JoinFile, State},
};

pub(in crate::cli) async fn token(global: &Global, args: TokenArgs) -> Result<Exit, Error> {
    let role = if matches!(args.role, Holder::Worker) { Role::Worker } else { Role::Client };
    let none = || {
        Error::refused(format!(
            "no controller of the state {} has announced an address: start `neap controller \
             --listen 0.0.0.0:{DEFAULT_PORT}` first, or say where it will be with --address",
            global.place()
        ))
    };
    let state = match args.address.is_empty() {
        true => global.open_existing().await?.ok_or_else(none)?,
        false => global.access(Role::Client).open().await?,
    };
    let (backend, announced) = (state.backend()?, announced(&state).await?);
    let mut addresses = Vec::new();
    for host in &args.address {
        let certificate = match global.port()?.certificate {
            Some(given) => given,
            None => backend.certificate().await?,
        };
        let address = Address::new(&with_port(host, DEFAULT_PORT), Some(certificate.pin().clone()));
        let address = address.map_err(|why| Error::refused(format!("--address: {why}")))?;
        // One that has spoken for itself may have a certificate of its own.
        addresses.push(announced.iter().find(|it| it.is_at(&address)).cloned().unwrap_or(address));
    }
    if addresses.is_empty() {
        addresses = announced;
    }
    if addresses.first().ok_or_else(none)?.is_loopback()
        && addresses.iter().all(Address::is_loopback)
    {
        say(format_args!(
            "note: this file works on this machine alone; for others, start the controller with \
             --listen 0.0.0.0:{DEFAULT_PORT}"
        ));
    }
    keep_private();
    print_json(&JoinFile { role, addresses, token: backend.credentials.of(role).clone() })
}

/// A shell's `>` makes a file that everyone on the machine may read.
fn keep_private() {
    let out = io::stdout();
    if fstat(&out).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::RegularFile) {
        let _ = fchmod(&out, Mode::RUSR | Mode::WUSR);
    }
}

/// Those with fixed ports, and those that run now.
async fn announced(state: &State) -> Result<Vec<Address>, Error> {
    let mut addresses = state.backend()?.directory().await?.controllers;
    let running = [leader(state).await?, standby(state).await?].into_iter().flatten();
    addresses.extend(running.filter_map(|it| it.address.parse().ok()));
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}
