//! `--all`: every server of the user's, as one.

use crate::failure::{Failure, Outcome};
use crate::info::Info;
use crate::interrupt::{self, Stage};
use crate::members::{Members, Survey, Topic, entries, extend_chain, options_for};
use crate::output::{self, FAINT, NAME, WARNING, list, styled};
use crate::place::Place;
use crate::usage::{Ask, Options};
use crate::{actions, connect, render, sign_in, tools};
use sansmcp::group::{Group, Toolbox, is_tool_of};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An entry of a list, with its server.
#[derive(Serialize)]
struct Served<'a, T> {
    server: &'a str,
    #[serde(flatten)]
    entry: &'a T,
}

fn list_served<T: Serialize>(
    json: bool,
    key: &str,
    all: &BTreeMap<String, Vec<T>>,
    render: fn(&T) -> String,
) -> Outcome {
    let served = all
        .iter()
        .flat_map(|(server, entries)| entries.iter().map(move |entry| Served { server, entry }));
    list(
        json,
        key,
        &Vec::from_iter(served),
        |Served { server, entry }| format!("{}  {}", styled(FAINT, server), render(entry)),
    )
}

#[derive(Serialize)]
struct Standing<'a> {
    name: &'a str,
    status: &'static str,
    error: Option<&'a str>,
    #[serde(flatten)]
    info: &'a Option<Info>,
}

impl Standing<'_> {
    fn render(&self) -> String {
        let why = self
            .error
            .map(|error| styled(WARNING, error))
            .unwrap_or_default();
        let said = self.info.as_ref().map(Info::render).unwrap_or_default();
        let said: String = said.lines().map(|row| format!("    {row}\n")).collect();
        format!("{}  {} {why}\n{said}", styled(NAME, self.name), self.status)
    }
}

fn info(json: bool, survey: &Survey) -> Outcome {
    let standings = survey.servers.iter().map(|(name, info)| {
        let failed = survey.failures.iter().find(|failed| failed.server == *name);
        Standing {
            name,
            status: if failed.is_some() { "failed" } else { "ready" },
            error: failed.map(|failed| &*failed.error),
            info,
        }
    });
    list(
        json,
        "servers",
        &Vec::from_iter(standings),
        Standing::render,
    )
}

/// Tells of each server that failed. That fails the command if it `needs_all`, or if none is left.
pub fn conclude(survey: &Survey, needs_all: bool) -> Outcome {
    for failed in &survey.failures {
        output::warn(connect::about(&failed.server, failed.explanation()));
    }
    let is_fatal = needs_all || survey.failures.len() >= survey.servers.len();
    let first = survey.failures.first().filter(|_| is_fatal);
    first.map_or(Ok(()), |failed| Err(Failure::Reported(failed.status)))
}

/// Does what is asked, other than a call, with the survey that `survey` makes.
pub fn show(
    ask: &Ask,
    options: &Options,
    survey: impl FnOnce(Topic) -> Result<Survey, Failure>,
) -> Outcome {
    let topic = match ask {
        Ask::Info => Topic::Servers,
        Ask::Tools(_) => Topic::Tools,
        Ask::Resources => Topic::Resources,
        Ask::Prompts => Topic::Prompts,
        _ => return Err(refusal()),
    };
    if !options.meta.is_empty() {
        return Err(Failure::Usage(
            "with `--all`, only `call` takes `--meta`".into(),
        ));
    }
    let json = options.json;
    let mut survey = survey(topic)?;
    let shown = match ask {
        _ if interrupt::has_happened() => Ok(()),
        Ask::Tools(wanted) => {
            let mut toolbox = Toolbox::new();
            for (server, tools) in std::mem::take(&mut survey.tools) {
                toolbox.set(&server, tools);
            }
            tools::show(options, wanted, &toolbox)
        }
        Ask::Resources => list_served(json, "resources", &survey.resources, render::resource),
        Ask::Prompts => list_served(json, "prompts", &survey.prompts, render::prompt),
        _ => info(json, &survey),
    };
    // A list that lacks a server must not look whole. `info` names each failure in its result.
    conclude(&survey, options.strict || topic != Topic::Servers).and(shown)
}

fn survey(options: &Options, topic: Topic) -> Result<Survey, Failure> {
    let entries = entries(options)?;
    let chain = extend_chain(&options.chain, &entries).unwrap_or_default();
    let options = &Options {
        chain,
        ..options.clone()
    };
    let members = Arc::new(Members::new(entries, Group::new()));
    let running = members.clone();
    interrupt::enter(Stage::Running(Arc::new(move || {
        drop(running.group.close().wait())
    })));
    // A browser for each server that is signed out would hold up the rest.
    let started = members.start(options, |place| {
        connect::direct(options, place, sign_in::stored(options, place, false))
    });
    let survey = started.map(|()| smol::block_on(members.survey(topic, options)));
    members.group.close().wait().unwrap_or_else(output::warn);
    survey
}

/// Which of `servers` would have `tool`.
pub fn server_of<'a, T>(
    tool: &str,
    servers: &'a BTreeMap<String, T>,
) -> Result<(&'a String, &'a T), Failure> {
    let found = servers.iter().find(|(name, _)| is_tool_of(name, tool));
    found.ok_or_else(|| {
        let names = Vec::from_iter(servers.keys().cloned()).join(", ");
        Failure::Usage(format!(
            "no enabled server has a tool `{tool}`; with `--all` a tool is called SERVER__TOOL, and the servers are: {names}"
        ))
    })
}

/// A call starts only the server that has the tool.
pub fn run(ask: Ask, options: &Options) -> Outcome {
    let Ask::Call { tool, .. } = &ask else {
        return show(&ask, options, |topic| survey(options, topic));
    };
    let entries = entries(options)?;
    let (name, member) = server_of(tool, &entries)?;
    let member = member.as_ref().map_err(Clone::clone)?;
    actions::run(
        ask,
        &options_for(options, member),
        &Place::in_group(options, name, member)?,
    )
}

pub fn refusal() -> Failure {
    Failure::Usage("only tools, call, resources, prompts, info, open and serve work on several servers, as with `--all` or a connection that was opened with it; name or open one server".into())
}
