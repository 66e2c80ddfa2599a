//! The ready parts of a sign-in. The flows and their guards are tested on the pure machine.

use crate::Log;
use crate::contract::text;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, UnparsedPublicKey,
    VerificationAlgorithm,
};
use sansmcp::auth::{
    Browser, FileStore, LoopbackBrowser, MemoryStore, OAuth, SignIn, Signer, SigningKey, Store,
    store_key,
};
use sansmcp::{Client, json};
use sansmcp_tests::authority::{browse, protected_lab};
use sansmcp_tests::flavors::{Flavor, Go};
use sansmcp_tests::{assert_fails, eventually, on_every_flavor};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

/// A person whose browser also opens a connection that it never uses, and asks for an icon.
pub fn signing_in(oauth: OAuth) -> SignIn {
    let browser = LoopbackBrowser::new().opener(|page| {
        let back = url::Url::parse(&browse(page, |url| url.contains("/callback?"))?)?;
        thread::spawn(move || {
            let _idle = TcpStream::connect(back.authority());
            [back.join("/favicon.ico").unwrap(), back].map(|url| browse(url.as_str(), |_| false))
        });
        Ok(())
    });
    SignIn::new(oauth).browser(browser)
}

pub fn person(store: impl Store) -> SignIn {
    signing_in(OAuth::person("Test")).store(store)
}

async fn accounts_at_one_url_are_kept_apart<F: Flavor>() {
    let ((web, _), store) = (protected_lab(), MemoryStore::new());
    let connect = |oauth| {
        Client::<F>::builder(web.url())
            .oauth(signing_in(oauth).store(store.clone()))
            .go()
    };
    let work = OAuth::person("Test").account("work");
    connect(work.clone()).await.unwrap();
    connect(work.unattended()).await.unwrap();
    for other in [OAuth::person("Test"), OAuth::person("Test").account("home")] {
        assert_fails!(connect(other.unattended()).await, Unauthorized, "sign in");
    }
    assert_fails!(
        connect(OAuth::person("Test").account(" ")).await,
        InvalidInput,
        "empty"
    );
}

on_every_flavor!(accounts_at_one_url_are_kept_apart);

async fn a_sign_in_is_stored_privately_and_used_by_the_next_client<F: Flavor>() {
    let ((web, authority), dir) = (protected_lab(), tempfile::tempdir().unwrap());
    let store = FileStore::new(dir.path().join("sign-ins"));
    let unattended = || {
        Client::<F>::builder(web.url())
            .oauth(SignIn::new(OAuth::person("Test").unattended()).store(store.clone()))
    };
    assert_fails!(unattended().go().await, Unauthorized, "sign in");
    Client::<F>::builder(web.url())
        .oauth(person(store.clone()))
        .go()
        .await
        .unwrap();
    assert_eq!(
        text(
            &unattended().go().await.unwrap(),
            "echo",
            json!({"text": "hi"})
        )
        .await,
        "hi"
    );
    assert_eq!(
        authority.lock().unwrap().grant_types(),
        ["authorization_code"]
    );
    #[cfg(unix)]
    for file in std::fs::read_dir(dir.path().join("sign-ins"))
        .unwrap()
        .flatten()
    {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777,
            0o600
        );
    }
    assert!(store.remove(&store_key(&web.url()).unwrap()).unwrap());
    assert_fails!(unattended().go().await, Unauthorized);
}

async fn clients_that_share_a_store_refresh_once<F: Flavor>() {
    async fn race<F: Flavor>(store: impl Store + Clone) {
        let (web, authority) = protected_lab();
        let mut clients = Vec::new();
        for _ in 0..4 {
            clients.push(
                Client::<F>::builder(web.url())
                    .oauth(person(store.clone()))
                    .go()
                    .await
                    .unwrap(),
            );
        }
        authority.lock().unwrap().access = None;
        for call in clients
            .iter()
            .map(|client| client.ping().start())
            .collect::<Vec<_>>()
        {
            call.go().await.unwrap();
        }
        assert_eq!(
            authority.lock().unwrap().grant_types(),
            ["authorization_code", "refresh_token"]
        );
    }
    let dir = tempfile::tempdir().unwrap();
    race::<F>(FileStore::new(dir.path())).await;
    race::<F>(MemoryStore::new()).await;
}

async fn a_sign_in_that_nobody_finishes_ends_and_closes_its_port<F: Flavor>() {
    let ((web, _), pages) = (protected_lab(), Log::new());
    let sink = pages.sink();
    let browser = LoopbackBrowser::new().opener(move |page| {
        sink(sansmcp_tests::authority::consent(page));
        Ok(())
    });
    let sign_in = SignIn::new(OAuth::person("Test").sign_in_timeout(Duration::from_millis(500)))
        .browser(browser);
    assert_fails!(
        Client::<F>::builder(web.url()).oauth(sign_in).go().await,
        Unauthorized,
        "in time"
    );
    let back = url::Url::parse(&pages.take()[0]).unwrap();
    eventually("the port is closed", || {
        TcpStream::connect(back.authority()).is_err()
    });
}

