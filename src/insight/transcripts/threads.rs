//! Finds the files that hold a session's threads, and reads them with their agent's reader.
//!
//! The store keeps no path, so a file is known by its head.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use memchr::memmem;

use super::passage::Passage;
use crate::agents::Agent;
use crate::agents::kit::history::{self, Context, Format, Head, Lines, Trouble};
use crate::enrich::classify::Classifier;
use crate::enrich::classify::privacy::clean_id;
use crate::model::event::{Evidence, Learned, Name};
use crate::model::record::time::HOUR;
use crate::store::SessionRow;
use crate::system::workers;

/// Reading one head takes less time than handing it over.
const FILES_PER_JOB: usize = 16;

#[derive(Clone)]
pub struct File {
    pub agent: &'static Agent,
    pub format: &'static dyn Format,
    pub path: PathBuf,
}

impl File {
    /// An id that a text only mentions has no bare quotes around it.
    fn has_rows_of(&self, session: &SessionRow) -> io::Result<bool> {
        if !self.format.has_text_in_lines() {
            return Ok(false);
        }
        let value = format!("\"{}\"", session.session_id);
        let mut lines = Lines::open(&self.path)?;
        while let Some(line) = lines.next_line()? {
            if line.bytes.is_ok_and(|bytes| memmem::find(bytes, value.as_bytes()).is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// It holds one thread, and its path lacks the session's id.
    pub fn is_named_otherwise(&self, session: &SessionRow) -> bool {
        self.format.has_text_in_lines()
            && !self.path.to_string_lossy().contains(&session.session_id)
    }
}

pub fn files_in(agent: &'static Agent, places: &[PathBuf]) -> Vec<File> {
    // Links and variables can lead to one place in several ways.
    let mut seen = HashSet::default();
    let places = places.iter().filter(|place| place.canonicalize().is_ok_and(|it| seen.insert(it)));
    let walk = |place| walkdir::WalkDir::new(place).follow_links(true).into_iter().flatten();
    let entries = places.flat_map(walk).filter(|entry| entry.file_type().is_file());
    let file = |path: PathBuf| Some(File { agent, format: agent.format_of(&path)?, path });
    entries.filter_map(|entry| file(entry.into_path())).collect()
}

pub struct Thread {
    pub file: File,
    head: Head,
    /// The session of a subagent whose file names only the thread that started it.
    root: Option<String>,
}

impl Thread {
    pub fn is_main(&self) -> bool {
        self.head.agent_id.is_none() && self.head.parent_thread.is_none()
    }

    fn own_id(&self) -> Option<(&'static str, String)> {
        let id = self.head.agent_id.as_ref().or(self.head.session_id.as_ref())?;
        Some((self.file.agent.tool, id.clone()))
    }

    /// A file can open with the rows of one session, and go on with another's.
    fn session_ids(&self) -> HashSet<String> {
        let named = self.root.iter().chain(&self.head.session_id).chain(&self.head.shared_ids);
        let as_stored = |mut id: String| {
            clean_id(&mut id);
            id
        };
        named.cloned().map(as_stored).collect()
    }
}

pub struct Index {
    threads: Vec<Thread>,
    /// The places of the threads that may have rows of each session.
    places: HashMap<String, Vec<usize>>,
}

impl Index {
    /// A file whose head cannot be read is of no session.
    pub(super) fn of(files: &[File]) -> Result<Index> {
        let threads_in = |file: &File| {
            let heads = file.format.heads(&file.path).unwrap_or_default();
            Vec::from_iter(heads.into_iter().map(|head| Thread {
                file: file.clone(),
                head,
                root: None,
            }))
        };
        let mut threads: Vec<Thread> = workers::in_order(
            &Vec::from_iter(files.chunks(FILES_PER_JOB)),
            |some| Vec::from_iter(some.iter().flat_map(threads_in)),
            |found| Ok(found.flatten().collect()),
        )?;
        keep_best_sources(&mut threads);
        find_roots(&mut threads);
        threads.sort_by_cached_key(|it| (!it.is_main(), it.head.started, it.file.path.clone()));
        let mut places: HashMap<String, Vec<usize>> = HashMap::default();
        for (place, thread) in threads.iter().enumerate() {
            for id in thread.session_ids() {
                places.entry(id).or_default().push(place);
            }
        }
        Ok(Index { threads, places })
    }

    /// A session can have no file of its own, and its rows among those of one that ran at the time,
    /// just before, or last before it.
    pub(super) fn add_hosts(&mut self, sessions: &[SessionRow], others: &[SessionRow]) {
        let others = Vec::from_iter(others.iter().filter(|it| self.has_main_thread(it)));
        let guests = Vec::from_iter(sessions.iter().filter(|it| !self.has_main_thread(it)));
        for guest in guests {
            let is_earlier = |host: &&&SessionRow| {
                host.first_time <= guest.last_time
                    && (&host.agent_tool, &host.project) == (&guest.agent_tool, &guest.project)
            };
            let earlier = || others.iter().filter(is_earlier);
            let ends = earlier().map(|host| host.last_time);
            let latest_end =
                ends.filter(|end| *end < guest.first_time).max().unwrap_or(guest.first_time);
            let since = latest_end.min(guest.first_time.saturating_sub(HOUR));
            let beside = earlier().filter(|host| host.last_time >= since);
            let beside = beside.flat_map(|host| &self.places[&host.session_id]);
            let mut hosts = Vec::from_iter(beside.copied());
            hosts.retain(|place| {
                let thread = &self.threads[*place];
                thread.is_main() && thread.file.has_rows_of(guest).unwrap_or(false)
            });
            self.places.entry(guest.session_id.clone()).or_default().splice(..0, hosts);
        }
    }

    /// The main thread comes first.
    pub fn threads_of(&self, session: &SessionRow) -> impl Iterator<Item = &Thread> {
        let places = self.places.get(&session.session_id).into_iter().flatten();
        let threads = places.map(|place| &self.threads[*place]);
        threads.filter(|thread| thread.file.agent.tool == session.agent_tool)
    }

    pub fn has_main_thread(&self, session: &SessionRow) -> bool {
        self.threads_of(session).any(Thread::is_main)
    }
}

/// An agent can keep one thread in several formats.
fn keep_best_sources(threads: &mut Vec<Thread>) {
    threads.sort_by_key(|thread| thread.file.format.rank());
    let mut best = HashMap::default();
    threads.retain(|thread| {
        let rank = thread.file.format.rank();
        thread.own_id().is_none_or(|id| *best.entry(id).or_insert(rank) == rank)
    });
}

fn find_roots(threads: &mut [Thread]) {
    let link = |it: &Thread| it.head.session_id.clone().zip(it.head.parent_thread.clone());
    let parents: HashMap<String, String> = threads.iter().filter_map(link).collect();
    for thread in threads {
        let parent = thread.head.parent_thread.as_ref();
        let ancestors = std::iter::successors(parent, |id| parents.get(*id));
        thread.root = ancestors.take(parents.len() + 1).last().cloned();
    }
}

/// What some threads say of one session.
#[derive(Default)]
pub struct Read {
    /// Each thread's are in the order in which they were written.
    pub(super) passages: Vec<Passage>,
    /// The working directories, beginning with the first.
    pub folders: Vec<String>,
    pub trouble: Option<Trouble>,
}

impl Read {
    pub fn first_project(&self) -> Option<Name> {
        self.passages.first()?.place.project.clone()
    }

    pub(super) fn of<'a>(
        classifier: &Classifier,
        session: &SessionRow,
        threads: impl Iterator<Item = &'a Thread>,
    ) -> Read {
        let mut read = Read::default();
        let mut seen_rows = HashSet::default();
        let is_own = |it: &Passage| it.place.session.as_deref() == Some(&session.session_id);
        for Thread { file, head, root } in threads {
            let mut context = Context::for_import(&file.path, file.agent.tool, head);
            context.place.session.update(root.as_deref());
            let mut take_row = |evidence: Vec<Evidence>, context: &Context| {
                if context.row_identity.is_none_or(|identity| seen_rows.insert(identity)) {
                    let passages = evidence.into_iter().flat_map(Passage::all_in);
                    read.passages.extend(passages.filter(is_own));
                }
            };
            let troubles =
                history::read_whole(file.format, classifier, &mut context, &mut take_row);
            read.trouble = read.trouble.or(troubles.first().copied());
            read.folders.extend(context.folders);
        }
        read
    }
}
