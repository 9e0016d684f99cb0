//! Makes the finding about contexts that grew far beyond the point where compacting pays.

use anyhow::Result;

use super::citing::{Case, sessions_in};
use super::finding::{Finding, Paste};
use super::work::{Claims, Scope, Work};
use crate::agents::COMPACT_AT;
use crate::insight::conversation::Request;
use crate::insight::words::{cents, count, counted};

const SUMMARY_TOKENS: i64 = 5000;
/// The summary, and the files that the agent reads again after it.
const REBUILT_TOKENS: i64 = 30_000;

/// What a compaction is taken to cost and to leave.
pub struct Compaction {
    /// Reading the context from the cache, and writing the summary.
    pub summary_usd: f64,
    pub tokens_left: i64,
}

impl Compaction {
    pub fn of(request: &Request, size: i64, fixed_start: i64) -> Compaction {
        let output_rate = request.rates.unwrap_or_default().output;
        Compaction {
            summary_usd: size as f64 * request.old_rate() + SUMMARY_TOKENS as f64 * output_rate,
            tokens_left: fixed_start + REBUILT_TOKENS,
        }
    }
}

/// How a stretch would have gone, had it been compacted whenever it passed the limit.
#[derive(Default)]
struct Rerun {
    saved_usd: f64,
    compactions: usize,
    compactions_usd: f64,
}

impl Rerun {
    fn of(stretch: &[Request], fixed_start: i64, claims: &Claims) -> Rerun {
        let mut rerun = Rerun::default();
        let mut dropped = 0;
        for request in stretch {
            let size = request.size() - claims.trimmed_from(request);
            if size - dropped > COMPACT_AT {
                let compaction = Compaction::of(request, size - dropped, fixed_start);
                rerun.compactions += 1;
                rerun.compactions_usd +=
                    compaction.summary_usd + REBUILT_TOKENS as f64 * request.new_rate();
                dropped = (size - compaction.tokens_left).max(0);
            } else {
                rerun.saved_usd +=
                    dropped.min(size) as f64 * request.old_rate() * claims.left_of(request);
            }
        }
        rerun
    }
}

pub fn long_contexts(work: &Work, claims: &Claims) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    for (scope, conversations) in work.conversations_by(Scope::agent_of) {
        let (mut cases, mut all, mut long_requests, mut peak) =
            (Vec::new(), Rerun::default(), 0, 0);
        for conversation in conversations.iter().filter(|it| it.fixed_start() < COMPACT_AT / 2) {
            for stretch in conversation.stretches() {
                let long = || stretch.iter().filter(|request| request.size() > COMPACT_AT);
                let Some(largest) = long().max_by_key(|request| request.size()) else { continue };
                let rerun = Rerun::of(stretch, conversation.fixed_start(), claims);
                cases.push(Case::saving(largest.step, rerun.saved_usd - rerun.compactions_usd));
                all.saved_usd += rerun.saved_usd;
                all.compactions += rerun.compactions;
                all.compactions_usd += rerun.compactions_usd;
                long_requests += long().count();
                peak = peak.max(largest.size());
            }
        }
        if all.saved_usd > all.compactions_usd {
            let message = format!(
                "{} in {} each sent a context of over {}k tokens again, and the largest had {}.",
                counted(long_requests, "request"),
                counted(sessions_in(&cases), "session"),
                COMPACT_AT / 1000,
                count(peak)
            );
            found.push(describe(scope, message, &all).citing(work, cases, conversations.len())?);
        }
    }
    Ok(found)
}

fn describe(scope: Scope, message: String, all: &Rerun) -> Finding {
    let levers = scope.levers();
    let change = match levers.early_compaction {
        Some(_) => "Have the agent compact by then".to_owned(),
        None => format!("Type `{}` by then", levers.compact),
    };
    let suggestion = format!(
        "{change}. A summary loses detail, so see with `hooktel compare` how the work goes."
    );
    let mut finding = scope.finding("long_context", message, &suggestion);
    finding.paste = levers.early_compaction.map(Paste::of);
    finding.arithmetic = Some(format!(
        "{} for the tokens that would not have been sent again, less {} for {}",
        cents(all.saved_usd),
        cents(all.compactions_usd),
        counted(all.compactions, "compaction")
    ));
    finding
}
