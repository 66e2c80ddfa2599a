//! What the client remembers of the tools' schemas: the arguments to mirror in HTTP headers
//! (`x-mcp-header`), and the output schemas to validate against.

use super::call::{Owner, Stage};
use super::{CachePolicy, CallId, ClientState, Request};
use crate::error::{Error, Result};
use crate::model::{CallToolResult, Json, Tool};
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use alloc::collections::{BTreeMap, BTreeSet};
use serde_json::Value;

const ANNOTATION: &str = "x-mcp-header";
/// Servers accept only so many headers, and each is one more pass over the arguments.
const MAX_HEADERS: usize = 100;

#[derive(Default)]
pub(super) struct Catalog {
    tools: BTreeMap<String, Entry>,
    /// The size of the listings that went into it.
    bytes: usize,
    /// Counts changes of the list. An entry from an earlier generation may be out of date.
    generation: u64,
    listing: bool,
}

struct Entry {
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    headers: Vec<Mirror>,
    #[cfg_attr(not(feature = "validate"), expect(dead_code))]
    output: Option<Json>,
    #[cfg(feature = "validate")]
    validator: Option<Result<crate::validate::Validator>>,
    generation: u64,
}

/// An argument that goes into the header `Mcp-Param-{name}`.
struct Mirror {
    name: String,
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    path: Vec<String>,
}

impl Catalog {
    pub(super) fn outdate(&mut self) {
        self.generation += 1;
    }

    /// The headers that `tool` wants, with their values out of `body`: its serialised arguments,
    /// or all the parameters if `raw`.
    #[cfg(feature = "http")]
    pub(super) fn mirrored(&self, tool: &str, body: &[u8], raw: bool) -> Vec<(&str, String)> {
        let Some(entry) = self
            .tools
            .get(tool)
            .filter(|entry| !entry.headers.is_empty())
        else {
            return Vec::new();
        };
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let arguments = if raw { &body["arguments"] } else { &body };
        let text =
            |mirror: &Mirror| match mirror.path.iter().fold(arguments, |value, key| &value[key]) {
                Value::String(text) => Some(text.clone()),
                scalar @ (Value::Bool(_) | Value::Number(_)) => {
                    Some(scalar.to_string().trim_end_matches(".0").into())
                }
                _ => None,
            };
        entry
            .headers
            .iter()
            .filter_map(|mirror| Some((&*mirror.name, text(mirror)?)))
            .collect()
    }
}

/// The annotations of an input schema, or why they make the tool invalid.
fn mirrors(schema: &Json) -> Result<Vec<Mirror>, String> {
    let mut found = Vec::new();
    if schema.as_str().contains(ANNOTATION) {
        collect(
            &schema.parse().map_err(|error| error.to_string())?,
            Some(&mut Vec::new()),
            &mut found,
        )?;
    }
    let mut names = BTreeSet::new();
    match found
        .iter()
        .find(|mirror| !names.insert(mirror.name.to_ascii_lowercase()))
    {
        Some(twin) => Err(format!("`{}` is used twice", excerpt(&twin.name))),
        None => Ok(found),
    }
}

