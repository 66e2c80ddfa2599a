//! Real servers of other SDKs, installed in pinned versions under `target/peers` when first needed.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("peers")
        .join(path)
}

fn run(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// The folder of a peer, installed anew if the file that pins it has changed.
fn installed(name: &str, pins: &Path, install: impl FnOnce(&Path)) -> PathBuf {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR"))
        .with_file_name("target")
        .join("peers")
        .join(name);
    fs::create_dir_all(&dir).unwrap();
    let lock = File::create(dir.with_file_name(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let (stamp, pins) = (dir.join("installed"), fs::read(pins).unwrap());
    if fs::read(&stamp).ok().as_ref() != Some(&pins) {
        install(&dir);
        fs::write(stamp, pins).unwrap();
    }
    dir
}

/// A server that can be started as a subprocess, or on a port.
pub struct Peer {
    pub argv: Vec<String>,
}

fn peer(words: &[&Path]) -> Peer {
    Peer {
        argv: words
            .iter()
            .map(|word| word.to_str().unwrap().into())
            .collect(),
    }
}

/// One of our scripts, on this version of the Python SDK.
pub fn python(version: &str, script: &str) -> Peer {
    let pins = source(&format!("python/mcp-{version}.txt"));
    let dir = installed(&format!("python-{version}"), &pins, |dir| {
        run(Command::new("python3")
            .args(["-m", "venv", "--clear"])
            .arg(dir));
        run(Command::new(dir.join("bin/pip"))
            .args(["install", "--quiet", "--no-compile", "-r"])
            .arg(&pins));
    });
    peer(&[
        &dir.join("bin/python"),
        &source(&format!("python/{script}")),
    ])
}

fn node_packages() -> PathBuf {
    installed("node", &source("node/package-lock.json"), |dir| {
        for file in ["package.json", "package-lock.json"] {
            fs::copy(source(&format!("node/{file}")), dir.join(file)).unwrap();
        }
        run(Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(dir));
    })
}

/// `oidc-provider`, and a server behind it. It listens for `bearer` or `dpop` tokens.
pub fn oidc_provider() -> Peer {
    peer(&[
        Path::new("node"),
        &source("node/provider.mjs"),
        &node_packages(),
    ])
}

/// The reference server of the TypeScript SDK.
pub fn everything() -> Peer {
    let server =
        node_packages().join("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    peer(&[
        Path::new("node"),
        Path::new("--require"),
        &source("node/loopback.cjs"),
        &server,
    ])
}

/// A host on the TypeScript SDK.
pub fn typescript_host() -> Peer {
    peer(&[
        Path::new("node"),
        &source("node/host.mjs"),
        &node_packages(),
    ])
}

/// A server of the Events extension, on the TypeScript SDK.
pub fn events() -> Peer {
    peer(&[
        Path::new("node"),
        &source("node/events.mjs"),
        &node_packages(),
    ])
}

/// An example of MCP Apps, on stdio.
pub fn app() -> Peer {
    let server = node_packages()
        .join("node_modules/@modelcontextprotocol/server-basic-vanillajs/dist/index.js");
    peer(&[Path::new("node"), &server, Path::new("--stdio")])
}

/// A server on rmcp 0.8.5, which exits when it is probed.
pub fn old_rmcp() -> Peer {
    let dir = installed("rmcp-0.8", &source("rmcp-0.8/src/main.rs"), |dir| {
        run(Command::new(env!("CARGO"))
            .args(["build", "--locked", "--target-dir"])
            .arg(dir)
            .current_dir(source("rmcp-0.8")));
    });
    peer(&[&dir.join("debug/old-rmcp-server")])
}

/// A peer that listens, until this is dropped.
pub struct Listening {
    child: Child,
    pub origin: String,
}

impl Peer {
    pub fn command(&self) -> sansmcp::Command {
        sansmcp::Command::new(&self.argv[0]).args(&self.argv[1..])
    }

    /// Starts it with the name of a transport as its argument, and a free port in `PORT`.
    pub fn listen(&self, transport: &str) -> Listening {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .arg(transport)
            .env("PORT", address.port().to_string());
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut listening = Listening {
            child,
            origin: format!("http://{address}"),
        };
        crate::eventually("the peer listens", || {
            assert_eq!(
                listening.child.try_wait().unwrap(),
                None,
                "{:?} has exited",
                self.argv
            );
            TcpStream::connect(address).is_ok()
        });
        listening
    }
}

impl Listening {
    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
