//! Gets the client an id: one given beforehand, its metadata document, or by dynamic registration.

use super::discovery::{Authority, unless_no_sign_in, wrong_issuer};
use super::guard::denied;
use super::host::{self, Host};
use super::jwt;
use super::obstacles::NEEDS_AN_ID;
use super::refusal::{self, Refusal};
use super::saved::{BASIC, POST, Registration, SIGNED, Saved, Tokens};
use crate::error::{ErrorKind, Remedy, Result};
use crate::prelude::*;
use crate::text::excerpt;
use serde_json::json;

pub(super) const DEVICE_CODE: &str = "urn:ietf:params:oauth:grant-type:device_code";
pub(super) const NONE: &str = "none";
const METHODS: &str = "token_endpoint_auth_methods_supported";

/// The first of `methods` that the server supports. One that lists none takes Basic, by RFC 8414.
fn first_supported(authority: &Authority, methods: &[&'static str]) -> String {
    methods
        .iter()
        .find(|method| authority.lists(METHODS, method))
        .unwrap_or(&methods[0])
        .to_string()
}

/// The way to send a secret that is listed beside `method`. Some servers list both, and read one.
fn other_method(authority: &Authority, method: &str) -> Option<String> {
    let is_other = |other: &&str| *other != method && authority.lists(METHODS, other);
    [POST, BASIC].into_iter().find(is_other).map(Into::into)
}

/// The secret that goes with `client`. A configured one serves another id only if it has done so before.
pub(super) fn secret_of<'a>(host: &'a Host, client: &'a Registration) -> Option<&'a String> {
    let is_its = |secret: &&String| {
        host.config.client_id.as_ref() == Some(&client.client_id)
            || client.secret_digest.as_ref() == Some(&jwt::digest(secret))
    };
    let configured = host
        .config
        .client_secret
        .as_ref()
        .filter(|_| !client.dynamic);
    client.client_secret.as_ref().or(configured.filter(is_its))
}

/// Fails for a stored client whose secret or key is not at hand.
pub(super) fn check_proof(host: &Host, client: &Registration) -> Result<()> {
    let lacking = match &*client.method {
        _ if client.dynamic || host.config.client_id.is_some() => return Ok(()),
        BASIC | POST if secret_of(host, client).is_none() => {
            "secret. Pass it with `OAuth::client_secret` or in SANSMCP_CLIENT_SECRET; if the secret has changed, pass the client id too"
        }
        SIGNED if host.config.client_key.is_none() => "key. Pass it with `OAuth::client_key`",
        _ => return Ok(()),
    };
    let id = excerpt(&client.client_id);
    Err(denied(format!(
        "the stored sign-in belongs to the client `{id}`, and needs that client's {lacking}"
    )))
}

/// Who the client is at this authorization server without registering: as configured, or else as it was stored.
pub(super) fn beforehand(
    host: &Host,
    authority: &Authority,
    saved: &Saved,
) -> Option<Registration> {
    let config = &host.config;
    let document = config
        .metadata_url
        .as_ref()
        .filter(|_| authority.affirms("client_id_metadata_document_supported"));
    let Some(client_id) = config.client_id.as_ref().or(document) else {
        let stored = saved.client_at(&authority.issuer);
        return stored.filter(|client| !client.dynamic).cloned();
    };
    let secret = config
        .client_secret
        .as_ref()
        .filter(|_| config.client_id.is_some());
    let secret = secret.filter(|_| config.client_key.is_none());
    let method = match (&config.client_key, secret) {
        (Some(_), _) => SIGNED.into(),
        (None, Some(_)) => first_supported(authority, &[BASIC, POST]),
        (None, None) => NONE.into(),
    };
    Some(Registration {
        issuer: authority.issuer.clone(),
        client_id: client_id.clone(),
        other_method: secret.and_then(|_| other_method(authority, &method)),
        secret_digest: secret.map(|secret| jwt::digest(secret)),
        method,
        ..Registration::default()
    })
}

/// Ties a configured id to this issuer, unless its stored sign-in ties it to another.
pub(super) fn bind(host: &Host, authority: &Authority, saved: &Saved) -> Result<()> {
    let Some(client_id) = &host.config.client_id else {
        return Ok(());
    };
    let is_elsewhere = |tokens: &&Tokens| {
        tokens.client_id == *client_id
            && tokens.issuer != authority.issuer
            && host.config.issuer.is_none()
    };
    if let Some(tokens) = saved.tokens.as_ref().filter(is_elsewhere) {
        return Err(wrong_issuer(&authority.issuer, &tokens.issuer));
    }
    host.bind_issuer(&authority.issuer);
    Ok(())
}

/// RFC 7591. A client without a redirect URI is one for the device flow.
pub(super) async fn register(
    host: &Host,
    authority: &Authority,
    redirect_uri: Option<&str>,
    scopes: &[String],
) -> Result<Registration> {
    let mut endpoint = authority.endpoint("registration_endpoint")?;
    let is_web = redirect_uri
        .is_some_and(|uri| uri.starts_with("https:") && !uri.starts_with("https://localhost"));
    let refreshes = authority.list("grant_types_supported").is_empty()
        || authority.lists("grant_types_supported", "refresh_token");
    let grant = redirect_uri.map_or(DEVICE_CODE, |_| "authorization_code");
    let grants = &[grant, "refresh_token"][..1 + usize::from(refreshes)];
    let asked = first_supported(authority, &[NONE, BASIC, POST]);
    let mut metadata = json!({
        "client_name": host.config.client_name,
        "application_type": if is_web { "web" } else { "native" },
        "redirect_uris": redirect_uri.as_slice(),
        "grant_types": grants,
        "response_types": redirect_uri.map(|_| "code").as_slice(),
        "token_endpoint_auth_method": asked,
    });
    if !scopes.is_empty() {
        metadata["scope"] = scopes.join(" ").into();
    }
    let write = |url: &_| host::request(url, Some(("application/json", metadata.to_string())));
    let response = host.post(&mut endpoint, write).await?;
    let answer = match refusal::read(&endpoint, &response, &[]) {
        Ok(answer) => answer,
        Err(Refusal { error, .. }) => {
            let error = error.context("cannot register the client");
            if error.kind() == ErrorKind::Transport {
                return Err(error);
            }
            let other_way = match authority.is_guessed {
                true => {
                    "; the server publishes no OAuth metadata, so it may need a token in a header instead, from `Builder::header` or `--header`"
                }
                false => "",
            };
            let error = error
                .reworded(|text| format!("{text} ({NEEDS_AN_ID}{other_way})"))
                .with_remedies([Remedy::ClientId]);
            return Err(unless_no_sign_in(host, authority, error).await);
        }
    };
    let text = |name: &str| {
        answer[name]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(String::from)
    };
    let client_secret = text("client_secret");
    let method = match (text("token_endpoint_auth_method"), &client_secret) {
        (_, None) => NONE.into(),
        (Some(method), _) => method,
        (None, _) if authority.lists(METHODS, &asked) => asked,
        (None, _) => first_supported(authority, &[BASIC, POST]),
    };
    Ok(Registration {
        issuer: authority.issuer.clone(),
        client_id: text("client_id").ok_or_else(|| {
            denied(format!(
                "{} returned no client id",
                excerpt(&authority.issuer)
            ))
        })?,
        other_method: client_secret
            .as_ref()
            .and_then(|_| other_method(authority, &method)),
        client_secret,
        secret_expires_at: answer["client_secret_expires_at"]
            .as_u64()
            .filter(|at| *at != 0),
        method,
        redirect_uri: redirect_uri.map(Into::into),
        dynamic: true,
        ..Registration::default()
    })
}
