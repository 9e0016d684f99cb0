//! Settles one thread's evidence into records.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::rows::Origin;
use crate::enrich::cache::Watch;
use crate::enrich::session::{Output, Session};
use crate::model::event::{Event, Evidence, Learned, Name, Request, SubagentId, prefer};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field, Record, event_type};

pub struct Settling {
    session: Session,
    records: Vec<Record>,
    pub requests: Vec<Request>,
    /// The place of each among the requests.
    request_places: HashMap<EventId, usize>,
    closed_calls: HashSet<EventId>,
    /// The turns with a request that belongs to another session.
    copied_turns: HashSet<String>,
    pub has_copies: bool,
    pub is_untimed: bool,
    version: Option<Name>,
    /// The agent's latest total of the thread's tokens.
    pub stated_tokens: Option<i64>,
    has_request_since_total: bool,
    last_row: Nanos,
    may_be_running: bool,
}

impl Settling {
    pub fn new() -> Self {
        Settling {
            session: Session::imported(),
            records: Vec::new(),
            requests: Vec::new(),
            request_places: HashMap::new(),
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

    pub fn set_version(&mut self, version: Name, at: Nanos) {
        self.version = Some(version.clone());
        self.session.replay(Evidence::Version(version), at);
    }

    /// Takes note of a request that was left out, since it belongs to another session.
    pub fn note_copy(&mut self, request: &Request) {
        self.has_copies = true;
        self.copied_turns.extend(request.place.turn.as_deref().map(str::to_owned));
        if self.requests.is_empty() {
            self.drop_copied_start(request.place.time);
        }
    }

    /// A fork starts with its copies, so the prompts before a copied request are copies too. With
    /// the original's file at hand, they would have been known by their rows.
    fn drop_copied_start(&mut self, at: Nanos) {
        self.records.retain(|record| record.event_type() == event_type::SESSION_TITLED);
        self.session = Session::imported();
        if let Some(version) = self.version.take() {
            self.set_version(version, at);
        }
    }

    /// Takes what a row says that is no copy.
    pub fn take(&mut self, origin: &Origin, evidence: Vec<Evidence>) {
        self.last_row = self.last_row.max(origin.time);
        self.may_be_running |= origin.may_be_running;
        for mut item in evidence {
            match &mut item {
                Evidence::CallEnded(ending) | Evidence::CommandEnded(ending) => {
                    ending.post_follows = false
                }
                Evidence::Event(Event::CallStarted(call, start)) => {
                    start.id_was_closed = self.closed_calls.contains(&call.closing_id());
                }
                Evidence::TokensStated { tokens, .. } => {
                    self.stated_tokens = Some(*tokens);
                    self.has_request_since_total = false;
                }
                Evidence::Request(report) => {
                    let Some(id) = report.request.event_id else { continue };
                    self.add_to_request(id, &mut report.request);
                }
                _ => {}
            }
            self.session.replay(item, origin.time);
        }
        self.keep_output();
    }

    /// A request can be spread over several rows.
    fn add_to_request(&mut self, id: EventId, row: &mut Request) {
        self.has_request_since_total |= row.tokens.are_known();
        prefer(&mut row.place.agent_version, &self.version);
        match self.request_places.entry(id) {
            Entry::Occupied(place) => self.requests[*place.get()].add_row(row),
            Entry::Vacant(place) => {
                place.insert(self.requests.len());
                self.requests.push(row.clone());
            }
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
            // A file's end is not its subagent's failure.
            if record.event_type() != event_type::SUBAGENT_STOP {
                self.records.push(record);
            }
        }
    }

    /// The agent's own total, if it covers just the requests that were read.
    pub fn comparable_total(&self) -> Option<i64> {
        self.stated_tokens.filter(|_| !self.has_copies && !self.has_request_since_total)
    }

    pub fn finish(mut self) -> Vec<Record> {
        if self.may_be_running {
            self.session.stop_waiting(self.last_row);
        } else {
            self.session.finish(self.last_row);
        }
        self.keep_output();
        let Settling { mut records, requests, mut copied_turns, is_untimed, .. } = self;
        // A turn that went on after its copied part is this thread's own.
        for request in &requests {
            copied_turns.remove(request.place.turn.or_empty());
        }
        records.retain(|record| !copied_turns.contains(record.str(Field::TurnId)));
        if is_untimed {
            records.retain(|record| record.event_type() != event_type::TURN_SUMMARY);
        }
        let mut caches: HashMap<Option<SubagentId>, Watch> = HashMap::new();
        for request in requests {
            let cache = caches.entry(request.place.subagent.clone()).or_default();
            let mut record = Record::from(request);
            cache.mark(&mut record);
            records.push(record);
        }
        records
    }
}
