//! Carries out `forget`: the records go, and so does all else in which something of them is left.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::Result;
use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;

use super::pipeline::Pipeline;
use super::setups;
use crate::model::dropped::Dropped;
use crate::model::record::time::{self, MINUTE, Nanos};
use crate::model::record::{Field, mentions};
use crate::otlp::gateway::{Cumulative, Delivery, Origin, Origins};
use crate::otlp::{self, Batch, Item};
use crate::store::{Counter, Extent, Forgotten, Selection, SessionName, Store, Subject};
use crate::system::config::Signal;
use crate::{agents, health};

/// The fields whose values outlive their records, in the labels of metrics or in notes.
const NAMES: [Field; 8] = [
    Field::Project,
    Field::ToolName,
    Field::McpServer,
    Field::McpTool,
    Field::BashCli,
    Field::Skill,
    Field::SubagentType,
    Field::Model,
];
const QUEUED_ROWS_AT_ONCE: usize = 100;
const QUEUED_BYTES_AT_ONCE: usize = 4 << 20;

/// What tells a queued item of the forgotten sessions that does not name its session.
struct Traces<'a> {
    agent_tools: BTreeSet<&'a str>,
    period: Option<RangeInclusive<Nanos>>,
    /// The names that only the forgotten records had.
    names: &'a BTreeSet<String>,
}

impl Traces<'_> {
    fn are_in(&self, item: Item, signal: Signal) -> bool {
        if signal == Signal::Metrics {
            return otlp::has_any_text(item.attributes, self.names);
        }
        let sender = agents::of_service(otlp::resource_text(item.resource, SERVICE_NAME));
        let is_near = |period: &RangeInclusive<Nanos>| {
            (period.start() - MINUTE..=period.end() + MINUTE).contains(&item.time)
        };
        sender.is_some_and(|(agent, _)| self.agent_tools.contains(agent.tool))
            && self.period.as_ref().is_some_and(is_near)
    }
}

fn names_in(store: &Store) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for field in NAMES {
        names.extend(store.values_of(field)?);
    }
    Ok(names)
}

impl Pipeline {
    pub fn forget(&mut self, subject: &Subject) -> Result<Extent> {
        // The selection must see all that this transaction has done so far.
        self.commit()?;
        self.writer.begin()?;
        self.has_news = true;
        let selection = self.writer.select_to_forget(subject)?;
        let extent = self.writer.extent_of(&selection)?;
        for name in selection.whole_sessions.values() {
            self.sessions.discard(name);
            for thread_id in self.writer.thread_ids_of(&name.session_id)? {
                self.drop_native_of(&thread_id)?;
            }
        }
        if let Subject::Before(time) = subject {
            self.drop_native_before(*time)?;
        }
        let names_before = names_in(&self.writer)?;
        self.writer.forget(subject, &selection, time::now())?;
        self.forgotten = self.writer.forgotten()?;
        for name in selection.sessions_in_part.values() {
            if self.sessions.is_open(name) {
                self.trim_state(name)?;
            }
        }

        let names = &names_before - &names_in(&self.writer)?;
        self.totals.forget(&names, &self.writer)?;
        let mut cumulative = Cumulative::load(&self.writer)?;
        cumulative.forget(&names, &self.writer)?;
        self.cumulative = Some(cumulative);
        setups::forget_projects_without_records(&self.writer)?;
        if let Subject::Project(name) = subject {
            // The last check names the settings files that it has read.
            let keep = |text: &[u8]| !mentions(&String::from_utf8_lossy(text), name);
            self.writer.retain_notes(health::LAST_RECEIPTS, keep)?;
        }
        self.clean_queues(&selection, &names)?;
        Ok(extent)
    }

    /// A running session's state has the text of its open turns and calls, whenever they began.
    fn trim_state(&mut self, name: &SessionName) -> Result<()> {
        self.with_session(name, |live, classifier| {
            live.follow_all(classifier, time::now(), false)
        })?;
        let live = self.sessions.touch(name, &mut self.writer)?;
        let held_before = live.session.held();
        live.forget(&|place| self.forgotten.covers_place(place));
        let dropped = held_before - live.session.held();
        self.writer.count(Counter::PayloadsDropped(Dropped::Forgotten), dropped as i64);
        self.sessions.save_anew(name, &mut self.writer)
    }

    fn clean_queues(&self, selection: &Selection, names: &BTreeSet<String>) -> Result<()> {
        let sessions = selection.whole_sessions.values();
        let agent_tools = sessions.map(|name| name.agent_tool.as_str()).collect();
        let traces = Traces { agent_tools, period: selection.period(), names };
        Signal::ALL.into_iter().try_for_each(|signal| self.clean_queue(signal, &traces))
    }

    fn clean_queue(&self, signal: Signal, traces: &Traces) -> Result<()> {
        let (mut origins, mut after) = (Origins::default(), 0);
        loop {
            let rows = self.writer.native_after(
                signal,
                after,
                QUEUED_ROWS_AT_ONCE,
                QUEUED_BYTES_AT_ONCE,
            )?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.id;
            for row in rows {
                // A row that cannot be read may hold anything, and could never be sent.
                let mut batch = Batch::decode(signal, &row.body).or(Batch::decode(signal, &[]))?;
                origins.learn_from(&mut batch);
                batch.retain_items(|item| {
                    let origin = origins.of(item);
                    let may_be_theirs = origin == Origin::Unknown && traces.are_in(item, signal);
                    !may_be_theirs && !is_forgotten(&self.forgotten, &origin, item)
                });
                let body = batch.encode();
                if body != row.body {
                    self.writer.shrink_native(signal, row.id, batch.items(), &body)?;
                }
            }
        }
    }

    /// An agent sends its telemetry some time after the event, and may retry for longer.
    pub fn drop_forgotten(&self, delivery: &mut Delivery) {
        if self.forgotten.is_empty() {
            return;
        }
        delivery.events.retain(|it| !self.forgotten.covers_moment(Some(&it.thread), it.time));
        let origins = Origins::default();
        delivery.batch.retain_items(|item| {
            !self.forgotten.may_cover(item.time)
                || !is_forgotten(&self.forgotten, &origins.of(item), item)
        });
    }
}

fn is_forgotten(forgotten: &Forgotten, origin: &Origin, item: Item) -> bool {
    match origin {
        Origin::Thread(id) => forgotten.covers_moment(Some(id), item.time),
        Origin::Unknown | Origin::NoAgent => forgotten.covers_moment(None, item.time),
    }
}
