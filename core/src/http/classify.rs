//! What a response with a status other than success means: a pure function, with no state.
//!
//! A tool can raise any error, and servers pass its code and words on under whatever status they
//! see fit. What a tool cannot do is leave the request's id out, or set a header. So only those
//! prove that a request was refused before it ran.

use super::body::events_in;
use crate::client::link::Cause;
use crate::error::{Fate, RpcError};
use crate::json::decode::{MAX_ENTRIES, generously};
use crate::json::repair;
use crate::prelude::*;
use crate::wire::RequestId;
use crate::wire::envelope::Envelope;
use core::time::Duration;
use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER, WWW_AUTHENTICATE};
use serde_json::value::RawValue;

/// What was sent.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// The id of the JSON-RPC request, if it was one.
    pub(super) request: Option<RequestId>,
    pub(super) in_session: bool,
    pub(super) repeatable: bool,
}

/// What came back.
#[derive(Clone, Copy)]
pub(super) struct Received<'a> {
    pub(super) head: &'a http::Response<()>,
    pub(super) body: &'a str,
    /// The body broke off, or was too long or too slow.
    pub(super) is_partial: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// Whatever the status says, this frame is the request's result.
    Result(String),
    Refusal(Refusal),
}

#[derive(Debug, PartialEq)]
pub(super) struct Refusal {
    pub(super) reason: Reason,
    pub(super) fate: Fate,
    pub(super) rpc: Option<RpcError>,
    pub(super) retry_after: Option<Duration>,
    /// An HTTP+SSE server refuses a POST so (2025-11-25, Transports, "Backwards Compatibility").
    pub(super) suggests_sse: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Reason {
    Redirect,
    /// It needs a token, or another one.
    Denied,
    SessionLost,
    /// It reads as if the session were lost, but may be a tool's own error.
    SessionInDoubt,
    Other(Cause),
}

pub(super) fn classify(sent: Sent, received: Received<'_>) -> Verdict {
    let status = received.head.status().as_u16();
    let headers = received.head.headers();
    let (author, rpc) = match read_body(received, sent.request) {
        Content::Result(frame) => return Verdict::Result(frame),
        Content::Error(author, rpc) => (author, rpc),
    };
    let words = rpc.as_ref().map_or(received.body, |rpc| &rpc.message);
    // An access proxy redirects to its login page, and tells programs how to sign in instead.
    let is_login_redirect = matches!(status, 302 | 303) && names_resource_metadata(headers);
    let fate = match (author, status) {
        _ if is_login_redirect => Fate::Refused,
        // RFC 9110, 15.4.8 and 15.4.9: only these two promise that the request was not acted on.
        (_, 307 | 308) => Fate::Refused,
        (_, 401 | 403) if headers.contains_key(WWW_AUTHENTICATE) => Fate::Refused,
        (Author::Handler, _) => Fate::Answered,
        // The others, such as 408 and 499, are also sent for a request that is given up half-way.
        (Author::Transport, 400..=407 | 410..=422 | 426..=431 | 451) => Fate::Refused,
        _ => Fate::Unknown,
    };
    let session = session_state(status, author, rpc.as_ref(), words).filter(|_| sent.in_session);
    let retry_after = retry_after(headers);
    let (reason, fate) = match (status, session) {
        _ if is_login_redirect => (Reason::Denied, fate),
        (301..=303 | 307 | 308, _) => (Reason::Redirect, fate),
        (401, _) => (Reason::Denied, fate),
        (403, _) if fate != Fate::Answered => (Reason::Denied, fate),
        (_, Some(Session::Gone)) => (Reason::SessionLost, fate),
        (_, Some(Session::SaidToBeGone)) if sent.repeatable => {
            (Reason::SessionLost, fate.max(Fate::Answered))
        }
        (_, Some(Session::SaidToBeGone)) => (Reason::SessionInDoubt, fate.max(Fate::Answered)),
        // A gateway's limit or outage says nothing about the era, and is worth waiting out.
        (408 | 429 | 502..=504, _) => (Reason::Other(Cause::Busy(retry_after)), fate),
        // The server may not have noticed yet that the stream before this one has ended.
        (409, _) if sent.request.is_none() => (Reason::Other(Cause::Busy(retry_after)), fate),
        (400 | 406 | 412 | 415 | 422 | 426, _) => (Reason::Other(Cause::Rejected), fate),
        _ if rpc.is_some() => (Reason::Other(Cause::Rejected), fate),
        _ => (Reason::Other(Cause::NotServed), fate),
    };
    Verdict::Refusal(Refusal {
        reason,
        fate,
        rpc,
        retry_after,
        suggests_sse: matches!(status, 400 | 404 | 405) && fate == Fate::Refused,
    })
}

/// RFC 9728, 5.1.
fn names_resource_metadata(headers: &HeaderMap) -> bool {
    headers.get_all(WWW_AUTHENTICATE).iter().any(|challenge| {
        let challenge = String::from_utf8_lossy(challenge.as_bytes());
        challenge.to_ascii_lowercase().contains("resource_metadata")
    })
}

/// Who wrote a body, as far as that can be told.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    /// It does not name the request, so it comes from before the request was handed on.
    Transport,
    /// It names the request, so it may come from the tool.
    Handler,
    /// It cannot be read to its end.
    Unknown,
}

