//! Holds the tokens and the credits of a request, or of a sum of requests.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::enrich::json::Lenient;
use crate::model::event::{Request, Usage};
use crate::model::record::{EventId, Outcome};

/// It counts billionths of an AI credit, and a credit costs a cent.
const UNITS_IN_DOLLAR: f64 = 1e11;
const MOST_UNITS: f64 = 1e17;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// It includes the cached tokens.
    pub prompt: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    /// It is 0 where nothing is stated, and for a model that the user pays for elsewhere.
    pub credit_units: i64,
}

pub fn credit_units(stated: Option<f64>) -> i64 {
    stated.filter(|units| (0.0..MOST_UNITS).contains(units)).unwrap_or(0.0) as i64
}

pub fn set_credits(request: &mut Request, units: i64) {
    if units > 0 {
        request.set_stated_cost(units as f64 / UNITS_IN_DOLLAR);
    }
}

impl Counts {
    /// The transcript's rows and the database spell the keys differently.
    pub fn read(usage: &Value) -> Counts {
        let count = |keys: &[&str]| keys.iter().map(|key| usage.count(key)).max().unwrap_or(0);
        let credits = [
            &usage["copilotUsage"]["totalNanoAiu"],
            &usage["totalNanoAiu"],
            &usage["total_nano_aiu"],
        ];
        Counts {
            prompt: count(&["inputTokens", "input", "input_tokens"]),
            output: count(&["outputTokens", "output", "output_tokens"]),
            cache_read: count(&["cacheReadTokens", "cachedInput", "cache_read_tokens"]),
            cache_write: count(&["cacheWriteTokens", "cache_write_tokens"]),
            credit_units: credits
                .map(|it| credit_units(it.as_f64()))
                .into_iter()
                .max()
                .unwrap_or(0),
        }
    }

    fn combine(self, other: Counts, operation: fn(i64, i64) -> i64) -> Counts {
        Counts {
            prompt: operation(self.prompt, other.prompt),
            output: operation(self.output, other.output),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
            credit_units: operation(self.credit_units, other.credit_units),
        }
    }

    pub fn plus(self, other: Counts) -> Counts {
        self.combine(other, i64::saturating_add)
    }

    /// What it has more of than another.
    pub fn beyond(self, other: Counts) -> Counts {
        self.combine(other, |own, other| (own - other).max(0))
    }

    pub fn total(self) -> i64 {
        self.prompt + self.output
    }

    pub fn write_to(self, request: &mut Request) {
        request.outcome = Some(Outcome::Ok);
        let Counts { prompt, output, cache_read, cache_write, credit_units } = self;
        Usage::of_whole_prompt(prompt, output, cache_read, cache_write).write_to(request);
        set_credits(request, credit_units);
    }
}

pub fn hash_of(text: &str) -> i64 {
    EventId::derived(&[text]).head()
}
