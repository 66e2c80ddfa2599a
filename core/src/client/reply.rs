//! Decodes a response as the type that its request expects: quickly, or else carefully.
//!
//! The two ways agree on whatever the quick one takes. A fuzz target holds them to that.

use super::config::Limits;
use super::link::{Cause, Failure};
use super::response::{Response, Shape};
use crate::error::{Error, Fate, RpcError};
use crate::json::decode::{Notes, Unreadable, generously};
use crate::json::{large, nests_deeper, repair};
use crate::model::ResultType;
use crate::prelude::*;
use crate::text::excerpt;
use crate::wire::{RequestId, read, scan};

/// More levels than a frame has above any value that is kept raw.
const TYPED_DEPTH: usize = 24;

/// A decoded result.
#[derive(Debug)]
pub(super) struct Reply {
    pub(super) response: Response,
    /// What was forgiven in it.
    pub(super) notes: Vec<String>,
    /// The size of its frame.
    pub(super) bytes: usize,
}

impl Reply {
    /// The usual case: `result`, which stands in `frame`, is well formed and is read in one pass.
    #[inline]
    pub(super) fn quickly(
        shape: Shape,
        frame: &str,
        result: &str,
        limits: &Limits,
    ) -> Option<Self> {
        let mut notes = Notes::quick(limits.depth.saturating_sub(TYPED_DEPTH), limits.entries);
        let response = shape.read(result, &mut notes).ok()?;
        let may_be_deep = notes.saw_deep_value || limits.depth <= TYPED_DEPTH;
        if notes.needs_care || (may_be_deep && nests_deeper(frame.as_bytes(), limits.depth)) {
            return None;
        }
        Some(Self {
            response,
            notes: notes.found,
            bytes: frame.len(),
        })
    }

    /// The same for a frame that is nearly all one text, image or blob, which then takes its buffer.
    /// Any other frame is given back.
    pub(super) fn in_place(
        frame: Vec<u8>,
        shape_of: impl Fn(RequestId) -> Option<Shape>,
        limits: &Limits,
    ) -> Result<(RequestId, Self), Vec<u8>> {
        let frame = String::from_utf8(frame).map_err(|error| error.into_bytes())?;
        let Some(contents) = large::dominant_string(&frame) else {
            return Err(frame.into());
        };
        // What stands in for it is longer than any other string can be.
        let start = contents.range.start;
        let end = contents.range.end;
        let stand_in = "x".repeat(frame.len() - (end - start));
        let rest = [&frame[..start], &stand_in, &frame[end..]].concat();
        let decoded = scan::plain_response(rest.trim_ascii()).and_then(|(request, result)| {
            let reply = Self::quickly(shape_of(request)?, &rest, result, limits)?;
            Some((request, reply))
        });
        let Some((request, mut reply)) = decoded else {
            return Err(frame.into());
        };
        let mut payloads = reply.response.payloads().into_iter();
        let Some(payload) = payloads.find(|payload| payload.len() == stand_in.len()) else {
            return Err(frame.into());
        };
        reply.bytes = frame.len();
        *payload = large::into_string(frame, contents);
        Ok((request, reply))
    }

    /// Any other response to `request`. `None` says that it is most likely a line of a log.
    pub(super) fn carefully(
        shape: Shape,
        request: RequestId,
        mut message: read::Response<'_>,
        limits: &Limits,
    ) -> Option<Result<Self, Failure>> {
        if let Err(error) = check_depth(message.text, limits) {
            return Some(Err(unusable(error)));
        }
        let (Ok(json) | Err(json)) = message.outcome;
        // The envelope was read without looking into this, which may be what needs mending.
        let mended = repair::mend(json);
        let json = mended.as_ref().map_or(json, |(json, _)| json);
        message.flaw = mended.as_ref().map(|(_, flaw)| *flaw).or(message.flaw);
        if message.outcome.is_err() {
            return match generously::<RpcError>(json, limits.entries) {
                Ok((error, _)) => Some(Err(Failure::new(
                    error.into(),
                    Fate::Answered,
                    Cause::Rejected,
                ))),
                Err(Unreadable::Malformed(_)) if !message.tagged => None,
                Err(Unreadable::Malformed(_)) => {
                    let why = format!(
                        "the server answered with a malformed error: {}",
                        excerpt(json)
                    );
                    Some(Err(unusable(Error::protocol(why))))
                }
                Err(why) => Some(Err(unusable(
                    Error::from(why).context("the error cannot be used"),
                ))),
            };
        }
        Some(match shape.salvage(json, limits.entries) {
            Ok((response, mut notes)) => {
                notes.extend(
                    message
                        .flaws(request)
                        .map(|flaw| format!("the response has {flaw}")),
                );
                Ok(Self {
                    response,
                    notes,
                    bytes: message.text.len(),
                })
            }
            Err(why) => Err(unusable(
                Error::from(why).context("the result cannot be used"),
            )),
        })
    }

    /// Whether it is a complete result, and no call for input or task.
    #[inline]
    pub(super) fn is_complete(&mut self) -> bool {
        let result_type = self.response.envelope().and_then(|(kind, _)| kind);
        matches!(result_type, None | Some(ResultType::Complete))
    }

