//! Lays a session's calls and model requests out in time, those that have not ended included.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;
use serde::Serialize;

use super::{name_of_call, text_of};
use crate::insight::figures::Role;
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, event_type};
use crate::store::SessionRow;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Running,
    Waiting,
    /// Its session has stopped, and nothing has said how the call ended.
    Unfinished,
    #[serde(untagged)]
    Ended(Outcome),
}

/// How a bar is drawn. Where bars overlap, the last of these shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    Model,
    Tool,
    /// It was cut short, or its outcome is unknown.
    Other,
    Wait,
    Failed,
}

impl Fill {
    fn of(progress: Progress, is_request: bool) -> Fill {
        match progress {
            Progress::Ended(Outcome::Error) => Fill::Failed,
            Progress::Waiting | Progress::Ended(Outcome::Denied) => Fill::Wait,
            Progress::Running | Progress::Ended(Outcome::Ok) if is_request => Fill::Model,
            Progress::Running | Progress::Ended(Outcome::Ok) => Fill::Tool,
            Progress::Unfinished | Progress::Ended(_) => Fill::Other,
        }
    }
}

/// One call or model request.
#[derive(Clone, Debug, Serialize)]
pub struct Work {
    pub event_id: String,
    #[serde(skip)]
    pub turn_id: String,
    pub is_request: bool,
    /// The program, tool or model.
    pub name: String,
    /// Captured text: a call's command or path, or the last one that a request was told of.
    pub summary: Option<String>,
    /// Captured text: why it failed.
    pub error: Option<String>,
    pub in_subagent: Option<String>,
    pub progress: Progress,
    pub fill: Fill,
    /// When it began, or began to wait for permission, in milliseconds since 1970.
    pub start_ms: i64,
    /// For work that goes on, the present.
    pub end_ms: i64,
    pub wait_ms: Option<i64>,
    /// Absent if it is unknown, or if the call was refused or only launched its work.
    pub duration_ms: Option<i64>,
    pub cost_usd: Option<f64>,
    pub context_tokens: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Order {
    #[default]
    Start,
    Slowest,
    Failed,
    Dearest,
}

impl Work {
    fn of(record: &Record, progress: Progress) -> Work {
        let is_request = record.event_type() == event_type::MODEL_REQUEST;
        let is_timed = !matches!(Role::of(record), Role::Call { timed: false, .. });
        let began = record.time - record.span_of(Field::DurationMs) - record.span_of(Field::WaitMs);
        let subagent_type = record.text(Field::InSubagentType).unwrap_or("subagent");
        Work {
            event_id: record.str(Field::EventId).to_owned(),
            turn_id: record.root_turn().unwrap_or_default().to_owned(),
            is_request,
            name: match is_request {
                true => record.text(Field::Model).unwrap_or("model").to_owned(),
                false => name_of_call(record),
            },
            summary: text_of(record, Field::Summary),
            error: text_of(record, Field::Error).or_else(|| text_of(record, Field::ErrorType)),
            in_subagent: record.has(Field::AgentId).then(|| subagent_type.to_owned()),
            progress,
            fill: Fill::of(progress, is_request),
            start_ms: began / MILLI,
            end_ms: record.time / MILLI,
            wait_ms: record.int(Field::WaitMs),
            duration_ms: record.int(Field::DurationMs).filter(|_| is_timed),
            cost_usd: record.float(Field::CostUsd),
            context_tokens: record.int(Field::ContextTokens),
        }
    }

    fn of_closed_call(closing: &Record, outcome: Outcome, start: Option<&Record>) -> Work {
        let mut work = Work::of(closing, Progress::Ended(outcome));
        if let Some(start) = start.filter(|_| !closing.has(Field::DurationMs)) {
            work.start_ms = work.end_ms.min(start.time / MILLI);
        }
        if work.is_abandoned() {
            work.end_ms = work.start_ms;
        }
        work
    }

