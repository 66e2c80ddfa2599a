use super::common::display_name;
use super::content::joined_text;
use super::{Content, Icon, Json, JsonObject, prose};
use crate::error::{Error, Fate, Result};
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

    /// Sets the claims about its behaviour.
    pub fn with_annotations(self, annotations: ToolAnnotations) -> Self {
        Self {
            annotations: Some(annotations),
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

    /// Whether you may offer the tool to a model. MCP Apps hides a tool from the model if its `_meta.ui.visibility`
    /// lacks `model`.
    pub fn is_visible_to_model(&self) -> bool {
        self.is_visible_to("model")
    }

    pub(crate) fn is_visible_to(&self, wanted: &str) -> bool {
        let Some(visibility) = self.app_setting("visibility") else {
            return true;
        };
        let audience = visibility
            .parse::<Vec<String>>()
            .or_else(|_| visibility.parse().map(|one| vec![one]));
        audience.is_ok_and(|audience| audience.iter().any(|who| who == wanted))
    }

    /// The URI of the view in which MCP Apps shows its results, if it has one.
    pub fn view_uri(&self) -> Option<String> {
        let deprecated = || self.meta.as_ref()?.get("ui/resourceUri");
        self.app_setting("resourceUri")
            .or_else(deprecated)?
            .parse()
            .ok()
    }

    /// Names another view, wherever the tool names its own.
    #[cfg(feature = "group")]
    pub(crate) fn set_view(&mut self, uri: &str) {
        let Some((own, Ok(mut meta))) = self
            .view_uri()
            .zip(self.meta.as_ref().map(Json::parse::<serde_json::Value>))
        else {
            return;
        };
        for pointer in [
            "/ui/resourceUri",
            "/ui~1resourceUri",
            "/openai~1outputTemplate",
        ] {
            if let Some(view) = meta.pointer_mut(pointer).filter(|view| **view == *own) {
                *view = uri.into();
            }
        }
        self.meta = Some(meta.into());
    }

    fn app_setting(&self, name: &str) -> Option<Json> {
        let setting = self.meta.as_ref()?.get("ui")?.get(name);
        setting.filter(|setting| !setting.is_null())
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

impl ToolAnnotations {
    /// Sets whether it changes nothing.
    pub fn with_read_only(self, hint: bool) -> Self {
        Self {
            read_only_hint: Some(hint),
            ..self
        }
    }

    /// Sets whether its changes may destroy something.
    pub fn with_destructive(self, hint: bool) -> Self {
        Self {
            destructive_hint: Some(hint),
            ..self
        }
    }

    /// Sets whether a second call with the same arguments changes nothing more.
    pub fn with_idempotent(self, hint: bool) -> Self {
        Self {
            idempotent_hint: Some(hint),
            ..self
        }
    }

    /// Sets whether it reaches things outside the server.
    pub fn with_open_world(self, hint: bool) -> Self {
        Self {
            open_world_hint: Some(hint),
            ..self
        }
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

    /// The whole result as text for a model. It is never empty.
    ///
    /// Text is kept unchanged, and any other block becomes a line in brackets that says what it is. A block whose
    /// `audience` does not include the assistant is omitted. The structured content is added, unless the text
    /// repeats it.
    ///
    /// ```
    /// use sansmcp_core::model::{CallToolResult, Content, MediaContent};
    ///
    /// let result = CallToolResult::new([Content::Image(MediaContent::new([0; 70], "image/png"))]);
    /// assert_eq!(result.text_for_model(), "[image: image/png, 70 bytes]");
    /// ```
    pub fn text_for_model(&self) -> String {
        prose::of_result(
            &self.content,
            self.structured_content.as_ref(),
            self.is_error,
        )
    }

    /// Like [`structured`](Self::structured), for a tool that gives a plain value or a list.
    ///
    /// Python servers wrap that as `{"result": …}`, and older ones give it as bare text. This reads
    /// it with or without the wrapping. A `T` with a member `result` of its own needs `structured`.
    ///
    /// ```
    /// use sansmcp_core::{json, model::CallToolResult};
    ///
    /// let mut result = CallToolResult::default();
    /// result.structured_content = Some(json!({"result": [1, 2]}).into());
    /// assert_eq!(result.value::<Vec<u8>>()?, [1, 2]);
    /// # Ok::<(), sansmcp_core::Error>(())
    /// ```
    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(Self::unwrapped)
    }

    fn unwrapped<T: DeserializeOwned>(&self) -> Result<T> {
        let Some(json) = &self.structured_content else {
            let is_text = self.content.iter().any(|block| block.as_text().is_some());
            return self.whole().or_else(|error| match is_text {
                true => Json::of(&self.text()).parse().map_err(|_| error),
                false => Err(error),
            });
        };
        let wrapper = json
            .parse::<JsonObject>()
            .ok()
            .filter(|object| object.len() == 1);
        match wrapper.as_ref().and_then(|wrapper| wrapper.get("result")) {
            // A map may happen to have that one key.
            Some(inner) => inner
                .parse()
                .or_else(|error| json.parse().map_err(|_| error)),
            None => json.parse(),
        }
    }

    /// Decodes the structured content as a `T`. This fails if the tool failed; you can then read any data from
    /// [`structured_content`](Self::structured_content).
    ///
    /// Revisions before 2025-06-18 have no structured content. If there is none, this parses the result's text as
    /// JSON instead.
    pub fn structured<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(Self::whole)
    }

    /// The tool has run, whatever is wrong with its result, and a caller that retries must know that.
    fn read<T>(&self, read: fn(&Self) -> Result<T>) -> Result<T> {
        let outcome = self.check_success().and_then(|()| read(self));
        outcome.map_err(|error| error.with_fate(Fate::Answered))
    }

    fn whole<T: DeserializeOwned>(&self) -> Result<T> {
        match &self.structured_content {
            Some(json) => json.parse().map_err(|error| match json.get("result") {
                Some(_) => {
                    error.context("the content has a member `result`, which `value` would unwrap")
                }
                None => error,
            }),
            None => self
                .text()
                .parse::<Json>()
                .map_err(|_| Error::data("the result has no structured content"))?
                .parse(),
        }
    }

    fn check_success(&self) -> Result<()> {
        if !self.is_error {
            return Ok(());
        }
        let text = self.text();
        let data = self.structured_content.as_ref().filter(|_| text.is_empty());
        Err(Error::data(format!(
            "the tool failed: {}",
            excerpt(data.map_or(&*text, Json::as_str))
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::collections::BTreeMap;

    fn result(json: &str) -> CallToolResult {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn an_error_in_reading_a_result_says_that_the_tool_ran() {
        for json in [
            r#"{"content":[],"structuredContent":"a"}"#,
            r#"{"content":[],"isError":true}"#,
        ] {
            assert!(result(json).structured::<u8>().unwrap_err().may_have_run());
            assert!(result(json).value::<u8>().unwrap_err().may_have_run());
        }
    }

    #[test]
    fn a_value_is_read_with_or_without_its_wrapping() {
        let wrapped = result(r#"{"content":[],"structuredContent":{"result":5}}"#);
        assert_eq!(wrapped.value::<u8>().unwrap(), 5);
        assert_eq!(
            wrapped.value::<BTreeMap<String, u8>>().unwrap()["result"],
            5
        );
        assert!(wrapped.value::<String>().is_err());
        assert_eq!(
            result(r#"{"content":[],"structuredContent":5}"#)
                .value::<u8>()
                .unwrap(),
            5
        );
        let none = result(r#"{"content":[],"structuredContent":{"result":null}}"#);
        assert_eq!(none.value::<Option<u8>>().unwrap(), None);
        let more = result(r#"{"content":[],"structuredContent":{"result":5,"unit":"m"}}"#);
        assert!(more.value::<u8>().is_err());
    }

    #[test]
    fn bare_text_is_a_value_unless_the_tool_failed() {
        let five = CallToolResult::new([Content::text("5")]);
        assert_eq!(five.value::<u8>().unwrap(), 5);
        assert_eq!(five.value::<String>().unwrap(), "5");
        assert!(CallToolResult::default().value::<String>().is_err());
        let error = CallToolResult::error("no stock")
            .value::<String>()
            .unwrap_err();
        assert!(error.to_string().contains("the tool failed"), "{error}");
    }

    #[test]
    fn the_data_of_a_failure_is_no_value() {
        let failed = result(r#"{"content":[],"isError":true,"structuredContent":{"result":0}}"#);
        let error = failed.value::<u32>().unwrap_err();
        assert_eq!(error.to_string(), r#"the tool failed: {"result":0}"#);
        assert!(failed.structured::<BTreeMap<String, u32>>().is_err());
    }
}
