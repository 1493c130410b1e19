//! A lease from etcd, which is revoked when it is dropped. The main type is [`Lease`].

use std::{sync::Arc, time::Duration};

use etcd_client::{Client, GetResponse};
use tokio::runtime::Handle;

use crate::{
    connection::{Connection, Pace},
    failure::{Failure, Kind},
};

pub(super) struct Lease {
    connection: Arc<Connection>,
    id: i64,
    /// As granted, which may be longer than asked.
    duration: Duration,
    is_revoked: bool,
}

impl Lease {
    /// The leases of tries that were overtaken hold no key, and run out by themselves.
    pub(super) async fn grant(connection: Arc<Connection>) -> Result<Self, Failure> {
        let seconds = connection.options().lease.as_secs_f64().ceil() as i64;
        let grant = |it: Arc<Client>| async move { it.lease_client().grant(seconds, None).await };
        let reply = connection.send_making_room(Pace::QUICK, grant).await.result?;
        let duration = Duration::from_secs(reply.ttl().max(seconds) as u64);
        Ok(Self { connection, id: reply.id(), duration, is_revoked: false })
    }

    pub(super) fn id(&self) -> i64 {
        self.id
    }

    pub(super) fn duration(&self) -> Duration {
        self.duration
    }

    pub(super) fn holds(&self, found: &GetResponse) -> bool {
        found.kvs().iter().any(|stored| stored.lease() == self.id)
    }

    /// Renews the lease, and tells whether it still holds `key`.
    pub(super) async fn renew(&self, key: &str) -> Result<bool, Failure> {
        let id = self.id;
        // A member that has just been cut off still renews leases, but the read needs a quorum.
        let renew = |client: Arc<Client>| async move {
            client.lease_client().keep_alive(id).await?;
            client.kv_client().get(key, None).await
        };
        match self.connection.send(Pace::QUICK, renew).await.result {
            Ok(found) => Ok(self.holds(&found)),
            Err(failure) if failure.kind == Kind::LeaseGone => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn revoke(mut self) {
        revoke(self.connection.clone(), self.id).await;
        self.is_revoked = true;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_revoked
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(revoke(self.connection.clone(), self.id));
        }
    }
}

/// If this fails, the lease runs out instead.
async fn revoke(connection: Arc<Connection>, id: i64) {
    let request = |client: Arc<Client>| async move { client.lease_client().revoke(id).await };
    connection.send(Pace::QUICK, request).await;
}
