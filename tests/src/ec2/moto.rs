//! A moto server on loopback. The main type is [`Moto`].

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{
    images,
    query::{Answer, Call, Refusal},
    xml::Element,
};
use crate::minio::REGION;

const START_TIME_MAX: Duration = Duration::from_secs(120);

/// One empty account. All that exist at a time share a server, which takes seconds to start.
#[derive(Debug)]
pub(super) struct Moto {
    process: Option<Arc<Process>>,
    account: u64,
}

impl Moto {
    pub(super) fn new() -> Self {
        static RUNNING: Mutex<Weak<Process>> = Mutex::new(Weak::new());
        static NEXT_ACCOUNT: AtomicU64 = AtomicU64::new(100_000_000_000);
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let process = running.upgrade().unwrap_or_else(|| Arc::new(Process::start()));
        *running = Arc::downgrade(&process);
        Self { process: Some(process), account: NEXT_ACCOUNT.fetch_add(1, Ordering::Relaxed) }
    }

    /// Lets the server end now. Threads that still hold the account may outlive the test program.
    pub(super) fn release(&mut self) {
        self.process = None;
    }

    pub(super) fn ask(&self, call: &Call) -> Answer {
        let process =
            self.process.as_ref().ok_or(Refusal::new("Unavailable", "The test is over"))?;
        let broken = |cause: String| {
            eprintln!("moto failed at {}: {cause}\n{}", call.action(), process.output());
            Refusal::new("InternalError", "moto failed")
        };
        let reply =
            self.post(process.address, &call.encode()).map_err(|it| broken(it.to_string()))?;
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        let status = head.split(' ').nth(1).and_then(|it| it.parse().ok());
        match (status, Element::parse(body)) {
            (Some(200), Some(document)) => Ok(document),
            (Some(status @ ..500), Some(document)) => {
                let field = |name| document.text(&format!("Errors/Error/{name}")).to_owned();
                Err(Refusal { status, code: field("Code"), message: field("Message") })
            }
            _ => Err(broken(head.to_owned())),
        }
    }

    /// moto reads the service and the region from the signature, and checks nothing else of it.
    fn post(&self, address: SocketAddr, body: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect(address)?;
        let request = format!(
            "POST / HTTP/1.0\r\nHost: {address}\r\nx-moto-account-id: {}\r\n\
             Authorization: AWS4-HMAC-SHA256 Credential=A/20260101/{REGION}/ec2/aws4_request\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{body}",
            self.account,
            body.len()
        );
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        Ok(reply)
    }
}

#[derive(Debug)]
struct Process {
    server: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Process {
    fn start() -> Self {
        let folder = TempDir::new().expect("cannot make a folder for moto");
        let output = File::create(folder.path().join("output")).expect("cannot make moto's log");
        let catalogue = folder.path().join("images.json");
        fs::write(&catalogue, images::catalogue()).expect("cannot write moto's images");
        fs::write(folder.path().join("sitecustomize.py"), include_str!("sitecustomize.py"))
            .expect("cannot write moto's start-up script");
        let spawned = Command::new("moto_server")
            .args(["--host", "127.0.0.1", "--port", "0"])
            .env("PYTHONPATH", folder.path())
            .env("MOTO_AMIS_PATH", catalogue)
            .env("MOTO_ENABLE_AMI_VALIDATION", "true")
            .env("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "true")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env_remove("MOTO_ACCOUNT_ID")
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("cannot share moto's log"))
            .stderr(output)
            .spawn();
        let server = match spawned {
            Ok(server) => server,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                panic!("`moto_server` is not on PATH; install it with `pip install 'moto[server]'`")
            }
            Err(error) => panic!("cannot start moto: {error}"),
        };
        let mut process = Self { server, address: (Ipv4Addr::LOCALHOST, 0).into(), folder };
        let port = process.wait_for_port();
        process.address.set_port(port);
        process
    }

    fn wait_for_port(&mut self) -> u16 {
        let began = Instant::now();
        loop {
            let output = self.output();
            let rest = output.split_once("Running on http://127.0.0.1:").map(|it| it.1);
            if let Some(port) = rest.and_then(|it| it.split_once('\n')?.0.trim().parse().ok()) {
                return port;
            }
            let has_ended = self.server.try_wait().expect("cannot wait for moto").is_some();
            assert!(!has_ended && began.elapsed() < START_TIME_MAX, "moto is not up:\n{output}");
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// All but its line for each request.
    fn output(&self) -> String {
        let output = fs::read_to_string(self.folder.path().join("output")).unwrap_or_default();
        output.split_inclusive('\n').filter(|line| !line.contains("POST / HTTP")).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
