//! The way to a token: the stored one, a refresh, or a grant.

use super::challenge::Challenge;
use super::config::Grant;
use super::discovery::{Authority, discover};
use super::grants::{self, Refusal};
use super::guard::denied;
use super::host::Host;
use super::saved::{Registration, Saved, Tokens};
use super::{guard, jwt, registration};
use crate::error::{ErrorKind, Result};
use crate::prelude::*;
use crate::text::excerpt;
use crate::web::Chore;
use alloc::collections::BTreeSet;
use alloc::sync::Arc;

/// After a refresh that failed for a passing reason, the old token is used for this many seconds.
const RESPITE: u64 = 10;

/// The token in use.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) tokens: Tokens,
    pub(super) standing: Standing,
}

/// What is known of a token, which says what to try if it is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It was stored, or the server has taken it: it may have expired since.
    Known,
    /// It was refreshed just now, so refreshing again will not help.
    Refreshed,
    /// It was granted just now, so nothing will help.
    Granted,
}

pub(super) enum Cause {
    /// It is the first request, or the token is about to expire. No person is troubled for this.
    Due,
    /// The server answered 401.
    Refused(Challenge),
    /// The server wants a wider scope.
    Scope(Challenge),
}

pub(super) async fn obtain(
    host: Arc<Host>,
    cause: Cause,
    held: Option<Held>,
) -> Result<Option<Held>> {
    let (host, personal) = (&*host, host.config.grant == Grant::Person);
    let (challenge, widen) = match cause {
        Cause::Due if personal => return renew(host, held).await,
        // A machine's grant is simply run again when the server asks for it.
        Cause::Due => return Ok(None),
        Cause::Refused(challenge) => (challenge, false),
        Cause::Scope(challenge) => (challenge, true),
    };
    let authority = discover(host, &challenge).await?;
    let held = held.filter(|held| held.tokens.issuer == authority.issuer);
    let mut saved = Saved::default();
    if personal {
        saved = Saved::load(host, !widen).await?;
        if !widen && let Some(mended) = mend(host, &authority, &mut saved, held.as_ref()).await? {
            return Ok(Some(mended));
        }
        host.unlock().await;
    }
    let earlier = held
        .map(|held| held.tokens)
        .or(saved.usable_tokens(host))
        .filter(|tokens| tokens.issuer == authority.issuer);
    let terms = grants::terms(&authority, scopes(host, &authority, challenge, earlier))?;
    let configured = registration::configured(host, &authority, &saved)?;
    let tokens = if personal {
        sign_in(host, &authority, &saved, configured, terms, widen).await?
    } else {
        host.bind_issuer(&authority.issuer);
        grants::for_machine(host, &configured.unwrap_or_default(), terms).await?
    };
    Ok(Some(Held {
        tokens,
        standing: Standing::Granted,
    }))
}

/// The scopes to ask for. Earlier ones are kept, so that a wider token loses nothing.
fn scopes(
    host: &Host,
    authority: &Authority,
    challenge: Challenge,
    earlier: Option<Tokens>,
) -> Vec<String> {
    let mut scopes = [
        earlier.map(|tokens| tokens.scopes).unwrap_or_default(),
        host.config.scopes.clone(),
        challenge.scopes,
    ]
    .concat();
    if scopes.is_empty() {
        scopes.clone_from(&authority.scopes);
    }
    // Alone, it would take the place of the server's default scope.
    if !scopes.is_empty()
        && host.config.grant == Grant::Person
        && authority.lists("scopes_supported", "offline_access")
    {
        scopes.push("offline_access".into());
    }
    let mut seen = BTreeSet::new();
    scopes.retain(|scope| seen.insert(scope.clone()));
    scopes
}

/// Takes the stored token, refreshed if it is about to expire.
async fn renew(host: &Host, held: Option<Held>) -> Result<Option<Held>> {
    // Another process may have refreshed it since, so the store counts for more than memory.
    let mut saved = match Saved::load(host, true).await {
        Ok(saved) => saved,
        // The server may well need no token. If it does, the next flow says this again.
        Err(error) => {
            host.note(error.to_string());
            Saved::default()
        }
    };
    let Some(mut tokens) = saved.usable_tokens(host).or(held.map(|held| held.tokens)) else {
        return Ok(None);
    };
    if tokens.is_due(host.unix_time()) {
        match refresh(host, &mut saved, &tokens).await {
            Ok(Some(refreshed)) => return Ok(Some(refreshed)),
            Ok(None) => tokens.renew_at = None,
            Err(error) => {
                host.note(format!("cannot refresh the token: {error}"));
                tokens.renew_at = Some(host.unix_time().saturating_add(RESPITE));
            }
        }
    }
    Ok(Some(Held {
        tokens,
        standing: Standing::Known,
    }))
}

