//! Puts on record what booting machines have said of themselves.

use std::mem;

use super::{Pass, Reconciler, obstacles::Fault};
use crate::{
    BootNews,
    instances::{Change, Status},
};

impl Reconciler {
    /// Comes before the listing, which would take a failed machine for one that is merely gone.
    pub(super) fn take_boot_news(&mut self, pass: &mut Pass<'_>) {
        for (machine, news) in mem::take(&mut self.boot_news) {
            let Some(instance) = pass.instance_of(&machine).cloned() else {
                // A machine can be quicker than the answer that puts it on record.
                if pass.records().launches_after(0).next().is_some() {
                    self.boot_news.insert(machine, news);
                }
                continue;
            };
            if instance.status() == Status::Allocated {
                pass.update(instance.id, Change::Installing, "its set-up is running");
            }
            if let BootNews::Failed(report) = news
                && instance.status().is_booting()
            {
                pass.update(instance.id, Change::InstallFailed, &*report);
                let why = format!("{machine} {}", report.lines().next().unwrap_or_default());
                if let Some(pool) = self.offering_of(&instance).map(|it| it.pool.clone()) {
                    self.obstacles.strike(&pool, Fault::Start, instance.id, &why, pass);
                }
            }
        }
    }
}
