//! One open tool call: what each source has said of it, and the closing record that follows from
//! that.

use serde::{Deserialize, Serialize};

use super::reuse::{IdUse, input_of};
use crate::agents::observation::{Certainty, Ending, closing_id, id_in_session};
use crate::record::time::{DAY, MILLI, Nanos};
use crate::record::{ErrorType, Field, Outcome, Record, Source, ToolType, event};

/// How long a Post hook waits for the evidence of its outcome.
pub const EVIDENCE_WAIT: Nanos = 700 * MILLI;
/// What an ending says about how a call went.
pub const RESULT: &[Field] =
    &[Field::ErrorType, Field::ExitCode, Field::Error, Field::ErrorFingerprint, Field::Background];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The first record that described it.
    pub record: Record,
    pub id_use: IdUse,
    pub started: Option<Nanos>,
    pub asked: Option<Nanos>,
    pub answered: Option<Nanos>,
    pub fails_silently: bool,
    /// The model went on while it ran, or another call took its place, so no Post is owed for it.
    pub outlived: bool,
    pub post: Option<Record>,
    pub ending: Option<Ending>,
    pub deadline: Option<Nanos>,
}

pub fn ending(outcome: Outcome, certainty: Certainty, at: Nanos) -> Ending {
    let mut record = Record::new(event::POST_TOOL, Source::Derived, at);
    record.close_with(outcome);
    record.set_some(Field::ErrorType, (outcome == Outcome::Error).then_some(ErrorType::ToolError));
    Ending { record, certainty, post_follows: false }
}

impl Call {
    pub fn id(&self) -> &str {
        self.record.str(Field::ToolUseId)
    }

    pub fn is_in(&self, thread: Option<&str>) -> bool {
        self.record.text(Field::AgentId) == thread
    }

    pub fn is_undecided(&self) -> bool {
        self.post.is_none() && self.ending.is_none()
    }

    /// Whether a source has told of its end, as opposed to that being inferred.
    pub fn was_seen_to_end(&self) -> bool {
        self.post.is_some()
            || self.ending.as_ref().is_some_and(|ending| ending.certainty > Certainty::Inferred)
    }

    pub fn expects_post(&self) -> bool {
        self.ending
            .as_ref()
            .is_none_or(|ending| ending.post_follows || ending.certainty == Certainty::Inferred)
    }

    /// Judges a start that has this open call's id. Gives `None` if it belongs to this call.
    pub fn judge_start(&self, start: &Record) -> Option<IdUse> {
        let started = self.started?;
        let ended = self.post.as_ref().or(self.ending.as_ref().map(|ending| &ending.record));
        if start.time >= started && input_of(start) != input_of(&self.record) {
            return Some(IdUse::Again);
        }
        ended.is_some_and(|end| end.time < start.time).then_some(IdUse::PerhapsAgain)
    }

    pub fn due(&self) -> Nanos {
        self.deadline.unwrap_or(self.record.time + DAY)
    }

    pub fn closes_soon(&self, now: Nanos) -> bool {
        self.deadline.is_some_and(|deadline| now < deadline && deadline <= now + EVIDENCE_WAIT)
    }

    pub fn close_by(&mut self, deadline: Nanos) {
        self.deadline = Some(self.due().min(deadline));
    }

    /// Keeps the more certain ending, and from the other what it lacks.
    pub fn weigh(&mut self, mut new: Ending) {
        if let Some(mut old) = self.ending.take() {
            if old.certainty >= new.certainty && old.record.outcome() != Some(Outcome::Unknown) {
                std::mem::swap(&mut old, &mut new);
            }
            new.record.fill_from(&old.record, &[Field::DurationMs, Field::McpServer]);
            if new.record.outcome() == old.record.outcome() {
                new.record.fill_from(&old.record, RESULT);
            }
        }
        self.ending = Some(new);
    }

