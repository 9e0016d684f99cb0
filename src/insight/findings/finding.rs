//! Defines a finding, and the record as which the daemon raises it.

use schemars::JsonSchema;
use serde::Serialize;

use super::causes::{CommonestError, Forms};
use crate::model::record::{EventId, Field, Record, Source, event_type, time};

/// To rank time against money, a minute counts as a dollar.
const MS_PER_DOLLAR: f64 = 60_000.0;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    /// The kind of finding.
    pub finding: &'static str,
    /// The program, server, tool, subagent, skill, session, day or change that it is about.
    pub subject: String,
    /// It can quote captured text.
    pub message: String,
    pub suggestion: String,
    pub evidence: Evidence,
    pub commonest_error: Option<CommonestError>,
    pub forms: Option<Forms>,
    /// For a change that was judged, the verdict of its comparison.
    pub verdict: Option<String>,
    /// So many calls have passed since the last failure that it seems to be over.
    pub fixed: bool,
    /// The time of the steps that it cites.
    pub stake_ms: i64,
    /// Their cost, where known. A call costs its share of the model request that read its result.
    pub stake_usd: Option<f64>,
    /// For a finding about one episode.
    pub session_id: Option<String>,
    /// The ids in the store of all the steps that it cites, oldest first.
    #[serde(skip)]
    pub cited: Vec<i64>,
    /// It comes before those that are ranked by their stake.
    #[serde(skip)]
    pub(super) is_urgent: bool,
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
pub struct Evidence {
    pub count: usize,
    pub out_of: usize,
    pub rate: f64,
    /// The latest few of the records that `count` counts.
    pub event_ids: Vec<String>,
}

impl Evidence {
    pub(super) fn of(count: usize, out_of: usize, event_ids: Vec<String>) -> Evidence {
        Evidence { count, out_of, rate: count as f64 / out_of.max(1) as f64, event_ids }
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
            evidence: Evidence::default(),
            commonest_error: None,
            forms: None,
            verdict: None,
            fixed: false,
            stake_ms: 0,
            stake_usd: None,
            session_id: None,
            cited: Vec::new(),
            is_urgent: false,
            identity: subject.to_owned(),
            place: Record::default(),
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

    pub(super) fn weight(&self) -> f64 {
        weight(self.stake_ms, self.stake_usd.unwrap_or(0.0))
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

pub(super) fn weight(millis: i64, dollars: f64) -> f64 {
    millis as f64 / MS_PER_DOLLAR + dollars
}
