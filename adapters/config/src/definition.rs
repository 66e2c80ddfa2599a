//! One server's definition, in the same form whichever host's words it was written in.

use super::host::Host;
use super::members::{Pairs, list, pairs, text};
use serde_json::{Value, json};

#[derive(Clone)]
pub(super) struct Definition {
    pub(super) reach: Reach,
    pub(super) env: Pairs,
    /// Variables that it gets if they are set, and those that it needs.
    pub(super) passed_on: Vec<String>,
    pub(super) needed: Vec<String>,
    /// Those that `env` sets to null, and that it therefore does not inherit.
    pub(super) withheld: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Reach {
    Program(Program),
    Remote(Remote),
}

#[derive(Clone)]
pub(super) struct Program {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// `command` may be a whole command line.
    pub(super) may_be_a_line: bool,
    pub(super) env_file: Option<String>,
    pub(super) cwd: Option<String>,
}

#[derive(Clone)]
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) headers: Pairs,
    /// Headers by the variables that hold them. One whose variable is not set is left out.
    pub(super) header_variables: Pairs,
    pub(super) token_variable: Option<String>,
    /// A command line that prints further headers, as a JSON object.
    pub(super) helper: Option<String>,
}

const REMOTE_TYPES: [&str; 9] = [
    "",
    "http",
    "httpsse",
    "httpstream",
    "https",
    "remote",
    "sse",
    "streamable",
    "streamablehttp",
];
const COMMAND: [&str; 3] = ["command", "cmd", "path"];

/// Whether an entry says how to reach its server.
pub(super) fn is_whole(server: &Value) -> bool {
    COMMAND
        .iter()
        .chain(Host::USUAL.url_keys)
        .chain(&["transport"])
        .any(|key| !server[key].is_null())
}

fn by_lower_case(pairs: Pairs) -> Pairs {
    pairs
        .into_iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .collect()
}

impl Remote {
    fn read(url: String, server: &Value) -> Result<Self, String> {
        let mut headers = by_lower_case(pairs(&server["requestOptions"], &["headers"])?);
        headers.extend(by_lower_case(pairs(server, &["headers", "http_headers"])?));
        if let Some(token) = text(server, &["bearer_token", "apiKey"])? {
            headers
                .entry("authorization".into())
                .or_insert(format!("Bearer {token}"));
        }
        Ok(Self {
            url,
            headers,
            header_variables: by_lower_case(pairs(server, &["env_http_headers"])?),
            token_variable: text(server, &["bearer_token_env_var"])?,
            helper: text(server, &["headersHelper", "http_headers_helper"])?,
        })
    }
}

impl Definition {
    pub(super) fn read(server: &Value, host: &Host) -> Result<Self, String> {
        // Zed once nested the program's settings, and some hosts nest those of the transport.
        let nested = ["command", "transport"].map(|key| &server[key]);
        let server = nested
            .into_iter()
            .find(|inner| inner.is_object())
            .unwrap_or(server);
        // opencode has the program and its arguments in one list.
        let mut words = match server["command"].is_array() {
            true => list(server, "command")?,
            false => text(server, &COMMAND)?.into_iter().collect(),
        }
        .into_iter();
        let url = text(server, host.url_keys)?;
        let kind = text(server, &["type", "transport", "transportType"])?.unwrap_or_default();
        let reach = match (
            &*kind.to_ascii_lowercase().replace(['-', '_', ' ', '+'], ""),
            words.next(),
            url,
        ) {
            ("", Some(_), Some(_)) => {
                return Err(
                    "it has both a `command` and a `url`, and no `type` that says which to use"
                        .into(),
                );
            }
            ("" | "stdio" | "local", Some(command), _) => {
                let args: Vec<_> = words.chain(list(server, "args")?).collect();
                Reach::Program(Program {
                    command,
                    may_be_a_line: !server["command"].is_array()
                        && (args.is_empty() || host.splits_command),
                    args,
                    env_file: text(server, &["envFile"])?,
                    cwd: text(server, &["cwd", "workingDirectory", "working_directory"])?,
                })
            }
            (kind, _, Some(url)) if REMOTE_TYPES.contains(&kind) => {
                Reach::Remote(Remote::read(url, server)?)
            }
            (_, None, None) => return Err("it has neither a `command` nor a `url`".into()),
            (_, command, _) => {
                let member = if command.is_some() { "command" } else { "url" };
                return Err(format!(
                    "the type `{kind}` is not supported with a `{member}`"
                ));
            }
        };
        // Only Goose has variables for a URL and its headers.
        let server = match (&reach, host.expansion.only_own) {
            (Reach::Program(_), _) | (_, true) => server,
            _ => &Value::Null,
        };
        Ok(Self {
            reach,
            env: pairs(server, &["env", "envs", "environment"])?,
            passed_on: list(server, "env_vars")?,
            needed: list(server, "env_keys")?,
            withheld: server["env"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| value.is_null())
                .map(|(name, _)| name.clone())
                .collect(),
        })
    }

    /// Equal for two that reach the same server in the same way, in whichever host's words.
    pub(super) fn identity(&self) -> String {
        let reach = match &self.reach {
            Reach::Program(program) => {
                json!([program.command, program.args, program.env_file, program.cwd])
            }
            Reach::Remote(remote) => {
                let mut headers = remote.headers.clone();
                let variables = remote.header_variables.iter();
                headers.extend(
                    variables.map(|(name, variable)| (name.clone(), format!("${{{variable}}}"))),
                );
                let token = remote.token_variable.iter();
                headers.extend(
                    token.map(|variable| {
                        ("authorization".into(), format!("Bearer ${{{variable}}}"))
                    }),
                );
                json!([remote.url, headers, remote.helper])
            }
        };
        json!([reach, self.env, self.passed_on, self.needed])
            .to_string()
            .replace("${env:", "${")
    }
}
