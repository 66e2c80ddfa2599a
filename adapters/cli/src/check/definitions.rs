//! What can be told from a server's definitions alone.

use super::finding::*;
use super::interface::Interface;
use super::schemas;
use sansmcp::machine::internal::schema::Schema;
use sansmcp::model::{ProtocolVersion, Tool};
use serde_json::Value;
use std::collections::BTreeSet;

/// About 10,000 tokens.
const LARGE_BYTES: usize = 40_000;
const MOST_TOOLS: usize = 128;

/// The size of what a model is given of a tool.
pub fn size(tool: &Tool) -> usize {
    let schema = tool.input_schema.parse::<Value>().unwrap_or_default();
    tool.name.len() + tool.description.as_ref().map_or(0, String::len) + schema.to_string().len()
}

fn is_blank(description: Option<&str>) -> bool {
    description.is_none_or(|text| text.trim().is_empty())
}

fn check_names<'a>(findings: &mut Findings, what: &str, names: impl Iterator<Item = &'a String>) {
    let mut seen = BTreeSet::new();
    for name in names.filter(|name| !seen.insert(*name)) {
        findings.add(
            REPEATED_NAME,
            format!("{what} {name}"),
            "it is listed more than once",
        );
    }
}

fn refusal_of(name: &str) -> Option<&'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    match name.bytes().next() {
        _ if name.len() > 64 => Some("OpenAI refuses a name of over 64 characters"),
        _ if !name.bytes().all(is_plain) => Some(
            "OpenAI and Anthropic refuse a name with characters other than letters, digits, `_` and `-`",
        ),
        None => Some("every API refuses an empty name"),
        Some(b'0'..=b'9' | b'-') => Some("Gemini refuses a name that begins with a digit or `-`"),
        Some(_) => None,
    }
}

fn check_tool(findings: &mut Findings, tool: &Tool, version: ProtocolVersion) {
    let place = format!("tool {:.200}", tool.name);
    refusal_of(&tool.name).inspect(|why| findings.add(MODEL_NAME, &place, why));
    if is_blank(tool.description.as_deref()) {
        findings.add(MISSING_DESCRIPTION, &place, "it has no description");
    }
    let schema = Schema::new(&tool.input_schema);
    let whole = schema.whole();
    let is_bare = |name: &&str| {
        is_blank(
            whole
                .property(name)
                .keyword("description")
                .and_then(Value::as_str),
        )
    };
    let bare = Vec::from_iter(whole.names().into_iter().filter(is_bare));
    if !bare.is_empty() {
        findings.add(
            MISSING_DESCRIPTION,
            &place,
            format!("no description for `{}`", bare.join("`, `")),
        );
    }

    let input: Value = tool.input_schema.parse().unwrap_or_default();
    if input.is_null() || input.as_object().is_some_and(|members| members.is_empty()) {
        findings.add(
            SCHEMA_MISSING,
            &place,
            "its `inputSchema` is missing or empty",
        );
    } else {
        let place = format!("{place}, inputSchema");
        schemas::check(findings, &place, &input, true, version);
        schemas::check_for_models(findings, &place, &input);
    }
    if let Some(Ok(output)) = tool.output_schema.as_ref().map(|schema| schema.parse()) {
        schemas::check(
            findings,
            &format!("{place}, outputSchema"),
            &output,
            !version.is_modern(),
            version,
        );
    }
}

pub fn check(findings: &mut Findings, interface: &Interface, version: ProtocolVersion) {
    let Interface {
        tools,
        prompts,
        resource_templates,
        ..
    } = interface;
    check_names(findings, "tool", tools.iter().map(|tool| &tool.name));
    check_names(
        findings,
        "prompt",
        prompts.iter().map(|prompt| &prompt.name),
    );
    check_names(
        findings,
        "resource",
        interface.resources.iter().map(|resource| &resource.uri),
    );
    check_names(
        findings,
        "template",
        resource_templates
            .iter()
            .map(|template| &template.uri_template),
    );
    tools
        .iter()
        .for_each(|tool| check_tool(findings, tool, version));
    for prompt in prompts
        .iter()
        .filter(|prompt| is_blank(prompt.description.as_deref()))
    {
        findings.add(
            MISSING_DESCRIPTION,
            format!("prompt {}", prompt.name),
            "it has no description",
        );
    }
    let count = tools.len();
    let bytes = tools.iter().map(size).sum::<usize>();
    let largest = tools.iter().max_by_key(|tool| size(tool));
    if let Some(largest) = largest.filter(|_| bytes > LARGE_BYTES || count > MOST_TOOLS) {
        let tokens = bytes / 4;
        let name = &largest.name;
        let own = size(largest);
        let message = format!(
            "{count} tools take {bytes} bytes, about {tokens} tokens; the largest is {name}, with {own}"
        );
        findings.add(LARGE_DEFINITIONS, "tools/list", message);
    }
}
