//! Writes the frame of a call's request, from text that is JSON already.

use super::link::{Route, Sender};
use super::request::Request;
use super::verb::{Signature, Verb, routed_by};
use super::version::Basis;
use crate::model::{Json, JsonObject, ProtocolVersion, key};
use crate::prelude::*;
use crate::wire::RequestId;
use crate::wire::write::{self, Frame};

/// The keys of `_meta` that only a raw request may override.
const OWN_KEYS: [&str; 4] = [
    key::PROTOCOL_VERSION,
    key::CLIENT_INFO,
    key::CLIENT_CAPABILITIES,
    key::PROGRESS_TOKEN,
];

/// What a call asks next.
pub(super) struct Params<'a> {
    pub(super) signature: Signature<'a>,
    pub(super) subject: &'a str,
    pub(super) request: &'a Request,
    /// It is about the call's task, and so has none of the request's own parameters.
    pub(super) is_about_task: bool,
    pub(super) cursor: Option<&'a str>,
    pub(super) input_responses: Option<&'a JsonObject>,
    pub(super) request_state: Option<&'a Json>,
}

/// What a request is written under: all in it that does not come from its call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) version: ProtocolVersion,
    pub(super) basis: Basis,
    /// The arguments that go beside the frame too, where any can.
    pub(super) mirrored: Option<Vec<(String, String)>>,
    /// The tool is to be run as a task of 2025-11-25.
    pub(super) as_task: bool,
    pub(super) allows_progress: bool,
    pub(super) cache_epoch: u64,
}

