//! HTTP by ureq. Each exchange runs on a thread, with an agent that no other exchange is using.

use super::frames::READ_BYTES;
use super::http::{Http, HttpError, ResponseSink};
use super::net::connector::default_agent;
use super::net::{KeepAlive, Network, Origin, Pool, exchange_error};
use crate::threads::Threads;
use async_channel::Sender;
use sansmcp_core::http::Bytes;
use sansmcp_core::http::types::header::{CONTENT_LENGTH, CONTENT_TYPE};
use sansmcp_core::http::types::{Request, Response, StatusCode, Uri, response};
use std::io::{self, Read};
use std::sync::Arc;
use std::{fmt, mem};
use ureq::{Agent, Body, SendBody};

/// How many pieces of a response a thread may read ahead of the connection.
const READ_AHEAD: usize = 4;
/// The buffer for a body starts so small, since thousands of streams may be open.
const FIRST_BUFFER: usize = 2 << 10;

/// An HTTP client that uses [ureq](https://docs.rs/ureq). The blocking client uses it, and a hosted one can.
///
/// With an agent of your own you have ureq's SOCKS proxies, TLS settings and middleware:
///
/// ```no_run
/// use sansmcp::blocking::{Client, Ureq, ureq};
///
/// let proxy = ureq::Proxy::new("socks5h://localhost:1080")?; // needs ureq's feature `socks-proxy`
/// let agent = ureq::Agent::config_builder().proxy(Some(proxy)).build().new_agent();
/// let client = Client::builder("http://shop.internal/mcp").http(Ureq::from(agent)).connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The connections are then ureq's: HTTPS needs one of its TLS features, and it sets no TCP keep-alive.
/// Its settings for redirects, for statuses as errors and for the time that a response may take are
/// overridden, since the client decides those.
pub struct Ureq {
    new_agent: Arc<NewAgent>,
    /// The agents are the user's, so each request has to override some of their settings.
    is_foreign: bool,
    /// An agent stands for one connection, since shutting it down is the only way to abort an exchange.
    idle: Pool<Agent>,
    pub(crate) threads: Threads,
}

/// Makes an agent for the origin of a URL.
type NewAgent = dyn Fn(&Uri) -> io::Result<Agent> + Send + Sync;

impl Ureq {
    /// Creates the blocking client's default, which uses the environment's proxies and the system's certificates.
    pub fn new() -> Self {
        Self::with_network(Network::default())
    }

    /// Uses the agents that `new_agent` makes, for example with `Agent::with_parts`.
    ///
    /// It must not block, and must make a new agent each time: an exchange is aborted by shutting its
    /// agent down, and that ends every clone.
    pub fn from_fn(new_agent: impl Fn() -> Agent + Send + Sync + 'static) -> Self {
        Self::with_agents(Arc::new(move |_| Ok(new_agent())), true)
    }

    pub(crate) fn with_network(network: Network) -> Self {
        let network = Arc::new(network);
        Self::with_agents(Arc::new(move |uri| default_agent(&network, uri)), false)
    }

    #[cfg(feature = "group")]
    pub(crate) fn without_connections(&self) -> Self {
        Self::with_agents(self.new_agent.clone(), self.is_foreign)
    }

    fn with_agents(new_agent: Arc<NewAgent>, is_foreign: bool) -> Self {
        Self {
            new_agent,
            is_foreign,
            idle: Pool::default(),
            threads: Threads::default(),
        }
    }
}

impl Default for Ureq {
    fn default() -> Self {
        Self::new()
    }
}

/// Uses new agents with this one's configuration. A connector or resolver that was given to
/// `Agent::with_parts` is no part of that, and needs [`Ureq::from_fn`].
impl From<Agent> for Ureq {
    fn from(agent: Agent) -> Self {
        let config = agent.config().clone();
        Self::from_fn(move || config.new_agent())
    }
}

/// What the thread of an exchange has read since it last sent one of these to its future.
#[derive(Default)]
struct Message {
    head: Option<response::Parts>,
    body: Vec<u8>,
    end: Option<Result<(), HttpError>>,
}

impl Message {
    fn failure(why: &str) -> Self {
        Self {
            end: Some(Err(why.into())),
            ..Self::default()
        }
    }
}

