//! Runs the commands `init` and `uninstall`. Both plan every edit before they write the first.

mod config;

pub use config::read_token;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use toml_edit::Item;

use super::help;
use super::output::{self, say};
use crate::agents::{self, AGENTS, Agent};
use crate::classify::privacy::Privacy;
use crate::config::{Config, Endpoint, Installation, local_url};
use crate::health::manifest::{self, Preset};
use crate::home::Home;
use crate::install::{self, InstallRecord, NativeTarget, Options, Places, Plan, Scope};
use crate::redact::Redactor;
use crate::{control, health, platform};

/// How long an agent may take to say its version.
const VERSION_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
#[command(after_help = help::INIT)]
pub struct Init {
    /// Wire this agent; repeatable [default: those that are installed, or all if none is]
    #[arg(long, value_parser = super::agent_parser())]
    agent: Vec<&'static Agent>,
    /// Where the hooks go. Tokens, native telemetry and notify always go in your own settings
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
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
struct Writing {
    /// Show the changes as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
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

/// This program's path: the one on the `PATH` if that leads here, since a package manager keeps it
/// across upgrades.
fn own_path() -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    Ok(platform::find_program("hooktel")
        .filter(|path| path.is_absolute() && path.canonicalize().is_ok_and(|target| target == own))
        .unwrap_or(own))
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

fn is_installed(agent: &Agent, places: &Places) -> bool {
    places.moved || places.user.exists() || platform::find_program(agent.program).is_some()
}

/// `collectors` are the addresses that agents send their own telemetry to, past the gateway.
fn next_steps(config: &Config, collectors: &BTreeSet<String>) -> String {
    let endpoints: Vec<String> =
        config.export.values().map(|exporter| exporter.endpoint.to_string()).collect();
    let mut text = match endpoints.is_empty() {
        true => "Events stay on this machine.".to_owned(),
        false => format!("Events go to {}.", endpoints.join(" and ")),
    };
    for url in collectors {
        text += &format!(" The agents' own telemetry goes straight to {url}, unredacted.");
    }
    text + " Start a new agent session, then run `hooktel doctor` or `hooktel open`."
}

impl Init {
    pub fn run(self, home: &Home) -> Result<()> {
        let mut plan = Plan::new(InstallRecord::load(home));
        let config = self.backend.write_config(home, &mut plan)?;
        let installation = match self.writing.dry_run {
            true => Installation::load(home).map_or_else(Installation::generate, Ok)?,
            false => Installation::load_or_create(home)?,
        };
        let mut options = self.options(home)?;
        let default_manifest = match self.scope {
            Scope::Project => manifest::in_project(&install::project_root()?),
            _ => manifest::in_home(home),
        };
        let manifest_file = config.health.manifest.clone().unwrap_or(default_manifest);

        let mut collectors = BTreeSet::new();
        for (agent, places) in &self.agents_to_wire(&mut plan)? {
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
        self.writing.finish(home, plan, &config, &next_steps(&config, &collectors))
    }

    /// Those that were named, else those that are installed, else all.
    fn agents_to_wire(&self, plan: &mut Plan) -> Result<Vec<(&'static Agent, Places)>> {
        let with_places = |agent: &'static Agent| Ok((agent, agent.recipe.places()?));
        let all = chosen(&self.agent).map(with_places).collect::<Result<Vec<_>>>()?;
        let is_there = |(agent, places): &(&Agent, Places)| is_installed(agent, places);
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

    /// The options that are the same for every agent.
    fn options(&self, home: &Home) -> Result<Options> {
        let home_arguments = match &home.given {
            Some(folder) => vec!["--home".to_owned(), utf8(folder)?],
            None => Vec::new(),
        };
        Ok(Options {
            program: utf8(&own_path()?)?,
            home_arguments,
            scope: self.scope,
            native: None,
            mcp: self.mcp,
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
        let version_matters = self.pin || agent.recipe.events.strict_versions.is_some();
        let on_path = match version_matters {
            true => health::installed_version(agent, Instant::now() + VERSION_PATIENCE),
            false => None,
        };
        options.agent_version =
            on_path.clone().or_else(|| health::last_used_version(agent, places));
        (agent.recipe.install)(places, options, plan)?;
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

#[derive(Args)]
#[command(
    after_help = help::UNINSTALL
)]
pub struct Uninstall {
    /// Only this agent; repeatable [default: all]
    #[arg(long, value_parser = super::agent_parser())]
    agent: Vec<&'static Agent>,
    #[command(flatten)]
    writing: Writing,
}

impl Uninstall {
    pub fn run(self, home: &Home) -> Result<()> {
        let record = InstallRecord::load(home);
        let mut plan = Plan::new(record.clone());
        for agent in chosen(&self.agent) {
            for places in record.places_of(agent.flag).iter().chain([&agent.recipe.places()?]) {
                (agent.recipe.uninstall)(places, &mut plan)?;
                plan.forget(agent.flag, places);
            }
            let path = manifest::in_home(home);
            if path.exists() && !self.agent.is_empty() {
                plan.edit_toml(&path, |manifest, _| {
                    if let Some(agents) =
                        manifest.get_mut("agents").and_then(Item::as_table_like_mut)
                    {
                        agents.remove(agent.flag);
                    }
                    Ok(())
                })?;
            }
        }
        let next = format!(
            "The config is still in {}, and the stored events in {}.",
            home.config_dir.display(),
            home.state_dir.display()
        );
        self.writing.finish(
            home,
            plan,
            &Config::load(home).unwrap_or_else(|_| Config::for_capture_only(home)),
            &next,
        )?;
        if self.agent.is_empty() && !self.writing.dry_run {
            control::stop(home)?;
        }
        Ok(())
    }
}

impl Writing {
    fn finish(&self, home: &Home, mut plan: Plan, config: &Config, next: &str) -> Result<()> {
        let diff = diff(&plan, config);
        let written = if self.dry_run { Vec::new() } else { plan.carry_out(home)? };
        if self.json {
            let files: Vec<_> = written
                .iter()
                .map(|(file, backup)| json!({"file": file, "backup": backup}))
                .collect();
            return output::json(&json!({"written": files, "diff": diff, "notes": plan.notes}));
        }
        if diff.is_empty() {
            say!("Nothing to change.")?;
        } else if self.dry_run {
            say!("{diff}\nNothing was written.")?;
        }
        for (file, backup) in &written {
            let verb = if file.exists() { "Wrote" } else { "Removed" };
            say!(
                "{verb} {}{}",
                file.display(),
                backup
                    .as_ref()
                    .map(|backup| format!(" (backup: {})", backup.display()))
                    .unwrap_or_default()
            )?;
        }
        plan.notes.iter().try_for_each(|note| say!("\n{note}"))?;
        if self.dry_run { Ok(()) } else { say!("\n{next}") }
    }
}

/// The changes, with every credential masked, ours and the user's.
fn diff(plan: &Plan, config: &Config) -> String {
    let redactor: Redactor = Privacy::new(config).redactor;
    let credentials: Vec<String> =
        config.export.values().flat_map(|exporter| exporter.credentials()).collect();
    let of_file = |change: &install::Change| {
        let [before, after] =
            [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
        let name = change.path.display().to_string();
        similar::TextDiff::from_lines(before, after)
            .unified_diff()
            .context_radius(1)
            .header(&name, &name)
            .to_string()
    };
    let whole = credentials
        .iter()
        .fold(plan.changes().map(of_file).collect(), |diff: String, credential| {
            diff.replace(credential, crate::redact::MASK)
        });
    whole.lines().map(|line| redactor.redact(line) + "\n").collect()
}
