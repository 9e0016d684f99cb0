//! Reads the rows of model requests.
//!
//! Recent versions write the usage of each request. Older ones write only a sum for each model when
//! they exit, which then stands for their requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reader;
use crate::agents::copilot_cli::AGENT;
use crate::event::{Evidence, RequestReport, Usage, beside};
use crate::history::timing::request_duration;
use crate::json::Lenient;
use crate::record::time::Nanos;
use crate::record::{EventId, Field, Outcome, Record, SUM_OF_REQUESTS, Source, event_type};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// The request that each thread has in flight, by a hash of its subagent's id.
    in_flight: BTreeMap<i64, InFlight>,
    /// What each model has been counted with so far, by a hash of its name.
    counted: BTreeMap<i64, Counts>,
    /// These two are about the run that has not exited yet.
    has_usage_records: bool,
    output_of_replies: i64,
    /// The tokens of compactions, which the sums leave out.
    of_compactions: i64,
}

#[derive(Serialize, Deserialize)]
struct InFlight {
    started: Nanos,
    failed_attempts: i64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    /// It includes the cached tokens.
    prompt: i64,
    output: i64,
    cache_read: i64,
    cache_write: i64,
}

impl Counts {
    fn read(usage: &Value) -> Counts {
        let count = |keys: &[&str]| keys.iter().find_map(|key| usage.int(key)).unwrap_or(0);
        Counts {
            prompt: count(&["inputTokens", "input"]),
            output: count(&["outputTokens", "output"]),
            cache_read: count(&["cacheReadTokens", "cachedInput"]),
            cache_write: count(&["cacheWriteTokens"]),
        }
    }

    fn combine(self, other: Counts, operation: fn(i64, i64) -> i64) -> Counts {
        Counts {
            prompt: operation(self.prompt, other.prompt),
            output: operation(self.output, other.output),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
        }
    }

    fn total(self) -> i64 {
        self.prompt + self.output
    }

    fn write_to(self, request: &mut Record) {
        request.set(Field::Outcome, Outcome::Ok);
        let Counts { prompt, output, cache_read, cache_write } = self;
        Usage::of_whole_prompt(prompt, output, cache_read, cache_write).write_to(request);
    }
}

fn hash_of(text: &str) -> i64 {
    EventId::derived(&[text]).head()
}

impl Requests {
    fn count(&mut self, model: &str, counts: Counts) {
        let so_far = self.counted.entry(hash_of(model)).or_default();
        *so_far = so_far.combine(counts, i64::saturating_add);
    }

    /// Some versions' sums run on across a resume, and others' start anew. The output of this run's
    /// replies shows which these do.
    fn do_sums_run_on(&self, sums: &[(&String, Counts)]) -> bool {
        let stated: i64 = sums.iter().map(|(_, counts)| counts.output).sum();
        let earlier: i64 = self.counted.values().map(|counts| counts.output).sum();
        (stated - earlier - self.output_of_replies).abs() < (stated - self.output_of_replies).abs()
    }
}

