//! Keeps the writer's sessions in memory, and knows when each open one next needs attention.
//!
//! A session that a transaction has touched is saved in that transaction, so the store never lacks
//! anything that is here. Only open sessions stay in memory afterwards, which retention never
//! removes.

use std::collections::HashMap;

use anyhow::Result;

use super::live_session::LiveSession;
use crate::agents::{self};
use crate::enrich::session::Deadline;
use crate::model::dropped::Dropped;
use crate::model::record::Content;
use crate::model::record::time::Nanos;
use crate::store::{Counter, RowKind, SessionName, SessionState, Snapshot, Writer};
use crate::system::seal::Seal;

/// How many open sessions stay in memory between transactions.
const MAX_KEPT: usize = 32;
/// How many one transaction may hold before some are saved and put away.
const MAX_LOADED: usize = 256;

pub struct Sessions {
    level: Content,
    seal: Seal,
    loaded: HashMap<SessionName, Loaded>,
    /// The deadlines of the open sessions that are not loaded.
    waiting: HashMap<SessionName, Deadline>,
}

struct Loaded {
    live: LiveSession,
    /// `None` if the next save must be a whole one.
    snapshot: Option<Snapshot>,
    is_touched: bool,
}

pub fn new_session(name: &SessionName) -> LiveSession {
    LiveSession::new(agents::named(&name.agent_tool))
}

impl Sessions {
    pub fn new(writer: &Writer, level: Content, seal: Seal) -> Result<Sessions> {
        let open = writer.open_sessions()?.into_iter();
        let waiting = open.map(|(name, due)| (name, Deadline::from(due))).collect();
        Ok(Sessions { level, seal, loaded: HashMap::new(), waiting })
    }

    /// Gives a session to be changed.
    pub fn touch(&mut self, name: &SessionName, writer: &mut Writer) -> Result<&mut LiveSession> {
        if !self.loaded.contains_key(name) {
            if self.loaded.len() >= MAX_LOADED {
                self.save(writer)?;
            }
            let loaded = self.load(name, writer)?;
            self.waiting.remove(name);
            self.loaded.insert(name.clone(), loaded);
        }
        let loaded = self.loaded.get_mut(name).expect("it was just loaded");
        loaded.is_touched = true;
        Ok(&mut loaded.live)
    }

    /// A session whose saved state cannot be read starts anew, and what that state held is counted
    /// as lost.
    fn load(&self, name: &SessionName, writer: &mut Writer) -> Result<Loaded> {
        let mut loaded = Loaded { live: new_session(name), snapshot: None, is_touched: false };
        let Some(saved) = writer.saved_state(name)? else { return Ok(loaded) };
        let read = saved.json().and_then(|json| new_session(name).restore(&json, &self.seal));
        match writer.unless_unreadable(RowKind::SessionState, &name.session_id, read) {
            Some(live) => loaded = Loaded { live, snapshot: Some(saved.snapshot), ..loaded },
            None => writer.count(Counter::PayloadsDropped(Dropped::UnreadableState), saved.held),
        }
        Ok(loaded)
    }

    fn deadlines(&self) -> impl Iterator<Item = (Deadline, &SessionName)> {
        let of_loaded =
            self.loaded.iter().filter_map(|(name, it)| Some((it.live.session.due()?, name)));
        self.waiting.iter().map(|(name, due)| (*due, name)).chain(of_loaded)
    }

    /// The open sessions whose deadlines `is_wanted` picks, the most urgent first.
    pub fn open(&self, is_wanted: impl Fn(Deadline) -> bool) -> Vec<SessionName> {
        let mut open: Vec<_> = self.deadlines().filter(|(due, _)| is_wanted(*due)).collect();
        open.sort_by_key(|(due, name)| (*due, &name.session_id));
        open.into_iter().map(|(_, name)| name.clone()).collect()
    }

    /// Lets go of a session whose rows are about to be deleted.
    pub fn discard(&mut self, name: &SessionName) {
        self.loaded.remove(name);
        self.waiting.remove(name);
    }

    pub fn is_open(&self, name: &SessionName) -> bool {
        self.deadlines().any(|(_, open)| open == name)
    }

    pub fn next_deadline(&self) -> Option<Deadline> {
        self.deadlines().map(|(due, _)| due).min()
    }

    /// Saves a session whole, so that nothing is left of its earlier states.
    pub fn save_anew(&mut self, name: &SessionName, writer: &mut Writer) -> Result<()> {
        self.touch(name, writer)?;
        if let Some(loaded) = self.loaded.get_mut(name) {
            loaded.snapshot = None;
        }
        self.save(writer)
    }

    /// Saves the sessions that were touched, and puts away those that need not stay.
    pub fn save(&mut self, writer: &mut Writer) -> Result<()> {
        let is_crowded = self.loaded.len() > MAX_KEPT;
        let mut kept = HashMap::new();
        for (name, mut loaded) in self.loaded.drain() {
            let was_touched = std::mem::take(&mut loaded.is_touched);
            if was_touched {
                loaded.save(&name, writer, self.level, &self.seal)?;
            }
            let Some(due) = loaded.live.session.due() else { continue };
            if kept.len() < MAX_KEPT && (was_touched || !is_crowded) {
                kept.insert(name, loaded);
            } else {
                self.waiting.insert(name, due);
            }
        }
        self.loaded = kept;
        Ok(())
    }
}

impl Loaded {
    fn save(
        &mut self,
        name: &SessionName,
        writer: &mut Writer,
        level: Content,
        seal: &Seal,
    ) -> Result<()> {
        if let Some(check) = self.live.session.take_changed_check() {
            writer.save_check(name, check)?;
        }
        let session = &self.live.session;
        let state = SessionState {
            json: &self.live.save(level, seal)?,
            due: session.due().map(Nanos::from),
            held: session.held(),
            activity: session.activity().into(),
            wait: session.wait(),
        };
        self.snapshot = Some(writer.save_session(name, &state, self.snapshot.take())?);
        Ok(())
    }
}
