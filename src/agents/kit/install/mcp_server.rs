//! Registers `hooktel mcp` in a JSON file that lists an agent's MCP servers by name.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::hook_groups::{input_value, remove_member};
use super::{Plan, is_hooktel};

const NAME: &str = "hooktel";

/// `section` is the member that holds the servers. An entry that already runs the same command
/// stays as the user has it.
pub fn register(plan: &mut Plan, file: &Path, section: &str, entry: &Value) -> Result<()> {
    plan.edit_json(file, |settings, _| {
        let servers = settings.object_value_or_create(section);
        let servers = servers.with_context(|| format!("{section:?} is not an object"))?;
        let old = servers.get(NAME);
        let known = old.as_ref().and_then(|server| server.to_serde_value()).unwrap_or_default();
        if known["command"] == entry["command"] && known["args"] == entry["args"] {
            return Ok(());
        }
        if let Some(old) = old {
            old.remove();
        }
        servers.append(NAME, input_value(entry));
        Ok(())
    })
}

pub fn unregister(plan: &mut Plan, file: &Path, section: &str) -> Result<()> {
    plan.undo_json(file, |settings, _| {
        let servers = settings.object_value(section);
        let server = servers.and_then(|all| all.get(NAME)?.to_serde_value()).unwrap_or_default();
        let command = &server["command"];
        if command.as_str().or(command[0].as_str()).is_some_and(is_hooktel) {
            remove_member(settings, section, NAME);
        }
        Ok(())
    })
}
