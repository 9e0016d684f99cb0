//! Reads and writes the manifest, which lists the events that a team's decisions depend on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime_serde::Serde;
use serde::Deserialize;
use toml_edit::{DocumentMut, value};

use crate::agents::{self, Agent};
use crate::model::record::event_type;
use crate::system::config::environment::section;
use crate::system::config::file;
use crate::system::home::Home;

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Preset {
    /// SessionStart, PreToolUse, PostToolUse and Stop
    Minimal,
    /// Also subagent and task events
    Team,
}

impl Preset {
    /// The events, each with its deadline in minutes.
    fn events(self, agent: &Agent) -> Vec<(&'static str, u64)> {
        let mut events = vec![
            (event_type::SESSION_START, 1),
            (event_type::PRE_TOOL, 1),
            (event_type::POST_TOOL, 30),
            (event_type::STOP, 30),
        ];
        if self == Preset::Team {
            events.extend([(event_type::SUBAGENT_START, 1), (event_type::SUBAGENT_STOP, 30)]);
            events.extend(agent.owed_events.iter().map(|owed| (owed.event_type, 1)));
        }
        events.retain(|(event, _)| agent.recipe.events.all.contains(event));
        events
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    version: u32,
    #[serde(default = "an_hour", with = "humantime_serde")]
    pub ttl: Duration,
    #[serde(default)]
    pub waits: Waits,
    #[serde(default)]
    pub agents: BTreeMap<String, Needs>,
}

fn an_hour() -> Duration {
    Duration::from_secs(3600)
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Waits {
    pub owner: Option<String>,
    #[serde(with = "humantime_serde")]
    pub limit: Duration,
}

impl Default for Waits {
    fn default() -> Self {
        Waits { owner: None, limit: Duration::from_secs(1800) }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    pub version: Option<String>,
    /// The agent runs with its hook review switched off, as automation does.
    pub trust_bypassed: bool,
    /// Each required event, and how long it may take once it is due.
    pub events: BTreeMap<String, Serde<Duration>>,
}

impl Needs {
    pub fn minimal(agent: &Agent) -> Needs {
        let events = Preset::Minimal
            .events(agent)
            .into_iter()
            .map(|(event, minutes)| (event.to_owned(), Duration::from_secs(60 * minutes).into()));
        Needs { events: events.collect(), ..Needs::default() }
    }
}

const BLANK: &str = r#"# What `hooktel doctor` and `hooktel audit` hold this set-up to.
version = 1
ttl = "1h" # how long evidence counts

[waits]
owner = "the operator" # who answers permission requests; without an owner, any wait is a gap
limit = "30m"
"#;

pub fn in_home(home: &Home) -> PathBuf {
    home.config_dir.join("manifest.toml")
}

pub fn in_project(root: &Path) -> PathBuf {
    root.join(".hooktel/manifest.toml")
}

impl Manifest {
    /// The named file, else the project's, else the user's, else one that names no agent.
    pub fn find(home: &Home, named: Option<PathBuf>, project: Option<&Path>) -> Result<Manifest> {
        if let Some(path) = named {
            return Manifest::parse(
                &file::read(&path)?
                    .with_context(|| format!("there is no manifest at {}", path.display()))?,
                &path,
            );
        }
        let path = project
            .map(in_project)
            .filter(|path| path.symlink_metadata().is_ok())
            .unwrap_or_else(|| in_home(home));
        Manifest::parse(file::read_linked(&path)?.as_deref().unwrap_or(BLANK), &path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Manifest> {
        let mut manifest: Manifest = file::parse_toml(text, path)?;
        ensure!(
            manifest.version == FORMAT,
            "{} has version {}; this hooktel reads version {FORMAT}",
            path.display(),
            manifest.version
        );
        for (name, mut needs) in std::mem::take(&mut manifest.agents) {
            let agent = agents::named(&name).with_context(|| {
                let flags = agents::either(|agent| agent.flag);
                format!("{}: agents.{name} is not {flags}", path.display())
            })?;
            // Requiring nothing would pass an agent that has no hook at all.
            if needs.events.is_empty() {
                needs.events = Needs::minimal(agent).events;
            }
            manifest.agents.insert(agent.flag.to_owned(), needs);
        }
        manifest.waits.owner.take_if(|owner| owner.trim().is_empty());
        Ok(manifest)
    }
}

/// Adds an agent to a manifest. Its events change only if it has none or a preset is asked for.
pub fn add_agent(
    manifest: &mut DocumentMut,
    agent: &Agent,
    preset: Option<Preset>,
    version: Option<&str>,
) -> Result<()> {
    if manifest.is_empty() {
        *manifest = BLANK.parse()?;
    }
    Manifest::parse(&manifest.to_string(), "the manifest".as_ref())?;
    let needs = section(section(manifest.as_item_mut(), "agents"), agent.flag);
    if let Some(version) = version {
        needs["version"] = value(version);
    }
    if preset.is_some() || needs.get("events").is_none() {
        let events = section(needs, "events");
        for (event, minutes) in preset.unwrap_or(Preset::Minimal).events(agent) {
            events[event].or_insert(value(format!("{minutes}m")));
        }
    }
    Ok(())
}
