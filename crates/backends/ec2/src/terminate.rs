//! Ends machines in batches, though one bad id fails a whole call.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;
use neap_cloud::CloudError;
use neap_types::MachineId;

use crate::{
    api::{self, Api},
    failure::{Failure, Kind},
    instances::Instances,
};

/// Ends only machines that have been seen to be this cluster's, and as many as it can before it fails.
pub(crate) async fn terminate(
    instances: &Instances,
    machines: &[MachineId],
) -> Result<(), CloudError> {
    let machines: BTreeSet<_> = machines.iter().cloned().collect();
    let unseen: Vec<_> =
        machines.iter().filter(|it| instances.region_of(it).is_none()).cloned().collect();
    let looked_up = instances.look_up(&unseen).await.map(drop);

    let mut calls = Vec::new();
    for api in &instances.regions {
        let is_here = |id| instances.region_of(id).is_some_and(|it| Arc::ptr_eq(&it, api));
        let here = machines.iter().filter(|&id| is_here(id)).map(MachineId::to_string).collect();
        calls.push(terminate_in(api, here));
    }
    let ended: Result<(), _> = join_all(calls).await.into_iter().collect();
    ended.and(looked_up).map_err(|failure| match failure.kind {
        Kind::Unknown => CloudError::OutcomeUnknown(failure.into()),
        _ => failure.into_cloud_error(),
    })
}

pub(crate) async fn terminate_in(api: &Api, machines: Vec<String>) -> Result<(), Failure> {
    let (mut batches, mut outcome) = (vec![machines], Ok(()));
    while let Some(mut batch) = batches.pop() {
        if batch.is_empty() {
            continue;
        }
        let allowed = api.rates.terminated_machines.take_up_to(batch.len()).await;
        batches.push(batch.split_off(allowed));
        let call = api.client.terminate_instances().set_instance_ids(Some(batch.clone()));
        let bucket = &api.rates.terminate_calls;
        let reply =
            api::send("TerminateInstances", bucket, Kind::is_transient, || call.clone().send());
        let Err(failure) = reply.await else { continue };
        if failure.kind != Kind::Invalid {
            return Err(failure);
        }
        api.rates.terminated_machines.give_back(allowed);
        let (rest, is_any_dropped) = without_culprits(batch, &failure.text);
        batches.extend(rest);
        // Anything but an unknown id, such as termination protection, leaves a machine running.
        if is_any_dropped && !failure.code.starts_with("InvalidInstanceID") {
            outcome = Err(failure);
        }
    }
    outcome
}

/// The batches to try next, and whether they leave any machine out. EC2 names the ids at fault; if it
/// does not, halving finds them.
fn without_culprits(mut batch: Vec<String>, message: &str) -> (Vec<Vec<String>>, bool) {
    let named: BTreeSet<_> = message.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let size = batch.len();
    batch.retain(|id| size > 1 && !named.contains(&**id));
    if batch.len() < size {
        return (vec![batch], true);
    }
    (vec![batch.split_off(size / 2), batch], false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(batch: &[&str], message: &str) -> (Vec<String>, bool) {
        let (batches, is_any_dropped) =
            without_culprits(batch.iter().map(|&it| it.to_owned()).collect(), message);
        (batches.iter().map(|it| it.join(" ")).collect(), is_any_dropped)
    }

    #[test]
    fn the_ids_that_ec2_names_are_left_out() {
        let message = "The instance IDs 'i-11, i-3' do not exist";
        assert_eq!(next(&["i-1", "i-11", "i-2", "i-3"], message), (vec!["i-1 i-2".into()], true));
    }

    #[test]
    fn a_culprit_that_is_not_named_is_found_by_halving() {
        assert_eq!(
            next(&["i-1", "i-2", "i-3"], "no"),
            (vec!["i-2 i-3".into(), "i-1".into()], false)
        );
        assert_eq!(next(&["i-1"], "no"), (vec![String::new()], true));
    }
}
