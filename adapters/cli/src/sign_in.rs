//! `login`, `logout`, and the stored sign-in that every other command uses.

use crate::connect::{Place, sign_in_advice, with_client};
use crate::failure::Failure;
use crate::forms::has_terminal;
use crate::output::{self, NAME, WARNING};
use crate::usage::Options;
use sansmcp::auth::{FileStore, LoopbackBrowser, MemoryStore, OAuth, SignIn, Store, store_key};
use sansmcp::{Error, ErrorKind, json};
use std::env;
use std::path::PathBuf;

fn store() -> Option<FileStore> {
    let folder = |variable: &str| {
        env::var_os(variable)
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
    };
    let state = folder(if cfg!(windows) {
        "LOCALAPPDATA"
    } else {
        "XDG_STATE_HOME"
    })
    .or_else(|| Some(env::home_dir()?.join(".local/state")));
    Some(FileStore::new(
        folder("SANSMCP_HOME")
            .or(state.map(|state| state.join("sansmcp")))?
            .join("sign-ins"),
    ))
}

fn sign_in(options: &Options, attended: bool, open_browser: bool) -> SignIn {
    let mut oauth = options
        .scope
        .iter()
        .fold(OAuth::person("sansmcp"), |oauth, scope| oauth.scope(scope));
    if let Some(id) = &options.client_id {
        oauth = env::var("SANSMCP_CLIENT_SECRET")
            .into_iter()
            .fold(oauth.client_id(id), OAuth::client_secret);
    }
    let browser = options
        .redirect_port
        .into_iter()
        .fold(LoopbackBrowser::new(), LoopbackBrowser::port)
        .opener(move |url| {
            output::remark(NAME, "Sign in at", url);
            if open_browser && let Err(error) = LoopbackBrowser::open_page(url) {
                output::remark(WARNING, "warning:", &error.to_string());
            }
            Ok(())
        });
    SignIn::new(if attended { oauth } else { oauth.unattended() }).browser(browser)
}

/// Uses what is stored, and on a terminal signs in when that is needed.
pub fn stored(options: &Options) -> SignIn {
    store()
        .into_iter()
        .fold(sign_in(options, has_terminal(), true), SignIn::store)
}

fn key_and_store(place: &Place) -> Result<(String, FileStore), Failure> {
    let url = place.url_to_sign_in().ok_or_else(|| {
        Failure::Usage("a sign-in needs a server with a URL, and no Authorization header".into())
    })?;
    Ok((
        store_key(url)?,
        store()
            .ok_or_else(|| Failure::Usage("there is no home folder; set SANSMCP_HOME".into()))?,
    ))
}

fn conclude(options: &Options, key: &str, signed_in: bool, message: &str) -> Result<(), Failure> {
    match options.json {
        true => output::print_json(&json!({"server": key, "signedIn": signed_in})),
        false => output::print(&output::line(&format!("{message} {key}"))),
    }
}

/// Signs in afresh. What was stored stays until the new sign-in is there.
pub fn login(options: &Options, place: Place, no_browser: bool) -> Result<(), Failure> {
    let (key, store) = key_and_store(&place)?;
    if !no_browser && !has_terminal() {
        let error = Error::new(
            ErrorKind::Unauthorized,
            "no browser is opened without a terminal; `--no-browser` prints the address instead",
        );
        return Err(Failure::Client(error, Some(sign_in_advice(options))));
    }
    let fresh = MemoryStore::new();
    with_client(
        options,
        place,
        sign_in(options, true, !no_browser).store(fresh.clone()),
        |client| {
            // Some servers let anyone connect, and want a token only for what follows.
            match client.list_tools().wait() {
                Err(error) if error.kind() != ErrorKind::Rpc => Err(error.into()),
                _ => Ok(()),
            }
        },
    )?;
    let Ok(Some(document)) = fresh.load(&key) else {
        return conclude(options, &key, false, "No sign-in is asked for by");
    };
    let start = std::time::Instant::now();
    let saved = store
        .lock(&key, &|| start.elapsed().as_secs() > 60)
        .and_then(|_hold| store.save(&key, &document));
    saved.map_err(|error| Failure::Usage(format!("cannot store the sign-in: {error}")))?;
    conclude(options, &key, true, "Signed in to")
}

pub fn logout(options: &Options, place: &Place) -> Result<(), Failure> {
    let (key, store) = key_and_store(place)?;
    let removed = store
        .remove(&key)
        .map_err(|error| Failure::Usage(format!("cannot remove the sign-in: {error}")))?;
    conclude(
        options,
        &key,
        false,
        if removed {
            "Signed out of"
        } else {
            "There was no sign-in for"
        },
    )
}
