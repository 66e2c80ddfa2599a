//! Command lines to copy. The `login` that mends a failure is printed only if running it does.

use crate::secrets;
use crate::usage::Options;
use sansmcp::Mode;
use sansmcp::auth::{Remedy, store_key};
use std::path::PathBuf;

/// How a person gets to the sign-in page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Browser,
    /// The address is printed, and that of the redirect may be pasted.
    Pasting,
    Device,
}

impl Way {
    pub fn browser_if(can_open_one: bool) -> Self {
        if can_open_one {
            Self::Browser
        } else {
            Self::Pasting
        }
    }
}

pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-./:=@_".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn option((name, value): (&str, String)) -> String {
    let gap = if value.starts_with('-') { '=' } else { ' ' };
    format!("--{name}{gap}{}", quoted(&value))
}

/// The user and the query of a URL may be secret, and are no part of a sign-in's key.
fn server(options: &Options) -> Option<String> {
    let server = options.server.as_ref()?;
    let bare = server.contains(['?', '@']).then(|| store_key(server).ok());
    Some(bare.flatten().unwrap_or(server.clone()))
}

/// The options of this run that name its server, without their secrets.
pub fn target(options: &Options) -> String {
    let path = |file: &Option<PathBuf>| Some(file.as_ref()?.to_string_lossy().into());
    let valued = [
        ("server", server(options)),
        ("unix-socket", path(&options.unix_socket)),
        ("account", options.sign_in.account.clone()),
        ("session", options.session.clone()),
        ("config", path(&options.config)),
        ("replay", path(&options.replay)),
    ];
    let valued = valued.into_iter();
    let mut words = Vec::from_iter(valued.filter_map(|(name, value)| Some(option((name, value?)))));
    words.extend(options.all.then(|| "--all".into()));
    if let Some(program) = &options.program {
        words.push("--".into());
        words.extend(
            program
                .iter()
                .map(|word| quoted(&secrets::mask(&word.to_string_lossy()))),
        );
    }
    words.join(" ")
}

/// The options of this run that a sign-in needs, with `remedies` in the place of what they mend.
fn arguments(options: &Options, remedies: &[Remedy]) -> Option<Vec<String>> {
    let given = &options.sign_in;
    let mut scopes = given.scope.clone();
    let mut issuer = given.accept_issuer.clone();
    let mut metadata = given.resource_metadata.clone();
    let mut assume_pkce = given.assume_pkce;
    let mut no_resource = given.no_resource;
    for remedy in remedies {
        match remedy {
            Remedy::SignIn => {}
            Remedy::Scope(scope) => scopes.extend((!scopes.contains(scope)).then(|| scope.clone())),
            Remedy::ResourceMetadata(url) => metadata = Some(url.clone()),
            Remedy::AcceptIssuer(name) => issuer = Some(name.clone()),
            Remedy::AssumePkce => assume_pkce = true,
            Remedy::WithoutResource => no_resource = true,
            // Only the user can tell a client's id.
            _ => return None,
        }
    }
    let mode = match options.mode {
        Mode::Auto => None,
        Mode::Pinned(version) => Some(version.to_string()),
        _ => Some("legacy".into()),
    };
    let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into());
    let single = [
        ("server", server(options)),
        ("config", path(&options.config)),
        ("mode", mode),
        ("unix-socket", path(&options.unix_socket)),
        ("account", given.account.clone()),
        ("cacert", path(&options.cacert)),
        ("cert", path(&options.cert)),
        ("key", path(&options.key)),
        ("client-id", given.client_id.clone()),
        (
            "redirect-port",
            given.redirect_port.map(|port| port.to_string()),
        ),
        ("redirect-uri", given.redirect_uri.clone()),
        ("resource-metadata", metadata),
        ("accept-issuer", issuer),
    ];
    let valued = single
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .chain(scopes.into_iter().map(|scope| ("scope", scope)))
        .chain(
            given
                .auth_param
                .iter()
                .map(|(key, value)| ("auth-param", format!("{key}={value}"))),
        );
    let flags = [
        ("--assume-pkce", assume_pkce),
        ("--no-resource", no_resource),
    ];
    let flags = flags
        .into_iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(flag, _)| flag.into());
    Some(valued.map(option).chain(flags).collect())
}

pub fn to_sign_in(options: &Options, remedies: &[Remedy], way: Way) -> Option<String> {
    let mut arguments = arguments(options, remedies).filter(|_| !remedies.is_empty())?;
    match way {
        Way::Browser => {}
        Way::Pasting => arguments.push("--no-browser".into()),
        Way::Device => arguments.push("--device".into()),
    }
    let is_concession = |remedy: &Remedy| {
        matches!(
            remedy,
            Remedy::AcceptIssuer(_) | Remedy::AssumePkce | Remedy::WithoutResource
        )
    };
    let purpose = match remedies.iter().any(is_concession) {
        true => "If you trust this server and its provider",
        false => "To sign in",
    };
    // A header's value is a secret, and so there is no whole line to print.
    let command = match options.header.is_empty() {
        true => ": sansmcp login",
        false => " the command `login` with the same `--header` options, and:",
    };
    Some(format!("{purpose}, run{command} {}", arguments.join(" ")))
}
