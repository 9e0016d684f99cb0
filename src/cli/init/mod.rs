//! Runs the command `init`, which plans every edit before it writes the first.

mod config;
mod managed;
mod project_hooks;
mod purge;
mod uninstall;
mod writing;

pub use config::read_token;
pub use uninstall::Uninstall;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::help;
use crate::agents::kit::install::program::Program;
use crate::agents::kit::install::{
    self, Fault, InstallRecord, NativeTarget, Options, Places, Plan, Recipe, Scope,
};
use crate::agents::{self, AGENTS, Agent};
use crate::health;
use crate::health::manifest::{self, Preset};
use crate::system::config::{Config, Endpoint, Installation, local_url};
use crate::system::home::Home;
use writing::{Writing, Written};

/// How long an agent may take to say its version.
const VERSION_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
#[command(after_help = help::INIT)]
pub struct Init {
    /// Wire this agent; repeatable [default: those that are installed, or all if none is]
    #[arg(long, value_parser = super::agent_parser())]
    agent: Vec<&'static Agent>,
    /// Where the hooks go. Tokens, native telemetry, notify and the status line are never shared
    #[arg(long, default_value = "user")]
    scope: Scope,
    #[command(flatten)]
    backend: config::Backend,
    /// Where the agents' native telemetry goes: gateway, off, or a collector's URL [default: as
    /// last time, or gateway for the agents that it cannot disturb]
    #[arg(long, value_name = "TARGET", value_parser = |text: &str| native(text).map(|_| text.to_owned()))]
    native: Option<String>,
    /// The events that the manifest requires [default: minimal]
    #[arg(long)]
    preset: Option<Preset>,
    /// Pin the agents' present versions in the manifest
    #[arg(long)]
    pin: bool,
    /// Also register `hooktel mcp` with the agents
    #[arg(long)]
    mcp: bool,
    #[arg(long, help = help::WIRE_NOTIFY)]
    notify: bool,
    /// Also show hooktel's status line, below any that you have, and record your plan's limits
    #[arg(long)]
    statusline: bool,
    /// With --scope managed, keep users from changing this key, such as store.content; repeatable
    #[arg(long, value_name = "KEY")]
    lock: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

enum Native {
    Gateway,
    Off,
    Collector(Endpoint),
}

fn native(text: &str) -> Result<Native, &'static str> {
    match text {
        "gateway" => Ok(Native::Gateway),
        "off" => Ok(Native::Off),
        url => url
            .to_owned()
            .try_into()
            .map(Native::Collector)
            .map_err(|_| "expected gateway, off, or a URL that starts with http:// or https://"),
    }
}

fn chosen(agents: &[&'static Agent]) -> impl Iterator<Item = &'static Agent> {
    AGENTS
        .iter()
        .copied()
        .filter(|agent| agents.is_empty() || agents.iter().any(|chosen| chosen.flag == agent.flag))
}

fn utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| {
        format!("{} is not UTF-8, so it cannot go in a settings file", path.display())
    })
}

impl Native {
    fn target(&self, config: &Config, installation: &Installation) -> Option<NativeTarget> {
        match self {
            Native::Gateway => Some(NativeTarget {
                url: local_url(config.listen),
                token: Some(installation.ingest_token.clone()),
            }),
            Native::Off => None,
            Native::Collector(url) => Some(NativeTarget {
                url: url.0.as_str().trim_end_matches('/').to_owned(),
                token: None,
            }),
        }
    }
}

/// `collectors` are the addresses that agents send their own telemetry to, past the gateway.
fn next_steps(config: &Config, collectors: &BTreeSet<String>) -> String {
    let endpoints: Vec<String> =
        config.export.values().map(|exporter| exporter.endpoint.to_string()).collect();
    let mut text = match endpoints.is_empty() {
        true => "Events stay on this machine.".to_owned(),
        false => format!("Events go to {}.", endpoints.join(" and ")),
    };
    if config.export.keys().any(|name| config.exporter_with_same_address(name).is_some()) {
        text += " Two exporters have the same address, so it gets every record twice.";
    }
    for url in collectors {
        text += &format!(" The agents' own telemetry goes straight to {url}, unredacted.");
    }
    if config.import.auto {
        text += " The agents' earlier sessions are read too, and stay on this machine.";
    }
    text + " Start a new agent session, then run `hooktel doctor` or `hooktel open`."
}

/// The newest transcript can be older than the agent that is installed.
fn note_on_guessed_version(agent: &Agent, version: Option<&str>) -> Option<String> {
    let events = &agent.recipe.events;
    let lacks_events = events.of_version(version).len() < events.all.len();
    lacks_events.then(|| {
        format!(
            "`{}` is not on the PATH, so its version is taken from its latest session. If you \
             have a newer one, run `hooktel init` again once you have used it.",
            agent.program
        )
    })
}

