//! Keeps how well each session's agent was understood. A session's check is replaced whole, so
//! reading a transcript again counts nothing twice.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{SessionName, Store, Writer};
use crate::model::check::SessionCheck;
use crate::model::record::time::{self, Nanos};

/// The checks are kept in the `series` table, in this family.
const FAMILY: &str = "session checks";

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedCheck {
    pub agent_tool: String,
    pub saved_at: Nanos,
    pub check: SessionCheck,
}

fn key_of(session: &SessionName) -> String {
    format!("{} {}", session.agent_tool, session.session_id)
}

impl Store {
    pub fn checks(&self) -> Result<Vec<SavedCheck>> {
        self.series(FAMILY, |_, value| Ok(serde_json::from_slice(value)?))
    }

    pub fn check_of(&self, session: &SessionName) -> Result<Option<SavedCheck>> {
        let sql = "SELECT CAST(value AS BLOB) FROM series WHERE family = ? AND key = ?";
        let value: Option<Vec<u8>> = self.one(sql, [FAMILY, &key_of(session)])?;
        Ok(value.and_then(|value| serde_json::from_slice(&value).ok()))
    }
}

impl Writer {
    pub fn save_check(&self, session: &SessionName, check: SessionCheck) -> Result<()> {
        if check.is_empty() {
            return self.set_series(FAMILY, &key_of(session), None);
        }
        let saved =
            SavedCheck { agent_tool: session.agent_tool.clone(), saved_at: time::now(), check };
        self.set_series(FAMILY, &key_of(session), Some(&serde_json::to_vec(&saved)?))
    }
}
