//! The secrets in what a server is given and in what it hands out.

use super::names::{Sound, is_secret_argument, looks_random, sound};
use crate::json::replace_scalars;
use crate::prelude::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use iri_string::percent_encode::decode::decode_whatwg_bytes;

/// Settings within settings, as a URL in JSON in a variable.
const MAX_NESTING: usize = 4;
/// A shorter part of a header is more likely part of something else.
const SHORTEST_PART: usize = 6;

/// Collects secrets from named values.
#[derive(Default)]
struct Found {
    secrets: Vec<String>,
    nesting: usize,
}

fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&decode_whatwg_bytes(text.as_bytes()).into_bytes()).into()
}

fn is_path(value: &str) -> bool {
    let bytes = value.as_bytes();
    value.starts_with('/')
        || value.starts_with("~/")
        || value.starts_with("./")
        || matches!(bytes, [_, b':', b'\\' | b'/', ..])
}

/// Names, regions and versions have letters and digits too, but none of these marks.
fn looks_like_a_password(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    value.len() >= 8
        && !value.contains(' ')
        && has(u8::is_ascii_alphabetic)
        && has(u8::is_ascii_digit)
        && has(|byte| b"!\"#$&*?^".contains(byte))
}

impl Found {
    fn with(collect: impl FnOnce(&mut Self)) -> Vec<String> {
        let mut found = Self::default();
        collect(&mut found);
        found.secrets
    }

    /// A value that is secret as a whole. Of `Bearer x`, a server may quote the `x` alone.
    fn secret(&mut self, value: &str) {
        let (scheme, credentials) = value.split_once(' ').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        if ![
            "apikey", "api-key", "basic", "bearer", "bot", "key", "token",
        ]
        .contains(&&*scheme)
        {
            // A server may quote one key of a list, the password of a pair, or one line of a PEM key.
            let parts = value.split([',', ':', '/', '\n']).map(str::trim);
            let is_secret = |part: &&str| {
                part.len() < value.len() && (looks_random(part) || looks_like_a_password(part))
            };
            self.secrets
                .extend(parts.filter(is_secret).map(String::from));
            let braced = value
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'));
            self.secrets.extend(
                braced
                    .filter(|inner| !inner.contains('"'))
                    .map(String::from),
            );
            return self.secrets.push(value.into());
        }
        let credentials = credentials.trim();
        self.secrets.push(credentials.into());
        if let (Ok(pair), "basic") = (STANDARD.decode(credentials), &*scheme) {
            self.user(&String::from_utf8_lossy(&pair));
        }
    }

    /// `user:password`, where some services take a key as the user.
    fn user(&mut self, pair: &str) {
        let (user, password) = pair.split_once(':').unwrap_or((pair, ""));
        self.secrets
            .extend((!password.is_empty()).then(|| password.into()));
        self.secrets.extend(looks_random(user).then(|| user.into()));
    }

    /// A variable, an option, a header or a parameter.
    fn setting(&mut self, name: &str, value: &str) {
        let value = value.trim().trim_matches(['"', '\'']);
        let is_composite = value.contains("://")
            || value.contains(['{', ';'])
            || value.trim_end_matches('=').contains('=');
        match sound(name) {
            // The path of a key's file is no secret, but Base64 may begin with a slash.
            _ if is_path(value) && value.contains('.') => {}
            Sound::Unqualified if is_path(value) && !looks_random(value) => {}
            Sound::Secret | Sound::Unqualified => self.secret(value),
            Sound::Silent if !is_composite && !is_path(value) => {
                let last_word = value.rsplit(' ').next().unwrap_or(value);
                if looks_random(last_word) || looks_like_a_password(value) {
                    self.secrets.push(last_word.into());
                }
            }
            Sound::Silent | Sound::Ordinary => {}
        }
        if self.nesting < MAX_NESTING {
            self.nesting += 1;
            self.inside(value);
            self.nesting -= 1;
        }
    }

