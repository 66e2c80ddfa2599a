//! Saved catalogs: where they are kept, and which one belongs to a server.

use crate::client::{Kind, Settings};
use crate::sync::lock;
use crate::transport::program::Program;
use sansmcp_core::Config;
use sansmcp_core::internal::group::{Catalog, catalog_key};
use sansmcp_core::internal::secrets::{Secrets, of_header, of_url};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

/// Stores the lists of a group's servers between runs. It is only a cache: if it fails, the error is logged and the
/// server is asked.
///
/// A key is 64 hex digits, and a document is JSON. Neither holds a secret. The methods should not block for long.
pub trait CatalogStore: Send + Sync + 'static {
    /// The document that was last saved under `key`, unless there is none or it is too old.
    fn load(&self, key: &str) -> io::Result<Option<String>>;

    /// Replaces the document under `key`.
    fn save(&self, key: &str, document: &str) -> io::Result<()>;
}

/// A [`CatalogStore`] with one file for each server.
///
/// A file stays valid for a day after its server last ran, so that new tools are found even on a server that is
/// never called.
#[derive(Debug, Clone)]
pub struct CatalogFolder(PathBuf);

const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

impl CatalogFolder {
    /// The folder is made when the first catalog is saved.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn path_of(&self, key: &str) -> PathBuf {
        self.0.join(format!("catalog-{key}.json"))
    }

    /// A changed entry gets a new key, so the old files would pile up.
    fn remove_expired(&self) -> io::Result<()> {
        let is_catalog = |name: &str| {
            let key = name
                .strip_prefix("catalog-")
                .and_then(|rest| rest.strip_suffix(".json"));
            key.is_some_and(|key| {
                key.len() == 64 && key.bytes().all(|digit| digit.is_ascii_hexdigit())
            })
        };
        for entry in fs::read_dir(&self.0)?.flatten() {
            if entry.file_name().to_str().is_some_and(is_catalog) && has_expired(&entry.path()) {
                // Another process may have been quicker.
                drop(fs::remove_file(entry.path()));
            }
        }
        Ok(())
    }
}

fn has_expired(path: &Path) -> bool {
    let saved = fs::metadata(path).and_then(|file| file.modified());
    saved.is_ok_and(|saved| saved.elapsed().is_ok_and(|age| age > MAX_AGE))
}

impl CatalogStore for CatalogFolder {
    fn load(&self, key: &str) -> io::Result<Option<String>> {
        let path = self.path_of(key);
        match path.is_file() && !has_expired(&path) {
            true => fs::read_to_string(path).map(Some),
            false => Ok(None),
        }
    }

    fn save(&self, key: &str, document: &str) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        // Only its owner can read it, and a reader never sees half of it.
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(document.as_bytes())?;
        file.persist(self.path_of(key))?;
        self.remove_expired()
    }
}

/// One server's place in a store.
pub(super) struct SavedCatalog {
    store: Arc<dyn CatalogStore>,
    /// What its lists may depend on, apart from the identity.
    depends_on: String,
    identity: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    secrets: Secrets,
}

impl SavedCatalog {
    /// `config` is that of `settings`, with its handlers declared. Gives `None` unless they show all that the lists depend on.
    pub(super) fn of(
        store: Arc<dyn CatalogStore>,
        settings: &Settings,
        config: &Config,
    ) -> Option<Self> {
        if settings.sink.is_some() || (has_hidden_identity(settings) && settings.identity.is_none())
        {
            return None;
        }
        let mut secrets = Vec::from_iter(config.secrets.iter().map(String::from));
        let target = match &settings.target.0 {
            Kind::Command(program) => {
                // std's command does not show its user or what it inherits.
                let Program::Ours(command) = &*lock(program) else {
                    return None;
                };
                let arguments = Vec::from_iter(command.get_args());
                let variables = Vec::from_iter(command.get_envs());
                let folder = env::current_dir()
                    .ok()?
                    .join(command.get_current_dir().unwrap_or(Path::new("")));
                format!(
                    "{:?}",
                    (
                        command.get_program(),
                        arguments,
                        variables,
                        command.inherits_env(),
                        folder
                    )
                )
            }
            Kind::Url(remote) => {
                let url = &remote.url;
                let headers = remote.headers.iter();
                #[cfg(feature = "http")]
                let headers = headers.chain(&settings.endpoint.headers);
                secrets.extend(of_url(url));
                secrets.extend(
                    headers
                        .clone()
                        .flat_map(|(name, value)| of_header(name, value)),
                );
                format!("{:?}", (url, Vec::from_iter(headers)))
            }
            _ => return None,
        };
        secrets.sort();
        // Servers offer other tools to a client that can do more.
        let abilities = [
            config.forms,
            config.urls,
            config.sampling,
            config.sampling_tools,
            config.roots,
            config.tasks,
        ];
        let client = (
            &config.client_info.name,
            config.mode,
            abilities,
            &config.extensions,
        );
        Some(Self {
            store,
            depends_on: format!("{:?}", (target, client, &secrets)),
            identity: settings.identity.clone(),
            secrets: secrets.into_iter().collect(),
        })
    }

    /// The identity is asked each time, since connecting may have signed somebody in.
    fn key(&self) -> String {
        let identity = self.identity.as_ref().map(|identity| identity());
        catalog_key(&format!("{} {identity:?}", self.depends_on))
    }

    pub(super) fn load(&self) -> Option<Catalog> {
        let loaded = self.store.load(&self.key());
        let document = loaded.inspect_err(|error| log::warn!("cannot load a catalog: {error}"));
        Catalog::from_document(&document.ok()??)
    }

    pub(super) fn save(&self, document: &str) {
        // Some servers quote their connection string in a description. Their earlier catalog is out of date.
        let is_safe = self.secrets.find(document).is_empty();
        if let Err(error) = self
            .store
            .save(&self.key(), if is_safe { document } else { "{}" })
        {
            log::warn!("cannot save a catalog: {error}");
        }
    }
}

/// Whether the lists may depend on more than the URL and the headers show.
fn has_hidden_identity(settings: &Settings) -> bool {
    // It may set headers, or change a list.
    if !settings.middleware.is_empty() {
        return true;
    }
    #[cfg(all(feature = "http", unix))]
    if settings.network.has_unix_socket() {
        return true;
    }
    #[cfg(all(feature = "tls", not(target_family = "wasm")))]
    if settings.network.has_client_certificate() {
        return true;
    }
    #[cfg(feature = "http")]
    return settings.endpoint.signs_in();
    #[cfg(not(feature = "http"))]
    false
}
