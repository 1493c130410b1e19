//! What a job or a machine type gets for a name or resources that were left out.

use std::ffi::OsStr;

use neap_types::Resources;

/// Resources that have no CPU get one.
pub(crate) fn with_default_cpu(mut resources: Resources) -> Resources {
    resources.add(&Resources::cpus(1), u64::from(resources.get("cpu") == 0));
    resources
}

/// What a task asks for, given the `names` that were written, zeros included. It gets one CPU if
/// they leave that out, unless there are none at all.
pub(crate) fn request<'a>(amounts: Resources, names: impl Iterator<Item = &'a str>) -> Resources {
    let mut names = names.peekable();
    let is_exact = names.peek().is_none() || names.any(|name| name == "cpu");
    if is_exact { amounts } else { with_default_cpu(amounts) }
}

/// Makes a job's name from a file's.
pub(crate) fn name_after(file_name: Option<&OsStr>) -> String {
    let name = file_name.map(|name| name.to_string_lossy()).unwrap_or_default();
    let name: String = name.chars().filter(|c| !c.is_control()).take(40).collect();
    if name.is_empty() { "job".into() } else { name }
}
