//! Requests to a token endpoint.

use super::config::Grant;
use super::discovery::{Authority, Resource};
use super::guard::{self, denied, shown};
use super::host::{self, Host};
use super::jwt;
use super::obstacles::blame_resource;
use super::refusal::{self, Refusal};
use super::registration::{NONE, secret_of};
use super::saved::{BASIC, POST, Registration, SIGNED, Tokens};
use crate::error::Result;
use crate::model::BASE64;
use crate::prelude::*;

use crate::web::{Chore, secret};
use base64::Engine;
use core::mem;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use serde_json::Value;
use url::{Url, form_urlencoded};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const CLIENT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// The members of a form whose values no message may show.
const SECRETS: [&str; 9] = [
    "assertion",
    "client_assertion",
    "client_secret",
    "code",
    "code_verifier",
    "device_code",
    "refresh_token",
    "subject_token",
    "token",
];
/// A token is renewed this many seconds early, or after nine tenths of a short life.
const EARLY: u64 = 60;

pub(super) type Form = Vec<(&'static str, String)>;

/// The form that `client` sends, and its `Authorization` if it has one.
fn authenticate(
    host: &Host,
    client: &Registration,
    form: &Form,
    id_beside_basic: bool,
) -> Result<(Form, Option<HeaderValue>)> {
    let mut form = form.clone();
    let mut basic = None;
    let escaped = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    match (
        &*client.method,
        secret_of(host, client),
        &host.config.client_key,
    ) {
        (BASIC, Some(password), _) => {
            let pair = format!("{}:{}", escaped(&client.client_id), escaped(password));
            basic = secret(&format!("Basic {}", BASE64.encode(pair)));
        }
        (POST, Some(password), _) => form.push(("client_secret", password.clone())),
        (SIGNED, _, Some(key)) => {
            let assertion = jwt::client_assertion(host, &**key, &client.client_id, &client.issuer)?;
            form.push(("client_assertion_type", CLIENT_ASSERTION.into()));
            form.push(("client_assertion", assertion));
        }
        _ => {}
    }
    if basic.is_none() || id_beside_basic {
        form.push(("client_id", client.client_id.clone()));
    }
    form.retain(|(_, value)| !value.is_empty());
    Ok((form, basic))
}

/// Posts `form` as `client`, which is left with the way of sending its secret that worked. `prove` adds a DPoP proof.
pub(super) async fn post(
    host: &Host,
    mut endpoint: Url,
    client: &mut Registration,
    form: &Form,
    prove: bool,
) -> Result<Value, Refusal> {
    let mut nonce = None;
    let mut id_beside_basic = false;
    let mut trying = client.clone();
    let mut untried = client.other_method.clone();
    loop {
        let (form, basic) = authenticate(host, &trying, form, id_beside_basic)?;
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&form)
            .finish();
        let write = |url: &Url| {
            let mut request = host::request(
                url,
                Some(("application/x-www-form-urlencoded", body.clone())),
            )?;
            request
                .headers_mut()
                .extend(basic.clone().map(|basic| (AUTHORIZATION, basic)));
            if prove {
                jwt::add_proof(host, &mut request, None, nonce.as_deref())?;
            }
            Ok(request)
        };
        let response = host.post(&mut endpoint, write).await?;
        let sent = form
            .iter()
            .filter(|(name, _)| SECRETS.contains(name))
            .map(|(_, value)| value);
        let secrets: Vec<&str> = sent
            .chain(secret_of(host, &trying))
            .map(String::as_str)
            .collect();
        let refusal = match refusal::read(&endpoint, &response, &secrets) {
            Ok(answer) => {
                *client = trying;
                return Ok(answer);
            }
            Err(refusal) => refusal,
        };
        let may_blame_the_client = response.status() == 401
            || matches!(
                &*refusal.code,
                "invalid_request"
                    | "invalid_client"
                    | "unauthorized_client"
                    | "incorrect_client_credentials"
            );
        let given = jwt::nonce_in(response.headers());
        if refusal.code == "use_dpop_nonce" && nonce.is_none() && given.is_some() {
            nonce = given;
        } else if !may_blame_the_client {
            return Err(refusal);
        } else if basic.is_some() && !id_beside_basic {
            // Beside Basic, some servers refuse the id and others require it.
            id_beside_basic = true;
        } else if let Some(other) = untried.take() {
            trying.other_method = Some(mem::replace(&mut trying.method, other));
        } else if trying.method == NONE && !trying.dynamic && refusal.code == "invalid_client" {
            let way_out = "if the client has a secret, pass it with `OAuth::client_secret` or in SANSMCP_CLIENT_SECRET";
            let error = refusal.error.reworded(|text| format!("{text} ({way_out})"));
            return Err(Refusal { error, ..refusal });
        } else {
            return Err(refusal);
        }
    }
}

/// Gets the successor of `terms`: tokens from the same endpoint, for the same resource and scopes.
pub(super) async fn redeem(
    host: &Host,
    client: &mut Registration,
    terms: Tokens,
    form: Form,
) -> Result<Tokens> {
    let outcome = try_to_redeem(host, client, terms, form).await;
    outcome.map_err(|refusal| {
        blame_resource(
            refusal.error,
            &refusal.code,
            &refusal.description,
            &client.options,
        )
    })
}

/// The same, with OAuth's code for a refusal.
pub(super) async fn try_to_redeem(
    host: &Host,
    client: &mut Registration,
    terms: Tokens,
    mut form: Form,
) -> Result<Tokens, Refusal> {
    let endpoint = guard::parse(&terms.token_endpoint, "the token endpoint")?;
    if !client.options.without_resource {
        form.push(("resource", terms.resource.clone()));
    }
    let asked_at = host.unix_time();
    let answer = post(
        host,
        endpoint.clone(),
        client,
        &form,
        host.config.dpop.is_some(),
    )
    .await?;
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
        access_token: access_token.ok_or_else(|| {
            denied(format!(
                "{} returned no usable access token",
                shown(&endpoint)
            ))
        })?,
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
pub(super) fn terms(
    resource: &Resource,
    authority: &Authority,
    scopes: Vec<String>,
) -> Result<Tokens> {
    Ok(Tokens {
        issuer: authority.issuer.clone(),
        resource: resource.name.clone(),
        token_endpoint: authority.endpoint("token_endpoint")?.into(),
        scopes,
        ..Tokens::default()
    })
}

/// Runs one of the grants that need no person.
pub(super) async fn for_machine(
    host: &Host,
    client: &mut Registration,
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
            let mut client = Registration {
                client_id: client_id.clone(),
                client_secret,
                method: BASIC.into(),
                dynamic: true,
                ..Registration::default()
            };
            let answer = post(host, endpoint, &mut client, &exchange, false)
                .await
                .map_err(|refusal| refusal.error)?;
            let grant = answer["access_token"]
                .as_str()
                .ok_or_else(|| denied("the identity provider returned no grant"))?;
            form.extend([
                ("grant_type", JWT_BEARER.into()),
                ("assertion", grant.into()),
            ]);
        }
    }
    redeem(host, client, terms, form).await
}
