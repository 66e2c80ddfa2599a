//! Framing and decoding.

use crate::ledger::{Sent, config, request, response};
use crate::pieces;
use sansmcp_core::http::{End, Endpoint, HttpState, Transmit, types};
use sansmcp_core::model::{Content, FormElicitation, Json};
use sansmcp_core::wire::{Line, LineDecoder};
use sansmcp_core::{ClientState, Config, ErrorKind, Event, Instant, Request, Response, json};

const NOW: Instant = Instant::ZERO;

/// The first two bytes are the limit and the way of splitting.
pub fn lines(input: &[u8]) {
    let [limit, split, stream @ ..] = input else {
        return;
    };
    let limit = usize::from(*limit);
    let mut found = Vec::new();
    let mut note = |line: Line<'_>| {
        found.push(if let Line::Whole(bytes) = line {
            Some(bytes.to_vec())
        } else {
            None
        })
    };
    let mut decoder = LineDecoder::new(limit);
    pieces(stream, *split).for_each(|piece| decoder.feed(piece, &mut note));
    decoder.finish(&mut note);
    let bare = stream
        .split_inclusive(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let expected = bare.map(|line| {
        (line.len() <= limit).then(|| line.strip_suffix(b"\r").unwrap_or(line).to_vec())
    });
    assert_eq!(found, expected.collect::<Vec<_>>());
}

/// The body of a tool call's response, whose id is 2, after a byte of settings and one for the way of splitting.
pub fn sse(input: &[u8]) {
    let [settings, split, stream @ ..] = input else {
        return;
    };
    let outcome = |split| {
        let config = config(usize::from(*settings) & 0b100101);
        let mut machine =
            HttpState::new(NOW, config, Endpoint::new("https://shop.example/").unwrap());
        machine.start(NOW, request(0, 0));
        let mut trace = Vec::new();
        while let Some(transmit) = machine.poll_transmit() {
            let Transmit::Request {
                exchange,
                call,
                request,
                ..
            } = transmit
            else {
                continue;
            };
            trace.push(format!("{request:?}"));
            let head = types::Response::builder().header("content-type", "text/event-stream");
            machine.handle_head(NOW, exchange, head.body(()).unwrap());
            if trace.len() == 1 {
                let frame = request.body().to_vec();
                machine.handle_body(
                    NOW,
                    exchange,
                    &response(
                        &Sent {
                            frame,
                            ..Sent::default()
                        },
                        b"",
                    ),
                );
            } else if call.is_some() && trace.len() < 6 {
                pieces(stream, split).for_each(|piece| machine.handle_body(NOW, exchange, piece));
            }
            machine.handle_end(NOW, exchange, End::Complete);
        }
        trace.extend(std::iter::from_fn(|| machine.poll_event()).map(|event| format!("{event:?}")));
        (trace, machine.poll_timeout())
    };
    assert_eq!(
        outcome(0),
        outcome(*split | 1),
        "the way that the input is split matters"
    );
}

const DISCOVERY: &str = r#"{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{},"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}}"#;

/// A modern client that needs no handshake, so that its first call has the id 1.
fn connected(mut config: Config) -> ClientState {
    config.discovery = serde_json::from_str(DISCOVERY).ok();
    ClientState::new(NOW, config)
}

/// What `client` makes of `frame` as the response to `request`, if that ends its call.
fn outcome_of(
    client: &mut ClientState,
    request: Request,
    frame: &[u8],
) -> Option<Result<Response, ErrorKind>> {
    let call = client.start(NOW, request);
    // A frame whose id cannot be read counts only against requests that have gone out.
    while client.poll_transmit().is_some() {}
    client.handle_frame(NOW, frame);
    std::iter::from_fn(|| client.poll_event()).find_map(|event| match event {
        Event::Done {
            call: done, result, ..
        } if done == call => Some(result.map_err(|error| error.kind())),
        _ => None,
    })
}

