//! Finds the marks, which say when something was changed, and the periods on each side of one.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use crate::enrich::classify::privacy::Privacy;
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{EventId, Field, Filter, Record, Source, event_type};
use crate::store::{Kind, Store};
use crate::system::config::Config;

pub const MAX_PERIOD: Nanos = 14 * DAY;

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

/// The marks, newest first.
pub fn all(store: &Store) -> Result<Vec<Mark>> {
    let stored = store.rare_since(Kind::Mark, Nanos::MIN)?;
    Ok(stored.iter().rev().map(|row| Mark::of(&row.record)).collect())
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
    relevant()
        .find(|mark| mark.label == wanted || mark.event_id == wanted)
        .context("there is no such mark; `hooktel events --where event_type=Mark` lists them")
}
