//! Content as text, for a model that takes nothing else.

use super::{Content, Json, JsonObject};
use crate::prelude::*;

pub(super) fn of_result(blocks: &[Content], structured: Option<&Json>, is_error: bool) -> String {
    let is_blank = |block: &&Content| block.as_text().is_some_and(|text| text.trim().is_empty());
    let blocks = || blocks.iter().filter(|block| !is_blank(block));
    let has_text = blocks().any(|block| block.as_text().is_some());
    let failure = (is_error && !has_text).then_some("[the tool failed]".into());
    let structured = structured
        .filter(|_| !has_text)
        .map(|json| json.as_str().into());
    let lines: Vec<_> = failure
        .into_iter()
        .chain(blocks().map(of_block))
        .chain(structured)
        .collect();
    match lines.is_empty() {
        true => "[no content]".into(),
        false => lines.join("\n"),
    }
}

fn of_block(block: &Content) -> Cow<'_, str> {
    Cow::Owned(match block {
        Content::Text(block) => return block.text.as_str().into(),
        Content::Image(media) => label("image", [&*media.mime_type, &size(&media.data)]),
        Content::Audio(media) => label("audio", [&*media.mime_type, &size(&media.data)]),
        Content::ResourceLink(link) => {
            let description = link.description.as_deref().unwrap_or_default();
            label("resource link", [&*link.uri, &link.name, description])
        }
        Content::Resource(embedded) => {
            let contents = &embedded.resource;
            let mime_type = contents.mime_type.as_deref().unwrap_or_default();
            let size = contents.blob.as_deref().map(size).unwrap_or_default();
            let label = label("resource", [&*contents.uri, mime_type, &size]);
            match &contents.text {
                Some(text) => format!("{label}\n{text}"),
                None => label,
            }
        }
        Content::ToolUse(wish) => label("tool use", [&*wish.name, wish.input.as_str()]),
        Content::ToolResult(result) => of_result(
            &result.content,
            result.structured_content.as_ref(),
            result.is_error,
        ),
        Content::Unknown(json) => {
            let members = json.parse::<JsonObject>().unwrap_or_default();
            let kind = members
                .get("type")
                .and_then(|kind| kind.parse::<String>().ok());
            label("unreadable content", kind.as_deref())
        }
    })
}

fn label<'a>(kind: &str, details: impl IntoIterator<Item = &'a str>) -> String {
    let details: Vec<_> = details
        .into_iter()
        .filter(|detail| !detail.is_empty())
        .collect();
    match details.is_empty() {
        true => format!("[{kind}]"),
        false => format!("[{kind}: {}]", details.join(", ")),
    }
}

fn size(base64: &str) -> String {
    let digits = base64
        .bytes()
        .filter(|byte| *byte != b'=' && !byte.is_ascii_whitespace());
    format!("{} bytes", digits.count() as u64 * 3 / 4)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn prose(blocks: Value, structured: Option<Value>, is_error: bool) -> String {
        let blocks: Vec<Content> = serde_json::from_str(&blocks.to_string()).unwrap();
        of_result(&blocks, structured.map(Json::from).as_ref(), is_error)
    }

    #[test]
    fn each_kind_of_block_has_its_line() {
        let blocks = json!([
            {"type": "text", "text": "Here."},
            {"type": "audio", "data": "AAA=", "mimeType": "audio/wav"},
            {"type": "resource_link", "uri": "file:///a", "name": "a"},
            {"type": "resource", "resource": {"uri": "file:///b", "text": "bee"}},
            {"type": "resource", "resource": {"uri": "file:///c", "mimeType": "font/ttf", "blob": "AAAA"}},
            {"type": "video", "data": "AAAA"},
        ]);
        let lines = [
            "Here.",
            "[audio: audio/wav, 2 bytes]",
            "[resource link: file:///a, a]",
            "[resource: file:///b]\nbee",
            "[resource: file:///c, font/ttf, 3 bytes]",
            "[unreadable content: video]",
        ];
        assert_eq!(prose(blocks, None, false), lines.join("\n"));
    }

    #[test]
    fn structured_content_stands_in_for_missing_text() {
        let (data, text) = (
            Some(json!({"n": 1})),
            |text| json!([{"type": "text", "text": text}]),
        );
        assert_eq!(prose(text(" "), data.clone(), false), r#"{"n":1}"#);
        assert_eq!(prose(text("n is 1"), data, false), "n is 1");
    }

    #[test]
    fn an_empty_result_says_so() {
        assert_eq!(prose(json!([]), None, false), "[no content]");
        assert_eq!(prose(json!([]), None, true), "[the tool failed]");
    }
}
