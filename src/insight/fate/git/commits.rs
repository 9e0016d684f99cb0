//! Walks a repository's commits back to a time, and searches those that have not been searched.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use foldhash::HashSet;
use gix::{ObjectId, Repository};
use regex::bytes::Regex;

use super::branches::Branches;
use super::hits::{FileHits, Search};
use super::memory::{Commit, Memory};
use super::trees::{changed_files, text_of};
use crate::enrich::lines::Hasher;
use crate::insight::fate::file::{Reach, Reached, Seconds};
use crate::system::workers;

/// A commit can be older than its parent, if a clock was wrong.
const CLOCK_SLACK: Seconds = 60 * 60;
/// A file that no session has edited by its name is read only in case it was renamed.
const MAX_RENAMED_SIZE: u64 = 256 << 10;
/// The same for a new file whose name has nothing in common with an edited one.
const MAX_UNRELATED_SIZE: u64 = 32 << 10;
/// Neighbours share most of what has to be unpacked.
const COMMITS_PER_JOB: usize = 128;

#[derive(Default)]
pub struct Graph {
    /// The commits since the time, oldest first, and within one second each after its parents.
    pub commits: Vec<Reached>,
    /// The first of the default branch's that was written in each second. On other branches, hooks
    /// make commits of their own at the same moment.
    pub by_authoring: BTreeMap<Seconds, ObjectId>,
    /// Of all that were visited. The repository is no older, unless the walk ended at its time.
    pub oldest_time: Seconds,
    pub visited: HashSet<ObjectId>,
    /// Something that may hold a line is not there, as in a partial clone.
    pub has_gaps: bool,
}

fn read(repository: &Repository, id: ObjectId) -> Result<Option<Commit>> {
    static REVERT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(?:\w+(?:\([^)]*\))?!?: *)?revert(?:s|ed)?\b").expect("a fixed pattern")
    });
    // A tag can name a tree or a file.
    let Ok(commit) = repository.find_object(id)?.try_into_commit() else { return Ok(None) };
    Ok(Some(Commit {
        time: commit.time()?.seconds,
        authored: commit.author()?.seconds(),
        parents: commit.parent_ids().map(|parent| parent.as_bytes().to_vec()).collect(),
        says_revert: REVERT.is_match(commit.message_raw_sloppy()),
        hits: None,
    }))
}

fn parents_of(commit: &Commit) -> Vec<ObjectId> {
    commit.parents.iter().filter_map(|id| ObjectId::try_from(id.as_slice()).ok()).collect()
}

fn hits_of(
    repository: &Repository,
    search: &Search,
    id: ObjectId,
    parents: &[ObjectId],
) -> Result<Vec<FileHits>> {
    let mut files = Vec::new();
    for file in
        changed_files(repository, id, parents, |file| search.wants(&file.path) || file.is_new())?
    {
        let most = if search.wants(&file.path) { MAX_RENAMED_SIZE } else { MAX_UNRELATED_SIZE };
        let is_small = |blob| repository.find_header(blob).is_ok_and(|it| it.size() <= most);
        let mut blobs = file.before.iter().chain([&file.after]).flatten().copied();
        if !search.knows(&file.path) && !blobs.all(is_small) {
            continue;
        }
        let Some(new) = text_of(repository, file.after)? else { continue };
        let mut of_parents = Vec::new();
        for before in &file.before {
            let old = text_of(repository, *before)?;
            of_parents.extend(old.map(|old| search.between(&file.path, &old, &new)));
        }
        // A merge has done only what it has done to all its parents.
        files.extend(of_parents.into_iter().reduce(|mut hits, other| {
            let [added, removed] = [other.added, other.removed].map(HashSet::from_iter);
            hits.added.retain(|line| added.contains(line));
            hits.removed.retain(|line| removed.contains(line));
            hits
        }));
    }
    FileHits::note_moves(&mut files);
    Ok(files)
}

