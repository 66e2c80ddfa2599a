//! A process tree on Windows is a job object, which ends its processes when it is closed.

use crate::sync::lock;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, ChildStderr, Command};
use std::sync::Mutex;
use win32job::{ExtendedLimitInfo, Job};

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub(super) struct Tree(Mutex<Option<Job>>);

impl Tree {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())
            .map_err(io::Error::other)?;
        let mut child = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
        if let Err(error) = job.assign_process(child.as_raw_handle() as isize)
            && child.try_wait()?.is_none()
        {
            child.kill()?;
            return Err(io::Error::other(error));
        }
        Ok((child, Self(Mutex::new(Some(job)))))
    }

    pub(super) fn is_alive(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// Windows has no gentler way.
    pub(super) fn terminate(&self) {
        self.kill();
    }

    pub(super) fn kill(&self) {
        lock(&self.0).take();
    }

    /// The system itself closes the job of a host that dies, so nothing watches over the tree.
    pub(super) fn release(&self) {}
}

/// Windows stops no process for using a console.
pub(super) fn stops_for_terminal(_: &Child) -> bool {
    false
}

/// No process can leave the job, so its pipes end with it.
pub(super) fn interruptible(pipe: ChildStderr) -> io::Result<(impl io::Read, impl Send)> {
    Ok((pipe, ()))
}
