//! Remembers what has been read from a repository, so that each commit is read once.
//!
//! It holds ids, times and keyed hashes. All can be worked out again, so a file that cannot be read
//! or written only costs time.

use std::hash::Hash;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::hits::{FileHits, Search};
use crate::enrich::lines::Hasher;
use crate::insight::fate::file::{File, Name, Seconds, seconds};
use crate::model::edit::Line;
use crate::store::Store;
use crate::system::platform;

/// This rises with any change to what is remembered, or to how it is found.
const FORMAT: u32 = 1;

/// The bytes of an object's id.
pub type Id = Vec<u8>;
pub type Lines = Vec<(Name, Vec<Line>)>;

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub time: Seconds,
    /// A rebase leaves this as it was.
    pub authored: Seconds,
    pub parents: Vec<Id>,
    pub says_revert: bool,
    /// It is `None` until the commit has been searched for all that is wanted by its time.
    pub hits: Option<Vec<FileHits>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    format: u32,
    commits: HashMap<Id, Commit>,
    /// Each has the earliest time at which it was written.
    lines: HashMap<Line, Seconds>,
    name_parts: HashMap<u32, Seconds>,
    /// The answers to other questions, each with the time that it is about.
    answers: HashMap<u64, (Seconds, Lines)>,
}

pub struct Memory {
    file: Option<PathBuf>,
    saved: Saved,
    has_changed: bool,
    /// The store has nothing older.
    horizon: Seconds,
}

/// Says whether that is earlier than was known.
fn note_time<K: Eq + Hash>(times: &mut HashMap<K, Seconds>, key: K, time: Seconds) -> bool {
    let known = times.entry(key).or_insert(Seconds::MAX);
    std::mem::replace(known, time.min(*known)) > time
}

impl Memory {
    /// The folder is made now, so that nothing is saved if `forget` deletes it in the meantime.
    pub fn load(store: &Store, hasher: Hasher, repository: &Path) -> Result<Memory> {
        const LONGEST_CALL: Seconds = 24 * 60 * 60;
        let name = format!("{:016x}", hasher.of(repository.as_os_str().as_encoded_bytes()));
        let folder = store.commits_folder().filter(|it| platform::create_private_dir(it).is_ok());
        let file = folder.map(|folder| folder.join(name));
        let bytes = file.as_ref().and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        let saved = postcard::from_bytes(&bytes).ok().filter(|it: &Saved| it.format == FORMAT);
        Ok(Memory {
            file,
            saved: saved.unwrap_or(Saved { format: FORMAT, ..Saved::default() }),
            has_changed: false,
            horizon: seconds(store.earliest_time()?.unwrap_or(0)) - LONGEST_CALL,
        })
    }

    pub fn save(mut self, is_in_use: impl Fn(&Id) -> bool) {
        let Some(file) = self.file.filter(|_| self.has_changed) else { return };
        let (saved, horizon) = (&mut self.saved, self.horizon);
        saved.commits.retain(|id, commit| commit.time >= horizon || is_in_use(id));
        saved.lines.retain(|_, time| *time >= horizon);
        saved.name_parts.retain(|_, time| *time >= horizon);
        saved.answers.retain(|_, (time, _)| *time >= horizon);
        if let Ok(bytes) = postcard::to_stdvec(saved) {
            let _ = platform::replace_file(&file, &bytes);
        }
    }

    pub fn commit(&self, id: &[u8]) -> Option<&Commit> {
        self.saved.commits.get(id)
    }

    pub fn add_commit(&mut self, id: Id, commit: Commit) {
        self.saved.commits.insert(id, commit);
        self.has_changed = true;
    }

    /// A line that was written only after a commit is none of that commit's.
    pub fn set_hits(&mut self, id: &[u8], mut hits: Vec<FileHits>) {
        let Some(commit) = self.saved.commits.get_mut(id) else { return };
        for FileHits { added, removed, kept, .. } in &mut hits {
            for lines in [added, removed, kept] {
                lines.retain(|line| self.saved.lines[line] <= commit.time);
            }
        }
        hits.retain(|file| !file.is_empty());
        commit.hits = Some(hits);
        self.has_changed = true;
    }

    /// The commits since a line was written have to be searched again if it was not wanted before.
    pub fn want<'a>(&mut self, files: impl Iterator<Item = &'a File>) {
        let mut stale_since = Seconds::MAX;
        for file in files {
            let Some(start) = file.lines.iter().map(|it| it.time).min() else { continue };
            for part in file.name.parts() {
                if note_time(&mut self.saved.name_parts, part, start) {
                    stale_since = stale_since.min(start);
                }
            }
            for written in &file.lines {
                if note_time(&mut self.saved.lines, written.line, written.time) {
                    stale_since = stale_since.min(written.time);
                }
            }
        }
        self.has_changed |= stale_since < Seconds::MAX;
        let stale = self.saved.commits.values_mut().filter(|commit| commit.time >= stale_since);
        stale.for_each(|commit| commit.hits = None);
    }

    /// A search for all that any question has wanted, so that its hits serve the later ones too.
    pub fn search(&self, hasher: Hasher) -> Search {
        Search::new(hasher, self.saved.lines.keys().copied(), self.saved.name_parts.keys().copied())
    }

    /// `work_out` gives `None` for an answer that may be another one next time.
    pub fn recall(
        &mut self,
        question: u64,
        time: Seconds,
        work_out: impl FnOnce(&Memory) -> Option<Lines>,
    ) -> Option<&Lines> {
        if !self.saved.answers.contains_key(&question) {
            let answer = work_out(self)?;
            self.saved.answers.insert(question, (time, answer));
            self.has_changed = true;
        }
        self.saved.answers.get(&question).map(|(_, answer)| answer)
    }
}
