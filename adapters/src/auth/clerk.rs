//! Does the chores of a sign-in, in order, on one thread.

use super::Parts;
use crate::driver::Workers;
use crate::sync::{Signal, panic_message};
use sansmcp_core::http::Chore;
use sansmcp_core::server::HandlerError;
use sansmcp_core::{Error, ErrorKind, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};

type Report = Box<dyn FnOnce(Result<Option<String>>) + Send>;
/// A chore, the signal that it is void, and who wants to know.
type Order = (Chore, Signal, Report);

pub(crate) struct Clerk {
    /// Until the thread is started.
    idle: Option<(Parts, Receiver<Order>)>,
    orders: Option<Sender<Order>>,
    void: Signal,
}

impl Clerk {
    pub(super) fn new(parts: Parts) -> Self {
        let (orders, inbox) = mpsc::channel();
        Self {
            idle: Some((parts, inbox)),
            orders: Some(orders),
            void: Signal::default(),
        }
    }

    pub(crate) fn begin(&mut self, workers: &Workers, chore: Chore, report: Report) -> Result<()> {
        std::mem::take(&mut self.void).set();
        if let Some((parts, inbox)) = self.idle.take() {
            workers.thread("sign-in", move || work(parts, &inbox))?;
        }
        let sent = self
            .orders
            .as_ref()
            .and_then(|orders| orders.send((chore, self.void.clone(), report)).ok());
        sent.ok_or_else(|| Error::new(ErrorKind::Closed, "the sign-in has stopped"))
    }

    pub(crate) fn dismiss(&mut self) {
        self.void.set();
        self.orders = None;
    }
}

fn work(mut parts: Parts, inbox: &Receiver<Order>) {
    let mut lock = None;
    for (chore, void, report) in inbox {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            perform(&mut parts, &mut lock, chore, &void)
        }));
        let outcome = outcome.unwrap_or_else(|payload| {
            Err(format!("it panicked: {}", panic_message(&*payload)).into())
        });
        report(outcome.map_err(|error| Error::new(ErrorKind::Unauthorized, error.to_string())));
    }
}

fn perform(
    parts: &mut Parts,
    lock: &mut Option<Box<dyn Send>>,
    chore: Chore,
    void: &Signal,
) -> Result<Option<String>, HandlerError> {
    Ok(match chore {
        // What is to be saved is saved even if the client has closed since: it may be a rotated token.
        Chore::Save { key, document, .. } => parts.store.save(&key, &document).map(|()| None)?,
        Chore::Release => {
            *lock = None;
            parts.browser.finish();
            None
        }
        _ if void.is_set() => None,
        Chore::Load {
            key,
            lock: exclusive,
            ..
        } => {
            *lock = None;
            *lock = exclusive
                .then(|| parts.store.lock(&key, &|| void.is_set()))
                .transpose()?;
            parts.store.load(&key)?
        }
        Chore::Listen { preferred, .. } => Some(parts.browser.redirect_uri(preferred.as_deref())?),
        Chore::Browse { url, .. } => Some(parts.browser.visit(&url, &|| void.is_set())?),
        Chore::Assertion { issuer, .. } => Some(parts
            .assertion
            .as_mut()
            .ok_or("this grant needs `SignIn::assertion`")?(
            &issuer
        )?),
        _ => return Err("this client cannot do that".into()),
    })
}
