//! The Bookshop with further tools, each of which exercises one part of the protocol.

use sansmcp::group::ToolCall;
use sansmcp::model::*;
use sansmcp::server::{Context, HandlerError, Reply, Server};
use sansmcp::{Answer, Question, json};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

pub const PIXELS: &[u8] = b"\x89PNG\r\n\x00\xff";

fn count_down(context: &mut Context, step: u8) -> Result<Reply, HandlerError> {
    context.progress(step.into(), Some(3.0), Some("counting"));
    Ok(if step == 3 {
        Reply::text("counted")
    } else {
        Reply::after(Duration::from_millis(5), move |context| {
            count_down(context, step + 1)
        })
    })
}

fn tell(_: &mut Context, answer: Answer) -> Result<Reply, HandlerError> {
    match answer {
        Answer::Elicit(result) => Reply::structured(result),
        Answer::Sampling(result) => Ok(Reply::text(result.content.text())),
        Answer::Roots(roots) => Ok(Reply::text(&roots[0].uri)),
        Answer::Extension(result) => Ok(Reply::text(result.as_str())),
        _ => Err("an answer of an unknown kind".into()),
    }
}

fn media() -> CallToolResult {
    let mut embedded = EmbeddedResource::default();
    embedded.resource = ResourceContents::from_bytes("lab://blob", PIXELS);
    CallToolResult::new([
        Content::text("look"),
        Content::Image(MediaContent::new(PIXELS, "image/png")),
        Content::Audio(MediaContent::new(b"RIFF", "audio/wav")),
        Content::ResourceLink(Box::new(Resource::new("lab://blob", "blob"))),
        Content::Resource(Box::new(embedded)),
    ])
}

/// A model's calls with their results: one with every kind of block, a failure, and one that is long and structured.
pub fn answered() -> Vec<(ToolCall, CallToolResult)> {
    let mut long = CallToolResult::default();
    long.structured_content = Some(json!({"text": "é".repeat(1000)}).into());
    let answer = |(name, result): (&str, CallToolResult)| {
        let mut call = ToolCall::new(name, json!({}));
        call.id = Some(format!("id-{name}"));
        (call, result)
    };
    [
        ("media", media()),
        ("fail", CallToolResult::error("no stock")),
        ("long", long),
    ]
    .map(answer)
    .into()
}

pub fn lab() -> Server {
    let form = json!({
        "type": "object",
        "properties": {"copies": {"type": "integer", "default": 1}, "name": {"type": "string"}},
        "required": ["name"],
    });
    let typed = json!({"type": "object", "$defs": {"Count": {"type": "integer"}}, "properties": {
        "text": {"type": "string"},
        "zip": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "limit": {"anyOf": [{"$ref": "#/$defs/Count"}, {"type": "null"}]},
        "ratio": {"type": "number"},
        "exact": {"type": "boolean"},
        "ids": {"type": "array", "items": {"type": "integer"}},
        "where": {"type": "object"},
    }});
    // Each call of `hang` holds a clone until it is cancelled.
    let hanging = Arc::new(());
    let counted = Arc::downgrade(&hanging);
    crate::shop::bookshop()
        .page_size(5)
        .tool(Tool::new("echo"), |_, arguments: Value| {
            Ok(Reply::text(arguments["text"].as_str().unwrap_or_default()))
        })
        .tool(
            Tool::new("mirror").with_input_schema(typed),
            |_, arguments: Json| Reply::structured(arguments),
        )
        .tool(Tool::new("media"), |_, ()| Ok(media().into()))
        .tool(Tool::new("count"), |context, ()| count_down(context, 1))
        .tool(Tool::new("sleep"), |_, arguments: Value| {
            let delay = Duration::from_millis(arguments["ms"].as_u64().unwrap_or(0));
            Ok(Reply::after(delay, move |_| {
                Ok(Reply::text(arguments["text"].as_str().unwrap_or_default()))
            }))
        })
        .tool(Tool::new("hang"), move |context, ()| {
            let held = hanging.clone();
            context.progress(0.0, None, Some("hanging"));
            Ok(Reply::after(Duration::MAX, move |_| {
                Ok(Reply::text(format!("{held:?}")))
            }))
        })
        .tool(Tool::new("hanging"), move |_, ()| {
            Ok(Reply::text((counted.strong_count() - 1).to_string()))
        })
        .tool(Tool::new("panic"), |_, ()| panic!("the shelf fell"))
        .tool(Tool::new("refuse"), |_, ()| {
            let mut error = RpcError::new(-32050, "closed today");
            error.data = Some(json!({"opens": "Monday"}).into());
            Err(error.into())
        })
        .tool(Tool::new("meta"), |context, ()| {
            Reply::structured(context.meta())
        })
        .tool(Tool::new("log"), |context, ()| {
            context.log(LogLevel::Debug, "quiet");
            context.log(LogLevel::Warning, "loud");
            Ok(Reply::text("logged"))
        })
        .tool(Tool::new("restock"), |context, ()| {
            [
                Change::Prompts,
                Change::Tools,
                Change::Resource("catalog://genres".into()),
            ]
            .into_iter()
            .for_each(|change| context.announce(change));
            Ok(Reply::text("restocked"))
        })
        .tool(Tool::new("form"), move |_, ()| {
            Ok(Reply::ask(
                Question::Form(FormElicitation::new("Who orders?", form.clone())),
                tell,
            ))
        })
        .tool(Tool::new("visit"), |_, ()| {
            Ok(Reply::ask(
                Question::Url(UrlElicitation::new("Pay here", "https://shop.example/pay")),
                tell,
            ))
        })
        .tool(Tool::new("sample"), |_, ()| {
            Ok(Reply::ask(
                Question::Sampling(Box::new(SamplingRequest::new("A rhyme?", 20))),
                tell,
            ))
        })
        .tool(Tool::new("roots"), |_, arguments: Json| {
            // It asks by a method of an extension, if it is given one.
            let method = arguments
                .get("method")
                .map(|method| method.parse())
                .transpose()?;
            let extension = |method| Question::Extension {
                method,
                params: arguments,
            };
            Ok(Reply::ask(method.map_or(Question::Roots, extension), tell))
        })
        .resource(Resource::new("lab://blob", "blob"), |_, ()| {
            Ok(
                ReadResourceResult::new([ResourceContents::from_bytes("lab://blob", PIXELS)])
                    .into(),
            )
        })
        .resource(Resource::new("lab://broken", "broken"), |_, ()| {
            panic!("the page is torn")
        })
}

/// The `main` of a subprocess that serves the lab, in the revision that its argument names or else in all.
pub fn serve_as_process() -> std::io::Result<()> {
    let versions = std::env::args()
        .nth(1)
        .map_or(ProtocolVersion::ALL.into(), |version| {
            vec![version.parse().expect("a revision")]
        });
    let server = lab()
        .versions(versions)
        .tool(Tool::new("pid"), |_, ()| {
            Ok(Reply::text(std::process::id().to_string()))
        })
        .tool(Tool::new("env"), |_, ()| {
            Reply::structured(std::env::vars().collect::<std::collections::BTreeMap<_, _>>())
        })
        .tool(Tool::new("die"), |_, ()| {
            eprintln!("out of ink");
            std::process::exit(7)
        });
    sansmcp::blocking::serve_stdio(server)
}
