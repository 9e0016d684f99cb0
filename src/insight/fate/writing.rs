//! Goes through a session's calls in order, and gathers the lines that it left.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::file::{Doubt, File, Name, Origin, Seconds, TurnKey, Written, seconds};
use crate::agents;
use crate::enrich::classify::unseal_edits;
use crate::enrich::lines::Hasher;
use crate::insight::passes::Pass;
use crate::model::edit::{Edit, Line};
use crate::model::event::{COMMITS, OPENS_PULL_REQUEST};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Outcome, ToolType};
use crate::store::{Entry, Kind, SessionRow, Store};
use crate::system::seal::Seal;

/// A session that ran only these, and checks, has written nothing of what it commits.
const LOOKING_PROGRAMS: &[&str] = &[
    "git", "gh", "glab", "cd", "ls", "pwd", "cat", "head", "tail", "grep", "rg", "find", "wc",
    "echo",
];

/// A commit that a session asked for.
#[derive(Clone)]
pub struct OwnCommit {
    pub session: i64,
    /// The turn that its lines count for.
    pub turn: TurnKey,
    /// A quiet `git commit` prints none.
    pub hash: Option<String>,
    pub during: RangeInclusive<Seconds>,
    /// The session may have written some of it through the shell.
    pub shows_shell_edits: bool,
}

/// What matters of a call's narrow row.
struct Call {
    id: i64,
    turn: TurnKey,
    during: RangeInclusive<Seconds>,
    outcome: Option<Outcome>,
    is_edit: bool,
    may_write: bool,
    asks_for_commit: bool,
    has_hash: bool,
}

impl Call {
    fn of(entry: &Entry) -> Call {
        let fields = entry.fields;
        let editing = agents::named(fields.str(Field::AgentTool)).map(|agent| agent.tools.editing);
        let is_editing_tool = editing.unwrap_or_default().contains(&fields.str(Field::ToolName));
        let start = entry.time - entry.measures.duration_ms.unwrap_or(0).saturating_mul(MILLI);
        let has_hash = fields.has(Field::CommitBranch);
        Call {
            id: entry.id,
            turn: entry.links.turn,
            during: seconds(start)..=seconds(entry.time),
            outcome: fields.outcome(),
            is_edit: is_editing_tool
                && matches!(fields.outcome(), Some(Outcome::Ok | Outcome::Unknown)),
            may_write: fields.tool_type() == Some(ToolType::Mcp)
                || !fields.has(Field::Check)
                    && fields
                        .text(Field::BashCli)
                        .is_some_and(|it| !LOOKING_PROGRAMS.contains(&it)),
            asks_for_commit: match fields.str(Field::Trigger) {
                COMMITS => has_hash || fields.outcome() == Some(Outcome::Ok),
                trigger => has_hash && trigger == OPENS_PULL_REQUEST,
            },
            has_hash,
        }
    }
}

#[derive(Default)]
pub struct Writing {
    /// Each turn that edited, with the reason why it has more lines than are known.
    pub turns: HashMap<TurnKey, Option<Doubt>>,
    pub commits: Vec<OwnCommit>,
    /// The lines that are still there, by path.
    files: BTreeMap<String, HashMap<Line, Written>>,
    replaced: BTreeMap<String, Vec<Written>>,
    /// The lines that it took out and had not written. Putting one in elsewhere only moves it.
    taken: HashSet<Line>,
    has_run_programs: bool,
    has_edited_by_shell: bool,
    last_shell_edit: Option<TurnKey>,
    end: Seconds,
}

impl Writing {
    /// Sessions that neither edited nor committed are left out.
    pub fn of_all(
        store: &Store,
        seal: &Seal,
        sessions: &[SessionRow],
    ) -> Result<HashMap<i64, Writing>> {
        let mut calls: HashMap<i64, Vec<Call>> =
            sessions.iter().map(|it| (it.key, Vec::new())).collect();
        for pass in Pass::all_over(sessions) {
            store.scan_work(&pass.filter, &[Kind::Call], &[], |entry| {
                if let Some(own) = pass.session_of(entry).and_then(|key| calls.get_mut(&key)) {
                    own.push(Call::of(entry));
                }
            })?;
        }
        let mut writings = HashMap::default();
        for (session, calls) in calls.into_iter().filter(|(_, calls)| !calls.is_empty()) {
            let (mut writing, mut sealed) = (Writing::default(), store.edits_of(session)?);
            for call in calls {
                writing.take(&call, sealed.remove(&call.id).and_then(|it| unseal_edits(seal, it)));
                if call.asks_for_commit {
                    writing.note_commits(store, session, &call)?;
                }
            }
            if !writing.turns.is_empty() || !writing.commits.is_empty() {
                writings.insert(session, writing);
            }
        }
        Ok(writings)
    }

