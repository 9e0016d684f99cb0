//! Finds the settings with which an administrator or a user keeps Claude Code's hooks from running.

use std::path::PathBuf;

use serde_json::Value;

use crate::agents::kit::install::{Fault, Inspection, Places, Scope, read_json};
use crate::enrich::json::Lenient;
use crate::system::platform;

const DISABLE_ALL: &str = "disableAllHooks";
const MANAGED_ONLY: &str = "allowManagedHooksOnly";
const PLUGINS_ONLY: &str = "strictPluginOnlyCustomization";
const MERGING: &str = "managedSourcesBehavior";
/// A source with only these keys counts as empty.
const NO_POLICY: [&str; 2] = [MERGING, "wslInheritsWindowsSettings"];
/// Where macOS keeps what device management has set, for all users and in a folder for each.
const DEVICE_PROFILES: &str = "/Library/Managed Preferences";
const OWN_PROFILE: &str = "com.anthropic.claudecode.plist";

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
    files.push(server_policy(places));
    files
}

fn server_policy(places: &Places) -> PathBuf {
    places.user.join("remote-settings.json")
}

/// The policy that takes the place of the managed files, if there is one. Of the administrator's
/// sources only the highest applies, unless that one asks for them to be merged.
pub fn above_local_files(places: &Places) -> Option<PathBuf> {
    let from_server = read_json(&server_policy(places)).unwrap_or_default();
    let mut keys = from_server.as_object().into_iter().flat_map(|settings| settings.keys());
    if keys.any(|key| !NO_POLICY.contains(&key.as_str())) {
        return (from_server[MERGING] != "merge").then(|| server_policy(places));
    }
    // Only a key's name can be found in a binary property list, and "merge" is its one other value.
    let profiles = walkdir::WalkDir::new(DEVICE_PROFILES).max_depth(2).into_iter().flatten();
    let mut own = profiles.filter(|it| it.file_name() == OWN_PROFILE).map(|it| it.into_path());
    own.find(|file| {
        std::fs::read(file).is_ok_and(|it| memchr::memmem::find(&it, MERGING.as_bytes()).is_none())
    })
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