    pub fn into_closing(self, last_seen: Nanos) -> Record {
        let begun = self.started.unwrap_or(self.record.time);
        let has_post = self.post.is_some();
        let mut record = self.post.unwrap_or_else(|| self.record.clone());
        record.fill_from(&self.record, &[Field::TurnId, Field::RootTurnId, Field::Project]);
        let own_duration = record.int(Field::DurationMs);
        let ending = self.ending.or_else(|| {
            (!has_post).then(|| ending(Outcome::Abandoned, Certainty::Inferred, last_seen))
        });
        if let Some(Ending { record: told, certainty, post_follows }) = &ending {
            record.set_some(Field::McpServer, told.text(Field::McpServer));
            let refused = *certainty == Certainty::Inferred
                && self.asked.is_some()
                && self.answered.is_none();
            let outcome = match told.outcome().unwrap_or(Outcome::Unknown) {
                Outcome::Error | Outcome::Unknown if refused && !has_post => Outcome::Denied,
                // It did end, since its Post came: it was killed.
                Outcome::Abandoned if has_post => Outcome::Interrupted,
                outcome => outcome,
            };
            if !has_post || record.outcome() == Some(Outcome::Unknown) {
                record.retain(|field| !RESULT.contains(&field) || field == Field::Background);
                record.close_with(outcome);
                record.fill_from(told, if told.outcome() == Some(outcome) { RESULT } else { &[] });
            }
            if !has_post {
                record.time = told.time.max(begun);
                record.set(Field::Source, told.str(Field::Source));
                let expected = *post_follows
                    || *certainty == Certainty::Inferred
                        && matches!(outcome, Outcome::Unknown | Outcome::Abandoned)
                        && self.asked.is_none();
                record.set_some(
                    Field::PostMissing,
                    (expected && !self.outlived && self.record.was_sent()).then_some(true),
                );
                record.set_some(
                    Field::Background,
                    (self.outlived && outcome == Outcome::Abandoned).then_some(true),
                );
            } else if own_duration.is_none() && (begun..record.time).contains(&told.time) {
                // The Post of a polled command comes only with the next poll.
                record.time = told.time;
            }
            if has_post
                && record.event_type() != event::POST_TOOL
                && told.outcome() == record.outcome()
                && own_duration.is_none()
            {
                record.set(Field::HookEvent, event::POST_TOOL);
            }
        }
        let told_duration = ending.and_then(|ending| ending.record.int(Field::DurationMs));
        let denied = record.outcome() == Some(Outcome::Denied);
        let wait = self.asked.and_then(|asked| {
            let ran = || Some(record.time - own_duration.or(told_duration)? * MILLI);
            let answered = if denied { Some(record.time) } else { self.answered.or_else(ran) };
            Some((answered? - asked).max(0) / MILLI)
        });
        // The time between two hooks is the call's own, unless it holds a wait of unknown length.
        // A transcript's reader has already judged the time between two rows.
        let is_elapsed_own = self.record.was_sent() && (self.asked.is_none() || wait.is_some());
        let elapsed = self
            .started
            .filter(|_| is_elapsed_own)
            .map(|start| ((record.time - start) / MILLI - wait.unwrap_or(0)).max(0));
        let duration = match record.tool_type() {
            _ if denied => Some(0),
            // Codex starts its own stopwatch only once the shell is up.
            Some(ToolType::Bash) => own_duration.or(told_duration.max(elapsed)),
            _ => own_duration.or(told_duration).or(elapsed),
        };
        // With neither a Pre nor a Post, the call was refused before it ran.
        let never_ran =
            !has_post && self.started.is_none() && record.outcome() == Some(Outcome::Error);
        record.set_some(Field::DurationMs, duration.or(never_ran.then_some(0)));
        record.set_some(Field::WaitMs, wait);
        let event_id = match self.id_use {
            IdUse::First => closing_id(&record),
            _ => {
                id_in_session(&record, "call", &format!("{} {begun}", record.str(Field::ToolUseId)))
            }
        };
        record.set(Field::EventId, event_id);
        record
    }
}
