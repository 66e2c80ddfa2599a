use super::*;
use sansmcp::model::{Change, FormElicitation, LogLevel, LogMessage, Progress};
use sansmcp::{Question, json};
use serde_json::Value;

/// A machine, and what it has done since that was last asked for.
struct Bench {
    host: Host,
    sent: Vec<Value>,
    started: Vec<(JobId, Work)>,
    cancelled: Vec<JobId>,
    answers: Vec<(AskId, Outcome)>,
}

fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    params
}

fn form() -> Question {
    Question::Form(FormElicitation::new(
        "Who?",
        json!({"type": "object", "properties": {}}),
    ))
}

impl Bench {
    fn new() -> Self {
        let (sent, started, cancelled, answers) = Default::default();
        let host = Host::new(Audience::Host, 7);
        Self {
            host,
            sent,
            started,
            cancelled,
            answers,
        }
    }

    fn legacy(version: &str) -> Self {
        let mut bench = Self::new();
        let params = json!({"protocolVersion": version, "capabilities": {"elicitation": {}}});
        let job = bench.job(0, "initialize", params);
        bench.finish(job, json!({"capabilities": {}}));
        bench.receive(json!({"method": "notifications/initialized"}));
        bench
    }

    fn act<T>(&mut self, act: impl FnOnce(&mut Host) -> T) -> T {
        let value = act(&mut self.host);
        self.sent.clear();
        while let Some(effect) = self.host.poll_effect() {
            match effect {
                Effect::Send(frame) | Effect::Tell(frame) => self.sent.push(frame.parse().unwrap()),
                Effect::Start(job, work, _) => self.started.push((job, work)),
                Effect::Cancel(job) => self.cancelled.push(job),
                Effect::Answer(ask, answer) => self.answers.push((ask, answer)),
                Effect::Notify(..) => {}
            }
        }
        value
    }

    fn receive(&mut self, frame: Value) -> &[Value] {
        self.act(|host| host.receive(frame.to_string().as_bytes()));
        &self.sent
    }

    fn request(&mut self, id: u64, method: &str, params: Value) -> &[Value] {
        self.receive(json!({"id": id, "method": method, "params": params}))
    }

    #[track_caller]
    fn job(&mut self, id: u64, method: &str, params: Value) -> JobId {
        assert_eq!(self.request(id, method, params), [(); 0].map(Value::from));
        self.started.last().unwrap().0
    }

    fn finish(&mut self, job: JobId, result: Value) -> &[Value] {
        self.act(|host| host.finish(job, Ok(result.into())));
        &self.sent
    }

    /// Asks a form of a modern host, and gives the parameters of the retry that answers it.
    fn park(&mut self, job: JobId) -> (AskId, Value) {
        let ask = self.act(|host| host.ask(Some(job), form()));
        let result = &self.sent[0]["result"];
        assert_eq!(
            result["inputRequests"][ask.to_string()]["params"]["message"],
            "Who?"
        );
        let answers = json!({ask.to_string(): {"action": "decline"}});
        (
            ask,
            modern(
                json!({"name": "t", "requestState": result["requestState"], "inputResponses": answers}),
            ),
        )
    }
}

#[test]
fn a_handshake_is_answered_in_the_hosts_revision_or_the_last_that_has_one() {
    for (asked, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2026-07-28", "2025-11-25"),
        ("1999", "2025-11-25"),
    ] {
        let mut bench = Bench::new();
        let job = bench.job(1, "initialize", json!({"protocolVersion": asked}));
        assert_eq!(
            bench.finish(job, json!({}))[0]["result"]["protocolVersion"],
            agreed
        );
    }
}

