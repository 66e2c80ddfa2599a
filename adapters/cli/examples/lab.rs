//! The server that the command's tests start as a subprocess. `cargo test` builds it for them.

fn main() -> std::io::Result<()> {
    sansmcp_tests::lab::serve_as_process()
}
