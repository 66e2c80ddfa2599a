//! The simulated server itself: it is valid, it repeats, and it reaches what a host must handle.

use super::calls;
use sansmcp::hosted::Client;
use sansmcp::machine::{ClientState, Config, Direction, Event, Request};
use sansmcp::model::{ElicitResult, ProtocolVersion, Tool};
use sansmcp::simulation::{Scenario, SimulatedServer, Simulation};
use sansmcp::{Answer, Question, json};
use sansmcp_tests::spec;
use serde_json::Value;
use std::collections::BTreeMap;

#[test]
fn a_transcript_replays_the_same_run() {
    for scenario in [
        Scenario::from_seed(5),
        Scenario::from_bytes(&Vec::from_iter((0..=255).rev())),
    ] {
        calls::over_http(&scenario);
        let again = Scenario::from_transcript(&scenario.to_string()).unwrap();
        calls::over_http(&again);
        assert!(scenario.to_string().contains("tools/call"));
        assert_eq!(scenario.to_string(), again.to_string());
    }
}

#[test]
fn a_hosted_client_gets_results_that_fit_its_own_tools_the_same_each_time() {
    let output = json!({"type": "object", "properties": {"id": {"type": "string", "pattern": "^B-[0-9]{4}$"}}, "required": ["id"]});
    let validator = jsonschema::validator_for(&output).unwrap();
    let play = |seed, over_http| {
        let scenario = Scenario::from_seed(seed);
        let server = SimulatedServer::new(&scenario)
            .tools([Tool::new("shelve").with_output_schema(output.clone())]);
        let simulation = Simulation::new(&scenario);
        let target = if over_http {
            simulation.url(&server).into()
        } else {
            simulation.subprocess(&server)
        };
        let builder = simulation.configure(Client::builder(target));
        let (client, connection) = builder
            .on_form(|_, _| async { Ok(ElicitResult::decline()) })
            .build()
            .unwrap();
        simulation.spawn(connection);
        let calls = (0..5)
            .map(|number| simulation.run(client.call_tool("shelve", json!({"number": number}))));
        let contents = Vec::from_iter(calls.filter_map(|result| result.ok()?.structured_content));
        assert!(
            contents
                .iter()
                .all(|content| validator.is_valid(&content.parse().unwrap()))
        );
        (contents.len(), scenario.to_string())
    };
    let mut fitting = 0;
    for (seed, over_http) in (0..20).zip([true, false].into_iter().cycle()) {
        let first = play(seed, over_http);
        assert_eq!(first, play(seed, over_http));
        fitting += first.0;
    }
    assert!(fitting > 40, "{fitting}");
}

#[test]
#[should_panic(expected = "the host hangs")]
fn a_host_that_waits_for_nothing_is_a_hang() {
    Simulation::new(&Scenario::from_seed(0)).run(std::future::pending::<()>());
}

/// Gives each frame of a server without faults, with the method of the request that it answers.
fn frames(seed: u64, version: ProtocolVersion) -> Vec<(Option<String>, Value)> {
    let scenario = Scenario::from_seed(seed);
    let server = SimulatedServer::new(&scenario).versions([version]);
    let mut config = Config::default();
    (config.tap, config.strict, config.forms, config.urls) = (true, true, true, true);
    let mut client = ClientState::new(server.now(), config);
    let reads = [
        Request::list_all_tools(),
        Request::list_all_resources(),
        Request::read_resource("shop://books/0"),
        Request::get_prompt("prompt0", ()),
    ];
    for request in reads
        .into_iter()
        .chain(["order", "lookup"].map(|tool| Request::call_tool(tool, ())))
    {
        client.start(server.now(), request);
    }
    let (mut methods, mut frames) = (BTreeMap::new(), Vec::new());
    while let Some(event) = server.next_event(&mut client) {
        match event {
            Event::Frame(direction, frame) => {
                let frame: Value = serde_json::from_slice(&frame).unwrap();
                match (direction, frame["method"].as_str()) {
                    (Direction::Sent, Some(method)) => {
                        drop(methods.insert(frame["id"].to_string(), method.to_owned()))
                    }
                    (Direction::Sent, None) => {}
                    (_, Some(_)) => frames.push((None, frame)),
                    (_, None) => {
                        frames.push((methods.get(&frame["id"].to_string()).cloned(), frame))
                    }
                }
            }
            Event::Ask { ask, question, .. } => {
                assert!(matches!(*question, Question::Form(_) | Question::Url(_)));
                client.answer(
                    server.now(),
                    ask,
                    Ok(Answer::Elicit(ElicitResult::consent())),
                );
            }
            _ => {}
        }
    }
    frames
}

#[test]
#[ignore = "needs MCP_SPEC_DIR"]
fn without_faults_every_frame_is_valid_under_its_schema() {
    for &version in ProtocolVersion::ALL {
        let mut validators = BTreeMap::new();
        for (method, frame) in (0..40).flat_map(|seed| frames(seed, version)) {
            let result = &frame["result"];
            let (name, value) = match method.as_deref() {
                None if frame["id"].is_null() => ("ServerNotification", &frame),
                None => ("ServerRequest", &frame),
                _ if result.is_null() => ("JSONRPCMessage", &frame),
                _ if result["resultType"] == "input_required" => ("InputRequiredResult", result),
                // The Tasks extension has a schema of its own.
                _ if version.is_modern() && result.get("taskId").is_some() => ("Result", result),
                _ if result.get("task").is_some() => ("CreateTaskResult", result),
                Some("tasks/get") if !version.is_modern() => ("GetTaskResult", result),
                Some("tools/call" | "tasks/result") => ("CallToolResult", result),
                Some("tools/list") => ("ListToolsResult", result),
                Some("resources/list") => ("ListResourcesResult", result),
                Some("resources/read") => ("ReadResourceResult", result),
                Some("prompts/get") => ("GetPromptResult", result),
                Some("initialize") => ("InitializeResult", result),
                Some("server/discover") => ("DiscoverResult", result),
                Some(_) => ("Result", result),
            };
            let validator = validators.entry(name).or_insert_with(|| {
                jsonschema::validator_for(&spec::definition(version, name)).unwrap()
            });
            assert!(validator.is_valid(value), "{version:?} {name}: {value}");
        }
        assert!(validators.len() >= 7, "{:?}", validators.keys());
    }
}
