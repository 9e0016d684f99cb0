//! The config as the daemon follows it through edits.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use notify::{EventKind, RecursiveMode, Watcher};
use toml_edit::{DocumentMut, Item};

use super::engine::Mailbox;
use crate::config::environment::{self, variable};
use crate::config::{Config, file};
use crate::home::Home;
use crate::platform;
use crate::record::Content;

const LAST_GOOD: &str = "last-good-settings.json";

pub struct Settings {
    home: Home,
    /// Only a daemon in the foreground was started by someone whose environment is meant for it.
    use_environment: bool,
    revision: Option<Option<[i64; 4]>>,
    pub config: Arc<Config>,
    pub error: Option<String>,
}

impl Settings {
    pub fn new(home: &Home, use_environment: bool) -> Self {
        Settings { home: home.clone(), use_environment, revision: None, config: Arc::default(), error: None }
    }

    /// Reads the file if it has changed, and says whether it had.
    pub fn refresh(&mut self) -> bool {
        let path = self.home.config_file();
        let mut revision = platform::file_revision(&path);
        if self.revision == Some(revision) {
            return false;
        }
        if self.revision.is_some() {
            // An editor empties or removes the file for a moment, and no file is a valid config.
            std::thread::sleep(Duration::from_millis(50));
            revision = platform::file_revision(&path);
        }
        self.revision = Some(revision);
        let loaded = self.load();
        self.error = loaded.as_ref().err().map(|error| format!("{error:#}"));
        self.config = Arc::new(loaded.unwrap_or_else(|_| self.for_capture_only()));
        true
    }

    fn load(&self) -> Result<Config> {
        let path = self.home.config_file();
        let text = file::read(&path)?.unwrap_or_default();
        let mut config = Config::parse(&text, &path)?;
        if self.use_environment {
            let mut document: DocumentMut = file::without_bom(&text).parse()?;
            environment::apply_settings(&mut document, &variable);
            if let Some(mut exporter) = environment::exporter(&variable)?.filter(|_| config.export.is_empty()) {
                environment::apply_network(&mut exporter, &variable);
                exporter["verify"] = toml_edit::value(false);
                environment::section(document.as_item_mut(), "export")["default"] = Item::Table(exporter);
            }
            config =
                Config::parse(&document.to_string(), "the config, with the settings from the environment".as_ref())?;
        }
        let saved = serde_json::to_vec(&config)?;
        if std::fs::read(self.home.state(LAST_GOOD)).ok().as_ref() != Some(&saved) {
            let _ = platform::replace_file(&self.home.state(LAST_GOOD), &saved);
        }
        Ok(config)
    }

    /// The agents send to this address, whatever else is wrong with the file.
    fn written_address(&self) -> Option<std::net::SocketAddr> {
        let text = file::read(&self.home.config_file()).ok()??;
        let address = |line: &str| line.parse::<DocumentMut>().ok()?.get("listen")?.as_str()?.parse().ok();
        file::without_bom(&text).lines().find_map(address)
    }

    /// The last good settings, which have no exporters. With none, the user's own patterns are unknown, so no text is kept.
    fn for_capture_only(&self) -> Config {
        let saved =
            std::fs::read(self.home.state(LAST_GOOD)).ok().and_then(|saved| serde_json::from_slice(&saved).ok());
        saved.unwrap_or_else(|| {
            let mut config = Config::default();
            config.store.content = Content::Metadata;
            config.listen = self.written_address().unwrap_or(config.listen);
            config
        })
    }
}

/// Wakes the engine when the config's folder changes. Without a watcher, an edit applies at the next event or command.
pub fn watch(home: &Home, engine: Mailbox) -> Option<impl Watcher> {
    let on_change = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| !matches!(event.kind, EventKind::Access(_))) {
            engine.wake();
        }
    };
    let mut watcher = notify::recommended_watcher(on_change).ok()?;
    platform::create_private_dir(&home.config_dir).ok()?;
    watcher.watch(&home.config_dir, RecursiveMode::NonRecursive).ok()?;
    Some(watcher)
}
