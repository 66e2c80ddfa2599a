//! Quick looks at JSON text that do not parse it.

use super::id::RequestId;
use memchr::memmem;

/// The id and the text of the result, if a frame has these, `jsonrpc` and nothing else, in one of
/// the orders that serialisers write. That holds only if the text then proves to be one JSON value.
#[inline]
pub(crate) fn plain_response(frame: &str) -> Option<(RequestId, &str)> {
    if let Some(rest) = after(frame, r#"{"jsonrpc":"#) {
        let rest = after(rest, r#""2.0","#)?;
        return match after(rest, r#""id":"#) {
            Some(rest) => id_then(rest).and_then(|(id, rest)| Some((id, result_in(rest)?))),
            None => before_id(after(rest, r#""result":"#)?),
        };
    }
    if let Some(rest) = after(frame, r#"{"id":"#) {
        let (id, rest) = id_then(rest)?;
        return Some((
            id,
            result_in(after(after(rest, r#""jsonrpc":"#)?, r#""2.0","#)?)?,
        ));
    }
    let (id, rest) = before_id(after(frame, r#"{"result":"#)?)?;
    Some((id, rest.strip_suffix(r#","jsonrpc":"2.0""#)?))
}

/// What follows `start` and the space that some serialisers put after it.
#[inline(always)]
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    // Unlike `strip_prefix`, this compiles to a comparison with a constant.
    let (head, rest) = text.split_at_checked(start.len())?;
    let space = usize::from(rest.as_bytes().first() == Some(&b' '));
    (head == start).then(|| &rest[space..])
}

#[inline(always)]
fn result_in(rest: &str) -> Option<&str> {
    after(rest, r#""result":"#)?.strip_suffix('}')
}

/// The number that `text` begins with, and what follows its comma.
#[inline(always)]
fn id_then(text: &str) -> Option<(RequestId, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((RequestId(digits.parse().ok()?), after(rest, ",")?))
}

/// The id that ends `text` and its object, and what stands before that member.
fn before_id(text: &str) -> Option<(RequestId, &str)> {
    let front = text.strip_suffix('}')?;
    let before = front.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((
        RequestId(front[before.len()..].parse().ok()?),
        before
            .trim_end()
            .strip_suffix(r#""id":"#)?
            .trim_end()
            .strip_suffix(',')?,
    ))
}

/// The id at the very end of a frame, where the TypeScript SDK puts it.
pub(crate) fn trailing_id(frame: &str) -> Option<RequestId> {
    before_id(frame).map(|(id, _)| id)
}

/// The id of a response that is broken or cut short, if it can be told from its first bytes.
pub(crate) fn leading_id(frame: &[u8]) -> Option<RequestId> {
    let head = &frame[..frame.len().min(256)];
    let payload = memmem::find(head, br#""result""#)
        .into_iter()
        .chain(memmem::find(head, br#""error""#))
        .min()?;
    let members = str::from_utf8(head[..payload].strip_prefix(b"{")?).ok()?;
    if members.contains(['{', '[']) {
        return None;
    }
    let id = members
        .split(',')
        .find_map(|member| member.trim().strip_prefix(r#""id""#))?;
    RequestId::parse(id.trim_start().strip_prefix(':')?.trim())
}

/// Whether the first bytes of a frame show that it is not a response.
pub(crate) fn begins_with_method(head: &[u8]) -> bool {
    head.starts_with(br#"{"jsonrpc":"2.0","method""#) || head.starts_with(br#"{"method""#)
}
