use crate::error::invalid;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{
    self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use sansmcp_core::auth::{Environment, Signer};
use sansmcp_core::model::Json;
use sansmcp_core::{Error, ErrorKind, Result, json};
use std::fmt;
use std::time::SystemTime;

/// The system's clock and randomness, for a host that drives the HTTP machine itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct System;

fn failed(_: ring::error::Unspecified) -> Error {
    Error::new(ErrorKind::Unauthorized, "the system's cryptography failed")
}

impl Environment for System {
    fn unix_time(&mut self) -> u64 {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |time| time.as_secs())
    }

    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()> {
        SystemRandom::new().fill(bytes).map_err(failed)
    }
}

/// A private key in memory. Its kind sets the algorithm: ES256, ES384, RS256 or EdDSA.
pub struct SigningKey {
    pair: Pair,
    algorithm: &'static str,
    id: Option<String>,
}

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

static CURVES: [(&str, &EcdsaSigningAlgorithm); 2] = [
    ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
    ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
];

impl SigningKey {
    /// Generates an ES256 key. Tokens that are bound to it cannot be used after this process exits.
    pub fn generate() -> Result<Self> {
        let document =
            EcdsaKeyPair::generate_pkcs8(CURVES[0].1, &SystemRandom::new()).map_err(failed)?;
        Self::from_pkcs8(document.as_ref()).ok_or_else(|| failed(ring::error::Unspecified))
    }

    /// Reads an unencrypted `PRIVATE KEY` (PKCS #8) or `RSA PRIVATE KEY`.
    pub fn from_pem(pem: impl AsRef<[u8]>) -> Result<Self> {
        let key = match PrivateKeyDer::from_pem_slice(crate::transport::net::without_bom(
            pem.as_ref(),
        )) {
            Ok(PrivateKeyDer::Pkcs8(der)) => Self::from_pkcs8(der.secret_pkcs8_der()),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der())
                .ok()
                .map(|pair| Self::of(Pair::Rsa(pair), "RS256")),
            Ok(_) => {
                return Err(invalid(
                    "the key is an `EC PRIVATE KEY`; convert it with `openssl pkcs8 -topk8 -nocrypt`",
                ));
            }
            Err(_) => {
                return Err(invalid(
                    "the key is not an unencrypted private key in PEM form",
                ));
            }
        };
        key.ok_or_else(|| {
            invalid("the key must be P-256, P-384, Ed25519, or RSA of 2048 to 4096 bits")
        })
    }

    /// Sets the id by which the authorization server knows the key.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..self
        }
    }

    fn of(pair: Pair, algorithm: &'static str) -> Self {
        Self {
            pair,
            algorithm,
            id: None,
        }
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let ecdsa = |&(name, curve): &(_, _)| {
            Some(Self::of(
                Pair::Ecdsa(EcdsaKeyPair::from_pkcs8(curve, der, &SystemRandom::new()).ok()?),
                name,
            ))
        };
        (CURVES.iter().find_map(ecdsa))
            .or_else(|| {
                Some(Self::of(
                    Pair::Rsa(RsaKeyPair::from_pkcs8(der).ok()?),
                    "RS256",
                ))
            })
            .or_else(|| {
                Some(Self::of(
                    Pair::Ed25519(Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok()?),
                    "EdDSA",
                ))
            })
    }
}

impl Signer for SigningKey {
    fn algorithm(&self) -> &str {
        self.algorithm
    }

    fn public_jwk(&self) -> Json {
        let text = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        let mut jwk = match &self.pair {
            Pair::Ecdsa(pair) => {
                let point = &pair.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                json!({"kty": "EC", "crv": format!("P-{}", 8 * x.len()), "x": text(x), "y": text(y)})
            }
            Pair::Rsa(pair) => {
                let key = ring::rsa::PublicKeyComponents::<Vec<u8>>::from(pair.public());
                json!({"kty": "RSA", "n": text(&key.n), "e": text(&key.e)})
            }
            Pair::Ed25519(pair) => {
                json!({"kty": "OKP", "crv": "Ed25519", "x": text(pair.public_key().as_ref())})
            }
        };
        if let Some(id) = &self.id {
            jwk["kid"] = id.as_str().into();
        }
        jwk.into()
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let random = SystemRandom::new();
        match &self.pair {
            Pair::Ecdsa(pair) => Ok(pair.sign(&random, message).map_err(failed)?.as_ref().into()),
            Pair::Ed25519(pair) => Ok(pair.sign(message).as_ref().into()),
            Pair::Rsa(pair) => {
                let mut signed = vec![0; pair.public().modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed)
                    .map_err(failed)?;
                Ok(signed)
            }
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey")
            .field("algorithm", &self.algorithm)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
