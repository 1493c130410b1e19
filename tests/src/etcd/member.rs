//! One process of an etcd cluster. The main type is [`Member`].

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Child,
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{cannot_run, program};

#[derive(Debug)]
pub(super) struct Member {
    pub(super) client: SocketAddr,
    flags: Vec<String>,
    log: PathBuf,
    /// `None` once it is killed. Locked, since asking whether it has ended needs `&mut`.
    process: Option<Mutex<Child>>,
    is_frozen: bool,
}

impl Member {
    pub(super) fn start_all(
        count: usize,
        folder: &Path,
        scheme: &str,
        extra_flags: &[String],
    ) -> Vec<Self> {
        let addresses = free_addresses(2 * count);
        let (clients, peers) = addresses.split_at(count);
        let all = peers.iter().enumerate().map(|(index, peer)| format!("m{index}=http://{peer}"));
        let all = all.collect::<Vec<_>>().join(",");
        let start = |index: usize| {
            let (client, peer) = (clients[index], peers[index]);
            let mut flags = vec![
                format!("--name=m{index}"),
                format!("--data-dir={}", folder.join(format!("m{index}")).display()),
                format!("--listen-client-urls={scheme}://{client}"),
                format!("--advertise-client-urls={scheme}://{client}"),
                format!("--listen-peer-urls=http://{peer}"),
                format!("--initial-advertise-peer-urls=http://{peer}"),
                format!("--initial-cluster={all}"),
                format!("--initial-cluster-token={}", folder.display()),
            ];
            flags.extend_from_slice(extra_flags);
            let log = folder.join(format!("m{index}.log"));
            let mut member = Self { client, flags, log, process: None, is_frozen: false };
            member.restart();
            member
        };
        (0..count).map(start).collect()
    }

    pub(super) fn restart(&mut self) {
        self.kill();
        let log = File::options().create(true).append(true).open(&self.log);
        let log = log.expect("cannot open etcd's log");
        let spawned = program("etcd")
            .args(&self.flags)
            .stdout(log.try_clone().expect("cannot share etcd's log"))
            .stderr(log)
            .spawn();
        self.process = Some(Mutex::new(spawned.unwrap_or_else(|error| cannot_run("etcd", &error))));
    }

    pub(super) fn kill(&mut self) {
        self.is_frozen = false;
        if let Some(Ok(mut process)) = self.process.take().map(Mutex::into_inner) {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        assert!(!self.has_ended(), "the member has ended:\n{}", self.output());
        let process = self.process.as_ref().expect("the member was killed").lock().unwrap();
        kill_process(Pid::from_child(&process), signal).expect("cannot signal etcd");
        self.is_frozen = signal == Signal::STOP;
    }

    pub(super) fn is_awake(&self) -> bool {
        self.process.is_some() && !self.is_frozen
    }

    /// Whether it ended without being killed.
    pub(super) fn has_ended(&self) -> bool {
        let status = self.process.as_ref().map(|process| process.lock().unwrap().try_wait());
        matches!(status, Some(Ok(Some(_))))
    }

    /// Asked before `etcdctl` is, which pauses for a second when it is refused.
    pub(super) fn is_listening(&self) -> bool {
        TcpStream::connect(self.client).is_ok()
    }

    pub(super) fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}

/// All are held until the last is found, so that they differ.
fn free_addresses(count: usize) -> Vec<SocketAddr> {
    let bind = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("cannot find a free port");
    let listeners: Vec<_> = (0..count).map(bind).collect();
    listeners.iter().map(|it| it.local_addr().expect("a listener has an address")).collect()
}
