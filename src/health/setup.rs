//! Loads what is being checked: a home with its config and manifest, and the agents' settings.

use std::path::PathBuf;

use anyhow::Result;

use super::manifest::Manifest;
use crate::agents::kit::install::{InstallRecord, Places};
use crate::agents::{self, AGENTS, Agent};
use crate::system::config::Config;
use crate::system::home::Home;

pub struct Setup {
    pub(super) home: Home,
    pub(super) config: Result<Config>,
    pub(super) manifest: Manifest,
    /// Where each agent's settings are. One agent may be wired in several projects.
    pub(super) places: Vec<(&'static Agent, Places)>,
}

impl Setup {
    /// As the user's shell and working directory have it.
    pub fn here(home: &Home, manifest: Option<PathBuf>) -> Result<Setup> {
        let places = AGENTS
            .iter()
            .map(|agent| Ok((*agent, agent.recipe.places()?)))
            .collect::<Result<_>>()?;
        Setup::new(home, manifest, places)
    }

    /// As `init` left it, for the daemon, which has no environment.
    pub fn as_installed(home: &Home) -> Result<Setup> {
        let configured = InstallRecord::load(home)
            .agents
            .into_iter()
            .filter_map(|(flag, places)| Some((agents::named(&flag)?, places)));
        Setup::new(home, None, configured.collect())
    }

    fn new(
        home: &Home,
        manifest: Option<PathBuf>,
        places: Vec<(&'static Agent, Places)>,
    ) -> Result<Setup> {
        let config = Config::load(home);
        let named = manifest.or_else(|| config.as_ref().ok()?.health.manifest.clone());
        let manifest = Manifest::find(
            home,
            named,
            places.first().map(|(_, places)| places.project.as_path()),
        )?;
        Ok(Setup { home: home.clone(), config, manifest, places })
    }
}
