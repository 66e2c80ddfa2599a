//! From a model's call to a server's tool, and from the result back.

use sansmcp::group::{Api, Route, ToolCall, Toolbox, discovery_tools};
use sansmcp::json;
use sansmcp::model::Tool;
use sansmcp_tests::lab::answered;
use serde_json::Value;

const APIS: [Api; 3] = [Api::OpenAiChat, Api::Anthropic, Api::Gemini];

fn toolbox() -> Toolbox {
    let order = json!({"required": ["title", "copies"], "properties": {"title": {}, "copies": {"default": 1}, "$gift": {}}});
    let mut toolbox = Toolbox::new();
    toolbox.set(
        "shop",
        [
            Tool::new("orderBook").with_input_schema(order),
            Tool::new("list"),
        ],
    );
    toolbox.set(
        "post",
        [
            Tool::new("list"),
            Tool::new("send").with_description("Ships parcels, and books too"),
        ],
    );
    toolbox
}

/// The server, tool and arguments that a call leads to, or what the model is told.
fn route(toolbox: &Toolbox, name: &str, arguments: Value) -> String {
    match toolbox.route(&ToolCall::new(name, arguments)) {
        Route::Call {
            tool: to,
            arguments,
            ..
        } => {
            format!("{} {} {}", to.server, to.tool.name, json!(arguments))
        }
        Route::Reply(result) => format!("{} {}", result.is_error, result.text()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_call_is_routed_or_the_model_told_what_is_wrong() {
    for (name, arguments, expected) in [
        ("post__list", json!(""), "post list {}"),
        ("shop__list", json!(null), "shop list {}"),
        (
            "shop__orderBook",
            json!(r#"{"title": "Emma"}"#),
            r#"shop orderBook {"title":"Emma"}"#,
        ),
        (
            "call_tool",
            json!({"name": "post__send", "arguments": "{}"}),
            "post send {}",
        ),
        (
            "shop__orderBook",
            json!("{\"title\""),
            "true The arguments are not valid JSON",
        ),
        (
            "shop__orderBook",
            json!([1]),
            "true The arguments must be a JSON object",
        ),
        (
            "shop__orderBook",
            json!({}),
            "true The call of `shop__orderBook` lacks the required `title`.",
        ),
        (
            "send",
            json!({}),
            "true There is no tool `send`. Similar tools: post__send.",
        ),
        (
            "call_tool",
            json!({"name": "call_tool"}),
            "true There is no tool `call_tool`",
        ),
        (
            "search_tools",
            json!({}),
            "true The argument `query` must be a string",
        ),
        (
            "search_tools",
            json!({"query": "zebra"}),
            "false No tool fits",
        ),
    ] {
        let routed = route(&toolbox(), name, arguments);
        assert!(routed.starts_with(expected), "{routed}");
    }
}

#[test]
fn an_argument_that_an_api_renames_gets_its_name_back() {
    let toolbox = toolbox();
    let defined = Api::Anthropic.definitions(toolbox.get("shop__orderBook"));
    let tools = &defined.json;
    let mut keys = tools[0]["input_schema"]["properties"]
        .as_object()
        .unwrap()
        .keys();
    let key = keys.find(|key| key.starts_with("gift")).unwrap();
    assert!(
        route(&toolbox, "shop__orderBook", json!({"title": "", key: true}))
            .contains(r#""$gift":true"#)
    );
    assert_eq!(defined.lost.len(), 1);
}

#[test]
fn a_search_prefers_the_name_and_a_host_can_rank_for_itself() {
    let found = |toolbox: &Toolbox| {
        Vec::from_iter(
            toolbox
                .search("ordering books")
                .iter()
                .map(|tool| tool.name.clone()),
        )
    };
    assert_eq!(found(&toolbox()), ["shop__orderBook", "post__send"]);
    assert_eq!(
        found(&toolbox().ranked_by(|_, _| vec![99, 0])),
        ["post__list"]
    );
    let first = route(
        &toolbox(),
        "search_tools",
        json!({"query": "book", "limit": 1}),
    );
    assert!(
        first.contains("shop__orderBook")
            && first.contains("copies")
            && !first.contains("post__send")
    );
}

#[test]
fn a_model_can_start_with_under_2_kb() {
    for api in APIS {
        let defined = api.definitions(&discovery_tools());
        assert!(defined.json.to_string().len() < 2000 && defined.lost.is_empty());
    }
}

#[test]
fn calls_are_read_from_each_apis_response() {
    let responses = [
        json!({"choices": [{"message": {"tool_calls": [{"id": "7", "function": {"name": "post__send", "arguments": "{\"a\":1}"}}]}}]}),
        json!({"content": [{"type": "server_tool_use", "name": "web"}, {"type": "tool_use", "id": "7", "name": "post__send", "input": {"a": 1}}]}),
        json!({"candidates": [{"content": {"parts": [{"text": "So"}, {"functionCall": {"id": "7", "name": "post__send", "args": {"a": 1}}}]}}]}),
    ];
    for (api, response) in APIS.into_iter().zip(responses) {
        let [call] = &api.read_calls(&response).unwrap()[..] else {
            panic!("{api:?}")
        };
        assert_eq!(call.id.as_deref(), Some("7"));
        assert_eq!(
            route(&toolbox(), &call.name, json!(call.arguments)),
            r#"post send {"a":1}"#
        );
        assert!(api.read_calls(&json!("no message")).is_err());
    }
}

#[test]
fn results_carry_images_failures_and_a_cap() {
    let places = [
        ["/3/content/1/image_url/url", "/1/content", "/2/content"],
        [
            "/0/content/0/content/1/source/data",
            "/0/content/1/content/0/text",
            "/0/content/2/content/0/text",
        ],
        [
            "/0/parts/3/inlineData/data",
            "/0/parts/1/functionResponse/response/error",
            "/0/parts/2/functionResponse/response/output",
        ],
    ];
    for (api, places) in APIS.into_iter().zip(places) {
        let messages = json!(api.results(&answered(), 100));
        let [image, failure, long] =
            places.map(|place| messages.pointer(place).unwrap().as_str().unwrap());
        assert!(image.ends_with("iVBORw0KAP8=") && failure.ends_with("no stock"));
        assert!(long.len() <= 100 && long.starts_with(r#"{"text":"é"#) && long.ends_with("bytes]"));
    }
}

#[test]
fn every_name_leads_to_its_tool_as_servers_grow_shrink_and_go() {
    let mut toolbox = Toolbox::new();
    for (server, count) in [("b", 3), ("c", 2), ("a", 4), ("b", 1), ("a", 0), ("b", 5)] {
        let tools = (0..count).map(|number| Tool::new(format!("t{number}")));
        assert!(toolbox.set(server, tools));
        assert_eq!(toolbox.get(&format!("{server}__t{count}")), None);
        for tool in toolbox.tools() {
            assert_eq!(toolbox.get(&tool.name), Some(tool));
        }
    }
}

#[test]
fn a_misspelt_argument_goes_back_to_the_model() {
    let told = route(
        &toolbox(),
        "shop__orderBook",
        json!({"title": "Emma", "copys": 2}),
    );
    assert!(
        told.starts_with("true ") && told.contains("`copys`") && told.contains("copies"),
        "{told}"
    );
    let misplaced = route(
        &toolbox(),
        "call_tool",
        json!({"name": "shop__list", "args": {"dryRun": true}}),
    );
    assert!(misplaced.starts_with("true `args`"), "{misplaced}");
}

#[test]
fn each_api_says_in_its_own_way_that_a_response_was_cut_off() {
    let responses = |[chat, anthropic, gemini]: [&str; 3]| {
        [
            json!({"choices": [{"finish_reason": chat, "message": {"tool_calls": [{"id": "1", "function": {"name": "a", "arguments": ""}}]}}]}),
            json!({"stop_reason": anthropic, "content": [{"type": "tool_use", "id": "1", "name": "a", "input": {}}]}),
            json!({"candidates": [{"finishReason": gemini, "content": {"parts": [{"functionCall": {"name": "a"}}]}}]}),
        ]
    };
    for (reasons, is_cut_off) in [
        (["tool_calls", "tool_use", "STOP"], false),
        (["length", "max_tokens", "MAX_TOKENS"], true),
        (["content_filter", "refusal", "SAFETY"], true),
    ] {
        for (api, response) in APIS.iter().zip(responses(reasons)) {
            assert_eq!(
                api.read_calls(&response).unwrap()[0].is_cut_off,
                is_cut_off,
                "{response}"
            );
        }
    }
}

#[test]
fn the_image_of_a_failure_goes_beside_anthropics_result_and_one_for_the_user_nowhere() {
    let (call, mut result) = answered().remove(0);
    result.is_error = true;
    let messages = Api::Anthropic.results(&[(call.clone(), result.clone())], 1000);
    let kinds = |blocks: &Value| {
        Vec::from_iter(
            blocks
                .as_array()
                .unwrap()
                .iter()
                .map(|block| block["type"].clone()),
        )
    };
    assert_eq!(kinds(&messages[0]["content"][0]["content"]), ["text"]);
    assert_eq!(
        kinds(&messages[0]["content"])[..3],
        ["tool_result", "text", "image"]
    );

    let mut private = json!(result.content[1]);
    private["annotations"] = json!({"audience": ["user"]});
    result.content = vec![serde_json::from_str(&private.to_string()).unwrap()];
    for api in APIS {
        assert!(
            !json!(api.results(&[(call.clone(), result.clone())], 1000))
                .to_string()
                .contains("image")
        );
    }
}

#[test]
fn an_exact_name_comes_first_and_text_without_spaces_is_found() {
    let tool = |name: &str, description: &str| Tool::new(name).with_description(description);
    let toolbox = Toolbox::of([
        tool("search_search", "Search the search results of a search"),
        tool("search", "Looks for things"),
        tool("do", "Runs it"),
        tool("weather", "查询城市的天气预报"),
    ]);
    for (query, best) in [
        ("search", "search"),
        (" DO ", "do"),
        ("北京天气", "weather"),
    ] {
        assert_eq!(toolbox.search(query)[0].name, best);
    }
}
