//! Forgets a stored sign-in, and revokes its tokens (RFC 7009).

use super::discovery::find_authority;
use super::guard::denied;
use super::host::Host;
use super::saved::{Saved, Tokens};
use super::{grants, obstacles, registration};
use crate::error::Result;
use crate::prelude::*;
use crate::text::excerpt;
use crate::web::Chore;

/// The sign-in is forgotten first, so that an issuer which is down cannot keep it on this machine.
pub(super) async fn sign_out(host: &Host) -> Result<()> {
    let saved = Saved::load(host, true).await;
    let removed = host.chore(Chore::Remove { key: host.key() }).await;
    removed.map_err(|error| error.context("cannot remove the sign-in"))?;
    let saved = saved.map_err(|_| denied("what was stored could not be read"));
    let revoking = async {
        let saved = saved?;
        match &saved.tokens {
            Some(tokens) => revoke(host, &saved, tokens).await,
            None => Ok(()),
        }
    };
    let outcome = revoking.await;
    outcome
        .map_err(|error| error.context("the sign-in was deleted, but its tokens were not revoked"))
}

async fn revoke(host: &Host, saved: &Saved, tokens: &Tokens) -> Result<()> {
    let client = saved.client_at(&tokens.issuer).cloned();
    let mut client = client.ok_or_else(|| denied("their client is not stored"))?;
    let authority = find_authority(host, None, &tokens.issuer).await?;
    let issuer = excerpt(&tokens.issuer);
    if !authority.has("revocation_endpoint") {
        host.note(format!(
            "{issuer} cannot revoke tokens, so they stay valid until they expire"
        ));
        return Ok(());
    }
    if obstacles::is_misnamed(&authority, &client.options) {
        return Err(denied(format!(
            "the metadata of {issuer} names another issuer"
        )));
    }
    registration::check_proof(host, &client)?;
    let endpoint = authority.endpoint("revocation_endpoint")?;
    let refresh_token = tokens
        .refresh_token
        .iter()
        .map(|token| ("refresh_token", token));
    let mut outcome = Ok(());
    for (kind, token) in refresh_token.chain([("access_token", &tokens.access_token)]) {
        let form = vec![("token", token.clone()), ("token_type_hint", kind.into())];
        match grants::post(host, endpoint.clone(), &mut client, &form, false).await {
            // 2.2.1: an issuer whose access tokens are self-contained says so.
            Err(refusal) if refusal.code == "unsupported_token_type" && kind == "access_token" => {
                host.note(format!(
                    "{issuer} cannot revoke access tokens, so the last one stays valid until it expires"
                ));
            }
            Err(refusal) if !refusal.is_bare_success => outcome = outcome.and(Err(refusal.error)),
            _ => {}
        }
    }
    outcome
}