    /// `asked` is when the call asked for permission, if it did.
    fn of_open_call(
        start: &Record,
        asked: Option<Nanos>,
        session: &SessionRow,
        now: Nanos,
    ) -> Work {
        let waits_since = session.wait.as_ref().map(|wait| wait.time);
        let is_waiting = waits_since
            .is_some_and(|since| start.time == since || asked.is_some_and(|asked| asked >= since));
        let progress = match session.state.as_str() {
            "waiting" if is_waiting => Progress::Waiting,
            "waiting" | "running" => Progress::Running,
            _ => Progress::Unfinished,
        };
        let mut work = Work::of(start, progress);
        if progress != Progress::Unfinished {
            work.end_ms = work.start_ms.max(now / MILLI);
        }
        work
    }

    /// Such a call was closed when hooktel gave up on it, which can be a day after its turn.
    pub fn is_abandoned(&self) -> bool {
        self.progress == Progress::Ended(Outcome::Abandoned)
    }

    fn has_failed(&self) -> bool {
        self.progress == Progress::Ended(Outcome::Error)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.progress, Progress::Running | Progress::Waiting)
    }
}

/// `records` are the session's, in order of time. The work comes in the order in which it began.
pub fn of(session: &SessionRow, records: &[Record], now: Nanos) -> Vec<Work> {
    // Some providers use one id for several calls, which then end in the order of their starts.
    let mut starts: HashMap<&str, VecDeque<&Record>> = HashMap::default();
    let mut asked: HashMap<&str, Nanos> = HashMap::default();
    for record in records {
        match (record.event_type(), record.text(Field::ToolUseId)) {
            (event_type::PRE_TOOL, Some(id)) => starts.entry(id).or_default().push_back(record),
            (event_type::PERMISSION_REQUEST, Some(id)) => _ = asked.insert(id, record.time),
            _ => {}
        }
    }
    let mut all = Vec::new();
    let mut last_told: HashMap<Option<&str>, &str> = HashMap::default();
    for record in records {
        let thread = record.text(Field::AgentId);
        match Role::of(record) {
            Role::Call { outcome, .. } => {
                let start = starts.get_mut(record.str(Field::ToolUseId));
                all.push(Work::of_closed_call(
                    record,
                    outcome,
                    start.and_then(VecDeque::pop_front),
                ));
                last_told.insert(thread, record.str(Field::Summary));
            }
            Role::Request { .. } => {
                let progress = Progress::Ended(record.outcome().unwrap_or(Outcome::Ok));
                let told = last_told.remove(&thread).filter(|told| !told.is_empty());
                all.push(Work { summary: told.map(str::to_owned), ..Work::of(record, progress) });
            }
            _ if record.event_type() == event_type::PROMPT => {
                last_told.insert(thread, record.str(Field::Summary));
            }
            _ => {}
        }
    }
    for (id, open) in starts {
        let asked = asked.get(id).copied();
        all.extend(open.into_iter().map(|start| Work::of_open_call(start, asked, session, now)));
    }
    all.sort_by(|left, right| {
        (left.start_ms, &left.event_id).cmp(&(right.start_ms, &right.event_id))
    });
    all
}

/// The work that an order applies to, in that order.
pub fn ordered<'a>(work: impl IntoIterator<Item = &'a Work>, order: Order) -> Vec<&'a Work> {
    let mut work: Vec<&Work> = work.into_iter().collect();
    match order {
        Order::Start => {}
        Order::Slowest => {
            work.retain(|it| it.duration_ms.is_some());
            work.sort_by_key(|it| Reverse(it.duration_ms));
        }
        Order::Failed => {
            work.retain(|it| it.has_failed());
            work.reverse();
        }
        Order::Dearest => {
            let cost = |it: &Work| it.cost_usd.unwrap_or(0.0);
            work.retain(|it| cost(it) > 0.0);
            work.sort_by(|left, right| cost(right).total_cmp(&cost(left)));
        }
    }
    work
}
