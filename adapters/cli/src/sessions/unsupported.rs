//! Open connections need Unix sockets.

use crate::failure::{Failure, Outcome};
use crate::usage::{Action, Options};

pub fn run(_: Action, _: Options) -> Outcome {
    Err(Failure::Usage(
        "open connections need Linux or macOS".into(),
    ))
}
