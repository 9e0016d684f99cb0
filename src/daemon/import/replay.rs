//! Turns a family's rows into records, with each row and each request counted once.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::claims::Claims;
use super::files::Transcript;
use super::rows::{Row, Rows};
use super::stored::StoredRequests;
use super::thread::Thread;
use super::{projects, subagents};
use crate::agents::kit::history::{Head, Trouble};
use crate::enrich::classify::Classifier;
use crate::enrich::session::{Output, Session};
use crate::model::check::SessionCheck;
use crate::model::event::{Event, Evidence, Request, RequestReport};
use crate::model::record::time::{self, DAY, Nanos};
use crate::model::record::{EventId, Field, Record, event_type};
use crate::store::Store;

/// What a family's files say of one session.
#[derive(Default)]
pub struct ReadSession {
    /// Its turns' summaries still lack their sums.
    pub records: Vec<Record>,
    pub check: SessionCheck,
    /// The agent's own total, if it covers just the requests that were read.
    pub stated_tokens: Option<i64>,
}

pub struct ReadFamily {
    pub sessions: BTreeMap<String, ReadSession>,
    /// The times of the rows that were read, under each thread that an import can have filed them.
    pub row_times: HashMap<Thread, HashSet<Nanos>>,
    /// The threads whose rows have no times by which to tell which of them were read.
    pub untimed: HashSet<Thread>,
    /// The rows that a file carries over from the session before it.
    pub carried_rows: HashSet<(Thread, Nanos)>,
    /// The time of the last row that names each session.
    pub ends: HashMap<String, Nanos>,
    /// The requests that are known only from their repeats in another thread's file.
    pub second_hand: HashSet<EventId>,
    /// The projects that the rows' working directories can be given from their paths alone.
    pub guessed_projects: HashSet<String>,
    /// The working directories in each session's files, beginning with the first.
    pub folders: HashMap<String, Vec<String>>,
}

struct ThreadReading {
    session: Session,
    records: Vec<Record>,
    requests: Vec<Record>,
    closed_calls: HashSet<EventId>,
    /// The turns with a request that belongs to another session.
    copied_turns: HashSet<String>,
    has_copies: bool,
    is_untimed: bool,
    version: Option<String>,
    stated_tokens: Option<i64>,
    has_request_since_total: bool,
    last_row: Nanos,
    /// Its file is recent, so what is open in it may still end.
    may_be_running: bool,
}

impl ThreadReading {
    fn new() -> Self {
        ThreadReading {
            session: Session::imported(),
            records: Vec::new(),
            requests: Vec::new(),
            closed_calls: HashSet::new(),
            copied_turns: HashSet::new(),
            has_copies: false,
            is_untimed: false,
            version: None,
            stated_tokens: None,
            has_request_since_total: false,
            last_row: 0,
            may_be_running: false,
        }
    }

    fn keep_output(&mut self) {
        for output in self.session.take_output() {
            let (Output::Record(record) | Output::TurnEnded { summary: record, .. }) = output
            else {
                continue;
            };
            if record.closes_call() {
                self.closed_calls.extend(record.event_id());
            }
            // A call's start adds nothing to its closing record, and a file's end is not its
            // subagent's failure.
            if !matches!(record.event_type(), event_type::PRE_TOOL | event_type::SUBAGENT_STOP) {
                self.records.push(record);
            }
        }
    }

    fn finish(&mut self) -> Vec<Record> {
        if self.may_be_running {
            self.session.stop_waiting(self.last_row);
        } else {
            self.session.finish(self.last_row);
        }
        self.keep_output();
        for request in &self.requests {
            self.copied_turns.remove(request.str(Field::TurnId));
        }
        let mut records = std::mem::take(&mut self.records);
        records.retain(|record| !self.copied_turns.contains(record.str(Field::TurnId)));
        records
            .retain(|record| !(self.is_untimed && record.event_type() == event_type::TURN_SUMMARY));
        records.append(&mut self.requests);
        records
    }
}

/// A subagent's row that stood in its parent's file.
struct RelayedRow {
    thread: Thread,
    evidence: Vec<Evidence>,
    at: Nanos,
    may_be_running: bool,
}

pub struct Reading<'a> {
    classifier: &'a Classifier,
    stored: StoredRequests<'a>,
    /// The requests of the families that were read before.
    claimed: &'a mut Claims,
    threads: BTreeMap<Thread, ThreadReading>,
    checks: BTreeMap<String, SessionCheck>,
    /// The call that started each subagent.
    dispatches: HashMap<String, String>,
    seen_rows: HashSet<i64>,
    /// The thread of each request, and its place among that thread's requests.
    requests: HashMap<EventId, (Thread, usize)>,
    replies: HashMap<i64, Thread>,
    relayed: Vec<RelayedRow>,
    row_times: HashMap<Thread, HashSet<Nanos>>,
    carried_rows: HashSet<(Thread, Nanos)>,
    ends: HashMap<String, Nanos>,
    guessed_projects: HashSet<String>,
    folders: HashMap<String, Vec<String>>,
    failure: Option<anyhow::Error>,
}

