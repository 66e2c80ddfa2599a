//! The command line.

use crate::chain::Chain;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgAction, Args, Parser, Subcommand};
use sansmcp::Mode;
use sansmcp::group::Api;
use sansmcp::model::Root;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  sansmcp tools --server https://example.com/mcp
  sansmcp call lookup_book title=Dune -- python bookshop.py
  sansmcp call search limit=5 'tags:=[\"a\", \"b\"]' --json --server bookshop
  sansmcp read 'catalog://genres/{genre}' genre=poetry --server bookshop
  sansmcp tools --all --search 'open a pull request'
  sansmcp open web -- npx @playwright/mcp && sansmcp tools --session web
  sansmcp serve --server https://example.com/mcp
  sansmcp check --against interface.json -- python bookshop.py
  sansmcp servers

Exit status:
  0    success
  1    the tool failed, or check or fuzz found a fault
  2    bad usage or configuration
  3    the server answered with a JSON-RPC error
  4    the connection failed, the server broke the protocol, or a limit was exceeded
  5    timeout
  6    a sign-in is needed, or was refused
  130  interrupted";

const SERVER_OPTIONS: [&str; 5] = ["-s", "--server", "--all", "--session", "--replay"];
const PAIRS_TIP: &str = "write the arguments of a tool or a prompt as key=text, without dashes";
const DASHES_TIP: &str =
    "to start a server, put `--` before its program, as in `sansmcp tools -- python server.py`";

