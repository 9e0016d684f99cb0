//! Gathers changes into requests, and has the daemon store them while the import goes on.

use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Result, anyhow};

use crate::model::check::SessionCheck;
use crate::model::record::{EventId, Record};
use crate::store::control::{self, PATIENCE, Request};
use crate::store::{LedgerChange, Revision, SessionName, UnreadPlace};
use crate::system::home::Home;

const CHANGES_PER_REQUEST: usize = 2000;

pub enum Change {
    Add(Record),
    Correct(Record),
    Withdraw(EventId),
    /// The `edit_hashes` of a call, which must have been put in before.
    Edits(EventId, String),
    /// An encrypted folder of a session, which must have been put in before.
    Folder(SessionName, Vec<u8>),
    Check(SessionName, SessionCheck),
    /// All that could not be read in an agent's own places.
    Unread(&'static str, Vec<UnreadPlace>),
    Ledger(LedgerChange),
}

/// How many records were changed.
#[derive(Default)]
pub struct Sent {
    pub added: usize,
    pub corrected: usize,
    pub withdrawn: usize,
}

pub struct Outbox {
    sender: SyncSender<Revision>,
    next: Revision,
}

/// Returns once all that `fill` has put in the outbox is stored.
pub fn with(home: &Home, fill: impl FnOnce(&mut Outbox) -> Result<()>) -> Result<Sent> {
    let (sender, revisions) = sync_channel::<Revision>(2);
    let store_all = move || {
        let mut sent = Sent::default();
        for revision in revisions {
            sent.corrected += revision.corrected.len();
            sent.withdrawn += revision.withdrawn.len();
            sent.added += control::ask(home, &Request::Revise(revision), PATIENCE)?.added;
        }
        anyhow::Ok(sent)
    };
    std::thread::scope(|scope| {
        let storing = scope.spawn(store_all);
        let mut outbox = Outbox { sender, next: Revision::default() };
        let filled = fill(&mut outbox).and_then(|()| outbox.send());
        drop(outbox);
        // If the daemon has refused a request, that is why the filling failed.
        let sent = storing.join().map_err(|_| anyhow!("storing failed"))??;
        filled.map(|()| sent)
    })
}

impl Outbox {
    pub fn put(&mut self, change: Change) -> Result<()> {
        let next = &mut self.next;
        match change {
            Change::Add(record) => next.added.push(record)?,
            Change::Correct(record) => next.corrected.push(record),
            Change::Withdraw(id) => next.withdrawn.push(id.to_string()),
            Change::Edits(call, hashes) => next.edits.push((call.to_string(), hashes)),
            Change::Folder(name, sealed) => next.folders.push((name, sealed)),
            Change::Check(name, check) => next.checks.push((name, check)),
            Change::Unread(agent_tool, places) => next.unread.push((agent_tool.into(), places)),
            Change::Ledger(change) => next.ledger.push(change),
        }
        if next.size() >= CHANGES_PER_REQUEST { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        if self.next.size() == 0 {
            return Ok(());
        }
        self.sender.send(std::mem::take(&mut self.next)).map_err(|_| anyhow!("storing failed"))
    }
}
