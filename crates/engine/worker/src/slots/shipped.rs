//! Moving a stage to a copy of its shipped files when those in the job's folder are edited.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use neap_protocol::StageContext;
use tokio::{sync::Mutex, task::spawn_blocking, time::Instant};

use super::{
    pool::Pool,
    stage::{Site, Stage},
};
use crate::{Assignment, Batch, StageRunner, Unfit, bundle::Stamps};

/// Looking at thousands of files takes at most one part in so many of the time.
const LOOKING_SHARE: u32 = 20;

/// A stage that has `files`.
pub(super) struct Shipped {
    site: Arc<Site>,
    context: Arc<StageContext>,
    first: Assignment,
    current: Mutex<Current>,
}

struct Current {
    stage: Arc<Stage>,
    /// None once it runs in a copy.
    stamps: Option<Arc<Stamps>>,
    next_look: Instant,
}

impl Shipped {
    pub(super) async fn prepare(
        pool: Arc<Pool>,
        site: Arc<Site>,
        context: Arc<StageContext>,
        first: Assignment,
    ) -> Result<Self, Unfit> {
        let current = Current::prepare(pool, &site, &context, &first).await?.into();
        Ok(Self { site, context, first, current })
    }

    async fn stage(&self) -> Arc<Stage> {
        let (mut current, began) = (self.current.lock().await, Instant::now());
        if let Some(stamps) = current.stamps.clone().filter(|_| current.next_look <= began) {
            let is_untouched = spawn_blocking(move || stamps.hold()).await.unwrap_or(false);
            current.next_look = began + began.elapsed() * LOOKING_SHARE;
            if !is_untouched {
                let pool = current.stage.pool.clone();
                match Current::prepare(pool, &self.site, &self.context, &self.first).await {
                    Ok(anew) => *current = anew,
                    Err(Unfit::Declined(why) | Unfit::Failed(why)) => {
                        tracing::error!("shipped files were edited, and this worker {why}");
                    }
                }
            }
        }
        current.stage.clone()
    }
}

impl Current {
    async fn prepare(
        pool: Arc<Pool>,
        site: &Arc<Site>,
        context: &Arc<StageContext>,
        first: &Assignment,
    ) -> Result<Self, Unfit> {
        let own = context.clone();
        let stamps = spawn_blocking(move || {
            Stamps::take(own.files.as_ref()?, Path::new(&own.folder), Path::new(&own.artifacts))
                .ok()
        });
        let stamps = stamps.await.ok().flatten().map(Arc::new);
        let stage = Arc::new(Stage::prepare(pool, site, context.clone(), first.clone()).await?);
        let stamps = stamps.filter(|_| stage.context.folder == context.folder);
        Ok(Self { stage, stamps, next_look: Instant::now() })
    }
}

#[async_trait]
impl StageRunner for Shipped {
    async fn run(&self, batch: &Batch) {
        self.stage().await.run(batch).await;
    }
}
