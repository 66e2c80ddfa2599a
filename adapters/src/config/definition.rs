//! One server's definition, in the same form whichever host's words it was written in.

use super::launch::{Launch, origin};
use super::variables::{Lookup, expand};
use crate::Command;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

type Pairs = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Definition {
    Program {
        command: String,
        args: Vec<String>,
        env: Pairs,
        passed_on: Vec<String>,
        env_file: Option<String>,
        cwd: Option<String>,
    },
    Remote {
        url: String,
        headers: Pairs,
    },
}

/// People leave the quotes off ports and flags.
fn scalar(value: &Value, key: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.replace("${env:", "${")),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}` must be text")),
    }
}

fn text(server: &Value, keys: &[&str]) -> Result<Option<String>, String> {
    let found = keys
        .iter()
        .find(|key| !server[key].is_null())
        .map(|key| scalar(&server[key], key))
        .transpose()?;
    Ok(found
        .map(|text| text.trim().to_owned())
        .filter(|text| !text.is_empty()))
}

fn list(server: &Value, key: &str) -> Result<Vec<String>, String> {
    match &server[key] {
        Value::Null => Ok(Vec::new()),
        Value::Array(entries) => entries
            .iter()
            .map(|entry| scalar(entry, &format!("{key}[]")))
            .collect(),
        _ => Err(format!("`{key}` must be a list")),
    }
}

fn pairs(server: &Value, keys: &[&str]) -> Result<Pairs, String> {
    let mut pairs = Pairs::new();
    for key in keys.iter().filter(|key| !server[key].is_null()) {
        let members = server[key]
            .as_object()
            .ok_or_else(|| format!("`{key}` must be an object"))?;
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            pairs.insert(name.clone(), scalar(value, &format!("{key}.{name}"))?);
        }
    }
    Ok(pairs)
}

impl Definition {
    pub(super) fn read(server: &Value) -> Result<Self, String> {
        // Zed once nested the program's settings, and some hosts nest those of the transport.
        let server = ["command", "transport"]
            .iter()
            .map(|key| &server[key])
            .find(|inner| inner.is_object())
            .unwrap_or(server);
        let command = text(server, &["command", "path"])?;
        let url = text(server, &["url", "serverUrl", "httpUrl"])?;
        let kind = text(server, &["type", "transport", "transportType"])?.unwrap_or_default();
        match (
            &*kind.to_ascii_lowercase().replace(['-', '_', ' ', '+'], ""),
            command,
            url,
        ) {
            ("", Some(_), Some(_)) => {
                Err("it has both a `command` and a `url`, and no `type` to choose by".into())
            }
            ("" | "stdio" | "local", Some(command), _) => Ok(Self::Program {
                command,
                args: list(server, "args")?,
                env: pairs(server, &["env", "environment"])?,
                passed_on: list(server, "env_vars")?,
                env_file: text(server, &["envFile"])?,
                cwd: text(server, &["cwd", "workingDirectory", "working_directory"])?,
            }),
            (
                "" | "http" | "https" | "streamablehttp" | "streamable" | "httpstream" | "sse"
                | "httpsse" | "remote",
                _,
                Some(url),
            ) => {
                let mut headers = pairs(server, &["headers", "http_headers"])?;
                headers.extend(
                    pairs(server, &["env_http_headers"])?
                        .into_iter()
                        .map(|(name, variable)| (name, format!("${{{variable}}}"))),
                );
                let bearer = text(server, &["bearer_token_env_var"])?
                    .map(|variable| format!("${{{variable}}}"));
                headers.extend(
                    bearer
                        .or(text(server, &["bearer_token"])?)
                        .map(|token| ("Authorization".into(), format!("Bearer {token}"))),
                );
                Ok(Self::Remote {
                    url,
                    headers: headers
                        .into_iter()
                        .map(|(name, value)| (name.to_ascii_lowercase(), value))
                        .collect(),
                })
            }
            (_, None, None) => Err("it has neither a `command` nor a `url`".into()),
            (_, command, _) => Err(format!(
                "the type `{kind}` is not supported with a `{}`",
                if command.is_some() { "command" } else { "url" }
            )),
        }
    }

    pub(super) fn summary(&self) -> String {
        match self {
            Self::Program { command, args, .. } => command_line(command, args)[0].into(),
            Self::Remote { url, .. } => origin(url),
        }
    }

    pub(super) fn resolve(&self, workspace: &Path, lookup: Lookup<'_>) -> Result<Launch, String> {
        match self {
            Self::Remote { url, headers } => Ok(Launch::Url {
                url: expand(url, workspace, lookup)?,
                headers: expand_pairs(headers, workspace, lookup)?,
            }),
            Self::Program {
                command,
                args,
                env,
                passed_on,
                env_file,
                cwd,
            } => {
                let words: Result<Vec<_>, _> = command_line(command, args)
                    .iter()
                    .map(|word| expand(word, workspace, lookup))
                    .collect();
                let words = words?;
                let mut command = Command::new(from_home(&words[0])).args(&words[1..]);
                command = command.envs(
                    passed_on
                        .iter()
                        .filter_map(|name| Some((name, lookup(name)?))),
                );
                if let Some(file) = env_file {
                    command = command.envs(read_env_file(
                        &workspace.join(from_home(&expand(file, workspace, lookup)?)),
                    )?);
                }
                let cwd = cwd
                    .as_ref()
                    .map(|cwd| expand(cwd, workspace, lookup))
                    .transpose()?;
                let cwd =
                    cwd.map_or_else(|| workspace.into(), |cwd| workspace.join(from_home(&cwd)));
                Ok(Launch::Command(
                    command
                        .envs(expand_pairs(env, workspace, lookup)?)
                        .current_dir(cwd),
                ))
            }
        }
    }
}

/// The program and its arguments. Cursor takes them all in `command`, as in `npx -y server`.
fn command_line<'a>(command: &'a str, args: &'a [String]) -> Vec<&'a str> {
    let is_line = args.is_empty()
        && !command.contains(['"', '\''])
        && command
            .split(' ')
            .next()
            .is_some_and(|first| !first.contains(['/', '\\', '$']));
    if is_line {
        command.split_whitespace().collect()
    } else {
        [command]
            .into_iter()
            .chain(args.iter().map(String::as_str))
            .collect()
    }
}

fn from_home(path: &str) -> PathBuf {
    let below = Path::new(path).strip_prefix("~").ok();
    below
        .and_then(|below| Some(std::env::home_dir()?.join(below)))
        .unwrap_or_else(|| path.into())
}

fn expand_pairs(
    pairs: &Pairs,
    workspace: &Path,
    lookup: Lookup<'_>,
) -> Result<Vec<(String, String)>, String> {
    pairs
        .iter()
        .map(|(name, value)| Ok((name.clone(), expand(value, workspace, lookup)?)))
        .collect()
}

fn read_env_file(file: &Path) -> Result<Vec<(String, String)>, String> {
    let fault = |why: &str| format!("the `envFile` {}: {why}", file.display());
    let text = super::text::read(file)
        .map_err(|why| fault(&why))?
        .ok_or_else(|| fault("there is no such file"))?;
    // The parser's own errors quote the line.
    dotenvy::from_read_iter(text.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| fault("it has a line that is not NAME=value"))
}
