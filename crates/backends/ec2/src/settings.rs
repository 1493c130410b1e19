//! Refuses what is wrong with a pool whatever EC2 says.

use crate::{Ec2Market, Ec2Pool, boot, error::Problem, hardware::TYPES_MAX, tags};

/// The largest gp3 volume.
const DISK_GIB_MAX: u32 = 64 * 1024;

/// `earlier` are the pools that come before it.
pub(crate) fn check(pool: &Ec2Pool, earlier: &[Ec2Pool]) -> Result<(), Problem> {
    if earlier.iter().any(|it| it.name == pool.name) {
        return Err(Problem::new("name", "another pool has the same name", "rename one"));
    }
    check_types(pool)?;
    if let Some(gib) = pool.disk_gib.filter(|gib| !(1..=DISK_GIB_MAX).contains(gib)) {
        let remedy = format!("give from 1 to {DISK_GIB_MAX} GiB");
        return Err(Problem::new("disk", format!("EC2 has no disk of {gib} GiB"), remedy));
    }
    tags::check(&pool.tags)?;
    boot::check_size(pool.boot.fixed().unwrap_or_default())
        .map_err(|cause| Problem::new("user_data", cause, "let a short script fetch the rest"))
}

fn check_types(pool: &Ec2Pool) -> Result<(), Problem> {
    let refuse = |cause: String, remedy: &str| Err(Problem::new("types", cause, remedy));
    if !(1..=TYPES_MAX).contains(&pool.types.len()) {
        let remedy = format!("name from 1 to {TYPES_MAX} instance types, such as `c7i.large`");
        return refuse(format!("the pool has {} types", pool.types.len()), &remedy);
    }
    for (index, it) in pool.types.iter().enumerate() {
        let name = &it.name;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) {
            let remedy = "give a whole name, such as `c7i.large`";
            return refuse(format!("{name:?} is not the name of an instance type"), remedy);
        }
        if pool.types[..index].iter().any(|earlier| earlier.name == *name) {
            return refuse(format!("`{name}` is named twice"), "remove one");
        }
        // A guess would make budgets wrong without a word.
        if it.price.is_none() && pool.market != Ec2Market::Spot {
            return refuse(
                format!("`{name}` has no on-demand price, and EC2's API does not tell it"),
                "give it a `price` per hour from https://aws.amazon.com/ec2/pricing/on-demand/",
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Ec2Type, USER_DATA_BYTES_MAX};

    #[test]
    fn each_mistake_names_its_key() {
        let with =
            |names: &[&str]| Ec2Pool::new("p").types(names.iter().copied().map(Ec2Type::new));
        let good = || with(&["c7i.large"]);
        for (pool, key) in [
            (good().user_data("x".repeat(USER_DATA_BYTES_MAX)), None),
            (good().user_data("x".repeat(USER_DATA_BYTES_MAX + 1)), Some("user_data")),
            (good().market(Ec2Market::SpotWithFallback), Some("types")),
            (good().disk_gib(0), Some("disk")),
            (good().tag("neap:cluster", "other"), Some("tags")),
            (with(&[]), Some("types")),
            (with(&["c7i.*"]), Some("types")),
            (with(&["c7i.large", "c7i.large"]), Some("types")),
        ] {
            assert_eq!(check(&pool, &[]).err().map(|it| it.key), key, "{pool:?}");
        }
        assert_eq!(check(&good(), &[good()]).unwrap_err().key, "name");
    }
}
