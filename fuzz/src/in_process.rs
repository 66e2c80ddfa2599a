//! `ClientState` against the small `Server`, whose handlers say what the input does. The client records, as a recorder has it.

use crate::ledger::{Ledger, PAUSES, config};
use crate::{operations, pick};
use sansmcp_core::model::*;
use sansmcp_core::server::{Context, HandlerError, Reply, Server};
use sansmcp_core::{ClientState, Event, Instant, Question, Request, Response, Transmit, json};
use serde_json::Value;
use std::collections::BTreeMap;
use std::task::Waker;

/// The size as JSON of a text that the client reads as a large result.
const LARGE: usize = 1200 << 10;

fn parse<T: serde::de::DeserializeOwned>(given: &Value) -> Result<T, HandlerError> {
    Ok(serde_json::from_str(given.as_str().unwrap_or_default())?)
}

fn large(text: &str) -> String {
    format!("{text}\n").repeat(LARGE / json!(text).to_string().len())
}

/// The argument `way` says what it does with the argument `text`.
fn act(context: &mut Context, arguments: Value) -> Result<Reply, HandlerError> {
    let given = &arguments["text"];
    let text = given.as_str().unwrap_or_default().to_owned();
    let ask = |question| {
        Ok(Reply::ask(question, |_, answer| {
            Ok(Reply::text(format!("{answer:?}")))
        }))
    };
    match arguments["way"].as_u64().unwrap_or_default() {
        0 => Ok(Reply::text(text)),
        1 => Ok(Reply::text(large(&text))),
        2 => Ok(parse::<CallToolResult>(given)?.into()),
        3 => Reply::structured(
            json!({"text": text, "version": context.protocol_version().as_str(), "meta": context.meta()}),
        ),
        4 => ask(Question::Form(parse(given)?)),
        5 => ask(Question::Sampling(parse(given)?)),
        6 => ask(Question::Url(UrlElicitation::new(
            &text,
            "https://shop.example/",
        ))),
        7 => ask(Question::Roots),
        8 => Ok(Reply::when(async { Ok(Reply::text(text)) })),
        9 => Ok(Reply::never()),
        10 => Err(parse::<RpcError>(given)?.into()),
        11 => {
            context.add_tool(parse(given)?, act);
            Ok(Reply::text("added"))
        }
        12 => {
            context.remove_tool(&text);
            context.announce(Change::Resource("a://b".into()));
            context.announce(Change::Prompts);
            context.announce(Change::Resources);
            Ok(Reply::text("removed"))
        }
        _ => {
            context.log(LogLevel::Error, &text);
            context.progress(1.0, None, Some(&text));
            Ok(Reply::after(PAUSES[1], |_| Err("it failed".into())))
        }
    }
}

fn server(version: ProtocolVersion) -> Server {
    let variables = |_: &mut Context, variables: BTreeMap<String, Value>| {
        Ok(Reply::text(json!(variables).to_string()))
    };
    let server = Server::new("Shop", "1")
        .versions([version])
        .instructions("Be kind.");
    let server = server.page_size(1).ttl(PAUSES[2]).reveal_errors();
    server
        .tool(Tool::new("act"), act)
        .resource(Resource::new("a://b", "b"), |_, ()| Ok(Reply::text("b")))
        .resource(Resource::new("a://broken", "broken"), |_, ()| {
            Err("it failed".into())
        })
        .template(
            ResourceTemplate::new("a://{one}/x/{+rest}", "path"),
            variables,
        )
        .template(
            ResourceTemplate::new("q://{one}{?two,three}", "query"),
            variables,
        )
        .prompt(Prompt::new("p"), variables)
        .completions(|_| vec!["a".into(); 120])
}

