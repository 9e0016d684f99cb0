//! What a model request costs, where the agent does not say.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if (0.0..=1e6).contains(&dollars) {
            Ok(Rate(dollars))
        } else {
            Err("a price is in US dollars for a million tokens, from 0 to 1000000")
        }
    }
}

/// One model's rates.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Rate,
    pub output: Rate,
    pub cache_read: Option<Rate>,
    pub cache_write: Option<Rate>,
    pub cache_write_1h: Option<Rate>,
    /// The longest prompt at these rates. A longer one has no known cost.
    pub max_prompt_tokens: Option<i64>,
}

/// One request's tokens. `input` excludes the cached ones, and `cache_write` includes `cache_write_1h`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    pub cache_write_1h: i64,
}

pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    pub fn with_overrides(overrides: &BTreeMap<String, Price>) -> Self {
        let mut built_in: BTreeMap<String, BTreeMap<String, Price>> =
            toml::from_str(include_str!("../../config/prices.toml"))
                .expect("the price table is tested");
        let mut prices = built_in.remove("prices").unwrap_or_default();
        prices.extend(overrides.clone());
        Prices(prices)
    }

    /// `None` unless every kind of token that was used has a rate.
    pub fn cost(&self, model: &str, usage: Usage) -> Option<f64> {
        let undated = || {
            model
                .rsplit_once('-')
                .filter(|(_, date)| date.len() == 8 && date.parse::<u32>().is_ok())
        };
        let price = self.0.get(model).or_else(|| self.0.get(undated()?.0))?;
        if price
            .max_prompt_tokens
            .is_some_and(|most| usage.input + usage.cache_read + usage.cache_write > most)
        {
            return None;
        }
        let parts = [
            (usage.input, Some(price.input)),
            (usage.output, Some(price.output)),
            (usage.cache_read, price.cache_read),
            (usage.cache_write - usage.cache_write_1h, price.cache_write),
            (usage.cache_write_1h, price.cache_write_1h),
        ];
        let micros: f64 = parts
            .iter()
            .filter(|(tokens, _)| *tokens > 0)
            .map(|(tokens, rate)| Some(*tokens as f64 * (*rate)?.0))
            .sum::<Option<f64>>()?;
        Some((micros * 1e3).round() / 1e9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_exact_or_absent() {
        let own = toml::from_str("mine = { input = 1, output = 2 }").unwrap();
        let prices = Prices::with_overrides(&own);
        let usage =
            Usage { input: 6, output: 45, cache_read: 14_510, cache_write: 310, cache_write_1h: 0 };
        assert_eq!(prices.cost("claude-opus-5-6-20261001", usage), Some(0.005376));
        assert_eq!(prices.cost("claude-opus-5-6-mini", usage), None);
        assert_eq!(prices.cost("mine", usage), None);
        assert_eq!(
            prices.cost("mine", Usage { input: 1000, output: 500, ..Usage::default() }),
            Some(0.002)
        );
        assert_eq!(prices.cost("gpt-5.5", Usage { input: 300_000, ..Usage::default() }), None);
    }
}
