//! Decides from a repository's hits what became of a file's lines.

use foldhash::HashMap;

use super::file::{File, Name, Reach, Reached, Seconds, State, Written};
use super::git::FileHits;
use crate::model::edit::Line;

/// Code that is taken out later has been of use, and is only growing old.
const REVERT_PERIOD: Seconds = 14 * 24 * 60 * 60;
/// A file of another name must have this share of a file's lines to be taken for it.
const LEAST_SHARE_OF_RENAMED: f64 = 0.3;
/// Or it was split into pieces of this share, which together have the other.
const LEAST_SHARE_OF_PIECE: f64 = 0.1;
const LEAST_SHARE_OF_SPLIT: f64 = 0.7;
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
    fn time(&self) -> Seconds {
        self.commit.map_or(Seconds::MAX, |commit| commit.time)
    }

    fn undoes(&self, landing: &Change) -> bool {
        let [before, after] = [landing.hits.versions[0], self.hits.versions[1]];
        let restores = self.hits.only_removes || after.is_some() && after == before;
        self.says_revert || restores && self.time() - landing.time() <= REVERT_PERIOD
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
        // Tools keep copies of whole conversations on branches of their own.
        let can_be_it = |change: &&Change| {
            let Name { stem, extension, .. } = change.hits.name;
            let has_landed = change.commit.is_some_and(|it| it.reach == Reach::DefaultBranch);
            change.hits.name != file.name
                && (has_landed || stem == file.name.stem || extension == file.name.extension)
        };
        let kept = || file.lines.iter().filter(|it| !it.is_replaced && it.state != State::NotOwn);
        let mut shared: HashMap<Name, (usize, Line)> = HashMap::default();
        for written in kept() {
            let additions = self.of(written).filter(|(_, act)| *act == Act::Added);
            for name in additions.map(|(change, _)| change).filter(can_be_it).map(|it| it.hits.name)
            {
                let (count, last) = shared.entry(name).or_insert((1, written.line));
                *count += usize::from(std::mem::replace(last, written.line) != written.line);
            }
        }
        let at_least = |share: f64| {
            LEAST_LINES_OF_RENAMED.max((kept().count() as f64 * share).ceil() as usize)
        };
        let having = |least: usize| {
            Vec::from_iter(shared.iter().filter(|it| it.1.0 >= least).map(|it| *it.0))
        };
        let pieces = having(at_least(LEAST_SHARE_OF_PIECE));
        let is_in_piece = |written: &&Written| {
            self.of(written)
                .any(|(change, act)| act == Act::Added && pieces.contains(&change.hits.name))
        };
        let is_split = pieces.len() > 1
            && kept().filter(is_in_piece).count() >= at_least(LEAST_SHARE_OF_SPLIT);
        let mut names = if is_split { pieces } else { having(at_least(LEAST_SHARE_OF_RENAMED)) };
        names.push(file.name);
        names
    }

    /// Gives a state to those of a file's lines that have none yet, and that were seen.
    pub fn apply_to(&self, file: &mut File) {
        let names = self.names_of(file);
        for written in file.lines.iter_mut().filter(|it| it.state == State::Gone) {
            let own = self.of(written).filter(|(change, _)| names.contains(&change.hits.name));
            follow(written, own);
        }
    }
}

fn follow<'a>(written: &mut Written, acts: impl Iterator<Item = (&'a Change<'a>, Act)>) {
    let mut landing: Option<&Change> = None;
    // A file can be moved in two commits, the second of which only deletes.
    let mut copies = 0;
    for (change, act) in acts {
        match (act, change.commit.map(|commit| commit.reach)) {
            (Act::Added, Some(Reach::DefaultBranch)) => {
                if written.state != State::Landed {
                    written.commits.extend(change.commit);
                    (written.state, landing, copies) = (State::Landed, Some(change), 0);
                }
                copies += 1;
            }
            (Act::Removed, Some(Reach::DefaultBranch)) => {
                copies -= 1;
                let is_undone = landing.is_some_and(|it| change.undoes(it));
                if is_undone && (copies <= 0 || change.says_revert) {
                    written.state = State::Reverted;
                }
            }
            _ if landing.is_some() => {}
            (Act::Added, Some(Reach::RemoteBranch | Reach::LocalBranch)) => {
                written.commits.extend(change.commit);
                written.state = State::Committed;
            }
            (Act::Added, Some(Reach::Log)) => written.commits.extend(change.commit),
            (Act::Added, _) if written.state != State::Committed => {
                written.state = State::Uncommitted
            }
            (Act::Kept, _) if written.state == State::Gone => written.state = State::NotOwn,
            _ => {}
        }
    }
}
