use crate::json::Json;
use crate::prelude::*;
use crate::text::excerpt;
use core::fmt;

record! {
    /// A JSON-RPC error.
    pub struct RpcError {
        /// The kind of error; see the constants.
        Required "code" code: i64,
        /// What went wrong.
        Expected "message" message: String,
        /// Details, in a shape that depends on the code.
        Nullable "data" data: Option<Json>,
    }
}

impl RpcError {
    /// The message was not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The message was not a valid request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The receiver has no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// There is no such resource, up to 2025-11-25.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// The HTTP headers do not match the request.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CLIENT_CAPABILITY: i64 = -32021;
    /// The server does not speak the revision that the request named.
    pub const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;
    /// The request needs pages to be visited first, in 2025-11-25.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            ..Self::default()
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {}", self.code, excerpt(&self.message))
    }
}

impl core::error::Error for RpcError {}
