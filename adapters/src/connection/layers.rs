//! A client's middleware, as the state that it shares with its calls keeps it.

use futures_lite::future::Boxed;
use sansmcp_core::{Request, Response, Result};
use std::sync::Arc;

/// One piece of middleware.
pub(crate) type Layer = Arc<dyn Fn(Request, Next) -> Boxed<Result<Response>> + Send + Sync>;

pub(crate) struct Layers {
    /// The user's, the outermost first.
    pub(crate) own: Arc<[Layer]>,
    /// It goes around them, while a subscriber wants spans.
    #[cfg(feature = "tracing")]
    pub(crate) spans: Layer,
}

impl Layers {
    #[inline]
    pub(crate) fn are_active(&self) -> bool {
        !self.own.is_empty() || self.spans().is_some()
    }

    #[inline]
    fn spans(&self) -> Option<&Layer> {
        #[cfg(feature = "tracing")]
        if tracing::span_enabled!(target: "sansmcp", tracing::Level::INFO) {
            return Some(&self.spans);
        }
        None
    }

    /// Passes `request` through all of them to `sender`.
    pub(crate) fn run(&self, request: Request, sender: Arc<dyn Sender>) -> Boxed<Result<Response>> {
        let next = Next {
            layers: self.own.clone(),
            position: 0,
            sender,
        };
        match self.spans() {
            Some(spans) => spans(request, next),
            None => Box::pin(next.run(request)),
        }
    }
}

/// What comes after the last layer.
pub(crate) trait Sender: Send + Sync {
    fn send(self: Arc<Self>, request: Request) -> Boxed<Result<Response>>;

    #[cfg(feature = "group")]
    fn name_in_group(&self) -> Option<&str>;

    #[cfg(feature = "tracing")]
    fn protocol_version(&self) -> Option<sansmcp_core::model::ProtocolVersion>;
}

/// The remaining middleware and the server, for one call.
pub struct Next {
    layers: Arc<[Layer]>,
    position: usize,
    pub(crate) sender: Arc<dyn Sender>,
}

impl Next {
    /// Passes `request` on, and returns its outcome. Dropping the future cancels the request.
    ///
    /// You can call it again to retry. Once a tool may have run, a further tool call or raw request fails without
    /// being sent, unless it is [`repeatable`](Request::repeatable).
    pub fn run(&self, request: Request) -> impl Future<Output = Result<Response>> + Send + use<> {
        let rest = Self {
            layers: self.layers.clone(),
            position: self.position + 1,
            sender: self.sender.clone(),
        };
        let layer = self.layers.get(self.position).cloned();
        async move {
            match layer {
                Some(layer) => layer(request, rest).await,
                None => rest.sender.send(request).await,
            }
        }
    }

    /// The server's name in its [`Group`](crate::group::Group), if it is in one.
    #[cfg(feature = "group")]
    pub fn name_in_group(&self) -> Option<&str> {
        self.sender.name_in_group()
    }
}

impl std::fmt::Debug for Next {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}
