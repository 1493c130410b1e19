//! One test for each situation that the reconciler must get right.

mod boots;
mod budget_corners;
mod scaling;
mod scene;

use std::time::Duration;

use neap_cloud::Shortfall;
use neap_types::Resources;

use super::{LaunchOutcome, Report};
use crate::{
    Agent, Demand,
    instances::{Change, InstanceId},
};
use scene::{Scene, pool};

fn quota() -> Shortfall {
    Shortfall::Quota { offerings: ["cpu/cheap", "cpu/dear", "cpu/large"].map(Into::into).into() }
}

#[test]
fn coming_machines_cover_the_work_they_were_launched_for() {
    let mut scene = Scene::requested(3);
    scene.asks_for("3 cpu/cheap").check("");
    scene.grant().check("3 Allocated").after(30).check("");
    scene.waiting(4).check("1 Queued, 1 Requested");
}

#[test]
fn small_tasks_fill_the_room_that_large_ones_leave() {
    let mut scene = Scene::new(pool());
    scene.waiting(7).seen().waiting.push(Demand::new(Resources::cpus(3), 3));
    scene.check("2 Queued, 2 Requested").asks_for("2 cpu/large").check("");
}

#[test]
fn the_room_of_an_agent_started_by_hand_counts() {
    let mut scene = Scene::new(pool());
    scene.seen().agents.push(Agent::idle("laptop".into(), None, Resources::cpus(4)));
    scene.waiting(5).check("1 Queued, 1 Requested");
}

#[test]
fn a_pool_stays_between_its_minimum_and_maximum() {
    let mut scene = Scene::new(pool().min(2).max(5));
    scene.check("2 Queued, 2 Requested");
    scene.waiting(u64::MAX).check("3 Queued, 3 Requested").check("").says("");
}

#[test]
fn one_launch_is_bounded_however_much_is_waiting() {
    Scene::new(pool()).waiting(u64::MAX).check("1000 Queued, 1000 Requested");
}

#[test]
fn work_that_fits_no_type_is_named() {
    let mut scene = Scene::new(pool());
    scene.seen().waiting = vec![Demand::new(Resources::cpus(9), 1)];
    scene.check("").says("no machine type can hold cpu=9");
}

#[test]
fn after_a_crash_the_request_id_finds_the_machines() {
    let mut scene = Scene::requested(2);
    scene.launch_unanswered(2).list(1).new_leader().check("1 Allocated");
    scene.asks_for("2 cpu/cheap").answer_with(Shortfall::SoldOut).check("1 Allocated").check("");
}

#[test]
fn an_unknown_outcome_is_settled_before_anything_else_is_asked_for() {
    let mut scene = Scene::requested(1);
    scene.launch_unanswered(1).answer(LaunchOutcome::Unknown("no answer".into()));
    scene.waiting(2).check("1 Queued").says("cannot launch machines: no answer");
    scene.after(60).check("");
    scene.answer_with(Shortfall::SoldOut).check("1 Allocated, 1 Requested").says("");
}

#[test]
fn an_abandoned_launch_fails_only_after_a_listing_would_have_shown_it() {
    let mut scene = Scene::requested(1);
    scene.answer(LaunchOutcome::Abandoned("no answer".into())).check("");
    scene.after(290).check("");
    scene.after(20).check("1 AllocationFailed, 1 Queued, 1 Requested");
}

#[test]
fn a_launch_whose_demand_vanishes_is_kept_and_its_machine_ended() {
    let mut scene = Scene::requested(1);
    scene.waiting(0).check("");
    scene.grant().list(1).join(1).idle(1).check("1 Allocated, 1 Running");
    scene.after(110).strikes().check("1 StopRequested, retire a1");
}

#[test]
fn a_machine_that_appears_after_its_demand_has_vanished_is_ended_while_it_boots() {
    let mut scene = Scene::requested(1);
    scene.waiting(0).strikes().check("").grant().check("1 Allocated");
    scene.strikes().check("1 Terminating");
}

#[test]
fn a_new_machine_missing_from_a_listing_is_not_dead() {
    let mut scene = Scene::requested(1);
    scene.grant().check("1 Allocated").after(290).check("");
    scene.after(10).check("1 Terminated, 1 Queued, 1 Requested");
}

#[test]
fn a_termination_is_believed_only_from_a_listing() {
    let mut scene = Scene::requested(1);
    scene.grant().check("1 Allocated").end_all().check("1 Terminating");
    scene.after(100).check("");
    scene.list(1).after(100).check("");
    assert!(!scene.all_ended);
    scene.list_as_ended(1).after(10).check("1 Terminated");
    assert!(scene.all_ended);
}

#[test]
fn a_machine_with_no_record_is_adopted_if_it_has_an_agent_and_ended_if_not() {
    let mut scene = Scene::new(pool());
    scene.check("").make_machine("lost", "cpu/cheap").make_machine("lost", "cpu/cheap");
    scene.list(1).list(2).join(1).after(60).check("1 Allocated, 1 Terminating, 1 Running");
}

