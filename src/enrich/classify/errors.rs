//! Classifies a failure by its exit code and its text.

use super::privacy::MAX_LINE;
use super::{Classifier, Wording, failure, note_git_output};
use crate::enrich::redact;
use crate::model::event::{CallAccount, Details, Request, TextKind};
use crate::model::record::{ErrorType, Field, Outcome};

const MAX_FINGERPRINTED: usize = 64 << 10;

// These phrases are those of tools and systems in general. An agent's own are in its `Wording`.
const TIMEOUTS: &[&str] = &["timed out", "timeout"];
const INVALID_INPUTS: &[&str] = &["verification failed", "failed to parse"];
const MISSING_PATHS: &[&str] =
    &["file does not exist", "path does not exist", "directory does not exist"];
const MISSING_THINGS: &[&str] = &["does not exist", "no such file", "not found", "enoent"];
const LACKING_RIGHTS: &[&str] = &["permission denied", "eacces", "not permitted"];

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
        _ if mentions(text, TIMEOUTS) => ErrorType::Timeout,
        _ => ErrorType::ApiError,
    }
}

fn error_type(wording: &Wording, text: &str, exit_code: Option<i64>) -> ErrorType {
    // The agent's notice comes before the command's own output, which may say anything.
    let states_exit_code =
        |line: &str| wording.exit_code_line.is_some_and(|it| line.starts_with(it));
    let notice = opening(text).lines().find(|line| !line.is_empty() && !states_exit_code(line));
    let notice = notice.unwrap_or_default();
    match exit_code {
        _ if notice.to_lowercase().starts_with("command timed out") => ErrorType::Timeout,
        Some(_) => ErrorType::ExitCode,
        // An agent may check a path before the call starts, and word that as invalid input.
        None if mentions(notice, MISSING_PATHS) => ErrorType::NotFound,
        None if mentions(text, wording.invalid_inputs) => ErrorType::InvalidInput,
        None if mentions(text, INVALID_INPUTS) => ErrorType::InvalidInput,
        None if mentions(text, TIMEOUTS) => ErrorType::Timeout,
        None if mentions(text, MISSING_THINGS) => ErrorType::NotFound,
        None if mentions(text, LACKING_RIGHTS) => ErrorType::Permission,
        None => ErrorType::ToolError,
    }
}

impl Classifier {
    /// Marks a call as failed, and reads what it can from the error's text.
    pub fn fail_call(
        &self,
        wording: &Wording,
        call: &mut CallAccount,
        text: &str,
        exit_code: Option<i64>,
    ) {
        let kind = error_type(wording, text, exit_code);
        call.close_with(Outcome::Error);
        let details = &mut call.details;
        details.set(Field::ErrorType, kind);
        details.set_some(Field::ExitCode, exit_code);
        note_git_output(details, text);
        let unwrapped = match wording.error_tags {
            Some([start, end]) => text.trim_start_matches(start).trim_end_matches(end),
            None => text,
        };
        let describe = || self.describe_error(&redact::printable(unwrapped), kind);
        details.overlay(&match kind {
            ErrorType::ExitCode => self.described_outputs.recall(unwrapped, describe),
            _ => describe(),
        });
        self.quote(call, TextKind::Error, unwrapped);
    }

    /// Marks a call as denied, with the agent's reason.
    pub fn deny_call(&self, call: &mut CallAccount, reason: &str) {
        call.close_with(Outcome::Denied);
        self.privacy.set_line(&mut call.details, Field::Error, reason);
        self.quote(call, TextKind::Error, reason);
    }

    /// Marks a model request as failed.
    pub fn fail_request(&self, request: &mut Request, status: Option<i64>, text: &str) {
        request.outcome = Some(Outcome::Error);
        request.details.set(Field::ErrorType, api_error_type(status, text));
        request.details.set_some(Field::StatusCode, status);
        self.privacy.set_line(&mut request.details, Field::Error, text);
        self.quote(request, TextKind::Error, text);
    }

    /// Gives `error` and `error_fingerprint`.
    pub(super) fn describe_error(&self, text: &str, kind: ErrorType) -> Details {
        let mut details = Details::default();
        // A tool's own message starts with its cause. A command's output can have it anywhere.
        let is_output = kind == ErrorType::ExitCode;
        let whole = 0..text.floor_char_boundary(MAX_FINGERPRINTED);
        let cause = if is_output { failure::cause_lines(text) } else { vec![whole] };
        if is_output && text.len() > MAX_LINE && !cause.is_empty() {
            self.privacy.set_chosen_lines(&mut details, Field::Error, text, &cause);
        } else {
            self.privacy.set_line(&mut details, Field::Error, text);
        }

        let mut steady: Vec<String> =
            cause.into_iter().map(|line| failure::without_incidentals(&text[line])).collect();
        // Tests that run in parallel fail in any order.
        steady.sort();
        let steady = steady.concat();
        // A bare exit code does not say that two calls failed for the same reason.
        if !steady.trim().is_empty() {
            let fingerprint = blake3::keyed_hash(&self.fingerprint_key, steady.as_bytes());
            details.set(Field::ErrorFingerprint, &fingerprint.to_hex()[..16]);
        }
        details
    }
}
