//! The servers of `--all`, and what they have, in a form that an open connection can hand on.

use crate::advice;
use crate::failure::{Failure, exit_status};
use crate::info::Info;
use crate::output::{self, FAINT};
use crate::place::Place;
use crate::usage::Options;
use sansmcp::config::{Entry, Servers};
use sansmcp::group::{Group, Listings, Threaded};
use sansmcp::model::{Prompt, Resource, Tool};
use sansmcp::{Builder, Error, Status};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each server that is not turned off, or why its name means none.
pub type Entries = BTreeMap<String, Result<Entry, Error>>;

pub fn entries(options: &Options) -> Result<Entries, Failure> {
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
pub fn options_for(options: &Options, entry: &Entry) -> Options {
    let mut options = options.clone();
    if options.config.is_none() && Servers::discover(".").get(entry.name()).is_err() {
        options.config = Some(entry.file().into());
    }
    options.server = Some(entry.name().into());
    options
}

pub struct Members<F: Threaded> {
    pub entries: Entries,
    pub group: Group<F>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Topic {
    Servers,
    Tools,
    Resources,
    Prompts,
}

/// The servers, each with its entries on one topic.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    /// One that has not connected has no info.
    pub servers: BTreeMap<String, Option<Info>>,
    pub tools: BTreeMap<String, Vec<Tool>>,
    pub resources: BTreeMap<String, Vec<Resource>>,
    pub prompts: BTreeMap<String, Vec<Prompt>>,
    pub failures: Vec<Failed>,
}

#[derive(Serialize, Deserialize)]
pub struct Failed {
    pub server: String,
    pub status: u8,
    pub error: String,
    pub advice: Option<String>,
}

impl Failed {
    pub fn explanation(&self) -> String {
        let lines = [&self.error].into_iter().chain(&self.advice);
        Vec::from_iter(lines.cloned()).join("\n")
    }
}

/// What each server has listed. Those that could not join `failures`.
pub async fn gather<T, F: Threaded>(
    listings: Listings<T, F>,
    failures: &mut Vec<(String, Error)>,
) -> BTreeMap<String, Vec<T>> {
    let mut all = BTreeMap::new();
    for (server, listing) in listings {
        match listing.await {
            Ok(entries) => drop(all.insert(server, entries)),
            Err(error) => failures.push((server, error)),
        }
    }
    all
}

impl<F: Threaded> Members<F> {
    pub fn start(
        &self,
        builder: impl Fn(&Place) -> Result<Builder<F>, Failure>,
    ) -> Result<(), Failure> {
        for entry in self.entries.values().flatten() {
            let builder = Place::in_group(entry)
                .ok()
                .map(|place| builder(&place))
                .transpose()?;
            self.group
                .add_entry(entry, |plain| builder.unwrap_or(plain));
        }
        Ok(())
    }

    pub async fn survey(&self, topic: Topic, options: &Options) -> Survey {
        self.group.ready().await;
        let mut survey = Survey::default();
        let mut failures = Vec::new();
        for (name, entry) in &self.entries {
            survey.servers.insert(name.clone(), None);
            failures.extend(entry.as_ref().err().map(|why| (name.clone(), why.clone())));
        }
        for member in self.group.members() {
            let why = match &member.status {
                Status::Closed(why) => why.clone(),
                _ => member
                    .listing_error
                    .clone()
                    .filter(|_| topic == Topic::Tools),
            };
            failures.extend(why.map(|why| (member.name.clone(), why)));
            survey
                .servers
                .insert(member.name.clone(), Info::of_member(member));
        }
        match topic {
            Topic::Servers => {}
            Topic::Tools => {
                for found in self.group.toolbox().tools() {
                    let tools = survey.tools.entry(found.server.clone()).or_default();
                    tools.push(found.tool.clone());
                }
            }
            Topic::Resources => {
                survey.resources = gather(self.group.list_all_resources(), &mut failures).await
            }
            Topic::Prompts => {
                survey.prompts = gather(self.group.list_all_prompts(), &mut failures).await
            }
        }
        let failed = |(server, error)| self.failed(server, &error, options);
        survey.failures = failures.into_iter().map(failed).collect();
        survey
    }

    fn failed(&self, server: String, error: &Error, options: &Options) -> Failed {
        let no_browser = !crate::forms::has_terminal();
        let advice = self.entries[&server].as_ref().ok().and_then(|entry| {
            advice::to_sign_in(&options_for(options, entry), error.remedies(), no_browser)
        });
        Failed {
            server,
            status: exit_status(error),
            error: crate::secrets::mask(&error.to_string()),
            advice,
        }
    }
}
