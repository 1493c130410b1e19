//! Tries the pools without launching. The main type is [`Finding`].

use neap_fleet::Timing;
use neap_types::{ClusterName, PoolName};
use serde::Serialize;

use super::{
    Ec2,
    connection::Fault,
    identity,
    reach::{BUCKET_REMEDY, NEEDS_BUCKET, REACH_REMEDY},
    sdk,
    spec::{CONTROLLER_POOL, PoolSpec},
};
use crate::{
    error::Error,
    port::Port,
    state::{Backend, Place},
};

/// One thing that was tried.
#[derive(Clone, Serialize)]
pub(crate) struct Finding {
    pub(crate) pool: PoolName,
    pub(crate) check: &'static str,
    pub(crate) verdict: Verdict,
    pub(crate) detail: String,
    pub(crate) remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Passed,
    Warning,
    Failed,
}

impl Ec2 {
    /// Also gives the cluster's name. `artifacts` is what the cluster file names.
    pub(crate) async fn check(
        &self,
        (place, backend): (&Place, Option<&Backend>),
        artifacts: Option<&str>,
        port: &Port,
        timing: &Timing,
    ) -> Result<(ClusterName, Vec<Finding>), Error> {
        let name = identity::name(place, backend).await?;
        let pools = self.all_pools().unwrap_or_else(|_| self.pools.clone());
        let mut findings = sdk::check(&name, &pools, &self.scripts(timing)).await;
        // Dialling an EC2 that is out of reach would take as long again, and say the same.
        if !findings.iter().any(|it| it.verdict == Verdict::Failed && it.is_of_access()) {
            findings.extend(self.check_programs(&name, &pools, timing).await);
        }
        findings.push(self.check_controller(place, artifacts, port));
        Ok((name, findings))
    }

    async fn check_programs(
        &self,
        name: &ClusterName,
        pools: &[PoolSpec],
        timing: &Timing,
    ) -> Vec<Finding> {
        match self.dial(name, timing).await {
            Ok(_) => {
                let own = pools.iter().filter(|pool| pool.user_data.is_none());
                let detail = "there is a program for each type";
                own.map(|pool| Finding::passed(&pool.name, "binary", detail)).collect()
            }
            Err(Fault { place: Some((pool, check @ "binary")), message, .. }) => {
                let (detail, remedy) =
                    message.split_once("; ").unwrap_or((&*message, "fix `binary`"));
                vec![Finding::failed(&pool, check, detail, remedy)]
            }
            // The provider's own findings have said it.
            Err(_) => Vec::new(),
        }
    }

    /// Refuses pools whose launches EC2 would refuse, by dry runs. The fleet would only try again.
    pub(crate) async fn check_permissions(&self) -> Result<(), Error> {
        let connection = self.connection()?;
        let pools = self.all_pools().map_err(|fault| self.locate(fault))?;
        let findings = Box::pin(sdk::check(&connection.name, &pools, &connection.scripts)).await;
        let failed = || findings.iter().filter(|it| it.verdict == Verdict::Failed);
        let lacks_quota =
            |pool: &PoolSpec| failed().any(|it| it.check == "quota" && it.pool == pool.name);
        let is_fatal = |it: &&Finding| match it.check {
            // These have passed a moment ago, and so this is an outage.
            _ if it.is_of_access() => false,
            "quota" => self.pools.iter().all(lacks_quota),
            _ => true,
        };
        let keyless = self.keyless_controller();
        let Some(Finding { pool, check, detail, remedy, .. }) =
            failed().find(is_fatal).cloned().or(keyless)
        else {
            return Ok(());
        };
        let message = format!("pool `{pool}`, {check}: {detail}; {}", remedy.unwrap_or_default());
        Err(self.locate(Fault { place: Some((pool, check)), message }))
    }

    fn check_controller(&self, place: &Place, artifacts: Option<&str>, port: &Port) -> Finding {
        let (check, pool) = ("controller", &self.pools[0].name);
        let Some(controller) = &self.controller else {
            return match self.unreachable(port) {
                Some(why) => Finding::failed(pool, check, &why, REACH_REMEDY),
                None => {
                    Finding::passed(pool, check, "its address suits; its firewall is not tried")
                }
            };
        };
        let (pool, is_on_s3) = (&CONTROLLER_POOL.into(), |it: &str| it.starts_with("s3://"));
        if !is_on_s3(&place.to_string()) || !artifacts.is_none_or(is_on_s3) {
            return Finding::failed(pool, check, NEEDS_BUCKET, BUCKET_REMEDY);
        }
        let detail = format!("its role is not tried; it listens on port {}", controller.port);
        self.keyless_controller().unwrap_or(Finding::passed(pool, check, &detail))
    }

    /// Behind an `endpoint` is something other than AWS, whose machines may get keys in other ways.
    fn keyless_controller(&self) -> Option<Finding> {
        let pool = &self.controller.as_ref()?.pool;
        let (detail, remedy) =
            ("its machine could not read the state", "give it an `instance_profile`");
        (pool.instance_profile.is_none() && pool.site.endpoint.is_none() && pool.image.is_none())
            .then(|| Finding::failed(&pool.name, "instance_profile", detail, remedy))
    }
}

impl Finding {
    fn is_of_access(&self) -> bool {
        ["region", "endpoint", "credentials"].contains(&self.check)
    }

    fn passed(pool: &PoolName, check: &'static str, detail: &str) -> Self {
        let (pool, detail) = (pool.clone(), detail.to_owned());
        Self { pool, check, verdict: Verdict::Passed, detail, remedy: None }
    }

    fn failed(pool: &PoolName, check: &'static str, detail: &str, remedy: &str) -> Self {
        let remedy = Some(remedy.to_owned());
        Self { verdict: Verdict::Failed, remedy, ..Self::passed(pool, check, detail) }
    }
}
