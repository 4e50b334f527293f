//! Runs a process under a real memory limit, as a container would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};

use crate::process::Run;
use crate::tools::Missing;

pub enum MemoryCap {
    /// A group of cgroup v1 inside this process's own, so that the limits on that still hold.
    Group(PathBuf),
    /// Under cgroup v2 the tree belongs to systemd, which makes a group of this many bytes for us.
    Scope(u64),
}

impl MemoryCap {
    pub fn new(bytes: u64) -> Result<Self> {
        let cap = Self::group(bytes).unwrap_or(Self::Scope(bytes));
        if let Err(error) = cap.confine(&Command::new("true")).read() {
            bail!(Missing(format!("the right to make a memory cgroup ({error})")));
        }
        Ok(cap)
    }

    fn group(bytes: u64) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let (_, own) = memberships.lines().find_map(|line| line.split_once(":memory:"))?;
        let name =
            format!("millrace-{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let path = PathBuf::from(format!("/sys/fs/cgroup/memory{own}/{name}"));
        fs::create_dir(&path).ok()?;
        let group = Self::Group(path.clone());
        fs::write(path.join("memory.limit_in_bytes"), bytes.to_string()).ok()?;
        fs::write(path.join("memory.swappiness"), "0").ok()?;
        Some(group)
    }

    /// A command that enters the cap and then becomes `inner`, keeping its process id.
    pub fn confine(&self, inner: &Command) -> Command {
        let mut outer;
        match self {
            Self::Group(path) => {
                outer = Command::new("sh");
                outer.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(path.join("cgroup.procs"));
            }
            Self::Scope(bytes) => {
                outer = Command::new("systemd-run");
                outer.args((!crate::tools::is_root()).then_some("--user"));
                outer.args([
                    "--scope",
                    "--quiet",
                    "-pMemorySwapMax=0",
                    &format!("-pMemoryMax={bytes}"),
                ]);
            }
        }
        outer.arg(inner.get_program()).args(inner.get_args());
        if let Some(folder) = inner.get_current_dir() {
            outer.current_dir(folder);
        }
        outer
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        if let Self::Group(path) = self {
            _ = fs::remove_dir(path);
        }
    }
}
