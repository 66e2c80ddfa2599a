//! What is stored of a sign-in. `docs/authorization.md` states the format; every release must read it.

use super::config::OAuth;
use super::guard::{self, denied};
use super::host::Host;
use super::options::Options;
use crate::error::Result;
use crate::model::{Json, JsonObject};
use crate::prelude::*;
use crate::text::reason;
use crate::web::Chore;

const VERSION: u64 = 1;

// The values of `token_endpoint_auth_method`.
pub(super) const BASIC: &str = "client_secret_basic";
pub(super) const POST: &str = "client_secret_post";
pub(super) const SIGNED: &str = "private_key_jwt";

record! {
    /// All that is kept for one MCP server.
    pub struct Saved {
        /// The version of the format.
        Required "version" version: u64,
        /// Its key, for people who look at the file.
        Optional "server" server: String,
        /// The client's registrations, one for each issuer.
        Optional "clients" clients: Vec<Registration>,
        /// The current tokens.
        Optional "tokens" tokens: Option<Tokens>,
    }

    /// Who the client is to one authorization server.
    pub struct Registration {
        /// That server.
        Required "issuer" issuer: String,
        /// The client's id there.
        Required "client_id" client_id: String,
        /// The secret that dynamic registration gave. One that was configured is not stored.
        Optional "client_secret" client_secret: Option<String>,
        /// When that secret expires, in seconds since 1970.
        Optional "client_secret_expires_at" secret_expires_at: Option<u64>,
        /// How the client proves its id.
        Optional "token_endpoint_auth_method" method: String,
        /// The other way to send its secret that the server lists.
        Optional "other_auth_method" other_method: Option<String>,
        /// The SHA-256 of the configured secret, by which that is known again.
        Optional "client_secret_sha256" secret_digest: Option<String>,
        /// The redirect URI that it signed in with.
        Optional "redirect_uri" redirect_uri: Option<String>,
        /// Whether the client registered itself.
        Optional "dynamic" dynamic: bool,
        /// What the sign-in was given.
        Optional "options" options: Options,
    }

    /// An access token, with all that is needed to refresh it.
    pub struct Tokens {
        /// Who issued it.
        Required "issuer" issuer: String,
        /// To whom.
        Optional "client_id" client_id: String,
        /// For what.
        Required "resource" resource: String,
        /// Where.
        Required "token_endpoint" token_endpoint: String,
        /// The token.
        Required "access_token" access_token: String,
        /// `Bearer` or `DPoP`.
        Required "token_type" token_type: String,
        /// The refresh token.
        Optional "refresh_token" refresh_token: Option<String>,
        /// When to get a new one, in seconds since 1970: a little before it expires.
        Optional "renew_at" renew_at: Option<u64>,
        /// The scopes that were asked for.
        Optional "scopes" scopes: Vec<String>,
        /// Whether the last refresh named them.
        Optional "refresh_with_scope" refresh_with_scope: bool,
    }
}

impl Tokens {
    pub(super) fn is_bound(&self) -> bool {
        self.token_type.eq_ignore_ascii_case("dpop")
    }

    pub(super) fn is_due(&self, now: u64) -> bool {
        self.renew_at.is_some_and(|due| due <= now)
    }

    pub(super) fn was_asked_for(&self, scope: &String) -> bool {
        self.scopes.contains(scope)
    }
}

/// The key under which the default account's sign-in for the server at `url` is stored.
/// [`OAuth::store_key`] gives that of any account.
pub fn store_key(url: &str) -> Result<String> {
    OAuth::person("").store_key(url)
}

impl Saved {
    /// With `lock`, no other client reads for a change until the flow ends or unlocks.
    pub(super) async fn load(host: &Host, lock: bool) -> Result<Self> {
        let server = host.key();
        let cannot_be = |done: &str, why: &str| {
            denied(format!(
                "the stored sign-in for {server} cannot be {done}, and is left as it is: {why}"
            ))
        };
        let unreadable = |why: &str| cannot_be("read", why);
        let loaded = host
            .chore(Chore::Load {
                key: server.clone(),
                lock,
            })
            .await;
        let done = if lock { "changed" } else { "read" };
        let Some(document) =
            host.newest(loaded.map_err(|error| cannot_be(done, &error.to_string()))?)
        else {
            return Ok(Self {
                version: VERSION,
                server,
                ..Self::default()
            });
        };
        let document = document.trim_start_matches('\u{feff}');
        let members: JsonObject =
            serde_json::from_str(document).map_err(|_| unreadable("it is not a JSON object"))?;
        match members.get("version").map(Json::parse::<u64>) {
            Some(Ok(VERSION)) => {}
            Some(Ok(other)) => {
                return Err(unreadable(&format!(
                    "its format has version {other}, and this release reads {VERSION}"
                )));
            }
            _ => return Err(unreadable("it has no version")),
        }
        // What serde says of a value of the wrong type may quote a token.
        serde_json::from_str(document).map_err(|error| {
            unreadable(reason(&error).split(['"', ':']).next().unwrap_or_default())
        })
    }

    /// Stores a new sign-in, beside what is stored by now.
    pub(super) async fn keep(host: &Host, client: Registration, tokens: Tokens) {
        match Self::load(host, true).await {
            Ok(mut saved) => saved.replace(host, client, tokens).await,
            Err(error) => host.note(error.to_string()),
        }
    }

    /// Stores new tokens. A failure costs the next run a sign-in, but is no reason to fail this one.
    pub(super) async fn replace(&mut self, host: &Host, client: Registration, tokens: Tokens) {
        self.clients.retain(|known| known.issuer != client.issuer);
        self.clients.push(client);
        self.tokens = Some(tokens);
        let key = host.key();
        let document = Json::of(&*self).to_string();
        let saved = host
            .chore(Chore::Save {
                key,
                document: document.clone(),
            })
            .await;
        host.set_unsaved(saved.is_err().then_some(document));
        if let Err(error) = saved {
            host.note(format!("cannot store the sign-in: {error}"));
        }
    }

    /// Writes again what the store holds. A refresh token may be good only once, and so is not spent
    /// unless its successor can be stored.
    pub(super) async fn prove_writable(host: &Host) -> Result<()> {
        let (key, Some(document)) = (host.key(), host.at_stake()) else {
            return Ok(());
        };
        let saved = host.chore(Chore::Save { key, document }).await;
        saved.map(drop).map_err(|error| {
            denied(format!(
                "the token is not refreshed, because the new one could not be stored: {error}"
            ))
        })
    }

    /// The options that are given, over those that are stored for `issuer`.
    pub(super) fn options_at(&self, host: &Host, issuer: &str) -> Options {
        host.config
            .options
            .over(self.client_at(issuer).map(|client| &client.options))
    }

    pub(super) fn client_at(&self, issuer: &str) -> Option<&Registration> {
        self.clients.iter().find(|client| client.issuer == issuer)
    }

    /// The stored tokens, if this client can use them with this server.
    pub(super) fn usable_tokens(&self, host: &Host) -> Option<Tokens> {
        let config = &host.config;
        let usable = |tokens: &&Tokens| {
            guard::covers(&tokens.resource, &host.server)
                && config
                    .client_id
                    .as_ref()
                    .is_none_or(|id| *id == tokens.client_id)
                && config
                    .issuer
                    .as_ref()
                    .is_none_or(|issuer| guard::is_same_issuer(issuer, &tokens.issuer))
                && (config.dpop.is_some() || !tokens.is_bound())
        };
        self.tokens.as_ref().filter(usable).cloned()
    }
}
