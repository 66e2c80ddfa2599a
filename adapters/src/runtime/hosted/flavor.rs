//! What a hosted client, its calls and its listeners have beyond those of every flavor.

use crate::client::{Call, Flavor, Listener, Sealed};
use sansmcp_core::Result;
use sansmcp_core::model::Progress;
use std::future::poll_fn;
use std::task::{Context, Poll};

/// The hosted client. Its verbs are those of [`crate::Client`], and their calls are futures.
pub type Client = crate::client::Client<Hosted>;

/// The [`Flavor`] of the hosted client.
#[derive(Debug)]
pub enum Hosted {}

impl Flavor for Hosted {}
impl Sealed for Hosted {}

impl Client {
    /// Waits for the end of the first negotiation, and says how that went.
    ///
    /// Calls need not wait for this, but [`server_info`](Self::server_info) and its like know nothing before.
    pub fn connected(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let shared = self.shared().clone();
        async move { shared.connected().await }
    }

    /// Cancels the calls of every clone, and ends the session or the subprocess. That begins at
    /// once; the future waits for it, and may be dropped.
    ///
    /// Fails if that went wrong, or if the connection had already been lost for good. Dropping the
    /// last clone does the same, without telling. Either way the connection must still be polled.
    pub fn close(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let shared = self.shared().clone();
        shared.close();
        async move { shared.closed().await }
    }
}

impl<T> Call<'_, T, Hosted> {
    /// Makes the call, with a callback for its progress that need not be `Send`. It takes the place
    /// of [`on_progress`](Self::on_progress), and like that is an error once the call is started.
    pub async fn run_with_progress(self, mut report: impl FnMut(Progress)) -> Result<T> {
        let mut call = self.on_progress(drop);
        poll_fn(|cx| call.poll_result(cx.waker(), Some(&mut report))).await
    }
}

impl<T> Listener<Hosted, T> {
    /// The next item; `None` once the listener has ended. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Result<T>> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// The same as a `Stream` has it, and for a loop that looks once a frame.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.poll_item(cx.waker())
    }
}
