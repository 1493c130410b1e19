//! The conformance suites catch backends with the flaws that real ones tend to have.

/// The promise must fail for the flaw, with the given message.
macro_rules! caught {
    ($($flaw:ident by $promise:ident: $message:literal,)*) => {$(
        #[tokio::test(start_paused = true)]
        #[should_panic(expected = $message)]
        async fn $promise() {
            conformance::$promise(&fixture(Flaw::$flaw)).await;
        }
    )*};
}

mod storage {
    use std::future::ready;

    use async_trait::async_trait;
    use bytes::Bytes;
    use neap_memory::MemoryStorage;
    use neap_storage::{Contents, LogName, Snapshot, Storage, StorageError, Version, conformance};

    caught! {
        ChecksThenWrites by one_racing_append_wins: "the winners of one race",
        ReusesCompactedSlots by a_stale_writer_is_refused_after_compaction: "a stale append",
        KeepsTheLastSnapshot by a_late_compaction_does_nothing: "a late snapshot was kept",
        LoadsInTwoSteps by a_load_that_races_compaction_has_no_gap: "a load was torn",
        IgnoresCase by logs_with_odd_names_are_separate: "shares a log",
        CutsRecordsShort by a_large_record_is_kept: "came back changed",
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Flaw {
        ChecksThenWrites,
        ReusesCompactedSlots,
        KeepsTheLastSnapshot,
        LoadsInTwoSteps,
        IgnoresCase,
        CutsRecordsShort,
    }

    #[derive(Debug)]
    struct Broken(MemoryStorage, Flaw);

    fn fixture(flaw: Flaw) -> conformance::Fixture {
        let storage = MemoryStorage::new();
        conformance::Fixture::new(move || ready(Broken(storage.clone(), flaw)))
    }

    #[async_trait]
    impl Storage for Broken {
        async fn append(
            &self,
            log: &LogName,
            expected: Version,
            mut record: Bytes,
        ) -> Result<Version, StorageError> {
            let (mut log, mut expected) = (log.clone(), expected);
            match self.1 {
                Flaw::ChecksThenWrites if self.0.load(&log).await?.version() == expected => {
                    expected = self.0.contents(&log).version();
                }
                Flaw::ReusesCompactedSlots if expected < self.0.contents(&log).base() => {
                    return Ok(expected.next());
                }
                Flaw::IgnoresCase => log = log.as_str().to_lowercase().as_str().into(),
                Flaw::CutsRecordsShort => record.truncate(1 << 20),
                _ => {}
            }
            self.0.append(&log, expected, record).await
        }

        async fn load(&self, log: &LogName) -> Result<Contents, StorageError> {
            let mut contents = self.0.load(log).await?;
            if self.1 == Flaw::LoadsInTwoSteps {
                contents.records = self.0.load(log).await?.records;
            }
            Ok(contents)
        }

        async fn compact(
            &self,
            log: &LogName,
            through: Version,
            bytes: Bytes,
        ) -> Result<(), StorageError> {
            self.0.compact(log, through, bytes.clone()).await?;
            if self.1 == Flaw::KeepsTheLastSnapshot {
                let snapshot = Some(Snapshot { through, bytes });
                self.0.set_contents(log, Contents { snapshot, ..self.0.contents(log) });
            }
            Ok(())
        }
    }
}

mod coordinator {
    use std::{future::ready, time::Duration};

    use async_trait::async_trait;
    use neap_coordination::{CoordinationError, Coordinator, Leader, Leadership, conformance};
    use neap_memory::MemoryCoordinator;
    use neap_types::ClusterName;

