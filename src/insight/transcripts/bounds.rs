//! Keeps the passages of a history to the part of their session that the store stands for.
//!
//! A file can have more: a fork's copy of another session, and what has been forgotten or kept out.

use foldhash::{HashMap, HashSet};

use super::passage::{Origin, Passage};
use crate::enrich::classify::privacy::{MAX_LINE, Privacy};
use crate::model::event::TextKind;
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Record, event_type};
use crate::store::Forgotten;

pub struct Bounds<'a> {
    /// All that the store has of the session.
    pub records: &'a [Record],
    pub forgotten: &'a Forgotten,
    /// A capture rule may be why nothing later is stored.
    pub end: Option<Nanos>,
}

impl Bounds<'_> {
    pub fn keep_within(
        &self,
        session_id: &str,
        mut passages: Vec<Passage>,
        privacy: &Privacy,
    ) -> Vec<Passage> {
        passages.retain(|passage| !self.is_forgotten(passage));
        let mut stored: HashSet<Origin> = self.records.iter().map(Origin::of).collect();
        stored.remove(&Origin::Unknown);
        self.match_prompts(&mut passages, privacy);
        if self.forgotten.has_any_part_of(session_id) {
            keep_stored_steps(&mut passages, &stored);
        } else {
            self.keep_stored_period(&mut passages, &stored);
        }
        passages
    }

    fn is_forgotten(&self, Passage { place, .. }: &Passage) -> bool {
        // A subagent's file can have been taken for a session before its parent was known.
        self.forgotten.covers_place(place)
            || place.subagent.as_deref().is_some_and(|id| self.forgotten.has_session(id))
    }

    /// Gives each stored prompt's id to its one passage. The ids that they come with will not do: a
    /// hook gives a prompt another one, and a fork can give its copies that of its own first prompt.
    fn match_prompts(&self, passages: &mut [Passage], privacy: &Privacy) {
        let prompts = self.records.iter().filter(|it| it.event_type() == event_type::PROMPT);
        let mut unmatched: HashMap<(Origin, Nanos), &Record> =
            prompts.map(|prompt| ((Origin::of(prompt), prompt.time), prompt)).collect();
        let mut candidates: Vec<(String, &mut Passage)> = Vec::new();
        for passage in passages.iter_mut().filter(|it| it.kind == TextKind::Prompt) {
            if unmatched.remove(&(passage.origin.clone(), passage.place.time)).is_none() {
                passage.origin = Origin::Unknown;
                candidates.push((privacy.redactor.line(&passage.text, MAX_LINE), passage));
            }
        }
        let mut unmatched = Vec::from_iter(unmatched.into_values());
        unmatched.sort_by_key(|prompt| prompt.time);
        for prompt in unmatched {
            let fits = |(line, passage): &(String, &mut Passage)| match prompt.text(Field::Summary)
            {
                Some(summary) => summary == line,
                None => prompt.text(Field::TurnId) == passage.place.turn.as_deref(),
            };
            let fitting = (0..candidates.len()).filter(|place| fits(&candidates[*place]));
            let distance = |place: &usize| candidates[*place].1.place.time.abs_diff(prompt.time);
            if let Some(nearest) = fitting.min_by_key(distance) {
                candidates.remove(nearest).1.origin = Origin::of(prompt);
            }
        }
    }

    /// A fork's copies have their old times, which are before all its own work.
    fn keep_stored_period(&self, passages: &mut Vec<Passage>, stored: &HashSet<Origin>) {
        let is_stored = |passage: &Passage| stored.contains(&passage.origin);
        let by_store = self.records.iter().filter_map(start_of_work);
        let by_history = passages.iter().filter(|it| is_stored(it)).map(|it| it.place.time);
        let start = by_store.chain(by_history).min().unwrap_or(Nanos::MAX);
        let period = start..=self.end.unwrap_or(Nanos::MAX);
        passages.retain(|passage| is_stored(passage) || period.contains(&passage.place.time));
    }
}

fn start_of_work(record: &Record) -> Option<Nanos> {
    match record.event_type() {
        // A request has the time of its last row, and its duration counts from the row before it.
        event_type::MODEL_REQUEST => {
            Some(record.time.min(record.time - record.span_of(Field::DurationMs) + MILLI))
        }
        event_type::PROMPT => Some(record.time),
        _ => record.has(Field::ToolUseId).then_some(record.time),
    }
}

/// Where a session has lost records, only what is still stored stays, with the replies that follow
/// it.
fn keep_stored_steps(passages: &mut Vec<Passage>, stored: &HashSet<Origin>) {
    let mut is_within_by_thread = HashMap::default();
    passages.retain(|passage| {
        let is_within = is_within_by_thread.entry(passage.place.subagent.clone()).or_default();
        if passage.kind != TextKind::Reply {
            *is_within = stored.contains(&passage.origin);
        }
        *is_within
    });
}
