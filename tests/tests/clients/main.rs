//! Every flavor of client, over real transports on loopback.

mod config;
mod connection;
mod contract;
mod extensions;
mod group;
mod host;
mod hosted;
mod http;
mod in_process;
mod oauth;
mod peers;
#[cfg(unix)]
mod process;
mod recording;
mod rmcp_peer;
mod schema;
mod ureq;

use std::sync::{Arc, Mutex};

pub const LAB_SERVER: &str = env!("CARGO_BIN_EXE_lab-server");

/// What an observer or a handler has been given.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Send + 'static> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn sink(&self) -> impl Fn(T) + Clone + Send + Sync + use<T> {
        let entries = self.0.clone();
        move |entry| entries.lock().unwrap().push(entry)
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

impl<T: Send + 'static> Default for Log<T> {
    fn default() -> Self {
        Self::new()
    }
}