    caught! {
        UnseatsTheLeader by a_rival_waits_for_the_leader: "two candidates lead at once",
        UnseatsTheLeader by racing_candidates_take_turns: "two candidates lead at once",
        ForgetsTerms by terms_rise_across_connections: "followed",
        NeverTells by a_deposed_leader_is_told: "in vain for a deposed leader to be told",
        DoesNotWait by a_watch_waits_for_a_change: "a watch answered with no news",
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Flaw {
        UnseatsTheLeader,
        ForgetsTerms,
        NeverTells,
        DoesNotWait,
    }

    #[derive(Debug)]
    struct Broken(MemoryCoordinator, Flaw);

    fn fixture(flaw: Flaw) -> conformance::Fixture {
        let coordinator = MemoryCoordinator::new();
        let shared = coordinator.clone();
        let notice = Duration::from_secs(if flaw == Flaw::NeverTells { 3600 } else { 0 });
        conformance::Fixture::new(
            move || match flaw {
                Flaw::ForgetsTerms => ready(Broken(MemoryCoordinator::new(), flaw)),
                _ => ready(Broken(shared.clone(), flaw)),
            },
            move |cluster| {
                coordinator.depose(&cluster, notice);
                ready(())
            },
        )
    }

    #[async_trait]
    impl Coordinator for Broken {
        async fn campaign(
            &self,
            cluster: &ClusterName,
            address: &str,
        ) -> Result<Box<dyn Leadership>, CoordinationError> {
            let mut campaign = self.0.campaign(cluster, address);
            if self.1 != Flaw::UnseatsTheLeader {
                return campaign.await;
            }
            loop {
                self.0.depose(cluster, Duration::ZERO);
                if let std::task::Poll::Ready(won) = futures::poll!(&mut campaign) {
                    return won;
                }
                tokio::task::yield_now().await;
            }
        }

        async fn leader(&self, cluster: &ClusterName) -> Result<Option<Leader>, CoordinationError> {
            self.0.leader(cluster).await
        }

        async fn watch(
            &self,
            cluster: &ClusterName,
            known: Option<&Leader>,
        ) -> Result<Option<Leader>, CoordinationError> {
            match self.1 {
                Flaw::DoesNotWait => self.0.leader(cluster).await,
                _ => self.0.watch(cluster, known).await,
            }
        }
    }
}

mod cloud {
    use std::future::ready;

    use async_trait::async_trait;
    use neap_cloud::{CloudError, CloudProvider, Grants, Machine, Offering, Shape, conformance};
    use neap_memory::{MemoryCloud, MemoryProvider};
    use neap_types::{MachineId, RequestId};

    caught! {
        IgnoresRequestIds by a_repeated_request_launches_nothing: "a repeat launched",
        IgnoresRequestIds by racing_repeats_launch_once: "a repeat launched",
        ForgetsEndedRequests by a_request_outlives_its_machines: "a repeat launched",
        GivesUpOnUnknownIds by termination_ignores_what_is_not_there: "is not in",
        EndsForeignMachines by clusters_are_separate: "is not in",
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Flaw {
        IgnoresRequestIds,
        ForgetsEndedRequests,
        GivesUpOnUnknownIds,
        EndsForeignMachines,
    }

    #[derive(Debug)]
    struct Broken(MemoryProvider, Flaw, MemoryCloud);

    fn fixture(flaw: Flaw) -> conformance::Fixture {
        let cloud = MemoryCloud::new(crate::conformance::offerings());
        conformance::Fixture::new(move |name| {
            ready(Broken(cloud.provider(name), flaw, cloud.clone()))
        })
    }

    #[async_trait]
    impl CloudProvider for Broken {
        async fn offerings(&self) -> Result<Vec<Offering>, CloudError> {
            self.0.offerings().await
        }

        async fn launch(&self, request: &RequestId, shape: &Shape) -> Result<Grants, CloudError> {
            let launched = self.2.machines().len();
            let forgets = match self.1 {
                Flaw::IgnoresRequestIds => true,
                Flaw::ForgetsEndedRequests => launched > 0 && self.2.running().is_empty(),
                _ => false,
            };
            let request = if forgets { launched.to_string().into() } else { request.clone() };
            self.0.launch(&request, shape).await
        }

        async fn list(&self) -> Result<Vec<Machine>, CloudError> {
            self.0.list().await
        }

        async fn terminate(&self, machines: &[MachineId]) -> Result<(), CloudError> {
            let is_known = |id: &MachineId| self.2.machines().iter().any(|it| it.id == *id);
            match self.1 {
                Flaw::GivesUpOnUnknownIds if !machines.iter().all(is_known) => return Ok(()),
                Flaw::EndsForeignMachines => machines.iter().for_each(|id| _ = self.2.kill(id)),
                _ => {}
            }
            self.0.terminate(machines).await
        }
    }
}