enum Content {
    Result(String),
    Error(Author, Option<RpcError>),
}

fn read_body(received: Received<'_>, request: Option<RequestId>) -> Content {
    let text = received.body.trim_start_matches('\u{feff}').trim_start();
    let frames = match text.as_bytes().first() {
        Some(b'{' | b'[') => vec![text.into()],
        _ => events_in(text.as_bytes()),
    };
    let mut author = if received.is_partial {
        Author::Unknown
    } else {
        Author::Transport
    };
    let mut found = None;
    for frame in frames {
        let mended = repair::mend(&frame);
        let json = mended.as_ref().map_or(&*frame, |(json, _)| json);
        let json = serde_json::from_str::<[&RawValue; 1]>(json).map_or(json, |[only]| only.get());
        let Ok(message) = Envelope::parse(json) else {
            if json.contains(r#""jsonrpc""#) {
                author = Author::Unknown;
            }
            continue;
        };
        let is_ours = request.is_some() && message.own_id() == request && message.method.is_none();
        let rpc = message
            .error
            .and_then(|error| generously::<RpcError>(error.get(), MAX_ENTRIES).ok());
        // Gateways have errors with a `code` and a `message` too.
        let rpc = rpc
            .map(|(rpc, _)| rpc)
            .filter(|rpc| message.tagged || rpc.code < 0);
        match is_ours {
            true if message.error.is_none() && message.result.is_some() => {
                return Content::Result(frame);
            }
            true => return Content::Error(Author::Handler, rpc),
            false => found = found.or(rpc),
        }
    }
    Content::Error(author, found)
}

enum Session {
    Gone,
    SaidToBeGone,
}

/// 2025-11-25, Transports, "Session Management": a session that is gone gets 404. Many servers
/// say it in words, with 400, and some repeat the request's id.
fn session_state(
    status: u16,
    author: Author,
    rpc: Option<&RpcError>,
    words: &str,
) -> Option<Session> {
    let has_transport_code =
        rpc.is_some_and(|rpc| matches!(rpc.code, -32001 | -32000 | RpcError::INVALID_REQUEST));
    let words = words.to_ascii_lowercase();
    match (status, author) {
        (404, Author::Transport) => Some(Session::Gone),
        (404, Author::Unknown) => Some(Session::SaidToBeGone),
        (400 | 404, _) if !denies_session(&words) => None,
        (400, Author::Transport) if !names_another_session(&words) => Some(Session::Gone),
        (400 | 404, Author::Handler) if !has_transport_code => None,
        (400 | 404, _) => Some(Session::SaidToBeGone),
        _ => None,
    }
}

fn denies_session(words: &str) -> bool {
    const DENIALS: [&str; 8] = [
        "valid",
        "unknown",
        "not found",
        "expired",
        "terminated",
        "no such",
        "not exist",
        "no session",
    ];
    (words.contains("session") && DENIALS.iter().any(|denial| words.contains(denial)))
        || words.contains("server not initialized")
}

/// Whether a word such as "browser" says that the session is not the protocol's.
fn names_another_session(words: &str) -> bool {
    const NEUTRAL: &str = "a an the this that your no such or for with in of valid invalid unknown expired \
        terminated missing active existing bad given provided found find request error mcp http sse";
    let before = words
        .split("session")
        .next()
        .and_then(|before| before.strip_suffix(' '));
    let word = before.and_then(|before| before.rsplit(|c: char| !c.is_ascii_alphabetic()).next());
    word.is_some_and(|word| !word.is_empty() && !NEUTRAL.split(' ').any(|neutral| neutral == word))
}

