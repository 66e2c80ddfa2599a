//! What a call asks for.

mod options;
mod reading;

use super::event::CallId;
#[cfg(feature = "skills")]
use super::response::Response;
use super::subject::Subject;
use super::verb::{Listing, Signature, Verb, routed_by};
use crate::error::{Error, Result};
use crate::model::{Filter, Json, JsonObject, LogLevel, Reference};
use crate::prelude::*;
use crate::text::excerpt;
use crate::wire::write;
use core::fmt;
use core::time::Duration;
use serde::Serialize;
use serde_json::json;

/// What a call asks for, with its options.
///
/// Making one cannot fail: arguments that cannot be sent end the call with
/// [`ErrorKind::InvalidInput`](crate::ErrorKind) when it is started.
#[derive(Clone)]
#[must_use = "a request does nothing until it is started"]
pub struct Request {
    pub(super) verb: Verb,
    /// The name, URI, task id or level that the request is about.
    pub(super) subject: Subject,
    /// A serialised object: the arguments of a tool or prompt, or else further parameters.
    pub(super) body: Vec<u8>,
    pub(super) repeatable: bool,
    pub(super) progress: bool,
    pub(super) cache: CachePolicy,
    pub(super) options: Option<Box<Options>>,
    /// The id that its call is to have, if the host has chosen one.
    pub(super) id: Option<CallId>,
}

/// Numbers calls for a host that needs a call's id before the machine has the request.
#[derive(Debug, Default)]
pub struct CallIds(u64);

impl CallIds {
    /// Gives `request` the next id. A host that uses this must use it for every request of its machine.
    #[inline]
    pub fn assign(&mut self, request: &mut Request) -> CallId {
        self.0 += 1;
        *request.id.insert(CallId(self.0))
    }
}

/// What most requests do without, kept apart so that they stay small.
#[derive(Clone, Default)]
pub(super) struct Options {
    pub(super) invalid: Option<Error>,
    pub(super) timeout: Option<Duration>,
    pub(super) total_timeout: Option<Duration>,
    pub(super) cursor: Option<String>,
    pub(super) meta: JsonObject,
    pub(super) extra: JsonObject,
    /// What a modern server is told in place of the client's capabilities.
    pub(super) capabilities: Option<Json>,
    pub(super) keeps_url_errors: bool,
    pub(super) filled: Option<Vec<u8>>,
    pub(super) filter: Filter,
    pub(super) raw_method: String,
    /// The subject of this raw request goes into `Mcp-Name`.
    pub(super) is_named: bool,
    pub(super) headers: Vec<(String, String)>,
    #[cfg(feature = "skills")]
    pub(super) skill: crate::model::Skill,
}

/// How a call uses the cache of results.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CachePolicy {
    /// Take a fresh cached result, or fetch and store one.
    #[default]
    Use,
    /// Fetch, and store the result.
    Refresh,
    /// Fetch, and leave the cache as it is.
    Bypass,
}

