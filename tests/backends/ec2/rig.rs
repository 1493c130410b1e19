//! Servers, and a project whose commands use them. The main type is [`Rig`].

use std::{env, fs, process::Command, sync::Arc};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use neap::data::object_store::ObjectStoreExt;
use neap_tests::{
    ec2::{Ec2, Server},
    minio::Minio,
};
use serde_json::Value;

use crate::{
    library::block_on,
    project::{Finished, NEAP, Project, Running, free_port},
    tables::{project_with_input, read_output},
};

/// Notes its start and its machine in the project's `ran`, and runs until the project has `go`.
pub(crate) const HELD: &str = r#"echo $NEAP_INDEX.$NEAP_ATTEMPT $INSTANCE >> "$PROJECT/ran"
    until [ -e "$PROJECT/go" ]; do sleep 0.1; done"#;

/// A cloud's timing, shortened to suit machines that boot in a second.
const BRISK: &str = r#"tick = "200ms"
listing_interval = "1s"
listing_gap = "200ms"
listing_lag = "3s"
boot_time = "1s"
lost_grace = "1s"
rejoin_grace = "20s""#;

/// The project comes first, so that its processes end before the servers.
pub(crate) struct Rig {
    pub(crate) project: Project,
    pub(crate) ec2: Ec2,
    /// Where the controller listens, so that a successor is at the same address.
    pub(crate) port: u16,
    pub(crate) state: String,
    /// The parts of the cluster file.
    pub(crate) top: &'static str,
    pub(crate) timing: &'static str,
    pub(crate) pool: Vec<String>,
    pub(crate) controller: Option<&'static str>,
    minio: Arc<Minio>,
    prefix: String,
    _program: Server,
}

impl Rig {
    /// One spot pool of at most one machine, whose machines boot. The state is in a folder.
    pub(crate) fn new() -> Self {
        let (ec2, minio, project) = (Ec2::start(), Minio::shared(), project_with_input());
        ec2.boot_with(minio.env());
        // A debug build takes seconds to copy and to hash, so most tests ship a script that runs it.
        let script = format!("#!/bin/sh\nexec '{NEAP}' \"$@\"\n");
        project.write("program", &script);
        let hash = Command::new("sha256sum").arg("program").current_dir(project.path("")).output();
        let hash = String::from_utf8_lossy(&hash.unwrap().stdout[..64]).into_owned();
        let program = Server::of_text(script);
        let url = program.url();
        let pool = vec![
            "name = 'cpu'".into(),
            "provider = 'ec2'".into(),
            "region = 'us-east-1'".into(),
            format!("endpoint = '{}'", ec2.url()),
            "types = ['c5.large']".into(),
            "max = 1".into(),
            format!("env = {{ PROJECT = '{}' }}", project.path("").display()),
            format!(
                "binary = {{ url = '{url}/neap', sha256 = '{hash}', architecture = 'x86_64' }}"
            ),
        ];
        Self {
            project,
            ec2,
            port: free_port(),
            state: ".neap".into(),
            top: "",
            timing: BRISK,
            pool,
            controller: None,
            minio,
            prefix: format!("{:016x}", fastrand::u64(..)),
            _program: program,
        }
    }

    /// The same with the state in the bucket.
    pub(crate) fn in_bucket() -> Self {
        Self { state: "@/state".into(), ..Self::new() }
    }

    /// Sets keys of the pool, given as lines. A key alone is taken out.
    pub(crate) fn set(&mut self, lines: &str) {
        for line in lines.lines().map(str::trim) {
            self.pool.retain(|it| it.split(' ').next() != line.split(' ').next());
            self.pool.extend(line.contains('=').then(|| line.to_owned()));
        }
    }

    /// The flags of a controller that machines can reach.
    pub(crate) fn reachable(&self) -> String {
        format!("--listen 127.0.0.1:{} --advertise 127.0.0.1", self.port)
    }

