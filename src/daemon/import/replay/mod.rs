//! Turns a family's rows into records, with each row and each request counted once.
//!
//! A row is dropped if it repeats an earlier one, or if `copies` says that its request is another
//! thread's. What is left goes to its own thread's `settling`.

mod claims;
mod copies;
mod coverage;
mod rows;
mod settling;
mod stored;
mod subagents;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;

pub use claims::{Claim, Claims};
pub use coverage::Coverage;
pub use stored::StoredRequests;
pub use subagents::period_of;

use super::families::Transcript;
use super::projects::{self, Guesses};
use super::thread::Thread;
use crate::agents::kit::history::Trouble;
use crate::enrich::classify::Classifier;
use crate::model::check::SessionCheck;
use crate::model::event::{Evidence, RequestReport};
use crate::model::record::{EventId, Record};
use copies::Copies;
use coverage::FileRows;
use rows::{Origin, Row};
use settling::Settling;

/// What a family's files say of one session.
#[derive(Default)]
pub struct ReadSession {
    /// Its turns' summaries still lack their sums.
    pub records: Vec<Record>,
    pub check: SessionCheck,
    /// The agent's own total, if it covers just the requests that were read.
    pub stated_tokens: Option<i64>,
}

#[derive(Default)]
pub struct ReadFamily {
    pub sessions: BTreeMap<String, ReadSession>,
    pub coverage: Coverage,
    /// The working directories in each session's files, beginning with the first.
    pub folders: HashMap<String, Vec<String>>,
    pub guesses: Guesses,
    pub claim: Claim,
    /// The stored sessions that have the originals of requests in these files.
    pub owners_of_copies: BTreeSet<String>,
}

impl ReadFamily {
    /// A session can have rows and yet no record.
    pub fn session_ids(&self) -> BTreeSet<String> {
        self.sessions.keys().chain(self.coverage.session_ids()).cloned().collect()
    }

    fn session(&mut self, thread: &Thread) -> &mut ReadSession {
        self.sessions.entry(thread.session_id.clone()).or_default()
    }
}

pub struct Replay<'a> {
    classifier: &'a Classifier,
    family: &'a [Transcript<'a>],
    seen_rows: HashSet<i64>,
    copies: Copies<'a>,
    threads: BTreeMap<Thread, Settling>,
    /// The subagents' rows that stood in their parents' files.
    relayed: Vec<(Origin, Vec<Evidence>)>,
    /// The call that started each subagent.
    dispatches: HashMap<String, String>,
    read: ReadFamily,
}

impl<'a> Replay<'a> {
    pub fn new(
        classifier: &'a Classifier,
        stored: StoredRequests<'a>,
        claims: &'a Claims,
        family: &'a [Transcript],
    ) -> Self {
        Replay {
            classifier,
            family,
            seen_rows: HashSet::new(),
            copies: Copies::new(claims, stored),
            threads: BTreeMap::new(),
            relayed: Vec::new(),
            dispatches: HashMap::new(),
            read: ReadFamily::default(),
        }
    }

    /// Takes the rows of the family's next file, and gives what kept any from being read.
    pub fn read(&mut self, transcript: &Transcript) -> Result<Vec<Trouble>> {
        let mut file_rows = FileRows::default();
        let end = rows::read(self.classifier, transcript, self.family, |row| {
            file_rows.add(row.origin);
            self.take_row(row)
        })?;
        for session_id in file_rows.session_ids() {
            let folders = self.read.folders.entry(session_id.clone()).or_default();
            folders.extend_from_slice(&end.folders);
        }
        for folder in &end.folders {
            self.read.guesses.add(&self.classifier.projects, folder);
        }
        self.read.coverage.add_file(transcript.head, file_rows);
        Ok(end.troubles)
    }

