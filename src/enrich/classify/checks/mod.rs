//! Says how the tests, linters, type checkers and builds of a command went.

mod reading;
mod rules;
mod signs;
mod verdict;

use super::Classifier;
use crate::enrich::redact;
use crate::enrich::shell::checks::Checks;
use crate::model::event::CallAccount;
use crate::model::record::{Check, CheckOutcome, ErrorType, Field, Outcome};
pub use reading::Printed;
use verdict::End;

/// The exit codes of a command that a time limit or a signal has ended.
const STOPPED: [i64; 5] = [124, 130, 137, 141, 143];

fn end_of(call: &CallAccount) -> End {
    let details = &call.details;
    let has_exited = details.str(Field::ErrorType) == <&str>::from(ErrorType::ExitCode);
    match (call.outcome, details.int(Field::ExitCode)) {
        _ if details.has(Field::Background) => End::Unfinished,
        (_, Some(code)) if STOPPED.contains(&code) => End::Unfinished,
        (Some(Outcome::Ok), None | Some(0)) => End::Succeeded,
        (Some(Outcome::Ok), Some(_)) => End::Failed,
        (Some(Outcome::Error), _) if has_exited => End::Failed,
        (Some(Outcome::Unknown), _) => End::Unstated,
        _ => End::Unfinished,
    }
}

impl Classifier {
    /// Sets the result of a command's checks, on an account that has been given its outcome.
    pub fn judge_checks(&self, call: &mut CallAccount, checks: &Checks, printed: Printed) {
        if checks.is_empty() || call.outcome.is_none() {
            return;
        }
        let judged = verdict::judge(checks, end_of(call), printed);
        let is_hidden = call.outcome != Some(Outcome::Error);
        let details = &mut call.details;
        details.set(Field::CheckOutcome, judged.unwrap_or(CheckOutcome::Unknown));
        match judged {
            Some(_) => details.set(Field::Check, checks.possible_kinds()),
            None => details.remove(&[Field::Check]),
        }
        if judged != Some(CheckOutcome::Failed) {
            return;
        }
        if checks.include(Check::Lint) {
            let rules = rules::named_in(printed.text(), |rule| self.privacy.is_clean_name(rule));
            details.set(Field::LintRules, rules.join(","));
        }
        if is_hidden {
            let output = printed.text();
            let describe = || self.describe_error(&redact::printable(output), ErrorType::ExitCode);
            details.overlay(&self.described_outputs.recall(output, describe));
        }
    }
}

#[cfg(test)]
mod tests;
