//! Removing the logs and shipped files of dropped jobs from a local folder.

use std::{
    fs::{self, DirEntry},
    path::Path,
    time::{Duration, SystemTime},
};

use neap_protocol::layout;
use neap_scheduler::{JobId, Kept};

/// Files are shipped before their job is submitted, so young ones may belong to a job that is to come.
const BUNDLE_GRACE: Duration = Duration::from_secs(3600);

pub(crate) fn sweep(artifacts: &Path, kept: &Kept, now: SystemTime) {
    let entries = |folder| fs::read_dir(artifacts.join(folder)).into_iter().flatten().flatten();
    let is_dropped = |entry: &DirEntry| {
        let job = entry.file_name().to_str().and_then(|name| name.parse::<JobId>().ok());
        job.is_some_and(|job| job < kept.next_job && !kept.jobs.contains(&job))
    };
    let is_unused = |entry: &DirEntry| {
        let (name, modified) = (entry.file_name(), entry.metadata().and_then(|it| it.modified()));
        // The state may be a folder in which the user keeps files too.
        let hash = name.to_str().and_then(|it| it.split(|c: char| !c.is_ascii_hexdigit()).next());
        hash.is_some_and(|hash| hash.len() == 64 && !kept.bundles.contains(hash))
            && modified.is_ok_and(|modified| modified + BUNDLE_GRACE < now)
    };
    for entry in
        entries(layout::LOGS).filter(is_dropped).chain(entries(layout::BUNDLES).filter(is_unused))
    {
        let path = entry.path();
        if let Err(error) = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)) {
            tracing::debug!("cannot remove {}: {error}", path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_dropped_jobs_left_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [used, unused] = ["a", "b"].map(|digit| format!("files/{}.tar", digit.repeat(64)));
        let names =
            ["logs/1/a", "logs/2/a", "logs/3/a", "logs/notes/a", "files/cafe.txt", &used, &unused];
        for path in names.map(|name| folder.path().join(name)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let written = fs::metadata(folder.path().join(&unused)).unwrap().modified().unwrap();
        let kept =
            Kept { jobs: [JobId(2)].into(), next_job: JobId(3), bundles: ["a".repeat(64)].into() };
        let gone = |now| {
            sweep(folder.path(), &kept, now);
            names.into_iter().filter(|name| !folder.path().join(name).exists()).collect::<Vec<_>>()
        };
        assert_eq!(gone(written), ["logs/1/a"]);
        assert_eq!(gone(written + 2 * BUNDLE_GRACE), ["logs/1/a", &unused]);
    }
}
