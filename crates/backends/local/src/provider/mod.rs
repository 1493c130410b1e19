//! Machines as child processes. The main type is [`LocalProvider`].

mod host;
mod launch;
mod registry;
mod spawn;
mod strays;

use std::{
    ffi::OsString,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use neap_cloud::{CloudError, CloudProvider, Grants, Machine, Offering, Shape};
use neap_types::{MachineId, RequestId};

use crate::{LocalError, files::blocking};
use launch::Launcher;
use registry::Registry;
use spawn::Program;

/// A [`CloudProvider`] whose machines are processes on this host. One folder is one cluster.
///
/// A machine runs in a session of its own and outlives its launcher. Any provider on the same
/// folder lists and ends it. Its main process gets the launcher's environment, with
/// [`MACHINE_VARIABLE`], [`MACHINE_DIR_VARIABLE`] and [`RESOURCES_VARIABLE`] added, and must keep its
/// standard input open: that is the lock which shows it to be alive.
///
/// Terminating a machine sends its main process SIGTERM, and half a second later kills what is left.
/// A machine is listed as terminated once its main process and everything that it started are
/// gone, and stays listed for two minutes. On Linux that means its process group and every process
/// that has inherited its [`MACHINE_VARIABLE`]. Elsewhere it means only the group, and only if the
/// main process or its launcher still runs.
///
/// On Linux, machines that outlive the folder are still listed and ended: their environment names a
/// disk in it. Their request and offering are lost with their records, and are listed as `unknown`.
///
/// A request is remembered for a week, and for as long as any of its machines runs. It may be
/// forgotten if the host loses power, which ends its machines too.
///
/// [`MACHINE_VARIABLE`]: neap_cloud::MACHINE_VARIABLE
/// [`MACHINE_DIR_VARIABLE`]: neap_cloud::MACHINE_DIR_VARIABLE
/// [`RESOURCES_VARIABLE`]: neap_cloud::RESOURCES_VARIABLE
#[derive(Clone, Debug)]
pub struct LocalProvider(Arc<Launcher>);

impl LocalProvider {
    /// A provider whose machines each run `program` with `args`. Only a launch makes any file.
    pub fn new(
        folder: &Path,
        offerings: Vec<Offering>,
        program: PathBuf,
        args: Vec<OsString>,
    ) -> Self {
        // A machine may change its working folder, and must still find its disk.
        let folder = path::absolute(folder).unwrap_or_else(|_| folder.into());
        let registry = Registry::new(&folder.join("machines"));
        Self(Arc::new(Launcher { registry, offerings, program: Program { path: program, args } }))
    }

    /// The file that takes a machine's standard output and error. It is kept for a week after its
    /// last write, unless the machine ends without writing anything.
    pub fn log_file(&self, machine: &MachineId) -> PathBuf {
        self.0.registry.log_file(machine)
    }
}

#[async_trait]
impl CloudProvider for LocalProvider {
    async fn offerings(&self) -> Result<Vec<Offering>, CloudError> {
        Ok(self.0.offerings.clone())
    }

    async fn launch(&self, request: &RequestId, shape: &Shape) -> Result<Grants, CloudError> {
        let (launcher, request, shape) = (self.0.clone(), request.clone(), shape.clone());
        blocking(move || launcher.launch(&request, &shape)).await
    }

    async fn list(&self) -> Result<Vec<Machine>, CloudError> {
        let launcher = self.0.clone();
        blocking(move || {
            let registry = &launcher.registry;
            let failed = LocalError::io(registry.folder());
            registry.list().map_err(|error| CloudError::Unavailable(failed(error).into()))
        })
        .await
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<(), CloudError> {
        let (launcher, machines) = (self.0.clone(), machines.iter().cloned().collect());
        blocking(move || {
            let registry = &launcher.registry;
            let problem = match registry.terminate(&machines) {
                Ok(true) => return Ok(()),
                Ok(false) => "a machine's processes have not all ended yet".into(),
                Err(error) => LocalError::io(registry.folder())(error).into(),
            };
            Err(CloudError::OutcomeUnknown(problem))
        })
        .await
    }
}
