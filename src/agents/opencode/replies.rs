//! Reads an assistant's message, which is one model request with its retries.

use serde_json::Value;

use super::calls::time_of;
use crate::classify::Classifier;
use crate::event::{Evidence, RequestReport, Usage, beside, id_in_session};
use crate::history::timing::request_duration;
use crate::json::Lenient;
use crate::record::time::Nanos;
use crate::record::{Field, Outcome, Record, Source, event_type};

pub const ABORTED: &str = "MessageAbortedError";

pub struct Reply<'a> {
    pub id: &'a str,
    pub message: &'a Value,
    /// The message is complete only when its calls are, but the model is done once the last starts.
    pub last_call_at: Option<Nanos>,
    /// Only the plugin sees retries.
    pub attempts: Option<i64>,
}

impl Reply<'_> {
    /// Gives nothing for a message that no model wrote, as for a command that the user typed.
    pub fn request(&self, classifier: &Classifier, place: &Record) -> Option<Evidence> {
        let message = self.message;
        let mut record = beside(place, event_type::MODEL_REQUEST, Source::Transcript);
        record.set(Field::EventId, id_in_session(place, "request", self.id));
        record.set(Field::RequestId, self.id);
        record.set_some(Field::Model, message.text("modelID"));
        record.set_some(Field::Trigger, message.is_true("summary").then_some("compaction"));
        record.set_some(Field::Attempts, self.attempts.filter(|count| *count > 1));
        record.time = self.last_call_at.or(time_of(&message["time"]["completed"]))?;
        let elapsed = time_of(&message["time"]["created"]).map(|created| record.time - created);
        record.set_some(Field::DurationMs, elapsed.and_then(request_duration));

        let usage = usage_in(&message["tokens"]);
        let error = &message["error"];
        if usage != Usage::default() {
            record.set(Field::Outcome, Outcome::Ok);
            usage.write_to(&mut record);
            // It gives 0 for a model that has no price in its own list, or that a plan covers.
            if let Some(cost) = message["cost"].as_f64().filter(|cost| *cost > 0.0 && *cost < 1e6) {
                record.set(Field::CostUsd, (cost * 1e9).round() / 1e9);
                record.set(Field::CostSource, "agent");
            }
        } else if error.text("name")? == ABORTED {
            record.set(Field::Outcome, Outcome::Interrupted);
        } else {
            let text = error["data"].text("message").unwrap_or_default();
            classifier.fail_request(&mut record, error["data"].int("statusCode"), text);
        }
        Some(Evidence::Request(RequestReport::new(record, true)))
    }
}

fn usage_in(tokens: &Value) -> Usage {
    let count = |of: &Value, key| of.int(key).unwrap_or(0);
    let (input, output) = (count(tokens, "input"), count(tokens, "output"));
    let cache = &tokens["cache"];
    let (cache_read, cache_write) = (count(cache, "read"), count(cache, "write"));
    // Old versions count reasoning as output too, which their total shows.
    let has_reasoning = tokens.int("total") == Some(input + output + cache_read + cache_write);
    let reasoning = if has_reasoning { 0 } else { count(tokens, "reasoning") };
    Usage { input, output: output + reasoning, cache_read, cache_write, ..Usage::default() }
}
