//! The spans of the feature `tracing`. They have a process of their own, since a subscriber changes every call's path.

use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use sansmcp::{Client, json};
use sansmcp_tests::flavors::{Flavor, Go};
use sansmcp_tests::front::{Style, front};
use sansmcp_tests::lab::lab;
use sansmcp_tests::on_every_flavor;
use sansmcp_tests::peers::python;
use sansmcp_tests::web::Web;
use std::collections::BTreeMap;
use std::sync::{Mutex, Once};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

static ENDED: Mutex<Vec<SpanData>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct Collect;

impl SpanExporter for Collect {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        ENDED.lock().unwrap().extend(batch);
        Ok(())
    }
}

/// Gives the spans that `work` makes as children of its own.
async fn spans_of(work: impl Future) -> Vec<SpanData> {
    use opentelemetry::trace::TraceContextExt;
    use tracing_opentelemetry::OpenTelemetrySpanExt;
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        let tracer = SdkTracerProvider::builder()
            .with_simple_exporter(Collect)
            .build()
            .tracer("test");
        let subscriber =
            tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer));
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
    let turn = tracing::info_span!("turn");
    let parent = turn.context().span().span_context().span_id();
    work.instrument(turn).await;
    Vec::from_iter(
        ENDED
            .lock()
            .unwrap()
            .extract_if(.., |span| span.parent_span_id == parent),
    )
}

fn attributes(span: &SpanData) -> BTreeMap<String, String> {
    BTreeMap::from_iter(
        span.attributes
            .iter()
            .map(|pair| (pair.key.to_string(), pair.value.to_string())),
    )
}

async fn each_call_has_a_span_by_the_conventions_and_without_its_arguments<F: Flavor>() {
    let web = Web::new(front(lab(), Style::Json));
    let client = Client::<F>::builder(web.url()).go().await.unwrap();
    let mut metas = Vec::new();
    let spans = spans_of(async {
        metas.push(
            client
                .call_tool("meta", json!({"text": "private"}))
                .go()
                .await
                .unwrap(),
        );
        metas.push(
            client
                .call_tool("meta", ())
                .meta(json!({"traceparent": "own"}))
                .go()
                .await
                .unwrap(),
        );
        client.call_tool("panic", ()).go().await.unwrap();
        client
            .read_resource("lab://none?token=hunter2hunter2")
            .go()
            .await
            .unwrap_err();
    })
    .await;
    let names = [
        "tools/call meta",
        "tools/call meta",
        "tools/call panic",
        "resources/read",
    ];
    assert!(
        spans.iter().map(|span| &span.name).eq(names) && spans[0].span_kind == SpanKind::Client
    );
    for (key, value) in [
        ("mcp.method.name", "tools/call"),
        ("gen_ai.tool.name", "meta"),
        ("gen_ai.operation.name", "execute_tool"),
        ("mcp.protocol.version", "2026-07-28"),
        ("server.address", "127.0.0.1"),
    ] {
        assert_eq!(attributes(&spans[0])[key], value);
    }
    let context = &spans[0].span_context;
    let parents = Vec::from_iter(
        metas
            .iter()
            .map(|meta| meta.structured::<serde_json::Value>().unwrap()["traceparent"].clone()),
    );
    assert_eq!(
        parents,
        [
            &format!("00-{}-{}-01", context.trace_id(), context.span_id()),
            "own"
        ]
    );
    assert!(spans[0].status == Status::Unset && matches!(spans[2].status, Status::Error { .. }));
    assert_eq!(
        [2, 3].map(|index| attributes(&spans[index])["error.type"].clone()),
        ["tool_error", "-32602"]
    );
    assert!(
        !["private", "hunter2"]
            .iter()
            .any(|secret| format!("{spans:?}").contains(secret))
    );
}

async fn a_python_servers_span_is_a_child_of_ours<F: Flavor>() {
    let client = Client::<F>::builder(python("2.4.1", "clock.py").command())
        .go()
        .await
        .unwrap();
    let mut theirs = String::new();
    let spans = spans_of(async {
        theirs = client
            .call_tool("span", ())
            .go()
            .await
            .unwrap()
            .text()
            .into()
    })
    .await;
    let ours = &spans[0].span_context;
    assert_eq!(
        theirs,
        format!("tools/call span, {}, {}", ours.trace_id(), ours.span_id())
    );
}

on_every_flavor!(
    each_call_has_a_span_by_the_conventions_and_without_its_arguments,
    #[ignore = "installs real servers"]
    a_python_servers_span_is_a_child_of_ours,
);