impl<'a> Reading<'a> {
    pub fn new(
        classifier: &'a Classifier,
        store: &'a Store,
        family: &'a [Transcript],
        claimed: &'a mut Claims,
    ) -> Self {
        Reading {
            classifier,
            stored: StoredRequests::new(store, family),
            claimed,
            threads: BTreeMap::new(),
            checks: BTreeMap::new(),
            dispatches: HashMap::new(),
            seen_rows: HashSet::new(),
            requests: HashMap::new(),
            replies: HashMap::new(),
            relayed: Vec::new(),
            row_times: HashMap::new(),
            carried_rows: HashSet::new(),
            ends: HashMap::new(),
            guessed_projects: HashSet::new(),
            folders: HashMap::new(),
            failure: None,
        }
    }

    /// Takes the rows of the next file, and gives what kept any from being read. `progress` gets
    /// the file's bytes read so far.
    pub fn read(
        &mut self,
        transcript: &Transcript,
        rows: &mut Rows,
        progress: &dyn Fn(u64),
    ) -> Result<Vec<Trouble>> {
        let may_be_running = time::now() - transcript.modified <= DAY;
        let mut times = Vec::new();
        let mut end = rows.next_file(|row| {
            progress(row.offset.min(transcript.bytes));
            times.push((row.thread.clone(), row.time));
            self.take_row(row, may_be_running);
        })?;
        let session_ids = HashSet::<_>::from_iter(times.iter().map(|(it, _)| &it.session_id));
        for session_id in session_ids {
            self.folders.entry(session_id.clone()).or_default().extend_from_slice(&end.folders);
        }
        self.note_rows(&transcript.head, times);
        for folder in &end.folders {
            self.guessed_projects.extend(self.classifier.projects.names_by_path(folder));
        }
        end.troubles
            .extend((end.is_cut_short && !may_be_running).then_some(Trouble::UnreadableRow));
        Ok(end.troubles)
    }

    /// A file can open with rows that it carries over from the session before it. They are kept
    /// apart, because that session's other rows may be gone.
    fn note_rows(&mut self, head: &Head, rows: Vec<(Thread, Nanos)>) {
        let Some(own_session) = rows.last().map(|(thread, _)| thread.session_id.clone()) else {
            return;
        };
        let first_thread = Thread::of_file(head);
        for (thread, at) in rows {
            if thread.session_id != own_session {
                self.carried_rows.insert((thread, at));
                continue;
            }
            let end = self.ends.entry(own_session.clone()).or_default();
            *end = at.max(*end);
            self.row_times.entry(thread).or_default().insert(at);
            if let Some(first_thread) = &first_thread {
                self.row_times.entry(first_thread.clone()).or_default().insert(at);
            }
        }
    }

    fn take_row(&mut self, row: Row, may_be_running: bool) {
        let Row { ref thread, time: at, identity, evidence, .. } = row;
        let is_repeat = identity.is_some_and(|identity| !self.seen_rows.insert(identity));

        let (mut own, mut relayed) = (Vec::new(), Vec::new());
        let mut relayed_thread = None;
        for mut item in evidence {
            let other_thread =
                item.place_mut().map(|it| Thread::of(&it.clone().into())).filter(|it| it != thread);
            match item {
                Evidence::Version(version) => {
                    self.checks.entry(thread.session_id.clone()).or_default().agent_version =
                        Some(version.to_string());
                    self.thread(thread).version = Some(version.to_string());
                    self.thread(thread).session.replay(Evidence::Version(version), at);
                }
                Evidence::Spawned { subagent, call } => {
                    self.dispatches.entry(subagent.to_string()).or_insert(call.to_string());
                }
                Evidence::Untimed => self.thread(thread).is_untimed = true,
                _ if is_repeat => self.thread(thread).has_copies = true,
                Evidence::NotUnderstood(shape) => {
                    self.checks.entry(thread.session_id.clone()).or_default().add_unknown(shape)
                }
                _ if other_thread.is_some() => {
                    relayed_thread = other_thread;
                    relayed.push(item);
                }
                _ => own.push(item),
            }
        }
        if let Some(thread) = relayed_thread {
            self.relayed.push(RelayedRow { thread, evidence: relayed, at, may_be_running });
        }
        self.replay(thread, own, at, may_be_running);
    }

    fn thread(&mut self, thread: &Thread) -> &mut ThreadReading {
        self.threads.entry(thread.clone()).or_insert_with(ThreadReading::new)
    }

