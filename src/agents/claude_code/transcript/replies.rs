//! Reads the rows about model requests. A reply has a row for each content block, all with the
//! request's id. Only its last row is sure to have the final usage.

use super::Reader;
use super::keys::SHORTEST_UNIQUE_ID;
use super::rows::{Counts, Line, Message};
use crate::agents::claude_code::request_event_id;
use crate::agents::kit::history::timing::request_duration;
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::api_error_type;
use crate::model::event::{Evidence, Learned, Request, RequestReport, Usage};
use crate::model::record::{EventId, Field, Outcome, Source};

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
        let has_failed = line.is_api_error_message.is_set();
        if line.request_session_id.stated().is_some() && line.request_session_id != line.session_id
        {
            self.memory.has_uncounted_requests = true;
            return;
        }
        if message.model == NO_MODEL && !has_failed {
            return;
        }
        let key = &self.request_key(line, message.usage.usage());
        let place = self.relayed.as_mut().unwrap_or(&mut self.context.place);
        place.model.update(message.model.get().filter(|_| !has_failed));

        let mut request = self.request(key);
        request.id.update(line.request_id.get());
        if self.relayed.is_none() {
            self.time_request(key, &mut request);
        }
        let is_complete = has_failed || message.stop_reason.get().is_some();
        let mut report = RequestReport::new(request, is_complete);
        if has_failed {
            self.describe_failure(line, &mut report.request);
        } else {
            self.describe_usage(message, &mut report);
            let parts = self.parts_of(key, &message.usage);
            report.has_parts = !parts.is_empty();
            // The parts come first, so that they do not look like the thread's next request.
            self.evidence.extend(parts.into_iter().map(Evidence::from));
        }
        self.evidence.push(Evidence::Request(report));

        for block in message.content.iter() {
            match block.r#type.get().unwrap_or("text") {
                "tool_use" => self.call_block(block),
                "text" if self.context.replaying && !has_failed => {
                    self.evidence.extend(self.classifier.reply(self.place(), block.text()))
                }
                other if PASSIVE_BLOCKS.contains(&other) || other.ends_with("_tool_result") => {}
                other => self.report(format!("reply block {other}")),
            }
        }
        self.note_end_of_work(message, has_failed);
    }

    fn request(&self, key: &str) -> Request {
        let mut request = Request::beside(self.place(), Source::Transcript);
        request.place.model.clone_from(&self.place().model);
        request.event_id = Some(request_event_id(key));
        request.outcome = Some(Outcome::Ok);
        request
    }

    fn time_request(&mut self, id: &str, request: &mut Request) {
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
        request.duration_ms =
            memory.reply_started.and_then(|start| request_duration(self.at - start));
        request.attempts = Some(memory.retries + 1);
    }

    fn describe_failure(&self, line: &Line, request: &mut Request) {
        let (status, text) = (line.api_error_status.int(), line.message.content.text());
        self.classifier.fail_request(request, status, text);
        // The row's own word for the cause says more than the text for the user does.
        let cause = format!("{} {text}", line.error.str());
        request.details.set(Field::ErrorType, api_error_type(status, &cause));
    }

    fn describe_usage(&mut self, message: &Message, report: &mut RequestReport) {
        let counts = &message.usage;
        if counts.input_tokens.is_absent() || counts.output_tokens.is_absent() {
            self.report("row assistant without usage".to_owned());
        }
        for (key, count) in counts.unknown.iter() {
            if key.ends_with("_tokens") && count.float() > Some(0.0) {
                self.report(format!("usage {key}"));
            }
        }
        let usage = counts.usage();
        // Some gateways give every reply one id, so the prompt's size is part of the key.
        let prompt = format!("{} {} {}", usage.input, usage.cache_read, usage.cache_write);
        let has_usage = usage != Usage::default();
        let id = message.id.get().filter(|id| has_usage || id.len() >= SHORTEST_UNIQUE_ID);
        report.reply = id.map(|id| EventId::derived(&[id, &prompt]).head());
        // A fork zeroes the usage of its copies, and some gateways send none.
        if has_usage {
            usage.write_to(&mut report.request);
            report.request.details.set_some(Field::ServiceTier, counts.speed.get());
        }
    }

    /// The requests that the provider made on the way, which the reply's own counts leave out.
    fn parts_of(&mut self, key: &str, counts: &Counts) -> Vec<Request> {
        let mut parts = Vec::new();
        for (number, iteration) in counts.iterations.iter().enumerate() {
            let trigger = match iteration.r#type.get().unwrap_or("message") {
                "message" | "fallback_message" => continue,
                "advisor_message" => "advisor",
                "compaction" => "compaction",
                other => {
                    self.report(format!("usage iteration {other}"));
                    continue;
                }
            };
            let mut part = self.request(&format!("{key} part {number}"));
            part.place.model.update(iteration.model.get());
            part.details.set(Field::Trigger, trigger);
            iteration.usage().write_to(&mut part);
            parts.push(part);
        }
        parts
    }

    fn note_end_of_work(&mut self, message: &Message, has_failed: bool) {
        let stop_reason = message.stop_reason.get();
        let is_answer = matches!(stop_reason, Some("end_turn" | "stop_sequence" | "refusal"));
        if let Some(subagent) = self.place().subagent.clone() {
            if is_answer && !has_failed {
                self.evidence.push(Evidence::SubagentAnswered { subagent, at: self.at });
            }
            return;
        }
        // Old versions give no reason. Text ends their turn, unless a call follows and reopens it.
        let ends_in_text = message.content.last().is_some_and(|block| block.r#type == "text");
        let may_be_answer = stop_reason.is_none() && ends_in_text;
        let outcome = if has_failed { Outcome::Error } else { Outcome::Ok };
        // Old versions have no hook for a turn that fails.
        if has_failed || self.context.replaying && (is_answer || may_be_answer) {
            self.evidence.push(Evidence::turn_ended(self.place(), outcome));
        }
    }

    /// The totals go on across a resume, and start anew where they could not be restored.
    pub(super) fn totals_row(&mut self, line: &Line) {
        let Some(models) = line.model_usage.get() else {
            return self.report("row cost-state without modelUsage".to_owned());
        };
        let total: i64 = models.iter().map(|(_, model)| model.sum()).sum();
        let memory = &mut *self.memory;
        if total < memory.latest_total {
            memory.earlier_totals += memory.latest_total;
        }
        memory.latest_total = total;
        let tokens = memory.earlier_totals + total;
        if !memory.has_uncounted_requests && self.is_on_main_thread() {
            self.evidence.push(Evidence::TokensStated { place: self.place().clone(), tokens });
        }
    }
}
