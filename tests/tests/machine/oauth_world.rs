//! A server, its provider, a store and a person for the pure machine. No socket is opened, whatever a document names.

use crate::http_script::*;
use crate::script::*;
use sansmcp::Result;
use sansmcp::auth::{Environment, OAuth};
use sansmcp::machine::http::{Chore, Endpoint};
use sansmcp::machine::{Config, Request};
use sansmcp_tests::authority::{Authority, Response, consent};
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const ORIGIN: &str = "https://shop.example";
pub const ISSUER: &str = "https://login.example";
pub const RESOURCE_DOCUMENT: &str = "https://shop.example/.well-known/oauth-protected-resource";
pub const ISSUER_DOCUMENT: &str = "https://login.example/.well-known/oauth-authorization-server";

/// This text is what users have stored, so it must open in every release.
pub const VERSION_1: &str = r#"{"version":1,"server":"https://shop.example/mcp","clients":[{"issuer":"https://login.example","client_id":"client-1","token_endpoint_auth_method":"none","redirect_uri":"http://127.0.0.1:1/callback","dynamic":true}],"tokens":{"issuer":"https://login.example","client_id":"client-1","resource":"https://shop.example","token_endpoint":"https://login.example/token","access_token":"access-1","token_type":"Bearer","refresh_token":"refresh-1","renew_at":3540,"scopes":["read"]}}"#;

struct Simulated(Arc<AtomicU64>, fastrand::Rng);

impl Environment for Simulated {
    fn unix_time(&mut self) -> u64 {
        self.0.load(SeqCst)
    }

    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.1.fill(bytes);
        Ok(())
    }
}

pub struct World {
    pub script: HttpScript,
    pub authority: Authority,
    pub time: Arc<AtomicU64>,
    pub stored: Option<String>,
    /// Every URL that was requested, and every page that was opened.
    pub visited: Vec<String>,
    pub pages: Vec<String>,
    /// The person takes this many milliseconds, and comes back to the URL that this makes.
    pub dawdle: u64,
    pub redirect: fn(String) -> String,
    pub wanted_scope: fn(usize) -> Option<String>,
    /// So many saves succeed.
    pub saves_left: usize,
    /// Answers a request in the provider's place.
    pub quirk: fn(&Sent) -> Option<Response>,
    /// The token endpoint's answers wait in `withheld`.
    pub is_slow: bool,
    pub withheld: Vec<Sent>,
}

impl World {
    pub fn new(oauth: OAuth) -> Self {
        let time = Arc::<AtomicU64>::default();
        let endpoint = Endpoint::new(URL)
            .unwrap()
            .header("x-key", "for-the-shop")
            .unwrap();
        let script = HttpScript::at(
            endpoint
                .oauth(oauth, Simulated(time.clone(), fastrand::Rng::with_seed(1)))
                .unwrap(),
            Config::default(),
        );
        let authority = Authority::new(ORIGIN, ISSUER);
        Self {
            script,
            authority,
            time,
            stored: None,
            visited: vec![],
            pages: vec![],
            dawdle: 0,
            redirect: |url| url,
            wanted_scope: |_| None,
            saves_left: usize::MAX,
            quirk: |_| None,
            is_slow: false,
            withheld: Vec::new(),
        }
    }

    pub fn person() -> Self {
        Self::new(OAuth::person("Test"))
    }

    pub fn signed_in() -> Self {
        let mut world = Self::person();
        world.run();
        world
    }

    /// Another client with this store, at the same provider.
    pub fn next_run(self, oauth: OAuth) -> Self {
        Self {
            authority: self.authority,
            stored: self.stored,
            quirk: self.quirk,
            ..Self::new(oauth)
        }
    }

    pub fn document(&mut self, url: &str) -> &mut Value {
        self.authority.documents.get_mut(url).unwrap()
    }

    /// Serves until the machine wants nothing more. Fails if that closed it.
    pub fn run(&mut self) -> Option<sansmcp::Error> {
        for _ in 0..200 {
            if let Some((id, chore)) = self.script.collect().chores.pop_front() {
                let outcome = match chore {
                    Chore::Save { .. } if self.saves_left == 0 => {
                        Err(sansmcp::Error::new(sansmcp::ErrorKind::Transport, "full"))
                    }
                    Chore::Browse { .. } if self.dawdle == u64::MAX => continue,
                    _ => Ok(self.perform(chore)),
                };
                self.script
                    .machine
                    .handle_chore(self.script.now, id, outcome);
            } else if let Some(sent) = self.script.requests.pop_front() {
                match self.is_slow && sent.request.uri().path() == "/token" {
                    true => self.withheld.push(sent),
                    false => self.serve(&sent),
                }
            } else {
                return self.script.events().closed().and_then(Result::err);
            }
        }
        panic!("the sign-in never ends");
    }

    fn perform(&mut self, chore: Chore) -> Option<String> {
        match chore {
            Chore::Load { .. } => self.stored.clone(),
            Chore::Save { document, .. } => {
                self.saves_left -= 1;
                self.stored.replace(document)
            }
            Chore::Remove { .. } => self.stored.take(),
            Chore::ShowCode { url, code, .. } => {
                self.pages.push(format!("{code} {url}"));
                None
            }
            Chore::Listen { preferred, .. } => {
                preferred.or(Some("http://127.0.0.1:1/callback".into()))
            }
            Chore::Browse { url, .. } => {
                self.script.wait(self.dawdle);
                self.pages.push(url.clone());
                Some((self.redirect)(consent(&url)))
            }
            _ => None,
        }
    }

    pub fn serve(&mut self, sent: &Sent) {
        let url = sent.request.uri().to_string();
        let is_own = url.starts_with(&format!("{ORIGIN}/"));
        assert_eq!(sent.header("x-key") == "for-the-shop", is_own, "{url}");
        assert!(
            url == URL || !sent.header("authorization").contains("access-"),
            "{url} got the token"
        );
        self.visited.push(url.clone());
        let denial =
            (self.wanted_scope)(self.pages.len()).filter(|_| sent.body["method"] == "tools/call");
        let denial = denial.map(|scope| {
            (
                403,
                format!("www-authenticate: Bearer error=insufficient_scope, scope={scope}"),
                String::new(),
            )
        });
        let result = if sent.body["method"] == "tools/call" {
            text("hi")
        } else {
            discovered(&[MODERN])
        };
        let usual = || {
            self.authority
                .answer(&url, sent.header("authorization"), sent.request.body())
        };
        let answer = (self.quirk)(sent).or_else(usual).or(denial);
        let (status, headers, body) =
            answer.unwrap_or((200, String::new(), response(&sent.body, result)));
        self.script.reply(sent, status, &headers, &body);
    }

    pub fn call(&mut self) -> Result<()> {
        let call = self.script.start(Request::call_tool("echo", ()));
        self.run();
        self.script.events().done(call).map(drop)
    }

    pub fn refusal(&mut self) -> Result<()> {
        self.run().map_or(Ok(()), Err)
    }
}
