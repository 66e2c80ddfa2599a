use crate::prelude::*;

/// One thing that a failed sign-in lacks; see [`Error::remedies`](super::Error::remedies).
///
/// Except for `SignIn`, each stands for the [`OAuth`](crate::auth::OAuth) option of the same name. Their text comes
/// from the server, and has only printable ASCII without quotes or backslashes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// A person has to sign in.
    SignIn,
    /// The client has to be registered with the provider beforehand.
    ClientId,
    /// Ask for this scope.
    Scope(String),
    /// The resource's metadata is at this URL, which the server reveals only when it refuses a request.
    ResourceMetadata(String),
    /// The issuer's metadata has this other name. Accept it only if you trust the provider.
    AcceptIssuer(String),
    /// The provider does not declare PKCE. Assume it only if you know that it has it.
    AssumePkce,
    /// The provider refuses the parameter `resource`.
    WithoutResource,
}
