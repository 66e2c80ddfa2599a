//! The options of a request.

use super::{CachePolicy, Request, members, strings};
use crate::client::subject::Subject;
use crate::client::verb::{Verb, routed_by};
use crate::error::Error;
use crate::json::member;
use crate::prelude::*;
use crate::text::excerpt;
use crate::wire::write;
use core::time::Duration;
use serde::Serialize;

impl Request {
    /// Sets how long this call may go without progress. It overrides [`Limits::call_timeout`](crate::Limits).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options_mut().timeout = Some(timeout);
        self
    }

    /// Sets how long this call may take in total. It overrides [`Limits::total_timeout`](crate::Limits).
    pub fn total_timeout(mut self, timeout: Duration) -> Self {
        self.options_mut().total_timeout = Some(timeout);
        self
    }

    /// Starts a listing at this page.
    pub fn cursor(mut self, cursor: impl Into<String>) -> Self {
        self.options_mut().cursor = Some(cursor.into());
        self
    }

    /// For a completion, sets the arguments that are already filled in.
    pub fn filled(mut self, arguments: impl Serialize) -> Self {
        match strings(&arguments) {
            Ok(arguments) => self.options_mut().filled = Some(arguments),
            Err(error) => self.options_mut().invalid = Some(error),
        }
        self
    }

    /// Adds the members of an object to the request's `_meta`, such as `traceparent`. Any member other than the
    /// tracing keys makes the call bypass the cache.
    pub fn meta(mut self, meta: impl Serialize) -> Self {
        let options = self.options_mut();
        match members(&meta, "`_meta`") {
            Ok(meta) => options.meta.merge(meta),
            Err(error) => options.invalid = Some(error),
        }
        self
    }

    /// Adds the members of an object to the request's parameters, for a later revision or a particular server.
    /// Members that the client writes itself, such as `name`, are ignored, so you can pass on parameters from
    /// elsewhere. A call with extra parameters bypasses the cache.
    pub fn extra(mut self, extra: impl Serialize) -> Self {
        match members(&extra, "the extra parameters") {
            Ok(mut extra) => {
                extra.retain(|key, _| !self.may_write(key));
                self.options_mut().extra.merge(extra);
            }
            Err(error) => self.options_mut().invalid = Some(error),
        }
        self
    }

    /// A server may take the last of two members with one key, and so run another tool than was meant.
    fn may_write(&self, key: &str) -> bool {
        let is_in_body =
            || str::from_utf8(&self.body).is_ok_and(|body| member(body, key).is_some());
        match key {
            "_meta" | "cursor" | "inputResponses" | "requestState" | "task" => true,
            "context" if self.verb == Verb::Complete => true,
            _ if self.signature().subject_key == Some(key) => true,
            _ if self.verb.has_arguments() => key == "arguments",
            _ => is_in_body(),
        }
    }

    /// Asks the server to report progress, as tool calls do anyway, unless
    /// [`Config::progress`](crate::Config) is off.
    pub fn with_progress(self) -> Self {
        Self {
            progress: true,
            ..self
        }
    }

    /// Declares that running this call twice does no harm, so that the client may retry it even if it may have run.
    /// Calls that only read are always repeatable.
    pub fn repeatable(self) -> Self {
        Self {
            repeatable: true,
            ..self
        }
    }

    /// Sets how the call uses the cache.
    pub fn cache(self, cache: CachePolicy) -> Self {
        Self { cache, ..self }
    }

    /// Says which parameter of a [`raw`](Self::raw) request or a [`stream`](Self::stream) names its subject.
    /// Over HTTP, a server of 2026-07-28 gets that value in the header `Mcp-Name` too.
    pub fn named_by(mut self, parameter: &str) -> Self {
        let body = str::from_utf8(&self.body)
            .ok()
            .filter(|_| self.verb.is_raw());
        let name = body.and_then(|body| serde_json::from_str(member(body, parameter)?.get()).ok());
        let is_fixed = routed_by(self.method()).is_some_and(|own| own != parameter);
        match name.filter(|_| !is_fixed) {
            Some(name) => {
                self.subject = Subject::Allocated(name);
                self.options_mut().is_named = true;
            }
            None => {
                let why = format!(
                    "`named_by` needs a request of an extension whose parameter `{}` is a string",
                    excerpt(parameter)
                );
                self.options_mut().invalid.get_or_insert(Error::input(why));
            }
        }
        self
    }

    /// Sets an HTTP header for every request of this call. It replaces the client's header of the same name, and
    /// other transports ignore it. A call with its own headers bypasses the cache.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let headers = &mut self.options_mut().headers;
        headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        headers.push((name.into(), value.into()));
        self
    }

    /// Replaces the arguments of a tool or a prompt. Any other request fails.
    pub fn with_arguments(self, arguments: impl Serialize) -> Self {
        let body = match self.verb {
            Verb::GetPrompt => strings(&arguments),
            verb if verb.runs_tool() => write::object(&arguments, "the arguments"),
            _ => Err(Error::input(
                "only `call_tool`, `start_tool` and `get_prompt` have arguments",
            )),
        };
        self.with_body(body)
    }

    /// For a request that the client makes on behalf of a call with these `headers`.
    pub(in crate::client) fn with_headers(mut self, headers: &[(String, String)]) -> Self {
        if !headers.is_empty() {
            self.options_mut().headers = headers.into();
        }
        self
    }
}