/// Replaces a refused token without a person, if that can be done.
async fn mend(
    host: &Host,
    authority: &Authority,
    saved: &mut Saved,
    refused: Option<&Held>,
) -> Result<Option<Held>> {
    let stored = saved
        .usable_tokens(host)
        .filter(|tokens| tokens.issuer == authority.issuer);
    let Some(tokens) = stored.or(refused.map(|held| held.tokens.clone())) else {
        return Ok(None);
    };
    match refused.filter(|held| held.tokens.access_token == tokens.access_token) {
        None if !tokens.is_due(host.unix_time()) => Ok(Some(Held {
            tokens,
            standing: Standing::Known,
        })),
        Some(held) if held.standing == Standing::Refreshed => Ok(None),
        _ => {
            refresh(
                host,
                saved,
                &Tokens {
                    token_endpoint: authority.endpoint("token_endpoint")?.into(),
                    ..tokens
                },
            )
            .await
        }
    }
}

/// Gives `None` if there is no refresh token, or it is no good. What is stored changes only on success.
async fn refresh(host: &Host, saved: &mut Saved, tokens: &Tokens) -> Result<Option<Held>> {
    let client = saved
        .client_at(&tokens.issuer)
        .filter(|client| client.client_id == tokens.client_id);
    let (Some(client), Some(refresh_token)) = (client, &tokens.refresh_token) else {
        return Ok(None);
    };
    let form = vec![
        ("grant_type", "refresh_token".into()),
        ("refresh_token", refresh_token.clone()),
    ];
    match grants::redeem(host, client, tokens.clone(), form).await {
        Ok(tokens) => {
            saved.tokens = Some(tokens.clone());
            saved.save(host).await;
            Ok(Some(Held {
                tokens,
                standing: Standing::Refreshed,
            }))
        }
        Err(Refusal { error, .. }) if error.kind() == ErrorKind::Transport => Err(error),
        Err(Refusal { error, .. }) => {
            host.note(format!("the refresh token was refused: {error}"));
            Ok(None)
        }
    }
}

/// The authorization code grant, with PKCE.
async fn sign_in(
    host: &Host,
    authority: &Authority,
    saved: &Saved,
    configured: Option<Registration>,
    terms: Tokens,
    is_in_use: bool,
) -> Result<Tokens> {
    if !host.config.interactive {
        return Err(denied("a person has to sign in"));
    }
    let mut page = authority.endpoint("authorization_endpoint")?;
    if !authority.lists("code_challenge_methods_supported", "S256") {
        return Err(denied(format!(
            "{} does not declare PKCE with S256",
            excerpt(&authority.issuer)
        )));
    }
    let known = saved.client_at(&authority.issuer);
    let preferred = known.and_then(|client| client.redirect_uri.clone());
    let redirect_uri = host
        .get(Chore::Listen { preferred }, "the redirect URI")
        .await?;
    let is_current = |client: &&Registration| {
        let alive = client
            .secret_expires_at
            .is_none_or(|expiry| host.unix_time() < expiry);
        // A server that has forgotten a client shows an error page and never redirects. So a
        // registration is used again only while the server has been taking its tokens.
        is_in_use && client.dynamic && alive && client.redirect_uri.as_ref() == Some(&redirect_uri)
    };
    let client = match configured.or(known.filter(is_current).cloned()) {
        Some(client) => Registration {
            redirect_uri: Some(redirect_uri.clone()),
            ..client
        },
        None => registration::register(host, authority, &redirect_uri, &terms.scopes).await?,
    };

    let (verifier, state) = (host.random()?, host.random()?);
    page.query_pairs_mut()
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.client_id),
            ("redirect_uri", &redirect_uri),
        ])
        .extend_pairs([
            ("code_challenge", &*jwt::digest(&verifier)),
            ("code_challenge_method", "S256"),
        ])
        .extend_pairs([("state", &state), ("resource", &terms.resource)])
        .extend_pairs((!terms.scopes.is_empty()).then(|| ("scope", terms.scopes.join(" "))));
    let arrival = host
        .get(Chore::Browse { url: page.into() }, "the sign-in")
        .await?;
    let code = read_redirect(&arrival, authority, &state)?;

    let form = vec![
        ("grant_type", "authorization_code".into()),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect_uri),
    ];
    let tokens = grants::redeem(host, &client, terms, form)
        .await
        .map_err(|refusal| refusal.error)?;
    match Saved::load(host, true).await {
        Ok(mut saved) => {
            saved.remember(client);
            saved.tokens = Some(tokens.clone());
            saved.save(host).await;
        }
        Err(error) => host.note(error.to_string()),
    }
    Ok(tokens)
}

/// The code in the URL that the browser came back to. Nothing else in it counts until `state` and `iss` hold.
fn read_redirect(arrival: &str, authority: &Authority, state: &str) -> Result<String> {
    let url = guard::parse(arrival.trim(), "")
        .map_err(|_| denied("the browser came back to no valid URL"))?;
    let param = |name: &str| {
        url.query_pairs()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    };
    let expect = |name: &str, expected: &str, required: bool| match param(name) {
        Some(found) if found != expected => Err(denied(format!(
            "the redirect has the `{name}` `{}`, not `{}`",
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
        &authority.issuer,
        authority.affirms("authorization_response_iss_parameter_supported"),
    )?;
    match param("error") {
        Some(error) => Err(denied(format!(
            "the sign-in was refused: {} {}",
            excerpt(error),
            excerpt(param("error_description").unwrap_or_default())
        ))),
        None => param("code")
            .filter(|code| !code.is_empty())
            .ok_or_else(|| denied("the redirect has no `code`")),
    }
}