impl Http for Ureq {
    async fn exchange(
        &self,
        request: Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> Result<(), HttpError> {
        let origin = Origin::of(request.uri());
        // ureq itself checks that a kept connection is still open.
        let agent = match self.idle.take(&origin, |_| true) {
            Some(agent) => agent,
            None => {
                (self.new_agent)(request.uri()).map_err(|error| HttpError::Unsent(error.into()))?
            }
        };
        let mut abort = AbortOnDrop(Some(agent.clone()));
        let (sender, messages) = async_channel::bounded(READ_AHEAD);
        let is_foreign = self.is_foreign;
        let spawned = self.threads.spawn(move || {
            let mut last = Message::default();
            let response = send(&agent, request, is_foreign);
            last.end = Some(response.and_then(|response| read(response, &mut last, &sender)));
            drop(sender.send_blocking(last));
        });
        spawned.map_err(|error| HttpError::Unsent(error.into()))?;

        let next = async || {
            let panicked = |_| Message::failure("the HTTP client panicked");
            messages.recv().await.unwrap_or_else(panicked)
        };
        let mut message = next().await;
        let mut keep_alive = KeepAlive::default();
        if let Some(head) = message.head.take() {
            keep_alive = KeepAlive::of(&head.headers);
            let mut body = sink.head(head.status, head.headers);
            body.write(&message.body).await;
            while message.end.is_none() {
                message = next().await;
                body.write(&message.body).await;
            }
        }
        message.end.transpose()?;
        if let Some(agent) = abort.0.take() {
            self.idle.put(origin, keep_alive, agent);
        }
        Ok(())
    }
}

/// Closes the agent's connection, which wakes the thread that is blocked on it.
struct AbortOnDrop(Option<Agent>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(agent) = self.0.take() {
            agent.shutdown();
        }
    }
}

/// Passes a response on piece by piece. What has not been passed on by the end stays in `unsent`.
fn read(
    response: Response<Body>,
    unsent: &mut Message,
    sender: &Sender<Message>,
) -> Result<(), HttpError> {
    let (head, body) = response.into_parts();
    let short_length = body
        .content_length()
        .filter(|length| *length < FIRST_BUFFER as u64);
    // Each message wakes another thread, and a part of a JSON document is of no use to it.
    let is_one_piece = short_length.is_some() && is_json(&head);
    unsent.head = Some(head);
    // One byte more, so that a whole body does not fill the buffer and make it grow.
    let mut buffer = vec![0; short_length.map_or(FIRST_BUFFER, |length| length as usize + 1)];
    let mut reader = body.into_reader();
    loop {
        if !is_one_piece || unsent.body.len() >= FIRST_BUFFER {
            let passed_on = sender.send_blocking(mem::take(unsent));
            passed_on.map_err(|_| "the exchange was aborted")?;
        }
        let count = reader.read(&mut buffer).map_err(exchange_error)?;
        if count == 0 {
            return Ok(());
        }
        unsent.body.extend_from_slice(&buffer[..count]);
        if count == buffer.len() {
            buffer.resize(READ_BYTES, 0);
        }
    }
}

fn is_json(head: &response::Parts) -> bool {
    let media_type = head.headers.get(CONTENT_TYPE);
    head.status == StatusCode::OK
        && media_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"))
}

fn send(
    agent: &Agent,
    request: Request<Bytes>,
    is_foreign: bool,
) -> Result<Response<Body>, HttpError> {
    let (mut head, body) = request.into_parts();
    let mut unread = &body[..];
    let run = |request: Request<SendBody<'_>>| match is_foreign {
        true => send_configured(agent, request),
        false => agent.run(request),
    };
    let outcome = if body.is_empty() {
        run(Request::from_parts(head, SendBody::none()))
    } else {
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        run(Request::from_parts(
            head,
            SendBody::from_reader(&mut unread),
        ))
    };
    // ureq reads the body only once it is connected, and a server runs nothing without the body.
    let is_body_unread = unread.len() == body.len();
    outcome.map_err(|error| match error {
        // The default agent's connector wraps its errors so.
        ureq::Error::Other(error) if is_body_unread => HttpError::Unsent(error),
        error if is_body_unread && !body.is_empty() => HttpError::Unsent(error.into_io().into()),
        error => exchange_error(error.into_io()),
    })
}

/// Runs the request with the settings that [`Http`] demands, whatever the agent has.
fn send_configured(
    agent: &Agent,
    request: Request<SendBody<'_>>,
) -> Result<Response<Body>, ureq::Error> {
    let request = agent
        .configure_request(request)
        // The body of a refusal tells which protocol revision to fall back to.
        .http_status_as_error(false)
        // ureq would take custom headers to other origins.
        .max_redirects(0)
        // A stream may rightly be silent for days.
        .timeout_global(None)
        .timeout_per_call(None)
        .timeout_per_read(None)
        .timeout_recv_response(None)
        .timeout_recv_body(None);
    agent.run(request.build())
}

impl fmt::Debug for Ureq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ureq").finish_non_exhaustive()
    }
}
