//! Reads the MCP servers in a settings file.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Item, Kind};
use crate::agents::kit::install::read_json;
use crate::enrich::redact::names_a_secret;
use crate::system::config::file;

/// The settings that decide which tools a server offers. The others hold credentials, which are
/// replaced without any change to the set-up.
const TELLING_KEYS: &[&str] = &[
    "command",
    "args",
    "url",
    "httpUrl",
    "tools",
    "includeTools",
    "excludeTools",
    "enabled_tools",
    "disabled_tools",
];

pub fn in_file(path: &Path, keys: &[String]) -> Result<Vec<Item>> {
    let settings: Value = if path.extension().is_some_and(|extension| extension == "toml") {
        file::parse_toml(&file::read(path)?.unwrap_or_default(), path)?
    } else {
        read_json(path)?
    };
    let table = keys.iter().fold(&settings, |table, key| &table[key]);
    let is_on = |(_, server): &(&String, &Value)| {
        let says_how_to_start =
            ["command", "url", "httpUrl"].iter().any(|key| server.get(key).is_some());
        says_how_to_start && server["enabled"] != false && server["disabled"] != true
    };
    let item = |(name, server): (&String, &Value)| {
        let telling: Value =
            TELLING_KEYS.iter().map(|key| without_credentials(&server[key])).collect();
        Item {
            kind: Kind::McpServer,
            name: name.clone(),
            other_name: None,
            path: path.to_owned(),
            hash: blake3::hash(telling.to_string().as_bytes()),
        }
    };
    Ok(table.as_object().into_iter().flatten().filter(is_on).map(item).collect())
}

/// A credential can also stand in an address's query, or after a flag that names it.
fn without_credentials(setting: &Value) -> Value {
    let words = setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice);
    let mut kept = Vec::new();
    let mut is_secret = false;
    for word in words.iter().filter_map(Value::as_str) {
        let name = word.split('=').next().unwrap_or(word);
        let names_secret = names_a_secret(name.trim_start_matches('-'));
        if !is_secret {
            kept.extend(if names_secret { Some(name) } else { word.split('?').next() });
        }
        is_secret = names_secret && name == word && word.starts_with('-');
    }
    kept.into()
}
