//! A view, as its server gives it (MCP Apps 2026-01-26, "UI Resource Format").

use super::policy;
use crate::error::{Error, Result};
use crate::model::{Json, ReadResourceResult, ResourceContents};
use crate::prelude::*;
use crate::text::excerpt;

/// The name of the extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
/// The media type of a view.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

/// Each permission that a view can ask for, and its feature in a permissions policy.
const PERMISSIONS: [(&str, &str); 4] = [
    ("camera", "camera"),
    ("microphone", "microphone"),
    ("geolocation", "geolocation"),
    ("clipboardWrite", "clipboard-write"),
];

/// The page in which a tool's results are shown. It is the server's code, so run it in a sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// Its `ui://` URI.
    pub uri: String,
    /// The HTML document.
    pub html: String,
    /// The `Content-Security-Policy` to serve it with. It allows the origins that the server declared, and no others.
    pub content_security_policy: String,
    /// The declared sources that are not origins, such as `*` or `'unsafe-eval'`. The policy leaves them out.
    pub refused_sources: Vec<String>,
    /// The features that it asks for, as an iframe's `allow` names them. The host decides whether to grant them.
    pub permissions: Vec<&'static str>,
    /// The whole of its `_meta.ui`, which may also have `prefersBorder` and `domain`.
    pub meta: Json,
}

impl View {
    /// Takes the view out of the result of reading its URI.
    pub fn new(read: &ReadResourceResult) -> Result<Self> {
        let Some(contents) = read.contents.iter().find(|contents| is_view(contents)) else {
            let first = read.contents.first();
            let found = first.map_or("nothing".into(), |first| {
                let kind = first.mime_type.as_deref().unwrap_or("no media type");
                format!("`{}` with `{}`", excerpt(&first.uri), excerpt(kind))
            });
            return Err(Error::data(format!(
                "a view has a `ui://` URI and the media type `{MIME_TYPE}`, but the server gave {found}"
            )));
        };
        let html = String::from_utf8(contents.bytes()?)
            .map_err(|_| Error::data("the view is not UTF-8"))?;
        let meta = contents.meta.as_ref().and_then(|meta| meta.get("ui"));
        let meta = meta.filter(|meta| !meta.is_null()).unwrap_or_default();
        let (content_security_policy, refused_sources) =
            policy::write(&meta.get("csp").unwrap_or_default());
        let asked = meta.get("permissions").unwrap_or_default();
        let is_asked = |name| {
            asked
                .get(name)
                .is_some_and(|value| value.as_str().starts_with('{'))
        };
        let permissions = PERMISSIONS.iter().filter(|(name, _)| is_asked(name));
        Ok(Self {
            uri: contents.uri.clone(),
            html,
            content_security_policy,
            refused_sources,
            permissions: permissions.map(|(_, feature)| *feature).collect(),
            meta,
        })
    }
}

fn is_view(contents: &ResourceContents) -> bool {
    let is_app = |kind: &String| kind.replace([' ', '"'], "").eq_ignore_ascii_case(MIME_TYPE);
    contents.uri.starts_with("ui://") && contents.mime_type.as_ref().is_some_and(is_app)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn view(contents: Value) -> Result<View> {
        View::new(&Json::from(json!({"contents": [contents]})).parse().unwrap())
    }

    #[test]
    fn a_view_is_read_from_text_or_a_blob_with_the_permissions_that_it_asks_for() {
        let ui = json!({"permissions": {"clipboardWrite": {}, "camera": null, "usb": {}}});
        let blob = json!({"uri": "ui://a", "mimeType": "text/html; profile=mcp-app", "blob": "PHA+", "_meta": {"ui": ui}});
        let blob = view(blob).unwrap();
        assert_eq!(
            (&*blob.html, &*blob.permissions),
            ("<p>", &["clipboard-write"][..])
        );
        let text = view(json!({"uri": "ui://a", "mimeType": MIME_TYPE, "text": "<p>"})).unwrap();
        assert!(text.html == "<p>" && text.permissions.is_empty());
    }

    #[test]
    fn another_resource_is_no_view() {
        for (uri, kind) in [("ui://a", "text/html"), ("file:///a", MIME_TYPE)] {
            let error = view(json!({"uri": uri, "mimeType": kind, "text": ""})).unwrap_err();
            assert!(error.to_string().contains(uri), "{error}");
        }
    }
}
