//! Gives a made-up event to an installed hook, in the way that its agent would.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::configuration::{Configured, program_exists};
use super::process;
use super::verdict::{Boundary, Check, Receipt};
use crate::agents::Agent;
use crate::agents::kit::install::{Guard, Installed};
use crate::enrich::redact::Redactor;
use crate::model::record::{EventId, event_type};
use crate::spool::Spool;
use crate::store::Store;
use crate::system::home::Home;
use crate::system::platform;

pub struct Hook<'a> {
    home: &'a Home,
    /// It is absent for our own binary, which stands in where no agent's hook can be run.
    agent: Option<&'static Agent>,
    command: String,
    guard: Guard,
    fix: String,
}

/// A repository's settings can name any program. From there, only this very binary or its copy is
/// run, and with no shell syntax of the repository's.
fn runnable_command(hook: &Installed, own_programs: &[PathBuf]) -> Option<String> {
    let words = hook.words();
    let is_own = platform::find_program(words.first()?)
        .and_then(|path| path.canonicalize().ok())
        .is_some_and(|path| own_programs.contains(&path));
    match hook.scope.is_in_project() {
        true => (is_own && words.get(1)? == "hook").then(|| platform::quote(&words).ok())?,
        false => program_exists(hook).then(|| hook.command.clone()),
    }
}

impl<'a> Hook<'a> {
    pub fn all(home: &'a Home, configured: &[Configured]) -> Result<Vec<Hook<'a>>> {
        let own = std::env::current_exe()?;
        let own_programs = [Some(own.clone()), home.own_program()].into_iter().flatten();
        let own_programs = Vec::from_iter(own_programs.filter_map(|path| path.canonicalize().ok()));
        let of_agent = |it: &Configured| {
            it.common_hooks().chain(&it.inspection.hooks).find_map(|hook| {
                Some(Hook {
                    home,
                    agent: Some(it.agent),
                    command: runnable_command(hook, &own_programs)?,
                    guard: hook.guard,
                    fix: hook.scope.how_to_run("init", it.agent.flag),
                })
            })
        };
        let mut hooks = Vec::from_iter(configured.iter().filter_map(of_agent));
        if hooks.is_empty() {
            let command = platform::quote(&[&*own.to_string_lossy(), "hook"])?;
            let fix = "run `hooktel init`".to_owned();
            hooks.push(Hook { home, agent: None, command, guard: Guard::None, fix });
        }
        Ok(hooks)
    }

    /// Gives the receipt, and the hook's exit code.
    pub fn hand_over(&self, id: EventId, deadline: Instant) -> (Receipt, Option<i32>) {
        let title = format!("handed over: {}", self.agent.map_or("this binary", |it| it.flag));
        let check =
            Check(Boundary::Transport, &title, "that anything received it: a hook always exits 0");
        let shown = Redactor::default().line(&self.command, 300);
        let mut ran = self.run(self.guard, id, deadline);
        let has_succeeded = ran.as_ref().is_ok_and(|(status, _)| status.success());
        if has_succeeded && self.guard != Guard::None && !self.has_arrived(id) {
            // The guard hides what went wrong, unless it is the cause itself.
            ran = self.run(Guard::None, id, deadline);
            if let Some(agent) = self.agent.filter(|_| self.has_arrived(id)) {
                let cause = format!("`{shown}` gets no payload as {} runs its line", agent.title);
                return (check.failed(cause, &self.fix), Some(0));
            }
        }
        match ran {
            Ok((status, _)) if status.success() => {
                (check.passed(format!("`{shown}` exited 0")), Some(0))
            }
            Ok((status, output)) => {
                let words = Redactor::default().line(&output, 200);
                (check.failed(format!("`{shown}`: {status}: {words}"), &self.fix), status.code())
            }
            Err(error) => (check.failed(format!("`{shown}` {error}"), &self.fix), None),
        }
    }

    fn run(&self, guard: Guard, id: EventId, deadline: Instant) -> Result<(ExitStatus, String)> {
        let line = guard.around(&self.command);
        let payload =
            json!({"hook_event_name": event_type::CANARY, "event_id": id.to_string()}).to_string();
        let (mut shell, input) = match self.agent {
            Some(agent) if agent.recipe.traits.sends_here_document => {
                (platform::shell(&platform::with_here_document(&line, &payload)), "")
            }
            _ => (platform::shell(&line), payload.as_str()),
        };
        // The daemon has no environment, so a hook that names no home is told ours.
        let Home { given, config_dir, state_dir, .. } = self.home;
        match (given, config_dir.parent().zip(state_dir.parent())) {
            (Some(folder), _) if self.agent.is_none() || std::env::var_os("HOME").is_none() => {
                shell.env("HOOKTEL_HOME", folder);
            }
            (None, Some((config, state))) => {
                shell.env("XDG_CONFIG_HOME", config).env("XDG_STATE_HOME", state);
            }
            _ => {}
        }
        process::run(&mut shell, input.as_bytes(), deadline)
    }

    /// The spool is looked at first, because a payload leaves it only after its commit.
    fn has_arrived(&self, id: EventId) -> bool {
        let is_stored = || Store::open(&self.home.store_file())?.has_record(id);
        Spool::of(self.home).holds_text(&id.to_string()) || is_stored().unwrap_or(false)
    }
}
