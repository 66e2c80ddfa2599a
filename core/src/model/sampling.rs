use super::content::{Block, joined_text};
use super::{Content, Json, ProtocolVersion, Role, Tool};
use crate::error::{Error, Result};
use crate::json::decode::{Decode, Entries, Notes};
use crate::prelude::*;
use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

open_enum! {
    /// Whether the model must use a tool.
    pub enum ToolChoiceMode {
        /// It decides.
        Auto = "auto",
        /// It must.
        Required = "required",
        /// It must not.
        None = "none",
    }
}

record! {
    /// A server wants the host's model to continue a conversation.
    pub struct SamplingRequest {
        /// The conversation so far.
        Required "messages" messages: Vec<SamplingMessage>,
        /// The most tokens to produce.
        Expected "maxTokens" max_tokens: u64,
        /// The system prompt that the server would like.
        Optional "systemPrompt" system_prompt: Option<String>,
        /// The model that it would like.
        Optional "modelPreferences" model_preferences: Option<ModelPreferences>,
        /// Whose context to add: `none`, `thisServer` or `allServers`.
        Optional "includeContext" include_context: Option<String>,
        /// The temperature.
        Optional "temperature" temperature: Option<f64>,
        /// Where to stop.
        Optional "stopSequences" stop_sequences: Vec<String>,
        /// Settings for the model's provider.
        Optional "metadata" metadata: Option<Json>,
        /// Tools that the model may ask for.
        Optional "tools" tools: Vec<Tool>,
        /// Whether it must.
        Optional "toolChoice" tool_choice: Option<ToolChoice>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// One turn of a conversation.
    pub struct SamplingMessage {
        /// Who says it.
        Required "role" role: Role,
        /// What is said.
        Required "content" content: SamplingContent,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// What the model said.
    pub struct SamplingResult {
        /// Who says it.
        Required "role" role: Role,
        /// What is said.
        Required "content" content: SamplingContent,
        /// The model that was used.
        Required "model" model: String,
        /// Why it stopped, such as `endTurn`, `maxTokens` or `toolUse`.
        Optional "stopReason" stop_reason: Option<String>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// What matters to a server in the choice of a model. Priorities run from 0 to 1.
    pub struct ModelPreferences {
        /// Models by name, best first.
        Optional "hints" hints: Vec<ModelHint>,
        /// That it is cheap.
        Optional "costPriority" cost_priority: Option<f64>,
        /// That it is fast.
        Optional "speedPriority" speed_priority: Option<f64>,
        /// That it is capable.
        Optional "intelligencePriority" intelligence_priority: Option<f64>,
    }

    /// A model that a server would like.
    pub struct ModelHint {
        /// A part of its name.
        Optional "name" name: Option<String>,
    }

    /// How the model is to use tools.
    pub struct ToolChoice {
        /// Whether it must. Absent means that it decides.
        Optional "mode" mode: Option<ToolChoiceMode>,
    }

    /// A folder or file that the host lets a server work in.
    pub struct Root {
        /// A `file://` URI.
        Required "uri" uri: String,
        /// A name for people.
        Optional "name" name: Option<String>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }
}

impl Root {
    /// The root at `uri`.
    pub fn new(uri: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            ..Self::default()
        }
    }
}

impl SamplingRequest {
    /// A conversation of one message from the user.
    pub fn new(text: impl Into<String>, max_tokens: u64) -> Self {
        let message = SamplingMessage {
            content: Content::text(text).into(),
            ..SamplingMessage::default()
        };
        Self {
            messages: vec![message],
            max_tokens,
            ..Self::default()
        }
    }
}

impl SamplingResult {
    /// What `model` said, as the assistant: one [`Content`] or a `Vec` of them.
    pub fn new(model: impl Into<String>, content: impl Into<SamplingContent>) -> Self {
        Self {
            role: Role::Assistant,
            content: content.into(),
            model: model.into(),
            ..Self::default()
        }
    }

    /// Makes this a valid answer in `version`.
    pub(crate) fn conform(&mut self, version: ProtocolVersion) -> Result<()> {
        let has_tools = version >= ProtocolVersion::V2025_11_25;
        if !has_tools {
            if self.content.len() != 1 && self.content.iter().all(|block| block.as_text().is_some())
            {
                self.content = Content::text(self.content.text()).into();
            }
            self.content.listed = false;
        }
        let allowed = |block: &Content| match block {
            Content::Text(_) | Content::Image(_) => true,
            Content::Audio(_) => version >= ProtocolVersion::V2025_03_26,
            Content::ToolUse(_) | Content::ToolResult(_) => has_tools,
            _ => false,
        };
        let known_role = !matches!(self.role, Role::Other(_));
        if known_role && (has_tools || self.content.len() == 1) && self.content.iter().all(allowed)
        {
            return Ok(());
        }
        Err(Error::input(format!(
            "revision {version} cannot carry this sampling result"
        )))
    }
}

/// The blocks of a sampled message, which the protocol writes as one block or as a list.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SamplingContent {
    blocks: Vec<Content>,
    listed: bool,
}

impl SamplingContent {
    /// The text blocks, joined by line feeds.
    pub fn text(&self) -> Cow<'_, str> {
        joined_text(&self.blocks)
    }
}

impl Deref for SamplingContent {
    type Target = [Content];

    fn deref(&self) -> &[Content] {
        &self.blocks
    }
}

impl From<Content> for SamplingContent {
    fn from(block: Content) -> Self {
        Self {
            blocks: vec![block],
            listed: false,
        }
    }
}

impl From<Vec<Content>> for SamplingContent {
    fn from(blocks: Vec<Content>) -> Self {
        Self {
            blocks,
            listed: true,
        }
    }
}

impl Serialize for SamplingContent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.blocks[..] {
            [only] if !self.listed => only.serialize(to),
            blocks => blocks.serialize(to),
        }
    }
}

impl Decode for SamplingContent {
    fn decode<'de, D: Deserializer<'de>>(from: D, notes: &mut Notes) -> Result<Self, D::Error> {
        struct OneOrMany<'n>(&'n mut Notes);

        impl<'de> Visitor<'de> for OneOrMany<'_> {
            type Value = SamplingContent;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a content block or a list of them")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Block(self.0).visit_map(map).map(Into::into)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Entries::<Content>(self.0, PhantomData)
                    .visit_seq(list)
                    .map(Into::into)
            }
        }

        from.deserialize_any(OneOrMany(notes))
    }

    fn coerce(raw: &str, notes: &mut Notes) -> Option<Self> {
        Content::coerce(raw, notes).map(Into::into)
    }
}

deserialize_by_decode!(SamplingContent);
