//! The HTTP machine under sequences of operations, with and without a sign-in. No socket is opened.

use crate::ledger::{Ledger, PAUSES, Sent, config, request, response};
use crate::{fill, operations, pick, pieces};
use sansmcp_core::auth::{Environment, OAuth, Signer};
use sansmcp_core::http::{Chore, ChoreId, End, Endpoint, ExchangeId, HttpState, Transmit, types};
use sansmcp_core::model::Json;
use sansmcp_core::{Error, ErrorKind, Instant, Result, json};
use serde_json::Value;
use std::io::Write;

const URL: &str = "https://shop.example/mcp";
/// No input can spell it, so where it shows, the machine has put it.
const TOKEN: &str = "#~#~token";
const STATUSES: [u16; 14] = [
    200, 202, 302, 307, 400, 401, 403, 404, 405, 429, 500, 503, 204, 409,
];

pub fn http(input: &[u8]) {
    let Some((&settings, input)) = input.split_first() else {
        return;
    };
    let endpoint = || match settings >> 7 {
        0 => Endpoint::new(URL).unwrap(),
        _ if settings & 64 > 0 => Endpoint::new(URL).unwrap().headers_from_host(),
        _ => Endpoint::new(URL).unwrap().tokens_from_host(),
    };
    assert!(
        play(endpoint(), false, settings, input, 0) == play(endpoint(), false, settings, input, 1),
        "the way that the input is split matters"
    );
}

pub fn oauth(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else {
        return;
    };
    let oauth = match choice.wrapping_sub(b'0') % 10 {
        0 => OAuth::person("a"),
        1 => OAuth::person("a")
            .dpop(Fixed)
            .metadata_url("https://client.example/a")
            .scope("b"),
        2 => OAuth::person("a").client_id("a").client_secret("b"),
        3 => OAuth::person("a").unattended(),
        4 => OAuth::client_credentials("a")
            .client_key(Fixed)
            .issuer("https://login.example"),
        5 => OAuth::client_credentials("a")
            .client_secret("b")
            .dpop(Fixed),
        6 => OAuth::jwt_bearer(),
        8 => OAuth::person("a").device_flow(),
        9 => OAuth::person("a").account("b").signing_out(),
        _ => OAuth::enterprise("https://provider.example/token", "a").provider_secret("b"),
    };
    play(
        Endpoint::new(URL)
            .unwrap()
            .oauth(oauth, Ticking(0))
            .unwrap(),
        true,
        b'0',
        input,
        0,
    );
}

/// A clock that runs a second for each look at it, so that tokens expire.
struct Ticking(u64);

impl Environment for Ticking {
    fn unix_time(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    fn fill_random(&mut self, bytes: &mut [u8]) -> Result<()> {
        bytes.fill(0);
        Ok(())
    }
}

struct Fixed;

impl Signer for Fixed {
    fn algorithm(&self) -> &str {
        "ES256"
    }

    fn public_jwk(&self) -> Json {
        json!({"kid": "k"}).into()
    }

    fn sign(&self, _: &[u8]) -> Result<Vec<u8>> {
        Ok(vec![0])
    }
}

#[derive(Clone)]
struct Open {
    exchange: ExchangeId,
    path: String,
    sent: Option<Sent>,
    status: Option<u16>,
    body: Vec<u8>,
}

impl Open {
    /// Whether a whole response is a refusal that does not name the request, as no tool's error can be.
    fn is_refused_unread(&self) -> bool {
        let text = String::from_utf8_lossy(&self.body);
        let events = text
            .lines()
            .filter_map(|line| line.strip_prefix("data:"))
            .filter(|_| text.starts_with("data:") && text.lines().count() < 3);
        let names_request = |json: &str| {
            let message: Value = serde_json::from_str(json).unwrap_or_default();
            message["method"].is_null()
                && self
                    .sent
                    .as_ref()
                    .is_some_and(|sent| message["id"] == sent.id)
        };
        matches!(self.status, Some(400 | 401 | 403 | 404 | 405))
            && !events.chain([&*text]).any(names_request)
    }
}

struct Run {
    machine: HttpState,
    ledger: Ledger,
    now: Instant,
    /// The latest first.
    open: Vec<Open>,
    chore: Option<(ChoreId, Chore)>,
    stored: Option<String>,
    signs_in: bool,
}

/// A good document of the sign-in, with the members of `changes` in place of its own.
fn document(path: &str, changes: &[u8]) -> Value {
    let mut document = match path {
        _ if path.contains("protected-resource") => {
            json!({"resource": URL, "authorization_servers": ["https://login.example"]})
        }
        "/register" => json!({"client_id": "c"}),
        "/device" => {
            json!({"device_code": "d", "user_code": "u", "verification_uri": "https://login.example/go", "expires_in": 60})
        }
        "/token" => {
            json!({"access_token": TOKEN, "refresh_token": "r", "token_type": "DPoP", "expires_in": 9})
        }
        _ => json!({
            "issuer": "https://login.example",
            "authorization_endpoint": "https://login.example/authorize",
            "token_endpoint": "https://login.example/token",
            "device_authorization_endpoint": "https://login.example/device",
            "registration_endpoint": "https://login.example/register",
            "code_challenge_methods_supported": ["S256"],
        }),
    };
    document
        .as_object_mut()
        .unwrap()
        .extend(serde_json::from_slice::<serde_json::Map<_, _>>(changes).unwrap_or_default());
    document
}

impl Run {
    fn check_request(&self, request: &types::Request<sansmcp_core::http::Bytes>) {
        let uri = request.uri();
        let host = request.uri().host().unwrap();
        let is_own = host.eq_ignore_ascii_case("shop.example")
            && uri.port_u16().is_none_or(|port| port == 443);
        let has_token = request
            .headers()
            .values()
            .any(|value| value.as_bytes().ends_with(TOKEN.as_bytes()));
        assert_eq!(uri.scheme_str(), Some("https"));
        assert!(
            is_own || (self.signs_in && !has_token),
            "{uri} is another origin"
        );
        let is_private = |address: std::net::Ipv4Addr| {
            address.is_private() || address.is_loopback() || address.is_link_local()
        };
        assert!(
            host != "localhost" && !host.parse().is_ok_and(is_private),
            "{uri} is private"
        );
        assert!(!format!("{:?}", request.headers()).contains(TOKEN));
    }

