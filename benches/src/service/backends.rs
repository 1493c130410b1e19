//! A leader, a standby and two workers on each kind of state, with real servers on loopback.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use neap::{
    Client,
    client::{Job, Stage},
};
use neap_tests::{
    etcd::EtcdCluster,
    minio::Minio,
    proxy::{Faults, Proxy},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::{IDLE_SAMPLE, PAUSE, WARM_UP_TASKS, no_ops, timed};

const REQUEST_TIME: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);
const LATENCY_JOBS: usize = 21;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Backend {
    Folder,
    Etcd,
    Bucket,
}

/// Ends its processes when it is dropped, and then its servers.
struct Service {
    /// The leader, the standby and the workers.
    processes: Vec<Child>,
    state: String,
    bucket: Option<(Proxy, Minio)>,
    _etcd: Option<EtcdCluster>,
    folder: TempDir,
}

impl Service {
    async fn start(backend: Backend) -> Result<(Self, Client)> {
        // Not in the temporary folder, which may be in memory, where a sync costs nothing.
        let folder = tempfile::tempdir_in(env::current_dir()?)?;
        let etcd = matches!(backend, Backend::Etcd).then(|| EtcdCluster::start(3));
        let bucket = matches!(backend, Backend::Bucket).then(|| {
            let minio = Minio::start();
            let proxy = Proxy::start(minio.address());
            proxy.set(Faults { delay: REQUEST_TIME, ..Faults::default() });
            (proxy, minio)
        });
        let state = match (&etcd, &bucket) {
            (Some(etcd), _) => etcd.url("bench"),
            (_, Some(_)) => format!("s3://{}/bench", Minio::BUCKET),
            _ => "state".to_owned(),
        };
        let mut service = Self { processes: Vec::new(), state, bucket, _etcd: etcd, folder };
        for greeting in ["leading at", "standing by"] {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            service.spawn(&format!("controller --workers 0..0 --listen {port}"), greeting).await?;
        }
        for _ in 0..2 {
            service.spawn("worker --resources cpu=1", "joined").await?;
        }
        let file = service.folder.path().join("client.json");
        fs::write(&file, service.neap("token client")?.output()?.stdout)?;
        let client = Client::join(file).await?;
        timed(&client, no_ops(WARM_UP_TASKS), WARM_UP_TASKS).await?;
        Ok((service, client))
    }

    fn neap(&self, line: &str) -> Result<Command> {
        let mut neap = Command::new(env::current_exe()?);
        neap.args(line.split(' ')).args(["--state", &self.state]).current_dir(&self.folder);
        neap.env("XDG_STATE_HOME", self.folder.path()).env_remove("NEAP_CONFIG");
        if let Some((proxy, minio)) = &self.bucket {
            neap.envs(minio.env())
                .env("AWS_ENDPOINT_URL_S3", format!("http://{}", proxy.address()));
        }
        Ok(neap)
    }

    async fn spawn(&mut self, line: &str, greeting: &str) -> Result<()> {
        let said = self.folder.path().join(format!("said-{}", self.processes.len()));
        let mut neap = self.neap(line)?;
        self.processes.push(neap.stdout(Stdio::null()).stderr(fs::File::create(&said)?).spawn()?);
        let read = || fs::read_to_string(&said).unwrap_or_default();
        until(|| read().contains(greeting)).await.with_context(read)
    }

    fn stop(&mut self) {
        while let Some(mut process) = self.processes.pop() {
            let _ = kill_process(Pid::from_child(&process), Signal::TERM);
            let _ = process.wait();
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn until(mut condition: impl FnMut() -> bool) -> Result<()> {
    let wait = async {
        while !condition() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    Ok(timeout(PATIENCE, wait).await?)
}

pub(crate) async fn load(backend: Backend, tasks: u32) -> Result<Value> {
    let (_service, client) = Service::start(backend).await?;
    let rate = f64::from(tasks) / timed(&client, no_ops(tasks), tasks).await?;
    let mut millis = Vec::new();
    for _ in 0..LATENCY_JOBS {
        millis.push(timed(&client, no_ops(1), 1).await? * 1000.0);
    }
    millis.sort_by(f64::total_cmp);
    Ok(json!({ "tasks_per_second": rate, "p50_ms": millis[LATENCY_JOBS / 2] }))
}

/// Both workers hold a task at the kill, and are let go after it. They start no other until a leader
/// says so.
pub(crate) async fn failover(backend: Backend) -> Result<Value> {
    let (mut service, client) = Service::start(backend).await?;
    let folder = service.folder.path().to_owned();
    let task = ["sh", "-c", "echo >> starts; until [ -e go ]; do sleep 0.01; done"];
    client
        .submit(Job::new("bench").folder(&folder).stage(Stage::command("bench", task).count(4)))
        .await?;
    let starts = || fs::metadata(folder.join("starts")).map_or(0, |file| file.len());
    until(|| starts() == 2).await?;
    // The kill falls anywhere between two renewals of the lease.
    sleep(Duration::from_millis(fastrand::u64(500..4000))).await;
    let killed = Instant::now();
    service.processes[0].kill()?;
    let said =
        |worker| fs::read_to_string(folder.join(format!("said-{worker}"))).unwrap_or_default();
    until(|| [2, 3].map(said).iter().all(|it| it.contains("lost the controller"))).await?;
    ensure!(starts() == 2, "a task started with no leader");
    fs::write(folder.join("go"), "")?;
    until(|| starts() > 2).await?;
    Ok(json!({ "seconds": killed.elapsed().as_secs_f64() }))
}

pub(crate) async fn requests() -> Result<Value> {
    let (mut service, client) = Service::start(Backend::Bucket).await?;
    let job = client.submit(no_ops(10_000_000)).await?;
    let busy = rates(&service, PAUSE).await?;
    job.cancel().await?;
    sleep(PAUSE).await;
    let idle = rates(&service, IDLE_SAMPLE).await?;
    service.stop();
    Ok(json!({ "busy": busy, "idle": idle, "stopped": rates(&service, PAUSE).await? }))
}

/// S3 prices a listing as a write.
async fn rates(service: &Service, time: Duration) -> Result<Value> {
    let (proxy, _) = service.bucket.as_ref().context("there is no bucket")?;
    let counted = || {
        let counts = proxy.counts();
        (counts.writes + counts.lists + counts.deletes, counts.reads)
    };
    let before = counted();
    sleep(time).await;
    let (after, rate) = (counted(), |count: u64| count as f64 / time.as_secs_f64());
    Ok(json!({ "writes": rate(after.0 - before.0), "reads": rate(after.1 - before.1) }))
}
