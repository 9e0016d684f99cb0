//! Lists what is in the places that an import looks in, and opens none of it.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::summary::Unread;
use crate::agents::Agent;
use crate::agents::kit::history::{Format, Trouble};

/// Where to look for one agent's history.
pub struct Source {
    pub agent: &'static Agent,
    /// Folders and files.
    pub places: Vec<PathBuf>,
    pub chosen_by: ChosenBy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ChosenBy {
    /// They are all the places in which the agent keeps its history.
    Agent,
    User,
}

/// A file that has the name of a history.
pub struct Listed<'a> {
    pub source: &'a Source,
    pub format: &'static dyn Format,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Listing<'a> {
    pub histories: Vec<Listed<'a>>,
    /// The folders, and the files that a reader may consult beside a history.
    pub others: Vec<PathBuf>,
    pub unread: Vec<Unread>,
}

impl<'a> Listing<'a> {
    pub fn of(sources: &'a [Source]) -> Listing<'a> {
        let mut listing = Listing::default();
        for source in sources {
            // Links and variables can lead to one place in several ways.
            let mut seen = HashSet::new();
            for place in &source.places {
                let is_new = match place.canonicalize() {
                    Ok(real) => seen.insert(real),
                    Err(error) => error.kind() == ErrorKind::PermissionDenied,
                };
                if is_new {
                    listing.look_in(source, place);
                }
            }
        }
        listing
    }

    fn look_in(&mut self, source: &'a Source, place: &Path) {
        for entry in walkdir::WalkDir::new(place).follow_links(true).sort_by_file_name() {
            match entry {
                Ok(entry) => self.add(source, entry),
                Err(error) => {
                    let path = error.path().unwrap_or(place).to_owned();
                    self.add_unread(source.agent, path, std::io::Error::from(error).into());
                }
            }
        }
    }

    fn add(&mut self, source: &'a Source, entry: walkdir::DirEntry) {
        let is_file = entry.file_type().is_file();
        let path = entry.into_path();
        match source.agent.format_of(&path).filter(|_| is_file) {
            Some(format) => self.histories.push(Listed { source, format, path }),
            None => self.others.push(path),
        }
    }

    fn add_unread(&mut self, agent: &Agent, path: PathBuf, trouble: Trouble) {
        // A link that leads nowhere matters only if it has a history's name.
        if trouble != Trouble::Missing || agent.format_of(&path).is_some() {
            self.unread.push(Unread { agent_tool: agent.tool, path, trouble });
        }
    }
}
