//! Finds transcripts, and sorts them into families.
//!
//! A family is a session's files with its subagents' and with those that repeat its rows. Within a
//! family an original comes before its copies, and a thread before the subagents that it started.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Serialize, Serializer};

use crate::agents::Agent;
use crate::agents::kit::history::{Format, Head, Trouble};
use crate::model::record::time::{self, Nanos};

pub struct Transcript {
    pub agent: &'static Agent,
    pub format: &'static dyn Format,
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: Nanos,
    pub head: Head,
}

impl Transcript {
    fn is_subagents(&self) -> bool {
        self.head.agent_id.is_some() || self.head.parent_thread.is_some()
    }

    fn ids(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Head { session_id, parent_thread, shared_ids, .. } = &self.head;
        let ids = session_id.iter().chain(parent_thread).chain(shared_ids);
        ids.map(|id| (self.agent.tool, id.as_str()))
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

#[derive(Default)]
pub struct Found {
    pub transcripts: Vec<Transcript>,
    pub unread: Vec<Unread>,
    /// Links and variables can lead to one place in several ways.
    seen: HashSet<(&'static str, PathBuf)>,
}

impl Found {
    /// Adds the transcripts in a folder or a file.
    pub fn look_in(&mut self, agent: &'static Agent, place: &Path) {
        let is_new = match place.canonicalize() {
            Ok(real) => self.seen.insert((agent.tool, real)),
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        };
        if !is_new {
            return;
        }
        for entry in walkdir::WalkDir::new(place).follow_links(true).sort_by_file_name() {
            let (path, outcome) = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => (entry.path().to_owned(), self.add_file(agent, entry.path())),
                Err(error) => {
                    let path = error.path().unwrap_or(place).to_owned();
                    (path, Err(std::io::Error::from(error).into()))
                }
            };
            // A link that leads nowhere matters only if it has a history's name.
            let matters =
                |it: &Trouble| *it != Trouble::Missing || agent.format_of(&path).is_some();
            if let Some(trouble) = outcome.err().filter(matters) {
                self.unread.push(Unread { agent_tool: agent.tool, path, trouble });
            }
        }
    }

    fn add_file(&mut self, agent: &'static Agent, path: &Path) -> Result<(), Trouble> {
        let Some(format) = agent.format_of(path) else { return Ok(()) };
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        let changed = metadata.modified()?.duration_since(UNIX_EPOCH).map_or(0, time::span);
        let heads = format.heads(path)?;
        let bytes = metadata.len() / heads.len().max(1) as u64;
        for head in heads {
            let modified = head.part.as_ref().map_or(changed, |part| part.modified);
            let path = path.to_owned();
            self.transcripts.push(Transcript { agent, format, path, bytes, modified, head });
        }
        Ok(())
    }
}

/// The families of which any file was written to since a time, the oldest first.
pub fn families(mut transcripts: Vec<Transcript>, since: Option<Nanos>) -> Vec<Vec<Transcript>> {
    keep_best_sources(&mut transcripts);
    let leaders = leaders_of(&transcripts);
    let mut families: Vec<Vec<Transcript>> = transcripts.iter().map(|_| Vec::new()).collect();
    for (transcript, leader) in transcripts.into_iter().zip(leaders) {
        families[leader].push(transcript);
    }
    families.retain(|family| family.iter().any(|transcript| Some(transcript.modified) >= since));
    for family in &mut families {
        // A copy starts when its original does. Unless one says that it is a fork, or only one has
        // a folder, the longer file is taken for the copy. Of snapshots, the latest is the original.
        family.sort_by_key(|it| {
            let Head { started, is_fork, is_snapshot, folder, .. } = &it.head;
            let order = if *is_snapshot { -started } else { *started };
            (it.is_subagents(), order, *is_fork, folder.is_none(), it.bytes)
        });
    }
    families.sort_by_key(|family| family[0].head.started);
    families
}

/// An agent can keep one thread in several formats.
fn keep_best_sources(transcripts: &mut Vec<Transcript>) {
    let thread_of = |it: &Transcript| {
        let own_id = it.head.agent_id.as_ref().or(it.head.session_id.as_ref());
        Some((it.agent.tool, own_id?.clone()))
    };
    let mut best = HashMap::new();
    for transcript in transcripts.iter() {
        let rank = transcript.format.rank();
        let known = best.entry(thread_of(transcript)).or_insert(rank);
        *known = rank.min(*known);
    }
    best.remove(&None);
    transcripts.retain(|it| best.get(&thread_of(it)).is_none_or(|rank| it.format.rank() == *rank));
}

/// For each transcript, the place of one that stands for its family.
fn leaders_of(transcripts: &[Transcript]) -> Vec<usize> {
    fn leader(links: &mut [usize], mut place: usize) -> usize {
        while links[place] != place {
            links[place] = links[links[place]];
            place = links[place];
        }
        place
    }

    let mut links: Vec<usize> = (0..transcripts.len()).collect();
    let mut first_with_id = HashMap::new();
    for (place, transcript) in transcripts.iter().enumerate() {
        for id in transcript.ids() {
            let relative = *first_with_id.entry(id).or_insert(place);
            let own_leader = leader(&mut links, place);
            links[own_leader] = leader(&mut links, relative);
        }
    }
    (0..transcripts.len()).map(|place| leader(&mut links, place)).collect()
}

/// The session of a subagent whose file names only the thread that started it.
pub fn root_session<'a>(family: &'a [Transcript], subagent: &'a Head) -> Option<&'a str> {
    let mut thread = subagent.parent_thread.as_deref()?;
    for _ in family {
        let parent = family.iter().find(|it| it.head.session_id.as_deref() == Some(thread));
        match parent.and_then(|parent| parent.head.parent_thread.as_deref()) {
            Some(grandparent) => thread = grandparent,
            None => break,
        }
    }
    Some(thread)
}
