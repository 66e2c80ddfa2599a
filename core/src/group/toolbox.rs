use super::discovery::{self, MAX_LIMIT, USUAL_LIMIT};
use super::names::other_key;
use super::search::Index;
use super::table::Table;
use super::tool::{CALL, GroupTool, SEARCH, ToolCall, object};
use crate::model::{CallToolResult, Json, JsonObject, Tool};
use crate::prelude::*;
use crate::schema::{Schema, is_slip, unlisted};
use crate::text::excerpt;
use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use core::fmt;
use std::sync::OnceLock;

type Ranker = Arc<dyn Fn(&str, &[GroupTool]) -> Vec<usize> + Send + Sync>;

/// A searchable set of tools, which maps the names that a model uses to servers and their tools.
#[derive(Clone, Default)]
pub struct Toolbox {
    for_model: Table,
    for_apps: Table,
    /// Made for the first search.
    index: OnceLock<Index>,
    ranker: Option<Ranker>,
}

/// What to do with a model's call.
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
    /// Creates an empty toolbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tools of a single client, whose names have no server in them.
    pub fn of(tools: impl IntoIterator<Item = Tool>) -> Self {
        let mut toolbox = Self::new();
        toolbox.set("", tools);
        toolbox
    }

    /// Replaces the search with `ranker`, which returns the indexes of the tools that match a query, best first.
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

    /// Replaces the tools of `server`, and returns whether anything changed. If two tools have the same name, the
    /// first is kept.
    pub fn set(&mut self, server: &str, tools: impl IntoIterator<Item = Tool>) -> bool {
        let mut names = BTreeSet::new();
        let distinct = tools
            .into_iter()
            .filter(|tool| names.insert(tool.name.clone()));
        let (for_model, for_apps) = distinct.partition(Tool::is_visible_to_model);
        let has_changed = self.for_model.set(server, for_model);
        if has_changed {
            self.index = OnceLock::new();
        }
        self.for_apps.set(server, for_apps) || has_changed
    }

    /// The tools for a model, sorted by server, and in each server's own order.
    pub fn tools(&self) -> &[GroupTool] {
        self.for_model.tools()
    }

    /// The tools that MCP Apps keeps for a server's own views. A model can neither find nor call them.
    pub fn app_tools(&self) -> &[GroupTool] {
        self.for_apps.tools()
    }

    /// The tool of this name, of either kind.
    pub fn get(&self, name: &str) -> Option<&GroupTool> {
        self.for_model.get(name).or_else(|| self.for_apps.get(name))
    }

    /// The tools that match a query in plain words, best first. The first search after a change builds the index.
    pub fn search(&self, query: &str) -> Vec<&GroupTool> {
        let places = match &self.ranker {
            Some(ranker) => ranker(query, self.tools()),
            None => self.rank(query),
        };
        places
            .into_iter()
            .filter_map(|at| self.tools().get(at))
            .collect()
    }

    /// A tool whose very name is the query comes first.
    fn rank(&self, query: &str) -> Vec<usize> {
        let tools = self.tools();
        let name = query.trim();
        let is_named = |at: &usize| {
            tools[*at].name.eq_ignore_ascii_case(name)
                || tools[*at].tool.name.eq_ignore_ascii_case(name)
        };
        let mut places = Vec::from_iter((0..tools.len()).filter(is_named));
        let ranked = self
            .index
            .get_or_init(|| Index::of(tools))
            .rank(query, tools.len());
        places.extend(ranked.into_iter().filter(|at| !is_named(at)));
        places
    }

    /// Checks a model's call of one of these tools, or of the [`discovery_tools`](super::discovery_tools).
    pub fn route(&self, call: &ToolCall) -> Route<'_> {
        if call.is_cut_off {
            let why = "The call was not run: your response was cut off, so its arguments may be incomplete. Make the call again, with shorter arguments if necessary.";
            return Route::Reply(CallToolResult::error(why));
        }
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
            SEARCH if self.for_model.get(name).is_none() => {
                let limit = arguments
                    .get("limit")
                    .and_then(|limit| limit.parse::<f64>().ok());
                let mut found = self.search(&text("query")?);
                found.truncate(
                    limit.map_or(USUAL_LIMIT, |limit| (limit as usize).clamp(1, MAX_LIMIT)),
                );
                Ok(Route::Reply(discovery::findings(&found)))
            }
            CALL if self.for_model.get(name).is_none() => {
                if let Some((stray, _)) = arguments
                    .iter()
                    .find(|(key, _)| !matches!(*key, "name" | "arguments"))
                {
                    return Err(format!(
                        "`{}` is not an argument of `{CALL}`. Put the tool's own arguments into `arguments`.",
                        excerpt(stray)
                    ));
                }
                let inner = arguments.get("arguments").map(object).transpose()?;
                self.checked(&text("name")?, inner.unwrap_or_default())
            }
            _ => self.checked(name, arguments),
        }
    }

    fn checked(&self, name: &str, mut arguments: JsonObject) -> Result<Route<'_>, String> {
        let Some(found) = self.for_model.get(name) else {
            let mut found = self.search(name);
            found.sort_by_key(|tool| !is_slip(name, &tool.name));
            let similar = Vec::from_iter(found.iter().take(3).map(|tool| &*tool.name)).join(", ");
            let hint = if similar.is_empty() {
                similar
            } else {
                format!(" Similar tools: {similar}.")
            };
            return Err(format!("There is no tool `{}`.{hint}", excerpt(name)));
        };
        let schema = Schema::new(&found.tool.input_schema);
        let shape = schema.whole();
        for own in shape.names() {
            if let Some(value) = other_key(own).and_then(|key| arguments.remove(&key)) {
                arguments.insert(own, value);
            }
        }
        let given = Json::of(&arguments).parse().unwrap_or_default();
        if let Some(one) = unlisted(&given, &shape)
            .into_iter()
            .find(|one| one.is_refused)
        {
            return Err(format!(
                "`{name}` has no argument `{}`{}",
                one.key, one.hint
            ));
        }
        // One with a default is the server's to judge.
        let is_missing = |key: &&str| {
            arguments.get(key).is_none()
                && shape.has_property(key)
                && shape.property(key).keyword("default").is_none()
        };
        match Vec::from_iter(shape.required().into_iter().filter(is_missing)).join("`, `") {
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
        f.debug_set()
            .entries(self.tools().iter().map(|tool| &tool.name))
            .finish()
    }
}
