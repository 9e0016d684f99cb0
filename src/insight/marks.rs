//! Finds the marks, which say when something was changed, and the periods on each side of one.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use crate::enrich::classify::privacy::Privacy;
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{EventId, Field, Filter, Record, Source, event_type};
use crate::store::{Kind, Store};
use crate::system::config::Config;

pub const MAX_PERIOD: Nanos = 14 * DAY;
const LISTED_IN_ERROR: usize = 10;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Mark {
    pub event_id: String,
    pub label: String,
    pub time: String,
    #[serde(skip)]
    pub at: Nanos,
    /// The one project that it is about, if it is not about all.
    pub project: Option<String>,
    /// The one agent that it is about, if it is not about all.
    pub agent_tool: Option<String>,
    /// hooktel set it, because instructions, skills or MCP servers had changed.
    pub automatic: bool,
    /// All that had changed, for an automatic one.
    pub message: Option<String>,
}

impl Mark {
    fn of(record: &Record) -> Mark {
        let text = |field| record.text(field).map(str::to_owned);
        Mark {
            event_id: record.str(Field::EventId).to_owned(),
            label: record.str(Field::Label).to_owned(),
            time: time::to_rfc3339(record.time),
            at: record.time,
            project: text(Field::Project),
            agent_tool: text(Field::AgentTool),
            automatic: record.has(Field::Setup),
            message: text(Field::Message),
        }
    }

    pub fn bears_on(&self, project: Option<&str>) -> bool {
        self.project.as_deref().zip(project).is_none_or(|(own, other)| own == other)
    }

    fn is_called(&self, name: &str) -> bool {
        self.label == name || self.event_id == name
    }

    /// The record that takes this mark back. The mark's own record stays, as it may have been
    /// exported. This one is never the earlier of the two, so that it is not deleted first.
    pub fn deletion(&self) -> Record {
        let at = time::now().max(self.at);
        let mut record = Record::new(event_type::MARK_DELETED, Source::Derived, at);
        record.set(Field::EventId, EventId::derived(&["mark deleted", &self.event_id]));
        record.set(Field::MarkId, self.event_id.as_str());
        record
    }

    /// Narrows a filter to the work that the change can have affected.
    pub fn narrow(&self, mut filter: Filter) -> Filter {
        for (field, value) in
            [(Field::Project, &self.project), (Field::AgentTool, &self.agent_tool)]
        {
            if let Some(value) = value {
                filter = filter.with(field, value);
            }
        }
        filter
    }

    /// Each period ends at the next mark on the same work. A person's mark often stands beside the
    /// automatic one for the same change, so only a mark of its own kind ends it.
    pub fn periods(&self, all: &[Mark]) -> [Range<Nanos>; 2] {
        let is_like = |other: &&Mark| {
            let agents = other.agent_tool.as_ref().zip(self.agent_tool.as_ref());
            other.automatic == self.automatic
                && other.bears_on(self.project.as_deref())
                && agents.is_none_or(|(other, own)| other == own)
        };
        let times = || all.iter().filter(is_like).map(|other| other.at);
        let start = times().filter(|at| *at < self.at).fold(self.at - MAX_PERIOD, Nanos::max);
        let latest_end = (self.at + MAX_PERIOD).min(time::now().max(self.at));
        let end = times().filter(|at| *at > self.at).fold(latest_end, Nanos::min);
        [start..self.at, self.at..end]
    }
}

/// The record of a mark that a person sets. With no project it is about all.
pub fn new_record(
    label: &str,
    project: Option<&str>,
    at: Nanos,
    config: &Config,
) -> Result<Record> {
    let mut record = Record::new(event_type::MARK, Source::Derived, at);
    record.set(Field::EventId, EventId::fresh(time::now()));
    record.set(Field::Label, label.trim());
    record.set_some(Field::Project, project.map(str::trim));
    Privacy::new(config).clean_names(&mut record);
    ensure!(record.has(Field::Label), "a mark needs a label");
    Ok(record)
}

/// The marks that have not been deleted, newest first.
pub fn all(store: &Store) -> Result<Vec<Mark>> {
    let deleted = deleted_ids(store)?;
    let records = store.rare_since(Kind::Mark, Nanos::MIN)?.into_iter().rev().map(|row| row.record);
    let marks = records.filter(|it| it.event_type() == event_type::MARK).map(|it| Mark::of(&it));
    Ok(marks.filter(|mark| !deleted.contains(&mark.event_id)).collect())
}

pub fn deleted_ids(store: &Store) -> Result<BTreeSet<String>> {
    let stored = store.rare_since(Kind::Mark, Nanos::MIN)?;
    let deletions = stored.iter().filter(|it| it.record.event_type() == event_type::MARK_DELETED);
    Ok(deletions.map(|it| it.record.str(Field::MarkId).to_owned()).collect())
}

/// The latest mark with this label or event id. Without one, a recent mark that a person set comes
/// before the latest of all. `marks` are newest first.
pub fn choose<'a>(marks: &'a [Mark], wanted: Option<&str>, filter: &Filter) -> Result<&'a Mark> {
    let relevant = || marks.iter().filter(|mark| mark.bears_on(filter.pinned(Field::Project)));
    let Some(wanted) = wanted else {
        let recent = relevant().find(|mark| !mark.automatic && mark.at > time::now() - MAX_PERIOD);
        return recent.or_else(|| relevant().next()).context(
            "there is no mark yet; set one with `hooktel mark LABEL`, or give --before and --after",
        );
    };
    relevant().find(|mark| mark.is_called(wanted)).with_context(|| none_among(relevant()))
}

/// The one mark with this label or event id, and of this project if one is given.
pub fn only<'a>(marks: &'a [Mark], wanted: &str, project: Option<&str>) -> Result<&'a Mark> {
    let relevant =
        || marks.iter().filter(|it| project.is_none() || it.project.as_deref() == project);
    match Vec::from_iter(relevant().filter(|mark| mark.is_called(wanted))).as_slice() {
        [] => bail!(none_among(relevant())),
        [mark] => Ok(mark),
        several => bail!("several marks have this label; give the id of one:{}", listed(several)),
    }
}

fn none_among<'a>(marks: impl Iterator<Item = &'a Mark>) -> String {
    match Vec::from_iter(marks).as_slice() {
        [] => "there is no such mark, nor any other".to_owned(),
        marks => format!("there is no such mark; there are these:{}", listed(marks)),
    }
}

fn listed(marks: &[&Mark]) -> String {
    let line = |mark: &&Mark| {
        let project = mark.project.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        format!("\n  {}  {}  {}{project}", mark.event_id, time::to_local(mark.at), mark.label)
    };
    let latest = String::from_iter(marks.iter().take(LISTED_IN_ERROR).map(line));
    match marks.len().saturating_sub(LISTED_IN_ERROR) {
        0 => latest,
        earlier => format!(
            "{latest}\n  and {earlier} earlier, which `hooktel events --where event_type=Mark` lists"
        ),
    }
}
