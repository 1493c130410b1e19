//! What a user says of a group of machines. The main type is [`Ec2Pool`].

use std::{collections::BTreeMap, fmt, sync::Arc};

use neap_types::{Money, PoolName, Resources};

use crate::{Boot, boot::FixedUserData};

/// Machines that share a region, a network and a way to boot. Only the types have no default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ec2Pool {
    pub(crate) name: PoolName,
    pub(crate) access: Access,
    pub(crate) types: Vec<Ec2Type>,
    pub(crate) market: Ec2Market,
    pub(crate) image: Option<String>,
    pub(crate) subnets: Vec<String>,
    pub(crate) security_groups: Vec<String>,
    pub(crate) public_address: Option<bool>,
    pub(crate) instance_profile: Option<String>,
    pub(crate) key_pair: Option<String>,
    pub(crate) serves: Option<u16>,
    pub(crate) disk_gib: Option<u32>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) boot: Arc<dyn Boot>,
}

/// Where calls go, and who makes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access {
    pub(crate) region: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) key: Option<AccessKey>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AccessKey {
    pub(crate) id: String,
    pub(crate) secret: String,
}

impl fmt::Debug for AccessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessKey").finish_non_exhaustive()
    }
}

/// One instance type of a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Ec2Type {
    pub(crate) name: String,
    pub(crate) price: Option<Money>,
    pub(crate) resources: Resources,
}

/// How a pool's machines are bought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ec2Market {
    /// Spot machines only.
    #[default]
    Spot,
    /// On-demand machines only. Each type needs a [price](Ec2Type::price).
    OnDemand,
    /// Both are offered, so a fleet buys on demand when spot is sold out. Each type needs a
    /// [price](Ec2Type::price).
    SpotWithFallback,
}

impl Ec2Type {
    /// A type by EC2's name for it, such as `c7i.large`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), price: None, resources: Resources::default() }
    }

    /// The price of an hour on demand, which EC2's API does not tell.
    pub fn price(self, price: Money) -> Self {
        Self { price: Some(price), ..self }
    }

    /// What tasks may use. Each amount given replaces the API's size less the system's share.
    pub fn resources(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }
}

impl Ec2Pool {
    /// A spot pool with no types and no user data.
    pub fn new(name: impl Into<PoolName>) -> Self {
        Self {
            name: name.into(),
            access: Access::default(),
            types: Vec::new(),
            market: Ec2Market::default(),
            image: None,
            subnets: Vec::new(),
            security_groups: Vec::new(),
            public_address: None,
            instance_profile: None,
            key_pair: None,
            serves: None,
            disk_gib: None,
            tags: BTreeMap::new(),
            boot: Arc::new(FixedUserData(String::new())),
        }
    }

    /// The pool's name.
    pub fn name(&self) -> &PoolName {
        &self.name
    }

    /// The region (default: that of `AWS_REGION` or of the AWS profile).
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.access.region = Some(region.into());
        self
    }

    /// The URL of EC2's API (default: the region's own).
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.access.endpoint = Some(url.into());
        self
    }

    /// Credentials (default: the SDK's search of the environment, the profile and the machine's role).
    pub fn access_key(mut self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.access.key = Some(AccessKey { id: id.into(), secret: secret.into() });
        self
    }

    /// The types to choose among.
    pub fn types(self, types: impl IntoIterator<Item = Ec2Type>) -> Self {
        Self { types: types.into_iter().collect(), ..self }
    }

    /// How machines are bought (default: spot).
    pub fn market(self, market: Ec2Market) -> Self {
        Self { market, ..self }
    }

    /// The id of the image for every type (default: the newest Ubuntu 24.04 of each type's
    /// architecture, with NVIDIA's drivers for a type that has its GPUs).
    pub fn image(self, id: impl Into<String>) -> Self {
        Self { image: Some(id.into()), ..self }
    }

    /// The ids of the subnets, which decide the zones (default: those of the default VPC).
    pub fn subnets(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { subnets: ids.into_iter().map(Into::into).collect(), ..self }
    }

    /// Security groups, by id or by name (default: the VPC's default group).
    pub fn security_groups(self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { security_groups: groups.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether machines get a public address (default: as their subnet says).
    pub fn public_address(self, is_wanted: bool) -> Self {
        Self { public_address: Some(is_wanted), ..self }
    }

    /// The instance profile, by name or by ARN (default: none).
    pub fn instance_profile(self, profile: impl Into<String>) -> Self {
        Self { instance_profile: Some(profile.into()), ..self }
    }

    /// The name of a key pair for SSH (default: none).
    pub fn key_pair(self, name: impl Into<String>) -> Self {
        Self { key_pair: Some(name.into()), ..self }
    }

    /// A TCP port that others must reach on its machines. [`check`](crate::check) looks for a rule that
    /// lets them in.
    pub fn serves(self, port: u16) -> Self {
        Self { serves: Some(port), ..self }
    }

    /// The size of the root disk in GiB (default: the image's, and 32 more).
    pub fn disk_gib(self, gib: u32) -> Self {
        Self { disk_gib: Some(gib), ..self }
    }

    /// Adds a tag to every machine and its volumes.
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    /// The same user data for every machine, not yet in base64. It replaces [`Ec2Pool::boot`].
    pub fn user_data(self, text: impl Into<String>) -> Self {
        self.boot(Arc::new(FixedUserData(text.into())))
    }

    /// Makes the user data of each launch. It replaces [`Ec2Pool::user_data`].
    pub fn boot(self, boot: Arc<dyn Boot>) -> Self {
        Self { boot, ..self }
    }
}

impl Access {
    /// The endpoint that is set for EC2 alone, which goes before one for all services.
    pub(crate) fn own_endpoint(&self) -> Option<String> {
        let variable = std::env::var("AWS_ENDPOINT_URL_EC2").ok().filter(|it| !it.is_empty());
        self.endpoint.clone().or(variable)
    }
}
