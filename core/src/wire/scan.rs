//! Quick looks at JSON text that do not parse it.

use memchr::memmem;

/// The number that a JSON-RPC id stands for, if it could be one of ours. `"7"` and `7.0` are 7.
#[inline]
pub(crate) fn own_id(id: &str) -> Option<u64> {
    id.parse()
        .ok()
        .or_else(|| id.trim_matches('"').trim_end_matches(".0").parse().ok())
}

/// The id and the text of the result, if a frame has these, `jsonrpc` and nothing else, in one of
/// the orders that serialisers write. That holds only if the text then proves to be one JSON value.
#[inline]
pub(crate) fn plain_response(frame: &str) -> Option<(u64, &str)> {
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
    text.strip_prefix(start)
        .map(|rest| rest.strip_prefix(' ').unwrap_or(rest))
}

#[inline(always)]
fn result_in(rest: &str) -> Option<&str> {
    after(rest, r#""result":"#)?.strip_suffix('}')
}

/// The number that `text` begins with, and what follows its comma.
#[inline(always)]
fn id_then(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, after(rest, ",")?))
}

/// The id that ends `text` and its object, and what stands before that member.
fn before_id(text: &str) -> Option<(u64, &str)> {
    let front = text.strip_suffix('}')?;
    let before = front.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((
        front[before.len()..].parse().ok()?,
        before
            .trim_end()
            .strip_suffix(r#""id":"#)?
            .trim_end()
            .strip_suffix(',')?,
    ))
}

/// The id at the very end of a frame, where the TypeScript SDK puts it.
pub(crate) fn trailing_id(frame: &str) -> Option<u64> {
    before_id(frame).map(|(id, _)| id)
}

/// The id of a response that is broken or cut short, if it can be told from its first bytes.
pub(crate) fn leading_id(frame: &[u8]) -> Option<u64> {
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
    own_id(id.trim_start().strip_prefix(':')?.trim())
}
