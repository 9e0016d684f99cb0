//! Turns a session's records into the steps that a person would tell of.

use std::num::NonZeroU32;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Serialize;

use super::context::compactions;
use super::{name_of_call, text_of};
use crate::enrich::classify::prompts::PERSON;
use crate::insight::transcripts::Origin;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{CheckOutcome, Fate, Field, Outcome, Record, event_type};
use crate::store::Links;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    Resumed,
    Prompt,
    /// A skill that the user typed. One that the model chose is a call.
    Skill,
    Call,
    /// A question from an MCP server.
    Question,
    SubagentStarted,
    SubagentEnded,
    FailedRequest,
    Compaction,
    Reply,
    TurnEnded,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Step {
    pub kind: StepKind,
    /// When it began.
    pub time: String,
    #[serde(skip)]
    pub began: Nanos,
    /// A reply that only the agent's history has is no record, and has none.
    pub event_id: Option<String>,
    #[serde(skip)]
    pub origin: Origin,
    /// The program, tool, skill, subagent or model; for a prompt, who sent it.
    pub name: Option<String>,
    /// The type of the subagent that it happened in.
    pub in_subagent: Option<String>,
    /// Captured text: the prompt, command, path or reply.
    pub summary: Option<String>,
    /// Captured text: the whole prompt or reply, as far as it is to be had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A call that has not ended has none.
    pub outcome: Option<String>,
    pub error_type: Option<String>,
    /// Captured text: why it failed or was refused.
    pub error: Option<String>,
    /// The kinds of check that a call ran, joined by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Whether they `passed` or `failed`, or that it is `unknown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_outcome: Option<String>,
    /// How the checks went after the last edit of a turn that edited code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_check: Option<String>,
    /// What became of the lines of a whole turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fate: Option<Fate>,
    #[serde(skip)]
    pub turn: Option<NonZeroU32>,
    /// What is risky about a call or a prompt, joined by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
    /// The person gave a reason for a `refusal`, or spoke after an `interrupt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<String>,
    pub duration_ms: Option<i64>,
    pub wait_ms: Option<i64>,
    /// The cost of a whole turn.
    pub cost_usd: Option<f64>,
}

impl Step {
    fn of(kind: StepKind, record: &Record) -> Step {
        let name = match kind {
            StepKind::Call => Some(name_of_call(record)),
            StepKind::Prompt | StepKind::Compaction => text_of(record, Field::Trigger),
            StepKind::Skill => text_of(record, Field::Skill),
            StepKind::Question => text_of(record, Field::McpServer),
            StepKind::FailedRequest => text_of(record, Field::Model),
            _ => text_of(record, Field::SubagentType),
        };
        let began = match kind {
            StepKind::Call => {
                record.time - record.span_of(Field::DurationMs) - record.span_of(Field::WaitMs)
            }
            _ => record.time,
        };
        let is_inside = record.has(Field::AgentId)
            && !matches!(kind, StepKind::SubagentStarted | StepKind::SubagentEnded);
        let subagent_type = record.text(Field::InSubagentType).unwrap_or("subagent");
        Step {
            kind,
            time: time::to_rfc3339(began),
            began,
            event_id: text_of(record, Field::EventId),
            origin: Origin::of(record),
            name,
            in_subagent: is_inside.then(|| subagent_type.to_owned()),
            // A turn's summary repeats its prompt.
            summary: text_of(record, Field::Summary).filter(|_| kind != StepKind::TurnEnded),
            text: None,
            fate: None,
            turn: Links::of(record).turn,
            outcome: text_of(record, Field::Outcome),
            error_type: text_of(record, Field::ErrorType),
            error: text_of(record, Field::Error),
            check: text_of(record, Field::Check),
            check_outcome: text_of(record, Field::CheckOutcome),
            turn_check: text_of(record, Field::TurnCheck),
            risk: text_of(record, Field::Risk),
            correction: text_of(record, Field::Correction),
            duration_ms: record.int(Field::DurationMs).or(record.int(Field::TurnWallMs)),
            wait_ms: record.int(Field::WaitMs),
            cost_usd: record.float(Field::TurnCostUsd),
        }
    }

    pub fn of_reply(began: Nanos, summary: String, text: String) -> Step {
        let blank = Step::of(StepKind::Reply, &Record { time: began, ..Record::default() });
        Step { summary: Some(summary), text: Some(text), ..blank }
    }

    /// It is a call that succeeded, with no failed check and no risk.
    pub fn is_uneventful(&self) -> bool {
        self.kind == StepKind::Call
            && self.outcome.as_deref() == Some(Outcome::Ok.into())
            && self.check_outcome.as_deref() != Some(CheckOutcome::Failed.into())
            && self.risk.is_none()
    }

    fn move_to(&mut self, began: Nanos) {
        self.began = began;
        self.time = time::to_rfc3339(began);
    }
}

fn kind_of(record: &Record, closed_calls: &HashSet<&str>) -> Option<StepKind> {
    let trigger = record.str(Field::Trigger);
    let is_open = || record.text(Field::ToolUseId).is_some_and(|id| !closed_calls.contains(id));
    Some(match record.event_type() {
        _ if record.closes_call() => StepKind::Call,
        event_type::PRE_TOOL if is_open() => StepKind::Call,
        event_type::SESSION_START if trigger == "resume" => StepKind::Resumed,
        event_type::PROMPT => StepKind::Prompt,
        event_type::SKILL_ACTIVATED if trigger == PERSON => StepKind::Skill,
        event_type::ELICITATION => StepKind::Question,
        event_type::SUBAGENT_START => StepKind::SubagentStarted,
        // A compaction can end as a subagent that has no type.
        event_type::SUBAGENT_STOP if record.has(Field::SubagentType) => StepKind::SubagentEnded,
        event_type::MODEL_REQUEST if record.outcome() == Some(Outcome::Error) => {
            StepKind::FailedRequest
        }
        event_type::STOP if record.has(Field::Summary) => StepKind::Reply,
        event_type::REPLY if !record.has(Field::AgentId) => StepKind::Reply,
        event_type::TURN_SUMMARY => StepKind::TurnEnded,
        _ => return None,
    })
}

/// `records` are one session's, in order of time.
pub fn of(records: &[Record]) -> Vec<Step> {
    let closings = records.iter().filter(|record| record.closes_call());
    let closed_calls = closings.filter_map(|closing| closing.text(Field::ToolUseId)).collect();
    let mut steps = Vec::new();
    let mut prompts = foldhash::HashMap::default();
    for record in records {
        let Some(kind) = kind_of(record, &closed_calls) else { continue };
        let mut step = Step::of(kind, record);
        if kind == StepKind::Prompt {
            prompts.entry(record.root_turn()).or_insert(record.time);
        }
        // A duration is rounded, and by another clock, so it can reach back past the turn's prompt.
        if let Some(prompted) = prompts.get(&record.root_turn()).filter(|it| step.began < **it) {
            step.move_to(*prompted);
        }
        steps.push(step);
    }
    steps.extend(compactions(records).into_iter().map(|sign| Step::of(StepKind::Compaction, sign)));
    steps.sort_by_key(|step| (step.began, step.kind == StepKind::TurnEnded));
    steps
}
