//! A MinIO server on loopback. The main type is [`Minio`].

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use neap::data::object_store::{
    ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AwsCredential},
};
use tempfile::TempDir;

const ACCESS_KEY: &str = "neap-tests";
const SECRET_KEY: &str = "neap-tests-secret";
pub(crate) const REGION: &str = "us-east-1";
const START_TIME_MAX: Duration = Duration::from_secs(60);
/// Another process may take a free port before MinIO binds it.
const START_TRIES: usize = 3;

/// A running server with one empty bucket. Dropping it ends the server and deletes its data.
#[derive(Debug)]
pub struct Minio {
    server: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Minio {
    /// The bucket that exists from the start.
    pub const BUCKET: &'static str = "neap";

    /// Starts the program `minio`, and blocks until it serves. Panics if it cannot.
    pub fn start() -> Self {
        let mut output = String::new();
        for _ in 0..START_TRIES {
            let mut minio = Self::spawn();
            if minio.wait_until_ready() {
                return minio;
            }
            output = minio.output();
        }
        panic!("minio ended as it started:\n{output}");
    }

    /// One server for all tests that run at the moment. It ends with the last of them.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Minio>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let minio = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&minio);
        minio
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The variables that point a process at this server, and at nothing else.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address)),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("AWS_REGION", REGION.into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ]
    }

    /// A new client of [`Self::BUCKET`], which retries.
    pub fn store(&self) -> Arc<dyn ObjectStore> {
        self.store_at(self.address, true)
    }

    /// A new client of [`Self::BUCKET`] that connects to `address`, such as a proxy's.
    pub fn store_at(&self, address: SocketAddr, with_retries: bool) -> Arc<dyn ObjectStore> {
        let max_retries = if with_retries { RetryConfig::default().max_retries } else { 0 };
        let builder = self
            .builder()
            .with_endpoint(format!("http://{address}"))
            .with_retry(RetryConfig { max_retries, ..RetryConfig::default() });
        Arc::new(builder.build().expect("cannot make a client for minio"))
    }

    /// The settings of [`Self::store`], for a test that changes one.
    pub fn builder(&self) -> AmazonS3Builder {
        AmazonS3Builder::new()
            .with_endpoint(format!("http://{}", self.address))
            .with_allow_http(true)
            .with_bucket_name(Self::BUCKET)
            .with_region(REGION)
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(SECRET_KEY)
    }

    fn spawn() -> Self {
        let folder = TempDir::new().expect("cannot make a folder for minio");
        let data = folder.path().join("data");
        // MinIO takes each folder of its drive for a bucket.
        fs::create_dir_all(data.join(Self::BUCKET)).expect("cannot make the bucket");
        let output = File::create(folder.path().join("output")).expect("cannot make minio's log");
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|listener| listener.local_addr())
            .expect("cannot find a free port");
        let spawned = Command::new("minio")
            .args(["server", "--quiet", "--address", &address.to_string(), "--certs-dir"])
            .arg(folder.path().join("certs"))
            .arg(data)
            .env("MINIO_ROOT_USER", ACCESS_KEY)
            .env("MINIO_ROOT_PASSWORD", SECRET_KEY)
            .env("MINIO_SITE_REGION", REGION)
            .env("MINIO_BROWSER", "off")
            .env("MINIO_UPDATE", "off")
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("cannot share minio's log"))
            .stderr(output)
            .spawn();
        match spawned {
            Ok(server) => Self { server, address, folder },
            Err(error) if error.kind() == ErrorKind::NotFound => panic!(
                "`minio` is not on PATH; install conda-forge's minio-server, as with \
                 `micromamba install -c conda-forge minio-server`"
            ),
            Err(error) => panic!("cannot start minio: {error}"),
        }
    }

    /// False if the server ended instead.
    fn wait_until_ready(&mut self) -> bool {
        let began = Instant::now();
        loop {
            let is_ready = self.is_ready().unwrap_or(false);
            if self.server.try_wait().expect("cannot wait for minio").is_some() {
                return false;
            }
            if is_ready {
                return true;
            }
            assert!(began.elapsed() < START_TIME_MAX, "minio is not ready:\n{}", self.output());
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Unlike `live` and `ready`, this check passes only once the drive takes writes.
    fn is_ready(&self) -> io::Result<bool> {
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        let request =
            format!("GET /minio/health/cluster HTTP/1.1\r\nHost: {}\r\n\r\n", self.address);
        stream.write_all(request.as_bytes())?;
        let mut status = [0; 12];
        stream.read_exact(&mut status)?;
        Ok(&status == b"HTTP/1.1 200")
    }

    fn output(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap_or_default()
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The keys that every test server takes.
pub fn credential() -> AwsCredential {
    AwsCredential { key_id: ACCESS_KEY.into(), secret_key: SECRET_KEY.into(), token: None }
}
