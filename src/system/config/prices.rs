//! Works out what a model request costs, where the agent does not say.
//!
//! A request whose model or tier has no price has no cost. Where only one of its parts has no rate,
//! as a search may not, it has the cost of the others and is marked as partial.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::rates::Rates;
use crate::model::billed::Billed;
use crate::model::record::time::{self, Nanos};
use crate::model::record::{Field, Record, SUM_OF_REQUESTS};

/// The `cost_source` of a cost that comes from these prices.
const PRICE_TABLE: &str = "price_table";
/// What the agents call the service tier that has no surcharge and no discount.
const STANDARD_TIERS: [&str; 3] = ["standard", "default", "auto"];

/// US dollars for a million tokens, or for a thousand searches.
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

/// A day in UTC, written as `2026-08-21`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Day {
    start: Nanos,
}

impl TryFrom<String> for Day {
    type Error = &'static str;

    fn try_from(date: String) -> Result<Self, Self::Error> {
        let start = time::from_rfc3339(&format!("{date}T00:00:00Z"));
        start.map(|start| Day { start }).ok_or("expected a date such as \"2026-08-21\"")
    }
}

impl From<Day> for String {
    fn from(day: Day) -> String {
        time::to_rfc3339(day.start).split('T').take(1).collect()
    }
}

/// One model's rates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    cache_write_1h: Option<Rate>,
    web_search: Option<Rate>,
    /// The longest prompt at these rates. A longer one has those of `long_context`.
    max_prompt_tokens: Option<i64>,
    long_context: Option<Box<Price>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tiers: BTreeMap<String, Price>,
    /// The first day of these rates. A request before it has those of `earlier`.
    since: Option<Day>,
    earlier: Option<Box<Price>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<String>,
}

struct Cost {
    dollars: f64,
    is_partial: bool,
}

impl Price {
    fn at(&self, time: Nanos) -> Option<&Price> {
        match self.since {
            Some(day) if time < day.start => self.earlier.as_ref()?.at(time),
            _ => Some(self),
        }
    }

    fn in_tier(&self, tier: Option<&str>) -> Option<&Price> {
        match tier {
            Some(tier) if !STANDARD_TIERS.contains(&tier) => self.tiers.get(tier),
            _ => Some(self),
        }
    }

    fn for_prompt(&self, tokens: i64) -> Option<&Price> {
        match self.max_prompt_tokens {
            Some(most) if tokens > most => self.long_context.as_ref()?.for_prompt(tokens),
            _ => Some(self),
        }
    }

    /// The rates at a time, for a request with these dimensions and a prompt of this size.
    pub fn rates(&self, request: &Record, time: Nanos, prompt: i64) -> Option<Rates> {
        let standard = self.at(time)?;
        let tier = standard.in_tier(request.text(Field::ServiceTier))?;
        // A sum does not say which of its requests had the rates of a long prompt.
        let is_sum = || request.str(Field::Trigger) == SUM_OF_REQUESTS;
        if tier.max_prompt_tokens.is_some_and(|most| prompt > most) && is_sum() {
            return None;
        }
        let price = tier.for_prompt(prompt)?;
        let each = |rate: Rate| rate.0 / 1e6;
        Some(Rates {
            input: each(price.input),
            output: each(price.output),
            cache_read: price.cache_read.map(each),
            cache_write: price.cache_write.map(each),
            cache_write_1h: price.cache_write_1h.map(each),
            search: price.web_search.or(standard.web_search).map(|rate| rate.0 / 1e3),
        })
    }

    fn cost(&self, request: &Record) -> Option<Cost> {
        let billed = Billed::of(request);
        let rates = self.rates(request, request.time, billed.context())?;
        let lacks_count = request.has(Field::Cut) || !request.has(Field::InputTokens);
        Some(Cost {
            dollars: (rates.bill(&billed).total().abs() * 1e9).round() / 1e9,
            is_partial: lacks_count || rates.lack_one_for(&billed),
        })
    }
}

/// Prices by the plain names of their models.
#[derive(Debug, Default)]
struct Table {
    prices: Vec<Price>,
    places: HashMap<String, usize>,
}

impl Table {
    /// A name that the table already has keeps its price.
    fn add(&mut self, prices: BTreeMap<String, Price>) {
        let mut aliases = Vec::new();
        for (name, price) in prices {
            let place = self.prices.len();
            self.places.entry(plain_name(&name)).or_insert(place);
            aliases.extend(price.aliases.iter().map(|alias| (plain_name(alias), place)));
            self.prices.push(price);
        }
        for (alias, place) in aliases {
            self.places.entry(alias).or_insert(place);
        }
    }

