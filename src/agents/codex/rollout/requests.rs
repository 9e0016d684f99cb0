//! Reads model requests and their tokens.
//!
//! Recent versions write a row for each request's usage. Older ones write only running totals,
//! repeat them, and may do so only after the reply's calls have run. So a request's time is taken
//! from its input to its last output, and not to the row with its tokens.

use serde::{Deserialize, Serialize};

use super::Reader;
use super::rows::{Counts, TokenInfo, UsageRecord};
use crate::agents::codex::{id_in_thread, usage_of};
use crate::agents::kit::history::timing::request_duration;
use crate::agents::kit::shapes::Number;
use crate::enrich::json::ABSURD;
use crate::model::event::{Evidence, Learned, Request, RequestReport, Usage};
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Outcome, Source};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// The file has a row for each request, so its totals only serve as a check.
    pub(super) has_usage_rows: bool,
    /// The latest running total, in the order of [`Counts::by_kind`].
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

    pub(super) fn usage_record(&mut self, record: &UsageRecord) {
        self.memory.requests.has_usage_rows = true;
        self.context.place.model.update(record.model.get());
        if record.usage.input_tokens.is_absent() {
            return self.report("row token_usage_record without usage".to_owned());
        }
        self.report_unknown_counts(&record.usage);
        let key = record.response_id.get().map_or_else(|| self.at.to_string(), str::to_owned);
        let mut request = self.request(&key, usage_of(record.usage.by_kind()));
        request.details.set_some(Field::ServiceTier, record.service_tier.get());
        self.evidence.push(request.into());
    }

    fn report_unknown_counts(&mut self, counts: &Counts) {
        for (key, count) in counts.unknown.iter() {
            if key.ends_with("_tokens") && count.float() > Some(0.0) {
                self.report(format!("usage {key}"));
            }
        }
    }

    pub(super) fn inherit_totals(&mut self, info: &TokenInfo) {
        if let Some(totals) = info.total_token_usage.get() {
            self.memory.requests.total = Some(totals.by_kind());
        }
    }

    pub(super) fn note_window(&mut self, tokens: Number) {
        if let Some(tokens) = tokens.int().filter(|tokens| *tokens > 0) {
            self.memory.context_window = Some(tokens);
        }
    }

    pub(super) fn token_count(&mut self, info: &TokenInfo) {
        self.note_window(info.model_context_window);
        let totals = &info.total_token_usage;
        if totals.input_tokens.is_absent() {
            return self.report("row token_count without totals".to_owned());
        }
        let last = info.last_token_usage.get().map(Counts::by_kind);
        let mut total = totals.by_kind();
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
            let key = format!("total {}", totals.total_tokens.int().unwrap_or(tokens_in(total)));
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

    fn request(&mut self, key: &str, usage: Usage) -> Request {
        let requests = &mut self.memory.requests;
        let web_searches = std::mem::take(&mut requests.web_searches);
        let (asked, ended) = match requests.reply.take() {
            Some(reply) if reply.was_answered => (reply.asked, reply.last_output),
            Some(reply) => (reply.asked, self.at),
            None => (self.memory.request_started, self.at),
        };
        self.memory.request_started = Some(self.at);

        let mut request = Request::beside(self.place(), Source::Transcript);
        request.place.time = ended;
        request.place.model.clone_from(&self.place().model);
        request.details.set_some(Field::ServiceTier, self.memory.service_tier.as_deref());
        request.details.set_some(Field::ContextWindow, self.memory.context_window);
        request.event_id = Some(id_in_thread(self.place(), "request", key));
        request.outcome = Some(Outcome::Ok);
        // With no row of its output, a request can seem to end as it begins.
        let duration = asked.and_then(|asked| request_duration(ended - asked));
        request.duration_ms = duration.filter(|millis| *millis > 0);
        Usage { web_searches, ..usage }.write_to(&mut request);
        request
    }
}
