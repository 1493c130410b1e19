//! Requests to an etcd through whichever member answers. The main type is [`Connection`].

mod failover;
mod member;
mod remedies;
mod space;
mod tls;

use std::sync::{Arc, atomic::AtomicUsize};

use etcd_client::{Client, GetOptions, KeyValue, Txn, TxnResponse};

use crate::{
    ConnectError, EtcdOptions,
    failure::{Failure, Kind},
    keys,
};
pub(crate) use failover::{Outcome, Pace};
use member::{Login, Member};
use space::Space;

/// The client's default of 4 MiB is less than a page of records can be.
pub(crate) const REPLY_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Connection {
    options: EtcdOptions,
    root: String,
    members: Vec<Member>,
    /// The member that answered last.
    preferred: AtomicUsize,
    space: Space,
}

/// Some keys in order, and the revision that etcd had reached when they were read.
pub(crate) struct Found {
    pub(crate) values: Vec<KeyValue>,
    pub(crate) revision: i64,
}

impl Connection {
    pub(crate) async fn open(options: EtcdOptions) -> Result<Self, ConnectError> {
        let root = keys::root(&options.url.name);
        let tls = tls::settings(&options).await?;
        let login = Arc::new(Login::new(options.user.clone(), tls, root.clone()));
        let endpoints = options.url.endpoints.iter();
        let members = endpoints.map(|it| Member::new(it.clone(), login.clone())).collect();
        let (preferred, space) = Default::default();
        let connection = Self { options, root, members, preferred, space };
        match connection.read(Pace::QUICK, &connection.root, GetOptions::new()).await {
            Ok(_) => Ok(connection),
            Err(failure) => Err(ConnectError::from_first_request(&failure)),
        }
    }

    pub(crate) fn options(&self) -> &EtcdOptions {
        &self.options
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    /// A linearizable read. It is no transaction, because a full etcd 3.4 refuses even those that
    /// only read.
    pub(crate) async fn read(
        &self,
        pace: Pace,
        key: &str,
        options: GetOptions,
    ) -> Result<Found, Failure> {
        let request = |client: Arc<Client>| {
            let mut client = client.kv_client().max_decoding_message_size(REPLY_BYTES_MAX);
            let options = options.clone();
            async move { client.get(key, Some(options)).await }
        };
        let mut reply = self.send(pace, request).await.result?;
        let revision = reply.header().map_or(0, |header| header.revision());
        Ok(Found { values: reply.take_kvs(), revision })
    }

    /// Runs a transaction that stores about `bytes`, and that does no harm if it runs twice.
    ///
    /// One that fails as [`Kind::Full`] may have been applied, but will not be later.
    pub(crate) async fn write(self: &Arc<Self>, txn: Txn, bytes: usize) -> Outcome<TxnResponse> {
        let request = |client: Arc<Client>| {
            let txn = txn.clone();
            async move { client.kv_client().txn(txn).await }
        };
        let outcome = self.send_making_room(Pace::carrying(bytes), request).await;
        if outcome.result.is_ok() {
            self.note_written(bytes);
        }
        outcome
    }

    /// Like [`Self::send`], for a request that a full etcd refuses.
    pub(crate) async fn send_making_room<T, F>(
        self: &Arc<Self>,
        pace: Pace,
        request: impl Fn(Arc<Client>) -> F,
    ) -> Outcome<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let is_full = |it: &Outcome<T>| matches!(&it.result, Err(it) if it.kind == Kind::Full);
        let first = self.send(pace, &request).await;
        if !is_full(&first) {
            return first;
        }
        match self.make_room().await {
            Ok(false) => first,
            Ok(true) => {
                let second = self.send(pace, &request).await;
                let is_in_doubt = first.is_in_doubt || second.is_in_doubt || !is_full(&second);
                Outcome { result: second.result, is_in_doubt }
            }
            Err(failure) => Outcome { result: Err(failure), is_in_doubt: true },
        }
    }

    /// The client of the member that answered last, for a request that may fail unnoticed.
    pub(crate) fn current_client(&self) -> Option<Arc<Client>> {
        self.members[self.preferred()].current_client()
    }
}