    fn get(&self, plain_name: &str) -> Option<&Price> {
        self.places.get(plain_name).map(|place| &self.prices[*place])
    }
}

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        prices: BTreeMap<String, Price>,
    }
    let mut table = Table::default();
    for text in [
        include_str!("../../../config/prices.toml"),
        include_str!("../../../config/prices-extra.toml"),
    ] {
        let file: File = toml::from_str(text).expect("the price table is tested");
        table.add(file.prices);
    }
    table
});

/// A model's name without what a cloud, a gateway or a release date adds to it.
fn plain_name(model: &str) -> String {
    static ADDITIONS: LazyLock<Regex> = LazyLock::new(|| {
        let prefix = r"^(?:.*/)?(?:(?:[a-z-]+\.)?(?:anthropic|openai)\.)?";
        let date = r"[-@](?:20[0-9]{6}|20[0-9]{2}-[0-9]{2}-[0-9]{2}|latest|default)";
        let cloud_version = r"-v[12](?::[0-9]+)?";
        let context_size = r"\[[0-9]+[km]\]";
        Regex::new(&format!("{prefix}|(?:{date}|{cloud_version}|{context_size})+$"))
            .expect("a fixed pattern")
    });
    // Some gateways still put the version first, as Anthropic did up to version 3.
    static VERSION_FIRST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^claude-([4-9](?:-[0-9])?)-(opus|sonnet|haiku)").expect("a fixed pattern")
    });
    let name = ADDITIONS.replace_all(&model.to_lowercase(), "").replace('.', "-");
    let name = VERSION_FIRST.replace(&name, "claude-$2-$1").into_owned();
    // Some gateways switch these models' thinking on by the name, which changes no rate.
    match name.strip_suffix("-thinking").filter(|name| name.starts_with("claude-")) {
        Some(without_mode) => plain_name(without_mode),
        None => name,
    }
}

/// The built-in prices, and over them the user's own.
#[derive(Debug, Default)]
pub struct Prices {
    own_by_exact_name: BTreeMap<String, Price>,
    own: Table,
}

impl Prices {
    pub fn with_overrides(overrides: &BTreeMap<String, Price>) -> Self {
        let mut own = Table::default();
        // A price for one cloud's or one release's spelling holds for that spelling alone.
        let mut general = overrides.clone();
        general.retain(|name, _| plain_name(name) == name.to_lowercase().replace('.', "-"));
        own.add(general);
        Prices { own_by_exact_name: overrides.clone(), own }
    }

    fn own_price(&self, model: &str) -> Option<&Price> {
        if !self.has_own() {
            return None;
        }
        self.own_by_exact_name.get(model).or_else(|| self.own.get(&plain_name(model)))
    }

    pub fn price(&self, model: &str) -> Option<&Price> {
        self.own_price(model).or_else(|| BUILT_IN.get(&plain_name(model)))
    }

    pub fn has_own(&self) -> bool {
        !self.own_by_exact_name.is_empty()
    }

    /// Gives a request that has tokens its cost, unless the agent has stated one.
    pub fn apply(&self, request: &mut Record) {
        let is_stated = request.text(Field::CostSource).is_some_and(|from| from != PRICE_TABLE);
        if is_stated || !request.has_tokens() {
            return;
        }
        request.retain(|field| !Field::COST.contains(&field));
        if let Some(cost) = self.price(request.str(Field::Model)).and_then(|it| it.cost(request)) {
            request.set(Field::CostUsd, cost.dollars);
            request.set(Field::CostSource, PRICE_TABLE);
            request.set_some(Field::CostPartial, cost.is_partial.then_some(true));
        }
    }

