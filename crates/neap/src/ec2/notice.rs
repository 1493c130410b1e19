//! A worker's ear for spot notices. The main type is [`HeedingNotices`].

use std::{future::pending, sync::Arc};

use async_trait::async_trait;
use neap_protocol::StageContext;
use neap_worker::{Assignment, Runner, StageRunner, Unfit};

use super::sdk;

/// A runner on an EC2 instance.
pub(crate) struct HeedingNotices(pub(crate) Arc<dyn Runner>);

#[async_trait]
impl Runner for HeedingNotices {
    async fn prepare(
        &self,
        context: Arc<StageContext>,
        first: Assignment,
    ) -> Result<Arc<dyn StageRunner>, Unfit> {
        self.0.prepare(context, first).await
    }

    async fn interrupted(&self) {
        if let Err(error) = sdk::spot_notice().await {
            tracing::error!("this worker will hear no spot notice: {error}");
            pending().await
        }
    }
}