    /// Starts a command that hosts the controller.
    pub(crate) fn host(&self, words: &str, script: &str) -> Running {
        self.start(&format!("{words} {}", self.reachable()), script)
    }

    pub(crate) fn start(&self, words: &str, script: &str) -> Running {
        self.start_with(words, script, &[])
    }

    pub(crate) fn neap(&self, words: &str, script: &str) -> Finished {
        self.start(words, script).wait()
    }

    /// `@` stands for the URL of this test's part of the bucket. An empty variable is unset.
    pub(crate) fn start_with(
        &self,
        words: &str,
        script: &str,
        changed: &[(&str, &str)],
    ) -> Running {
        self.write_cluster_file();
        let mut command = Command::new(NEAP);
        let is_foreign = |name: &String| ["AWS_", "XDG_"].iter().any(|it| name.starts_with(it));
        for name in env::vars_os().flat_map(|(name, _)| name.into_string()).filter(is_foreign) {
            command.env_remove(name);
        }
        let mut own = self.minio.env();
        own.extend([
            ("AWS_ENDPOINT_URL_EC2", self.ec2.url()),
            ("HOME", self.project.path("home").to_str().unwrap().to_owned()),
            ("NEAP_STATE", self.expand(&self.state)),
            ("NEAP_CONFIG", "c.toml".to_owned()),
        ]);
        own.retain(|(name, _)| changed.iter().all(|it| it.0 != *name));
        let own = own.iter().map(|(name, value)| (*name, value.as_str()));
        let env: Vec<_> =
            own.chain(changed.iter().copied()).filter(|it| !it.1.is_empty()).collect();
        self.project.start_as(command, &self.expand(words), script, &env)
    }

    pub(crate) fn fleet(&self) -> Value {
        self.neap("fleet list --all --json", "").ok().json()
    }

    /// The status in `neap fleet list` of each machine that has not ended.
    pub(crate) fn statuses(&self) -> Vec<String> {
        let fleet = self.fleet();
        let machines = fleet["machines"].as_array().unwrap().iter();
        machines.map(|it| it["status"].as_str().unwrap().to_owned()).collect()
    }

    /// Copies the sample to `@/in`.
    pub(crate) fn upload_input(&self) {
        for name in (0..3).map(|file| format!("in/{file}.parquet")) {
            let bytes = fs::read(self.project.path(&name)).unwrap();
            let key = format!("{}/{name}", self.prefix).into();
            block_on(self.minio.store().put(&key, bytes.into())).unwrap();
        }
    }

    /// All of `@/out`, which must hold only parts of one schema and its manifest.
    #[track_caller]
    pub(crate) fn read_output(&self) -> RecordBatch {
        let (store, folder) = (self.minio.store(), format!("{}/out", self.prefix).into());
        let copied = store.list(Some(&folder)).try_for_each(async |object| {
            let bytes = store.get(&object.location).await?.bytes().await?;
            self.project.write(object.location.as_ref(), bytes);
            Ok(())
        });
        block_on(copied).unwrap();
        read_output(&self.project, folder.as_ref())
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_left(&self) {
        assert_eq!(self.ec2.alive().len(), 0, "instances were left alive");
        self.project.assert_nothing_runs();
    }

    fn expand(&self, text: &str) -> String {
        text.replace('@', &format!("s3://{}/{}", Minio::BUCKET, self.prefix))
    }

    /// Only if it has changed, as another command may be reading it.
    fn write_cluster_file(&self) {
        let (top, pool) = (self.top, self.pool.join("\n"));
        let controller =
            self.controller.map(|it| format!("[controller]\n{it}")).unwrap_or_default();
        let text = format!("{top}\n[timing]\n{}\n[[pool]]\n{pool}\n{controller}\n", self.timing);
        if self.project.read("c.toml") != text {
            self.project.write("c.toml", text);
        }
    }
}
