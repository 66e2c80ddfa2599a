use crate::script::*;
use sansmcp::machine::Request;
use sansmcp::{CachePolicy, json};

/// Lists the tools, and gives the first one's name. If the server is asked, it says `name`.
fn list(script: &mut Script, request: Request, name: &str) -> String {
    let call = script.start(request);
    if script.client.poll_timeout().is_some() {
        script.serve("tools/list", fresh_for(1000, tools(&[name])));
    }
    script.events().tool_names(call).remove(0)
}

#[test]
fn a_result_is_kept_for_its_ttl_or_until_a_change() {
    let mut script = Script::modern();
    assert_eq!(list(&mut script, Request::list_tools(), "a"), "a");
    script.wait(999);
    assert_eq!(list(&mut script, Request::list_all_tools(), "b"), "a");
    script.wait(1);
    assert_eq!(list(&mut script, Request::list_tools(), "c"), "c");
    script.notify("tools/list_changed", json!({}));
    assert_eq!(list(&mut script, Request::list_tools(), "d"), "d");
}

#[test]
fn a_call_can_refresh_or_bypass_it() {
    let mut script = Script::modern();
    list(&mut script, Request::list_tools(), "a");
    assert_eq!(
        list(
            &mut script,
            Request::list_tools().cache(CachePolicy::Bypass),
            "b"
        ),
        "b"
    );
    assert_eq!(
        list(
            &mut script,
            Request::list_tools().meta(json!({"tenant": "x"})),
            "c"
        ),
        "c"
    );
    assert_eq!(
        list(
            &mut script,
            Request::list_tools().meta(json!({"traceparent": "x"})),
            "d"
        ),
        "a"
    );
    assert_eq!(
        list(
            &mut script,
            Request::list_tools().cache(CachePolicy::Refresh),
            "e"
        ),
        "e"
    );
    assert_eq!(list(&mut script, Request::list_tools(), "f"), "e");
}

#[test]
fn a_result_that_a_change_overtook_is_not_kept() {
    let mut script = Script::modern();
    script.start(Request::list_tools());
    script.notify("tools/list_changed", json!({}));
    script.serve("tools/list", fresh_for(1000, tools(&["stale"])));
    assert_eq!(list(&mut script, Request::list_tools(), "new"), "new");
}

#[test]
fn it_is_bounded() {
    let mut script = Script::connected(MODERN, config(|config| config.limits.cache_bytes = 1000));
    for cursor in ["1", "2", "3"] {
        list(&mut script, Request::list_tools().cursor(cursor), "old");
        script.wait(1);
    }
    assert_eq!(
        list(&mut script, Request::list_tools().cursor("3"), "new"),
        "old"
    );
    assert_eq!(
        list(&mut script, Request::list_tools().cursor("1"), "new"),
        "new"
    );
}

#[test]
fn a_listing_begins_again_when_a_cached_cursor_has_gone_stale() {
    let mut script = Script::modern();
    let page = |name: &str, next: &str| {
        let mut page = tools(&[name]);
        page["nextCursor"] = next.into();
        fresh_for(1000, page)
    };
    script.start(Request::list_tools());
    script.serve("tools/list", page("old", "stale"));
    let call = script.start(Request::list_all_tools());
    let second = script.expect("tools/list");
    script.refuse(&second, -32602);
    assert_eq!(
        script.serve("tools/list", page("a", "fresh")).get("cursor"),
        None
    );
    assert_eq!(
        script.serve("tools/list", fresh_for(0, tools(&["b"])))["cursor"],
        "fresh"
    );
    assert_eq!(script.events().tool_names(call), ["a", "b"]);
}
