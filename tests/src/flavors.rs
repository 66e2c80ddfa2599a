//! Lets one `async fn` drive either client. For the blocking one, each `await` simply blocks.

use sansmcp::blocking::Blocking;
use sansmcp::model::*;
use sansmcp::server::HandlerError;
use sansmcp::smol::Async;
use sansmcp::{Builder, Call, Client, Listener, Result};
use smol::stream::StreamExt;

pub trait Answering<A>: Future<Output = Result<A, HandlerError>> + Send + 'static {}
impl<A, T: Future<Output = Result<A, HandlerError>> + Send + 'static> Answering<A> for T {}

macro_rules! flavors {
    ($($handler:ident($($argument:ident: $question:ty),*) -> $answer:ty;)*) => {
        pub trait Flavor: sansmcp::Flavor + Sized {
            fn connect(builder: Builder<Self>) -> impl Future<Output = Result<Client<Self>>> + Send;
            fn finish<T: Send>(call: Call<'_, T, Self>) -> impl Future<Output = Result<T>> + Send;
            fn close(client: &Client<Self>) -> impl Future<Output = Result<()>> + Send;
            fn next(listener: &mut Listener<Self>) -> impl Future<Output = Option<Result<Change>>> + Send;
            fn token_source(builder: Builder<Self>, source: impl Fn(bool) -> String + Send + Sync + 'static) -> Builder<Self>;
            $(fn $handler<T: Answering<$answer>>(
                builder: Builder<Self>,
                handler: impl Fn(Client<Self> $(, $question)*) -> T + Send + Sync + 'static,
            ) -> Builder<Self>;)*
        }

        impl Flavor for Blocking {
            async fn connect(builder: Builder<Self>) -> Result<Client<Self>> {
                builder.connect()
            }
            async fn finish<T: Send>(call: Call<'_, T, Self>) -> Result<T> {
                call.wait()
            }
            async fn close(client: &Client<Self>) -> Result<()> {
                client.close()
            }
            async fn next(listener: &mut Listener<Self>) -> Option<Result<Change>> {
                Iterator::next(listener)
            }
            fn token_source(builder: Builder<Self>, source: impl Fn(bool) -> String + Send + Sync + 'static) -> Builder<Self> {
                builder.token_source(move |refused| Ok(source(refused)))
            }
            $(fn $handler<T: Answering<$answer>>(
                builder: Builder<Self>,
                handler: impl Fn(Client<Self> $(, $question)*) -> T + Send + Sync + 'static,
            ) -> Builder<Self> {
                builder.$handler(move |client $(, $argument)*| smol::block_on(handler(client.clone() $(, $argument)*)))
            })*
        }

        impl Flavor for Async {
            async fn connect(builder: Builder<Self>) -> Result<Client<Self>> {
                builder.connect().await
            }
            async fn finish<T: Send>(call: Call<'_, T, Self>) -> Result<T> {
                call.await
            }
            async fn close(client: &Client<Self>) -> Result<()> {
                client.close().await
            }
            async fn next(listener: &mut Listener<Self>) -> Option<Result<Change>> {
                StreamExt::next(listener).await
            }
            fn token_source(builder: Builder<Self>, source: impl Fn(bool) -> String + Send + Sync + 'static) -> Builder<Self> {
                builder.token_source(move |refused| std::future::ready(Ok(source(refused))))
            }
            $(fn $handler<T: Answering<$answer>>(
                builder: Builder<Self>,
                handler: impl Fn(Client<Self> $(, $question)*) -> T + Send + Sync + 'static,
            ) -> Builder<Self> {
                builder.$handler(handler)
            })*
        }
    };
}

flavors! {
    on_form(form: FormElicitation) -> ElicitResult;
    on_url(url: UrlElicitation) -> ElicitResult;
    on_sampling(request: SamplingRequest) -> SamplingResult;
    on_roots() -> Vec<Root>;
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
        F::connect(self)
    }
}

/// Makes two tests of each `async fn name<F: Flavor>()`.
#[macro_export]
macro_rules! on_both_flavors {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn blocking() {
                smol::block_on(super::$name::<sansmcp::blocking::Blocking>());
            }

            #[test]
            $(#[$attribute])*
            fn smol() {
                smol::block_on(super::$name::<sansmcp::smol::Async>());
            }
        }
    )*};
}
