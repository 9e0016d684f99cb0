//! Judges the changes that hooktel has marked by itself, once enough work has followed them.

use std::collections::BTreeMap;

use anyhow::Result;

use super::finding::event_id_of;
use super::{Evidence, Finding};
use crate::insight::compare::{self, Comparison, Conclusion, MIN_CALLS};
use crate::insight::history::History;
use crate::insight::marks::{self, MAX_PERIOD, Mark};
use crate::model::record::time::{self, DAY};
use crate::model::record::{Field, Filter, Outcome, Record};
use crate::store::{Kind, Store};

const CHANGE_JUDGED: &str = "change_judged";
/// A change is judged when this many calls have followed it. Looking after every call would sooner
/// or later find a difference by chance.
const LOOKS: [usize; 4] = [MIN_CALLS, 4 * MIN_CALLS, 16 * MIN_CALLS, 64 * MIN_CALLS];

/// The latest judgement of each mark that has not been deleted, by the mark's event id.
fn judgements(store: &Store, filter: &Filter) -> Result<BTreeMap<String, Record>> {
    let findings = store.rare_since(Kind::Finding, filter.range().start)?.into_iter();
    let matching = findings.map(|stored| stored.record).filter(|record| filter.matches(record));
    let of_marks = matching.filter_map(|it| Some((it.text(Field::MarkId)?.to_owned(), it)));
    let deleted = marks::deleted_ids(store)?;
    Ok(of_marks.filter(|(mark_id, _)| !deleted.contains(mark_id)).collect())
}

fn verdict_of(judgement: &Record) -> Option<Conclusion> {
    judgement.str(Field::Verdict).parse().ok()
}

fn suggestion(mark_id: &str) -> String {
    format!("`hooktel compare --mark {mark_id}` has the figures.")
}

/// The judgements that the daemon has raised.
pub fn judged(store: &Store, filter: &Filter) -> Result<Vec<Finding>> {
    let finding = |(mark_id, judgement): (String, Record)| {
        let suggestion = suggestion(&mark_id);
        let whole = judgement.str(Field::Message);
        let message = whole.strip_suffix(&suggestion).unwrap_or(whole).trim_end().to_owned();
        let did_harm = verdict_of(&judgement).is_some_and(Conclusion::is_harm);
        Finding {
            identity: mark_id.clone(),
            evidence: Evidence::of(1, 1, vec![mark_id]),
            verdict: judgement.text(Field::Verdict).map(str::to_owned),
            is_urgent: did_harm || time::now() - judgement.time < DAY,
            ..Finding::new(CHANGE_JUDGED, judgement.str(Field::Subject), message, suggestion)
        }
    };
    Ok(judgements(store, filter)?.into_iter().map(finding).collect())
}

/// The judgements that are due in the projects that have had `recent` work.
pub fn due(store: &Store, recent: &History) -> Result<Vec<Finding>> {
    let oldest = time::now() - MAX_PERIOD - DAY;
    let earlier = judgements(store, &Filter { since: Some(oldest), ..Filter::default() })?;
    let marks = marks::all(store)?;
    let mut found = Vec::new();
    for mark in marks.iter().filter(|mark| mark.automatic && mark.at > oldest) {
        let [_, after] = mark.periods(&marks);
        let has_news = recent.calls().any(|call| {
            after.contains(&call.time) && call.text(Field::Project) == mark.project.as_deref()
        });
        let last_judgement = earlier.get(&mark.event_id);
        let is_open =
            last_judgement.is_none_or(|it| verdict_of(it) == Some(Conclusion::NoClearChange));
        if !has_news || !is_open {
            continue;
        }
        let period =
            Filter { since: Some(after.start), until: Some(after.end), ..Filter::default() };
        let calls = decided_calls(store, &mark.narrow(period))?;
        let Some(look) = LOOKS.into_iter().rfind(|look| *look <= calls) else { continue };
        let identity = format!("{} {look}", mark.event_id);
        if !store.has_record(event_id_of(CHANGE_JUDGED, &identity))? {
            let comparison = compare::around(store, &Filter::default(), mark, &marks)?;
            found.extend(judgement(mark, &comparison, identity));
        }
    }
    Ok(found)
}

fn decided_calls(store: &Store, filter: &Filter) -> Result<usize> {
    let mut calls = 0;
    store.scan(filter, &[Kind::Call], &[], |call| {
        let is_decided = matches!(call.fields.outcome(), Some(Outcome::Ok | Outcome::Error));
        calls += usize::from(is_decided && !call.fields.has(Field::Check));
    })?;
    Ok(calls)
}

fn judgement(mark: &Mark, comparison: &Comparison, identity: String) -> Option<Finding> {
    if comparison.verdict == Conclusion::NotEnoughData {
        return None;
    }
    let mut message = format!(
        "In {}, {}. {} That is by {} calls before and {} after",
        mark.project.as_deref()?,
        mark.label,
        comparison.message,
        comparison.before.compared_calls,
        comparison.after.compared_calls
    );
    if !comparison.changes.is_empty() {
        message += &format!(": {}", comparison.changes.join("; "));
    }
    message += ".";
    if comparison.verdict == Conclusion::NoClearChange {
        message.extend(comparison.open_questions.iter().map(|it| format!(" {}", it.message)));
    }
    let mut finding = Finding {
        identity,
        ..Finding::new(CHANGE_JUDGED, &mark.label, message, suggestion(&mark.event_id))
    };
    finding.place.set(Field::MarkId, mark.event_id.as_str());
    finding.place.set(Field::Verdict, <&str>::from(comparison.verdict));
    finding.place.set_some(Field::Project, mark.project.as_deref());
    finding.place.set_some(Field::AgentTool, mark.agent_tool.as_deref());
    Some(finding)
}
