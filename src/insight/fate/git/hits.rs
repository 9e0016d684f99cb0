//! Finds the wanted lines that a change of a file adds or removes.

use foldhash::{HashMap, HashSet};
use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::enrich::lines::{Finder, Hasher};
use crate::insight::fate::file::Name;
use crate::model::edit::Line;

/// No formatter joins lines into a longer one.
const MAX_JOINED: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct FileHits {
    pub name: Name,
    pub added: Vec<Line>,
    pub removed: Vec<Line>,
    /// These were only wrapped anew, moved, or are a part of a line that changed.
    pub kept: Vec<Line>,
    /// Keyed hashes of the file before and after, unless it was empty.
    pub versions: [Option<u32>; 2],
    /// Neither it nor another file of its commit gains a line.
    pub only_removes: bool,
}

impl FileHits {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.kept.is_empty()
    }

    /// A line that leaves one file and enters another is no new one, as when a file is renamed.
    pub fn note_moves(files: &mut [FileHits]) {
        let only_removes = files.iter().all(|file| file.only_removes);
        files.iter_mut().for_each(|file| file.only_removes = only_removes);
        let removed =
            HashSet::from_iter(files.iter().flat_map(|file| file.removed.iter().copied()));
        let mut moved = HashSet::default();
        for file in files.iter_mut() {
            let arrivals = Vec::from_iter(file.added.extract_if(.., |line| removed.contains(line)));
            moved.extend(arrivals.iter().copied());
            file.kept.extend(arrivals);
        }
        files.iter_mut().for_each(|file| file.removed.retain(|line| !moved.contains(line)));
    }
}

/// The lines to look for, and the kinds of file that they can be in.
pub struct Search {
    pub hasher: Hasher,
    finder: Finder,
    name_parts: HashSet<u32>,
}

impl Search {
    pub fn new(
        hasher: Hasher,
        lines: impl IntoIterator<Item = Line>,
        name_parts: impl IntoIterator<Item = u32>,
    ) -> Search {
        Search {
            hasher,
            finder: Finder::new(hasher, lines),
            name_parts: name_parts.into_iter().collect(),
        }
    }

    pub fn wants(&self, path: &[u8]) -> bool {
        Name::of(self.hasher, path).parts().iter().any(|part| self.name_parts.contains(part))
    }

    /// Whether a session has edited a file of this very name.
    pub fn knows(&self, path: &[u8]) -> bool {
        self.name_parts.contains(&Name::of(self.hasher, path).whole)
    }

    /// No diff is needed, since it does not matter where in a file a line is.
    pub fn between(&self, path: &[u8], old: &[u8], new: &[u8]) -> FileHits {
        let sides = [(old, -1), (new, 1)];
        let mut gains: HashMap<&[u8], i32> = HashMap::default();
        for (text, sign) in sides {
            text.lines().for_each(|row| *gains.entry(row).or_default() += sign);
        }
        let mut found: HashMap<Line, i32> = HashMap::default();
        for (text, sign) in sides {
            for row in text.lines().filter(|row| gains[row] != 0) {
                let start = row.as_ptr().addr() - text.as_ptr().addr();
                self.finder.find(&text[start..], row.len().min(MAX_JOINED), |line| {
                    *found.entry(line).or_default() += sign
                });
            }
        }
        let with_sign = |sign| found.iter().filter(move |it| it.1.signum() == sign).map(|it| *it.0);
        FileHits {
            name: Name::of(self.hasher, path),
            added: with_sign(1).collect(),
            removed: with_sign(-1).collect(),
            kept: with_sign(0).collect(),
            versions: [old, new]
                .map(|text| (!text.is_empty()).then(|| self.hasher.of(text) as u32)),
            only_removes: gains.values().all(|gain| *gain <= 0),
        }
    }
}
