//! Which types share a quota of vCPUs.

/// The family of `machine_type`, as the names in Service Quotas have it.
pub(crate) fn family(machine_type: &str) -> String {
    let series = machine_type.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    match series {
        "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
            "Standard (A, C, D, H, I, M, R, T, Z)".to_owned()
        }
        "g" | "gr" | "vt" => "G and VT".to_owned(),
        "inf" => "Inf".to_owned(),
        "trn" => "Trn".to_owned(),
        "u" => "High Memory".to_owned(),
        other => other.to_uppercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_goes_by_all_the_leading_letters() {
        assert_eq!(family("c7i.large"), family("im4gn.large"));
        assert_eq!(family("g5.xlarge"), family("gr6.4xlarge"));
        for other in ["inf2.xlarge", "trn1.2xlarge", "dl1.24xlarge", "hpc7g.4xlarge", "p5.4xlarge"]
        {
            assert_ne!(family(other), family("c7i.large"), "{other}");
        }
    }
}