    /// Notes what a complete result lacks of its revision, and drops the skills that are unsound.
    #[inline]
    pub(super) fn check_complete(&mut self, is_modern: bool) {
        if is_modern && matches!(self.response.envelope(), Some((None, _))) {
            self.notes
                .push("the result has no `resultType`; read as complete".into());
        }
        if is_modern && matches!(self.response.cache_hints(), Some((None, _) | (_, None))) {
            self.notes
                .push("the result lacks `ttlMs` or `cacheScope`; read as 0 and private".into());
        }
        #[cfg(feature = "skills")]
        if let Response::Skills(page) = &mut self.response {
            let mut skip = |error| self.notes.push(format!("{error}; skipped"));
            page.skills
                .retain(|skill| skill.files().map_err(&mut skip).is_ok());
        }
    }
}

pub(super) fn check_depth(message: &str, limits: &Limits) -> Result<(), Error> {
    match nests_deeper(message.as_bytes(), limits.depth) {
        true => Err(Error::limit(
            "a message from the server nests too deeply",
            "depth",
            limits.depth,
        )),
        false => Ok(()),
    }
}

/// A response has come, but says nothing of what became of its request.
pub(super) fn unusable(error: Error) -> Failure {
    Failure::new(error, Fate::Unknown, Cause::Unusable)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::model::Content;

    fn carefully(outcome: Result<&str, &str>, tagged: bool) -> Option<Result<Reply, Failure>> {
        let message = read::Response {
            text: "",
            id: Some("1"),
            outcome,
            tagged,
            flaw: None,
        };
        Reply::carefully(
            Shape::CallTool,
            RequestId(1),
            message,
            &Limits {
                entries: 2,
                ..Limits::default()
            },
        )
    }

    #[test]
    fn an_error_is_an_answer_and_what_cannot_be_used_is_none() {
        let failure = |outcome| {
            let Failure { error, fate, .. } = carefully(outcome, true).unwrap().unwrap_err();
            (error.kind(), fate)
        };
        assert_eq!(
            failure(Err(r#"{"code":1,"message":"half \ud83d"}"#)),
            (ErrorKind::Rpc, Fate::Answered)
        );
        assert_eq!(failure(Err("7")), (ErrorKind::Protocol, Fate::Unknown));
        assert_eq!(
            failure(Ok(r#"{"content":[0,0,0]}"#)),
            (ErrorKind::Limit, Fate::Unknown)
        );
        assert!(carefully(Err(r#""disk full""#), false).is_none());
    }

    #[test]
    fn a_text_before_the_type_of_another_block_is_kept_as_it_was_sent() {
        for members in [
            r#""text":"a","z":1"#,
            r#""text":"a","text":"b""#,
            r#""text":"\u0061""#,
        ] {
            let result = format!(r#"{{"content":[{{{members},"type":"new"}}]}}"#);
            let reply = Reply::quickly(Shape::CallTool, &result, &result, &Limits::default())
                .map(|reply| reply.response)
                .unwrap_or_else(|| Shape::CallTool.salvage(&result, 9).unwrap().0);
            let Response::CallTool(read) = reply else {
                panic!("{reply:?}")
            };
            let sent = format!(r#"{{"type":"new",{members}}}"#);
            assert_eq!(read.content, [Content::Unknown(sent.parse().unwrap())]);
        }
    }

    #[test]
    fn a_large_payload_takes_its_frame_and_any_other_large_string_does_not() {
        let large = r"line\n".repeat(1000);
        let results = [
            (
                Shape::CallTool,
                r#"{"content":[{"type":"text","text":"x"},{"text":"@","type":"text"}]}"#,
                true,
            ),
            (
                Shape::CallTool,
                r#"{"content":[{"data":"@","mimeType":"a/b","type":"image"}]}"#,
                true,
            ),
            (
                Shape::ReadResource,
                r#"{"contents":[{"uri":"a://b","blob":"@"}]}"#,
                true,
            ),
            (
                Shape::CallTool,
                r#"{"content":[{"type":"text","text":"x"}],"structuredContent":"@"}"#,
                false,
            ),
            (
                Shape::Raw,
                r#"{"content":[{"type":"text","text":"@"}]}"#,
                false,
            ),
        ];
        for (shape, result, is_taken) in results {
            let (result, limits) = (result.replace('@', &large), Limits::default());
            let frame = format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{result}}}\r");
            let usual = Reply::quickly(shape, &frame, &result, &limits)
                .unwrap()
                .response;
            let taken = Reply::in_place(frame.clone().into(), |_| Some(shape), &limits);
            let expected = if is_taken {
                Ok(usual)
            } else {
                Err(frame.into())
            };
            assert_eq!(taken.map(|(_, reply)| reply.response), expected);
        }
    }

    #[test]
    fn only_a_modern_result_must_say_that_it_is_complete() {
        for (result, is_modern, is_complete, notes) in [
            (r#"{"content":[]}"#, false, true, 0),
            (r#"{"content":[]}"#, true, true, 1),
            (r#"{"content":[],"resultType":"task"}"#, true, false, 0),
        ] {
            let mut reply =
                Reply::quickly(Shape::CallTool, result, result, &Limits::default()).unwrap();
            if is_complete {
                reply.check_complete(is_modern);
            }
            assert_eq!(
                (reply.is_complete(), reply.notes.len()),
                (is_complete, notes),
                "{result}"
            );
        }
    }
}
