//! A person's grant: the authorization code, with PKCE.

use super::discovery::Authority;
use super::guard::{self, denied};
use super::host::Host;
use super::obstacles::blame_resource;
use super::options::Options;
use super::saved::{Registration, Saved, Tokens};
use super::{grants, jwt, registration};
use crate::error::Result;
use crate::prelude::*;
use crate::text::excerpt;
use crate::web::Chore;

/// Gets ready for the redirect, and gives its URI. `last` is the one that was used before.
pub(super) async fn listen(
    host: &Host,
    options: &Options,
    last: Option<&String>,
) -> Result<String> {
    let preferred = options.redirect_uri.as_ref().or(last).cloned();
    let uri = host
        .get(Chore::Listen { preferred }, "the redirect URI")
        .await?;
    match &options.redirect_uri {
        Some(required) if *required != uri => Err(denied(format!(
            "cannot listen for the redirect to {}. Either its port is in use, or it is not an HTTP address on loopback; in that case, paste the address instead, as with `login --no-browser`",
            excerpt(required)
        ))),
        _ => Ok(uri),
    }
}

/// A registration for `redirect_uri`: the one that is `in_use` if it still fits, or else a new one.
pub(super) async fn registered(
    host: &Host,
    authority: &Authority,
    in_use: Option<&Registration>,
    redirect_uri: &String,
    scopes: &[String],
) -> Result<Registration> {
    let fits = |client: &&Registration| {
        let is_alive = client
            .secret_expires_at
            .is_none_or(|expiry| host.unix_time() < expiry);
        is_alive && client.redirect_uri.as_ref() == Some(redirect_uri)
    };
    match in_use.filter(fits) {
        Some(client) => Ok(client.clone()),
        None => registration::register(host, authority, Some(redirect_uri), scopes).await,
    }
}

/// Asks the person, and stores what comes of it.
pub(super) async fn sign_in(
    host: &Host,
    authority: &Authority,
    mut client: Registration,
    terms: Tokens,
) -> Result<Tokens> {
    let mut page = authority.endpoint("authorization_endpoint")?;
    let verifier = host.random()?;
    let state = host.random()?;
    let options = &client.options;
    let redirect_uri = client.redirect_uri.clone().unwrap_or_default();
    page.query_pairs_mut()
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.client_id),
            ("redirect_uri", &redirect_uri),
            ("code_challenge", &jwt::digest(&verifier)),
            ("code_challenge_method", "S256"),
            ("state", &state),
        ])
        .extend_pairs((!options.without_resource).then_some(("resource", &terms.resource)))
        .extend_pairs((!terms.scopes.is_empty()).then(|| ("scope", terms.scopes.join(" "))))
        .extend_pairs(options.parameters());
    let arrival = host
        .get(Chore::Browse { url: page.into() }, "the sign-in")
        .await?;
    let form = vec![
        ("grant_type", "authorization_code".into()),
        ("code", read_redirect(&arrival, authority, &state, options)?),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ];
    host.set_spending(true);
    let tokens = grants::redeem(host, &mut client, terms, form).await?;
    Saved::keep(host, client, tokens.clone()).await;
    Ok(tokens)
}

/// The code in the URL that the browser came back to. Nothing else in it counts until `state` and `iss` hold.
fn read_redirect(
    arrival: &str,
    authority: &Authority,
    state: &str,
    options: &Options,
) -> Result<String> {
    let url = guard::parse(arrival.trim(), "")
        .map_err(|_| denied("the address that the browser was redirected to is not a valid URL"))?;
    let param = |name: &str| {
        url.query_pairs()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    };
    let expect = |name: &str, expected: &str, required: bool| match param(name) {
        Some(found) if found != expected => Err(denied(format!(
            "the redirect's `{name}` is `{}`, but `{}` was expected",
            excerpt(found),
            excerpt(expected)
        ))),
        None if required => Err(denied(format!(
            "the redirect has no `{name}`; expected `{}`",
            excerpt(expected)
        ))),
        _ => Ok(()),
    };
    expect("state", state, true)?;
    expect(
        "iss",
        &authority.own_name,
        authority.affirms("authorization_response_iss_parameter_supported"),
    )?;
    match param("error") {
        Some(code) => {
            let description = param("error_description").unwrap_or_default();
            let error = denied(format!(
                "the sign-in was refused: {} {}",
                excerpt(&code),
                excerpt(&description)
            ));
            Err(blame_resource(error, &code, &description, options))
        }
        None => param("code")
            .filter(|code| !code.is_empty())
            .ok_or_else(|| denied("the redirect has no `code`")),
    }
}
