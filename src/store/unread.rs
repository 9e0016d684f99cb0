//! Keeps what the latest import could not read of each agent's history.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, Writer};
use crate::model::trouble::Trouble;

/// They are kept in the `series` table, in this family.
const FAMILY: &str = "unread histories";

/// The files with one kind of trouble in one of an agent's places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadPlace {
    pub agent_tool: String,
    /// A folder, or a database.
    pub place: String,
    pub trouble: Trouble,
    pub files: usize,
}

impl std::fmt::Display for UnreadPlace {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let UnreadPlace { agent_tool, place, trouble, files } = self;
        let how_much = if trouble.is_of_a_row() { "all of " } else { "" };
        let noun = if *files == 1 { "file" } else { "files" };
        let cause = trouble.cause();
        write!(
            f,
            "import could not read {how_much}{files} {noun} of {agent_tool} at {place:?}: {cause}"
        )
    }
}

impl Store {
    pub fn unread_places(&self) -> Result<Vec<UnreadPlace>> {
        let of_agents: Vec<Vec<UnreadPlace>> =
            self.series(FAMILY, |_, value| Ok(serde_json::from_slice(value)?))?;
        Ok(of_agents.into_iter().flatten().collect())
    }
}

impl Writer {
    pub(super) fn save_unread(&self, agent_tool: &str, unread: &[UnreadPlace]) -> Result<()> {
        let value = serde_json::to_vec(unread)?;
        self.set_series(FAMILY, agent_tool, (!unread.is_empty()).then_some(&value))
    }
}
