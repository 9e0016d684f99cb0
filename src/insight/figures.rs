//! Adds up calls, failures, time, tokens and cost.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::dollars;
use crate::model::billed::Billed;
use crate::model::record::{Field, Outcome, Record, ToolType, event_type};
use crate::store::{Entry, FieldsKey, Measures};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Figures {
    pub calls: u64,
    /// Calls whose outcome is `error`.
    pub failures: u64,
    /// `error / (ok + error)`; absent if there is neither.
    pub failure_rate: Option<f64>,
    pub p50_ms: Option<i64>,
    pub p95_ms: Option<i64>,
    /// The sum of the calls' durations. Calls that ran at once each count. Those that ran a
    /// subagent count only where there is no other work, since its own calls and requests count.
    pub total_ms: i64,
    pub requests: u64,
    pub model_ms: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cache_read_tokens: i64,
    pub cache_write_tokens: i64,
    /// The cost of the requests that have one; absent if none has.
    pub cost_usd: Option<f64>,
    /// Requests that used tokens at an unknown price, and are missing from `cost_usd`.
    pub unpriced_requests: u64,
    /// Requests of which `cost_usd` lacks a part that has no rate, such as a search's fee.
    pub partly_priced_requests: u64,
    /// The calls that `total_ms` and the percentiles cover.
    pub timed_calls: u64,
    /// Calls that ran for an unknown time, and are missing from `total_ms` and the percentiles.
    pub untimed_calls: u64,
    /// Requests that are missing from `model_ms`.
    pub untimed_requests: u64,
    /// How often a skill was used, whether it was typed or the model chose it. Only a report about
    /// skills has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill_activations: Option<u64>,
    /// Calls whose outcome is `ok`.
    pub passed_calls: u64,
    /// Calls that ended without a word on how, and are missing from `failure_rate`.
    pub unknown_calls: u64,
    /// The time of the calls that ran a subagent, where `total_ms` leaves it out.
    pub subagent_ms: i64,
}

impl Figures {
    pub fn tokens(&self) -> i64 {
        self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens
    }

    /// Whether more was spent than `cost_usd` says.
    pub fn is_cost_partial(&self) -> bool {
        self.unpriced_requests + self.partly_priced_requests > 0
    }

    /// The time of the calls and of the model together.
    pub fn work_ms(&self) -> i64 {
        self.total_ms + self.model_ms
    }
}

/// What an entry counts as, which follows from its fields alone.
#[derive(Clone, Copy)]
pub enum Role {
    Call { outcome: Outcome, timed: bool, runs_subagent: bool },
    Request { is_partly_priced: bool },
    SkillActivation,
    Other,
}

impl Role {
    pub fn of(fields: &Record) -> Role {
        match fields.outcome().filter(|_| fields.closes_call()) {
            Some(outcome) => {
                // A background call's duration is its launch's, a denied call never ran, and an
                // abandoned one never ended.
                let timed = !fields.has(Field::Background)
                    && !matches!(outcome, Outcome::Denied | Outcome::Abandoned);
                let runs_subagent = fields.tool_type() == Some(ToolType::Agent);
                Role::Call { outcome, timed, runs_subagent }
            }
            None if fields.event_type() == event_type::MODEL_REQUEST => {
                Role::Request { is_partly_priced: fields.has(Field::CostPartial) }
            }
            None if fields.event_type() == event_type::SKILL_ACTIVATED => Role::SkillActivation,
            None => Role::Other,
        }
    }
}

/// How long some calls took.
#[derive(Clone, Default)]
struct Durations {
    known: Vec<u32>,
    sum: i64,
    unknown: u64,
}

impl Durations {
    fn add(&mut self, millis: Option<i64>) {
        self.known.extend(millis.map(|millis| millis.try_into().unwrap_or(u32::MAX)));
        self.sum += millis.unwrap_or(0);
        self.unknown += u64::from(millis.is_none());
    }

    fn merge(&mut self, other: &Durations) {
        self.known.extend(&other.known);
        self.sum += other.sum;
        self.unknown += other.unknown;
    }

