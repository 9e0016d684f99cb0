//! Explains a session's cost by its context, which is the prompt that every request sends again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{name_of_call, text_of};
use crate::insight::conversation::{Conversations, LARGE_TOKENS, Request};
use crate::insight::dollars;
use crate::insight::history::Step;
use crate::model::record::time::{self, MILLI};
use crate::model::record::{Field, Record, event_type};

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
    /// Each time that the context was paid for again because it was not read from the cache, in order.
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
    /// `pause`, `model_change` or `other`.
    pub cause: &'static str,
    /// The time since the request before.
    pub pause_ms: i64,
    pub tokens: i64,
    /// What reading those tokens from the cache would have saved.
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
        } else if record.has_tokens() && !record.has(Field::Trigger) {
            ongoing.remove(&thread);
        }
    }
    found
}

/// `records` are one session's, in order of time, and `conversations` are made of them.
pub(super) fn of(records: &[Record], conversations: &Conversations) -> Context {
    let mut context = Context::default();
    for conversation in conversations.values() {
        for stretch in conversation.stretches() {
            for (place, [previous, request]) in stretch.array_windows().enumerate() {
                let carriers = stretch.len() - place - 1;
                context.jumps.extend(jump(previous, request, records, carriers));
                context.cache_rewrites.extend(cache_rewrite(previous, request));
            }
        }
        if conversation.requests[0].step.is_on_main_thread() {
            context.describe_sizes(&conversation.requests, records);
        }
    }
    let own = compactions(records).into_iter().filter(|sign| !sign.has(Field::AgentId));
    context.compactions = own.map(|sign| time::to_rfc3339(sign.time)).collect();
    context.jumps.sort_by_key(|jump| Reverse(jump.tokens - jump.reply_tokens));
    context.cache_rewrites.sort_by(|left, right| left.time.cmp(&right.time));
    context
}

pub(super) fn record_of<'a>(step: &Step, records: &'a [Record]) -> &'a Record {
    &records[step.id as usize]
}

impl Context {
    fn describe_sizes(&mut self, requests: &[Request], records: &[Record]) {
        let size = |request: &Request| Size {
            time: time::to_rfc3339(request.step.time),
            context_tokens: request.size(),
            cost_usd: request.step.usd,
        };
        self.sizes = requests.iter().map(size).collect();
        let peak = requests.iter().max_by_key(|request| request.size());
        self.peak_tokens = peak.map(Request::size);
        self.context_window =
            peak.and_then(|request| record_of(request.step, records).int(Field::ContextWindow));
    }
}

fn jump(
    previous: &Request,
    request: &Request,
    records: &[Record],
    requests: usize,
) -> Option<Jump> {
    if request.growth < LARGE_TOKENS {
        return None;
    }
    let cause = |step: &&Step| {
        let record = record_of(step, records);
        let (name, size) = match record.event_type() {
            _ if record.closes_call() => (name_of_call(record), Field::OutputBytes),
            // A short prompt does not explain it. The agent has added something of its own then.
            event_type::PROMPT if record.int(Field::InputBytes) >= Some(LARGE_TOKENS) => {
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
    let mut causes: Vec<Cause> = request.news.iter().filter_map(cause).collect();
    causes.sort_by_key(|cause| Reverse(cause.bytes));
    let subagent_type = request.step.text(Field::InSubagentType).unwrap_or("subagent");
    Some(Jump {
        time: time::to_rfc3339(request.began),
        tokens: request.size() - previous.size(),
        reply_tokens: previous.billed.output,
        requests,
        in_subagent: (!request.step.is_on_main_thread()).then(|| subagent_type.to_owned()),
        causes,
    })
}

fn cache_rewrite(previous: &Request, request: &Request) -> Option<CacheRewrite> {
    request.miss.map(|miss| CacheRewrite {
        time: time::to_rfc3339(request.began),
        cause: miss.cause.into(),
        pause_ms: (request.began - previous.step.time).max(0) / MILLI,
        tokens: miss.tokens,
        extra_usd: request.rates.map(|_| dollars(request.miss_usd())),
    })
}
