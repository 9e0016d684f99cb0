//! Retells one session: what happened in order, why it cost what it did, and what it changed.

pub mod anatomy;
pub mod brief;
pub mod changes;
pub mod context;
pub mod explanation;
pub mod retelling;
pub mod steps;
pub mod turns;
pub mod work;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::conversation;
use super::fate::{Code, Fates};
use super::figures::{Figures, Role, Tally};
use super::history::History;
use super::sessions::{self, Session};
use crate::model::record::{Field, Filter, Record, event_type};
use crate::store::{Measures, Order, SessionRow, Store};

/// These would take half of the memory that a long session needs.
const UNTOLD: [Field; 11] = [
    Field::Detail,
    Field::SchemaVersion,
    Field::Source,
    Field::AgentVersion,
    Field::Project,
    Field::Fingerprint,
    Field::ErrorFingerprint,
    Field::BashClis,
    Field::BashSubcommands,
    Field::PermissionMode,
    Field::ResourceAttributes,
];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Replay {
    #[serde(flatten)]
    pub session: Session,
    /// In the order in which they began.
    pub steps: Vec<steps::Step>,
    /// The work inside subagents, which the session's own figures include.
    pub subagents: Vec<Subagents>,
    pub anatomy: anatomy::Anatomy,
    pub context: context::Context,
    pub changes: changes::Changes,
    /// What became of its lines.
    pub code: Code,
}

/// All the subagents of one type.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Subagents {
    pub subagent_type: Option<String>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// `records` are the session's, as [`records_of`] gives them.
pub fn of_records(store: &Store, row: SessionRow, records: &[Record]) -> Result<Replay> {
    let history = History::of_records(records);
    let conversations = conversation::of(&history, store.prices.as_deref());
    let fates = Fates::of(store, std::slice::from_ref(&row))?;
    let (code, mut steps) = (fates.of_session(row.key), steps::of(records));
    for end in steps.iter_mut().filter(|step| step.kind == steps::StepKind::TurnEnded) {
        end.fate = Some(fates.of_turn(Some(row.key), end.turn));
    }
    let mut session = sessions::summary_of(store, row.clone())?;
    session.set_fate(&code);
    Ok(Replay {
        anatomy: anatomy::of(store, &own_records(&row), records, &conversations)?,
        steps,
        subagents: subagents_in(records),
        context: context::of(records, &conversations),
        changes: changes::of(store, &row, records)?,
        session,
        code,
    })
}

fn own_records(session: &SessionRow) -> Filter {
    let of_id = Filter::default().with(Field::SessionId, &session.session_id);
    of_id.with(Field::AgentTool, &session.agent_tool)
}

/// A session's records in order of time, at today's prices and without what no retelling uses.
pub fn records_of(store: &Store, session: &SessionRow) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    store.select(&own_records(session), &[], Order::OldestFirst, |mut found| {
        found.record.retain(|field| !UNTOLD.contains(&field));
        found.record.shrink_to_fit();
        // It names a turn, but comes long after it.
        records.extend(Some(found.record).filter(|it| it.event_type() != event_type::CODE_FATE));
        ControlFlow::Continue(())
    })?;
    Ok(records)
}

fn subagents_in(records: &[Record]) -> Vec<Subagents> {
    let mut by_type: BTreeMap<Option<&str>, Tally> = BTreeMap::new();
    for record in records.iter().filter(|record| record.has(Field::AgentId)) {
        let role = Role::of(record);
        if matches!(role, Role::Call { .. } | Role::Request { .. }) {
            let tally = by_type.entry(record.text(Field::InSubagentType)).or_default();
            tally.add(role, &Measures::of(record));
        }
    }
    let describe = |(name, tally): (Option<&str>, Tally)| Subagents {
        subagent_type: name.map(str::to_owned),
        figures: tally.finish(),
    };
    by_type.into_iter().map(describe).collect()
}

/// What a call is best known by: its program, server, skill or subagent, or else its tool.
pub fn name_of_call(call: &Record) -> String {
    if let Some((server, tool)) = call.text(Field::McpServer).zip(call.text(Field::McpTool)) {
        return format!("{server} {tool}");
    }
    let fields = [Field::BashCli, Field::Skill, Field::SubagentType, Field::ToolName];
    fields.iter().find_map(|field| call.text(*field)).unwrap_or_default().to_owned()
}

fn text_of(record: &Record, field: Field) -> Option<String> {
    record.text(field).map(str::to_owned)
}
