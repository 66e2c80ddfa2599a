//! The async client: each call is a future.
//!
//! Its connection is a task on smol's global executor, so its calls can be awaited under any executor. Its handlers run
//! outside that executor, so they cannot use tokio's timers or I/O directly.
//!
//! ```no_run
//! use sansmcp::{json, smol::Client};
//!
//! smol::block_on(async {
//!     let client = Client::connect("http://localhost:8000/mcp").await?;
//!     let result = client.call_tool("lookup_book", json!({"title": "Dune"})).await?;
//!     println!("{}", result.text());
//!     client.close().await
//! })?;
//! # Ok::<(), sansmcp::Error>(())
//! ```

use super::launch::{HttpRuntime, launch};
use crate::client::{Builder, Flavor, Listener, Sealed, Settings, Target};
use crate::connection::questions::{QuestionKind, answer, answer_extension};
use crate::threads::Threads;
use crate::transport::async_stream::AsyncStream;
use async_io::Timer;
use futures_lite::{AsyncRead, AsyncWrite, FutureExt, Stream};
use sansmcp_core::Result;
use sansmcp_core::model::{
    ElicitResult, FormElicitation, Root, SamplingRequest, SamplingResult, UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The async client. Its request methods are documented on [`crate::Client`].
pub type Client = crate::Client<Async>;

/// The [`Flavor`] of the async client.
#[derive(Debug)]
pub enum Async {}

impl Flavor for Async {}
impl Sealed for Async {
    const SENDS_IN_POLL: bool = true;
}

impl HttpRuntime for Async {
    #[cfg(feature = "http")]
    fn http_link(
        machine: sansmcp_core::http::HttpState,
        settings: &mut Settings,
        shared: &Arc<crate::connection::Shared>,
    ) -> Result<Box<dyn crate::connection::link::Link + Send>> {
        let network = std::mem::take(&mut settings.network).finish(&shared.limits)?;
        let client = crate::transport::async_http::AsyncHttp::new(network, shared.threads.clone());
        Ok(Box::new(crate::connection::http_link(
            machine,
            Arc::new(client),
            shared.clone(),
        )))
    }
}

impl Client {
    /// Connects with the default settings. Dropping the future cancels the attempt.
    pub fn connect<T: Into<Target>>(
        target: T,
    ) -> impl Future<Output = Result<Self>> + Send + use<T> {
        Self::builder(target).connect()
    }

    /// Cancels the calls of every clone, ends the session or the subprocess, and waits until that is done.
    ///
    /// Fails if closing went wrong, or if the connection had already been lost permanently. Dropping the last clone
    /// closes the client in the background, which does not finish if the program exits at once.
    pub async fn close(&self) -> Result<()> {
        let shared = self.shared();
        shared.close();
        let outcome = shared.closed().await;
        let timeout = async { _ = Timer::after(Threads::JOIN_TIMEOUT).await };
        shared.threads.join().or(timeout).await;
        outcome
    }
}

/// Gives a client that has begun to connect.
pub(crate) fn start(settings: Settings) -> Result<Client> {
    let (shared, background) = launch::<Async>(settings)?;
    smol::spawn(background).detach();
    Ok(Client::new(shared))
}

/// A handler's future is dropped if the server withdraws its question.
impl Builder<Async> {
    /// Connects and negotiates. Dropping the future cancels the attempt.
    pub async fn connect(self) -> Result<Client> {
        let client = start(self.settings)?;
        if let Err(error) = client.shared().connected().await {
            // No process may be left, even if the program now exits.
            drop(client.close().await);
            return Err(error);
        }
        Ok(client)
    }

    fn on<Q: QuestionKind, T>(
        self,
        handler: impl Fn(Client, Q) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<Q::Answer, HandlerError>> + Send + 'static,
    {
        self.set(|settings| {
            settings
                .handlers
                .set::<Q>(Arc::new(move |context, question| {
                    let client = Client::for_handler(context);
                    Box::pin(answer(question, &|asked| handler(client.clone(), asked)))
                }));
        })
    }

    /// Handles form elicitation, in which the server asks the user to fill in a form. Fields that you leave out get
    /// their defaults.
    pub fn on_form<T>(
        self,
        handler: impl Fn(Client, FormElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles URL elicitation, in which the server asks the user to visit a page.
    pub fn on_url<T>(
        self,
        handler: impl Fn(Client, UrlElicitation) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles sampling, in which the server asks your model to continue a conversation.
    pub fn on_sampling<T>(
        self,
        handler: impl Fn(Client, SamplingRequest) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: Future<Output = Result<SamplingResult, HandlerError>> + Send + 'static,
    {
        self.on(handler)
    }

    /// Handles the server's request for roots, the folders that it may work in.
    pub fn on_roots<T>(self, handler: impl Fn(Client) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Vec<Root>, HandlerError>> + Send + 'static,
    {
        self.on(move |client, ()| handler(client))
    }

    /// Handles a server's requests with a method of an extension. Parameters that do not fit `P` are refused with -32602.
    pub fn on_request<P, R, T>(
        self,
        method: &str,
        handler: impl Fn(Client, P) -> T + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + 'static,
        R: Serialize + 'static,
        T: Future<Output = Result<R, HandlerError>> + Send + 'static,
    {
        self.set(|settings| {
            settings.handlers.set_method(
                method,
                Arc::new(move |context, question| {
                    let client = Client::for_handler(context);
                    Box::pin(answer_extension(question, &|params| {
                        handler(client.clone(), params)
                    }))
                }),
            );
        })
    }

    /// Gets additional headers from `source`. It is called with `false` before the first request, and with `true`
    /// after a 401.
    #[cfg(feature = "http")]
    pub fn header_source<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<Vec<(String, String)>, HandlerError>> + Send + 'static,
    {
        self.headers_from(source)
    }

    /// Gets the bearer token from `source`. It is called with `false` before the first request, and with `true`
    /// after the server has refused the last token.
    #[cfg(feature = "http")]
    pub fn token_source<T>(self, source: impl Fn(bool) -> T + Send + Sync + 'static) -> Self
    where
        T: Future<Output = Result<String, HandlerError>> + Send + 'static,
    {
        self.tokens_from(source)
    }
}

impl<T> Stream for Listener<Async, T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_item(cx.waker())
    }
}

impl Target {
    /// An async byte stream of your own, with the traits of `futures-io`. Closing the client closes
    /// the writer, and drops both.
    pub fn async_stream(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> Self {
        let stream = AsyncStream::new(reader, writer);
        Self::with_transport(|_| Ok(Box::new(stream)))
    }
}

impl From<smol::net::TcpStream> for Target {
    fn from(socket: smol::net::TcpStream) -> Self {
        Self::async_stream(socket.clone(), socket)
    }
}

#[cfg(unix)]
impl From<smol::net::unix::UnixStream> for Target {
    fn from(socket: smol::net::unix::UnixStream) -> Self {
        Self::async_stream(socket.clone(), socket)
    }
}
