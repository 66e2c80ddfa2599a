//! Tools' results as the messages that a model's API takes, within its limits.

use super::api::Api;
use super::tool::ToolCall;
use crate::model::{CallToolResult, Content, MediaContent};
use crate::prelude::*;
use serde_json::{Value, json};

/// The least that the APIs allow for one image, in Base64 and on a side.
const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_PIXELS: usize = 8000;
const MAX_IMAGES_IN_A_RESULT: usize = 8;
/// With more in a request, Anthropic allows only 2,000 pixels a side.
const MAX_IMAGES_IN_A_TURN: usize = 20;
/// A request may have 20 MB for Gemini and 32 MB for Anthropic, with the rest of the conversation.
const MAX_IMAGE_BYTES_IN_A_TURN: usize = 15_000_000;

/// What is left for the images of one turn.
struct ImageBudget {
    count: usize,
    bytes: usize,
    takes_gif: bool,
}

impl ImageBudget {
    /// The image in `block` if it has one, or else why that cannot be shown.
    fn take(&mut self, block: &Content) -> Option<Result<MediaContent, &'static str>> {
        let (bytes, is_image) = match block {
            Content::Image(image) => (image.bytes().unwrap_or_default(), true),
            Content::Resource(embedded) => (embedded.resource.bytes().ok()?, false),
            _ => return None,
        };
        // An API refuses a whole request over an image that is not what its type says, so the bytes decide.
        let mime_type = match bytes[..] {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if self.takes_gif => "image/gif",
            _ if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") => "image/webp",
            _ => return is_image.then_some(Err("its format is not supported")),
        };
        let encoded = bytes.len().div_ceil(3) * 4;
        let is_huge = |size: imagesize::ImageSize| size.width.max(size.height) > MAX_PIXELS;
        if encoded > MAX_IMAGE_BYTES || imagesize::blob_size(&bytes).is_ok_and(is_huge) {
            return Some(Err("it has over 5 MB, or over 8,000 pixels on a side"));
        }
        if self.count == 0 || encoded > self.bytes {
            return Some(Err("there are too many images"));
        }
        self.count -= 1;
        self.bytes -= encoded;
        Some(Ok(MediaContent::new(bytes, mime_type)))
    }
}

/// The result's text, which ends by saying what was cut or left out, and its images.
fn render(
    result: &CallToolResult,
    max_bytes: usize,
    budget: &mut ImageBudget,
) -> (String, Vec<MediaContent>) {
    let mut images = Vec::new();
    let mut left_out = Vec::new();
    for block in result.content.iter().filter(|block| block.is_for_model()) {
        match block {
            Content::Image(_) if images.len() == MAX_IMAGES_IN_A_RESULT => {
                left_out.push("there are too many images")
            }
            _ if images.len() == MAX_IMAGES_IN_A_RESULT => {}
            _ => match budget.take(block) {
                Some(Ok(image)) => images.push(image),
                Some(Err(why)) => left_out.push(why),
                None => {}
            },
        }
    }
    let mut notice = match left_out.first() {
        Some(why) => format!("\n[{} image(s) not shown: {why}]", left_out.len()),
        None => String::new(),
    };
    let mut text = result.text_for_model();
    if text.len() + notice.len() > max_bytes {
        notice += &format!("\n[cut: the full result has {} bytes]", text.len());
        let room = max_bytes.saturating_sub(notice.len());
        text.truncate(
            (0..=room)
                .rfind(|end| text.is_char_boundary(*end))
                .unwrap_or(0),
        );
    }
    (text + &notice, images)
}

impl Api {
    /// The messages that answer all the calls of one turn. A result's text is truncated to `max_bytes`, with a note
    /// that says so.
    ///
    /// Images go along if they are PNG, JPEG, WebP or, except for Gemini, GIF, with at most 5 MB in Base64 and
    /// 8,000 pixels a side. A result may have eight, and a turn twenty or 15 MB. The text says what is left out.
    pub fn results(self, answered: &[(ToolCall, CallToolResult)], max_bytes: usize) -> Vec<Value> {
        let mut budget = ImageBudget {
            count: MAX_IMAGES_IN_A_TURN,
            bytes: MAX_IMAGE_BYTES_IN_A_TURN,
            takes_gif: self != Self::Gemini,
        };
        let mut answers = Vec::new();
        let mut beside = Vec::new();
        for (call, result) in answered {
            let (text, images) = render(result, max_bytes, &mut budget);
            let images = images.into_iter().map(|image| self.image(image)).collect();
            answers.push(self.answer(call, result.is_error, text, images, &mut beside));
        }
        match self {
            _ if answers.is_empty() => answers,
            Self::OpenAiChat | Self::OpenAiResponses => {
                answers.extend(
                    (!beside.is_empty()).then(|| json!({"role": "user", "content": beside})),
                );
                answers
            }
            Self::Anthropic => {
                vec![json!({"role": "user", "content": ([answers, beside].concat())})]
            }
            Self::Gemini => vec![json!({"role": "user", "parts": ([answers, beside].concat())})],
        }
    }

    fn image(
        self,
        MediaContent {
            data, mime_type, ..
        }: MediaContent,
    ) -> Value {
        let url = || format!("data:{mime_type};base64,{data}");
        match self {
            Self::OpenAiChat => json!({"type": "image_url", "image_url": {"url": url()}}),
            Self::OpenAiResponses => json!({"type": "input_image", "image_url": url()}),
            Self::Anthropic => {
                json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}})
            }
            Self::Gemini => json!({"inlineData": {"mimeType": mime_type, "data": data}}),
        }
    }

    /// The answer to one call. Images that it cannot hold are added to `beside`.
    fn answer(
        self,
        call: &ToolCall,
        is_error: bool,
        text: String,
        images: Vec<Value>,
        beside: &mut Vec<Value>,
    ) -> Value {
        let id = call.id.as_ref().unwrap_or(&call.name);
        let label = json!({"type": "text", "text": format!("An image from the call {id}:")});
        let labelled =
            |images: Vec<Value>| images.into_iter().flat_map(|image| [label.clone(), image]);
        // OpenAI has no mark of failure.
        let marked = || {
            if is_error {
                format!("Error: {text}")
            } else {
                text.clone()
            }
        };
        match self {
            Self::OpenAiChat => {
                beside.extend(labelled(images));
                json!({"role": "tool", "tool_call_id": id, "content": marked()})
            }
            Self::OpenAiResponses => {
                let output = match images.is_empty() {
                    true => json!(marked()),
                    false => [
                        vec![json!({"type": "input_text", "text": marked()})],
                        images,
                    ]
                    .concat()
                    .into(),
                };
                json!({"type": "function_call_output", "call_id": id, "output": output})
            }
            Self::Anthropic => {
                let mut content = vec![json!({"type": "text", "text": text})];
                // A failure may have only text.
                match is_error {
                    true => beside.extend(labelled(images)),
                    false => content.extend(images),
                }
                json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error})
            }
            // Only the newest models take an image inside a response; all take one beside it.
            Self::Gemini => {
                beside.extend(images);
                let key = if is_error { "error" } else { "output" };
                let mut response = json!({"name": call.name, "response": {key: text}});
                if let Some(id) = &call.id {
                    response["id"] = id.clone().into();
                }
                json!({"functionResponse": response})
            }
        }
    }
}
