//! Remembers the requests of the families that came before, so that a copy of one counts once.
//!
//! A family can be read before all the earlier ones are, or not be read again at all. So its
//! [`Claim`] also holds what it took the others to have, and is granted only if that is still true.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::event::Request;
use crate::model::record::EventId;

/// Stands for a request's id. The ledger keeps it, even for a session that must leave nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct RequestHash(u64);

impl RequestHash {
    fn of(id: EventId) -> RequestHash {
        RequestHash(xxh3_64(&id.0))
    }
}

/// Hashes of a request's input tokens, if it has any, and of its output tokens.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Size(Option<u32>, u32);

impl Size {
    fn of(id: EventId, request: &Request) -> Size {
        let hash = |tokens: i64| xxh3_64_with_seed(&id.0, tokens as u64) as u32;
        let output = request.tokens.output.unwrap_or(-1);
        Size(request.tokens.input.map(hash), hash(output))
    }
}

#[derive(Default)]
pub struct Claims(RwLock<HashMap<RequestHash, Size>>);

#[derive(Default, Serialize, Deserialize)]
pub struct Claim {
    /// The family's own requests.
    own: Vec<(RequestHash, Size)>,
    /// The others that its rows have, each with its size if an earlier family had it.
    others: Vec<(RequestHash, Option<Size>)>,
}

impl Claims {
    pub fn grant(&self, claim: &Claim) -> bool {
        let mut granted = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let holds = claim.own.iter().all(|(request, _)| !granted.contains_key(request))
            && claim.others.iter().all(|(request, size)| granted.get(request) == size.as_ref());
        if holds {
            granted.extend(claim.own.iter().copied());
        }
        holds
    }
}

/// The claims as one family has seen them.
pub struct EarlierRequests<'a> {
    claims: &'a Claims,
    seen: HashMap<RequestHash, Option<Size>>,
}

impl<'a> EarlierRequests<'a> {
    pub fn new(claims: &'a Claims) -> Self {
        EarlierRequests { claims, seen: HashMap::new() }
    }

    fn size_of(&mut self, id: EventId) -> Option<Size> {
        let granted = || self.claims.0.read().unwrap_or_else(PoisonError::into_inner);
        let seen = self.seen.entry(RequestHash::of(id));
        *seen.or_insert_with_key(|request| granted().get(request).copied())
    }

    pub fn has(&mut self, id: EventId) -> bool {
        self.size_of(id).is_some()
    }

    /// Whether a request's tokens show that it is not the earlier one with its id. The output of
    /// one that is not complete may still grow.
    pub fn differs(&mut self, id: EventId, request: &Request, is_complete: bool) -> bool {
        match (self.size_of(id), Size::of(id, request)) {
            (Some(Size(Some(earlier_input), earlier_output)), Size(Some(input), output)) => {
                input != earlier_input || is_complete && output != earlier_output
            }
            _ => false,
        }
    }

    pub fn claim<'r>(mut self, requests: impl Iterator<Item = &'r Request>) -> Claim {
        let mut own = Vec::new();
        for (id, request) in requests.filter_map(|it| Some((it.event_id?, it))) {
            self.seen.remove(&RequestHash::of(id));
            own.push((RequestHash::of(id), Size::of(id, request)));
        }
        Claim { own, others: self.seen.into_iter().collect() }
    }
}