on_every_flavor!(
    a_sign_in_is_stored_privately_and_used_by_the_next_client,
    clients_that_share_a_store_refresh_once,
    a_sign_in_that_nobody_finishes_ends_and_closes_its_port,
);

#[test]
fn a_write_that_fails_leaves_the_stored_document() {
    let dir = tempfile::tempdir().unwrap();
    let store = FileStore::new(dir.path());
    store.save("key", "old").unwrap();
    let file = std::fs::read_dir(dir.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::create_dir(file.with_extension(format!("{}.new", std::process::id()))).unwrap();
    assert!(store.save("key", "new").is_err());
    assert_eq!(store.load("key").unwrap().unwrap(), "old");
}

#[test]
fn a_save_that_was_killed_is_finished_if_it_is_whole_and_removing_leaves_no_token() {
    let (old, new) = (r#"{"token":"old"}"#, r#"{"token":"new"}"#);
    let dir = tempfile::tempdir().unwrap();
    let store = FileStore::new(dir.path());
    let files = || {
        std::fs::read_dir(dir.path())
            .unwrap()
            .map(|file| file.unwrap().path())
    };
    store.save("key", old).unwrap();
    let draft = files().next().unwrap().with_extension("1.new");
    store.save("other", "{}").unwrap();
    for written in 0..=new.len() {
        std::fs::write(&draft, &new[..written]).unwrap();
        drop(store.lock("key", &|| false).unwrap());
        let expected = if written == new.len() { new } else { old };
        assert!(store.load("key").unwrap().unwrap() == expected && !draft.exists());
    }
    for had_a_document in [true, false] {
        std::fs::write(&draft, new).unwrap();
        assert_eq!(store.remove("key").unwrap(), had_a_document);
        assert!(!files().any(|file| std::fs::read_to_string(file).unwrap().contains("token")));
    }
    assert!(store.load("other").unwrap().is_some());
}

#[test]
fn a_browser_listens_at_the_preferred_url_or_takes_what_is_pasted() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let uri = format!("http://localhost:{port}/oauth/done");
    let arrival = format!("{uri}?code=1");
    let mut browser = LoopbackBrowser::new().opener(|back| {
        let back = back.to_owned();
        thread::spawn(move || browse(&back, |_| false));
        Ok(())
    });
    assert_eq!(browser.redirect_uri(Some(&uri)).unwrap(), uri);
    assert_eq!(browser.visit(&arrival, &|| false).unwrap(), arrival);
    let elsewhere = "https://app.example/back";
    assert!(
        browser
            .redirect_uri(Some(elsewhere))
            .unwrap()
            .starts_with("http://127.0.0.1:")
    );

    let (paste, pasted) = std::sync::mpsc::channel();
    let mut browser = LoopbackBrowser::new().opener(|_| Ok(())).or_pasted(pasted);
    for line in [
        "",
        "https://login.example/?response_type=code",
        " 'app.example/back?state=2&code=1'\r",
    ] {
        paste.send(line.into()).unwrap();
    }
    drop(paste);
    let mut visit = || {
        assert_eq!(browser.redirect_uri(Some(elsewhere)).unwrap(), elsewhere);
        browser
            .visit("", &|| false)
            .map_err(|error| error.to_string())
    };
    assert_eq!(visit().unwrap(), "https://app.example/back?state=2&code=1");
    assert!(visit().unwrap_err().contains("not pasted"));
}

#[test]
fn a_key_signs_what_its_jwk_verifies() {
    let kinds: [(_, _, &dyn VerificationAlgorithm); 3] = [
        (
            &rcgen::PKCS_ECDSA_P256_SHA256,
            "ES256",
            &ECDSA_P256_SHA256_FIXED,
        ),
        (
            &rcgen::PKCS_ECDSA_P384_SHA384,
            "ES384",
            &ECDSA_P384_SHA384_FIXED,
        ),
        (&rcgen::PKCS_ED25519, "EdDSA", &ED25519),
    ];
    for (kind, name, verifier) in kinds {
        let key = SigningKey::from_pem(rcgen::KeyPair::generate_for(kind).unwrap().serialize_pem())
            .unwrap();
        let part = |member| {
            key.public_jwk().get(member).map(|text| {
                URL_SAFE_NO_PAD
                    .decode(text.parse::<String>().unwrap())
                    .unwrap()
            })
        };
        let public = part("y").map_or(part("x").unwrap(), |y| {
            [vec![4], part("x").unwrap(), y].concat()
        });
        assert_eq!(key.algorithm(), name);
        UnparsedPublicKey::new(verifier, public)
            .verify(b"message", &key.sign(b"message").unwrap())
            .unwrap();
    }
    assert_fails!(SigningKey::from_pem("nonsense"), InvalidInput, "PEM");
}
