//! Results as text for people.

use crate::output::{self, FAINT, NAME, line, styled};
use indicatif::BinaryBytes;
use sansmcp::machine::internal::schema::{Schema, Shape, brief};
use sansmcp::model::*;
use std::collections::BTreeSet;

pub fn indented(text: Option<&str>, indent: &str) -> String {
    text.unwrap_or_default()
        .trim()
        .lines()
        .map(|row| {
            format!("{indent}{}", output::text(row))
                .trim_end()
                .to_owned()
                + "\n"
        })
        .collect()
}

pub fn entry(heading: String, note: Option<&str>, description: Option<&str>) -> String {
    let note = note
        .map(|note| format!("  {}", styled(FAINT, note)))
        .unwrap_or_default();
    format!("{heading}{note}\n{}", indented(description, "    "))
}

fn explained(name: &str, description: Option<&str>) -> String {
    description
        .map(|text| {
            format!(
                "    {}: {}",
                line(name),
                indented(Some(text), "        ").trim_start()
            )
        })
        .unwrap_or_default()
}

/// As in `limit?: integer = 10`.
pub fn parameter(name: &str, shape: &Shape<'_>, is_required: bool) -> String {
    let default = shape.keyword("default").filter(|value| !value.is_null());
    let default = default.map(|default| format!(" = {}", brief(default)));
    let mark = if is_required { "" } else { "?" };
    let kind = shape.describe();
    let default = default.unwrap_or_default();
    line(&format!("{name}{mark}: {kind}{default}"))
}

/// The names of an object's members, the required ones first and marked.
pub fn members<'a>(object: &Shape<'a>) -> Vec<(&'a str, bool)> {
    let required = object.required();
    let names = object.names().into_iter();
    let mut members = Vec::from_iter(names.map(|name| (name, required.contains(name))));
    members.sort_by_key(|(_, is_required)| !is_required);
    members
}

/// As in `(title: string, limit?: integer = 10)`.
pub fn parameters(schema: &Schema) -> String {
    let whole = schema.whole();
    let each = members(&whole).into_iter();
    let each = each.map(|(name, is_required)| parameter(name, &whole.property(name), is_required));
    format!("({})", Vec::from_iter(each).join(", "))
}

/// Gives each description once, however many properties refer to it, unless it is short.
#[derive(Default)]
pub struct Descriptions(BTreeSet<*const u8>);

impl Descriptions {
    pub fn of<'a>(&mut self, shape: &Shape<'a>) -> Option<&'a str> {
        let text = shape.keyword("description")?.as_str()?;
        let is_shown = text.len() <= 500 || self.0.insert(text.as_ptr());
        Some(if is_shown { text } else { "As above." })
    }
}

/// The title, and the hints that the server gives of its own accord.
pub fn tool_note(tool: &Tool) -> Option<String> {
    let title = Some(tool.display_name()).filter(|title| *title != tool.name);
    let hints = tool.annotations.clone().unwrap_or_default();
    let hint = match (hints.read_only_hint, hints.destructive_hint) {
        (Some(true), _) => Some("[read-only]"),
        (_, Some(true)) => Some("[destructive]"),
        _ => None,
    };
    let note = Vec::from_iter(title.into_iter().chain(hint)).join("  ");
    (!note.is_empty()).then_some(note)
}

pub fn tool(tool: &Tool) -> String {
    let schema = Schema::new(&tool.input_schema);
    let whole = schema.whole();
    let mut descriptions = Descriptions::default();
    let notes = whole.names().into_iter();
    let notes = notes.map(|name| explained(name, descriptions.of(&whole.property(name))));
    entry(
        styled(NAME, &tool.name) + &parameters(&schema),
        tool_note(tool).as_deref(),
        tool.description.as_deref(),
    ) + &notes.collect::<String>()
}

pub fn prompt(prompt: &Prompt) -> String {
    let names: Vec<_> = prompt
        .arguments
        .iter()
        .map(|argument| argument.name.clone() + if argument.required { "" } else { "?" })
        .collect();
    let heading = format!(
        "{}({})",
        styled(NAME, &prompt.name),
        line(&names.join(", "))
    );
    let notes = prompt
        .arguments
        .iter()
        .map(|argument| explained(&argument.name, argument.description.as_deref()));
    entry(
        heading,
        prompt.title.as_deref(),
        prompt.description.as_deref(),
    ) + &notes.collect::<String>()
}

fn labelled(name: &str, kind: Option<&String>) -> String {
    kind.map_or_else(|| name.into(), |kind| format!("{name} ({kind})"))
}

pub fn resource(resource: &Resource) -> String {
    let label = labelled(resource.display_name(), resource.mime_type.as_ref());
    entry(
        styled(NAME, &resource.uri),
        Some(&label),
        resource.description.as_deref(),
    )
}

pub fn template(template: &ResourceTemplate) -> String {
    let label = labelled(template.display_name(), template.mime_type.as_ref());
    entry(
        styled(NAME, &template.uri_template),
        Some(&label),
        template.description.as_deref(),
    )
}

fn binary(what: &str, kind: &str, bytes: sansmcp::Result<Vec<u8>>) -> String {
    let size = bytes.map_or_else(
        |_| "not valid Base64".into(),
        |bytes| BinaryBytes(bytes.len() as u64).to_string(),
    );
    styled(FAINT, &format!("[{what}: {kind}, {size}]"))
}

pub fn contents(contents: &ResourceContents) -> String {
    match &contents.text {
        Some(text) if contents.blob.as_ref().is_none_or(String::is_empty) => output::text(text),
        _ => binary(
            &format!("blob {}", contents.uri),
            contents.mime_type.as_deref().unwrap_or("no type"),
            contents.bytes(),
        ),
    }
}

pub fn content(content: &Content) -> String {
    match content {
        Content::Text(block) => output::text(&block.text),
        Content::Image(media) => binary("image", &media.mime_type, media.bytes()),
        Content::Audio(media) => binary("audio", &media.mime_type, media.bytes()),
        Content::ResourceLink(link) => styled(
            FAINT,
            &format!("[link: {}]", labelled(&link.uri, link.mime_type.as_ref())),
        ),
        Content::Resource(embedded) => contents(&embedded.resource),
        other => line(&serde_json::to_string(other).unwrap_or_default()),
    }
}

/// Blocks of text, each ended by one line feed.
pub fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks
        .into_iter()
        .map(|block| {
            if block.ends_with('\n') {
                block
            } else {
                block + "\n"
            }
        })
        .collect()
}

/// Blocks of text, each on a line of its own. The last is left as it is, so that a single one is the server's text exactly.
pub fn joined(blocks: impl IntoIterator<Item = String>) -> String {
    let mut blocks = Vec::from_iter(blocks);
    let last = blocks.pop().unwrap_or_default();
    self::blocks(blocks) + &last
}

pub fn tool_result(result: &CallToolResult) -> String {
    let data = result
        .structured_content
        .as_ref()
        .filter(|_| result.content.is_empty());
    joined(
        result
            .content
            .iter()
            .map(content)
            .chain(data.map(|json| output::text(json.as_str()))),
    )
}

pub fn messages(result: &GetPromptResult) -> String {
    blocks(result.messages.iter().map(|message| {
        format!(
            "{}: {}",
            styled(NAME, message.role.as_str()),
            content(&message.content)
        )
    }))
}
