//! Asks Git whose lines are whose: a session's own commit shows what it wrote through the shell,
//! and an earlier commit what a file had before it was written whole.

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
    fn by_time(&self, own: &OwnCommit) -> Option<ObjectId> {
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
        for file in changed_files(self.repository, id, &parents, |path| !is_lock_file(path))? {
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

    /// Adds the files of sessions' own commits that none of their edits has told of. Gives the
    /// sessions that have made a commit which this repository lacks.
    pub fn add_shell_edits(
        &self,
        memory: &mut Memory,
        commits: &[(Site, OwnCommit)],
        files: &mut Vec<(Site, File)>,
    ) -> HashSet<i64> {
        let mut lacking = HashSet::default();
        let edited = HashSet::from_iter(files.iter().map(|(_, it)| (it.session, it.name)));
        let mut credited = HashSet::default();
        for (site, own) in commits {
            let (start, end) = (*own.during.start(), *own.during.end());
            let question = self.hasher.of(format!("{:?} {start} {end}", own.hash).as_bytes());
            let answer = memory.recall(question, start, |_| self.lines_of_commit(site, own));
            lacking.extend(answer.is_none().then_some(own.session));
            for (name, lines) in answer.into_iter().flatten() {
                if edited.contains(&(own.session, *name)) {
                    continue;
                }
                // An amended commit has the same lines again.
                let new = lines.iter().filter(|line| credited.insert((own.session, *name, **line)));
                let lines =
                    new.map(|line| Written::new(*line, own.turn, start, Origin::Added)).collect();
                let file = File {
                    session: own.session,
                    path: String::new(),
                    name: *name,
                    session_end: end,
                    lines,
                };
                files.push((site.clone(), file));
            }
        }
        lacking
    }

    fn lines_before(
        &self,
        memory: &Memory,
        site: &Site,
        time: Seconds,
        lines: &[Line],
    ) -> Option<Vec<Line>> {
        let head = git::open(&site.checkout).ok().and_then(|it| git::head_before(&it, time));
        let head = head.map(|(_, id)| id);
        let search = Search::new(self.hasher, lines.iter().copied(), []);
        let mut old = Vec::new();
        for commit in head.into_iter().chain(Graph::default_before(memory, self.branches, time)) {
            let blob = file_in(self.repository, commit, &site.relative).ok()?;
            old.extend(search.between(b"", b"", &text_of(self.repository, blob).ok()??).added);
        }
        Some(old)
    }

    /// Takes out the lines that a file had before its session wrote it whole.
    pub fn set_old_lines_aside(&self, memory: &mut Memory, site: &Site, file: &mut File) {
        let mut by_time: HashMap<Seconds, Vec<&mut Written>> = HashMap::default();
        for written in file.lines.iter_mut().filter(|it| it.origin != Origin::Added) {
            by_time.entry(written.time).or_default().push(written);
        }
        for (time, written) in by_time {
            let lines = Vec::from_iter(written.iter().map(|it| it.line));
            let sum = lines.iter().fold(0_u64, |sum, line| sum.wrapping_add(line.0));
            let question = self.hasher.of(format!("{} {time} {sum}", file.path).as_bytes());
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
