//! Requests to a token endpoint.

use super::config::Grant;
use super::discovery::Authority;
use super::guard::{self, denied, shown};
use super::host::{self, Host, Response};
use super::jwt;
use super::saved::{BASIC, POST, Registration, SIGNED, Tokens};
use crate::error::{Error, ErrorKind, Result};
use crate::model::BASE64;
use crate::prelude::*;
use crate::text::excerpt;
use crate::web::{Chore, secret};
use base64::Engine;
use http::header::AUTHORIZATION;
use serde_json::Value;
use url::{Url, form_urlencoded};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The members of a form whose values no message may show.
const SECRETS: [&str; 7] = [
    "assertion",
    "client_assertion",
    "client_secret",
    "code",
    "code_verifier",
    "refresh_token",
    "subject_token",
];
/// A token is renewed this many seconds early, or after nine tenths of a short life.
const EARLY: u64 = 60;

pub(super) type Form = Vec<(&'static str, String)>;

pub(super) struct Refusal {
    pub(super) error: Error,
    /// OAuth's `error`; empty if there was none.
    pub(super) code: String,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self {
            error,
            code: String::new(),
        }
    }
}

/// The JSON of a successful response. `secrets` are blotted out of a refusal, which may quote them.
pub(super) fn read(
    endpoint: &Url,
    response: &Response,
    secrets: &[&str],
) -> Result<Value, Refusal> {
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let code = answer["error"].as_str();
    if response.status().is_success() && code.is_none() && answer.is_object() {
        return Ok(answer);
    }
    let said = [code, answer["error_description"].as_str()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(": ");
    let said = secrets
        .iter()
        .filter(|secret| !secret.is_empty())
        .fold(said, |said, secret| said.replace(secret, "***"));
    let said = if said.is_empty() {
        "and no OAuth response".into()
    } else {
        excerpt(said)
    };
    let kind = if matches!(response.status().as_u16(), 429 | 500..) {
        ErrorKind::Transport
    } else {
        ErrorKind::Unauthorized
    };
    let error = Error::new(
        kind,
        format!(
            "{} answered HTTP {}, {said}",
            shown(endpoint),
            response.status()
        ),
    );
    Err(Refusal {
        error,
        code: code.unwrap_or_default().into(),
    })
}

/// Posts `form` as `client`. `prove` adds a DPoP proof.
async fn post(
    host: &Host,
    endpoint: &Url,
    client: &Registration,
    form: &Form,
    prove: bool,
) -> Result<Value, Refusal> {
    let (mut nonce, mut id_beside_basic) = (None, false);
    loop {
        let (mut form, mut basic) = (form.clone(), None);
        let client_secret = client.client_secret.as_ref().or(host
            .config
            .client_secret
            .as_ref()
            .filter(|_| !client.dynamic));
        let escaped =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        match (&*client.method, client_secret, &host.config.client_key) {
            (BASIC, Some(password), _) => {
                basic = secret(&format!(
                    "Basic {}",
                    BASE64.encode(format!(
                        "{}:{}",
                        escaped(&client.client_id),
                        escaped(password)
                    ))
                ));
            }
            (POST, Some(password), _) => form.push(("client_secret", password.clone())),
            (SIGNED, _, Some(key)) => {
                form.push((
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into(),
                ));
                form.push((
                    "client_assertion",
                    jwt::client_assertion(host, &**key, &client.client_id, &client.issuer)?,
                ));
            }
            _ => {}
        }
        let lacks_id = basic.is_some() && !id_beside_basic;
        form.extend((!lacks_id).then(|| ("client_id", client.client_id.clone())));
        form.retain(|(_, value)| !value.is_empty());
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&form)
            .finish();
        let mut request =
            host::request(endpoint, Some(("application/x-www-form-urlencoded", body)))?;
        request
            .headers_mut()
            .extend(basic.map(|basic| (AUTHORIZATION, basic)));
        if prove {
            jwt::add_proof(host, &mut request, None, nonce.as_deref())?;
        }
        let response = host.fetch(request).await?;
        let sent = form
            .iter()
            .filter(|(name, _)| SECRETS.contains(name))
            .map(|(_, value)| value);
        let secrets: Vec<&str> = sent.chain(client_secret).map(String::as_str).collect();
        match (
            read(endpoint, &response, &secrets),
            jwt::nonce_in(response.headers()),
        ) {
            (Err(refusal), Some(given)) if refusal.code == "use_dpop_nonce" && nonce.is_none() => {
                nonce = Some(given)
            }
            // Beside Basic, some servers refuse the id and others require it.
            (Err(refusal), _)
                if lacks_id
                    && matches!(
                        &*refusal.code,
                        "invalid_request" | "invalid_client" | "unauthorized_client"
                    ) =>
            {
                id_beside_basic = true
            }
            (answer, _) => return answer,
        }
    }
}

