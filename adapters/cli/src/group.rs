//! `--all`: every server of the user's, as one.

use crate::failure::{Failure, Outcome};
use crate::info::Info;
use crate::interrupt::{self, Stage};
use crate::output::{self, FAINT, NAME, WARNING, line, list, styled};
use crate::place::Place;
use crate::usage::{Ask, Options};
use crate::{actions, advice, connect, render, sign_in, tools};
use sansmcp::blocking::Blocking;
use sansmcp::config::{Entry, Servers};
use sansmcp::group::{Group, Listings, is_tool_of};
use sansmcp::{Error, Status};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Each server that is not turned off, or why its name means none.
type Entries = BTreeMap<String, Result<Entry, Error>>;
type Failures = Vec<(String, Error)>;

fn entries(options: &Options) -> Result<Entries, Failure> {
    let servers = options
        .config
        .as_ref()
        .map_or_else(|| Ok(Servers::of_user(".")), Servers::load)?;
    servers.problems().iter().for_each(output::warn);
    let entries = servers
        .names()
        .map(|name| (name.into(), servers.get(name).cloned()));
    let entries: Entries = entries
        .filter(|(_, entry)| !entry.as_ref().is_ok_and(Entry::is_disabled))
        .collect();
    if entries.is_empty() {
        output::remark(
            FAINT,
            "note:",
            "no file of yours has a server that is on; a project's need `--config FILE`",
        );
    }
    Ok(entries)
}

/// The options as they would be for this server alone, which is how advice must name it.
fn options_for(options: &Options, entry: &Entry) -> Options {
    let mut options = options.clone();
    if options.config.is_none() && Servers::discover(".").get(entry.name()).is_err() {
        options.config = Some(entry.file().into());
    }
    options.server = Some(entry.name().into());
    options
}

fn start(options: &Options, entries: &Entries) -> Result<Arc<Group<Blocking>>, Failure> {
    let group = Arc::new(Group::new());
    interrupt::enter(Stage::Grouped(group.clone()));
    for entry in entries.values().flatten() {
        let builder = Place::in_group(entry).ok().map(|place| {
            // A browser for each server that is signed out would hold up the rest.
            connect::builder(options, &place, sign_in::stored(options, &place, false))
        });
        let builder = builder.transpose()?;
        group.add_entry(entry, |plain| builder.unwrap_or(plain));
    }
    Ok(group)
}

/// An entry of a list, with its server.
#[derive(Serialize)]
struct Served<T> {
    server: String,
    #[serde(flatten)]
    entry: T,
}

fn gather<T: Serialize>(
    json: bool,
    key: &str,
    listings: Listings<T, Blocking>,
    render: fn(&T) -> String,
    failures: &mut Failures,
) -> Outcome {
    let mut all = Vec::new();
    for (server, listing) in listings {
        match listing.wait() {
            Ok(entries) => all.extend(entries.into_iter().map(|entry| Served {
                server: server.clone(),
                entry,
            })),
            Err(error) => failures.push((server, error)),
        }
    }
    list(json, key, &all, |Served { server, entry }| {
        format!("{}  {}", styled(FAINT, server), render(entry))
    })
}

#[derive(Serialize)]
struct Standing {
    name: String,
    status: &'static str,
    error: Option<String>,
    #[serde(flatten)]
    info: Option<Info>,
}

fn info(json: bool, group: &Group<Blocking>, entries: &Entries, failures: &Failures) -> Outcome {
    let standing = |name: &String| {
        let error = failures.iter().find(|(failed, _)| failed == name);
        let member = group
            .members()
            .into_iter()
            .find(|member| member.name == *name);
        Standing {
            name: name.clone(),
            status: if error.is_some() { "failed" } else { "ready" },
            error: error.map(|(_, error)| crate::secrets::mask(&error.to_string())),
            info: member.and_then(Info::of_member),
        }
    };
    let render = |Standing {
                      name,
                      status,
                      error,
                      info,
                  }: &Standing| {
        let why = error.as_ref().map(|error| styled(WARNING, error));
        let said = info.as_ref().map(Info::render).unwrap_or_default();
        let said: String = said.lines().map(|row| format!("    {row}\n")).collect();
        format!(
            "{}  {} {}\n{said}",
            styled(NAME, name),
            line(status),
            why.unwrap_or_default()
        )
    };
    list(
        json,
        "servers",
        &Vec::from_iter(entries.keys().map(standing)),
        render,
    )
}

