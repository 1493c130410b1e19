//! Where this process listens when it leads. The main type is [`Port`].

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use neap_coordination::Leadership;
use neap_protocol::{Address, Certificate};
use neap_worker::host_name;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use crate::{
    election::{Office, RETRY_PAUSE},
    error::Error,
    state::Backend,
};

pub(crate) const DEFAULT_PORT: u16 = 7070;
/// A predecessor that is killed frees its port and its seat at about the same time.
const PORT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Port {
    /// With port 0, each term has a port of its own.
    pub(crate) listen: SocketAddr,
    /// The host that others are told, perhaps with another port.
    pub(crate) advertise: Option<String>,
    /// The user's, in place of the cluster's own.
    pub(crate) certificate: Option<Certificate>,
}

/// An address to campaign with.
pub(crate) struct Candidacy {
    pub(crate) address: Address,
    listen: SocketAddr,
    /// A fixed port may be the leader's too, so it can only be taken after the seat.
    listener: Option<TcpListener>,
    certificate: Option<Certificate>,
}

impl Default for Port {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 0).into(), advertise: None, certificate: None }
    }
}

impl Port {
    pub(crate) async fn candidacy(&self, backend: &Backend) -> Result<Candidacy, Error> {
        let listener = if self.listen.port() == 0 { Some(bind(self.listen).await?) } else { None };
        let listen = listener.as_ref().map_or(Ok(self.listen), TcpListener::local_addr);
        let listen = listen.map_err(Error::failed)?;
        // A reader of a remote state may take a loopback address for one of its own machine. The pin
        // keeps its token from whatever listens there.
        let is_private =
            listen.ip().is_loopback() && self.advertise.is_none() && !backend.is_remote();
        let certificate = match self.certificate.clone() {
            None if !is_private => Some(backend.certificate().await?),
            given => given,
        };
        let pin = certificate.as_ref().map(|it| it.pin().clone());
        let address = Address::new(&self.authority(listen), pin).map_err(Error::refused)?;
        Ok(Candidacy { address, listen, listener, certificate })
    }

    fn authority(&self, listen: SocketAddr) -> String {
        match &self.advertise {
            Some(host) => with_port(host, listen.port()),
            None if listen.ip().is_unspecified() => {
                let host = outward_address(listen.ip()).map_or_else(host_name, |ip| ip.to_string());
                with_port(&host, listen.port())
            }
            None => listen.to_string(),
        }
    }
}

/// `HOST:PORT`, for a host that may have a port already.
pub(crate) fn with_port(host: &str, port: u16) -> String {
    match (host.trim_matches(['[', ']']).parse::<Ipv6Addr>(), host.contains(':')) {
        (Ok(ip), _) => format!("[{ip}]:{port}"),
        (_, true) => host.to_owned(),
        (_, false) => format!("{host}:{port}"),
    }
}

/// This machine's address on its default route. Connecting a UDP socket sends nothing.
pub(crate) fn outward_address(any: IpAddr) -> Option<IpAddr> {
    let for_documentation: IpAddr = match any {
        IpAddr::V4(_) => Ipv4Addr::new(203, 0, 113, 1).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1).into(),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((for_documentation, DEFAULT_PORT)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

impl Candidacy {
    /// Whether another process could have the same address.
    pub(crate) fn is_fixed(&self) -> bool {
        self.listener.is_none()
    }

    /// Tries the port, and leaves it free.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        if self.is_fixed() { bind(self.listen).await.map(drop) } else { Ok(()) }
    }

    pub(crate) async fn take_office(
        self,
        leadership: Box<dyn Leadership>,
    ) -> Result<Office, Error> {
        let Self { address, listen, listener, certificate } = self;
        let listener = match listener {
            Some(listener) => Ok(listener),
            None => bind(listen).await,
        };
        match listener {
            Ok(listener) => Ok(Office { leadership, listener, address, certificate }),
            Err(error) => {
                leadership.resign().await;
                Err(error)
            }
        }
    }
}

async fn bind(listen: SocketAddr) -> Result<TcpListener, Error> {
    let deadline = Instant::now() + PORT_PATIENCE;
    loop {
        let error = match TcpListener::bind(listen).await {
            Ok(listener) => return Ok(listener),
            Err(error) => error,
        };
        let remedy = match error.kind() {
            ErrorKind::AddrInUse if Instant::now() < deadline => None,
            ErrorKind::AddrNotAvailable => Some("an address of this machine, or 0.0.0.0 for all"),
            _ => Some("another port, or leave it out"),
        };
        if let Some(remedy) = remedy {
            let message = format!("cannot listen on {listen}: {error}; give --listen {remedy}");
            return Err(Error::refused(message));
        }
        sleep(RETRY_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gets_the_port_unless_it_has_one() {
        for (host, whole) in [
            ("lab1", "lab1:7"),
            ("lab1:80", "lab1:80"),
            ("::1", "[::1]:7"),
            ("[::1]", "[::1]:7"),
            ("[::1]:80", "[::1]:80"),
        ] {
            assert_eq!(with_port(host, 7), whole);
        }
    }
}
