use super::choice;
use super::document::{Document, Place};
use super::entry::{Entry, Trust};
use super::host::Host;
use super::hosts::{self, UNKNOWN};
use super::place::{Role, absolute, real};
use super::places;
use super::project::Project;
use super::rules::Settings;
use crate::error::invalid;
use sansmcp_core::{Error, Result};
use std::collections::BTreeMap;
use std::path::Path;

/// The servers that one or more files define.
#[derive(Debug, Clone, Default)]
pub struct Servers {
    entries: Vec<Entry>,
    problems: Vec<Error>,
    /// What each name means: by itself, and after each host that has it.
    meanings: BTreeMap<String, Vec<Meaning>>,
}

type Meaning = (Option<&'static Host>, Result<Entry>);

/// The files that were looked at.
#[derive(Default)]
struct Files {
    documents: Vec<Document>,
    broken: Vec<(Place, Error)>,
    entries: Vec<Entry>,
}

impl Files {
    /// Keeps only the entries that it `wants`.
    fn read(&mut self, places: Vec<Place>, project: &Project, wants: impl Fn(&Entry) -> bool) {
        for place in places {
            let mut read = || -> Result<()> {
                let Some(document) = Document::read(place.clone())? else {
                    return Ok(());
                };
                if place.role.has_servers() {
                    let entries = document.entries(project, self.documents.len())?;
                    self.entries.extend(entries.into_iter().filter(&wants));
                }
                self.documents.push(document);
                Ok(())
            };
            if let Err(problem) = read() {
                self.broken.push((place, problem));
            }
        }
    }

    /// Applies the rules of each entry's host. The entries of a file that `is_named` need no approval.
    fn apply_rules(&mut self, project: &Project, is_named: bool) {
        for entry in &mut self.entries {
            let host = entry.origin.host;
            let rules = hosts::rules_of(host);
            let documents = self
                .documents
                .iter()
                .filter(|document| [host, UNKNOWN].contains(&document.place.host));
            let settings = Settings {
                documents: documents.collect(),
                project,
            };
            let is_projects = entry.standing.is_projects;
            let mut apply = || {
                let is_at_stake = |place: &Place| {
                    place.host == host
                        && (place.role.has_rules() || (is_projects && place.role == Role::Trust))
                };
                if let Some((_, problem)) = self.broken.iter().find(|(place, _)| is_at_stake(place))
                {
                    return Err(problem.to_string());
                }
                if is_projects {
                    entry.trust = match (rules.trust)(&settings, entry)? {
                        Trust::NotApproved | Trust::Unknown if is_named => Trust::Approved,
                        trust => trust,
                    };
                }
                if let Trust::Rejected(file) = &entry.trust {
                    entry.disabled_by.get_or_insert(file.clone());
                }
                (rules.apply)(&settings, entry)
            };
            if let Err(why) = apply() {
                entry.unclear.get_or_insert(why);
            }
        }
    }
}

impl Servers {
    /// Reads one file, and treats its servers as approved. If the file has the name of a project's config file,
    /// `${workspaceFolder}` is that project. Otherwise it is the current directory.
    ///
    /// If the path shows which host the file belongs to, whatever that host's other files turn off stays off.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        let place = places::recognise(&absolute(file.as_ref()));
        let project = Project::around(place.project.as_deref().unwrap_or(Path::new(".")));
        let mut files = Files::default();
        files.read(vec![place.clone()], &project, |_| true);
        if let Some((_, problem)) = files.broken.pop() {
            return Err(problem);
        } else if files.documents.is_empty() {
            return Err(invalid(format!(
                "{}: there is no such file",
                place.file.display()
            )));
        }
        let mut siblings = places::all(&project);
        siblings.retain(|other| other.host == place.host && real(&other.file) != real(&place.file));
        files.read(siblings, &project, |entry| {
            entry.standing.is_partial && entry.origin.host.layers_entries
        });
        choice::apply_partial(&mut files.entries);
        files.entries.retain(|entry| entry.file() == place.file);
        files.apply_rules(&project, true);
        Ok(Self::of(files, None))
    }

    /// Reads the user's own files of every host, and those of the project that the folder `project`
    /// is in. A project's server [needs the user's approval](Entry::is_approved).
    ///
    /// If a file cannot be read, its own servers are unavailable, and so are those that it may have rules for.
    /// [`problems`](Self::problems) lists such files.
    pub fn discover(project: impl AsRef<Path>) -> Self {
        Self::gather(project.as_ref(), true)
    }

    /// Like [`discover`](Self::discover), but without the project's servers. Whatever the project's files turn off
    /// stays off.
    pub fn of_user(project: impl AsRef<Path>) -> Self {
        Self::gather(project.as_ref(), false)
    }

    fn gather(folder: &Path, takes_the_projects: bool) -> Self {
        let project = Project::around(folder);
        let mut files = Files::default();
        files.read(places::all(&project), &project, |_| true);
        choice::apply_partial(&mut files.entries);
        files
            .entries
            .retain(|entry| takes_the_projects || !entry.standing.is_projects);
        files.apply_rules(&project, false);
        let hiding_names = files
            .broken
            .iter()
            .find(|(place, _)| place.role.has_servers() && place.project.is_none());
        let blind = hiding_names.map(|(_, problem)| problem.clone());
        Self::of(files, blind.as_ref())
    }

    /// `blind` is why a file with servers of the user's cannot be read.
    fn of(files: Files, blind: Option<&Error>) -> Self {
        let mut by_name = BTreeMap::<&str, Vec<&Entry>>::new();
        for entry in &files.entries {
            by_name.entry(&entry.name).or_default().push(entry);
        }
        let mut meanings = BTreeMap::new();
        for (name, named) in by_name {
            let mut all =
                Vec::from_iter(choice::choose(&named, blind).map(|chosen| (None, chosen)));
            for host in named.iter().map(|entry| entry.origin.host) {
                let its_own = Vec::from_iter(
                    named
                        .iter()
                        .copied()
                        .filter(|entry| entry.origin.host == host),
                );
                all.extend(choice::choose(&its_own, blind).map(|chosen| (Some(host), chosen)));
            }
            meanings.insert(name.to_owned(), all);
        }
        Self {
            meanings,
            entries: files.entries,
            problems: files
                .broken
                .into_iter()
                .map(|(_, problem)| problem)
                .collect(),
        }
    }

    /// Every definition that was found. Several may have the same name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The servers' names, in order and without duplicates.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.meanings.keys().map(String::as_str)
    }

    /// Why files could not be read, each with its path and line.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// The server called `name`. Write `HOST:NAME` to choose among several [hosts](Entry::host).
    ///
    /// Fails if two files define the name differently, so that a project cannot take over one of the user's
    /// servers. For the same reason, it fails if only the project defines the name and one of the user's files
    /// cannot be read.
    pub fn get(&self, name: &str) -> Result<&Entry> {
        let of_host = || {
            let (typed, name) = name.split_once(':')?;
            let is_meant = |host: &Option<&Host>| host.is_some_and(|host| host.is_called(typed));
            self.meanings
                .get(name)?
                .iter()
                .find(|(host, _)| is_meant(host))
        };
        match self
            .meanings
            .get(name)
            .and_then(|meanings| meanings.first())
            .or_else(of_host)
        {
            Some((_, chosen)) => chosen.as_ref().map_err(Clone::clone),
            None => Err(self.unknown(name)),
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let known = match self.meanings.is_empty() {
            true => "no config file defines any server".into(),
            false => format!(
                "the known servers are {}",
                Vec::from_iter(self.meanings.keys().cloned()).join(", ")
            ),
        };
        let problems: String = self
            .problems
            .iter()
            .map(|problem| format!("; {problem}"))
            .collect();
        invalid(format!("no server is called `{name}` ({known}){problems}"))
    }
}
