//! Holds one source's account of a model request.

use serde::{Deserialize, Serialize};

use super::ids::{RequestId, prefer};
use super::note::Note;
use super::place::{Place, take_int, take_text};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, Source, event_type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Record", into = "Record")]
pub struct Request {
    /// Without an event id, its source has nothing to tell it from other requests by.
    pub note: Note,
    pub id: Option<RequestId>,
    pub outcome: Option<Outcome>,
    pub tokens: Tokens,
    pub duration_ms: Option<i64>,
    pub attempts: Option<i64>,
}

/// A count that no source has stated is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    pub input: Option<i64>,
    pub output: Option<i64>,
    pub cache_read: Option<i64>,
    pub cache_write: Option<i64>,
}

/// A request's tokens but for its output, which is all that every source agrees on.
pub type PromptSize = [Option<i64>; 3];

impl Tokens {
    pub fn are_known(self) -> bool {
        self != Tokens::default()
    }

    pub fn prompt_size(self) -> PromptSize {
        [self.input, self.cache_read, self.cache_write]
    }

    pub fn of_record(request: &Record) -> Tokens {
        let [input, output, cache_read, cache_write] = Field::TOKENS.map(|it| request.int(it));
        Tokens { input, output, cache_read, cache_write }
    }
}

impl Request {
    pub fn of(note: Note) -> Request {
        let tokens = Tokens::default();
        Request { note, id: None, outcome: None, tokens, duration_ms: None, attempts: None }
    }

    /// A request that ends at a place, and names no model yet.
    pub fn beside(place: &Place, source: Source) -> Request {
        Request::of(Note::beside(place, event_type::MODEL_REQUEST, source))
    }

    /// When it was in flight.
    pub fn period(&self) -> std::ops::RangeInclusive<Nanos> {
        let end = self.place.time;
        let length = self.duration_ms.unwrap_or(0).saturating_mul(MILLI).clamp(0, end.max(0));
        end - length..=end
    }

    /// Takes all that a better account of it says, and that account's time.
    pub fn prefer(&mut self, better: &Request) {
        let note = &mut self.note;
        prefer(&mut note.event_id, &better.event_id);
        note.source = better.source;
        let own_place = std::mem::replace(&mut note.place, better.place.clone());
        note.place.fill_from(&own_place);
        note.details.overlay(&better.details);
        prefer(&mut self.id, &better.id);
        prefer(&mut self.outcome, &better.outcome);
        prefer(&mut self.tokens.input, &better.tokens.input);
        prefer(&mut self.tokens.output, &better.tokens.output);
        prefer(&mut self.tokens.cache_read, &better.tokens.cache_read);
        prefer(&mut self.tokens.cache_write, &better.tokens.cache_write);
        prefer(&mut self.duration_ms, &better.duration_ms);
        prefer(&mut self.attempts, &better.attempts);
    }

    /// Adds a later row of a reply to what the earlier ones said. A repeat of an early row can come
    /// last, so the output only grows.
    pub fn add_row(&mut self, row: &Request) {
        let output = self.tokens.output.max(row.tokens.output);
        self.prefer(row);
        self.tokens.output = output;
    }

    /// Whether a count was left out of it because it cannot be right.
    pub fn lacks_a_count(&self) -> bool {
        self.details.has(Field::Cut)
    }

    /// Gives it the cost that its agent states, unless that cannot be right.
    pub fn set_stated_cost(&mut self, dollars: f64) {
        if (0.0..1e6).contains(&dollars) {
            self.details.set(Field::CostUsd, (dollars * 1e9).round() / 1e9);
            self.details.set(Field::CostSource, "agent");
        }
    }
}

impl std::ops::Deref for Request {
    type Target = Note;

    fn deref(&self) -> &Note {
        &self.note
    }
}

impl std::ops::DerefMut for Request {
    fn deref_mut(&mut self) -> &mut Note {
        &mut self.note
    }
}

impl From<Request> for Note {
    fn from(request: Request) -> Note {
        let Request { mut note, id, outcome, tokens, duration_ms, attempts } = request;
        let details = &mut note.details;
        details.set_some(Field::RequestId, id.as_deref());
        details.set_some(Field::Outcome, outcome);
        details.set_some(Field::DurationMs, duration_ms);
        details.set_some(Field::InputTokens, tokens.input);
        details.set_some(Field::OutputTokens, tokens.output);
        details.set_some(Field::CacheReadTokens, tokens.cache_read);
        details.set_some(Field::CacheWriteTokens, tokens.cache_write);
        details.set_some(Field::Attempts, attempts);
        note
    }
}

impl From<Request> for Record {
    fn from(request: Request) -> Record {
        Note::from(request).into()
    }
}

impl From<Record> for Request {
    fn from(record: Record) -> Request {
        let (outcome, tokens) = (record.outcome(), Tokens::of_record(&record));
        let mut note = Note::from(record);
        note.details.remove(&[Field::Outcome]);
        note.details.remove(&Field::TOKENS);
        let rest = &mut note.details.0;
        Request {
            id: take_text(rest, Field::RequestId),
            outcome,
            tokens,
            duration_ms: take_int(rest, Field::DurationMs),
            attempts: take_int(rest, Field::Attempts),
            note,
        }
    }
}
