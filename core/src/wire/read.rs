//! Finds the messages in a frame, however it is written.
//!
//! A frame should be one JSON-RPC message. It may also be a batch, several messages, a log line,
//! a log line that runs into a response, or something that is nearly JSON.

use super::envelope::Envelope;
use super::id::RequestId;
use super::scan;
use crate::json::repair;
use crate::model::method;
use crate::prelude::*;
use crate::text::{excerpt, reason};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// An answer repeats its request's id, and many answers may wait to be sent.
const MAX_ID_BYTES: usize = 1024;
/// One frame yields at most this many warnings about what is not a message.
const MAX_SKIPPED: usize = 16;
const UNTAGGED: &str = r#"no `"jsonrpc": "2.0"`"#;

/// Something that a frame holds.
#[derive(Debug)]
pub(crate) enum Found<'a> {
    Response(Response<'a>),
    /// A request of the server's, or a notification.
    Request(Request<'a>),
    /// Text that is not JSON, but looks like the response to this request.
    Garbled {
        id: RequestId,
        why: String,
        text: &'a str,
    },
    /// More messages than the limit allows. Those that are left are not read.
    TooDense,
    /// What is not a message.
    Noise(&'a str),
    /// A warning about a message that cannot be taken.
    Skipped(String),
}

/// A response, with its members still JSON.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Response<'a> {
    pub(crate) text: &'a str,
    pub(crate) id: Option<&'a str>,
    pub(crate) outcome: Result<&'a str, &'a str>,
    /// Whether it says `"jsonrpc": "2.0"`.
    pub(crate) tagged: bool,
    /// What had to be mended to read it.
    pub(crate) flaw: Option<&'static str>,
}

#[derive(Debug)]
pub(crate) struct Request<'a> {
    pub(crate) text: &'a str,
    /// JSON; none for a notification.
    pub(crate) id: Option<&'a str>,
    pub(crate) method: Cow<'a, str>,
    pub(crate) params: &'a str,
    pub(crate) flaw: Option<&'static str>,
}

impl Response<'_> {
    /// What is wrong with it as the response to `request`, apart from its outcome.
    pub(crate) fn flaws(&self, request: RequestId) -> impl Iterator<Item = &'static str> {
        let has_other_id = self.id.and_then(|id| id.parse().ok()) != Some(request.0);
        let flaws = [
            self.flaw,
            (!self.tagged).then_some(UNTAGGED),
            has_other_id.then_some("an id other than the one sent"),
        ];
        flaws.into_iter().flatten()
    }
}

/// Calls `found` with each thing in `frame`, in order.
pub(crate) fn read(frame: &[u8], max_messages: usize, found: &mut dyn FnMut(Found<'_>)) {
    let (text, flaw) = match str::from_utf8(frame) {
        Ok(text) => (Cow::Borrowed(text), None),
        Err(_) => (
            String::from_utf8_lossy(frame),
            Some("bytes that are not UTF-8; read as U+FFFD"),
        ),
    };
    if let Ok(envelope) = Envelope::parse(&text) {
        return found(classify(envelope, &text, flaw));
    }
    let mut skipped = 0;
    let mut found = |thing: Found<'_>| {
        let is_skipped = matches!(thing, Found::Noise(_) | Found::Skipped(_));
        skipped += usize::from(is_skipped);
        if skipped <= MAX_SKIPPED || !is_skipped {
            found(thing);
        }
    };
    if let Err(why) = read_carefully(&text, flaw, max_messages, &mut found) {
        found(match garbled_id(&text) {
            Some(id) => Found::Garbled {
                id,
                why,
                text: &text,
            },
            None => Found::Noise(&text),
        });
    }
}

