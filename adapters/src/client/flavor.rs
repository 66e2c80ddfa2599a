use std::time::Duration;

/// How a client waits: [`Blocking`](crate::blocking::Blocking), `smol::Async` or
/// [`Hosted`](crate::hosted::Hosted). No other type can implement it.
pub trait Flavor: Sealed + Send + Sync + Unpin + 'static {}

pub trait Sealed {
    /// Whether the first poll of a call also polls the connection, which spares waking another thread.
    const SENDS_IN_POLL: bool = false;

    /// Waits for `closing` in a destructor, if this flavor may block there.
    fn wait_in_drop(_timeout: Duration, _closing: impl Future) {}
}
