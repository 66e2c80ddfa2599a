//! Methods that the client does not know, in both directions.

use super::{Setup, await_hanging, text};
use sansmcp::json;
use sansmcp_tests::assert_fails;
use sansmcp_tests::flavors::{Flavor, Go, Handlers};
use std::time::Duration;

pub async fn a_request_of_the_servers_own<F: Flavor>(mut setup: Setup) {
    let handlers = Handlers::<F>::default()
        .on_weigh(async |_, parcel| Ok(json!({"grams": parcel.books * 300}).into()));
    let client = handlers.connect(setup.builder()).await.unwrap();
    assert_eq!(
        text(
            &client,
            "roots",
            json!({"method": "shop/weigh", "books": 2})
        )
        .await,
        r#"{"grams":600}"#
    );
    match client
        .call_tool("roots", json!({"method": "shop/weigh", "books": "two"}))
        .go()
        .await
    {
        Ok(result) => assert!(result.is_error && !setup.version.is_modern()),
        failed => drop(assert_fails!(failed, Unanswered, "expected u32")),
    }
}

pub async fn streams<F: Flavor>(mut setup: Setup) {
    let client = setup.connect::<F>().await;
    let open = async |method, params| client.stream(method, params).go().await.unwrap();
    let mut short = open(
        "tools/call",
        json!({"name": "echo", "arguments": {"text": "hi"}}),
    )
    .await;
    assert!(F::next(&mut short).await.is_none());
    assert!(short.result().unwrap().as_str().contains(r#""text":"hi""#));
    assert_fails!(
        F::next(&mut open("shop/nothing", json!({})).await)
            .await
            .unwrap(),
        Rpc,
        "-32601"
    );

    let hanging = open("tools/call", json!({"name": "hang"})).await;
    await_hanging(&client, 1).await;
    drop(hanging);
    await_hanging(&client, 0).await;
    let silent = client
        .stream("tools/call", json!({"name": "hang"}))
        .timeout(Duration::from_millis(20));
    assert_fails!(
        F::next(&mut silent.go().await.unwrap()).await.unwrap(),
        Timeout
    );

    if setup.version.is_modern() {
        let mut streams = Vec::new();
        for topic in ["toolsListChanged", "promptsListChanged"] {
            let mut stream = open(
                "subscriptions/listen",
                json!({"notifications": {topic: true}}),
            )
            .await;
            assert!(
                F::next(&mut stream)
                    .await
                    .unwrap()
                    .unwrap()
                    .method
                    .ends_with("acknowledged")
            );
            streams.push(stream);
        }
        text(&client, "restock", json!({})).await;
        for (stream, topic) in streams.iter_mut().zip(["tools", "prompts"]) {
            assert_eq!(
                F::next(stream).await.unwrap().unwrap().method,
                format!("notifications/{topic}/list_changed")
            );
        }
    }
}
