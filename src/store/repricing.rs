//! Gives local answers today's prices.
//!
//! A stored record never changes, because a backend may already have it. So a price that was added
//! later is applied each time the record is read. Exporters read past this module.

use std::collections::HashMap;

use anyhow::Result;

use super::{Kind, SessionName, Store};
use crate::model::record::{Field, Record, event_type};
use crate::model::summary;
use crate::system::config::Prices;

/// The requests and summaries of a session's turns, by turn.
type Turns = HashMap<String, Vec<Record>>;

/// Prices the records of one query.
pub(super) struct Repricer<'a> {
    store: &'a Store,
    prices: &'a Prices,
    sessions: HashMap<SessionName, Turns>,
}

impl<'a> Repricer<'a> {
    /// Gives `None` for a store that shows its records as they were stored.
    pub fn of(store: &'a Store) -> Option<Self> {
        Some(Repricer { store, prices: store.prices.as_deref()?, sessions: HashMap::new() })
    }

    pub fn reprice(&mut self, record: &mut Record) -> Result<()> {
        match record.event_type() {
            event_type::MODEL_REQUEST if self.prices.outdate(record) => self.prices.apply(record),
            event_type::TURN_SUMMARY
                if !record.has(Field::TurnCostUsd) || self.prices.has_own() =>
            {
                self.reprice_turn(record)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn reprice_turn(&mut self, turn: &mut Record) -> Result<()> {
        let session = SessionName::of(turn);
        if !self.sessions.contains_key(&session) {
            let turns = self.turns_of(&session)?;
            self.sessions.insert(session.clone(), turns);
        }
        let Some(records) = self.sessions[&session].get(turn.str(Field::TurnId)) else {
            return Ok(());
        };
        let requests = summary::requests_of_part(turn, records);
        // With fewer, retention has removed some.
        if requests.len() as i64 >= turn.int(Field::TurnRequests).unwrap_or(0) {
            summary::sum_requests(turn, &requests);
        }
        Ok(())
    }

    fn turns_of(&self, session: &SessionName) -> Result<Turns> {
        let mut turns = Turns::new();
        for mut record in self.store.of_session(session, &[Kind::Request, Kind::Turn])? {
            if self.prices.outdate(&record) {
                self.prices.apply(&mut record);
            }
            if let Some(turn_id) = record.root_turn() {
                turns.entry(turn_id.to_owned()).or_default().push(record);
            }
        }
        Ok(turns)
    }
}
