//! Tasks, skills and the validation of output.

use crate::script::*;
use sansmcp::machine::{Event, Request, Response};
use sansmcp::model::Skill;
use sansmcp::{Mode, Result, json};
use sansmcp_tests::assert_fails;
use serde_json::Value;

fn task(result_type: &str, status: &str) -> Value {
    json!({"resultType": result_type, "taskId": "t", "status": status, "pollIntervalMs": 2000, "ttlMs": null})
}

#[test]
fn a_task_is_polled_at_its_interval_for_longer_than_the_call_timeout() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.answer(&request, task("task", "working"));
    for _ in 0..100 {
        script.wait(1999);
        script.expect_silence();
        script.wait(1);
        assert_eq!(
            script.serve("tasks/get", task("complete", "working"))["taskId"],
            "t"
        );
    }
    script.wait(2000);
    let mut completed = task("complete", "completed");
    completed["result"] = text("at last");
    script.serve("tasks/get", completed);
    assert_eq!(script.events().text(call), "at last");
}

#[test]
fn cancelling_the_call_cancels_its_task_and_a_failed_task_is_its_error() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.answer(&request, task("task", "working"));
    script.client.cancel(script.now, call);
    assert_eq!(script.expect("tasks/cancel")["params"]["taskId"], "t");

    let call = script.start(Request::resume_task("t"));
    let mut failed = task("complete", "failed");
    failed["error"] = json!({"code": -32603, "message": "it broke"});
    script.serve("tasks/get", failed);
    let error = assert_fails!(script.events().done(call), Rpc, "it broke", "task `t`");
    assert_eq!(error.task_id(), Some("t"));
}

#[test]
fn a_task_that_is_made_for_a_call_already_cancelled_is_cancelled_too() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.client.cancel(script.now, call);
    script.expect("notifications/cancelled");
    script.answer(&request, task("task", "working"));
    assert_eq!(script.expect("tasks/cancel")["params"]["taskId"], "t");
}

#[test]
fn a_tasks_status_notifications_are_acted_on_and_its_progress_token_lasts() {
    let mut script = Script::modern();
    let (call, request) = script.call();
    script.answer(&request, task("task", "working"));
    let mut status = task("complete", "working");
    status["statusMessage"] = "half-way".into();
    script.notify("tasks", status.clone());
    script.notify(
        "progress",
        json!({"progressToken": request["id"], "progress": 9, "message": "nearly"}),
    );
    let reported = script.events().pick(|event| {
        if let Event::Progress { progress, .. } = event {
            progress.message.clone()
        } else {
            None
        }
    });
    assert_eq!(reported, ["half-way", "nearly"]);
    (status["status"], status["result"]) = ("completed".into(), text("told"));
    script.notify("tasks", status);
    assert_eq!(script.events().text(call), "told");
    script.expect_silence();
}

#[test]
fn a_tool_that_requires_a_task_of_2025_11_25_is_run_as_one() {
    let mut script = Script::new(config(|config| config.mode = Mode::Legacy));
    let mut server = initialized(LEGACY);
    server["capabilities"]["tasks"] = json!({"requests": {"tools": {"call": {}}}});
    script.serve("initialize", server);
    script.expect("notifications/initialized");
    let call = script.start(Request::call_tool("slow", ()));
    script.serve("tools/list", json!({"tools": [{"name": "slow", "inputSchema": {}, "execution": {"taskSupport": "required"}}]}));
    let state = |status| json!({"taskId": "t", "status": status, "ttl": null, "pollInterval": 700});
    assert_eq!(
        script.serve("tools/call", json!({"task": state("working")}))["task"],
        json!({})
    );
    script.wait(700);
    script.serve("tasks/get", state("working"));
    script.notify("tasks/status", state("completed"));
    assert_eq!(
        script.serve("tasks/result", text("done")),
        json!({"taskId": "t"})
    );
    assert_eq!(
        (&*script.events().text(call), script.events().warnings()),
        ("done", vec![])
    );
}

