//! What rules an authorization server out, and the option that accepts each such thing.

use super::config::Grant;
use super::discovery::Authority;
use super::guard::{denied, is_plain};
use super::host::Host;
use super::options::Options;
use crate::error::{Error, Remedy, Result};
use crate::prelude::*;
use crate::text::excerpt;

const PKCE: &str = "code_challenge_methods_supported";
pub(super) const NEEDS_AN_ID: &str =
    "register a client there, and pass its id with `OAuth::client_id` or `--client-id`";

pub(super) fn is_misnamed(authority: &Authority, options: &Options) -> bool {
    authority.own_name != authority.issuer
        && options.accept_issuer.as_ref() != Some(&authority.own_name)
}

/// Names every obstacle at once, since providers that have one tend to have several.
pub(super) fn check(
    host: &Host,
    authority: &Authority,
    options: &Options,
    has_an_id: bool,
) -> Result<()> {
    let issuer = excerpt(&authority.issuer);
    let mut found = Vec::new();
    if is_misnamed(authority, options) {
        let name = &authority.own_name;
        let fault = format!(
            "the metadata of the issuer `{issuer}` names the issuer `{}`",
            excerpt(name)
        );
        if !is_plain(name) {
            return Err(denied(fault));
        }
        let way_out = "if you trust it, accept it with `OAuth::accept_issuer` or `--accept-issuer`";
        found.push((
            format!("{fault} ({way_out})"),
            Remedy::AcceptIssuer(name.clone()),
        ));
    }
    // No option mends these, so an obstacle that was found before them comes without its remedy.
    let hopeless = |error: Error| {
        found
            .iter()
            .fold(error, |error, (fault, _)| error.context(fault))
    };
    authority.endpoint("token_endpoint").map_err(hopeless)?;
    if host.config.grant == Grant::Person {
        let has_redirect = !host.config.on_another_device;
        let start = match has_redirect {
            true => "authorization_endpoint",
            false => "device_authorization_endpoint",
        };
        authority.endpoint(start).map_err(hopeless)?;
        let is_declared = !authority.list(PKCE).is_empty();
        if has_redirect && is_declared && !authority.lists(PKCE, "S256") {
            return Err(hopeless(denied(format!(
                "{issuer} declares PKCE, but not with S256"
            ))));
        }
        if !has_an_id && authority.has("registration_endpoint") {
            authority
                .endpoint("registration_endpoint")
                .map_err(hopeless)?;
        } else if !has_an_id {
            found.push((
                format!("{issuer} has no `registration_endpoint` ({NEEDS_AN_ID})"),
                Remedy::ClientId,
            ));
        }
        if has_redirect && !is_declared && !options.assume_pkce {
            let way_out =
                "if you know that it supports PKCE, use `OAuth::assume_pkce` or `--assume-pkce`";
            found.push((
                format!("{issuer} does not declare PKCE with S256 ({way_out})"),
                Remedy::AssumePkce,
            ));
        }
    }
    if found.is_empty() {
        return Ok(());
    }
    let (faults, remedies): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Err(denied(faults.join("; ")).with_remedies(remedies))
}

/// Adds the way out to a refusal that blames the parameter `resource`. RFC 8707 has `invalid_target`
/// for that, but most providers say it in words.
pub(super) fn blame_resource(
    error: Error,
    code: &str,
    description: &str,
    options: &Options,
) -> Error {
    let is_about_it = code == "invalid_target"
        || (!matches!(code, "access_denied" | "")
            && description.to_ascii_lowercase().contains("resource"));
    if !is_about_it || options.without_resource {
        return error;
    }
    let way_out =
        "to leave out the parameter `resource`, use `OAuth::without_resource` or `--no-resource`";
    error
        .reworded(|text| format!("{text} ({way_out})"))
        .with_remedies([Remedy::WithoutResource])
}
