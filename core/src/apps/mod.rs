//! MCP Apps, for a host that has a web view: a tool's view with its content policy, and the rules for what the view may ask.
//!
//! Rendering is the host's, and so are the methods that begin with `ui/`.

mod policy;
mod request;
mod view;

pub use request::ViewRequest;
pub use view::{EXTENSION, MIME_TYPE, View};
