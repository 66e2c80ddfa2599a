//! The way to a token: the stored one, or else from the first listed issuer that can give one.

use super::challenge::Challenge;
use super::config::Grant;
use super::discovery::{Authority, Resource, find_authority, find_resource, unless_no_sign_in};
use super::guard::{denied, is_plain, is_same_issuer};
use super::host::Host;
use super::options::Options;
use super::refresh::{self, Held, Standing};
use super::saved::{Registration, Saved, Tokens};
use super::{code, device, grants, obstacles, registration};
use crate::error::{Error, ErrorKind, Remedy, Result};
use crate::prelude::*;
use alloc::collections::BTreeSet;
use alloc::sync::Arc;

const OFFLINE_ACCESS: &str = "offline_access";
pub(super) const STILL_LACKING: &str = "the token lacks a scope, and asking for it did not help";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// It is the first request, or the token is about to expire. No person is troubled for this.
    Due,
    /// It is the first request of a client that is to sign in unasked.
    Eager,
    /// The server answered 401.
    Refused,
    /// The token lacks a scope that it was asked for, which a refresh without `scope` may have dropped.
    Narrowed,
    /// The server wants a wider scope.
    Scope,
}

/// Why one issuer gave no token.
enum Setback {
    /// Nobody has been asked and nothing spent, so the next may be tried.
    Unusable(Error),
    Final(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(super) async fn obtain(
    host: Arc<Host>,
    cause: Cause,
    challenge: Challenge,
    held: Option<Held>,
) -> Result<Option<Held>> {
    let (host, is_personal) = (&*host, host.config.grant == Grant::Person);
    if matches!(cause, Cause::Due | Cause::Eager) {
        // A machine's grant is simply run again when the server asks for it.
        let renewed = if is_personal {
            refresh::renew(host, held.clone()).await
        } else {
            None
        };
        if renewed.is_some() || cause == Cause::Due {
            return Ok(renewed);
        }
    }
    let saved = if is_personal {
        Saved::load(host, false).await?
    } else {
        Saved::default()
    };
    let stored = saved.clients.iter().map(|client| &client.options);
    let hint = [&host.config.options]
        .into_iter()
        .chain(stored)
        .find_map(|options| options.resource_metadata.as_ref());
    let resource = find_resource(host, challenge.resource_metadata.iter().chain(hint)).await?;
    let flow = Flow {
        host,
        cause,
        challenge,
        held,
        saved,
        resource,
    };
    flow.at_any_issuer().await
}

struct Flow<'a> {
    host: &'a Host,
    cause: Cause,
    challenge: Challenge,
    held: Option<Held>,
    saved: Saved,
    resource: Resource,
}

impl Flow<'_> {
    /// The tokens that are to be replaced, if `issuer` gave them.
    fn earlier(&self, issuer: &str) -> Option<Tokens> {
        let held = self.held.as_ref().map(|held| held.tokens.clone());
        let mut known = held.into_iter().chain(self.saved.usable_tokens(self.host));
        known.find(|tokens| is_same_issuer(&tokens.issuer, issuer))
    }