    fn drain(&mut self) {
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Request {
                    exchange, request, ..
                } => {
                    self.check_request(&request);
                    let mirrored = request
                        .headers()
                        .iter()
                        .filter(|(name, _)| name.as_str().starts_with("mcp-param-"));
                    let mirrored = Some(format!("{:?}", mirrored.collect::<Vec<_>>()));
                    let is_frame = request.body().starts_with(br#"{"jsonrpc""#);
                    let sent = is_frame
                        .then(|| self.ledger.sent(request.body(), mirrored))
                        .flatten();
                    self.open.insert(
                        0,
                        Open {
                            exchange,
                            path: request.uri().path().into(),
                            sent,
                            status: None,
                            body: Vec::new(),
                        },
                    );
                }
                Transmit::Abort(exchange) => self.open.retain(|open| open.exchange != exchange),
                Transmit::Chore(id, chore) => self.chore = Some((id, chore)),
                _ => {}
            }
        }
        while let Some(event) = self.machine.poll_event() {
            assert!(
                !format!("{event:?}").contains(TOKEN),
                "the token is in an event"
            );
            self.ledger.event(event);
        }
    }

    fn wait(&mut self, until: Instant) {
        let mut spins = 0;
        while let Some(due) = self.machine.poll_timeout().filter(|due| *due <= until) {
            spins = if due > self.now { 0 } else { spins + 1 };
            assert!(spins < 3, "a timer spins");
            self.now = self.now.max(due);
            self.machine.handle_timeout(self.now);
            self.drain();
        }
        self.now = until;
    }

    /// `headers` are lines of `name: value`.
    fn head(&mut self, open: &Open, status: u16, headers: &[u8]) {
        let mut head = types::Response::builder().status(status).body(()).unwrap();
        for (name, value) in String::from_utf8_lossy(headers)
            .split('~')
            .filter_map(|line| line.split_once(": "))
        {
            if let (Ok(name), Ok(value)) = (types::HeaderName::try_from(name), value.try_into()) {
                head.headers_mut().append(name, value);
            }
        }
        let is_challenge =
            matches!(status, 401 | 403) && head.headers().contains_key("www-authenticate");
        if open.status.is_none() && (status == 307 || is_challenge) {
            self.ledger.did_not_run(open.sent.as_ref());
        }
        self.current(open)
            .into_iter()
            .for_each(|open| _ = open.status.get_or_insert(status));
        self.machine.handle_head(self.now, open.exchange, head);
    }

    /// The entry of which `open` is a copy.
    fn current(&mut self, open: &Open) -> Option<&mut Open> {
        self.open
            .iter_mut()
            .find(|other| other.exchange == open.exchange)
    }

    /// `plain` is what `bytes` stand for, if they are compressed.
    fn body(&mut self, open: &Open, bytes: &[u8], plain: &[u8], split: u8) {
        if let Some(open) = self.current(open).filter(|open| open.status.is_some()) {
            open.body.extend(bytes);
            let heard = [&open.body, plain].concat();
            self.ledger.heard(&heard);
        }
        pieces(bytes, split)
            .for_each(|piece| self.machine.handle_body(self.now, open.exchange, piece));
    }

