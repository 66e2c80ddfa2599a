//! `cargo bench [-- WORD]`: builds and runs `../compare`, with all its rows.

use std::process::{Command, ExitCode};

fn main() -> std::io::Result<ExitCode> {
    let status = Command::new(env!("CARGO"))
        .args([
            "bench",
            "-p",
            "sansmcp-benches",
            "--features",
            "https",
            "--",
        ])
        .args(std::env::args().skip(1))
        .status()?;
    Ok(ExitCode::from(u8::from(!status.success())))
}
