//! What the application does, and what must hold whatever the transport does.

use crate::pick;
use sansmcp_core::internal::simulation::Read;
use sansmcp_core::model::*;
use sansmcp_core::simulation::{Scenario, SimulatedServer};
use sansmcp_core::{
    Answer, AskId, CachePolicy, CallId, Config, Event, Instant, Mode, Question, Request, json,
};
use std::collections::BTreeMap;
use std::time::Duration;

pub const PAUSES: [Duration; 6] = [
    Duration::from_millis(20),
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(61),
    Duration::from_secs(4000),
];

pub fn config(choice: usize) -> Config {
    let mut config = Config::default();
    let bit = |n: usize| choice >> n & 1 == 1;
    config.mode = if bit(0) { Mode::Legacy } else { Mode::Auto };
    config.restartable = !bit(1);
    config.strict = bit(2);
    config.validate_output = bit(3);
    (
        config.forms,
        config.urls,
        config.sampling,
        config.sampling_tools,
        config.roots,
    ) = (true, true, true, bit(4), true);
    config.methods = vec!["a/form".into()];
    config.log_level = bit(4).then_some(LogLevel::Info);
    if bit(5) {
        let limits = &mut config.limits;
        (
            limits.message_bytes,
            limits.depth,
            limits.pages,
            limits.cache_bytes,
        ) = (400, 8, 3, 1500);
        limits.entries = 12;
        (
            limits.input_rounds,
            limits.open_questions,
            limits.listing_bytes,
        ) = (2, 2, 900);
    }
    config
}

pub const SKILL: &str = r#"{"uri":"skill://a/SKILL.md","frontmatter":{"name":"a","description":"d"},"resources":"dynamic"}"#;

/// A tool call has `marker` as its argument, by which it is known on the wire.
pub fn request(choice: usize, marker: usize) -> Request {
    let arguments = json!({"marker": marker, "text": "é\n"});
    match choice % 24 {
        0 => Request::call_tool("a", arguments),
        1 => Request::list_all_tools(),
        2 => Request::listen(Filter::new().tools().resources().resource("a://b")),
        3 => Request::read_resource("a://b"),
        4 => Request::get_prompt("a", json!({"b": 1})),
        5 => Request::start_tool("a", arguments).timeout(PAUSES[2]),
        6 => Request::resume_task("t"),
        7 => Request::subscribe_resource("a://b"),
        8 => Request::unsubscribe_resource("a://b"),
        9 => Request::set_log_level(LogLevel::Debug),
        10 => Request::list_all_resources().cache(CachePolicy::Refresh),
        11 => Request::list_resource_templates().cursor("c"),
        12 => Request::list_all_prompts().with_progress(),
        13 => Request::complete(Reference::prompt("a"), "b", "c").filled(json!({"d": "e"})),
        14 => Request::raw(
            "tools/call",
            json!({"name": "a", "arguments": arguments, "_meta": {"x": 1}}),
        ),
        15 => Request::call_tool("a", ()).repeatable(),
        16 => Request::list_all_skills(),
        17 => Request::get_skill("skill://a/SKILL.md"),
        18 => Request::read_skill(&serde_json::from_str(SKILL).unwrap(), "SKILL.md"),
        19 => Request::get_task("t"),
        21 => Request::stream("events/stream", json!({"name": "a"})).named_by("name"),
        22 => Request::call_tool("a", arguments)
            .header("x-user", "ada")
            .meta(json!({"a": 1}))
            .extra(json!({"b": 2})),
        23 => Request::cancel_task("t"),
        _ => Request::ping(),
    }
}

/// A simulated server's result for a request, so that the fuzzer gets deep without spelling each out. `choices` make it odd.
pub fn response(sent: &Sent, choices: &[u8]) -> Vec<u8> {
    let is_modern =
        String::from_utf8_lossy(&sent.frame).contains("io.modelcontextprotocol/protocolVersion");
    let text = json!({"type": "string", "x-mcp-header": "T"});
    let tool = Tool::new("a").with_input_schema(json!({"properties": {"text": text}}));
    let server = SimulatedServer::new(&Scenario::from_bytes(choices)).tools([tool]);
    let server = server.versions([if is_modern {
        ProtocolVersion::V2026_07_28
    } else {
        ProtocolVersion::V2025_11_25
    }]);
    let process = server.start().unwrap();
    server.write(process, &sent.frame);
    server.advance(Instant::ZERO + PAUSES[5]);
    let mut output = Vec::new();
    while let Some(Read::Bytes(bytes)) = server.read(process) {
        output.extend(bytes);
    }
    output
}

/// A request that was sent.
#[derive(Clone, Default)]
pub struct Sent {
    pub id: u64,
    pub frame: Vec<u8>,
    pub marker: Option<usize>,
}

/// A tool call on the wire, and what has been heard since.
#[derive(Default)]
struct Attempt {
    /// Its revision and its mirrored headers.
    terms: String,
    did_not_run: bool,
    input_required: bool,
    url_required: bool,
    terms_objected_to: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub open: Vec<CallId>,
    pub asks: Vec<(AskId, Question)>,
    pub requests: Vec<Sent>,
    /// The last attempt at each tool call, by its marker.
    attempts: BTreeMap<usize, Attempt>,
    pub closed: bool,
    /// All that came out, to compare runs by.
    pub trace: Vec<String>,
}

