//! A `tracing` span for each call, by OpenTelemetry's semantic conventions for MCP.

use super::target::Kind;
use crate::connection::layers::{Layer, Next};
use opentelemetry::trace::TraceContextExt;
use sansmcp_core::internal::method;
use sansmcp_core::internal::secrets::{Secrets, of_url};
use sansmcp_core::{Printable, Request, Response, Result, json};
use std::sync::Arc;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// What a span says of the way to the server.
#[derive(Default)]
struct Peer {
    transport: Option<&'static str>,
    address: Option<String>,
    port: Option<u16>,
}

impl Peer {
    fn of(target: &Kind) -> Self {
        match target {
            Kind::Command(_) => Self {
                transport: Some("pipe"),
                ..Self::default()
            },
            #[cfg(feature = "http")]
            Kind::Url(remote) => {
                sansmcp_core::http::Endpoint::new(&remote.url).map_or(Self::default(), |endpoint| {
                    let uri = endpoint.uri();
                    let usual_port = if uri.scheme_str() == Some("https") {
                        443
                    } else {
                        80
                    };
                    Self {
                        transport: Some("tcp"),
                        address: uri.host().map(Into::into),
                        port: uri.port_u16().or(Some(usual_port)),
                    }
                })
            }
            _ => Self::default(),
        }
    }
}

pub(super) fn layer(target: &Kind) -> Layer {
    let peer = Peer::of(target);
    Arc::new(move |request, next| {
        let span = begin(&request, &peer);
        Box::pin(traced(request, next, span.clone()).instrument(span))
    })
}

fn begin(request: &Request, peer: &Peer) -> Span {
    let method = request.method();
    let subject_of = |methods: &[&str]| request.subject().filter(|_| methods.contains(&method));
    let tool = subject_of(&[method::CALL_TOOL]).map(|name| Printable(name).to_string());
    let prompt = subject_of(&[method::GET_PROMPT]).map(|name| Printable(name).to_string());
    let uri = subject_of(&[
        method::READ_RESOURCE,
        method::SUBSCRIBE,
        method::UNSUBSCRIBE,
    ]);
    let uri = uri.map(|uri| Printable(&Secrets::from_iter(of_url(uri)).mask(uri)).to_string());
    let name = match tool.as_ref().or(prompt.as_ref()) {
        Some(target) => format!("{method} {target}"),
        None => method.into(),
    };
    tracing::info_span!(
        target: "sansmcp",
        "mcp.call",
        otel.name = name,
        otel.kind = "client",
        otel.status_code = Empty,
        mcp.method.name = method,
        mcp.protocol.version = Empty,
        mcp.resource.uri = uri,
        gen_ai.operation.name = tool.as_ref().map(|_| "execute_tool"),
        gen_ai.tool.name = tool,
        gen_ai.prompt.name = prompt,
        network.transport = peer.transport,
        server.address = peer.address,
        server.port = peer.port.map(i64::from),
        "error.type" = Empty,
        rpc.response.status_code = Empty,
    )
}

async fn traced(request: Request, next: Next, span: Span) -> Result<Response> {
    let outcome = next.run(with_context(request, &span)).await;
    if let Some(version) = next.sender.protocol_version() {
        span.record("mcp.protocol.version", version.as_str());
    }
    // An error's text is left out, since a server may quote the arguments in it.
    let error_type = match &outcome {
        Ok(Response::CallTool(result)) if result.is_error => "tool_error".into(),
        Ok(_) => return outcome,
        Err(error) => match error.rpc() {
            Some(rpc) => {
                span.record("rpc.response.status_code", rpc.code.to_string());
                rpc.code.to_string()
            }
            None => format!("{:?}", error.kind()),
        },
    };
    span.record("error.type", error_type);
    span.record("otel.status_code", "error");
    outcome
}

/// Adds the W3C Trace Context of `span`, unless the caller has set one. Baggage is the host's own data, and stays here.
fn with_context(request: Request, span: &Span) -> Request {
    let context = span.context().span().span_context().clone();
    if !context.is_valid() || request.has_meta("traceparent") {
        return request;
    }
    let flags = u8::from(context.is_sampled());
    let parent = format!(
        "00-{}-{}-{flags:02x}",
        context.trace_id(),
        context.span_id()
    );
    let request = request.meta(json!({"traceparent": parent}));
    match context.trace_state().header() {
        state if state.is_empty() => request,
        state => request.meta(json!({"tracestate": state})),
    }
}