/// Gets the successor of `terms`: tokens from the same endpoint, for the same resource and scopes.
pub(super) async fn redeem(
    host: &Host,
    client: &Registration,
    terms: Tokens,
    mut form: Form,
) -> Result<Tokens, Refusal> {
    let endpoint = guard::parse(&terms.token_endpoint, "the token endpoint")?;
    form.push(("resource", terms.resource.clone()));
    let asked_at = host.unix_time();
    let answer = post(host, &endpoint, client, &form, host.config.dpop.is_some()).await?;
    let text = |name: &str| {
        answer[name]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(String::from)
    };
    let access_token = text("access_token").filter(|token| secret(token).is_some());
    let lifetime = answer["expires_in"]
        .as_f64()
        .or_else(|| text("expires_in")?.parse().ok())
        .map(|seconds| seconds as u64);
    let bound = host.config.dpop.is_some()
        && text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
    Ok(Tokens {
        access_token: access_token
            .ok_or_else(|| denied(format!("{} gave no usable access token", shown(&endpoint))))?,
        token_type: if bound { "DPoP" } else { "Bearer" }.into(),
        refresh_token: text("refresh_token").or(terms.refresh_token),
        // At least two seconds, or a token could be due the moment it comes.
        renew_at: lifetime.filter(|life| *life > 0).map(|life| {
            asked_at
                .saturating_add(life - (life / 10).min(EARLY))
                .max(host.unix_time().saturating_add(2))
        }),
        client_id: client.client_id.clone(),
        ..terms
    })
}

/// What a token from `authority` is to be for.
pub(super) fn terms(authority: &Authority, scopes: Vec<String>) -> Result<Tokens> {
    Ok(Tokens {
        issuer: authority.issuer.clone(),
        resource: authority.resource.clone(),
        token_endpoint: authority.endpoint("token_endpoint")?.into(),
        scopes,
        ..Tokens::default()
    })
}

/// Runs one of the grants that need no person.
pub(super) async fn for_machine(
    host: &Host,
    client: &Registration,
    terms: Tokens,
) -> Result<Tokens> {
    let assertion = || {
        host.get(
            Chore::Assertion {
                issuer: terms.issuer.clone(),
            },
            "the assertion",
        )
    };
    let mut form = vec![("scope", terms.scopes.join(" "))];
    match &host.config.grant {
        Grant::Person | Grant::ClientCredentials => {
            form.push(("grant_type", "client_credentials".into()))
        }
        Grant::JwtBearer => form.extend([
            ("grant_type", JWT_BEARER.into()),
            ("assertion", assertion().await?.trim().into()),
        ]),
        Grant::Enterprise {
            token_endpoint,
            client_id,
        } => {
            let what = "the identity provider";
            let endpoint =
                guard::admit(token_endpoint, &guard::parse(token_endpoint, what)?, what)?;
            let exchange = vec![
                (
                    "grant_type",
                    "urn:ietf:params:oauth:grant-type:token-exchange".into(),
                ),
                (
                    "requested_token_type",
                    "urn:ietf:params:oauth:token-type:id-jag".into(),
                ),
                (
                    "subject_token_type",
                    "urn:ietf:params:oauth:token-type:id_token".into(),
                ),
                ("subject_token", assertion().await?.trim().into()),
                ("audience", terms.issuer.clone()),
                ("resource", terms.resource.clone()),
                ("scope", terms.scopes.join(" ")),
            ];
            let client_secret = host.config.provider_secret.clone();
            // Marked dynamic, so that the secret for the authorization server is not used here.
            let client = Registration {
                client_id: client_id.clone(),
                client_secret,
                method: BASIC.into(),
                dynamic: true,
                ..Registration::default()
            };
            let answer = post(host, &endpoint, &client, &exchange, false)
                .await
                .map_err(|refusal| refusal.error)?;
            let grant = answer["access_token"]
                .as_str()
                .ok_or_else(|| denied("the identity provider gave no grant"))?;
            form.extend([
                ("grant_type", JWT_BEARER.into()),
                ("assertion", grant.into()),
            ]);
        }
    }
    redeem(host, client, terms, form)
        .await
        .map_err(|refusal| refusal.error)
}
