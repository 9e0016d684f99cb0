//! Outlines the threads in each history file, from the ledger if the file has not changed.

use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::ledger::{Digest, Disk, Fact, Key, Ledger};
use super::listing::Listed;
use super::summary::Unread;
use crate::agents::kit::history::{Head, Trouble};
use crate::model::record::time::{self, Nanos};
use crate::system::platform;
use crate::system::workers::{self, Pending};

/// Looking at one unchanged file takes less time than handing it to a worker.
const FILES_PER_JOB: usize = 32;

/// All that is needed to find a thread's family and its place in it. It holds no name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// It changes with anything in the thread's head.
    pub head: Digest,
    part: Option<Digest>,
    pub own_id: Option<Digest>,
    /// The ids that tie it to its relatives.
    pub ids: Vec<Digest>,
    /// What its head says of a repository.
    pub repository: Option<Digest>,
    pub is_subagents: bool,
    pub is_fork: bool,
    pub is_snapshot: bool,
    pub has_folder: bool,
    pub started: Nanos,
    pub modified: Nanos,
    pub bytes: u64,
}

/// What the ledger keeps of a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub own: Fact,
    /// The other files that its heads came from.
    consulted: Vec<Fact>,
    pub outlines: Vec<Outline>,
}

pub struct File<'a> {
    pub listed: &'a Listed<'a>,
    pub entry: FileEntry,
    /// An unchanged file is opened only when one of these is needed.
    heads: OnceLock<Result<Vec<Head>, Trouble>>,
}

impl<'a> File<'a> {
    fn of(listed: &'a Listed, saved: Option<&FileEntry>, disk: &Disk) -> Result<File<'a>, Trouble> {
        match saved.filter(|entry| disk.upholds(&[entry.own]) && disk.upholds(&entry.consulted)) {
            Some(entry) => Ok(File { listed, entry: entry.clone(), heads: OnceLock::new() }),
            None => File::open(listed, disk),
        }
    }

    fn open(listed: &'a Listed, disk: &Disk) -> Result<File<'a>, Trouble> {
        let Listed { path, format, source } = listed;
        let own = disk.fact_of(path);
        let metadata = path.metadata()?;
        let modified = metadata.modified()?.duration_since(UNIX_EPOCH).map_or(0, time::span);
        let (heads, opened) = platform::noting_opened(|| format.heads(path));
        let heads = heads?;
        let bytes = metadata.len() / heads.len().max(1) as u64;
        let outline = |head| Outline::of(head, source.agent.tool, modified, bytes, disk.key);
        let outlines = heads.iter().map(outline).collect();
        let entry = FileEntry { own, consulted: disk.consulted_for(path, opened), outlines };
        Ok(File { listed, entry, heads: OnceLock::from(Ok(heads)) })
    }

    /// The head behind one of its outlines.
    pub fn head(&self, place: usize, key: &Key) -> Result<&Head, Trouble> {
        let heads = self.heads.get_or_init(|| self.listed.format.heads(&self.listed.path));
        let heads = heads.as_ref().map_err(|trouble| *trouble)?;
        let is_wanted = |head: &&Head| part_of(head, key) == self.entry.outlines[place].part;
        // A database can have gained or lost threads since it was listed.
        let head = heads.get(place).filter(is_wanted).or_else(|| heads.iter().find(is_wanted));
        head.ok_or(Trouble::Missing)
    }
}

impl Listed<'_> {
    pub fn unread(&self, trouble: Trouble) -> Unread {
        Unread { agent_tool: self.source.agent.tool, path: self.path.clone(), trouble }
    }
}

fn part_of(head: &Head, key: &Key) -> Option<Digest> {
    head.part.as_ref().map(|part| key.digest(&part.key))
}

impl Outline {
    /// Whether its file holds other threads too.
    pub fn is_part(&self) -> bool {
        self.part.is_some()
    }

    fn of(head: &Head, agent_tool: &str, modified: Nanos, bytes: u64, key: &Key) -> Outline {
        let Head { session_id, agent_id, parent_thread, shared_ids, folder, .. } = head;
        let digest_of_id = |id: &String| key.digest((agent_tool, id));
        let ids = session_id.iter().chain(parent_thread).chain(shared_ids);
        let names_repository = head.is_in_repository && folder.is_some();
        Outline {
            head: key.digest(format!("{head:?}")),
            part: part_of(head, key),
            own_id: agent_id.as_ref().or(session_id.as_ref()).map(digest_of_id),
            ids: ids.map(digest_of_id).collect(),
            repository: names_repository.then(|| key.digest((folder, &head.remote, &head.branch))),
            is_subagents: agent_id.is_some() || parent_thread.is_some(),
            is_fork: head.is_fork,
            is_snapshot: head.is_snapshot,
            has_folder: folder.is_some(),
            started: head.started,
            modified: head.part.as_ref().map_or(modified, |part| part.modified),
            bytes,
        }
    }
}

/// Gives the files that could be outlined, and what kept the others from it.
pub fn outline<'a>(
    histories: &'a [Listed],
    disk: &Disk,
    ledger: &mut Ledger,
) -> Result<(Vec<File<'a>>, Vec<Unread>)> {
    let key_of = |it: &Listed| disk.key.digest((Ledger::scope_of(it.source), &it.path));
    let saved = Vec::from_iter(histories.iter().map(|it| (it, ledger.get(key_of(it)))));
    let outline_all = |some: &[(&'a Listed, Option<FileEntry>)]| {
        Vec::from_iter(some.iter().map(|(listed, saved)| File::of(listed, saved.as_ref(), disk)))
    };
    let outlined = workers::with(|workers| {
        let jobs = saved.chunks(FILES_PER_JOB).map(|some| workers.start(move || outline_all(some)));
        Vec::from_iter(jobs).into_iter().map(Pending::wait).collect::<Result<Vec<_>>>()
    })?;
    let (mut files, mut unread) = (Vec::new(), Vec::new());
    for ((listed, saved), file) in saved.iter().zip(outlined.into_iter().flatten()) {
        match file {
            Ok(file) if saved.as_ref() == Some(&file.entry) => files.push(file),
            Ok(file) => {
                ledger.save(listed.source, key_of(listed), &file.entry)?;
                files.push(file);
            }
            Err(trouble) => unread.push(listed.unread(trouble)),
        }
    }
    Ok((files, unread))
}
