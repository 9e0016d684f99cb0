//! Defines what one model request used, in the terms that all agents share.

use super::request::{Request, Tokens};
use crate::model::record::{Field, SUM_OF_REQUESTS};

/// A larger count of tokens is taken for damage.
const MOST_IN_REQUEST: i64 = 1_000_000_000;
const MOST_IN_SUM: i64 = 100 * MOST_IN_REQUEST;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The prompt's tokens that were neither read from the cache nor written to it.
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    /// The part of `cache_write` that is kept for an hour, which costs more.
    pub cache_write_1h: i64,
    pub web_searches: i64,
}

impl std::ops::Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        Usage {
            input: self.input + other.input,
            output: self.output + other.output,
            cache_read: self.cache_read + other.cache_read,
            cache_write: self.cache_write + other.cache_write,
            cache_write_1h: self.cache_write_1h + other.cache_write_1h,
            web_searches: self.web_searches + other.web_searches,
        }
    }
}

impl Usage {
    /// The usage of an agent that counts cached tokens as part of the prompt.
    pub fn of_whole_prompt(prompt: i64, output: i64, cache_read: i64, cache_write: i64) -> Usage {
        let input = prompt - cache_read - cache_write;
        Usage { input, output, cache_read, cache_write, ..Usage::default() }
    }

    /// A request that stands for several must already have its `trigger`.
    pub fn write_to(self, request: &mut Request) {
        let is_sum = request.details.str(Field::Trigger) == SUM_OF_REQUESTS;
        let most = if is_sum { MOST_IN_SUM } else { MOST_IN_REQUEST };
        let mut is_cut = false;
        let mut believed = |count: i64| {
            is_cut |= count.abs() > most;
            (count.abs() <= most).then_some(count.max(0))
        };
        request.tokens = Tokens {
            input: believed(self.input),
            output: believed(self.output),
            cache_read: believed(self.cache_read),
            cache_write: believed(self.cache_write),
        };
        let details = &mut request.details;
        if !is_sum {
            let prompt = [self.input, self.cache_read, self.cache_write].map(|it| it.max(0));
            details.set_some(Field::ContextTokens, believed(prompt.into_iter().sum()));
        }
        if self.cache_write_1h > 0 {
            details.set_some(Field::CacheWrite1hTokens, believed(self.cache_write_1h));
        }
        if self.web_searches > 0 {
            details.set_some(Field::WebSearches, believed(self.web_searches));
        }
        details.set_some(Field::Cut, is_cut.then_some(true));
    }
}
