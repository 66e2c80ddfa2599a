//! The servers of `--all`, and what they have, in a form that an open connection can hand on.

use crate::chain::Chain;
use crate::failure::{Failure, exit_status};
use crate::info::Info;
use crate::output::{self, FAINT};
use crate::place::{Member, Place};
use crate::rules::{Rules, ToolRules};
use crate::usage::Options;
use crate::{advice, recordings};
use sansmcp::config::Servers;
use sansmcp::group::{EventKind, Group, Listings, Runtime};
use sansmcp::model::{Prompt, Resource, Tool};
use sansmcp::smol::Async;
use sansmcp::{Builder, Error, ErrorKind, Status};
use serde::{Deserialize, Serialize};
use smol::stream::StreamExt;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Each server that is not turned off, or why its name means none.
pub type Entries = BTreeMap<String, Result<Member, Error>>;

pub fn entries(options: &Options) -> Result<Entries, Failure> {
    let Some(folder) = &options.replay else {
        return configured(options);
    };
    let files = recordings::in_folder(folder)?;
    if options.config.is_none() {
        let recorded = |(name, file)| (name, Ok(Member::Recorded(file, None)));
        return Ok(files.into_iter().map(recorded).collect());
    }
    let mut entries = configured(options)?;
    for (name, member) in &mut entries {
        let missing = || {
            Error::new(
                ErrorKind::InvalidInput,
                format!("{} has no recording of it", folder.display()),
            )
        };
        let file = files.get(name).cloned().ok_or_else(missing);
        *member = member
            .clone()
            .and_then(|member| Ok(Member::Recorded(file?, member.entry().cloned())));
    }
    Ok(entries)
}

fn configured(options: &Options) -> Result<Entries, Failure> {
    let servers = options
        .config
        .as_ref()
        .map_or_else(|| Ok(Servers::of_user(".")), Servers::load)?;
    servers.problems().iter().for_each(output::warn);
    let found = servers.names().map(|name| (name, servers.get(name)));
    let on = found.filter(|(_, entry)| !entry.as_ref().is_ok_and(|entry| entry.is_disabled()));
    let entries = Entries::from_iter(
        on.map(|(name, entry)| (name.into(), entry.cloned().map(Member::Configured))),
    );
    if entries.is_empty() {
        output::remark(
            FAINT,
            "note:",
            "your personal config files have no enabled server; to use a project's servers, give `--config FILE`",
        );
    }
    Ok(entries)
}

/// `chain` with a relay for `entries` at its end, or `None` if they are served already.
pub fn extend_chain(chain: &Chain, entries: &Entries) -> Option<Chain> {
    chain.extended(entries.values().flatten().filter_map(Member::entry))
}

/// The options as they would be for this server alone, which is how advice must name it.
pub fn options_for(options: &Options, member: &Member) -> Options {
    let mut options = options.clone();
    if let Member::Configured(entry) = member {
        if options.config.is_none() && Servers::discover(".").get(entry.name()).is_err() {
            options.config = Some(entry.file().into());
        }
        options.server = Some(entry.name().into());
    }
    options
}

pub struct Members<F: Runtime> {
    pub entries: Entries,
    pub group: Arc<Group<F>>,
    /// What [`options_for`] gave for each server. It reads every config file, which a call must not do again.
    own_options: Mutex<BTreeMap<String, Options>>,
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
async fn gather<T, F: Runtime>(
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

impl<F: Runtime> Members<F> {
    pub fn new(entries: Entries, group: Group<F>) -> Self {
        Self {
            entries,
            group: Arc::new(group),
            own_options: Mutex::default(),
        }
    }

    pub fn start(
        &self,
        options: &Options,
        builder: impl Fn(&Place) -> Result<Builder<F>, Failure>,
    ) -> Result<(), Failure> {
        for (name, member) in &self.entries {
            let Ok(member) = member else { continue };
            let builder = match Place::in_group(options, name, member) {
                Ok(place) => Ok(builder(&place)?),
                Err(why) => Err(why),
            };
            let rules = Rules::new(options, member.entry().cloned(), Some(name));
            let allows = move |tool: &str| rules.check_tool(tool).is_ok();
            self.group.add_filtered(name, builder, Box::new(allows));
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
                self.warn_of_unmatched_patterns(options);
                for found in crate::tools::all(&self.group.toolbox()) {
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

    /// Call it once the group is ready.
    pub fn warn_of_unmatched_patterns(&self, options: &Options) {
        // A group that was closed meanwhile has no members, and may never have listed its tools.
        if !self.group.members().is_empty() {
            Rules::new(options, None, None).on_whole_list();
        }
    }

    fn failed(&self, server: String, error: &Error, options: &Options) -> Failed {
        let no_browser = !crate::forms::has_terminal();
        let member = self.entries[&server]
            .as_ref()
            .ok()
            .filter(|_| !error.remedies().is_empty());
        let advice = member.and_then(|member| {
            let mut known = crate::sync::lock(&self.own_options);
            let own = known
                .entry(server.clone())
                .or_insert_with(|| options_for(options, member));
            advice::to_sign_in(own, error.remedies(), advice::Way::browser_if(!no_browser))
        });
        Failed {
            server,
            status: exit_status(error),
            error: crate::secrets::mask(&error.to_string()),
            advice,
        }
    }
}

impl Members<Async> {
    /// Says on stderr which server fails and why, until the group is closed. A retry that fails alike is no news.
    pub fn report_failures(self: Arc<Self>, options: Options) -> impl Future<Output = ()> {
        let mut events = self.group.events();
        async move {
            let report = |server: &str, text: &str| output::warn(format!("{server}: {text}"));
            for (server, entry) in &self.entries {
                entry
                    .as_ref()
                    .inspect_err(|why| report(server, &why.to_string()))
                    .ok();
            }
            let mut reported = BTreeMap::new();
            while let Some(event) = events.next().await {
                let error = match event.kind {
                    EventKind::Failed { error, .. } | EventKind::ListingFailed(error) => error,
                    EventKind::Ready => {
                        reported.remove(&event.server);
                        continue;
                    }
                    _ => continue,
                };
                let text = self
                    .failed(event.server.clone(), &error, &options)
                    .explanation();
                if reported.insert(event.server.clone(), text.clone()).as_ref() != Some(&text) {
                    report(&event.server, &text);
                }
            }
        }
    }
}
