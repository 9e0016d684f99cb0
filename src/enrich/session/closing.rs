//! Makes the closing account that follows from all that is known of a call.

use super::call::{Call, Permission, RESULT, ending};
use super::reuse::IdUse;
use crate::model::event::{
    CHECK, CallAccount, Certainty, EDIT, Ending, Learned, fill, fill_check, fill_effects, prefer,
};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, ToolType, event_type};

/// What a better account of a call's end replaces.
const FAILURE: &[Field] =
    &[Field::ErrorType, Field::ExitCode, Field::Error, Field::ErrorFingerprint];

/// The outcome of a call whose Post, if it came, does not say how it went.
fn outcome_by(ending: &Ending, call: &Call) -> Outcome {
    let has_post = call.post().is_some_and(|post| post.outcome.is_some());
    let is_guess = ending.certainty == Certainty::Inferred;
    match ending.call.outcome.unwrap_or(Outcome::Unknown) {
        // It did end, since its Post came, so it was killed.
        Outcome::Abandoned if has_post => Outcome::Interrupted,
        // The user was asked, and nothing shows that it ran.
        Outcome::Error | Outcome::Unknown
            if !has_post && is_guess && call.permission.lacks_answer() =>
        {
            Outcome::Denied
        }
        told => told,
    }
}

/// `last_seen` is the time of the session's latest event.
pub fn closing_of(mut call: Call, last_seen: Nanos) -> CallAccount {
    if call.is_running() {
        call.take_ending(ending(Outcome::Abandoned, Certainty::Inferred, last_seen));
    }
    let mut closing = call.post().unwrap_or(&call.first).clone();
    fill(&mut closing.place.turn, &call.first.place.turn);
    fill(&mut closing.place.root_turn, &call.first.place.root_turn);
    fill(&mut closing.place.project, &call.first.place.project);
    if let Some(ending) = call.ending() {
        set_outcome(&mut closing, &call, ending);
        match call.post() {
            Some(_) => correct_post(&mut closing, &call, &ending.call),
            None => stand_in_for_post(&mut closing, &call, ending),
        }
    }
    set_durations(&mut closing, &call);
    set_effects(&mut closing, &call);
    closing.details.fill_from(&call.first.details, &[Field::Risk]);
    closing.event_id = Some(match call.id_use {
        IdUse::First => closing.closing_id(),
        IdUse::Again | IdUse::PerhapsAgain => {
            let key = format!("{} {}", closing.id.or_empty(), begun(&call));
            closing.place.id_in_session("call", &key)
        }
    });
    closing
}

fn begun(call: &Call) -> Nanos {
    call.started.unwrap_or(call.first_seen())
}

fn set_outcome(closing: &mut CallAccount, call: &Call, ending: &Ending) {
    let told = &ending.call;
    prefer(&mut closing.tool.server, &told.tool.server);
    // The agent's own hook outranks every other source.
    if call.post().and_then(|post| post.outcome).is_some_and(|it| it != Outcome::Unknown) {
        return;
    }
    let outcome = outcome_by(ending, call);
    closing.details.remove(FAILURE);
    closing.close_with(outcome);
    if told.outcome == Some(outcome) {
        closing.details.fill_from(&told.details, RESULT);
    }
    // Such a Post has judged its checks without their exit code.
    let by_post = closing.details.only(CHECK);
    closing.details.remove(CHECK);
    fill_check(&mut closing.details, &told.details);
    fill_check(&mut closing.details, &by_post);
}

/// Mends what a Post without a duration of its own gets wrong.
fn correct_post(closing: &mut CallAccount, call: &Call, told: &CallAccount) {
    if closing.duration_ms.is_some() {
        return;
    }
    // The Post of a polled command comes only with the next poll.
    if (begun(call)..closing.place.time).contains(&told.place.time) {
        closing.place.time = told.place.time;
    }
    if closing.event_type != event_type::POST_TOOL && told.outcome == closing.outcome {
        closing.details.set(Field::HookEvent, event_type::POST_TOOL);
    }
}

fn stand_in_for_post(closing: &mut CallAccount, call: &Call, ending: &Ending) {
    let told = &ending.call;
    closing.place.time = told.place.time.max(begun(call));
    closing.source = told.source;
    prefer(&mut closing.place.git_branch, &told.place.git_branch);
    let is_unexplained = ending.certainty == Certainty::Inferred
        && matches!(closing.outcome, Some(Outcome::Unknown | Outcome::Abandoned))
        && call.permission.asked().is_none();
    let was_post_owed = (ending.post_follows || is_unexplained) && !call.outlived;
    if was_post_owed && call.first.was_sent() {
        closing.details.set(Field::PostMissing, true);
    }
    if call.outlived && closing.outcome == Some(Outcome::Abandoned) {
        closing.details.set(Field::Background, true);
    }
}

/// What an edit is reported to have changed is more exact than what its input asked for.
fn set_effects(closing: &mut CallAccount, call: &Call) {
    let details = &mut closing.details;
    if let Some(told) = call.ending().map(|ending| &ending.call.details) {
        if told.has(Field::LinesAdded) {
            details.remove(EDIT);
        }
        if told.has(Field::EditHashes) {
            details.remove(&[Field::EditHashes]);
        }
        fill_effects(details, told);
    }
    fill_effects(details, &call.first.details);
}

fn set_durations(closing: &mut CallAccount, call: &Call) {
    let own = closing.duration_ms;
    let told = call.ending().and_then(|ending| ending.call.duration_ms);
    let wait = wait_for_permission(closing, call, own.or(told));
    let between_hooks = time_between_hooks(closing, call, wait);
    let duration = match (closing.outcome, closing.tool.family) {
        (Some(Outcome::Denied), _) => Some(0),
        // An agent may start its own stopwatch only once the shell is up.
        (_, Some(ToolType::Bash)) => own.or(told.max(between_hooks)),
        _ => own.or(told).or(between_hooks),
    };
    // With neither a start nor a Post, a failed call was refused before it ran.
    let was_seen = call.post().is_some() || call.started.is_some();
    let never_ran = !was_seen && closing.outcome == Some(Outcome::Error);
    closing.duration_ms = duration.or(never_ran.then_some(0));
    closing.details.set_some(Field::WaitMs, wait);
}

fn wait_for_permission(
    closing: &CallAccount,
    call: &Call,
    duration_ms: Option<i64>,
) -> Option<i64> {
    let asked = call.permission.asked()?;
    let answered = match call.permission {
        _ if closing.outcome == Some(Outcome::Denied) => closing.place.time,
        Permission::Answered { at, .. } => at,
        _ => closing.place.time - duration_ms? * MILLI,
    };
    Some((answered - asked).max(0) / MILLI)
}

/// The time between two hooks is the call's own, unless it holds a wait of unknown length. A
/// history's reader has already judged the time between two rows.
fn time_between_hooks(closing: &CallAccount, call: &Call, wait_ms: Option<i64>) -> Option<i64> {
    let started = call.started.filter(|_| call.first.was_sent())?;
    let wait_ms = if call.permission.asked().is_some() { wait_ms? } else { 0 };
    Some(((closing.place.time - started) / MILLI - wait_ms).max(0))
}
