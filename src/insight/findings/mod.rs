//! Finds patterns worth acting on, each with its evidence and what is at stake.

mod episodes;
mod rates;

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::dollars;
use super::history::{History, Step};
use super::statistics::Rate;
use crate::record::time::{self, DAY};
use crate::record::{EventId, Field, Filter, Record, Source, event_type};
use crate::store::{Kind, Store};

const CITED: usize = 5;
/// The daemon looks back a day, and over no more than this many records.
const MAX_EXAMINED: usize = 50_000;
/// To rank time against money, a minute counts as a dollar.
const MS_PER_DOLLAR: f64 = 60_000.0;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    /// The kind of finding.
    pub finding: &'static str,
    /// The program, server, tool, subagent, skill or session that it is about.
    pub subject: String,
    pub message: String,
    pub suggestion: String,
    pub evidence: Evidence,
    /// The time of the steps that it cites.
    pub stake_ms: i64,
    /// Their cost, where known. A call costs its share of the model request that read its result.
    pub stake_usd: Option<f64>,
    /// For a finding about one episode.
    pub session_id: Option<String>,
    /// With `finding`, what makes it the same finding next time.
    #[serde(skip)]
    identity: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Evidence {
    pub count: usize,
    pub out_of: usize,
    pub rate: f64,
    /// The latest few of the records that `count` counts.
    pub event_ids: Vec<String>,
}

impl Finding {
    fn new(
        finding: &'static str,
        subject: &str,
        cited: &[&Step],
        out_of: usize,
        message: String,
        suggestion: String,
    ) -> Finding {
        let costs: Vec<f64> = cited.iter().filter_map(|step| step.usd).collect();
        let event_ids = cited[cited.len().saturating_sub(CITED)..]
            .iter()
            .map(|step| step.event_id.to_string())
            .collect();
        Finding {
            finding,
            subject: subject.to_owned(),
            message,
            suggestion,
            evidence: Evidence {
                count: cited.len(),
                out_of,
                rate: cited.len() as f64 / out_of.max(1) as f64,
                event_ids,
            },
            stake_ms: cited.iter().map(|step| step.ms).sum(),
            stake_usd: (!costs.is_empty()).then(|| dollars(costs.iter().sum())),
            session_id: None,
            identity: subject.to_owned(),
        }
    }

    fn weight(&self) -> f64 {
        self.stake_ms as f64 / MS_PER_DOLLAR + self.stake_usd.unwrap_or(0.0)
    }

    fn to_record(&self) -> Record {
        let mut record = Record::new(event_type::FINDING, Source::Derived, time::now());
        record.set(Field::EventId, EventId::derived(&["finding", self.finding, &self.identity]));
        record.set(Field::Finding, self.finding);
        record.set(Field::Subject, self.subject.as_str());
        record.set(Field::Message, format!("{} {}", self.message, self.suggestion));
        record.set(Field::StakeMs, self.stake_ms);
        record.set_some(Field::StakeUsd, self.stake_usd);
        record.set_some(Field::SessionId, self.session_id.as_deref());
        record
    }
}

fn group<'a, K: Ord>(
    steps: impl Iterator<Item = &'a Step>,
    key: impl Fn(&'a Step) -> Option<K>,
) -> BTreeMap<K, Vec<&'a Step>> {
    let mut groups: BTreeMap<K, Vec<&Step>> = BTreeMap::new();
    steps
        .filter_map(|step| Some((key(step)?, step)))
        .for_each(|(key, step)| groups.entry(key).or_default().push(step));
    groups
}

/// The failed ones among decided calls, and their rate.
fn failures<'a>(calls: &[&'a Step]) -> (Vec<&'a Step>, Option<Rate>) {
    let failed: Vec<&Step> = calls.iter().copied().filter(|call| call.failed()).collect();
    let rate = Rate::of(failed.len(), calls.len());
    (failed, rate)
}

fn in_history(history: &History) -> Vec<Finding> {
    let rules = [
        rates::concentrated_failures,
        rates::shell_instead_of_tool,
        rates::dominant_server,
        rates::failing_subagents,
        rates::idle_skills,
        episodes::loops,
        episodes::spend_without_progress,
        episodes::retry_storms,
    ];
    let mut found: Vec<Finding> = rules.iter().flat_map(|rule| rule(history)).collect();
    found.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
    found
}

/// The findings, with the most at stake first.
pub fn find(store: &Store, filter: &Filter) -> Result<Vec<Finding>> {
    Ok(in_history(&History::read(store, filter)?))
}

/// The recent findings as records, if any work was captured after the record `examined`. Imported
/// history raises none.
pub fn to_raise(store: &Store, examined: i64) -> Result<Vec<Record>> {
    if store.after(examined, &[Kind::Call, Kind::Request], 1, 1)?.reached == examined {
        return Ok(Vec::new());
    }
    let oldest = store.by_id(store.last_id()? - MAX_EXAMINED as i64)?.map_or(0, |row| row.stamp);
    let filter = Filter { since: Some(oldest.max(time::now() - DAY)), ..Filter::default() }
        .with(Field::Imported, "");
    let history = History::read(store, &filter)?;
    let with_agent = |finding: &Finding| {
        let mut record = finding.to_record();
        let step =
            history.steps.iter().find(|step| Some(&*step.session) == finding.session_id.as_deref());
        record.set_some(Field::AgentTool, step.map(|step| step.name(Field::AgentTool)));
        record
    };
    Ok(in_history(&history).iter().map(with_agent).collect())
}

#[cfg(test)]
mod tests;
