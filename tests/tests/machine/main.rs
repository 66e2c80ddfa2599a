//! The pure machines: bytes in, bytes out, and simulated time.

mod cache;
mod calls;
mod decoding;
mod deployments;
mod device_flow;
mod examples;
mod extensions;
mod headers;
mod http;
mod http_script;
mod http_sessions;
mod listening;
mod model_apis;
mod negotiation;
mod oauth;
mod oauth_world;
mod providers;
mod questions;
mod script;
mod simulation;
mod templates;
mod toolbox;
