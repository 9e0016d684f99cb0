//! Remembers whether the capture rules keep a session, for the events that name no folder.
//!
//! A session that is left out must leave nothing, so its id is stored only as a hash.

use anyhow::Result;
use rusqlite::params;

use super::{Store, Writer};
use crate::model::record::EventId;
use crate::model::record::time::{self, DAY, Nanos};

/// A session that is resumed after this long is judged anew.
const REMEMBERED_FOR: Nanos = 90 * DAY;

/// A hash of one of the config's patterns, or of a key of the config.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleId(pub i64);

/// What the rules make of a session, and by which of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Kept(RuleId),
    LeftOut(RuleId),
}

impl Placement {
    pub fn is_kept(self) -> bool {
        matches!(self, Placement::Kept(_))
    }
}

/// What stands for the id of a session, or of a subagent's thread.
pub(super) fn thread_key(id: &str) -> [u8; 16] {
    EventId::derived(&["thread", id]).0
}

impl Store {
    pub fn placement(&self, thread_id: &str) -> Result<Option<Placement>> {
        let sql = "SELECT CAST(is_kept AS INTEGER), CAST(rule AS INTEGER) FROM placements WHERE thread = ?";
        let mut found = self.all(sql, [thread_key(thread_id)], |row| {
            let rule = RuleId(row.get(1)?);
            Ok(if row.get(0)? { Placement::Kept(rule) } else { Placement::LeftOut(rule) })
        })?;
        Ok(found.pop())
    }
}

impl Writer {
    pub fn set_placement(&self, thread_id: &str, placement: Placement) -> Result<()> {
        let (Placement::Kept(rule) | Placement::LeftOut(rule)) = placement;
        let row = params![thread_key(thread_id), placement.is_kept(), rule.0, time::now()];
        self.run("INSERT OR REPLACE INTO placements VALUES (?, ?, ?, ?)", row).map(drop)
    }

    pub fn drop_old_placements(&self, now: Nanos) -> Result<()> {
        self.run("DELETE FROM placements WHERE time < ?", [now - REMEMBERED_FOR]).map(drop)
    }
}
