use super::common::display_name;
use super::{Content, Icon, Json, ResourceTemplate, Role};
use crate::json::decode::{Decode, Notes};
use crate::prelude::*;
use serde::ser::{Serialize, Serializer};

record! {
    /// A message template that a server offers.
    pub struct Prompt {
        /// The name to get it by.
        Required "name" name: String,
        /// A name for people.
        Optional "title" title: Option<String>,
        /// What it is for.
        Optional "description" description: Option<String>,
        /// What it takes.
        Optional "arguments" arguments: Vec<PromptArgument>,
        /// Pictures for it.
        Optional "icons" icons: Vec<Icon>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// An argument of a prompt. Its value is always a string.
    pub struct PromptArgument {
        /// Its key.
        Required "name" name: String,
        /// A name for people.
        Optional "title" title: Option<String>,
        /// What it means.
        Optional "description" description: Option<String>,
        /// Whether it must be given.
        Optional "required" required: bool,
    }

    /// One message of a prompt.
    pub struct PromptMessage {
        /// Who says it.
        Expected "role" role: Role,
        /// What is said.
        Required "content" content: Content,
    }

    /// Suggestions for an argument.
    pub struct Completion {
        /// At most 100 values, best first.
        Expected "values" values: Vec<String>,
        /// How many there are in all, if the server knows.
        Optional "total" total: Option<u64>,
        /// Whether there are more than these.
        Optional "hasMore" has_more: bool,
    }
}

result! {
    cacheable
    /// One page of prompts.
    pub struct ListPromptsResult {
        /// The prompts.
        Expected "prompts" prompts: Vec<Prompt>,
        /// The cursor of the next page, if there is one.
        Optional "nextCursor" next_cursor: Option<String>,
    }
}

result! {
    /// A prompt with its arguments filled in.
    pub struct GetPromptResult {
        /// What it is for.
        Optional "description" description: Option<String>,
        /// The conversation.
        Expected "messages" messages: Vec<PromptMessage>,
    }
}

result! {
    /// The answer to a request for completions.
    pub struct CompleteResult {
        /// The suggestions.
        Expected "completion" completion: Completion,
    }
}

impl Prompt {
    /// A prompt without arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Adds an argument that must be given.
    pub fn with_required(mut self, name: impl Into<String>) -> Self {
        self.arguments.push(PromptArgument {
            name: name.into(),
            required: true,
            ..PromptArgument::default()
        });
        self
    }

    /// Adds an argument that may be left out.
    pub fn with_optional(mut self, name: impl Into<String>) -> Self {
        self.arguments.push(PromptArgument {
            name: name.into(),
            ..PromptArgument::default()
        });
        self
    }

    /// The name to show: the title, else the name.
    pub fn display_name(&self) -> &str {
        display_name(&[self.title.as_ref()], &self.name)
    }
}

impl PromptMessage {
    /// A message.
    pub fn new(role: Role, content: Content) -> Self {
        Self {
            role,
            content,
            ..Self::default()
        }
    }
}

/// What an argument to be completed belongs to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reference {
    /// The prompt with this name.
    Prompt(String),
    /// The resource template with this pattern.
    Template(String),
}

impl Reference {
    /// The prompt called `name`.
    pub fn prompt(name: impl Into<String>) -> Self {
        Self::Prompt(name.into())
    }

    /// The resource template whose pattern is `uri_template`.
    pub fn template(uri_template: impl Into<String>) -> Self {
        Self::Template(uri_template.into())
    }
}

impl From<&Prompt> for Reference {
    fn from(prompt: &Prompt) -> Self {
        Self::prompt(&prompt.name)
    }
}

impl From<&ResourceTemplate> for Reference {
    fn from(template: &ResourceTemplate) -> Self {
        Self::template(&template.uri_template)
    }
}

impl Serialize for Reference {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(match self {
            Self::Prompt(name) => [("type", "ref/prompt"), ("name", name)],
            Self::Template(uri) => [("type", "ref/resource"), ("uri", uri)],
        })
    }
}

impl Decode for Reference {
    fn decode<'de, D: serde::Deserializer<'de>>(
        from: D,
        notes: &mut Notes,
    ) -> Result<Self, D::Error> {
        let reference = Json::decode(from, notes)?;
        let text = |key| reference.get(key)?.parse::<String>().ok();
        match text("type").as_deref() {
            Some("ref/prompt") => text("name").map(Self::Prompt),
            Some("ref/resource") => text("uri").map(Self::Template),
            _ => None,
        }
        .ok_or_else(|| {
            serde::de::Error::custom("expected a reference to a prompt or a resource template")
        })
    }
}

deserialize_by_decode!(Reference);
