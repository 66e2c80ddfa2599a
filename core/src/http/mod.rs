//! Streamable HTTP, and the HTTP+SSE transport before it, as a pure machine around
//! [`ClientState`](crate::ClientState). Any HTTP client can serve it; see [`HttpState`].

mod backlog;
mod body;
mod classify;
mod clock;
mod coding;
mod cookies;
mod credentials;
mod cursor;
mod endpoint;
mod exchanges;
mod headers;
mod outbound;
mod push;
mod session;
mod shutdown;
mod sse_transport;
mod state;
mod target;

pub use crate::web::Chore;
pub use credentials::ChoreId;
pub use endpoint::Endpoint;
pub use exchanges::ExchangeId;
pub use state::{End, HttpState, Transmit};

/// The body of a request.
pub use bytes::Bytes;
/// The types of the `http` crate, in which requests and responses are written.
pub use http as types;
