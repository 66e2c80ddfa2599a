//! A person's grant on a machine with no browser: the device flow of RFC 8628.

use super::discovery::Authority;
use super::grants;
use super::guard::denied;
use super::host::Host;
use super::obstacles::blame_resource;
use super::refusal::Refusal;
use super::registration::DEVICE_CODE;
use super::saved::{Registration, Saved, Tokens};
use crate::error::{Error, ErrorKind, Result};
use crate::prelude::*;
use crate::web::Chore;
use core::time::Duration;
use serde_json::Value;

/// The pause between polls if the server names none (3.2), and what `slow_down` adds to it (3.5).
const INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Shows the person a code, waits until it has been entered, and stores what comes of it.
pub(super) async fn sign_in(
    host: &Host,
    authority: &Authority,
    mut client: Registration,
    terms: Tokens,
) -> Result<Tokens> {
    let options = client.options.clone();
    let explain = |refusal: Refusal| {
        blame_resource(refusal.error, &refusal.code, &refusal.description, &options)
    };
    let mut form = vec![("scope", terms.scopes.join(" "))];
    form.extend((!options.without_resource).then(|| ("resource", terms.resource.clone())));
    let endpoint = authority.endpoint("device_authorization_endpoint")?;
    let offer = grants::post(host, endpoint, &mut client, &form, false)
        .await
        .map_err(explain)?;
    let device_code = offer["device_code"]
        .as_str()
        .ok_or_else(|| unusable("device_code"))?;
    let shown = host.chore(instructions(authority, &offer)?).await;
    shown.map_err(|error| error.context("cannot show the code"))?;

    let mut interval = seconds(&offer["interval"])
        .unwrap_or(INTERVAL)
        .max(SHORTEST_INTERVAL);
    let mut time_left = seconds(&offer["expires_in"])
        .unwrap_or(Duration::MAX)
        .min(host.config.sign_in_timeout);
    let tokens = loop {
        if time_left.is_zero() {
            return Err(denied("the code was not entered in time"));
        }
        host.pause(interval.min(time_left)).await;
        time_left = time_left.saturating_sub(interval);
        let form = vec![
            ("grant_type", DEVICE_CODE.into()),
            ("device_code", device_code.into()),
        ];
        match grants::try_to_redeem(host, &mut client, terms.clone(), form).await {
            Ok(tokens) => break tokens,
            Err(refusal) if refusal.code == "authorization_pending" => {}
            Err(refusal) if refusal.code == "slow_down" => {
                interval = interval.saturating_add(INTERVAL)
            }
            Err(refusal) if refusal.error.kind() == ErrorKind::Transport => {
                interval = interval.saturating_mul(2)
            }
            Err(refusal) => return Err(explain(refusal)),
        }
    };
    host.set_spending(true);
    Saved::keep(host, client, tokens.clone()).await;
    Ok(tokens)
}

/// What the person is told. It goes to a terminal or a page, so it must be plain.
fn instructions(authority: &Authority, offer: &Value) -> Result<Chore> {
    let is_plain = |code: &&str| {
        (1..=64).contains(&code.len()) && code.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    let code = offer["user_code"]
        .as_str()
        .filter(is_plain)
        .ok_or_else(|| unusable("user_code"))?;
    // Google has the last of these names.
    let names = [
        "verification_uri_complete",
        "verification_uri",
        "verification_url",
    ];
    let name = names
        .into_iter()
        .find(|name| offer[name].as_str().is_some_and(|url| !url.is_empty()));
    Ok(Chore::ShowCode {
        url: authority
            .url_in(offer, name.unwrap_or("verification_uri"))?
            .into(),
        code: code.into(),
    })
}

fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number).ok()
}

fn unusable(member: &str) -> Error {
    denied(format!("the device authorization has no usable `{member}`"))
}
