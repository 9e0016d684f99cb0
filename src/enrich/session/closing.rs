//! Makes the closing record that follows from all that is known of a call.

use super::call::{Call, RESULT, ending};
use super::reuse::IdUse;
use crate::model::event::{Certainty, EDIT, Ending, closing_id, fill_effects, id_in_session};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, ToolType, event_type};

/// What a call's Post hook says.
#[derive(Clone, Copy)]
enum Post {
    NeverCame,
    /// It came, and says nothing of how the call went.
    Silent,
    States(Outcome),
}

/// Whether a request for permission was left open.
#[derive(Clone, Copy)]
enum Permission {
    Unanswered,
    Settled,
}

/// The rules for a call's outcome. The first that fits holds.
#[rustfmt::skip]
fn outcome(post: Post, ending: Outcome, certainty: Certainty, permission: Permission) -> Outcome {
    use Certainty::Inferred;
    use Outcome::{Abandoned, Denied, Error, Interrupted, Unknown};
    use Permission::Unanswered;
    use Post::{NeverCame, Silent, States};

    match (post,        ending,          certainty, permission) {
        // The agent's own hook outranks every other source.
        (States(stated), _,               _,        _         ) => stated,
        // It did end, since its Post came, so it was killed.
        (Silent,         Abandoned,       _,        _         ) => Interrupted,
        // The user was asked, and nothing shows that it ran.
        (NeverCame,      Error | Unknown, Inferred, Unanswered) => Denied,
        (_,              told,            _,        _         ) => told,
    }
}

/// `last_seen` is the time of the session's latest event.
pub fn closing_record(mut call: Call, last_seen: Nanos) -> Record {
    if call.is_undecided() {
        call.ending = Some(ending(Outcome::Abandoned, Certainty::Inferred, last_seen));
    }
    let mut record = call.post.clone().unwrap_or_else(|| call.record.clone());
    record.fill_from(&call.record, &[Field::TurnId, Field::RootTurnId, Field::Project]);
    if let Some(ending) = &call.ending {
        set_outcome(&mut record, &call, ending);
        match call.post {
            Some(_) => correct_post(&mut record, &call, ending),
            None => stand_in_for_post(&mut record, &call, ending),
        }
    }
    set_durations(&mut record, &call);
    set_effects(&mut record, &call);
    let event_id = match call.id_use {
        IdUse::First => closing_id(&record),
        IdUse::Again | IdUse::PerhapsAgain => {
            let key = format!("{} {}", record.str(Field::ToolUseId), begun(&call));
            id_in_session(&record, "call", &key)
        }
    };
    record.set(Field::EventId, event_id);
    record
}

fn begun(call: &Call) -> Nanos {
    call.started.unwrap_or(call.record.time)
}

fn set_outcome(record: &mut Record, call: &Call, ending: &Ending) {
    let told = &ending.record;
    let post = match call.post.as_ref().and_then(Record::outcome) {
        None => Post::NeverCame,
        Some(Outcome::Unknown) => Post::Silent,
        Some(stated) => Post::States(stated),
    };
    let permission =
        if call.waits_for_permission() { Permission::Unanswered } else { Permission::Settled };
    let told_outcome = told.outcome().unwrap_or(Outcome::Unknown);
    let outcome = outcome(post, told_outcome, ending.certainty, permission);
    record.set_some(Field::McpServer, told.text(Field::McpServer));
    if matches!(post, Post::States(_)) {
        return;
    }
    record.retain(|field| !RESULT.contains(&field) || field == Field::Background);
    record.close_with(outcome);
    if told.outcome() == Some(outcome) {
        record.fill_from(told, RESULT);
    }
}

/// Mends what a Post without a duration of its own gets wrong.
fn correct_post(record: &mut Record, call: &Call, ending: &Ending) {
    if record.has(Field::DurationMs) {
        return;
    }
    // The Post of a polled command comes only with the next poll.
    if (begun(call)..record.time).contains(&ending.record.time) {
        record.time = ending.record.time;
    }
    if record.event_type() != event_type::POST_TOOL && ending.record.outcome() == record.outcome() {
        record.set(Field::HookEvent, event_type::POST_TOOL);
    }
}

fn stand_in_for_post(record: &mut Record, call: &Call, ending: &Ending) {
    record.time = ending.record.time.max(begun(call));
    record.set(Field::Source, ending.record.str(Field::Source));
    record.set_some(Field::GitBranch, ending.record.text(Field::GitBranch));
    let is_unexplained = ending.certainty == Certainty::Inferred
        && matches!(record.outcome(), Some(Outcome::Unknown | Outcome::Abandoned))
        && call.asked.is_none();
    let was_post_owed = (ending.post_follows || is_unexplained) && !call.outlived;
    if was_post_owed && call.record.was_sent() {
        record.set(Field::PostMissing, true);
    }
    if call.outlived && record.outcome() == Some(Outcome::Abandoned) {
        record.set(Field::Background, true);
    }
}

/// What an edit is reported to have changed is more exact than what its input asked for.
fn set_effects(record: &mut Record, call: &Call) {
    if let Some(ending) = &call.ending {
        if ending.record.has(Field::LinesAdded) {
            record.retain(|field| !EDIT.contains(&field));
        }
        fill_effects(record, &ending.record);
    }
    fill_effects(record, &call.record);
}

fn set_durations(record: &mut Record, call: &Call) {
    let own = record.int(Field::DurationMs);
    let told = call.ending.as_ref().and_then(|ending| ending.record.int(Field::DurationMs));
    let wait = wait_for_permission(record, call, own.or(told));
    let between_hooks = time_between_hooks(record, call, wait);
    let was_seen = call.post.is_some() || call.started.is_some();
    let duration = match (record.outcome(), record.tool_type()) {
        (Some(Outcome::Denied), _) => Some(0),
        // An agent may start its own stopwatch only once the shell is up.
        (_, Some(ToolType::Bash)) => own.or(told.max(between_hooks)),
        _ => own.or(told).or(between_hooks),
    };
    // With neither a start nor a Post, a failed call was refused before it ran.
    let never_ran = !was_seen && record.outcome() == Some(Outcome::Error);
    record.set_some(Field::DurationMs, duration.or(never_ran.then_some(0)));
    record.set_some(Field::WaitMs, wait);
}

fn wait_for_permission(record: &Record, call: &Call, duration_ms: Option<i64>) -> Option<i64> {
    let asked = call.asked?;
    let answered = match call.answered {
        _ if record.outcome() == Some(Outcome::Denied) => record.time,
        Some(answered) => answered,
        None => record.time - duration_ms? * MILLI,
    };
    Some((answered - asked).max(0) / MILLI)
}

/// The time between two hooks is the call's own, unless it holds a wait of unknown length. A
/// history's reader has already judged the time between two rows.
fn time_between_hooks(record: &Record, call: &Call, wait_ms: Option<i64>) -> Option<i64> {
    let started = call.started.filter(|_| call.record.was_sent())?;
    let wait_ms = if call.asked.is_some() { wait_ms? } else { 0 };
    Some(((record.time - started) / MILLI - wait_ms).max(0))
}
