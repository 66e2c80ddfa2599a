//! Routes a client's requests to their handlers, and writes the responses in the request's revision.

use super::pending::Ticket;
use super::reply::{Outcome, Said, Step};
use super::{Completing, Context, HandlerError, Reply, Server, Session, template};
use crate::model::*;
use crate::prelude::*;
use crate::text::excerpt;
use crate::time::Instant;
use crate::wire::envelope::Envelope;
use crate::wire::write;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

const MAX_COMPLETIONS: usize = 100;

fn invalid(why: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, why)
}

fn param<T: DeserializeOwned>(params: &JsonObject, name: &str) -> Result<T, RpcError> {
    params
        .get(name)
        .and_then(|value| value.parse().ok())
        .ok_or_else(|| invalid(format!("Missing or invalid `{name}`")))
}

pub(super) fn object(members: impl IntoIterator<Item = (&'static str, Json)>) -> JsonObject {
    let mut object = JsonObject::new();
    members
        .into_iter()
        .for_each(|(key, value)| object.insert(key, value));
    object
}

fn result(value: &impl Serialize) -> Outcome {
    Ok(Reply(Step::Result(Json::of(value))))
}

impl Server {
    pub(super) fn dispatch(&mut self, now: Instant, frame: &[u8]) {
        if frame.trim_ascii().is_empty() {
            return;
        }
        let Some(message) = str::from_utf8(frame)
            .ok()
            .and_then(|text| Envelope::parse(text).ok())
        else {
            return self.respond(
                "null",
                Err(&RpcError::new(RpcError::PARSE_ERROR, "Parse error")),
            );
        };
        let params: JsonObject = serde_json::from_str(message.params()).unwrap_or_default();
        let (id, method) = match (message.id.map(|id| id.get()), message.method.as_deref()) {
            (Some(id), Some(method)) => (id, method),
            (Some(id), None) => return self.on_response(now, id, &message),
            (None, Some(method::CANCELLED)) => {
                return params
                    .get("requestId")
                    .into_iter()
                    .for_each(|id| self.cancel(id.as_str()));
            }
            (None, _) => return,
        };
        let meta: JsonObject = param(&params, "_meta").unwrap_or_default();
        let version = match self.version_of(method, &params, &meta) {
            Ok(version) => version,
            Err(error) => return self.respond(id, Err(&error)),
        };
        let ticket = Ticket {
            id: id.into(),
            method: method.into(),
            uri: param(&params, "uri").unwrap_or_default(),
            version,
            meta,
        };
        if version.is_modern() && method == method::LISTEN {
            return self.listen(&ticket, &params);
        }
        match params.get("requestState") {
            Some(state) => self.on_retry(now, ticket, state, &params),
            None => self.run(now, ticket, |server, context| {
                server.route(context, method, &params)
            }),
        }
    }

    /// The revision that a request is in. `initialize` settles that of the requests after it.
    fn version_of(
        &mut self,
        method: &str,
        params: &JsonObject,
        meta: &JsonObject,
    ) -> Result<ProtocolVersion, RpcError> {
        let spoken = |modern| {
            self.versions
                .iter()
                .copied()
                .filter(move |version| version.is_modern() == modern)
        };
        let unsupported = |requested: &str| RpcError {
            data: Some(json!({"supported": self.version_names(), "requested": requested}).into()),
            ..RpcError::new(
                RpcError::UNSUPPORTED_PROTOCOL_VERSION,
                "Unsupported protocol version",
            )
        };
        if method == method::INITIALIZE {
            let requested: String = param(params, "protocolVersion")?;
            let version = spoken(false)
                .find(|version| version.as_str() == requested)
                .or(spoken(false).max());
            let version = version.ok_or_else(|| unsupported(&requested))?;
            self.session = Some(Session {
                version,
                log_level: None,
                subscriptions: Default::default(),
            });
            return Ok(version);
        }
        match (param::<String>(meta, key::PROTOCOL_VERSION), &self.session) {
            (Ok(requested), _) if spoken(true).next().is_some() => spoken(true)
                .find(|version| version.as_str() == requested)
                .ok_or_else(|| unsupported(&requested)),
            (_, Some(session)) => Ok(session.version),
            _ if method == method::DISCOVER => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                "Method not found",
            )),
            _ => Err(invalid(
                "The request names no protocol version, and there was no `initialize`",
            )),
        }
    }

    fn version_names(&self) -> Vec<&'static str> {
        self.versions
            .iter()
            .map(|version| version.as_str())
            .collect()
    }

    fn capabilities(&self) -> ServerCapabilities {
        let list = || ListCapability {
            list_changed: true,
            ..ListCapability::default()
        };
        let resources = || ResourcesCapability {
            list_changed: true,
            subscribe: true,
            ..ResourcesCapability::default()
        };
        ServerCapabilities {
            tools: (!self.tools.is_empty()).then(list),
            prompts: (!self.prompts.is_empty()).then(list),
            resources: (!self.resources.is_empty() || !self.templates.is_empty()).then(resources),
            completions: self.completer.as_ref().map(|_| JsonObject::new()),
            logging: Some(JsonObject::new()),
            ..ServerCapabilities::default()
        }
    }

    fn route(&mut self, context: &mut Context, method: &str, params: &JsonObject) -> Outcome {
        let arguments = || {
            params
                .get("arguments")
                .filter(|arguments| !arguments.is_null())
                .cloned()
                .unwrap_or_default()
        };
        let modern = context.version.is_modern();
        match (method, self.session.as_mut().filter(|_| !modern)) {
            (method::DISCOVER, None) => result(&DiscoverResult {
                supported_versions: self.version_names().into_iter().map(Into::into).collect(),
                capabilities: self.capabilities(),
                instructions: self.instructions.clone(),
                meta: Some(Json::of(&object([(
                    key::SERVER_INFO,
                    Json::of(&self.info),
                )]))),
                ..DiscoverResult::default()
            }),
            (method::INITIALIZE, _) => result(&InitializeResult {
                protocol_version: context.version.as_str().into(),
                capabilities: self.capabilities(),
                server_info: Some(self.info.clone()),
                instructions: self.instructions.clone(),
                ..InitializeResult::default()
            }),
            (method::PING, Some(_)) => result(&JsonObject::new()),
            (method::SET_LOG_LEVEL, Some(session)) => {
                session.log_level = Some(param(params, "level")?);
                result(&JsonObject::new())
            }
            (method::SUBSCRIBE, Some(session)) => {
                session.subscriptions.insert(param(params, "uri")?);
                result(&JsonObject::new())
            }
            (method::UNSUBSCRIBE, Some(session)) => {
                session
                    .subscriptions
                    .remove(&param::<String>(params, "uri")?);
                result(&JsonObject::new())
            }
            (method::LIST_TOOLS, _) => self.page("tools", &self.tools, params),
            (method::LIST_RESOURCES, _) => self.page("resources", &self.resources, params),
            (method::LIST_TEMPLATES, _) => self.page("resourceTemplates", &self.templates, params),
            (method::LIST_PROMPTS, _) => self.page("prompts", &self.prompts, params),
            (method::CALL_TOOL, _) => {
                let name: String = param(params, "name")?;
                let found = self.tools.iter_mut().find(|(tool, _)| tool.name == name);
                found.ok_or_else(|| format!("Unknown tool: {name}"))?.1(context, &arguments())
            }
            (method::GET_PROMPT, _) => {
                let (name, arguments): (String, _) = (param(params, "name")?, arguments());
                let found = self
                    .prompts
                    .iter_mut()
                    .find(|(prompt, _)| prompt.name == name);
                let (prompt, handler) =
                    found.ok_or_else(|| invalid(format!("Unknown prompt: {name}")))?;
                match prompt
                    .arguments
                    .iter()
                    .find(|wanted| wanted.required && arguments.get(&wanted.name).is_none())
                {
                    Some(missing) => {
                        Err(invalid(format!("Missing required argument: {}", missing.name)).into())
                    }
                    None => handler(context, &arguments),
                }
            }
            (method::READ_RESOURCE, _) => self.read(context, &param::<String>(params, "uri")?),
            (method::COMPLETE, _) if self.completer.is_some() => self.complete(params),
            _ => Err(RpcError::new(
                RpcError::METHOD_NOT_FOUND,
                format!("Method not found: {}", excerpt(method)),
            )
            .into()),
        }
    }

    fn page<T: Serialize, H>(
        &self,
        key: &'static str,
        entries: &[(T, H)],
        params: &JsonObject,
    ) -> Outcome {
        let start = match params.get("cursor") {
            Some(_) => param::<String>(params, "cursor")?
                .parse()
                .ok()
                .filter(|start| *start <= entries.len()),
            None => Some(0),
        };
        let start: usize = start.ok_or_else(|| invalid("Invalid cursor"))?;
        let end = start.saturating_add(self.page_size).min(entries.len());
        let page: Vec<&T> = entries[start..end].iter().map(|(entry, _)| entry).collect();
        let next = (end < entries.len()).then(|| ("nextCursor", Json::of(&end.to_string())));
        result(&object([(key, Json::of(&page))].into_iter().chain(next)))
    }

    fn read(&mut self, context: &mut Context, uri: &str) -> Outcome {
        if let Some((_, handler)) = self
            .resources
            .iter_mut()
            .find(|(resource, _)| resource.uri == uri)
        {
            return handler(context, &Json::default());
        }
        for (template, handler) in &mut self.templates {
            if let Some(variables) = template::match_uri(&template.uri_template, uri) {
                return handler(context, &Json::of(&variables));
            }
        }
        let code = if context.version.is_modern() {
            RpcError::INVALID_PARAMS
        } else {
            RpcError::RESOURCE_NOT_FOUND
        };
        Err(RpcError {
            data: Some(json!({"uri": uri}).into()),
            ..RpcError::new(code, format!("Unknown resource: {uri}"))
        }
        .into())
    }

    fn complete(&mut self, params: &JsonObject) -> Outcome {
        let argument: JsonObject = param(params, "argument")?;
        let completing = Completing {
            reference: param(params, "ref")?,
            argument: param(&argument, "name")?,
            value: param(&argument, "value")?,
            filled: param(params, "context")
                .and_then(|context| param(&context, "arguments"))
                .unwrap_or_default(),
        };
        let mut values = self
            .completer
            .as_mut()
            .map(|complete| complete(&completing))
            .unwrap_or_default();
        let total = values.len();
        values.truncate(MAX_COMPLETIONS);
        result(
            &json!({"completion": {"values": values, "total": total, "hasMore": total > MAX_COMPLETIONS}}),
        )
    }

    fn listen(&mut self, ticket: &Ticket, params: &JsonObject) {
        let filter = param::<Filter>(params, "notifications")
            .unwrap_or_default()
            .offered_by(&self.capabilities());
        self.notify(
            method::ACKNOWLEDGED,
            &object([tag(&ticket.id), ("notifications", Json::of(&filter))]),
        );
        self.listeners.push((ticket.id.clone(), filter));
    }

    /// Announces a change to whoever listens for it.
    pub fn announce(&mut self, change: &Change) {
        let Some(method) = change.method() else {
            return;
        };
        let uri = if let Change::Resource(uri) = change {
            Some(uri)
        } else {
            None
        };
        let params = |tag| object(uri.map(|uri| ("uri", Json::of(uri))).into_iter().chain(tag));
        let listening = self
            .listeners
            .iter()
            .filter(|(_, filter)| filter.admits(change));
        let mut notifications: Vec<_> = listening.map(|(id, _)| params(Some(tag(id)))).collect();
        if self
            .session
            .as_ref()
            .is_some_and(|session| uri.is_none_or(|uri| session.subscriptions.contains(uri)))
        {
            notifications.push(params(None));
        }
        notifications
            .iter()
            .for_each(|params| self.notify(method, params));
    }

    /// Sends what a handler said through its context.
    pub(super) fn pass_on(&mut self, ticket: &Ticket, said: Said) {
        match said {
            Said::Progress(mut progress) => {
                if let Some(token) = ticket.meta.get(key::PROGRESS_TOKEN) {
                    progress.extra.insert(key::PROGRESS_TOKEN, token.clone());
                    self.notify(method::PROGRESS, &progress);
                }
            }
            Said::Log(log) => {
                let wanted = match ticket.version.is_modern() {
                    true => param::<LogLevel>(&ticket.meta, key::LOG_LEVEL).ok(),
                    false => self
                        .session
                        .as_ref()
                        .and_then(|session| session.log_level.clone()),
                };
                if wanted.is_some_and(|wanted| log.level.severity() >= wanted.severity()) {
                    self.notify(method::LOG, &log);
                }
            }
            Said::Change(change) => self.announce(&change),
            Said::AddTool(tool, handler) => self.put_tool(*tool, handler),
            Said::RemoveTool(name) => self.tools.retain(|(tool, _)| tool.name != name),
        }
    }

    pub(super) fn send_text(&mut self, ticket: &Ticket, text: String) {
        let result = match &*ticket.method {
            method::READ_RESOURCE => {
                let listed = self
                    .resources
                    .iter()
                    .find(|(resource, _)| resource.uri == ticket.uri);
                let mime_type = listed.and_then(|(resource, _)| resource.mime_type.clone());
                Json::of(&ReadResourceResult::new([ResourceContents {
                    mime_type,
                    ..ResourceContents::from_text(&ticket.uri, text)
                }]))
            }
            method::GET_PROMPT => Json::of(&object([(
                "messages",
                Json::of(&[PromptMessage::new(Role::User, Content::text(text))]),
            )])),
            _ => Json::of(&CallToolResult::new([Content::text(text)])),
        };
        self.send_result(ticket, &result);
    }

    /// Adds what the ticket's revision requires of a complete result.
    pub(super) fn send_result(&mut self, ticket: &Ticket, result: &Json) {
        let mut result: JsonObject = result.parse().unwrap_or_default();
        if ticket.version.is_modern() {
            result.insert("resultType", json!("complete"));
            let cacheable = !matches!(
                &*ticket.method,
                method::CALL_TOOL | method::GET_PROMPT | method::COMPLETE
            );
            for (hint, value) in [
                ("ttlMs", json!(self.ttl_ms)),
                ("cacheScope", json!("private")),
            ] {
                if cacheable && result.get(hint).is_none() {
                    result.insert(hint, value);
                }
            }
        }
        self.respond(&ticket.id, Ok(&write::json(&result)));
    }

    pub(super) fn fail(&mut self, ticket: &Ticket, error: HandlerError) {
        match error.downcast::<RpcError>() {
            Ok(error) => self.respond(&ticket.id, Err(&error)),
            Err(error) if ticket.method == method::CALL_TOOL => {
                self.send_result(ticket, &Json::of(&CallToolResult::error(error.to_string())));
            }
            Err(error) => {
                let message = if self.reveal_errors {
                    error.to_string()
                } else {
                    "Internal server error".into()
                };
                self.respond(
                    &ticket.id,
                    Err(&RpcError::new(RpcError::INTERNAL_ERROR, message)),
                );
            }
        }
    }

    pub(super) fn respond(&mut self, id: &str, outcome: Result<&[u8], &RpcError>) {
        self.outgoing.push_back(write::response(id, outcome));
    }

    pub(super) fn notify(&mut self, method: &str, params: &impl Serialize) {
        self.outgoing
            .push_back(write::notification(method, &write::json(params)));
    }
}

/// The `_meta` that ties a notification to the listener whose request had `id`.
fn tag(id: &str) -> (&'static str, Json) {
    (
        "_meta",
        Json::of(&object([(
            key::SUBSCRIPTION_ID,
            id.parse().unwrap_or_default(),
        )])),
    )
}
