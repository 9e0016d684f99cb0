//! Plans the scans that read all of some sessions' narrow rows.

use crate::model::record::time::Nanos;
use crate::model::record::{Field, Filter};
use crate::store::{Entry, SessionRow};

pub struct Pass {
    pub filter: Filter,
    /// Two agents can give their sessions the same id.
    only: Option<i64>,
}

impl Pass {
    /// One pass over the time in which the sessions ended reads most of their rows. Those that began
    /// before it are read one by one up to there, so that an old session does not lengthen the pass.
    pub fn all_over(sessions: &[SessionRow]) -> Vec<Pass> {
        let ends = || sessions.iter().map(|row| row.last_time);
        let (Some(first_end), Some(last_end)) = (ends().min(), ends().max()) else {
            return Vec::new();
        };
        let period =
            |since: Option<Nanos>, until| Filter { since, until: Some(until), ..Filter::default() };
        let own_pass = |row: &SessionRow| Pass {
            filter: period(None, first_end).with(Field::SessionId, &row.session_id),
            only: Some(row.key),
        };
        let shared =
            Pass { filter: period(Some(first_end), last_end.saturating_add(1)), only: None };
        let older = sessions.iter().filter(|row| row.first_time < first_end);
        older.map(own_pass).chain([shared]).collect()
    }

    /// The key of an entry's session, unless another pass reads that.
    pub fn session_of(&self, entry: &Entry) -> Option<i64> {
        entry.session.filter(|key| self.only.is_none_or(|only| only == *key))
    }
}
