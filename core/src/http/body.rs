//! Reads one response's body: whole, or as a stream of events. Its limit counts decoded bytes.

use super::coding::Coding;
use crate::error::Error;
use crate::prelude::*;
use alloc::sync::Arc;
use bytes::{Buf, Bytes};
use core::num::NonZeroUsize;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use sse_core::{SseDecoder, SseEvent};

pub(super) struct Body {
    coding: Option<Box<Coding>>,
    /// What the coding has given and the framing has yet to take, and why nothing more follows.
    decoded: Bytes,
    fault: Option<Error>,
    framing: Framing,
    limit: usize,
}

enum Framing {
    Whole(Vec<u8>),
    /// It is declared as a stream, but some servers declare that whatever they send.
    Undecided(Option<Arc<str>>),
    Events(Box<SseDecoder>),
}

/// Something that a body holds, other than more of a whole.
#[derive(Debug)]
pub(super) enum Item {
    Event(SseEvent),
    /// The body, or one event of it, has passed the limit.
    TooLarge,
    Undecodable(Error),
}

/// What is left when a body has ended.
pub(super) enum Rest {
    Whole(Vec<u8>),
    Stream {
        last_event: Option<Arc<str>>,
        /// The data of an event that no blank line has ended.
        unfinished: Option<String>,
    },
}

pub(super) fn declares_events(headers: &HeaderMap) -> bool {
    const EVENTS: &[u8] = b"text/event-stream";
    let kind = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.as_bytes().get(..EVENTS.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENTS))
}

/// The data of the events in a body that was not declared, or not read, as a stream of them.
pub(super) fn events_in(mut body: &[u8]) -> Vec<String> {
    let mut decoder = decoder(usize::MAX, None);
    let mut end: &[u8] = b"\n\n";
    let events = core::iter::from_fn(|| decoder.next(&mut body).or_else(|| decoder.next(&mut end)));
    events.filter_map(|event| data(event.ok()?)).collect()
}

fn decoder(limit: usize, last_event: Option<Arc<str>>) -> Box<SseDecoder> {
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN));
    decoder.reconnect_with_id(last_event);
    Box::new(decoder)
}

fn data(event: SseEvent) -> Option<String> {
    match event {
        SseEvent::Message(message) => Some(message.data),
        SseEvent::Retry(_) => None,
    }
}

impl Body {
    pub(super) fn whole(headers: &HeaderMap, limit: usize) -> Self {
        Self {
            coding: Coding::of(headers),
            decoded: Bytes::new(),
            fault: None,
            framing: Framing::Whole(Vec::new()),
            limit,
        }
    }

    /// `last_event` is the id that the stream goes on from.
    pub(super) fn stream(headers: &HeaderMap, limit: usize, last_event: Option<Arc<str>>) -> Self {
        Self {
            framing: Framing::Undecided(last_event),
            ..Self::whole(headers, limit)
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    /// Reads `input` up to the next item, or to its end.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Item> {
        let Some(coding) = &mut self.coding else {
            return self.framing.next(input, self.limit);
        };
        loop {
            let item = self.framing.next(&mut self.decoded, self.limit);
            let item = item.or_else(|| self.fault.take().map(Item::Undecodable));
            if item.is_some() || input.is_empty() {
                return item;
            }
            let mut decoded = Vec::new();
            self.fault = coding.decode(input, &mut decoded).err();
            self.decoded = decoded.into();
        }
    }

    /// Says that all of it has come. Returns whether [`next`](Self::next) may have more now.
    pub(super) fn end_input(&mut self) -> bool {
        if let Some(coding) = &mut self.coding {
            let mut decoded = Vec::new();
            self.fault = coding.finish(&mut decoded).err();
            self.decoded = decoded.into();
        }
        self.coding.is_some()
    }

    pub(super) fn into_rest(self) -> Rest {
        match self.framing {
            Framing::Whole(body) => Rest::Whole(body),
            Framing::Undecided(last_event) => Rest::Stream {
                last_event,
                unfinished: None,
            },
            Framing::Events(mut decoder) => Rest::Stream {
                last_event: decoder.last_event_id().cloned(),
                unfinished: decoder
                    .next(&mut &b"\n\n"[..])
                    .and_then(|event| data(event.ok()?)),
            },
        }
    }
}

impl Framing {
    fn next(&mut self, input: &mut impl Buf, limit: usize) -> Option<Item> {
        let first = *input.chunk().first()?;
        if let Self::Undecided(last_event) = self {
            *self = match first {
                b'{' => Self::Whole(Vec::new()),
                _ => Self::Events(decoder(limit, last_event.take())),
            };
        }
        match self {
            Self::Whole(body) => {
                let bytes = input.chunk();
                let room = limit - body.len();
                let is_too_large = bytes.len() > room;
                body.extend_from_slice(&bytes[..bytes.len().min(room)]);
                input.advance(input.remaining());
                is_too_large.then_some(Item::TooLarge)
            }
            Self::Events(decoder) => Some(decoder.next(input)?.map_or(Item::TooLarge, Item::Event)),
            Self::Undecided(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::write::GzEncoder;
    use std::io::Write;

    fn gzipped() -> HeaderMap {
        HeaderMap::from_iter([(http::header::CONTENT_ENCODING, "gzip".parse().unwrap())])
    }

    /// What a server that flushes after `text` has sent of it.
    fn flushed(encoder: &mut GzEncoder<Vec<u8>>, text: &str) -> Vec<u8> {
        encoder
            .write_all(text.as_bytes())
            .and_then(|()| encoder.flush())
            .unwrap();
        core::mem::take(encoder.get_mut())
    }

    #[test]
    fn each_event_of_a_compressed_stream_is_given_as_soon_as_it_has_come() {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        let mut body = Body::stream(&gzipped(), 100, None);
        for text in ["one", "two"] {
            let mut input = &flushed(&mut encoder, &format!("data: {text}\n\n"))[..];
            let Some(Item::Event(event)) = body.next(&mut input) else {
                panic!("no event")
            };
            assert_eq!(data(event).as_deref(), Some(text));
            assert!(body.next(&mut input).is_none());
        }
    }

    #[test]
    fn the_limit_counts_decoded_bytes() {
        for mut body in [
            Body::whole(&gzipped(), 1000),
            Body::stream(&gzipped(), 1000, None),
        ] {
            let mut encoder = GzEncoder::new(Vec::new(), Default::default());
            let input = flushed(&mut encoder, &format!("data: {}", "x".repeat(1001)));
            assert!(
                input.len() < 100 && matches!(body.next(&mut &input[..]), Some(Item::TooLarge))
            );
        }
    }

    #[test]
    fn json_that_is_declared_as_a_stream_is_read_whole() {
        let mut body = Body::stream(&HeaderMap::new(), 100, None);
        assert!(body.next(&mut &b"{}\n\n"[..]).is_none());
        assert!(matches!(body.into_rest(), Rest::Whole(bytes) if bytes == b"{}\n\n"));
    }
}
