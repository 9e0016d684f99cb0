//! Lines up each thread's requests with the results that they read, and prices their contexts.
//!
//! The context is the prompt that every request sends again. So a token that enters it is paid for
//! once as new, and then again in each request until the next compaction.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;

use super::history::{History, InSession, Step};
use crate::enrich::cache::{Miss, Prompt, Watch, goes_on};
use crate::model::billed::Billed;
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Record};
use crate::system::config::{Prices, Rates};

/// A smaller result is ordinary work.
pub const LARGE_TOKENS: i64 = 5000;
/// No text has more tokens than half its bytes. Growth beyond that came from somewhere else.
const LEAST_BYTES_A_TOKEN: i64 = 2;

pub struct Request<'a> {
    pub step: &'a Step,
    pub billed: Billed,
    pub began: Nanos,
    /// They add up to its cost, and are absent if that or its model's prices are not known.
    pub rates: Option<Rates>,
    pub miss: Option<Miss>,
    /// The results and prompts that came since the request before.
    pub news: Vec<&'a Step>,
    /// Its context is that of the request before, with no compaction between.
    pub goes_on: bool,
    /// By how many tokens results and prompts made its context grow.
    pub growth: i64,
}

impl<'a> Request<'a> {
    pub fn size(&self) -> i64 {
        self.billed.context()
    }

    pub fn results(&self) -> impl Iterator<Item = &'a Step> {
        self.news.iter().copied().filter(|step| step.is_call())
    }

    pub fn follows_prompt(&self) -> bool {
        self.news.iter().any(|step| step.is_prompt())
    }

    /// What it paid for a token that did not come from the cache.
    pub fn new_rate(&self) -> f64 {
        let bill = self.rates.unwrap_or_default().bill(&self.billed);
        (bill.input + bill.cache_write) / self.billed.uncached().max(1) as f64
    }

    /// What a token that was already in the context costs it, short of a miss.
    pub fn old_rate(&self) -> f64 {
        let rates = self.rates.unwrap_or_default();
        let is_cached = self.billed.cache_read > 0 || self.miss.is_some();
        if is_cached { rates.cache_read.unwrap_or(0.0) } else { self.new_rate() }
    }

    /// How much less it would have cost without its miss.
    pub fn miss_usd(&self) -> f64 {
        self.miss.map_or(0.0, |miss| miss.tokens as f64 * (self.new_rate() - self.old_rate()))
    }

    /// The results that brought at least [`LARGE_TOKENS`]. They share the growth by their sizes.
    pub fn large_results(
        &self,
        record_of: impl Fn(&Step) -> Result<Record>,
    ) -> Result<Vec<LargeResult<'a>>> {
        if self.growth < LARGE_TOKENS {
            return Ok(Vec::new());
        }
        let read = |call| Ok((call, record_of(call)?));
        let results: Vec<(&Step, Record)> = self.results().map(read).collect::<Result<_>>()?;
        let bytes_of = |record: &Record| record.int(Field::OutputBytes).unwrap_or(0);
        let all_bytes: i64 = results.iter().map(|(_, record)| bytes_of(record)).sum();
        let weigh = |(call, record): (&'a Step, Record)| {
            let bytes = bytes_of(&record);
            let share = (self.growth as f64 * bytes as f64 / all_bytes.max(1) as f64) as i64;
            let tokens = share.min(bytes / LEAST_BYTES_A_TOKEN);
            (tokens >= LARGE_TOKENS).then_some(LargeResult { call, record, tokens })
        };
        Ok(results.into_iter().filter_map(weigh).collect())
    }
}

pub struct LargeResult<'a> {
    pub call: &'a Step,
    pub record: Record,
    pub tokens: i64,
}

/// One thread's requests, without those that the agent made on the side.
#[derive(Default)]
pub struct Conversation<'a> {
    pub requests: Vec<Request<'a>>,
}

impl<'a> Conversation<'a> {
    /// The runs of requests between compactions.
    pub fn stretches(&self) -> impl Iterator<Item = &[Request<'a>]> {
        self.requests.chunk_by(|_, later| later.goes_on)
    }

    /// The tokens that it never does without: the system prompt, the tools and the instructions.
    pub fn fixed_start(&self) -> i64 {
        self.requests.iter().map(Request::size).min().unwrap_or(0)
    }

    /// The place of the request that read a call's result.
    pub fn place_of_reader(&self, call: &Step) -> usize {
        self.requests.partition_point(|request| !has_come_by(call, request.began))
    }

    fn link_requests(&mut self) {
        for place in 1..self.requests.len() {
            let [previous, request] = &mut self.requests[place - 1..=place] else { continue };
            request.goes_on = goes_on(previous.size(), request.size());
            // Each model counts the same text differently.
            if request.step.name(Field::Model) == previous.step.name(Field::Model) {
                request.growth = (request.size() - previous.size() - previous.billed.output).max(0);
            }
        }
    }
}

/// A call's result can come while the reply that asked for it is still being written, so it is held
/// against a request's start. That start is rounded.
fn has_come_by(step: &Step, began: Nanos) -> bool {
    step.time <= began + MILLI
}

pub type Conversations<'a> = BTreeMap<InSession, Conversation<'a>>;

pub fn of<'a>(history: &'a History, prices: Option<&Prices>) -> Conversations<'a> {
    let mut threads: HashMap<InSession, (Conversation, Watch)> = HashMap::default();
    let mut prices_of_names = HashMap::default();
    for (step, billed) in history.billed_requests() {
        let (dimensions, began) = (&step.names.fields, step.time - step.ms * MILLI);
        let Some(prompt) = Prompt::new(dimensions, began, billed) else { continue };
        let look_up = || prices?.price(step.name(Field::Model));
        let price = *prices_of_names.entry(step.names.number).or_insert_with(look_up);
        let listed = price.and_then(|price| price.rates(dimensions, step.time, billed.context()));
        let rates = listed.and_then(|rates| rates.fitted_to(&billed, step.usd?));

        let (Conversation { requests }, watch) = threads.entry(step.thread()).or_default();
        let sequel = watch.follow(prompt);
        requests.truncate(requests.len() - sequel.asides);
        let (miss, news) = (sequel.miss, Vec::new());
        requests.push(Request {
            step,
            billed,
            began,
            rates,
            miss,
            news,
            goes_on: false,
            growth: 0,
        });
    }
    for step in history.steps.iter().filter(|it| it.is_call() || it.is_prompt()) {
        let Some((conversation, _)) = threads.get_mut(&step.thread()) else { continue };
        let place = conversation.place_of_reader(step);
        if let Some(reader) = conversation.requests.get_mut(place) {
            reader.news.push(step);
        }
    }
    let mut conversations: Conversations =
        threads.into_iter().map(|(thread, (conversation, _))| (thread, conversation)).collect();
    conversations.values_mut().for_each(Conversation::link_requests);
    conversations
}