fn validated(schema: Value, content: Value) -> Result<Response> {
    let mut script = Script::connected(MODERN, config(|config| config.validate_output = true));
    let call = script.start(Request::call_tool("a", ()));
    script.serve(
        "tools/list",
        json!({"tools": [{"name": "a", "inputSchema": {}, "outputSchema": schema}]}),
    );
    script.serve(
        "tools/call",
        json!({"content": [], "structuredContent": content}),
    );
    script.events().done(call)
}

#[test]
fn output_is_validated_and_the_error_has_the_path() {
    let schema = json!({"$defs": {"n": {"type": "integer"}}, "properties": {"years": {"items": {"$ref": "#/$defs/n"}}}});
    assert!(validated(schema.clone(), json!({"years": [1965]})).is_ok());
    let error = assert_fails!(
        validated(schema, json!({"years": [1965, "x"]})),
        InvalidData,
        "/years/1"
    );
    assert!(error.may_have_run());
}

#[test]
fn a_schema_that_a_change_overtook_is_asked_for_again() {
    let mut script = Script::connected(MODERN, config(|config| config.validate_output = true));
    script.start(Request::list_tools());
    script.notify("tools/list_changed", json!({}));
    script.serve("tools/list", tools(&["a"]));
    script.start(Request::call_tool("a", ()));
    script.expect("tools/list");
}

#[test]
fn a_hostile_schema_is_refused_and_nothing_is_fetched() {
    let doubling = (0..60).map(|level| {
        (
            format!("d{level}"),
            json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", level + 1)}); 2]}),
        )
    });
    let definitions: serde_json::Map<_, _> = doubling
        .chain([("d60".into(), json!({"type": "string"}))])
        .collect();
    let hostile = [
        json!({"$ref": "https://schemas.example/a.json"}),
        json!({"$ref": "file:///a.json"}),
        json!({"$defs": definitions, "$ref": "#/$defs/d0"}),
        json!({"pattern": "^(a+)+$"}),
        json!({"pattern": "^(?=a)(a*)*\\1b$"}),
    ];
    for schema in hostile {
        assert!(
            validated(schema.clone(), json!("a".repeat(5000) + "!")).is_err(),
            "{schema}"
        );
    }
}

const SKILL: &str = "---\nname: pdf\ndescription: Reads PDFs\n---\nDo it.\n";

fn read_skill(listed: &str, served: &str, path: &str) -> Result<Response> {
    let digest: String = ring::digest::digest(&ring::digest::SHA256, listed.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let (uri, front) = (
        "skill://pdf/SKILL.md",
        json!({"name": "pdf", "description": "Reads PDFs"}),
    );
    let entry = json!({"uri": uri, "frontmatter": front, "resources": [{"uri": uri, "digest": format!("sha256:{digest}"), "size": listed.len()}]});
    let mut script = Script::modern();
    let call = script.start(Request::read_skill(
        &serde_json::from_str::<Skill>(&entry.to_string()).unwrap(),
        path,
    ));
    script.events().outcome(call).unwrap_or_else(|| {
        script.serve(
            "resources/read",
            json!({"contents": [{"uri": uri, "text": served}]}),
        );
        script.events().done(call)
    })
}

#[test]
fn a_skill_is_handed_over_only_if_it_is_what_was_listed() {
    assert_eq!(
        read_skill(SKILL, SKILL, "SKILL.md").unwrap(),
        Response::SkillFile(SKILL.into())
    );
    assert_fails!(
        read_skill(SKILL, &SKILL.replace("Do it", "Do more"), "SKILL.md"),
        InvalidData,
        "size"
    );
    assert_fails!(
        read_skill(SKILL, &SKILL.replace("Do it", "Do so"), "SKILL.md"),
        InvalidData,
        "digest"
    );
    let other = SKILL.replace("Reads", "Eats");
    assert_fails!(
        read_skill(&other, &other, "SKILL.md"),
        InvalidData,
        "front matter"
    );
    assert_fails!(
        read_skill(SKILL, SKILL, "../secret"),
        InvalidData,
        "not one of its files"
    );
}