/// Fails with why the rest of `text` cannot be read.
fn read_carefully(
    text: &str,
    flaw: Option<&'static str>,
    max_messages: usize,
    found: &mut dyn FnMut(Found<'_>),
) -> Result<(), String> {
    let start = start_of_json(text);
    let mended = repair::mend(&text[start..]);
    let (json, flaw) = mended
        .as_ref()
        .map_or((&text[start..], flaw), |(json, flaw)| (json, Some(flaw)));
    let mut count = 0;
    for value in serde_json::Deserializer::from_str(json).into_iter::<&RawValue>() {
        let value = value.map_err(|error| reason(&error))?.get();
        let flaw = match (start, count) {
            (1.., _) => Some("other output before it on its line"),
            (_, 1..) => Some("another message before it on its line"),
            _ => flaw,
        };
        // These take no memory, so a batch is counted before anything of it is kept.
        count +=
            serde_json::from_str::<Vec<IgnoredAny>>(value).map_or(1, |batch| batch.len().max(1));
        if count > max_messages {
            found(Found::TooDense);
            return Ok(());
        }
        let batch: Vec<&RawValue> = serde_json::from_str(value).unwrap_or_default();
        let mut all_are_messages = true;
        for text in batch
            .iter()
            .map(|message| message.get())
            .chain(batch.is_empty().then_some(value))
        {
            match text.starts_with('{').then(|| Envelope::parse(text)) {
                Some(Ok(envelope)) if start == 0 => found(classify(envelope, text, flaw)),
                // What stands behind other text may be the log of a request: it is never answered.
                Some(Ok(envelope)) if envelope.method.is_none() && envelope.own_id().is_some() => {
                    found(classify(envelope, text, flaw));
                }
                _ => all_are_messages = false,
            }
        }
        if !all_are_messages {
            return Err("no message".into());
        }
    }
    Ok(())
}

/// Output that no line feed has ended may stand before a response.
fn start_of_json(text: &str) -> usize {
    if text
        .strip_prefix('[')
        .unwrap_or(text)
        .trim_start()
        .starts_with('{')
    {
        return 0;
    }
    let starts = [r#"{"jsonrpc""#, r#"{"result""#, r#"{"id""#];
    starts
        .iter()
        .filter_map(|start| text.find(start))
        .min()
        .unwrap_or(0)
}

fn garbled_id(text: &str) -> Option<RequestId> {
    let is_response =
        || text.starts_with('{') && text.contains(r#""jsonrpc""#) && !text.contains(r#""method""#);
    scan::leading_id(text.as_bytes()).or_else(|| scan::trailing_id(text).filter(|_| is_response()))
}

fn classify<'a>(envelope: Envelope<'a>, text: &'a str, flaw: Option<&'static str>) -> Found<'a> {
    let [id, result, error] =
        [envelope.id, envelope.result, envelope.error].map(|raw| raw.map(RawValue::get));
    let tagged = envelope.tagged;
    let params = envelope.params();
    let respond = |outcome| {
        Found::Response(Response {
            text,
            id,
            outcome,
            tagged,
            flaw,
        })
    };
    let method = match (result, error, envelope.method) {
        // Serialisers that write every member have these for "no error", and null for "no result".
        (Some(result), Some("{}" | "false" | r#""""#), _) => return respond(Ok(result)),
        (_, Some(error), _) => return respond(Err(error)),
        (None | Some("null"), None, Some(method)) => method,
        (Some(result), None, _) => return respond(Ok(result)),
        (None, None, None) => return Found::Noise(text),
    };
    // Structured logs have a `method` too.
    let is_plausible = method == method::PING
        || (method.contains('/') && !method.contains(' ') && !method.starts_with('/'));
    if !tagged && !is_plausible {
        return Found::Noise(text);
    }
    if id.is_some_and(|id| {
        id.len() > MAX_ID_BYTES || (!id.starts_with('"') && id.parse::<i128>().is_err())
    }) {
        return Found::Skipped(format!(
            "skipped a request whose id is not an integer or short string: {}",
            excerpt(text)
        ));
    }
    Found::Request(Request {
        text,
        id,
        method,
        params,
        flaw: flaw.or((!tagged).then_some(UNTAGGED)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PING: &str = r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#;
    const RESULT: &str = r#"{"jsonrpc":"2.0","id":7,"result":{}}"#;

    fn kinds(frame: &str, max_messages: usize) -> Vec<&'static str> {
        let mut kinds = Vec::new();
        read(frame.as_bytes(), max_messages, &mut |found| {
            kinds.push(match found {
                Found::Response(response) if response.flaw.is_some() => "flawed response",
                Found::Response(_) => "response",
                Found::Request(_) => "request",
                Found::Garbled { .. } => "garbled",
                Found::TooDense => "too dense",
                Found::Noise(_) | Found::Skipped(_) => "skipped",
            });
        });
        kinds
    }

    #[test]
    fn every_message_of_a_frame_is_found_in_order() {
        assert_eq!(
            kinds(&format!("[{PING},7,{RESULT}]"), 9),
            ["request", "response", "skipped"]
        );
        assert_eq!(
            kinds(&format!("{PING} {RESULT}"), 9),
            ["request", "flawed response"]
        );
        assert_eq!(kinds(&RESULT[..RESULT.len() - 1], 9), ["garbled"]);
    }

    #[test]
    fn behind_other_output_only_a_response_counts() {
        assert_eq!(
            kinds(&format!("Loading...{RESULT}"), 9),
            ["flawed response"]
        );
        assert_eq!(kinds(&format!("got {PING}"), 9), ["skipped"]);
    }

    #[test]
    fn a_dense_batch_is_refused_whole_and_a_lesser_one_gives_few_warnings() {
        let batch = format!("[{}{RESULT}]", "{},".repeat(99));
        assert_eq!(kinds(&batch, 99), ["too dense"]);
        assert_eq!(
            kinds(&batch, 100),
            [&["skipped"; MAX_SKIPPED][..], &["response"]].concat()
        );
        assert_eq!(
            kinds(&PING.repeat(3), 2),
            ["request", "request", "too dense"]
        );
    }
}
