//! Reading the EC2 pools of a cluster file, and its `[controller]`.

use std::{collections::BTreeMap, ops::Range, path::Path, time::Duration};

use bytesize::ByteSize;
use neap_controller::Pool;
use neap_protocol::layout::is_hash;
use neap_types::{Money, Resources};
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;

use super::{
    spec::{
        Binary, CONTROLLER_POOL, ControllerSpec, Market, PoolSpec, Preparation, Site, TypeSpec,
    },
    text_or::TextOr,
    user_data,
};
use crate::{cluster_file::LengthOfTime, error::Error, port::DEFAULT_PORT, toml_file::TomlFile};

/// The keys that no local pool has.
pub(crate) const OWN_KEYS: [&str; 15] = [
    "market",
    "region",
    "endpoint",
    "image",
    "subnets",
    "security_groups",
    "public_address",
    "instance_profile",
    "key_pair",
    "disk",
    "tags",
    "setup",
    "env",
    "binary",
    "user_data",
];
/// A controller's type by the architecture of its program.
pub(super) const CONTROLLER_TYPES: [(&str, &str); 2] =
    [("x86_64", "t3.small"), ("aarch64", "t4g.small")];
/// Rounded up, as an estimate for either of those.
const CONTROLLER_PRICE: Money = Money::from_nanos(30_000_000);
const CONTROLLER_IDLE: Duration = Duration::from_secs(600);
/// EBS's largest volume.
const DISK_GIB_MAX: u64 = 65_536;

#[derive(Deserialize)]
struct FileKeys {
    #[serde(default)]
    pool: Vec<Spanned<PoolKeys>>,
    controller: Option<Spanned<ControllerKeys>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[pool]] table")]
#[allow(dead_code, reason = "the keys of every pool are read elsewhere, and suggested from here")]
struct PoolKeys {
    name: Option<IgnoredAny>,
    provider: Option<IgnoredAny>,
    min: Option<IgnoredAny>,
    max: Option<IgnoredAny>,
    idle: Option<IgnoredAny>,
    max_price_per_hour: Option<IgnoredAny>,
    types: Vec<Spanned<TextOr<TypeKeys>>>,
    market: Option<Spanned<String>>,
    region: Option<String>,
    endpoint: Option<String>,
    image: Option<String>,
    subnets: Option<Texts>,
    security_groups: Option<Texts>,
    public_address: Option<bool>,
    instance_profile: Option<String>,
    key_pair: Option<String>,
    disk: Option<Spanned<String>>,
    tags: BTreeMap<String, String>,
    setup: Option<Spanned<Texts>>,
    env: Option<Spanned<BTreeMap<String, String>>>,
    binary: Option<Spanned<TextOr<UrlKeys>>>,
    user_data: Option<Spanned<String>>,
}

