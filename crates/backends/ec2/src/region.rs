//! Tells a misspelt region from one that is out of reach.

use neap_types::closest;

use crate::error::Problem;

/// Used only to explain a failure, so a region that is missing here still works.
const KNOWN: &str = "af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 \
    ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 \
    ap-southeast-5 ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 \
    eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 \
    il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-east-1 us-east-2 us-gov-east-1 \
    us-gov-west-1 us-west-1 us-west-2";

pub(crate) fn is_known(region: &str) -> bool {
    KNOWN.split(' ').any(|known| known == region)
}

/// A region becomes part of a host name, so nothing else may pass.
pub(crate) fn check_form(region: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let number = region.rsplit_once('-').map(|(_, number)| number.parse::<u8>());
    if region.chars().all(is_plain) && matches!(number, Some(Ok(_))) {
        return Ok(());
    }
    Err(unknown(region, format!("{region:?} is not the name of a region")))
}

pub(crate) fn unknown(region: &str, cause: String) -> Problem {
    let remedy = match closest(region, KNOWN.split(' ')) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "give one such as `us-east-1`: `aws ec2 describe-regions` lists them".to_owned(),
    };
    Problem::new("region", cause, remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_refused_with_the_region_that_was_meant() {
        for slip in ["us-east-1a", "us-east1", "US-EAST-1"] {
            assert_eq!(check_form(slip).unwrap_err().remedy, "did you mean `us-east-1`?");
        }
        assert!(check_form("").is_err() && check_form("a.b/c-1").is_err());
        assert!(KNOWN.split(' ').chain(["eu-future-9"]).all(|it| check_form(it).is_ok()));
    }
}