/// A server that failed is a warning, unless all did or `--strict` is given.
fn conclude(options: &Options, entries: &Entries, failures: Failures) -> Outcome {
    let mut first = None;
    let is_fatal = options.strict || failures.len() >= entries.len();
    for (name, error) in failures {
        let advice = entries[&name].as_ref().ok().and_then(|entry| {
            advice::to_sign_in(
                &options_for(options, entry),
                error.remedies(),
                !crate::forms::has_terminal(),
            )
        });
        let advice = advice
            .map(|advice| format!("\n{advice}"))
            .unwrap_or_default();
        output::warn(format!("{name}: {error}{advice}"));
        first.get_or_insert(error);
    }
    first
        .filter(|_| is_fatal)
        .map_or(Ok(()), |error| Err(Failure::Reported(error)))
}

fn with_group(
    options: &Options,
    work: impl FnOnce(&Group<Blocking>, &Entries, &mut Failures) -> Outcome,
) -> Outcome {
    let entries = entries(options)?;
    let group = start(options, &entries)?;
    group.ready().wait();
    let unnamed = entries
        .iter()
        .filter_map(|(name, entry)| Some((name.clone(), entry.as_ref().err()?.clone())));
    let down = group
        .members()
        .into_iter()
        .filter_map(|member| match member.status {
            Status::Closed(why) => Some((member.name, why?)),
            _ => None,
        });
    let mut failures = unnamed.chain(down).collect();
    let outcome = match interrupt::has_happened() {
        true => Ok(()),
        false => work(&group, &entries, &mut failures),
    };
    group.close().wait();
    conclude(options, &entries, failures).and(outcome)
}

/// Starts only the server that has the tool.
fn call(ask: Ask, options: &Options, tool: &str) -> Outcome {
    let entries = entries(options)?;
    let Some((_, entry)) = entries.iter().find(|(name, _)| is_tool_of(name, tool)) else {
        let names = Vec::from_iter(entries.keys().cloned()).join(", ");
        return Err(Failure::Usage(format!(
            "no server that is on has a tool `{tool}`; with `--all` a tool is called SERVER__TOOL, and the servers are: {names}"
        )));
    };
    let entry = entry.clone()?;
    actions::run(
        ask,
        &options_for(options, &entry),
        &Place::in_group(&entry)?,
    )
}

pub fn run(ask: Ask, options: &Options) -> Outcome {
    let json = options.json;
    match ask {
        Ask::Call { ref tool, .. } => {
            let tool = tool.clone();
            call(ask, options, &tool)
        }
        _ if !options.meta.is_empty() => Err(Failure::Usage(
            "with `--all`, only `call` takes `--meta`".into(),
        )),
        Ask::Info => with_group(options, |group, entries, failures| {
            info(json, group, entries, failures)
        }),
        Ask::Tools(wanted) => with_group(options, |group, _, failures| {
            let up = group
                .members()
                .into_iter()
                .filter(|member| !matches!(member.status, Status::Closed(_)));
            failures.extend(up.filter_map(|member| Some((member.name, member.listing_error?))));
            tools::show(options, &wanted, &group.toolbox())
        }),
        Ask::Resources => with_group(options, |group, _, failures| {
            gather(
                json,
                "resources",
                group.resources(),
                render::resource,
                failures,
            )
        }),
        Ask::Prompts => with_group(options, |group, _, failures| {
            gather(json, "prompts", group.prompts(), render::prompt, failures)
        }),
        _ => Err(refusal()),
    }
}

pub fn refusal() -> Failure {
    Failure::Usage("`--all` works with tools, call, resources, prompts and info; name one server with `--server`".into())
}
