//! Decides which of a view's requests may reach its server.

use crate::error::RpcError;
use crate::model::{Json, Tool, method};
use crate::prelude::*;
use crate::text::excerpt;

/// A request that a view may make. Forward it with the client method of the same name, and only to the view's own
/// server.
///
/// It has only the parameters that this method needs, so a view cannot set `_meta` or anything else in the host's
/// name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ViewRequest {
    /// The host answers this itself. It is `ping`, or a method that begins with `ui/`.
    Host,
    /// Call a tool that is visible to views.
    #[non_exhaustive]
    CallTool {
        /// The tool's name on its server.
        name: String,
        /// An object.
        arguments: Json,
    },
    /// Read the resource at this URI.
    ReadResource(String),
    /// List a page of resources, from this cursor.
    ListResources(Option<String>),
    /// List a page of resource templates, from this cursor.
    ListResourceTemplates(Option<String>),
    /// List a page of prompts, from this cursor.
    ListPrompts(Option<String>),
}

impl ViewRequest {
    /// Checks a view's request. If it is not allowed, this returns the error to answer it with. `tools` are all the
    /// tools of the view's server.
    pub fn admit(method: &str, params: &Json, tools: &[Tool]) -> Result<Self, RpcError> {
        let invalid = |why: String| RpcError::new(RpcError::INVALID_PARAMS, why);
        let member = |key| params.get(key).filter(|value| !value.is_null());
        let text = |key| {
            let text = member(key).and_then(|value| value.parse::<String>().ok());
            text.ok_or_else(|| invalid(format!("`{key}` must be a string")))
        };
        let cursor = || member("cursor").map(|_| text("cursor")).transpose();
        match method {
            method::CALL_TOOL => {
                let name = text("name")?;
                let mut named = tools.iter().filter(|tool| tool.name == name).peekable();
                // The view is not told whether a tool that it may not call exists.
                if named.peek().is_none() || !named.all(|tool| tool.is_visible_to("app")) {
                    return Err(invalid(format!(
                        "a view cannot call the tool `{}`",
                        excerpt(&name)
                    )));
                }
                let arguments = member("arguments").unwrap_or_default();
                match arguments.as_str().starts_with('{') {
                    true => Ok(Self::CallTool { name, arguments }),
                    false => Err(invalid("`arguments` must be an object".into())),
                }
            }
            method::READ_RESOURCE => text("uri").map(Self::ReadResource),
            method::LIST_RESOURCES => cursor().map(Self::ListResources),
            method::LIST_TEMPLATES => cursor().map(Self::ListResourceTemplates),
            method::LIST_PROMPTS => cursor().map(Self::ListPrompts),
            _ if method == method::PING || method.starts_with("ui/") => Ok(Self::Host),
            _ => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                format!("a view cannot ask for `{}`", excerpt(method)),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn admit(method: &str, params: Value) -> Result<ViewRequest, i64> {
        let tool = |name, visibility| json!({"name": name, "inputSchema": {}, "_meta": {"ui": {"visibility": visibility}}});
        let tools = json!([
            tool("any", json!(null)),
            tool("own", json!(["app"])),
            tool("models", json!(["model"])),
            tool("odd", json!(7))
        ]);
        let tools: Vec<Tool> = Json::from(tools).parse().unwrap();
        ViewRequest::admit(method, &params.into(), &tools).map_err(|error| error.code)
    }

    #[test]
    fn a_view_calls_only_the_listed_tools_that_are_visible_to_it() {
        let may_call = |name| admit("tools/call", json!({"name": name})).is_ok();
        assert_eq!(
            ["any", "own", "models", "odd", "unlisted"].map(may_call),
            [true, true, false, false, false]
        );
        assert_eq!(
            admit("tools/call", json!({"name": "any", "arguments": [1]})),
            Err(RpcError::INVALID_PARAMS)
        );
    }

    #[test]
    fn only_reads_reach_the_server_besides() {
        assert_eq!(
            admit("resources/read", json!({"uri": "a://b"})),
            Ok(ViewRequest::ReadResource("a://b".into()))
        );
        assert_eq!(
            admit("prompts/list", json!({})),
            Ok(ViewRequest::ListPrompts(None))
        );
        assert_eq!(admit("ui/open-link", json!({})), Ok(ViewRequest::Host));
        for method in [
            "initialize",
            "tasks/cancel",
            "logging/setLevel",
            "tools/list",
            "shop/empty",
        ] {
            assert_eq!(admit(method, json!({})), Err(RpcError::METHOD_NOT_FOUND));
        }
    }
}
