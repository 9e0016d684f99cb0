//! Takes the families in order, skipping the unchanged ones, while workers read ahead.
//!
//! Only the order decides the result. If a family that was read ahead, or skipped, turns out to
//! share a request with an earlier one, it is read when its turn has come.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::families::Family;
use super::ledger::{Digest, Fact, Ledger, SessionFact, Sessions};
use super::mode::Mode;
use super::outbox::Outbox;
use super::reader::{Read, Reader};
use super::reconcile::Reconciler;
use super::replay::Claim;
use super::summary::{Summary, Tally};
use super::unwanted::Unwanted;
use crate::agents::kit::history::Trouble;
use crate::insight::capture::Rules;
use crate::model::record::time::{MINUTE, Nanos};
use crate::store::Store;
use crate::system::config::Config;
use crate::system::workers::{self, Pending, Workers};

/// How much of the files may be read ahead, which bounds the memory that their records take.
const BYTES_AHEAD: u64 = 128 << 20;
/// How soon a family that could not be finished is worth reading again.
const RETRY: Nanos = 5 * MINUTE;

/// In bytes of the files that have to be read.
#[derive(Clone, Copy)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// What the ledger keeps of a family.
#[derive(Serialize, Deserialize)]
struct Entry {
    shared_files: Digest,
    consulted: Vec<Fact>,
    folders: Vec<Fact>,
    sessions: Vec<SessionFact>,
    claim: Claim,
    troubles: Vec<(usize, Trouble)>,
    tally: Tally,
    /// The store may lack some of its older records, which only an import of all would bring back.
    is_partial: bool,
}

pub struct Step<'a> {
    family: &'a Family<'a>,
    key: Digest,
    /// Its entry, if that held when the import began.
    unchanged: Option<Entry>,
}

impl Step<'_> {
    fn bytes_to_read(&self) -> u64 {
        if self.unchanged.is_some() { 0 } else { self.family.bytes() }
    }

    /// While one worker reads a huge family, there must be room for the others to go on.
    fn weight(&self) -> u64 {
        self.bytes_to_read().min(BYTES_AHEAD / 2)
    }
}

/// A family that was read. Its entry lacks its sessions until all is stored.
struct Imported<'a> {
    family: &'a Family<'a>,
    key: Digest,
    entry: Entry,
    session_ids: BTreeSet<String>,
}

pub struct Run<'a> {
    reader: &'a Reader<'a>,
    store: &'a Store,
    unwanted: Unwanted<'a>,
    reconciler: Reconciler<'a>,
    sessions_before: Sessions,
    imported: Vec<Imported<'a>>,
    all_files: HashSet<&'a Path>,
    mode: Mode,
    summary: Summary,
}

