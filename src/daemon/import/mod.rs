//! Fills the store from the transcripts that the agents already have.
//!
//! 1. `listing` and `files` find the histories, and `families` sorts those that belong together.
//! 2. `ledger` tells which families are unchanged since they were last imported.
//! 3. `reader` has each of the others `replay`ed on a worker. Their rows go through the same
//!    settling as live events, so they give the same records with the same ids.
//! 4. `run` takes the results in order, and has `reconcile` hold them against the store: what is new
//!    is added, and what an earlier import got wrong is corrected.
//!
//! `catch_up` does all this without being asked, unless a quick look shows that nothing is new.

pub mod catch_up;
mod families;
mod files;
mod ledger;
mod listing;
mod mode;
mod outbox;
mod projects;
mod reader;
mod reconcile;
mod replay;
mod repositories;
mod run;
mod summary;
mod thread;
mod turn;
mod unread;
mod unwanted;

use anyhow::Result;
pub use listing::{ChosenBy, Source};
pub use mode::Mode;
pub use run::Progress;
pub use summary::{Summary, Unread};

use crate::agents;
use crate::agents::kit::history::Trouble;
use crate::insight::capture::Rules;
use crate::model::record::time::{self, Nanos};
use crate::store::control::{self, PATIENCE, Request};
use crate::store::{Counter, Store};
use crate::system::config::{Config, Installation};
use crate::system::home::Home;
use crate::system::workers;
use families::{Family, Member};
use ledger::{Disk, Key, Ledger};
use listing::Listing;
use outbox::Change;
use reader::Reader;
use repositories::Repositories;
use run::Run;
use turn::Turn;

/// What to import.
pub struct Wanted {
    pub sources: Vec<Source>,
    /// Only the families of which a file was written to since this time.
    pub since: Option<Nanos>,
    /// Also the files that are unchanged.
    pub reads_all: bool,
    pub mode: Mode,
}

pub fn import(home: &Home, wanted: &Wanted, progress: &dyn Fn(Progress)) -> Result<Summary> {
    import_in_turn(home, wanted, progress, &Turn::wait_for(home)?)
}

fn import_in_turn(
    home: &Home,
    wanted: &Wanted,
    progress: &dyn Fn(Progress),
    _turn: &Turn,
) -> Result<Summary> {
    let config = Config::load(home)?;
    let installation = Installation::load_or_create(home)?;
    let listing = workers::with(|workers| {
        let listing = workers.start(|| Listing::of(&wanted.sources));
        // This may have to start the daemon.
        control::ask(home, &Request::Sync, PATIENCE)?;
        listing.wait()
    })?;
    let store = Store::open(&home.store_file())?;
    let expired_before = store.counter(Counter::RecordsExpired)?;
    let key = Key::new(&installation, home, &config, &store, &wanted.sources)?;
    let mut ledger = Ledger::load(&store, &wanted.sources)?;
    if wanted.reads_all {
        ledger.disregard();
    }

    let disk = Disk::new(&key, &wanted.sources, &listing);
    let (files, unopened) = files::outline(&listing.histories, &disk, &mut ledger)?;
    let members = Member::all_of(&files);
    let mut classifier = agents::classifier(&config, &installation.fingerprint_key);
    let repositories = Repositories::learn(&mut classifier.projects, &members, &key);
    let families = Family::all_of(members);

    let reader = Reader::new(home, &classifier, &disk, &repositories, time::now());
    let rules = Rules::new(&config.capture, home);
    let mut run = Run::new(&reader, &store, &config, rules, wanted.mode)?;
    let plan = run.plan(&families, wanted.since, &mut ledger);
    let sent = outbox::with(home, |outbox| run.carry_out(plan, outbox, progress))?;

    let has_lost_some = store.counter(Counter::RecordsExpired)? > expired_before;
    run.note_in(&mut ledger, has_lost_some)?;
    let mut summary = Summary {
        records_added: sent.added,
        records_corrected: sent.corrected,
        records_removed: sent.withdrawn,
        store_is_full: store.size()? > config.store.max_size.as_u64()
            || has_lost_some && config.store.max_age.is_none(),
        ..run.into_summary()
    };
    listing.unread.iter().chain(&unopened).for_each(|unread| summary.note(unread.clone()));
    if summary.troubles.iter().any(|unread| unread.trouble == Trouble::Locked) {
        summary.holds_until = time::now();
    }
    let unread = unread::changes(&store, wanted, &summary.troubles)?;
    let mut notes = unread.into_iter().chain(ledger.into_changes().map(Change::Ledger));
    outbox::with(home, |outbox| notes.try_for_each(|change| outbox.put(change)))?;
    Ok(summary)
}
