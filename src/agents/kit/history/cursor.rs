//! Follows one thread's history from where the last read ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Context, Followed, Position, Reading, Trouble};
use crate::enrich::classify::Classifier;
use crate::model::event::{Evidence, Place, SubagentId};
use crate::model::record::time::Nanos;
use crate::system::platform::Container;

pub struct Cursor {
    pub context: Context,
    /// Where the hook ran that named the file.
    pub container: Option<Container>,
    position: Box<dyn Position>,
    reported: Vec<Trouble>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// What was written after this time is left for later.
    pub until: Option<Nanos>,
    /// A history is created some time after its session starts, so a missing one is not always
    /// trouble.
    pub must_exist: bool,
}

/// A cursor as it stands in a session's saved state.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedCursor {
    pub path: PathBuf,
    /// The path, encrypted, in a state that is saved at the `metadata` level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_path: Option<String>,
    container: Option<Container>,
    place: Place,
    reported: Vec<Trouble>,
    position: Value,
}

impl Cursor {
    fn new(format: &dyn Followed, context: Context) -> Cursor {
        Cursor { context, container: None, position: format.start(), reported: Vec::new() }
    }

    /// A cursor for the thread that `place` belongs to.
    pub fn live(format: &dyn Followed, path: PathBuf, place: &Place) -> Cursor {
        let Place { agent_tool, session, subagent, .. } = place.clone();
        let place = Place { agent_tool, session, subagent, ..Place::default() };
        Cursor::new(format, Context { path, place, ..Context::default() })
    }

    pub fn resume(format: &dyn Followed, saved: SavedCursor) -> serde_json::Result<Cursor> {
        Ok(Cursor {
            position: format.resume(&saved.position)?,
            context: Context { path: saved.path, place: saved.place, ..Context::default() },
            container: saved.container,
            reported: saved.reported,
        })
    }

    pub fn save(&self) -> serde_json::Result<SavedCursor> {
        Ok(SavedCursor {
            path: self.context.path.clone(),
            sealed_path: None,
            container: self.container,
            place: self.context.place.clone(),
            reported: self.reported.clone(),
            position: self.position.save()?,
        })
    }

    /// The subagent whose history this is, or `None` for the main thread's.
    pub fn subagent(&self) -> Option<&SubagentId> {
        self.context.place.subagent.as_ref()
    }

    pub fn knows_its_file(&self) -> bool {
        !self.context.path.as_os_str().is_empty()
    }

    pub fn has_moved(&self) -> bool {
        self.position.has_moved()
    }

    /// Reads on, and gives each kind of trouble the first time that this file has it.
    pub fn follow(
        &mut self,
        classifier: &Classifier,
        limits: Limits,
        take: &mut dyn FnMut(Vec<Evidence>, &Context),
    ) -> Vec<Trouble> {
        if !self.knows_its_file() {
            return Vec::new();
        }
        let context = &mut self.context;
        let mut reading =
            Reading { classifier, context, until: limits.until, take, troubles: Vec::new() };
        let outcome = self.position.read_on(&mut reading);
        let mut troubles = reading.troubles;
        match outcome.map_err(Trouble::from) {
            Err(Trouble::Missing) if limits.must_exist => troubles.push(self.why_missing()),
            Ok(()) | Err(Trouble::Missing) => {}
            Err(trouble) => troubles.push(trouble),
        }
        troubles.retain(|trouble| !self.reported.contains(trouble));
        self.reported.extend(&troubles);
        troubles
    }

    fn why_missing(&self) -> Trouble {
        if self.container.is_some() && self.container != Container::current() {
            Trouble::InAnotherContainer
        } else {
            Trouble::Missing
        }
    }
}