    fn take_row(&mut self, Row { origin, identity, evidence }: Row) -> Result<()> {
        let thread = &origin.thread;
        let is_repeat = identity.is_some_and(|identity| !self.seen_rows.insert(identity));
        let (mut own, mut relayed, mut relayed_thread) = (Vec::new(), Vec::new(), None);
        for mut item in evidence {
            let other_thread = other_thread_in(&mut item, thread);
            match item {
                // These three describe the thread, so even a repeated row can tell them.
                Evidence::Version(version) => {
                    self.read.session(thread).check.agent_version = Some(version.to_string());
                    self.settling(thread).set_version(version, origin.time);
                }
                Evidence::Spawned { subagent, call } => {
                    self.dispatches.entry(subagent.to_string()).or_insert(call.to_string());
                }
                Evidence::Untimed => self.settling(thread).is_untimed = true,
                _ if is_repeat => self.settling(thread).has_copies = true,
                Evidence::NotUnderstood(shape) => {
                    self.read.session(thread).check.add_unknown(shape)
                }
                _ if other_thread.is_some() => {
                    relayed_thread = other_thread;
                    relayed.push(item);
                }
                _ => own.push(item),
            }
        }
        if let Some(thread) = relayed_thread {
            self.relayed.push((Origin { thread, ..*origin }, relayed));
        }
        self.settle_unless_copy(origin, own)
    }

    fn settling(&mut self, thread: &Thread) -> &mut Settling {
        if !self.threads.contains_key(thread) {
            self.threads.insert(thread.clone(), Settling::new());
        }
        self.threads.get_mut(thread).expect("it has just been added")
    }

    /// A copied reply is left out with all that its row says, its calls included.
    fn settle_unless_copy(&mut self, origin: &Origin, mut evidence: Vec<Evidence>) -> Result<()> {
        if evidence.is_empty() {
            return Ok(());
        }
        let thread = &origin.thread;
        requests_in(&mut evidence).for_each(|report| self.copies.tell_apart(report));
        for report in requests_in(&mut evidence) {
            if self.copies.is_copy(thread, report)? {
                self.settling(thread).note_copy(&report.request);
                return Ok(());
            }
        }
        requests_in(&mut evidence).for_each(|report| self.copies.give_to(thread, report));
        self.settling(thread).take(origin, evidence);
        Ok(())
    }

    /// A subagent's own file is the better source, so repeats of its rows only fill its gaps.
    fn settle_relayed(&mut self) -> Result<()> {
        for (origin, mut evidence) in std::mem::take(&mut self.relayed) {
            let ids: Vec<EventId> =
                requests_in(&mut evidence).filter_map(|it| it.request.event_id).collect();
            let second_hand = &mut self.read.coverage.second_hand;
            let is_first_hand =
                |id: &EventId| self.copies.has_owner(*id) && !second_hand.contains(id);
            if !ids.iter().any(is_first_hand) {
                second_hand.extend(ids);
                self.settle_unless_copy(&origin, evidence)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<ReadFamily> {
        self.settle_relayed()?;
        let Replay { threads, copies, dispatches, mut read, .. } = self;
        let requests = threads.values().flat_map(|settling| &settling.requests);
        (read.claim, read.owners_of_copies) = copies.finish(requests);
        // A session's main thread sorts before its subagents.
        for (thread, settling) in threads {
            if settling.is_untimed {
                read.coverage.untimed.insert(thread.clone());
            }
            let session = read.session(&thread);
            if thread.agent_id.is_none() {
                session.stated_tokens = settling.comparable_total();
            } else if let Some(total) = &mut session.stated_tokens {
                *total += settling.stated_tokens.unwrap_or(0);
            }
            session.records.append(&mut settling.finish());
        }
        for session in read.sessions.values_mut() {
            session.records.sort_by_key(|record| record.time);
            projects::fill_in(&mut session.records);
            subagents::attribute(&mut session.records, &dispatches);
        }
        Ok(read)
    }
}

/// The thread that some evidence is of, unless that is its row's own.
fn other_thread_in(item: &mut Evidence, own: &Thread) -> Option<Thread> {
    item.place_mut().filter(|place| !own.is_at(place)).map(|place| Thread::at(place))
}

fn requests_in(evidence: &mut [Evidence]) -> impl Iterator<Item = &mut RequestReport> {
    evidence.iter_mut().filter_map(|item| match item {
        Evidence::Request(report) => Some(report),
        _ => None,
    })
}