/// Walks a schema. `path` leads to it if that is by `properties` alone, the only way allowed.
fn collect<'a>(
    schema: &'a Value,
    mut path: Option<&mut Vec<&'a str>>,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    if let Some(schemas) = schema.as_array() {
        return schemas
            .iter()
            .try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let named = value.as_object().into_iter().flatten();
        match (&**keyword, &mut path) {
            (ANNOTATION, Some(path)) if !path.is_empty() && found.len() < MAX_HEADERS => {
                let name = value.as_str().filter(|name| is_token(name));
                let name = name
                    .ok_or_else(|| format!("{} is no header name", excerpt(value.to_string())))?;
                if !is_primitive(&schema["type"]) {
                    return Err(format!(
                        "`{}` is on a property that is no string, integer or boolean",
                        excerpt(name)
                    ));
                }
                found.push(Mirror {
                    name: name.into(),
                    path: path.iter().map(|key| (*key).into()).collect(),
                });
            }
            (ANNOTATION, _) if found.len() < MAX_HEADERS => {
                return Err("it is not on a plain property".into());
            }
            (ANNOTATION, _) => return Err(format!("there are more than {MAX_HEADERS}")),
            ("properties", Some(path)) => {
                for (name, property) in named {
                    path.push(name);
                    collect(property, Some(path), found)?;
                    path.pop();
                }
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                _,
            ) => {
                named
                    .into_iter()
                    .try_for_each(|(_, schema)| collect(schema, None, found))?;
            }
            // These hold data, in which the word means nothing.
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn is_token(name: &str) -> bool {
    (1..=256).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => {
            kinds.iter().any(is_primitive)
                && kinds
                    .iter()
                    .all(|kind| kind == "null" || is_primitive(kind))
        }
        _ => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}

impl ClientState {
    /// Remembers a page of tools, and drops the ones whose annotations are invalid.
    pub(super) fn learn_tools(
        &mut self,
        tools: &mut Vec<Tool>,
        notes: &mut Vec<String>,
        bytes: usize,
    ) {
        let (mirroring, validating) = (self.over_http && self.is_modern(), self.config.validates());
        if !mirroring && !validating {
            return;
        }
        let catalog = &mut self.catalog;
        // Tools that are gone are never taken out one by one, so start afresh now and then.
        catalog.bytes += bytes;
        if catalog.bytes > self.config.limits.listing_bytes {
            (catalog.tools, catalog.bytes) = (BTreeMap::new(), bytes);
        }
        tools.retain(|tool| {
            let headers = match if mirroring {
                mirrors(&tool.input_schema)
            } else {
                Ok(Vec::new())
            } {
                Ok(headers) => headers,
                Err(why) => {
                    notes.push(format!(
                        "the tool `{}` has an invalid {ANNOTATION}: {why}; skipped",
                        excerpt(&tool.name)
                    ));
                    catalog.tools.remove(&tool.name);
                    return false;
                }
            };
            if headers.is_empty() && !validating {
                catalog.tools.remove(&tool.name);
                return true;
            }
            let entry = Entry {
                headers,
                output: tool.output_schema.clone().filter(|_| validating),
                #[cfg(feature = "validate")]
                validator: None,
                generation: catalog.generation,
            };
            catalog.tools.insert(tool.name.clone(), entry);
            true
        });
    }

    /// Whether a tool call must wait for the list of tools, so that its result can be validated.
    #[inline]
    pub(super) fn lacks_output_schema(&self, id: CallId) -> bool {
        self.config.validates()
            && self.calls.get(id).is_some_and(|call| {
                let known = self.catalog.tools.get(&call.request.subject);
                !call
                    .journey
                    .as_ref()
                    .is_some_and(|journey| journey.listed_tools)
                    && known.is_none_or(|entry| entry.generation != self.catalog.generation)
            })
    }

    /// After a refusal of its headers, lists the tools and sends the call again, once.
    pub(super) fn mend_headers(&mut self, now: Instant, id: CallId) -> bool {
        // In a legacy revision the code is a server's own to use, also after a tool has run.
        let has_headers = self.over_http && self.is_modern();
        let call = self
            .calls
            .get_mut(id)
            .filter(|call| has_headers && call.request.verb.runs_tool());
        let first_time =
            call.is_some_and(|call| !core::mem::replace(&mut call.journey().mended_headers, true));
        if first_time {
            self.await_catalog(now, id);
        }
        first_time
    }

    pub(super) fn await_catalog(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.calls.get_mut(id) else {
            return;
        };
        call.stage = Stage::AwaitingCatalog;
        call.journey().listed_tools = true;
        if !core::mem::replace(&mut self.catalog.listing, true) {
            self.start_for(
                now,
                Owner::Catalog,
                Request::list_all_tools().cache(CachePolicy::Refresh),
            );
        }
    }

    pub(super) fn catalog_listed(&mut self, now: Instant, failure: Option<Error>) {
        self.catalog.listing = false;
        let Some(error) = failure else {
            return self.advance_all(now, Stage::AwaitingCatalog);
        };
        for id in self
            .calls
            .keys_where(|call| call.stage == Stage::AwaitingCatalog)
        {
            self.finish(
                now,
                id,
                Err(error
                    .clone()
                    .context("cannot list the tools for the call's schemas")),
            );
        }
    }

    /// Checks a tool's successful result against its output schema, if it has one.
    #[cfg(feature = "validate")]
    pub(super) fn check_output(&mut self, id: CallId, result: &CallToolResult) -> Result<()> {
        let call = self
            .calls
            .get(id)
            .filter(|call| call.request.verb.runs_tool());
        let Some(name) = call.map(|call| &call.request.subject) else {
            return Ok(());
        };
        let Some(Entry {
            output: Some(schema),
            validator,
            ..
        }) = self.catalog.tools.get_mut(name)
        else {
            return Ok(());
        };
        let checked = match (
            validator.get_or_insert_with(|| crate::validate::Validator::new(schema)),
            &result.structured_content,
        ) {
            (Err(error), _) => Err(error.clone()),
            (Ok(validator), Some(content)) => validator.check(content),
            (Ok(_), None) => Err(Error::data(
                "it has an output schema, but the result has no structured content",
            )),
        };
        checked.map_err(|error| {
            error.context(format_args!(
                "the tool `{}` ran, but its result is refused",
                excerpt(name)
            ))
        })
    }

    #[cfg(not(feature = "validate"))]
    pub(super) fn check_output(&mut self, _: CallId, _: &CallToolResult) -> Result<()> {
        Ok(())
    }
}