impl<'a> Run<'a> {
    pub fn new(
        reader: &'a Reader,
        store: &'a Store,
        config: &'a Config,
        rules: Rules,
        mode: Mode,
    ) -> Result<Run<'a>> {
        Ok(Run {
            reader,
            store,
            unwanted: Unwanted::new(store, rules)?,
            reconciler: Reconciler::new(
                store,
                config,
                reader.classifier,
                mode.floor(store, config)?,
            ),
            sessions_before: Sessions::of(store)?,
            imported: Vec::new(),
            all_files: HashSet::new(),
            mode,
            summary: Summary { holds_until: Nanos::MAX, ..Summary::default() },
        })
    }

    pub fn plan(
        &self,
        families: &'a [Family],
        since: Option<Nanos>,
        ledger: &mut Ledger,
    ) -> Vec<Step<'a>> {
        let Reader { disk, repositories, now, .. } = self.reader;
        let holds = |family: &Family, entry: &Entry| {
            let are_files_same = entry.shared_files == family.digest_of_shared_files(disk.key);
            let is_enough = match self.mode {
                Mode::Asked => are_files_same && !entry.is_partial,
                Mode::Automatic => are_files_same || family.are_parts_at_rest(*now),
            };
            is_enough
                && disk.upholds(&entry.consulted)
                && repositories.upholds(&entry.folders)
                && self.sessions_before.upholds(&entry.sessions)
        };
        let mut steps = Vec::new();
        for family in families {
            let key = family.digest(disk.key, *now);
            // Asking for the entry of a family that is too old keeps it in the ledger.
            let entry = ledger.get(key);
            if family.was_written_since(since) {
                steps.push(Step { family, key, unchanged: entry.filter(|it| holds(family, it)) });
            }
        }
        steps
    }

    pub fn carry_out(
        &mut self,
        plan: Vec<Step<'a>>,
        outbox: &mut Outbox,
        show: &dyn Fn(Progress),
    ) -> Result<()> {
        let mut progress = Progress { done: 0, total: plan.iter().map(Step::bytes_to_read).sum() };
        let (mut to_start, mut started) = (plan.into_iter(), VecDeque::new());
        let mut bytes_ahead = 0;
        let least_ahead = 2 * workers::count();
        workers::with(|workers| {
            loop {
                while (started.len() < least_ahead || bytes_ahead < BYTES_AHEAD)
                    && let Some(step) = to_start.next()
                {
                    bytes_ahead += step.weight();
                    let ahead = step.unchanged.is_none().then(|| self.start(&step, workers));
                    started.push_back((step, ahead));
                }
                let Some((step, ahead)) = started.pop_front() else { return Ok(()) };
                bytes_ahead -= step.weight();
                if !self.skip_if_unchanged(&step) {
                    let read = self.read_in_turn(&step, ahead, workers)?;
                    self.import(&step, read, outbox)?;
                    progress.done += step.bytes_to_read();
                    show(progress);
                }
            }
        })
    }

    fn start(&self, step: &Step<'a>, workers: &Workers<'a>) -> Pending<Result<Read<'a>>> {
        let (reader, family) = (self.reader, step.family);
        workers.start(move || reader.read(family))
    }

    fn skip_if_unchanged(&mut self, step: &Step<'a>) -> bool {
        let Some(entry) = &step.unchanged else { return false };
        let holds =
            self.sessions_before.upholds(&entry.sessions) && self.reader.claims.grant(&entry.claim);
        if holds {
            self.report(step.family, entry);
        }
        holds
    }

    /// No claim is granted while this waits, so reading once more is always enough.
    fn read_in_turn(
        &self,
        step: &Step<'a>,
        mut ahead: Option<Pending<Result<Read<'a>>>>,
        workers: &Workers<'a>,
    ) -> Result<Read<'a>> {
        loop {
            let read = ahead.take().unwrap_or_else(|| self.start(step, workers)).wait()??;
            if self.reader.claims.grant(&read.family.claim) {
                return Ok(read);
            }
        }
    }

    fn import(&mut self, step: &Step<'a>, read: Read, outbox: &mut Outbox) -> Result<()> {
        let Read { transcripts, family: mut read, troubles, consulted, folders } = read;
        let claim = std::mem::take(&mut read.claim);
        let mut session_ids = read.session_ids();
        session_ids.extend(read.coverage.untimed_subagents());
        session_ids.iter().for_each(|id| self.sessions_before.touch(id));
        session_ids.append(&mut read.owners_of_copies);

        let mut tally = self.unwanted.remove_from(&mut read)?;
        let is_partial = self.reconciler.may_leave_out(&read);
        tally += self.reconciler.reconcile(read, &transcripts, outbox)?;
        let shared_files = step.family.digest_of_shared_files(self.reader.disk.key);
        let sessions = Vec::new();
        let entry = Entry {
            shared_files,
            consulted,
            folders,
            sessions,
            claim,
            troubles,
            tally,
            is_partial,
        };
        self.report(step.family, &entry);
        self.imported.push(Imported { family: step.family, key: step.key, entry, session_ids });
        Ok(())
    }

    fn report(&mut self, family: &'a Family, entry: &Entry) {
        self.all_files.extend(paths_of(family));
        self.summary.tally += entry.tally;
        self.summary.hold_no_later_than(family.next_change(self.reader.now));
        for (place, trouble) in &entry.troubles {
            if let Some(member) = family.members.get(*place) {
                self.summary.note(member.file.listed.unread(*trouble));
            }
        }
    }

    /// Gives an entry to each family that was read and that need not be read again. Its records
    /// must have been stored by now. With `has_lost_some`, retention has removed records meanwhile.
    pub fn note_in(&mut self, ledger: &mut Ledger, has_lost_some: bool) -> Result<()> {
        if self.imported.is_empty() {
            return Ok(());
        }
        let after = Sessions::of(self.store)?;
        for Imported { family, key, entry, session_ids } in &mut self.imported {
            let fact_of = |id: &String| after.fact_after_import(&self.sessions_before, id);
            // A file that could not be read at all may only have been locked.
            let was_read = entry.troubles.iter().all(|(_, trouble)| trouble.is_of_a_row());
            match session_ids.iter().map(fact_of).collect() {
                Some(sessions) if was_read => {
                    entry.sessions = sessions;
                    entry.is_partial |= has_lost_some;
                    ledger.save(family.source(), *key, entry)?;
                }
                _ => {
                    ledger.delete(*key);
                    self.summary.hold_no_later_than(Some(self.reader.now + RETRY));
                }
            }
        }
        Ok(())
    }

    pub fn into_summary(self) -> Summary {
        let families = || self.imported.iter().map(|imported| imported.family);
        let files = HashSet::<&Path>::from_iter(families().flat_map(paths_of)).len();
        let bytes = families().map(Family::bytes).sum();
        Summary { files, bytes, files_unchanged: self.all_files.len() - files, ..self.summary }
    }
}

fn paths_of<'a>(family: &'a Family) -> impl Iterator<Item = &'a Path> {
    family.members.iter().map(|member| member.file.listed.path.as_path())
}
