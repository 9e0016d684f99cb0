//! Adds up the states of lines, and gives each turn and each session its fate.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

pub use super::file::Doubt;
use super::file::{File, Reach, Reached, State, TurnKey, Written};
use crate::model::record::Fate;
use crate::model::record::time::{self, SECOND};

/// Fewer lines can match by chance.
const LEAST_LINES: usize = 3;
/// Fewer lines can all have been touched up by hand.
const LEAST_LINES_TO_DISCARD: usize = 5;
const LEAST_SHARE_FOUND: f64 = 0.5;
const LEAST_SHARE_GONE: f64 = 0.9;

/// How many lines are in each state. Only distinct lines count that are long enough to tell.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Lines {
    pub landed: usize,
    pub reverted: usize,
    pub committed: usize,
    pub uncommitted: usize,
    /// They are nowhere in the repository, as they were written.
    pub gone: usize,
    pub unknown: usize,
}

impl Lines {
    pub fn total(&self) -> usize {
        self.found() + self.gone + self.unknown
    }

    fn found(&self) -> usize {
        self.landed + self.reverted + self.committed + self.uncommitted
    }

    /// The commonest state of those that were found, if most were.
    fn whereabouts(&self) -> Option<Fate> {
        let counts = [
            (self.uncommitted, Fate::Uncommitted),
            (self.committed, Fate::Committed),
            (self.reverted, Fate::Reverted),
            (self.landed, Fate::Landed),
        ];
        let are_most_found = self.found() as f64 >= self.total().max(1) as f64 * LEAST_SHARE_FOUND;
        counts.into_iter().max_by_key(|it| it.0).map(|it| it.1).filter(|_| are_most_found)
    }

    fn are_gone(&self) -> bool {
        self.gone as f64 >= self.total().max(1) as f64 * LEAST_SHARE_GONE
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Commit {
    pub commit: String,
    pub time: String,
    pub on_default_branch: bool,
    /// How many of the lines it has brought.
    pub lines: usize,
}

impl Commit {
    pub fn short_hash(&self) -> &str {
        &self.commit[..10]
    }
}

/// What became of the lines of a session or a turn.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Code {
    pub fate: Fate,
    /// Why the fate is `unknown`.
    pub doubt: Option<Doubt>,
    /// The same in words.
    pub cause: Option<&'static str>,
    pub lines: Lines,
    /// The share of its lines that landed and were not reverted.
    pub landed_share: Option<f64>,
    /// The commits that have its lines, whoever made them, oldest first.
    pub commits: Vec<Commit>,
}

impl Code {
    pub(super) fn none() -> Code {
        Code {
            fate: Fate::NoCode,
            doubt: None,
            cause: None,
            lines: Lines::default(),
            landed_share: None,
            commits: Vec::new(),
        }
    }
}

#[derive(Default)]
struct Tally {
    lines: Lines,
    /// The first reason why a line was not seen.
    unseen: Option<Doubt>,
    /// Why it has more lines than are known.
    untold: Option<Doubt>,
    /// The files in which it only took lines out, or changed short ones. That may have landed.
    untraced_files: usize,
    has_landed_commit: bool,
    reworked: usize,
    has_code: bool,
    has_other_files: bool,
    commits: HashMap<Reached, usize>,
}

impl Tally {
    fn add(&mut self, written: &Written) {
        self.has_code |= written.state != State::NoCode;
        self.has_other_files |= written.state == State::NoCode;
        self.reworked += usize::from(written.state == State::Reworked);
        let lines = &mut self.lines;
        let count = match written.state {
            State::Landed => &mut lines.landed,
            State::NotOwn | State::Reworked | State::NoCode => return,
            _ if written.is_replaced => return,
            State::Reverted => &mut lines.reverted,
            State::Committed => &mut lines.committed,
            State::Uncommitted => &mut lines.uncommitted,
            State::Gone => &mut lines.gone,
            State::Unseen(doubt) => {
                self.unseen = Some(self.unseen.map_or(doubt, |known| known.min(doubt)));
                &mut lines.unknown
            }
        };
        *count += 1;
        written.commits.iter().for_each(|commit| *self.commits.entry(*commit).or_default() += 1);
    }

