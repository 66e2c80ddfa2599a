//! An entry's `headersHelper`: a command line that prints headers.

use super::members::Pairs;
use super::shell;
use super::variables::Origin;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fmt};

/// It can be run again, as when the server has refused what it printed.
#[derive(Clone, PartialEq, Eq)]
pub struct HeadersHelper {
    line: String,
    folder: PathBuf,
    withheld: Vec<OsString>,
    variables: Pairs,
}

impl HeadersHelper {
    /// The line goes to the shell as it is written, and every value as a variable, so that none can become a command.
    pub(super) fn new(line: &str, server: &str, url: &str, origin: &Origin) -> Self {
        let is_users = origin.is_users && origin.plugin.is_none();
        let is_withheld =
            |name: &OsString| !(origin.host.helper_gets)(&name.to_string_lossy(), is_users);
        let mut variables = origin.exported.clone();
        variables.insert("CLAUDE_CODE_MCP_SERVER_NAME".into(), server.into());
        variables.insert("CLAUDE_CODE_MCP_SERVER_URL".into(), url.into());
        Self {
            line: line.into(),
            folder: origin.plugin.as_ref().unwrap_or(&origin.workspace).clone(),
            withheld: env::vars_os()
                .map(|(name, _)| name)
                .filter(is_withheld)
                .collect(),
            variables,
        }
    }

    /// Gives the headers that it prints, with their names in lower case.
    pub fn run(&self) -> Result<Vec<(String, String)>, String> {
        let mut command = shell::command(&self.line);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command.envs(&self.variables).current_dir(&self.folder);
        let printed = shell::run(&mut command).map_err(|error| error.to_string())?;
        let headers: Pairs = serde_json::from_str(printed.trim_start_matches('\u{feff}'))
            .map_err(|_| "it must print a JSON object of strings")?;
        Ok(headers
            .into_iter()
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .collect())
    }
}

impl fmt::Debug for HeadersHelper {
    /// Its line and its variables may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeadersHelper").finish_non_exhaustive()
    }
}
