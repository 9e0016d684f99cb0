//! Encodes records as spans, with one trace for each turn. The names come from the GenAI
//! conventions (1.41), and are all in this file.
//!
//! Every id follows from a record's own fields, so a span and the logs that link to it can be sent
//! at different times.

use std::ops::Range;

use opentelemetry_proto::tonic::trace::v1::span::{Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use opentelemetry_semantic_conventions::attribute as conventions;

use super::attributes::attributes;
use super::destination::scope;
use super::tagged;
use crate::agents;
use crate::model::derived_ids::{call_key, id_in_session};
use crate::model::event::Tokens;
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Outcome, Record, ToolType, event_type};
use crate::model::summary::{is_continuation, periods};
use crate::otlp::{KeyValue, Resource, Traces, attribute};
use crate::store::Stored;

fn span_id(record: &Record, kind: &str, key: &str) -> Vec<u8> {
    id_in_session(record, kind, &format!("{} {key}", record.root_turn().unwrap_or_default())).0[..8]
        .to_vec()
}

fn turn_span(record: &Record) -> Vec<u8> {
    span_id(record, "turn span", "")
}

/// The span of the subagent that a record ran inside, else its turn's.
fn thread_span(record: &Record) -> Vec<u8> {
    let typed = record.has(Field::InSubagentType) || record.has(Field::SubagentType);
    record
        .text(Field::AgentId)
        .filter(|_| typed)
        .map_or_else(|| turn_span(record), |agent_id| span_id(record, "subagent span", agent_id))
}

/// The trace and span that a record belongs to, if it is part of a turn.
pub fn link_of(record: &Record) -> Option<(Vec<u8>, Vec<u8>)> {
    let turn = record.root_turn().filter(|_| record.event_type() != event_type::SESSION_END)?;
    let is_about_call =
        matches!(record.event_type(), event_type::PRE_TOOL | event_type::PERMISSION_REQUEST)
            && record.has(Field::ToolUseId);
    let span = match record.event_type() {
        _ if record.closes_call() => span_id(record, "call span", call_key(record)),
        _ if is_about_call => span_id(record, "call span", record.str(Field::ToolUseId)),
        event_type::MODEL_REQUEST => span_id(record, "request span", record.str(Field::EventId)),
        event_type::TURN_SUMMARY if is_continuation(record) => {
            span_id(record, "turn span", record.str(Field::EventId))
        }
        _ => thread_span(record),
    };
    Some((id_in_session(record, "trace", turn).0.to_vec(), span))
}

