//! Holds one turn that has no summary yet.

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;
use crate::model::event::{Event, Note, TurnEnd, TurnId, prefer};
use crate::model::record::time::{MILLI, Nanos, SECOND};
use crate::model::record::{EventId, Field, Outcome};

/// How long a stopped turn must stay quiet: its transcript lags, and a Stop hook can send the agent
/// back to work.
pub const QUIET: Nanos = 3 * SECOND;
/// The details that a summary takes from its prompt.
const OF_PROMPT: &[Field] = &[Field::Trigger, Field::Summary, Field::AgentTrace];

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    /// The summary so far. Its time is the turn's start.
    pub summary: Note,
    pub opened_by: Option<EventId>,
    pub beginning: Beginning,
    /// The time of its latest event.
    pub last: Nanos,
    /// It is `None` while the turn runs.
    pub outcome: Option<Outcome>,
    /// Its latest model request failed.
    pub failing: bool,
    /// Its history says that it failed, which its agent's Stop does not tell from a good end.
    pub has_reported_failure: bool,
    /// No Stop hook can send the agent back any more.
    pub is_closed: bool,
    pub deadline: Deadline,
}

/// What was seen of a turn's start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Beginning {
    Prompt,
    /// It had no prompt, so its first event is taken for its start.
    FirstEvent,
    /// Its first event was the end of something, so it had begun at some earlier time.
    Unseen,
}

impl Turn {
    pub fn new(id: TurnId, summary: Note, first: &Event) -> Turn {
        let is_an_end =
            matches!(first, Event::CallEnded(..)) || first.note().details.has(Field::DurationMs);
        Turn {
            id,
            summary,
            opened_by: first.note().event_id,
            beginning: if is_an_end { Beginning::Unseen } else { Beginning::FirstEvent },
            last: first.place().time,
            outcome: None,
            failing: false,
            has_reported_failure: false,
            is_closed: false,
            deadline: Deadline::Now,
        }
    }

    pub fn is_running(&self) -> bool {
        self.outcome.is_none()
    }

    pub fn end(&mut self, outcome: Outcome, now: Nanos) {
        self.outcome = Some(outcome);
        self.deadline = Deadline::At(now + QUIET);
    }

    /// Takes an event of the main thread.
    pub fn follow(&mut self, event: &Event) {
        let now = event.place().time;
        let place = &mut self.summary.place;
        place.time = place.time.min(now);
        prefer(&mut place.model, &event.place().model);
        match event {
            Event::TurnStarted(prompt) if self.beginning != Beginning::Prompt => {
                self.beginning = Beginning::Prompt;
                self.summary.details.fill_from(&prompt.details, OF_PROMPT);
            }
            Event::TurnEnded(_, end) => self.end(self.outcome_of(*end), now),
            _ if event.is_work() => {
                self.outcome = None;
                self.has_reported_failure = false;
            }
            _ if !self.is_running() => return,
            _ => {}
        }
        self.last = self.last.max(now);
    }

    fn outcome_of(&self, end: TurnEnd) -> Outcome {
        match end {
            TurnEnd::Finished if !self.has_reported_failure => Outcome::Ok,
            TurnEnd::Finished | TurnEnd::Failed => Outcome::Error,
            TurnEnd::Interrupted | TurnEnd::Refused => Outcome::Interrupted,
        }
    }

    /// Ends a turn for which no Stop came.
    pub fn give_up(&mut self, otherwise: Outcome, now: Nanos) {
        self.is_closed = true;
        match self.outcome {
            Some(_) => {}
            None if self.failing => self.end(Outcome::Error, now),
            None if self.beginning == Beginning::Prompt => self.end(otherwise, now),
            None => self.end(Outcome::Unknown, now),
        }
    }

    /// Its summary, which still lacks its sums.
    pub fn into_summary(self) -> Note {
        let mut summary = self.summary;
        let length = self.last - summary.place.time;
        // A turn that only notify reports has one event, which says nothing of its length.
        let is_length_known = match self.beginning {
            Beginning::Prompt => true,
            Beginning::FirstEvent => length > 0,
            Beginning::Unseen => false,
        };
        summary.details.set_some(Field::TurnWallMs, is_length_known.then_some(length / MILLI));
        summary.details.set_some(Field::Outcome, self.outcome);
        summary.place.time = self.last;
        summary
    }
}