    async fn at_any_issuer(&self) -> Result<Option<Held>> {
        // The one that the client is known to comes first.
        let mut issuers: Vec<_> = self.resource.issuers.iter().collect();
        let last = self.saved.clients.last();
        issuers.sort_by_key(|issuer| {
            !last.is_some_and(|client| is_same_issuer(&client.issuer, issuer))
        });
        let mut failures = Vec::new();
        for issuer in issuers {
            match self.at(issuer).await {
                Ok(held) => return Ok(held),
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Unusable(error)) => failures.push(error),
            }
        }
        let hopelessness = |error: &Error| match error.remedies() {
            [] => 2 + u8::from(error.kind() != ErrorKind::Transport),
            remedies => u8::from(remedies.contains(&Remedy::ClientId)),
        };
        let nearest = failures.into_iter().min_by_key(hopelessness);
        Err(nearest
            .unwrap_or_else(|| denied("the resource's metadata lists no authorization server")))
    }

    async fn at(&self, issuer: &str) -> Result<Option<Held>, Setback> {
        let host = self.host;
        let earlier = self.earlier(issuer);
        let authority = match find_authority(host, self.resource.source.as_ref(), issuer).await {
            Ok(authority) if authority.is_guessed && self.cause == Cause::Eager => return Ok(None),
            Ok(authority) => authority,
            // An outage is no reason to give up a sign-in for another.
            Err(error) if earlier.is_some() && error.kind() == ErrorKind::Transport => {
                return Err(error.into());
            }
            Err(error) => return Err(Setback::Unusable(error)),
        };
        let options = self.saved.options_at(host, &authority.issuer);
        let may_refresh = host.config.grant == Grant::Person
            && matches!(self.cause, Cause::Refused | Cause::Narrowed)
            && !obstacles::is_misnamed(&authority, &options);
        if may_refresh && earlier.is_some() {
            let refused = self
                .held
                .as_ref()
                .filter(|held| held.tokens.issuer == authority.issuer);
            let endpoint = authority.endpoint("token_endpoint")?.into();
            if let Some(mended) = refresh::mend(host, &authority.issuer, endpoint, refused).await? {
                return Ok(Some(mended));
            }
            host.unlock().await;
        }
        if self.cause == Cause::Narrowed {
            return Err(denied(STILL_LACKING).into());
        }

        // Earlier scopes are kept, so that a wider token loses nothing.
        let wanted = [
            earlier.map(|tokens| tokens.scopes).unwrap_or_default(),
            options.scopes.clone(),
            self.challenge.scopes.clone(),
        ];
        let scopes = self.scopes(&authority, wanted.concat());
        // After a 403, a fresh sign-in would get only the narrower scopes of the first 401 again.
        let are_default =
            self.cause != Cause::Scope && scopes == self.scopes(&authority, options.scopes.clone());
        let complete = |error| self.complete(error, if are_default { &[] } else { &scopes });
        match self.grant(&authority, options, scopes.clone()).await {
            Ok(tokens) => Ok(Some(Held {
                tokens,
                standing: Standing::Granted,
            })),
            Err(Setback::Unusable(error)) => Err(Setback::Unusable(complete(error))),
            Err(Setback::Final(error)) => Err(Setback::Final(complete(error))),
        }
    }

    /// `wanted`, or else all that the resource lists.
    fn scopes(&self, authority: &Authority, mut wanted: Vec<String>) -> Vec<String> {
        if wanted.is_empty() {
            wanted.clone_from(&self.resource.scopes);
        }
        // Alone, it would take the place of the server's default scope.
        if !wanted.is_empty()
            && self.host.config.grant == Grant::Person
            && authority.lists("scopes_supported", OFFLINE_ACCESS)
        {
            wanted.push(OFFLINE_ACCESS.into());
        }
        let mut seen = BTreeSet::new();
        wanted.retain(|scope| seen.insert(scope.clone()));
        wanted
    }

    /// Adds to an error's remedies what only the refusal told, and a sign-in by itself would not find.
    fn complete(&self, error: Error, scopes: &[String]) -> Error {
        if error.remedies().is_empty() {
            return error;
        }
        let place = self
            .resource
            .unusual_place
            .iter()
            .filter(|url| is_plain(url));
        let scopes = scopes.iter().filter(|scope| is_plain(scope));
        error
            .with_remedies(place.cloned().map(Remedy::ResourceMetadata))
            .with_remedies(scopes.cloned().map(Remedy::Scope))
    }

    async fn grant(
        &self,
        authority: &Authority,
        options: Options,
        scopes: Vec<String>,
    ) -> Result<Tokens, Setback> {
        let host = self.host;
        let saved = &self.saved;
        let beforehand = registration::beforehand(host, authority, saved);
        obstacles::check(host, authority, &options, beforehand.is_some())
            .map_err(Setback::Unusable)?;
        let terms = grants::terms(&self.resource, authority, scopes)?;
        registration::bind(host, authority, saved)?;
        if host.config.grant != Grant::Person {
            host.bind_issuer(&authority.issuer);
            let mut client = Registration {
                options,
                ..beforehand.unwrap_or_default()
            };
            return Ok(grants::for_machine(host, &mut client, terms).await?);
        }
        beforehand
            .iter()
            .try_for_each(|client| registration::check_proof(host, client))?;
        if !host.config.interactive {
            let why = match self.cause {
                Cause::Scope => "the token lacks a scope, so a person has to sign in again",
                _ => "a person has to sign in",
            };
            let error = denied(why).with_remedies([Remedy::SignIn]);
            return Err(unless_no_sign_in(host, authority, error).await.into());
        }
        if host.config.on_another_device {
            let client = match beforehand {
                Some(client) => client,
                None => registration::register(host, authority, None, &terms.scopes)
                    .await
                    .map_err(Setback::Unusable)?,
            };
            let client = Registration { options, ..client };
            return Ok(device::sign_in(host, authority, client, terms).await?);
        }
        let known = saved.client_at(&authority.issuer);
        let last_uri = known.and_then(|client| client.redirect_uri.as_ref());
        let redirect_uri = code::listen(host, &options, last_uri).await?;
        // A server that has forgotten a client shows an error page and never redirects. So a
        // registration is used again only while the server has been taking its tokens.
        let in_use = known.filter(|_| self.cause == Cause::Scope);
        let client = match beforehand {
            Some(client) => client,
            None => code::registered(host, authority, in_use, &redirect_uri, &terms.scopes)
                .await
                .map_err(Setback::Unusable)?,
        };
        let client = Registration {
            redirect_uri: Some(redirect_uri),
            options,
            ..client
        };
        Ok(code::sign_in(host, authority, client, terms).await?)
    }
}
