//! Runs the built command, as a shell script or a person at a terminal would.
#![cfg(unix)]

mod commands;
mod configs;
mod shell;
mod sign_in;
mod signals;
mod terminal;
