//! A worker's GPUs, and which task has how much of each. The main type is [`Gpus`].

use std::{
    cmp::Reverse,
    env,
    fs::{self, File},
    path::Path,
};

use crate::slot::GPU_VARIABLE;

/// One device, in the thousandths that resources are counted in.
const WHOLE: u64 = 1000;
/// Far above any machine.
const DEVICES_MAX: u64 = 4096;

/// Devices, named as in `CUDA_VISIBLE_DEVICES`.
#[derive(Debug, Default)]
pub struct Gpus {
    names: Vec<String>,
    used: Vec<u64>,
    /// Keep the other workers of this host off these devices.
    _locks: Vec<File>,
}

/// The devices of one task, and how much it has of each.
#[derive(Debug, Default)]
pub(super) struct Grant {
    devices: Vec<usize>,
    each: u64,
}

impl Gpus {
    /// Those that this process's `CUDA_VISIBLE_DEVICES` names, or else all of NVIDIA's driver.
    pub fn detect() -> Self {
        let names = match env::var(GPU_VARIABLE) {
            Ok(list) => listed(&list),
            Err(_) => (0..count_device_files(Path::new("/dev"))).map(|it| it.to_string()).collect(),
        };
        Self { names, ..Self::default() }
    }

    /// All of them, as an amount of the resource `gpu`.
    pub fn amount(&self) -> u64 {
        self.names.len() as u64 * WHOLE
    }

    /// The devices for a worker that offers `amount`. If there are too few they repeat, and if there
    /// are none they are numbered from 0. Workers that name one folder of `locks` take different ones.
    #[must_use]
    pub fn offering(self, amount: u64, locks: Option<&Path>) -> Self {
        let count = amount.div_ceil(WHOLE).min(DEVICES_MAX) as usize;
        let locked =
            self.names.iter().filter_map(|name| Some((name.clone(), claim(locks?, name)?)));
        let (mut names, locks): (Vec<_>, _) = locked.take(count).unzip();
        let rest = self.names.iter().cycle().cloned().chain((0..count).map(|it| it.to_string()));
        names.extend(rest.take(count - names.len()));
        Self { names, used: vec![0; count], _locks: locks }
    }

    /// Whole devices, or for less than one a part of the fullest that has room.
    pub(super) fn grant(&mut self, amount: u64) -> Option<Grant> {
        let (each, count) = (amount.min(WHOLE), amount.div_ceil(WHOLE) as usize);
        if count == 0 {
            return Some(Grant::default());
        }
        let mut devices: Vec<_> =
            (0..self.used.len()).filter(|&it| self.used[it] + each <= WHOLE).collect();
        devices.sort_by_key(|&it| Reverse(self.used[it]));
        devices.truncate(count);
        (devices.len() == count.min(self.used.len())).then_some(())?;
        devices.iter().for_each(|&it| self.used[it] += each);
        Some(Grant { devices, each })
    }

    pub(super) fn give_back(&mut self, grant: &Grant) {
        grant.devices.iter().for_each(|&it| self.used[it] -= grant.each);
    }

    /// The value of `CUDA_VISIBLE_DEVICES`. A worker with no GPU leaves that alone.
    pub(super) fn visible(&self, grant: &Grant) -> Option<String> {
        let names = grant.devices.iter().map(|&it| self.names[it].as_str());
        (!self.names.is_empty()).then(|| names.collect::<Vec<_>>().join(","))
    }
}

/// As CUDA reads it: up to the first entry that is no device.
fn listed(list: &str) -> Vec<String> {
    let is_device = |name: &&str| {
        name.parse::<u32>().is_ok() || name.starts_with("GPU-") || name.starts_with("MIG-")
    };
    list.split(',').map(str::trim).take_while(is_device).map(String::from).collect()
}

/// A container has only its own devices' files, and CUDA numbers those from 0.
fn count_device_files(folder: &Path) -> usize {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name());
    names.filter_map(|name| name.to_str()?.strip_prefix("nvidia")?.parse::<u32>().ok()).count()
}

fn claim(folder: &Path, name: &str) -> Option<File> {
    fs::create_dir_all(folder).ok()?;
    File::create(folder.join(name.replace('/', "-"))).ok().filter(|file| file.try_lock().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(list: &str) -> Gpus {
        Gpus { names: listed(list), ..Gpus::default() }
    }

    #[test]
    fn devices_are_found_by_their_files_or_their_list() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["nvidia3", "nvidia5", "nvidiactl", "nvidia-uvm", "null"] {
            File::create(folder.path().join(name)).unwrap();
        }
        assert_eq!(count_device_files(folder.path()), 2);
        assert_eq!(listed("2, GPU-ab,-1,3"), ["2", "GPU-ab"]);
        assert!(listed("").is_empty() && listed("NoDevFiles").is_empty());
    }

    #[test]
    fn whole_devices_are_apart_and_fractions_are_packed() {
        let mut gpus = host("4,5,6,7").offering(4000, None);
        let grants = [500, 2000, 400, 600, 0].map(|amount| gpus.grant(amount).unwrap());
        assert_eq!(
            grants.each_ref().map(|it| gpus.visible(it).unwrap()),
            ["4", "5,6", "4", "7", ""]
        );
        assert!(gpus.grant(500).is_none());
        gpus.give_back(&grants[1]);
        assert_eq!(gpus.grant(1500).unwrap().devices, [1, 2]);
        assert_eq!(Gpus::default().visible(&Grant::default()), None);
    }

    #[test]
    fn workers_of_one_host_take_different_devices() {
        let locks = tempfile::tempdir().unwrap();
        let workers = [1000, 2000].map(|it| host("0,1,2").offering(it, Some(locks.path())));
        assert_eq!(workers.each_ref().map(|it| it.names.join(",")), ["0", "1,2"]);
        assert_eq!(host("").offering(2000, Some(locks.path())).names, ["0", "1"]);
    }
}
