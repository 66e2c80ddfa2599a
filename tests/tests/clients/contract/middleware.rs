//! Middleware around a call.

use super::{Setup, answers, await_hanging, cancels_in_the_server, counts_with_progress, text};
use crate::Log;
use sansmcp::group::Group;
use sansmcp::middleware::{Next, Request, Response};
use sansmcp::model::*;
use sansmcp::{Client, Error, ErrorKind, Result, json};
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use sansmcp_tests::lab::lab;
use sansmcp_tests::{assert_fails, eventually, on_every_flavor};
use smol::Timer;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

/// Does what the call's argument `trick` says.
async fn tricks(request: Request, next: Next) -> Result<Response> {
    let trick = request
        .params()
        .get("arguments")
        .and_then(|arguments| arguments.get("trick"));
    let refusal = Error::new(ErrorKind::InvalidInput, "not today");
    match trick
        .map(|trick| trick.parse::<String>().unwrap())
        .as_deref()
    {
        Some("change") => {
            next.run(request.with_arguments(json!({"text": "changed"})))
                .await
        }
        Some("answer") => Ok(Response::CallTool(CallToolResult::new([Content::text(
            "answered",
        )]))),
        Some("mistake") => Ok(Response::Empty),
        Some("refuse") => Err(refusal),
        Some("regret") => next.run(request).await.and(Err(refusal)),
        Some("twice") => {
            next.run(request.clone()).await?;
            next.run(request).await
        }
        Some("panic") => panic!("no tricks"),
        Some("stall") => pending().await,
        Some("stall after") => {
            next.run(request).await?;
            pending().await
        }
        _ => {
            Timer::after(Duration::from_millis(1)).await;
            next.run(request).await
        }
    }
}

pub async fn middleware_sees_changes_answers_and_refuses<F: Flavor>(mut setup: Setup) {
    let log = Log::new();
    let sink = log.sink();
    let audited = setup.builder::<F>().middleware(move |request, next| {
        let sink = sink.clone();
        async move {
            let what = format!("{} {}", request.method(), request.subject().unwrap_or("-"));
            let outcome = next.run(request).await;
            sink(format!(
                "{what} {:?}",
                outcome.as_ref().err().map(Error::kind)
            ));
            outcome
        }
    });
    let client = answers().connect(audited.middleware(tricks)).await.unwrap();
    let echo = |trick| client.call_tool("echo", json!({"trick": trick, "text": "hi"}));
    assert!(client.list_all_tools().go().await.unwrap().len() > 5);
    assert_eq!(echo("change").go().await.unwrap().text(), "changed");
    assert!(!assert_fails!(echo("refuse").go().await, InvalidInput, "not today").may_have_run());
    assert_eq!(
        log.take(),
        [
            "tools/list - None",
            "tools/call echo None",
            "tools/call echo Some(InvalidInput)"
        ]
    );

    assert_eq!(echo("answer").go().await.unwrap().text(), "answered");
    assert_fails!(echo("mistake").go().await, Protocol, "kind");
    assert_fails!(echo("panic").go().await, InvalidInput, "no tricks");
    assert!(assert_fails!(echo("regret").go().await, InvalidInput, "not today").may_have_run());
    assert!(assert_fails!(echo("twice").go().await, InvalidInput, "repeatable").may_have_run());
    assert_eq!(echo("twice").repeatable().go().await.unwrap().text(), "hi");

    counts_with_progress(&client).await;
    assert_eq!(text(&client, "roots", json!({})).await, "file:///shop");
    let mut listen = client.listen(Filter::new().tools());
    let handle = listen.cancel_handle();
    let mut listener = listen.go().await.unwrap();
    text(&client, "restock", json!({})).await;
    assert_eq!(
        F::next(&mut listener).await.unwrap().unwrap(),
        Change::Tools
    );
    handle.cancel();
    assert!(F::next(&mut listener).await.is_none());
}

pub async fn middleware_waits_within_the_calls_bounds<F: Flavor>(mut setup: Setup) {
    let client = setup.builder::<F>().middleware(tricks).go().await.unwrap();
    let echo = |trick| client.call_tool("echo", json!({"trick": trick}));
    let stalled = echo("stall").timeout(Duration::from_millis(20)).go().await;
    assert!(!assert_fails!(stalled, Timeout, "middleware").may_have_run());
    let mut cancelled = echo("stall").start();
    cancelled.cancel_handle().cancel();
    assert!(!assert_fails!(cancelled.go().await, Cancelled).may_have_run());

    let started = echo("none").start();
    eventually("looking at a call moves it on", || started.is_finished());
    let mut hanging = client.call_tool("hang", ());
    eventually("it is sent", || {
        hanging.try_wait().is_none() && hanging.id().is_some()
    });
    await_hanging(&client, 1).await;
    hanging.cancel_handle().cancel();
    assert!(assert_fails!(hanging.go().await, Cancelled).may_have_run());
    await_hanging(&client, 0).await;

    let late = echo("stall after").start();
    text(&client, "echo", json!({})).await;
    F::close(&client).await.unwrap();
    assert_fails!(late.go().await, Closed);
}

async fn middleware_that_does_not_wait_changes_nothing<F: Flavor>() {
    let builder = Client::<F>::builder(lab()).middleware(|request, next| next.run(request));
    cancels_in_the_server(&builder.go().await.unwrap()).await;
}

async fn middleware_applies_in_a_group<F: Flavor>() {
    let (group, servers) = (Arc::new(Group::<F>::new()), Log::new());
    let sink = servers.sink();
    let builder = Client::builder(lab()).middleware(move |request, next| {
        sink(format!(
            "{} {}",
            next.name_in_group().unwrap(),
            request.method()
        ));
        tricks(request, next)
    });
    F::join(&group, "shop", builder, Handlers::default());
    let echo = |trick| group.call_tool("shop__echo", json!({"trick": trick}));
    assert_eq!(echo("change").await.unwrap().text(), "changed");
    assert!(assert_fails!(echo("twice").await, InvalidInput).may_have_run());
    let seen = servers.take();
    assert!(seen.contains(&"shop tools/list".into()) && seen.contains(&"shop tools/call".into()));
}

#[test]
fn blocking_middleware_may_block_and_make_calls_of_its_own() {
    let own = Arc::new(std::sync::OnceLock::<sansmcp::blocking::Client>::new());
    let slot = Arc::downgrade(&own);
    let builder = sansmcp::blocking::Client::builder(lab()).middleware(move |request, next| {
        if request.method() == "tools/call" {
            slot.upgrade()
                .unwrap()
                .get()
                .unwrap()
                .ping()
                .wait()
                .unwrap();
        }
        next.run(request)
    });
    let client = own.get_or_init(|| builder.connect().unwrap());
    assert_eq!(
        client
            .call_tool("echo", json!({"text": "hi"}))
            .wait()
            .unwrap()
            .text(),
        "hi"
    );
}

on_every_flavor!(
    middleware_that_does_not_wait_changes_nothing,
    middleware_applies_in_a_group
);
