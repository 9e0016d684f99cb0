//! Looks in a repository's checkouts for the lines that no commit has.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use gix::Repository;
use gix::index::entry::Mode;

use super::file::{Doubt, File, State};
use super::git::{Checkout, FileHits, Search};
use super::places::Site;
use super::sightings::{Change, Sightings};
use crate::enrich::lines::Hasher;

/// Of more worktrees, only those are read in which the sessions worked.
const MAX_WORKTREES: usize = 8;

/// Work is also carried from one checkout to another.
fn other_checkouts(repository: &Repository) -> Result<Vec<PathBuf>> {
    let mut linked = Vec::from_iter(repository.worktrees()?.iter().filter_map(|it| it.base().ok()));
    linked.retain(|root| root.join(".git").exists());
    linked.truncate(if linked.len() > MAX_WORKTREES { 0 } else { MAX_WORKTREES });
    Ok(repository.workdir().map(PathBuf::from).into_iter().chain(linked).collect())
}

/// Says whether all files were read.
pub fn look_for(
    files: &mut [(Site, File)],
    repository: &Repository,
    hasher: Hasher,
) -> Result<bool> {
    let mut wanting = Vec::from_iter(files.iter_mut().filter(|(_, file)| file.has_missing()));
    if wanting.is_empty() {
        return Ok(true);
    }
    let lines = wanting.iter().flat_map(|(_, file)| &file.lines).filter(|it| it.is_missing());
    let name_parts = wanting.iter().flat_map(|(_, file)| file.name.parts());
    let search = Search::new(hasher, lines.map(|it| it.line), name_parts);
    let mut roots: BTreeMap<PathBuf, Vec<usize>> =
        other_checkouts(repository)?.into_iter().map(|root| (root, Vec::new())).collect();
    for (place, (site, _)) in wanting.iter().enumerate() {
        roots.entry(site.checkout.clone()).or_default().push(place);
    }
    let (mut found, mut is_all_read): (Vec<FileHits>, _) = (Vec::new(), true);
    for (root, places) in roots {
        let checkout = Checkout::open(&root)?;
        let mut is_ignored = checkout.ignoring()?;
        let mut edited = Vec::new();
        for place in places {
            let (site, file) = &mut *wanting[place];
            let was_committed = file.lines.iter().any(|it| !it.commits.is_empty());
            if checkout.is_in_submodule(&site.relative) {
                file.set_missing(State::Unseen(Doubt::NoRepository));
            } else if !was_committed && is_ignored(&site.relative, Mode::FILE) {
                file.set_all(State::NoCode);
            } else {
                edited.push(site.relative.clone());
            }
        }
        found.extend(checkout.uncommitted(&search, edited)?);
        is_all_read &= !checkout.is_too_large();
    }
    let change = |hits| Change { commit: None, says_revert: false, hits };
    let sightings = Sightings::in_order(found.iter().map(change).collect());
    wanting.into_iter().for_each(|(_, file)| sightings.apply_to(file));
    Ok(is_all_read)
}
