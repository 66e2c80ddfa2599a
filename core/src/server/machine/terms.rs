//! What a client says of itself: once in `initialize`, or with each request from 2026-07-28 on.

use super::message::{invalid, member, object, raw};
use crate::client::{Config, Question, capabilities};
use crate::model::Implementation;
use crate::model::ProtocolVersion::{self, V2025_06_18, V2025_11_25};
use crate::model::key::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, PROTOCOL_VERSION, TASKS};
use crate::model::{Json, JsonObject, LogLevel, RpcError};
use crate::prelude::*;
use serde_json::json;

#[derive(Clone, Debug)]
pub struct Terms {
    pub version: ProtocolVersion,
    pub capabilities: Capabilities,
    pub client_info: Implementation,
    pub log_level: Option<LogLevel>,
}

#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub forms: bool,
    pub urls: bool,
    pub sampling: bool,
    pub sampling_tools: bool,
    pub roots: bool,
    /// Without tasks, which this side does not offer.
    pub extensions: JsonObject,
}

fn unsupported(requested: &Json, spoken: &[ProtocolVersion]) -> RpcError {
    let supported = Vec::from_iter(spoken.iter().map(|version| version.as_str()));
    RpcError {
        data: Some(raw(object([
            ("supported", raw(supported)),
            ("requested", requested.clone()),
        ]))),
        ..RpcError::new(
            RpcError::UNSUPPORTED_PROTOCOL_VERSION,
            "Unsupported protocol version",
        )
    }
}

impl Terms {
    /// A revision that has no handshake, or is not `spoken`, is answered with the last that is and has one.
    pub fn of_initialize(
        params: &JsonObject,
        spoken: &[ProtocolVersion],
        is_bound_by_revision: bool,
    ) -> Result<Self, RpcError> {
        let requested = params.get("protocolVersion").cloned().unwrap_or(raw(""));
        let asked = requested
            .parse::<String>()
            .and_then(|text| text.parse())
            .ok();
        let legacy = spoken
            .iter()
            .copied()
            .filter(|version| !version.is_modern());
        let version = legacy
            .clone()
            .find(|version| Some(*version) == asked)
            .or(legacy.max());
        let version = version.ok_or_else(|| unsupported(&requested, spoken))?;
        let declared_in = asked.filter(|_| !is_bound_by_revision).unwrap_or(version);
        Ok(Self {
            version,
            capabilities: Capabilities::read(
                &member(params, "capabilities").unwrap_or_default(),
                declared_in,
            ),
            client_info: member(params, "clientInfo").unwrap_or_default(),
            log_level: None,
        })
    }

    /// The terms in a request's `_meta`. A legacy request has none, and a legacy server sees none.
    pub fn of_meta(
        meta: &JsonObject,
        spoken: &[ProtocolVersion],
    ) -> Result<Option<Self>, RpcError> {
        let is_modern_server = spoken.iter().any(|version| version.is_modern());
        let Some(requested) = meta.get(PROTOCOL_VERSION).filter(|_| is_modern_server) else {
            return Ok(None);
        };
        let version = requested
            .parse::<String>()
            .and_then(|text| text.parse())
            .ok();
        let version = version.filter(|version| spoken.contains(version));
        let version: ProtocolVersion = version.ok_or_else(|| unsupported(requested, spoken))?;
        if !version.is_modern() {
            return Ok(None);
        }
        let declared = member(meta, CLIENT_CAPABILITIES);
        let declared =
            declared.ok_or_else(|| invalid(format!("`_meta` lacks `{CLIENT_CAPABILITIES}`")))?;
        Ok(Some(Self {
            version,
            capabilities: Capabilities::read(&declared, version),
            client_info: member(meta, CLIENT_INFO).unwrap_or_default(),
            log_level: meta.get(LOG_LEVEL).map(log_level).transpose()?,
        }))
    }
}

pub fn log_level(json: &Json) -> Result<LogLevel, RpcError> {
    let level = json
        .parse()
        .ok()
        .filter(|level: &LogLevel| level.severity().is_some());
    level.ok_or_else(|| invalid("that is not a log level"))
}

impl Capabilities {
    pub(crate) fn read(declared: &JsonObject, version: ProtocolVersion) -> Self {
        let part = |name| member::<JsonObject>(declared, name);
        let has = |name, detail| part(name).is_some_and(|part| part.get(detail).is_some());
        let urls = has("elicitation", "url") && version >= V2025_11_25;
        let mut extensions = part("extensions").unwrap_or_default();
        extensions.remove(TASKS);
        Self {
            // Elicitation without a mode means forms.
            forms: version >= V2025_06_18
                && (has("elicitation", "form") || (part("elicitation").is_some() && !urls)),
            urls,
            sampling: part("sampling").is_some(),
            sampling_tools: has("sampling", "tools") && version >= V2025_11_25,
            roots: part("roots").is_some(),
            extensions,
        }
    }

    /// What a modern request says to declare these, from a client that follows tasks.
    pub fn declaration(&self) -> Json {
        let config = Config {
            forms: self.forms,
            urls: self.urls,
            sampling: self.sampling,
            sampling_tools: self.sampling_tools,
            roots: self.roots,
            extensions: self.extensions.clone(),
            ..Config::default()
        };
        capabilities(&config, ProtocolVersion::V2026_07_28)
    }

    /// The capability that `question` needs, if the client has not declared it.
    pub fn lacking(&self, question: &Question) -> Option<Json> {
        let (has, needed) = match question {
            Question::Form(_) => (self.forms, json!({"elicitation": {"form": {}}})),
            Question::Url(_) => (self.urls, json!({"elicitation": {"url": {}}})),
            Question::Sampling(request) if !request.tools.is_empty() => {
                (self.sampling_tools, json!({"sampling": {"tools": {}}}))
            }
            Question::Sampling(_) => (self.sampling, json!({"sampling": {}})),
            Question::Roots => (self.roots, json!({"roots": {}})),
            // Nothing says which extension a method is of. A client that lacks it refuses it.
            Question::Extension { .. } => return None,
        };
        (!has).then(|| needed.into())
    }
}
