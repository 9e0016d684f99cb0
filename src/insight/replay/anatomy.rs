//! Splits a session's cost by model and kind of token, and by what filled its context.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::context::record_of;
use crate::insight::conversation::{Conversations, Request};
use crate::insight::dollars;
use crate::insight::report::{self, Grouping};
use crate::model::record::{Field, Filter, Record};
use crate::store::Store;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Anatomy {
    /// The most expensive comes first.
    pub token_kinds: Vec<Tokens>,
    /// It is absent if the session has no cost.
    pub paid_for: Option<PaidFor>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Tokens {
    pub model: Option<String>,
    /// It is absent for a cost that no known prices explain.
    pub token_kind: Option<String>,
    pub tokens: i64,
    pub cost_usd: Option<f64>,
}

/// In US dollars. The parts add up to the session's cost, and cover its subagents.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct PaidFor {
    /// Sending the system prompt, the tools and the instructions, in every request.
    pub fixed_start: f64,
    /// Sending results of 5,000 tokens or more, up to the next compaction.
    pub large_results: f64,
    /// Sending the rest of the context.
    pub conversation: f64,
    /// What was paid on top of those because the cache was missed.
    pub cache_misses: f64,
    /// What the model wrote.
    pub output: f64,
    /// Requests outside the conversation, fees, and costs that no known prices explain.
    pub other: f64,
}

impl PaidFor {
    fn add_stretch(&mut self, stretch: &[Request], fixed: i64, records: &[Record]) -> Result<()> {
        let mut carried = 0;
        for request in stretch {
            let results = request.large_results(|call| Ok(record_of(call, records).clone()))?;
            let entering: i64 = results.iter().map(|result| result.tokens).sum();
            let bill = request.rates.unwrap_or_default().bill(&request.billed);
            let context_usd = bill.prompt() - request.miss_usd();
            // The start of a prompt is the part that is read from the cache.
            let cached = request.billed.cache_read + request.miss.map_or(0, |miss| miss.tokens);
            let cost = |old: i64, new: i64| {
                old as f64 * request.old_rate() + new as f64 * request.new_rate()
            };
            let fixed_usd = cost(fixed.min(cached), (fixed - cached).max(0)).min(context_usd);
            let large_usd = cost(carried, entering).min(context_usd - fixed_usd);
            self.fixed_start += fixed_usd;
            self.large_results += large_usd;
            self.conversation += context_usd - fixed_usd - large_usd;
            self.cache_misses += request.miss_usd();
            self.output += bill.output;
            carried += entering;
        }
        Ok(())
    }

    fn of(records: &[Record], conversations: &Conversations, total: f64) -> Result<PaidFor> {
        let mut paid = PaidFor::default();
        for conversation in conversations.values() {
            for stretch in conversation.stretches() {
                paid.add_stretch(stretch, conversation.fixed_start(), records)?;
            }
        }
        let parts = [
            paid.fixed_start,
            paid.large_results,
            paid.conversation,
            paid.cache_misses,
            paid.output,
        ];
        let other = dollars((total - parts.iter().sum::<f64>()).max(0.0));
        let [fixed_start, large_results, conversation, cache_misses, output] = parts.map(dollars);
        Ok(PaidFor { fixed_start, large_results, conversation, cache_misses, output, other })
    }
}

/// `session` chooses the `records`, of which the `conversations` are made.
pub(super) fn of(
    store: &Store,
    session: &Filter,
    records: &[Record],
    conversations: &Conversations,
) -> Result<Anatomy> {
    let by = [Grouping::Field(Field::Model), Grouping::TokenKind];
    let report = report::report(store, session, &by, None)?;
    let describe = |mut row: report::Row| {
        let [model, token_kind] = by.map(|it| row.group.remove(it.name()).flatten());
        Tokens { model, token_kind, tokens: row.figures.tokens(), cost_usd: row.figures.cost_usd }
    };
    let paid_for = report.total.cost_usd.map(|total| PaidFor::of(records, conversations, total));
    Ok(Anatomy {
        token_kinds: report.rows.into_iter().map(describe).collect(),
        paid_for: paid_for.transpose()?,
    })
}