/// RFC 9110, 10.2.3. A date is measured against the server's own `Date`, so that no clock is needed.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(
            date(RETRY_AFTER)?
                .duration_since(date(DATE)?)
                .unwrap_or_default(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const TOOL_CALL: Sent = Sent {
        request: Some(RequestId(7)),
        in_session: true,
        repeatable: false,
    };

    fn error(id: Value, code: i64, message: &str) -> String {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
    }

    fn judge(
        sent: Sent,
        head: http::response::Builder,
        body: &str,
        is_partial: bool,
    ) -> (Reason, Fate) {
        let head = &head.body(()).unwrap();
        match classify(
            sent,
            Received {
                head,
                body,
                is_partial,
            },
        ) {
            Verdict::Refusal(refusal) => (refusal.reason, refusal.fate),
            Verdict::Result(frame) => panic!("{frame} is taken for a result"),
        }
    }

    fn status(status: u16) -> http::response::Builder {
        http::Response::builder().status(status)
    }

    #[test]
    fn a_session_is_lost_when_the_transport_says_so() {
        let cases = [
            (404, String::new()),
            (
                404,
                error(json!("server-error"), -32600, "Session not found"),
            ),
            (
                400,
                error(
                    json!(null),
                    -32000,
                    "Bad Request: No valid session ID provided",
                ),
            ),
            (
                400,
                error(json!(null), -32000, "Bad Request: Server not initialized"),
            ),
            (400, "Invalid or missing session ID".into()),
            (400, r#"{"error": "Session not found"}"#.into()),
        ];
        for (code, body) in cases {
            let verdict = judge(TOOL_CALL, status(code), &body, false);
            assert_eq!(verdict, (Reason::SessionLost, Fate::Refused), "{body}");
        }
    }

    #[test]
    fn what_a_tool_could_have_written_proves_nothing() {
        let own = error(json!(7), -32001, "Session not found");
        let bodies = [
            own.clone(),
            error(
                json!("7"),
                -32000,
                "Bad Request: No valid session ID provided",
            ),
            format!("[{own}]"),
            format!(
                "data: {}\n\ndata: {own}\n\n",
                error(json!(null), -32000, "no")
            ),
            own.replace("}", r#","data":NaN}"#),
            own.replace("}}", "}"),
            own[..own.len() - 3].into(),
            r#"{"jsonrpc":"2.0","id":7,"error":"session expired"}"#.into(),
        ];
        for (body, code) in bodies
            .iter()
            .flat_map(|body| [400, 401, 403, 404].map(|code| (body, code)))
        {
            let (reason, fate) = judge(TOOL_CALL, status(code), body, false);
            assert!(
                fate.may_have_run() && reason != Reason::SessionLost,
                "{code} {body}"
            );
        }
        let unaddressed = error(json!(null), -32000, "browser session not found");
        assert!(
            judge(TOOL_CALL, status(400), &unaddressed, false)
                .1
                .may_have_run()
        );
        assert_eq!(
            judge(TOOL_CALL, status(404), "", true),
            (Reason::SessionInDoubt, Fate::Unknown)
        );
    }

    #[test]
    fn such_words_are_believed_of_a_read() {
        let read = Sent {
            repeatable: true,
            ..TOOL_CALL
        };
        let body = error(json!(7), -32000, "No valid session ID provided");
        assert_eq!(
            judge(read, status(400), &body, false).0,
            Reason::SessionLost
        );
    }

    #[test]
    fn a_challenge_proves_a_denial_whatever_the_body() {
        let head = status(401).header("www-authenticate", "Bearer");
        let verdict = judge(TOOL_CALL, head, &error(json!(7), -32001, "no"), false);
        assert_eq!(verdict, (Reason::Denied, Fate::Refused));
    }

    #[test]
    fn only_some_statuses_say_that_nothing_ran() {
        let ran = |code| judge(TOOL_CALL, status(code), "", false).1.may_have_run();
        assert!([302, 408, 409, 499, 500, 502, 503].into_iter().all(ran));
        assert!(![307, 308, 400, 401, 405, 413, 429].into_iter().any(ran));
    }

    #[test]
    fn a_result_is_one_under_any_status() {
        let (head, body) = (
            &status(500).body(()).unwrap(),
            r#"{"jsonrpc":"2.0","id":7,"result":{}}"#,
        );
        let verdict = classify(
            TOOL_CALL,
            Received {
                head,
                body,
                is_partial: false,
            },
        );
        assert_eq!(verdict, Verdict::Result(body.into()));
    }
}
