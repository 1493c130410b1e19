//! The account's quotas of vCPUs. The main type is [`Family`].

use neap_cloud::Market;

use crate::{api::Api, failure::Failure};

/// The types that share a quota.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Family {
    /// As Service Quotas has it.
    pub(crate) name: String,
    on_demand: Option<&'static str>,
    spot: Option<&'static str>,
}

pub(crate) fn family(machine_type: &str) -> Family {
    let series = machine_type.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let (name, on_demand, spot) = match series {
        "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
            ("Standard (A, C, D, H, I, M, R, T, Z)", "L-1216C47A", Some("L-34B43A08"))
        }
        "g" | "gr" | "vt" => ("G and VT", "L-DB2E81BA", Some("L-3819A6DF")),
        "p" => ("P", "L-417A185B", Some("L-7212CCBC")),
        "dl" => ("DL", "L-6E869C2A", Some("L-85EED4F7")),
        "f" => ("F", "L-74FC7D96", Some("L-88CF9481")),
        "x" => ("X", "L-7295265B", Some("L-E3A00192")),
        "inf" => ("Inf", "L-1945791B", Some("L-B5D1601B")),
        "trn" => ("Trn", "L-2C3B7624", Some("L-6B0D517C")),
        "hpc" => ("HPC", "L-F7808C92", None),
        "u" => ("High Memory", "L-43DA4232", None),
        other => return Family { name: other.to_uppercase(), on_demand: None, spot: None },
    };
    Family { name: name.to_owned(), on_demand: Some(on_demand), spot }
}

impl Family {
    /// What Service Quotas calls the quota, if that is known.
    pub(crate) fn code(&self, market: Market) -> Option<&'static str> {
        if market == Market::Spot { self.spot } else { self.on_demand }
    }
}

/// The most vCPUs that the account may run at once under the quota `code`.
pub(crate) async fn vcpus(api: &Api, code: &str) -> Result<Option<f64>, Failure> {
    let applied = api.quotas.get_service_quota().service_code("ec2").quota_code(code);
    let quota = match api.read("GetServiceQuota", || applied.clone().send()).await {
        // Some quotas have only their default until they are raised.
        Err(failure) if failure.code == "NoSuchResourceException" => {
            let default = api.quotas.get_aws_default_service_quota();
            let default = default.service_code("ec2").quota_code(code);
            api.read("GetAWSDefaultServiceQuota", || default.clone().send()).await?.quota
        }
        reply => reply?.quota,
    };
    Ok(quota.and_then(|it| it.value))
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
