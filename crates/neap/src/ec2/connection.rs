//! Holding the pools against the account. The main type is [`Connection`].

use std::{collections::BTreeSet, sync::Arc};

use neap_cloud::{CloudProvider, Offering};
use neap_fleet::Timing;
use neap_types::{ClusterName, PoolName, Resources};
use tokio::sync::OnceCell;

use super::{
    Ec2, identity,
    keys::CONTROLLER_TYPES,
    mixed::vacate,
    programs::{self, Choice, Stock},
    sdk,
    spec::{CONTROLLER_POOL, PoolSpec, Site, TypeSpec, region_of},
    user_data::Scripts,
};
use crate::{
    error::Error,
    state::{Backend, Place},
};

/// What EC2 has for the pools.
pub(super) struct Account {
    pub(super) provider: Arc<dyn CloudProvider>,
    /// Each with its architecture.
    pub(super) offerings: Vec<(Offering, &'static str)>,
}

/// Why the pools cannot be used.
pub(super) struct Fault {
    /// The pool and its key.
    pub(super) place: Option<(PoolName, &'static str)>,
    pub(super) message: String,
}

/// Pools that are known to be sound.
pub(super) struct Connection {
    pub(super) name: ClusterName,
    pub(super) account: Account,
    pub(super) scripts: Arc<Scripts>,
    choices: Vec<Choice>,
    stock: OnceCell<Arc<Stock>>,
}

impl Ec2 {
    /// Refuses pools that could not work, and gives what the workers' pools offer. A `backend` learns
    /// where the cluster's machines will be.
    pub(crate) async fn connect(
        &mut self,
        place: &Place,
        backend: Option<&Backend>,
        timing: &Timing,
    ) -> Result<Vec<Offering>, Error> {
        let name = identity::settle_name(place, backend).await?;
        let connection = self.dial(&name, timing).await.map_err(|fault| self.locate(fault))?;
        let offerings = connection.account.offerings.iter().map(|(offering, _)| offering);
        let mut offerings: Vec<_> =
            offerings.filter(|it| self.has_pool(&it.pool)).cloned().collect();
        vacate(&mut offerings, &self.foreign_pools());
        if let Some(backend) = backend {
            let sites = self.pools.iter().map(|pool| {
                let zone = offerings.iter().find(|it| it.pool == pool.name);
                let found = zone.and_then(|it| it.zone.as_deref()).map(|it| region_of(it).into());
                Site { region: pool.site.region.clone().or(found), ..pool.site.clone() }
            });
            identity::remember(backend, &name, &sites.collect()).await?;
        }
        self.connection = Some(connection);
        Ok(offerings)
    }

    pub(super) async fn dial(
        &self,
        name: &ClusterName,
        timing: &Timing,
    ) -> Result<Connection, Fault> {
        let (pools, scripts) = (self.all_pools()?, self.scripts(timing));
        let account = sdk::connect(name, &pools, &scripts).await?;
        if let Some(summoned) = &self.summoned {
            let stock = Arc::new(Stock::inherited(summoned.summons.deliveries.clone())).into();
            return Ok(Connection {
                name: name.clone(),
                account,
                scripts,
                choices: Vec::new(),
                stock,
            });
        }
        let mut choices = Vec::new();
        for pool in pools.iter().filter(|pool| pool.user_data.is_none()) {
            let own = account.offerings.iter().filter(|(offering, _)| offering.pool == pool.name);
            for architecture in own.map(|it| it.1).collect::<BTreeSet<_>>() {
                choices.push(programs::choose(pool, architecture).map_err(binary_fault(pool))?);
            }
        }
        Ok(Connection { name: name.clone(), account, scripts, choices, stock: OnceCell::new() })
    }

    pub(super) fn connection(&self) -> Result<&Connection, Error> {
        self.connection.as_ref().ok_or_else(|| {
            Error::refused("launching on EC2 needs the state itself, and not a join file")
        })
    }

    pub(super) fn scripts(&self, timing: &Timing) -> Arc<Scripts> {
        let preparations = self.pools.iter().map(|it| (it.name.clone(), it.preparation.clone()));
        Arc::new(Scripts::new(preparations.collect(), timing.alone_limit, timing.boot_timeout))
    }

    /// Those whose machines run someone else's workers.
    pub(super) fn foreign_pools(&self) -> Vec<PoolName> {
        self.pools.iter().filter(|it| it.user_data.is_some()).map(|it| it.name.clone()).collect()
    }

    /// The controller machine's too.
    pub(super) fn all_pools(&self) -> Result<Vec<PoolSpec>, Fault> {
        let mut pools = self.pools.clone();
        let Some(controller) = &self.controller else { return Ok(pools) };
        let mut pool = PoolSpec { serves: Some(controller.port), ..controller.pool.clone() };
        if pool.types.is_empty() {
            let named = match self.summoned {
                Some(_) => None,
                None => programs::named_architecture(&pool).map_err(binary_fault(&pool))?,
            };
            let architecture = named.as_deref().unwrap_or(std::env::consts::ARCH);
            let usual = CONTROLLER_TYPES.iter().find(|it| it.0 == architecture);
            let (name, price) = (usual.unwrap_or(&CONTROLLER_TYPES[0]).1, Some(controller.price));
            pool.types.push(TypeSpec { name: name.into(), price, resources: Resources::default() });
        }
        pools.push(pool);
        Ok(pools)
    }

    pub(super) fn locate(&self, Fault { place, message }: Fault) -> Error {
        let Some((pool, key)) = place else { return Error::refused(message) };
        let spec = self.pools.iter().find(|it| it.name == pool);
        let own_key = if key == "types" { "type" } else { key };
        let found = match spec {
            Some(spec) => self.file.find(Some(("pool", spec.position)), key, None),
            None => self.file.find(None, CONTROLLER_POOL, Some(own_key)),
        };
        self.file.error(found.span, message)
    }
}

fn binary_fault(pool: &PoolSpec) -> impl FnOnce(String) -> Fault {
    |message| Fault { place: Some((pool.name.clone(), "binary")), message }
}

impl Connection {
    /// The arguments are as for [`Stock::of`]. Only the first call takes time.
    pub(super) async fn stock(
        &self,
        artifacts: &str,
        will_leave: bool,
    ) -> Result<Arc<Stock>, Error> {
        let make = || async { Stock::of(&self.choices, artifacts, will_leave).await.map(Arc::new) };
        self.stock.get_or_try_init(make).await.cloned()
    }
}
