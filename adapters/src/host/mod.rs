//! What a host needs beyond one client, and what takes files or tasks: groups, sign-in, recordings and simulations.

#[cfg(feature = "oauth")]
pub mod auth;
#[cfg(feature = "group")]
pub mod group;
#[cfg(feature = "recording")]
pub mod recording;
#[cfg(feature = "relay")]
pub mod relay;
#[cfg(feature = "simulation")]
pub mod simulation;
