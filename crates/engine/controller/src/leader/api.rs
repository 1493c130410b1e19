//! The leader's side of each call.

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use neap_protocol::{
    Api, AttachRequest, CallError, FromWorker, JobUpdate, Manage, Managed, PROTOCOL, ToWorker,
};
use neap_scheduler::{JobKey, JobStatus};
use tokio_stream::wrappers::ReceiverStream;

use super::{Handle, attachments::Ticket, links};
use crate::admission::admit;

pub(super) fn check_protocol(theirs: u32) -> Result<(), String> {
    if theirs == PROTOCOL {
        return Ok(());
    }
    Err(format!(
        "the controller speaks protocol {PROTOCOL} and this program speaks {theirs}: use one \
         version of Neap for both"
    ))
}

#[async_trait]
impl Api for Handle {
    async fn work(
        &self,
        messages: BoxStream<'static, FromWorker>,
    ) -> Result<BoxStream<'static, ToWorker>, CallError> {
        let (outbox, instructions) = links::outbox();
        self.0.with(|core| core.spawn(links::listen(self.0.clone(), messages, outbox)))?;
        Ok(ReceiverStream::new(instructions).boxed())
    }

    async fn attach(
        &self,
        request: AttachRequest,
    ) -> Result<BoxStream<'static, JobUpdate>, CallError> {
        check_protocol(request.protocol).map_err(CallError::Refused)?;
        let ticket = Ticket::take(&self.0)?;
        let turn = self.0.admission.lock().await;
        let admitted = admit(&self.0, &request).await;
        let updates = admitted.and_then(|(job, attached)| ticket.attach(job, attached, request));
        drop(turn);
        self.0.read(|core| core.attachments.check_open())??;
        updates
    }

    async fn detach(&self, key: JobKey) -> Result<(), CallError> {
        self.0.with(|core| core.attachments.check_open().map(|()| core.detach(&self.0, key)))?
    }

    async fn status(&self, job: Option<String>) -> Result<Vec<JobStatus>, CallError> {
        let statuses = self.0.read(|core| {
            let ledger = core.scheduler.ledger();
            let chosen: Vec<_> = match &job {
                Some(job) => ledger.find(job).into_iter().collect(),
                None => ledger.jobs().collect(),
            };
            chosen
                .into_iter()
                .filter_map(|job| core.status_with_spend(job.id, self.0.now()))
                .collect()
        })?;
        self.0.settle().await?;
        Ok(statuses)
    }

    async fn manage(&self, request: Manage) -> Result<Managed, CallError> {
        self.0.manage(request).await
    }
}
