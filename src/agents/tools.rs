//! Classifies a tool call and its failure, as far as agents do these alike.

use serde_json::Value;

use super::json::{self, Lenient};
use super::privacy::MAX_LINE;
use super::{Decoder, failure};
use crate::record::{ErrorType, Field, Outcome, Record, ToolType};
use crate::{redact, shell};

const MAX_FINGERPRINTED: usize = 64 << 10;

/// The input keys that best say what a call was about, in order.
const SUBJECTS: &[&str] = &[
    "command",
    "file_path",
    "notebook_path",
    "pattern",
    "path",
    "url",
    "uri",
    "query",
    "skill",
    "description",
    "subject",
    "message",
    "prompt",
];

const MISSING_PATHS: &[&str] =
    &["file does not exist", "path does not exist", "directory does not exist"];

/// How providers and plans say that the user must wait.
const RATE_LIMITS: &[&str] = &[
    "rate_limit",
    "rate limit",
    "overloaded",
    "usage limit",
    "usage_limit",
    "limit reached",
    "hit your limit",
];

/// Splits `mcp__SERVER__TOOL`. With the configured name at hand, a server whose name has `__` splits correctly too.
pub fn split_mcp_name<'a>(
    tool_name: &'a str,
    configured: Option<&str>,
) -> Option<(&'a str, &'a str)> {
    let rest = tool_name.strip_prefix("mcp__")?;
    let by_length = configured.and_then(|name| rest.split_at_checked(name.chars().count()));
    let exact = by_length.and_then(|(server, tool)| Some((server, tool.strip_prefix("__")?)));
    exact.or_else(|| rest.split_once("__")).or(Some((rest, "")))
}

/// A command as one line, whether it is given so or as a list of arguments.
pub fn command_line(command: &Value) -> String {
    match command {
        Value::Array(arguments) => shell::join(arguments.iter().filter_map(Value::as_str)),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// The number that follows `marker` in the first lines of a text.
pub fn number_after(text: &str, marker: &str) -> Option<i64> {
    let (_, rest) = opening(text).split_once(marker)?;
    rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse::<i32>().ok().map(i64::from)
}

/// The part of a message in which an agent states a cause. What follows is the tool's own output.
pub fn opening(text: &str) -> &str {
    &text[..text.floor_char_boundary(400)]
}

pub fn mentions(text: &str, phrases: &[&str]) -> bool {
    let start = opening(text).to_lowercase();
    phrases.iter().any(|phrase| start.contains(phrase))
}

pub fn api_error_type(status: Option<i64>, text: &str) -> ErrorType {
    match status {
        Some(429 | 529) => ErrorType::RateLimit,
        _ if mentions(text, RATE_LIMITS) => ErrorType::RateLimit,
        _ if mentions(text, &["timed out", "timeout"]) => ErrorType::Timeout,
        _ => ErrorType::ApiError,
    }
}

impl Decoder {
    /// Sets what follows from a call's name, family and input.
    pub(super) fn describe_call(
        &self,
        record: &mut Record,
        name: &str,
        family: ToolType,
        input: &Value,
    ) {
        record.set(Field::ToolName, name);
        record.set(Field::ToolType, family);
        record.set(Field::InputBytes, json::text_size(input));
        let mut hasher = blake3::Hasher::new_keyed(&self.fingerprint_key);
        hash_input(hasher.update(name.as_bytes()), input);
        record.set(Field::Fingerprint, &hasher.finalize().to_hex()[..16]);
        let subject = SUBJECTS.iter().find_map(|key| input.text(key));
        self.privacy.set_line(record, Field::Summary, subject.unwrap_or_default());
        if family == ToolType::Bash {
            let found = shell::analyse(
                &command_line(&input["command"]),
                &self.vocabulary,
                &self.privacy.redactor,
            );
            record.set(Field::BashCli, found.cli);
            record.set_some(Field::BashSubcommand, found.subcommand);
            record.set_some(Field::BashRunner, found.runner);
            record.set(Field::BashClis, found.clis.join(","));
            record.set_some(Field::Cut, found.cut.then_some(true));
        }
    }

    /// Marks a call as failed, and reads what it can from the error's text.
    pub(super) fn fail_call(&self, record: &mut Record, text: &str, exit_code: Option<i64>) {
        // The agent's notice comes before the command's own output, which may say anything.
        let notice =
            opening(text).lines().find(|line| !line.is_empty() && !line.starts_with("Exit code "));
        let kind = match exit_code {
            _ if notice
                .is_some_and(|line| line.to_lowercase().starts_with("command timed out")) =>
            {
                ErrorType::Timeout
            }
            Some(_) => ErrorType::ExitCode,
            // Some versions check a path before the call starts, and word it as invalid input.
            None if notice.is_some_and(|line| mentions(line, MISSING_PATHS)) => ErrorType::NotFound,
            None if mentions(
                text,
                &[
                    "<tool_use_error>",
                    "inputvalidationerror",
                    "verification failed",
                    "failed to parse",
                    "unsupported call",
                ],
            ) =>
            {
                ErrorType::InvalidInput
            }
            None if mentions(text, &["timed out", "timeout"]) => ErrorType::Timeout,
            None if mentions(text, &["does not exist", "no such file", "not found", "enoent"]) => {
                ErrorType::NotFound
            }
            None if mentions(text, &["permission denied", "eacces", "not permitted"]) => {
                ErrorType::Permission
            }
            None => ErrorType::ToolError,
        };
        record.close_with(Outcome::Error);
        record.set(Field::ErrorType, kind);
        record.set_some(Field::ExitCode, exit_code);
        let text =
            text.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
        self.describe_error(record, &redact::printable(text), kind);
    }

    /// Sets `error` and `error_fingerprint`.
    fn describe_error(&self, record: &mut Record, text: &str, kind: ErrorType) {
        // A tool's own message starts with its cause. A command's output can have it anywhere.
        let is_output = kind == ErrorType::ExitCode;
        let whole = 0..text.floor_char_boundary(MAX_FINGERPRINTED);
        let cause = if is_output { failure::cause_lines(text) } else { vec![whole] };
        if is_output && text.len() > MAX_LINE && !cause.is_empty() {
            self.privacy.set_chosen_lines(record, Field::Error, text, &cause);
        } else {
            self.privacy.set_line(record, Field::Error, text);
        }

        let mut steady: Vec<String> =
            cause.into_iter().map(|line| failure::without_incidentals(&text[line])).collect();
        // Tests that run in parallel fail in any order.
        steady.sort();
        let steady = steady.concat();
        // A bare exit code does not say that two calls failed for the same reason.
        if !steady.trim().is_empty() {
            let fingerprint = blake3::keyed_hash(&self.fingerprint_key, steady.as_bytes());
            record.set(Field::ErrorFingerprint, &fingerprint.to_hex()[..16]);
        }
    }
}

/// Agents reorder keys between events, and reword `description` between repeats of one call.
fn hash_input(hasher: &mut blake3::Hasher, value: &Value) {
    match value {
        Value::Object(object) => {
            let mut members: Vec<_> =
                object.iter().filter(|(key, _)| *key != "description").collect();
            members.sort_by_key(|(key, _)| *key);
            for (key, value) in members {
                hash_input(hasher.update(key.as_bytes()), value);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| hash_input(hasher, item)),
        Value::String(text) => _ = hasher.update(text.as_bytes()),
        other => _ = hasher.update(other.to_string().as_bytes()),
    }
    hasher.update(&[0xff]);
}
