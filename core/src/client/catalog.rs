//! What is remembered of the tools' definitions, for the calls that depend on them.
//!
//! A definition says which arguments go into headers too, whether the tool must run as a task of
//! 2025-11-25, and what its output must match. Where none of these applies, nothing is kept.

use super::mirror::{self, Mirror};
use super::request::Request;
use super::verb::Verb;
use crate::error::Result;
use crate::json::member;
use crate::model::{CallToolResult, Json, Tool};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Catalog {
    uses: Uses,
    tools: BTreeMap<String, Entry>,
    /// The size of the listings that went into it.
    bytes: usize,
    max_bytes: usize,
    /// Counts changes of the list. An entry from an earlier generation may be out of date.
    generation: u64,
    /// The generation in which its own listing began, while that is under way.
    listing: Option<u64>,
    /// A listing of its own has ended in this generation, well or not.
    has_listed: bool,
}

/// What definitions are needed for on this connection.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Uses {
    pub(super) headers: bool,
    pub(super) legacy_tasks: bool,
    pub(super) validation: bool,
}

struct Entry {
    mirrors: Vec<Mirror>,
    task_support: TaskSupport,
    #[cfg(feature = "validate")]
    output: Option<crate::schema::validate::OutputSchema>,
    generation: Option<u64>,
}

/// 2025-11-25, Tasks, "Tool-Level Negotiation".
#[derive(Clone, Copy, PartialEq, Eq)]
enum TaskSupport {
    Forbidden,
    Optional,
    Required,
}

/// How much a call depends on a listing of the tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Without one it may be refused, but is worth trying.
    Wanted,
    Required,
}