pub fn encode(rows: &[Stored], machine: &Resource) -> Traces {
    let have_same_tags = |one: &Stored, next: &Stored| {
        one.record.get(Field::ResourceAttributes) == next.record.get(Field::ResourceAttributes)
    };
    let of_run = |rows: &[Stored]| {
        let spans = rows.iter().flat_map(|row| spans(&row.record)).collect();
        ResourceSpans {
            resource: Some(tagged::resource_of(&rows[0].record, machine)),
            scope_spans: vec![ScopeSpans { scope: scope(), spans, ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        }
    };
    Traces { resource_spans: rows.chunk_by(have_same_tags).map(of_run).collect() }
}

fn timed(span: Span, period: Range<Nanos>) -> Span {
    Span {
        start_time_unix_nano: period.start as u64,
        end_time_unix_nano: period.end as u64,
        ..span
    }
}

/// What a span stands for.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Operation {
    InvokeAgent,
    Chat,
    ExecuteTool,
}

/// Where a record's span stands in its trace.
struct Outline {
    operation: Operation,
    /// The field that completes the span's name.
    subject: Field,
    parent: Option<Vec<u8>>,
    start: Nanos,
}

fn outline(record: &Record) -> Outline {
    let (work, wait) = periods(record);
    let dispatcher =
        record.text(Field::ParentToolUseId).map(|call| span_id(record, "call span", call));
    match record.event_type() {
        event_type::TURN_SUMMARY => Outline {
            operation: Operation::InvokeAgent,
            subject: Field::AgentTool,
            parent: is_continuation(record).then(|| turn_span(record)),
            start: record.time - record.span_of(Field::TurnWallMs),
        },
        event_type::SUBAGENT_STOP => Outline {
            operation: Operation::InvokeAgent,
            subject: Field::SubagentType,
            parent: dispatcher.or_else(|| Some(turn_span(record))),
            start: work.start,
        },
        event_type::MODEL_REQUEST => Outline {
            operation: Operation::Chat,
            subject: Field::Model,
            parent: Some(thread_span(record)),
            start: work.start,
        },
        _ => Outline {
            operation: Operation::ExecuteTool,
            subject: Field::ToolName,
            parent: dispatcher.or_else(|| Some(thread_span(record))),
            start: wait.start,
        },
    }
}

/// A record's own span, and one for its wait for permission if it had one.
fn spans(record: &Record) -> Vec<Span> {
    let Some((trace_id, own_id)) = link_of(record) else { return Vec::new() };
    let outline = outline(record);
    let operation: &str = outline.operation.into();
    let kind =
        if outline.operation == Operation::Chat { SpanKind::Client } else { SpanKind::Internal };
    let has_failed = record.outcome() == Some(Outcome::Error);
    let span = Span {
        trace_id,
        span_id: own_id,
        name: format!("{operation} {}", record.str(outline.subject)).trim_end().to_owned(),
        kind: kind as i32,
        attributes: span_attributes(record, &outline),
        parent_span_id: outline.parent.unwrap_or_default(),
        links: record.text(Field::AgentTrace).and_then(agent_link).into_iter().collect(),
        status: has_failed.then(|| Status { code: StatusCode::Error as i32, ..Status::default() }),
        ..Span::default()
    };
    let wait = record.has(Field::WaitMs).then(|| wait_span(record, &span));
    let mut spans = vec![timed(span, outline.start..record.time)];
    spans.extend(wait);
    spans
}

#[expect(deprecated, reason = "the GenAI names have moved to a repository that has no crate")]
fn span_attributes(record: &Record, outline: &Outline) -> Vec<KeyValue> {
    let operation = outline.operation;
    let mut attributes = attributes(record.clone());
    attributes.push(attribute(conventions::GEN_AI_OPERATION_NAME, <&str>::from(operation)));
    if let Some(agent) = agents::named(record.str(Field::AgentTool)) {
        attributes.push(attribute(conventions::GEN_AI_PROVIDER_NAME, agent.provider));
    }
    if record.tool_type() == Some(ToolType::Mcp) && record.has(Field::McpTool) {
        attributes.push(attribute(conventions::MCP_METHOD_NAME, "tools/call"));
    }
    let mut copy = |key: &str, field: Field| {
        attributes.extend(record.get(field).map(|value| attribute(key, value.clone())));
    };
    copy(conventions::GEN_AI_CONVERSATION_ID, Field::SessionId);
    if operation == Operation::InvokeAgent {
        copy(conventions::GEN_AI_AGENT_NAME, outline.subject);
    }
    if operation != Operation::ExecuteTool {
        copy(conventions::GEN_AI_REQUEST_MODEL, Field::Model);
    }
    copy(conventions::GEN_AI_TOOL_NAME, Field::ToolName);
    copy(conventions::GEN_AI_TOOL_CALL_ID, Field::ToolUseId);
    copy(conventions::GEN_AI_USAGE_OUTPUT_TOKENS, Field::OutputTokens);
    copy(conventions::GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS, Field::CacheReadTokens);
    copy(conventions::GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS, Field::CacheWriteTokens);
    // Unlike our `input_tokens`, the convention's count includes cached tokens.
    if let Some(tokens) = Tokens::of_record(record).prompt_size().into_iter().sum::<Option<i64>>() {
        attributes.push(attribute(conventions::GEN_AI_USAGE_INPUT_TOKENS, tokens));
    }
    if record.outcome() == Some(Outcome::Error) {
        let error_type = record.text(Field::ErrorType).unwrap_or("_OTHER");
        attributes.push(attribute(conventions::ERROR_TYPE, error_type));
    }
    attributes
}

fn wait_span(record: &Record, call: &Span) -> Span {
    let fields = [
        Field::AgentTool,
        Field::SessionId,
        Field::TurnId,
        Field::ToolUseId,
        Field::ToolName,
        Field::WaitMs,
    ];
    let copied = |field: Field| Some(attribute(field.name(), record.get(field)?.clone()));
    let span = Span {
        trace_id: call.trace_id.clone(),
        span_id: span_id(record, "wait span", record.str(Field::EventId)),
        parent_span_id: call.span_id.clone(),
        name: "permission_wait".to_owned(),
        kind: SpanKind::Internal as i32,
        attributes: fields.into_iter().filter_map(copied).collect(),
        ..Span::default()
    };
    let (_work, wait) = periods(record);
    timed(span, wait)
}

/// An agent may name its trace but no span in it. A link may have an all-zero span id if it has an
/// attribute.
fn agent_link(ids: &str) -> Option<Link> {
    let (trace, span) = ids.split_once('-').unwrap_or((ids, "0000000000000000"));
    let trace_id = hex::decode(trace).ok().filter(|id| id.len() == 16)?;
    Some(Link {
        trace_id,
        span_id: hex::decode(span).ok()?,
        attributes: vec![attribute("link.type", "agent_trace")],
        ..Link::default()
    })
}
