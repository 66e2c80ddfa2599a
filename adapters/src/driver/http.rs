//! Joins an `HttpState` to an HTTP stack, and does its chores.

use super::{Driver, Link};
use crate::sync::{BoxFuture, catch_panic};
use sansmcp_core::http::{Bytes, Chore, ChoreId, End, ExchangeId, HttpState, Transmit, types};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{CallId, Error, ErrorKind, Instant, Result};
use std::sync::Arc;

/// An HTTP client. Its methods are called under the driver's lock, and must not block.
pub(crate) trait Stack: Send + Sync {
    /// Begins an exchange. `volunteer` is its call, if that call's caller is about to assist.
    fn send(
        self: Arc<Self>,
        driver: &Arc<Driver>,
        exchange: ExchangeId,
        request: types::Request<Bytes>,
        volunteer: Option<CallId>,
    ) -> Result<()>;
    fn abort(&self, exchange: ExchangeId);
    /// Closes the idle connections, and keeps no more.
    fn shut_down(&self);
}

/// A stack, with the way for callers to assist it if it has one.
pub(crate) type Stacked = (Arc<dyn Stack>, Option<Arc<dyn super::Assist>>);

type TokenSource = dyn Fn(bool) -> BoxFuture<Result<String, HandlerError>> + Send + Sync;

/// Who does the machine's chores.
#[derive(Default)]
pub(crate) enum Chores {
    #[default]
    Nobody,
    Tokens(Arc<TokenSource>),
    #[cfg(feature = "oauth")]
    SignIn(crate::auth::Clerk),
}

pub(crate) struct HttpLink {
    pub(crate) machine: HttpState,
    pub(crate) stack: Arc<dyn Stack>,
    pub(crate) chores: Chores,
}

impl HttpLink {
    #[inline]
    pub(super) fn transmit(
        &mut self,
        driver: &Arc<Driver>,
        now: Instant,
        mut volunteer: Option<CallId>,
    ) {
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange,
                    call,
                    request,
                    ..
                } => {
                    let volunteer = volunteer.take_if(|volunteer| Some(*volunteer) == call);
                    if let Err(error) = self
                        .stack
                        .clone()
                        .send(driver, exchange, request, volunteer)
                    {
                        self.machine.handle_end(now, exchange, End::Unsent(error));
                    }
                }
                Transmit::Abort(exchange) => self.stack.abort(exchange),
                Transmit::Chore(id, chore) => {
                    if let Err(error) = self.begin_chore(driver, id, chore) {
                        self.machine.handle_chore(now, id, Err(error));
                    }
                }
                _ => {}
            }
        }
    }

    fn begin_chore(&mut self, driver: &Arc<Driver>, id: ChoreId, chore: Chore) -> Result<()> {
        let failed = |message: String| Error::new(ErrorKind::Unauthorized, message);
        let own = driver.clone();
        let report =
            move |outcome| own.on_http(|machine, now| machine.handle_chore(now, id, outcome));
        match (&mut self.chores, chore) {
            (Chores::Tokens(source), Chore::Token { refused, .. }) => {
                let source = source.clone();
                let task = async move {
                    let token = catch_panic(async { source(refused).await })
                        .await
                        .unwrap_or_else(|panic| Err(panic.into()));
                    report(token.map(Some).map_err(|error| failed(error.to_string())));
                };
                driver.run_handler(Box::pin(task))
            }
            #[cfg(feature = "oauth")]
            (Chores::SignIn(clerk), chore) => clerk.begin(&driver.workers, chore, Box::new(report)),
            _ => Err(failed("this client cannot do that".into())),
        }
    }

    pub(super) fn shut_down(&mut self) {
        self.stack.shut_down();
        #[cfg(feature = "oauth")]
        if let Chores::SignIn(clerk) = &mut self.chores {
            clerk.dismiss();
        }
    }
}

impl Driver {
    /// Tells the HTTP machine something.
    #[inline]
    pub(crate) fn on_http(self: &Arc<Self>, work: impl FnOnce(&mut HttpState, Instant)) {
        self.update(|state, now| {
            if let Link::Http(link) = &mut state.link {
                work(&mut link.machine, now);
            }
        });
    }
}
