//! Holds what a rule has noticed among a period's steps, and makes a finding of it.

use anyhow::Result;

use super::{Evidence, Finding, causes};
use crate::insight::dollars;
use crate::insight::history::{Step, group_by_names};
use crate::insight::statistics::Rate;
use crate::model::record::Field;
use crate::store::Store;

const CITED: usize = 5;
const LEAST_PASSES_SINCE: usize = 5;
/// A run of passes shows a fix if the old failure rate would give it less often than this.
const CHANCE: f64 = 0.01;

pub enum Subject {
    /// A program, server, tool, subagent or skill.
    Named(String),
    /// The session that the cited steps are in.
    Session,
}

pub enum Identity {
    /// It is the same finding whenever this text is the same.
    Lasting(String),
    /// It is one stretch of one session, which is the same however long it has grown.
    Episode,
}

pub struct Pattern<'a> {
    pub finding: &'static str,
    pub subject: Subject,
    pub identity: Identity,
    pub message: String,
    pub suggestion: String,
    pub cited: Vec<&'a Step>,
    pub out_of: usize,
    /// If the cited steps are failed calls, all the calls of their sort that passed or failed.
    pub peers: Vec<&'a Step>,
    pub stake_ms: i64,
    pub stake_usd: Option<f64>,
}

impl<'a> Pattern<'a> {
    pub fn new(
        finding: &'static str,
        subject: &str,
        cited: &[&'a Step],
        out_of: usize,
        message: String,
        suggestion: String,
    ) -> Pattern<'a> {
        let cost = cited.iter().filter_map(|step| step.usd).reduce(|sum, cost| sum + cost);
        Pattern {
            finding,
            subject: Subject::Named(subject.to_owned()),
            identity: Identity::Lasting(subject.to_owned()),
            message,
            suggestion,
            cited: cited.to_vec(),
            out_of,
            peers: Vec::new(),
            stake_ms: cited.iter().map(|step| step.ms).sum(),
            stake_usd: cost.map(dollars),
        }
    }

    /// The peers that did the same job in the same project as most of the failures. Passes elsewhere
    /// say nothing about those.
    fn calls_of_failing_job(&self) -> Vec<&'a Step> {
        let job = [Field::Project, Field::ToolName, Field::BashCli, Field::BashSubcommand];
        let jobs =
            group_by_names(self.peers.iter().copied(), |names| Some(job.map(|it| names.name(it))));
        jobs.into_values().max_by_key(|calls| failures(calls).0.len()).unwrap_or_default()
    }

    /// How many calls have passed since the last failure, if that is too many for chance.
    pub fn passes_since_fix(&self) -> Option<usize> {
        let last_failure = self.peers.iter().rfind(|call| call.failed())?;
        let calls = self.calls_of_failing_job();
        let is_earlier =
            |call: &&Step| (call.time, call.id) <= (last_failure.time, last_failure.id);
        let (earlier, passes) = calls.split_at(calls.partition_point(is_earlier));
        let old_rate = failures(earlier).1?.value;
        let chance = (1.0 - old_rate).powf(passes.len() as f64);
        (passes.len() >= LEAST_PASSES_SINCE && chance < CHANCE).then_some(passes.len())
    }

    /// Reads the few records whose text and ids the finding needs.
    pub fn into_finding(self, store: &Store) -> Result<Finding> {
        let record_of =
            |step: &Step| Ok::<_, anyhow::Error>(store.by_id(step.id)?.map(|it| it.record));
        let first = self.cited.first().map(|step| record_of(step)).transpose()?.flatten();
        let first = first.unwrap_or_default();
        let mut event_ids = Vec::new();
        for step in &self.cited[self.cited.len().saturating_sub(CITED)..] {
            event_ids.extend(record_of(step)?.map(|it| it.str(Field::EventId).to_owned()));
        }
        let passes_since_fix = self.passes_since_fix();
        let forms = causes::working_form(store, &self.calls_of_failing_job())?;
        let subject = match &self.subject {
            Subject::Named(name) => name,
            Subject::Session => first.str(Field::SessionId),
        };
        let mut finding = Finding {
            evidence: Evidence::of(self.cited.len(), self.out_of, event_ids),
            cited: self.cited.iter().map(|step| step.id).collect(),
            stake_ms: self.stake_ms,
            stake_usd: self.stake_usd,
            ..Finding::new(self.finding, subject, self.message, self.suggestion)
        };
        match self.identity {
            Identity::Lasting(identity) => finding.identity = identity,
            Identity::Episode => {
                finding.identity = first.str(Field::EventId).to_owned();
                finding.session_id = first.text(Field::SessionId).map(str::to_owned);
                finding.place.fill_from(&first, &[Field::AgentTool]);
            }
        }
        if !self.peers.is_empty() {
            finding.explain(causes::commonest_error(store, &self.cited)?, forms);
        }
        if let Some(passes) = passes_since_fix {
            finding.fixed = true;
            finding.message += &format!(" It looks fixed: the last {passes} calls passed.");
        }
        Ok(finding)
    }
}

/// The failed ones among decided calls, and their rate.
pub fn failures<'a>(calls: &[&'a Step]) -> (Vec<&'a Step>, Option<Rate>) {
    let failed: Vec<&Step> = calls.iter().copied().filter(|call| call.failed()).collect();
    let rate = Rate::of(failed.len(), calls.len());
    (failed, rate)
}