#[test]
fn what_is_no_request_is_refused_and_starts_nothing() {
    let mut bench = Bench::new();
    let future = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2030-01-01"}});
    let cases = [
        (json!([]), -32600),
        (json!({"id": {}, "method": "ping"}), -32600),
        (
            json!({"id": 1, "method": "tools/list", "params": 5}),
            -32600,
        ),
        (json!({"id": 1, "method": "tools/list"}), -32602),
        (
            json!({"id": 1, "method": "tools/list", "params": future}),
            -32022,
        ),
        (
            json!({"id": 1, "method": "ping", "params": modern(json!({}))}),
            -32601,
        ),
        (
            json!({"id": 1, "method": "tools/call", "params": modern(json!({"inputResponses": {}}))}),
            -32602,
        ),
    ];
    for (frame, code) in cases {
        assert_eq!(
            bench.receive(frame.clone())[0]["error"]["code"],
            code,
            "{frame}"
        );
    }
    bench.act(|host| host.receive(b"{\xff"));
    assert_eq!(bench.sent[0]["error"]["code"], -32700);
    assert!(bench.started.is_empty());
}

#[test]
fn a_request_that_is_sent_twice_runs_once() {
    let mut bench = Bench::legacy("2025-11-25");
    let job = bench.job(1, "tools/call", json!({"name": "t"}));
    assert_eq!(
        bench.request(1, "tools/call", json!({"name": "t"}))[0]["error"]["code"],
        -32600
    );
    assert_eq!(bench.started.last().unwrap().0, job);
}

#[test]
fn a_batch_is_answered_at_once_without_what_was_cancelled() {
    let mut bench = Bench::legacy("2025-03-26");
    let list = |id| json!({"id": id, "method": "prompts/list"});
    assert!(
        bench
            .receive(json!([list(1), list(2), {"id": 3, "method": "ping"}, {"method": "x"}]))
            .is_empty()
    );
    let [.., (first, _), (second, _)] = bench.started[..] else {
        panic!()
    };
    assert!(bench.finish(first, json!({})).is_empty());
    let sent =
        bench.receive(json!({"method": "notifications/cancelled", "params": {"requestId": 2}}));
    let answer = |id| json!({"jsonrpc": "2.0", "id": id, "result": {}});
    assert_eq!(sent, [json!([answer(3), answer(1)])]);
    assert!(bench.cancelled.contains(&second) && bench.finish(second, json!({})).is_empty());
}

#[test]
fn a_modern_hosts_retry_goes_on_with_the_same_call_and_only_once() {
    let mut bench = Bench::new();
    let job = bench.job(1, "tools/call", modern(json!({"name": "t"})));
    let (ask, mut unanswered) = bench.park(job);
    unanswered["inputResponses"] = json!({});
    let mut retry = bench.request(2, "tools/call", unanswered.clone())[0]["result"].clone();
    assert!(retry["inputRequests"][ask.to_string()].is_object());
    assert_eq!(
        bench.request(3, "tools/call", unanswered)[0]["error"]["code"],
        -32602
    );

    retry = modern(
        json!({"name": "other", "requestState": retry["requestState"], "inputResponses": {ask.to_string(): {}}}),
    );
    assert_eq!(
        bench.request(4, "tools/call", retry.clone())[0]["error"]["code"],
        -32602
    );
    retry["name"] = json!("t");
    assert!(bench.request(5, "tools/call", retry).is_empty());
    assert_eq!(bench.answers, [(ask, Ok(Json::default()))]);
    let done = &bench.finish(job, json!({}))[0];
    assert_eq!(
        (&done["id"], &done["result"]["resultType"]),
        (&json!(5), &json!("complete"))
    );
    assert_eq!(bench.started.len(), 1);
}

#[test]
fn a_call_that_ends_while_its_host_is_away_is_held_for_the_retry() {
    let mut bench = Bench::new();
    let job = bench.job(1, "tools/call", modern(json!({"name": "t"})));
    let (ask, retry) = bench.park(job);
    bench.act(|host| host.withdraw(ask));
    assert!(bench.finish(job, json!({"isError": true})).is_empty());
    assert_eq!(
        bench.request(2, "tools/call", retry)[0]["result"]["isError"],
        true
    );
}

#[test]
fn calls_that_a_host_never_comes_back_to_make_room() {
    let mut bench = Bench::new();
    for id in 0..=256 {
        let job = bench.job(id, "tools/call", modern(json!({"name": "t"})));
        bench.park(job);
    }
    assert_eq!(bench.cancelled, [bench.started[0].0]);
    assert!(matches!(bench.answers[..], [(_, Err(_))]));
}

