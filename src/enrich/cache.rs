//! Follows a thread's context from request to request, and notices when it is paid for again.

use serde::{Deserialize, Serialize};

use crate::model::billed::Billed;
use crate::model::record::time::{HOUR, MINUTE, Nanos};
use crate::model::record::{CacheMissCause, Field, Record, event_type};

/// Providers keep a prompt in their cache for at least this long after its last use began.
const SHORT_LIFE: Nanos = 5 * MINUTE;
pub const LONG_LIFE: Nanos = HOUR;
const LEAST_MISS: i64 = 10_000;
/// How many requests in a row can be made on the side of a conversation.
const MAX_ASIDES: usize = 3;

/// One request's prompt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Prompt {
    began: Nanos,
    /// A hash of its model's name.
    model: u32,
    billed: Billed,
}

impl Prompt {
    /// `dimensions` are the request's. One with a `trigger` is outside the conversation, and one
    /// that failed has no size.
    pub fn new(dimensions: &Record, began: Nanos, billed: Billed) -> Option<Prompt> {
        let model = xxhash_rust::xxh3::xxh3_64(dimensions.str(Field::Model).as_bytes()) as u32;
        let is_in_conversation = dimensions.event_type() == event_type::MODEL_REQUEST
            && !dimensions.has(Field::Trigger)
            && billed.context() > 0;
        is_in_conversation.then_some(Prompt { began, model, billed })
    }

    fn size(&self) -> i64 {
        self.billed.context()
    }
}

/// Whether a context of one size can have grown out of one of another. A compaction takes more than
/// a fifth of a context, and dropping old reasoning takes less.
pub fn goes_on(previous_size: i64, size: i64) -> bool {
    size >= previous_size - previous_size / 5
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Miss {
    pub tokens: i64,
    pub cause: CacheMissCause,
}

/// What a request turns out to be.
#[derive(Debug, Default, PartialEq)]
pub struct Sequel {
    /// So many requests just before it were made on the side, although none said so.
    pub asides: usize,
    pub miss: Option<Miss>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    /// The last request that surely was the conversation's, and then the far smaller ones since.
    latest: Vec<Prompt>,
    is_kept_long: bool,
}

impl Watch {
    pub fn follow(&mut self, prompt: Prompt) -> Sequel {
        let (Some(&first), Some(&last)) = (self.latest.first(), self.latest.last()) else {
            self.start_from(prompt);
            return Sequel::default();
        };
        let is_back = prompt.size() >= first.size();
        let asides = if is_back { self.latest.len() - 1 } else { 0 };
        let miss = self.miss_between(if is_back { &first } else { &last }, &prompt);
        if prompt.size() < first.size() / 2 && self.latest.len() <= MAX_ASIDES {
            self.latest.push(prompt);
        } else {
            self.start_from(prompt);
        }
        Sequel { asides, miss }
    }

    fn start_from(&mut self, prompt: Prompt) {
        if prompt.billed.cache_write > 0 {
            self.is_kept_long = prompt.billed.cache_write_1h > 0;
        }
        self.latest.clear();
        self.latest.push(prompt);
    }

    fn miss_between(&self, previous: &Prompt, prompt: &Prompt) -> Option<Miss> {
        let was_cached = previous.billed.cache_read > 0 || previous.billed.cache_write > 0;
        let tokens = previous.size().min(prompt.size()) - prompt.billed.cache_read;
        let is_miss = tokens >= LEAST_MISS && tokens >= previous.size() / 2;
        let life = if self.is_kept_long { LONG_LIFE } else { SHORT_LIFE };
        // After such a pause, the cache would have been gone for the old model too.
        let cause = match prompt.began - previous.began {
            pause if pause >= life => CacheMissCause::Pause,
            _ if prompt.model != previous.model => CacheMissCause::ModelChange,
            _ => CacheMissCause::Other,
        };
        (was_cached && is_miss && goes_on(previous.size(), prompt.size()))
            .then_some(Miss { tokens, cause })
    }

    /// Gives the thread's next request the fields of its miss, if it had one.
    pub fn mark(&mut self, request: &mut Record) {
        let began = request.time - request.span_of(Field::DurationMs);
        let is_late = self.latest.last().is_some_and(|latest| began < latest.began);
        let prompt = Prompt::new(request, began, Billed::of(request)).filter(|_| !is_late);
        if let Some(miss) = prompt.and_then(|prompt| self.follow(prompt).miss) {
            request.set(Field::CacheMissTokens, miss.tokens);
            request.set(Field::CacheMissCause, miss.cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Source;

    /// Each request is its minute, its model, and the thousands of tokens that it read and wrote.
    fn misses(requests: &[(i64, &str, i64, i64)], is_kept_long: bool) -> Vec<String> {
        let mut watch = Watch::default();
        let mut found = Vec::new();
        for (minute, model, read, written) in requests {
            let mut request = Record::new(event_type::MODEL_REQUEST, Source::Hook, minute * MINUTE);
            request.set(Field::Model, *model);
            request.set(Field::CacheReadTokens, read * 1000);
            request.set(Field::CacheWriteTokens, written * 1000);
            request.set_some(Field::CacheWrite1hTokens, is_kept_long.then_some(written * 1000));
            watch.mark(&mut request);
            if let Some(tokens) = request.int(Field::CacheMissTokens) {
                found.push(format!("{minute} {} {tokens}", request.str(Field::CacheMissCause)));
            }
        }
        found
    }

    #[test]
    fn each_miss_has_its_cause() {
        let requests = [
            (0, "a", 0, 50),
            (4, "a", 50, 10),
            (24, "a", 15, 46),
            (25, "b", 0, 62),
            (26, "b", 15, 48),
            (200, "a", 0, 64),
        ];
        let later = ["25 model_change 61000", "26 other 47000", "200 pause 63000"];
        assert_eq!(misses(&requests, false), [&["24 pause 45000"], &later[..]].concat());
        assert_eq!(misses(&requests, true), [&["24 other 45000"], &later[..]].concat());
    }

    #[test]
    fn compactions_large_results_and_small_contexts_are_no_misses() {
        let compacted = [(0, "a", 0, 100), (1, "a", 0, 70), (2, "a", 70, 200)];
        assert_eq!(misses(&compacted, false), [""; 0]);
        assert_eq!(misses(&[(0, "a", 0, 9), (30, "a", 0, 10)], false), [""; 0]);
    }

    #[test]
    fn a_request_on_the_side_neither_hides_a_miss_nor_makes_one() {
        let with_aside = |read, written| {
            misses(&[(0, "a", 0, 80), (20, "small", 0, 2), (21, "a", read, written)], false)
        };
        assert_eq!(with_aside(0, 81), ["21 pause 80000"]);
        assert_eq!(with_aside(80, 1), [""; 0]);
    }
}
