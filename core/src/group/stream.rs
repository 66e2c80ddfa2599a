//! Puts a model's streamed events together into its whole response.

use super::api::Api;
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;
use alloc::collections::BTreeMap;
use core::num::NonZeroUsize;
use serde::Serialize;
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};

/// Collects the events of a streamed response, for [`Api::read_calls`] and for the conversation.
///
/// ```
/// use sansmcp_core::group::{Accumulator, Api};
/// use sansmcp_core::json;
///
/// let mut stream = Accumulator::new(Api::OpenAiChat);
/// let text = stream.push(&json!({"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}))?;
/// let response = stream.finish()?;
/// assert!(text == "Hello" && Api::OpenAiChat.read_calls(&response)?.is_empty());
/// # Ok::<(), sansmcp_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Accumulator {
    api: Api,
    /// The members of the response other than its items.
    head: Value,
    /// The calls, blocks, output items or parts, by their index in the stream.
    items: BTreeMap<u64, Value>,
    has_ended: bool,
    decoder: SseDecoder,
}

/// Gemini sends an image whole, in one event.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(64 << 20).unwrap();

/// Appends a fragment to the string at `key` of `object`, which is an object.
fn append(object: &mut Value, key: &str, fragment: &Value) {
    match (&mut object[key], fragment) {
        (Value::String(whole), Value::String(fragment)) => whole.push_str(fragment),
        (_, Value::Null) => {}
        (whole, fragment) => *whole = fragment.clone(),
    }
}

