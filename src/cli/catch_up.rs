//! Brings the store up to date with the agents' histories before a question, and says so the first
//! time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::import::{ShowProgress, with_progress};
use super::output::counted;
use crate::agents::HistoryPlaces;
use crate::daemon::import::catch_up::{Found, Occasion, catch_up};
use crate::enrich::redact::printable;
use crate::store;
use crate::system::home::Home;
use crate::system::platform;

/// This file lists the agents' folders of which the user has been told that they are read.
const TOLD: &str = "history-explained";

/// It fails only for a damaged store, which must be repaired first. Any other trouble still lets
/// the question be answered.
pub fn before_question(home: &Home) -> Result<()> {
    let found = with_progress(|progress| for_shell(home, progress));
    match found.and_then(|found| explain_once(home, &found)) {
        Err(error) if !store::is_corrupt(&error) => {
            eprintln!("hooktel: {}", printable(&format!("{error:#}")));
            Ok(())
        }
        outcome => outcome,
    }
}

/// Nobody reads what an MCP server says, so the explanation waits for a command.
pub fn before_tool(home: &Home) -> Result<()> {
    for_shell(home, &|_| {}).map(drop)
}

pub fn for_daemon(home: &Home) -> Result<()> {
    platform::yield_to_other_programs();
    catch_up(home, &HistoryPlaces::known(home), Occasion::Routine, &|_| {}).map(drop)
}

fn for_shell(home: &Home, progress: ShowProgress) -> Result<Vec<Found>> {
    catch_up(home, &HistoryPlaces::of_shell(home), Occasion::Question, progress)
        .context("the newest history is not imported yet")
}

fn explain_once(home: &Home, found: &[Found]) -> Result<()> {
    let told = std::fs::read_to_string(home.state(TOLD)).ok();
    let places = HistoryPlaces::known(home);
    let is_read = |folder: &&PathBuf| found.iter().any(|it| it.place.starts_with(folder));
    let folders =
        Vec::from_iter(places.folders().filter(is_read).map(|it| it.display().to_string()));
    let is_in = |told: String| folders.iter().all(|folder| told.lines().any(|it| it == folder));
    if found.is_empty() || told.is_some_and(is_in) {
        return Ok(());
    }
    let mut lines = Vec::new();
    for Found { place, files, bytes } in found {
        let (files, place) = (counted(files, "file"), shown(home, place));
        lines.push(format!("Read {files} ({}) in {place}.", ByteSize(*bytes)));
    }
    let (store, config) = (shown(home, &home.store_file()), shown(home, &home.config_file()));
    lines.push(format!("The records stay on this machine, in {store}."));
    lines.push(format!("To stop this, set import.auto = false in {config}."));
    lines.iter().for_each(|line| eprintln!("{}", printable(line)));
    eprintln!();
    Ok(platform::replace_file(&home.state(TOLD), folders.join("\n").as_bytes())?)
}

fn shown(home: &Home, path: &Path) -> String {
    match home.user_home.as_ref().and_then(|folder| path.strip_prefix(folder).ok()) {
        Some(below) => Path::new("~").join(below).display().to_string(),
        None => path.display().to_string(),
    }
}
