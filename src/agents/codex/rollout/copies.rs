//! Tells a thread's own rows from the copy of its parent's history that a fork starts with, and from
//! the turns that it has imported from another agent.
//!
//! The copy is written in one burst, with new times, and nothing marks its end. A turn's id says
//! when it was made, so the first turn that is younger than the thread is the thread's own. Where
//! ids do not tell, the copy ends with the burst.

use serde::{Deserialize, Serialize};

use super::Reader;
use super::rows::{Meta, Origin};
use crate::model::record::time::{MILLI, Nanos};

/// Rows that are further apart were not written in one burst.
const MAX_GAP: Nanos = 500 * MILLI;
/// How the id of a turn starts that another agent's history has, with its true times and tokens.
const IMPORTED_TURN: &str = "external-import-turn";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Copying {
    state: State,
    /// The time of the latest copied row, or of the file's start.
    latest_row: Nanos,
    is_in_imported_turn: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum State {
    #[default]
    Over,
    /// The rows are copies for as long as the burst lasts.
    Likely,
    /// The rows belong to a turn that is older than the thread.
    Certain,
}

/// The millisecond in which a version 7 UUID was made.
fn made_at(id: &str) -> Option<u64> {
    let millis = u64::from_str_radix(&id.get(..13)?.replace('-', ""), 16).ok()?;
    (id.get(14..15) == Some("7") && millis > 0).then_some(millis)
}

impl Reader<'_> {
    pub(super) fn note_creation(&mut self, meta: &Meta) {
        self.memory.copying.latest_row = self.at;
        if meta.forked_from_id.get().is_some() {
            self.begin_copy();
        }
    }

    pub(super) fn begin_copy(&mut self) {
        let at = self.at;
        let copying = &mut self.memory.copying;
        copying.state = State::Likely;
        copying.latest_row = copying.latest_row.max(at);
    }

    pub(super) fn is_of_another_agent(&mut self, row: Origin) -> bool {
        let is_inside = &mut self.memory.copying.is_in_imported_turn;
        if let Some(turn_id) = row.turn {
            *is_inside = turn_id.starts_with(IMPORTED_TURN);
        }
        if row.event == "task_complete" { std::mem::take(is_inside) } else { *is_inside }
    }

    pub(super) fn is_copy(&mut self, row: Origin) -> bool {
        let is_own_thread = row.thread.map(|thread| thread == self.own_thread());
        let Copying { state, latest_row, .. } = self.memory.copying;
        if state == State::Over {
            return is_own_thread == Some(false);
        }
        let turn_made_at = row.turn.filter(|_| row.event == "task_started").and_then(made_at);
        let is_own_turn =
            turn_made_at.zip(made_at(self.own_thread())).map(|(turn, thread)| turn >= thread);
        let has_paused = self.at - latest_row > MAX_GAP;
        let state = match is_own_turn
            .or(is_own_thread.filter(|_| row.event != "thread_settings_applied"))
        {
            Some(true) => State::Over,
            Some(false) if is_own_turn.is_some() => State::Certain,
            // A turn whose id tells nothing is judged by the burst again.
            None if has_paused && (state == State::Likely || row.event == "task_started") => {
                State::Over
            }
            _ => state,
        };
        self.memory.copying.state = state;
        self.memory.copying.latest_row = latest_row.max(self.at);
        state != State::Over
    }
}
