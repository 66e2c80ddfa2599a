//! The ways in which a run ends other than well.

use sansmcp::{Error, ErrorKind};

pub enum Failure {
    /// The tool reported an error, which has been printed.
    Tool,
    Usage(String),
    /// With advice on what to do about it.
    Client(Error, Option<String>),
    Output(std::io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Client(error, None)
    }
}

pub fn needs_sign_in(error: &Error) -> bool {
    error.kind() == ErrorKind::Unauthorized || error.http_status() == Some(401)
}
