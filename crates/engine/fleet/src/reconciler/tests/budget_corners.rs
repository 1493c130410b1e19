//! Budgets beside a pool's minimum, and beside a provider that does not answer.

use neap_cloud::Offering;
use neap_types::{Money, Resources};

use super::scene::{Scene, pool};
use crate::{Agent, Demand, Policy, PoolPolicy};

fn offering(pool: &str, name: &str, cpus: u32, price: f64) -> Offering {
    Offering::new(pool, name, Resources::cpus(cpus), Money::from_units(price).unwrap())
}

/// The budget pays for one small machine or one large one, and not for both.
fn wait_for(scene: &mut Scene, cpus: u32) -> &mut Scene {
    let demand = Demand { account: Some("job".into()), ..Demand::new(Resources::cpus(cpus), 1) };
    scene.seen().waiting = vec![demand];
    scene.seen().budgets.insert("job".into(), Money::from_units(0.75));
    scene
}

fn scene(pool: PoolPolicy) -> Scene {
    let mut scene = Scene::new(pool);
    scene.offerings = vec![offering("cpu", "small", 1, 1.0), offering("cpu", "large", 8, 1.5)];
    scene
}

#[test]
fn a_job_that_leaves_a_kept_machine_gets_its_reserve_back_before_it_is_paused() {
    let mut scene = scene(pool().min(1));
    wait_for(&mut scene, 1).check("1 Queued, 1 Requested, restrict job");
    scene.grant().list(1).join(1).waiting(0).check("1 Allocated, 1 Running");
    wait_for(&mut scene, 8).idle(1).check("");
    scene.after(30).check("1 Queued, 1 Requested").asks_for("1 cpu/large");
}

#[test]
fn a_minimum_does_not_keep_out_the_only_machine_that_a_job_can_afford() {
    let mut scene = scene(pool());
    scene.policy = Policy::new([pool().min(1).max(1), PoolPolicy::new("other".into())]);
    scene.offerings.push(offering("other", "dear", 8, 100.0));
    scene.check("1 Queued, 1 Requested").grant().list(1).join(1).idle(1);
    scene.check("1 Allocated, 1 Running");
    wait_for(&mut scene, 8).check("restrict job").strikes();
    scene.check("1 StopRequested, retire a1").retired(true);
    scene.check("1 Draining, 1 Terminating, 1 Queued, 1 Requested, evict a1");
    scene.asks_for("1 cpu/large");
}

#[test]
fn an_old_listing_does_not_charge_a_machine_past_its_reserve() {
    let mut scene = scene(pool());
    wait_for(&mut scene, 1).check("1 Queued, 1 Requested, restrict job");
    scene.grant().list(1).join(1).waiting(0).after(30).check("1 Allocated, 1 Running");
    scene.listing_error = Some("no route");
    scene.end_all().check("1 Terminating, evict a1");
    scene.after(300).check("1 TerminationFailed").after(3600).check("1 Terminating");
    assert!(scene.records.spent(&"job".into(), scene.now) <= Money::from_units(0.3).unwrap());
}

#[test]
fn an_agent_started_by_hand_puts_off_a_pause_only_if_it_could_run_the_tasks() {
    let mut scene = scene(pool());
    let by_hand = Agent::idle("hand".into(), None, Resources::cpus(8));
    scene.seen().agents.push(Agent { free: Resources::default(), ..by_hand });
    wait_for(&mut scene, 1).seen().budgets.insert("job".into(), Money::from_units(0.001));
    scene.check("restrict job");
    scene.seen().waiting[0].needs_launch = true;
    scene.check("pause job");
}