fn note_on_home_as_project(agent: &Agent, places: &Places, scope: Scope) -> Option<String> {
    let file_of = |scope| (agent.recipe.hooks_file)(places, scope);
    let is_users_file = scope.is_in_project() && file_of(scope) == file_of(Scope::User);
    is_users_file.then(|| {
        format!(
            "In this folder a project's settings for {} are your own, so its hooks apply to all \
             your sessions. A plain `hooktel uninstall` removes them.",
            agent.title
        )
    })
}

fn has_status_line(agent: &Agent) -> bool {
    agent.recipe.traits.status_line.is_some()
}

fn note_on_missing_status_line() -> String {
    let titles = Vec::from_iter(AGENTS.iter().filter(|it| has_status_line(it)).map(|it| it.title));
    format!(
        "No status line was wired, since hooktel has one only for {}.",
        agents::listed(&titles, "and")
    )
}

impl Init {
    pub fn run(self, home: &Home) -> Result<()> {
        if self.scope == Scope::Managed {
            return self.run_for_all_users();
        }
        ensure!(self.lock.is_empty(), "--lock needs --scope managed");
        let mut plan = Plan::new(InstallRecord::load(home));
        let config = self.backend.write_config(home, &mut plan)?;
        let installation = match self.writing.dry_run {
            true => Installation::load(home).map_or_else(Installation::generate, Ok)?,
            false => Installation::load_or_create(home)?,
        };
        let program = Program::for_user(home, self.scope.is_in_project())?;
        let mut options = self.options(home, &program)?;
        let default_manifest = match self.scope {
            Scope::Project => manifest::in_project(&install::project_root()?),
            _ => manifest::in_home(home),
        };
        let manifest_file = config.health.manifest.clone().unwrap_or(default_manifest);

        let mut collectors = BTreeSet::new();
        let mut agents = self.agents_to_wire(&mut plan)?;
        agents.retain(|(agent, places)| self.may_wire(agent, places, &mut plan));
        for (agent, places) in &agents {
            let usual = if agent.recipe.is_native_by_default { "gateway" } else { "off" };
            let choice = plan.native_choice(agent.flag, self.native.as_deref()).unwrap_or(usual);
            let choice =
                native(choice).map_err(anyhow::Error::msg).context("give --native again")?;
            if let Native::Collector(url) = &choice {
                collectors.insert(url.to_string());
            }
            options.native = choice.target(&config, &installation);
            self.wire(agent, places, &mut options, &manifest_file, &mut plan)?;
        }
        if self.statusline && !agents.iter().any(|(agent, _)| has_status_line(agent)) {
            plan.note(note_on_missing_status_line());
        }
        let has_managed_hooks =
            |(agent, places): &(&Agent, Places)| (agent.recipe.inspect)(places).has_managed_hooks();
        let has_shared_hooks = self.scope == Scope::Project || agents.iter().any(has_managed_hooks);
        if has_shared_hooks && home.given.is_some() {
            plan.note("Shared hooks name no home, so set HOOKTEL_HOME wherever the agents start.");
        }
        let written = self.carry_out(home, &mut plan, &program)?;
        self.writing.report(&plan, &written, &config, &next_steps(&config, &collectors))
    }

    /// An administrator cannot tell which agents the users have, so all are wired unless some are
    /// named.
    fn run_for_all_users(self) -> Result<()> {
        ensure!(
            self.native.is_none()
                && !self.mcp
                && !self.notify
                && !self.statusline
                && !self.pin
                && self.preset.is_none(),
            "--native, --mcp, --notify, --statusline, --pin and --preset belong to one user; each can run `hooktel init` with them"
        );
        let home = Home::of_system();
        let mut plan = Plan::for_all_users(InstallRecord::load(&home));
        let config = self.backend.write_system_config(&self.lock, &mut plan)?;
        let program = Program::for_all_users()?;
        let options = self.options(&home, &program)?;
        let mut agents = Vec::new();
        for agent in chosen(&self.agent) {
            let places = agent.recipe.places()?;
            if !self.may_wire(agent, &places, &mut plan) {
                continue;
            }
            agents.push(agent);
            let agent_version = self.version_on_path(agent);
            let options = Options { agent_version, ..options.clone() };
            (agent.recipe.add_hooks)(&places, &options, &mut plan)?;
        }
        let written = self.carry_out(&home, &mut plan, &program)?;
        let hindrances = match self.writing.dry_run {
            true => Vec::new(),
            false => managed::hindrances(&agents, &plan, &program.path)?,
        };
        let outcome = match hindrances.is_empty() {
            true => "Every user's new agent sessions are now captured.",
            false => "Some sessions will not be captured or sent until you mend that.",
        };
        plan.notes.extend(hindrances.iter().map(|cause| format!("Warning: {cause}.")));
        let next = format!("{outcome} Each user can check that with `hooktel doctor`.");
        self.writing.report(&plan, &written, &config, &next)
    }

