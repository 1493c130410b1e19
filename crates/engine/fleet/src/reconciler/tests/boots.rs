//! Machines that report on their boot, and the machine that the fleet itself runs on.

use neap_cloud::Offering;
use neap_types::{Money, Resources};

use super::{
    Report,
    scene::{Scene, pool},
};
use crate::{BootNews, Demand, instances::InstanceId};

fn money(units: f64) -> Money {
    Money::from_units(units).unwrap()
}

/// The fleet runs on m1, at 0.1 an hour. A worker costs 1.
fn on_own_machine() -> Scene {
    let mut scene = Scene::new(pool());
    let offering = |pool, price| Offering::new(pool, "one", Resources::cpus(1), money(price));
    scene.offerings = vec![offering("cpu", 1.0), offering("controller", 0.1)];
    scene.reconciler.own_machine = Some(("m1".into(), "controller/one".into()));
    scene.make_machine("summons", "controller/one").list(1).check("1 Allocated, 1 Running");
    scene
}

fn wait_with(scene: &mut Scene, budget: f64) -> &mut Scene {
    let demand = Demand { account: Some("job".into()), ..Demand::new(Resources::cpus(1), 1) };
    scene.seen().waiting = vec![demand];
    scene.seen().budgets.insert("job".into(), Some(money(budget)));
    scene
}

#[test]
fn a_failed_boot_goes_on_record_even_if_its_machine_is_already_gone() {
    let mut scene = Scene::requested(1);
    scene.hear(Report::Boot("m1".into(), BootNews::Installing)).check("");
    scene.grant().check("1 Allocated, 1 Installing").waiting(0).list_as_ended(1).after(10);
    scene.hear(Report::Boot("m1".into(), BootNews::Failed("cannot\nlog".into())));
    scene.check("1 InstallFailed, 1 Terminating, 1 Terminated");
    let record = scene.records.get(InstanceId(0)).unwrap();
    assert!(record.history().any(|it| &*it.reason == "cannot\nlog"));
}

#[test]
fn news_of_a_running_machine_changes_nothing() {
    Scene::running(1).hear(Report::Boot("m1".into(), BootNews::Failed("no".into()))).check("");
}

#[test]
fn a_job_pays_for_the_fleets_own_machine_which_goes_last() {
    let mut scene = on_own_machine();
    wait_with(&mut scene, 10.0).check("1 Queued, 1 Requested, restrict job");
    scene.grant().list(2).join(2).waiting(0).check("1 Allocated, 1 Running");
    scene.after(360).check("");
    assert_eq!(scene.records.spent(&"job".into(), scene.now), money(0.11));
    scene.end_all().check("1 Terminating, evict a2");
    scene.list_as_ended(2).after(10).check("2 Terminated");
    assert!(scene.all_ended);
}

#[test]
fn a_budget_that_runs_out_pauses_its_job_and_spares_the_fleets_own_machine() {
    let mut scene = on_own_machine();
    wait_with(&mut scene, 0.1).check("pause job").waiting(0).check("restrict job");
    // The job is let off once it cannot pay, and nothing happens to the machine.
    assert_eq!((0..100).map(|_| scene.after(60).decide()).collect::<String>(), "restrict job");
    let spent = scene.records.spent(&"job".into(), scene.now);
    assert!(Money::ZERO < spent && spent <= money(0.1), "{spent}");
}

#[test]
fn a_predecessors_machine_is_ended_once_it_has_had_time_to_come_back() {
    on_own_machine().new_leader().check("").after(60).check("1 Terminating");
}

#[test]
fn a_machine_that_offers_nothing_is_kept_without_an_agent() {
    let mut scene = Scene::new(pool().min(1));
    scene.offerings = vec![Offering::new("cpu", "one", Resources::default(), Money::ZERO)];
    scene.check("1 Queued, 1 Requested").grant().list(1).check("1 Allocated");
    for _ in 0..10 {
        scene.after(600).list(1).check("");
    }
}
