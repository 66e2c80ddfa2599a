//! `ClientState` and `HttpState` behind one trait.

use sansmcp::Answer;
use sansmcp::machine::http::HttpState;
use sansmcp::machine::{AskId, CallId, ClientState, Event, Instant, Request};
use sansmcp::model::RpcError;
use sansmcp::simulation::SimulatedServer;

pub trait Machine {
    fn start(&mut self, now: Instant, request: Request) -> CallId;
    fn cancel(&mut self, now: Instant, call: CallId);
    fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>);
    fn notify_roots_changed(&mut self, now: Instant);
    fn close(&mut self, now: Instant);
    fn poll_timeout(&self) -> Option<Instant>;
    fn next_event(&mut self, server: &SimulatedServer, until: Instant) -> Option<Event>;
}

macro_rules! machine {
    ($state:ty, $next_event:ident) => {
        impl Machine for $state {
            fn start(&mut self, now: Instant, request: Request) -> CallId {
                self.start(now, request)
            }

            fn cancel(&mut self, now: Instant, call: CallId) {
                self.cancel(now, call);
            }

            fn answer(&mut self, now: Instant, ask: AskId, answer: Result<Answer, RpcError>) {
                self.answer(now, ask, answer);
            }

            fn notify_roots_changed(&mut self, now: Instant) {
                self.notify_roots_changed(now);
            }

            fn close(&mut self, now: Instant) {
                self.close(now);
            }

            fn poll_timeout(&self) -> Option<Instant> {
                self.poll_timeout()
            }

            fn next_event(&mut self, server: &SimulatedServer, until: Instant) -> Option<Event> {
                server.$next_event(self, until)
            }
        }
    };
}

machine!(ClientState, next_event_until);
machine!(HttpState, next_http_event_until);