    /// By nearest rank, which gives a duration that really occurred.
    fn percentile(&mut self, percent: usize) -> Option<i64> {
        let rank = (self.known.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(i64::from(*self.known.select_nth_unstable(rank).1))
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    figures: Figures,
    pub records: u64,
    pub skill_activations: u64,
    subagent_calls: u64,
    tools: Durations,
    subagents: Durations,
}

impl Tally {
    pub fn add(&mut self, role: Role, measures: &Measures) {
        let figures = &mut self.figures;
        self.records += 1;
        match role {
            Role::Call { outcome, timed, runs_subagent } => {
                figures.calls += 1;
                figures.failures += u64::from(outcome == Outcome::Error);
                figures.passed_calls += u64::from(outcome == Outcome::Ok);
                figures.unknown_calls += u64::from(outcome == Outcome::Unknown);
                self.subagent_calls += u64::from(runs_subagent);
                if timed {
                    let durations =
                        if runs_subagent { &mut self.subagents } else { &mut self.tools };
                    durations.add(measures.duration_ms);
                }
            }
            Role::Request { is_partly_priced } => {
                let Billed { input, output, cache_read, cache_write, .. } =
                    measures.tokens.unwrap_or_default();
                figures.requests += 1;
                figures.model_ms += measures.duration_ms.unwrap_or(0);
                figures.untimed_requests += u64::from(measures.duration_ms.is_none());
                figures.input_tokens += input;
                figures.output_tokens += output;
                figures.cache_read_tokens += cache_read;
                figures.cache_write_tokens += cache_write;
                figures.cost_usd = sum(figures.cost_usd, measures.cost_usd);
                figures.partly_priced_requests += u64::from(is_partly_priced);
                figures.unpriced_requests +=
                    u64::from(measures.tokens.is_some() && measures.cost_usd.is_none());
            }
            Role::SkillActivation => self.skill_activations += 1,
            Role::Other => {}
        }
    }

    pub fn merge(&mut self, other: &Tally) {
        let (own, more) = (&mut self.figures, &other.figures);
        own.calls += more.calls;
        own.failures += more.failures;
        own.requests += more.requests;
        own.model_ms += more.model_ms;
        own.input_tokens += more.input_tokens;
        own.output_tokens += more.output_tokens;
        own.cache_read_tokens += more.cache_read_tokens;
        own.cache_write_tokens += more.cache_write_tokens;
        own.cost_usd = sum(own.cost_usd, more.cost_usd);
        own.unpriced_requests += more.unpriced_requests;
        own.partly_priced_requests += more.partly_priced_requests;
        own.untimed_requests += more.untimed_requests;
        own.passed_calls += more.passed_calls;
        own.unknown_calls += more.unknown_calls;
        self.records += other.records;
        self.skill_activations += other.skill_activations;
        self.subagent_calls += other.subagent_calls;
        self.tools.merge(&other.tools);
        self.subagents.merge(&other.subagents);
    }

    pub fn finish(self) -> Figures {
        // A call that runs a subagent lasts as long as that subagent's calls and requests. Beside
        // other work, it would count their time again.
        let has_other_work = self.figures.calls > self.subagent_calls || self.figures.requests > 0;
        let (mut durations, subagent_ms) =
            if has_other_work { (self.tools, self.subagents.sum) } else { (self.subagents, 0) };
        let decided = self.figures.passed_calls + self.figures.failures;
        let failure_rate = (decided > 0).then(|| self.figures.failures as f64 / decided as f64);
        Figures {
            p50_ms: durations.percentile(50),
            p95_ms: durations.percentile(95),
            total_ms: durations.sum,
            timed_calls: durations.known.len() as u64,
            untimed_calls: durations.unknown,
            subagent_ms,
            failure_rate,
            cost_usd: self.figures.cost_usd.map(dollars),
            ..self.figures
        }
    }
}

fn sum(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.zip(b).map(|(a, b)| a + b).or(a).or(b)
}

/// Numbers each combination of some fields' values, in the order in which they are met.
pub struct Combinations<'a> {
    by: &'a [Field],
    known: HashMap<FieldsKey, (usize, Role)>,
    numbers: HashMap<String, usize>,
    /// Each combination's values, at its number.
    pub values: Vec<Record>,
}

impl<'a> Combinations<'a> {
    pub fn new(by: &'a [Field]) -> Self {
        Combinations {
            by,
            known: HashMap::default(),
            numbers: HashMap::default(),
            values: Vec::new(),
        }
    }

    /// Gives the number of an entry's combination, and what the entry counts as.
    pub fn place(&mut self, entry: &Entry) -> (usize, Role) {
        if let Some(known) = entry.key.and_then(|key| self.known.get(&key)) {
            return *known;
        }
        let spelling = entry.fields.body_of(|field| self.by.contains(&field));
        let number = *self.numbers.entry(spelling).or_insert_with(|| {
            let mut values = Record::default();
            values.fill_from(entry.fields, self.by);
            self.values.push(values);
            self.values.len() - 1
        });
        let found = (number, Role::of(entry.fields));
        self.known.extend(entry.key.map(|key| (key, found)));
        found
    }
}
