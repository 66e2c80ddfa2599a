//! The settings that only a hosted client has, none of which need be `Send`.

use super::connection::Connection;
use super::flavor::{Client, Hosted};
use crate::client::{Kind, Settings, Target};
use crate::connection::link::Link;
use crate::connection::observers::{Observation, Observers, observer};
use crate::connection::questions::{
    AnswerOutcome, Handlers, QuestionContext, QuestionKind, answer, answer_extension,
};
use crate::connection::{self, Command, FrameLink, Job, Shared, Spawn};
use crate::time::{Clock, Timer};
use crate::transport::{Transport, server};
use futures_lite::future::BoxedLocal;
use sansmcp_core::model::{
    ElicitResult, FormElicitation, LogMessage, Notification, Root, SamplingRequest, SamplingResult,
    UrlElicitation,
};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Direction, Instant, Question, Result, Status, Warning};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, mem};

#[cfg(feature = "http")]
use {
    crate::connection::chores::{ChoreOutcome, Performers, give_headers, give_token},
    crate::error::invalid,
    crate::sync::Signal,
    crate::transport::http::Http,
    sansmcp_core::http::{Chore, HttpState},
};

/// The settings that only a hosted client has. [`timer`](crate::Builder::timer) returns this builder.
///
/// Handlers and observers work as on [`crate::Builder`], but they run inside the [`Connection`], so one that blocks
/// stalls the client. A handler's future is dropped if its question is withdrawn.
#[must_use = "a builder does nothing until it builds"]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) timer: AnyTimer,
    transport: Option<Box<dyn Transport>>,
    pub(crate) handlers: Handlers<LocalHandler>,
    observers: Observers<LocalObserver>,
    #[cfg(feature = "http")]
    http_link: Option<MakeHttpLink>,
    #[cfg(feature = "http")]
    performers: Performers<LocalChores>,
}

type LocalObserver = Rc<dyn Fn(Observation)>;
type LocalHandler = Rc<dyn Fn(QuestionContext, Question) -> BoxedLocal<AnswerOutcome>>;
#[cfg(feature = "http")]
type MakeHttpLink = Rc<dyn Fn(HttpState, Arc<Shared>) -> Box<dyn Link>>;
#[cfg(feature = "http")]
type LocalChores = Rc<dyn Fn(Chore, Signal) -> BoxedLocal<ChoreOutcome>>;

/// The host's timer without its type.
#[derive(Clone)]
pub(crate) struct AnyTimer {
    now: Rc<dyn Fn() -> Instant>,
    sleep: Rc<dyn Fn(Duration) -> BoxedLocal<()>>,
}

impl Timer for AnyTimer {
    type Sleep = BoxedLocal<()>;

    fn now(&self) -> Instant {
        (self.now)()
    }

    fn sleep(&self, span: Duration) -> Self::Sleep {
        (self.sleep)(span)
    }
}

impl crate::client::Builder<Hosted> {
    /// Sets your timer, and returns the builder for the settings that only a hosted client has.
    pub fn timer(mut self, timer: impl Timer) -> Builder {
        let observers = mem::take(&mut self.settings.observers);
        let handlers = mem::take(&mut self.settings.handlers);
        let timer = Rc::new(timer);
        let clock = timer.clone();
        let sleep = move |span| {
            let sleep = timer.sleep(span);
            Box::pin(async { drop(sleep.await) }) as _
        };
        Builder {
            settings: self.settings,
            timer: AnyTimer {
                now: Rc::new(move || clock.now()),
                sleep: Rc::new(sleep),
            },
            transport: None,
            handlers: handlers.map(|handler| -> LocalHandler {
                Rc::new(move |context, question| handler(context, question))
            }),
            observers: observers
                .map(|observer| -> LocalObserver { Rc::new(move |seen| observer(seen)) }),
            #[cfg(feature = "http")]
            http_link: None,
            #[cfg(feature = "http")]
            performers: Performers::default(),
        }
    }
}

