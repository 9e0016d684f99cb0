//! Finds the user's folders, and so all the places in which an agent looks for its set-up.

use std::path::{Path, PathBuf};

use super::{AGENTS, Agent, BORROWED};
use crate::agents::kit::install::{InstallRecord, Places};
use crate::agents::kit::inventory::{Layout, Reach, Source, sources_in};
use crate::system::platform;

/// The folder, in a home or a project, whose skills several agents read.
pub const SHARED_SKILLS: &str = ".agents/skills";

pub struct UserFolders {
    home: Option<PathBuf>,
    agents: Vec<(&'static Agent, Places)>,
}

impl UserFolders {
    /// As `init` found them, for the daemon, which has no environment and must guess nothing.
    pub fn as_installed(installed: &InstallRecord) -> UserFolders {
        let recorded =
            |agent: &&'static Agent| Some((*agent, installed.places_of(agent.flag).pop()?));
        let agents: Vec<_> = AGENTS.iter().filter_map(recorded).collect();
        let home = agents.iter().find_map(|(agent, places)| {
            let usual = Path::new(agent.recipe.folder.usual);
            let above = places.user.ancestors().nth(usual.components().count())?;
            places.user.ends_with(usual).then(|| above.to_owned())
        });
        UserFolders { home, agents }
    }

    /// As this shell has them, for the agents that `init` has not wired.
    pub fn of_shell(installed: &InstallRecord) -> UserFolders {
        let places = |agent: &&'static Agent| {
            let recorded = installed.places_of(agent.flag).pop();
            Some((*agent, recorded.or_else(|| agent.recipe.places().ok())?))
        };
        UserFolders {
            home: platform::user_home(),
            agents: AGENTS.iter().filter_map(places).collect(),
        }
    }

    /// With no project, only the sources that are in force in all projects.
    pub fn sources(&self, agent: &Agent, project: Option<&Path>) -> Vec<Source> {
        let mut sources = Vec::new();
        if let Some((_, places)) = self.agents.iter().find(|(known, _)| known.flag == agent.flag) {
            let places =
                Places { project: project.unwrap_or(&places.project).to_owned(), ..places.clone() };
            sources = (agent.sources.of_user)(&places);
            sources.retain(|source| project.is_some() || source.reach == Reach::User);
        }
        sources.extend(project.into_iter().flat_map(agent.sources.of_project));
        for (folder, reach) in [(self.home.as_deref(), Reach::User), (project, Reach::Project)] {
            if let Some(folder) = folder.filter(|_| agent.sources.has_shared_skills) {
                sources.extend(sources_in(folder, reach, &[(SHARED_SKILLS, Layout::Skills)]));
            }
        }
        sources
    }

    /// What an agent reads from other agents' folders.
    pub fn borrowed_sources(&self, agent: &Agent, project: Option<&Path>) -> Vec<Source> {
        let mut sources = Vec::new();
        for borrowed in BORROWED.iter().filter(|it| it.by.flag == agent.flag) {
            let entry = [(borrowed.path, borrowed.layout.clone())];
            let home = self.home.as_deref().filter(|_| borrowed.is_also_in_home);
            for (folder, reach) in [(home, Reach::User), (project, Reach::Project)] {
                sources.extend(folder.iter().flat_map(|it| sources_in(it, reach, &entry)));
            }
        }
        sources
    }
}
