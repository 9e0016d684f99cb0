//! Makes a new store from all that can be read of a damaged one, which is then set aside.
//!
//! The new store is finished under another name before the old one is moved, so the daemon can be
//! killed at any point.

mod mending;
mod pages;
mod spare;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rusqlite::types::Value;
use rusqlite::{OpenFlags, params_from_iter};
use serde::{Deserialize, Serialize};

use super::{PAGE_SIZE, Store, Writer, migrations, set_aside, side_file};
use crate::model::record::time::{self, Nanos, rfc3339};
use crate::system::platform;
use pages::{Pages, Row};
use spare::Layout;

const NOTE: &str = "salvage";
pub(super) const SPARE: &str = ".spare";
const DRAFT: &str = ".salvaging";
const FINISHED: &str = ".salvaged";
/// The last format whose stores have no spare copy of their version.
const LAST_WITHOUT_SPARE: usize = 4;

/// The tables that are copied, each with what its loss means. The others follow from the records.
const TABLES: [(&str, Option<&str>); 16] = [
    ("records", None),
    ("sessions", Some("the state of running sessions")),
    ("session_states", Some("the state of running sessions")),
    ("threads", Some("the state of running sessions")),
    ("native", Some("native telemetry that waited")),
    ("unplaced", Some("native telemetry that waited")),
    ("cursors", Some("how far the exporters were")),
    ("refusals", Some("the backends' refusals")),
    ("series", Some("the totals of metrics")),
    ("counters", Some("the counts of payloads")),
    ("notes", Some("the last check and known set-ups")),
    ("placements", Some("which sessions were left out")),
    ("forgotten", Some("the list of what was forgotten")),
    ("edits", Some("the hashes of edited lines")),
    ("folders", Some("the hashes of edited lines")),
    ("unsendable", None),
];

/// What a salvage has found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Salvage {
    #[serde(with = "rfc3339")]
    pub time: Nanos,
    pub records_kept: i64,
    /// It is absent if not even their number could be read.
    pub records_lost: Option<i64>,
    /// What else was lost, wholly or in part.
    pub also_lost: Vec<String>,
}

impl Salvage {
    pub fn is_whole(&self) -> bool {
        self.records_lost == Some(0) && self.also_lost.is_empty()
    }
}

impl std::fmt::Display for Salvage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the store was damaged, and was repaired at {}: ", time::to_local(self.time))?;
        let kept = self.records_kept;
        match self.records_lost {
            _ if self.is_whole() => return f.write_str("nothing was lost"),
            Some(lost) => write!(f, "{lost} of {} records were lost", kept + lost)?,
            None => write!(f, "{kept} records could be read, and an unknown number were lost")?,
        }
        self.also_lost.iter().try_for_each(|part| write!(f, ", and some of {part}"))
    }
}

/// Gives the path to which the damaged store was moved.
pub fn replace(store: &Path) -> Result<PathBuf> {
    let length = |suffix| fs::metadata(side_file(store, suffix)).map_or(0, |file| file.len());
    let needed = length("") + length("-wal");
    ensure!(
        platform::free_space(store).is_none_or(|free| free > needed),
        "repairing it takes {} of free space",
        ByteSize(needed)
    );
    let draft = side_file(store, DRAFT);
    if let Err(error) = rebuild(store, &draft) {
        let _ = fs::remove_file(&draft);
        return Err(error.context("cannot repair it; to begin anew, move it away"));
    }
    fs::rename(&draft, side_file(store, FINISHED))?;
    let aside = set_aside::move_away(store)?;
    finish(store)?;
    Ok(aside)
}

/// Completes a replacement that was interrupted, or drops one that had not moved anything yet.
pub(super) fn finish(store: &Path) -> Result<()> {
    set_aside::finish_interrupted_moves(store).context("cannot set a damaged store aside")?;
    let finished = side_file(store, FINISHED);
    let _ = fs::remove_file(side_file(store, DRAFT));
    match (finished.exists(), store.exists()) {
        (true, true) => fs::remove_file(finished)?,
        (true, false) => fs::rename(finished, store)?,
        (false, _) => {}
    }
    Ok(())
}

