//! Says which fields tell what a call changed or checked, and when a call may keep them.
//!
//! One source knows what a call was, and another only what it printed. So each sets what it can,
//! and the claims are checked once the closing record has both.

use super::Details;
use crate::model::record::{CheckOutcome, ErrorType, Field, Outcome, Record, ToolType, event_type};

/// The `trigger` of a call that asks for a new pull request.
pub const OPENS_PULL_REQUEST: &str = "opens_pull_request";
/// The `trigger` of any other call that asks for a commit.
pub const COMMITS: &str = "commits";

/// What an edit changed. A source that tells one of these tells them all.
pub const EDIT: &[Field] = &[Field::LinesAdded, Field::LinesRemoved, Field::Files];

/// What a command checked. An account with an outcome and no `check` says that none came to run.
pub const CHECK: &[Field] = &[Field::Check, Field::CheckOutcome, Field::LintRules];

/// Takes the checks from another account of a call, unless this one knows how they went.
pub fn fill_check(own: &mut Details, other: &Details) {
    let is_open = match own.str(Field::CheckOutcome).parse() {
        Ok(CheckOutcome::Passed | CheckOutcome::Failed) => false,
        Ok(CheckOutcome::Unknown) => own.has(Field::Check),
        Err(_) => true,
    };
    if !is_open {
        return;
    }
    if other.has(Field::CheckOutcome) {
        own.remove(CHECK);
    }
    own.fill_from(other, CHECK);
}

/// Whether a command got to run, and was not called off.
fn has_run(call: &Record) -> bool {
    match call.outcome() {
        Some(Outcome::Denied | Outcome::Interrupted) => false,
        Some(Outcome::Error) => matches!(
            call.str(Field::ErrorType).parse(),
            Ok(ErrorType::ExitCode | ErrorType::Timeout)
        ),
        _ => true,
    }
}

/// Gives a call those effects of another account of it that it lacks.
pub fn fill_effects(own: &mut Details, other: &Details) {
    if !own.has(Field::LinesAdded) {
        own.fill_from(other, EDIT);
    }
    fill_check(own, other);
    own.fill_from(other, &[Field::Edited, Field::Commit, Field::CommitBranch]);
    own.fill_from(other, &[Field::PullRequest, Field::OutputBytes, Field::EditHashes]);
}

pub fn keep_proven_effects(record: &mut Record) {
    let has_ended = record.closes_call();
    let is_prompt = record.event_type() == event_type::PROMPT;
    let has_passed = has_ended && record.outcome() == Some(Outcome::Ok);
    // A commit stands even if a later part of its command, such as a push, has failed.
    let has_run_git = has_ended && record.str(Field::BashClis).split(',').any(|it| it == "git");
    let has_opened = has_ended && record.str(Field::Trigger) == OPENS_PULL_REQUEST;
    let has_checked = has_ended && record.has(Field::Check) && has_run(record);
    // A command can change a file and then fail. Some histories do not say how a call went.
    let is_command = record.tool_type() == Some(ToolType::Bash);
    let may_have_edited = has_passed
        || has_ended
            && (record.outcome() == Some(Outcome::Unknown) || is_command && has_run(record));
    record.fill(Field::CheckOutcome, has_checked.then_some(CheckOutcome::Unknown));
    record.retain(|field| match field {
        Field::Check | Field::CheckOutcome | Field::LintRules => has_checked,
        Field::Edited => has_passed,
        Field::EditHashes => may_have_edited,
        Field::Commit | Field::CommitBranch => has_run_git,
        Field::PullRequest => has_opened,
        // Several hooks describe one call, whose risk must count once.
        Field::Risk => has_ended || is_prompt,
        _ => has_passed || !EDIT.contains(&field),
    });
    // A command can switch branches, or commit in another checkout than the session's.
    record.set_some(Field::GitBranch, record.text(Field::CommitBranch).map(str::to_owned));
}
