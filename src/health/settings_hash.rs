//! Sums up the settings that a check rests on, so that a later change to them can be noticed.

use super::manifest;
use crate::agents;
use crate::agents::kit::install::InstallRecord;
use crate::system::home::Home;

/// It covers the config, the user's manifest and the wired agents' hooks. The agents rewrite the
/// rest of their settings as they run, which changes nothing here.
pub fn settings_hash(home: &Home) -> String {
    let mut hasher = blake3::Hasher::new();
    for file in [home.config_file(), Home::of_system().config_file(), manifest::in_home(home)] {
        hasher.update(&std::fs::read(file).unwrap_or_default());
    }
    for (flag, places) in InstallRecord::load(home).agents {
        let Some(agent) = agents::named(&flag) else { continue };
        let found = (agent.recipe.inspect)(&places);
        let described =
            format!("{flag} {:?} {:?} {:?}", found.hooks, found.obstacles, found.policy);
        hasher.update(described.as_bytes());
    }
    hasher.finalize().to_string()
}
