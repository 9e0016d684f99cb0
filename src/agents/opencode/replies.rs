//! Reads an assistant's message, which is one model request with its retries, or several steps.

use serde_json::Value;

use crate::agents::kit::history::timing::{request_duration, time_of_millis};
use crate::enrich::classify::Classifier;
use crate::enrich::json::Lenient;
use crate::model::event::{Evidence, Learned, Place, Request, Usage};
use crate::model::record::time::Nanos;
use crate::model::record::{Field, Outcome, Source};

pub const ABORTED: &str = "MessageAbortedError";

pub struct Reply<'a> {
    pub id: &'a str,
    pub message: &'a Value,
    /// Its `step-finish` parts. The message itself has only the last one's tokens.
    pub steps: Vec<&'a Value>,
    /// The message is complete only when its calls are, but the model is done once the last starts.
    pub last_call_at: Option<Nanos>,
    /// Only the plugin sees retries.
    pub attempts: Option<i64>,
}

impl Reply<'_> {
    /// Gives nothing for a message that no model wrote, as for a command that the user typed.
    pub fn requests(&self, classifier: &Classifier, place: &Place) -> Vec<Evidence> {
        let has_tokens = usage_in(&self.message["tokens"]) != Usage::default();
        let (last, earlier) = match self.steps.split_last() {
            Some((last, earlier)) if !earlier.is_empty() || !has_tokens => (*last, earlier),
            _ => (self.message, &[][..]),
        };
        let mut requests = Vec::new();
        for (number, step) in earlier.iter().enumerate() {
            requests.extend(self.request(
                classifier,
                place,
                &format!("{} step {number}", self.id),
                step,
            ));
        }
        let mut request = self.request(classifier, place, self.id, last);
        if let Some(request) = request.as_mut().filter(|_| earlier.is_empty()) {
            let span = time_of_millis(&self.message["time"]["created"]).zip(self.ended());
            request.duration_ms = span.and_then(|(start, end)| request_duration(end - start));
            request.attempts = self.attempts.filter(|count| *count > 1);
        }
        requests.extend(request);
        requests.into_iter().map(Evidence::from).collect()
    }

    fn ended(&self) -> Option<Nanos> {
        let stated = |key| time_of_millis(&self.message["time"][key]);
        stated("streamed").or(self.last_call_at).or(stated("completed"))
    }

    fn request(
        &self,
        classifier: &Classifier,
        place: &Place,
        key: &str,
        step: &Value,
    ) -> Option<Request> {
        let message = self.message;
        let mut request = Request::beside(place, Source::Transcript);
        request.event_id = Some(place.id_in_session("request", key));
        request.id.update(Some(self.id));
        request.place.model.update(message.text("modelID"));
        request
            .details
            .set_some(Field::Trigger, message.is_true("summary").then_some("compaction"));
        request.place.time = self.ended().unwrap_or(place.time);

        let usage = usage_in(&step["tokens"]);
        let error = &message["error"];
        if usage != Usage::default() {
            request.outcome = Some(Outcome::Ok);
            usage.write_to(&mut request);
            // It gives 0 for a model that has no price in its own list, or that a plan covers.
            if let Some(cost) = step["cost"].as_f64().filter(|cost| *cost > 0.0) {
                request.set_stated_cost(cost);
            }
        } else if error.text("name")? == ABORTED {
            request.outcome = Some(Outcome::Interrupted);
        } else {
            let text = error["data"].text("message").unwrap_or_default();
            classifier.fail_request(&mut request, error["data"].int("statusCode"), text);
        }
        Some(request)
    }
}

pub fn usage_in(tokens: &Value) -> Usage {
    let (input, output) = (tokens.count("input"), tokens.count("output"));
    let (cache_read, cache_write) = (tokens["cache"].count("read"), tokens["cache"].count("write"));
    // Old versions count reasoning as output too, which their total shows.
    let has_reasoning = tokens.int("total") == Some(input + output + cache_read + cache_write);
    let reasoning = if has_reasoning { 0 } else { tokens.count("reasoning") };
    Usage { input, output: output + reasoning, cache_read, cache_write, ..Usage::default() }
}
