//! One election. The main type is [`Election`].
//!
//! The key `leader` lives as long as its holder's lease. The key `term` stays, and counts the wins.

mod lease;
mod reign;

use std::{future::pending, sync::Arc, time::Duration};

use etcd_client::{
    Compare, CompareOp, GetOptions, KeyValue, PutOptions, Txn, TxnOp, TxnOpResponse, WatchOptions,
};
use neap_coordination::Leader;
use neap_types::{ClusterName, Term};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::{
    connection::{Connection, Pace},
    failure::Failure,
    format::{self, damaged, decode_number, encode_number},
    keys::{just_after, part_for},
};
use lease::Lease;
use reign::Reign;

/// How long a change goes unnoticed when the watch misses it.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Election {
    connection: Arc<Connection>,
    leader_key: String,
    term_key: String,
}

/// An election at one revision of etcd.
pub(crate) struct Seat {
    pub(crate) leader: Option<Leader>,
    last_term: u64,
    /// When the last win was stored, or 0.
    last_win_revision: i64,
    revision: i64,
}

#[derive(Serialize, Deserialize)]
struct Announcement {
    term: Term,
    address: String,
}

impl Election {
    pub(crate) fn new(connection: Arc<Connection>, name: &ClusterName) -> Self {
        let prefix = format!("{}elections/{}/", connection.root(), part_for(name.as_str()));
        Self {
            connection,
            leader_key: format!("{prefix}leader"),
            term_key: format!("{prefix}term"),
        }
    }

    pub(crate) async fn look(&self) -> Result<Seat, Failure> {
        let both = GetOptions::new().with_range(just_after(&self.term_key));
        let found = self.connection.read(Pace::QUICK, &self.leader_key, both).await?;
        let find = |key: &str| found.values.iter().find(|it| it.key() == key.as_bytes());
        let term = find(&self.term_key);
        Ok(Seat {
            leader: find(&self.leader_key).map(decode_leader).transpose()?,
            last_term: term.map(decode_number).transpose()?.unwrap_or(0),
            last_win_revision: term.map_or(0, KeyValue::mod_revision),
            revision: found.revision,
        })
    }

    /// Waits until the leader is as wanted, through any failure that may pass.
    pub(crate) async fn wait_for(
        &self,
        is_wanted: impl Fn(Option<&Leader>) -> bool,
    ) -> Result<Seat, Failure> {
        let mut has_warned = false;
        loop {
            match self.look().await {
                Ok(seat) if is_wanted(seat.leader.as_ref()) => return Ok(seat),
                Ok(seat) => {
                    has_warned = false;
                    let _ = timeout(POLL_INTERVAL, self.hint_of_change(seat.revision)).await;
                }
                Err(failure) if failure.is_transient() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("waiting for etcd: {failure}");
                    }
                    sleep(RETRY_PAUSE).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    pub(crate) async fn campaign(&self, address: &str) -> Result<Reign, Failure> {
        loop {
            let seat = self.wait_for(|leader| leader.is_none()).await?;
            match self.claim(&seat, address).await {
                Ok(Some(reign)) => return Ok(reign),
                Ok(None) => {}
                Err(failure) if failure.is_transient() => {
                    tracing::debug!("cannot claim `{}`: {failure}", self.leader_key);
                    sleep(RETRY_PAUSE).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// `None` if a rival was quicker. Unless it wins, the lease is dropped, which undoes a claim
    /// that landed unseen and stops one that is still on its way.
    async fn claim(&self, vacant: &Seat, address: &str) -> Result<Option<Reign>, Failure> {
        let (leader_key, term_key) = (self.leader_key.as_str(), self.term_key.as_str());
        let lease = Lease::grant(self.connection.clone()).await?;
        let term = Term(vacant.last_term.saturating_add(1));
        let announcement = serde_json::to_vec(&Announcement { term, address: address.into() });
        let value = format::encode(&[&announcement.expect("a number and a text are valid JSON")]);
        let bytes = value.len();
        let txn = Txn::new()
            .when([Compare::mod_revision(term_key, CompareOp::Equal, vacant.last_win_revision)])
            .and_then([
                TxnOp::put(term_key, encode_number(term.0), None),
                TxnOp::put(leader_key, value, Some(PutOptions::new().with_lease(lease.id()))),
            ])
            .or_else([TxnOp::get(leader_key, None)]);
        let reply = self.connection.write(txn, bytes).await.result?;
        // An earlier try of the same request may have won.
        let is_won = reply.succeeded()
            || matches!(reply.op_responses().pop(), Some(TxnOpResponse::Get(it)) if lease.holds(&it));
        Ok(is_won.then(|| Reign::begin(lease, self.leader_key.clone(), term)))
    }

    /// Ends when the leader may have changed since `revision`, and never if the watch fails.
    async fn hint_of_change(&self, revision: i64) {
        let options = WatchOptions::new().with_start_revision(revision + 1);
        if let Some(client) = self.connection.current_client()
            && let Ok(mut stream) =
                client.watch_client().watch(self.leader_key.as_str(), Some(options)).await
        {
            while let Ok(Some(message)) = stream.message().await {
                if !message.events().is_empty() {
                    return;
                }
            }
        }
        pending().await
    }
}

fn decode_leader(stored: &KeyValue) -> Result<Leader, Failure> {
    let Announcement { term, address } =
        serde_json::from_slice(format::decode(stored)?).map_err(|_| damaged(stored))?;
    Ok(Leader::new(address, term))
}
