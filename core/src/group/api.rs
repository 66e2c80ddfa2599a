//! The model APIs, and the definitions of tools that each takes.

use super::names::other_key;
use super::tool::GroupTool;
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::schema::adapt::{Rules, adapt};
use core::str::FromStr;
use serde_json::{Value, json};

/// A model API. Its tools, calls and results are handled as plain JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions, which many others imitate.
    OpenAiChat,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`.
    Gemini,
    /// OpenAI's Responses.
    OpenAiResponses,
}

/// Tool definitions in the format of a model API.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Definitions {
    /// The value of a request's member `tools`.
    pub json: Value,
    /// What had to be dropped from the schemas.
    pub lost: Vec<Loss>,
}

/// Something in a tool's schema that an API cannot take.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The tool, by the name that the model knows.
    pub tool: String,
    /// A few words, for a person.
    pub what: String,
}

impl FromStr for Api {
    type Err = Error;

    /// Reads `openai`, `openai-responses`, `anthropic` or `gemini`.
    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "openai" => Ok(Self::OpenAiChat),
            "openai-responses" => Ok(Self::OpenAiResponses),
            "anthropic" => Ok(Self::Anthropic),
            "gemini" => Ok(Self::Gemini),
            _ => Err(Error::input(
                "expected openai, openai-responses, anthropic or gemini",
            )),
        }
    }
}

impl Api {
    /// How many tools a request may define, where the API is known to have a limit.
    fn max_tools(self) -> Option<usize> {
        match self {
            Self::OpenAiChat => Some(128),
            Self::Gemini => Some(512),
            Self::Anthropic | Self::OpenAiResponses => None,
        }
    }

    /// Converts `tools` to the API's format, and adapts their schemas to what it accepts.
    ///
    /// Tools beyond the API's limit are left out, since it would refuse the request. Each is named in `lost`.
    pub fn definitions<'a>(self, tools: impl IntoIterator<Item = &'a GroupTool>) -> Definitions {
        let mut tools = Vec::from_iter(
            tools
                .into_iter()
                .filter(|found| found.tool.is_visible_to_model()),
        );
        let limit = self.max_tools().unwrap_or(usize::MAX);
        let left_out = tools.split_off(limit.min(tools.len()));
        let rules = Rules {
            few_keywords: self == Self::Gemini,
            plain_patterns: matches!(self, Self::OpenAiChat | Self::OpenAiResponses),
            schemas: tools.len(),
            other_key: (self == Self::Anthropic).then_some(other_key),
        };
        let mut all = Vec::new();
        let mut lost = Vec::new();
        for found in tools {
            let (schema, losses) = adapt(&found.tool.input_schema, rules);
            lost.extend(losses.into_iter().map(|what| Loss {
                tool: found.name.clone(),
                what,
            }));
            all.push(self.definition(found, schema));
        }
        lost.extend(left_out.into_iter().map(|found| Loss {
            tool: found.name.clone(),
            what: format!(
                "the whole tool, since the API takes at most {limit}; search for tools instead"
            ),
        }));
        if self == Self::Gemini && !all.is_empty() {
            all = vec![json!({"functionDeclarations": all})];
        }
        Definitions {
            json: all.into(),
            lost,
        }
    }

    fn definition(self, GroupTool { name, tool, .. }: &GroupTool, schema: Value) -> Value {
        let description = tool.description.as_deref().map(str::trim);
        let description = description
            .filter(|text| !text.is_empty())
            .unwrap_or(tool.display_name());
        match self {
            Self::OpenAiChat => {
                json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
            }
            // Without `strict: false`, Responses may make optional arguments required.
            Self::OpenAiResponses => {
                json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
            }
            Self::Anthropic => {
                json!({"name": name, "description": description, "input_schema": schema})
            }
            Self::Gemini => {
                json!({"name": name, "description": description, "parametersJsonSchema": schema})
            }
        }
    }
}
