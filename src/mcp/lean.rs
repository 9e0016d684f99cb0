//! Makes every tool's answer cheap for a model to read. It keeps the answer's shape and names, and
//! leaves out what says nothing or is seldom wanted.

use std::collections::BTreeSet;

use rmcp::model::{CallToolResult, JsonObject};
use serde_json::Value;

use crate::model::record::time;

/// The argument, of every tool, that asks for the answer as it is.
pub const ALL_FIELDS: &str = "all_fields";

/// These matter only if there is something to count.
const ONLY_ABOVE_ZERO: &[&str] = &[
    "unpriced_requests",
    "partly_priced_requests",
    "untimed_calls",
    "untimed_requests",
    "unknown_calls",
    "subagent_ms",
    "stake_ms",
    "cost_ms",
];
/// A count, and what says nothing when it is 0.
const SUMS: [(&str, &str); 2] = [
    ("calls", "total_ms"),
    (
        "requests",
        "requests model_ms input_tokens output_tokens cache_read_tokens cache_write_tokens",
    ),
];
const TIMES: &[&str] = &["time", "first_time", "last_time", "started", "ended", "last_event"];

/// The fields that a tool gives only on request. `list.name` is a field in that list alone.
fn details_of(tool: &str) -> Vec<&'static str> {
    let own = match tool {
        "sessions" => {
            "short_id first_time failure_rate turn_checks subagent_ms input_tokens output_tokens \
             cache_read_tokens cache_write_tokens"
        }
        "session" => "event_id slowest_calls.turn_id reply_tokens ended failure_rate tools.p50_ms",
        "events" => {
            "id event_id schema_version source hook_event agent_version turn_id root_turn_id \
             tool_use_id parent_tool_use_id request_id agent_trace git_branch permission_mode \
             fingerprint error_fingerprint input_bytes cache_write_1h_tokens cost_source \
             bash_subcommands imported resource_attributes"
        }
        "compare" => "tool_mix effect unit more_before more_after",
        _ => "",
    };
    own.split_whitespace().chain(["timed_calls", "passed_calls"]).collect()
}

/// More of them, for a row that has both calls and model requests, such as a day's. Such a row is
/// about spend, unless the question sorts by something else.
fn details_of_spend(tool: &str, sort: Option<&str>) -> Vec<&'static str> {
    let mut details = vec!["p50_ms", "p95_ms"];
    if tool == "report" && sort != Some("time") {
        let times =
            "rows.total_ms rows.model_ms rows.subagent_ms rows.untimed_calls rows.untimed_requests";
        details.extend(times.split(' '));
    }
    if tool == "report" && sort != Some("failures") {
        details.push("rows.failure_rate");
    }
    details
}

pub struct Lean {
    details: Vec<&'static str>,
    details_of_spend: Vec<&'static str>,
    /// The words in the question. A field that it groups or filters by is always given.
    named: BTreeSet<String>,
}

impl Lean {
    pub fn for_question(tool: &str, arguments: &JsonObject) -> Lean {
        let question = serde_json::json!(Vec::from_iter(arguments.values())).to_string();
        let words = question.split(|it: char| !it.is_alphanumeric() && it != '_');
        Lean {
            details: details_of(tool),
            details_of_spend: details_of_spend(tool, arguments.get("sort").and_then(Value::as_str)),
            named: words.map(str::to_owned).collect(),
        }
    }

    pub fn shorten(&self, result: &mut CallToolResult) {
        if let Some(mut answer) = result.structured_content.take() {
            self.trim("", &mut answer);
            result.content = CallToolResult::structured(answer.clone()).content;
            result.structured_content = Some(answer);
        }
    }

    fn trim(&self, name: &str, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.trim(name, item)),
            Value::Object(fields) => {
                let spare = self.spare_among(fields);
                fields.retain(|key, value| {
                    let is_spare =
                        spare.iter().any(|it| it == key || it.split_once('.') == Some((name, key)));
                    !value.is_null() && (!is_spare || self.named.contains(key))
                });
                fields.iter_mut().for_each(|(key, value)| self.trim(key, value));
            }
            Value::Number(number) if number.is_f64() => {
                *value = number.as_f64().map(rounded).unwrap_or_default();
            }
            Value::String(text) if TIMES.contains(&name) && time::from_rfc3339(text).is_some() => {
                if let Some((seconds, _)) = text.strip_suffix('Z').and_then(|it| it.split_once('.'))
                {
                    *text = format!("{seconds}Z");
                }
            }
            _ => {}
        }
    }

    fn spare_among(&self, fields: &JsonObject) -> Vec<&'static str> {
        let count = |name: &str| fields.get(name).and_then(Value::as_i64);
        let empty_sums = SUMS.iter().filter(|(counted, _)| count(counted) == Some(0));
        let mut spare = Vec::from_iter(empty_sums.flat_map(|(_, sums)| sums.split(' ')));
        spare.extend(ONLY_ABOVE_ZERO);
        spare.retain(|name| count(name) == Some(0));
        spare.extend(&self.details);
        if count("calls") > Some(0) && count("requests") > Some(0) {
            spare.extend(&self.details_of_spend);
        }
        spare
    }
}

/// Keeps four digits, and at least the cents of anything under 100,000.
fn rounded(number: f64) -> Value {
    let magnitude = number.abs().log10().floor();
    if magnitude >= 5.0 {
        return (number.round() as i64).into();
    }
    let scale = 10_f64.powi((3.0 - magnitude).clamp(2.0, 12.0) as i32);
    ((number * scale).round() / scale).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lean(tool: &str, arguments: Value, mut answer: Value) -> Value {
        Lean::for_question(tool, arguments.as_object().unwrap()).trim("", &mut answer);
        answer
    }

    #[test]
    fn a_number_keeps_four_digits_and_its_cents() {
        let numbers = json!([1.0 / 3.0, 0.000012345678, 1416.45818695, 390417.0259, -0.25, 0.0, 7]);
        let expected = json!([0.3333, 0.00001235, 1416.46, 390417, -0.25, 0.0, 7]);
        assert_eq!(lean("any", json!({}), numbers), expected);
    }

    #[test]
    fn a_zero_that_answers_the_question_stays() {
        let row = json!({
            "calls": 3, "failures": 0, "p50_ms": 5, "untimed_calls": 1, "unknown_calls": 0,
            "requests": 0, "input_tokens": 0, "cost_usd": null,
        });
        let expected = json!({"calls": 3, "failures": 0, "p50_ms": 5, "untimed_calls": 1});
        assert_eq!(lean("any", json!({}), row), expected);
    }

    #[test]
    fn a_day_has_its_times_when_the_question_is_about_time() {
        let day = json!({"calls": 2, "requests": 1, "total_ms": 9, "untimed_calls": 1});
        let answer = json!({"rows": [day], "total": day});
        let of_spend = json!({"rows": [{"calls": 2, "requests": 1}], "total": day});
        assert_eq!(lean("report", json!({}), answer.clone()), of_spend);
        assert_eq!(lean("report", json!({"sort": "time"}), answer.clone()), answer);
    }

    #[test]
    fn a_detail_that_the_question_names_is_given_and_captured_text_is_not_touched() {
        let moment = "2026-02-16T00:15:02.135Z";
        let event = json!({"time": moment, "summary": moment, "turn_id": "t", "source": "hook"});
        let expected = json!({"time": "2026-02-16T00:15:02Z", "summary": moment, "turn_id": "t"});
        assert_eq!(lean("events", json!({"where": ["turn_id!="]}), event), expected);
    }
}
