//! How many calls a fleet makes, with the timing that it has on EC2.

use std::time::Instant;

use neap_tests::ec2::Counts;

use crate::{project::wait_until, rig::Rig};

#[test]
fn a_thousand_machines_take_at_most_ten_launch_calls_and_are_never_throttled() {
    let mut rig = Rig::new();
    rig.timing = "";
    rig.set("binary\nenv\nuser_data = 'not a script'\nmin = 1000\nmax = 1000");
    rig.set("types = ['c5.large', 'm5.large', 'r5.large']");
    let controller = rig.host("controller", "");
    wait_until("all are launched", || rig.ec2.counts().of("RunInstances") > 0);
    wait_until("all are on record", || rig.statuses() == ["allocated"; 1000]);
    controller.stop().ok();
    // This waits for moto, which may still be busy with a listing that the controller left.
    assert_eq!(rig.ec2.instances().len(), 1000);
    rig.neap("fleet purge", "").ok();

    let counts = rig.ec2.counts();
    println!("1,000 machines: {:?}, {} throttled", counts.calls, counts.throttled);
    assert!(counts.of("RunInstances") <= 10 && counts.of("TerminateInstances") <= 10);
    assert_eq!((counts.throttled, rig.ec2.instances().len()), (0, 1000));
    rig.assert_nothing_is_left();
}

#[test]
fn a_steady_fleet_makes_at_most_one_listing_in_ten_seconds() {
    const LISTINGS: usize = 3;
    let mut rig = Rig::new();
    rig.timing = "";
    rig.set("min = 2\nmax = 2");
    let controller = rig.host("controller", "");
    controller.says("leading at");
    wait_until("both have joined", || rig.statuses() == ["running"; 2]);

    // The window opens before the first listing that it counts, so a slow machine only widens it.
    let (began, before) = (Instant::now(), rig.ec2.counts());
    let mut times = Vec::new();
    for listing in 1..=LISTINGS {
        wait_until("there is another listing", || {
            rig.ec2.counts().listings >= before.listings + listing
        });
        times.push(began.elapsed().as_secs_f64());
        // Looking at the fleet costs no listing.
        rig.fleet();
    }
    println!("a steady fleet listed after {times:.1?} s");
    assert!(times[LISTINGS - 1] >= 10.0 * (LISTINGS - 1) as f64, "listings after {times:?} s");
    let calls = |counts: Counts| counts.calls.into_values().sum::<usize>();
    assert_eq!(calls(rig.ec2.counts()) - calls(before), LISTINGS, "it makes no other call");
    controller.stop().ok();
}
