//! Remembers where the agents keep their histories.
//!
//! A shell's variables can move those places. Another shell may have other values, and the daemon
//! has none, yet all of them must read the same files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{AGENTS, Agent};
use crate::agents::kit::history::places;
use crate::agents::kit::install::{Folder, InstallRecord, MovedBy, Places};
use crate::system::config::environment::variable;
use crate::system::home::Home;
use crate::system::platform;

const FILE: &str = "history-places.json";
const BASE_FOLDERS: [&str; 4] =
    ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryPlaces {
    /// A state folder that is handed to another user must not lead to the first one's histories.
    user_home: Option<PathBuf>,
    /// Each agent's own folders, by its flag.
    folders: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The variables that move the folders which all programs share.
    pub variables: BTreeMap<String, String>,
}

impl HistoryPlaces {
    fn in_file(home: &Home) -> Option<HistoryPlaces> {
        serde_json::from_slice(&std::fs::read(home.state(FILE)).ok()?).ok()
    }

    /// The home folder of the user whose histories the store has, if that is not this user.
    pub fn other_owner(home: &Home) -> Option<PathBuf> {
        let owner = HistoryPlaces::in_file(home)?.user_home;
        owner.filter(|folder| Some(folder) != home.user_home.as_ref())
    }

    fn saved(home: &Home) -> HistoryPlaces {
        let saved = HistoryPlaces::in_file(home);
        let empty = || HistoryPlaces { user_home: home.user_home.clone(), ..Default::default() };
        saved.filter(|saved| saved.user_home == home.user_home).unwrap_or_else(empty)
    }

    /// Those that `init` and earlier shells have named.
    pub fn known(home: &Home) -> HistoryPlaces {
        let mut known = HistoryPlaces::saved(home);
        for (flag, places) in InstallRecord::load(home).agents {
            known.folders.entry(flag).or_default().insert(places.user);
        }
        known
    }

    /// Those that are known and still there, and this shell's.
    pub fn of_shell(home: &Home) -> HistoryPlaces {
        let mut known = HistoryPlaces::known(home);
        for agent in AGENTS {
            let folders = known.folders.entry(agent.flag.to_owned()).or_default();
            folders.retain(|folder| places::listed_in(folder).iter().any(|it| it.exists()));
            folders.extend(own_folder(agent));
        }
        let value_of = |name: &str| Some((name.to_owned(), variable(name)?));
        known.variables.extend(BASE_FOLDERS.into_iter().filter_map(value_of));
        known
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        if *self != HistoryPlaces::saved(home) {
            platform::replace_file(&home.state(FILE), &serde_json::to_vec_pretty(self)?)?;
        }
        Ok(())
    }

    /// Each agent's own folders that are there.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.values().flatten().filter(|folder| folder.exists())
    }

    /// The words before an agent's command that make it find a history which this shell hides.
    pub fn prefix_to_reach(&self, agent: &Agent, history: &Path) -> Option<Vec<String>> {
        let Folder { usual, moved_by } = &agent.recipe.folder;
        let folder = self.folders.get(agent.flag)?.iter().rfind(|it| history.starts_with(it))?;
        let is_usual = self.user_home.as_ref().is_some_and(|home| home.join(usual) == *folder);
        let setting = match moved_by {
            _ if own_folder(agent).as_ref() == Some(folder) => return None,
            _ if is_usual => format!("-u{}", agent.recipe.folder.variable()?),
            MovedBy::OwnPath(name) => format!("{name}={}", folder.to_str()?),
            MovedBy::ParentPath(name) => format!("{name}={}", folder.parent()?.to_str()?),
            MovedBy::Nothing => return None,
        };
        Some(vec!["env".to_owned(), setting])
    }

    /// The folders and files to look in. Some agents also keep a history in each `project`.
    pub fn of(&self, agent: &Agent, project: Option<&Path>) -> Vec<PathBuf> {
        let known = self.folders.get(agent.flag).filter(|folders| !folders.is_empty());
        let mut found = Vec::new();
        for user in known.cloned().unwrap_or_else(|| own_folder(agent).into_iter().collect()) {
            let project = project.unwrap_or(&user).to_owned();
            found.extend(agent.history_folders(&Places { user, moved: false, project }));
        }
        let mut seen = BTreeSet::new();
        found.retain(|place| seen.insert(place.clone()));
        found
    }
}

fn own_folder(agent: &Agent) -> Option<PathBuf> {
    agent.recipe.places().ok().map(|places| places.user)
}