type Texts = TextOr<Vec<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"c7i.large\", price = 0.09 }")]
struct TypeKeys {
    name: String,
    price: Option<Money>,
    #[serde(default)]
    resources: Resources,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a path, or a table of url, sha256 and architecture")]
struct UrlKeys {
    url: String,
    sha256: String,
    architecture: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [controller] table")]
struct ControllerKeys {
    pool: Option<Spanned<String>>,
    #[serde(rename = "type")]
    machine_type: Option<Spanned<String>>,
    price: Option<Money>,
    idle: Option<LengthOfTime>,
    instance_profile: Option<String>,
    image: Option<String>,
    port: Option<std::num::NonZeroU16>,
}

/// `pools` and `is_ec2` have an entry for each of the file's pools. Paths start at `base`.
pub(super) fn read(
    file: &TomlFile,
    base: &Path,
    pools: &[Pool],
    is_ec2: &[bool],
) -> Result<(Vec<PoolSpec>, Option<ControllerSpec>), Error> {
    let keys: FileKeys = file.parse_keeping(|position, _| is_ec2.get(position) == Some(&true))?;
    let tables = keys.pool.into_iter().enumerate().filter(|(position, _)| is_ec2[*position]);
    let specs = tables.map(|(position, keys)| pool(file, base, &pools[position], position, keys));
    let specs = specs.collect::<Result<Vec<_>, _>>()?;
    let controller = keys.controller.map(|keys| controller(file, pools, &specs, keys));
    Ok((specs, controller.transpose()?))
}

fn pool(
    file: &TomlFile,
    base: &Path,
    pool: &Pool,
    position: usize,
    keys: Spanned<PoolKeys>,
) -> Result<PoolSpec, Error> {
    let (table, keys) = (keys.span(), keys.into_inner());
    if let Some(text) = &keys.user_data
        && (keys.setup.is_some() || keys.env.is_some() || keys.binary.is_some())
    {
        let message = "`user_data` replaces Neap's boot script, so `setup`, `env` and `binary` \
            would do nothing: remove it, or them";
        return Err(file.error(text.span(), message));
    }
    let market = market(file, keys.market.as_ref())?;
    Ok(PoolSpec {
        name: pool.name.clone(),
        position,
        site: Site { region: keys.region, endpoint: keys.endpoint },
        types: types(file, table, keys.types, market)?,
        market,
        image: keys.image,
        subnets: keys.subnets.map(texts).unwrap_or_default(),
        security_groups: keys.security_groups.map(texts).unwrap_or_default(),
        public_address: keys.public_address,
        instance_profile: keys.instance_profile,
        key_pair: keys.key_pair,
        disk_gib: keys.disk.map(|disk| disk_gib(file, &disk)).transpose()?,
        tags: keys.tags,
        preparation: preparation(file, keys.setup, keys.env)?,
        binary: keys.binary.map(|keys| binary(file, base, keys)).transpose()?,
        user_data: keys.user_data.map(Spanned::into_inner),
        serves: None,
    })
}

fn texts(keys: Texts) -> Vec<String> {
    match keys {
        TextOr::Text(text) => vec![text],
        TextOr::Other(texts) => texts,
    }
}

fn market(file: &TomlFile, typed: Option<&Spanned<String>>) -> Result<Market, Error> {
    let Some(typed) = typed else { return Ok(Market::Spot) };
    match typed.get_ref().as_str() {
        "spot" => Ok(Market::Spot),
        "on-demand" => Ok(Market::OnDemand),
        "spot-with-fallback" => Ok(Market::SpotWithFallback),
        other => {
            let remedy = "give \"spot\", \"on-demand\" or \"spot-with-fallback\"";
            Err(file.error(typed.span(), format!("{other:?} is not a market: {remedy}")))
        }
    }
}

fn types(
    file: &TomlFile,
    table: Range<usize>,
    entries: Vec<Spanned<TextOr<TypeKeys>>>,
    market: Market,
) -> Result<Vec<TypeSpec>, Error> {
    if entries.is_empty() {
        return Err(file.error(table, "an EC2 pool needs `types`, as in types = [\"c7i.large\"]"));
    }
    let mut types = Vec::<TypeSpec>::new();
    for entry in entries {
        let span = entry.span();
        let TypeKeys { name, price, resources } = match entry.into_inner() {
            TextOr::Text(name) => TypeKeys { name, price: None, resources: Resources::default() },
            TextOr::Other(keys) => keys,
        };
        if types.iter().any(|other| other.name == name) {
            return Err(file.error(span, format!("the type name `{name}` is repeated")));
        }
        if market != Market::Spot && price.is_none() {
            let message = format!(
                "`{name}` needs a price to be bought on demand, since EC2's API tells only spot \
                 prices: write {{ name = {name:?}, price = PER_HOUR }}"
            );
            return Err(file.error(span, message));
        }
        types.push(TypeSpec { name, price, resources });
    }
    Ok(types)
}

fn disk_gib(file: &TomlFile, typed: &Spanned<String>) -> Result<u32, Error> {
    let gib = typed.get_ref().parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::gb(1));
    let gib = gib.map(|size| size.as_u64().div_ceil(1 << 30)).filter(|gib| *gib <= DISK_GIB_MAX);
    let message = "this is not a disk's size: give 1 GiB to 64 TiB, as in \"200GiB\"";
    gib.map(|gib| gib as u32).ok_or_else(|| file.error(typed.span(), message))
}

fn preparation(
    file: &TomlFile,
    setup: Option<Spanned<Texts>>,
    env: Option<Spanned<BTreeMap<String, String>>>,
) -> Result<Preparation, Error> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    if let Some(env) = &env
        && let Some(name) = env.get_ref().keys().find(|name| !is_name(name))
    {
        let message = format!("{name:?} cannot name a variable: use letters, digits and `_`");
        return Err(file.error(env.span(), message));
    }
    let span = setup.as_ref().map(Spanned::span).or(env.as_ref().map(Spanned::span));
    let preparation = Preparation {
        setup: setup.map(|it| texts(it.into_inner()).join("\n")).unwrap_or_default(),
        env: env.map(Spanned::into_inner).unwrap_or_default(),
    };
    user_data::check(&preparation).map_err(|why| file.error(span.unwrap_or_default(), why))?;
    Ok(preparation)
}

