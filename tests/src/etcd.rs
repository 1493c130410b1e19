//! An etcd cluster on loopback. The main type is [`EtcdCluster`].

mod certificates;
mod member;

use std::{
    env,
    ffi::OsStr,
    io::{self, ErrorKind},
    net::SocketAddr,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use certificates::Certificates;
use member::Member;

const USER: &str = "neap";
const PASSWORD: &str = "neap-tests-secret";
const ROOT_PASSWORD: &str = "root-tests-secret";
const START_TIME_MAX: Duration = Duration::from_secs(60);
/// Another process may take a free port before etcd binds it.
const START_TRIES: usize = 3;

/// Running members with no keys. Dropping it ends them and deletes their data. Every method blocks,
/// and panics if it fails.
#[derive(Debug)]
pub struct EtcdCluster {
    members: Vec<Member>,
    access: Access,
    certificates: Certificates,
    _folder: TempDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Open,
    Password,
    ClientCertificate,
}

impl EtcdCluster {
    /// Starts the program `etcd` once for each member, with its default timing.
    pub fn start(members: usize) -> Self {
        Self::start_with(members, Access::Open, &[])
    }

    /// One member, which refuses writes once its database has this size.
    pub fn start_with_quota(bytes: u64) -> Self {
        Self::start_with(1, Access::Open, &[format!("--quota-backend-bytes={bytes}")])
    }

    /// One member with TLS. [`Self::env`] names a user who may use the keys under `/neap/`.
    pub fn start_secured() -> Self {
        let cluster = Self::start_with(1, Access::Password, &["--bcrypt-cost=4".into()]);
        for command in [
            &format!("user add root:{ROOT_PASSWORD}"),
            "role add root",
            "user grant-role root root",
            &format!("user add {USER}:{PASSWORD}"),
            &format!("role add {USER}"),
            &format!("role grant-permission {USER} --prefix readwrite /neap/"),
            &format!("user grant-role {USER} {USER}"),
            "auth enable",
        ] {
            cluster.etcdctl(command.split(' '));
        }
        cluster
    }

    /// One member with TLS, which takes only clients with the certificate in [`Self::env`].
    pub fn start_with_client_certificates() -> Self {
        Self::start_with(1, Access::ClientCertificate, &[])
    }

    /// The URL of the state `name`, with every member.
    pub fn url(&self, name: &str) -> String {
        let addresses: Vec<_> = self.addresses().iter().map(SocketAddr::to_string).collect();
        format!("etcd://{}/{name}", addresses.join(","))
    }

    /// Where each member listens for clients.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.members.iter().map(|member| member.client).collect()
    }

    /// The `ETCDCTL_*` variables that a client needs.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let Certificates { authority, certificate, key } = self.certificates.clone();
        match self.access {
            Access::Open => vec![],
            Access::Password => vec![
                ("ETCDCTL_CACERT", authority),
                ("ETCDCTL_USER", USER.into()),
                ("ETCDCTL_PASSWORD", PASSWORD.into()),
            ],
            Access::ClientCertificate => {
                vec![
                    ("ETCDCTL_CACERT", authority),
                    ("ETCDCTL_CERT", certificate),
                    ("ETCDCTL_KEY", key),
                ]
            }
        }
    }

    /// Ends a member at once, as a crash would.
    pub fn kill(&mut self, index: usize) {
        self.members[index].kill();
    }

    /// Starts a member again with its data, after killing it if it runs. It does not wait.
    pub fn restart(&mut self, index: usize) {
        self.members[index].restart();
    }

    /// Stops a member's process, which leaves its connections open and silent.
    pub fn freeze(&mut self, index: usize) {
        self.members[index].signal(Signal::STOP);
    }

    /// Lets a frozen member go on.
    pub fn thaw(&mut self, index: usize) {
        self.members[index].signal(Signal::CONT);
    }

    /// Waits until every member that is neither killed nor frozen serves reads with a quorum.
    pub fn wait_until_healthy(&self) {
        assert!(self.becomes_healthy(), "a member of etcd has ended:\n{}", self.output());
    }

    /// The index of the member that leads the others.
    pub fn leading_member(&self) -> usize {
        self.wait_until_healthy();
        let leads = |member: &Member| {
            let status = self.try_etcdctl([member], ["endpoint", "status", "-w", "json"]);
            let status: Value =
                serde_json::from_str(&status.expect("no status")).expect("not JSON");
            status[0]["Status"]["leader"] == status[0]["Status"]["header"]["member_id"]
        };
        let index = self.members.iter().position(|member| member.is_awake() && leads(member));
        index.expect("no member leads")
    }

    /// Compacts the history up to the newest revision.
    pub fn compact_history(&self) {
        let revision = self.revision();
        if let Err(error) = self.try_etcdctl(self.awake(), ["compact", "--physical", &revision]) {
            assert!(error.contains("has been compacted"), "cannot compact: {error}");
        }
    }

    /// It rises with every write.
    pub fn revision(&self) -> String {
        let reply = self.etcdctl(["get", "revision", "-w", "json"]);
        let reply: Value = serde_json::from_str(&reply).expect("etcdctl did not print JSON");
        reply["header"]["revision"].to_string()
    }

    /// Writes keys of another user until etcd is full. That takes long unless its quota is small.
    pub fn fill(&self) {
        let (value, mut keys) =
            ("x".repeat(100_000), (0..).map(|number| format!("/other/{number}")));
        let put = |key: String| self.try_etcdctl(self.awake(), ["put", &key, &value]).err();
        let error = keys.find_map(put).unwrap_or_default();
        assert!(error.contains("space exceeded"), "cannot fill etcd: {error}");
    }

    /// Runs `etcdctl` as root against the members that are awake, and gives what it prints.
    pub fn etcdctl(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        let result = self.try_etcdctl(self.awake(), arguments);
        result.unwrap_or_else(|error| panic!("etcdctl failed: {error}"))
    }

    fn start_with(count: usize, access: Access, flags: &[String]) -> Self {
        let mut output = String::new();
        for _ in 0..START_TRIES {
            let folder = TempDir::new().expect("cannot make a folder for etcd");
            let certificates = Certificates::write(folder.path());
            let mut flags = flags.to_vec();
            if access != Access::Open {
                flags.push(format!("--cert-file={}", certificates.certificate));
                flags.push(format!("--key-file={}", certificates.key));
            }
            if access == Access::ClientCertificate {
                flags.push(format!("--trusted-ca-file={}", certificates.authority));
                flags.push("--client-cert-auth".into());
            }
            let members = Member::start_all(count, folder.path(), access.scheme(), &flags);
            let cluster = Self { members, access, certificates, _folder: folder };
            if cluster.becomes_healthy() {
                return cluster;
            }
            output = cluster.output();
        }
        panic!("etcd ended as it started:\n{output}");
    }

    /// False if a member ended by itself instead.
    fn becomes_healthy(&self) -> bool {
        let began = Instant::now();
        for member in self.awake() {
            while !member.is_listening() || self.try_etcdctl([member], ["get", "health"]).is_err() {
                if self.members.iter().any(Member::has_ended) {
                    return false;
                }
                assert!(began.elapsed() < START_TIME_MAX, "etcd is unwell:\n{}", self.output());
                thread::sleep(Duration::from_millis(20));
            }
        }
        true
    }

    fn try_etcdctl<'a>(
        &self,
        members: impl IntoIterator<Item = &'a Member>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String, String> {
        let url = |member: &Member| format!("{}://{}", self.access.scheme(), member.client);
        let endpoints: Vec<_> = members.into_iter().map(url).collect();
        let mut command = program("etcdctl");
        command.envs(self.env()).env("ETCDCTL_API", "3");
        if self.access == Access::Password {
            command.env("ETCDCTL_USER", "root").env("ETCDCTL_PASSWORD", ROOT_PASSWORD);
        }
        let output = command.env("ETCDCTL_ENDPOINTS", endpoints.join(",")).args(arguments).output();
        let output = output.unwrap_or_else(|error| cannot_run("etcdctl", &error));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    fn awake(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_awake())
    }

    fn output(&self) -> String {
        self.members.iter().map(Member::output).collect()
    }
}

impl Access {
    fn scheme(self) -> &'static str {
        if self == Self::Open { "http" } else { "https" }
    }
}

/// It inherits no variable that could point it at another etcd or at a proxy.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
    command
}

fn cannot_run(name: &str, error: &io::Error) -> ! {
    assert!(
        error.kind() != ErrorKind::NotFound,
        "`{name}` is not on PATH; install Debian's etcd-server and etcd-client, or conda-forge's \
         etcd, as with `micromamba install -c conda-forge etcd`"
    );
    panic!("cannot start {name}: {error}")
}
