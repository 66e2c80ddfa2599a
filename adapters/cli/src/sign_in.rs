//! `login`, `logout`, and the stored sign-in that every other command uses.

use crate::advice::Way;
use crate::connect::{direct, with_client};
use crate::failure::{Failure, needs_sign_in};
use crate::forms::has_terminal;
use crate::output::{self, FAINT, NAME, WARNING};
use crate::place::{Place, state_folder};
use crate::usage::Options;
use crate::{advice, secrets};
use sansmcp::auth::{FileStore, LoopbackBrowser, MemoryStore, OAuth, SignIn, Store};
use sansmcp::blocking::Client;
use sansmcp::machine::internal::secrets::of_result;
use sansmcp::{Error, ErrorKind, json};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use std::{env, io, thread};

fn store() -> Option<FileStore> {
    Some(FileStore::new(state_folder()?.join("sign-ins")))
}

fn person(options: &Options) -> OAuth {
    options
        .sign_in
        .account
        .iter()
        .fold(OAuth::person("sansmcp"), OAuth::account)
}

/// What the entry says, and over that the options. `None` if the server is not to be signed in to.
fn oauth(options: &Options, place: &Place) -> Option<OAuth> {
    place.url_to_sign_in()?;
    let given = &options.sign_in;
    let mut oauth = person(options);
    // The entry's secret and redirect URI belong to its client.
    if let Some(entry) = place
        .rules
        .entry
        .as_ref()
        .filter(|_| given.client_id.is_none())
    {
        match entry.oauth(oauth.clone()) {
            Ok(configured) => oauth = configured?,
            Err(error) => output::remark(
                WARNING,
                "warning:",
                &format!("no OAuth setting is used: {error}"),
            ),
        }
    }
    let secret = env::var("SANSMCP_CLIENT_SECRET")
        .ok()
        .filter(|secret| !secret.is_empty());
    let on_port = given
        .redirect_port
        .filter(|port| *port != 0)
        .map(|port| format!("http://127.0.0.1:{port}/callback"));
    oauth = given.client_id.iter().fold(oauth, OAuth::client_id);
    oauth = secret.into_iter().fold(oauth, OAuth::client_secret);
    oauth = given
        .scope
        .iter()
        .fold(oauth, |oauth, scope| oauth.scope(scope));
    oauth = given
        .redirect_uri
        .iter()
        .chain(&on_port)
        .fold(oauth, OAuth::redirect_uri);
    oauth = given
        .auth_param
        .iter()
        .fold(oauth, |oauth, (key, value)| oauth.auth_param(key, value));
    oauth = given
        .resource_metadata
        .iter()
        .fold(oauth, OAuth::resource_metadata);
    oauth = given.accept_issuer.iter().fold(oauth, OAuth::accept_issuer);
    if given.assume_pkce {
        oauth = oauth.assume_pkce();
    }
    Some(if given.no_resource {
        oauth.without_resource()
    } else {
        oauth
    })
}

pub fn opening_browser(on_opening: impl Fn() + Send + Sync + 'static) -> LoopbackBrowser {
    LoopbackBrowser::new().opener(move |url| {
        on_opening();
        output::remark(NAME, "Sign in at", url);
        if let Err(error) = LoopbackBrowser::open_page(url) {
            output::warn(error);
        }
        Ok(())
    })
}

/// Stdin is left alone until there is a page to sign in at.
fn printing_browser() -> LoopbackBrowser {
    let (sender, pasted) = mpsc::channel();
    let mut sender = Some(sender);
    LoopbackBrowser::new().or_pasted(pasted).opener(move |url| {
        output::remark(NAME, "Sign in at", url);
        output::remark(
            FAINT,
            "note:",
            "if the browser cannot come back here, paste the address that it ends up at",
        );
        if let Some(sender) = sender.take() {
            thread::Builder::new().spawn(move || pass_on_stdin(&sender))?;
        }
        Ok(())
    })
}

fn pass_on_stdin(sender: &Sender<String>) {
    for line in io::stdin().lines().map_while(Result::ok) {
        if !line.trim().is_empty() && !line.contains("code=") && !line.contains("error=") {
            output::remark(
                WARNING,
                "warning:",
                "that is not the address of the redirect; the right one contains `code=`",
            );
        }
        let _ = sender.send(line);
    }
}

pub fn advised(options: &Options, way: Way, failure: Failure) -> Failure {
    let Failure::Client(error, None) = failure else {
        return failure;
    };
    let advice = advice::to_sign_in(options, error.remedies(), way);
    Failure::Client(error, advice)
}

pub fn stored(options: &Options, place: &Place, may_open_a_browser: bool) -> Option<SignIn> {
    let oauth = oauth(options, place)?;
    let oauth = if may_open_a_browser {
        oauth
    } else {
        oauth.unattended()
    };
    let sign_in = SignIn::new(oauth).browser(opening_browser(|| ()));
    Some(store().into_iter().fold(sign_in, SignIn::store))
}

/// Connects with what is stored, and on a terminal signs in when that is needed.
pub fn with_stored(
    options: &Options,
    place: &Place,
    work: impl FnOnce(&Client) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let sign_in = stored(options, place, has_terminal());
    with_client(direct(options, place, sign_in)?, work)
        .map_err(|failure| advised(options, Way::browser_if(has_terminal()), failure))
}

