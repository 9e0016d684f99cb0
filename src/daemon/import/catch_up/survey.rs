//! Takes one quick look at all the histories, which is enough to tell that none has changed.

use std::collections::HashSet;
use std::fs::Metadata;
use std::hash::{Hash, Hasher};
use std::io;
use std::ops::AddAssign;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;
use xxhash_rust::xxh3::Xxh3Default;

use crate::agents::Agent;
use crate::daemon::import::Source;
use crate::system::workers::{self, Workers};

const JOBS_PER_WORKER: usize = 8;

/// The histories in one place.
pub struct Found {
    pub place: PathBuf,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Survey {
    /// The places that hold any history.
    pub found: Vec<Found>,
    pub digests: Digests,
}

/// Each changes when one of its histories comes, goes or is written to.
#[derive(Clone, Copy, Default)]
pub struct Digests {
    pub all: u64,
    /// Without the sessions that the daemon follows.
    pub unfollowed: u64,
}

/// Its parts can be added up in any order.
#[derive(Default)]
struct Sum {
    files: usize,
    bytes: u64,
    digests: Digests,
}

/// What some folders hold, not counting what is in their own folders.
#[derive(Default)]
struct Contents {
    sum: Sum,
    folders: Vec<PathBuf>,
    linked_folders: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct Surveyor<'a> {
    agent: &'static Agent,
    /// Session ids. Most agents put them in their transcripts' paths.
    followed: &'a [String],
}

impl Survey {
    pub fn of(sources: &[Source], followed: &[String]) -> Result<Survey> {
        workers::with(|workers| {
            let mut survey = Survey::default();
            for Source { agent, places, .. } in sources {
                let mut seen = HashSet::new();
                for place in places {
                    let surveyor = Surveyor { agent, followed };
                    let Sum { files, bytes, digests } = surveyor.walk(place, &mut seen, workers)?;
                    survey.digests += digests;
                    survey.found.extend((files > 0).then(|| Found {
                        place: place.clone(),
                        files,
                        bytes,
                    }));
                }
            }
            Ok(survey)
        })
    }
}

impl<'a> Surveyor<'a> {
    /// Goes down a level at a time, on all cores. `seen` keeps links from leading in a circle.
    fn walk(self, place: &Path, seen: &mut HashSet<PathBuf>, workers: &Workers<'a>) -> Result<Sum> {
        let mut is_new = |path: &Path| path.canonicalize().is_ok_and(|real| seen.insert(real));
        if !is_new(place) {
            return Ok(Sum::default());
        }
        if place.is_file() {
            return Ok(self.look_at_database(place));
        }
        let (mut sum, mut folders) = (Sum::default(), vec![place.to_owned()]);
        while !folders.is_empty() {
            let share = folders.len().div_ceil(JOBS_PER_WORKER * workers::count());
            let start = |some: Vec<PathBuf>| workers.start(move || self.look_in(&some));
            let jobs = Vec::from_iter(folders.chunks(share).map(<[_]>::to_vec).map(start));
            folders.clear();
            for job in jobs {
                let contents = job.wait()?;
                sum += contents.sum;
                folders.extend(contents.folders);
                folders.extend(contents.linked_folders.into_iter().filter(|link| is_new(link)));
            }
        }
        Ok(sum)
    }

    fn look_in(self, folders: &[PathBuf]) -> Contents {
        let mut contents = Contents::default();
        for entry in folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten() {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_dir() {
                contents.folders.push(path);
            } else if !kind.is_symlink() {
                // An entry finds its metadata without going through the whole path.
                contents.sum += self.look_at(&path, || entry.metadata());
            } else if path.is_dir() {
                contents.linked_folders.push(path);
            } else {
                contents.sum += self.look_at(&path, || path.metadata());
            }
        }
        contents
    }

    fn look_at_database(self, path: &Path) -> Sum {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        let mut sum = self.look_at(path, || path.metadata());
        sum += self.look_at(log.as_ref(), || std::fs::metadata(&log));
        sum
    }

    /// Only a history, or the log of a database, counts.
    fn look_at(self, path: &Path, metadata: impl FnOnce() -> io::Result<Metadata>) -> Sum {
        let name = path.as_os_str().as_encoded_bytes();
        let is_history = self.agent.format_of(path).is_some();
        let metadata = (is_history || name.ends_with(b"-wal")).then(metadata).and_then(Result::ok);
        // Merely reading a database can leave an empty log.
        let Some(metadata) = metadata.filter(|it| is_history || it.len() > 0) else {
            return Sum::default();
        };
        let mut hasher = Xxh3Default::new();
        (name, metadata.len(), metadata.modified().ok()).hash(&mut hasher);
        let all = hasher.finish();
        let is_followed =
            self.followed.iter().any(|id| memmem::find(name, id.as_bytes()).is_some());
        let digests = Digests { all, unfollowed: if is_followed { 0 } else { all } };
        Sum { files: usize::from(is_history), bytes: metadata.len(), digests }
    }
}

impl AddAssign for Digests {
    fn add_assign(&mut self, more: Digests) {
        self.all = self.all.wrapping_add(more.all);
        self.unfollowed = self.unfollowed.wrapping_add(more.unfollowed);
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, more: Sum) {
        self.files += more.files;
        self.bytes += more.bytes;
        self.digests += more.digests;
    }
}
