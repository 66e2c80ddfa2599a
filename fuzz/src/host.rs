//! A host of any revision, which checks what a server sends it.
//!
//! Its own ids, calls and forms are marked with `§`, which no frame of the fuzzer's may have. A call is `§SERVER N`, its
//! result says the same, and a form says that with its own number. The answer to a form repeats the form's message.

use crate::{fill, pick};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LEGACY: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
pub(crate) const SERVERS: [&str; 2] = ["old", "new"];

#[derive(Default)]
pub(crate) struct Host {
    requests: BTreeMap<String, Request>,
    /// The `input_required` results, each with its call. They stay, so that a retry can be repeated.
    rounds: Vec<(Value, Value)>,
    /// The requests of a legacy server's.
    questions: Vec<Value>,
    /// Whether forms of this server must come with their own calls, and not only with one of that server's.
    pub(crate) names_its_calls: [bool; 2],
}

struct Request {
    /// The parameters, if it calls a tool.
    call: Option<Value>,
    /// It was cancelled or is a listener, and so needs no response.
    is_excused: bool,
    is_answered: bool,
    progress: f64,
}

fn answer_to(form: &Value) -> Value {
    json!({"action": "accept", "content": {"form": form["params"]["message"]}})
}

fn with_terms(mut params: Value, has_forms: bool) -> Value {
    let capabilities = if has_forms {
        json!({"elicitation": {}})
    } else {
        json!({})
    };
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    params
}

