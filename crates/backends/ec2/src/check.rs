//! Tries pools without launching. The main function is [`check`].

use std::{collections::BTreeSet, sync::Arc};

use neap_cloud::Market;
use neap_types::{ClusterName, PoolName};
use tokio::time::{Instant, timeout};

use crate::{
    Ec2Error, Ec2Market, Ec2Pool,
    api::{self, Api},
    catalogue::{Catalogue, Item, Survey, list},
    error::Problem,
    failure::{Failure, Kind},
    hardware::{self, Hardware},
    image::{self, Image},
    network::{self, Admits, SecurityGroup, Subnet},
    prices::SpotPrices,
    provider::{CONNECT_DEADLINE, in_time},
    quota, run_request, settings,
    terminate::terminate_in,
};

/// For dry runs of calls that need an id. A real machine would be at risk from an endpoint that
/// ignores `DryRun`.
const NO_MACHINE: &str = "i-00000000";
/// Fewer free addresses than this will stop a fleet of ordinary size.
const FEW_ADDRESSES: i32 = 100;

/// One thing that [`check`] tried.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The pool that it was tried for.
    pub pool: PoolName,
    /// What was tried: one of the keys of an [`Ec2Error`](crate::Ec2Error), or `quota`.
    pub key: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// What was found.
    pub detail: String,
    /// What to do, unless it passed.
    pub remedy: Option<String>,
}

/// How one try went, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// It works.
    Passed,
    /// It may get in the way, or EC2 cannot tell without a launch.
    Warning,
    /// The pool will not work until this is fixed.
    Failed,
}

/// Tries each pool's credentials, types, image, network and permissions, and goes on after a failure
/// as far as it can. It launches nothing, and never calls a pool's [`Boot`](crate::Boot).
pub async fn check(cluster: &ClusterName, pools: &[Ec2Pool]) -> Vec<Finding> {
    let (mut findings, mut apis) = (Vec::new(), Vec::<Option<Arc<Api>>>::new());
    for (index, pool) in pools.iter().enumerate() {
        let mut checker = Checker { cluster, pool, findings: &mut findings };
        let are_settings_sound = checker.keep(settings::check(pool, &pools[..index])).is_some();
        // Pools that share a connection share its rate limits.
        let same = pools[..index].iter().position(|it| it.access == pool.access);
        let api = match same.and_then(|same| apis[same].clone()) {
            Some(api) => Some(api),
            None => checker.attempt(Api::open(cluster, &pool.access)).await.map(Arc::new),
        };
        if let Some(api) = &api {
            checker.pass("credentials", format!("EC2 accepts them in {}", api.region));
            Box::pin(checker.check(api, are_settings_sound)).await;
        }
        apis.push(api);
    }
    findings
}

struct Checker<'a> {
    cluster: &'a ClusterName,
    pool: &'a Ec2Pool,
    findings: &'a mut Vec<Finding>,
}

