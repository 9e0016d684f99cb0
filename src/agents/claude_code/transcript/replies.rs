//! Reads the rows about model requests. A reply has a row for each content block, all with the
//! request's id. Only its last row is sure to have the final usage.

use serde_json::Value;

use super::keys::SHORTEST_UNIQUE_ID;
use super::{Line, Reader};
use crate::agents::claude_code::request_event_id;
use crate::agents::kit::history::timing::request_duration;
use crate::enrich::classify::api_error_type;
use crate::enrich::json::{self, Lenient};
use crate::model::event::Usage;
use crate::model::event::{Evidence, RequestReport, beside};
use crate::model::record::{EventId, Field, Outcome, Record, Source, event_type};

const TOKEN_KEYS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
const TOTAL_KEYS: [&str; 4] =
    ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
/// The model of a reply that Claude Code made up itself.
const NO_MODEL: &str = "<synthetic>";
/// The blocks of a reply that hold nothing to count. So do the results of the provider's own tools.
const PASSIVE_BLOCKS: &[&str] = &[
    "text",
    "thinking",
    "redacted_thinking",
    "server_tool_use",
    "tool_result",
    "compaction",
    "fallback",
    "image",
];

fn usage_of(counts: &Value) -> Usage {
    let [input, output, cache_read, cache_write] = TOKEN_KEYS.map(|key| counts.count(key));
    Usage {
        input,
        output,
        cache_read,
        cache_write,
        cache_write_1h: counts["cache_creation"].count("ephemeral_1h_input_tokens"),
        web_searches: counts["server_tool_use"].count("web_search_requests"),
    }
}

