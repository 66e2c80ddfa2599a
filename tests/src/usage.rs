//! What this process holds. Linux only: it reads /proc.

use std::fs;

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub kib: usize,
    pub threads: usize,
    pub descriptors: usize,
}

pub fn usage() -> Usage {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let field = |name| {
        status
            .split(name)
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    Usage {
        kib: field("VmRSS:"),
        threads: field("Threads:"),
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
    }
}
