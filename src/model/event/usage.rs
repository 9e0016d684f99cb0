//! Defines what one model request used, in the terms that all agents share.

use crate::model::record::{Field, Record, SUM_OF_REQUESTS};

/// A larger count of tokens is taken for damage.
const MOST_IN_REQUEST: i64 = 1_000_000_000;
const MOST_IN_SUM: i64 = 100 * MOST_IN_REQUEST;

/// Whether a count was left out of a request because it cannot be right.
pub fn lacks_a_count(request: &Record) -> bool {
    request.has(Field::Cut)
}

/// Gives a request the cost that its agent states, unless that cannot be right.
pub fn set_stated_cost(request: &mut Record, dollars: f64) {
    if (0.0..1e6).contains(&dollars) {
        request.set(Field::CostUsd, (dollars * 1e9).round() / 1e9);
        request.set(Field::CostSource, "agent");
    }
}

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
    /// The fields that tell of a request's prompt.
    pub const PROMPT: [Field; 4] =
        [Field::InputTokens, Field::CacheReadTokens, Field::CacheWriteTokens, Field::ContextTokens];

    /// The usage of an agent that counts cached tokens as part of the prompt.
    pub fn of_whole_prompt(prompt: i64, output: i64, cache_read: i64, cache_write: i64) -> Usage {
        let input = prompt - cache_read - cache_write;
        Usage { input, output, cache_read, cache_write, ..Usage::default() }
    }

    /// A request that stands for several must already have its `trigger`.
    pub fn write_to(self, request: &mut Record) {
        let is_sum = request.str(Field::Trigger) == SUM_OF_REQUESTS;
        let most = if is_sum { MOST_IN_SUM } else { MOST_IN_REQUEST };
        let mut write = |field: Field, count: i64| {
            if count.abs() <= most {
                request.set(field, count.max(0));
            } else {
                request.set(Field::Cut, true);
            }
        };
        let tokens = [self.input, self.output, self.cache_read, self.cache_write];
        for (field, count) in Field::TOKENS.into_iter().zip(tokens) {
            write(field, count);
        }
        if !is_sum {
            let prompt = [self.input, self.cache_read, self.cache_write].map(|it| it.max(0));
            write(Field::ContextTokens, prompt.into_iter().sum());
        }
        for (field, count) in [
            (Field::CacheWrite1hTokens, self.cache_write_1h),
            (Field::WebSearches, self.web_searches),
        ] {
            if count > 0 {
                write(field, count);
            }
        }
    }
}
