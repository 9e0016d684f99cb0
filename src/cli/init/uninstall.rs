//! Runs the command `uninstall`, which plans every edit before it writes the first.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Args;
use toml_edit::Item;

use super::project_hooks::{
    KeptHooks, has_edited_project, undo_local_hooks, undo_scope, undo_unshared_project_hooks,
};
use super::writing::{Writing, Written};
use super::{chosen, purge};
use crate::agents::kit::install::{InstallRecord, Plan, Scope, program};
use crate::agents::{self, Agent};
use crate::cli::{agent_parser, help};
use crate::health::manifest;
use crate::store::control;
use crate::system::config::Config;
use crate::system::home::Home;

#[derive(Args)]
#[command(after_help = help::UNINSTALL)]
pub struct Uninstall {
    /// Only this agent; repeatable [default: all]
    #[arg(long, value_parser = agent_parser())]
    agent: Vec<&'static Agent>,
    /// Only the hooks of this scope [default: all that are yours alone]
    #[arg(long)]
    scope: Option<Scope>,
    /// Also delete the config, the stored events and the backups
    #[arg(long, conflicts_with = "agent")]
    purge: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Uninstall {
    pub fn run(self, users_home: &Home) -> Result<()> {
        ensure!(
            !(self.purge && self.scope.is_some_and(Scope::is_in_project)),
            "the config and the stored events belong to no project; run `hooktel uninstall --purge` afterwards"
        );
        let is_managed = self.scope == Some(Scope::Managed);
        let home = &if is_managed { Home::of_system() } else { users_home.clone() };
        let record = InstallRecord::load(home);
        let mut plan = if is_managed { Plan::for_all_users(record) } else { Plan::new(record) };
        let mut left = BTreeSet::new();
        for agent in chosen(&self.agent) {
            match self.scope {
                None | Some(Scope::User) => left.extend(self.undo_own(agent, home, &mut plan)?),
                Some(scope) => left.extend(undo_scope(&agent.recipe, scope, &mut plan)?),
            }
        }
        for kept in left {
            plan.note(kept.note());
        }
        if self.purge && self.writing.dry_run {
            note_what_purge_deletes(home, &mut plan);
        }
        let config =
            Config::load(users_home).unwrap_or_else(|_| Config::for_capture_only(users_home));
        if !is_managed {
            self.mind_managed_hooks(home, &mut plan)?;
        }
        let mut written = self.writing.carry_out(home, &mut plan)?;
        if !self.writing.dry_run {
            self.clean_up(home, &mut written)?;
        }
        self.writing.report(&plan, &written, &config, &self.closing_words(home))
    }

    /// An administrator's hooks outlast this command, so the user's rules must outlast it too.
    fn mind_managed_hooks(&self, home: &Home, plan: &mut Plan) -> Result<()> {
        let mut titles = Vec::new();
        for agent in chosen(&self.agent) {
            if (agent.recipe.inspect)(&agent.recipe.places()?).has_managed_hooks() {
                titles.push(agent.title);
            }
        }
        if titles.is_empty() {
            return Ok(());
        }
        let stay = format!("An administrator's hooks for {} stay", agents::listed(&titles, "and"));
        ensure!(
            !(self.purge && Config::may_keep_something_out(home)),
            "nothing was removed. {stay}, and would send what {} now keeps out. To delete only \
             your records, run `hooktel forget --before now`. To delete everything, take \
             [capture] and [redact] out of that file first",
            home.config_file().display()
        );
        plan.note(format!("{stay}, so your sessions are still captured."));
        Ok(())
    }

    fn closing_words(&self, home: &Home) -> String {
        let config_folder = home.config_dir.display();
        let state_folder = home.state_dir.display();
        if self.purge {
            "The config and all that was stored with it are gone. A backend keeps what it was sent."
                .into()
        } else if self.scope == Some(Scope::Managed) {
            format!("The system-wide config is still in {config_folder}.")
        } else {
            format!(
                "The config is still in {config_folder}, and the stored events in {state_folder}."
            )
        }
    }

    /// Undoes what is the user's alone, wherever `init` has run.
    fn undo_own(&self, agent: &Agent, home: &Home, plan: &mut Plan) -> Result<Vec<KeptHooks>> {
        let recipe = &agent.recipe;
        let here = recipe.places()?;
        let mut left = Vec::new();
        for places in plan.places_of(agent.flag).iter().chain([&here]) {
            (recipe.remove_hooks)(places, Scope::User, plan)?;
            (recipe.remove_extras)(places, plan)?;
            plan.forget(agent.flag, places);
            if self.scope.is_none() {
                left.extend(undo_local_hooks(recipe, places, plan)?);
                left.extend(undo_unshared_project_hooks(recipe, places, &here, plan)?);
            } else if has_edited_project(recipe, places, plan) {
                // A later `uninstall` must still find this project.
                plan.remember(agent.flag, places);
            }
        }
        let path = manifest::in_home(home);
        if path.exists() && !self.agent.is_empty() {
            plan.edit_toml(&path, |manifest, _| {
                if let Some(agents) = manifest.get_mut("agents").and_then(Item::as_table_like_mut) {
                    agents.remove(agent.flag);
                }
                Ok(())
            })?;
        }
        Ok(left)
    }

    fn clean_up(&self, home: &Home, written: &mut Written) -> Result<()> {
        let mut removed = Vec::new();
        let is_for_all_agents = self.agent.is_empty();
        if self.scope == Some(Scope::Managed) {
            if is_for_all_agents {
                removed.extend(program::remove_program_for_all_users()?);
            }
        } else if self.purge || self.scope.is_none() && is_for_all_agents {
            control::stop(home)?;
            removed.extend(program::remove_own_program(home)?);
        }
        if self.purge {
            written.iter_mut().for_each(|(_, backup)| *backup = None);
            removed.extend(purge::purge(home)?);
        }
        written.extend(removed.into_iter().map(|path| (path, None)));
        Ok(())
    }
}

fn note_what_purge_deletes(home: &Home, plan: &mut Plan) {
    let paths = Vec::from_iter(purge::contents(home).iter().map(|path| path.display().to_string()));
    if !paths.is_empty() {
        plan.note(format!("--purge would delete {}.", paths.join(", ")));
    }
}
