//! Runs the built command, as a shell script or a person at a terminal would.

mod arguments;
#[cfg(unix)]
mod bridge;
mod check;
mod commands;
#[cfg(unix)]
mod configs;
#[cfg(unix)]
mod fuzz;
#[cfg(unix)]
mod group;
#[cfg(unix)]
mod hosts;
#[cfg(unix)]
mod pty;
mod recording;
mod safety;
mod serve;
#[cfg(unix)]
mod sessions;
mod shell;
mod sign_in;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod terminal;
