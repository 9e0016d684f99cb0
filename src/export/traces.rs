//! Records as spans: one trace a turn, named by the GenAI conventions (1.41), which are all in this file.
//!
//! Every id follows from a record's own fields, so a span and the logs that link to it can be sent at different times.

use std::ops::Range;

use opentelemetry_proto::tonic::trace::v1::span::{Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use opentelemetry_semantic_conventions::attribute as conventions;

use super::{logs, scope, tagged};
use crate::agents;
use crate::event::{call_key, id_in_session};
use crate::otlp::{Resource, Traces, attribute};
use crate::record::time::Nanos;
use crate::record::{Field, Outcome, Record, ToolType, event_type};
use crate::session::summary::{is_continuation, periods};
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

pub fn has_span(record: &Record) -> bool {
    record.root_turn().is_some()
        && match record.event_type() {
            event_type::MODEL_REQUEST | event_type::TURN_SUMMARY => true,
            event_type::SUBAGENT_STOP => record.has(Field::DurationMs),
            _ => record.closes_call(),
        }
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

#[expect(deprecated, reason = "the GenAI names have moved to a repository that has no crate")]
fn spans(record: &Record) -> Vec<Span> {
    let Some((trace_id, own_id)) = link_of(record) else { return Vec::new() };
    let (work, wait) = periods(record);
    let dispatcher =
        record.text(Field::ParentToolUseId).map(|call| span_id(record, "call span", call));
    let (operation, subject, parent, start) = match record.event_type() {
        event_type::TURN_SUMMARY => {
            let parent = if is_continuation(record) { turn_span(record) } else { Vec::new() };
            (
                "invoke_agent",
                Field::AgentTool,
                parent,
                record.time - record.span_of(Field::TurnWallMs),
            )
        }
        event_type::SUBAGENT_STOP => (
            "invoke_agent",
            Field::SubagentType,
            dispatcher.unwrap_or_else(|| turn_span(record)),
            work.start,
        ),
        event_type::MODEL_REQUEST => ("chat", Field::Model, thread_span(record), work.start),
        _ => (
            "execute_tool",
            Field::ToolName,
            dispatcher.unwrap_or_else(|| thread_span(record)),
            wait.start,
        ),
    };
    let mut attributes = logs::attributes(record);
    attributes.push(attribute(conventions::GEN_AI_OPERATION_NAME, operation));
    attributes.extend(
        agents::named(record.str(Field::AgentTool))
            .map(|agent| attribute(conventions::GEN_AI_PROVIDER_NAME, agent.provider)),
    );
    let is_mcp = record.tool_type() == Some(ToolType::Mcp) && record.has(Field::McpTool);
    attributes.extend(is_mcp.then(|| attribute(conventions::MCP_METHOD_NAME, "tools/call")));
    let copied = [
        (conventions::GEN_AI_CONVERSATION_ID, Field::SessionId, true),
        (conventions::GEN_AI_AGENT_NAME, subject, operation == "invoke_agent"),
        (conventions::GEN_AI_REQUEST_MODEL, Field::Model, operation != "execute_tool"),
        (conventions::GEN_AI_TOOL_NAME, Field::ToolName, true),
        (conventions::GEN_AI_TOOL_CALL_ID, Field::ToolUseId, true),
        (conventions::GEN_AI_USAGE_OUTPUT_TOKENS, Field::OutputTokens, true),
        (conventions::GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS, Field::CacheReadTokens, true),
        (conventions::GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS, Field::CacheWriteTokens, true),
    ];
    attributes.extend(
        copied
            .into_iter()
            .filter(|(.., applies)| *applies)
            .filter_map(|(key, field, _)| Some(attribute(key, record.get(field)?.clone()))),
    );
    // Unlike our `input_tokens`, the convention's count includes cached tokens.
    let prompt: Option<i64> = [Field::InputTokens, Field::CacheReadTokens, Field::CacheWriteTokens]
        .into_iter()
        .map(|field| record.int(field))
        .sum();
    attributes
        .extend(prompt.map(|tokens| attribute(conventions::GEN_AI_USAGE_INPUT_TOKENS, tokens)));
    let failed = record.outcome() == Some(Outcome::Error);
    attributes.extend(failed.then(|| {
        attribute(conventions::ERROR_TYPE, record.text(Field::ErrorType).unwrap_or("_OTHER"))
    }));
    let span = Span {
        trace_id: trace_id.clone(),
        span_id: own_id.clone(),
        parent_span_id: parent,
        name: format!("{operation} {}", record.str(subject)).trim_end().to_owned(),
        kind: if operation == "chat" { SpanKind::Client } else { SpanKind::Internal } as i32,
        attributes,
        links: record.text(Field::AgentTrace).and_then(agent_link).into_iter().collect(),
        status: failed.then(|| Status { code: StatusCode::Error as i32, ..Status::default() }),
        ..Span::default()
    };
    let waiting = record.has(Field::WaitMs).then(|| {
        let fields = [
            Field::AgentTool,
            Field::SessionId,
            Field::TurnId,
            Field::ToolUseId,
            Field::ToolName,
            Field::WaitMs,
        ];
        Span {
            trace_id,
            span_id: span_id(record, "wait span", record.str(Field::EventId)),
            parent_span_id: own_id,
            name: "permission_wait".to_owned(),
            kind: SpanKind::Internal as i32,
            attributes: fields
                .into_iter()
                .filter_map(|field| Some(attribute(field.name(), record.get(field)?.clone())))
                .collect(),
            ..Span::default()
        }
    });
    [timed(span, start..record.time)]
        .into_iter()
        .chain(waiting.map(|span| timed(span, wait)))
        .collect()
}

/// An agent may name its trace but no span in it. A link may have an all-zero span id if it has an attribute.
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
