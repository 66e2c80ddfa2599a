fn main() -> std::io::Result<()> {
    sansmcp_tests::lab::serve_as_process()
}
