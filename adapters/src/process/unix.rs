//! A process tree on Unix is a process group.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

pub(super) struct Tree(Pid);

impl Tree {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let tree = Self(Pid::from_child(&child));
        Ok((child, tree))
    }

    pub(super) fn is_alive(&self) -> bool {
        test_kill_process_group(self.0).is_ok()
    }

    pub(super) fn terminate(&self) {
        let _ = kill_process_group(self.0, Signal::TERM);
    }

    pub(super) fn kill(&self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}