/// Talks to any Model Context Protocol server.
#[derive(Parser)]
#[command(name = "sansmcp", version, after_help = EXAMPLES)]
#[command(
    override_usage = "sansmcp COMMAND [ARGS] [OPTIONS] (--server URL|NAME | --all | --session NAME | --replay FILE | -- PROGRAM [ARG...])"
)]
pub struct Usage {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Action {
    #[command(flatten)]
    Ask(Ask),
    /// Check a server for faults that will break hosts, and exit 1 if it has any
    Check(CheckOptions),
    /// Call tools with arguments made from their schemas, and exit 1 if that finds a crash, a hang or another fault
    Fuzz(FuzzOptions),
    /// Relay a server, or all of them, to an MCP host on stdio
    Serve {
        /// Offer only two tools, which search for and call the others
        #[arg(long)]
        search: bool,
        /// Fail when a server wants a sign-in, instead of opening the browser
        #[arg(long)]
        no_browser: bool,
    },
    /// Keep a server running in the background, for later commands with --session NAME
    Open {
        /// A name of your choice, for --session
        name: String,
        /// Close the connection after this long without a command
        #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3600")]
        idle: Duration,
    },
    /// List the open connections
    Sessions,
    /// Close an open connection, and stop its processes
    Close {
        /// The name that you gave to `open`
        name: String,
    },
    /// The process behind `open`, which reads its command line from stdin
    #[command(hide = true)]
    KeepOpen { name: String },
    /// List the servers in your config files, without starting any
    Servers,
    /// Sign in to a server, and store the sign-in
    Login {
        /// Print the address of the sign-in page instead of opening it. If the browser cannot redirect back, paste its final address into stdin
        #[arg(long, overrides_with = "no_browser")]
        no_browser: bool,
        /// Print a code to enter on another device. The provider must support the device flow
        #[arg(long, overrides_with = "device", conflicts_with = "no_browser")]
        device: bool,
    },
    /// Delete the stored sign-in for a server, and revoke its tokens
    Logout,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What needs a connection.
#[derive(Subcommand)]
pub enum Ask {
    /// Show the server's name, protocol version, capabilities and instructions
    Info,
    /// List the tools, or show one in full
    Tools(ToolsOptions),
    /// Call a tool
    Call {
        /// The name of the tool
        tool: String,
        /// key=text gets its type from the tool's schema, key:=json is literal JSON, and key@=FILE reads a file. Write a.b=1 for a nested member
        #[arg(value_name = "KEY=TEXT | KEY:=JSON | KEY@=FILE")]
        arguments: Vec<String>,
        /// Read a JSON object of arguments from a file, or from stdin with -
        #[arg(long, short, value_name = "FILE")]
        input: Option<PathBuf>,
        /// Save the binary content, or the text if there is none, to this file or folder. Use - for stdout
        #[arg(long, short, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// List the resources
    Resources,
    /// List the resource templates
    Templates,
    /// Read a resource
    Read {
        /// A URI, or a template
        uri: String,
        /// The template's variables
        #[arg(value_name = "KEY=TEXT")]
        variables: Vec<String>,
        /// Save the contents, byte for byte, to this file or folder, or to stdout with -
        #[arg(long, short, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// List the prompts
    Prompts,
    /// Get a prompt, with its arguments filled in
    Prompt {
        /// The name of the prompt
        name: String,
        /// Its arguments
        #[arg(value_name = "KEY=TEXT")]
        arguments: Vec<String>,
    },
    /// Suggest values for an argument of a prompt or template
    Complete {
        /// A prompt's name, or a template such as 'catalog://genres/{genre}'
        reference: String,
        /// The argument to complete, and the text that has been typed so far
        #[arg(value_name = "KEY[=START]")]
        argument: String,
        /// The arguments that are already filled in
        #[arg(value_name = "KEY=TEXT")]
        filled: Vec<String>,
    },
    /// Print each change that the server announces. By default this watches its three lists
    Listen {
        /// Resources whose contents to watch
        #[arg(value_name = "URI")]
        uris: Vec<String>,
        /// Watch the list of tools
        #[arg(long)]
        tools: bool,
        /// Watch the list of prompts
        #[arg(long)]
        prompts: bool,
        /// Watch the list of resources
        #[arg(long)]
        resources: bool,
        /// Stop after this many changes
        #[arg(long, value_name = "N")]
        count: Option<usize>,
    },
    /// Send any request, and print its result
    Request {
        /// The JSON-RPC method, such as tools/list
        method: String,
        /// The parameters as a JSON object, or - to read them from stdin
        #[arg(value_name = "JSON")]
        params: Option<String>,
    },
}

#[derive(Args)]
pub struct ToolsOptions {
    /// The tool to show, with all its arguments, its output and a command line
    #[arg(conflicts_with = "search")]
    pub name: Option<String>,
    /// List the tools that match these words, best first
    #[arg(long, value_name = "QUERY")]
    pub search: Option<String>,
    /// How many matches to list [default: 10]
    #[arg(long, value_name = "N", requires = "search")]
    pub limit: Option<usize>,
    /// Print the tools in the format of this model API
    #[arg(long, value_name = "openai|openai-responses|anthropic|gemini")]
    pub format: Option<Api>,
}

#[derive(Args)]
pub struct CheckOptions {
    /// Also call this tool, with the arguments in this JSON object, and examine its result
    #[arg(long, value_name = "TOOL[=JSON]")]
    pub call: Vec<String>,
    /// Save the server's interface to this file
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Report what has changed since this file was saved
    #[arg(long, value_name = "FILE")]
    pub against: Option<PathBuf>,
}

#[derive(Args)]
pub struct FuzzOptions {
    /// The tools to call, by name or by a pattern with * and ?. The calls are real
    #[arg(required = true, value_name = "TOOL")]
    pub tools: Vec<String>,
    /// Choose other random cases; the same seed gives the same calls
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How many cases to make for each tool [default: 200 to 1000, by the size of its schema]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub cases: Option<u32>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// The server's URL, or its name in a config file, as NAME or HOST:NAME
    #[arg(long, short, global = true, value_name = "URL|NAME")]
    pub server: Option<String>,
    /// Use every server in your personal config files, or in the file of --config
    #[arg(long, global = true)]
    pub all: bool,
    /// Use the connection that `open NAME` has left open
    #[arg(long, global = true, value_name = "NAME")]
    pub session: Option<String>,
    /// Replay this recording instead of using a server. A folder of recordings acts like --all
    #[arg(long, global = true, value_name = "FILE")]
    pub replay: Option<PathBuf>,
    /// Record the server to this file. With --all, name a folder
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Use only this config file
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// How long connecting may take, and how long a call may go without progress [default: 60; fuzz uses 10 for each call]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Send an HTTP header; ${NAME} in its value stands for that environment variable
    #[arg(long, short = 'H', global = true, value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// Set an environment variable of the server's program
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair)]
    pub env: Vec<(String, String)>,
    /// Offer and call only the tools that fit this pattern, which may have * and ?
    #[arg(long, global = true, value_name = "PATTERN")]
    pub allow: Vec<String>,
    /// Neither offer nor call the tools that fit this pattern
    #[arg(long, global = true, value_name = "PATTERN")]
    pub deny: Vec<String>,
    /// How to choose the protocol revision: auto, legacy, or a revision such as 2026-07-28
    #[arg(long, global = true, default_value = "auto")]
    pub mode: Mode,
    /// Fail on server faults that are normally only warnings
    #[arg(long, global = true)]
    pub strict: bool,
    /// Ask for no progress reports, for a server that refuses a call with `_meta`
    #[arg(long, global = true)]
    pub no_progress: bool,
    /// Show the frames and the server's stderr, with secrets masked
    #[arg(long, short, global = true)]
    pub verbose: bool,
    /// Show the server's log messages of this level and above
    #[arg(long, global = true, value_name = "LEVEL")]
    #[arg(value_parser = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"])]
    pub log_level: Option<String>,
    /// Answer a field of a form that the server shows. Repeat the key if a second form has the same field
    #[arg(long, global = true, value_name = "KEY=TEXT | KEY:=JSON")]
    pub answer: Vec<String>,
    /// Read the answers to forms from a JSON object in a file
    #[arg(long, global = true, value_name = "FILE")]
    pub answers: Option<PathBuf>,
    /// Accept a form with its defaults. Repeat the option for each form
    #[arg(long, global = true, action = ArgAction::Count)]
    pub accept: u8,
    /// Reach the server's URL through this Unix socket
    #[arg(long, global = true, value_name = "PATH")]
    pub unix_socket: Option<PathBuf>,
    /// Also trust the certificates in this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    pub cacert: Option<PathBuf>,
    /// Use the client certificate in this PEM file, for mutual TLS
    #[arg(long, global = true, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// The private key of --cert, if it is in a separate file
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    pub key: Option<PathBuf>,
    /// Tell the server that it may work in this folder
    #[arg(long, global = true, value_name = "DIR", value_parser = root)]
    pub root: Vec<Root>,
    /// Add a member to the request's `_meta`
    #[arg(long, global = true, value_name = "KEY=TEXT | KEY:=JSON")]
    pub meta: Vec<String>,
    /// Fail if a tool's structured content does not match its output schema
    #[arg(long, global = true)]
    pub validate: bool,
    #[command(flatten)]
    pub sign_in: SignInOptions,
    /// What follows `--`.
    #[arg(skip)]
    pub program: Option<Vec<OsString>>,
    /// The relays between the host and the server, this process included.
    #[arg(skip)]
    pub chain: Chain,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for signing in, which are stored with the sign-in")]
pub struct SignInOptions {
    /// Use the sign-in with this name, if you have several for the server
    #[arg(long, global = true, value_name = "NAME")]
    pub account: Option<String>,
    /// Sign in as this registered client; its secret, if any, is read from SANSMCP_CLIENT_SECRET
    #[arg(long, global = true, value_name = "ID", env = "SANSMCP_CLIENT_ID")]
    pub client_id: Option<String>,
    /// Ask for this scope when signing in, in addition to those that the server asks for. Repeat it for several
    #[arg(long, global = true)]
    pub scope: Vec<String>,
    /// The port on 127.0.0.1 that the sign-in redirects to
    #[arg(long, global = true, value_name = "PORT")]
    pub redirect_port: Option<u16>,
    /// The URL that the client is registered to be redirected to
    #[arg(
        long,
        global = true,
        value_name = "URI",
        conflicts_with = "redirect_port"
    )]
    pub redirect_uri: Option<String>,
    /// Add a parameter to the address of the sign-in page, such as access_type=offline
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair)]
    pub auth_param: Vec<(String, String)>,
    /// Look for the server's OAuth metadata here too
    #[arg(long, global = true, value_name = "URL")]
    pub resource_metadata: Option<String>,
    /// Accept provider metadata that names exactly this other issuer
    #[arg(long, global = true, value_name = "URL")]
    pub accept_issuer: Option<String>,
    /// Accept a provider that does not declare PKCE
    #[arg(long, global = true)]
    pub assume_pkce: bool,
    /// Leave out the parameter `resource`, for a provider that refuses it
    #[arg(long, global = true)]
    pub no_resource: bool,
}

