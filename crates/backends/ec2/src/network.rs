//! Finds a pool's subnets and security groups.

use aws_sdk_ec2::operation::{
    describe_security_groups::DescribeSecurityGroupsOutput, describe_subnets::DescribeSubnetsOutput,
};
use aws_sdk_ec2::types::IpPermission;

use crate::{
    Ec2Pool,
    api::{Api, filter},
    error::Problem,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subnet {
    pub(crate) id: String,
    pub(crate) zone: String,
    pub(crate) vpc: String,
    pub(crate) gives_public_address: bool,
    pub(crate) free_addresses: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SecurityGroup {
    pub(crate) id: String,
    pub(crate) lets_traffic_out: bool,
    /// Who may reach the port that the pool serves.
    pub(crate) admits: Option<Admits>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Admits {
    Groups,
    Addresses,
}

/// One or more, all in one VPC, ordered by id.
pub(crate) async fn subnets(api: &Api, pool: &Ec2Pool) -> Result<Vec<Subnet>, Problem> {
    let region = &api.region;
    let remedy =
        format!("`aws ec2 describe-subnets --region {region}` lists the ids to choose from");
    let call = api.client.describe_subnets().filters(match &pool.subnets[..] {
        [] => filter("default-for-az", ["true"]),
        ids => filter("subnet-id", ids),
    });
    let pages = api.read_pages(
        "DescribeSubnets",
        |token| call.clone().set_next_token(token).send(),
        DescribeSubnetsOutput::next_token,
    );
    let pages = pages.await.map_err(|failure| failure.blame("subnets", &remedy))?;
    let found = pages.iter().flat_map(|page| page.subnets()).filter_map(|it| {
        Some(Subnet {
            id: it.subnet_id()?.to_owned(),
            zone: it.availability_zone()?.to_owned(),
            vpc: it.vpc_id()?.to_owned(),
            gives_public_address: it.map_public_ip_on_launch().unwrap_or(false),
            free_addresses: it.available_ip_address_count(),
        })
    });
    let mut found: Vec<_> = found.collect();
    found.sort();
    if let Some(id) = pool.subnets.iter().find(|&id| found.iter().all(|it| it.id != *id)) {
        return Err(Problem::new("subnets", format!("{region} has no subnet `{id}`"), remedy));
    }
    let Some(first) = found.first() else {
        let remedy =
            format!("set `subnets`, or run `aws ec2 create-default-vpc --region {region}`");
        return Err(Problem::new("subnets", format!("{region} has no default subnets"), remedy));
    };
    if let Some(other) = found.iter().find(|it| it.vpc != first.vpc) {
        let cause = format!("`{}` and `{}` are in different VPCs", first.id, other.id);
        return Err(Problem::new("subnets", cause, "give each VPC a pool of its own"));
    }
    Ok(found)
}

/// Those that the pool names, ordered by id. With none, EC2 uses the VPC's default group.
pub(crate) async fn security_groups(
    api: &Api,
    pool: &Ec2Pool,
    vpc: &str,
) -> Result<Vec<SecurityGroup>, Problem> {
    if pool.security_groups.is_empty() {
        return Ok(Vec::new());
    }
    let remedy = format!(
        "`aws ec2 describe-security-groups --region {} --filters Name=vpc-id,Values={vpc}` lists \
         those to choose from",
        api.region
    );
    let call = api.client.describe_security_groups().filters(filter("vpc-id", [vpc]));
    let pages = api.read_pages(
        "DescribeSecurityGroups",
        |token| call.clone().set_next_token(token).send(),
        DescribeSecurityGroupsOutput::next_token,
    );
    let pages = pages.await.map_err(|failure| failure.blame("security_groups", &remedy))?;
    let mut groups = Vec::new();
    for wanted in &pool.security_groups {
        let mut all = pages.iter().flat_map(|page| page.security_groups());
        let found =
            all.find(|it| [it.group_id(), it.group_name()].contains(&Some(wanted.as_str())));
        let Some((found, id)) = found.and_then(|it| Some((it, it.group_id()?))) else {
            let cause = format!("the subnets' VPC, {vpc}, has no security group `{wanted}`");
            return Err(Problem::new("security_groups", cause, remedy));
        };
        let lets_traffic_out = !found.ip_permissions_egress().is_empty();
        let rules = found.ip_permissions().iter();
        let admits = rules.filter_map(|rule| admits(rule, pool.serves?)).max();
        groups.push(SecurityGroup { id: id.to_owned(), lets_traffic_out, admits });
    }
    groups.sort();
    groups.dedup();
    Ok(groups)
}

fn admits(rule: &IpPermission, port: u16) -> Option<Admits> {
    let covers = match rule.ip_protocol()? {
        "-1" => true,
        "tcp" | "6" => (rule.from_port()?..=rule.to_port()?).contains(&port.into()),
        _ => false,
    };
    let has_addresses = !rule.ip_ranges().is_empty() || !rule.prefix_list_ids().is_empty();
    covers.then_some(if has_addresses { Admits::Addresses } else { Admits::Groups })
}
