use crate::client::Flavor;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

/// An operation of a [`Group`](super::Group). It is a future, and on the blocking flavor you can also wait for it.
///
/// Dropping it cancels its call.
#[must_use = "it is of no use unless it is waited for or awaited"]
pub struct Pending<'a, T, F: Flavor>(Pin<Box<dyn Future<Output = T> + Send + 'a>>, PhantomData<F>);

impl<'a, T, F: Flavor> Pending<'a, T, F> {
    pub(super) fn new(future: impl Future<Output = T> + Send + 'a) -> Self {
        Self(Box::pin(future), PhantomData)
    }
}

#[cfg(not(target_family = "wasm"))]
impl<T> Pending<'_, T, crate::runtime::blocking::Blocking> {
    /// Blocks until it is done.
    pub fn wait(self) -> T {
        futures_lite::future::block_on(self)
    }
}

impl<T, F: Flavor> Future for Pending<'_, T, F> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

impl<T, F: Flavor> fmt::Debug for Pending<'_, T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