macro_rules! listings {
    ($($(#[$feature:meta])* $page:ident $all:ident $listing:ident $what:literal;)*) => {$(
        #[doc = concat!("One page of ", $what, ": a [`Response::", stringify!($listing), "`](super::Response).")]
        $(#[$feature])*
        pub fn $page() -> Self {
            Self::new(Verb::ListPage(Listing::$listing), "")
        }

        #[doc = concat!("Every page of ", $what, " as one, each entry once.")]
        $(#[$feature])*
        pub fn $all() -> Self {
            Self::new(Verb::ListAll(Listing::$listing), "")
        }
    )*};
}

impl Request {
    /// Like `call_tool`, without an allocation for a short name; for the `sansmcp` crate.
    #[doc(hidden)]
    #[inline]
    pub fn call_tool_named(name: &str, arguments: impl Serialize) -> Self {
        Self {
            subject: name.into(),
            ..Self::call_tool(String::new(), arguments)
        }
    }

    /// This request with its options, as a call of `name`. For a group, which learns the name late.
    #[cfg(feature = "group")]
    #[doc(hidden)]
    pub fn for_tool(self, name: &str, arguments: impl Serialize) -> Self {
        let named = Self {
            subject: name.into(),
            ..self
        };
        named.with_body(write::object(&arguments, "the arguments"))
    }

    /// Its own timeout and total timeout, where it has them.
    #[cfg(feature = "group")]
    #[doc(hidden)]
    pub fn timeouts(&self) -> [Option<Duration>; 2] {
        let options = self.options.as_ref();
        options.map_or([None; 2], |options| {
            [options.timeout, options.total_timeout]
        })
    }

    /// For a relay, whose host declares its capabilities with each request.
    #[doc(hidden)]
    pub fn declaring(mut self, capabilities: Json) -> Self {
        self.options_mut().capabilities = Some(capabilities);
        self
    }

    /// For a relay: a -32042 ends the call, since it is for the host to show the pages and to try again.
    #[doc(hidden)]
    pub fn keeping_url_errors(mut self) -> Self {
        self.options_mut().keeps_url_errors = true;
        self
    }

    #[inline]
    pub(super) fn new(verb: Verb, subject: impl Into<String>) -> Self {
        Self {
            verb,
            subject: Subject::Allocated(subject.into()),
            body: Vec::new(),
            repeatable: !verb.has_side_effects(),
            progress: verb.runs_tool(),
            cache: CachePolicy::Use,
            options: None,
            id: None,
        }
    }

    listings! {
        list_tools list_all_tools Tools "tools";
        list_resources list_all_resources Resources "resources";
        list_resource_templates list_all_resource_templates Templates "resource templates";
        list_prompts list_all_prompts Prompts "prompts";
        #[cfg(feature = "skills")]
        list_skills list_all_skills Skills "skills";
    }

    /// Calls a tool, including any questions and task, and ends with a [`Response::CallTool`](super::Response).
    /// `arguments` is an object, or `()` for none.
    #[inline]
    pub fn call_tool(name: impl Into<String>, arguments: impl Serialize) -> Self {
        Self::new(Verb::CallTool, name).with_body(write::object(&arguments, "the arguments"))
    }

    /// Like [`call_tool`](Self::call_tool), but ends with a [`Response::Task`](super::Response) if the server makes one.
    pub fn start_tool(name: impl Into<String>, arguments: impl Serialize) -> Self {
        Self {
            verb: Verb::StartTool,
            ..Self::call_tool(name, arguments)
        }
    }

    /// The state of a task: a [`Response::Task`](super::Response).
    pub fn get_task(id: impl Into<String>) -> Self {
        Self::new(Verb::GetTask, id)
    }

    /// Follows a task to its end: a [`Response::CallTool`](super::Response). Cancelling the call cancels
    /// the task; a timeout or a close leaves it running.
    pub fn resume_task(id: impl Into<String>) -> Self {
        Self::new(Verb::ResumeTask, id)
    }

    /// Asks the server to cancel a task.
    pub fn cancel_task(id: impl Into<String>) -> Self {
        Self::new(Verb::CancelTask, id)
    }

    /// Reads a resource: a [`Response::ReadResource`](super::Response).
    pub fn read_resource(uri: impl Into<String>) -> Self {
        Self::new(Verb::ReadResource, uri)
    }

    /// Subscribes to a resource of a legacy server; a modern one answers -32601.
    /// [`listen`](Self::listen) works on both.
    pub fn subscribe_resource(uri: impl Into<String>) -> Self {
        Self::new(Verb::Subscribe, uri)
    }

    /// Undoes [`subscribe_resource`](Self::subscribe_resource).
    pub fn unsubscribe_resource(uri: impl Into<String>) -> Self {
        Self::new(Verb::Unsubscribe, uri)
    }

    /// Fills a prompt in: a [`Response::GetPrompt`](super::Response). `arguments` is an object of strings,
    /// or `()`; numbers and booleans are sent as their text.
    pub fn get_prompt(name: impl Into<String>, arguments: impl Serialize) -> Self {
        Self::new(Verb::GetPrompt, name).with_body(strings(&arguments))
    }

    /// Suggests values for an argument that begins with `value`: a [`Response::Complete`](super::Response).
    pub fn complete(reference: impl Into<Reference>, argument: &str, value: &str) -> Self {
        let params =
            json!({"ref": reference.into(), "argument": {"name": argument, "value": value}});
        Self::new(Verb::Complete, "").with_body(Ok(write::json(&params)))
    }

    /// Listens for changes until the call is cancelled; see [`Event::Listening`](super::Event).
    pub fn listen(mut filter: Filter) -> Self {
        filter.resource_subscriptions.sort();
        filter.resource_subscriptions.dedup();
        let mut request = Self::new(Verb::Listen, "");
        request.body = [br#"{"notifications":"#, &write::json(&filter)[..], b"}"].concat();
        request.options_mut().filter = filter;
        request
    }

    /// Asks for log messages of this level and above from now on, in any revision.
    pub fn set_log_level(level: LogLevel) -> Self {
        let known = level
            .severity()
            .map(|_| Vec::new())
            .ok_or_else(|| Error::input(format!("`{level}` is not a log level")));
        Self::new(Verb::SetLogLevel, level.as_str()).with_body(known)
    }

    /// Checks that the server answers: by `ping`, or by `server/discover` where there is none.
    pub fn ping() -> Self {
        Self::new(Verb::Ping, "")
    }

    /// The entry of the skill whose `SKILL.md` is at `uri`: a [`Response::Skill`](super::Response).
    #[cfg(feature = "skills")]
    pub fn get_skill(uri: impl Into<String>) -> Self {
        Self::new(Verb::GetSkill, uri)
    }

    /// A file of `skill`, such as `SKILL.md`, verified against that entry: a [`Response::SkillFile`](super::Response).
    #[cfg(feature = "skills")]
    pub fn read_skill(skill: &crate::model::Skill, path: &str) -> Self {
        let uri = skill.locate(path);
        let mut request = Self::new(Verb::ReadSkill, uri.clone().unwrap_or_default())
            .with_body(uri.map(|_| Vec::new()));
        request.options_mut().skill = skill.clone();
        // A cached file may be older than the entry that it is checked against.
        request.cache(CachePolicy::Bypass)
    }

    /// Any method, with `params` as given: a [`Response::Raw`](super::Response), whatever its `resultType`.
    /// The revision's own `_meta` is added. It counts as having side effects.
    pub fn raw(method: impl Into<String>, params: impl Serialize) -> Self {
        let mut request =
            Self::new(Verb::Raw, "").with_body(write::object(&params, "the parameters"));
        let mut params = JsonObject::from_serialised(&request.body).unwrap_or_default();
        let method = method.into();
        if let Some(subject) = routed_by(&method).and_then(|key| params.get(key)?.parse().ok()) {
            request.subject = Subject::Allocated(subject);
        }
        request.options_mut().raw_method = method;
        match params.remove("_meta") {
            Some(meta) => Self {
                body: write::json(&params),
                ..request
            }
            .meta(meta),
            None => request,
        }
    }

    /// Like [`raw`](Self::raw), for a request that stays open. Each notification that the server sends for it is an
    /// [`Event::Streamed`](super::Event).
    ///
    /// It has only the timeouts that are set on it, and each notification renews its [`timeout`](Self::timeout).
    pub fn stream(method: impl Into<String>, params: impl Serialize) -> Self {
        Self {
            verb: Verb::Stream,
            ..Self::raw(method, params)
        }
    }

    #[cfg(feature = "recording")]
    pub(crate) fn listens_for(&self) -> Option<Filter> {
        (self.verb == Verb::Listen).then(|| self.filter())
    }

    #[inline]
    fn with_body(mut self, body: Result<Vec<u8>>) -> Self {
        match body {
            Ok(body) => self.body = body,
            Err(error) => self.options_mut().invalid = Some(error),
        }
        self
    }

    /// The cursor that a listing begins at.
    #[inline]
    pub(super) fn first_cursor(&self) -> Option<&str> {
        let is_listing = matches!(self.verb, Verb::ListPage(_) | Verb::ListAll(_));
        self.options
            .as_ref()
            .filter(|_| is_listing)?
            .cursor
            .as_deref()
    }

    /// What a listener listens for.
    pub(super) fn filter(&self) -> Filter {
        self.options
            .as_ref()
            .map(|options| options.filter.clone())
            .unwrap_or_default()
    }

    /// The tool that it runs, if it names one.
    pub(super) fn tool(&self) -> Option<&str> {
        matches!(self.verb, Verb::CallTool | Verb::StartTool).then_some(&*self.subject)
    }

    /// Gives what was asked for of a skill, if `response` is that.
    #[cfg(feature = "skills")]
    pub(super) fn verify_skill(&self, response: Response) -> Result<Response> {
        match (response, &self.options) {
            (Response::ReadResource(read), Some(options)) => options
                .skill
                .verify(&self.subject, &read)
                .map(Response::SkillFile),
            (Response::Skill(found), _) if found.skill.uri != *self.subject => {
                Err(Error::data(format!(
                    "the server sent the entry of another skill, `{}`",
                    excerpt(&found.skill.uri)
                )))
            }
            (Response::Skill(found), _) => found.skill.files().map(|_| Response::Skill(found)),
            (response, _) => Ok(response),
        }
    }

    fn options_mut(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }

    #[inline]
    pub(super) fn signature(&self) -> Signature<'_> {
        match (self.verb, &self.options) {
            (Verb::Raw | Verb::Stream, Some(options)) => Signature {
                method: &options.raw_method,
                ..Verb::Raw.signature()
            },
            (verb, _) => verb.signature(),
        }
    }
}

impl fmt::Debug for Request {
    /// Leaves the arguments out: they may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.signature().method)
            .field("subject", &&*self.subject)
            .finish_non_exhaustive()
    }
}

fn members(value: &impl Serialize, what: &str) -> Result<JsonObject> {
    JsonObject::from_serialised(&write::object(value, what)?)
        .map_err(|error| Error::input(format!("cannot read {what}: {error}")))
}

/// Serialises `arguments` as the object of strings that prompts and completions take.
fn strings(arguments: &impl Serialize) -> Result<Vec<u8>> {
    let mut strings = JsonObject::new();
    for (name, value) in members(arguments, "the arguments")?
        .iter()
        .filter(|(_, value)| !value.is_null())
    {
        match value.as_str() {
            text if text.starts_with('"') => strings.push(name.into(), value.clone()),
            text if text.starts_with(['{', '[']) => {
                return Err(Error::input(format!(
                    "the argument `{}` must be a string",
                    excerpt(name)
                )));
            }
            text => strings.push(name.into(), Json::of(&text)),
        }
    }
    Ok(write::json(&strings))
}
