//! A process tree on Unix is a process group.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use std::io::{self, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command};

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

struct Interruptible(ChildStderr, PipeReader);

/// A pipe that also ends when the second value is dropped: a process that has left the group may hold it open.
pub(super) fn interruptible(pipe: ChildStderr) -> io::Result<(impl Read, impl Send)> {
    io::pipe().map(|(farewell, waver)| (Interruptible(pipe, farewell), waver))
}

impl Read for Interruptible {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut both = [
            PollFd::new(&self.0, PollFlags::IN),
            PollFd::new(&self.1, PollFlags::IN),
        ];
        poll(&mut both, None)?;
        if both[0].revents().is_empty() {
            Ok(0)
        } else {
            self.0.read(buffer)
        }
    }
}
