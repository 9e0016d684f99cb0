//! Holds a period's calls, requests and turns in a compact form and in order of time, for findings
//! and comparisons.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::Result;

use super::figures::Role;
use crate::record::time::Nanos;
use crate::record::{EventId, Field, Filter, Outcome, Record, event_type};
use crate::session::summary::{cost_with, is_continuation};
use crate::store::{Kind, Order, Store};

/// What is kept of a record's names. Steps that agree on all of them share one copy.
const NAMES: &[Field] = &[
    Field::EventType,
    Field::AgentTool,
    Field::ToolName,
    Field::ToolType,
    Field::McpServer,
    Field::BashCli,
    Field::BashClis,
    Field::SubagentType,
    Field::Skill,
    Field::Outcome,
];

pub struct Step {
    pub names: Rc<Record>,
    pub role: Role,
    pub outcome: Option<Outcome>,
    pub event_id: EventId,
    pub time: Nanos,
    pub session: Rc<str>,
    /// Numbers that tell threads, and turns, apart.
    pub thread: usize,
    pub turn: usize,
    /// A call's or request's duration, or a turn's wall time.
    pub ms: i64,
    /// A request's or turn's cost. For a call, its share of the request that read its result.
    pub usd: Option<f64>,
    pub tokens: i64,
    pub retries: i64,
    pub fingerprint: Option<u64>,
    pub error_fingerprint: Option<u64>,
}

impl Step {
    pub fn is_call(&self) -> bool {
        matches!(self.role, Role::Call { .. })
    }

    pub fn failed(&self) -> bool {
        self.outcome == Some(Outcome::Error)
    }

    pub fn passed(&self) -> bool {
        self.outcome == Some(Outcome::Ok)
    }

    /// It is a call that counts towards a failure rate.
    pub fn is_decided_call(&self) -> bool {
        self.is_call() && (self.failed() || self.passed())
    }

    /// It ran several programs, so its failure may be any one's, and the others may have done their
    /// work.
    pub fn is_compound(&self) -> bool {
        self.name(Field::BashClis).contains(',')
    }

    pub fn is(&self, event_type: &str) -> bool {
        self.names.event_type() == event_type
    }

    pub fn name(&self, field: Field) -> &str {
        self.names.str(field)
    }
}

#[derive(Default)]
pub struct History {
    pub steps: Vec<Step>,
    names: HashMap<String, Rc<Record>>,
    sessions: HashMap<String, Rc<str>>,
    numbers: HashMap<String, usize>,
    /// For each thread, the calls whose results the model has not read yet.
    unread: HashMap<usize, Vec<usize>>,
}

impl History {
    pub fn read(store: &Store, filter: &Filter) -> Result<History> {
        let mut history = History::default();
        store.select(
            filter,
            &[Kind::Call, Kind::Request, Kind::Turn, Kind::Milestone],
            Order::OldestFirst,
            |row| {
                history.add(&row.record);
                ControlFlow::Continue(())
            },
        )?;
        Ok(history)
    }

    pub fn add(&mut self, record: &Record) {
        let session = record.str(Field::SessionId);
        let mut number = |kind: &str, id: &str| {
            let next = self.numbers.len();
            *self.numbers.entry([session, kind, id].join(" ")).or_insert(next)
        };
        let (thread, turn) = (
            number("thread", record.str(Field::AgentId)),
            number("turn", record.root_turn().unwrap_or_default()),
        );
        if is_continuation(record) && record.event_type() == event_type::TURN_SUMMARY {
            return self.extend_turn(turn, record);
        }
        let names =
            self.names.entry(record.body_of(|field| NAMES.contains(&field))).or_insert_with(|| {
                let mut names = Record::default();
                names.fill_from(record, NAMES);
                Rc::new(names)
            });
        let hash = |field| u64::from_str_radix(record.text(field)?, 16).ok();
        let role = Role::of(record);
        let untimed = matches!(role, Role::Call { timed: false, .. });
        let step = Step {
            names: names.clone(),
            role,
            outcome: record.outcome(),
            event_id: record.event_id().unwrap_or(EventId([0; 16])),
            time: record.time,
            session: self
                .sessions
                .entry(session.to_owned())
                .or_insert_with(|| session.into())
                .clone(),
            thread,
            turn,
            ms: record
                .int(Field::DurationMs)
                .or(record.int(Field::TurnWallMs))
                .filter(|_| !untimed)
                .unwrap_or(0),
            usd: record.float(Field::CostUsd).or(record.float(Field::TurnCostUsd)),
            tokens: Field::TOKENS.iter().filter_map(|field| record.int(*field)).sum(),
            retries: record.int(Field::Attempts).map_or(0, |attempts| (attempts - 1).max(0)),
            fingerprint: hash(Field::Fingerprint),
            error_fingerprint: hash(Field::ErrorFingerprint),
        };
        if step.is_call() {
            self.unread.entry(thread).or_default().push(self.steps.len());
        } else if step.is(event_type::MODEL_REQUEST) {
            let read = self.unread.remove(&thread).unwrap_or_default();
            read.iter()
                .for_each(|at| self.steps[*at].usd = step.usd.map(|cost| cost / read.len() as f64));
        }
        self.steps.push(step);
    }

    /// A turn that a Stop hook continued is still one turn.
    fn extend_turn(&mut self, turn: usize, continuation: &Record) {
        let is_its_summary =
            |step: &&mut Step| step.turn == turn && step.is(event_type::TURN_SUMMARY);
        if let Some(summary) = self.steps.iter_mut().rfind(is_its_summary) {
            summary.ms += continuation.int(Field::TurnWallMs).unwrap_or(0);
            summary.usd = cost_with(summary.usd, continuation);
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().filter(|step| step.is_call())
    }
}
