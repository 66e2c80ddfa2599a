use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

/// The command on a pseudo-terminal.
pub struct Terminal {
    child: Child,
    screen: File,
    shown: Vec<u8>,
}

impl Terminal {
    pub fn run(mut command: Command) -> Self {
        use rustix::fs::{Mode, OFlags, open};
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&screen, rustix::io::FdFlags::CLOEXEC)
            .and(grantpt(&screen))
            .and(unlockpt(&screen))
            .unwrap();
        let name = ptsname(&screen, Vec::new()).unwrap();
        let side = || {
            open(
                &name,
                OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .unwrap()
        };
        Self {
            child: command
                .stdin(side())
                .stdout(side())
                .stderr(side())
                .spawn()
                .unwrap(),
            screen: screen.into(),
            shown: Vec::new(),
        }
    }

    /// Waits for `prompt`, and then types `answer`.
    pub fn answer(&mut self, prompt: &str, answer: &str) {
        self.wait_for(prompt);
        writeln!(self.screen, "{answer}").unwrap();
    }

    /// Gives the exit status after a Ctrl-C at `prompt`.
    pub fn interrupt(mut self, prompt: &str) -> Option<i32> {
        self.wait_for(prompt);
        crate::signals::signal("INT", self.child.id());
        self.child.wait().unwrap().code()
    }

    fn wait_for(&mut self, prompt: &str) {
        let (start, mut byte) = (self.shown.len(), [0]);
        while !self.shown[start..].ends_with(prompt.as_bytes()) {
            assert!(
                self.screen.read_exact(&mut byte).is_ok(),
                "no {prompt:?} in: {}",
                String::from_utf8_lossy(&self.shown)
            );
            self.shown.extend(byte);
        }
    }

    /// All that was shown, once the command has succeeded.
    pub fn finish(mut self) -> String {
        let _ = self.screen.read_to_end(&mut self.shown);
        let shown = String::from_utf8(self.shown).unwrap();
        assert!(self.child.wait().unwrap().success(), "{shown}");
        shown
    }
}
