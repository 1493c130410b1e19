//! What EC2 says of instance types. The main type is [`Hardware`].

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::{
    operation::{
        describe_instance_type_offerings::DescribeInstanceTypeOfferingsOutput,
        describe_instance_types::DescribeInstanceTypesOutput,
    },
    types::{InstanceType, InstanceTypeInfo, LocationType},
};
use neap_types::{Resources, closest};

use crate::{
    Architecture, Ec2Type,
    api::{Api, filter},
    error::Problem,
    failure::Failure,
};

/// The most that one `DescribeInstanceTypes` takes.
pub(crate) const TYPES_MAX: usize = 100;
/// The firmware and the kernel keep this much of a type's nominal memory.
const UNSEEN_MEMORY_PER_MILLE: u64 = 75;
/// For the system's services and the worker.
const SYSTEM_MEMORY_MIB: u64 = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hardware {
    pub(crate) name: String,
    pub(crate) architecture: Architecture,
    pub(crate) vcpus: u32,
    pub(crate) gpu_maker: Option<String>,
    /// What tasks may use.
    pub(crate) resources: Resources,
    pub(crate) zones: BTreeSet<String>,
}

/// Describes the types, in their order.
pub(crate) async fn describe(api: &Api, types: &[Ec2Type]) -> Result<Vec<Hardware>, Problem> {
    let blame = |failure: Failure| failure.blame("types", "check each type's name");
    let mut zones = zones_of(api, types).await.map_err(blame)?;
    if let Some(missing) = types.iter().find(|it| !zones.contains_key(&it.name)) {
        return Err(not_sold(&missing.name, &api.region));
    }
    let names = types.iter().map(|it| InstanceType::from(&*it.name)).collect();
    let call = api.client.describe_instance_types().set_instance_types(Some(names));
    let pages = api.read_pages(
        "DescribeInstanceTypes",
        |token| call.clone().set_next_token(token).send(),
        DescribeInstanceTypesOutput::next_token,
    );
    let pages = pages.await.map_err(blame)?;
    let hardware = types.iter().map(|declared| {
        let mut infos = pages.iter().flat_map(|page| page.instance_types());
        let info =
            infos.find(|it| it.instance_type().is_some_and(|it| it.as_str() == declared.name));
        let info = info.ok_or_else(|| not_sold(&declared.name, &api.region))?;
        Hardware::of(declared, info, zones.remove(&declared.name).unwrap_or_default())
    });
    hardware.collect()
}

async fn zones_of(
    api: &Api,
    types: &[Ec2Type],
) -> Result<BTreeMap<String, BTreeSet<String>>, Failure> {
    let call = (api.client.describe_instance_type_offerings())
        .location_type(LocationType::AvailabilityZone)
        .filters(filter("instance-type", types.iter().map(|it| it.name.clone())));
    let pages = api.read_pages(
        "DescribeInstanceTypeOfferings",
        |token| call.clone().set_next_token(token).send(),
        DescribeInstanceTypeOfferingsOutput::next_token,
    );
    let mut zones = BTreeMap::<_, BTreeSet<_>>::new();
    for sold in pages.await?.iter().flat_map(|page| page.instance_type_offerings()) {
        if let Some((name, zone)) = sold.instance_type().zip(sold.location()) {
            zones.entry(name.as_str().to_owned()).or_default().insert(zone.to_owned());
        }
    }
    Ok(zones)
}

fn not_sold(name: &str, region: &str) -> Problem {
    let listing =
        format!("`aws ec2 describe-instance-type-offerings --region {region}` lists them");
    let remedy = match closest(name, InstanceType::values().iter().copied()) {
        Some(meant) if meant != name => format!("did you mean `{meant}`?"),
        _ => format!("choose a type that the region has: {listing}"),
    };
    Problem::new("types", format!("{region} has no instance type `{name}`"), remedy)
}

impl Hardware {
    fn of(
        declared: &Ec2Type,
        info: &InstanceTypeInfo,
        zones: BTreeSet<String>,
    ) -> Result<Self, Problem> {
        let name = declared.name.clone();
        let supported = info.processor_info().map_or(&[][..], |it| it.supported_architectures());
        let architecture = supported.iter().find_map(|it| Architecture::from_ec2_name(it.as_str()));
        let Some(architecture) = architecture else {
            let cause = format!("`{name}` runs neither x86_64 nor arm64 Linux");
            return Err(Problem::new("types", cause, "choose another type"));
        };
        let vcpus =
            info.v_cpu_info().and_then(|it| it.default_v_cpus()).unwrap_or(0).unsigned_abs();
        let mib = info.memory_info().and_then(|it| it.size_in_mib()).unwrap_or(0).unsigned_abs();
        let gpus = info.gpu_info().map_or(&[][..], |it| it.gpus());
        let gpu_count: u32 = gpus.iter().filter_map(|it| it.count()).map(i32::unsigned_abs).sum();
        let gpu_maker = gpus.first().filter(|_| gpu_count > 0);
        let gpu_maker = gpu_maker.map(|it| it.manufacturer().unwrap_or("unknown").to_owned());

        let usable = (mib - mib * UNSEEN_MEMORY_PER_MILLE / 1000).saturating_sub(SYSTEM_MEMORY_MIB);
        let mut resources = Resources::cpus(vcpus)
            .with("memory", usable << 20)
            .with("gpu", u64::from(gpu_count) * 1000);
        for (resource, amount) in declared.resources.iter() {
            resources = resources.with(resource, amount);
        }
        Ok(Self { name, architecture, vcpus, gpu_maker, resources, zones })
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{GpuDeviceInfo, GpuInfo, MemoryInfo, ProcessorInfo, VCpuInfo};

    use super::*;

    fn g5_xlarge(declared: Resources) -> Hardware {
        let processor = ProcessorInfo::builder()
            .supported_architectures("i386".into())
            .supported_architectures("x86_64".into());
        let gpu = GpuDeviceInfo::builder().count(1).manufacturer("NVIDIA").build();
        let info = InstanceTypeInfo::builder()
            .processor_info(processor.build())
            .v_cpu_info(VCpuInfo::builder().default_v_cpus(4).build())
            .memory_info(MemoryInfo::builder().size_in_mib(16 * 1024).build())
            .gpu_info(GpuInfo::builder().gpus(gpu).build());
        let declared = Ec2Type::new("g5.xlarge").resources(declared);
        Hardware::of(&declared, &info.build(), BTreeSet::new()).unwrap()
    }

    #[test]
    fn tasks_get_all_but_the_systems_share() {
        let hardware = g5_xlarge(Resources::default());
        assert_eq!(hardware.resources, "cpu=4,memory=14900MiB,gpu=1".parse().unwrap());
        assert_eq!(hardware.architecture, Architecture::X86_64);
    }

    #[test]
    fn a_declared_amount_replaces_only_itself() {
        let hardware = g5_xlarge("cpu=3,licence=2".parse().unwrap());
        assert_eq!(hardware.resources, "cpu=3,memory=14900MiB,gpu=1,licence=2".parse().unwrap());
    }

    #[test]
    fn a_misspelt_type_gets_a_suggestion() {
        assert_eq!(not_sold("c7i.larg", "eu-west-1").remedy, "did you mean `c7i.large`?");
        assert!(not_sold("c7i.large", "eu-west-1").remedy.contains("--region eu-west-1"));
    }
}