impl Ledger {
    /// Checks a frame of the client's, and gives it if it is a request. Over HTTP it has its
    /// `mirrored` headers, and may be the same one again.
    pub fn sent(&mut self, frame: &[u8], mirrored: Option<String>) -> Option<Sent> {
        assert!(
            !frame.contains(&b'\n') && !frame.contains(&b'\r'),
            "a frame has a line break"
        );
        let message: JsonObject = serde_json::from_slice(frame).expect("a frame is a JSON object");
        self.trace.push(format!("{message:?}"));
        assert_eq!(message.get("jsonrpc").unwrap().as_str(), r#""2.0""#);
        assert_eq!(
            ["method", "result", "error"]
                .iter()
                .filter_map(|key| message.get(key))
                .count(),
            1
        );
        message.get("method")?.parse::<String>().unwrap();
        let params: JsonObject = message.get("params").unwrap().parse().unwrap();
        let id = message.get("id")?.parse().unwrap();
        assert!(
            mirrored.is_some() || self.requests.iter().all(|earlier| earlier.id != id),
            "an id is used twice"
        );
        let marker = params
            .get("arguments")
            .and_then(|arguments| arguments.get("marker")?.parse().ok());
        if let Some(marker) = marker {
            let version = params
                .get("_meta")
                .and_then(|meta| meta.get("io.modelcontextprotocol/protocolVersion"));
            let terms = format!("{version:?} {mirrored:?}");
            let has_input = params
                .get("inputResponses")
                .or(params.get("requestState"))
                .is_some();
            if let Some(last) = self.attempts.get(&marker) {
                let is_proven = last.did_not_run
                    || (last.input_required && has_input)
                    || (last.url_required && version.is_none())
                    || (last.terms_objected_to && last.terms != terms);
                assert!(is_proven, "a tool call that may have run is sent again");
            }
            self.attempts.insert(
                marker,
                Attempt {
                    terms,
                    ..Attempt::default()
                },
            );
        }
        self.requests.push(Sent {
            id,
            frame: frame.into(),
            marker,
        });
        self.requests.last().cloned()
    }

    /// Takes the proof that a request did not run.
    pub fn did_not_run(&mut self, sent: Option<&Sent>) {
        if let Some(attempt) = sent.and_then(|sent| self.attempts.get_mut(&sent.marker?)) {
            attempt.did_not_run = true;
        }
    }

    /// Takes note of what may be a server's call for the request to be sent anew. An escape or an
    /// exponent may spell anything.
    pub fn heard(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes).replace('.', "");
        let has = |signs: &[&str]| {
            signs
                .iter()
                .chain(&["\\u", "e4", "E4"])
                .any(|sign| text.contains(sign))
        };
        for attempt in self.attempts.values_mut() {
            attempt.input_required |= has(&["input_required"]);
            attempt.url_required |= has(&["32042"]);
            attempt.terms_objected_to |= has(&["32020", "32022"]);
        }
    }

    /// The request that a choice names, counted from the latest.
    pub fn recent(&self, choice: usize) -> Sent {
        self.requests
            .iter()
            .rev()
            .nth(choice % 8)
            .cloned()
            .unwrap_or_default()
    }

    pub fn event(&mut self, event: Event) {
        self.trace.push(format!("{event:?}"));
        match event {
            Event::Done { call, result, .. } => {
                self.open.remove(
                    self.open
                        .iter()
                        .position(|open| *open == call)
                        .expect("a call ends twice"),
                );
                assert!(
                    result.is_ok()
                        || !result
                            .unwrap_err()
                            .to_string()
                            .contains(['\u{1b}', '\u{9b}', '\r'])
                );
            }
            Event::Progress { call, .. }
            | Event::Listening { call, .. }
            | Event::Change { call, .. } => {
                assert!(self.open.contains(&call), "news of a call that has ended");
            }
            Event::Ask { ask, question, .. } => self.asks.push((ask, *question)),
            Event::Withdrawn(withdrawn) => self.asks.retain(|(ask, _)| *ask != withdrawn),
            Event::Closed(_) => assert!(
                !std::mem::replace(&mut self.closed, true),
                "it closes twice"
            ),
            _ => {}
        }
    }

    pub fn answer(&mut self, choice: usize) -> Option<(AskId, Result<Answer, RpcError>)> {
        let (ask, question) = pick(&self.asks, choice)?;
        self.asks.retain(|(open, _)| *open != ask);
        let answer = match question {
            _ if choice % 7 == 6 => return Some((ask, Err(RpcError::new(-1, "no")))),
            Question::Form(_) | Question::Url(_) if choice % 7 != 5 => {
                Answer::Elicit(ElicitResult::consent())
            }
            Question::Sampling(_) => Answer::Sampling(SamplingResult::new(
                "m",
                vec![Content::text("a"), Content::text("b")],
            )),
            _ => Answer::Roots(vec![Root::new("file:///")]),
        };
        Some((ask, Ok(answer)))
    }

    pub fn check_nothing_is_left(&self) {
        assert!(
            self.closed && self.open.is_empty() && self.asks.is_empty(),
            "something is pending after the close"
        );
    }
}