impl Host {
    fn request(&mut self, method: &str, mut params: Value) -> Value {
        let id = format!("§{}", self.requests.len());
        params["_meta"]["progressToken"] = json!(id);
        let request = Request {
            call: (method == "tools/call").then(|| params.clone()),
            is_excused: method == "subscriptions/listen",
            is_answered: false,
            progress: f64::NEG_INFINITY,
        };
        self.requests.insert(id.clone(), request);
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    /// The bits of `choice` say which server, which era, how many forms and how long it takes.
    fn call(&mut self, choice: usize) -> Value {
        let server = SERVERS[choice % 2];
        let mark = format!("§{server} {}", self.requests.len());
        let arguments = json!({"mark": mark, "forms": choice / 4 % 3, "seconds": choice / 12 % 3});
        let params = json!({"name": format!("{server}__work"), "arguments": arguments});
        self.request(
            "tools/call",
            if (choice / 2).is_multiple_of(2) {
                with_terms(params, choice < 72)
            } else {
                params
            },
        )
    }

    /// The frame that an operation sends, if it is one of the host's.
    pub(crate) fn act(&mut self, letter: u8, choice: usize, payload: &[u8]) -> Option<Vec<u8>> {
        let frame = match letter {
            b'f' => {
                let frame = fill(payload, choice as u64);
                let could_forge =
                    |part: &[u8]| frame.windows(part.len()).any(|window| window == part);
                return (!could_forge("§".as_bytes())
                    && !could_forge(b"\\u")
                    && !could_forge(b"__work")
                    && !could_forge(b"feedbee"))
                .then_some(frame);
            }
            b'i' => {
                let capabilities = if choice < 8 {
                    json!({"elicitation": {}})
                } else {
                    json!({})
                };
                self.request(
                    "initialize",
                    json!({"protocolVersion": LEGACY[choice % 4], "capabilities": capabilities}),
                )
            }
            b'I' => json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            b'c' => self.call(choice),
            b'b' => json!([self.call(choice), self.call(choice + 1)]),
            b'l' => self.request(
                "subscriptions/listen",
                with_terms(json!({"notifications": {"toolsListChanged": true}}), false),
            ),
            b'L' => {
                let method = [
                    "tools/list",
                    "resources/list",
                    "resources/read",
                    "resources/subscribe",
                    "resources/unsubscribe",
                    "logging/setLevel",
                ];
                let params = json!({"uri": "a://b", "level": "info"});
                self.request(
                    method[choice / 2 % 6],
                    if choice.is_multiple_of(2) {
                        with_terms(params, false)
                    } else {
                        params
                    },
                )
            }
            b'r' | b'R' => {
                let (mut params, result) = pick(&self.rounds, choice)?;
                let forms = result["inputRequests"]
                    .as_object()?
                    .iter()
                    .filter(|_| letter == b'r');
                params["inputResponses"] = forms
                    .map(|(key, form)| (key.clone(), answer_to(form)))
                    .collect();
                params["requestState"] = result["requestState"].clone();
                self.request("tools/call", params)
            }
            b'a' => {
                let question = pick(&self.questions, choice)?;
                json!({"jsonrpc": "2.0", "id": question["id"], "result": answer_to(&question)})
            }
            b'x' => {
                let id = format!("§{}", choice % self.requests.len().max(1));
                self.requests.get_mut(&id)?.is_excused = true;
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
            }
            _ => return None,
        };
        Some(frame.to_string().into_bytes())
    }

    /// The frames that answer every request of a legacy server's.
    pub(crate) fn answer_all(&mut self) -> Vec<Vec<u8>> {
        let all = (0..self.questions.len())
            .filter_map(|choice| self.act(b'a', choice, b""))
            .collect();
        self.questions.clear();
        all
    }

    pub(crate) fn receive(&mut self, frame: &[u8]) {
        assert!(!frame.contains(&b'\n'), "a frame has a line feed");
        // A request's id or parameters may be such that `Value` cannot hold them, and are echoed.
        serde_json::from_slice::<serde::de::IgnoredAny>(frame).expect("a frame is not JSON");
        match serde_json::from_slice(frame).unwrap_or_default() {
            Value::Array(batch) => batch.iter().for_each(|message| self.on_message(message)),
            Value::Null => {}
            message => self.on_message(&message),
        }
    }

    fn on_message(&mut self, message: &Value) {
        assert_eq!(message["jsonrpc"], "2.0");
        let own = |id: &Value| {
            id.as_str()
                .filter(|id| id.starts_with('§'))
                .map(String::from)
        };
        match (message["method"].as_str(), own(&message["id"])) {
            (Some("elicitation/create"), _) => self.questions.push(message.clone()),
            (Some("notifications/progress"), _) => {
                if let Some(request) = own(&message["params"]["progressToken"])
                    .and_then(|id| self.requests.get_mut(&id))
                {
                    let progress = message["params"]["progress"].as_f64().unwrap();
                    assert!(
                        progress > request.progress && !request.is_answered,
                        "progress falls, or is late"
                    );
                    request.progress = progress;
                }
            }
            (None, Some(id)) => self.on_response(&id, &message["result"]),
            _ => {}
        }
    }

    fn on_response(&mut self, id: &str, result: &Value) {
        let request = self.requests.get_mut(id).expect("a response to no request");
        assert!(
            !std::mem::replace(&mut request.is_answered, true),
            "{id} is answered twice"
        );
        let Some(call) = request.call.clone().filter(|_| result.is_object()) else {
            return;
        };
        let mark = call["arguments"]["mark"].as_str().unwrap();
        let Some(forms) = result["inputRequests"].as_object() else {
            return assert!(
                result["isError"] == true || result["content"][0]["text"] == mark,
                "{mark} gets {result}"
            );
        };
        let server = SERVERS
            .iter()
            .position(|server| mark.contains(server))
            .unwrap();
        let owner = if self.names_its_calls[server] {
            format!("{mark} ")
        } else {
            format!("§{} ", SERVERS[server])
        };
        for form in forms.values() {
            assert!(
                form["params"]["message"]
                    .as_str()
                    .unwrap()
                    .starts_with(&owner),
                "{mark} gets {form}"
            );
        }
        self.rounds.push((call, result.clone()));
    }

    pub(crate) fn assert_all_answered(&self) {
        for (id, request) in &self.requests {
            assert!(
                request.is_answered || request.is_excused,
                "{id} is never answered"
            );
        }
    }
}
