//! Lets one `async fn` drive any client. For the blocking one, each `await` simply blocks.

use crate::host::{Reqwest, on_a_tokio_thread, runtime};
use sansmcp::blocking::Blocking;
use sansmcp::group::Group;
use sansmcp::hosted::Hosted;
use sansmcp::model::*;
use sansmcp::server::HandlerError;
use sansmcp::smol::Async;
use sansmcp::{Builder, Call, Client, Listener, Result};
use smol::future::Boxed;
use smol::stream::StreamExt;
use std::future::ready;
use std::sync::{Arc, mpsc};

pub trait Flavor: sansmcp::Flavor + Sized {
    fn connect(
        builder: Builder<Self>,
        handlers: Handlers<Self>,
    ) -> impl Future<Output = Result<Client<Self>>> + Send;
    fn join(group: &Arc<Group<Self>>, name: &str, builder: Builder<Self>, handlers: Handlers<Self>);
    fn close(client: &Client<Self>) -> impl Future<Output = Result<()>> + Send;
    fn next<T: Send>(
        listener: &mut Listener<Self, T>,
    ) -> impl Future<Output = Option<Result<T>>> + Send;

    fn finish<T: Send>(call: Call<'_, T, Self>) -> impl Future<Output = Result<T>> + Send {
        call
    }
}

type Handler<Q, A> = Option<Box<dyn Fn(Q) -> Boxed<Result<A, HandlerError>> + Send + Sync>>;

#[derive(serde::Deserialize)]
pub struct Parcel {
    pub books: u32,
}

/// Handlers in one form, which each flavor takes in its own.
pub struct Handlers<F: Flavor> {
    form: Handler<(Client<F>, FormElicitation), ElicitResult>,
    url: Handler<(Client<F>, UrlElicitation), ElicitResult>,
    sampling: Handler<(Client<F>, SamplingRequest), SamplingResult>,
    roots: Handler<(Client<F>,), Vec<Root>>,
    tokens: Handler<bool, String>,
    headers: Handler<bool, Vec<(String, String)>>,
    /// For the method `shop/weigh`.
    weigh: Handler<(Client<F>, Parcel), Json>,
}

impl<F: Flavor> Default for Handlers<F> {
    fn default() -> Self {
        Self {
            form: None,
            url: None,
            sampling: None,
            roots: None,
            tokens: None,
            headers: None,
            weigh: None,
        }
    }
}

