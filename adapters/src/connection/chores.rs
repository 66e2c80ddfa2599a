//! The chores of the HTTP machine, which the user's code does: getting a token or headers, and the steps of a sign-in.

use super::command::Command;
use super::shared::Shared;
use crate::sync::{Signal, Trigger, catch_panic, signal};
use futures_lite::future::{Boxed, block_on};
use futures_util::future::OptionFuture;
use sansmcp_core::http::{Chore, ChoreId};
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) type ChoreOutcome = Result<Option<String>, HandlerError>;
/// Does a chore on a thread. The signal fires when the chore is cancelled.
pub(crate) type SendChores = Arc<dyn Fn(Chore, Signal) -> Boxed<ChoreOutcome> + Send + Sync>;

/// Has a source of tokens do a chore. It holds nothing to release.
pub(crate) fn give_token<T>(
    chore: Chore,
    source: &dyn Fn(bool) -> T,
) -> impl Future<Output = ChoreOutcome> + use<T>
where
    T: Future<Output = Result<String, HandlerError>>,
{
    let token = match chore {
        Chore::Token { refused, .. } => Some(source(refused)),
        _ => None,
    };
    async { OptionFuture::from(token).await.transpose() }
}

/// The same for a source of headers.
pub(crate) fn give_headers<T>(
    chore: Chore,
    source: &dyn Fn(bool) -> T,
) -> impl Future<Output = ChoreOutcome> + use<T>
where
    T: Future<Output = Result<Vec<(String, String)>, HandlerError>>,
{
    let headers = source(matches!(chore, Chore::Headers { refused: true, .. }));
    async {
        Ok(Some(serde_json::to_string(&BTreeMap::from_iter(
            headers.await?,
        ))?))
    }
}

/// Who does which chores. `P` points to a closure, which is `Send` unless the client is hosted.
#[derive(Clone)]
pub(crate) struct Performers<P> {
    pub(crate) headers: Option<P>,
    /// A source of tokens, or the parts of a sign-in.
    pub(crate) token: Option<P>,
}

impl<P> Default for Performers<P> {
    fn default() -> Self {
        Self {
            headers: None,
            token: None,
        }
    }
}

impl<P: Clone> Performers<P> {
    pub(crate) fn of(&self, job: &ChoreJob) -> Option<P> {
        match job.chore {
            Chore::Headers { .. } => self.headers.clone(),
            _ => self.token.clone(),
        }
    }
}

/// Makes jobs of chores. Each cancels the one before it, and so does dropping this.
#[derive(Default)]
pub(super) struct Chores {
    cancel_last: Option<Trigger>,
    last_done: Option<Signal>,
}

impl Chores {
    pub(super) fn job(&mut self, shared: Arc<Shared>, id: ChoreId, chore: Chore) -> ChoreJob {
        let (cancel, cancelled) = signal();
        self.cancel_last = Some(cancel);
        let (finish, done) = signal();
        let previous = self.last_done.replace(done);
        ChoreJob {
            // A source that is stuck must not hold up the next try.
            previous: previous
                .filter(|_| !matches!(chore, Chore::Token { .. } | Chore::Headers { .. })),
            cancelled,
            finish,
            shared,
            id,
            chore,
        }
    }
}

pub(crate) struct ChoreJob {
    shared: Arc<Shared>,
    id: ChoreId,
    chore: Chore,
    /// Fires when the chore before is done, since the steps of a sign-in go in order.
    previous: Option<Signal>,
    cancelled: Signal,
    finish: Trigger,
}

impl ChoreJob {
    pub(crate) fn run_on_a_thread(self, perform: Option<SendChores>) -> sansmcp_core::Result<()> {
        let threads = self.shared.threads.clone();
        threads.spawn(move || block_on(self.run(perform.as_deref())))
    }

    /// `perform` is given the signal of cancellation, for when it blocks and so cannot be dropped.
    pub(crate) async fn run<T: Future<Output = ChoreOutcome>>(
        self,
        perform: Option<&(impl Fn(Chore, Signal) -> T + ?Sized)>,
    ) {
        if let Some(previous) = &self.previous {
            previous.fired().await;
        }
        let must_finish = match self.chore {
            // What is to be saved is saved even if the client has closed since: it may be a rotated token.
            #[cfg(feature = "oauth")]
            Chore::Save { .. } => true,
            Chore::Release => true,
            _ => false,
        };
        #[cfg(feature = "oauth")]
        if let Chore::Browse { .. } | Chore::ShowCode { .. } = self.chore {
            self.shared.count_sign_in();
        }
        let work = catch_panic(async {
            let perform = perform.ok_or("this client cannot do that")?;
            perform(self.chore, self.cancelled.clone()).await
        });
        let outcome = match must_finish {
            true => work.await,
            false => self.cancelled.interrupt(work).await.unwrap_or(Ok(Ok(None))),
        };
        let outcome = outcome.unwrap_or_else(|panic| Err(format!("it panicked: {panic}").into()));
        self.finish.fire();
        let refusal = |error: HandlerError| {
            Error::new(ErrorKind::Unauthorized, error.to_string()).with_source(error)
        };
        self.shared
            .send(Command::ChoreDone(self.id, outcome.map_err(refusal)));
    }
}