impl Checker<'_> {
    async fn check(&mut self, api: &Arc<Api>, are_settings_sound: bool) {
        let machines = if are_settings_sound { self.check_machines(api).await } else { None };
        let network = self.check_network(api).await;
        if let Some(((hardware, images, prices), (subnets, security_groups))) =
            machines.zip(network)
        {
            self.check_quotas(api, &hardware).await;
            let survey = Survey { hardware, images, subnets, security_groups, prices };
            if let Some(catalogue) =
                self.keep(Catalogue::new(self.pool.clone(), api.clone(), survey))
            {
                self.check_launches(&catalogue).await;
            }
        }
        self.check_other_permissions(api).await;
    }

    async fn check_machines(
        &mut self,
        api: &Api,
    ) -> Option<(Vec<Hardware>, Vec<Image>, SpotPrices)> {
        let pool = self.pool;
        let hardware = self.attempt(hardware::describe(api, &pool.types)).await?;
        for it in &hardware {
            self.pass(
                "types",
                format!("{} is {}, with {}", it.name, it.architecture, it.resources),
            );
        }
        let images = self.attempt(image::choose(api, pool, &hardware)).await;
        let described: BTreeSet<_> = (images.iter().flatten())
            .map(|it| format!("{} ({}), on a disk of {} GiB", it.id, it.name, it.root_gib))
            .collect();
        described.into_iter().for_each(|it| self.pass("image", it));
        let prices = self.attempt(SpotPrices::read(api, pool)).await;
        Some((hardware, images?, prices?))
    }

    async fn check_network(&mut self, api: &Api) -> Option<(Vec<Subnet>, Vec<SecurityGroup>)> {
        let pool = self.pool;
        let subnets = self.attempt(network::subnets(api, pool)).await?;
        let zones = list(&subnets.iter().map(|it| it.zone.clone()).collect());
        self.pass("subnets", format!("{} of {}, in {zones}", subnets.len(), subnets[0].vpc));
        let private =
            subnets.iter().filter(|it| !pool.public_address.unwrap_or(it.gives_public_address));
        let private: BTreeSet<_> = private.map(|it| it.id.clone()).collect();
        if !private.is_empty() {
            self.warn(
                "subnets",
                format!("machines in {} get no public address", list(&private)),
                "make sure that a NAT gateway or the VPC's routes reach all that they need",
            );
        }
        for subnet in &subnets {
            if let Some(free) = subnet.free_addresses.filter(|&free| free < FEW_ADDRESSES) {
                let detail = format!("{} has {free} free addresses", subnet.id);
                self.warn("subnets", detail, "each machine takes one: add a larger subnet");
            }
        }

        let groups = self.attempt(network::security_groups(api, pool, &subnets[0].vpc)).await?;
        let ids = list(&groups.iter().map(|it| it.id.clone()).collect());
        if groups.is_empty() {
            self.pass("security_groups", "the VPC's default group".to_owned());
        } else if groups.iter().any(|it| it.lets_traffic_out) {
            self.pass("security_groups", ids);
        } else {
            let cause = format!("no traffic may leave through {ids}");
            self.fail(Problem::new("security_groups", cause, "add an outbound rule"));
        }
        pool.serves.inspect(|&port| self.check_inbound(port, &groups));
        Some((subnets, groups))
    }

    fn check_inbound(&mut self, port: u16, groups: &[SecurityGroup]) {
        let (verdict, detail) = match groups.iter().filter_map(|it| it.admits).max() {
            Some(Admits::Addresses) => {
                return self.pass("security_groups", format!("a rule opens port {port}"));
            }
            Some(Admits::Groups) => (Verdict::Warning, "is open only to members of groups"),
            None if groups.is_empty() => {
                (Verdict::Warning, "is as a rule open only to members of the default group")
            }
            None => (Verdict::Failed, "is closed"),
        };
        let group = groups.first().map_or("GROUP", |it| &it.id);
        let remedy = format!(
            "let in those who need it: `aws ec2 authorize-security-group-ingress --group-id {group} \
             --protocol tcp --port {port}` with `--source-group {group}` or `--cidr ADDRESS/32`"
        );
        self.note("security_groups", verdict, format!("port {port} {detail}"), Some(remedy));
    }

    /// One dry run for each image in each market, with the arguments of a real launch.
    async fn check_launches(&mut self, catalogue: &Catalogue) {
        let mut tried = BTreeSet::new();
        let mut is_every_launch_allowed = true;
        for item in &catalogue.items {
            if !tried.insert((&item.image.id, item.offering.market)) {
                continue;
            }
            match self.attempt(dry_launch(self.cluster, catalogue, item)).await {
                Some(None) => {
                    self.pass("permissions", format!("RunInstances of {}", item.offering.id));
                }
                Some(Some(obstacle)) => {
                    let remedy = "add types and zones, or ask for a higher quota";
                    self.warn("quota", format!("{}: {obstacle}", item.offering.id), remedy);
                }
                None => is_every_launch_allowed = false,
            }
        }
        match &self.pool.instance_profile {
            Some(name) if is_every_launch_allowed => {
                self.pass("instance_profile", format!("a dry run accepts `{name}`"));
            }
            Some(_) => {}
            None => self.warn(
                "instance_profile",
                "there is none, so machines have no AWS credentials".to_owned(),
                "set `instance_profile` if they must read or write a bucket",
            ),
        }
    }

    async fn check_other_permissions(&mut self, api: &Api) {
        let call = api.client.terminate_instances().instance_ids(NO_MACHINE).dry_run(true);
        let bucket = &api.rates.terminate_calls;
        let reply =
            api::send("TerminateInstances", bucket, Kind::is_transient, || call.clone().send());
        self.note_permission("TerminateInstances", reply.await.map(drop));
    }

    /// Never a failure: a policy that allows the call for tagged machines denies it for this one.
    fn note_permission(&mut self, action: &str, reply: Result<(), Failure>) {
        match reply {
            Err(failure) if failure.kind != Kind::WouldSucceed => {
                let detail = match failure.kind {
                    Kind::Denied => format!("{action} is denied for a machine without tags"),
                    _ => format!("{action} cannot be tried without a machine: {}", failure.text),
                };
                let remedy =
                    format!("make sure that `ec2:{action}` is allowed for the cluster's machines");
                self.warn("permissions", detail, &remedy);
            }
            _ => self.pass("permissions", action.to_owned()),
        }
    }

    /// Fails only if the quotas leave room for no machine of the pool. It cannot see what is in use.
    async fn check_quotas(&mut self, api: &Api, hardware: &[Hardware]) {
        let markets: &[_] = match self.pool.market {
            Ec2Market::Spot => &[Market::Spot],
            Ec2Market::OnDemand => &[Market::OnDemand],
            Ec2Market::SpotWithFallback => &[Market::Spot, Market::OnDemand],
        };
        let (mut shortages, mut may_launch) = (Vec::new(), false);
        for family in hardware.iter().map(|it| quota::family(&it.name)).collect::<BTreeSet<_>>() {
            let members = hardware.iter().filter(|it| quota::family(&it.name) == family);
            let Some(smallest) = members.min_by_key(|it| it.vcpus) else { continue };
            for &market in markets {
                let kind = if market == Market::Spot { "spot" } else { "on-demand" };
                let what = format!("the {kind} quota of {} types", family.name);
                let Some((code, vcpus)) = self.read_quota(api, family.code(market), &what).await
                else {
                    may_launch = true;
                    continue;
                };
                let machines = (vcpus / smallest.vcpus as f64).floor();
                let detail =
                    format!("{what} is {vcpus} vCPUs, enough for {machines} {}", smallest.name);
                if machines >= 1.0 {
                    may_launch = true;
                    self.pass("quota", detail);
                } else {
                    let remedy = format!(
                        "run `aws service-quotas request-service-quota-increase --region {} \
                         --service-code ec2 --quota-code {code} --desired-value VCPUS`",
                        api.region
                    );
                    shortages.push((detail, remedy));
                }
            }
        }
        let verdict = if may_launch { Verdict::Warning } else { Verdict::Failed };
        for (detail, remedy) in shortages {
            self.note("quota", verdict, detail, Some(remedy));
        }
    }

    /// Warns if it cannot be read, since a launch does not need to.
    async fn read_quota(
        &mut self,
        api: &Api,
        code: Option<&'static str>,
        what: &str,
    ) -> Option<(&'static str, f64)> {
        let why = match code {
            Some(code) => match timeout(CONNECT_DEADLINE, quota::vcpus(api, code)).await {
                Ok(Ok(Some(vcpus))) => return Some((code, vcpus)),
                Ok(Ok(None)) => "it has no value".to_owned(),
                Ok(Err(failure)) => failure.to_string(),
                Err(_) => "Service Quotas does not answer".to_owned(),
            },
            None => "its code is not known".to_owned(),
        };
        let remedy = "look it up in the console, as a new account has few vCPUs and none for GPUs; \
                      this check needs `servicequotas:GetServiceQuota`";
        self.warn("quota", format!("{what} cannot be read: {why}"), remedy);
        None
    }

    async fn attempt<T>(&mut self, work: impl Future<Output = Result<T, Problem>>) -> Option<T> {
        let outcome = in_time(self.pool, Instant::now() + CONNECT_DEADLINE, work).await;
        self.keep(
            outcome.map_err(|Ec2Error { key, cause, remedy, .. }| Problem::new(key, cause, remedy)),
        )
    }

    fn keep<T>(&mut self, outcome: Result<T, Problem>) -> Option<T> {
        outcome.map_err(|problem| self.fail(problem)).ok()
    }

    fn pass(&mut self, key: &'static str, detail: String) {
        self.note(key, Verdict::Passed, detail, None);
    }

    fn warn(&mut self, key: &'static str, detail: String, remedy: &str) {
        self.note(key, Verdict::Warning, detail, Some(remedy.to_owned()));
    }

    fn fail(&mut self, problem: Problem) {
        self.note(problem.key, Verdict::Failed, problem.cause, Some(problem.remedy));
    }

    fn note(
        &mut self,
        key: &'static str,
        verdict: Verdict,
        detail: String,
        remedy: Option<String>,
    ) {
        let finding = Finding { pool: self.pool.name.clone(), key, verdict, detail, remedy };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

/// Succeeds if the launch is allowed, with the want of capacity or quota that would stop it, if any.
async fn dry_launch(
    cluster: &ClusterName,
    catalogue: &Catalogue,
    item: &Item,
) -> Result<Option<Failure>, Problem> {
    let (api, user_data) = (&catalogue.api, catalogue.pool.boot.fixed().unwrap_or_default());
    let call = run_request::build(cluster, &"check".into(), catalogue, item, user_data)
        .map_err(|cause| Problem::new("name", cause, "shorten the pool's name"))?;
    let call = call.set_client_token(None).dry_run(true);
    let is_throttled = |kind| kind == Kind::Throttled;
    match api::send("RunInstances", &api.rates.launch_calls, is_throttled, || call.clone().send())
        .await
    {
        Ok(reply) => {
            let launched = reply.instances.into_iter().flatten().filter_map(|it| it.instance_id);
            let launched: Vec<_> = launched.collect();
            let remedy = match terminate_in(api, launched).await {
                Ok(()) => "it was terminated; use an endpoint that honours `DryRun`",
                Err(_) => "purge the cluster, and use an endpoint that honours `DryRun`",
            };
            Err(Problem::new("endpoint", "a dry run launched a machine", remedy))
        }
        Err(failure) => match failure.kind {
            Kind::WouldSucceed => Ok(None),
            Kind::SoldOut | Kind::FamilyQuota | Kind::RegionQuota => Ok(Some(failure)),
            _ => Err(run_request::blame(&failure)),
        },
    }
}
