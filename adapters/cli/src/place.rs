//! Finds the server that the options name.

use crate::failure::Failure;
use crate::output;
use crate::rules::Rules;
use crate::secrets;
use crate::usage::Options;
use sansmcp::Command;
use sansmcp::config::{Entry, Launch, Servers};
use sansmcp::machine::internal::secrets::{of_arguments, of_header, of_url, of_variable, parts_of};
use sansmcp::recording::Replay;
use sansmcp::{Error, ErrorKind};
use std::env;
use std::path::PathBuf;

pub struct Place {
    pub reach: Reach,
    pub rules: Rules,
}

pub enum Reach {
    Program(Command),
    Replay(Replay),
    Url {
        url: String,
        headers: Vec<(String, String)>,
        /// The config entry's, without its headers. It runs a `headersHelper` again after a 401.
        launch: Option<Launch>,
    },
}

/// One server of `--all`.
#[derive(Clone)]
pub enum Member {
    Configured(Entry),
    /// With its entry, if `--config` names a file: that still says which tools are off.
    Recorded(PathBuf, Option<Entry>),
}

impl Member {
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Configured(entry) => Some(entry),
            Self::Recorded(_, entry) => entry.as_ref(),
        }
    }
}

/// Where sign-ins and open connections are kept.
pub fn state_folder() -> Option<PathBuf> {
    let folder = |variable| {
        env::var_os(variable)
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
    };
    let state = folder(if cfg!(windows) {
        "LOCALAPPDATA"
    } else {
        "XDG_STATE_HOME"
    });
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    folder("SANSMCP_HOME").or(state.map(|state| state.join("sansmcp")))
}

pub fn servers(options: &Options) -> Result<Servers, Failure> {
    Ok(options
        .config
        .as_ref()
        .map_or_else(|| Ok(Servers::discover(".")), Servers::load)?)
}

/// Puts the value of each `${NAME}` in, so that a secret need not be in the list of processes.
fn fill_variables(mut text: &str) -> Result<String, Failure> {
    let mut filled = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
        let value = value.ok_or_else(|| {
            Failure::Usage(format!(
                "a header needs the variable `{name}`, which is not set"
            ))
        })?;
        filled.extend([before, value.trim()]);
        text = after;
    }
    Ok(filled + text)
}

impl Reach {
    fn of(entry: &Entry) -> Result<Self, Error> {
        let mut launch = entry.resolve()?;
        match &mut launch {
            Launch::Command(command) => Ok(Self::Program(command.clone())),
            Launch::Url { url, headers, .. } => Ok(Self::Url {
                url: url.clone(),
                headers: std::mem::take(headers),
                launch: Some(launch),
            }),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "the command does not support the kind of server that `{}` is",
                    entry.name()
                ),
            )),
        }
    }
}

impl Place {
    pub fn find(options: &Options) -> Result<Self, Failure> {
        let usage = |message: &str| Err(Failure::Usage(message.into()));
        let mut entry = None;
        let mut reach = match (&options.server, options.program.as_deref()) {
            (Some(_), Some(_)) => {
                return usage("give either `--server` or a program after `--`, not both");
            }
            (None, None | Some([])) => match &options.replay {
                Some(file) => Reach::Replay(Replay::open(file)?),
                None => {
                    return usage(
                        "name a server with `--server URL`, `--server NAME` or `--all`, or start one by putting `--` before its program",
                    );
                }
            },
            (None, Some([program, args @ ..])) => {
                Reach::Program(Command::new(program).args(args).inherit_env())
            }
            (Some(url), None) if url.contains("://") => Reach::Url {
                url: url.clone(),
                headers: Vec::new(),
                launch: None,
            },
            (Some(name), None) => Reach::of(entry.insert(Self::named(options, name)?))?,
        };
        for header in &options.header {
            let Some((name, value)) = header.split_once(':') else {
                return usage("write a header as 'Name: value'");
            };
            let Reach::Url {
                headers, launch, ..
            } = &mut reach
            else {
                return usage("`--header` needs a server with a URL");
            };
            let is_replaced =
                |(known, _): &(String, String)| known.eq_ignore_ascii_case(name.trim());
            // A helper that ran again would put its own value back.
            launch.take_if(|_| headers.iter().any(is_replaced));
            headers.retain(|header| !is_replaced(header));
            headers.push((name.trim().into(), fill_variables(value.trim())?));
        }
        if !options.env.is_empty() {
            let Reach::Program(command) = reach else {
                return usage("`--env` needs a server that is a program");
            };
            reach = Reach::Program(command.envs(options.env.iter().cloned()));
        }
        Ok(Self::new(reach, Rules::new(options, entry, None)))
    }

    pub fn in_group(options: &Options, name: &str, member: &Member) -> Result<Self, Error> {
        let reach = match member {
            Member::Configured(entry) => Reach::of(entry)?,
            Member::Recorded(file, _) => Reach::Replay(Replay::open(file)?),
        };
        Ok(Self::new(
            reach,
            Rules::new(options, member.entry().cloned(), Some(name)),
        ))
    }

    /// Has its secrets masked from now on.
    fn new(reach: Reach, rules: Rules) -> Self {
        let mut found = Vec::new();
        let mut variables = Vec::from_iter(env::vars_os());
        match &reach {
            Reach::Url { url, headers, .. } => {
                found.extend(of_url(url));
                found.extend(
                    headers
                        .iter()
                        .flat_map(|(name, value)| of_header(name, value)),
                );
                secrets::never_quote(headers.iter().flat_map(|(_, value)| parts_of(value)));
            }
            Reach::Program(command) => {
                found.extend(of_arguments(&Vec::from_iter(
                    command.get_args().map(|arg| arg.to_string_lossy()),
                )));
                variables.extend(
                    command
                        .get_envs()
                        .map(|(name, value)| (name.into(), value.into())),
                );
            }
            Reach::Replay(_) => {}
        }
        for (name, value) in variables {
            found.extend(of_variable(
                &name.to_string_lossy(),
                &value.to_string_lossy(),
            ));
        }
        secrets::remember(found);
        Self { reach, rules }
    }

    fn named(options: &Options, name: &str) -> Result<Entry, Failure> {
        let servers = servers(options)?;
        let hint = name.contains([':', '/', ' ', '.']).then(|| {
            "A URL begins with http:// or https://. To start a program, put it after `--`.".into()
        });
        let entry = servers
            .get(name)
            .map_err(|error| Failure::Client(error, hint))?;
        servers.problems().iter().for_each(output::warn);
        Ok(entry.clone())
    }

    /// The URL, unless the user sees to authorization by a header.
    pub fn url_to_sign_in(&self) -> Option<&str> {
        match &self.reach {
            Reach::Url { url, headers, .. }
                if !headers
                    .iter()
                    .any(|(name, _)| name.eq_ignore_ascii_case("authorization")) =>
            {
                Some(url)
            }
            _ => None,
        }
    }
}
