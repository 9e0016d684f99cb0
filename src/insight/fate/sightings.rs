//! Decides from a repository's hits what became of a file's lines.

use foldhash::HashMap;

use super::file::{File, Name, Reach, Reached, Seconds, State, Written};
use super::git::FileHits;
use crate::model::edit::Line;

/// Code that is taken out later has been of use, and is only growing old.
const REVERT_PERIOD: Seconds = 14 * 24 * 60 * 60;
/// A file of another name must have this share of a file's lines to be taken for it.
const LEAST_SHARE_OF_RENAMED: f64 = 0.3;
const LEAST_LINES_OF_RENAMED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Added,
    Removed,
    Kept,
}

/// One file of a commit, or of a checkout's uncommitted changes.
pub struct Change<'a> {
    pub commit: Option<Reached>,
    pub says_revert: bool,
    pub hits: &'a FileHits,
}

impl Change<'_> {
    fn is_on_default_branch(&self) -> bool {
        self.commit.is_some_and(|commit| commit.reach == Reach::DefaultBranch)
    }

    fn time(&self) -> Seconds {
        self.commit.map_or(Seconds::MAX, |commit| commit.time)
    }

    fn undoes(&self, landing: &Change) -> bool {
        let [before, after] = [landing.hits.versions[0], self.hits.versions[1]];
        let restores = self.hits.only_removes || after.is_some() && after == before;
        self.says_revert || restores && self.time() - landing.time() <= REVERT_PERIOD
    }

    fn as_seen(&self) -> Option<Reached> {
        self.commit.filter(|it| it.reach != Reach::Stash)
    }
}

pub struct Sightings<'a> {
    /// Oldest first.
    changes: Vec<Change<'a>>,
    /// Each has the place of its change, and they are sorted by line and place.
    acts: Vec<(Line, u32, Act)>,
    starts: HashMap<Line, usize>,
}

impl<'a> Sightings<'a> {
    pub fn in_order(changes: Vec<Change<'a>>) -> Self {
        let mut acts = Vec::new();
        for (Change { hits, .. }, place) in changes.iter().zip(0..) {
            let lists =
                [(&hits.added, Act::Added), (&hits.removed, Act::Removed), (&hits.kept, Act::Kept)];
            for (lines, act) in lists {
                acts.extend(lines.iter().map(|line| (*line, place, act)));
            }
        }
        acts.sort_unstable_by_key(|(line, place, _)| (*line, *place));
        let starts =
            acts.iter().enumerate().rev().map(|(start, (line, ..))| (*line, start)).collect();
        Sightings { changes, acts, starts }
    }

    /// What happened to a line since it was written.
    fn of(&self, written: &Written) -> impl Iterator<Item = (&Change<'a>, Act)> + use<'_, 'a> {
        let (line, time) = (written.line, written.time);
        let from_start = self.starts.get(&line).map_or(&[][..], |start| &self.acts[*start..]);
        let own = from_start.iter().take_while(move |it| it.0 == line);
        own.map(|(_, place, act)| (&self.changes[*place as usize], *act))
            .filter(move |it| it.0.time() >= time)
    }

    /// The names that a file goes by. A few common lines are in many files by chance.
    fn names_of(&self, file: &File) -> Vec<Name> {
        let is_akin = |name: &Name| {
            *name != file.name
                && (name.stem == file.name.stem || name.extension == file.name.extension)
        };
        let kept = || file.lines.iter().filter(|it| !it.is_replaced && it.state != State::NotOwn);
        let mut shared: HashMap<Name, (usize, Line)> = HashMap::default();
        for written in kept() {
            let additions = self.of(written).filter(|(_, act)| *act == Act::Added);
            for name in additions.map(|(change, _)| change.hits.name).filter(is_akin) {
                let (count, last) = shared.entry(name).or_insert((1, written.line));
                *count += usize::from(std::mem::replace(last, written.line) != written.line);
            }
        }
        let least = LEAST_LINES_OF_RENAMED
            .max((kept().count() as f64 * LEAST_SHARE_OF_RENAMED).ceil() as usize);
        let others = shared.into_iter().filter(|(_, (count, _))| *count >= least);
        others.map(|(name, _)| name).chain([file.name]).collect()
    }

    /// Gives a state to those of a file's lines that have none yet, and that were seen.
    pub fn apply_to(&self, file: &mut File) {
        let names = self.names_of(file);
        for written in file.lines.iter_mut().filter(|it| it.state == State::Gone) {
            let mut landing: Option<&Change> = None;
            for (change, act) in self.of(written) {
                let is_own = names.contains(&change.hits.name);
                match act {
                    Act::Added if is_own && change.is_on_default_branch() => {
                        if landing.is_none() || written.state == State::Reverted {
                            written.commits.extend(change.as_seen());
                            landing = Some(change);
                        }
                        written.state = State::Landed;
                    }
                    Act::Added if is_own && landing.is_none() => {
                        written.commits.extend(change.as_seen());
                        let is_committed = !written.commits.is_empty();
                        written.state =
                            if is_committed { State::Committed } else { State::Uncommitted };
                    }
                    Act::Removed
                        if is_own
                            && change.is_on_default_branch()
                            && landing.is_some_and(|it| change.undoes(it)) =>
                    {
                        written.state = State::Reverted;
                    }
                    Act::Kept if is_own && written.state == State::Gone => {
                        written.state = State::NotOwn
                    }
                    _ => {}
                }
            }
        }
    }
}