impl Reader<'_> {
    pub(super) fn request_row(&mut self) {
        let is_retry = self.memory.request_id.is_empty() && self.memory.retries > 0;
        if !is_retry {
            self.memory.request_started = Some(self.at);
        }
    }

    pub(super) fn retry_row(&mut self) {
        // The count belongs to the request in flight, not the one last answered.
        if !self.memory.request_id.is_empty() {
            self.memory.request_id.clear();
            self.memory.retries = 0;
        }
        self.memory.retries += 1;
    }

    pub(super) fn reply_row(&mut self, line: &Line) {
        let message = &line.message;
        let has_failed = line.is_api_error_message == true;
        if line.request_session_id.is_string() && line.request_session_id != line.session_id {
            self.memory.has_copies = true;
            return;
        }
        if message.text("model") == Some(NO_MODEL) && !has_failed {
            return;
        }
        let id = &self.request_key(line, usage_of(&message["usage"]));
        let place = self.relayed.as_mut().unwrap_or(&mut self.context.place);
        place.set_some(Field::Model, message.text("model").filter(|_| !has_failed));

        let mut request = self.request(id);
        request.set_some(Field::RequestId, line.request_id.as_str());
        if self.relayed.is_none() {
            self.time_request(id, &mut request);
        }
        let is_complete = has_failed || message.text("stop_reason").is_some();
        let mut report = RequestReport::new(request, is_complete);
        let mut parts = Vec::new();
        if has_failed {
            self.describe_failure(line, &mut report.record);
        } else {
            self.describe_usage(message, &mut report);
            parts = self.parts_of(id, &message["usage"]);
            report.has_parts = !parts.is_empty();
        }
        // The parts come first, so that they do not look like the thread's next request.
        self.evidence.extend(
            parts.into_iter().map(|part| Evidence::Request(RequestReport::new(part, true))),
        );
        self.evidence.push(Evidence::Request(report));

        for block in message.items("content") {
            match block.text("type").unwrap_or("text") {
                "tool_use" => self.call_block(block),
                other if PASSIVE_BLOCKS.contains(&other) || other.ends_with("_tool_result") => {}
                other => self.report(format!("reply block {other}")),
            }
        }
        self.note_end_of_work(message, has_failed);
    }

    fn request(&self, id: &str) -> Record {
        let mut request = beside(self.place(), event_type::MODEL_REQUEST, Source::Transcript);
        request.fill_from(self.place(), &[Field::Model]);
        request.set(Field::EventId, request_event_id(id));
        request.set(Field::Outcome, Outcome::Ok);
        request
    }

    fn time_request(&mut self, id: &str, request: &mut Record) {
        let memory = &mut *self.memory;
        if memory.request_id != id {
            if !memory.request_id.is_empty() {
                memory.retries = 0;
            }
            memory.request_id = id.to_owned();
            memory.reply_started = memory.request_started.max(memory.replied_at);
        }
        memory.replied_at = Some(self.at);
        memory.sent_back = false;
        // A call's result can come between two rows of one reply, so the start is kept.
        let duration = memory.reply_started.and_then(|start| request_duration(self.at - start));
        request.set_some(Field::DurationMs, duration);
        request.set(Field::Attempts, memory.retries + 1);
    }

    fn describe_failure(&self, line: &Line, request: &mut Record) {
        let status = line.api_error_status.as_i64();
        let text = json::first_text(&line.message["content"]);
        let cause = format!("{} {text}", line.error.as_str().unwrap_or_default());
        request.set(Field::Outcome, Outcome::Error);
        request.set_some(Field::StatusCode, status);
        request.set(Field::ErrorType, api_error_type(status, &cause));
        self.classifier.privacy.set_line(request, Field::Error, text);
    }

    fn describe_usage(&mut self, message: &Value, report: &mut RequestReport) {
        let counts = &message["usage"];
        if counts["input_tokens"].is_null() || counts["output_tokens"].is_null() {
            self.report("row assistant without usage".to_owned());
        }
        for (key, count) in counts.as_object().into_iter().flatten() {
            let is_unknown = key.ends_with("_tokens") && !TOKEN_KEYS.contains(&key.as_str());
            if is_unknown && count.as_i64() > Some(0) {
                self.report(format!("usage {key}"));
            }
        }
        let usage = usage_of(counts);
        // Some gateways give every reply one id, so the prompt's size is part of the key.
        let prompt = format!("{} {} {}", usage.input, usage.cache_read, usage.cache_write);
        let has_usage = usage != Usage::default();
        let id = message.text("id").filter(|id| has_usage || id.len() >= SHORTEST_UNIQUE_ID);
        report.reply = id.map(|id| EventId::derived(&[id, &prompt]).head());
        // A fork zeroes the usage of its copies, and some gateways send none.
        if has_usage {
            usage.write_to(&mut report.record);
            report.record.set_some(Field::ServiceTier, counts.text("speed"));
        }
    }

    /// The requests that the provider made on the way, which the reply's own counts leave out.
    fn parts_of(&mut self, id: &str, counts: &Value) -> Vec<Record> {
        let mut parts = Vec::new();
        for (number, iteration) in counts.items("iterations").iter().enumerate() {
            let trigger = match iteration.text("type").unwrap_or("message") {
                "message" | "fallback_message" => continue,
                "advisor_message" => "advisor",
                "compaction" => "compaction",
                other => {
                    self.report(format!("usage iteration {other}"));
                    continue;
                }
            };
            let mut part = self.request(&format!("{id} part {number}"));
            part.set_some(Field::Model, iteration.text("model"));
            part.set(Field::Trigger, trigger);
            usage_of(iteration).write_to(&mut part);
            parts.push(part);
        }
        parts
    }

    fn note_end_of_work(&mut self, message: &Value, has_failed: bool) {
        let stop_reason = message.text("stop_reason");
        let is_answer = matches!(stop_reason, Some("end_turn" | "stop_sequence" | "refusal"));
        if let Some(agent_id) = self.place().text(Field::AgentId) {
            if is_answer && !has_failed {
                self.evidence.push(Evidence::SubagentAnswered {
                    agent_id: agent_id.to_owned(),
                    at: self.at,
                });
            }
            return;
        }
        // Old versions give no reason. Text ends their turn, unless a call follows and reopens it.
        let last_block = message.items("content").last().and_then(|block| block.text("type"));
        let may_be_answer = stop_reason.is_none() && last_block == Some("text");
        let outcome = if has_failed { Outcome::Error } else { Outcome::Ok };
        // Old versions have no hook for a turn that fails.
        if has_failed || self.context.replaying && (is_answer || may_be_answer) {
            self.evidence.push(Evidence::TurnEnded {
                turn_id: self.turn_id(),
                at: self.at,
                outcome,
            });
        }
    }

    /// The totals go on across a resume, and start anew where they could not be restored.
    pub(super) fn totals_row(&mut self, line: &Line) {
        let Some(models) = line.model_usage.as_object() else {
            return self.report("row cost-state without modelUsage".to_owned());
        };
        let counts = models.values().flat_map(|model| TOTAL_KEYS.map(|key| model.int(key)));
        let total: i64 = counts.flatten().sum();
        let memory = &mut *self.memory;
        if total < memory.latest_total {
            memory.earlier_totals += memory.latest_total;
        }
        memory.latest_total = total;
        let tokens = memory.earlier_totals + total;
        if !memory.began_midway && !memory.has_copies && self.is_on_main_thread() {
            self.evidence.push(Evidence::TokensStated { place: self.place().clone(), tokens });
        }
    }
}
