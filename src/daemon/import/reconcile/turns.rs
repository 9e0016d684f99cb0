//! Adds up a session's turns, from the records that are about to be stored and those that stay.

use std::collections::{HashMap, HashSet};

use crate::model::check::{tokens_of, was_cut_off};
use crate::model::record::{Field, Record, event_type};
use crate::model::summary;

pub struct Turns<'a> {
    /// Those of no turn are under the empty id.
    records: HashMap<&'a str, Vec<&'a Record>>,
}

pub fn is_summary(record: &Record) -> bool {
    record.event_type() == event_type::TURN_SUMMARY
}

impl<'a> Turns<'a> {
    pub fn of(records: impl Iterator<Item = &'a Record>) -> Turns<'a> {
        let mut turns = Turns { records: HashMap::new() };
        for record in records {
            turns.records.entry(record.root_turn().unwrap_or_default()).or_default().push(record);
        }
        turns
    }

    pub fn give_sums(&self, summary: &mut Record) {
        let of_turn = self.records.get(summary.str(Field::TurnId)).into_iter().flatten();
        summary::complete(summary, of_turn.copied());
    }

    pub fn tokens(&self) -> i64 {
        self.records.values().flatten().map(|record| tokens_of(record)).sum()
    }

    /// How many turns have come to their end with calls, and yet have no request.
    pub fn count_without_requests(&self, new_summaries: &[Record]) -> usize {
        let stored_summaries = self.records.values().flatten().copied().filter(|it| is_summary(it));
        let summaries = new_summaries.iter().chain(stored_summaries);
        let finished: HashSet<&str> =
            summaries.filter(|it| !was_cut_off(it)).filter_map(Record::root_turn).collect();
        let turns = finished.iter().filter_map(|turn_id| self.records.get(turn_id));
        turns.filter(|turn| lacks_requests(turn)).count()
    }
}

fn lacks_requests(turn: &[&Record]) -> bool {
    turn.iter().any(|record| record.closes_call())
        && turn.iter().all(|record| record.event_type() != event_type::MODEL_REQUEST)
}
