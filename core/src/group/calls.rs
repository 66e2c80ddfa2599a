//! Reads the tool calls in a model's response.

use super::api::Api;
use super::tool::ToolCall;
use crate::error::{Error, Result};
use crate::model::Json;
use crate::prelude::*;
use crate::text::excerpt;
use serde::Serialize;
use serde_json::{Value, json};

fn entries(list: Option<Json>) -> Option<Vec<Json>> {
    list?.parse().ok()
}

fn first(object: &Json, list: &str) -> Option<Json> {
    entries(object.get(list))?.into_iter().next()
}

fn text(object: &Json, key: &str) -> Option<String> {
    object.get(key)?.parse().ok()
}

impl Api {
    /// The calls in a model's response. Their arguments are checked when they are routed.
    ///
    /// Fails for a value that is not a response of this API, such as an error or another API's response.
    /// A message alone will do, but for OpenAI and Gemini only the whole response says whether it was [cut off](ToolCall::is_cut_off).
    pub fn read_calls(self, response: &impl Serialize) -> Result<Vec<ToolCall>> {
        let response = Json::new(response)?;
        if let Some(error) = response.get("error").filter(|error| !error.is_null()) {
            let why = text(&error, "message").unwrap_or_else(|| error.to_string());
            return Err(Error::data(format!(
                "the model's API answered with an error: {}",
                excerpt(&why)
            )));
        }
        let Some(items) = self.items(&response) else {
            let start = excerpt(response.as_str());
            return Err(Error::data(format!(
                "this is not a response from the {self:?} API: {start}"
            )));
        };
        let is_cut_off = self.is_cut_off(&response);
        let calls = items.iter().filter_map(|item| self.call_in(item));
        Ok(calls
            .map(|call| ToolCall {
                is_cut_off: is_cut_off || call.is_cut_off,
                ..call
            })
            .collect())
    }

    /// The model's own message in a response. Add it to the conversation before the [`results`](Self::results) of
    /// its calls.
    pub fn turn(self, response: &Value) -> Vec<Value> {
        let messages = match self {
            Self::OpenAiChat => vec![response["choices"][0]["message"].clone()],
            Self::OpenAiResponses => response["output"].as_array().cloned().unwrap_or_default(),
            Self::Anthropic => Vec::from_iter(
                response
                    .get("content")
                    .map(|content| json!({"role": "assistant", "content": content})),
            ),
            Self::Gemini => vec![response["candidates"][0]["content"].clone()],
        };
        messages.into_iter().filter(Value::is_object).collect()
    }

    /// Like [`read_calls`](Self::read_calls), but a value that is not a response has no calls.
    #[deprecated = "it mistakes an error from the API for a response without calls; use `read_calls`"]
    pub fn calls(self, message: &impl Serialize) -> Vec<ToolCall> {
        self.read_calls(message).unwrap_or_default()
    }

    /// The parts of a response that may be calls, or `None` if it has not the API's form.
    fn items(self, response: &Json) -> Option<Vec<Json>> {
        match self {
            Self::OpenAiChat => {
                if let Some(message) =
                    first(response, "choices").and_then(|choice| choice.get("message"))
                {
                    return Some(entries(message.get("tool_calls")).unwrap_or_default());
                }
                // Anthropic's message has the same role, and a list as its content.
                let is_plain = text(response, "role").as_deref() == Some("assistant")
                    && entries(response.get("content")).is_none();
                entries(response.get("tool_calls")).or(is_plain.then(Vec::new))
            }
            Self::OpenAiResponses => entries(response.get("output")),
            Self::Anthropic => entries(response.get("content")),
            // A candidate that was blocked, or that spent its tokens on thinking, has no parts.
            Self::Gemini => match first(response, "candidates") {
                Some(candidate) => Some(
                    entries(
                        candidate
                            .get("content")
                            .and_then(|content| content.get("parts")),
                    )
                    .unwrap_or_default(),
                ),
                None => entries(response.get("parts")),
            },
        }
    }

    fn call_in(self, item: &Json) -> Option<ToolCall> {
        let of_type = |kind| (text(item, "type").as_deref() == Some(kind)).then(|| item.clone());
        let (call, arguments) = match self {
            Self::OpenAiChat => (item.get("function")?, "arguments"),
            Self::OpenAiResponses => (of_type("function_call")?, "arguments"),
            Self::Anthropic => (of_type("tool_use")?, "input"),
            Self::Gemini => (
                item.get("functionCall")
                    .or_else(|| item.get("function_call"))?,
                "args",
            ),
        };
        Some(ToolCall {
            // In Responses, `id` names the item and `call_id` the call.
            id: text(item, "call_id")
                .or_else(|| text(item, "id"))
                .or_else(|| text(&call, "id")),
            name: text(&call, "name")?,
            arguments: call.get(arguments).unwrap_or_default(),
            is_cut_off: text(item, "status").is_some_and(|status| status != "completed"),
        })
    }

    /// Whether the response ended before the model had finished.
    fn is_cut_off(self, response: &Json) -> bool {
        let reason = match self {
            Self::OpenAiChat => {
                first(response, "choices").and_then(|choice| text(&choice, "finish_reason"))
            }
            Self::OpenAiResponses => text(response, "status"),
            Self::Anthropic => text(response, "stop_reason"),
            Self::Gemini => first(response, "candidates")
                .and_then(|one| text(&one, "finishReason").or_else(|| text(&one, "finish_reason"))),
        };
        reason.is_some_and(|reason| match self {
            Self::OpenAiChat => matches!(&*reason, "length" | "content_filter"),
            Self::OpenAiResponses => reason != "completed",
            Self::Anthropic => matches!(
                &*reason,
                "max_tokens" | "refusal" | "model_context_window_exceeded"
            ),
            Self::Gemini => !matches!(&*reason, "STOP" | "FINISH_REASON_UNSPECIFIED"),
        })
    }
}
