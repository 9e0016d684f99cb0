//! Stores verdicts, and reads the last one back.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checks::{GRACE, STORED};
use super::settings_hash::settings_hash;
use super::verdict::{Evidence, Judgement, State};
use crate::model::record::{EventId, Field, Record, Source, event_type, time};
use crate::store::Store;
use crate::store::control::{self, Request};
use crate::system::home::Home;

/// The note that holds the last check of the pipeline.
pub const LAST_RECEIPTS: &str = "last receipts";
const TIME_TO_KEEP: Duration = Duration::from_secs(1);

/// Stores a verdict as a record, which is exported like any other.
pub fn keep(home: &Home, evidence: &Evidence) -> Result<()> {
    keep_by(home, evidence, Instant::now() + TIME_TO_KEEP)
}

/// As [`keep`], but a daemon that has just failed to store gets only the time that is left.
pub fn keep_by(home: &Home, evidence: &Evidence, deadline: Instant) -> Result<()> {
    let failing =
        evidence.receipts.iter().any(|it| it.name == STORED.1 && it.state == State::Failed);
    let left = deadline.saturating_duration_since(Instant::now());
    let patience = if failing { left.clamp(GRACE, TIME_TO_KEEP) } else { TIME_TO_KEEP };
    let judgement = Judgement::of(evidence.clone(), evidence.checked_at);
    let mut record = Record::new(event_type::VERDICT, Source::Derived, evidence.checked_at);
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
    let mut note = None;
    if evidence.run.is_none() {
        let check = KeptCheck { evidence: evidence.clone(), settings_hash: settings_hash(home) };
        note = Some((LAST_RECEIPTS.to_owned(), serde_json::to_string(&check)?));
    }
    control::ask(home, &Request::Append { records: vec![record], note }, patience).map(drop)
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeptCheck {
    #[serde(flatten)]
    pub evidence: Evidence,
    settings_hash: String,
}

impl KeptCheck {
    pub fn read(store: &Store) -> Result<Option<KeptCheck>> {
        Ok(store.note(LAST_RECEIPTS)?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    pub fn has_other_settings_than(&self, home: &Home) -> bool {
        self.settings_hash != settings_hash(home)
    }
}
