//! Reads the files in which MCP hosts list their servers.
//!
//! Those of Claude Desktop, Claude Code, Cursor, VS Code, Zed and Codex are understood, as JSON with
//! comments and trailing commas, or as TOML. Reading launches nothing.
//!
//! ```no_run
//! use sansmcp::{blocking::Client, config::Servers};
//!
//! let servers = Servers::discover(".");
//! let client = Client::connect(servers.get("git")?.resolve()?)?;
//! # Ok::<(), sansmcp::Error>(())
//! ```

mod definition;
mod files;
mod variables;

use crate::builder::invalid;
use crate::target::Kind;
use crate::{Command, Error, Result, Target};
use definition::Definition;
use std::path::{Path, PathBuf};
use std::{env, fmt};

/// The servers that one or more files define.
#[derive(Debug, Clone, Default)]
pub struct Servers {
    entries: Vec<Entry>,
    problems: Vec<Error>,
    /// One of the user's own files cannot be read, so it is not known which names are taken.
    blind: Option<Error>,
}

/// One server as a file defines it, with its variables not yet filled in.
#[derive(Clone)]
pub struct Entry {
    name: String,
    file: PathBuf,
    workspace: PathBuf,
    /// It comes from a project's file, which whoever cloned the project may never have read.
    from_project: bool,
    disabled: bool,
    definition: Result<Definition, String>,
}

/// How to reach a server. It converts into a [`Target`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// Start this program.
    Command(Command),
    /// Connect to a URL.
    #[non_exhaustive]
    Url {
        /// The URL.
        url: String,
        /// The names and values of the headers to send.
        headers: Vec<(String, String)>,
    },
}

impl Servers {
    /// Reads one file. `${workspaceFolder}` is the project that the file is in, if it has a
    /// project's file name, and else the current directory.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let (file, mut servers) = (files::absolute(file.as_ref()), Self::default());
        let workspace = files::project_of(&file).unwrap_or_else(|| files::absolute(Path::new(".")));
        servers.entries = files::read(&file, &workspace)?
            .ok_or_else(|| invalid(format!("{}: there is no such file", file.display())))?;
        Ok(servers)
    }

    /// Reads the user's own files of every host, and those of the project in the folder `project`.
    /// A file that cannot be read costs only itself; see [`problems`](Self::problems).
    pub fn discover(project: impl AsRef<Path>) -> Self {
        let (workspace, mut servers) = (files::absolute(project.as_ref()), Self::default());
        let own = files::of_user();
        let of_project = files::of_project(&workspace).filter(|file| !own.contains(file));
        for (file, from_project) in own
            .iter()
            .cloned()
            .map(|file| (file, false))
            .chain(of_project.map(|file| (file, true)))
        {
            match files::read(&file, &workspace) {
                Ok(entries) => servers
                    .entries
                    .extend(entries.into_iter().flatten().map(|entry| Entry {
                        from_project,
                        ..entry
                    })),
                Err(error) => {
                    servers.blind = servers.blind.or((!from_project).then(|| error.clone()));
                    servers.problems.push(error);
                }
            }
        }
        servers
    }

    /// Every definition that was found. Several may have one name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Why files could not be read, each with its path and line.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// The server called `name`.
    ///
    /// Fails if two files define it differently, so that a project cannot take over a server of the
    /// user's; and for the same reason if only the project defines it while a file of the user's is broken.
    pub fn get(&self, name: &str) -> Result<&Entry> {
        let named: Vec<&Entry> = self
            .entries
            .iter()
            .filter(|entry| entry.name == name)
            .collect();
        let Some(first) = named.iter().find(|entry| !entry.disabled).or(named.first()) else {
            let mut known: Vec<_> = self.entries.iter().map(Entry::name).collect();
            known.sort_unstable();
            known.dedup();
            let known = if known.is_empty() {
                "none was found".into()
            } else {
                format!("there are: {}", known.join(", "))
            };
            let problems: String = self
                .problems
                .iter()
                .map(|problem| format!("; {problem}"))
                .collect();
            return Err(invalid(format!(
                "no server is called `{name}` ({known}){problems}"
            )));
        };
        if let Some(other) = named
            .iter()
            .find(|other| other.definition != first.definition)
        {
            let (first, other) = (first.file.display(), other.file.display());
            return Err(invalid(format!(
                "the server `{name}` is defined differently in {first} and in {other}"
            )));
        }
        match self
            .blind
            .as_ref()
            .filter(|_| named.iter().all(|entry| entry.from_project))
        {
            Some(problem) => Err(invalid(format!(
                "cannot tell whether the project's `{name}` takes the place of a server of yours: {problem}"
            ))),
            None => Ok(first),
        }
    }
}

impl Entry {
    /// The name that the file gives it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Whether the file turns it off.
    pub fn is_disabled(&self) -> bool {
        self.disabled
    }

    /// The program's name, or the URL's scheme and host: nothing that may be a secret.
    /// Fails if the definition is wrong.
    pub fn summary(&self) -> Result<String> {
        self.definition
            .as_ref()
            .map(Definition::summary)
            .map_err(|why| self.fault(why))
    }

    /// Fills the variables in from the environment. Fails if one is not set, or the server is turned off.
    pub fn resolve(&self) -> Result<Launch> {
        self.resolve_with(|name| env::var(name).ok())
    }

    /// Fills the variables in from `lookup`. It is asked for `${input:id}` by the name `input:id`.
    pub fn resolve_with(&self, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<Launch> {
        let definition = self.definition.as_ref().map_err(|why| self.fault(why))?;
        if self.disabled {
            return Err(self.fault("it is turned off"));
        }
        definition
            .resolve(&self.workspace, &mut lookup)
            .map_err(|why| self.fault(&why))
    }

    fn fault(&self, why: &str) -> Error {
        invalid(format!(
            "{}: the server `{}`: {why}",
            self.file.display(),
            self.name
        ))
    }
}

impl From<Launch> for Target {
    fn from(launch: Launch) -> Self {
        match launch {
            Launch::Command(command) => command.into(),
            Launch::Url { url, headers } => Self(Kind::Url(url, headers)),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("name", &self.name)
            .field("file", &self.file)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(command) => command.fmt(f),
            Self::Url { url, .. } => f
                .debug_tuple("Url")
                .field(&definition::origin(url))
                .finish(),
        }
    }
}
