//! Remembers the requests of the families that have been read, so that a copy of one counts once.

use std::collections::HashMap;

use crate::model::event::{Learned, RequestReport, Tokens};
use crate::model::record::{EventId, Field, Record};

#[derive(Default)]
pub struct Claims {
    tokens: HashMap<EventId, [Option<i64>; 4]>,
}

fn tokens_of(request: &Record) -> [Option<i64>; 4] {
    Field::TOKENS.map(|field| request.int(field))
}

impl Claims {
    pub fn add(&mut self, requests: &[Record]) {
        self.tokens.extend(requests.iter().filter_map(|it| Some((it.event_id()?, tokens_of(it)))));
    }

    pub fn has(&self, id: EventId) -> bool {
        self.tokens.contains_key(&id)
    }

    /// A relay can give a request the id of one in another session. Its tokens show that it is no
    /// copy, and it then gets an id of its own. `is_known` says that an earlier row has shown this.
    pub fn tell_apart(&self, report: &mut RequestReport, is_known: impl Fn(EventId) -> bool) {
        let request = &mut report.request;
        let Some(claimed) = request.event_id.and_then(|id| self.tokens.get(&id)) else { return };
        let own_id = EventId::derived(&[&request.event_key(), request.place.session.or_empty()]);
        let Tokens { input, output, .. } = request.tokens;
        let differs = input != claimed[0] || report.complete && output != claimed[1];
        if is_known(own_id) || differs && input.is_some() && claimed[0].is_some() {
            request.event_id = Some(own_id);
        }
    }
}
