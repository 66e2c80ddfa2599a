use super::discovery::{self, MAX_LIMIT, USUAL_LIMIT};
use super::names::name_of;
use super::schema;
use super::search::Index;
use super::tool::{CALL, GroupTool, SEARCH, ToolCall, object};
use crate::model::{CallToolResult, Json, JsonObject, Tool};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use core::fmt;
use std::sync::OnceLock;

type Ranker = Arc<dyn Fn(&str, &[GroupTool]) -> Vec<usize> + Send + Sync>;

/// The table by which a model's names lead to servers' tools, and a search over them.
#[derive(Clone, Default)]
pub struct Toolbox {
    /// By server, and then as that lists them, so that the same tools always make the same prompt.
    tools: Vec<GroupTool>,
    by_name: BTreeMap<String, usize>,
    /// Made for the first search.
    index: OnceLock<Index>,
    ranker: Option<Ranker>,
}

/// What is to be done for a model's call.
#[derive(Debug)]
#[non_exhaustive]
pub enum Route<'a> {
    /// Call a tool.
    #[non_exhaustive]
    Call {
        /// The tool.
        tool: &'a GroupTool,
        /// Its arguments, as an object whatever form the model gave them in.
        arguments: JsonObject,
    },
    /// Give the model this: what a search found, or what is wrong with the call.
    Reply(CallToolResult),
}

impl Toolbox {
    /// One without tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tools of a single client, whose names have no server in them.
    pub fn of(tools: impl IntoIterator<Item = Tool>) -> Self {
        let mut toolbox = Self::new();
        toolbox.set("", tools);
        toolbox
    }

    /// Has `ranker` search. It gives the places of the tools that fit a query, the best first.
    #[must_use]
    pub fn ranked_by(
        self,
        ranker: impl Fn(&str, &[GroupTool]) -> Vec<usize> + Send + Sync + 'static,
    ) -> Self {
        Self {
            ranker: Some(Arc::new(ranker)),
            ..self
        }
    }

    /// Replaces the tools of `server`, and says whether that changed any. Of two with one name the first counts.
    pub fn set(&mut self, server: &str, tools: impl IntoIterator<Item = Tool>) -> bool {
        let start = self.tools.partition_point(|tool| *tool.server < *server);
        let old = start..self.tools.partition_point(|tool| *tool.server <= *server);
        let (mut own_names, mut names, mut new) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for tool in tools
            .into_iter()
            .filter(|tool| own_names.insert(tool.name.clone()))
        {
            let is_anothers =
                |name: &String| self.by_name.get(name).is_some_and(|at| !old.contains(at));
            // Only a name that imitates a hash can be taken.
            let (mut name, mut tries) = (name_of(server, &tool.name), 0);
            while is_anothers(&name) || !names.insert(name.clone()) {
                tries += 1;
                name = name_of(server, &format!("{} {tries}", tool.name));
            }
            new.push(GroupTool {
                name,
                server: server.into(),
                tool,
            });
        }
        if self.tools[old.clone()] == new {
            return false;
        }
        // The other servers' names stay, since making them anew for each server would be quadratic.
        for gone in &self.tools[old.clone()] {
            self.by_name.remove(&gone.name);
        }
        for at in self.by_name.values_mut().filter(|at| **at >= old.end) {
            *at = *at - old.len() + new.len();
        }
        let names = new.iter().map(|tool| tool.name.clone());
        self.by_name.extend(names.zip(start..));
        self.tools.splice(old, new);
        self.index = OnceLock::new();
        true
    }

    /// All of them, by their servers' names and then as those list them.
    pub fn tools(&self) -> &[GroupTool] {
        &self.tools
    }

    /// The tool that a model knows by `name`.
    pub fn get(&self, name: &str) -> Option<&GroupTool> {
        self.by_name.get(name).map(|at| &self.tools[*at])
    }

    /// The tools that fit a query in plain words, the best first. The first search after a change makes the index.
    pub fn search(&self, query: &str) -> Vec<&GroupTool> {
        let places = match &self.ranker {
            Some(ranker) => ranker(query, &self.tools),
            None => self
                .index
                .get_or_init(|| Index::of(&self.tools))
                .rank(query, self.tools.len()),
        };
        places
            .into_iter()
            .filter_map(|at| self.tools.get(at))
            .collect()
    }

    /// Checks a model's call of one of these tools, or of the [`discovery_tools`](super::discovery_tools).
    pub fn route(&self, call: &ToolCall) -> Route<'_> {
        self.try_route(&call.name, &call.arguments)
            .unwrap_or_else(|fault| Route::Reply(CallToolResult::error(fault)))
    }

    fn try_route(&self, name: &str, arguments: &Json) -> Result<Route<'_>, String> {
        let arguments = object(arguments)?;
        let text = |key: &str| {
            let text = arguments
                .get(key)
                .and_then(|text| text.parse::<String>().ok());
            text.ok_or_else(|| format!("The argument `{key}` must be a string."))
        };
        match name {
            SEARCH if self.get(name).is_none() => {
                let limit = arguments
                    .get("limit")
                    .and_then(|limit| limit.parse::<f64>().ok());
                let mut found = self.search(&text("query")?);
                found.truncate(
                    limit.map_or(USUAL_LIMIT, |limit| (limit as usize).clamp(1, MAX_LIMIT)),
                );
                Ok(Route::Reply(discovery::findings(&found)))
            }
            CALL if self.get(name).is_none() => {
                let inner = arguments.get("arguments").map(object).transpose()?;
                self.checked(&text("name")?, inner.unwrap_or_default())
            }
            _ => self.checked(name, arguments),
        }
    }

    fn checked(&self, name: &str, mut arguments: JsonObject) -> Result<Route<'_>, String> {
        let Some(found) = self.get(name) else {
            let similar =
                Vec::from_iter(self.search(name).iter().take(3).map(|tool| &*tool.name)).join(", ");
            let hint = if similar.is_empty() {
                similar
            } else {
                format!(" The nearest are: {similar}.")
            };
            return Err(format!("There is no tool `{}`.{hint}", excerpt(name)));
        };
        let schema = schema::adapt(&found.tool.input_schema, Default::default()).0;
        let properties = schema["properties"].as_object().into_iter().flatten();
        for (own, _) in properties {
            if let Some(value) = schema::other_key(own).and_then(|key| arguments.remove(&key)) {
                arguments.insert(own, value);
            }
        }
        // One with a default is the server's to judge.
        let is_missing = |key: &&str| {
            arguments.get(key).is_none() && schema["properties"][*key].get("default").is_none()
        };
        let required = schema["required"].as_array().into_iter().flatten();
        match Vec::from_iter(required.filter_map(|key| key.as_str()).filter(is_missing))
            .join("`, `")
        {
            missing if missing.is_empty() => Ok(Route::Call {
                tool: found,
                arguments,
            }),
            missing => Err(format!(
                "The call of `{name}` lacks the required `{missing}`."
            )),
        }
    }
}

impl fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_name.keys()).finish()
    }
}
