//! A user's shell, with an empty home folder and a project in it.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

const SANSMCP: &str = env!("CARGO_BIN_EXE_sansmcp");

pub fn lab_server() -> String {
    let path = Path::new(SANSMCP)
        .with_file_name("examples")
        .join("lab")
        .with_extension(std::env::consts::EXE_EXTENSION);
    assert!(
        path.exists(),
        "run `cargo test` without `--test`, so that it builds the examples"
    );
    path.to_str().unwrap().into()
}

pub struct Shell {
    home: tempfile::TempDir,
    /// What names the server, after the other arguments.
    pub target: Vec<String>,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new(target: &[&str]) -> Self {
        let shell = Self {
            home: tempfile::tempdir().unwrap(),
            target: target.iter().map(|word| (*word).into()).collect(),
        };
        fs::create_dir(shell.path("project")).unwrap();
        shell
    }

    pub fn with_lab() -> Self {
        Self::new(&["--", &lab_server()])
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// The arguments are split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.untargeted(args);
        command.args(&self.target);
        command
    }

    pub fn untargeted(&self, args: &str) -> Command {
        let mut command = Command::new(SANSMCP);
        command
            .args(args.split(' '))
            .current_dir(self.path("project"));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .env("TERM", "xterm");
        #[cfg(windows)]
        command.env("LOCALAPPDATA", self.home.path()).envs(
            ["COMSPEC", "PATHEXT", "SYSTEMROOT"]
                .map(|name| (name, std::env::var_os(name).unwrap())),
        );
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Ran {
        self.command(args).output().unwrap().into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        words.iter().for_each(|word| {
            assert!(
                self.stderr.contains(word),
                "no {word:?} in: {}",
                self.stderr
            )
        });
        self
    }
}
