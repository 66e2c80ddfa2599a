//! What a provider needs beyond the specification. It is stored with the sign-in at that issuer.

use super::guard;
use crate::error::{Error, Result};
use crate::prelude::*;
use crate::text::excerpt;

/// The parameters that keep a sign-in safe, and those that could replace them.
const RESERVED: [&str; 10] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "request",
    "request_uri",
    "resource",
    "response_type",
    "scope",
    "state",
];

record! {
    /// The options of `OAuth` that have these names.
    pub struct Options {
        /// Scopes to ask for.
        Optional "scopes" scopes: Vec<String>,
        /// The only URL to be redirected to.
        Optional "redirect_uri" redirect_uri: Option<String>,
        /// Further parameters of the sign-in page, each as `KEY=VALUE`.
        Optional "auth_params" auth_params: Vec<String>,
        /// Where the resource's metadata is.
        Optional "resource_metadata" resource_metadata: Option<String>,
        /// The other name that the issuer's metadata may have.
        Optional "accept_issuer" accept_issuer: Option<String>,
        /// PKCE is used though it is not declared.
        Optional "assume_pkce" assume_pkce: bool,
        /// No `resource` is sent.
        Optional "without_resource" without_resource: bool,
    }
}

fn split(parameter: &str) -> (&str, &str) {
    parameter.split_once('=').unwrap_or((parameter, ""))
}

impl Options {
    pub(super) fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.auth_params.iter().map(|parameter| split(parameter))
    }

    /// These, and of `stored` what they leave open.
    pub(super) fn over(&self, stored: Option<&Self>) -> Self {
        let mut all = stored.cloned().unwrap_or_default();
        let given = self.clone();
        all.auth_params
            .retain(|old| !self.parameters().any(|(key, _)| key == split(old).0));
        all.auth_params.extend(given.auth_params);
        if !given.scopes.is_empty() {
            all.scopes = given.scopes;
        }
        all.redirect_uri = given.redirect_uri.or(all.redirect_uri);
        all.resource_metadata = given.resource_metadata.or(all.resource_metadata);
        all.accept_issuer = given.accept_issuer.or(all.accept_issuer);
        all.assume_pkce |= given.assume_pkce;
        all.without_resource |= given.without_resource;
        all
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_reserved = |key: &str| {
            key.is_empty()
                || RESERVED
                    .iter()
                    .any(|own| own.eq_ignore_ascii_case(key.trim()))
        };
        if let Some((key, _)) = self.parameters().find(|(key, _)| is_reserved(key)) {
            let key = excerpt(key);
            return Err(Error::input(format!(
                "the client sets the parameter `{key}` of the sign-in page itself, so you cannot add it"
            )));
        }
        match &self.redirect_uri {
            Some(uri) if !guard::may_take_a_code(uri) => Err(Error::input(format!(
                "the redirect URI `{}` must be a URL without a fragment, and may use HTTP only on loopback",
                excerpt(uri)
            ))),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(json: &str) -> Options {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn what_is_given_replaces_only_its_own_kind_of_what_is_stored() {
        let stored = options(r#"{"scopes":["a"],"auth_params":["x=1","y=2"],"assume_pkce":true}"#);
        let all = options(r#"{"scopes":["b"],"auth_params":["x=3=4"]}"#).over(Some(&stored));
        assert!(all.assume_pkce && all.scopes == ["b"]);
        assert!(all.parameters().eq([("y", "2"), ("x", "3=4")]));
    }

    #[test]
    fn no_option_replaces_a_guard() {
        for wrong in [
            r#"{"auth_params":["State=1"]}"#,
            r#"{"auth_params":["code_challenge_method=plain"]}"#,
            r#"{"auth_params":["=1"]}"#,
            r#"{"redirect_uri":"http://shop.example/back"}"#,
            r#"{"redirect_uri":"http://localhost/#back"}"#,
            r#"{"redirect_uri":"localhost:8000/back"}"#,
        ] {
            assert!(options(wrong).check().is_err(), "{wrong}");
        }
    }
}
