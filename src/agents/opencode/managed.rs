//! Names hooktel's plugin in OpenCode's managed config, whose folder is not searched for plugins.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jsonc_parser::cst::{CstArray, CstNode};
use url::Url;

use crate::agents::kit::install::Plan;

const KEY: &str = "plugin";

fn config_in(folder: &Path) -> PathBuf {
    folder.join("opencode.json")
}

fn url_of(plugin: &Path) -> Result<String> {
    let url = Url::from_file_path(plugin).map_err(|()| anyhow!("the plugin's path is relative"))?;
    Ok(url.into())
}

fn entry_for(url: &str, plugins: &CstArray) -> Option<CstNode> {
    plugins.elements().into_iter().find(|entry| entry.to_serde_value() == Some(url.into()))
}

pub fn list_plugin(plan: &mut Plan, folder: &Path, plugin: &Path) -> Result<()> {
    let url = url_of(plugin)?;
    plan.edit_json(&config_in(folder), |settings, _| {
        let plugins = settings.array_value_or_create(KEY).context("\"plugin\" is not a list")?;
        if entry_for(&url, &plugins).is_none() {
            plugins.append(url.into());
        }
        Ok(())
    })
}

pub fn unlist_plugin(plan: &mut Plan, folder: &Path, plugin: &Path) -> Result<()> {
    let url = url_of(plugin)?;
    plan.undo_json(&config_in(folder), |settings, _| {
        if let Some(entry) = settings.array_value(KEY).and_then(|all| entry_for(&url, &all)) {
            entry.remove();
        }
        Ok(())
    })
}