impl Graph {
    pub fn since(
        repository: &Repository,
        memory: &mut Memory,
        branches: &Branches,
        since: Seconds,
    ) -> Graph {
        let mut graph = Graph::default();
        let tips = [
            (&branches.default, Reach::DefaultBranch),
            (&branches.pushed, Reach::RemoteBranch),
            (&branches.others, Reach::LocalBranch),
            (&branches.stashes, Reach::Stash),
            (&branches.unfetched, Reach::Log),
        ];
        for (tips, reach) in tips {
            graph.walk(repository, memory, tips, reach, since);
        }
        graph.commits.sort_by_key(|commit| commit.time);
        let times =
            graph.visited.iter().filter_map(|id| memory.commit(id.as_bytes())).map(|it| it.time);
        graph.oldest_time = times.min().unwrap_or(Seconds::MAX);
        let authored = |it: &Reached| Some((memory.commit(it.id.as_bytes())?.authored, it.id));
        let landed = graph.commits.iter().filter(|it| it.reach == Reach::DefaultBranch);
        graph.by_authoring = landed.rev().filter_map(authored).collect();
        graph
    }

    fn walk(
        &mut self,
        repository: &Repository,
        memory: &mut Memory,
        tips: &[ObjectId],
        reach: Reach,
        since: Seconds,
    ) {
        enum Step {
            Enter(ObjectId),
            Leave(Reached),
        }
        let mut steps = Vec::from_iter(tips.iter().copied().map(Step::Enter));
        while let Some(step) = steps.pop() {
            let id = match step {
                Step::Enter(id) if self.visited.insert(id) => id,
                Step::Enter(_) => continue,
                Step::Leave(reached) => {
                    self.commits.extend((reached.time >= since).then_some(reached));
                    continue;
                }
            };
            if memory.commit(id.as_bytes()).is_none() {
                match read(repository, id) {
                    Ok(Some(commit)) => memory.add_commit(id.as_bytes().to_vec(), commit),
                    Ok(None) => {}
                    Err(_) => self.has_gaps = true,
                }
            }
            let is_recent = |it: &&Commit| it.time >= since.saturating_sub(CLOCK_SLACK);
            if let Some(commit) = memory.commit(id.as_bytes()).filter(is_recent) {
                steps.push(Step::Leave(Reached { id, time: commit.time, reach }));
                steps.extend(parents_of(commit).into_iter().map(Step::Enter));
            }
        }
    }

    /// Gives hits to all its commits that can be read.
    pub fn search(
        &mut self,
        repository: &Repository,
        memory: &mut Memory,
        hasher: Hasher,
    ) -> Result<()> {
        let with_parents = |reached: &Reached| {
            let commit = memory.commit(reached.id.as_bytes()).filter(|it| it.hits.is_none())?;
            let mut parents = parents_of(commit);
            // A stash's other parents are its index and its untracked files.
            parents.truncate(if reached.reach == Reach::Stash { 1 } else { usize::MAX });
            Some((reached.id, parents))
        };
        let unsearched = Vec::from_iter(self.commits.iter().rev().filter_map(with_parents));
        if unsearched.is_empty() {
            return Ok(());
        }
        let (search, shared) = (memory.search(hasher), repository.clone().into_sync());
        let search_some = |some: &&[(ObjectId, Vec<ObjectId>)]| {
            let repository = shared.to_thread_local();
            Vec::from_iter(
                some.iter().map(|(id, parents)| hits_of(&repository, &search, *id, parents)),
            )
        };
        workers::in_order(
            &Vec::from_iter(unsearched.chunks(COMMITS_PER_JOB)),
            search_some,
            |found| {
                let mut found = found.flatten();
                for (id, _) in &unsearched {
                    match found.next() {
                        Some(Ok(hits)) => memory.set_hits(id.as_bytes(), hits),
                        Some(Err(_)) => self.has_gaps = true,
                        None => bail!("searching a commit failed"),
                    }
                }
                Ok(())
            },
        )
    }

    /// Where the default branch stood just before a time.
    pub fn default_before(memory: &Memory, branches: &Branches, time: Seconds) -> Option<ObjectId> {
        let mut id = *branches.default.first()?;
        loop {
            let commit = memory.commit(id.as_bytes())?;
            if commit.time < time {
                return Some(id);
            }
            id = *parents_of(commit).first()?;
        }
    }
}
