//! Reads the MCP servers in a settings file.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Item, Kind};
use crate::config::file;
use crate::install::read_json;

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
        let telling: Value = TELLING_KEYS.iter().map(|key| server[key].clone()).collect();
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
