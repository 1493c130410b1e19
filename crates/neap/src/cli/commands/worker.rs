//! `neap worker`, and the slots that it starts.

use std::{path::Path, sync::Arc};

use neap_types::Resources;
use neap_worker::{Departure, Slots, Worker};

use crate::cli::{
    Error, Exit,
    args::{Global, WorkerArgs},
    cluster::{ALONE_LIMIT, this_machine},
    interrupts::Interrupts,
    random,
    state::State,
};

pub(in crate::cli) async fn worker(global: &Global, args: WorkerArgs) -> Result<Exit, Error> {
    let mut interrupts = Interrupts::listen().map_err(Error::failed)?;
    let is_launched = args.machine.is_some();
    let state = if is_launched { State::open_existing(&global.state)? } else { None };
    let state = match state {
        Some(state) => state,
        None if is_launched => return Err(Error::failure("the state folder is gone")),
        None => State::open(&global.state)?,
    };
    let disk = args.machine_dir.unwrap_or_else(std::env::temp_dir);
    let scratch =
        tempfile::Builder::new().prefix("neap-").tempdir_in(disk).map_err(Error::failed)?;
    let program = std::env::current_exe().map_err(Error::failed)?;
    let slots = Slots::new(program, vec!["slot".into()], scratch.path().to_owned());
    let slots = Arc::new(slots.map_err(Error::failed)?);
    let worker = Worker {
        agent: format!("agent-{:016x}", random()).into(),
        machine: args.machine.map(Into::into),
        resources: args.resources.unwrap_or_else(|| {
            let (cores, memory) = this_machine();
            Resources::cpus(cores).with("memory", memory)
        }),
        alone_limit: is_launched.then_some(args.alone_limit.unwrap_or(ALONE_LIMIT)),
    };
    let locator = Arc::new(state.discovery(&state.credentials.worker));
    let departure = worker.run(locator, slots.clone(), interrupts.next()).await;
    slots.close().await;
    match departure {
        Departure::Dismissed | Departure::ShutDown => Ok(Exit::Success),
        Departure::Alone | Departure::Refused(_) => Err(Error::failure(departure.to_string())),
    }
}

pub(in crate::cli) fn slot(scratch: &Path) -> Result<Exit, Error> {
    neap_worker::slot::serve(scratch).map_err(Error::failed)?;
    Ok(Exit::Success)
}