    fn take(&mut self, call: &Call, edits: Option<Vec<Edit>>) {
        self.end = *call.during.end();
        self.has_run_programs |= call.may_write;
        if call.is_edit {
            let doubt = self.turns.entry(call.turn).or_default();
            *doubt = doubt.or(edits.is_none().then_some(Doubt::EditsNotKnown));
        }
        let unless_attempted = |origin| match call.outcome {
            Some(Outcome::Unknown) => Origin::Attempted,
            _ => origin,
        };
        for edit in edits.into_iter().flatten() {
            match edit {
                Edit::Changed { path, added, removed } => {
                    removed.into_iter().for_each(|line| self.remove(&path, line));
                    self.add(path, added, call, unless_attempted(Origin::Added));
                }
                Edit::Written { path, lines } => {
                    self.replace(&path, |line| lines.binary_search(&line).is_err());
                    self.add(path, lines, call, unless_attempted(Origin::Rewritten));
                }
                Edit::Deleted { path } => self.delete(&path),
                Edit::ByShell => {
                    self.turns.entry(call.turn).or_default().get_or_insert(Doubt::ShellEdits);
                    self.has_edited_by_shell = true;
                    self.last_shell_edit = Some(call.turn);
                }
            }
        }
    }

    fn add(&mut self, path: String, lines: Vec<Line>, call: &Call, origin: Origin) {
        let file = self.files.entry(path).or_default();
        for line in lines.into_iter().filter(|line| !self.taken.remove(line)) {
            // A commit in the same second can come before the call's record.
            file.entry(line).or_insert(Written::new(line, call.turn, *call.during.start(), origin));
        }
    }

    fn remove(&mut self, path: &str, line: Line) {
        let own = self.files.get_mut(path).and_then(|file| file.remove(&line));
        if let Some(written) = own {
            self.replaced.entry(path.to_owned()).or_default().push(written);
            return;
        }
        // Code is often moved by writing the copy first, and a file can have had another name.
        let copy = self.files.iter_mut().find_map(|(path, file)| Some((path, file.remove(&line)?)));
        match copy {
            Some((path, written)) => self.replaced.entry(path.clone()).or_default().push(written),
            None => _ = self.taken.insert(line),
        }
    }

    fn replace(&mut self, path: &str, is_gone: impl Fn(Line) -> bool) {
        let Some(file) = self.files.get_mut(path) else { return };
        let gone = file.extract_if(|line, _| is_gone(*line)).map(|(_, written)| written);
        self.replaced.entry(path.to_owned()).or_default().extend(gone);
    }

    /// A command's folder is not known, so it is enough that one path ends in the other.
    fn delete(&mut self, deleted: &str) {
        let deleted = Path::new(deleted.trim_start_matches("./"));
        let is_within = |path: &&String| {
            deleted.ends_with(path) || Path::new(path).ancestors().any(|it| it.ends_with(deleted))
        };
        let paths = Vec::from_iter(self.files.keys().filter(is_within).cloned());
        paths.iter().for_each(|path| self.replace(path, |_| true));
    }

    fn note_commits(&mut self, store: &Store, session: i64, call: &Call) -> Result<()> {
        let turn = self.last_shell_edit.take().unwrap_or(call.turn);
        self.turns.values_mut().for_each(|doubt| _ = doubt.take_if(|it| *it == Doubt::ShellEdits));
        // Any program can write files, but a session that has editing tools at work mostly uses those.
        let shows_shell_edits =
            self.has_edited_by_shell || self.has_run_programs && self.files.is_empty();
        let commit = |hash| OwnCommit {
            session,
            turn,
            hash,
            during: call.during.clone(),
            shows_shell_edits,
        };
        if !call.has_hash {
            self.commits.push(commit(None));
        } else if let Some(stored) = store.by_id(call.id)? {
            let hashes = stored.record.str(Field::Commit).split_terminator(',');
            self.commits.extend(hashes.map(|hash| commit(Some(hash.to_owned()))));
        }
        Ok(())
    }

    /// Its commits cannot be read, so neither can what it wrote through the shell.
    pub fn doubt_commits(&mut self, doubt: Doubt) {
        for commit in self.commits.iter().filter(|commit| commit.shows_shell_edits) {
            self.turns.insert(commit.turn, Some(doubt));
        }
    }

    pub fn take_files(&mut self, session: i64, hasher: Hasher) -> Vec<File> {
        let file = |(path, kept): (String, HashMap<Line, Written>)| {
            let mut replaced = self.replaced.remove(&path).unwrap_or_default();
            replaced.sort_by_key(|it| (it.line, it.time));
            replaced.dedup_by_key(|it| it.line);
            replaced.retain(|it| !kept.contains_key(&it.line));
            let replaced = replaced.into_iter().map(|it| Written { is_replaced: true, ..it });
            let mut lines = Vec::from_iter(kept.into_values().chain(replaced));
            lines.sort_by_key(|it| (it.time, it.line));
            File {
                session,
                name: Name::of(hasher, path.as_bytes()),
                path,
                session_end: self.end,
                lines,
            }
        };
        std::mem::take(&mut self.files).into_iter().map(file).collect()
    }
}
