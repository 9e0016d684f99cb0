//! Imports what is new without being asked, before a question and from time to time.

mod schedule;
mod stamp;
mod survey;

use anyhow::{Result, bail};
pub use schedule::repeat;
pub use survey::Found;

use super::{ChosenBy, Mode, Progress, Source, Turn, Wanted, import_in_turn};
use crate::agents::{AGENTS, HistoryPlaces};
use crate::store::{Store, control};
use crate::system::config::Config;
use crate::system::home::Home;
use stamp::Stamp;
use survey::Survey;

/// A shorter id could be a part of any path by chance.
const SHORTEST_ID: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It does not wait for the sessions that hooks are capturing, whose files change all the time.
    Question,
    /// It also takes what the hooks have missed.
    Routine,
}

fn followed_sessions(home: &Home) -> Result<Vec<String>> {
    if !control::is_running(home)? {
        return Ok(Vec::new());
    }
    let open = Store::open(&home.store_file())?.open_sessions()?;
    Ok(open
        .into_iter()
        .map(|(name, _)| name.session_id)
        .filter(|id| id.len() >= SHORTEST_ID)
        .collect())
}

fn is_wanted(config: &Config) -> bool {
    config.import.auto && !config.sample
}

/// Gives the places that hold any history, which is in the store when it returns.
pub fn catch_up(
    home: &Home,
    places: &HistoryPlaces,
    occasion: Occasion,
    progress: &dyn Fn(Progress),
) -> Result<Vec<Found>> {
    let config = Config::load(home);
    if config.as_ref().is_ok_and(|config| !is_wanted(config)) {
        return Ok(Vec::new());
    }
    let source_of =
        |&agent| Source { agent, places: places.of(agent, None), chosen_by: ChosenBy::Agent };
    let sources = Vec::from_iter(AGENTS.iter().map(source_of));
    let survey = Survey::of(&sources, &followed_sessions(home).unwrap_or_default())?;
    if survey.found.is_empty() {
        return Ok(Vec::new());
    }
    // Without its config, it is not known which sessions must stay out.
    let config = config?;
    if let Some(owner) = HistoryPlaces::other_owner(home) {
        bail!(
            "this store has the history of {}; `hooktel import` adds yours to it",
            owner.display()
        );
    }
    if occasion == Occasion::Question {
        // The daemon that is about to start must find these places. A home that cannot be written
        // can still be up to date.
        let _ = places.save(home);
    }
    let wanted = Wanted { sources, since: None, reads_all: false, mode: Mode::Automatic };
    let stamp = || Stamp::of(home, &config, &wanted.sources, survey.digests);
    let is_current = || stamp().is_some_and(|stamp| stamp.is_as_saved(home, occasion));
    if is_current() {
        return Ok(survey.found);
    }
    let turn = Turn::wait_for(home)?;
    // The import that had its turn before may have read the same files.
    if !is_current() {
        control::migrate(home)?;
        let before = stamp();
        let summary = import_in_turn(home, &wanted, progress, &turn)?;
        // A `forget` or a repair may have come in between.
        let after = stamp().filter(|after| before.is_none_or(|it| after.follows(&it, occasion)));
        after.map_or(Ok(()), |stamp| stamp.save(home, summary.holds_until))?;
    }
    Ok(survey.found)
}
