//! One endpoint, and the session with it. The main type is [`Member`].
//!
//! Each has a client of its own, since a client with several keeps using those that are dead.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use etcd_client::{Client, ConnectOptions, GetOptions, TlsOptions};
use tokio::time::timeout;

use crate::{
    failure::{Failure, Kind},
    options::User,
};

const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
/// Other tries wait for a log-in, so one that etcd lost in an election must end.
const LOGIN_TIME_MAX: Duration = Duration::from_secs(4);
/// Keeps firewalls from forgetting the idle connections that a fail-over will need.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// What the sessions with all members share.
pub(super) struct Login {
    user: Option<User>,
    options: ConnectOptions,
    /// A key that the user must be allowed to read.
    probe_key: String,
    /// Of the first member that answered.
    cluster_id: OnceLock<u64>,
}

impl Login {
    pub(super) fn new(user: Option<User>, tls: Option<TlsOptions>, probe_key: String) -> Self {
        // Requiring a leader makes a member that is cut off say so at once.
        let mut options = ConnectOptions::new()
            .with_require_leader(true)
            .with_connect_timeout(CONNECT_TIME_MAX)
            .with_tcp_keepalive(TCP_KEEPALIVE);
        if let Some(tls) = tls {
            options = options.with_tls(tls);
        }
        Self { user, options, probe_key, cluster_id: OnceLock::new() }
    }

    async fn open(&self, endpoint: &str) -> Result<Client, Failure> {
        let mut client = Client::connect([endpoint], Some(self.options.clone())).await?;
        if let Some(User { name, password }) = self.user.clone() {
            match client.update_user(Some((name, password))).await.map_err(Failure::from) {
                Err(failure) if failure.kind != Kind::PasswordNotWanted => return Err(failure),
                _ => {}
            }
        }
        let local = GetOptions::new().with_serializable();
        let reply = client.get(self.probe_key.as_str(), Some(local)).await?;
        let id = reply.header().map_or(0, |header| header.cluster_id());
        if id != *self.cluster_id.get_or_init(|| id) {
            return Err(Failure::new(Kind::Foreign, "it is a member of another etcd"));
        }
        Ok(client)
    }
}

pub(super) struct Member {
    endpoint: String,
    login: Arc<Login>,
    client: Mutex<Option<Arc<Client>>>,
    /// Held during a log-in, which costs the server a slow password hash.
    logging_in: tokio::sync::Mutex<()>,
}

impl Member {
    pub(super) fn new(endpoint: String, login: Arc<Login>) -> Self {
        Self { endpoint, login, client: Mutex::default(), logging_in: Default::default() }
    }

    /// Sends a request to this member alone, with no limit on its time.
    pub(super) async fn ask<T, F>(&self, request: impl Fn(Arc<Client>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let client = self.client().await?;
        match request(client.clone()).await.map_err(Failure::from) {
            // Credentials are also asked for when authentication was turned on after the log-in.
            Err(failure) if matches!(failure.kind, Kind::TokenExpired | Kind::Credentials) => {
                self.slot().take_if(|current| Arc::ptr_eq(current, &client));
            }
            result => return result,
        }
        let client = self.client().await?;
        Ok(request(client).await?)
    }

    pub(super) fn current_client(&self) -> Option<Arc<Client>> {
        self.slot().clone()
    }

    /// Makes the next request connect and log in anew.
    pub(super) fn disconnect(&self) {
        *self.slot() = None;
    }

    async fn client(&self) -> Result<Arc<Client>, Failure> {
        let _turn = self.logging_in.lock().await;
        if let Some(client) = self.current_client() {
            return Ok(client);
        }
        // Boxed, because it is rare and would make the future of every request large.
        let opened = timeout(LOGIN_TIME_MAX, Box::pin(self.login.open(&self.endpoint))).await;
        let client = opened.map_err(|_| Failure::new(Kind::Unreachable, "no answer"))??;
        Ok(self.slot().insert(Arc::new(client)).clone())
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<Client>>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