#[test]
fn a_question_of_no_call_waits_until_it_can_be_put() {
    let mut bench = Bench::new();
    bench.act(|host| host.ask(None, form()));
    assert!(bench.request(1, "tools/list", modern(json!({}))).is_empty());
    assert_eq!(
        bench.request(2, "tools/call", modern(json!({})))[0]["result"]["resultType"],
        "input_required"
    );

    let mut bench = Bench::new();
    bench.job(1, "initialize", json!({"capabilities": {"roots": {}}}));
    let ask = bench.act(|host| host.ask(None, Question::Roots));
    assert!(bench.sent.is_empty());
    assert_eq!(
        bench.receive(json!({"method": "notifications/initialized"}))[0]["method"],
        "roots/list"
    );
    bench.act(|host| host.withdraw(ask));
    assert_eq!(bench.sent[0]["params"], json!({"requestId": ask}));
}

#[test]
fn a_modern_host_learns_which_capability_it_lacks() {
    let mut bench = Bench::new();
    let job = bench.job(1, "tools/call", modern(json!({})));
    bench.act(|host| host.ask(Some(job), Question::Roots));
    let refusal = bench.answers.remove(0).1;
    bench.act(|host| host.finish(job, refusal));
    let error = &bench.sent[0]["error"];
    assert_eq!(
        (&error["code"], &error["data"]),
        (
            &json!(-32021),
            &json!({"requiredCapabilities": {"roots": {}}})
        )
    );
}

#[test]
fn progress_and_logs_go_only_where_they_were_asked_for() {
    let (mut bench, mut log) = (Bench::new(), LogMessage::default());
    log.level = LogLevel::Info;
    let mut tell = |id, meta: Value| {
        let job = bench.job(id, "tools/call", modern(json!({"_meta": meta})));
        bench.act(|host| {
            host.progress(job, &Progress::default());
            host.log(&log);
        });
        Vec::from_iter(bench.sent.iter().map(|frame| frame["params"].clone()))
    };
    assert!(tell(1, json!({"io.modelcontextprotocol/logLevel": "error"})).is_empty());
    assert_eq!(
        tell(2, json!({"progressToken": "p"}))[0]["progressToken"],
        "p"
    );
    assert_eq!(
        tell(3, json!({"io.modelcontextprotocol/logLevel": "info"}))[0]["level"],
        "info"
    );
}

#[test]
fn a_modern_listener_is_named_in_all_that_it_is_sent() {
    let mut bench = Bench::new();
    let job = bench.job(
        9,
        "subscriptions/listen",
        modern(json!({"notifications": {"toolsListChanged": true}})),
    );
    bench.act(|host| {
        host.listening(job, Filter::new().tools());
        host.change(job, Change::Unknown);
        host.finish(job, Ok(Json::default()));
    });
    let [acknowledgment, change, end] = &bench.sent[..] else {
        panic!()
    };
    assert_eq!(change["method"], "notifications/tools/list_changed");
    for named in [&acknowledgment["params"], &change["params"], &end["result"]] {
        assert_eq!(named["_meta"][SUBSCRIPTION_ID], 9);
    }
}

#[test]
fn a_legacy_subscription_is_one_listener_until_it_is_undone() {
    let (mut bench, uri) = (Bench::legacy("2025-06-18"), json!({"uri": "a://b"}));
    let job = bench.job(1, "resources/subscribe", uri.clone());
    bench.act(|host| host.listening(job, Filter::new().resource("a://b")));
    assert_eq!(bench.sent[0]["id"], 1);
    assert_eq!(
        bench.request(2, "resources/subscribe", uri.clone())[0]["result"],
        json!({})
    );
    bench.act(|host| host.change(job, Change::Resource("a://b".into())));
    assert_eq!(bench.sent[0]["params"], uri);
    assert!(!bench.cancelled.contains(&job));
    bench.request(3, "resources/unsubscribe", uri);
    assert!(bench.cancelled.contains(&job));
}
