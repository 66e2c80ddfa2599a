use super::guard;
use super::options::Options;
use crate::error::{Error, Result};
use crate::model::Json;
use crate::prelude::*;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;
use url::{Url, form_urlencoded};

/// The time of day and randomness, which a pure machine cannot get for itself.
pub trait Environment: Send + 'static {
    /// The seconds since 1970.
    fn unix_time(&mut self) -> u64;

    /// Fills `bytes` from a cryptographically secure source.
    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()>;
}

/// A private key that signs JWTs. It is called inside the machine, so it should be quick.
pub trait Signer: Send + Sync + 'static {
    /// The JWS algorithm, such as `ES256`.
    fn algorithm(&self) -> &str;

    /// The public key as a JWK. Its `kid`, if it has one, goes into a client assertion's header.
    fn public_jwk(&self) -> Json;

    /// The signature of `message`, in the form that JWS has for the algorithm.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>>;
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub(super) enum Grant {
    Person,
    ClientCredentials,
    JwtBearer,
    Enterprise {
        token_endpoint: String,
        client_id: String,
    },
}

/// How a client signs in. Each constructor is one grant.
///
/// A user's sign-in is stored with the client id, the scopes and the options for its provider, which are the
/// methods from [`redirect_uri`](Self::redirect_uri) on. They apply to that issuer until the sign-in is removed, so
/// you need not give them again. A client secret is not stored.
#[derive(Clone)]
pub struct OAuth {
    pub(super) grant: Grant,
    pub(super) client_name: String,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
    pub(super) client_key: Option<Arc<dyn Signer>>,
    pub(super) provider_secret: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) metadata_url: Option<String>,
    pub(super) options: Options,
    pub(super) dpop: Option<Arc<dyn Signer>>,
    pub(super) interactive: bool,
    pub(super) eager: bool,
    pub(super) on_another_device: bool,
    pub(super) account: Option<String>,
    pub(super) signs_out: bool,
    pub(super) sign_in_timeout: Duration,
}

impl OAuth {
    /// A person signs in through a browser, and is shown `client_name`. The client registers
    /// itself, unless it has a [`client_id`](Self::client_id) or a [`metadata_url`](Self::metadata_url).
    pub fn person(client_name: impl Into<String>) -> Self {
        Self {
            grant: Grant::Person,
            client_name: client_name.into(),
            client_id: None,
            client_secret: None,
            client_key: None,
            provider_secret: None,
            issuer: None,
            metadata_url: None,
            options: Options::default(),
            dpop: None,
            interactive: true,
            eager: false,
            on_another_device: false,
            account: None,
            signs_out: false,
            sign_in_timeout: Duration::from_secs(600),
        }
    }

    /// A program signs in as itself, with a [`client_secret`](Self::client_secret) or a
    /// [`client_key`](Self::client_key).
    pub fn client_credentials(client_id: impl Into<String>) -> Self {
        Self {
            grant: Grant::ClientCredentials,
            ..Self::person("").client_id(client_id)
        }
    }

    /// A workload presents a JWT that its platform gave it (RFC 7523). The host is asked for it each time.
    pub fn jwt_bearer() -> Self {
        Self {
            grant: Grant::JwtBearer,
            ..Self::person("")
        }
    }

    /// Enterprise-managed authorization: the host gives a person's ID token, which the company's
    /// identity provider exchanges for a grant. The arguments are the provider's token endpoint and
    /// this client's id there.
    pub fn enterprise(token_endpoint: impl Into<String>, client_id: impl Into<String>) -> Self {
        let grant = Grant::Enterprise {
            token_endpoint: token_endpoint.into(),
            client_id: client_id.into(),
        };
        Self {
            grant,
            ..Self::person("")
        }
    }

