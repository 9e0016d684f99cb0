//! Tells whether files are as they were.
//!
//! A hash does not lead back to its path, so only the files in the listing can be looked at. What
//! rests on any other file is always done again.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::{Digest, Fact, Key};
use crate::daemon::import::listing::{Listing, Source};
use crate::system::platform::{FileState, Opened};

pub struct Disk<'a> {
    pub key: &'a Key,
    sources: &'a [Source],
    listed: HashMap<Digest, &'a Path>,
}

impl<'a> Disk<'a> {
    pub fn new(key: &'a Key, sources: &'a [Source], listing: &'a Listing) -> Disk<'a> {
        let paths = listing.histories.iter().map(|it| &it.path).chain(&listing.others);
        let listed = paths.map(|path| (key.digest(path), path.as_path())).collect();
        Disk { key, sources, listed }
    }

    pub fn fact_of(&self, path: &Path) -> Fact {
        self.fact(path, FileState::at(path))
    }

    fn fact(&self, path: &Path, state: FileState) -> Fact {
        let is_in = |source: &Source| source.places.iter().any(|place| path.starts_with(place));
        let known_state = self.sources.iter().any(is_in).then_some(state);
        Fact(self.key.digest(path), self.key.digest(known_state))
    }

    /// The facts of what was opened in order to read a history, apart from its own file.
    pub fn consulted_for(&self, history: &Path, mut opened: Opened) -> Vec<Fact> {
        // A worktree's `.git` names its project, which stays as it was found.
        opened.retain(|path, _| path != history && !path.ends_with(".git"));
        // A reader that goes to another folder may take all the files that it finds there.
        let existing = opened.iter().filter(|(_, state)| state.exists());
        let mut folders: BTreeSet<&Path> = existing.filter_map(|(path, _)| path.parent()).collect();
        folders.retain(|folder| !history.starts_with(folder));
        let of_files = opened.iter().map(|(path, state)| self.fact(path, *state));
        of_files.chain(folders.into_iter().map(|folder| self.fact_of(folder))).collect()
    }

    pub fn upholds(&self, facts: &[Fact]) -> bool {
        facts.iter().all(|Fact(path, state)| {
            let now = self.listed.get(path).map(|path| FileState::at(path)).unwrap_or_default();
            self.key.digest(Some(now)) == *state
        })
    }
}
