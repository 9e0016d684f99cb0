//! Finds the settings with which an administrator or a user keeps Claude Code's hooks from running.

use std::path::PathBuf;

use serde_json::Value;

use crate::install::{Fault, Inspection, Places, Scope};
use crate::json::Lenient;
use crate::platform;

const DISABLE_ALL: &str = "disableAllHooks";
const MANAGED_ONLY: &str = "allowManagedHooksOnly";
const PLUGINS_ONLY: &str = "strictPluginOnlyCustomization";

pub struct SettingsFile {
    pub file: PathBuf,
    pub scope: Scope,
    pub settings: Value,
}

pub fn managed_folder() -> PathBuf {
    platform::administrators_folder("claude-code", "ClaudeCode")
}

/// The managed settings besides the main file: its drop-ins, and the copy of those from a server.
pub fn more_files(places: &Places) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(managed_folder().join("managed-settings.d"));
    let mut files = Vec::from_iter(entries.into_iter().flatten().flatten().map(|it| it.path()));
    files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    files.sort();
    files.push(places.user.join("remote-settings.json"));
    files
}

/// Later files override earlier ones.
pub fn apply(files: &[SettingsFile], inspection: &mut Inspection) {
    let last_with = |key: &str, is_managed: bool| {
        let mut of_kind = files.iter().filter(|it| (it.scope == Scope::Managed) == is_managed);
        of_kind.rfind(|it| !it.settings[key].is_null())
    };
    let setting =
        |key, is_managed| last_with(key, is_managed).filter(|it| it.settings.is_true(key));
    if let Some(policy) = setting(MANAGED_ONLY, true) {
        inspection.allow_managed_hooks_only(&policy.file, MANAGED_ONLY);
    }
    let covers_hooks = |it: &&SettingsFile| {
        it.settings.is_true(PLUGINS_ONLY)
            || it.settings.items(PLUGINS_ONLY).contains(&"hooks".into())
    };
    let has_plugin = inspection.hooks.iter().any(|hook| hook.command.ends_with("--scope plugin"));
    if let Some(policy) = last_with(PLUGINS_ONLY, true).filter(covers_hooks).filter(|_| !has_plugin)
    {
        inspection.allow_managed_hooks_only(&policy.file, PLUGINS_ONLY);
    }
    if let Some(policy) = setting(DISABLE_ALL, true) {
        inspection.forbid_all_hooks(&policy.file, DISABLE_ALL);
    } else if let Some(own) = setting(DISABLE_ALL, false)
        // Only an administrator can switch managed hooks off.
        && !inspection.has_managed_hooks()
    {
        inspection.obstacles.push(Fault::new(
            format!("{} sets {DISABLE_ALL}", own.file.display()),
            "remove that setting. It does not stop native telemetry; to keep a project out, list it under [capture] exclude",
        ));
    }
}