#[test]
fn a_new_leader_gives_a_machine_with_no_record_time_to_bring_its_agent() {
    let mut scene = Scene::new(pool());
    scene.make_machine("lost", "cpu/cheap").list(1).waiting(1).check("1 Allocated");
}

#[test]
fn an_agent_is_tied_to_a_record_by_machine_id_alone() {
    let mut scene = Scene::running(1);
    scene.list_as_ended(1).waiting(1).after(10);
    scene.check("1 Queued, 1 Requested, 1 Terminated, evict a1");
    scene.grant().list(2).join(1).check("1 Allocated, evict a1");
    scene.join(2).waiting(0).check("1 Running");
}

#[test]
fn a_quota_that_refuses_a_launch_whole_is_met_with_smaller_ones() {
    let mut scene = Scene::requested(8);
    scene.answer_with(quota()).check("8 AllocationFailed, 8 Queued, 4 Requested").check("");
    scene.says("the account's quota for cpu/cheap is reached");
    scene.answer_with(quota()).check("4 AllocationFailed, 4 Queued, 2 Requested");
    scene.grant().check("2 Allocated, 2 Requested");
}

#[test]
fn a_quota_bars_its_whole_group_for_a_while() {
    let mut scene = Scene::requested(4);
    scene.launch_unanswered(1).answer_with(quota()).check("1 Allocated, 3 AllocationFailed");
    scene.says("the account's quota for cpu/cheap is reached");
    scene.after(179).check("").after(1).check("3 Queued, 3 Requested").says("");
}

#[test]
fn the_rest_of_a_partial_grant_is_replanned_at_once() {
    let mut scene = Scene::requested(64);
    scene.launch_unanswered(10).answer_with(Shortfall::SoldOut);
    scene.check("10 Allocated, 54 AllocationFailed, 12 Queued, 12 Requested");
    scene.asks_for("6 cpu/dear, 6 cpu/large").says("");
}

#[test]
fn a_sold_out_type_with_no_substitute_is_named_and_tried_later() {
    let mut scene = Scene::new(pool());
    scene.seen().waiting = vec![Demand::new(Resources::cpus(8), 1)];
    scene.check("1 Queued, 1 Requested").answer_with(Shortfall::SoldOut);
    scene.check("1 AllocationFailed").says("cpu/large is sold out");
    scene.after(180).check("1 Queued, 1 Requested");
}

#[test]
fn a_machine_that_never_joins_times_out() {
    for (change, expected) in
        [(None, "AllocationTimedOut"), (Some(Change::Installing), "InstallFailed")]
    {
        let mut scene = Scene::requested(1);
        scene.grant().list(1).check("1 Allocated");
        change.map(|change| scene.record(change));
        scene
            .after(599)
            .check("")
            .after(1)
            .check(&format!("1 {expected}, 1 Queued, 1 Requested, 1 Terminating"));
    }
}

#[test]
fn a_termination_that_times_out_or_fails_is_repeated() {
    let mut scene = Scene::running(1);
    scene.end_all().check("1 Terminating, evict a1");
    scene.after(300).check("1 TerminationFailed").after(1).check("1 Terminating");
    scene.hear(Report::TerminationFailed(vec![InstanceId(0)], "denied".into()));
    scene.check("1 TerminationFailed").says("cannot end m1: denied");
    scene.after(1).check("").after(1).check("1 Terminating");
}

#[test]
fn a_machine_that_will_not_end_counts_against_the_maximum() {
    let mut scene = Scene::running(1);
    scene.policy(pool().max(1)).lose(1).check("").after(60).check("1 Stopped, 1 Terminating");
    scene.after(300).check("1 TerminationFailed");
    scene.waiting(1).after(1).check("1 Terminating");
    scene.list_as_ended(1).after(10).check("1 Terminated, 1 Queued, 1 Requested");
}

#[test]
fn an_unanswered_retirement_times_out() {
    let mut scene = Scene::running(1);
    scene.idle(1).check("").after(110).strikes().check("1 StopRequested, retire a1");
    scene.after(10).check("1 Running");
}

#[test]
fn a_drain_times_out() {
    let mut scene = Scene::running(1);
    scene.policy(pool().max(0)).check("1 Draining, drain a1").after(3599).check("");
    scene.after(1).check("1 Terminating, evict a1");
}

#[test]
fn an_impossible_observation_is_reported_and_the_others_go_on() {
    let mut scene = Scene::running(2);
    scene.unlist(1).list_as_ended(2).after(300).check("1 Terminated, evict a2");
    scene.says("the provider does not list m1, but its agent is connected");
}

#[test]
fn a_machine_that_is_listed_again_after_its_end_is_ended() {
    let mut scene = Scene::running(1);
    scene.unlist(1).disconnect(1).after(300).check("1 Terminated, evict a1");
    scene.list(1).after(10).check("").after(290).check("1 Terminating");
}

#[test]
fn a_refused_launch_is_queued_again_and_tried_ever_later() {
    let mut scene = Scene::requested(1);
    for pause in [1, 2, 4] {
        scene.answer(LaunchOutcome::Refused("denied".into())).check("1 Queued");
        scene.says("cannot launch machines: denied");
        scene.after(pause - 1).check("").after(1).check("1 Requested");
    }
    scene.grant().check("1 Allocated").says("");
}

