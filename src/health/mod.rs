//! Receipts at each boundary, and the verdict that follows from them.

mod agent_version;
pub mod audit;
mod configuration;
mod coverage;
mod delivery;
pub mod doctor;
pub mod manifest;
pub mod outcome;
mod process;
mod read_back;
mod sharing;
pub mod status;
pub mod understanding;
pub mod verdict;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use agent_version::{installed_version, last_used_version};

use crate::agents::settings::{InstallRecord, Places};
use crate::agents::{self, AGENTS, Agent};
use crate::config::Config;
use crate::control::{self, Request};
use crate::home::Home;
use crate::record::time;
use crate::record::{EventId, Field, Record, Source, event};
use manifest::Manifest;
use verdict::{Evidence, Judgement, State};

/// The note that holds the last pipeline verdict with its receipts.
const LAST_RECEIPTS: &str = "last receipts";
/// What the daemon gets to answer in once the time is up.
const GRACE: Duration = Duration::from_millis(100);
const TIME_TO_KEEP: Duration = Duration::from_secs(1);

/// What is being checked.
pub struct Setup {
    home: Home,
    config: Result<Config>,
    manifest: Manifest,
    /// Where each agent's settings are. One agent may be wired in several projects.
    places: Vec<(&'static Agent, Places)>,
}

impl Setup {
    /// As the user's shell and working directory have it.
    pub fn here(home: &Home, manifest: Option<PathBuf>) -> Result<Setup> {
        let places =
            AGENTS.iter().map(|agent| Ok((*agent, Places::of(agent)?))).collect::<Result<_>>()?;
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

/// Stores a verdict as a record, which is exported like any other.
pub fn keep(home: &Home, evidence: &Evidence) -> Result<()> {
    keep_by(home, evidence, Instant::now() + TIME_TO_KEEP)
}

/// As [`keep`], but a daemon that has just failed to store gets only the time that is left.
pub fn keep_by(home: &Home, evidence: &Evidence, deadline: Instant) -> Result<()> {
    let failing =
        evidence.receipts.iter().any(|it| it.name == doctor::STORED.1 && it.state == State::Failed);
    let left = deadline.saturating_duration_since(Instant::now());
    let patience = if failing { left.clamp(GRACE, TIME_TO_KEEP) } else { TIME_TO_KEEP };
    let judgement = Judgement::of(evidence.clone(), evidence.checked_at);
    let mut record = Record::new(event::VERDICT, Source::Derived, evidence.checked_at);
    record.set(Field::EventId, EventId::fresh(record.time));
    record.set(Field::Verdict, judgement.verdict.name());
    record.set(Field::Scope, evidence.scope.name());
    record.set(Field::ValidForMs, time::span(evidence.ttl) / time::MILLI);
    // A receipt's own words may hold paths, which are content.
    record.set(Field::Message, judgement.verdict.meaning());
    if let Some(run) = &evidence.run {
        record.set_some(Field::SessionId, run.session_id.as_deref());
        record.set_some(Field::AgentTool, run.agent_tool.as_deref());
    }
    let note = evidence
        .run
        .is_none()
        .then(|| serde_json::to_string(&judgement))
        .transpose()?
        .map(|text| (LAST_RECEIPTS.to_owned(), text));
    control::ask(home, &Request::Append { records: vec![record], note }, patience).map(drop)
}
