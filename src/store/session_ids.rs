//! Shortens sessions' ids for people, and finds the session that a short id stands for.

use anyhow::{Result, bail, ensure};

use super::{SessionRow, Store};
use crate::model::record::{Field, Filter};

/// A condition takes no shorter text for the start of an id, because it may be a whole id that the
/// store does not have.
const SHORTEST: usize = 8;
/// The characters of a version 7 UUID that hold its time.
const TIME_IN_UUID: usize = 13;
/// The characters that follow a prefix such as `ses_`, which also start with a time.
const AFTER_PREFIX: usize = 12;
const LISTED_CANDIDATES: usize = 5;

/// How much of an id is unlikely to be shared, even by a session that has yet to start.
fn usual_length(id: &str) -> usize {
    let is_ordered_uuid = id.len() == 36 && id.as_bytes()[14] == b'7';
    match id.find('_').filter(|end| *end < SHORTEST) {
        _ if is_ordered_uuid => TIME_IN_UUID,
        Some(end_of_prefix) => end_of_prefix + 1 + AFTER_PREFIX,
        None => SHORTEST,
    }
}

impl Store {
    /// A start of the id that no other session's has.
    pub fn short_id(&self, id: &str) -> Result<String> {
        let neighbours =
            ["session_id < ? ORDER BY session_id DESC", "session_id > ? ORDER BY session_id"];
        let mut length = usual_length(id);
        for side in neighbours {
            let sql = format!(
                "SELECT CAST(session_id AS TEXT) FROM sessions WHERE last_time IS NOT NULL AND {side} LIMIT 1"
            );
            let neighbour: String = self.one(&sql, [id])?.unwrap_or_default();
            let pairs = id.bytes().zip(neighbour.bytes());
            let shared = pairs.take_while(|(own, other)| own == other).count();
            length = length.max(shared + 1);
        }
        Ok(id[..id.ceil_char_boundary(length)].to_owned())
    }

    /// Finds a session by its id, by a start of its id that no other shares, or as `last`.
    pub fn session(&self, wanted: &str) -> Result<Option<SessionRow>> {
        if wanted == "last" {
            return self.last_session(false);
        }
        let sql = "AND session_id >= ?1 AND session_id < ?1 || char(1114111)
                   ORDER BY session_id = ?1 DESC, last_time DESC";
        let mut found = self.session_rows(sql, [wanted])?.into_iter();
        let Some(best) = found.next() else { return Ok(None) };
        let others: Vec<SessionRow> = found.filter(|it| it.session_id != best.session_id).collect();
        if others.is_empty() || best.session_id == wanted {
            return Ok(Some(best));
        }
        let latest = [&best].into_iter().chain(&others).take(LISTED_CANDIDATES);
        let ids = latest.map(|it| self.short_id(&it.session_id)).collect::<Result<Vec<_>>>()?;
        bail!(
            "several sessions start with {wanted:?} ({} in all), such as {}; give more of the id",
            others.len() + 1,
            ids.join(", ")
        )
    }

    /// Replaces `last` or a short id by the stored `session_id`, and refuses a period that nothing
    /// can be in.
    pub fn resolve(&self, mut filter: Filter) -> Result<Filter> {
        ensure!(
            filter.range().start <= filter.range().end,
            "`since` is later than `until`; swap them"
        );
        for condition in &mut filter.conditions {
            if condition.field == Field::SessionId
                && let Some(id) = condition.whole_value_mut()
                && (id == "last" || id.len() >= SHORTEST)
                && let Some(session) = self.session(id)?
            {
                *id = session.session_id;
            }
        }
        Ok(filter)
    }
}