    /// Whether a stored request should be priced again: it has no cost and its model now has a
    /// price, or the user has replaced the price. Only its `model` and `cost_source` are read.
    pub fn outdate(&self, request: &Record) -> bool {
        let Some(model) = request.text(Field::Model) else { return false };
        match request.text(Field::CostSource) {
            None => self.price(model).is_some(),
            Some(PRICE_TABLE) => self.own_price(model).is_some(),
            Some(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cost_on(day: &str, own: &str, model: &str, usage: Value) -> Option<f64> {
        priced(day, own, model, usage).float(Field::CostUsd)
    }

    fn priced(day: &str, own: &str, model: &str, mut usage: Value) -> Record {
        usage["model"] = model.into();
        let time = time::from_rfc3339(&format!("{day}T12:00:00Z")).unwrap();
        let mut request = Record::from_body(time, &usage.to_string()).unwrap();
        Prices::with_overrides(&toml::from_str(own).unwrap()).apply(&mut request);
        request
    }

    fn cost(model: &str, usage: Value) -> Option<f64> {
        cost_on("2026-12-25", "", model, usage)
    }

    #[test]
    fn a_cost_is_exact_or_marked_as_partial_or_absent() {
        let cached = json!({"input_tokens": 6, "output_tokens": 45, "cache_read_tokens": 14_510, "cache_write_tokens": 310});
        assert_eq!(cost("claude-opus-5-6-20261001", cached.clone()), Some(0.005376));
        assert_eq!(cost("claude-opus-5-6-mini", cached.clone()), None);

        let own = "mine = { input = 1, output = 2, max_prompt_tokens = 2000 }";
        let mine = |usage| cost_on("2026-12-25", own, "mine", usage);
        assert_eq!(mine(json!({"input_tokens": 1000, "output_tokens": 500})), Some(0.002));
        assert_eq!(mine(json!({"input_tokens": 2001})), None);
        for (part, count) in [("cache_read_tokens", 1), ("web_searches", 1), ("web_searches", 0)] {
            let request =
                priced("2026-12-25", own, "mine", json!({"input_tokens": 1000, part: count}));
            assert_eq!(request.float(Field::CostUsd), Some(0.001));
            assert_eq!(request.has(Field::CostPartial), count > 0);
        }
        assert_eq!(mine(json!({"input_tokens": 1, "service_tier": "priority"})), None);
    }

    #[test]
    fn each_spelling_of_a_model_has_its_price() {
        for model in [
            "claude-sonnet-4-5",
            "claude-sonnet-4-5-20250929",
            "claude-sonnet-4-5@20250929",
            "claude-sonnet-4-5-20250929[1m]",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "openrouter/anthropic/Claude-Sonnet-4.5",
            "claude-3-5-sonnet-v2@20241022",
            "claude-sonnet-4-5-20250929-thinking",
            "claude-sonnet-4-20250514",
            "anthropic/claude-4.5-sonnet",
        ] {
            assert_eq!(cost(model, json!({"input_tokens": 1000})), Some(0.003), "{model}");
        }
        for model in ["gpt-5-codex", "openai/gpt-5-2025-08-07", "azure/gpt-5.1-codex-max"] {
            assert_eq!(cost(model, json!({"input_tokens": 1000})), Some(0.00125), "{model}");
        }
    }

    #[test]
    fn tiers_long_prompts_cache_writes_and_searches_have_their_own_rates() {
        let tier = |name: &str| json!({"input_tokens": 100_000, "service_tier": name});
        assert_eq!(cost("gpt-5.5", tier("default")), Some(0.5));
        assert_eq!(cost("gpt-5.5", tier("priority")), Some(1.25));
        assert_eq!(cost("gpt-5.5", tier("flex")), Some(0.25));
        assert_eq!(cost("claude-opus-4-8", tier("fast")), Some(1.0));
        assert_eq!(cost("gpt-5.5", json!({"input_tokens": 300_000})), Some(3.0));
        let sum = |tokens: i64| json!({"input_tokens": tokens, "trigger": "sum"});
        assert_eq!(cost("gpt-5.5", sum(100_000)), Some(0.5));
        assert_eq!(cost("gpt-5.5", sum(300_000)), None);
        let written = json!({"input_tokens": 0, "cache_write_tokens": 3000, "cache_write_1h_tokens": 2000, "web_searches": 2});
        assert_eq!(cost("claude-opus-4-8", written), Some(0.04625));
    }

    #[test]
    fn a_request_has_the_price_of_its_day() {
        let on = |day| cost_on(day, "", "gpt-5.6-sol", json!({"input_tokens": 1000}));
        assert_eq!([on("2026-08-20"), on("2026-08-21")], [Some(0.005), Some(0.004)]);
    }

    #[test]
    fn a_users_price_for_one_spelling_leaves_the_others_alone() {
        let own = r#""eu.anthropic.claude-haiku-4-5-v1:0" = { input = 1.1, output = 5.5 }"#;
        let of = |model| cost_on("2026-12-25", own, model, json!({"input_tokens": 1000}));
        assert_eq!(of("eu.anthropic.claude-haiku-4-5-v1:0"), Some(0.0011));
        assert_eq!(of("claude-haiku-4-5"), Some(0.001));
    }
}
