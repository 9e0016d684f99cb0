//! Decides which thread a request belongs to. In any other thread it is a copy.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::claims::{Claim, Claims, EarlierRequests};
use super::stored::StoredRequests;
use crate::daemon::import::thread::Thread;
use crate::model::event::{Learned, Request, RequestReport};
use crate::model::record::EventId;

pub struct Copies<'a> {
    /// The thread of each request of this family.
    owners: HashMap<EventId, Thread>,
    /// The main thread of each reply, whose copy can have another id.
    replies: HashMap<i64, Thread>,
    earlier: EarlierRequests<'a>,
    stored: StoredRequests<'a>,
}

impl<'a> Copies<'a> {
    pub fn new(claims: &'a Claims, stored: StoredRequests<'a>) -> Self {
        let earlier = EarlierRequests::new(claims);
        Copies { owners: HashMap::new(), replies: HashMap::new(), earlier, stored }
    }

    pub fn has_owner(&self, id: EventId) -> bool {
        self.owners.contains_key(&id)
    }

    /// A relay can give a request the id of one in another session. If its tokens show that it is no
    /// copy, or those of an earlier row have, it gets an id of its own.
    pub fn tell_apart(&mut self, report: &mut RequestReport) {
        let request = &mut report.request;
        let Some(id) = request.event_id.filter(|id| self.earlier.has(*id)) else { return };
        let own_id = EventId::derived(&[&id.to_string(), request.place.session.or_empty()]);
        if self.has_owner(own_id) || self.earlier.differs(id, request, report.complete) {
            request.event_id = Some(own_id);
        }
    }

    pub fn is_copy(&mut self, thread: &Thread, report: &RequestReport) -> Result<bool> {
        let Some(id) = report.request.event_id else { return Ok(false) };
        if let Some(owner) = self.owners.get(&id) {
            return Ok(owner != thread);
        }
        let replied_in = report.reply.and_then(|reply| self.replies.get(&reply));
        Ok(replied_in.is_some_and(|owner| owner != thread)
            || self.earlier.has(id)
            || self.stored.belongs_elsewhere(thread, &report.request)?)
    }

    pub fn give_to(&mut self, thread: &Thread, report: &RequestReport) {
        let Some(id) = report.request.event_id else { return };
        self.owners.entry(id).or_insert_with(|| thread.clone());
        // Subagents that start alike can get replies that look alike.
        if let Some(reply) = report.reply.filter(|_| thread.agent_id.is_none()) {
            self.replies.entry(reply).or_insert_with(|| thread.clone());
        }
    }

    /// Gives the claim to the family's requests, and the stored sessions that had any of its copies.
    pub fn finish<'r>(self, own: impl Iterator<Item = &'r Request>) -> (Claim, BTreeSet<String>) {
        (self.earlier.claim(own), self.stored.owners_of_copies)
    }
}
