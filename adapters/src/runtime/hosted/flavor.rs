//! What a hosted client, its calls and its listeners have beyond those of every flavor.

use crate::client::{Call, Flavor, Listener, Sealed};
use sansmcp_core::Result;
use sansmcp_core::model::Progress;
use std::future::poll_fn;
use std::task::{Context, Poll};

/// The hosted client. Its request methods are documented on [`crate::Client`], and their calls are futures.
pub type Client = crate::client::Client<Hosted>;

/// The [`Flavor`] of the hosted client.
#[derive(Debug)]
pub enum Hosted {}

impl Flavor for Hosted {}
impl Sealed for Hosted {}

impl Client {
    /// Waits for the first handshake, and returns its error if it fails.
    ///
    /// Calls need not wait for this, but methods such as [`server_info`](Self::server_info) have nothing to return
    /// before it.
    pub fn connected(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let shared = self.shared().clone();
        async move { shared.connected().await }
    }

    /// Cancels the calls of every clone, and ends the session or the subprocess. Closing begins at once. The future
    /// waits until it is done, and you may drop it.
    ///
    /// Fails if closing went wrong, or if the connection had already been lost permanently. Dropping the last clone
    /// also closes the client, but cannot report an error. Either way, you must keep polling the connection.
    pub fn close(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let shared = self.shared().clone();
        shared.close();
        async move { shared.closed().await }
    }
}

impl<T> Call<'_, T, Hosted> {
    /// Makes the call with a progress callback that need not be `Send`. It replaces
    /// [`on_progress`](Self::on_progress), and like that option it fails if the call has already started.
    pub async fn run_with_progress(self, mut report: impl FnMut(Progress)) -> Result<T> {
        let mut call = self.on_progress(drop);
        poll_fn(|cx| call.poll_result(cx.waker(), Some(&mut report))).await
    }
}

impl<T> Listener<Hosted, T> {
    /// Returns the next item, or `None` once the listener has ended. Dropping the future loses no item.
    pub async fn next(&mut self) -> Option<Result<T>> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Polls for the next item, as a `Stream` does. You can also call it from a loop that checks once per frame.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.poll_item(cx.waker())
    }
}
