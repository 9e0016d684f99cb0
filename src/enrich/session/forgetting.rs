//! Takes what the user has had forgotten out of a session that goes on.

use super::Session;
use crate::model::event::Place;

/// Says whether what happened at a place is among what was forgotten.
pub type IsForgotten<'a> = &'a dyn Fn(&Place) -> bool;

impl Session {
    /// Open calls and turns that are not forgotten stay as they are.
    pub fn forget(&mut self, is_forgotten: IsForgotten) {
        // The context has no time of its own.
        let context = Place { time: self.last_seen, ..self.context.clone() };
        if is_forgotten(&context) {
            self.context = Place::default();
        }
        self.calls.forget(is_forgotten);
        self.requests.forget(is_forgotten);
        self.turns.forget(is_forgotten);
        self.naming.forget(is_forgotten);
        self.attention.forget_questions();
        self.notices.retain(|notice| !is_forgotten(notice.place()));
        self.checker.give_up_totals();
    }
}
