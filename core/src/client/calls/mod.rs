//! The calls that are under way.

mod deadline;
mod pages;
mod retry;
mod rounds;
mod task;
mod timers;