#[test]
fn a_failing_listing_is_shown_and_proves_nothing() {
    let mut scene = Scene::running(1);
    scene.after(10).check("").listing_error = Some("throttled");
    scene.unlist(1).disconnect(1).after(600).check("").says("cannot list the machines: throttled");
    scene.listing_error = None;
    scene.after(1).check("1 Terminated, evict a1").says("");
}

#[test]
fn a_workload_that_does_not_answer_costs_no_machine() {
    let mut scene = Scene::running(1);
    scene.observation = None;
    scene.after(3600).check("").says("the workload does not answer");
    scene.end_all().check("1 Terminating, evict a1");
}

#[test]
fn machines_that_keep_failing_set_up_pause_their_pool() {
    let mut scene = Scene::requested(2);
    for first in [1, 3] {
        scene.grant().check("2 Allocated").list_as_ended(first).list_as_ended(first + 1);
        scene.after(10).check("2 Terminated, 2 Queued, 2 Requested").says("");
    }
    scene.grant().check("2 Allocated").list_as_ended(5).list_as_ended(6);
    scene.after(10).check("2 Terminated");
    scene
        .says("machines of the pool `cpu` keep failing to start: m5 ended before its agent joined");
    scene.after(59).check("").after(1).check("2 Queued, 2 Requested");
    scene.grant().join(7).waiting(1).check("2 Allocated, 1 Running").says("");
}

#[test]
fn a_worker_that_is_killed_after_it_joined_is_always_replaced() {
    let mut scene = Scene::requested(1);
    for n in 1..10 {
        scene.grant().list(n).join(n).waiting(0).check("1 Allocated, 1 Running");
        scene.disconnect(n).list_as_ended(n).after(5).check(&format!("1 Terminated, evict a{n}"));
        scene.waiting(1).check("1 Queued, 1 Requested").says("");
    }
}

#[test]
fn a_lowered_limit_cancels_unstarted_launches_before_it_drains() {
    let mut scene = Scene::running(2);
    scene.waiting(1).check("1 Queued, 1 Requested").grant().list(3).check("1 Allocated");
    scene.waiting(2).check("1 Queued, 1 Requested");
    scene.answer(LaunchOutcome::Refused("later".into())).check("1 Queued");
    scene.policy(pool().max(3)).check("1 Terminated");
    scene.policy(pool().max(2)).check("1 Terminating");
    scene.idle(1).policy(pool().max(1)).check("1 Draining, drain a1, retire a1");
    scene.retired(true).check("1 Terminating, evict a1");
    scene.policy(pool().max(0)).check("1 Draining, drain a2").after(60).check("");
    scene.idle(2).check("retire a2");
}

#[test]
fn idle_machines_are_retired_down_to_the_minimum() {
    let mut scene = Scene::running(2);
    scene.policy(pool().min(1)).idle(1).check("").after(1).idle(2).check("");
    scene.after(109).strikes().check("1 StopRequested, retire a1");
    scene.retired(true).check("1 Draining, 1 Terminating, evict a1").after(200).check("");
}

#[test]
fn an_idle_machine_is_kept_for_work_that_is_about_to_land() {
    let mut scene = Scene::running(2);
    scene.policy(pool().idle(Duration::ZERO)).idle(1).idle(2).waiting(1);
    scene
        .strikes()
        .check("1 StopRequested, retire a2")
        .retired(true)
        .check("1 Draining, 1 Terminating, evict a2");
}

#[test]
fn a_refused_retirement_keeps_the_machine() {
    let mut scene = Scene::running(1);
    scene.policy(pool().idle(Duration::ZERO)).idle(1).strikes().check("1 StopRequested, retire a1");
    scene.retired(false).check("1 Running");
}

#[test]
fn a_new_leader_waits_for_agents_and_launches_no_duplicates() {
    let mut scene = Scene::running(2);
    scene.new_leader().lose(1).lose(2).waiting(2).check("").after(59).check("");
    scene.join(1).waiting(0).after(1).check("1 Stopped, 1 Terminating");
    // Their silence began at the takeover, so no further grace is owed.
    scene.after(60).check("");
}

#[test]
fn a_new_leader_waits_before_it_scales_down() {
    let mut scene = Scene::running(1);
    scene.new_leader().policy(pool().idle(Duration::ZERO)).idle(1).check("");
    scene.after(60).strikes().check("1 StopRequested, retire a1");
}

#[test]
fn ending_settles_launches_and_waits_for_no_agent() {
    let mut scene = Scene::running(1);
    scene.policy(pool().min(2)).check("1 Queued, 1 Requested");
    scene.make_machine("lost", "cpu/cheap").list(2).new_leader().lose(1).end_all();
    scene.check("2 Terminating");
    scene.list_as_ended(1).list_as_ended(2).after(5).check("2 Terminated");
    assert!(!scene.all_ended);
    scene.grant().check("1 Allocated, 1 Terminating");
    scene.list_as_ended(3).after(5).check("1 Terminated");
    assert!(scene.all_ended);
}
