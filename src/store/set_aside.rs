//! Moves a damaged store out of the way, with its side files. Nothing is deleted.
//!
//! That takes several renames, and the daemon can be killed between any two. So the store first
//! gets a name that says that the move is unfinished, and whoever finds such a name finishes the
//! move before it makes a new store. The store and its log therefore always end up side by side.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::side_file;
use crate::model::record::time;

const MARK: &str = ".corrupt-";
const UNFINISHED: &str = ".moving";
const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Gives the store's new path.
pub(super) fn move_away(store: &Path) -> io::Result<PathBuf> {
    let aside = side_file(store, &format!("{MARK}{}", time::now() / time::MILLI));
    fs::rename(store, side_file(&aside, UNFINISHED))?;
    finish(store, &aside)?;
    Ok(aside)
}

pub(super) fn finish_interrupted_moves(store: &Path) -> io::Result<()> {
    moved_stores(store, UNFINISHED).iter().try_for_each(|aside| finish(store, aside))
}

/// The stores that were set aside, oldest first.
pub fn list(store: &Path) -> Vec<PathBuf> {
    moved_stores(store, "")
}

fn finish(store: &Path, aside: &Path) -> io::Result<()> {
    // If someone has put a store back meanwhile, the side files are that one's.
    if !store.exists() {
        for suffix in SIDE_FILES {
            let file = side_file(store, suffix);
            if file.exists() {
                fs::rename(file, side_file(aside, suffix))?;
            }
        }
    }
    fs::rename(side_file(aside, UNFINISHED), aside)
}

/// The final path of each moved store whose name now ends in `suffix`.
fn moved_stores(store: &Path, suffix: &str) -> Vec<PathBuf> {
    let Some(Ok(entries)) = store.parent().map(fs::read_dir) else { return Vec::new() };
    let time_in = |name: &str| name.split_once(MARK)?.1.strip_suffix(suffix)?.parse::<u64>().ok();
    let names = entries.flatten().map(|entry| entry.file_name());
    let mut times: Vec<u64> = names.filter_map(|name| time_in(name.to_str()?)).collect();
    times.sort_unstable();
    times.into_iter().map(|time| side_file(store, &format!("{MARK}{time}"))).collect()
}
