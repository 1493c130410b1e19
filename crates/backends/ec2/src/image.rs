//! Chooses what each type boots from. The main type is [`Image`].

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::{
    operation::describe_images::DescribeImagesOutput,
    types::{self, DeviceType, ImageState},
};
use futures::future::try_join_all;

use crate::{
    Architecture, Ec2Pool,
    api::{Api, filter},
    error::Problem,
    hardware::Hardware,
};

/// Room for a job's packages, models and scratch files.
const SPARE_GIB: u32 = 32;
/// The size of most Linux images, for one that does not tell its own.
const USUAL_GIB: u32 = 8;
const CANONICAL: &str = "099720109477";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) root_device: String,
    /// The size that the pool's machines get.
    pub(crate) root_gib: u32,
    /// The image's other volumes that would outlive the machine, with their sizes.
    pub(crate) lasting_volumes: Vec<(String, Option<i32>)>,
}

/// What decides a type's default image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    architecture: Architecture,
    has_gpu: bool,
}

/// An image for each type, in their order.
pub(crate) async fn choose(
    api: &Api,
    pool: &Ec2Pool,
    hardware: &[Hardware],
) -> Result<Vec<Image>, Problem> {
    if let Some(id) = &pool.image {
        let image = by_id(api, id).await?;
        hardware.iter().try_for_each(|it| check_architecture(&image, it))?;
        return Ok(vec![Image::of(&image, pool.disk_gib)?; hardware.len()]);
    }
    let needs = hardware.iter().map(Need::of).collect::<Result<Vec<_>, _>>()?;
    let distinct: BTreeSet<_> = needs.iter().copied().collect();
    let searches: Vec<_> = distinct.iter().map(|&need| newest_default(api, need)).collect();
    let found: BTreeMap<_, _> = distinct.iter().zip(try_join_all(searches).await?).collect();
    needs.iter().map(|need| Image::of(&found[need], pool.disk_gib)).collect()
}

async fn by_id(api: &Api, id: &str) -> Result<types::Image, Problem> {
    let region = &api.region;
    let remedy = format!(
        "give the id of an image in {region} (each region has its own), or leave `image` out"
    );
    let call = api.client.describe_images().image_ids(id);
    let reply = api.read("DescribeImages", || call.clone().send()).await;
    let images = match reply {
        Ok(reply) => reply.images.unwrap_or_default(),
        Err(failure) if failure.code.starts_with("InvalidAMIID") => Vec::new(),
        Err(failure) => return Err(failure.blame("image", remedy)),
    };
    let Some(image) = images.into_iter().find(|it| it.image_id() == Some(id)) else {
        let cause = format!("{region} has no image `{id}` that this account can see");
        return Err(Problem::new("image", cause, remedy));
    };
    match image.state() {
        None | Some(ImageState::Available) => Ok(image),
        Some(state) => {
            let cause = format!("the image `{id}` is {state}");
            Err(Problem::new("image", cause, "wait until it is available, or choose another"))
        }
    }
}

fn check_architecture(image: &types::Image, hardware: &Hardware) -> Result<(), Problem> {
    let (id, wanted) = (image.image_id().unwrap_or_default(), hardware.architecture.ec2_name());
    match image.architecture().map(|it| it.as_str()) {
        Some(built_for) if built_for != wanted => Err(Problem::new(
            "image",
            format!(
                "the image `{id}` has the architecture {built_for}, and `{}` is {wanted}",
                hardware.name
            ),
            format!("give an image for {wanted}, or leave `image` out, or drop that type"),
        )),
        _ => Ok(()),
    }
}

async fn newest_default(api: &Api, need: Need) -> Result<types::Image, Problem> {
    let remedy = "set `image` to the id of a Linux image with cloud-init";
    let patterns = need.name_patterns();
    for pattern in &patterns {
        // Anyone can publish an image of any name, so only the owner can be trusted.
        let call = (api.client.describe_images().owners("amazon").owners(CANONICAL))
            .filters(filter("name", [pattern]))
            .filters(filter("architecture", [need.architecture.ec2_name()]))
            .filters(filter("state", ["available"]));
        let pages = api.read_pages(
            "DescribeImages",
            |token| call.clone().set_next_token(token).send(),
            DescribeImagesOutput::next_token,
        );
        let pages = pages.await.map_err(|failure| failure.blame("image", remedy))?;
        let images = pages.into_iter().flat_map(|page| page.images.unwrap_or_default());
        if let Some(newest) = images.max_by_key(|it| (it.creation_date.clone(), it.name.clone())) {
            return Ok(newest);
        }
    }
    let cause = format!("{} has no default image: none is named `{}`", api.region, patterns[0]);
    Err(Problem::new("image", cause, remedy))
}