impl Usage {
    /// Exits with a message if the arguments are wrong.
    pub fn read(mut args: Vec<OsString>) -> Self {
        let dashes = args.iter().position(|arg| arg == "--");
        let program = dashes.map(|dashes| args.split_off(dashes).split_off(1));
        let parsed = Self::try_parse_from(&args);
        let mut usage =
            parsed.unwrap_or_else(|error| with_tips(error, &args, program.is_some()).exit());
        usage.options.program = program;
        usage.options.all |= usage
            .options
            .replay
            .as_ref()
            .is_some_and(|path| path.is_dir());
        usage
    }
}

/// Replaces clap's tip for an unknown argument, which gives `--` another meaning than it has here.
fn with_tips(mut error: clap::Error, args: &[OsString], has_program: bool) -> clap::Error {
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }
    let names_a_server = |arg: &OsString| {
        SERVER_OPTIONS
            .iter()
            .any(|option| arg.to_string_lossy().starts_with(option))
    };
    let takes_pairs = args.iter().any(|arg| arg == "call" || arg == "prompt");
    let lacks_a_server = !has_program && !args.iter().any(names_a_server);
    let tips = [
        takes_pairs.then_some(PAIRS_TIP),
        lacks_a_server.then_some(DASHES_TIP),
    ];
    let tips = tips.into_iter().flatten().map(Into::into).collect();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    error
}

