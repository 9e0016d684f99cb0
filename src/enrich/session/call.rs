//! Holds one open tool call, and what each source has said of it.
//!
//! Its "Post" is the hook that the agent sends when it has ended. An "ending" is what any other
//! source says of that.

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use super::reuse::{IdUse, input_of};
use crate::model::event::{Certainty, Ending, fill_effects};
use crate::model::record::time::{DAY, MILLI, Nanos};
use crate::model::record::{ErrorType, Field, Outcome, Record, Source, event_type};

/// How long a Post hook waits for the evidence of its outcome.
pub const EVIDENCE_WAIT: Nanos = 700 * MILLI;
/// How long a call waits for a hook that may have been overtaken by a later one.
pub const GRACE: Nanos = 500 * MILLI;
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
    pub is_question: bool,
    /// It has been allowed, though no source has said when.
    pub is_known_to_run: bool,
    /// The model went on while it ran, or another call took its place, so no Post is owed for it.
    pub outlived: bool,
    pub post: Option<Record>,
    pub ending: Option<Ending>,
    pub deadline: Option<Deadline>,
}

pub fn ending(outcome: Outcome, certainty: Certainty, at: Nanos) -> Ending {
    let mut record = Record::new(event_type::POST_TOOL, Source::Derived, at);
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

    pub fn due(&self) -> Deadline {
        self.deadline.unwrap_or(Deadline::At(self.record.time + DAY))
    }

    /// When it will close by itself, if that is in the next moment.
    pub fn closes_soon(&self, now: Nanos) -> Option<Nanos> {
        match self.deadline {
            Some(Deadline::At(time)) if now < time && time <= now + EVIDENCE_WAIT => Some(time),
            _ => None,
        }
    }

    pub fn close_by(&mut self, time: Nanos) {
        self.deadline = Some(self.due().min(Deadline::At(time)));
    }

    pub fn close_now(&mut self) {
        self.deadline = Some(Deadline::Now);
    }

    pub fn waits_for_permission(&self) -> bool {
        self.asked.is_some() && self.answered.is_none()
    }

    /// Keeps the more certain ending, and from the other what it lacks.
    pub fn weigh(&mut self, mut new: Ending) {
        if let Some(mut old) = self.ending.take() {
            if old.certainty >= new.certainty && old.record.outcome() != Some(Outcome::Unknown) {
                std::mem::swap(&mut old, &mut new);
            }
            new.record.fill_from(&old.record, &[Field::DurationMs, Field::McpServer]);
            fill_effects(&mut new.record, &old.record);
            if new.record.outcome() == old.record.outcome() {
                new.record.fill_from(&old.record, RESULT);
            }
        }
        self.ending = Some(new);
    }
}
