//! Keeps a second copy of the few rows without which a salvaged store would do harm: what was
//! forgotten, how far the exporters are, and where each table starts in the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::OpenFlags;

use crate::store::{Store, side_file};
use crate::system::platform;

const TABLES: [&str; 3] = ["forgotten", "cursors", "counters"];

/// How a store's file is laid out.
#[derive(Default)]
pub struct Layout {
    pub version: Option<usize>,
    pub page_size: Option<usize>,
    /// The first page of each table.
    pub roots: BTreeMap<String, u32>,
}

fn beside(store: &Path) -> PathBuf {
    side_file(store, super::SPARE)
}

/// Gives an empty layout if there is no copy that can be read.
pub fn layout(store: &Path) -> Layout {
    let read = || {
        let spare = Store::connect(&beside(store), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let roots = spare.all("SELECT name, rootpage FROM roots", [], |row| Ok(row.try_into()?))?;
        anyhow::Ok(Layout {
            version: spare.one("SELECT user_version FROM layout", [])?,
            page_size: spare.one("SELECT page_size FROM layout", [])?,
            roots: roots.into_iter().collect(),
        })
    };
    read().unwrap_or_default()
}

impl Store {
    /// Call it outside a transaction.
    pub fn save_spare(&self, store: &Path) -> Result<()> {
        let draft = side_file(store, ".spare.draft");
        let _ = std::fs::remove_file(&draft);
        platform::create_private_file(&draft)?;
        let copies =
            TABLES.map(|it| format!("CREATE TABLE spare.{it} AS SELECT * FROM main.{it};"));
        self.with_spare(&draft, &format!(
            "PRAGMA spare.page_size = 512; PRAGMA spare.journal_mode = OFF; BEGIN; {}
             CREATE TABLE spare.layout AS SELECT * FROM pragma_user_version, pragma_page_size;
             CREATE TABLE spare.roots AS SELECT name, rootpage FROM main.sqlite_schema WHERE type = 'table';
             COMMIT",
            copies.concat()
        ))?;
        Ok(std::fs::rename(draft, beside(store))?)
    }

    /// Adds the copy's rows where this store has none of its own.
    pub(super) fn fill_from_spare(&self, damaged: &Path, table: &str) -> Result<()> {
        let spare = beside(damaged);
        anyhow::ensure!(TABLES.contains(&table) && spare.exists(), "there is no copy of {table}");
        self.with_spare(
            &spare,
            &format!("INSERT OR IGNORE INTO main.{table} SELECT * FROM spare.{table}"),
        )
    }

    fn with_spare(&self, file: &Path, sql: &str) -> Result<()> {
        self.connection.execute("ATTACH ? AS spare", [file.as_os_str().as_encoded_bytes()])?;
        let done = self.connection.execute_batch(sql);
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("ROLLBACK")?;
        }
        self.connection.execute_batch("DETACH spare")?;
        Ok(done?)
    }
}
