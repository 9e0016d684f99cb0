//! Says what an import has done.

use std::ops::AddAssign;
use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};

use crate::agents::kit::history::Trouble;
use crate::model::record::time::Nanos;

#[derive(Default, Serialize)]
pub struct Summary {
    /// The files that were read, and their size.
    pub files: usize,
    pub bytes: u64,
    /// The files that were not, because they would give what they gave before.
    pub files_unchanged: usize,
    pub records_added: usize,
    /// Records of an earlier import that were replaced, and those that should not have existed.
    pub records_corrected: usize,
    pub records_removed: usize,
    #[serde(flatten)]
    pub tally: Tally,
    /// Files that could not be read, or not all of whose rows could.
    pub files_with_trouble: Vec<PathBuf>,
    /// What was wrong with each of those.
    pub troubles: Vec<Unread>,
    /// The store has reached `max_size`, so that its oldest records go.
    pub store_is_full: bool,
    /// Until then, the same files would give the same records.
    #[serde(skip)]
    pub holds_until: Nanos,
}

impl Summary {
    pub fn hold_no_later_than(&mut self, time: Option<Nanos>) {
        self.holds_until = self.holds_until.min(time.unwrap_or(Nanos::MAX));
    }

    pub fn note(&mut self, unread: Unread) {
        if !self.files_with_trouble.contains(&unread.path) {
            self.files_with_trouble.push(unread.path.clone());
        }
        if !self.troubles.contains(&unread) {
            self.troubles.push(unread);
        }
    }
}

/// What holds for some files each time that they are imported, so also when they are unchanged.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Files whose session was captured live. Only what capture missed was taken from them.
    pub files_already_captured: usize,
    /// Sessions that the capture rules leave out.
    pub sessions_left_out: usize,
    /// Sessions that `forget` has deleted.
    pub sessions_forgotten: usize,
    /// Rows of a shape that hooktel does not know.
    pub rows_not_understood: i64,
    /// Sessions whose tokens differ from the agent's own total.
    pub sessions_that_disagree: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Tally) {
        self.files_already_captured += more.files_already_captured;
        self.sessions_left_out += more.sessions_left_out;
        self.sessions_forgotten += more.sessions_forgotten;
        self.rows_not_understood += more.rows_not_understood;
        self.sessions_that_disagree += more.sessions_that_disagree;
    }
}

/// A file or folder that could not be read, or not all of it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Unread {
    pub agent_tool: &'static str,
    pub path: PathBuf,
    #[serde(rename = "cause", serialize_with = "in_words")]
    pub trouble: Trouble,
}

fn in_words<S: Serializer>(trouble: &Trouble, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(trouble.cause())
}
