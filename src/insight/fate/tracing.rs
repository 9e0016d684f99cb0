//! Looks for sessions' lines in one repository: in its commits, and then in its checkouts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashSet;
use gix::Repository;
use gix::index::entry::Mode;

use super::crediting::Credits;
use super::file::{Doubt, File, Origin, Reach, Reached, Seconds, State};
use super::git::{self, Branches, Checkout, FileHits, Graph, Memory, Search};
use super::places::{Site, Tie};
use super::sightings::{Change, Sightings};
use super::writing::OwnCommit;
use crate::enrich::lines::Hasher;

#[derive(Default)]
pub struct Job {
    pub files: Vec<(Site, File)>,
    pub commits: Vec<(Site, OwnCommit)>,
}

fn in_commits<'a>(graph: &Graph, memory: &'a Memory) -> Sightings<'a> {
    let mut changes = Vec::new();
    for reached in &graph.commits {
        let Some(commit) = memory.commit(reached.id.as_bytes()) else { continue };
        let change =
            |hits| Change { commit: Some(*reached), says_revert: commit.says_revert, hits };
        changes.extend(commit.hits.iter().flatten().map(change));
    }
    Sightings::in_order(changes)
}

impl Job {
    /// A repository that cannot be read fails no question. Its lines are then not known.
    pub fn carry_out(mut self, repository: &Path, memory: Memory, hasher: Hasher) -> Vec<File> {
        if self.trace(repository, memory, hasher).is_err() {
            self.doubt_missing(Doubt::UnreadableRepository, |_, _| true);
        }
        self.files.into_iter().map(|(_, file)| file).collect()
    }

    fn trace(&mut self, path: &Path, mut memory: Memory, hasher: Hasher) -> Result<()> {
        let written = self.files.iter().flat_map(|(_, file)| &file.lines).map(|it| it.time);
        let committed = self.commits.iter().map(|(_, commit)| *commit.during.start());
        let Some(since) = written.chain(committed).min() else { return Ok(()) };
        let repository = git::open(path)?;
        let branches = Branches::of(&repository)?;
        let mut graph = Graph::since(&repository, &mut memory, &branches, since);

        let credits =
            Credits { repository: &repository, branches: &branches, graph: &graph, hasher };
        for (site, file) in self.files.iter_mut().filter(|(site, _)| site.tie != Tie::Stray) {
            credits.set_old_lines_aside(&mut memory, site, file);
        }
        let from_other_clones =
            credits.add_shell_edits(&mut memory, &self.commits, &mut self.files);
        memory.want(self.files.iter().map(|(_, file)| file));
        graph.search(&repository, &mut memory, hasher)?;
        let sightings = in_commits(&graph, &memory);
        self.files.iter_mut().for_each(|(_, file)| sightings.apply_to(file));
        memory.save(|id| graph.visited.contains(gix::oid::from_bytes_unchecked(id)));

        let is_all_read = self.look_in_checkouts(&repository, hasher)?;
        self.set_notes_aside();
        self.doubt_places();
        self.doubt_missing(Doubt::OtherClone, |_, file| from_other_clones.contains(&file.session));
        let doubts = [
            (repository.is_shallow()?, Doubt::ShallowClone),
            (graph.has_gaps, Doubt::UnreadableRepository),
            (branches.default.is_empty(), Doubt::NoDefaultBranch),
            (!is_all_read, Doubt::LargeCheckout),
        ];
        for (applies, doubt) in doubts {
            self.doubt_missing(doubt, |_, _| applies);
        }
        self.doubt_unfetched(branches.known_until);
        Ok(())
    }

    /// A commit that was pushed, or a branch that is gone, may have been merged on the remote.
    fn doubt_unfetched(&mut self, known_until: Seconds) {
        self.doubt_missing(Doubt::NotFetched, |_, file| known_until < file.session_end);
        let is_newer = |it: &Reached| it.reach == Reach::RemoteBranch && it.time > known_until;
        let lines = self.files.iter_mut().flat_map(|(_, file)| &mut file.lines);
        let pushed =
            lines.filter(|it| it.state == State::Committed && it.commits.iter().any(is_newer));
        pushed.for_each(|it| it.state = State::Unseen(Doubt::NotFetched));
    }

    /// Plans and reviews are written whole, and to be thrown away.
    fn set_notes_aside(&mut self) {
        let is_note = |file: &File| {
            file.path.ends_with(".md")
                && file.lines.iter().any(|it| it.origin == Origin::Rewritten)
                && file.lines.iter().all(|it| matches!(it.state, State::Gone | State::NotOwn))
        };
        let notes = self.files.iter_mut().filter(|(_, file)| is_note(file));
        notes.for_each(|(_, file)| file.set_all(State::NoCode));
    }

    fn doubt_missing(&mut self, doubt: Doubt, applies: impl Fn(&Site, &File) -> bool) {
        for (_, file) in self.files.iter_mut().filter(|(site, file)| applies(site, file)) {
            file.set_missing(State::Unseen(doubt));
        }
    }

    /// A guessed repository is the right one if it has one of the session's files.
    fn doubt_places(&mut self) {
        let in_doubt =
            self.files.iter().filter(|(site, file)| site.tie == Tie::Guessed && file.has_missing());
        let is_there = |site: &Site| site.checkout.join(&site.relative).is_file();
        let confirmed =
            HashSet::from_iter(in_doubt.filter(|it| is_there(&it.0)).map(|it| it.1.session));
        self.doubt_missing(Doubt::NoRepository, |site, file| match site.tie {
            Tie::Inside => false,
            Tie::Guessed => !confirmed.contains(&file.session),
            Tie::Stray => true,
        });
        let lines = self.files.iter_mut().flat_map(|(_, file)| &mut file.lines);
        let attempted = lines.filter(|it| it.is_missing() && it.origin == Origin::Attempted);
        attempted.for_each(|it| it.state = State::Unseen(Doubt::EditsNotKnown));
    }

    /// Work is also carried from a worktree to the main checkout. Says whether all files were read.
    fn look_in_checkouts(&mut self, repository: &Repository, hasher: Hasher) -> Result<bool> {
        let mut wanting =
            Vec::from_iter(self.files.iter_mut().filter(|(_, file)| file.has_missing()));
        let lines = wanting.iter().flat_map(|(_, file)| &file.lines).filter(|it| it.is_missing());
        let name_parts = wanting.iter().flat_map(|(_, file)| file.name.parts());
        let search = Search::new(hasher, lines.map(|it| it.line), name_parts);
        let mut roots: BTreeMap<PathBuf, Vec<usize>> = BTreeMap::new();
        for (place, (site, _)) in wanting.iter().enumerate() {
            roots.entry(site.checkout.clone()).or_default().push(place);
        }
        if let Some(main) = repository.workdir().filter(|_| !wanting.is_empty()) {
            roots.entry(main.to_owned()).or_default();
        }
        let (mut found, mut is_all_read): (Vec<FileHits>, _) = (Vec::new(), true);
        for (root, places) in roots {
            let checkout = Checkout::open(&root)?;
            let mut is_ignored = checkout.ignoring()?;
            let mut edited = Vec::new();
            for place in places {
                let (site, file) = &mut *wanting[place];
                let was_committed = file.lines.iter().any(|it| !it.commits.is_empty());
                if !was_committed && is_ignored(&site.relative, Mode::FILE) {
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
}