impl Need {
    fn of(hardware: &Hardware) -> Result<Self, Problem> {
        match &hardware.gpu_maker {
            Some(maker) if !maker.eq_ignore_ascii_case("nvidia") => Err(Problem::new(
                "image",
                format!("no default image has drivers for the {maker} GPUs of `{}`", hardware.name),
                "set `image` to one that has them",
            )),
            maker => Ok(Self { architecture: hardware.architecture, has_gpu: maker.is_some() }),
        }
    }

    /// Ubuntu comes first, since a program built on a recent Linux needs its newer C library. Amazon
    /// Linux is for partitions in which Canonical has another account.
    fn name_patterns(self) -> [String; 2] {
        let (deep_learning, debian) = match self.architecture {
            Architecture::X86_64 => ("Deep Learning", "amd64"),
            Architecture::Aarch64 => ("Deep Learning ARM64", "arm64"),
        };
        if self.has_gpu {
            return ["Ubuntu 24.04", "Amazon Linux 2023"].map(|system| {
                format!("{deep_learning} Base OSS Nvidia Driver GPU AMI ({system})*")
            });
        }
        [
            format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{debian}-server-*"),
            format!("al2023-ami-2023.*-{}", self.architecture.ec2_name()),
        ]
    }
}

impl Image {
    fn of(image: &types::Image, disk_gib: Option<u32>) -> Result<Self, Problem> {
        let id = image.image_id().unwrap_or_default().to_owned();
        let is_on_ebs = image.root_device_type() != Some(&DeviceType::InstanceStore);
        let Some(root_device) = image.root_device_name().filter(|_| is_on_ebs) else {
            let cause = format!("the image `{id}` has no root volume on EBS");
            return Err(Problem::new("image", cause, "choose one that has"));
        };
        let volumes = image.block_device_mappings().iter();
        let (root, others): (Vec<_>, Vec<_>) = volumes
            .filter_map(|it| it.device_name().zip(it.ebs()))
            .partition(|&(device, _)| device == root_device);
        let own_gib = root.first().and_then(|(_, ebs)| ebs.volume_size()).map(i32::unsigned_abs);
        let root_gib = disk_gib.unwrap_or(own_gib.unwrap_or(USUAL_GIB) + SPARE_GIB);
        if let Some(least) = own_gib.filter(|&least| root_gib < least) {
            let cause = format!("{root_gib} GiB cannot hold the image `{id}`");
            return Err(Problem::new("disk", cause, format!("give at least {least} GiB")));
        }
        let lasting = others.iter().filter(|(_, ebs)| ebs.delete_on_termination() == Some(false));
        Ok(Self {
            id,
            name: image.name().unwrap_or("no name").to_owned(),
            root_device: root_device.to_owned(),
            root_gib,
            lasting_volumes: lasting.map(|&(it, ebs)| (it.to_owned(), ebs.volume_size())).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{BlockDeviceMapping, EbsBlockDevice};

    use super::*;

    fn image_with_a_data_volume() -> types::Image {
        let volume = |device: &str, gib| {
            let ebs = EbsBlockDevice::builder().volume_size(gib).delete_on_termination(false);
            BlockDeviceMapping::builder().device_name(device).ebs(ebs.build()).build()
        };
        (types::Image::builder().image_id("ami-1").root_device_name("/dev/xvda"))
            .block_device_mappings(volume("/dev/sdf", 500))
            .block_device_mappings(volume("/dev/xvda", 75))
            .build()
    }

    #[test]
    fn the_disk_is_sized_from_the_images_root_volume() {
        let image = image_with_a_data_volume();
        assert_eq!(Image::of(&image, None).unwrap().root_gib, 107);
        assert_eq!(Image::of(&image, Some(75)).unwrap().root_gib, 75);
        assert_eq!(Image::of(&image, Some(74)).unwrap_err().remedy, "give at least 75 GiB");
    }

    #[test]
    fn a_volume_that_would_outlive_its_machine_is_found() {
        let image = Image::of(&image_with_a_data_volume(), None).unwrap();
        assert_eq!(image.lasting_volumes, [("/dev/sdf".to_owned(), Some(500))]);
    }
}