macro_rules! setters {
    ($($name:ident: $field:ident($($argument:ident: $question:ty),*) -> $answer:ty;)*) => {$(
        pub fn $name<T>(mut self, handler: impl Fn(Client<F> $(, $question)*) -> T + Send + Sync + 'static) -> Self
        where
            T: Future<Output = Result<$answer, HandlerError>> + Send + 'static,
        {
            self.$field = Some(Box::new(move |(client, $($argument),*)| Box::pin(handler(client $(, $argument)*))));
            self
        }
    )*};
}

impl<F: Flavor> Handlers<F> {
    setters! {
        on_form: form(form: FormElicitation) -> ElicitResult;
        on_url: url(url: UrlElicitation) -> ElicitResult;
        on_sampling: sampling(request: SamplingRequest) -> SamplingResult;
        on_roots: roots() -> Vec<Root>;
        on_weigh: weigh(parcel: Parcel) -> Json;
    }

    pub fn token_source(mut self, source: impl Fn(bool) -> String + Send + Sync + 'static) -> Self {
        self.tokens = Some(Box::new(move |refused| {
            Box::pin(ready(Ok(source(refused))))
        }));
        self
    }

    pub fn header_source(
        mut self,
        source: impl Fn(bool) -> Result<Vec<(String, String)>, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        self.headers = Some(Box::new(move |refused| Box::pin(ready(source(refused)))));
        self
    }

    pub fn connect(self, builder: Builder<F>) -> impl Future<Output = Result<Client<F>>> + Send {
        F::connect(builder, self)
    }
}

/// Gives a builder the handlers, each with `finish` around its future.
macro_rules! install {
    ($builder:expr, $handlers:expr, $finish:path) => {{
        let (mut builder, handlers) = ($builder, $handlers);
        if let Some(form) = handlers.form {
            builder =
                builder.on_form(move |client, asked| $finish(form((client.to_owned(), asked))));
        }
        if let Some(url) = handlers.url {
            builder = builder.on_url(move |client, asked| $finish(url((client.to_owned(), asked))));
        }
        if let Some(sampling) = handlers.sampling {
            builder = builder
                .on_sampling(move |client, asked| $finish(sampling((client.to_owned(), asked))));
        }
        if let Some(roots) = handlers.roots {
            builder = builder.on_roots(move |client| $finish(roots((client.to_owned(),))));
        }
        if let Some(weigh) = handlers.weigh {
            builder = builder.on_request("shop/weigh", move |client, parcel| {
                $finish(weigh((client.to_owned(), parcel)))
            });
        }
        if let Some(headers) = handlers.headers {
            builder = builder.header_source(move |refused| $finish(headers(refused)));
        }
        if let Some(tokens) = handlers.tokens {
            builder = builder.token_source(move |refused| $finish(tokens(refused)));
        }
        builder
    }};
}

impl Flavor for Blocking {
    fn join(
        group: &Arc<Group<Self>>,
        name: &str,
        builder: Builder<Self>,
        handlers: Handlers<Self>,
    ) {
        group.add(name, install!(builder, handlers, smol::block_on));
    }

    async fn connect(builder: Builder<Self>, handlers: Handlers<Self>) -> Result<Client<Self>> {
        install!(builder, handlers, smol::block_on).connect()
    }

    async fn close(client: &Client<Self>) -> Result<()> {
        client.close()
    }

    async fn next<T: Send>(listener: &mut Listener<Self, T>) -> Option<Result<T>> {
        Iterator::next(listener)
    }

    async fn finish<T: Send>(call: Call<'_, T, Self>) -> Result<T> {
        call.wait()
    }
}

impl Flavor for Async {
    fn join(
        group: &Arc<Group<Self>>,
        name: &str,
        builder: Builder<Self>,
        handlers: Handlers<Self>,
    ) {
        group.add(name, install!(builder, handlers, std::convert::identity));
    }

    async fn connect(builder: Builder<Self>, handlers: Handlers<Self>) -> Result<Client<Self>> {
        install!(builder, handlers, std::convert::identity)
            .connect()
            .await
    }

    async fn close(client: &Client<Self>) -> Result<()> {
        client.close().await
    }

    async fn next<T: Send>(listener: &mut Listener<Self, T>) -> Option<Result<T>> {
        StreamExt::next(listener).await
    }
}

impl Flavor for Hosted {
    fn join(
        group: &Arc<Group<Self>>,
        name: &str,
        builder: Builder<Self>,
        handlers: Handlers<Self>,
    ) {
        let (group, name, (joined, has_joined)) = (group.clone(), name.to_owned(), mpsc::channel());
        std::thread::spawn(move || {
            let builder = builder.timer(tokio::time::sleep).http(Reqwest::default());
            let running = group.host(&name, install!(builder, handlers, std::convert::identity));
            drop(group);
            joined.send(()).unwrap();
            runtime().block_on(running);
        });
        has_joined.recv().unwrap();
    }

    async fn connect(builder: Builder<Self>, handlers: Handlers<Self>) -> Result<Client<Self>> {
        let client = on_a_tokio_thread(move || {
            let builder = builder.timer(tokio::time::sleep).http(Reqwest::default());
            install!(builder, handlers, std::convert::identity).build()
        })?;
        client.connected().await.map(|()| client)
    }

    async fn close(client: &Client<Self>) -> Result<()> {
        client.close().await
    }

    async fn next<T: Send>(listener: &mut Listener<Self, T>) -> Option<Result<T>> {
        listener.next().await
    }
}

/// `.go().await` in place of `.wait()`, `.await` or `.connect()`.
pub trait Go<T> {
    fn go(self) -> impl Future<Output = Result<T>> + Send;
}

impl<T: Send, F: Flavor> Go<T> for Call<'_, T, F> {
    fn go(self) -> impl Future<Output = Result<T>> + Send {
        F::finish(self)
    }
}

impl<F: Flavor> Go<Client<F>> for Builder<F> {
    fn go(self) -> impl Future<Output = Result<Client<F>>> + Send {
        Handlers::default().connect(self)
    }
}

/// Makes a test for each flavor of each `async fn name<F: Flavor>()`.
#[macro_export]
macro_rules! on_every_flavor {
    ($($cases:tt)*) => {
        $crate::on_flavors!([blocking::Blocking, smol::Async, hosted::Hosted] $($cases)*);
    };
}

/// The same for the flavors that bring their own threads and HTTP client.
#[macro_export]
macro_rules! on_built_in_runtimes {
    ($($cases:tt)*) => {
        $crate::on_flavors!([blocking::Blocking, smol::Async] $($cases)*);
    };
}

#[macro_export]
macro_rules! on_flavors {
    (@case [$($module:ident::$flavor:ident),*] $attributes:tt $name:ident) => {
        mod $name {
            $($crate::on_flavors!(@test $module::$flavor $attributes $name);)*
        }
    };
    (@test $module:ident::$flavor:ident [$(#[$attribute:meta])*] $name:ident) => {
        #[test]
        $(#[$attribute])*
        fn $module() {
            ::smol::block_on(super::$name::<sansmcp::$module::$flavor>());
        }
    };
    ($flavors:tt $($(#[$attribute:meta])* $name:ident),* $(,)?) => {
        $($crate::on_flavors!(@case $flavors [$(#[$attribute])*] $name);)*
    };
}
