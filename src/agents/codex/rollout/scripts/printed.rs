//! Finds the results of commands in what a script has printed.
//!
//! Past a size, Codex joins all that was printed into one text, puts a warning before it and cuts
//! out its middle.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::agents::codex::outcomes::Report;
use crate::agents::codex::rollout::rows::Output;
use crate::agents::kit::shapes::HasText;
use crate::enrich::json::{self, Lenient};

const ERROR_HEADING: &str = "Script error:\n";

#[derive(Default)]
pub struct Printed<'a> {
    /// In the order in which they were printed.
    pub reports: Vec<Report>,
    /// What was thrown, and ended the script.
    pub error: Option<&'a str>,
    /// Some results may be missing from the middle.
    pub is_cut: bool,
}

impl<'a> Printed<'a> {
    /// The first block of an output is its status.
    pub fn read(output: &'a Output, has_failed: bool) -> Printed<'a> {
        let mut texts: Vec<&str> = if output.is_list {
            output.iter().skip(1).map(HasText::text).collect()
        } else {
            Vec::from_iter(output.text().split_once("\nOutput:\n").map(|it| it.1))
        };
        let mut printed = Printed::default();
        if let Some(last) = texts.last_mut().filter(|_| has_failed)
            && let Some((before, error)) = last.split_once(ERROR_HEADING)
        {
            (*last, printed.error) = (before, Some(error));
        }
        for text in texts {
            printed.is_cut |= text.contains(" truncated…");
            match json::row::<Value>(text.as_bytes()) {
                Some(value) => printed.add_value(&value),
                None => printed.add_text(text),
            }
        }
        printed.reports.retain(|report| report.exit_code.is_some() || report.process.is_some());
        printed
    }

    fn add_value(&mut self, value: &Value) {
        match value {
            Value::Object(_)
                if value["output"].is_string()
                    && (value["exit_code"].is_i64() || value["session_id"].is_i64()) =>
            {
                self.reports.push(Report::of_object(value))
            }
            Value::Object(_) if value["exit_code"].is_i64() => {
                self.reports.extend(value.int("exit_code").map(Report::of_exit_code))
            }
            Value::Object(members) => members.values().for_each(|inner| self.add_value(inner)),
            Value::Array(items) => items.iter().for_each(|inner| self.add_value(inner)),
            Value::String(text) => self.add_text(text),
            _ => {}
        }
    }

    /// A result starts in Codex's words, or as JSON that may lack its end.
    fn add_text(&mut self, text: &str) {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"Exit code: -?[0-9]+(?:\n|\\n)Wall time|\{\s*"(?:chunk_id|wall_time_seconds|exit_code|output)":"#,
            )
            .expect("a fixed pattern")
        });
        let starts: Vec<usize> = START.find_iter(text).map(|found| found.start()).collect();
        let ends = starts.iter().skip(1).copied().chain([text.len()]);
        for (start, end) in starts.iter().zip(ends) {
            let result = &text[*start..end];
            self.reports.push(match json::parse::<Value>(result.as_bytes(), true) {
                Ok(parsed) => Report::of_object(&parsed.value),
                Err(_) if result.contains("\nWall time") => Report::read(result),
                Err(_) => Report::read(&result.replace(r"\n", "\n")),
            });
        }
    }
}
