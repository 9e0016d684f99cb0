//! Asks Git whose lines are whose: a session's own commit shows what it wrote through the shell,
//! and an earlier commit what a file had before it was written whole.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use gix::bstr::ByteSlice;
use gix::{ObjectId, Repository};
use regex::bytes::Regex;

use super::file::{File, Name, Origin, Seconds, State, Written};
use super::git::{self, Branches, Graph, Memory, Search, changed_files, file_in, text_of};
use super::places::Site;
use super::writing::OwnCommit;
use crate::enrich::lines::Hasher;
use crate::model::edit::Line;

/// A commit during a longer call may well be someone else's.
const LONGEST_COMMITTING: Seconds = 120;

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

    /// A commit keeps the time of its writing when it is rebased, and so gets another hash.
    fn by_time(&self, own: &OwnCommit, memory: &Memory) -> Option<ObjectId> {
        let (start, end) = (*own.during.start(), *own.during.end());
        let later = &self.graph.commits[self.graph.commits.partition_point(|it| it.time < start)..];
        let authored = |id: ObjectId| Some(memory.commit(id.as_bytes())?.authored);
        let ids = later.iter().map(|it| it.id);
        let mut fitting = ids.filter(|id| authored(*id).is_some_and(|it| own.during.contains(&it)));
        let first = fitting.next().filter(|_| end - start <= LONGEST_COMMITTING)?;
        fitting.all(|other| authored(other) == authored(first)).then_some(first)
    }

    fn added_by(&self, id: ObjectId) -> anyhow::Result<Vec<(Name, Vec<Line>)>> {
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
        Ok(files)
    }

    /// Adds the files of sessions' own commits that none of their edits has told of.
    pub fn add_shell_edits(
        &self,
        memory: &mut Memory,
        commits: &[(Site, OwnCommit)],
        files: &mut Vec<(Site, File)>,
    ) {
        let edited = HashSet::from_iter(files.iter().map(|(_, it)| (it.session, it.name)));
        let mut credited = HashSet::default();
        for (site, own) in commits {
            let (start, end) = (*own.during.start(), *own.during.end());
            let question = self.hasher.of(format!("{:?} {start} {end}", own.hash).as_bytes());
            let work_out =
                |memory: &Memory| match self.by_hash(own).or_else(|| self.by_time(own, memory)) {
                    Some(id) => self.added_by(id).ok(),
                    None => (!self.graph.has_gaps).then(Vec::new),
                };
            for (name, lines) in memory.recall(question, start, work_out).into_iter().flatten() {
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
    }

    fn lines_before(
        &self,
        memory: &Memory,
        site: &Site,
        time: Seconds,
        lines: &[Line],
    ) -> Option<Vec<Line>> {
        let head = git::open(&site.checkout).ok().and_then(|it| git::head_before(&it, time));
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