fn binary(file: &TomlFile, base: &Path, keys: Spanned<TextOr<UrlKeys>>) -> Result<Binary, Error> {
    let span = keys.span();
    let message = match keys.into_inner() {
        TextOr::Text(path) if !path.contains("://") => return Ok(Binary::File(base.join(path))),
        TextOr::Text(_) => "write a URL as { url = \"…\", sha256 = \"…\", architecture = \"…\" }",
        TextOr::Other(UrlKeys { url, sha256, architecture }) => {
            let architecture = architecture.replace("arm64", "aarch64");
            if !["https://", "http://"].iter().any(|scheme| url.starts_with(scheme)) {
                "`url` must start with https:// or http://"
            } else if !is_hash(&sha256) {
                "`sha256` must have 64 hex digits, as `sha256sum` prints them"
            } else if !["x86_64", "aarch64"].contains(&&*architecture) {
                "`architecture` must be \"x86_64\" or \"aarch64\""
            } else {
                return Ok(Binary::Url { url, sha256: sha256.to_ascii_lowercase(), architecture });
            }
        }
    };
    Err(file.error(span, message))
}

fn controller(
    file: &TomlFile,
    pools: &[Pool],
    specs: &[PoolSpec],
    keys: Spanned<ControllerKeys>,
) -> Result<ControllerSpec, Error> {
    let (table, keys) = (keys.span(), keys.into_inner());
    if pools.iter().any(|pool| pool.name.as_str() == CONTROLLER_POOL) {
        let message =
            format!("its machine is listed in the pool `{CONTROLLER_POOL}`: rename yours");
        return Err(file.error(table, message));
    }
    let is_meant =
        |it: &&PoolSpec| keys.pool.as_ref().is_none_or(|name| name.get_ref() == it.name.as_str());
    let Some(model) = specs.iter().find(is_meant) else {
        let span = keys.pool.as_ref().map_or(table, Spanned::span);
        return Err(file.error(span, "[controller] needs a `pool` that has provider = \"ec2\""));
    };
    let (mut price, mut types) = (keys.price.unwrap_or(CONTROLLER_PRICE), Vec::new());
    if let Some(typed) = &keys.machine_type {
        let name = typed.get_ref().clone();
        let pools_price = model.types.iter().find(|it| it.name == name).and_then(|it| it.price);
        let usual = CONTROLLER_TYPES.iter().any(|it| it.1 == name).then_some(CONTROLLER_PRICE);
        price = keys.price.or(pools_price).or(usual).ok_or_else(|| {
            let message = format!("`{name}` needs a price, for budgets: add price = PER_HOUR");
            file.error(typed.span(), message)
        })?;
        types.push(TypeSpec { name, price: Some(price), resources: Resources::default() });
    }
    let pool = PoolSpec {
        name: CONTROLLER_POOL.into(),
        types,
        market: Market::OnDemand,
        image: keys.image,
        instance_profile: keys.instance_profile.or(model.instance_profile.clone()),
        disk_gib: None,
        preparation: Preparation::default(),
        user_data: None,
        ..model.clone()
    };
    let idle = keys.idle.map_or(CONTROLLER_IDLE, |idle| idle.0);
    Ok(ControllerSpec { pool, price, idle, port: keys.port.map_or(DEFAULT_PORT, Into::into) })
}
