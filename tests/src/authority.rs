//! An authorization server and the guard of one resource, as plain functions of a request.

use crate::front::{Style, front};
use crate::web::{Request, Web};
use sansmcp::json;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use url::{Url, form_urlencoded};

/// The status, the header lines and the body.
pub type Response = (u16, String, String);

#[derive(Default)]
pub struct Authority {
    /// The origin of the MCP server.
    pub origin: String,
    /// By whole URL. A test may change them.
    pub documents: BTreeMap<String, Value>,
    /// The access token and the refresh token that are good just now.
    pub access: Option<String>,
    pub refresh: Option<String>,
    pub lifetime: u64,
    /// The form of each request to the token endpoint.
    pub grants: Vec<BTreeMap<String, String>>,
    pub registrations: usize,
    pub revoked: Vec<String>,
    /// The token endpoint answers with this.
    pub outage: Option<Response>,
    /// The MCP server wants no token.
    pub is_open: bool,
}

impl Authority {
    pub fn new(origin: &str, issuer: &str) -> Self {
        let resource = json!({"resource": origin, "authorization_servers": [issuer], "scopes_supported": ["read"]});
        let metadata = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "registration_endpoint": format!("{issuer}/register"),
            "device_authorization_endpoint": format!("{issuer}/device"),
            "revocation_endpoint": format!("{issuer}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
        let documents = [
            (
                format!("{origin}/.well-known/oauth-protected-resource"),
                resource,
            ),
            (
                format!("{issuer}/.well-known/oauth-authorization-server"),
                metadata,
            ),
        ];
        Self {
            origin: origin.into(),
            documents: documents.into(),
            lifetime: 3600,
            ..Self::default()
        }
    }

    pub fn grant_types(&self) -> Vec<&str> {
        self.grants
            .iter()
            .map(|form| &*form["grant_type"])
            .collect()
    }

    /// Gives `None` for a request that may go on to the MCP server.
    pub fn answer(&mut self, url: &str, authorization: &str, body: &[u8]) -> Option<Response> {
        let ok = |body: &Value| {
            (
                200,
                "Content-Type: application/json\r\n".into(),
                body.to_string(),
            )
        };
        Some(match Url::parse(url).unwrap().path() {
            "/mcp"
                if self
                    .access
                    .as_ref()
                    .is_some_and(|token| authorization == format!("Bearer {token}")) =>
            {
                return None;
            }
            "/mcp" if self.is_open => return None,
            "/mcp" => (401, "WWW-Authenticate: Bearer\r\n".into(), String::new()),
            "/authorize" if !url.contains('?') => (400, String::new(), String::new()),
            "/authorize" => (
                302,
                format!("Location: {}\r\n", consent(url)),
                String::new(),
            ),
            "/register" => {
                self.registrations += 1;
                ok(&json!({"client_id": format!("client-{}", self.registrations)}))
            }
            "/device" => ok(&json!({
                "device_code": "the-device-code",
                "user_code": "WDJB-MJHT",
                "verification_uri": format!("{url}/enter"),
                "expires_in": 1800,
                "interval": 1,
            })),
            "/revoke" => {
                let tokens = form_urlencoded::parse(body).filter(|(key, _)| key == "token");
                self.revoked
                    .extend(tokens.map(|(_, token)| token.into_owned()));
                (200, String::new(), String::new())
            }
            "/token" => {
                let form: BTreeMap<String, String> =
                    form_urlencoded::parse(body).into_owned().collect();
                let stale = form
                    .get("refresh_token")
                    .filter(|token| self.refresh.as_ref() != Some(token))
                    .cloned();
                self.grants.push(form);
                match (&self.outage, stale) {
                    (Some(outage), _) => outage.clone(),
                    (_, Some(token)) => (
                        400,
                        String::new(),
                        json!({"error": "invalid_grant", "error_description": format!("not {token}")}).to_string(),
                    ),
                    _ => {
                        (self.access, self.refresh) = (
                            Some(format!("access-{}", self.grants.len())),
                            Some(format!("refresh-{}", self.grants.len())),
                        );
                        ok(
                            &json!({"access_token": self.access, "refresh_token": self.refresh, "token_type": "bearer", "expires_in": self.lifetime}),
                        )
                    }
                }
            }
            _ => self.documents.get(url).map_or(
                (
                    403,
                    "Content-Type: text/html\r\n".into(),
                    "<h1>No</h1>".into(),
                ),
                ok,
            ),
        })
    }
}

/// Where the browser is sent when the person agrees on the page at `url`.
pub fn consent(url: &str) -> String {
    let query: BTreeMap<String, String> = Url::parse(url)
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect();
    format!(
        "{}?code=the-code&state={}",
        query["redirect_uri"], query["state"]
    )
}

/// Follows redirects on loopback, as a browser would, and gives the last URL. It stops before one that `is_goal`.
pub fn browse(url: &str, is_goal: impl Fn(&str) -> bool) -> std::io::Result<String> {
    let mut url = Url::parse(url).map_err(std::io::Error::other)?;
    let mut cookies = BTreeMap::<String, String>::new();
    while !is_goal(url.as_str()) {
        assert!(
            matches!(url.host_str(), Some("127.0.0.1" | "localhost")),
            "{url} is not on loopback"
        );
        let mut stream = std::net::TcpStream::connect(url.authority())?;
        write!(
            stream,
            "GET {} HTTP/1.1\r\nHost: {}\r\nCookie: {}\r\nConnection: close\r\n\r\n",
            &url[url::Position::BeforePath..],
            url.authority(),
            Vec::from_iter(cookies.values().cloned()).join("; ")
        )?;
        let (mut head, mut byte) = (String::new(), [0]);
        while !head.ends_with("\r\n\r\n") {
            stream.read_exact(&mut byte)?;
            head.push(byte[0].into());
        }
        let named = |wanted: &'static str| {
            let headers = head.lines().filter_map(|line| line.split_once(": "));
            headers
                .filter(move |(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value)
        };
        for pair in named("set-cookie").filter_map(|cookie| cookie.split(';').next()) {
            cookies.insert(pair.split('=').next().unwrap().into(), pair.into());
        }
        let Some(location) = named("location").next() else {
            break;
        };
        url = url.join(location).map_err(std::io::Error::other)?;
    }
    Ok(url.into())
}

/// The lab behind a sign-in, with its authorization server on the same port.
pub fn protected_lab() -> (Web, Arc<Mutex<Authority>>) {
    protected_lab_with(|_, _| ())
}

/// `watch` sees each request before it is acted on, and again with `true` before it is answered.
pub fn protected_lab_with(
    watch: impl Fn(&Request, bool) + Send + Sync + 'static,
) -> (Web, Arc<Mutex<Authority>>) {
    let (authority, lab) = (
        Arc::new(Mutex::new(Authority::default())),
        front(crate::lab::lab(), Style::Json),
    );
    let shared = authority.clone();
    let web = Web::new(move |request: &Request, responder| {
        watch(request, false);
        if responder.client_has_gone() {
            return Ok(());
        }
        let mut authority = shared.lock().unwrap();
        let url = format!("{}{}", authority.origin, request.target);
        let answer = authority.answer(&url, request.header("authorization"), &request.body);
        drop(authority);
        watch(request, true);
        match answer {
            Some((status, headers, body)) => responder.send(status, &headers, &body),
            None => lab(request, responder),
        }
    });
    *authority.lock().unwrap() = Authority::new(&web.origin(), &web.origin());
    (web, authority)
}