    /// A value may be JSON, a header, a URL or a connection string.
    fn inside(&mut self, value: &str) {
        if value.starts_with(['{', '[']) {
            replace_scalars(value, |scalar| {
                self.setting(scalar.name?, scalar.text);
                None
            });
            return;
        }
        let is_name = |name: &str| {
            name.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match value.split_once(':') {
            _ if value.contains("://") => value.split_whitespace().for_each(|url| self.url(url)),
            // Go's driver for MySQL writes `user:password@tcp(host)/name`.
            Some(_) if value.contains("@tcp(") || value.contains("@unix(") => {
                self.user(value.rsplit_once('@').unwrap_or_default().0)
            }
            Some((name, rest)) if is_name(name) && sound(name) != Sound::Silent => {
                self.setting(name, rest)
            }
            _ => {}
        }
        // A command line, as after `sh -c`.
        let words = Vec::from_iter(value.split_whitespace());
        for pair in words
            .windows(2)
            .filter(|pair| pair[0].starts_with("--") && !pair[1].starts_with('-'))
        {
            if matches!(sound(pair[0]), Sound::Secret | Sound::Unqualified) {
                self.setting(pair[0], pair[1]);
            }
        }
        let separators: &[char] = if value.contains(';') {
            &[';']
        } else {
            &[' ', ',', '&']
        };
        for (name, value) in value
            .split(separators)
            .filter_map(|pair| pair.split_once('='))
        {
            if !name.contains(['/', '?']) && !value.trim_matches('=').is_empty() {
                self.setting(name, value);
            }
        }
    }

    fn url(&mut self, url: &str) {
        let Some((_, rest)) = url.split_once("://") else {
            return;
        };
        // People paste a password with `/`, `?` or `#` in it unescaped. A port is no password.
        let has_port = |user: &str| {
            user.split_once(':').is_some_and(|(_, rest)| {
                rest.trim_start_matches(|digit: char| digit.is_ascii_digit())
                    .starts_with(['/', '?'])
            })
        };
        let is_user = |(user, _): &(&str, &str)| {
            !has_port(user) && !user.split(':').next().unwrap_or(user).contains(['/', '?'])
        };
        let (user, rest) = rest
            .rsplit_once('@')
            .filter(is_user)
            .or_else(|| rest.split_once('@').filter(is_user))
            .unwrap_or(("", rest));
        self.user(user);
        self.user(&decoded(user));
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Hosted servers and webhooks put their key into the path.
        let keys = address
            .split('/')
            .skip(1)
            .filter(|segment| looks_random(segment));
        self.secrets.extend(keys.map(decoded));
        for (name, value) in query
            .split(['&', '#'])
            .filter_map(|pair| pair.split_once('='))
        {
            self.setting(name, &decoded(value));
            if value.contains('+') {
                self.setting(name, &decoded(&value.replace('+', " ")));
            }
        }
    }

    /// `access_token=…` of a form, or `'access_token': '…'` as Python prints it.
    fn issued_in_text(&mut self, text: &str) {
        let words =
            text.split(|letter: char| letter.is_whitespace() || "=&?#:,'{}".contains(letter));
        let mut name = "";
        for word in words.filter(|word| !word.is_empty()) {
            if name.ends_with("_token") && sound(name) == Sound::Secret && looks_random(word) {
                self.secrets.push(word.into());
            }
            name = word;
        }
    }

    fn result(&mut self, json: &str) {
        replace_scalars(json, |scalar| {
            let text = scalar.text;
            // A server also says "required" under the name `password`.
            let is_prose = text.contains(' ')
                && !text.starts_with("Bearer ")
                && !text.starts_with("-----BEGIN");
            let is_word = text.len() < 16 && text.chars().all(char::is_alphabetic);
            if is_secret_argument(scalar.name?, text)
                && text.len() >= 8
                && !is_prose
                && !is_word
                && !text.contains("://")
            {
                self.secret(text);
            } else if text.contains("\":") && self.nesting < MAX_NESTING {
                self.nesting += 1;
                self.result(&text[text.find('{').unwrap_or(0)..]);
                self.nesting -= 1;
            } else if text.contains("_token") {
                self.issued_in_text(text);
            }
            None
        });
    }
}

/// The secrets in an environment variable.
pub fn of_variable(name: &str, value: &str) -> Vec<String> {
    Found::with(|found| found.setting(name, value))
}

/// The secrets in a header. A cookie is a setting of its own.
pub fn of_header(name: &str, value: &str) -> Vec<String> {
    if !name.eq_ignore_ascii_case("cookie") {
        return of_variable(name, value);
    }
    Found::with(|found| {
        for (name, value) in value.split(';').filter_map(|pair| pair.split_once('=')) {
            let name = name.trim().to_ascii_lowercase();
            let is_session = name.contains("sess") || name.ends_with("sid") || looks_random(value);
            found.setting(if is_session { "secret" } else { &name }, value);
        }
    })
}

/// Each part of a header's value that a server may quote, whether or not it looks secret. An error can spare them all.
pub fn parts_of(value: &str) -> impl Iterator<Item = String> {
    let pairs = value
        .split([';', ',', ' '])
        .filter_map(|part| part.split_once('='));
    let parts = value
        .rsplit(' ')
        .take(1)
        .chain(pairs.map(|(_, value)| value.trim_matches('"')));
    parts
        .filter(|part| part.len() >= SHORTEST_PART)
        .map(String::from)
}

/// What no error may quote of some headers.
pub(crate) fn unquotable(headers: &[(String, String)]) -> impl Iterator<Item = String> {
    let of = |(name, value): &(String, String)| {
        Vec::from_iter(parts_of(value).chain(of_header(name, value)))
    };
    headers.iter().flat_map(of)
}

/// The secrets in a URL's user, path and query.
pub fn of_url(url: &str) -> Vec<String> {
    Found::with(|found| found.url(url))
}

/// The secrets in a program's arguments.
pub fn of_arguments<T: AsRef<str>>(arguments: &[T]) -> Vec<String> {
    Found::with(|found| {
        let mut option = "";
        for argument in arguments.iter().map(AsRef::as_ref) {
            match argument.strip_prefix('-').map(|rest| rest.split_once('=')) {
                Some(Some((name, value))) => found.setting(name, value),
                // A generated key may begin with a dash.
                Some(None) if sound(option) != Sound::Silent && looks_random(argument) => {
                    found.setting(option, argument)
                }
                Some(None) => {}
                None if matches!(option, "-u" | "--user")
                    && argument.contains(':')
                    && !argument.starts_with(|first: char| first.is_ascii_digit()) =>
                {
                    found.user(argument)
                }
                // A name with a dot or a slash is a script, an image or a package, which may have a hash in it.
                None if sound(option) == Sound::Silent && argument.contains(['.', '/', '@']) => {
                    found.inside(argument)
                }
                None => found.setting(option, argument),
            }
            option = if argument.starts_with('-') && !argument.contains('=') {
                argument
            } else {
                ""
            };
        }
    })
}

/// The secrets in one member of a request, or of the answer to a question.
pub fn of_argument(name: &str, value: &str) -> Vec<String> {
    Found::with(|found| match is_secret_argument(name, value) {
        true => found.secret(value),
        false if value.contains("://") && !value.contains(char::is_whitespace) => {
            // Only what is called secret counts here: most URLs among arguments name a document by a random id.
            let (address, query) = value.split_once('?').unwrap_or((value, ""));
            let origin = address.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
            found.url(&origin);
            let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            found.secrets.extend(
                pairs
                    .filter(|(name, value)| is_secret_argument(name, value))
                    .map(|(_, value)| decoded(value)),
            );
        }
        false => {}
    })
}

/// The secrets that a server hands out under names such as `access_token`, also within JSON text.
pub fn of_result(json: &str) -> Vec<String> {
    Found::with(|found| found.result(json))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_within_a_setting() {
        for (name, value, secret) in [
            ("API_KEY", "1234", "1234"),
            (
                "AUTH_HEADER",
                "Bearer Zq7madeup4mKx9Lw2",
                "Zq7madeup4mKx9Lw2",
            ),
            ("API_KEYS", "Zq7madeup4mKx9Lw2,other", "Zq7madeup4mKx9Lw2"),
            ("CLIENT_SECRET", "~made.up", "~made.up"),
            ("EXTRA", "--quiet --password hunter2", "hunter2"),
            ("ODBC", "Server=db;Pwd={hunter2}", "hunter2"),
            ("MYSQL_PWD", "hunter2", "hunter2"),
            ("SHOP", "Zq7madeup4mKx9Lw2", "Zq7madeup4mKx9Lw2"),
            ("AUTH", "Bearer hunter2", "hunter2"),
            ("AUTH", "Basic YWRhOmh1bnRlcjI=", "hunter2"),
            (
                "DATABASE_URL",
                "postgres://ada:hunter%402@db:5432/books",
                "hunter@2",
            ),
            (
                "DATABASE_URL",
                "postgres://ada:hun/ter#2@db/books",
                "hun/ter#2",
            ),
            (
                "DATABASE",
                "Server=db;User Id=ada;Password=hunter 2;",
                "hunter 2",
            ),
            ("DATABASE", "host=db password=hunter2 user=ada", "hunter2"),
            ("DATABASE", "ada:hunter2@tcp(db:3306)/books", "hunter2"),
            (
                "DATABASE",
                "jdbc:sqlserver://db;user=ada;password=hunter2",
                "hunter2",
            ),
            (
                "HEADERS",
                r#"{"Authorization": "Bearer hunter2"}"#,
                "hunter2",
            ),
            (
                "HOOK_URL",
                "https://hooks.example/T1/Zq7madeup4mKx9Lw2",
                "Zq7madeup4mKx9Lw2",
            ),
            (
                "SHOP_URL",
                "https://shop.example/mcp?v=2&token=a%2Fbc",
                "a/bc",
            ),
        ] {
            let found = of_variable(name, value);
            assert!(found.iter().any(|one| one == secret), "{value}: {found:?}");
        }
    }

    #[test]
    fn an_ordinary_setting_is_no_secret() {
        for (name, value) in [
            ("REGION", "europe-west"),
            ("AUTH_HEADER", "X-Api-Key"),
            ("AUTH_TIMEOUT", "3600"),
            ("PRIMARY_KEY", "customer_id"),
            ("NOTES_DIR", "/srv/notes"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("GIT_AUTHOR_NAME", "Ada"),
            ("PWD", "/tmp/tmpa1b2c3d4e5f6"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/ada/key.json"),
            ("JIRA_PROJECT_KEY", "SHOP"),
            ("WORKSPACE_ID", "123e4567-e89b-12d3-a456-426614174000"),
            (
                "SHOP_URL",
                "https://shop.example:8443/@ada/mcp?region=europe-west",
            ),
            ("SPEC", "2025-11-25"),
        ] {
            assert_eq!(of_variable(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_secret_is_found_among_arguments() {
        let arguments = [
            "--access-token",
            "abcd",
            "--root",
            "/srv/books",
            "--password=efgh",
            "postgres://ada:ijkl@db/books",
            "--header",
            "Authorization: Bearer mnop",
            "-e",
            "API_KEY=qrst",
            "image@sha256:0123456789abcdef0123",
        ];
        let mut found = of_arguments(&arguments);
        found.dedup();
        assert_eq!(found, ["abcd", "efgh", "ijkl", "mnop", "qrst"]);
    }

    #[test]
    fn an_issued_token_is_found_also_in_text() {
        let json = r#"{"text": "Got {\"access_token\": \"made-up-1\"}", "password": "is required", "nextPageToken": "Zq7madeup4mK"}"#;
        assert_eq!(of_result(json), ["made-up-1"]);
        let form = r#"{"text": "access_token=Zq7madeup4mK&scope=repo"}"#;
        assert_eq!(of_result(form), ["Zq7madeup4mK"]);
    }
}
