//! Defines what one model request used, in the terms that all agents share.

use crate::record::{Field, Record, SUM_OF_REQUESTS};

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

impl Usage {
    /// The usage of an agent that counts cached tokens as part of the prompt.
    pub fn of_whole_prompt(prompt: i64, output: i64, cache_read: i64, cache_write: i64) -> Usage {
        let input = prompt - cache_read - cache_write;
        Usage { input, output, cache_read, cache_write, ..Usage::default() }
    }

    /// A request that stands for several must already have its `trigger`.
    pub fn write_to(self, request: &mut Record) {
        let tokens = [self.input, self.output, self.cache_read, self.cache_write];
        for (field, count) in Field::TOKENS.into_iter().zip(tokens) {
            request.set(field, count.max(0));
        }
        if request.str(Field::Trigger) != SUM_OF_REQUESTS {
            let prompt = [self.input, self.cache_read, self.cache_write].map(|it| it.max(0));
            request.set(Field::ContextTokens, prompt.into_iter().fold(0, i64::saturating_add));
        }
        for (field, count) in [
            (Field::CacheWrite1hTokens, self.cache_write_1h),
            (Field::WebSearches, self.web_searches),
        ] {
            if count > 0 {
                request.set(field, count);
            }
        }
    }
}
