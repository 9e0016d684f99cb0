//! Rewrites a store that has the larger pages of format 1. No transaction can hold this, so it
//! follows the migrations.

use std::path::Path;

use anyhow::Result;

use crate::store::space::AMPLE;
use crate::store::{PAGE_SIZE, Store};
use crate::system::platform;

/// Rewriting a larger store would keep commands waiting for too long.
const LARGEST_REWRITTEN: u64 = 64 << 20;

/// It leaves WAL mode to do so, which fails while another connection is open.
pub fn adopt_page_size(store: &Store, path: &Path) -> Result<()> {
    let size = store.size()?;
    let has_room = platform::free_space(path).is_some_and(|free| free > AMPLE + 3 * size);
    if store.page_size()? != PAGE_SIZE && size <= LARGEST_REWRITTEN && has_room {
        store.connection.execute_batch(&format!(
            "PRAGMA journal_mode = DELETE; PRAGMA page_size = {PAGE_SIZE}; VACUUM"
        ))?;
    }
    Ok(())
}
