//! Holds the counts by which a model request is charged.

use serde::{Deserialize, Serialize};

use super::record::{Field, Record};

/// A count that is not known is 0 here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Billed {
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: i64,
    pub searches: i64,
}

impl Billed {
    pub fn of(request: &Record) -> Billed {
        let count = |field| request.int(field).unwrap_or(0);
        Billed {
            input: count(Field::InputTokens),
            output: count(Field::OutputTokens),
            cache_read: count(Field::CacheReadTokens),
            cache_write: count(Field::CacheWriteTokens),
            cache_write_1h: count(Field::CacheWrite1hTokens),
            searches: count(Field::WebSearches),
        }
    }

    /// The size of the whole prompt.
    pub fn context(&self) -> i64 {
        self.uncached().saturating_add(self.cache_read)
    }

    /// The part of the prompt that did not come from the cache.
    pub fn uncached(&self) -> i64 {
        self.input.saturating_add(self.cache_write)
    }

    pub fn tokens(&self) -> i64 {
        self.context().saturating_add(self.output)
    }
}
