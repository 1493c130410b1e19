//! Carries out one publication. Every step may be repeated, by this leader or another.

use std::{
    io::{self, ErrorKind},
    sync::Arc,
};

use neap_protocol::layout::{self, MANIFEST};
use neap_scheduler::{Opaque, Part, ProductFile, Publication, PublishOutcome, StageSpec};
use neap_types::Cause;

use super::{
    Folder, Owner,
    claim::sweep,
    folder::each,
    manifest::{Entry, Manifest},
};
use crate::{DataPlane, outage::Outage};

pub(crate) struct Publisher {
    pub(crate) publication: Publication,
    pub(crate) owner: Owner,
    pub(crate) job_name: String,
    pub(crate) spec: StageSpec,
    /// By task index, when sealing a stage that has an input.
    pub(crate) shards: Vec<Opaque>,
    pub(crate) input_schema: Option<Arc<str>>,
}

impl Publisher {
    pub(crate) async fn run(&self, data: &dyn DataPlane) -> PublishOutcome {
        let output = self.spec.output.as_deref().unwrap_or_default();
        let (folder, mut outage) = (data.folder(output), Outage::default());
        loop {
            let error = match self.publish(data, &*folder).await {
                Ok(outcome) => return outcome,
                Err(error) => error,
            };
            let cause = format!("cannot publish to {output}: {error}");
            let kind = error.downcast_ref().map(io::Error::kind);
            if kind != Some(ErrorKind::TimedOut) || !outage.wait(&cause).await {
                return PublishOutcome::Failed(cause);
            }
        }
    }

    async fn publish(
        &self,
        data: &dyn DataPlane,
        folder: &dyn Folder,
    ) -> Result<PublishOutcome, Cause> {
        let Publication { parts, seal, .. } = &self.publication;
        if Owner::of(folder).await? != Some(self.owner) {
            return Err("the folder was removed, or taken over by another job".into());
        }
        if let Some((schema, cause)) = self.find_conflict(data) {
            for (index, part) in
                parts.iter().filter(|(_, it)| it.product.schema.as_ref() == Some(&schema))
            {
                self.withdraw(folder, *index, part).await?;
            }
            return Ok(PublishOutcome::Conflict(schema, cause));
        }
        let found = each(folder, parts, |(index, part)| self.reveal(folder, *index, part)).await?;
        let missing: Vec<_> =
            parts.iter().zip(found).filter(|(_, found)| !found).map(|(part, _)| part.0).collect();
        if !missing.is_empty() {
            return Ok(PublishOutcome::Missing(missing));
        }
        if !seal {
            return Ok(PublishOutcome::Published);
        }
        if let Some(united) = self.united_schema(data)? {
            return Ok(PublishOutcome::Differing(united));
        }
        self.seal(data, folder).await?;
        Ok(PublishOutcome::Sealed)
    }

    /// The oldest schema that does not go with those before it.
    fn find_conflict(&self, data: &dyn DataPlane) -> Option<(Arc<str>, String)> {
        let (source, schemas) = (self.spec.data()?, &self.publication.schemas);
        if schemas.len() < 2 || data.unite(source, schemas).is_ok() {
            return None;
        }
        (1..schemas.len()).find_map(|last| {
            let cause = data.unite(source, &schemas[..=last]).err()?;
            Some((schemas[last].clone(), cause))
        })
    }

    /// The schema to rewrite to, if the parts differ. Columns go by input order, not by who was first.
    fn united_schema(&self, data: &dyn DataPlane) -> Result<Option<Arc<str>>, String> {
        let mut distinct = Vec::new();
        for schema in self.publication.parts.iter().flat_map(|(_, part)| &part.product.schema) {
            if !distinct.contains(schema) {
                distinct.push(schema.clone());
            }
        }
        // Most readers refuse a file with no columns, as when a filter has matched nothing.
        if matches!(&distinct[..], [only] if !data.has_columns(only)) {
            return Ok(self.input_schema.clone().filter(|schema| data.has_columns(schema)));
        }
        let source = self.spec.data().filter(|_| distinct.len() > 1);
        source.map(|source| data.unite(source, &distinct)).transpose()
    }

