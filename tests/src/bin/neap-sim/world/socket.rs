//! How a client calls whichever controller leads.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use neap_protocol::{Api, AttachRequest, CallError, JobUpdate, Locator, Manage, Managed};
use tokio::time::{sleep, timeout};

use super::Socket;

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// After this much silence a client looks for another leader.
pub(super) const QUIET: Duration = Duration::from_secs(5);

pub(super) type Updates = BoxStream<'static, JobUpdate>;

impl Socket {
    /// Repeats the call with one leader after another, until one answers or refuses.
    pub(super) async fn insist<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        call: impl Fn(Arc<dyn Api>) -> F,
    ) -> Result<T, CallError> {
        loop {
            if let Ok(Some(api)) = self.locate().await {
                match timeout(QUIET, call(api)).await {
                    Ok(Err(CallError::Unavailable(_))) | Err(_) => {}
                    Ok(answer) => return answer,
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    pub(super) async fn manage(&self, request: Manage) -> Result<Managed, CallError> {
        let request = &request;
        self.insist(|api| async move { api.manage(request.clone()).await }).await
    }

    /// Waits for the word that the request is durable.
    pub(super) async fn open(
        &self,
        request: &AttachRequest,
    ) -> Result<(JobUpdate, Updates), CallError> {
        loop {
            let mut updates =
                self.insist(|api| async move { api.attach(request.clone()).await }).await?;
            if let Ok(Some(first)) = timeout(QUIET, updates.next()).await {
                return Ok((first, updates));
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
