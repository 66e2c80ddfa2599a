use super::{Json, JsonObject, ServerCapabilities, method};
use crate::error::{Error, Result};
use crate::prelude::*;

open_enum! {
    /// The severity of a log message, as in syslog.
    pub enum LogLevel {
        /// Detail for developers.
        Debug = "debug",
        /// Normal operation.
        Info = "info",
        /// Normal, but worth noticing.
        Notice = "notice",
        /// Something may be wrong.
        Warning = "warning",
        /// An operation failed.
        Error = "error",
        /// A component failed.
        Critical = "critical",
        /// Someone must act at once.
        Alert = "alert",
        /// The system is unusable.
        Emergency = "emergency",
    }
}

impl LogLevel {
    /// The place in the order of severity, from 0 for `Debug`; `None` for an unknown level.
    pub fn severity(&self) -> Option<usize> {
        use LogLevel::*;
        [
            Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency,
        ]
        .iter()
        .position(|level| level == self)
    }
}

record! {
    /// How far a call has come.
    pub struct Progress {
        /// The amount done. It only grows.
        Required "progress" progress: f64,
        /// The amount in all, if it is known.
        Optional "total" total: Option<f64>,
        /// What is being done.
        Optional "message" message: Option<String>,
    }

    /// An entry of a server's log.
    pub struct LogMessage {
        /// Its severity.
        Required "level" level: LogLevel,
        /// The part of the server that wrote it.
        Optional "logger" logger: Option<String>,
        /// The entry: a string or any other JSON.
        Nullable "data" data: Json,
        /// Metadata for the protocol and its extensions.
        Optional "_meta" meta: Option<Json>,
    }

    /// The changes to listen for, or the ones that a server agreed to announce.
    ///
    /// ```
    /// # use sansmcp_core::model::Filter;
    /// let filter = Filter::new().tools().resource("catalog://genres");
    /// ```
    pub struct Filter {
        /// Changes to the list of tools.
        Optional "toolsListChanged" tools_list_changed: bool,
        /// Changes to the list of prompts.
        Optional "promptsListChanged" prompts_list_changed: bool,
        /// Changes to the lists of resources and templates.
        Optional "resourcesListChanged" resources_list_changed: bool,
        /// Changes to the contents of these resources.
        Optional "resourceSubscriptions" resource_subscriptions: Vec<String>,
    }
}

impl Filter {
    /// A filter that lets nothing through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the list of tools.
    pub fn tools(self) -> Self {
        Self {
            tools_list_changed: true,
            ..self
        }
    }

    /// Adds the list of prompts.
    pub fn prompts(self) -> Self {
        Self {
            prompts_list_changed: true,
            ..self
        }
    }

    /// Adds the lists of resources and templates.
    pub fn resources(self) -> Self {
        Self {
            resources_list_changed: true,
            ..self
        }
    }

    /// Adds the contents of one resource.
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.resource_subscriptions.push(uri.into());
        self
    }

    /// Whether it lets nothing through.
    pub fn is_empty(&self) -> bool {
        *self == Self::new()
    }

    pub(crate) fn admits(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.tools_list_changed,
            Change::Prompts => self.prompts_list_changed,
            Change::Resources => self.resources_list_changed,
            Change::Resource(uri) => self
                .resource_subscriptions
                .iter()
                .any(|watched| is_within(uri, watched)),
            Change::Unknown => true,
        }
    }

    /// The part of the filter that a server with these capabilities announces.
    pub(crate) fn offered_by(&self, server: &ServerCapabilities) -> Self {
        let resources = server.resources.clone().unwrap_or_default();
        Self {
            tools_list_changed: self.tools_list_changed
                && server.tools.as_ref().is_some_and(|c| c.list_changed),
            prompts_list_changed: self.prompts_list_changed
                && server.prompts.as_ref().is_some_and(|c| c.list_changed),
            resources_list_changed: self.resources_list_changed && resources.list_changed,
            resource_subscriptions: if resources.subscribe {
                self.resource_subscriptions.clone()
            } else {
                Vec::new()
            },
            ..Self::default()
        }
    }
}

/// Whether `uri` is `parent` or a part of it: servers may announce a change to either.
pub(crate) fn is_within(uri: &str, parent: &str) -> bool {
    uri.strip_prefix(parent).is_some_and(|rest| {
        rest.is_empty() || parent.ends_with('/') || rest.starts_with(['/', '#', '?'])
    })
}

/// Something changed on the server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of templates.
    Resources,
    /// The contents of the resource with this URI.
    Resource(String),
    /// Anything may have changed, because the connection was lost and restored. Fetch again whatever you rely on.
    Unknown,
}

impl Change {
    /// The change that a notification announces, if it announces one.
    pub(crate) fn announced_by(method: &str, params: &JsonObject) -> Result<Option<Self>> {
        Ok(Some(match method {
            method::TOOLS_CHANGED => Self::Tools,
            method::PROMPTS_CHANGED => Self::Prompts,
            method::RESOURCES_CHANGED => Self::Resources,
            method::RESOURCE_UPDATED => {
                let uri = params.get("uri").and_then(|uri| uri.parse().ok());
                Self::Resource(uri.ok_or_else(|| Error::protocol("it has no `uri`"))?)
            }
            _ => return Ok(None),
        }))
    }

    /// The notification that announces it.
    pub(crate) fn method(&self) -> Option<&'static str> {
        match self {
            Self::Tools => Some(method::TOOLS_CHANGED),
            Self::Prompts => Some(method::PROMPTS_CHANGED),
            Self::Resources => Some(method::RESOURCES_CHANGED),
            Self::Resource(_) => Some(method::RESOURCE_UPDATED),
            Self::Unknown => None,
        }
    }
}

/// A notification as the server sent it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notification {
    /// Its method.
    pub method: String,
    /// Its parameters; `{}` if it had none.
    pub params: Json,
}