    /// Gives the part's files their final names. If one exists under neither, the part is withdrawn
    /// and the answer is false.
    async fn reveal(&self, folder: &dyn Folder, index: u32, part: &Part) -> Result<bool, Cause> {
        for files in self.files_of(index, part).chunks(folder.calls_at_once()) {
            let found = each(folder, files, |(staged, file)| {
                reveal_file(folder, index, part, staged, file)
            });
            if found.await?.contains(&false) {
                self.withdraw(folder, index, part).await?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn files_of<'a>(&self, index: u32, part: &'a Part) -> Vec<(String, &'a ProductFile)> {
        layout::files_of(self.owner.key, self.publication.stage.task(index), part).collect()
    }

    async fn seal(&self, data: &dyn DataPlane, folder: &dyn Folder) -> Result<(), Cause> {
        let mut entries = Vec::new();
        for (task, Part { product, .. }) in &self.publication.parts {
            let inputs = self.shards.get(*task as usize).map(|it| data.objects(it)).transpose()?;
            entries.extend(product.files.iter().map(|file| Entry {
                name: file.name.to_string(),
                task: *task,
                bytes: file.bytes,
                rows: inputs.is_some().then_some(product.rows),
                inputs: inputs.clone(),
            }));
        }
        folder.sync(entries.iter().map(|entry| entry.name.clone()).collect()).await?;
        let manifest = Manifest {
            neap_manifest: Manifest::FORMAT,
            job: self.publication.stage.job.to_string(),
            name: self.job_name.clone(),
            stage: self.spec.name.clone(),
            rows: self.spec.data().map(|_| entries.iter().filter_map(|entry| entry.rows).sum()),
            parts: entries,
        };
        let mut text = serde_json::to_vec_pretty(&manifest)?;
        text.push(b'\n');
        // One that is already there was written by this job before a crash.
        if !folder.create(MANIFEST, text).await?
            && Manifest::read(folder, MANIFEST).await?.is_none()
        {
            return Err(format!("{MANIFEST} is not this job's; remove it and resume").into());
        }
        // Only now can no attempt win any more. What stays behind is hidden, and does no harm.
        let _ = sweep(folder).await;
        Ok(())
    }

    /// Removes what is visible of a part that will run again, so that its successor finds no file there.
    async fn withdraw(&self, folder: &dyn Folder, index: u32, part: &Part) -> io::Result<()> {
        folder.remove(MANIFEST).await?;
        let files = self.files_of(index, part);
        each(folder, &files, |(staged, file)| withdraw_file(folder, part, staged, file)).await?;
        Ok(())
    }
}

/// False if the file exists under neither name.
async fn reveal_file(
    folder: &dyn Folder,
    index: u32,
    part: &Part,
    staged: &str,
    ProductFile { name, bytes }: &ProductFile,
) -> Result<bool, Cause> {
    // In this order, a rename by another leader in between cannot hide the file.
    let is_staged = folder.size(staged).await?.is_some();
    let in_the_way =
        || format!("{name:?} is not the file that task {index} left; remove it and resume");
    match (is_staged, folder.size(name).await?) {
        (true, Some(_)) if folder.is_copy(staged, name).await? => folder.remove(staged).await?,
        (true, Some(_)) if !part.replaces && folder.size(staged).await?.is_some() => {
            return Err(in_the_way().into());
        }
        (true, _) => match folder.rename(staged, name).await {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && folder.size(name).await? == Some(*bytes) => {}
            renamed => renamed?,
        },
        (false, Some(found)) if found == *bytes => {}
        (false, Some(_)) if !part.replaces => return Err(in_the_way().into()),
        (false, _) => return Ok(false),
    }
    Ok(true)
}

async fn withdraw_file(
    folder: &dyn Folder,
    part: &Part,
    staged: &str,
    ProductFile { name, bytes }: &ProductFile,
) -> io::Result<()> {
    let is_published = match folder.size(staged).await? {
        None => folder.size(name).await? == Some(*bytes),
        Some(_) => folder.is_copy(staged, name).await?,
    };
    if part.replaces || is_published { folder.remove(name).await } else { Ok(()) }
}
