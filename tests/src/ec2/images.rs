//! The public images that every account sees, named as their publishers name them.

use serde_json::{Value, json};

/// The newest Ubuntu 24.04 for x86-64.
pub const UBUNTU: &str = "ami-0000000000000a002";
/// The same for Arm.
pub const UBUNTU_ARM: &str = "ami-0000000000000b001";
/// The newest Ubuntu 24.04 with NVIDIA's drivers, for x86-64.
pub const NVIDIA: &str = "ami-0000000000000c001";

const CANONICAL: &str = "099720109477";
const DEEP_LEARNING: &str = "898082745236";

/// In the form of moto's `MOTO_AMIS_PATH`.
pub(super) fn catalogue() -> String {
    let ubuntu = |cpu| format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{cpu}-server-");
    let nvidia = |cpu| format!("Deep Learning {cpu}Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ");
    let images = [
        ("ami-0000000000000a001", CANONICAL, "x86_64", ubuntu("amd64"), "2026-01-01"),
        (UBUNTU, CANONICAL, "x86_64", ubuntu("amd64"), "2026-03-01"),
        ("ami-0000000000000a003", CANONICAL, "x86_64", ubuntu("amd64"), "2026-02-01"),
        (UBUNTU_ARM, CANONICAL, "arm64", ubuntu("arm64"), "2026-03-01"),
        (NVIDIA, DEEP_LEARNING, "x86_64", nvidia(""), "2026-03-01"),
        ("ami-0000000000000d001", DEEP_LEARNING, "arm64", nvidia("ARM64 "), "2026-03-01"),
    ];
    let describe = |(id, owner, architecture, name, day): (_, _, _, String, &str)| {
        json!({
            "ami_id": id,
            "owner_id": owner,
            "name": name + &day.replace('-', ""),
            "architecture": architecture,
            "creation_date": format!("{day}T00:00:00.000Z"),
            "public": true,
            "virtualization_type": "hvm",
            "root_device_type": "ebs",
        })
    };
    Value::from_iter(images.map(describe)).to_string()
}
