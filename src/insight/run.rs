//! Explains one run: where its time went, and where its trouble lay.

use std::cmp::Reverse;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::figures::{Figures, Role, Tally};
use super::replay::context::{self, CacheRewrite, Jump};
use super::replay::records_of;
use super::report::{self, Grouping, Row};
use super::sessions;
use crate::model::record::{Field, Filter, Outcome, Record, ToolType, event_type, time};
use crate::model::summary::{cost_with, is_continuation};
use crate::store::{Measures, Store};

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
        let turns = records.iter().filter(|it| it.event_type() == event_type::TURN_SUMMARY);
        turns.for_each(|turn| split.add(turn));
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

#[derive(Debug, Default, Serialize, JsonSchema)]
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

#[derive(Clone, Debug, Serialize, JsonSchema)]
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
    fn of(summary: &Record) -> Turn {
        let count = |field| summary.int(field).unwrap_or(0);
        let mut time = TimeSplit::default();
        time.add(summary);
        Turn {
            turn_id: summary.str(Field::TurnId).to_owned(),
            ended: time::to_rfc3339(summary.time),
            outcome: summary.text(Field::Outcome).map(str::to_owned),
            time,
            calls: count(Field::TurnCalls),
            failures: count(Field::TurnFailures),
            retries: count(Field::TurnRetries),
            cost_usd: summary.float(Field::TurnCostUsd),
            summary: summary.text(Field::Summary).map(str::to_owned),
        }
    }

    /// Adds what the turn did after a Stop hook sent the agent back.
    fn extend(&mut self, continuation: &Record) {
        let count = |field| continuation.int(field).unwrap_or(0);
        self.ended = time::to_rfc3339(continuation.time);
        self.outcome = continuation.text(Field::Outcome).map(str::to_owned);
        self.time.add(continuation);
        self.calls += count(Field::TurnCalls);
        self.failures += count(Field::TurnFailures);
        self.retries += count(Field::TurnRetries);
        self.cost_usd = cost_with(self.cost_usd, continuation);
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

fn keep_top<T>(list: &mut Vec<T>, item: T, size: impl Fn(&T) -> i64) {
    list.push(item);
    list.sort_by_key(|item| Reverse(size(item)));
    list.truncate(LISTED);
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
    fn name_largest_loss(&mut self) {
        let Trouble { mostly, model, tools, orchestration } = self;
        let losses = [("model", &*model), ("tools", &*tools), ("orchestration", &*orchestration)];
        let real = losses.into_iter().filter(|(_, loss)| loss.count > 0);
        *mostly = real.max_by_key(|(_, loss)| (loss.ms, loss.count)).map(|(name, _)| name);
    }
}

impl Explanation {
    fn add_all(&mut self, records: &[Record]) {
        let mut total = Tally::default();
        let mut turns = Vec::new();
        for record in records {
            let role = Role::of(record);
            match role {
                Role::Call { outcome, timed } => self.add_call(record, outcome, timed),
                Role::Request { .. } => self.add_request(record),
                _ if record.event_type() == event_type::TURN_SUMMARY => {
                    self.add_turn(record, &mut turns)
                }
                _ => continue,
            }
            self.imported &= record.has(Field::Imported);
            total.add(role, &Measures::of(record));
        }
        self.total = total.finish();
        self.turns = turns.len();
        self.imported &= self.turns > 0;
        for turn in turns {
            if turn.retries > 0 {
                keep_top(&mut self.retried_turns, turn.clone(), |turn| turn.retries);
            }
            keep_top(&mut self.slowest_turns, turn, |turn| turn.time.wall_ms);
        }
    }

    fn add_call(&mut self, record: &Record, outcome: Outcome, timed: bool) {
        if let Some(duration_ms) = record.int(Field::DurationMs)
            && timed
        {
            let call = Call {
                event_id: record.str(Field::EventId).to_owned(),
                turn_id: record.root_turn().map(str::to_owned),
                tool_name: record.str(Field::ToolName).to_owned(),
                bash_cli: record.text(Field::BashCli).map(str::to_owned),
                outcome: <&str>::from(outcome).to_owned(),
                duration_ms,
                summary: record.text(Field::Summary).map(str::to_owned),
            };
            keep_top(&mut self.slowest_calls, call, |call| call.duration_ms);
        }
        let is_subagent = record.tool_type() == Some(ToolType::Agent);
        match outcome {
            Outcome::Ok | Outcome::Unknown => {}
            Outcome::Error if !is_subagent => self.trouble.tools.add(record),
            _ => self.trouble.orchestration.add(record),
        }
    }

    fn add_request(&mut self, record: &Record) {
        let retries = (record.int(Field::Attempts).unwrap_or(1) - 1).max(0);
        self.retries += retries;
        if retries > 0 || record.outcome() == Some(Outcome::Error) {
            self.trouble.model.add(record);
        }
    }

    fn add_turn(&mut self, record: &Record, turns: &mut Vec<Turn>) {
        self.time.add(record);
        let earlier_part = turns.iter_mut().rfind(|it| it.turn_id == record.str(Field::TurnId));
        match earlier_part {
            Some(earlier_part) if is_continuation(record) => earlier_part.extend(record),
            _ => turns.push(Turn::of(record)),
        }
    }
}

/// `wanted` is a session's id, the start of one, or `last`.
pub fn explain(store: &Store, wanted: &str) -> Result<Explanation> {
    let session = sessions::find(store, wanted)?;
    let filter = Filter::default().with(Field::SessionId, &session.session_id);
    let by = [Field::ToolType, Field::BashCli, Field::McpServer].map(Grouping::Field);
    let mut tools = report::report(store, &filter, &by, None)?.rows;
    tools.retain(|row| row.figures.calls > 0);
    tools.sort_by_key(|row| Reverse(row.figures.total_ms));
    let records = records_of(store, &session)?;
    let mut context = context::of(&records, store.prices.as_deref());
    context.jumps.retain(|jump| jump.tokens >= LARGE_JUMP);
    let mut explanation = Explanation {
        session_id: session.session_id,
        agent_tool: session.agent_tool,
        project: session.project,
        state: session.state,
        started: time::to_rfc3339(session.first_time),
        last_event: time::to_rfc3339(session.last_time),
        imported: true,
        turns: 0,
        time: TimeSplit::default(),
        total: Figures::default(),
        retries: 0,
        trouble: Trouble::default(),
        context_jumps: context.jumps,
        cache_rewrites: context.cache_rewrites,
        slowest_turns: Vec::new(),
        retried_turns: Vec::new(),
        slowest_calls: Vec::new(),
        tools,
    };
    explanation.add_all(&records);
    explanation.trouble.name_largest_loss();
    Ok(explanation)
}
