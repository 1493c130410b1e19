//! Several hosts on one machine, as namespaces that a test makes for itself. The main type is [`Host`].

use std::{
    env,
    io::{self, BufRead, BufReader},
    net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

use crate::project::NEAP;

const INSIDE: &str = "NEAP_TEST_OWN_NETWORK";

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{said}");
    said
}

/// Runs the named test again in a network with nothing but loopback. True in that run, and false once
/// it has passed.
#[track_caller]
pub(crate) fn is_in_own_network(test: &str) -> bool {
    if env::var_os(INSIDE).is_some() {
        run(Command::new("ip").args(["link", "set", "lo", "up"]));
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net"]).arg(env::current_exe().unwrap());
    let said = run(unshare.args(["--exact", test]).env(INSIDE, "1"));
    assert!(said.contains("1 passed"), "there is no test {test}");
    false
}

/// A network, a host name and mounts of its own.
pub(crate) struct Host {
    /// Keeps the namespaces alive until its input closes.
    holder: Child,
}

/// A cable between a host and the test.
pub(crate) struct Link {
    name: String,
    pub(crate) near: IpAddr,
    pub(crate) far: IpAddr,
}

impl Host {
    /// It sees the folder `hidden` as an empty one.
    pub(crate) fn new(name: &str, hidden: Option<&Path>) -> Self {
        let script = r#"set -e; hostname "$0"; ip link set lo up
            [ -z "$1" ] || mount -t tmpfs none "$1"; echo ready; read -r _"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--uts", "--mount", "sh", "-c", script, name]).args(hidden);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert!(said.is_some(), "cannot make the host {name}");
        Self { holder }
    }

    /// The host's default route is its first link.
    pub(crate) fn link(&self, number: u8) -> Link {
        let [near, far] = [1, 2].map(|last| IpAddr::from(Ipv4Addr::new(10, 0, number, last)));
        let (name, pid) = (format!("near{number}"), self.holder.id());
        let outside = format!(
            "ip link add name {name} type veth peer name far{number} netns {pid}
             ip address add {near}/24 dev {name}; ip link set {name} up
             echo 1 > /proc/sys/net/ipv4/ip_forward"
        );
        let inside = format!(
            "ip address add {far}/24 dev far{number}; ip link set far{number} up
             ip route show default | grep -q . || ip route add default via {near}"
        );
        run(Command::new("sh").args(["-ec", &outside]));
        run(self.enter().args(["sh", "-ec", &inside]));
        Link { name, near, far }
    }

    /// `neap` on this host, in `folder`.
    pub(crate) fn command(&self, folder: &Path) -> Command {
        let mut command = self.enter();
        command.args(["env", "-C"]).arg(folder).arg(NEAP);
        command
    }

    fn enter(&self) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--net", "--uts", "--mount", "--target", &self.holder.id().to_string()]);
        nsenter
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

impl Link {
    /// `up` or `down`. While it is down, packets vanish and no connection is closed.
    pub(crate) fn set(&self, state: &str) {
        run(Command::new("ip").args(["link", "set", &self.name, state]));
    }
}

/// Makes a server on the test's loopback reachable at `ip`, for as long as this process lives.
pub(crate) fn forward(ip: IpAddr, server: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let pump = |mut from: TcpStream, mut to: TcpStream| {
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Ok(server) = TcpStream::connect(server) {
                pump(client.try_clone().unwrap(), server.try_clone().unwrap());
                pump(server, client);
            }
        }
    });
    address
}
