use super::common::{BASE64, decode_base64};
use super::{Annotations, Json, JsonObject, Resource, ResourceContents, Role};
use crate::error::Result;
use crate::json::decode::{Decode, Notes, Seed, Text};
use crate::json::record::{Members, Record};
use crate::prelude::*;
use crate::text::{excerpt, reason};
use base64::Engine;
use core::fmt;
use core::marker::PhantomData;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// A tool result may hold blocks, but those hold no more: deeper nesting is only an attack on the stack.
const MAX_BLOCK_DEPTH: u8 = 4;
/// More members than any type of block knows.
const MAX_KNOWN_MEMBERS: usize = 16;

/// One block of a tool's result, a prompt's message or a sampled conversation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(TextContent),
    /// A picture.
    Image(MediaContent),
    /// Sound.
    Audio(MediaContent),
    /// A pointer to a resource.
    ResourceLink(Box<Resource>),
    /// A resource with its contents.
    Resource(Box<EmbeddedResource>),
    /// In sampling: the model wants a tool called.
    ToolUse(Box<ToolUseContent>),
    /// In sampling: what that tool gave.
    ToolResult(Box<ToolResultContent>),
    /// A block of a type that this crate does not know, or a malformed one, as it was sent.
    Unknown(Json),
}

record! {
    /// A block of text.
    pub struct TextContent {
        /// The text.
        Required "text" text: String,
        /// Hints on its use.
        Optional "annotations" annotations: Option<Box<Annotations>>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A picture or a sound.
    pub struct MediaContent {
        /// The bytes in Base64; see [`bytes`](Self::bytes).
        Required "data" data: String,
        /// The media type.
        Expected "mimeType" mime_type: String,
        /// Hints on its use.
        Optional "annotations" annotations: Option<Box<Annotations>>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A resource inside a result or a message.
    pub struct EmbeddedResource {
        /// Its contents.
        Required "resource" resource: ResourceContents,
        /// Hints on its use.
        Optional "annotations" annotations: Option<Box<Annotations>>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A tool call that a model has asked for.
    pub struct ToolUseContent {
        /// Ties the result to this use.
        Required "id" id: String,
        /// The tool.
        Required "name" name: String,
        /// Its arguments.
        Expected "input" input: Json,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// The result of a [`ToolUseContent`].
    pub struct ToolResultContent {
        /// The `id` of the use.
        Required "toolUseId" tool_use_id: String,
        /// What the tool said.
        Expected "content" content: Vec<Content>,
        /// The same as data.
        Nullable "structuredContent" structured_content: Option<Json>,
        /// Whether the tool failed.
        Optional "isError" is_error: bool,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }
}

impl MediaContent {
    /// Encodes `bytes` of the given media type.
    pub fn new(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self {
            data: BASE64.encode(bytes),
            mime_type: mime_type.into(),
            ..Self::default()
        }
    }

    /// Decodes the data.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        decode_base64(&self.data)
    }
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent {
            text: text.into(),
            ..TextContent::default()
        })
    }

    /// Whether its `audience` has the assistant, or it names none.
    pub(crate) fn is_for_model(&self) -> bool {
        let annotations = match self {
            Self::Text(block) => block.annotations.as_deref(),
            Self::Image(block) | Self::Audio(block) => block.annotations.as_deref(),
            Self::Resource(block) => block.annotations.as_deref(),
            Self::ResourceLink(link) => link.annotations.as_deref(),
            _ => None,
        };
        annotations.is_none_or(|hints| {
            hints.audience.is_empty() || hints.audience.contains(&Role::Assistant)
        })
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }
}

impl Default for Content {
    /// Empty text.
    fn default() -> Self {
        Self::text("")
    }
}

/// The text blocks of `blocks`, a line feed between each two.
pub(crate) fn joined_text(blocks: &[Content]) -> Cow<'_, str> {
    match blocks
        .iter()
        .filter_map(Content::as_text)
        .collect::<Vec<_>>()[..]
    {
        [only] => only.into(),
        ref texts => texts.join("\n").into(),
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        fn tagged<S: Serializer>(to: S, tag: &str, block: &impl Record) -> Result<S::Ok, S::Error> {
            let mut map = to.serialize_map(None)?;
            map.serialize_entry("type", tag)?;
            block.write_members(&mut map)?;
            map.end()
        }
        match self {
            Self::Text(block) => tagged(to, "text", block),
            Self::Image(block) => tagged(to, "image", block),
            Self::Audio(block) => tagged(to, "audio", block),
            Self::ResourceLink(block) => tagged(to, "resource_link", &**block),
            Self::Resource(block) => tagged(to, "resource", &**block),
            Self::ToolUse(block) => tagged(to, "tool_use", &**block),
            Self::ToolResult(block) => tagged(to, "tool_result", &**block),
            Self::Unknown(json) => json.serialize(to),
        }
    }
}

