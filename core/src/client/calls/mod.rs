//! The calls that are under way.

mod call;
mod deadline;
mod effect;
mod pages;
mod retry;
mod rounds;
mod task;
mod timers;
