//! Asks Git whose lines are whose: a session's own commit shows what it wrote through the shell,
//! and an earlier commit what a file had before it was written whole.

use std::fmt::Arguments;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use gix::bstr::ByteSlice;
use gix::{ObjectId, Repository};
use regex::bytes::Regex;

use super::file::{File, Name, Origin, Seconds, State, Written};
use super::git::{self, Branches, Graph, Lines, Memory, Search, changed_files, file_in, text_of};
use super::places::Site;
use super::writing::OwnCommit;
use crate::enrich::lines::Hasher;
use crate::model::edit::Line;

/// A commit during a longer call may well be someone else's.
const LONGEST_COMMITTING: Seconds = 120;
/// A file with more was made by a program.
const MAX_NEW_LINES: usize = 1000;

pub struct Credits<'a> {
    pub repository: &'a Repository,
    pub branches: &'a Branches,
    pub graph: &'a Graph,
    pub hasher: Hasher,
}

fn is_lock_file(path: &[u8]) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:[.-]lock(?:\.json|\.yaml)?|go\.sum)$").expect("a fixed pattern")
    });
    NAME.is_match(path)
}

impl Credits<'_> {
    fn by_hash(&self, own: &OwnCommit) -> Option<ObjectId> {
        let prefix = gix::hash::Prefix::from_hex(own.hash.as_ref()?).ok()?;
        self.repository.objects.lookup_prefix(prefix, None).ok()??.ok()
    }

    /// The checkout's log has a commit even after its branch was deleted.
    fn by_log(&self, site: &Site, own: &OwnCommit) -> Option<ObjectId> {
        let (since, id) = git::head_before(&git::open(&site.checkout).ok()?, own.during.end() + 1)?;
        let made = self.repository.find_commit(id).ok()?.time().ok()?.seconds;
        (own.during.contains(&since) && own.during.contains(&made)).then_some(id)
    }

    /// A commit keeps the time of its writing when it is rebased, and so gets another hash.
    pub fn by_time(&self, own: &OwnCommit) -> Option<ObjectId> {
        let mut fitting = self.graph.by_authoring.range(own.during.clone());
        let (_, only) = fitting.next().filter(|_| fitting.next().is_none())?;
        (own.during.end() - own.during.start() <= LONGEST_COMMITTING).then_some(*only)
    }

    fn lines_of_commit(&self, site: &Site, own: &OwnCommit) -> Option<Lines> {
        let exact = if own.hash.is_some() { self.by_hash(own) } else { self.by_log(site, own) };
        match exact.or_else(|| self.by_time(own)) {
            Some(id) => self.added_by(id).ok(),
            None => own.hash.is_none().then(Vec::new),
        }
    }

    fn added_by(&self, id: ObjectId) -> anyhow::Result<Lines> {
        let parents =
            self.repository.find_commit(id)?.parent_ids().map(gix::Id::detach).collect::<Vec<_>>();
        let lines_of = |blob| {
            let text = text_of(self.repository, blob)?;
            anyhow::Ok(text.map(|text| self.hasher.lines(text.lines())))
        };
        let (mut files, mut old) = (Vec::new(), HashSet::default());
        for file in changed_files(self.repository, id, &parents, |file| !is_lock_file(&file.path))?
        {
            files.push((
                Name::of(self.hasher, &file.path),
                lines_of(file.after)?.unwrap_or_default(),
            ));
            for before in file.before {
                old.extend(lines_of(before)?.into_iter().flatten());
            }
        }
        files.iter_mut().for_each(|(_, lines)| lines.retain(|line| !old.contains(line)));
        files.retain(|(_, lines)| lines.len() <= MAX_NEW_LINES);
        Ok(files)
    }

    /// Adds the lines of sessions' own commits that none of their edits has told of. Gives the
    /// sessions that have made a commit which this repository lacks.
    pub fn add_shell_edits(
        &self,
        memory: &mut Memory,
        commits: &[(Site, OwnCommit)],
        files: &mut Vec<(Site, File)>,
    ) -> HashSet<i64> {
        let mut lacking = HashSet::default();
        let mut by_session: HashMap<i64, Vec<usize>> = HashMap::default();
        for (place, (_, file)) in files.iter().enumerate() {
            by_session.entry(file.session).or_default().push(place);
        }
        let lines_of =
            |file: &File| Vec::from_iter(file.lines.iter().map(|it| (file.session, it.line)));
        let shell_users = HashSet::from_iter(
            commits.iter().filter(|it| it.1.shows_shell_edits).map(|it| it.1.session),
        );
        let of_shell_users = files.iter().filter(|(_, file)| shell_users.contains(&file.session));
        let mut credited = HashSet::from_iter(of_shell_users.flat_map(|(_, file)| lines_of(file)));
        for (site, own) in commits {
            let (start, end) = (*own.during.start(), *own.during.end());
            let question = self.hasher.of(format!("{:?} {start} {end}", own.hash).as_bytes());
            let answer = memory.recall(question, start, |_| self.lines_of_commit(site, own));
            lacking.extend(answer.is_none().then_some(own.session));
            for (name, lines) in answer.filter(|_| own.shows_shell_edits).into_iter().flatten() {
                // An amended commit has the same lines again.
                let new = lines.iter().filter(|line| credited.insert((own.session, **line)));
                let new =
                    Vec::from_iter(new.map(|it| Written::new(*it, own.turn, start, Origin::Added)));
                if new.is_empty() {
                    continue;
                }
                for place in by_session.get(&own.session).into_iter().flatten() {
                    let file = &mut files[*place].1;
                    if file.name == *name {
                        file.note_replaced_by(lines, start);
                    }
                }
                let file = File {
                    session: own.session,
                    path: String::new(),
                    name: *name,
                    session_end: end,
                    lines: new,
                };
                files.push((site.clone(), file));
            }
        }
        lacking
    }

    /// The lines of a list that a file has in any of some commits.
    fn lines_in(
        &self,
        commits: impl Iterator<Item = ObjectId>,
        site: &Site,
        lines: &[Line],
    ) -> Option<Vec<Line>> {
        let search = Search::new(self.hasher, lines.iter().copied(), []);
        let mut found = Vec::new();
        for commit in commits {
            let blob = file_in(self.repository, commit, &site.relative).ok()?;
            found.extend(search.between(b"", b"", &text_of(self.repository, blob).ok()??).added);
        }
        Some(found)
    }

    /// Which of some lines a file has in a commit. It is remembered by the file's content.
    fn recall_lines_in(
        &self,
        memory: &mut Memory,
        commit: ObjectId,
        site: &Site,
        file: &File,
        lines: &[Line],
    ) -> HashSet<Line> {
        let Ok(Some(blob)) = file_in(self.repository, commit, &site.relative) else {
            return HashSet::default();
        };
        let question = self.question(format_args!("{blob}"), lines);
        let work_out =
            |_: &Memory| Some(vec![(file.name, self.lines_in([commit].into_iter(), site, lines)?)]);
        let answer = memory.recall(question, file.session_end, work_out).into_iter().flatten();
        answer.flat_map(|(_, lines)| lines.iter().copied()).collect()
    }

    fn question(&self, about: Arguments, lines: &[Line]) -> u64 {
        let sum = lines.iter().fold(0_u64, |sum, line| sum.wrapping_add(line.0));
        self.hasher.of(format!("{about} {sum}").as_bytes())
    }

    /// A merge can drop a revert that one of its sides had.
    pub fn confirm_reverts(&self, memory: &mut Memory, site: &Site, file: &mut File) {
        let is_reverted = |written: &Written| written.state == State::Reverted;
        let lines =
            Vec::from_iter(file.lines.iter().filter(|it| is_reverted(it)).map(|it| it.line));
        let tips = self.branches.default.iter().filter(|_| !lines.is_empty());
        let in_each = tips.map(|tip| self.recall_lines_in(memory, *tip, site, file, &lines));
        let present = in_each.reduce(|one, other| &one & &other).unwrap_or_default();
        let standing =
            file.lines.iter_mut().filter(|it| is_reverted(it) && present.contains(&it.line));
        standing.for_each(|written| written.state = State::Landed);
    }

    fn lines_before(
        &self,
        memory: &Memory,
        site: &Site,
        time: Seconds,
        lines: &[Line],
    ) -> Option<Vec<Line>> {
        let head = git::open(&site.checkout).ok().and_then(|it| git::head_before(&it, time));
        let default = Graph::default_before(memory, self.branches, time);
        self.lines_in(head.map(|(_, id)| id).into_iter().chain(default), site, lines)
    }

    /// Takes out the lines that a file had before its session wrote it whole.
    pub fn set_old_lines_aside(&self, memory: &mut Memory, site: &Site, file: &mut File) {
        let mut by_time: HashMap<Seconds, Vec<&mut Written>> = HashMap::default();
        for written in file.lines.iter_mut().filter(|it| it.origin != Origin::Added) {
            by_time.entry(written.time).or_default().push(written);
        }
        for (time, written) in by_time {
            let lines = Vec::from_iter(written.iter().map(|it| it.line));
            let question = self.question(format_args!("{} {time}", file.path), &lines);
            let work_out = |memory: &Memory| {
                Some(vec![(file.name, self.lines_before(memory, site, time, &lines)?)])
            };
            let answer = memory.recall(question, time, work_out).into_iter().flatten();
            let old = HashSet::from_iter(answer.flat_map(|(_, lines)| lines));
            written
                .into_iter()
                .filter(|it| old.contains(&it.line))
                .for_each(|it| it.state = State::NotOwn);
        }
    }
}