    fn fate(&self) -> Result<Fate, Doubt> {
        let total = self.lines.total();
        if self.has_other_files && !self.has_code && self.untold.is_none() {
            return Ok(Fate::NoCode);
        }
        if self.reworked > total && self.lines.whereabouts().is_none() {
            return Err(Doubt::Reworked);
        }
        if total < LEAST_LINES {
            return Err(self.untold.unwrap_or(Doubt::FewLines));
        }
        let with_untraced =
            Lines { unknown: self.lines.unknown + self.untraced_files, ..self.lines };
        match (self.lines.whereabouts(), self.unseen, self.untold) {
            (Some(fate), ..) => Ok(fate),
            (_, Some(doubt), _) if !self.lines.are_gone() => Err(doubt),
            _ if !self.lines.are_gone() => Err(Doubt::MostlyChanged),
            (.., Some(doubt)) => Err(doubt),
            _ if self.has_landed_commit => Err(Doubt::MostlyChanged),
            _ if total < LEAST_LINES_TO_DISCARD || !with_untraced.are_gone() => {
                Err(Doubt::FewLines)
            }
            _ => Ok(Fate::Discarded),
        }
    }

    /// A turn that has too few lines shares its session's fate, unless those few speak against it.
    fn fate_within(&self, session: &Code) -> Result<Fate, Doubt> {
        let agrees = self.lines.total() == 0
            || self.lines.whereabouts() == Some(session.fate)
            || self.lines.are_gone() && session.fate == Fate::Discarded;
        match self.fate() {
            Err(Doubt::FewLines) if agrees => session.doubt.map_or(Ok(session.fate), Err),
            own => own,
        }
    }

    fn into_code(self, fate: Result<Fate, Doubt>) -> Code {
        let Tally { lines, commits, .. } = self;
        // One common line does not tie a commit to a session.
        let mut commits =
            Vec::from_iter(commits.into_iter().filter(|it| it.1 >= LEAST_LINES.min(lines.found())));
        commits.retain(|_| lines.total() >= LEAST_LINES && !lines.are_gone());
        commits.sort_by_key(|(commit, _)| (commit.time, commit.id));
        let describe = |(commit, lines): (Reached, usize)| Commit {
            commit: commit.id.to_string(),
            time: time::to_rfc3339(commit.time.saturating_mul(SECOND)),
            on_default_branch: commit.reach == Reach::DefaultBranch,
            lines,
        };
        let is_share_known = lines.total() > 0 && matches!(fate, Ok(_) | Err(Doubt::MostlyChanged));
        Code {
            fate: fate.unwrap_or(Fate::Unknown),
            doubt: fate.err(),
            cause: fate.err().map(Doubt::cause),
            landed_share: is_share_known.then(|| lines.landed as f64 / lines.total() as f64),
            commits: commits.into_iter().map(describe).collect(),
            lines,
        }
    }
}

pub struct Judged {
    pub whole: Code,
    turns: HashMap<TurnKey, Code>,
}

impl Judged {
    /// `editing_turns` each have the reason why they have more lines than are known.
    pub(super) fn of(
        editing_turns: &HashMap<TurnKey, Option<Doubt>>,
        files: &[File],
        landing_turns: &[TurnKey],
    ) -> Judged {
        let tally_of = |untold| Tally { untold, ..Tally::default() };
        let mut turns =
            HashMap::from_iter(editing_turns.iter().map(|(turn, it)| (*turn, tally_of(*it))));
        let mut whole = tally_of(editing_turns.values().flatten().min().copied());
        let is_untraced = |file: &&File| file.lines.is_empty() && !file.path.is_empty();
        whole.has_landed_commit = !landing_turns.is_empty();
        whole.untraced_files = files.iter().filter(is_untraced).count();
        for written in files.iter().flat_map(|file| &file.lines) {
            whole.add(written);
            turns.entry(written.turn).or_default().add(written);
        }
        let fate = if turns.is_empty() { Ok(Fate::NoCode) } else { whole.fate() };
        let whole = whole.into_code(fate);
        let judge = |(turn, mut tally): (TurnKey, Tally)| {
            tally.has_landed_commit = landing_turns.contains(&turn);
            let fate = tally.fate_within(&whole);
            (turn, tally.into_code(fate))
        };
        Judged { turns: turns.into_iter().map(judge).collect(), whole }
    }

    /// A turn that edited nothing has none. Work in no known turn is the session's.
    pub fn of_turn(&self, turn: TurnKey) -> Option<&Code> {
        self.turns.get(&turn).or(turn.is_none().then_some(&self.whole))
    }
}
