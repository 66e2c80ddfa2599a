//! Who polls an async client's connection: a caller that awaits its call, or else a task in the background.
//!
//! The last caller to find no news is woken in the task's place, so that an answer is read where it is
//! wanted and crosses no thread. A future may be left unpolled, so the task looks in after a while.

use crate::background::Driver;
use crate::clock::Sleeper;
use crate::mailbox::{Mailbox, News, Runner};
use crate::sync::{keep, lock};
use sansmcp_core::CallId;
use smol::Timer;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

/// How long the connection may wait for a caller that has been woken for it.
const LINGER: Duration = Duration::from_millis(10);

pub(super) struct Callers {
    pub(super) driver: Arc<Driver>,
    rota: Arc<Rota>,
}

#[derive(Default)]
struct Rota {
    state: Mutex<State>,
    task: OnceLock<Waker>,
}

#[derive(Default)]
struct State {
    /// The caller to wake next, and the one that was woken last and has not come yet.
    next: Option<CallId>,
    next_waker: Option<Waker>,
    summoned: Option<CallId>,
    /// A caller has come since the task last looked in.
    has_caller: bool,
    /// The task will look in again.
    is_watched: bool,
}

impl Rota {
    fn wake_task(&self) {
        self.task.get().into_iter().for_each(Waker::wake_by_ref);
    }

    fn offer(&self, call: CallId, waker: &Waker) {
        let mut state = lock(&self.state);
        keep(&mut state.next_waker, waker);
        (state.next, state.has_caller) = (Some(call), true);
        if !mem::replace(&mut state.is_watched, true) {
            drop(state);
            self.wake_task();
        }
    }

    /// Takes the connection back from the callers, and says whether to do so again later.
    fn look_in(&self) -> bool {
        let mut state = lock(&self.state);
        let has_caller = state.has_caller;
        let _old = mem::replace(
            &mut *state,
            State {
                is_watched: has_caller,
                ..State::default()
            },
        );
        drop(state);
        has_caller
    }
}

impl Wake for Rota {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        state.summoned = state.next.take();
        let caller = state.next_waker.take().filter(|_| state.summoned.is_some());
        drop(state);
        caller.map_or_else(|| self.wake_task(), Waker::wake);
    }
}

impl Callers {
    pub(super) fn new() -> Arc<Self> {
        let (driver, rota) = (Driver::new(), Arc::<Rota>::default());
        driver.set_background(&rota.clone().into());
        Arc::new(Self { driver, rota })
    }

    /// The background task's work, until the connection has ended.
    pub(super) async fn stand_in(&self) {
        let mut next_look: Option<Timer> = None;
        let attend = |cx: &mut Context<'_>| {
            self.rota.task.get_or_init(|| cx.waker().clone());
            if next_look.is_none() && lock(&self.rota.state).is_watched {
                next_look = Some(Timer::after(LINGER));
            }
            while next_look
                .as_mut()
                .is_some_and(|timer| Pin::new(timer).poll(cx).is_ready())
            {
                next_look = self.rota.look_in().then(|| Timer::after(LINGER));
            }
            self.driver.drive_if_woken();
            match self.driver.has_ended() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        };
        poll_fn(attend).await;
    }
}

impl Runner for Callers {
    /// Calls that overlap leave the writing for later, and so share its system calls.
    fn nudge(&self, is_alone: bool) {
        match is_alone {
            true => drop(self.driver.drive()),
            false => self.driver.wake(),
        }
    }

    fn settle(&self) {
        self.driver.settle();
    }

    fn poll(
        &self,
        mailbox: &Mailbox,
        call: CallId,
        waker: Option<&Waker>,
        is_alone: Option<bool>,
    ) -> Option<News> {
        let news = is_alone
            .is_none()
            .then(|| mailbox.take(call, None))
            .flatten();
        let news = news.or_else(|| {
            waker.inspect(|waker| self.rota.offer(call, waker));
            match is_alone {
                Some(is_alone) => self.nudge(is_alone),
                None => drop(self.driver.drive_if_woken()),
            }
            mailbox.take(call, waker)
        });
        news.inspect(|_| self.leave(call))
    }

    fn leave(&self, call: CallId) {
        let mut state = lock(&self.rota.state);
        state.next.take_if(|next| *next == call);
        let was_summoned = state
            .summoned
            .take_if(|summoned| *summoned == call)
            .is_some();
        drop(state);
        if was_summoned && self.driver.wants_attention() {
            self.rota.wake_by_ref();
        }
    }
}
