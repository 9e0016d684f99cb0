//! Follows the config through its edits.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use notify::{EventKind, RecursiveMode, Watcher};
use toml_edit::{DocumentMut, Item};

use super::messages::WriterQueue;
use crate::enrich::classify::privacy::Privacy;
use crate::model::record::Tags;
use crate::system::config::environment::{self, variable};
use crate::system::config::{Config, Outline, file};
use crate::system::home::Home;
use crate::system::platform::{self, FileRevision};

pub struct Settings {
    home: Home,
    /// Only a daemon in the foreground was started by someone whose environment is meant for it.
    use_environment: bool,
    /// The user's file and the system's as last read, and whether a link leads to each.
    revision: Option<[(Option<FileRevision>, bool); 2]>,
    pub config: Arc<Config>,
    pub error: Option<String>,
    /// Nothing may be stored until the config is mended.
    pub lacks_capture_rules: bool,
    pub environment_exporter: Option<Outline>,
}

impl Settings {
    pub fn new(home: &Home, use_environment: bool) -> Self {
        Settings {
            home: home.clone(),
            use_environment,
            revision: None,
            config: Arc::default(),
            error: None,
            lacks_capture_rules: false,
            environment_exporter: None,
        }
    }

    /// Reads the file if it has changed, and says whether it had.
    pub fn refresh(&mut self) -> bool {
        let paths = [self.home.config_file(), Home::of_system().config_file()];
        let look = || paths.each_ref().map(|path| (FileRevision::at(path), path.is_symlink()));
        let mut revision = look();
        if self.revision == Some(revision) {
            return false;
        }
        if self.revision.is_some() {
            // An editor empties or removes the file for a moment, which must not bring the defaults
            // in.
            std::thread::sleep(Duration::from_millis(50));
            revision = look();
        }
        self.revision = Some(revision);
        let loaded = self.load();
        self.error = loaded.as_ref().err().map(|error| format!("{error:#}"));
        self.lacks_capture_rules = loaded.is_err() && Config::lacks_capture_rules(&self.home);
        self.config = Arc::new(loaded.unwrap_or_else(|_| Config::for_capture_only(&self.home)));
        true
    }

    fn load(&mut self) -> Result<Config> {
        self.environment_exporter = None;
        let text = Config::read_text(&self.home)?;
        let mut config = Config::in_force(&text, &self.home.config_file())?;
        if self.use_environment {
            let has_exporters = !config.export.is_empty();
            let mut document: DocumentMut = file::without_bom(&text).parse()?;
            environment::apply_settings(&mut document, &variable);
            if let Some(tags) = Tags::from_environment() {
                environment::apply_tags(&mut document, Privacy::new(&config).clean_tags(&tags));
            }
            if let Some(mut exporter) = environment::exporter(&variable)?.filter(|_| !has_exporters)
            {
                environment::apply_network(&mut exporter, &variable);
                exporter["verify"] = toml_edit::value(false);
                environment::section(document.as_item_mut(), "export")["default"] =
                    Item::Table(exporter);
            }
            config = Config::in_force(
                &document.to_string(),
                "the config, with the settings from the environment".as_ref(),
            )?;
            self.environment_exporter =
                config.export.iter().next().filter(|_| !has_exporters).map(Outline::of);
        }
        config.keep_as_last_good(&self.home)?;
        Ok(config)
    }
}

/// Wakes the writer when the config's folder or the lock file changes. Without a watcher, an edit
/// applies at the next event or command.
pub fn watch(home: &Home, writer: WriterQueue) -> Option<impl Watcher> {
    let on_change = move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| !matches!(event.kind, EventKind::Access(_))) {
            writer.wake();
        }
    };
    let mut watcher = notify::recommended_watcher(on_change).ok()?;
    platform::create_private_dir(&home.config_dir).ok()?;
    watcher.watch(&home.config_dir, RecursiveMode::NonRecursive).ok()?;
    let _ = watcher.watch(&home.lock_file(), RecursiveMode::NonRecursive);
    let _ = watcher.watch(&Home::of_system().config_dir, RecursiveMode::NonRecursive);
    Some(watcher)
}
