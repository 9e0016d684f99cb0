//! Reads model requests and their tokens.
//!
//! Recent versions write a row for each request's usage. Older ones write only running totals,
//! repeat them, and may do so only after the reply's calls have run. So a request's time is taken
//! from its input to its last output, and not to the row with its tokens.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reader;
use crate::agents::codex::{USAGE_KEYS, id_in_thread, usage, usage_of};
use crate::agents::kit::history::timing::request_duration;
use crate::enrich::json::{ABSURD, Lenient};
use crate::model::event::Usage;
use crate::model::event::{Evidence, RequestReport, beside};
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Outcome, Record, Source, event_type};

/// Counts that are a sum, or a part, of those in `USAGE_KEYS`.
const COVERED_KEYS: [&str; 2] = ["total_tokens", "reasoning_output_tokens"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// The file has a row for each request, so its totals only serve as a check.
    pub(super) has_usage_rows: bool,
    /// The latest running total, in the order of `USAGE_KEYS`.
    total: Option<[i64; 4]>,
    /// The tokens by which the total has grown in the thread's own rows.
    stated: i64,
    reply: Option<Reply>,
    pub(super) web_searches: i64,
}

/// A reply whose tokens have not been written yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Reply {
    asked: Option<Nanos>,
    last_output: Nanos,
    /// A call's result has come since, so the reply was over by then.
    was_answered: bool,
}

fn counts_of(usage: &Value) -> [i64; 4] {
    USAGE_KEYS.map(|key| usage.count(key))
}

/// Input includes the cached tokens.
fn tokens_in([input, output, ..]: [i64; 4]) -> i64 {
    input + output
}

impl Reader<'_> {
    pub(super) fn begin_request(&mut self) {
        self.memory.request_started = Some(self.at);
        self.memory.requests.reply = None;
    }

    pub(super) fn note_model_input(&mut self) {
        self.memory.request_started = Some(self.at);
        if let Some(reply) = &mut self.memory.requests.reply {
            reply.was_answered = true;
        }
    }

    pub(super) fn note_model_output(&mut self) {
        let asked =
            self.memory.requests.reply.map_or(self.memory.request_started, |reply| reply.asked);
        self.memory.requests.reply =
            Some(Reply { asked, last_output: self.at, was_answered: false });
    }

    pub(super) fn usage_record(&mut self, payload: &Value) {
        self.memory.requests.has_usage_rows = true;
        self.context.place.set_some(Field::Model, payload.text("model"));
        if payload["usage"]["input_tokens"].is_null() {
            return self.report("row token_usage_record without usage".to_owned());
        }
        self.report_unknown_counts(&payload["usage"]);
        let key = payload.text("response_id").map_or_else(|| self.at.to_string(), str::to_owned);
        let mut request = self.request(&key, usage(&payload["usage"], USAGE_KEYS));
        request.set_some(Field::ServiceTier, payload.text("service_tier"));
        self.evidence.push(Evidence::Request(RequestReport::new(request, true)));
    }

    fn report_unknown_counts(&mut self, usage: &Value) {
        for (key, count) in usage.as_object().into_iter().flatten() {
            let is_known =
                USAGE_KEYS.contains(&key.as_str()) || COVERED_KEYS.contains(&key.as_str());
            if key.ends_with("_tokens") && !is_known && count.as_i64() > Some(0) {
                self.report(format!("usage {key}"));
            }
        }
    }

    pub(super) fn inherit_totals(&mut self, info: &Value) {
        if info["total_token_usage"].is_object() {
            self.memory.requests.total = Some(counts_of(&info["total_token_usage"]));
        }
    }

    pub(super) fn note_window(&mut self, row: &Value) {
        let window = row.int("model_context_window").filter(|tokens| *tokens > 0);
        self.context.place.set_some(Field::ContextWindow, window);
    }

    pub(super) fn token_count(&mut self, info: &Value) {
        // A row without counts only has the plan's limits.
        if info.is_null() {
            return;
        }
        self.note_window(info);
        let totals = &info["total_token_usage"];
        if totals["input_tokens"].is_null() {
            return self.report("row token_count without totals".to_owned());
        }
        let last = info.get("last_token_usage").filter(|last| last.is_object()).map(counts_of);
        let mut total = counts_of(totals);
        if total.contains(&ABSURD) {
            let [before, added] = [self.memory.requests.total, last].map(Option::unwrap_or_default);
            total = std::array::from_fn(|kind| before[kind] + added[kind] % ABSURD);
            self.report("total with an absurd count".to_owned());
        }
        let previous = self.memory.requests.total.replace(total);
        if previous == Some(total) {
            return;
        }
        self.report_unknown_counts(totals);
        let growth = match previous.filter(|previous| tokens_in(*previous) < tokens_in(total)) {
            Some(previous) => std::array::from_fn(|kind| total[kind] - previous[kind]),
            // The total starts anew in some resumed threads, and a fork's starts at its parent's.
            None => last.unwrap_or(total),
        };

        let used = last.unwrap_or(growth);
        if !self.memory.requests.has_usage_rows && tokens_in(used) > 0 {
            let key = format!("total {}", totals.int("total_tokens").unwrap_or(tokens_in(total)));
            let request = self.request(&key, usage_of(used));
            self.evidence.push(Evidence::Request(RequestReport {
                from_totals: true,
                ..RequestReport::new(request, true)
            }));
        }
        self.memory.requests.stated += tokens_in(growth);
        if !self.memory.began_midway {
            let tokens = self.memory.requests.stated;
            self.evidence.push(Evidence::TokensStated { place: self.place().clone(), tokens });
        }
    }

    fn request(&mut self, key: &str, usage: Usage) -> Record {
        let requests = &mut self.memory.requests;
        let web_searches = std::mem::take(&mut requests.web_searches);
        let (asked, ended) = match requests.reply.take() {
            Some(reply) if reply.was_answered => (reply.asked, reply.last_output),
            Some(reply) => (reply.asked, self.at),
            None => (self.memory.request_started, self.at),
        };
        self.memory.request_started = Some(self.at);

        let mut request = beside(self.place(), event_type::MODEL_REQUEST, Source::Transcript);
        request.time = ended;
        request.fill_from(self.place(), &[Field::Model, Field::ServiceTier, Field::ContextWindow]);
        request.set(Field::EventId, id_in_thread(self.place(), "request", key));
        request.set(Field::Outcome, Outcome::Ok);
        // With no row of its output, a request can seem to end as it begins.
        let duration = asked.and_then(|asked| request_duration(ended - asked));
        request.set_some(Field::DurationMs, duration.filter(|millis| *millis > 0));
        Usage { web_searches, ..usage }.write_to(&mut request);
        request
    }
}
