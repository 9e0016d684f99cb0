//! Tells whether files are as they were.
//!
//! A hash does not lead back to its path, so only those files can be looked at that are in the
//! listing, or that a reader has opened during this import. What rests on any other is done again.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::key::{Digest, Fact, Key};
use crate::daemon::import::listing::{ChosenBy, Listed, Listing, Source};
use crate::system::platform::{FileState, Opened};

pub struct Disk<'a> {
    pub key: &'a Key,
    sources: &'a [Source],
    listed: HashMap<Digest, &'a Path>,
    /// What readers have opened outside the places, such as an agent's list of projects.
    outside: Mutex<HashMap<Digest, PathBuf>>,
}

/// Only within the places does a file that is not known count as missing.
#[derive(Hash)]
enum State {
    InPlaces(FileState),
    Outside(FileState),
}

impl<'a> Disk<'a> {
    pub fn new(key: &'a Key, sources: &'a [Source], listing: &'a Listing) -> Disk<'a> {
        let paths = listing.histories.iter().map(|it| &it.path).chain(&listing.others);
        let listed = paths.map(|path| (key.digest(path), path.as_path())).collect();
        Disk { key, sources, listed, outside: Mutex::default() }
    }

    fn outside(&self) -> MutexGuard<'_, HashMap<Digest, PathBuf>> {
        self.outside.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn fact_of(&self, path: &Path) -> Fact {
        self.fact(path, FileState::at(path))
    }

    fn is_in_places(&self, path: &Path) -> bool {
        self.sources.iter().flat_map(|source| &source.places).any(|place| path.starts_with(place))
    }

    fn fact(&self, path: &Path, state: FileState) -> Fact {
        let digest = self.key.digest(path);
        if self.is_in_places(path) {
            return Fact(digest, self.key.digest(State::InPlaces(state)));
        }
        self.outside().insert(digest, path.to_owned());
        Fact(digest, self.key.digest(State::Outside(state)))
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

    /// Away from an agent's own place, a reader of rows only looks at how a working folder is set up
    /// today, as at its MCP servers. That says no more of an old session when it changes.
    pub fn consulted_for_rows(&self, history: &Listed, mut opened: Opened) -> Vec<Fact> {
        let Source { places, chosen_by, .. } = history.source;
        let place = places.iter().find(|place| history.path.starts_with(place));
        if *chosen_by == ChosenBy::Agent
            && let Some(around) = place.and_then(|place| place.parent())
        {
            opened.retain(|path, _| path.starts_with(around));
        }
        self.consulted_for(&history.path, opened)
    }

    pub fn upholds(&self, facts: &[Fact]) -> bool {
        facts.iter().all(|Fact(path, state)| self.key.digest(self.state_of(path)) == *state)
    }

    fn state_of(&self, path: &Digest) -> State {
        if let Some(path) = self.listed.get(path) {
            return State::InPlaces(FileState::at(path));
        }
        match self.outside().get(path) {
            Some(path) => State::Outside(FileState::at(path)),
            None => State::InPlaces(FileState::default()),
        }
    }
}