impl Options {
    /// The first that is given of those that say where a connection goes and how it is made.
    pub fn for_a_connection(&self) -> Option<&'static str> {
        let sign_in = &self.sign_in;
        first_given([
            ("--server", self.server.is_some()),
            ("--all", self.all),
            ("-- PROGRAM", self.program.is_some()),
            ("--replay", self.replay.is_some()),
            ("--record", self.record.is_some()),
            ("--config", self.config.is_some()),
            ("--header", !self.header.is_empty()),
            ("--env", !self.env.is_empty()),
            ("--allow", !self.allow.is_empty()),
            ("--deny", !self.deny.is_empty()),
            ("--mode", self.mode != Mode::Auto),
            ("--strict", self.strict),
            ("--no-progress", self.no_progress),
            ("--root", !self.root.is_empty()),
            ("--unix-socket", self.unix_socket.is_some()),
            ("--account", sign_in.account.is_some()),
            ("--cacert", self.cacert.is_some()),
            ("--cert", self.cert.is_some()),
            ("--scope", !sign_in.scope.is_empty()),
            ("--auth-param", !sign_in.auth_param.is_empty()),
            ("--redirect-port", sign_in.redirect_port.is_some()),
            ("--redirect-uri", sign_in.redirect_uri.is_some()),
            ("--resource-metadata", sign_in.resource_metadata.is_some()),
            ("--accept-issuer", sign_in.accept_issuer.is_some()),
            ("--assume-pkce", sign_in.assume_pkce),
            ("--no-resource", sign_in.no_resource),
        ])
    }

    /// Whether forms are to be answered without asking.
    pub fn has_answers(&self) -> bool {
        !self.answer.is_empty() || self.answers.is_some() || self.accept > 0
    }

    /// The first that is given of those that are about one request.
    pub fn for_one_request(&self) -> Option<&'static str> {
        first_given([
            ("--answer", !self.answer.is_empty()),
            ("--answers", self.answers.is_some()),
            ("--accept", self.accept > 0),
            ("--meta", !self.meta.is_empty()),
            ("--log-level", self.log_level.is_some()),
        ])
    }
}

fn first_given<const N: usize>(options: [(&'static str, bool); N]) -> Option<&'static str> {
    let given = options.into_iter().find(|(_, is_given)| *is_given);
    given.map(|(name, _)| name)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn root(folder: &str) -> Result<Root, String> {
    let folder = std::fs::canonicalize(folder).map_err(|error| error.to_string())?;
    let uri = url::Url::from_file_path(&folder).ok();
    let mut root = Root::new(
        uri.filter(|_| folder.is_dir())
            .ok_or("it is not a folder")?,
    );
    root.name = folder.file_name().map(|name| name.to_string_lossy().into());
    Ok(root)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let span = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    span.filter(|span| !span.is_zero())
        .ok_or("expected a number of seconds above 0")
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, path::Path, process::Command};

    /// The code blocks of the manual that are in this language.
    fn blocks(language: &str) -> Vec<String> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let pages = fs::read_dir(root.join("docs"))
            .unwrap()
            .map(|page| page.unwrap().path());
        let texts = pages
            .chain([root.join("README.md")])
            .map(|page| fs::read_to_string(page).unwrap());
        let all = String::from_iter(texts);
        let blocks = all.split("```").skip(1).step_by(2);
        blocks
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into()))
            .collect()
    }

    #[test]
    fn every_command_line_in_the_manual_is_understood() {
        let script = blocks("sh").concat();
        let lines = Vec::from_iter(script.lines().filter(|line| line.starts_with("sansmcp ")));
        assert!(lines.len() > 20);
        for line in lines {
            let line = line.split(" | ").next().unwrap();
            let printed = Command::new("sh")
                .args(["-c", &format!("printf '%s\\n' {line}")])
                .output()
                .unwrap();
            let words = String::from_utf8(printed.stdout).unwrap();
            let parsed = Usage::try_parse_from(words.lines().take_while(|word| *word != "--"));
            assert!(parsed.is_ok(), "{line}");
        }
    }

    #[test]
    fn every_json_block_in_the_manual_is_json() {
        let all = blocks("json");
        assert!(!all.is_empty());
        for block in all {
            let mut values =
                serde_json::Deserializer::from_str(&block).into_iter::<serde_json::Value>();
            assert!(values.all(|value| value.is_ok()), "{block}");
        }
    }
}
