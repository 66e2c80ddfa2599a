use super::names::hex_digest;
use crate::model::{CallToolResult, Json, JsonObject, Tool};
use crate::prelude::*;
use serde_json::Value;

pub(super) const SEARCH: &str = "search_tools";
pub(super) const CALL: &str = "call_tool";

/// A server's tool, under the name that a model knows it by.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GroupTool {
    /// The name `server__tool`. It contains a hash if it would otherwise have over 64 characters, or would not
    /// match `[A-Za-z][A-Za-z0-9_-]*`. It does not depend on the other servers.
    pub name: String,
    /// The server's name in the group. Empty for a single client.
    pub server: String,
    /// The tool as its server lists it.
    pub tool: Tool,
}

impl GroupTool {
    /// The part of a result that is meant for the model. If the tool has an MCP Apps view, the structured content
    /// is only for that view.
    pub fn result_for_model(&self, mut result: CallToolResult) -> CallToolResult {
        if self.tool.view_uri().is_some() {
            result.structured_content = None;
        }
        result
    }

    /// The SHA-256, in hex, of the tool's own name, title, description, schemas and annotations. Keep
    /// it with an approval, to notice a change. The order of members and the spacing do not count.
    pub fn fingerprint(&self) -> String {
        let tool = &self.tool;
        let parts = (
            &tool.name,
            &tool.title,
            &tool.description,
            &tool.input_schema,
            &tool.output_schema,
            &tool.annotations,
        );
        let json = Json::of(&parts);
        hex_digest(&json.parse::<Value>().map_or_else(
            |_| json.to_string(),
            |mut value| {
                value.sort_all_objects();
                value.to_string()
            },
        ))
    }
}

/// A tool call that a model has asked for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that ties the result to this call, if the API has such ids.
    pub id: Option<String>,
    /// The tool, by the name that the model knows.
    pub name: String,
    /// As the model gave them: an object, or text that should be the JSON of one.
    pub arguments: Json,
    /// The response ended early, as at its limit of tokens, so arguments may be missing. Such a call is not run.
    pub is_cut_off: bool,
}

impl ToolCall {
    /// A call without an id.
    pub fn new(name: impl Into<String>, arguments: impl Into<Json>) -> Self {
        Self {
            id: None,
            name: name.into(),
            arguments: arguments.into(),
            is_cut_off: false,
        }
    }
}

/// The name of the tool that is to run. For the discovery tool `call_tool`, that is among the arguments.
pub fn tool_to_run(call: &ToolCall) -> String {
    let named = || object(&call.arguments).ok()?.get("name")?.parse().ok();
    let named = (call.name == CALL).then(named).flatten();
    named.unwrap_or_else(|| call.name.clone())
}

/// Models give an object, or the text of one, or nothing at all.
pub(super) fn object(arguments: &Json) -> Result<JsonObject, String> {
    let text = arguments
        .parse::<String>()
        .unwrap_or_else(|_| arguments.to_string());
    match text.trim() {
        "" | "null" => Ok(JsonObject::new()),
        text if !text.starts_with('{') => Err("The arguments must be a JSON object.".into()),
        text => serde_json::from_str(text)
            .map_err(|error| format!("The arguments are not valid JSON: {error}.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(json: &str) -> String {
        let (name, server) = Default::default();
        GroupTool {
            name,
            server,
            tool: serde_json::from_str(json).unwrap(),
        }
        .fingerprint()
    }

    #[test]
    fn a_fingerprint_follows_the_definition_and_not_its_spelling() {
        let first = fingerprint(r#"{"name":"a","inputSchema":{"type":"object","title":"A"}}"#);
        // Hosts store it, so it is the same in every release.
        assert_eq!(
            first,
            hex_digest(r#"["a",null,null,{"title":"A","type":"object"},null,null]"#)
        );
        assert_eq!(
            first,
            fingerprint(
                r#"{"inputSchema":{ "title":"A", "type":"object" },"name":"a","_meta":{}}"#
            )
        );
        for change in [
            r#""description":"""#,
            r#""annotations":{"readOnlyHint":true}"#,
        ] {
            assert_ne!(
                first,
                fingerprint(&format!(
                    r#"{{"name":"a","inputSchema":{{"type":"object","title":"A"}},{change}}}"#
                ))
            );
        }
    }
}