/// Sets the members of `from` that are neither null nor empty, since later events repeat some so.
fn overlay(object: &mut Value, from: &Value, except: &str) {
    for (key, value) in from.as_object().into_iter().flatten() {
        if key != except && !value.is_null() && *value != "" {
            object[key] = value.clone();
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Accumulator {
    /// Creates an accumulator for one response from `api`.
    pub fn new(api: Api) -> Self {
        Self {
            api,
            head: json!({}),
            items: BTreeMap::new(),
            has_ended: false,
            decoder: SseDecoder::with_limit(MAX_EVENT_BYTES),
        }
    }

    /// Handles the next piece of an HTTP body of server-sent events, and returns any new text for the user.
    ///
    /// Fails if an event is an error, is not JSON, or has over 64 MiB. Gemini sends such a body when its URL has `?alt=sse`.
    pub fn push_bytes(&mut self, mut bytes: &[u8]) -> Result<String> {
        let mut text = String::new();
        while let Some(event) = self.decoder.next(&mut bytes) {
            let event = event
                .map_err(|error| Error::data(format!("cannot read the model's stream: {error}")))?;
            // Chat Completions ends with `[DONE]`.
            if let SseEvent::Message(message) = event
                && !matches!(message.data.trim(), "" | "[DONE]")
            {
                let no_json = |_| {
                    Error::data(format!(
                        "the model's API sent an event that is not JSON: {}",
                        excerpt(&message.data)
                    ))
                };
                text +=
                    &self.push(&serde_json::from_str::<Value>(&message.data).map_err(no_json)?)?;
            }
        }
        Ok(text)
    }

    /// Handles the JSON of one event, and returns any new text for the user. Fails if the event is an error.
    pub fn push(&mut self, event: &impl Serialize) -> Result<String> {
        let event = serde_json::to_value(event).map_err(|error| Error::data(error.to_string()))?;
        let error = if event["type"] == "error" && event["error"].is_null() {
            &event
        } else {
            &event["error"]
        };
        if !error.is_null() {
            let why = error["message"]
                .as_str()
                .map_or_else(|| error.to_string(), Into::into);
            return Err(Error::data(format!(
                "the model's API sent an error: {}",
                excerpt(&why)
            )));
        }
        Ok(match self.api {
            Api::OpenAiChat => self.push_chat(&event),
            Api::OpenAiResponses => self.push_responses(&event),
            Api::Anthropic => self.push_anthropic(&event),
            Api::Gemini => self.push_gemini(&event),
        })
    }

    fn next_index(&self) -> u64 {
        self.items
            .last_key_value()
            .map_or(0, |(last, _)| last.saturating_add(1))
    }

    fn push_chat(&mut self, event: &Value) -> String {
        let choice = &event["choices"][0];
        if choice["index"].as_u64().is_some_and(|index| index > 0) {
            return String::new();
        }
        let delta = &choice["delta"];
        append(&mut self.head, "content", &delta["content"]);
        for fragment in list(&delta["tool_calls"]) {
            // Some imitations send each call whole, without an index.
            let index = fragment["index"].as_u64().unwrap_or(self.next_index());
            let call = self
                .items
                .entry(index)
                .or_insert_with(|| json!({"type": "function", "function": {"arguments": ""}}));
            overlay(
                call,
                &json!({"id": fragment["id"], "extra_content": fragment["extra_content"]}),
                "",
            );
            overlay(&mut call["function"], &fragment["function"], "arguments");
            append(
                &mut call["function"],
                "arguments",
                &fragment["function"]["arguments"],
            );
        }
        if choice["finish_reason"]
            .as_str()
            .is_some_and(|reason| !reason.is_empty())
        {
            self.head["finish_reason"] = choice["finish_reason"].clone();
            self.has_ended = true;
        }
        delta["content"].as_str().unwrap_or_default().into()
    }

    /// Each item comes whole once it is done, so the fragments of arguments are not needed.
    fn push_responses(&mut self, event: &Value) -> String {
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" => {
                return event["delta"].as_str().unwrap_or_default().into();
            }
            "response.output_item.done" => {
                let index = event["output_index"].as_u64().unwrap_or(self.next_index());
                self.items.insert(index, event["item"].clone());
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                overlay(&mut self.head, &event["response"], "");
                self.has_ended = true;
            }
            _ => {}
        }
        String::new()
    }

    fn push_anthropic(&mut self, event: &Value) -> String {
        let index = event["index"].as_u64().unwrap_or_default();
        let delta = &event["delta"];
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => overlay(&mut self.head, &event["message"], "content"),
            "content_block_start" if event["content_block"].is_object() => {
                self.items.insert(index, event["content_block"].clone());
            }
            "content_block_delta" => {
                if let Some(block) = self.items.get_mut(&index) {
                    for key in ["text", "thinking", "signature", "partial_json"] {
                        if let Some(fragment) = delta.get(key) {
                            append(block, key, fragment);
                        }
                    }
                }
                return delta["text"].as_str().unwrap_or_default().into();
            }
            "message_delta" => overlay(&mut self.head, delta, ""),
            "message_stop" => self.has_ended = true,
            _ => {}
        }
        String::new()
    }

    /// Each part comes whole, and must go back as it came, with its thought signature.
    fn push_gemini(&mut self, event: &Value) -> String {
        let candidate = &event["candidates"][0];
        overlay(&mut self.head, candidate, "content");
        self.has_ended |= candidate["finishReason"].is_string();
        let mut text = String::new();
        for part in list(&candidate["content"]["parts"]) {
            text.extend(part["text"].as_str().filter(|_| part["thought"] != true));
            self.items.insert(self.next_index(), part.clone());
        }
        text
    }

    /// The response, in the form that the API gives without streaming. Fails if the stream broke off before its end.
    pub fn finish(self) -> Result<Value> {
        if !self.has_ended {
            return Err(Error::data(format!(
                "the stream ended early, or is not from the {:?} API",
                self.api
            )));
        }
        let mut head = self.head;
        let mut items = Vec::from_iter(self.items.into_values());
        match self.api {
            Api::OpenAiChat => {
                let mut message = json!({"role": "assistant", "content": head["content"]});
                if !items.is_empty() {
                    message["tool_calls"] = items.into();
                }
                return Ok(
                    json!({"choices": [{"index": 0, "message": message, "finish_reason": head["finish_reason"]}]}),
                );
            }
            Api::Gemini => {
                head["content"] = json!({"role": "model", "parts": items});
                return Ok(json!({"candidates": [head]}));
            }
            // Some gateways leave the items out of the last event.
            Api::OpenAiResponses if list(&head["output"]).next().is_none() => {
                head["output"] = items.into()
            }
            Api::OpenAiResponses => {}
            Api::Anthropic => {
                items.iter_mut().for_each(complete_input);
                head["content"] = items.into();
            }
        }
        Ok(head)
    }
}

/// Puts the streamed JSON of a block in place of the empty `input` that it began with.
fn complete_input(block: &mut Value) {
    let streamed = block
        .as_object_mut()
        .and_then(|block| block.shift_remove("partial_json"));
    if let Some(Value::String(text)) = streamed.filter(|text| *text != "") {
        // What is not JSON stays text, and is refused when it is routed. As an empty object it would run.
        block["input"] = serde_json::from_str(&text).unwrap_or(Value::String(text));
    }
}
