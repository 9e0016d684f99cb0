//! Keeps the settings that capture goes by while the config is broken.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use toml_edit::DocumentMut;

use super::{Capture, Config, Storage, SystemConfig, file};
use crate::model::record::Content;
use crate::system::home::Home;
use crate::system::platform;

const FILE: &str = "last-good-settings.json";

impl Config {
    /// The file's text. One that was lost by accident is broken: the defaults would keep secrets
    /// and remove records.
    pub fn read_text(home: &Home) -> Result<String> {
        let path = home.config_file();
        let Some(text) = file::read_linked(&path)? else { return Ok(String::new()) };
        let mattered =
            |last: Config| last.keeps_something_out() || last.store != Storage::default();
        ensure!(
            !(text.is_empty() && last_good(home).is_some_and(mattered)),
            "{} has become empty; restore it, or delete it to go back to the defaults",
            path.display()
        );
        Ok(text)
    }

    /// Whether a broken config may have capture rules that are not known. Storing events would then
    /// let in a folder that the very edit which broke it keeps out.
    pub fn lacks_capture_rules(home: &Home) -> bool {
        let names_capture = |home: &Home| {
            let bytes = std::fs::read(home.config_file()).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let is_setting =
                |line: &str| line.trim_start_matches(['\u{feff}', ' ', '[']).starts_with("capture");
            text.lines().any(is_setting)
        };
        names_capture(home) && written_capture(home).is_none()
            || SystemConfig::load().is_err() && names_capture(&Home::of_system())
    }

    pub fn keep_as_last_good(&self, home: &Home) -> Result<()> {
        let saved = serde_json::to_vec(self)?;
        if std::fs::read(home.state(FILE)).ok().as_ref() != Some(&saved) {
            let _ = platform::replace_file(&home.state(FILE), &saved);
        }
        Ok(())
    }

    /// The last good settings, which have no exporters. With none, the user's own patterns are
    /// unknown, so no text is kept.
    pub fn for_capture_only(home: &Home) -> Config {
        let mut config = last_good(home).unwrap_or_else(|| {
            let mut config = Config::default();
            config.store.content = Content::Metadata;
            config.listen = written_address(home).unwrap_or(config.listen);
            config
        });
        if let Some(capture) = written_capture(home).filter(Capture::has_rules) {
            config.capture = capture;
        }
        over_system(&config).unwrap_or(config)
    }
}

fn last_good(home: &Home) -> Option<Config> {
    serde_json::from_slice(&std::fs::read(home.state(FILE)).ok()?).ok()
}

/// The agents send to this address, whatever else is wrong with the file.
fn written_address(home: &Home) -> Option<SocketAddr> {
    let text = file::read(&home.config_file()).ok()??;
    let address =
        |line: &str| line.parse::<DocumentMut>().ok()?.get("listen")?.as_str()?.parse().ok();
    file::without_bom(&text).lines().find_map(address)
}

/// A fault in another table must not let in a folder that the same edit keeps out.
fn written_capture(home: &Home) -> Option<Capture> {
    let text = file::read(&home.config_file()).ok()??;
    let mut tables: toml::Table = file::without_bom(&text).parse().ok()?;
    tables.remove("capture")?.try_into().ok()
}

/// Breaking one's own config lifts no lock.
fn over_system(own: &Config) -> Option<Config> {
    let mut table = toml::Table::try_from(own).ok()?;
    // A list that was never written must not replace the administrator's.
    if own.capture.only.is_empty() {
        table.get_mut("capture")?.as_table_mut()?.remove("only");
    }
    let mut config = SystemConfig::load().ok()??.lay_under(table, own.clone()).ok()?;
    config.export.clear();
    Some(config)
}
