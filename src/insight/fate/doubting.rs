//! Makes sure that no line is taken to be lost, or not to have landed, for want of knowledge.

use foldhash::{HashMap, HashSet};

use super::file::{Doubt, File, Origin, Reach, State, TurnKey, Written};
use super::git::{Branches, Graph};
use super::places::{Site, Tie};
use crate::enrich::lines::{Finder, Hasher};

const MAX_FILE_ON_DISK: u64 = 32 << 20;

/// What limits the view of a repository.
pub struct Limits<'a> {
    pub branches: &'a Branches,
    pub graph: &'a Graph,
    pub is_shallow: bool,
    pub are_checkouts_read: bool,
    /// The sessions that have made a commit which it lacks.
    pub from_other_clones: HashSet<i64>,
}

fn is_on_disk(site: &Site) -> bool {
    site.checkout.join(&site.relative).is_file()
}

/// Plans and reviews are written whole, and to be thrown away. So is a script that its own session
/// deletes.
fn is_scratch(file: &File) -> bool {
    (file.path.ends_with(".md") || file.lines.iter().all(|it| it.is_replaced))
        && file.lines.iter().any(|it| it.origin == Origin::Rewritten)
        && file.lines.iter().all(|it| matches!(it.state, State::Gone | State::NotOwn))
}

/// It was there before the session, and nothing shows that this repository ever had it.
fn is_foreign(site: &Site, file: &File) -> bool {
    let is_unseen_change = |it: &Written| it.origin == Origin::Added && it.state == State::Gone;
    !file.path.is_empty() && file.lines.iter().all(is_unseen_change) && !is_on_disk(site)
}

/// Git can keep a file in a form that hides its lines, as when it is encrypted or very large.
fn still_has_its_lines(site: &Site, file: &File, hasher: Hasher) -> bool {
    let mut missing =
        HashSet::from_iter(file.lines.iter().filter(|it| it.is_missing()).map(|it| it.line));
    let (count, path) = (missing.len(), site.checkout.join(&site.relative));
    let are_most_missing = count * 2 > file.lines.iter().filter(|it| !it.is_replaced).count();
    if !are_most_missing
        || !path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_ON_DISK)
    {
        return false;
    }
    // A notebook has its line breaks as escapes.
    let text =
        gix::bstr::ByteSlice::replace(&*std::fs::read(path).unwrap_or_default(), r"\n", "\n");
    Finder::new(hasher, missing.clone()).find(&text, text.len(), |line| _ = missing.remove(&line));
    missing.len() * 2 <= count
}

impl Limits<'_> {
    fn doubt_about_missing(&self, site: &Site, file: &File, is_confirmed: bool) -> Option<Doubt> {
        let is_younger = file.lines.iter().all(|it| it.time < self.graph.oldest_time);
        let is_placed = site.tie == Tie::Inside || site.tie == Tie::Guessed && is_confirmed;
        let doubts = [
            (!is_placed || is_foreign(site, file), Doubt::NoRepository),
            (self.is_shallow, Doubt::ShallowClone),
            (self.branches.default.is_empty(), Doubt::NoDefaultBranch),
            (is_younger || self.from_other_clones.contains(&file.session), Doubt::OtherClone),
            (self.graph.has_gaps, Doubt::UnreadableRepository),
            (!self.are_checkouts_read, Doubt::LargeCheckout),
            (self.branches.known_until < file.session_end, Doubt::NotFetched),
        ];
        doubts.into_iter().find_map(|(applies, doubt)| applies.then_some(doubt))
    }

    /// A commit that was pushed, or whose branch is gone, may have been merged on the remote.
    fn doubt_about(&self, written: &Written) -> Option<Doubt> {
        let is_newer = |reach| {
            written
                .commits
                .iter()
                .any(|it| it.reach == reach && it.time > self.branches.known_until)
        };
        match written.state {
            State::Committed if self.branches.default.is_empty() => Some(Doubt::NoDefaultBranch),
            State::Committed if is_newer(Reach::RemoteBranch) => Some(Doubt::NotFetched),
            State::Gone if is_newer(Reach::Log) => Some(Doubt::NotFetched),
            State::Gone if written.origin == Origin::Attempted => Some(Doubt::EditsNotKnown),
            _ => None,
        }
    }
}

/// Only these, each with its session, could be called discarded.
fn turns_mostly_missing(files: &[(Site, File)]) -> HashSet<(i64, TurnKey)> {
    let mut balances: HashMap<(i64, TurnKey), i64> = HashMap::default();
    for (_, file) in files {
        for written in file.lines.iter().filter(|it| it.is_missing() || !it.commits.is_empty()) {
            *balances.entry((file.session, written.turn)).or_default() +=
                if written.is_missing() { 1 } else { -1 };
        }
    }
    balances.into_iter().filter(|(_, balance)| *balance > 0).map(|(turn, _)| turn).collect()
}

pub fn apply(files: &mut [(Site, File)], limits: &Limits, hasher: Hasher) {
    // A guessed repository is the right one if it has one of the session's files.
    let guessed = files.iter().filter(|(site, _)| site.tie == Tie::Guessed && is_on_disk(site));
    let confirmed = HashSet::from_iter(guessed.map(|(_, file)| file.session));
    let at_risk = turns_mostly_missing(files);
    for (site, file) in files {
        if is_scratch(file) {
            file.set_all(State::NoCode);
        }
        if file.has_missing() {
            let doubt = limits.doubt_about_missing(site, file, confirmed.contains(&file.session));
            let is_at_risk = file.lines.iter().any(|it| at_risk.contains(&(file.session, it.turn)));
            let hidden = || {
                (is_at_risk && still_has_its_lines(site, file, hasher))
                    .then_some(Doubt::HiddenLines)
            };
            doubt.or_else(hidden).into_iter().for_each(|it| file.set_missing(State::Unseen(it)));
        }
        for written in &mut file.lines {
            written.state = limits.doubt_about(written).map_or(written.state, State::Unseen);
            written.commits.retain(|commit| commit.reach != Reach::Log);
        }
    }
}
