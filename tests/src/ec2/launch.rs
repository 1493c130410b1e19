//! `RunInstances`, with client tokens, stock and quotas. The main type is [`Launch`].

use std::{
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    account::{Account, Instance, Record},
    faults::{Counts, Faults},
    host::Host,
    query::{Answer, Call, Refusal, require},
    xml::Element,
};

/// The one instance profile that an account has.
pub const INSTANCE_PROFILE: &str = "neap";

/// A launch that was granted, kept to answer its repeats.
#[derive(Debug)]
pub(super) struct Launch {
    call: Arc<Call>,
    reply: Element,
}

impl Account {
    pub(super) fn launch(&mut self, call: &Call, faults: &Faults, counts: &mut Counts) -> Answer {
        check_parameters(call)?;
        // moto would look for the profile in an IAM of its own.
        let for_moto = call.clone().without("IamInstanceProfile.");
        if call.is_dry_run() {
            return self.moto.ask(&for_moto);
        }
        let key = call.get("ClientToken").map(|token| (token.to_owned(), place(call).to_owned()));
        if let Some(earlier) = key.as_ref().and_then(|key| self.launches.get(key)) {
            counts.repeats += 1;
            return self.repeat(earlier, call, faults);
        }
        let vcpus = self.vcpus(call)?;
        let count = self.grant(call, vcpus, faults, counts)?;
        // moto launches the minimum.
        let reply = self.moto.ask(&for_moto.with("MinCount", count).with("MaxCount", count))?;
        let launch = Launch { call: Arc::new(call.clone()), reply };
        for item in launch.reply.items("instancesSet") {
            self.add(item.text("instanceId"), &launch.call, vcpus);
        }
        let reply = self.reply(&launch);
        self.launches.extend(key.map(|key| (key, launch)));
        Ok(reply)
    }

    fn repeat(&self, earlier: &Launch, call: &Call, faults: &Faults) -> Answer {
        let differs = "Arguments on this idempotent request are inconsistent with arguments used in \
            previous request(s).";
        require(*earlier.call == *call, "IdempotentParameterMismatch", differs)?;
        let has_ended = |it: &Instance| Arc::ptr_eq(&it.launch, &earlier.call) && !it.is_alive;
        let is_refused = faults.refuses_repeats_of_ended && self.instances().any(has_ended);
        let ended = "The client token you have provided is associated with a terminated instance.";
        require(!is_refused, "IdempotentInstanceTerminated", ended)?;
        Ok(self.reply(earlier))
    }

    fn reply(&self, launch: &Launch) -> Element {
        let mut reply = launch.reply.clone();
        reply.items_mut("instancesSet").iter_mut().for_each(|it| self.amend(it, Duration::ZERO));
        reply
    }

    fn vcpus(&self, call: &Call) -> Result<usize, Refusal> {
        let name = call.get("InstanceType").unwrap_or_default();
        let types =
            self.moto.ask(&Call::new("DescribeInstanceTypes").with("InstanceType.1", name))?;
        Ok(types.text("instanceTypeSet/item/vCpuInfo/defaultVCpus").parse().unwrap_or(1))
    }

    /// As many as there is room for, between the call's minimum and its maximum.
    fn grant(
        &self,
        call: &Call,
        vcpus: usize,
        faults: &Faults,
        counts: &mut Counts,
    ) -> Result<usize, Refusal> {
        let (name, is_spot) = (call.get("InstanceType").unwrap_or_default(), call.is_for_spot());
        let (least, most) = (call.number("MinCount").unwrap_or(1), call.number("MaxCount"));
        let alive = || self.records.iter().filter(|it| it.instance.is_alive);

        let in_market = alive().filter(|it| it.instance.is_spot() == is_spot);
        let used = in_market.map(|it| it.vcpus).sum();
        let allowed = faults.vcpu_quota.map_or(usize::MAX, |it| it.saturating_sub(used) / vcpus);
        let code = if is_spot { "MaxSpotInstanceCountExceeded" } else { "VcpuLimitExceeded" };
        require(allowed >= least, code, "You have requested more than your limit allows.")?;

        let taken = alive().filter(|it| it.instance.machine_type() == name).count();
        let in_stock = match faults.stock.get(name) {
            _ if is_spot && faults.is_spot_sold_out => 0,
            Some(stock) => stock.saturating_sub(taken),
            None => usize::MAX,
        };
        counts.sold_out += usize::from(in_stock < least);
        let sold_out = format!("We currently do not have sufficient {name} capacity.");
        require(in_stock >= least, "InsufficientInstanceCapacity", &sold_out)?;
        Ok(most.unwrap_or(least).min(allowed).min(in_stock))
    }

    fn add(&mut self, id: &str, launch: &Arc<Call>, vcpus: usize) {
        // With an address each, the machines of all tests can listen on one port.
        let address = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let (id, launch) = (id.to_owned(), launch.clone());
        let instance = Instance { id, launch, address, is_alive: true, has_shut_down: false };
        let host = self.boot_env.as_ref().map(|env| Host::boot(&instance, env));
        let launched_at = Instant::now();
        self.records.push(Record { instance, vcpus, launched_at, ended_at: None, host });
    }
}

fn place(call: &Call) -> &str {
    let names = ["SubnetId", "NetworkInterface.1.SubnetId", "Placement.AvailabilityZone"];
    names.into_iter().find_map(|name| call.get(name)).unwrap_or_default()
}

/// The documented limits that moto does not check.
fn check_parameters(call: &Call) -> Result<(), Refusal> {
    let rule = |holds, message: &str| require(holds, "InvalidParameterValue", message);
    let token = call.get("ClientToken").unwrap_or_default();
    rule(token.is_ascii() && token.len() <= 64, "A client token has at most 64 ASCII characters")?;
    let (least, most) = (call.number("MinCount"), call.number("MaxCount"));
    rule(Some(1) <= least && least <= most, "MinCount must be from 1 to MaxCount")?;
    let user_data = STANDARD.decode(call.get("UserData").unwrap_or_default());
    rule(user_data.is_ok(), "Invalid BASE64 encoding of user data")?;
    rule(user_data.is_ok_and(|it| it.len() <= 16384), "User data is limited to 16384 bytes")?;
    let tags = call.tags("instance");
    rule(tags.len() <= 50, "A resource has at most 50 tags")?;
    for (key, value) in tags {
        let fits = key.chars().count() <= 128 && value.chars().count() <= 256;
        rule(fits && !key.starts_with("aws:"), &format!("The tag '{key}' is not valid"))?;
    }
    let profile = call.get("IamInstanceProfile.Name").or(call.get("IamInstanceProfile.Arn"));
    let profile = profile.unwrap_or(INSTANCE_PROFILE);
    let unknown = format!(
        "Value ({profile}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance \
         Profile name"
    );
    rule(profile.rsplit('/').next() == Some(INSTANCE_PROFILE), &unknown)
}
