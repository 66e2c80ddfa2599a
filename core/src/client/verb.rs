//! The kinds of request, and how each goes on the wire.

use super::response::Shape;
use crate::model::method;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    ListPage(Listing),
    ListAll(Listing),
    CallTool,
    StartTool,
    ReadResource,
    Subscribe,
    Unsubscribe,
    GetPrompt,
    Complete,
    Listen,
    SetLogLevel,
    Ping,
    GetTask,
    ResumeTask,
    CancelTask,
    #[cfg(feature = "skills")]
    GetSkill,
    #[cfg(feature = "skills")]
    ReadSkill,
    Raw,
    /// A raw request that stays open, and brings notifications.
    Stream,
    /// It is never sent. It gives a wait of the middleware's the deadline, the cancelling and the closing of a call.
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Tools,
    Resources,
    Templates,
    Prompts,
    #[cfg(feature = "skills")]
    Skills,
}

/// How a request goes on the wire.
#[derive(Clone, Copy)]
pub(super) struct Signature<'a> {
    pub(super) method: &'a str,
    /// The parameter that holds the subject.
    pub(super) subject_key: Option<&'static str>,
    pub(super) shape: Shape,
}

impl Verb {
    /// The one table of the verbs' methods.
    #[inline]
    pub(super) fn signature(self) -> Signature<'static> {
        let (method, subject_key, shape) = match self {
            Self::ListPage(listing) | Self::ListAll(listing) => match listing {
                Listing::Tools => (method::LIST_TOOLS, None, Shape::Tools),
                Listing::Resources => (method::LIST_RESOURCES, None, Shape::Resources),
                Listing::Templates => (method::LIST_TEMPLATES, None, Shape::Templates),
                Listing::Prompts => (method::LIST_PROMPTS, None, Shape::Prompts),
                #[cfg(feature = "skills")]
                Listing::Skills => (method::LIST_SKILLS, None, Shape::Skills),
            },
            Self::CallTool | Self::StartTool => (method::CALL_TOOL, Some("name"), Shape::CallTool),
            Self::ReadResource => (method::READ_RESOURCE, Some("uri"), Shape::ReadResource),
            Self::Subscribe => (method::SUBSCRIBE, Some("uri"), Shape::Raw),
            Self::Unsubscribe => (method::UNSUBSCRIBE, Some("uri"), Shape::Raw),
            Self::GetPrompt => (method::GET_PROMPT, Some("name"), Shape::GetPrompt),
            Self::Complete => (method::COMPLETE, None, Shape::Complete),
            Self::Listen => (method::LISTEN, None, Shape::Raw),
            Self::SetLogLevel => (method::SET_LOG_LEVEL, Some("level"), Shape::Raw),
            Self::Ping => (method::PING, None, Shape::Raw),
            Self::GetTask | Self::ResumeTask => (method::GET_TASK, Some("taskId"), Shape::Raw),
            Self::CancelTask => (method::CANCEL_TASK, Some("taskId"), Shape::Raw),
            #[cfg(feature = "skills")]
            Self::GetSkill => (method::GET_SKILL, Some("uri"), Shape::Skill),
            #[cfg(feature = "skills")]
            Self::ReadSkill => (method::READ_RESOURCE, Some("uri"), Shape::ReadResource),
            Self::Raw | Self::Stream => ("", None, Shape::Raw),
            Self::Wait => ("the middleware", None, Shape::Raw),
        };
        Signature {
            method,
            subject_key,
            shape,
        }
    }

    pub(super) fn runs_tool(self) -> bool {
        matches!(self, Self::CallTool | Self::StartTool)
    }

    /// Whether its body is the parameter `arguments`, and not parameters itself.
    #[inline]
    pub(super) fn has_arguments(self) -> bool {
        self.runs_tool() || self == Self::GetPrompt
    }

    /// Of a raw request nothing is known, so it counts.
    pub(super) fn has_side_effects(self) -> bool {
        self.runs_tool() || self.is_raw()
    }

    /// Whether the caller has named its method.
    #[inline]
    pub(super) fn is_raw(self) -> bool {
        matches!(self, Self::Raw | Self::Stream)
    }

    /// 2026-07-28, Multi Round-Trip Requests, "Supported Requests".
    pub(super) fn takes_input(self) -> bool {
        matches!(
            self.signature().method,
            method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE
        )
    }

    /// Whether a legacy server may ask a question while it works on this. A raw request may be a tool call.
    pub(super) fn may_ask(self) -> bool {
        self.takes_input() || self == Self::Raw
    }

    #[cfg(feature = "skills")]
    pub(super) fn lacks_skills_extension(self, server: &crate::model::ServerCapabilities) -> bool {
        matches!(
            self.signature().method,
            method::LIST_SKILLS | method::GET_SKILL
        ) && server.extensions.get(crate::model::key::SKILLS).is_none()
    }
}

/// The parameter that the `Mcp-Name` header mirrors, for the methods that have one.
pub(super) fn routed_by(method: &str) -> Option<&'static str> {
    match method {
        method::CALL_TOOL | method::GET_PROMPT => Some("name"),
        method::READ_RESOURCE => Some("uri"),
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => Some("taskId"),
        _ => None,
    }
}
