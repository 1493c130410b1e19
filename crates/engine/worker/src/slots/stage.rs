//! What a worker works out once for a stage. The main type is [`Stage`].

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use neap_protocol::{Environment, StageContext};
use neap_scheduler::{Action, JobKey, StageId};
use neap_types::Resources;
use tokio::task::spawn_blocking;

use super::{
    courier::Courier,
    environment::{Variables, variables},
    pool::Pool,
    redaction::Secrets,
    sight::{check_buckets, first_unseen},
    watch::Watch,
};
use crate::{Assignment, Batch, StageRunner, Unfit, Work, bundle};

/// What all stages on a worker have in common.
#[derive(Clone, Debug)]
pub(super) struct Site {
    /// Where shipped files are unpacked.
    pub(super) bundles: PathBuf,
    pub(super) stateful: BTreeSet<String>,
    pub(super) may_decline: bool,
    /// For the stage at hand, if its artifacts are no folder of this machine.
    pub(super) courier: Option<Courier>,
}

/// What a slot is for. It serves every stage with the same purpose.
#[derive(PartialEq)]
pub(super) enum Purpose {
    Commands,
    Functions {
        /// The one stage that it serves, if it has a state or a GPU.
        owner: Option<Box<(StageId, JobKey, Action, Resources)>>,
        /// What earlier tasks left allocated counts against a limit.
        memory: u64,
        folder: PathBuf,
        variables: Variables,
    },
}

pub(super) struct Stage {
    pub(super) pool: Arc<Pool>,
    /// As a slot takes it: with the folder and the variables settled.
    pub(super) context: Arc<StageContext>,
    pub(super) secrets: Secrets,
    pub(super) courier: Option<Courier>,
    purpose: Arc<Purpose>,
}

impl Purpose {
    pub(super) fn holds_resources(&self) -> bool {
        matches!(self, Self::Functions { owner: Some(_), .. })
    }
}

/// The variables may be secrets.
impl std::fmt::Debug for Purpose {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Commands { "Commands" } else { "Functions" })
    }
}

impl Stage {
    pub(super) async fn prepare(
        pool: Arc<Pool>,
        site: &Arc<Site>,
        context: Arc<StageContext>,
        Assignment(first, work): Assignment,
    ) -> Result<Self, Unfit> {
        if site.may_decline {
            check_buckets(&context, &work).await.map_err(Unfit::Declined)?;
        }
        let folder = if site.may_decline || context.files.is_some() {
            let (site, context) = (site.clone(), context.clone());
            let found = spawn_blocking(move || site.start_folder(&context, &work)).await;
            found.unwrap_or_else(|error| Err(format!("cannot prepare the stage: {error}")))
        } else {
            Ok(PathBuf::from(&context.folder))
        };
        let folder = folder.map_err(|reason| site.unfit(reason))?;
        let secrets = Secrets::new(&context.secrets)
            .map_err(|error| Unfit::Failed(format!("its secrets cannot be masked: {error}")))?;

        let (variables, need) = (variables(&context, &folder), &context.resources);
        let mut settled = StageContext {
            folder: folder.to_string_lossy().into_owned(),
            environment: None,
            env: Default::default(),
            secrets: Environment::default(),
            ..StageContext::clone(&context)
        };
        let purpose = if context.action.command().is_none() {
            // An interpreter is a state, whatever it runs.
            let has_state = context.action.function().is_none_or(|it| site.stateful.contains(it));
            let owner = (has_state || need.get("gpu") > 0).then(|| {
                Box::new((first.task.stage, context.key, context.action.clone(), need.clone()))
            });
            Purpose::Functions { owner, memory: need.get("memory"), folder, variables }
        } else {
            settled.environment = Some(Environment(variables.into_iter().collect()));
            Purpose::Commands
        };
        let courier = site.courier.clone();
        Ok(Self { pool, context: Arc::new(settled), secrets, courier, purpose: Arc::new(purpose) })
    }
}

impl Site {
    /// `reason` follows "it".
    pub(super) fn unfit(&self, reason: String) -> Unfit {
        match self.may_decline {
            true => Unfit::Declined(reason),
            false => Unfit::Failed(format!("its worker {reason}")),
        }
    }

    /// Where the stage's tasks start, or a reason that follows "it".
    fn start_folder(&self, context: &StageContext, first: &Work) -> Result<PathBuf, String> {
        if self.may_decline
            && let Some(path) = first_unseen(context, first)
        {
            return Err(format!("cannot see {path}"));
        }
        let (folder, artifacts) = (Path::new(&context.folder), Path::new(&context.artifacts));
        let Some(files) = &context.files else { return Ok(folder.into()) };
        bundle::start_folder(files, folder, artifacts, &self.bundles)
            .map_err(|error| format!("cannot get the shipped files: {error}"))
    }
}

#[async_trait]
impl StageRunner for Stage {
    async fn run(&self, batch: &Batch) {
        let (pool, context) = (&self.pool, &self.context);
        let Some((share, warm)) = pool.acquire(&self.purpose, &context.resources, batch).await
        else {
            return;
        };
        let (gpus, watch) = (share.visible_gpus.as_deref(), Watch::new(self, batch));
        let slot = match warm {
            Some(slot) => Ok(slot),
            None => pool.spawner.spawn(self.purpose.clone(), gpus).await,
        };
        let survivor = match slot {
            Ok(slot) => watch.run(slot, gpus).await,
            Err(error) => {
                let cause = match Path::new(&context.folder).is_dir() {
                    true => format!("the worker cannot start a process: {error}"),
                    false => format!("the job's folder {} is gone", context.folder),
                };
                watch.fail_next(cause).await;
                None
            }
        };
        pool.release(share, survivor);
    }
}
