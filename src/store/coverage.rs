//! Tells when a question reaches back to a time from which records have been removed or lost.

use anyhow::Result;

use super::{Counter, Store};
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Filter};

impl Store {
    /// The time of the latest event that retention has removed.
    pub fn removed_up_to(&self) -> Result<Option<Nanos>> {
        Ok(Some(self.counter(Counter::RemovedUpTo)?).filter(|time| *time > 0))
    }

    /// Notes how far back the present question reaches.
    pub fn ask_from(&self, start: Nanos) {
        self.asked_from.set(Some(start));
    }

    /// As [`Store::ask_from`], for all that a filter can match.
    pub fn ask_about(&self, filter: &Filter) -> Result<()> {
        let sql = "SELECT min(first_time) FROM sessions WHERE session_id = ?";
        let session = filter.pinned(Field::SessionId);
        let session_start = session.map(|id| self.one(sql, [id])).transpose()?.flatten();
        let start = filter.since.max(session_start).unwrap_or(Nanos::MIN);
        self.asked_from.set(filter.pinned(Field::EventId).is_none().then_some(start));
        Ok(())
    }

    /// What the answer to the last question must add, if records are missing from it.
    pub fn take_shortfall(&self) -> Result<Option<String>> {
        let Some(start) = self.asked_from.take() else { return Ok(None) };
        let removed = self.removed_up_to()?.filter(|removed| start <= *removed).map(|removed| {
            format!(
                "This reaches back past what is kept: records from up to {} were deleted to stay \
                 within store.max_size or store.max_age.",
                time::to_local(removed)
            )
        });
        let lost = self.standing_loss()?.map(|(salvage, _)| {
            format!("This may be incomplete, because {salvage}. See `hooktel status`.")
        });
        Ok(removed.into_iter().chain(lost).reduce(|first, second| format!("{first} {second}")))
    }
}