    fn end(&mut self, open: &Open, choice: usize) {
        let Some(open) = self.current(open).cloned() else {
            return;
        };
        let error = Error::new(ErrorKind::Transport, "reset");
        let (end, did_not_run) = match choice % 3 {
            0 => (End::Complete, open.is_refused_unread()),
            1 => (End::Broken(error), false),
            _ => (End::Unsent(error), open.status.is_none()),
        };
        if did_not_run {
            self.ledger.did_not_run(open.sent.as_ref());
        }
        self.ledger.heard(&open.body);
        self.open.retain(|other| other.exchange != open.exchange);
        self.machine.handle_end(self.now, open.exchange, end);
    }

    fn answer_well(&mut self, open: &Open, changes: &[u8], split: u8) {
        self.head(open, 200, b"mcp-session-id: s");
        let body = match &open.sent {
            Some(sent) => {
                let frames = String::from_utf8(response(sent, changes)).unwrap();
                frames.lines().last().unwrap_or_default().into()
            }
            None if self.signs_in && open.status.is_none() && !open.path.starts_with("/mcp") => {
                document(&open.path, changes).to_string()
            }
            None => String::new(),
        };
        self.body(open, body.as_bytes(), b"", split);
        self.end(open, 0);
    }

    fn do_chore(&mut self, choice: usize, payload: &[u8]) {
        let Some((id, chore)) = self.chore.take() else {
            return;
        };
        let given = String::from_utf8_lossy(payload).replace('#', "");
        let outcome = match chore {
            _ if choice % 3 == 1 => Ok(Some(given)),
            _ if choice % 3 == 2 => Err(Error::new(ErrorKind::Unauthorized, "no")),
            Chore::Load { .. } => Ok(self.stored.clone()),
            Chore::Save { document, .. } => Ok(self.stored.replace(document)),
            Chore::Headers { .. } => Ok(Some(r#"{"x-key":"a"}"#.into())),
            Chore::Browse { .. } => Ok(Some(format!(
                "http://127.0.0.1/?code=c&state={}{given}",
                "A".repeat(43)
            ))),
            _ => Ok(Some("http://127.0.0.1/".into())),
        };
        self.machine.handle_chore(self.now, id, outcome);
    }
}

fn play(endpoint: Endpoint, signs_in: bool, settings: u8, input: &[u8], split: u8) -> Vec<String> {
    let mut machine = HttpState::new(
        Instant::ZERO,
        config(settings.wrapping_sub(b'0').into()),
        endpoint,
    );
    let ledger = Ledger::default();
    let now = Instant::ZERO;
    let first = machine.start(now, request(20, 0));
    let mut run = Run {
        machine,
        ledger,
        now,
        open: Vec::new(),
        chore: None,
        stored: None,
        signs_in,
    };
    run.ledger.open.push(first);
    run.drain();
    for (marker, (letter, choice, payload)) in operations(input).enumerate() {
        let now = run.now;
        match (letter, pick(&run.open, choice)) {
            (b's', _) => run
                .ledger
                .open
                .push(run.machine.start(now, request(choice, marker))),
            (b'c', _) => pick(&run.ledger.open, choice)
                .into_iter()
                .for_each(|call| run.machine.cancel(now, call)),
            (b'a', _) => run
                .ledger
                .answer(choice)
                .into_iter()
                .for_each(|(ask, answer)| run.machine.answer(now, ask, answer)),
            (b't', _) => run.wait(now + PAUSES[choice % PAUSES.len()]),
            (b'q', _) => run.machine.close(now),
            (b'k', _) => run.do_chore(choice, payload),
            (b'g', Some(open)) => run.answer_well(&open, payload, split),
            (b'v', Some(open)) => run.head(&open, 200, b"content-type: text/event-stream"),
            (b'x', Some(open)) => run.end(&open, choice / 10),
            (b'A'..=b'N', Some(open)) => {
                run.head(&open, STATUSES[usize::from(letter - b'A')], payload)
            }
            (_, Some(open)) => {
                let id = open
                    .sent
                    .as_ref()
                    .map_or(run.ledger.recent(0).id, |sent| sent.id);
                let plain = fill(payload, id);
                match letter {
                    b'z' => run.body(&open, &gzip(&plain), &plain, split),
                    _ => run.body(&open, &plain, b"", split),
                }
            }
            _ => {}
        }
        run.drain();
    }
    run.machine.close(run.now);
    run.drain();
    // Only a token that is being fetched or stored may outlast `close_timeout`, and has 10 s.
    let is_storing = matches!(
        run.chore,
        Some((_, Chore::Load { .. } | Chore::Save { .. }))
    );
    let is_refreshing = is_storing || run.open.iter().any(|open| open.path == "/token");
    run.wait(
        run.now
            + if is_refreshing {
                std::time::Duration::from_secs(10)
            } else {
                2 * PAUSES[2]
            },
    );
    run.ledger.check_nothing_is_left();
    assert!(
        run.open.is_empty() && run.machine.poll_timeout().is_none(),
        "an exchange or a timer outlives the close"
    );
    run.ledger.trace
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder
        .write_all(plain)
        .and_then(|()| encoder.finish())
        .unwrap()
}
