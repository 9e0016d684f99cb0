//! Fills the store from the transcripts that the agents already have.
//!
//! Files that belong together are read as one family. Their rows go through the same settling as
//! live events, so they give the same records with the same ids. Those records are then held
//! against the store: what is new is added, and what an earlier import got wrong is corrected.

mod captured;
mod claims;
mod files;
mod overlap;
mod projects;
mod reconcile;
mod replay;
mod rows;
mod stored;
mod subagents;
mod thread;
mod unwanted;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Result, anyhow};
pub use files::{Found, Transcript, Unread, families};
use serde::Serialize;

use crate::agents::kit::history::Head;
use crate::agents::{self, Agent};
use crate::daemon::capture::Rules;
use crate::model::record::Record;
use crate::store::control::{self, PATIENCE, Request};
use crate::store::{Counter, Revision, Store, UnreadPlace};
use crate::system::config::{Config, Installation, Prices};
use crate::system::home::Home;

const RECORDS_PER_REQUEST: usize = 2000;

#[derive(Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub bytes: u64,
    pub records_added: usize,
    /// Records of an earlier import that were replaced, and those that should not have existed.
    pub records_corrected: usize,
    pub records_removed: usize,
    /// Files whose session was captured live. Only what capture missed was taken from them.
    pub files_already_captured: usize,
    /// Sessions that the capture rules leave out.
    pub sessions_left_out: usize,
    /// Sessions that `forget` has deleted.
    pub sessions_forgotten: usize,
    /// Files that could not be read, or not all of whose rows could.
    pub files_with_trouble: Vec<PathBuf>,
    /// What was wrong with each of those.
    pub troubles: Vec<Unread>,
    /// Rows of a shape that hooktel does not know.
    pub rows_not_understood: i64,
    /// Sessions whose tokens differ from the agent's own total.
    pub sessions_that_disagree: usize,
    /// The store has reached `max_size`, so that its oldest records go.
    pub store_is_full: bool,
}

impl Summary {
    pub fn note(&mut self, unread: Unread) {
        if !self.files_with_trouble.contains(&unread.path) {
            self.files_with_trouble.push(unread.path.clone());
        }
        if !self.troubles.contains(&unread) {
            self.troubles.push(unread);
        }
    }
}

/// Has `status` and `doctor` tell what could not be read in an agent's own places. A transcript's
/// path names a project and a session, so only the place is kept.
pub fn keep_unread(
    home: &Home,
    places: &[(&'static Agent, Vec<PathBuf>)],
    troubles: &[Unread],
) -> Result<()> {
    let mut revision = Revision::default();
    for (agent, places) in places {
        let mut counts = BTreeMap::new();
        for unread in troubles.iter().filter(|it| it.agent_tool == agent.tool) {
            let place = places.iter().find(|place| unread.path.starts_with(place));
            *counts.entry((place.unwrap_or(&unread.path), unread.trouble)).or_default() += 1;
        }
        let unread =
            counts.into_iter().map(|((place, trouble), files): ((&PathBuf, _), _)| UnreadPlace {
                agent_tool: agent.tool.to_owned(),
                place: place.display().to_string(),
                trouble,
                files,
            });
        revision.unread.push((agent.tool.to_owned(), unread.collect()));
    }
    control::ask(home, &Request::Revise(revision), PATIENCE).map(drop)
}

/// Reads while the daemon stores. `heads` are those of all transcripts that were
/// found, which tell the projects of folders. `progress` gets the bytes read so far.
pub fn import(
    home: &Home,
    families: &[Vec<Transcript>],
    heads: &[Head],
    progress: &dyn Fn(u64),
) -> Result<Summary> {
    let config = Config::load(home)?;
    let mut classifier =
        agents::classifier(&config, &Installation::load_or_create(home)?.fingerprint_key);
    for head in heads {
        // The folder may no longer be there.
        if let Some(folder) = head.folder.as_deref().filter(|_| head.is_in_repository) {
            classifier.projects.learn(folder, head.remote.as_deref(), head.branch.as_deref());
        }
    }
    control::ask(home, &Request::Sync, PATIENCE)?;
    let store = Store::open(&home.store_file())?;
    let expired_before = store.counter(Counter::RecordsExpired)?;
    let prices = Prices::with_overrides(&config.prices);
    let mut unwanted = unwanted::Unwanted::new(&store, Rules::new(&config.capture, home))?;
    let (sender, requests) = sync_channel(2);

    std::thread::scope(|scope| {
        let storing = scope.spawn(|| {
            let send = |request| Ok(control::ask(home, &request, PATIENCE)?.added);
            requests.into_iter().map(send).sum::<Result<usize>>()
        });
        let mut outbox =
            Outbox { sender, added: Vec::new(), revision: Revision::default(), is_closed: false };
        let mut summary = Summary::default();
        let (mut claimed, mut files) = (claims::Claims::default(), HashSet::new());
        let mut rows = rows::Rows::start(scope, &classifier, families)?;
        for family in families {
            let mut reading = replay::Reading::new(&classifier, &store, family, &mut claimed);
            for transcript in family {
                let read_before = summary.bytes;
                let progress = |bytes| progress(read_before + bytes);
                // Each request is looked up in the store, which is far quicker within one snapshot.
                let troubles = store.snapshot(|| reading.read(transcript, &mut rows, &progress))?;
                files.insert(&transcript.path);
                summary.bytes += transcript.bytes;
                for trouble in troubles {
                    let (agent_tool, path) = (transcript.agent.tool, transcript.path.clone());
                    summary.note(Unread { agent_tool, path, trouble });
                }
            }
            let reconciler =
                reconcile::Reconciler { store: &store, config: &config, prices: &prices };
            let mut read = reading.finish()?;
            unwanted.remove_from(&mut read, &mut summary)?;
            reconciler.reconcile(read, family, &mut outbox, &mut summary)?;
            if outbox.is_closed {
                break;
            }
        }
        summary.files = files.len();
        outbox.send();
        drop(outbox);
        summary.records_added = storing.join().map_err(|_| anyhow!("storing failed"))??;
        let has_lost_some = store.counter(Counter::RecordsExpired)? > expired_before;
        summary.store_is_full = store.size()? > config.store.max_size.as_u64()
            || has_lost_some && config.store.max_age.is_none();
        Ok(summary)
    })
}

/// Gathers changes into requests to the daemon.
struct Outbox {
    sender: SyncSender<Request>,
    added: Vec<Record>,
    revision: Revision,
    /// The daemon has refused a request, so there is no use in reading on.
    is_closed: bool,
}

impl Outbox {
    fn send_if_full(&mut self) {
        if self.added.len() + self.revision.size() >= RECORDS_PER_REQUEST {
            self.send();
        }
    }

    fn send(&mut self) {
        let records = std::mem::take(&mut self.added);
        let revision = std::mem::take(&mut self.revision);
        if revision.size() > 0 {
            self.is_closed |= self.sender.send(Request::Revise(revision)).is_err();
        }
        if !records.is_empty() {
            self.is_closed |= self.sender.send(Request::Append { records, note: None }).is_err();
        }
    }
}
