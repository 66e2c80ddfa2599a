//! What middleware, and the client itself, can read of a request.

use super::Request;
use crate::client::verb::Verb;
use crate::model::{Json, JsonObject};
use crate::prelude::*;
use crate::secrets::{self, Secrets};
use serde_json::json;

impl Request {
    /// Its JSON-RPC method, such as `tools/call`.
    pub fn method(&self) -> &str {
        self.signature().method
    }

    /// The tool or prompt that it names, or the URI, task id or log level, if it has one.
    pub fn subject(&self) -> Option<&str> {
        Some(&*self.subject).filter(|subject| !subject.is_empty())
    }

    /// Its parameters, with the `_meta` that was added by [`meta`](Self::meta).
    pub fn params(&self) -> Json {
        let body = JsonObject::from_serialised(&self.body).unwrap_or_default();
        let mut params = JsonObject::new();
        if let Some(key) = self.signature().subject_key {
            params.insert(key, Json::of(&&*self.subject));
        }
        match self.verb.has_arguments() {
            true => params.insert("arguments", Json::of(&body)),
            false => params.merge(body),
        }
        if let Some(cursor) = self.first_cursor() {
            params.insert("cursor", Json::of(&cursor));
        }
        if let Some(options) = &self.options {
            params.merge(options.extra.clone());
            if let Some(filled) = options
                .filled
                .as_ref()
                .filter(|_| self.verb == Verb::Complete)
            {
                let filled = JsonObject::from_serialised(filled).unwrap_or_default();
                params.insert("context", json!({"arguments": filled}));
            }
            if !options.meta.is_empty() {
                params.insert("_meta", Json::of(&options.meta));
            }
        }
        Json::of(&params)
    }

    /// Whether it may be sent twice: it only reads, or it was made [`repeatable`](Self::repeatable).
    pub fn is_repeatable(&self) -> bool {
        self.repeatable
    }

    /// Whether it is a [`stream`](Self::stream); for the `sansmcp` crate.
    #[doc(hidden)]
    #[inline]
    pub fn is_stream(&self) -> bool {
        self.verb == Verb::Stream
    }

    /// Whether [`meta`](Self::meta) has added this key; for the `sansmcp` crate.
    #[doc(hidden)]
    pub fn has_meta(&self, key: &str) -> bool {
        self.options
            .as_ref()
            .is_some_and(|options| options.meta.get(key).is_some())
    }

    /// The headers of this call.
    pub(in crate::client) fn headers(&self) -> &[(String, String)] {
        self.options
            .as_ref()
            .map_or(&[], |options| &options.headers)
    }

    /// What no error or warning of this call may quote.
    #[cold]
    pub(in crate::client) fn unquotable(&self) -> Secrets {
        Secrets::from_iter(secrets::unquotable(self.headers()))
    }
}
