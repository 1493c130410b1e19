//! The arguments of a `RunInstances` call, and the setting to blame when EC2 refuses them.

use aws_sdk_ec2::{
    operation::run_instances::builders::RunInstancesFluentBuilder,
    types::{
        BlockDeviceMapping, EbsBlockDevice, HttpTokensState, IamInstanceProfileSpecification,
        InstanceInterruptionBehavior, InstanceMarketOptionsRequest, InstanceMetadataEndpointState,
        InstanceMetadataOptionsRequest, InstanceNetworkInterfaceSpecification, MarketType,
        ResourceType, ShutdownBehavior, SpotInstanceType, SpotMarketOptions, TagSpecification,
        VolumeType, builders::EbsBlockDeviceBuilder,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use neap_cloud::Market;
use neap_types::{ClusterName, RequestId};

use crate::{
    boot,
    catalogue::{Catalogue, Item},
    error::Problem,
    failure::Failure,
    image::Image,
    tags,
};

/// A call for one machine. Any process with the same settings builds the same one.
pub(crate) fn build(
    cluster: &ClusterName,
    request: &RequestId,
    catalogue: &Catalogue,
    item: &Item,
    user_data: &str,
) -> Result<RunInstancesFluentBuilder, String> {
    boot::check_size(user_data)?;
    let (pool, offering) = (&catalogue.pool, &item.offering);
    let tags = tags::of_launch(cluster, request, &offering.id, pool)?;
    let tagging =
        |kind| TagSpecification::builder().resource_type(kind).set_tags(Some(tags.clone())).build();
    let metadata = InstanceMetadataOptionsRequest::builder()
        .http_endpoint(InstanceMetadataEndpointState::Enabled)
        .http_tokens(HttpTokensState::Required);
    let token = tags::token(cluster, request, &offering.id);
    // Requests spread over a zone's subnets, so that a full one does not close the zone for good.
    let subnet = &item.subnets[token.bytes().map(usize::from).sum::<usize>() % item.subnets.len()];
    let groups = catalogue.security_groups.iter().map(|it| it.id.clone()).collect::<Vec<_>>();
    let groups = Some(groups).filter(|it| !it.is_empty());

    let call = (catalogue.api.client.run_instances().client_token(token))
        .min_count(1)
        .max_count(1)
        .instance_type(offering.machine_type.as_str().into())
        .image_id(&item.image.id)
        .set_block_device_mappings(Some(volumes(&item.image)))
        .set_instance_market_options((offering.market == Market::Spot).then(one_time_spot))
        .instance_initiated_shutdown_behavior(ShutdownBehavior::Terminate)
        .metadata_options(metadata.build())
        .set_iam_instance_profile(pool.instance_profile.as_deref().map(profile))
        .set_key_name(pool.key_pair.clone())
        .set_user_data((!user_data.is_empty()).then(|| STANDARD.encode(user_data)))
        .tag_specifications(tagging(ResourceType::Instance))
        .tag_specifications(tagging(ResourceType::Volume));
    Ok(match pool.public_address {
        None => call.subnet_id(subnet).set_security_group_ids(groups),
        // Only an interface can ask for an address, and it must then name the subnet itself.
        Some(is_wanted) => call.network_interfaces(
            (InstanceNetworkInterfaceSpecification::builder().device_index(0))
                .subnet_id(subnet)
                .set_groups(groups)
                .associate_public_ip_address(is_wanted)
                .delete_on_termination(true)
                .build(),
        ),
    })
}

/// A persistent request would launch a machine again after it was terminated.
fn one_time_spot() -> InstanceMarketOptionsRequest {
    let spot = SpotMarketOptions::builder()
        .spot_instance_type(SpotInstanceType::OneTime)
        .instance_interruption_behavior(InstanceInterruptionBehavior::Terminate);
    let options = InstanceMarketOptionsRequest::builder().market_type(MarketType::Spot);
    options.spot_options(spot.build()).build()
}

fn volumes(image: &Image) -> Vec<BlockDeviceMapping> {
    let mapping = |device: &str, ebs: EbsBlockDeviceBuilder| {
        let ebs = ebs.delete_on_termination(true).build();
        BlockDeviceMapping::builder().device_name(device).ebs(ebs).build()
    };
    let root = EbsBlockDevice::builder().volume_type(VolumeType::Gp3);
    let root = mapping(&image.root_device, root.volume_size(image.root_gib.cast_signed()));
    let others = (image.lasting_volumes.iter())
        .map(|(device, gib)| mapping(device, EbsBlockDevice::builder().set_volume_size(*gib)));
    [root].into_iter().chain(others).collect()
}

fn profile(name_or_arn: &str) -> IamInstanceProfileSpecification {
    let profile = IamInstanceProfileSpecification::builder();
    if name_or_arn.starts_with("arn:") {
        profile.arn(name_or_arn).build()
    } else {
        profile.name(name_or_arn).build()
    }
}

pub(crate) fn blame(failure: &Failure) -> Problem {
    let text = failure.text.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    if mentions(&["instanceprofile", "instance profile"]) {
        let remedy = "name a profile, not a role: `aws iam list-instance-profiles` lists them";
        failure.blame("instance_profile", remedy)
    } else if mentions(&["invalidkeypair"]) {
        failure.blame("key_pair", "`aws ec2 describe-key-pairs` lists those to choose from")
    } else if mentions(&["invalidami", "architecture"]) {
        failure.blame("image", "choose another image, or leave `image` out")
    } else if mentions(&["invalidsubnet"]) {
        failure.blame("subnets", "name subnets that exist")
    } else if mentions(&["invalidgroup", "securitygroup"]) {
        failure.blame("security_groups", "name up to five groups of the subnets' VPC")
    } else if mentions(&["blockdevice"]) {
        failure.blame("disk", "give a size that holds the image")
    } else {
        failure.blame("types", "change the pool as EC2's message says")
    }
}