impl Params<'_> {
    /// `standing_meta` is the serialised `_meta` of every request.
    #[inline]
    pub(super) fn write(
        &self,
        buffer: Vec<u8>,
        id: RequestId,
        terms: &Terms,
        standing_meta: &[u8],
    ) -> Vec<u8> {
        let room = self.subject.len() + self.request.body.len() + standing_meta.len() + 48;
        let mut frame = Frame::request_in(buffer, id.0, self.signature.method, room);
        if let Some(key) = self.signature.subject_key {
            frame.key(key).string(self.subject);
        }
        if !self.is_about_task {
            self.write_own(&mut frame, terms);
        }
        if let Some(responses) = self.input_responses {
            frame.key("inputResponses").raw(&write::json(responses));
        }
        if let Some(state) = self.request_state {
            frame.key("requestState").raw(&write::json(state));
        }
        let wants_progress = self.request.progress && terms.allows_progress && !self.is_about_task;
        self.write_meta(&mut frame, standing_meta, wants_progress.then_some(id));
        frame.finish()
    }

    /// What an HTTP request says of it outside its body.
    pub(super) fn route(
        &self,
        id: RequestId,
        sender: Sender,
        terms: &Terms,
        repeatable: bool,
    ) -> Box<Route> {
        let method = self.signature.method;
        let options = self.request.options.as_ref();
        let is_named =
            routed_by(method).is_some() || options.is_some_and(|options| options.is_named);
        Box::new(Route {
            id,
            sender,
            method: method.into(),
            version: Some(terms.version),
            name: is_named.then(|| self.subject.into()),
            headers: self.request.headers().into(),
            params: terms.mirrored.clone().unwrap_or_default(),
            repeatable,
        })
    }

    #[inline]
    fn write_own(&self, frame: &mut Frame, terms: &Terms) {
        let request = self.request;
        match request.verb.has_arguments() {
            true => frame.raw(br#","arguments":"#).raw(&request.body),
            false => frame.members(&request.body),
        };
        if let Some(options) = &request.options
            && !options.extra.is_empty()
        {
            frame.members(&write::json(&options.extra));
        }
        if let Some(cursor) = self.cursor {
            frame.key("cursor").string(cursor);
        }
        if let Some(filled) = request
            .options
            .as_ref()
            .and_then(|options| options.filled.as_ref())
            && request.verb == Verb::Complete
            && terms.version >= ProtocolVersion::V2025_06_18
        {
            frame
                .key("context")
                .raw(br#"{"arguments":"#)
                .raw(filled)
                .raw(b"}");
        }
        if terms.as_task {
            frame.key("task").raw(b"{}");
        }
    }

    /// The JSON-RPC id serves as progress `token`.
    #[inline]
    fn write_meta(&self, frame: &mut Frame, standing: &[u8], mut token: Option<RequestId>) {
        let options = self.request.options.as_deref();
        let own = options.filter(|options| {
            !options.meta.is_empty() || (options.capabilities.is_some() && standing != b"{}")
        });
        if own.is_none() && token.is_none() && standing == b"{}" {
            return;
        }
        frame.comma().raw(br#""_meta":{"#);
        if let Some(own) = own {
            let mut meta = JsonObject::from_serialised(standing).unwrap_or_default();
            for (key, value) in own
                .meta
                .iter()
                .filter(|(key, _)| self.request.verb.is_raw() || !OWN_KEYS.contains(key))
            {
                meta.insert(key, value.clone());
            }
            if let (Some(capabilities), Some(_)) =
                (&own.capabilities, meta.get(key::CLIENT_CAPABILITIES))
            {
                meta.insert(key::CLIENT_CAPABILITIES, capabilities.clone());
            }
            token = token.filter(|_| meta.get(key::PROGRESS_TOKEN).is_none());
            frame.members(&write::json(&meta));
        } else {
            frame.members(standing);
        }
        if let Some(token) = token {
            frame.comma().raw(br#""progressToken":"#).number(token.0);
        }
        frame.raw(b"}");
    }
}

#[cfg(test)]
impl Terms {
    pub(super) fn of(version: ProtocolVersion) -> Self {
        Self {
            version,
            basis: Basis::Agreed,
            mirrored: None,
            as_task: false,
            allows_progress: true,
            cache_epoch: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProtocolVersion::{V2025_03_26, V2025_06_18};
    use crate::model::Reference;
    use serde_json::{Value, json};

    fn written(request: &Request, terms: &Terms) -> Value {
        let params = Params {
            signature: request.signature(),
            subject: &request.subject,
            request,
            is_about_task: false,
            cursor: None,
            input_responses: None,
            request_state: None,
        };
        serde_json::from_slice::<Value>(&params.write(Vec::new(), RequestId(7), terms, b"{}"))
            .unwrap()["params"]
            .take()
    }

    #[test]
    fn without_progress_a_legacy_call_has_no_meta_at_all() {
        let (call, terms) = (Request::call_tool("a", ()), Terms::of(V2025_06_18));
        assert_eq!(written(&call, &terms)["_meta"], json!({"progressToken": 7}));
        assert_eq!(
            written(
                &call,
                &Terms {
                    allows_progress: false,
                    ..terms
                }
            ),
            json!({"name": "a", "arguments": {}})
        );
    }

    #[test]
    fn extra_parameters_add_up_and_never_stand_for_the_verbs_own() {
        let terms = Terms::of(V2025_06_18);
        let others = json!({"name": "b", "arguments": {"c": 1}, "_meta": {}, "task": {}, "d": 2});
        let call = Request::call_tool("a", ()).extra(json!({"locale": "nb"}));
        assert_eq!(
            written(&call.extra(&others), &terms),
            json!({"name": "a", "arguments": {}, "locale": "nb", "d": 2, "_meta": {"progressToken": 7}})
        );
        let raw = Request::raw("e", json!({"name": "a"})).extra(&others);
        assert_eq!(
            written(&raw, &terms),
            json!({"name": "a", "arguments": {"c": 1}, "d": 2})
        );
    }

    #[test]
    fn a_completion_has_its_context_only_where_the_revision_has_one() {
        let request = Request::complete(Reference::prompt("a"), "b", "").filled(json!({"c": "d"}));
        let has_context = |version| {
            written(&request, &Terms::of(version))
                .get("context")
                .is_some()
        };
        assert_eq!([V2025_03_26, V2025_06_18].map(has_context), [false, true]);
    }
}