impl Decode for Content {
    #[inline]
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
        from.deserialize_map(Block(notes))
    }

    fn coerce(raw: &str, _: &mut Notes) -> Option<Self> {
        if let Ok(text) = serde_json::from_str::<String>(raw) {
            return Some(Self::text(text));
        }
        raw.starts_with('{')
            .then(|| raw.parse().ok().map(Self::Unknown))?
    }
}

deserialize_by_decode!(Content);

/// Dispatches on `type`, wherever in the object it stands.
pub(crate) struct Block<'n>(pub(crate) &'n mut Notes);

impl<'de> Visitor<'de> for Block<'_> {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let notes = self.0;
        let entries = notes.entries;
        let mut early = JsonObject::new();
        let mut early_text: Option<String> = None;
        let tag = loop {
            match map.next_key_seed(Text)? {
                None => return Err(de::Error::custom("a content block has no `type`")),
                Some(key) if key == "type" => break map.next_value_seed(Text)?,
                // Sorted keys put `text` before `type`: too common to take the slow way below.
                Some(key) if key == "text" && !notes.careful => {
                    early_text = Some(map.next_value()?)
                }
                Some(key) => hold(&mut early, key, &mut map, notes)?,
            }
        };
        if tag == "text" && early.is_empty() {
            let mut block = TextContent::default();
            if let Some(text) = early_text {
                block.text = text;
                block.seen.0 = 1;
            }
            block.read_members(map, notes)?;
            return Ok(Content::Text(block));
        }
        if let Some(text) = early_text {
            // Its place and its escapes are lost, which shows where it stays raw.
            notes.needs_care |= tag != "text";
            early.push("text".into(), Json::of(&text));
        }
        if early.is_empty() {
            return read_block(&tag, map, notes);
        }
        while let Some(key) = map.next_key_seed(Text)? {
            hold(&mut early, key, &mut map, notes)?;
        }
        let text = Json::of(&early);
        drop(early);
        // These members are read again, and count then.
        notes.entries = entries;
        serde_json::Deserializer::from_str(text.as_str())
            .deserialize_map(Untagged(&tag, notes))
            .map_err(|error| de::Error::custom(reason(&error)))
    }
}

/// Keeps a member to be read again. The first few may be known ones, which are no entries.
#[inline(never)]
fn hold<'de, A: MapAccess<'de>>(
    held: &mut JsonObject,
    key: Cow<'_, str>,
    map: &mut A,
    notes: &mut Notes,
) -> Result<(), A::Error> {
    if held.len() >= MAX_KNOWN_MEMBERS {
        notes.count_entry()?;
    }
    held.push(key.into_owned(), map.next_value_seed(Seed::new(notes))?);
    Ok(())
}

/// Reads a block whose `type` has been taken out.
struct Untagged<'a>(&'a str, &'a mut Notes);

impl<'de> Visitor<'de> for Untagged<'_> {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Content, A::Error> {
        read_block(self.0, map, self.1)
    }
}

fn read_block<'de, A: MapAccess<'de>>(
    tag: &str,
    map: A,
    notes: &mut Notes,
) -> Result<Content, A::Error> {
    fn read<'de, T: Record, A: MapAccess<'de>>(map: A, notes: &mut Notes) -> Result<T, A::Error> {
        Members(notes, PhantomData).visit_map(map)
    }
    Ok(match tag {
        "text" => Content::Text(read(map, notes)?),
        "image" => Content::Image(read(map, notes)?),
        "audio" => Content::Audio(read(map, notes)?),
        "resource_link" => Content::ResourceLink(Box::new(read(map, notes)?)),
        "resource" => Content::Resource(Box::new(read(map, notes)?)),
        "tool_use" => Content::ToolUse(Box::new(read(map, notes)?)),
        "tool_result" if notes.block_depth < MAX_BLOCK_DEPTH => {
            notes.block_depth += 1;
            let block = read(map, notes);
            notes.block_depth -= 1;
            Content::ToolResult(Box::new(block?))
        }
        _ => {
            let mut block = JsonObject::new();
            block.push("type".into(), Json::of(&tag));
            block.read_rest(map, notes)?;
            notes.note(format_args!(
                "the content type `{}` is unknown; kept as it is",
                excerpt(tag)
            ));
            Content::Unknown(Json::of(&block))
        }
    })
}
