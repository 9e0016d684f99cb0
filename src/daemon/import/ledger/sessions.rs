//! Tells whether sessions are in the store as an import has left them.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::store::{SessionHash, Standing, Store};

/// A session and its mark.
#[derive(Serialize, Deserialize)]
pub struct SessionFact(SessionHash, u64);

/// The store's sessions at one moment.
pub struct Sessions {
    standings: HashMap<SessionHash, Standing>,
    /// Those that this import has worked on since.
    touched: HashSet<SessionHash>,
}

impl Sessions {
    pub fn of(store: &Store) -> Result<Sessions> {
        Ok(Sessions { standings: store.snapshot(|| store.standings())?, touched: HashSet::new() })
    }

    fn standing(&self, session: SessionHash) -> Standing {
        self.standings.get(&session).copied().unwrap_or_default()
    }

    pub fn touch(&mut self, session_id: &str) {
        // The files that name no session have nothing to do with each other.
        if !session_id.is_empty() {
            self.touched.insert(SessionHash::of(session_id));
        }
    }

    pub fn upholds(&self, facts: &[SessionFact]) -> bool {
        facts.iter().all(|SessionFact(session, mark)| {
            self.standing(*session).mark == *mark && !self.touched.contains(session)
        })
    }

    /// How an import has left a session, unless the daemon may have had a hand in that.
    pub fn fact_after_import(&self, before: &Sessions, session_id: &str) -> Option<SessionFact> {
        let session = SessionHash::of(session_id);
        let now = self.standing(session);
        let may_have_hooks_since = now.is_captured && now != before.standing(session);
        (!now.is_settling && !may_have_hooks_since).then_some(SessionFact(session, now.mark))
    }
}
