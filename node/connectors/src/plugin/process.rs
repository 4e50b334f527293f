//! A plugin's process, in a group of its own, which ends when this is dropped.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group, waitid,
    waitpgid,
};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;

pub(super) struct Pipes {
    pub(super) input: Sender,
    pub(super) output: Receiver,
    pub(super) errors: Receiver,
}

/// It is emptied before the process is reaped, after which the id may be another's.
type Living = Arc<Mutex<Option<Pid>>>;

pub(super) struct Process {
    living: Living,
    status: watch::Receiver<Option<ExitStatus>>,
}

impl Process {
    /// A thread starts and reaps it, since the task's runtime may be gone before the process is.
    pub(super) fn spawn(executable: &Path) -> io::Result<(Self, Pipes)> {
        let mut command = Command::new(executable);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        #[cfg(target_os = "linux")]
        die_with_this_worker(&mut command);
        let (report, spawned) = mpsc::channel();
        let (ended, status) = watch::channel(None);
        let process = Self { living: Living::default(), status };
        let living = process.living.clone();
        thread::Builder::new().name("plugin".into()).spawn(move || match command.spawn() {
            Err(error) => drop(report.send(Err(error))),
            Ok(mut child) => {
                *living.lock() = Some(Pid::from_child(&child));
                drop(report.send(Ok((
                    child.stdin.take(),
                    child.stdout.take(),
                    child.stderr.take(),
                ))));
                ended.send_replace(reap(child, &living));
            }
        })?;
        let (Some(input), Some(output), Some(errors)) =
            spawned.recv().map_err(io::Error::other)??
        else {
            unreachable!("all three are piped");
        };
        let pipes = Pipes {
            input: Sender::from_owned_fd(OwnedFd::from(input))?,
            output: Receiver::from_owned_fd(OwnedFd::from(output))?,
            errors: Receiver::from_owned_fd(OwnedFd::from(errors))?,
        };
        Ok((process, pipes))
    }

    pub(super) async fn ended(&mut self) -> Option<ExitStatus> {
        *self.status.wait_for(Option::is_some).await.ok()?
    }

    pub(super) fn kill(&self) {
        kill(&self.living);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn kill(living: &Living) {
    let mut living = living.lock();
    if let Some(pid) = living.take() {
        // It may have left its group.
        let _ = (kill_process_group(pid, Signal::KILL), kill_process(pid, Signal::KILL));
    }
}

fn reap(mut child: Child, living: &Living) -> Option<ExitStatus> {
    let pid = Pid::from_child(&child);
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    while matches!(waitid(WaitId::Pid(pid), without_reaping), Err(Errno::INTR)) {}
    kill(living);
    let status = child.wait().ok();
    // A worker that is a container's first process inherits the plugin's children.
    while rustix::process::getpid().is_init()
        && matches!(waitpgid(pid, WaitOptions::empty()), Ok(_) | Err(Errno::INTR))
    {}
    status
}

/// The kernel kills it when the thread that started it ends, as by a SIGKILL of the worker.
#[cfg(target_os = "linux")]
fn die_with_this_worker(command: &mut Command) {
    use rustix::process::{getpid, getppid, set_parent_process_death_signal};
    let worker = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(worker) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec, the closure makes two system calls, and neither allocates nor
    // takes a lock.
    unsafe { command.pre_exec(arm) };
}