impl Builder {
    fn set(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// The settings for a further connection, unless the target or a recorder can serve only one.
    #[cfg(feature = "group")]
    pub(crate) fn try_clone(&self) -> Option<Self> {
        Some(Self {
            settings: self.settings.try_clone()?,
            timer: self.timer.clone(),
            transport: None,
            handlers: self.handlers.clone(),
            observers: self.observers.clone(),
            #[cfg(feature = "http")]
            http_link: self.http_link.clone(),
            #[cfg(feature = "http")]
            performers: self.performers.clone(),
        })
    }

    /// Sets the transport for [`Target::hosted`](crate::Target::hosted). It must already be open.
    pub fn transport(self, transport: impl Transport) -> Self {
        self.set(|builder| builder.transport = Some(Box::new(transport)))
    }

    fn on<Q: QuestionKind, T>(self, handler: impl Fn(Client, Q) -> T + 'static) -> Self
    where
        T: Future<Output = Result<Q::Answer, HandlerError>> + 'static,
    {
        self.set(|builder| {
            builder.handlers.set::<Q>(Rc::new(move |context, question| {
                let client = Client::for_handler(context);
                Box::pin(answer(question, &|asked| handler(client.clone(), asked)))
            }));
        })
    }

    /// Handles form elicitation, in which the server asks the user to fill in a form. Fields that you leave out get
    /// their defaults.
    pub fn on_form<T>(self, handler: impl Fn(Client, FormElicitation) -> T + 'static) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + 'static,
    {
        self.on(handler)
    }

    /// Handles URL elicitation, in which the server asks the user to visit a page.
    pub fn on_url<T>(self, handler: impl Fn(Client, UrlElicitation) -> T + 'static) -> Self
    where
        T: Future<Output = Result<ElicitResult, HandlerError>> + 'static,
    {
        self.on(handler)
    }

    /// Handles sampling, in which the server asks your model to continue a conversation.
    pub fn on_sampling<T>(self, handler: impl Fn(Client, SamplingRequest) -> T + 'static) -> Self
    where
        T: Future<Output = Result<SamplingResult, HandlerError>> + 'static,
    {
        self.on(handler)
    }

    /// Handles the server's request for roots, the folders that it may work in.
    pub fn on_roots<T>(self, handler: impl Fn(Client) -> T + 'static) -> Self
    where
        T: Future<Output = Result<Vec<Root>, HandlerError>> + 'static,
    {
        self.on(move |client, ()| handler(client))
    }

    /// Handles a server's requests with a method of an extension. Parameters that do not fit `P` are refused with -32602.
    pub fn on_request<P, R, T>(
        self,
        method: &str,
        handler: impl Fn(Client, P) -> T + 'static,
    ) -> Self
    where
        P: DeserializeOwned + 'static,
        R: Serialize + 'static,
        T: Future<Output = Result<R, HandlerError>> + 'static,
    {
        self.set(|builder| {
            builder.handlers.set_method(
                method,
                Rc::new(move |context, question| {
                    let client = Client::for_handler(context);
                    Box::pin(answer_extension(question, &|params| {
                        handler(client.clone(), params)
                    }))
                }),
            );
        })
    }

    /// See [`crate::Builder::on_log`].
    pub fn on_log(self, mut observer: impl FnMut(LogMessage) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Log(message) => observer(message)))
    }

    /// See [`crate::Builder::on_notification`].
    pub fn on_notification(self, mut observer: impl FnMut(Notification) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Notification(notification) => observer(notification)))
    }

    /// See [`crate::Builder::on_warning`].
    pub fn on_warning(self, mut observer: impl FnMut(Warning) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Warning(warning) => observer(warning)))
    }

