//! Runs attempts in slots: child processes that are kept warm. The main type is [`Slots`].

mod courier;
mod environment;
mod gpus;
mod log;
mod memory;
mod pool;
mod process;
mod redaction;
mod shipped;
mod sight;
mod stage;
mod surroundings;
mod watch;

use std::{collections::BTreeSet, ffi::OsString, io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use neap_protocol::StageContext;
use neap_scheduler::Room;
use tempfile::NamedTempFile;
use tokio::task::JoinHandle;

use crate::{
    Assignment, Runner, StageRunner, Unfit, process_tree,
    scratch::{Home, plain_alias},
};
pub use courier::Shelves;
pub use gpus::Gpus;
use pool::Pool;
use process::Spawner;
use shipped::Shipped;
use stage::{Site, Stage};
use surroundings::Surroundings;
pub use surroundings::host_name;

/// What [`Slots`] need to know of their worker.
#[derive(Debug)]
pub struct SlotsSetup {
    /// With `args` and three more words, it must pass those words to [`serve`](crate::slot::serve).
    pub program: PathBuf,
    /// The first arguments of `program`.
    pub args: Vec<OsString>,
    /// Where to make the folder for scratch files and shipped files.
    pub disk: PathBuf,
    /// All that the worker offers.
    pub room: Room,
    /// The devices behind the room's `gpu`.
    pub gpus: Gpus,
    /// The functions that keep a state.
    pub stateful: BTreeSet<String>,
    /// Whether a stage whose paths are not here is left to other workers, rather than failed.
    pub may_decline: bool,
    /// The way to logs and shipped files.
    pub shelves: Arc<dyn Shelves>,
}

/// The [`Runner`] that runs real processes.
#[derive(Debug)]
pub struct Slots {
    pool: Arc<Pool>,
    site: Site,
    surroundings: Surroundings,
    reaper: JoinHandle<()>,
    _alias: Option<NamedTempFile<()>>,
    _home: Home,
}

impl Slots {
    /// Must be called on a Tokio runtime. From then on, any child of this process that is no slot may be
    /// taken for a task's orphan and killed.
    pub fn new(setup: SlotsSetup) -> io::Result<Self> {
        let SlotsSetup { program, args, disk, room, gpus, stateful, may_decline, shelves } = setup;
        process_tree::adopt_orphans()?;
        let home = Home::create(&disk).map_err(|error| {
            io::Error::other(format!(
                "cannot make a scratch folder in {}: {error}; TMPDIR picks another place",
                disk.display()
            ))
        })?;
        let scratch = home.folder.path().to_owned();
        let site = Site { bundles: scratch.join("files"), stateful, may_decline, courier: None };
        let surroundings = Surroundings { shelves, scratch: scratch.clone() };
        let alias = plain_alias(&scratch);
        let scratch = alias.as_ref().map_or(scratch, |alias| alias.path().to_owned());
        let pool = Arc::new(Pool::new(Spawner::new(program, args, scratch), room, gpus));
        let reaper = tokio::spawn(pool.clone().end_idle_slots());
        Ok(Self { pool, site, surroundings, reaper, _alias: alias, _home: home })
    }

    /// Ends the idle slots, and waits for them.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.reaper.abort();
    }
}

#[async_trait]
impl Runner for Slots {
    async fn prepare(
        &self,
        context: Arc<StageContext>,
        first: Assignment,
    ) -> Result<Arc<dyn StageRunner>, Unfit> {
        let (mut context, unfit) = (Arc::unwrap_or_clone(context), |why| self.site.unfit(why));
        let courier = self.surroundings.reach_artifacts(&mut context).await.map_err(unfit)?;
        let taken = self.surroundings.take_in(&mut context).await;
        taken.map_err(|error| unfit(format!("cannot make a folder to start in: {error}")))?;
        let site = Arc::new(Site { courier, ..self.site.clone() });
        let (pool, context) = (self.pool.clone(), Arc::new(context));
        if context.files.is_some() {
            return Ok(Arc::new(Shipped::prepare(pool, site, context, first).await?));
        }
        Ok(Arc::new(Stage::prepare(pool, &site, context, first).await?))
    }
}
