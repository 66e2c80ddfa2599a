use super::common::display_name;
use super::content::joined_text;
use super::{Content, Icon, Json};
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use serde::de::DeserializeOwned;

record! {
    /// Something that a server can do.
    pub struct Tool {
        /// The name to call it by.
        Required "name" name: String,
        /// A name for people.
        Optional "title" title: Option<String>,
        /// What it does.
        Optional "description" description: Option<String>,
        /// The JSON Schema of its arguments.
        Expected "inputSchema" input_schema: Json,
        /// The JSON Schema of its structured content.
        Optional "outputSchema" output_schema: Option<Json>,
        /// What the server says of its behaviour.
        Optional "annotations" annotations: Option<ToolAnnotations>,
        /// Pictures for it.
        Optional "icons" icons: Vec<Icon>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A server's claims about a tool. Trust them no more than the server.
    pub struct ToolAnnotations {
        /// A name for people.
        Optional "title" title: Option<String>,
        /// It changes nothing. Absent means that it may.
        Optional "readOnlyHint" read_only_hint: Option<bool>,
        /// Its changes may destroy something. Absent means that they may.
        Optional "destructiveHint" destructive_hint: Option<bool>,
        /// A second call with the same arguments changes nothing more. Absent means that it may.
        Optional "idempotentHint" idempotent_hint: Option<bool>,
        /// It reaches things outside the server. Absent means that it may.
        Optional "openWorldHint" open_world_hint: Option<bool>,
    }
}

result! {
    cacheable
    /// One page of tools.
    pub struct ListToolsResult {
        /// The tools.
        Expected "tools" tools: Vec<Tool>,
        /// The cursor of the next page, if there is one.
        Optional "nextCursor" next_cursor: Option<String>,
    }
}

result! {
    /// What a tool gave, whether it succeeded or failed.
    pub struct CallToolResult {
        /// The result for people and models, or the message of a failure.
        Expected "content" content: Vec<Content>,
        /// The result as data; see [`structured`](Self::structured).
        Nullable "structuredContent" structured_content: Option<Json>,
        /// Whether the tool failed.
        Optional "isError" is_error: bool,
    }
}

impl Tool {
    /// A tool that takes any object as its arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            input_schema: serde_json::json!({"type": "object"}).into(),
            ..Self::default()
        }
    }

    /// Sets the name for people.
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self {
            title: Some(title.into()),
            ..self
        }
    }

    /// Sets the description.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self {
            description: Some(description.into()),
            ..self
        }
    }

    /// Sets the schema of the arguments.
    pub fn with_input_schema(self, schema: impl Into<Json>) -> Self {
        Self {
            input_schema: schema.into(),
            ..self
        }
    }

    /// Sets the schema of the structured content.
    pub fn with_output_schema(self, schema: impl Into<Json>) -> Self {
        Self {
            output_schema: Some(schema.into()),
            ..self
        }
    }

    /// Derives the schema of the arguments from `T`.
    #[cfg(feature = "schemars")]
    pub fn with_input<T: schemars::JsonSchema>(self) -> Self {
        self.with_input_schema(schemars::schema_for!(T).to_value())
    }

    /// Derives the schema of the structured content from `T`.
    #[cfg(feature = "schemars")]
    pub fn with_output<T: schemars::JsonSchema>(self) -> Self {
        let generator = schemars::generate::SchemaSettings::default()
            .for_serialize()
            .into_generator();
        self.with_output_schema(generator.into_root_schema_for::<T>().to_value())
    }

    /// The name to show: the title, else the title in the annotations, else the name.
    pub fn display_name(&self) -> &str {
        let annotated = self
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.title.as_ref());
        display_name(&[self.title.as_ref(), annotated], &self.name)
    }
}

impl CallToolResult {
    /// A successful result with these blocks.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self {
            content: content.into_iter().collect(),
            ..Self::default()
        }
    }

    /// A failure with this message.
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::new([Content::text(message)])
        }
    }

    /// The text blocks, joined by line feeds.
    pub fn text(&self) -> Cow<'_, str> {
        joined_text(&self.content)
    }

    /// Decodes the structured content as a `T`.
    ///
    /// Revisions before 2025-06-18 have no structured content, so where there is none, text that
    /// is the JSON of a `T` serves instead.
    pub fn structured<T: DeserializeOwned>(&self) -> Result<T> {
        match &self.structured_content {
            Some(json) => json.parse(),
            None if self.is_error => Err(Error::data(format!(
                "the tool failed: {}",
                excerpt(&*self.text())
            ))),
            None => self
                .text()
                .parse::<Json>()
                .map_err(|_| Error::data("the result has no structured content"))?
                .parse(),
        }
    }
}
