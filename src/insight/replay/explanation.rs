//! Gives the short form of a replay: where the session's time went, and where its trouble lay.

use std::cmp::Reverse;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::context::{self, CacheRewrite, Jump};
use super::{records_of, text_of};
use crate::insight::conversation;
use crate::insight::figures::{Figures, Role};
use crate::insight::history::History;
use crate::insight::report::{self, Grouping, Row};
use crate::insight::sessions;
use crate::model::record::{Field, Filter, Outcome, Record, ToolType, event_type, time};
use crate::model::summary::{cost_with, is_continuation};
use crate::store::Store;

const LISTED: usize = 5;
/// A growth of the context by this many tokens at once is worth a look.
const LARGE_JUMP: i64 = 25_000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Explanation {
    pub session_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    pub state: String,
    pub started: String,
    pub last_event: String,
    /// All its turns come from a transcript, which does not show permission waits.
    pub imported: bool,
    pub turns: usize,
    /// Over the turns that have ended. Parallel work counts once, so the parts add up to `wall_ms`.
    pub time: TimeSplit,
    pub total: Figures,
    pub retries: i64,
    pub trouble: Trouble,
    /// Each growth of the context by at least 25,000 tokens at once, the largest first.
    pub context_jumps: Vec<Jump>,
    pub cache_rewrites: Vec<CacheRewrite>,
    /// This list and the next two hold the top five.
    pub slowest_turns: Vec<Turn>,
    /// Turns in which model requests were retried, most retries first.
    pub retried_turns: Vec<Turn>,
    pub slowest_calls: Vec<Call>,
    /// Calls by family, shell program and MCP server, most time first.
    pub tools: Vec<Row>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct TimeSplit {
    pub wall_ms: i64,
    pub model_ms: i64,
    pub tool_ms: i64,
    pub wait_ms: i64,
    pub other_ms: i64,
}

impl TimeSplit {
    /// Over the turns that have ended among a session's records.
    pub fn of(records: &[Record]) -> TimeSplit {
        let mut split = TimeSplit::default();
        records.iter().filter(|it| is_turn(it)).for_each(|turn| split.add(turn));
        split
    }

    fn add(&mut self, turn: &Record) {
        let of = |field| turn.int(field).unwrap_or(0);
        self.wall_ms += of(Field::TurnWallMs);
        self.model_ms += of(Field::TurnModelMs);
        self.tool_ms += of(Field::TurnToolMs);
        self.wait_ms += of(Field::TurnWaitMs);
        self.other_ms += of(Field::TurnOtherMs);
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Trouble {
    /// `model`, `tools` or `orchestration`, whichever lost the most time; absent if there was no
    /// trouble.
    pub mostly: Option<&'static str>,
    /// Requests that failed or were retried.
    pub model: Loss,
    /// Calls that failed.
    pub tools: Loss,
    /// Calls that were denied, interrupted or abandoned, and subagents that failed.
    pub orchestration: Loss,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Loss {
    pub count: usize,
    pub ms: i64,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Turn {
    pub turn_id: String,
    pub ended: String,
    pub outcome: Option<String>,
    #[serde(flatten)]
    pub time: TimeSplit,
    pub calls: i64,
    pub failures: i64,
    pub retries: i64,
    pub cost_usd: Option<f64>,
    /// Captured text: the start of the prompt.
    pub summary: Option<String>,
}

impl Turn {
    /// A turn has several summaries if a Stop hook sent the agent back.
    fn all_in(records: &[Record]) -> Vec<Turn> {
        let mut turns: Vec<Turn> = Vec::new();
        for summary in records.iter().filter(|it| is_turn(it)) {
            let turn_id = summary.str(Field::TurnId);
            match turns.iter_mut().rfind(|turn| turn.turn_id == turn_id) {
                Some(turn) if is_continuation(summary) => {
                    turn.cost_usd = cost_with(turn.cost_usd, summary);
                    turn.add(summary);
                }
                _ => {
                    let mut turn = Turn {
                        turn_id: turn_id.to_owned(),
                        cost_usd: summary.float(Field::TurnCostUsd),
                        summary: text_of(summary, Field::Summary),
                        ..Turn::default()
                    };
                    turn.add(summary);
                    turns.push(turn);
                }
            }
        }
        turns
    }

    fn add(&mut self, summary: &Record) {
        let count = |field| summary.int(field).unwrap_or(0);
        self.ended = time::to_rfc3339(summary.time);
        self.outcome = text_of(summary, Field::Outcome);
        self.time.add(summary);
        self.calls += count(Field::TurnCalls);
        self.failures += count(Field::TurnFailures);
        self.retries += count(Field::TurnRetries);
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Call {
    pub event_id: String,
    pub turn_id: Option<String>,
    pub tool_name: String,
    pub bash_cli: Option<String>,
    pub outcome: String,
    pub duration_ms: i64,
    /// Captured text: the command or path.
    pub summary: Option<String>,
}

impl Call {
    fn if_timed(record: &Record) -> Option<Call> {
        let Role::Call { outcome, timed: true, .. } = Role::of(record) else { return None };
        Some(Call {
            duration_ms: record.int(Field::DurationMs)?,
            event_id: record.str(Field::EventId).to_owned(),
            turn_id: record.root_turn().map(str::to_owned),
            tool_name: record.str(Field::ToolName).to_owned(),
            bash_cli: text_of(record, Field::BashCli),
            outcome: <&str>::from(outcome).to_owned(),
            summary: text_of(record, Field::Summary),
        })
    }
}

impl Loss {
    fn add(&mut self, record: &Record) {
        self.count += 1;
        self.ms += record.int(Field::WaitMs).unwrap_or(0);
        if record.outcome() != Some(Outcome::Abandoned) {
            self.ms += record.int(Field::DurationMs).unwrap_or(0);
        }
    }
}

impl Trouble {
    fn of(records: &[Record]) -> Trouble {
        let [mut model, mut tools, mut orchestration]: [Loss; 3] = Default::default();
        for record in records {
            let is_subagent = record.tool_type() == Some(ToolType::Agent);
            let has_failed = record.outcome() == Some(Outcome::Error);
            match Role::of(record) {
                Role::Call { outcome: Outcome::Ok | Outcome::Unknown, .. } => {}
                Role::Call { .. } if has_failed && !is_subagent => tools.add(record),
                Role::Call { .. } => orchestration.add(record),
                Role::Request { .. } if has_failed || retries_of(record) > 0 => model.add(record),
                _ => {}
            }
        }
        let losses = [("model", &model), ("tools", &tools), ("orchestration", &orchestration)];
        let real = losses.into_iter().filter(|(_, loss)| loss.count > 0);
        let mostly = real.max_by_key(|(_, loss)| (loss.ms, loss.count)).map(|(name, _)| name);
        Trouble { mostly, model, tools, orchestration }
    }
}

fn is_turn(record: &Record) -> bool {
    record.event_type() == event_type::TURN_SUMMARY
}

fn is_request(record: &Record) -> bool {
    record.event_type() == event_type::MODEL_REQUEST
}

fn retries_of(request: &Record) -> i64 {
    (request.int(Field::Attempts).unwrap_or(1) - 1).max(0)
}

fn top<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> i64) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(|item| Reverse(size(item)));
    items.truncate(LISTED);
    items
}

/// `wanted` is a session's id, the start of one, or `last`.
pub fn explain(store: &Store, wanted: &str) -> Result<Explanation> {
    let row = sessions::find(store, wanted)?;
    let by = [Field::ToolType, Field::BashCli, Field::McpServer].map(Grouping::Field);
    let filter = Filter::default().with(Field::SessionId, &row.session_id);
    let mut tools = report::report(store, &filter, &by, None)?.rows;
    tools.retain(|row| row.figures.calls > 0);
    tools.sort_by_key(|row| Reverse(row.figures.total_ms));

    let records = records_of(store, &row)?;
    let history = History::of_records(&records);
    let mut context = context::of(&records, &conversation::of(&history, store.prices.as_deref()));
    context.jumps.retain(|jump| jump.tokens >= LARGE_JUMP);
    let turns = Turn::all_in(&records);
    let retried = turns.iter().filter(|turn| turn.retries > 0);
    let mut work = records.iter().filter(|it| it.closes_call() || is_request(it) || is_turn(it));
    let session = sessions::summary_of(store, row)?;
    Ok(Explanation {
        session_id: session.session_id,
        agent_tool: session.agent_tool,
        project: session.project,
        state: session.state,
        started: session.first_time,
        last_event: session.last_time,
        imported: !turns.is_empty() && work.all(|record| record.has(Field::Imported)),
        turns: turns.len(),
        time: TimeSplit::of(&records),
        total: session.figures,
        retries: records.iter().filter(|it| is_request(it)).map(retries_of).sum(),
        trouble: Trouble::of(&records),
        context_jumps: context.jumps,
        cache_rewrites: context.cache_rewrites,
        slowest_turns: top(turns.iter().cloned(), |turn| turn.time.wall_ms),
        retried_turns: top(retried.cloned(), |turn| turn.retries),
        slowest_calls: top(records.iter().filter_map(Call::if_timed), |call| call.duration_ms),
        tools,
    })
}