/// The first byte chooses the request, and the rest is its result.
pub fn results(input: &[u8]) {
    let [verb, result @ ..] = input else { return };
    let verb = usize::from(verb.wrapping_sub(b'0'));
    let frame = [br#"{"jsonrpc":"2.0","id":1,"result":"#, result, b"}"].concat();
    serde_json::from_slice::<FormElicitation>(result)
        .iter()
        .for_each(|form| drop(form.fields()));
    match outcome_of(&mut connected(config(0)), request(verb, 0), &frame) {
        Some(Ok(Response::CallTool(result))) => {
            drop(result.structured::<serde_json::Value>());
            for block in &result.content {
                match block {
                    Content::Image(media) | Content::Audio(media) => drop(media.bytes()),
                    Content::Resource(embedded) => drop(embedded.resource.bytes()),
                    _ => {}
                }
            }
            assert!(
                serde_json::to_string(&result)
                    .unwrap()
                    .parse::<Json>()
                    .is_ok()
            );
        }
        Some(Ok(Response::Templates(page))) => {
            page.resource_templates.iter().for_each(|template| {
                drop((
                    template.variables(),
                    template.expand(json!({"a": "é/", "b": [1], "c": {"d": 2}})),
                ))
            });
        }
        Some(Ok(Response::Skills(page))) => page
            .skills
            .iter()
            .for_each(|skill| assert!(skill.files().is_ok())),
        _ => {}
    }
}

/// The first byte chooses the request, the second the limits, and the rest is a result.
///
/// A frame in one of the usual spellings is decoded the quick way if it can be. With a space before
/// a comma it is always decoded the careful way. The outcome must be the same.
pub fn decoders(input: &[u8]) {
    let [verb, settings, result @ ..] = input else {
        return;
    };
    let Some(result) = str::from_utf8(result)
        .ok()
        .and_then(|text| text.parse::<Json>().ok())
    else {
        return;
    };
    let decode = |frame: String| {
        // Strict mode makes a difference of a warning that only one way gives.
        let mut client = connected(config(usize::from(*settings) & 0b100100));
        outcome_of(
            &mut client,
            request(usize::from(verb.wrapping_sub(b'0')), 0),
            frame.as_bytes(),
        )
    };
    let careful = decode(format!(r#"{{"jsonrpc":"2.0","id":1 ,"result":{result}}}"#));
    for quick in [
        format!(r#"{{"jsonrpc":"2.0", "id":1,"result":{result}}}"#),
        format!(r#"{{"jsonrpc":"2.0","result":{result}, "id":1}}"#),
        format!(r#"{{"id":1,"jsonrpc":"2.0","result": {result}}}"#),
        format!(r#"{{"result":{result},"jsonrpc":"2.0","id": 1}}"#),
    ] {
        assert_eq!(
            decode(quick),
            careful,
            "the quick and the careful decoder disagree"
        );
    }
}

/// The first line is a tool's output schema, and each further one the structured content of a call.
pub fn schemas(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines().map(str::parse::<Json>);
    let Some(Ok(schema)) = lines.next() else {
        return;
    };
    let mut settings = config(0);
    settings.validate_output = true;
    let mut client = connected(settings);
    let mut exchange = |id: usize, request, result: String| {
        outcome_of(
            &mut client,
            request,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).as_bytes(),
        )
    };
    let tools =
        format!(r#"{{"tools":[{{"name":"a","inputSchema":{{}},"outputSchema":{schema}}}]}}"#);
    let Ok(Response::Tools(listed)) =
        exchange(1, Request::list_all_tools(), tools).expect("the listing did not end")
    else {
        return;
    };
    if listed.tools.is_empty() {
        return;
    }
    for (id, content) in (2..).zip(lines.flatten().take(4)) {
        let result = format!(r#"{{"content":[],"structuredContent":{content}}}"#);
        assert!(
            exchange(id, Request::call_tool("a", ()), result).is_some(),
            "the call did not end"
        );
    }
}
