//! What a call gives.

use crate::json::decode::{self, Notes, Unreadable};
use crate::model::*;
use crate::prelude::*;

macro_rules! responses {
    ($($(#[cfg($feature:meta)])? $variant:ident($type:ty) $doc:literal;)*) => {
        /// The result of a call. Each constructor of [`Request`](super::Request) says which it gives.
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum Response {
            $(#[doc = $doc] $(#[cfg($feature)])? $variant($type),)*
            /// The state of a task.
            Task(Box<Task>),
            /// The verified bytes of a skill's file.
            #[cfg(feature = "skills")]
            SkillFile(Vec<u8>),
            /// The result of a raw request.
            Raw(Json),
            /// Success, with nothing to tell.
            Empty,
        }

        /// The type to decode a result as. The pending request says which, so nothing is guessed.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(super) enum Shape {
            $($(#[cfg($feature)])? $variant,)*
            Raw,
        }

        impl Shape {
            /// Decodes `result` in the way that `notes` says.
            pub(super) fn read(self, result: &str, notes: &mut Notes) -> serde_json::Result<Response> {
                match self {
                    $($(#[cfg($feature)])? Self::$variant => decode::from_str(result, notes).map(Response::$variant),)*
                    Self::Raw => decode::from_str(result, notes).map(Response::Raw),
                }
            }
        }

        impl Response {
            /// The `resultType` of a typed result, and the members that its type does not know.
            #[inline]
            pub(super) fn envelope(&mut self) -> Option<(Option<&ResultType>, &mut JsonObject)> {
                match self {
                    $($(#[cfg($feature)])? Self::$variant(result) => Some((result.result_type.as_ref(), &mut result.extra)),)*
                    _ => None,
                }
            }
        }
    };
}

// All but a tool's result are boxed, so that the usual response is cheap to move.
responses! {
    Tools(Box<ListToolsResult>) "Tools.";
    Resources(Box<ListResourcesResult>) "Resources.";
    Templates(Box<ListResourceTemplatesResult>) "Resource templates.";
    Prompts(Box<ListPromptsResult>) "Prompts.";
    CallTool(CallToolResult) "What a tool gave.";
    ReadResource(Box<ReadResourceResult>) "The contents of a resource.";
    GetPrompt(Box<GetPromptResult>) "A prompt's messages.";
    Complete(Box<CompleteResult>) "Suggestions for an argument.";
    #[cfg(feature = "skills")]
    Skills(Box<ListSkillsResult>) "Skills.";
    #[cfg(feature = "skills")]
    Skill(Box<GetSkillResult>) "The entry of one skill.";
}

impl Shape {
    /// Decodes `result` the careful way.
    pub(super) fn salvage(
        self,
        result: &str,
        max_entries: usize,
    ) -> Result<(Response, Vec<String>), Unreadable> {
        decode::generously_by(max_entries, |notes| self.read(result, notes))
    }
}

impl Response {
    /// The texts, images, sounds and blobs that a tool or a resource gave.
    pub(super) fn payloads(&mut self) -> Vec<&mut String> {
        fn of_contents(contents: &mut ResourceContents) -> Vec<&mut String> {
            contents.text.iter_mut().chain(&mut contents.blob).collect()
        }
        fn of_block(block: &mut Content) -> Vec<&mut String> {
            match block {
                Content::Text(block) => vec![&mut block.text],
                Content::Image(media) | Content::Audio(media) => vec![&mut media.data],
                Content::Resource(embedded) => of_contents(&mut embedded.resource),
                _ => Vec::new(),
            }
        }
        match self {
            Self::CallTool(result) => result.content.iter_mut().flat_map(of_block).collect(),
            Self::ReadResource(result) => {
                result.contents.iter_mut().flat_map(of_contents).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The `ttlMs` and `cacheScope` of a result of a kind that has them.
    #[inline]
    pub(super) fn cache_hints(&self) -> Option<(Option<u64>, Option<&CacheScope>)> {
        macro_rules! hints {
            ($result:ident) => {
                Some(($result.ttl_ms, $result.cache_scope.as_ref()))
            };
        }
        match self {
            Self::Tools(result) => hints!(result),
            Self::Resources(result) => hints!(result),
            Self::Templates(result) => hints!(result),
            Self::Prompts(result) => hints!(result),
            Self::ReadResource(result) => hints!(result),
            #[cfg(feature = "skills")]
            Self::Skills(result) => hints!(result),
            #[cfg(feature = "skills")]
            Self::Skill(result) => hints!(result),
            _ => None,
        }
    }
}
