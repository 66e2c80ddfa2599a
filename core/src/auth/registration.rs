//! Gets the client an id: one given beforehand, its metadata document, or by dynamic registration.

use super::discovery::{Authority, wrong_issuer};
use super::grants::{self, Refusal};
use super::guard::denied;
use super::host::{self, Host};
use super::saved::{BASIC, POST, Registration, SIGNED, Saved};
use crate::error::Result;
use crate::prelude::*;
use crate::text::excerpt;
use serde_json::json;

const NONE: &str = "none";
const METHODS: &str = "token_endpoint_auth_methods_supported";

/// The first of `methods` that the server supports. One that lists none takes Basic, by RFC 8414.
fn first_supported(authority: &Authority, methods: &[&'static str]) -> String {
    methods
        .iter()
        .find(|method| authority.lists(METHODS, method))
        .unwrap_or(&methods[0])
        .to_string()
}

/// The id that the configuration gives the client at this authorization server, if it gives one.
pub(super) fn configured(
    host: &Host,
    authority: &Authority,
    saved: &Saved,
) -> Result<Option<Registration>> {
    let config = &host.config;
    let document = config
        .metadata_url
        .as_ref()
        .filter(|_| authority.affirms("client_id_metadata_document_supported"));
    let Some(client_id) = config.client_id.as_ref().or(document) else {
        return Ok(None);
    };
    if config.client_id.is_some() {
        let elsewhere = |known: &&Registration| {
            known.client_id == *client_id && known.issuer != authority.issuer
        };
        if let Some(known) = saved
            .clients
            .iter()
            .find(elsewhere)
            .filter(|_| config.issuer.is_none())
        {
            return Err(wrong_issuer(&authority.issuer, &known.issuer));
        }
        host.bind_issuer(&authority.issuer);
    }
    let method = match (&config.client_key, &config.client_secret) {
        (Some(_), _) => SIGNED.into(),
        (None, Some(_)) => first_supported(authority, &[BASIC, POST]),
        (None, None) => NONE.into(),
    };
    Ok(Some(Registration {
        issuer: authority.issuer.clone(),
        client_id: client_id.clone(),
        method,
        ..Registration::default()
    }))
}

/// RFC 7591.
pub(super) async fn register(
    host: &Host,
    authority: &Authority,
    redirect_uri: &str,
    scopes: &[String],
) -> Result<Registration> {
    let endpoint = authority
        .endpoint("registration_endpoint")
        .map_err(|error| error.context("the client needs an id"))?;
    let is_web =
        redirect_uri.starts_with("https:") && !redirect_uri.starts_with("https://localhost");
    let refreshes = authority.list("grant_types_supported").is_empty()
        || authority.lists("grant_types_supported", "refresh_token");
    let grants = &["authorization_code", "refresh_token"][..1 + usize::from(refreshes)];
    let asked = first_supported(authority, &[NONE, BASIC, POST]);
    let mut metadata = json!({
        "client_name": host.config.client_name,
        "application_type": if is_web { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": grants,
        "response_types": ["code"],
        "token_endpoint_auth_method": asked,
    });
    if !scopes.is_empty() {
        metadata["scope"] = scopes.join(" ").into();
    }
    let response = host
        .fetch(host::request(
            &endpoint,
            Some(("application/json", metadata.to_string())),
        )?)
        .await?;
    let answer = grants::read(&endpoint, &response, &[])
        .map_err(|Refusal { error, .. }| error.context("cannot register the client"))?;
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
                "{} gave the client no id",
                excerpt(&authority.issuer)
            ))
        })?,
        client_secret,
        secret_expires_at: answer["client_secret_expires_at"]
            .as_u64()
            .filter(|at| *at != 0),
        method,
        redirect_uri: Some(redirect_uri.into()),
        dynamic: true,
        ..Registration::default()
    })
}