    /// A copied reply is left out with all that its row says, its calls included.
    fn replay(
        &mut self,
        thread: &Thread,
        mut evidence: Vec<Evidence>,
        at: Nanos,
        may_be_running: bool,
    ) {
        if evidence.is_empty() {
            return;
        }
        for item in &mut evidence {
            if let Evidence::Request(report) = item {
                self.claimed.tell_apart(report, |id| self.requests.contains_key(&id));
            }
        }
        let copied = requests_in(&evidence).find(|report| self.is_copy(thread, report));
        let copied_turn =
            copied.map(|report| report.request.place.turn.as_deref().map(str::to_owned));
        let reading = self.threads.entry(thread.clone()).or_insert_with(ThreadReading::new);
        if let Some(turn_id) = copied_turn {
            reading.has_copies = true;
            return reading.copied_turns.extend(turn_id);
        }
        reading.last_row = reading.last_row.max(at);
        reading.may_be_running |= may_be_running;
        for mut item in evidence {
            match &mut item {
                Evidence::CallEnded(ending) | Evidence::CommandEnded(ending) => {
                    ending.post_follows = false
                }
                Evidence::Event(Event::CallStarted(call, start)) => {
                    start.id_was_closed = reading.closed_calls.contains(&call.closing_id());
                }
                Evidence::TokensStated { tokens, .. } => {
                    reading.stated_tokens = Some(*tokens);
                    reading.has_request_since_total = false;
                }
                Evidence::Request(RequestReport { request: record, reply, .. }) => {
                    let Some(id) = record.event_id else { continue };
                    reading.has_request_since_total |= record.tokens.are_known();
                    crate::model::event::Learned::update(
                        &mut record.place.agent_version,
                        reading.version.as_deref(),
                    );
                    // Subagents that start alike can get replies that look alike.
                    if let Some(reply) = reply.filter(|_| thread.agent_id.is_none()) {
                        self.replies.entry(reply).or_insert_with(|| thread.clone());
                    }
                    if let Some((_, place)) = self.requests.get(&id) {
                        let mut all = Request::from(reading.requests[*place].clone());
                        all.add_row(record);
                        reading.requests[*place] = all.into();
                    } else {
                        self.requests.insert(id, (thread.clone(), reading.requests.len()));
                        reading.requests.push(record.clone().into());
                    }
                }
                _ => {}
            }
            reading.session.replay(item, at);
        }
        reading.keep_output();
    }

    fn is_copy(&mut self, thread: &Thread, report: &RequestReport) -> bool {
        let Some(id) = report.request.event_id else { return false };
        if let Some((owner, _)) = self.requests.get(&id) {
            return owner != thread;
        }
        let replied_in = report.reply.and_then(|reply| self.replies.get(&reply));
        replied_in.is_some_and(|owner| owner != thread)
            || self.claimed.has(id)
            || self.stored.belongs_elsewhere(thread, &report.request.clone().into()).unwrap_or_else(
                |error| {
                    self.failure = Some(error);
                    true
                },
            )
    }

    /// A subagent's own file is the better source, so repeats of its rows only fill its gaps.
    fn replay_relayed(&mut self) -> HashSet<EventId> {
        let mut second_hand = HashSet::new();
        for row in std::mem::take(&mut self.relayed) {
            let ids: Vec<EventId> =
                requests_in(&row.evidence).filter_map(|it| it.request.event_id).collect();
            let is_known =
                |id: &EventId| self.requests.contains_key(id) && !second_hand.contains(id);
            if !ids.iter().any(is_known) {
                second_hand.extend(ids);
                self.replay(&row.thread, row.evidence, row.at, row.may_be_running);
            }
        }
        second_hand
    }

    pub fn finish(mut self) -> Result<ReadFamily> {
        let second_hand = self.replay_relayed();
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.threads.values().for_each(|thread| self.claimed.add(&thread.requests));
        let mut sessions: BTreeMap<String, ReadSession> = BTreeMap::new();
        let untimed = self.threads.iter().filter(|(_, it)| it.is_untimed).map(|(it, _)| it.clone());
        let untimed = untimed.collect();
        // A session's main thread sorts before its subagents.
        for (thread, mut reading) in self.threads {
            let session = sessions.entry(thread.session_id).or_default();
            session.records.append(&mut reading.finish());
            if thread.agent_id.is_none() {
                let is_comparable = !reading.has_copies && !reading.has_request_since_total;
                session.stated_tokens = reading.stated_tokens.filter(|_| is_comparable);
            } else if let Some(total) = &mut session.stated_tokens {
                *total += reading.stated_tokens.unwrap_or(0);
            }
        }
        for (session_id, check) in self.checks {
            sessions.entry(session_id).or_default().check = check;
        }
        for session in sessions.values_mut() {
            session.records.sort_by_key(|record| record.time);
            projects::fill_in(&mut session.records);
            subagents::attribute(&mut session.records, &self.dispatches);
        }
        Ok(ReadFamily {
            sessions,
            untimed,
            row_times: self.row_times,
            carried_rows: self.carried_rows,
            ends: self.ends,
            second_hand,
            guessed_projects: self.guessed_projects,
            folders: self.folders,
        })
    }
}

fn requests_in(evidence: &[Evidence]) -> impl Iterator<Item = &RequestReport> {
    evidence.iter().filter_map(|item| match item {
        Evidence::Request(report) => Some(report),
        _ => None,
    })
}
