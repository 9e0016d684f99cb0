//! Explains a session's cost by its context, which is the prompt that every request sends again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{name_of_call, text_of};
use crate::insight::dollars;
use crate::model::record::time::{self, MILLI, MINUTE, Nanos};
use crate::model::record::{Field, Record, event_type};
use crate::system::config::Prices;

/// A smaller growth from one request to the next is ordinary work.
const LEAST_JUMP: i64 = 5000;
/// Providers keep a prompt in their cache for at least this long.
const CACHE_LIFE: Nanos = 5 * MINUTE;
const LEAST_REWRITE: i64 = 10_000;
/// How many requests in a row can be made on the side of a conversation.
const MAX_ASIDES: usize = 3;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Context {
    /// One for each request of the main conversation, in order.
    pub sizes: Vec<Size>,
    pub peak_tokens: Option<i64>,
    /// The model's limit, where the agent says it.
    pub context_window: Option<i64>,
    /// When the main conversation was replaced by its summary.
    pub compactions: Vec<String>,
    /// Each growth from one request to the next of which results and prompts brought at least 5,000
    /// tokens, the largest first.
    pub jumps: Vec<Jump>,
    /// Each time that the context was paid for anew because its cache had expired, in order.
    pub cache_rewrites: Vec<CacheRewrite>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Size {
    pub time: String,
    pub context_tokens: i64,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Jump {
    pub time: String,
    pub tokens: i64,
    /// The part of `tokens` that may be the model's own reply.
    pub reply_tokens: i64,
    /// How many requests sent these tokens, up to the next compaction.
    pub requests: usize,
    pub in_subagent: Option<String>,
    /// The results and prompts that came between the two requests, the largest first.
    pub causes: Vec<Cause>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Cause {
    pub event_id: String,
    /// The call's program or tool, or `prompt`.
    pub name: String,
    /// Captured text: the command, path or prompt.
    pub summary: Option<String>,
    pub bytes: Option<i64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CacheRewrite {
    pub time: String,
    pub pause_ms: i64,
    pub tokens: i64,
    /// What reading those tokens from the cache would have saved, by the price table.
    pub extra_usd: Option<f64>,
}

/// One record for each compaction. An agent can tell of one in several ways, between two requests.
pub fn compactions(records: &[Record]) -> Vec<&Record> {
    let mut found: Vec<&Record> = Vec::new();
    let mut ongoing: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    for record in records {
        let thread = record.text(Field::AgentId);
        let is_sign = matches!(
            (record.event_type(), record.str(Field::Trigger)),
            (event_type::COMPACTION | "PreCompact" | "PostCompact", _)
                | (event_type::SESSION_START, "compact")
                | (event_type::MODEL_REQUEST, "compaction")
        );
        if is_sign && !ongoing.contains_key(&thread) {
            ongoing.insert(thread, found.len());
            found.push(record);
        } else if is_sign && record.event_type() == event_type::COMPACTION {
            let earlier = ongoing[&thread];
            match found[earlier].event_type() {
                event_type::COMPACTION => found.push(record),
                _ => found[earlier] = record,
            }
        } else if size_of(record).is_some() {
            ongoing.remove(&thread);
        }
    }
    found
}

/// The context of a request that belongs to a conversation. One made on the side has a trigger.
fn size_of(record: &Record) -> Option<i64> {
    let is_request = record.event_type() == event_type::MODEL_REQUEST;
    let parts = [Field::InputTokens, Field::CacheReadTokens, Field::CacheWriteTokens];
    let size = parts.iter().filter_map(|part| record.int(*part)).fold(0, i64::saturating_add);
    (is_request && size > 0 && !record.has(Field::Trigger)).then_some(size)
}

#[derive(Clone, Copy)]
struct Request<'a> {
    record: &'a Record,
    size: i64,
    began: Nanos,
    /// How many compactions its thread had had by then.
    compactions: usize,
}

/// One thread's requests, without the small ones that an agent makes on the side unannounced.
fn conversation<'a>(thread: &[&'a Record], compacted_at: &[Nanos]) -> Vec<Request<'a>> {
    let request = |record: &&'a Record| {
        Some(Request {
            record,
            size: size_of(record)?,
            began: record.time - record.span_of(Field::DurationMs),
            compactions: compacted_at.partition_point(|at| *at < record.time),
        })
    };
    let all: Vec<Request> = thread.iter().filter_map(request).collect();
    let mut kept: Vec<Request> = Vec::new();
    for (place, request) in all.iter().enumerate() {
        let is_aside = kept.last().is_some_and(|previous| {
            let goes_on = |next: &Request| {
                next.compactions == previous.compactions && next.size >= previous.size
            };
            let mut following = all[place + 1..].iter().take(MAX_ASIDES);
            request.size < previous.size / 2 && following.any(goes_on)
        });
        if !is_aside {
            kept.push(*request);
        }
    }
    kept
}

