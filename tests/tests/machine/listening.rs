use crate::script::*;
use sansmcp::json;
use sansmcp::machine::{Config, Event, Request, Response};
use sansmcp::model::{Change, Filter};
use sansmcp_tests::assert_fails;
use serde_json::Value;

pub fn heard(events: &mut Events) -> Vec<Change> {
    events.pick(|event| {
        if let Event::Change { change, .. } = event {
            Some(change.clone())
        } else {
            None
        }
    })
}

pub fn honoured(events: &mut Events) -> Vec<Filter> {
    events.pick(|event| {
        if let Event::Listening { honoured, .. } = event {
            Some(honoured.clone())
        } else {
            None
        }
    })
}

fn tag(request: &Value) -> Value {
    json!({"io.modelcontextprotocol/subscriptionId": request["id"]})
}

fn acknowledge(script: &mut Script) -> Value {
    let request = script.expect("subscriptions/listen");
    script.notify(
        "subscriptions/acknowledged",
        json!({"_meta": tag(&request), "notifications": {"toolsListChanged": true}}),
    );
    request
}

#[test]
fn a_modern_listener_hears_its_own_changes_for_ever_and_ends_cleanly() {
    let mut script = Script::modern();
    let call = script.start(Request::listen(Filter::new().tools().prompts()));
    let request = acknowledge(&mut script);
    assert_eq!(honoured(script.events()), [Filter::new().tools()]);
    assert_eq!(script.client.poll_timeout(), None);
    script.notify(
        "tools/list_changed",
        json!({"_meta": tag(&json!({"id": 99}))}),
    );
    script.notify("tools/list_changed", json!({"_meta": tag(&request)}));
    assert_eq!(heard(script.events()), [Change::Tools]);
    script.answer(&request, json!({"resultType": "complete"}));
    assert_eq!(script.events().done(call).unwrap(), Response::Empty);
}

#[test]
fn a_lost_listener_is_an_error_unless_the_server_is_started_again() {
    for restartable in [false, true] {
        let mut script =
            Script::connected(MODERN, config(|config| config.restartable = restartable));
        let call = script.start(Request::listen(Filter::new().tools()));
        acknowledge(&mut script);
        script.die(0);
        if restartable {
            script.expect_restart();
            script.serve("server/discover", discovered(&[MODERN]));
            acknowledge(&mut script);
            assert_eq!(heard(script.events()), [Change::Unknown]);
        } else {
            assert_fails!(script.events().done(call), Transport);
        }
    }
}

#[test]
fn legacy_listeners_share_a_subscription_until_the_last_one_goes() {
    let mut script = Script::connected(LEGACY, Config::default());
    let [first, second] = [(); 2].map(|()| {
        let call = script.start(Request::listen(Filter::new().prompts().resource("a://b")));
        assert_eq!(honoured(script.events()), []);
        script.serve("resources/subscribe", json!({}));
        assert_eq!(honoured(script.events()), [Filter::new().resource("a://b")]);
        call
    });
    script.client.cancel(script.now, first);
    script.expect_silence();
    ["a://b", "a://bc", "a://b/c"]
        .into_iter()
        .for_each(|uri| script.notify("resources/updated", json!({"uri": uri})));
    assert_eq!(
        heard(script.events()),
        [
            Change::Resource("a://b".into()),
            Change::Resource("a://b/c".into())
        ]
    );
    script.client.cancel(script.now, second);
    assert_eq!(
        script.expect("resources/unsubscribe")["params"]["uri"],
        "a://b"
    );
}

#[test]
fn a_modern_server_that_cannot_listen_honours_nothing_as_a_legacy_one_does() {
    for version in [MODERN, LEGACY] {
        let mut script = Script::connected(version, Config::default());
        let call = script.start(Request::listen(Filter::new().prompts()));
        if version == MODERN {
            let request = script.expect("subscriptions/listen");
            script.refuse(&request, -32601);
        }
        assert_eq!(honoured(script.events()), [Filter::new()]);
        assert!(script.events().outcome(call).is_none() && script.client.poll_timeout().is_none());
    }
}
