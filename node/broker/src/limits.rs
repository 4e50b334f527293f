//! Sizes the broker to what its process may use.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const OPEN_LOGS_MAX: u64 = 32_768;
const QUEUED_BYTES_MAX: u64 = 512 << 20;

/// Raises the limit on descriptors as far as it goes, and gives half of it to segment files.
pub(crate) fn open_logs_max() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile)
        .current
        .map_or(OPEN_LOGS_MAX, |limit| (limit / 2).min(OPEN_LOGS_MAX)) as usize
}

/// The memory for requests that are being read: a quarter of the container's.
pub(crate) fn queued_bytes_max() -> usize {
    memory_limit().map_or(QUEUED_BYTES_MAX, |limit| (limit / 4).min(QUEUED_BYTES_MAX)) as usize
}

/// The lowest limit of this process's cgroup and those above it, in either version of cgroups.
fn memory_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit_of = |group: &Path| {
            fs::read_to_string(Path::new(mount).join(group).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit_of).min()
    });
    limits.min()
}