    /// See [`crate::Builder::on_status`].
    pub fn on_status(self, mut observer: impl FnMut(Status) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Status(status) => observer(status)))
    }

    /// See [`crate::Builder::on_frame`].
    pub fn on_frame(self, mut observer: impl FnMut(Direction, &[u8]) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Frame(direction, frame) => observer(direction, &frame)))
    }

    /// See [`crate::Builder::on_stderr`].
    pub fn on_stderr(self, mut observer: impl FnMut(&str) + 'static) -> Self {
        self.set(|builder| observer!(builder.observers, Rc, Stderr(line) => observer(&line)))
    }

    /// Returns the client and its connection, which starts the handshake when it is first polled.
    ///
    /// Fails if a setting is wrong or missing, or if a subprocess cannot be started.
    pub fn build(mut self) -> Result<(Client, Connection)> {
        let shared = self.settings.make_shared(self.observers.queue());
        self.handlers.declare(&mut self.settings.config);
        let mut tasks: Vec<BoxedLocal<()>> = Vec::new();
        let link = self.open(&shared, &mut tasks)?;
        let (spawn, new_jobs) = self.job_queue();
        let start_job = self.job_starter();

        let own = shared.clone();
        let observers = self.observers;
        tasks.push(Box::pin(async move {
            let caught_up = |call| own.send(Command::CaughtUp(call));
            observers.run(&own.observations, caught_up).await;
        }));
        let inner = connection::ConnectionTask::new(
            link,
            self.timer,
            shared.clone(),
            spawn,
            self.settings.sink,
        );
        let connection = Connection::new(Box::pin(inner), new_jobs, start_job, tasks);
        Ok((Client::new(shared), connection))
    }

    /// Opens the target. A server in this process is added to `tasks`.
    fn open(
        &mut self,
        shared: &Arc<Shared>,
        tasks: &mut Vec<BoxedLocal<()>>,
    ) -> Result<Box<dyn Link>> {
        let settings = &mut self.settings;
        let config = mem::take(&mut settings.config);
        let kind = mem::replace(&mut settings.target.0, Kind::Hosted);
        Ok(match (kind, self.transport.take()) {
            #[cfg(feature = "http")]
            (Kind::Url(remote), _) => {
                #[cfg(not(target_family = "wasm"))]
                settings.network.refuse_settings()?;
                let missing = || invalid("a hosted client needs `http` for a URL");
                let http_link = self.http_link.take().ok_or_else(missing)?;
                let endpoint = settings
                    .endpoint
                    .take_endpoint(&remote.url, remote.headers)?;
                let machine = HttpState::new(shared.start_time(), config, endpoint);
                http_link(machine, shared.clone())
            }
            (Kind::Server(open), _) => {
                let (channel, server) = open(settings.reveal_errors);
                let clock = Clock::new(self.timer.clone(), shared.manual_clock.clone());
                tasks.push(Box::pin(server::run(server, clock)));
                Target::from(channel).0.open(config, shared)?
            }
            (Kind::Hosted, Some(transport)) => {
                Box::new(FrameLink::new(shared.start_time(), config, transport, None))
            }
            (other, _) => other.open(config, shared)?,
        })
    }

    /// Where the connection puts its jobs. The chores of `Builder::oauth` block, and get threads instead.
    fn job_queue(&mut self) -> (Spawn, mpsc::Receiver<Job>) {
        let (sender, jobs) = mpsc::channel();
        #[cfg(feature = "http")]
        let on_threads = mem::take(&mut self.settings.endpoint.performers);
        let spawn = move |job| match job {
            #[cfg(feature = "http")]
            Job::Chore(job) if on_threads.of(&job).is_some() => {
                let perform = on_threads.of(&job);
                job.run_on_a_thread(perform)
            }
            job => {
                drop(sender.send(job));
                Ok(())
            }
        };
        (Box::new(spawn), jobs)
    }

    /// What makes a future of each job.
    fn job_starter(&mut self) -> Box<dyn Fn(Job) -> BoxedLocal<()>> {
        let handlers = Rc::new(mem::take(&mut self.handlers));
        #[cfg(feature = "http")]
        let performers = mem::take(&mut self.performers);
        Box::new(move |job| match job {
            Job::Question(job) => {
                let handlers = handlers.clone();
                Box::pin(async move { job.run(&handlers).await })
            }
            #[cfg(feature = "http")]
            Job::Chore(job) => {
                let perform = performers.of(&job);
                Box::pin(async move { job.run(perform.as_deref()).await })
            }
        })
    }
}

#[cfg(feature = "http")]
impl Builder {
    /// Sets the HTTP client for the requests to a URL, including those of a sign-in.
    pub fn http(self, client: impl Http) -> Self {
        let client = Arc::new(client);
        let link: MakeHttpLink = Rc::new(move |machine, shared| {
            Box::new(connection::http_link(machine, client.clone(), shared))
        });
        self.set(|builder| builder.http_link = Some(link))
    }

    /// Gets the bearer token from `source`. It is called with `false` before the first request, and with `true`
    /// after the server has refused the last token.
    pub fn token_source<T>(mut self, source: impl Fn(bool) -> T + 'static) -> Self
    where
        T: Future<Output = Result<String, HandlerError>> + 'static,
    {
        self.settings.endpoint.use_tokens(None);
        self.performers.token = Some(Rc::new(move |chore, _| {
            Box::pin(give_token(chore, &source))
        }));
        self
    }

    /// Gets additional headers from `source`. It is called with `false` before the first request, and with `true`
    /// after a 401.
    pub fn header_source<T>(mut self, source: impl Fn(bool) -> T + 'static) -> Self
    where
        T: Future<Output = Result<Vec<(String, String)>, HandlerError>> + 'static,
    {
        self.settings.endpoint.use_header_source(None);
        self.performers.headers = Some(Rc::new(move |chore, _| {
            Box::pin(give_headers(chore, &source))
        }));
        self
    }

    /// Signs in with OAuth when the server asks for it. Your code does the work of the store and the browser.
    ///
    /// `perform` gets one [`Chore`] at a time, and each kind of chore documents what to return. Its future is
    /// dropped when the chore is no longer needed, unless the chore is a save. For `environment`, pass
    /// `auth::System`, or `web::System` in a browser.
    #[cfg(feature = "oauth")]
    pub fn sign_in<T>(
        mut self,
        oauth: sansmcp_core::auth::OAuth,
        environment: impl sansmcp_core::auth::Environment,
        perform: impl Fn(Chore) -> T + 'static,
    ) -> Self
    where
        T: Future<Output = Result<Option<String>, HandlerError>> + 'static,
    {
        self.settings.endpoint.use_oauth(oauth, environment, None);
        self.performers.token = Some(Rc::new(move |chore, _| Box::pin(perform(chore))));
        self
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}
