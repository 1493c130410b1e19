//! The provider's conformance suite, on a calm EC2 and on one that lags and loses replies.

use std::time::Duration;

use neap_cloud::{cloud_conformance, conformance::Fixture};
use neap_ec2::Ec2Provider;
use neap_tests::ec2::{Ec2, Faults};

use crate::library::pool;

cloud_conformance!(calm, fixture(Faults::default()));
cloud_conformance!(rough, fixture(rough_faults()));

fn rough_faults() -> Faults {
    Faults {
        listing_lag: Duration::from_millis(300),
        page_size: Some(2),
        lost_launch_replies: 2,
        refuses_repeats_of_ended: true,
        ..Faults::default()
    }
}

fn fixture(faults: Faults) -> Fixture {
    let ec2 = Ec2::start();
    // Six connections race, and each keeps to the rates only as if it were alone.
    ec2.change(|it| *it = Faults { lifts_rate_limits: true, ..faults });
    Fixture::new(move |cluster| {
        let pool = pool(&ec2, &["c5.large"]);
        async move { Ec2Provider::connect(&cluster, vec![pool]).await.unwrap() }
    })
}
