//! How to start a server, as plain data. It is here so that the config files' crate can give one.

use crate::prelude::*;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

/// A server that runs as a subprocess, and speaks on its standard input and output.
///
/// No shell is involved. The program gets only a few harmless environment variables, such as `PATH` and `HOME`, and
/// those that you add. When the client closes, it ends the program and every process that this has started.
///
/// To set its user or the like, connect to a `std::process::Command` instead.
///
/// ```
/// # use sansmcp_core::internal as sansmcp;
/// let server = sansmcp::Command::new("npx").args(["-y", "shop-server"]).env("SHOP_TOKEN", "made-up");
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use = "a command does nothing until a client connects to it"]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    /// Variables that are not passed on from this process.
    withheld: Vec<OsString>,
    inherit_env: bool,
    dir: Option<PathBuf>,
}

impl Command {
    /// The program, by its path or by a name in `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            args: Vec::new(),
            env: Vec::new(),
            withheld: Vec::new(),
            inherit_env: false,
            dir: None,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets an environment variable.
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets environment variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.env.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.as_ref().into(), value.as_ref().into())),
        );
        self
    }

    /// Passes on every environment variable of this process, including any secrets.
    pub fn inherit_env(self) -> Self {
        Self {
            inherit_env: true,
            ..self
        }
    }

    /// Sets the working directory.
    pub fn current_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: Some(dir.into()),
            ..self
        }
    }

    /// Keeps these variables of this process from the server; for `sansmcp::config`.
    #[doc(hidden)]
    pub fn withhold(mut self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().into());
        self.withheld.extend(names);
        self
    }

    #[doc(hidden)]
    pub fn get_withheld(&self) -> &[OsString] {
        &self.withheld
    }

    #[doc(hidden)]
    pub fn inherits_env(&self) -> bool {
        self.inherit_env
    }

    /// The program.
    pub fn get_program(&self) -> &OsStr {
        &self.program
    }

    /// The arguments.
    pub fn get_args(&self) -> impl ExactSizeIterator<Item = &OsStr> {
        self.args.iter().map(|arg| &**arg)
    }

    /// The working directory, if one has been set.
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }

    /// The variables that have been set.
    pub fn get_envs(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.env.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl fmt::Debug for Command {
    /// Arguments and the values of variables may be secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let env: Vec<_> = self.env.iter().map(|(name, _)| name).collect();
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("env", &env)
            .finish_non_exhaustive()
    }
}
