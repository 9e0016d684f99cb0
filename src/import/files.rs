//! Finds transcripts, and sorts them into families.
//!
//! A family is a session's files with its subagents' and with those that repeat its rows. Within a
//! family an original comes before its copies, and a thread before the subagents that it started.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::agents::Agent;
use crate::history::{Format, Head};
use crate::record::time::{self, Nanos};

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

/// The transcripts under a folder, and the paths in it that could not be looked into.
pub fn discover(agent: &'static Agent, folder: &Path) -> (Vec<Transcript>, Vec<PathBuf>) {
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    let Some(format) = agent.history_format().filter(|_| folder.exists()) else {
        return (found, unreadable);
    };
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                unreadable.extend(error.path().map(Path::to_owned));
                continue;
            }
        };
        let is_transcript = format.holds_history(entry.path());
        if let Some(metadata) = entry.metadata().ok().filter(|it| is_transcript && it.is_file()) {
            let age = metadata
                .modified()
                .ok()
                .and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
            let heads = format.heads(entry.path());
            let bytes = metadata.len() / heads.len().max(1) as u64;
            for head in heads {
                let of_part = head.part.as_ref().map(|part| part.modified);
                let modified = of_part.unwrap_or(age.map_or(0, time::span));
                let path = entry.path().to_owned();
                found.push(Transcript { agent, format, path, bytes, modified, head });
            }
        }
    }
    (found, unreadable)
}

/// The families of which any file was written to since a time, the oldest first.
pub fn families(transcripts: Vec<Transcript>, since: Option<Nanos>) -> Vec<Vec<Transcript>> {
    let leaders = leaders_of(&transcripts);
    let mut families: Vec<Vec<Transcript>> = transcripts.iter().map(|_| Vec::new()).collect();
    for (transcript, leader) in transcripts.into_iter().zip(leaders) {
        families[leader].push(transcript);
    }
    families.retain(|family| family.iter().any(|transcript| Some(transcript.modified) >= since));
    for family in &mut families {
        // A copy starts when its original does. Unless one says that it is a fork, the longer
        // file is taken for the copy.
        family.sort_by_key(|it| (it.is_subagents(), it.head.started, it.head.is_fork, it.bytes));
    }
    families.sort_by_key(|family| family[0].head.started);
    families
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
