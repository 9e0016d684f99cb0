//! Reads the rows of model requests.
//!
//! Recent versions write the usage of each request here. Some before them write it only to a
//! database, and the others only a sum for each model when they exit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Reader;
use super::counts::Counts;
use super::counts::hash_of;
use super::run::Run;
use super::session_store::Work;
use crate::agents::copilot_cli::AGENT;
use crate::agents::kit::history::timing::request_duration;
use crate::enrich::json::Lenient;
use crate::model::event::{Learned, Request};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Outcome, Source};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// The request that each thread has in flight, by a hash of its subagent's id.
    in_flight: BTreeMap<i64, InFlight>,
    /// What each model has been counted with so far, by a hash of its name.
    pub(super) counted: BTreeMap<i64, Counts>,
    /// These two are about the run that has not exited yet.
    pub(super) has_usage_records: bool,
    pub(super) output_of_replies: i64,
    /// The tokens of compactions, which the sums leave out.
    pub(super) of_compactions: i64,
    pub(super) run: Run,
}

#[derive(Serialize, Deserialize)]
struct InFlight {
    started: Nanos,
    failed_attempts: i64,
}

impl Reader<'_> {
    fn thread(&self) -> i64 {
        hash_of(self.place.subagent.or_empty())
    }

    /// Its id is not tied to a session, because a fork copies rows into its own transcript.
    pub(super) fn new_request(&self, model: Option<&str>) -> Request {
        let mut request = Request::beside(&self.place, Source::Transcript);
        let parts = [AGENT.tool, "request", self.id, model.unwrap_or_default()];
        request.event_id = Some(EventId::derived(&parts));
        request.place.model.update(model.or(self.place.model.as_deref()));
        request
    }

    fn take_in_flight(&mut self) -> Option<InFlight> {
        let thread = self.thread();
        self.memory.requests.in_flight.remove(&thread)
    }

    pub(super) fn start_request(&mut self) {
        let in_flight = InFlight { started: self.place.time, failed_attempts: 0 };
        let thread = self.thread();
        self.memory.requests.in_flight.insert(thread, in_flight);
    }

    /// A failed attempt leaves no row but that of the hook which it runs.
    pub(super) fn note_failed_attempt(&mut self) {
        let thread = self.thread();
        if let Some(request) = self.memory.requests.in_flight.get_mut(&thread) {
            request.failed_attempts += i64::from(self.data.input.error_context == "model_call");
        }
    }

    pub(super) fn usage_record(&mut self) {
        let usage = &self.data.usage;
        let counts = Counts::read(usage);
        let mut request = self.new_request(usage.text("model"));
        counts.write_to(&mut request);
        request.id.update(usage.text("apiCallId"));
        request.duration_ms = usage.int("duration").filter(|millis| *millis >= 0);
        request.details.set_some(Field::TtftMs, usage.int("timeToFirstTokenMs"));
        // Its own duration is that of the last attempt.
        if let Some(sent) = self.take_in_flight().filter(|it| it.failed_attempts > 0) {
            request.attempts = Some(sent.failed_attempts + 1);
            request.duration_ms = request_duration(request.place.time - sent.started);
        }
        self.memory.requests.has_usage_records = true;
        let is_partial =
            usage["aiCreditsStatus"] == "partial" && request.details.has(Field::CostUsd);
        request.details.set_some(Field::CostPartial, is_partial.then_some(true));
        if self.memory.stored.is_new(counts, Work::Conversation) {
            self.memory.requests.count(request.place.model.or_empty(), counts);
            self.evidence.push(request.into());
        }
        // The database says nothing more, and live capture need not open it again and again.
        if !self.context.replaying {
            self.memory.stored.do_without();
        }
    }

    pub(super) fn reply(&mut self) {
        self.take_in_flight();
        self.note_reply();
        if self.context.replaying {
            self.evidence.extend(self.classifier.reply(&self.place, self.data.content.str()));
        }
        if self.place.subagent.is_some() {
            return;
        }
        self.context.place.model.update(self.data.model.get());
        // No hook ends an imported turn.
        let has_more_chunks = self.data.chunk_index.count() + 1 < self.data.chunk_count.count();
        if self.context.replaying && self.data.tool_requests.is_empty() && !has_more_chunks {
            self.end_turn(Outcome::Ok);
        }
    }

    pub(super) fn compaction(&mut self) {
        let usage = &self.data.compaction_tokens_used;
        let counts = Counts::read(usage);
        self.memory.requests.run.note_compaction();
        if counts.total() > 0 && self.memory.stored.is_new(counts, Work::Compaction) {
            let mut request = self.new_request(usage.text("model"));
            counts.write_to(&mut request);
            request.details.set(Field::Trigger, "compaction");
            request.duration_ms = usage.int("duration").filter(|millis| *millis >= 0);
            self.memory.requests.of_compactions += counts.total();
            self.evidence.push(request.into());
        }
    }

    /// An MCP server that does not start is an error of the session too.
    pub(super) fn failure(&mut self) {
        let status = self.data.status_code.int();
        let is_of_model = matches!(self.data.error_type.get(), Some("query" | "model_call"));
        if status.is_none() && !is_of_model {
            return;
        }
        let mut request = self.new_request(None);
        let message = self.data.message.str();
        self.classifier.fail_request(&mut request, status, message);
        if let Some(sent) = self.take_in_flight() {
            request.duration_ms = request_duration(request.place.time - sent.started);
            request.attempts = Some(sent.failed_attempts).filter(|it| *it > 1);
        }
        self.evidence.push(request.into());
        self.end_turn(Outcome::Error);
    }
}