    /// Sets the id of a client that was registered beforehand.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self {
            client_id: Some(id.into()),
            ..self
        }
    }

    /// Sets the client secret. If you set no id, the secret is used with the stored sign-in that was made with it.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self {
            client_secret: Some(secret.into()),
            ..self
        }
    }

    /// Sets the key with which the client authenticates, by signing a JWT.
    pub fn client_key(self, key: impl Signer) -> Self {
        Self {
            client_key: Some(Arc::new(key)),
            ..self
        }
    }

    /// Sets this client's secret at the identity provider of [`enterprise`](Self::enterprise).
    pub fn provider_secret(self, secret: impl Into<String>) -> Self {
        Self {
            provider_secret: Some(secret.into()),
            ..self
        }
    }

    /// Uses only this authorization server. Without this, a secret is sent to the first one that the MCP server
    /// names, and never to another.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self {
            issuer: Some(issuer.into()),
            ..self
        }
    }

    /// Sets the HTTPS URL of the client's ID metadata document. Providers that support such documents use that URL
    /// as the client id.
    pub fn metadata_url(self, url: impl Into<String>) -> Self {
        Self {
            metadata_url: Some(url.into()),
            ..self
        }
    }

    /// Asks for this scope at the next sign-in, together with those in the server's challenge. Without any, the client asks
    /// for all that the server lists. A stored sign-in keeps its scopes.
    pub fn scope(mut self, scope: &str) -> Self {
        self.options
            .scopes
            .extend(scope.split_whitespace().map(Into::into));
        self
    }

    /// Binds tokens to `key` by DPoP (RFC 9449), where the authorization server supports it.
    pub fn dpop(self, key: impl Signer) -> Self {
        Self {
            dpop: Some(Arc::new(key)),
            ..self
        }
    }

    /// Uses and refreshes a stored sign-in, but fails instead of asking the user to sign in.
    pub fn unattended(self) -> Self {
        Self {
            interactive: false,
            ..self
        }
    }

    /// Keeps this sign-in apart from others at the same URL. Without a name, it is the default account.
    pub fn account(self, name: impl Into<String>) -> Self {
        Self {
            account: Some(name.into()),
            ..self
        }
    }

    /// The key under which this account's sign-in for the server at `url` is stored.
    pub fn store_key(&self, url: &str) -> Result<String> {
        let (uri, _) = crate::web::url::parse(url.trim())?;
        Ok(self.key_at(&guard::parse(&uri.to_string(), "the server's URL")?))
    }

    /// The default account's key has no fragment, so no name leads to it.
    pub(super) fn key_at(&self, server: &Url) -> String {
        let mut key = guard::key_of(server);
        if let Some(name) = &self.account {
            key.push('#');
            key.extend(form_urlencoded::byte_serialize(name.as_bytes()));
        }
        key
    }

    /// Lets the user sign in by entering a code on another device (RFC 8628). Use it on a machine without a
    /// browser.
    pub fn device_flow(self) -> Self {
        Self {
            on_another_device: true,
            ..self
        }
    }

    /// Makes a client that only signs out, and sends nothing to the MCP server. It deletes the stored sign-in,
    /// revokes its tokens if the issuer supports that (RFC 7009), and closes. It closes with an error if either
    /// step fails.
    pub fn signing_out(self) -> Self {
        Self {
            signs_out: true,
            ..self
        }
    }

    /// Sets how long the user has to sign in. The default is 10 minutes.
    pub fn sign_in_timeout(self, sign_in_timeout: Duration) -> Self {
        Self {
            sign_in_timeout,
            ..self
        }
    }

    /// Signs in before the first request, unless a sign-in is stored. Use it for a server that also lets anonymous
    /// clients connect. If the server publishes no way to sign in, the client connects without one.
    pub fn eager(self) -> Self {
        Self {
            eager: true,
            ..self
        }
    }

    /// Sets the redirect URI that the client was registered with. The sign-in fails if its browser cannot receive a
    /// redirect there.
    pub fn redirect_uri(mut self, uri: impl Into<String>) -> Self {
        self.options.redirect_uri = Some(uri.into());
        self
    }

    /// Adds a parameter to the address of the sign-in page, such as `access_type` or `prompt`. Those that OAuth itself sets are refused.
    pub fn auth_param(mut self, key: &str, value: &str) -> Self {
        self.options.auth_params.push(format!("{key}={value}"));
        self
    }

    /// Looks for the resource's metadata here too, before the well-known places.
    pub fn resource_metadata(mut self, url: impl Into<String>) -> Self {
        self.options.resource_metadata = Some(url.into());
        self
    }

    /// Accepts provider metadata that names exactly this issuer instead of the expected one. Multi-tenant providers
    /// need this.
    pub fn accept_issuer(mut self, name: impl Into<String>) -> Self {
        self.options.accept_issuer = Some(name.into());
        self
    }

    /// Accepts a provider that does not declare PKCE. If the provider really lacks it, a stolen authorization code
    /// can be used.
    pub fn assume_pkce(mut self) -> Self {
        self.options.assume_pkce = true;
        self
    }

    /// Omits the parameter `resource`, for a provider that refuses it. The token may then be valid at other servers
    /// too.
    pub fn without_resource(mut self) -> Self {
        self.options.without_resource = true;
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let has_proof = self.client_secret.is_some() || self.client_key.is_some();
        let is_document = |url: &String| {
            Url::parse(url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/")
        };
        let fault = if self.grant == Grant::ClientCredentials && !has_proof {
            "client credentials need a secret or a key"
        } else if self.client_secret.is_some()
            && self.client_id.is_none()
            && self.grant != Grant::Person
        {
            "a client secret needs a client id"
        } else if self
            .account
            .as_ref()
            .is_some_and(|name| name.trim().is_empty())
        {
            "an account's name is empty"
        } else if self.on_another_device && self.grant != Grant::Person {
            "the device flow works only with `OAuth::person`"
        } else if !self.metadata_url.as_ref().is_none_or(is_document) {
            "the URL of a client ID metadata document must be HTTPS and have a path"
        } else {
            return self.options.check();
        };
        Err(Error::input(fault))
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("grant", &self.grant)
            .field("client_id", &self.client_id)
            .field("issuer", &self.issuer)
            .field("scopes", &self.options.scopes)
            .finish_non_exhaustive()
    }
}
