//! `neap fleet scale`.

use neap_controller::Pool;
use neap_protocol::{Manage, WorkerRange};
use neap_types::PoolName;
use serde_json::json;

use super::warn_of_another_cluster;
use crate::{
    cli::{
        args::Global,
        display::{awaited, print, print_json, say},
    },
    election::{Authority, ask_or_lead},
    error::{Error, Exit},
};

pub(in crate::cli) async fn scale(
    global: &Global,
    pool: PoolName,
    size: WorkerRange,
) -> Result<Exit, Error> {
    let cluster = global.cluster()?;
    let check_pool = || {
        let hint = if global.config().is_none() { "; --config names a cluster file" } else { "" };
        let found = Pool::find(&cluster.pools, &pool);
        found.map_err(|error| Error::refused(format!("{error}{hint}")))
    };
    let state = match global.open_existing().await? {
        Some(state) => state,
        None => {
            check_pool()?;
            global.open(&cluster).await?
        }
    };
    if global.config().is_some() {
        warn_of_another_cluster(&state, &cluster).await;
    }
    let request = Manage::Scale { pool: pool.clone(), size };
    let is_live = match awaited(ask_or_lead(&state, request)).await? {
        Authority::Controller(_) => true,
        Authority::Ours(office) => {
            let scale = async |term| {
                check_pool()?;
                Ok::<_, Error>(
                    state.backend()?.stored().scale(term, &cluster.pools, &pool, size).await?,
                )
            };
            office.briefly(scale).await?;
            say(format_args!("no controller runs, so this takes effect with the next job"));
            false
        }
    };
    if global.json {
        let WorkerRange { min, max } = size;
        return print_json(&json!({ "pool": pool, "min": min, "max": max, "controller": is_live }));
    }
    print(|out| {
        writeln!(out, "pool {pool}: {size} machines, until the cluster file changes its min or max")
    })
}