fn key_and_store(options: &Options, place: &Place) -> Result<(String, FileStore), Failure> {
    let url = place.url_to_sign_in().ok_or_else(|| {
        Failure::Usage("a sign-in needs a server with a URL, and no Authorization header".into())
    })?;
    Ok((
        person(options).store_key(url)?,
        store()
            .ok_or_else(|| Failure::Usage("there is no home folder; set SANSMCP_HOME".into()))?,
    ))
}

/// Tells one sign-in from another by what is stored of it. A catalog's key keeps only a hash of that.
pub fn identity(options: &Options, place: &Place) -> impl Fn() -> String + use<> {
    let stored = key_and_store(options, place).ok();
    move || {
        let document = stored
            .as_ref()
            .and_then(|(key, store)| store.load(key).ok()?);
        document.unwrap_or_default()
    }
}

/// Has the tokens of the server's sign-in masked from now on.
pub fn remember_stored(options: &Options, place: &Place) {
    if let Some(document) = key_and_store(options, place)
        .ok()
        .and_then(|(key, store)| store.load(&key).ok()?)
    {
        secrets::remember(of_result(&document));
    }
}

fn conclude(options: &Options, key: &str, signed_in: bool, message: &str) -> Result<(), Failure> {
    match options.json {
        true => output::print_json(&json!({"server": key, "signedIn": signed_in})),
        false => output::print(&output::line(&format!("{message} {key}"))),
    }
}

/// What is stored, without its tokens: who the client is, and the options. One that is not JSON is replaced.
fn without_tokens(store: &FileStore, key: &str) -> Option<String> {
    let document = store.load(key).ok()??;
    let mut document: serde_json::Value =
        serde_json::from_str(document.trim_start_matches('\u{feff}')).ok()?;
    document.as_object_mut()?.remove("tokens");
    document["version"].is_u64().then(|| document.to_string())
}

/// Signs in afresh. What was stored stays until the new sign-in is there.
pub fn login(options: &Options, place: &Place, way: Way) -> Result<(), Failure> {
    let (key, store) = key_and_store(options, place)?;
    let oauth = oauth(options, place)
        .ok_or_else(|| Failure::Usage("the server's entry turns OAuth off".into()))?;
    if way == Way::Browser && !has_terminal() {
        let why = "no browser is opened without a terminal; `--no-browser` prints the address instead, and `--device` a code";
        return Err(Error::new(ErrorKind::Unauthorized, why).into());
    }
    let cannot_store = |error| Failure::Usage(format!("cannot store the sign-in: {error}"));
    let fresh = MemoryStore::new();
    let before = without_tokens(&store, &key);
    before
        .iter()
        .try_for_each(|document| fresh.save(&key, document))
        .map_err(cannot_store)?;
    let signed_in = || {
        fresh
            .load(&key)
            .ok()
            .flatten()
            .filter(|document| Some(document) != before.as_ref())
    };
    let connect = |oauth| {
        let sign_in = SignIn::new(oauth).store(fresh.clone());
        let sign_in = match way {
            Way::Browser => sign_in.browser(opening_browser(|| ())),
            Way::Pasting => sign_in.browser(printing_browser()),
            Way::Device => sign_in.device_flow(|url, code| {
                output::remark(NAME, "Sign in at", url);
                output::remark(NAME, "Your code is", code);
                Ok(())
            }),
        };
        // Some servers let anyone connect, and want a token only for what follows.
        with_client(
            direct(options, place, Some(sign_in))?,
            |client| match client.list_tools().wait() {
                Err(error) if error.kind() != ErrorKind::Rpc => Err(error.into()),
                _ => Ok(()),
            },
        )
    };
    // A refusal tells more than the published metadata does, so the server is first given the chance of one.
    let mut outcome = connect(oauth.clone());
    if outcome.is_ok() && signed_in().is_none() {
        outcome = connect(oauth.eager());
    }
    let is_refused = matches!(&outcome, Err(Failure::Client(error, _)) if needs_sign_in(error));
    let document = signed_in().filter(|_| !is_refused);
    if let Some(document) = &document {
        let start = Instant::now();
        let hold = store.lock(&key, &|| start.elapsed().as_secs() > 60);
        hold.and_then(|_hold| store.save(&key, document))
            .map_err(cannot_store)?;
    }
    outcome.map_err(|failure| advised(options, way, failure))?;
    match document {
        Some(_) => conclude(options, &key, true, "Signed in to"),
        None => conclude(options, &key, false, "No sign-in is needed for"),
    }
}

pub fn logout(options: &Options, place: &Place) -> Result<(), Failure> {
    let (key, store) = key_and_store(options, place)?;
    let is_stored = || !matches!(store.load(&key), Ok(None));
    let removed = is_stored();
    let oauth = oauth(options, place).unwrap_or_else(|| person(options));
    let signing_out =
        || Ok(direct(options, place, None)?.sign_out(SignIn::new(oauth).store(store.clone()))?);
    match signing_out() {
        Err(Failure::Client(error, _)) if !is_stored() => output::warn(error),
        outcome => outcome?,
    }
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