fn rebuild(damaged: &Path, draft: &Path) -> Result<()> {
    let mut layout = spare::layout(damaged);
    let mut pages = Pages::open(damaged, layout.page_size.unwrap_or(PAGE_SIZE as usize))?;
    read_schema(&mut pages, &mut layout)?;
    let version = pages.user_version().or(layout.version).unwrap_or(LAST_WITHOUT_SPARE).max(1);
    let tables = migrations::tables_of(version)?;

    let _ = fs::remove_file(draft);
    platform::create_private_file(draft)?;
    let new = Store::connect(draft, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    new.connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF;
         PRAGMA fullfsync = ON; BEGIN; {tables} DELETE FROM counters; PRAGMA user_version = {version}; COMMIT"
    ))?;
    let mut report = Salvage { time: time::now(), ..Salvage::default() };
    let mut is_count_known = false;
    for (table, meaning) in TABLES {
        let is_whole = new.copy_table(table, &mut pages, layout.roots.get(table).copied())?;
        let has_spare = !is_whole && new.fill_from_spare(damaged, table).is_ok();
        is_count_known |= is_whole && matches!(table, "records" | "counters");
        // The copy of that list is always current.
        let is_restored = is_whole || has_spare && table == "forgotten";
        report.also_lost.extend(meaning.filter(|_| !is_restored).map(str::to_owned));
    }
    report.also_lost.dedup();
    new.migrate()?;
    new.index_all_event_ids()?;

    let mut writer = Writer::on(new)?;
    writer.begin()?;
    let count = writer.mend()?;
    report.records_kept = count.kept;
    report.records_lost = is_count_known.then_some(count.lost);
    writer.set_note(NOTE, &serde_json::to_vec(&report)?)?;
    writer.commit()
}

fn read_schema(pages: &mut Pages, layout: &mut Layout) -> Result<()> {
    let add_table = |row: Row| {
        if let [Value::Text(kind), Value::Text(name), _, Value::Integer(root), _] = &row.values[..]
            && kind == "table"
        {
            layout.roots.insert(name.clone(), *root as u32);
        }
        Ok(())
    };
    pages.walk(1, add_table).map(drop)
}

impl Store {
    pub fn last_salvage(&self) -> Result<Option<Salvage>> {
        Ok(self.note(NOTE)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// What the last salvage has lost, for as long as the user keeps the damaged file.
    pub fn standing_loss(&self) -> Result<Option<(Salvage, PathBuf)>> {
        let salvage = self.last_salvage()?.filter(|salvage| !salvage.is_whole());
        let damaged_file = || set_aside::list(self.connection.path()?.as_ref()).pop();
        Ok(salvage.and_then(|salvage| Some((salvage, damaged_file()?))))
    }

    /// Fails as corrupt if any page is damaged. It reads through a connection of its own, which has
    /// no page in its cache.
    pub fn verify(&self) -> Result<()> {
        let path = self.connection.path().context("the store has no file")?;
        let verdict: Option<String> =
            Store::connect_read_only(path.as_ref())?.one("PRAGMA integrity_check(1)", [])?;
        verdict.filter(|verdict| verdict != "ok").map_or(Ok(()), |cause| Err(super::corrupt(cause)))
    }

    /// Says whether all of the table was there. One that this format lacks is whole.
    fn copy_table(&self, table: &str, pages: &mut Pages, root: Option<u32>) -> Result<bool> {
        // A table without row ids stores its key first.
        let sql = "SELECT c.name, c.pk AND c.type = 'INTEGER' AND NOT t.wr
                   FROM pragma_table_info(?1) c, pragma_table_list(?1) t
                   ORDER BY iif(t.wr AND c.pk, c.pk - 100, c.cid)";
        let columns: Vec<(String, bool)> = self.all(sql, [table], |row| Ok(row.try_into()?))?;
        let Some(root) = root else { return Ok(columns.is_empty()) };
        let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str()));
        // A row from before a migration lacks the columns that it added.
        let inserts = Vec::from_iter((1..=names.len()).map(|count| {
            let (names, marks) = (names[..count].join(", "), vec!["?"; count].join(", "));
            format!("INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})")
        }));
        let id_column = columns.iter().position(|(_, is_row_id)| *is_row_id);
        let mut all_fit = true;
        self.run("BEGIN", [])?;
        let is_whole = pages.walk(root, |Row { id, mut values }| {
            if let Some((slot, id)) = id_column.and_then(|at| values.get_mut(at)).zip(id) {
                *slot = Value::Integer(id);
            }
            let insert = values.len().checked_sub(1).and_then(|last| inserts.get(last));
            all_fit &= insert.map_or(Ok(0), |sql| self.run(sql, params_from_iter(values)))? == 1;
            Ok(())
        })?;
        self.run("COMMIT", [])?;
        Ok(is_whole && all_fit)
    }
}
