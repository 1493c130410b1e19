//! Seeing a job through: under the state's controller if it has one, and otherwise as its host.

use std::{future::pending, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use neap_controller::Farewell;
use neap_protocol::{Api, AttachRequest, JobUpdate};
use tokio::time::{sleep, timeout};

use super::{
    display::{Progress, QUIET, SUSPENDED},
    interrupts::Interrupts,
};
use crate::{
    cluster::Cluster,
    election::{RETRY_PAUSE, campaign},
    error::Error,
    host::{Host, Role, Upset},
    port::Port,
    state::{State, answered},
};

/// Longer than it takes to give up on a worker that does not answer.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// How a job's command ended.
pub(super) struct Ending {
    pub(super) last: JobUpdate,
    pub(super) interrupted: bool,
}

struct Session<'a> {
    state: &'a State,
    cluster: &'a Cluster,
    port: &'a Port,
    request: &'a AttachRequest,
    progress: &'a mut Progress,
    host: Option<Host>,
    updates: Option<BoxStream<'static, JobUpdate>>,
    last: Option<JobUpdate>,
}

/// Returns when the job has settled and this command has nothing left running. A second interrupt
/// cuts that short, and leaves the workers to end themselves.
pub(super) async fn see_through(
    state: &State,
    cluster: &Cluster,
    port: &Port,
    request: &AttachRequest,
    progress: &mut Progress,
) -> Result<Ending, Error> {
    let mut interrupts = Interrupts::listen().map_err(Error::failed)?;
    let mut session =
        Session { state, cluster, port, request, progress, host: None, updates: None, last: None };
    let followed = tokio::select! {
        biased;
        () = interrupts.next() => None,
        followed = session.follow() => Some(followed),
    };
    let interrupted = followed.is_none();
    let finish = async {
        let result = match followed {
            Some(followed) => followed,
            None => timeout(STOP_TIMEOUT, session.stop()).await.unwrap_or(Ok(())),
        };
        let left = session.leave().await;
        result.and(left)
    };
    tokio::select! {
        biased;
        () = interrupts.next() => return Err(Error::interrupted()),
        finished = finish => finished?,
    }
    session.last.map(|last| Ending { last, interrupted }).ok_or_else(Error::interrupted)
}

impl Session<'_> {
    /// Attaches to one leader after another until the job has settled. Safe to cancel.
    async fn follow(&mut self) -> Result<(), Error> {
        let mut warned = None;
        loop {
            let api = self.find_leader().await?;
            if self.host.is_none() {
                let compared =
                    patiently(&mut None, self.progress, self.cluster.compare(&*api)).await?;
                let Some(Some(warning)) = compared.map(answered).transpose()? else {
                    sleep(RETRY_PAUSE).await;
                    continue;
                };
                if warning != warned {
                    warning.iter().for_each(|warning| self.progress.note(warning));
                    warned = warning;
                }
            }
            let attached =
                patiently(&mut self.host, self.progress, api.attach(self.request.clone())).await?;
            self.updates = attached.map(answered).transpose()?.flatten();
            if self.read_updates().await? {
                return Ok(());
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Stops the job's tasks. A leader that is going may have left its machines to this command, so
    /// that too needs a leader, even if it must be this process.
    async fn stop(&mut self) -> Result<(), Error> {
        self.progress.note("stopping the tasks; interrupt again to leave at once");
        loop {
            let api = self.find_leader().await?;
            let was_attached = self.updates.is_some();
            if answered(api.detach(self.request.key).await)?.is_some()
                && (!was_attached || self.read_updates().await?)
            {
                return Ok(());
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn leave(&mut self) -> Result<(), Error> {
        self.updates = None;
        let Some(host) = self.host.take() else { return Ok(()) };
        if self.cluster.ec2.is_some() {
            self.progress.note("workers: waiting until EC2 has ended them");
        }
        match host.shut_down().await? {
            Farewell::Empty => self.progress.workers_ended(),
            Farewell::HandedOver => self.progress.note("workers: left to another command"),
        }
        Ok(())
    }

    async fn find_leader(&mut self) -> Result<Arc<dyn Api>, Error> {
        loop {
            if let Some(host) = &self.host {
                return Ok(host.api());
            }
            if let Some(api) = self.state.api().await? {
                return Ok(api);
            }
            self.host = self.elect().await?;
            if self.host.is_none() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn elect(&self) -> Result<Option<Host>, Error> {
        let Some(office) = campaign(self.state, self.port).await? else { return Ok(None) };
        if let Err(error) = self.cluster.check_launches(self.port).await {
            office.leadership.resign().await;
            return Err(error);
        }
        let role = Role::Command(self.request.workers);
        match Host::start(self.state.backend()?, self.cluster, role, office).await {
            Ok(host) => Ok(Some(host)),
            Err(Upset::Broken(error)) => Err(error),
            Err(Upset::Deposed | Upset::AskedToStepDown) => Ok(None),
        }
    }

    /// Whether the job settled before the stream ended.
    async fn read_updates(&mut self) -> Result<bool, Error> {
        while let Some(updates) = &mut self.updates {
            let Some(Some(update)) =
                patiently(&mut self.host, self.progress, updates.next()).await?
            else {
                self.updates = None;
                break;
            };
            self.progress.show(&update);
            if self.last.insert(update).settled {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Waits for the controller. Gives `None` if that is this process's own, and has made way for another.
async fn patiently<T>(
    host: &mut Option<Host>,
    progress: &mut Progress,
    answer: impl Future<Output = T>,
) -> Result<Option<T>, Error> {
    let watch = async {
        if let Some(host) = host {
            return host.upset().await;
        }
        sleep(QUIET).await;
        progress.note(SUSPENDED);
        pending().await
    };
    let upset = tokio::select! {
        biased;
        upset = watch => upset,
        answer = answer => return Ok(Some(answer)),
    };
    match upset {
        Upset::AskedToStepDown => {
            progress.note("the controller that this command hosted has made way for another");
            if let Some(host) = host.take() {
                host.step_down().await;
            }
            Ok(None)
        }
        Upset::Deposed => match host.take_if(|host| host.is_remote()) {
            Some(host) => {
                progress.note("the controller that this command hosted has lost the lead");
                host.abandon().await;
                Ok(None)
            }
            None => {
                Err(Error::failure("the state folder was removed or replaced while the job ran"))
            }
        },
        Upset::Broken(error) => Err(error),
    }
}