impl Reader<'_> {
    fn thread(&self) -> i64 {
        hash_of(self.place.str(Field::AgentId))
    }

    /// Its id is not tied to a session, because a fork copies rows into its own transcript.
    fn new_request(&self, model: Option<&str>) -> Record {
        let mut record = beside(&self.place, event_type::MODEL_REQUEST, Source::Transcript);
        let parts = [AGENT.tool, "request", self.id, model.unwrap_or_default()];
        record.set(Field::EventId, EventId::derived(&parts));
        record.set_some(Field::Model, model.or(self.place.text(Field::Model)));
        record
    }

    fn report_request(&mut self, record: Record) {
        self.evidence.push(Evidence::Request(RequestReport::new(record, true)));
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
            request.failed_attempts +=
                i64::from(self.data["input"]["errorContext"] == "model_call");
        }
    }

    pub(super) fn usage_record(&mut self) {
        let usage = &self.data["usage"];
        let counts = Counts::read(usage);
        let mut record = self.new_request(usage.text("model"));
        counts.write_to(&mut record);
        record.set_some(Field::RequestId, usage.text("apiCallId"));
        record.set_some(Field::DurationMs, usage.int("duration").filter(|millis| *millis >= 0));
        record.set_some(Field::TtftMs, usage.int("timeToFirstTokenMs"));
        // Its own duration is that of the last attempt.
        if let Some(request) = self.take_in_flight().filter(|it| it.failed_attempts > 0) {
            record.set(Field::Attempts, request.failed_attempts + 1);
            record.set_some(Field::DurationMs, request_duration(record.time - request.started));
        }
        self.memory.requests.has_usage_records = true;
        self.memory.requests.count(record.str(Field::Model), counts);
        self.report_request(record);
    }

    pub(super) fn reply(&mut self) {
        self.take_in_flight();
        self.memory.requests.output_of_replies += self.data.int("outputTokens").unwrap_or(0);
        if self.place.has(Field::AgentId) {
            return;
        }
        self.context.place.set_some(Field::Model, self.data.text("model"));
        // No hook ends an imported turn.
        if self.context.replaying && self.data.items("toolRequests").is_empty() {
            self.end_turn(Outcome::Ok);
        }
    }

    pub(super) fn compaction(&mut self) {
        let usage = &self.data["compactionTokensUsed"];
        let counts = Counts::read(usage);
        if counts.total() > 0 {
            let mut record = self.new_request(usage.text("model"));
            counts.write_to(&mut record);
            record.set(Field::Trigger, "compaction");
            record.set_some(Field::DurationMs, usage.int("duration").filter(|millis| *millis >= 0));
            self.memory.requests.of_compactions += counts.total();
            self.report_request(record);
        }
    }

    /// An MCP server that does not start is an error of the session too.
    pub(super) fn failure(&mut self) {
        let status = self.data.int("statusCode");
        let is_of_model = matches!(self.data.text("errorType"), Some("query" | "model_call"));
        if status.is_none() && !is_of_model {
            return;
        }
        let mut record = self.new_request(None);
        let message = self.data.text("message").unwrap_or_default();
        self.classifier.fail_request(&mut record, status, message);
        if let Some(request) = self.take_in_flight() {
            record.set_some(Field::DurationMs, request_duration(record.time - request.started));
            record.set_some(Field::Attempts, Some(request.failed_attempts).filter(|it| *it > 1));
        }
        self.report_request(record);
        self.end_turn(Outcome::Error);
    }

    pub(super) fn totals(&mut self) {
        let models = self.data["modelMetrics"].as_object().into_iter().flatten();
        let sums: Vec<_> = models.map(|(model, it)| (model, Counts::read(&it["usage"]))).collect();
        let requests = &self.memory.requests;
        if requests.has_usage_records || self.data.get("accountingSnapshot").is_some() {
            let stated: i64 = sums.iter().map(|(_, counts)| counts.total()).sum();
            let tokens = stated + requests.of_compactions;
            self.evidence.push(Evidence::TokensStated { place: self.place.clone(), tokens });
        } else {
            self.report_sums(&sums);
        }
        self.memory.requests.has_usage_records = false;
        self.memory.requests.output_of_replies = 0;
    }

    fn report_sums(&mut self, sums: &[(&String, Counts)]) {
        let do_run_on = self.memory.requests.do_sums_run_on(sums);
        for (model, stated) in sums {
            let earlier = self.memory.requests.counted.get(&hash_of(model)).filter(|_| do_run_on);
            let counts = stated.combine(earlier.copied().unwrap_or_default(), i64::saturating_sub);
            if counts.total() <= 0 {
                continue;
            }
            let mut record = self.new_request(Some(model));
            record.set(Field::Trigger, SUM_OF_REQUESTS);
            counts.write_to(&mut record);
            // It can span many turns.
            record.remove(Field::TurnId);
            self.memory.requests.count(model, counts);
            self.report_request(record);
        }
    }
}
