//! One HTTP exchange with a simulated server, as the client's side sees it.

use crate::prelude::*;
use crate::simulation::engine::PeerId;
use alloc::collections::VecDeque;
use serde_json::Value;

/// Names one exchange.
pub type Exchange = u64;

/// What the client's HTTP is given next.
#[derive(Debug)]
pub enum Part {
    /// The status and the headers.
    Head(http::Response<()>),
    /// A piece of the body.
    Body(Vec<u8>),
    /// The response is whole.
    Complete,
    /// No connection could be made.
    Unsent,
    /// The connection broke.
    Broken,
}

#[derive(Default)]
pub(super) struct Open {
    /// Whose messages it carries, and for which request. Null stands for those that belong to none.
    pub(super) route: Option<(PeerId, Value)>,
    pub(super) replica: Option<usize>,
    /// For its head.
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) has_head: bool,
    pub(super) has_ended: bool,
    /// Each with the run whose result it completes.
    pub(super) parts: VecDeque<(Part, Option<usize>)>,
}

impl Open {
    pub(super) fn head(&mut self, status: u16, content_type: &str) {
        let head = http::Response::builder()
            .status(status)
            .header("content-type", content_type);
        let head = self
            .headers
            .iter()
            .fold(head, |head, (name, value)| head.header(*name, value));
        self.has_head = true;
        self.parts
            .push_back((Part::Head(head.body(()).unwrap_or_default()), None));
    }

    /// Begins an event stream, unless that has been done.
    pub(super) fn open_events(&mut self) {
        if !self.has_head {
            self.head(200, "text/event-stream");
        }
    }

    pub(super) fn body(&mut self, bytes: impl Into<Vec<u8>>, run: Option<usize>) {
        self.parts.push_back((Part::Body(bytes.into()), run));
    }

    pub(super) fn end(&mut self, end: Part, run: Option<usize>) {
        if !core::mem::replace(&mut self.has_ended, true) {
            self.route = None;
            self.parts.push_back((end, run));
        }
    }

    pub(super) fn whole(&mut self, status: u16, body: impl Into<Vec<u8>>, run: Option<usize>) {
        self.head(status, "application/json");
        self.body(body, None);
        self.end(Part::Complete, run);
    }
}
