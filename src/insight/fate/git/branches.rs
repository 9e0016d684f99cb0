//! Finds a repository's default branch, its other tips, and how fresh its news of the remote is.

use std::time::UNIX_EPOCH;

use anyhow::Result;
use gix::bstr::ByteSlice;
use gix::{ObjectId, Reference, Repository};

use crate::insight::fate::file::Seconds;

const USUAL_DEFAULTS: [&str; 4] = ["main", "master", "trunk", "develop"];
/// In a fork, work lands in the first of these.
const USUAL_REMOTES: [&str; 2] = ["upstream", "origin"];

pub struct Branches {
    /// The default branch, here and on the remotes.
    pub default: Vec<ObjectId>,
    pub pushed: Vec<ObjectId>,
    pub others: Vec<ObjectId>,
    pub stashes: Vec<ObjectId>,
    /// What was checked out since `known_until`.
    pub unfetched: Vec<ObjectId>,
    /// The last time at which the remote's default branch is known to have been as it is here.
    pub known_until: Seconds,
}

fn find<'a>(repository: &'a Repository, name: &str) -> Option<Reference<'a>> {
    repository.try_find_reference(name).ok()?
}

fn tip_of(repository: &Repository, name: &str) -> Option<ObjectId> {
    Some(find(repository, name)?.peel_to_id().ok()?.detach())
}

/// The ids that a reference has had, each with the time from which it did, oldest first.
pub(super) fn log_of(repository: &Repository, name: &str) -> Vec<(Seconds, ObjectId)> {
    let Some(reference) = find(repository, name) else { return Vec::new() };
    let mut log = reference.log_iter();
    let lines = log.all().into_iter().flatten().flatten().flatten();
    lines.map(|line| (line.signature.seconds(), line.new_oid())).collect()
}

fn usual_default(repository: &Repository, prefix: &str) -> Option<String> {
    let exists = |name: &&str| find(repository, &format!("{prefix}{name}")).is_some();
    USUAL_DEFAULTS.into_iter().find(exists).map(str::to_owned)
}

fn first_made(repository: &Repository, branches: Vec<String>) -> Option<String> {
    let made =
        |name: &String| log_of(repository, &format!("refs/heads/{name}")).first().map(|it| it.0);
    branches.into_iter().min_by_key(|name| made(name).unwrap_or(Seconds::MAX))
}

fn default_of_remote(repository: &Repository, remote: &str) -> Option<String> {
    let prefix = format!("refs/remotes/{remote}/");
    let stated = || {
        let head = find(repository, &format!("{prefix}HEAD"))?;
        let name = head.target().try_name()?.as_bstr().to_string();
        find(repository, &name)?;
        name.strip_prefix(&prefix).map(str::to_owned)
    };
    stated().or_else(|| usual_default(repository, &prefix))
}

/// Each worktree notes its own last fetch, with the branches that it asked which address for.
fn last_fetch(repository: &Repository, remote: &str, branch: &str) -> Option<Seconds> {
    let config = repository.config_snapshot();
    let url =
        config.string(format!("remote.{remote}.url").as_str()).unwrap_or_default().to_string();
    let parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
    let last_parts = Vec::from_iter(parts.take(2));
    let wanted = format!("branch '{branch}' of ");
    let is_wanted =
        |line: &str| line.contains(&wanted) && last_parts.iter().all(|it| line.contains(it));
    let worktrees = repository.worktrees().unwrap_or_default();
    let folders = worktrees.iter().map(|it| it.git_dir()).chain([repository.common_dir()]);
    let times = folders.map(|folder| folder.join("FETCH_HEAD")).filter_map(|file| {
        std::fs::read_to_string(&file).ok().filter(|text| text.lines().any(is_wanted))?;
        Some(file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs())
    });
    times.max()?.try_into().ok()
}

/// A fetch that brings nothing leaves no line in a reference's log, and a push no `FETCH_HEAD`.
fn known_until(repository: &Repository, remote: &str, branch: &str) -> Seconds {
    let name = format!("refs/remotes/{remote}/{branch}");
    let logged = log_of(repository, &name).pop().map(|(time, _)| time);
    let cloned = log_of(repository, &format!("refs/remotes/{remote}/HEAD")).first().map(|it| it.0);
    let committed = tip_of(repository, &name)
        .and_then(|tip| Some(repository.find_commit(tip).ok()?.time().ok()?.seconds));
    let times = [logged, cloned, committed, last_fetch(repository, remote, branch)];
    times.into_iter().flatten().max().unwrap_or(Seconds::MIN)
}

impl Branches {
    pub fn of(repository: &Repository) -> Result<Branches> {
        let mut branches = Branches {
            default: Vec::new(),
            pushed: Vec::new(),
            others: Vec::new(),
            stashes: log_of(repository, "refs/stash").into_iter().map(|(_, id)| id).collect(),
            unfetched: Vec::new(),
            known_until: Seconds::MAX,
        };
        let (references, mut local) = (repository.references()?, Vec::new());
        let remote = references.remote_branches()?.flatten();
        branches.pushed.extend(remote.filter_map(|it| it.try_id().map(gix::Id::detach)));
        for reference in references.local_branches()?.chain(references.tags()?.peeled()?).flatten()
        {
            branches.others.extend(reference.try_id().map(gix::Id::detach));
            let name = reference.name().as_bstr().strip_prefix(b"refs/heads/");
            local.extend(name.map(|name| name.to_str_lossy().into_owned()));
        }
        branches.find_default(repository, local);
        for worktree in repository.worktrees_including_main()?.flatten() {
            branches.others.extend(worktree.head_id().ok().map(gix::Id::detach));
            if branches.known_until < Seconds::MAX {
                let log = log_of(&worktree, "HEAD").into_iter();
                branches
                    .unfetched
                    .extend(log.filter(|it| it.0 > branches.known_until).map(|it| it.1));
            }
        }
        Ok(branches)
    }

    fn find_default(&mut self, repository: &Repository, local: Vec<String>) {
        let mut remotes = Vec::from_iter(repository.remote_names().iter().map(|it| it.to_string()));
        if remotes.iter().any(|it| USUAL_REMOTES.contains(&it.as_str())) {
            remotes = USUAL_REMOTES.map(str::to_owned).into();
        }
        let with_default = |remote| Some((remote, default_of_remote(repository, remote)?));
        let defaults = Vec::from_iter(remotes.iter().map(String::as_str).filter_map(with_default));
        let name = match defaults.first() {
            Some((remote, branch)) => {
                self.known_until = known_until(repository, remote, branch);
                Some(branch.clone())
            }
            None if !self.pushed.is_empty() => usual_default(repository, "refs/heads/"),
            None => {
                usual_default(repository, "refs/heads/").or_else(|| first_made(repository, local))
            }
        };
        let names =
            defaults.iter().map(|(remote, branch)| format!("refs/remotes/{remote}/{branch}"));
        let names = names.chain(name.map(|name| format!("refs/heads/{name}")));
        self.default = names.filter_map(|name| tip_of(repository, &name)).collect();
    }
}