impl Catalog {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            ..Self::default()
        }
    }

    /// A revision is agreed.
    pub(super) fn reset(&mut self, uses: Uses) {
        self.uses = uses;
        self.outdate();
    }

    pub(super) fn outdate(&mut self) {
        self.generation += 1;
        self.has_listed = false;
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.uses != Uses::default()
    }

    pub(super) fn is_required(&self) -> bool {
        self.uses.validation
    }

    /// Whether a `tools/call` should wait for the tools to be listed.
    pub(super) fn need(&self, call: &Request) -> Option<Need> {
        let is_known = self
            .tools
            .get(&*call.subject)
            .is_some_and(|entry| entry.generation == Some(self.generation));
        let is_typed = call.verb.runs_tool();
        if is_known {
            return None;
        }
        if self.uses.validation && is_typed {
            return Some(Need::Required);
        }
        // A tool that no listing has is not looked for again: some servers hide some.
        let matters = || {
            (self.uses.legacy_tasks && is_typed) || (self.uses.headers && arguments(call) != "{}")
        };
        (!self.has_listed && matters()).then_some(Need::Wanted)
    }

    /// Says whether a listing is to be started, which it is unless one is under way.
    pub(super) fn begin_listing(&mut self) -> bool {
        let is_first = self.listing.is_none();
        self.listing.get_or_insert(self.generation);
        is_first
    }

    pub(super) fn end_listing(&mut self) {
        self.has_listed = self.listing.take() == Some(self.generation);
    }

    /// Remembers a page of so many `bytes`. Takes out of it the tools whose `x-mcp-header` is
    /// invalid, as 2026-07-28, Streamable HTTP, "Schema Extension" asks, with a note for each.
    /// A page that a change has overtaken is not `current`: it is better than none, but is asked for again.
    pub(super) fn learn(
        &mut self,
        tools: &mut Vec<Tool>,
        bytes: usize,
        is_current: bool,
        notes: &mut Vec<String>,
    ) {
        if !self.is_in_use() {
            return;
        }
        // Tools that are gone are never taken out one by one, so start afresh now and then.
        self.bytes += bytes;
        if self.bytes > self.max_bytes {
            self.tools = BTreeMap::new();
            self.bytes = bytes;
            self.has_listed = false;
        }
        tools.retain(|tool| match self.entry_for(tool, is_current) {
            Ok(entry) => {
                self.tools.insert(tool.name.clone(), entry);
                true
            }
            Err(why) => {
                notes.push(format!(
                    "the tool `{}` has an invalid x-mcp-header: {why}; skipped",
                    excerpt(&tool.name)
                ));
                self.tools.remove(&tool.name);
                false
            }
        });
    }

    fn entry_for(&self, tool: &Tool, is_current: bool) -> Result<Entry, String> {
        let support = tool
            .extra
            .get("execution")
            .and_then(|execution| execution.get("taskSupport"));
        Ok(Entry {
            mirrors: if self.uses.headers {
                mirror::find(&tool.input_schema)?
            } else {
                Vec::new()
            },
            task_support: match support.as_ref().map(Json::as_str) {
                Some(r#""required""#) => TaskSupport::Required,
                Some(r#""optional""#) => TaskSupport::Optional,
                _ => TaskSupport::Forbidden,
            },
            #[cfg(feature = "validate")]
            output: tool
                .output_schema
                .as_ref()
                .filter(|_| self.uses.validation)
                .map(crate::schema::validate::OutputSchema::new),
            generation: is_current.then_some(self.generation),
        })
    }

    /// The arguments of a `tools/call` that go into headers too; `None` where none ever does.
    pub(super) fn mirrored(&self, call: &Request) -> Option<Vec<(String, String)>> {
        let mirrors = self
            .tools
            .get(&*call.subject)
            .into_iter()
            .flat_map(|entry| &entry.mirrors);
        self.uses.headers.then(|| {
            mirrors
                .filter_map(|mirror| mirror.header(arguments(call)))
                .collect()
        })
    }

    /// Whether a `tools/call` asks for a task of 2025-11-25. Where it need not, only `start_tool` does.
    pub(super) fn runs_as_task(&self, call: &Request) -> bool {
        let entry = self
            .tools
            .get(&*call.subject)
            .filter(|_| self.uses.legacy_tasks);
        matches!(
            (entry.map(|entry| entry.task_support), call.verb),
            (
                Some(TaskSupport::Required),
                Verb::CallTool | Verb::StartTool
            ) | (Some(TaskSupport::Optional), Verb::StartTool)
        )
    }

    /// Checks a tool's result against its output schema, if it has one.
    #[cfg_attr(not(feature = "validate"), expect(unused_variables))]
    pub(super) fn check_output(&mut self, tool: &str, result: &CallToolResult) -> Result<()> {
        #[cfg(feature = "validate")]
        if let Some(schema) = self
            .tools
            .get_mut(tool)
            .and_then(|entry| entry.output.as_mut())
        {
            return schema.check(result).map_err(|error| {
                error.context(format_args!(
                    "the tool `{}` ran, but its result is refused",
                    excerpt(tool)
                ))
            });
        }
        Ok(())
    }
}

/// The JSON of the arguments of a `tools/call`.
fn arguments(call: &Request) -> &str {
    let body = str::from_utf8(&call.body).unwrap_or("{}");
    match call.verb {
        Verb::Raw | Verb::Stream => {
            member(body, "arguments").map_or("{}", |arguments| arguments.get())
        }
        _ => body,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn catalog(uses: Uses) -> Catalog {
        let mut catalog = Catalog::new(1000);
        catalog.reset(uses);
        catalog
    }

    fn learn(catalog: &mut Catalog, tool: &str) {
        catalog.learn(
            &mut vec![serde_json::from_str(tool).unwrap()],
            1,
            true,
            &mut Vec::new(),
        );
    }

    #[test]
    fn a_call_with_arguments_wants_one_listing_for_its_headers() {
        let mut catalog = catalog(Uses {
            headers: true,
            ..Uses::default()
        });
        let call = |name| Request::call_tool(name, json!({"n": 2}));
        let raw = Request::raw("tools/call", json!({"name": "a", "arguments": {"n": 2}}));
        assert_eq!(catalog.need(&Request::call_tool("a", ())), None);
        assert_eq!(
            [catalog.need(&call("a")), catalog.need(&raw)],
            [Some(Need::Wanted); 2]
        );
        assert_eq!(
            [catalog.begin_listing(), catalog.begin_listing()],
            [true, false]
        );
        learn(
            &mut catalog,
            r#"{"name":"a","inputSchema":{"properties":{"n":{"type":"integer","x-mcp-header":"N"}}}}"#,
        );
        catalog.end_listing();
        assert_eq!(
            [catalog.need(&call("a")), catalog.need(&call("hidden"))],
            [None; 2]
        );
        assert_eq!(catalog.mirrored(&raw), Some(vec![("N".into(), "2".into())]));
        catalog.outdate();
        assert_eq!(catalog.need(&call("a")), Some(Need::Wanted));
    }

    #[test]
    fn a_tool_runs_as_a_task_if_it_must_or_if_it_may_and_is_only_started() {
        for (support, called, started) in [
            ("required", true, true),
            ("optional", false, true),
            ("forbidden", false, false),
        ] {
            let mut catalog = catalog(Uses {
                legacy_tasks: true,
                ..Uses::default()
            });
            learn(
                &mut catalog,
                &format!(r#"{{"name":"a","execution":{{"taskSupport":"{support}"}}}}"#),
            );
            let calls = [Request::call_tool("a", ()), Request::start_tool("a", ())];
            assert_eq!(
                calls.map(|call| catalog.runs_as_task(&call)),
                [called, started],
                "{support}"
            );
        }
    }
}
