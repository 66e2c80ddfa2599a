//! The client for a program that supplies its own executor, timer, and HTTP client or transport.
//!
//! `build` returns a [`Client`] and its [`Connection`]. The connection is a future that does all the work, so you must keep
//! polling it. Handlers and callbacks run inside it. They need not be `Send`, and so the connection is not `Send`. The client is.
//!
//! | You supply | As a | Pass it to |
//! | --- | --- | --- |
//! | the time | [`Timer`] | [`timer`](crate::Builder::timer), after the general settings |
//! | an HTTP client, for a URL | `Http` | `http` |
//! | a transport, for [`Target::hosted`](crate::Target::hosted) | [`Transport`] | [`transport`](Builder::transport) |
//!
//! ```
//! use futures_lite::future::{block_on, zip};
//! use sansmcp::hosted::Client;
//! use sansmcp::{model::Tool, server::Reply, server::Server};
//!
//! let server = Server::new("Echo", "1").tool(Tool::new("hi"), |_, ()| Ok(Reply::text("hello")));
//! # let timer = |_| std::future::pending::<()>();
//! // `timer` is a function such as `tokio::time::sleep`.
//! let (client, connection) = Client::builder(server).timer(timer).build()?;
//! let work = async move {
//!     let result = client.call_tool("hi", ()).await;
//!     client.close().await.and(result)
//! };
//! let (result, ()) = block_on(zip(work, connection)); // or spawn `connection` on a local executor
//! assert_eq!(result?.text(), "hello");
//! # Ok::<(), sansmcp::Error>(())
//! ```
//!
//! In a game loop, poll the connection once in each frame with `Waker::noop()`, and check your calls with
//! [`try_wait`](crate::Call::try_wait). To finish, call `close` and keep polling until the connection is ready.
//!
//! The client starts no thread unless you give it something that blocks. That is a [`Command`](crate::Command), whose pipes
//! async-io's single thread watches; a stream or a socket from `std`; `Ureq`; a recorder; or the built-in browser and stores for OAuth.

mod builder;
mod connection;
mod flavor;

pub use crate::time::Timer;
#[cfg(feature = "http")]
pub use crate::transport::http::{BodySink, Http, HttpError, ResponseSink};
pub use crate::transport::{Received, Transport};
pub use builder::Builder;
pub use connection::Connection;
pub use flavor::{Client, Hosted};
pub use sansmcp_core::Instant;
#[cfg(feature = "oauth")]
pub use sansmcp_core::http::Chore;
#[cfg(feature = "http")]
pub use sansmcp_core::http::{
    Bytes,
    types::{HeaderMap, Request, StatusCode},
};
