//! Finds a record by its event id.
//!
//! Derived ids are hashes, so adding each to an index at once would rewrite a page of that index
//! for nearly every record. Instead the table `event_ids` covers the records up to a counter, and
//! grows in sorted batches. The ids of later records are kept in memory, and any connection can
//! read those from the records themselves. No id is ever in neither place.

use anyhow::Result;
use foldhash::HashMap;
use rusqlite::params;

use super::counters::Counter;
use super::{Store, WorkingSpace, Writer};
use crate::model::record::EventId;

/// A batch is worth its writes from this size on.
const SMALLEST_BATCH: usize = 4096;
/// A daemon that is never quiet starts one at this size, which bounds its memory.
const LARGEST_BATCH: usize = 100_000;
/// How many ids one transaction adds. A quiet daemon takes small steps, since a hook may come.
const QUIET_STEP: usize = 512;
const BUSY_STEP: usize = 16_384;

type Head = [u8; 8];

fn head_of(event_id: EventId) -> Head {
    event_id.head().to_be_bytes()
}

/// The ids of the records that the table does not cover. Some may have been removed since.
#[derive(Default)]
pub(super) struct RecentIds {
    ids: HashMap<EventId, i64>,
    indexed_through: i64,
    read_through: i64,
    /// The writer adds each new record itself, and some readers have no use for them.
    is_always_current: bool,
}

/// The part of a batch that is still to be added.
pub(super) struct Batch {
    through: i64,
    sorted: std::vec::IntoIter<EventId>,
}

impl Store {
    pub(super) fn id_of(&self, event_id: EventId) -> Result<Option<i64>> {
        if !self.recent_ids.borrow().is_always_current {
            self.read_recent_ids()?;
        }
        let recent = self.recent_ids.borrow().ids.get(&event_id).copied();
        if let Some(id) = recent {
            return self.one(
                "SELECT id FROM records WHERE id = ? AND event_id = ?",
                params![id, event_id.0],
            );
        }
        let sql = "SELECT id FROM event_ids CROSS JOIN records USING (id) WHERE head = ? AND event_id = ?";
        self.one(sql, params![head_of(event_id), event_id.0])
    }

    /// Makes finding a record by its event id quicker, for a reader that looks for none of those
    /// that are stored from now on.
    pub fn load_recent_ids(&self) -> Result<()> {
        self.snapshot(|| self.read_recent_ids())?;
        self.recent_ids.borrow_mut().is_always_current = true;
        Ok(())
    }

    fn read_recent_ids(&self) -> Result<()> {
        let mut recent = self.recent_ids.borrow_mut();
        recent.forget_through(self.counter(Counter::IdsIndexedThrough)?);
        let sql = "SELECT id, CAST(event_id AS BLOB) FROM records WHERE id > ? ORDER BY id";
        let after = recent.read_through.max(recent.indexed_through);
        for (id, event_id) in self.all(sql, [after], |row| Ok((row.get(0)?, row.get(1).ok())))? {
            recent.ids.extend(event_id.map(|bytes| (EventId(bytes), id)));
            recent.read_through = id;
        }
        Ok(())
    }
}

impl RecentIds {
    fn forget_through(&mut self, indexed_through: i64) {
        if indexed_through != self.indexed_through {
            self.indexed_through = indexed_through;
            self.ids.retain(|_, id| *id > indexed_through);
            self.ids.shrink_to(SMALLEST_BATCH);
        }
    }
}

impl Writer {
    pub(super) fn note_event_id(&self, event_id: EventId, id: i64) {
        self.recent_ids.borrow_mut().ids.insert(event_id, id);
    }

    pub(super) fn forget_event_id(&self, event_id: EventId, id: i64) -> Result<()> {
        self.recent_ids.borrow_mut().ids.remove(&event_id);
        self.run("DELETE FROM event_ids WHERE head = ? AND id = ?", params![head_of(event_id), id])
            .map(drop)
    }

    /// Whether a quiet moment could be used to add ids to the table.
    pub fn has_ids_to_index(&self) -> bool {
        self.recent_ids.borrow().ids.len() >= SMALLEST_BATCH
    }

    /// Adds some ids to the table, as a part of the present transaction, if it is time to.
    pub fn index_ids(&mut self, is_quiet: bool, space: WorkingSpace) -> Result<()> {
        let (threshold, step) =
            if is_quiet { (SMALLEST_BATCH, QUIET_STEP) } else { (LARGEST_BATCH, BUSY_STEP) };
        if self.recent_ids.borrow().ids.len() < threshold {
            return Ok(());
        }
        let mut batch = self.id_batch.take().unwrap_or_else(|| self.new_batch());
        for event_id in batch.sorted.by_ref().take(step.min(space.ids_per_commit())) {
            // Its record may have been removed since the batch was made.
            let id = self.recent_ids.borrow().ids.get(&event_id).copied();
            if let Some(id) = id {
                let row = params![head_of(event_id), id];
                self.run("INSERT OR IGNORE INTO event_ids VALUES (?, ?)", row)?;
            }
        }
        if batch.sorted.len() > 0 {
            self.id_batch = Some(batch);
            return Ok(());
        }
        self.recent_ids.borrow_mut().forget_through(batch.through);
        self.set_counter(Counter::IdsIndexedThrough, batch.through)
    }

    fn new_batch(&self) -> Batch {
        let recent = self.recent_ids.borrow();
        let mut sorted: Vec<EventId> = recent.ids.keys().copied().collect();
        sorted.sort_unstable_by_key(|event_id| event_id.head());
        Batch { through: self.newest_id(), sorted: sorted.into_iter() }
    }
}
