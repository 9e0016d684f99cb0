//! Defines a finding, and the record as which the daemon raises it.

use schemars::JsonSchema;
use serde::Serialize;

use super::causes::{CommonestError, Forms};
use crate::agents::Setting;
use crate::insight::sessions::Stake;
use crate::model::record::{EventId, Field, Record, Source, event_type, time};

/// A dollar, or ten minutes.
const WORTH_LISTING: f64 = 1.0;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Finding {
    /// The kind of finding.
    pub finding: &'static str,
    /// The project, agent, program, server, tool, subagent, skill, session, day or change that it is
    /// about.
    pub subject: String,
    /// It can quote captured text.
    pub message: String,
    /// The files, commands, rules or corrections behind it, the most telling first.
    pub items: Vec<Item>,
    /// What to change, or that no change is known.
    pub suggestion: String,
    /// The setting or the line of instructions that makes the change.
    pub paste: Option<Paste>,
    pub evidence: Evidence,
    pub commonest_error: Option<CommonestError>,
    pub forms: Option<Forms>,
    /// For a change that was judged, the verdict of its comparison.
    pub verdict: Option<String>,
    /// It seems to be over.
    pub fixed: bool,
    /// The time that the change would have saved.
    pub stake_ms: i64,
    /// The money that the change would have saved, less what it would have cost. No other finding
    /// counts the same money.
    pub stake_usd: Option<f64>,
    /// How the stake was worked out.
    pub arithmetic: Option<String>,
    /// The time of what it is about, whether or not that could have been saved.
    pub cost_ms: i64,
    /// Likewise its cost. The costs of two findings can overlap.
    pub cost_usd: Option<f64>,
    /// For a finding about one episode.
    pub session_id: Option<String>,
    /// The ids in the store of all the steps that it cites, oldest first.
    #[serde(skip)]
    pub cited: Vec<i64>,
    /// Its stake by the keys of the sessions.
    #[serde(skip)]
    pub(super) shares: Vec<(i64, Stake)>,
    /// It comes before those that are ranked by their stake.
    #[serde(skip)]
    pub(super) is_urgent: bool,
    /// What it is about has no price, so it is listed whatever its stake.
    #[serde(skip)]
    pub(super) is_unpriced: bool,
    /// With `finding`, what makes it the same finding next time.
    #[serde(skip)]
    pub(super) identity: String,
    /// The message without captured text, which may leave the machine at the metadata level.
    #[serde(skip)]
    pub(super) plain_message: String,
    /// More fields for its record.
    #[serde(skip)]
    pub(super) place: Record,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Item {
    /// It can be captured text.
    pub name: String,
    pub count: usize,
    pub sessions: usize,
    pub stake_usd: Option<f64>,
    pub stake_ms: i64,
    /// Captured text: other wordings of the same thing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alike: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Paste {
    /// The file that it goes into.
    pub place: String,
    /// It can quote captured text.
    pub text: String,
}

impl Paste {
    pub(super) fn of(setting: Setting) -> Paste {
        Paste { place: setting.place.to_owned(), text: setting.text.to_owned() }
    }
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Evidence {
    pub count: usize,
    pub out_of: usize,
    pub rate: f64,
    /// The latest few of the records that `count` counts.
    pub event_ids: Vec<String>,
    /// How many sessions those records are in.
    pub sessions: usize,
    /// The few of them with the most at stake.
    pub session_ids: Vec<String>,
}

impl Evidence {
    pub(super) fn of(count: usize, out_of: usize, event_ids: Vec<String>) -> Evidence {
        let rate = count as f64 / out_of.max(1) as f64;
        Evidence { count, out_of, rate, event_ids, ..Evidence::default() }
    }
}

impl Finding {
    pub(super) fn new(
        finding: &'static str,
        subject: &str,
        message: String,
        suggestion: String,
    ) -> Finding {
        Finding {
            finding,
            subject: subject.to_owned(),
            plain_message: message.clone(),
            message,
            suggestion,
            identity: subject.to_owned(),
            ..Finding::default()
        }
    }

    pub(super) fn explain(
        &mut self,
        commonest_error: Option<CommonestError>,
        forms: Option<Forms>,
    ) {
        match &commonest_error {
            Some(CommonestError { error, count: 1 }) => {
                self.message += &format!(" No error came twice. The last was \"{error}\".")
            }
            Some(CommonestError { error, count }) => {
                self.message += &format!(" The commonest error, {count} times, was \"{error}\".")
            }
            None => {}
        }
        if let Some(Forms { failing, working }) = &forms {
            self.message += &format!(
                " `{}` failed {} of {} times, while `{}` passed {} of {}.",
                failing.command,
                failing.failures,
                failing.calls,
                working.command,
                working.calls - working.failures,
                working.calls
            );
        }
        self.commonest_error = commonest_error;
        self.forms = forms;
    }

    /// It is the same whenever the finding is found again.
    pub fn id(&self) -> EventId {
        event_id_of(self.finding, &self.identity)
    }

    pub fn stake(&self) -> Stake {
        Stake { usd: self.stake_usd.unwrap_or(0.0), ms: self.stake_ms }
    }

    pub fn cost(&self) -> Stake {
        Stake { usd: self.cost_usd.unwrap_or(0.0), ms: self.cost_ms }
    }

    pub(super) fn has_stake(&self) -> bool {
        self.stake().weight() > 0.0
    }

    /// One with no stake goes by its cost.
    pub(super) fn is_worth_listing(&self) -> bool {
        let size = if self.has_stake() { self.stake() } else { self.cost() };
        self.is_urgent
            || self.is_unpriced
            || self.verdict.is_some()
            || size.weight() >= WORTH_LISTING
    }

    /// Captured text goes only into the content fields, which each exporter's level governs.
    pub(super) fn to_record(&self) -> Record {
        let mut record = Record::new(event_type::FINDING, Source::Derived, time::now());
        record.overlay(&self.place);
        record.set(Field::EventId, self.id());
        record.set(Field::Finding, self.finding);
        record.set(Field::Subject, self.subject.as_str());
        record.set(Field::Message, format!("{} {}", self.plain_message, self.suggestion));
        record.set(Field::StakeMs, self.stake_ms);
        record.set_some(Field::StakeUsd, self.stake_usd);
        record.set_some(Field::SessionId, self.session_id.as_deref());
        record.set_some(Field::Error, self.commonest_error.as_ref().map(|it| it.error.as_str()));
        record.set_some(Field::Summary, self.forms.as_ref().map(|it| it.working.command.as_str()));
        record
    }
}

pub(super) fn event_id_of(finding: &str, identity: &str) -> EventId {
    EventId::derived(&["finding", finding, identity])
}