fn request(letter: u8, choice: usize, text: &str) -> Request {
    match letter {
        b'r' => Request::read_resource(text),
        b'p' => Request::get_prompt(["p", "q"][choice % 2], json!({"a": text})),
        b'k' => Request::complete(Reference::prompt("p"), "a", text),
        b'K' => Request::complete(Reference::template(text), "one", "a"),
        b'l' => Request::listen(
            Filter::new()
                .tools()
                .prompts()
                .resources()
                .resource("a://b"),
        ),
        b'L' => match choice % 4 {
            0 => Request::list_all_tools(),
            1 => Request::list_all_resources(),
            2 => Request::list_all_prompts(),
            _ => Request::list_resource_templates().cursor(text),
        },
        b'm' => Request::raw(text, ()),
        _ => {
            Request::call_tool("act", ()).with_arguments(json!({"way": choice % 14, "text": text}))
        }
    }
}

struct Run {
    client: ClientState,
    server: Server,
    ledger: Ledger,
    now: Instant,
    /// The text that each call must give, where that is known.
    expected: BTreeMap<sansmcp_core::CallId, String>,
}

impl Run {
    fn settle(&mut self) {
        loop {
            self.server.handle_wake(self.now, Waker::noop());
            if let Some(Transmit::Frame(frame)) = self.client.poll_transmit() {
                self.ledger.sent(&frame, None);
                self.server.handle_frame(self.now, &frame);
            } else if let Some(mut frame) = self.server.poll_transmit() {
                frame.push(b'\n');
                frame
                    .chunks(64 << 10)
                    .for_each(|piece| self.client.handle_bytes(self.now, piece));
            } else if let Some(event) = self.client.poll_event() {
                self.observe(event);
            } else {
                return;
            }
        }
    }

    fn observe(&mut self, mut event: Event) {
        if let Event::Done {
            call,
            result: Ok(Response::CallTool(result)),
            ..
        } = &mut event
        {
            let expected = self.expected.remove(call).filter(|_| !result.is_error);
            assert!(
                expected.is_none_or(|text| result.text() == text),
                "a text has changed on its way"
            );
            // The trace need not hold a large one.
            result.content.clear();
        }
        self.ledger.event(event);
    }
}

/// The first byte chooses the revision, and whether the client records.
pub fn in_process(input: &[u8]) {
    let Some((&settings, input)) = input.split_first() else {
        return;
    };
    let settings = usize::from(settings.wrapping_sub(b'0'));
    let mut config = config(16);
    config.records = settings % 10 >= 5;
    let mut may_be_large = !config.records;
    let mut run = Run {
        client: ClientState::new(Instant::ZERO, config),
        server: server(ProtocolVersion::ALL[settings % ProtocolVersion::ALL.len()]),
        ledger: Ledger::default(),
        now: Instant::ZERO,
        expected: BTreeMap::new(),
    };
    run.settle();
    for (letter, choice, payload) in operations(input) {
        let now = run.now;
        let text = String::from_utf8_lossy(payload);
        match letter {
            b'a' => run
                .ledger
                .answer(choice)
                .into_iter()
                .for_each(|(ask, answer)| run.client.answer(now, ask, answer)),
            b'x' => pick(&run.ledger.open, choice)
                .into_iter()
                .for_each(|call| run.client.cancel(now, call)),
            b'n' => run
                .client
                .notify(now, "notifications/a", json!({"text": text}))
                .unwrap(),
            b't' => {
                run.now += PAUSES[choice % PAUSES.len()];
                run.server.handle_timeout(run.now);
                run.client.handle_timeout(run.now);
            }
            _ => {
                let request = request(letter, choice, &text);
                let is_act =
                    request.subject() == Some("act") && request.params().get("arguments").is_some();
                let expected = match choice % 14 {
                    0 | 8 if is_act => Some(text.into_owned()),
                    // One is enough, since all else that a run allocates is in step with its input.
                    1 if is_act && !std::mem::take(&mut may_be_large) => continue,
                    1 if is_act => Some(large(&text)),
                    _ => None,
                };
                let call = run.client.start(now, request);
                run.ledger.open.push(call);
                run.expected.extend(expected.map(|text| (call, text)));
            }
        }
        run.settle();
    }
    run.client.close(run.now);
    run.settle();
    run.ledger.check_nothing_is_left();
}