/// `records` are one session's, in order of time.
pub fn of(records: &[Record], prices: Option<&Prices>) -> Context {
    let mut threads: BTreeMap<Option<&str>, Vec<&Record>> = BTreeMap::new();
    for record in records {
        threads.entry(record.text(Field::AgentId)).or_default().push(record);
    }
    let compactions = compactions(records);
    let mut context = Context::default();
    for (subagent, thread) in threads {
        let own = compactions.iter().filter(|sign| sign.text(Field::AgentId) == subagent);
        let compacted_at: Vec<Nanos> = own.map(|sign| sign.time).collect();
        let requests = conversation(&thread, &compacted_at);
        for stretch in requests.chunk_by(|earlier, later| earlier.compactions == later.compactions)
        {
            for (place, [previous, request]) in stretch.array_windows().enumerate() {
                // Each model has a cache of its own, and counts the same text differently.
                if previous.record.get(Field::Model) == request.record.get(Field::Model) {
                    context.jumps.extend(jump(
                        previous,
                        request,
                        &thread,
                        stretch.len() - place - 1,
                    ));
                    context.cache_rewrites.extend(cache_rewrite(previous, request, prices));
                }
            }
        }
        if subagent.is_none() {
            context.compactions = compacted_at.into_iter().map(time::to_rfc3339).collect();
            context.describe_sizes(&requests);
        }
    }
    context.jumps.sort_by_key(|jump| Reverse(jump.tokens - jump.reply_tokens));
    context.cache_rewrites.sort_by(|left, right| left.time.cmp(&right.time));
    context
}

impl Context {
    fn describe_sizes(&mut self, requests: &[Request]) {
        let size = |request: &Request| Size {
            time: time::to_rfc3339(request.record.time),
            context_tokens: request.size,
            cost_usd: request.record.float(Field::CostUsd),
        };
        self.sizes = requests.iter().map(size).collect();
        let peak = requests.iter().max_by_key(|request| request.size);
        self.peak_tokens = peak.map(|request| request.size);
        self.context_window = peak.and_then(|request| request.record.int(Field::ContextWindow));
    }
}

fn jump(
    previous: &Request,
    request: &Request,
    thread: &[&Record],
    requests: usize,
) -> Option<Jump> {
    let tokens = request.size - previous.size;
    let reply_tokens = previous.record.int(Field::OutputTokens).unwrap_or(0);
    if tokens - reply_tokens < LEAST_JUMP {
        return None;
    }
    // A call's result can come while the reply that asked for it is still being written.
    let [first, end] = [previous, request]
        .map(|it| thread.partition_point(|record| record.time <= it.began + MILLI));
    let cause = |record: &&Record| {
        let (name, size) = match record.event_type() {
            _ if record.closes_call() => (name_of_call(record), Field::OutputBytes),
            // A short prompt does not explain it. The agent has added something of its own then.
            event_type::PROMPT if record.int(Field::InputBytes) >= Some(LEAST_JUMP) => {
                ("prompt".to_owned(), Field::InputBytes)
            }
            _ => return None,
        };
        let event_id = record.str(Field::EventId).to_owned();
        Some(Cause {
            event_id,
            name,
            summary: text_of(record, Field::Summary),
            bytes: record.int(size),
        })
    };
    let mut causes: Vec<Cause> = thread[first.min(end)..end].iter().filter_map(cause).collect();
    causes.sort_by_key(|cause| Reverse(cause.bytes));
    let subagent_type = request.record.text(Field::InSubagentType).unwrap_or("subagent");
    let in_subagent = request.record.has(Field::AgentId).then(|| subagent_type.to_owned());
    let time = time::to_rfc3339(request.began);
    Some(Jump { time, tokens, reply_tokens, requests, in_subagent, causes })
}

fn cache_rewrite(
    previous: &Request,
    request: &Request,
    prices: Option<&Prices>,
) -> Option<CacheRewrite> {
    let count = |it: &Request, field| it.record.int(field).unwrap_or(0);
    let was_cached =
        count(previous, Field::CacheReadTokens) + count(previous, Field::CacheWriteTokens) > 0;
    let pause = request.began - previous.record.time;
    let tokens = previous.size.min(request.size) - count(request, Field::CacheReadTokens);
    let is_rewritten = tokens >= LEAST_REWRITE && tokens >= previous.size / 2;
    (was_cached && pause >= CACHE_LIFE && is_rewritten).then(|| CacheRewrite {
        time: time::to_rfc3339(request.began),
        pause_ms: pause / MILLI,
        tokens,
        extra_usd: prices.and_then(|prices| saving_if_read(request.record, tokens, prices)),
    })
}

/// How much less a request would have cost, had it read `tokens` more of its prompt from the cache.
fn saving_if_read(request: &Record, tokens: i64, prices: &Prices) -> Option<f64> {
    let count = |field| request.int(field).unwrap_or(0);
    let written = tokens.min(count(Field::CacheWriteTokens));
    let still_written = count(Field::CacheWriteTokens) - written;
    let mut cached = request.clone();
    cached.set(Field::CacheReadTokens, count(Field::CacheReadTokens) + tokens);
    cached.set(Field::CacheWriteTokens, still_written);
    cached.set(Field::CacheWrite1hTokens, count(Field::CacheWrite1hTokens).min(still_written));
    cached.set(Field::InputTokens, count(Field::InputTokens) - (tokens - written));
    let [paid, possible] = [request.clone(), cached].map(|mut variant| {
        variant.remove(Field::CostSource);
        prices.apply(&mut variant);
        variant.float(Field::CostUsd)
    });
    Some(dollars(paid? - possible?))
}
