//! A stand-in for EC2 on loopback: moto, behind a proxy that adds what moto lacks. The main type is
//! [`Ec2`].

mod account;
mod faults;
mod front;
mod host;
pub mod images;
mod launch;
mod metadata;
mod moto;
mod prices;
mod query;
mod rates;
mod server;
mod xml;

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

pub use account::Instance;
pub use faults::{Counts, Faults};
pub use host::Host;
pub use launch::INSTANCE_PROFILE;
pub use query::Call;
pub use server::Server;

use self::{account::Account, front::Front};

const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An empty account in `us-east-1`, which takes the keys of [`Minio`](crate::minio::Minio). Dropping
/// it ends its instances' processes.
#[derive(Debug)]
pub struct Ec2 {
    front: Arc<Front>,
    server: Server,
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Ec2 {
    /// Its instances run nothing until [`Self::boot_with`] is called. Panics if moto cannot start.
    pub fn start() -> Self {
        let front = Arc::new(Front::new(Account::new()));
        let (serving, watched) = (front.clone(), front.clone());
        let server = Server::start(move |request| serving.serve(&request));
        let (stop, stopped) = mpsc::channel();
        let watcher = thread::spawn(move || {
            while stopped.recv_timeout(SHUTDOWN_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.account().follow_shutdowns();
            }
        });
        Self { front, server, watcher: Some((stop, watcher)) }
    }

    /// The endpoint of the API.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// From now on each new instance runs its user data, with these variables in place of a role.
    pub fn boot_with(&self, env: Vec<(&'static str, String)>) {
        self.front.account().boot_env = Some(env);
    }

    /// Changes the faults, for the calls that arrive from now on and those that are held.
    pub fn change(&self, change: impl FnOnce(&mut Faults)) {
        self.front.change(change);
    }

    /// What has happened since it started.
    pub fn counts(&self) -> Counts {
        self.front.counts()
    }

    /// Every instance that was ever launched, oldest first, whatever a listing shows.
    pub fn instances(&self) -> Vec<Instance> {
        self.front.account().instances().cloned().collect()
    }

    /// Those that are not terminated.
    pub fn alive(&self) -> Vec<Instance> {
        self.instances().into_iter().filter(|it| it.is_alive).collect()
    }

    /// Makes a call as an administrator, past the faults and the counts. Gives the text at `path` of
    /// the reply, such as `subnet/subnetId`.
    #[track_caller]
    pub fn administer(&self, call: &Call, path: &str) -> String {
        let reply = self.front.account().answer(call, &Faults::default(), &mut Counts::default());
        reply.expect("a call was refused").text(path).to_owned()
    }

    /// Tells a booted instance that it is about to be taken back. It runs until [`Self::terminate`].
    pub fn give_spot_notice(&self, instance: &str) {
        self.front.account().host(instance).give_spot_notice();
    }

    /// Ends an instance at once, as EC2 does when it takes one back.
    pub fn terminate(&self, instance: &str) {
        self.administer(&Call::new("TerminateInstances").with("InstanceId.1", instance), "");
    }

    /// See [`Host::reboot`].
    pub fn reboot(&self, instance: &str) {
        self.front.account().host(instance).reboot();
    }

    /// The URL of a booted instance's metadata service.
    pub fn metadata_url(&self, instance: &str) -> String {
        self.front.account().host(instance).metadata_url()
    }

    /// A booted instance's [`Host::boot_log`], which outlasts it.
    pub fn boot_log(&self, instance: &str) -> String {
        self.front.account().host(instance).boot_log()
    }

    /// Runs an instance's user data a second time, beside the first. Its `shutdown` ends nothing.
    pub fn boot_again(&self, instance: &Instance) -> Host {
        Host::boot(instance, self.front.account().boot_env.as_ref().expect("nothing boots"))
    }
}

impl Drop for Ec2 {
    fn drop(&mut self) {
        if let Some((stop, watcher)) = self.watcher.take() {
            drop(stop);
            let _ = watcher.join();
        }
        self.change(|faults| faults.holds_launch_replies = false);
        self.front.account().close();
    }
}