    fn carry_out(&self, home: &Home, plan: &mut Plan, program: &Program) -> Result<Written> {
        plan.notes.extend(program.note());
        if !self.writing.dry_run {
            program.put_in_place()?;
        }
        self.writing.carry_out(home, plan)
    }

    fn version_on_path(&self, agent: &Agent) -> Option<String> {
        let Recipe { events, traits, .. } = &agent.recipe;
        let version_matters =
            self.pin || events.strict_versions.is_some() || traits.has_hooks_from.is_some();
        let deadline = Instant::now() + VERSION_PATIENCE;
        version_matters.then(|| health::installed_version(agent, deadline)).flatten()
    }

    /// Those that were named, else those that are installed, else all.
    fn agents_to_wire(&self, plan: &mut Plan) -> Result<Vec<(&'static Agent, Places)>> {
        let with_places = |agent: &'static Agent| Ok((agent, agent.recipe.places()?));
        let all = chosen(&self.agent).map(with_places).collect::<Result<Vec<_>>>()?;
        let is_there = |(agent, places): &(&Agent, Places)| agent.is_installed(places);
        if !self.agent.is_empty() || !all.iter().any(is_there) {
            return Ok(all);
        }
        let (installed, skipped): (Vec<_>, Vec<_>) = all.into_iter().partition(is_there);
        if let Some((first, _)) = skipped.first() {
            let titles: Vec<&str> = skipped.iter().map(|(agent, _)| agent.title).collect();
            plan.note(format!(
                "Not installed here, and so skipped: {}. Add one later as in `hooktel init --agent {}`.",
                agents::listed(&titles, "and"),
                first.flag
            ));
        }
        Ok(installed)
    }

    fn may_wire(&self, agent: &Agent, places: &Places, plan: &mut Plan) -> bool {
        let is_named = !self.agent.is_empty();
        let harm = (agent.recipe.traits.harm_of_wiring)(places, self.scope).filter(|_| !is_named);
        let is_managed =
            self.scope != Scope::Managed && (agent.recipe.inspect)(places).has_managed_hooks();
        let Some(harm) = harm.filter(|_| !is_managed) else { return true };
        plan.note(format!(
            "{} was not wired: {harm}. `hooktel import` reads its sessions, and `--agent {}` wires it all the same.",
            agent.title, agent.flag
        ));
        false
    }

    /// The options that are the same for every agent.
    fn options(&self, home: &Home, program: &Program) -> Result<Options> {
        let home_arguments = match &home.given {
            Some(folder) => vec!["--home".to_owned(), utf8(folder)?],
            None => Vec::new(),
        };
        Ok(Options {
            program: utf8(&program.path)?,
            home_arguments,
            scope: self.scope,
            native: None,
            mcp: self.mcp,
            notify: self.notify,
            agent_version: None,
        })
    }

    /// Plans one agent's settings, and its entry in the manifest.
    fn wire(
        &self,
        agent: &'static Agent,
        places: &Places,
        options: &mut Options,
        manifest_file: &Path,
        plan: &mut Plan,
    ) -> Result<()> {
        let on_path = self.version_on_path(agent);
        options.agent_version =
            on_path.clone().or_else(|| health::last_used_version(agent, places));
        if on_path.is_none() {
            plan.notes.extend(note_on_guessed_version(agent, options.agent_version.as_deref()));
        }
        let found = (agent.recipe.inspect)(places);
        if let Some(Fault { cause, fix }) = &found.policy {
            plan.note(format!(
                "{} will not run these hooks: {cause}. To mend that, {fix}.",
                agent.title
            ));
        }
        plan.notes.extend(
            found.overruled_hooks.iter().map(|cause| format!("{cause}. Yours take their place.")),
        );
        if self.scope == Scope::User && found.has_managed_hooks() {
            plan.note(format!("An administrator has given {} its hooks already.", agent.title));
        } else {
            (agent.recipe.add_hooks)(places, options, plan)?;
        }
        plan.notes.extend(note_on_home_as_project(agent, places, self.scope));
        (agent.recipe.add_extras)(places, options, plan)?;
        if let Some(status_line) = agent.recipe.traits.status_line {
            status_line.renew(agent.flag, places, options, plan)?;
            if self.statusline {
                status_line.add(agent.flag, places, options, plan)?;
            }
        }
        plan.remember(agent.flag, places);

        let pinned = on_path.filter(|_| self.pin);
        if self.pin && pinned.is_none() {
            plan.note(format!(
                "`{} --version` gave no version, so {} is not pinned.",
                agent.program, agent.title
            ));
        }
        plan.edit_toml(manifest_file, |manifest, _| {
            manifest::add_agent(manifest, agent, self.preset, pinned.as_deref())
        })
    }
}
