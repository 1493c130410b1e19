//! `neap fleet check`.

use std::io::{self, Write};

use neap_types::ClusterName;
use serde::Serialize;

use crate::{
    cli::{
        args::Global,
        display::{counted, print, print_json, printable, table},
    },
    ec2::{Finding, Verdict},
    error::{Error, Exit},
};

#[derive(Serialize)]
struct Report {
    /// The name in its machines' tags, if it has EC2 pools.
    cluster: Option<ClusterName>,
    ok: bool,
    checks: Vec<Finding>,
}

pub(in crate::cli) async fn check(global: &Global) -> Result<Exit, Error> {
    let cluster = global.cluster()?;
    let mut report = Report { cluster: None, ok: true, checks: Vec::new() };
    if let Some(ec2) = &cluster.ec2 {
        let (place, state) = (global.place(), global.open_existing().await?);
        let backend = state.as_ref().and_then(|state| state.backend.as_ref());
        let (artifacts, port) = (cluster.artifacts.as_deref(), global.port()?);
        let (name, checks) =
            ec2.check((&place, backend), artifacts, &port, &cluster.timing()).await?;
        let ok = checks.iter().all(|it| it.verdict != Verdict::Failed);
        report = Report { cluster: Some(name), ok, checks };
    }
    if global.json { print_json(&report) } else { print(|out| show(out, &report)) }?;
    Ok(if report.ok { Exit::Success } else { Exit::Failed })
}

fn show(out: &mut dyn Write, Report { cluster, checks, .. }: &Report) -> io::Result<()> {
    let Some(cluster) = cluster else {
        return writeln!(
            out,
            "no pool is on EC2, so there is nothing to try: --config names a cluster file"
        );
    };
    writeln!(out, "{}\n", table(["POOL", "CHECK", "VERDICT", "DETAIL"], checks.iter().map(line)))?;
    for Finding { pool, check, remedy, .. } in checks {
        if let Some(remedy) = remedy {
            writeln!(out, "{}", printable(&format!("pool `{pool}`, {check}: {remedy}")))?;
        }
    }
    let failed = checks.iter().filter(|it| it.verdict == Verdict::Failed).count();
    let checks = counted(checks.len() as u64, "check");
    writeln!(out, "cluster {cluster}: {failed} of {checks} failed, and nothing was launched")
}

fn line(Finding { pool, check, verdict, detail, .. }: &Finding) -> [String; 4] {
    let verdict = match verdict {
        Verdict::Passed => "passed",
        Verdict::Warning => "warning",
        Verdict::Failed => "failed",
    };
    [pool.to_string(), check.to_string(), verdict.into(), detail.clone()]
}
