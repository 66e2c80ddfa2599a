//! A process tree on Unix is a process group.

use crate::sync::lock;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group, waitid,
};
use std::io::{self, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::Mutex;

/// Ends the group `$0` once its own input ends, which is when this process is gone. A server that
/// heeds the end of its input has a second to do so.
const WATCHDOG: &str = r#"read _; sleep 1; kill -TERM "-$0" && sleep 1 && kill -KILL "-$0""#;

pub(super) struct Tree {
    group: Pid,
    /// None on a system without `/bin/sh`.
    watchdog: Mutex<Option<Child>>,
}

impl Tree {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        // A parent-death signal would take unsafe code, and would reach no grandchild.
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &child.id().to_string()])
            .process_group(0)
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let tree = Self {
            group: Pid::from_child(&child),
            watchdog: Mutex::new(watchdog.ok()),
        };
        Ok((child, tree))
    }

    pub(super) fn is_alive(&self) -> bool {
        test_kill_process_group(self.group).is_ok()
    }

    pub(super) fn terminate(&self) {
        let _ = kill_process_group(self.group, Signal::TERM);
        // A process that is stopped takes the signal only once it goes on.
        let _ = kill_process_group(self.group, Signal::CONT);
    }

    pub(super) fn kill(&self) {
        let _ = kill_process_group(self.group, Signal::KILL);
    }

    /// The tree has been ended, and its id may soon be another's.
    pub(super) fn release(&self) {
        if let Some(mut watchdog) = lock(&self.watchdog).take() {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

/// Waits until `child` exits, and leaves it to be reaped. Gives true if it is stopped before that
/// for using the terminal, which a process group in the background may not do.
pub(super) fn stops_for_terminal(child: &Child) -> bool {
    let wait = |options| retry_on_intr(|| waitid(WaitId::Pid(Pid::from_child(child)), options));
    while let Ok(Some(status)) =
        wait(WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT)
        && let Some(signal) = status.stopping_signal()
    {
        if [Signal::TTIN, Signal::TTOU]
            .map(Signal::as_raw)
            .contains(&signal)
        {
            return true;
        }
        // Any other stop, such as a debugger's, is taken note of and waited out.
        let _ = wait(WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
    }
    false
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
