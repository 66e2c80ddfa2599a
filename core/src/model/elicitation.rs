use super::{Json, JsonObject};
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeSet;
use serde::Serialize;
use serde_json::Value;

open_enum! {
    /// What a person did with a question.
    pub enum ElicitAction {
        /// Dismissed it without choosing.
        Cancel = "cancel",
        /// Agreed, or filled the form in.
        Accept = "accept",
        /// Said no.
        Decline = "decline",
    }

    /// The type of a form's field.
    pub enum FieldType {
        /// Text, or one of the choices.
        String = "string",
        /// Any number.
        Number = "number",
        /// A whole number.
        Integer = "integer",
        /// Yes or no.
        Boolean = "boolean",
        /// Several of the choices.
        Array = "array",
    }
}

record! {
    /// A server wants a person to fill a form in.
    pub struct FormElicitation {
        /// What to tell the person.
        Required "message" message: String,
        /// The form, as the JSON Schema of a flat object; see [`fields`](Self::fields).
        Required "requestedSchema" requested_schema: Json,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A server wants a person to visit a page.
    pub struct UrlElicitation {
        /// What to tell the person.
        Required "message" message: String,
        /// The page. Show the whole URL and get consent before opening it.
        Required "url" url: String,
        /// In 2025-11-25, ties a later `notifications/elicitation/complete` to this question.
        Optional "elicitationId" elicitation_id: Option<String>,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// A person's answer to an elicitation.
    pub struct ElicitResult {
        /// What the person did.
        Required "action" action: ElicitAction,
        /// The values of an accepted form. Fields that are left out get their defaults.
        Optional "content" content: Option<JsonObject>,
    }
}

/// One field of a form.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FormField {
    /// Its key in the answer.
    pub name: String,
    /// A name for people.
    pub title: Option<String>,
    /// What it means.
    pub description: Option<String>,
    /// The type of its value.
    pub kind: FieldType,
    /// Whether it must have a value.
    pub required: bool,
    /// The value that it has if it is left out.
    pub default: Option<Json>,
    /// The values to choose from, each with its title; empty if any value will do.
    pub choices: Vec<(String, String)>,
    /// Its whole schema, with any bounds and format.
    pub schema: Json,
}

impl FormElicitation {
    /// A form with this message and schema.
    pub fn new(message: impl Into<String>, schema: impl Into<Json>) -> Self {
        Self {
            message: message.into(),
            requested_schema: schema.into(),
            ..Self::default()
        }
    }

    /// The fields, in the server's order.
    pub fn fields(&self) -> Vec<FormField> {
        let schema = &self.requested_schema;
        let required: BTreeSet<String> = schema
            .get("required")
            .and_then(|names| names.parse().ok())
            .unwrap_or_default();
        let properties: JsonObject = schema
            .get("properties")
            .and_then(|fields| fields.parse().ok())
            .unwrap_or_default();
        let field = |(name, schema): (&str, &Json)| {
            let parsed: Value = schema.parse().unwrap_or_default();
            let text = |key: &str| parsed[key].as_str().map(String::from);
            FormField {
                name: name.into(),
                title: text("title"),
                description: text("description"),
                kind: parsed["type"]
                    .as_str()
                    .map(FieldType::from)
                    .unwrap_or_default(),
                required: required.contains(name),
                default: schema.get("default").filter(|default| !default.is_null()),
                choices: choices(parsed.get("items").unwrap_or(&parsed)),
                schema: schema.clone(),
            }
        };
        properties.iter().map(field).collect()
    }
}

/// Reads the three spellings of a choice: `enum`, `enum` with `enumNames`, and titled constants.
fn choices(schema: &Value) -> Vec<(String, String)> {
    let choice = |value: &Value, title: &Value| {
        let value = value.as_str()?;
        Some((value.into(), title.as_str().unwrap_or(value).into()))
    };
    if let Some(values) = schema["enum"].as_array() {
        return values
            .iter()
            .enumerate()
            .filter_map(|(i, value)| choice(value, &schema["enumNames"][i]))
            .collect();
    }
    let titled = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    titled
        .into_iter()
        .flatten()
        .filter_map(|option| choice(&option["const"], &option["title"]))
        .collect()
}

impl UrlElicitation {
    /// A visit to `url`, explained by `message`.
    pub fn new(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            url: url.into(),
            ..Self::default()
        }
    }
}

impl ElicitResult {
    /// The person filled the form in. `values` is an object of strings, numbers, booleans and
    /// lists of strings.
    pub fn accept(values: impl Serialize) -> Result<Self> {
        let values = Json::new(values)?
            .parse()
            .map_err(|_| Error::input("the values of a form must be an object"))?;
        Ok(Self {
            content: Some(values),
            ..Self::consent()
        })
    }

    /// The person agreed to visit the page, or took the form's defaults.
    pub fn consent() -> Self {
        Self {
            action: ElicitAction::Accept,
            ..Self::default()
        }
    }

    /// The person said no.
    pub fn decline() -> Self {
        Self {
            action: ElicitAction::Decline,
            ..Self::default()
        }
    }

    /// The person dismissed the question.
    pub fn cancel() -> Self {
        Self::default()
    }

    /// Makes this a valid answer to `form`, or to a URL if there is none.
    pub(crate) fn conform(&mut self, form: Option<&FormElicitation>) -> Result<()> {
        if let ElicitAction::Other(action) = &self.action {
            return Err(Error::input(format!(
                "`{action}` is not an action of an elicitation"
            )));
        }
        let values = self.content.take();
        let (Some(form), ElicitAction::Accept) = (form, &self.action) else {
            return Ok(());
        };
        let mut values = values.unwrap_or_default();
        values.retain(|_, value| !value.is_null());
        if let Some((name, _)) = values.iter().find(|(_, value)| !is_flat(value)) {
            return Err(Error::input(format!(
                "the form value `{}` is not a string, number, boolean or list of strings",
                excerpt(name)
            )));
        }
        let given: BTreeSet<String> = values.iter().map(|(name, _)| name.into()).collect();
        for field in form
            .fields()
            .into_iter()
            .filter(|field| !given.contains(&field.name))
        {
            if let Some(default) = field.default.filter(is_flat) {
                values.push(field.name, default);
            }
        }
        self.content = Some(values);
        Ok(())
    }
}

fn is_flat(value: &Json) -> bool {
    !value.as_str().starts_with(['{', '[']) || value.parse::<Vec<String>>().is_ok()
}
