//! Prints why a session's context made it cost what it did.

use anyhow::Result;

use crate::cli::output::{self, Left, Right, count, counted, local, money, prose, say, shortened};
use crate::insight::percent;
use crate::insight::replay::context::{CacheRewrite, Context, Jump};
use crate::model::record::CacheMissCause;
use crate::model::record::time::spoken;

const CHART_WIDTH: usize = 60;
const LISTED: usize = 5;
const CAUSE_WIDTH: usize = 70;

pub fn print_context(context: &Context) -> Result<()> {
    let (Some(first), Some(last), Some(peak)) =
        (context.sizes.first(), context.sizes.last(), context.peak_tokens)
    else {
        return Ok(());
    };
    let of_window = context.context_window.map_or(String::new(), |window| {
        format!(" ({} of the window)", percent(peak as f64 / window as f64))
    });
    prose!(
        "\nContext: {} tokens at first, {} at most{of_window} and {} at last, over {} and {}.",
        count(first.context_tokens),
        count(peak),
        count(last.context_tokens),
        counted(context.sizes.len(), "request"),
        counted(context.compactions.len(), "compaction"),
    )?;
    say!("  {}", chart(context, peak))?;
    print_jumps(&context.jumps)?;
    print_rewrites(&context.cache_rewrites)
}

/// A column stands for the largest of as many requests as it takes to fit the width.
fn chart(context: &Context, peak: i64) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let columns = context.sizes.chunks(context.sizes.len().div_ceil(CHART_WIDTH));
    let heights = columns.filter_map(|sizes| sizes.iter().map(|size| size.context_tokens).max());
    heights.map(|tokens| LEVELS[(tokens as f64 / peak as f64 * 7.0).round() as usize]).collect()
}

pub fn print_jumps(jumps: &[Jump]) -> Result<()> {
    if jumps.is_empty() {
        return Ok(());
    }
    say!("\nWhat grew the context most:")?;
    let row = |jump: &Jump| {
        let mut cause = jump.causes.first().map_or(
            "something that the agent added itself".to_owned(),
            |largest| {
                let summary = largest.summary.as_deref().unwrap_or_default();
                match summary.split(' ').any(|word| word == largest.name) {
                    true => shortened(summary, CAUSE_WIDTH),
                    false => {
                        shortened(format!("{} {summary}", largest.name).trim_end(), CAUSE_WIDTH)
                    }
                }
            },
        );
        if jump.causes.len() > 1 {
            cause += &format!(", and {} more", jump.causes.len() - 1);
        }
        if let Some(subagent) = &jump.in_subagent {
            cause += &format!(" (in {subagent})");
        }
        if jump.reply_tokens > jump.tokens / 10 {
            cause += &format!("; {} of it was the model's reply", count(jump.reply_tokens));
        }
        let sent = format!("sent in {}", counted(jump.requests, "request"));
        vec![local(&jump.time), format!("+{} tokens", count(jump.tokens)), sent, cause]
    };
    let rows: Vec<_> = jumps.iter().take(LISTED).map(row).collect();
    output::table("  ", &[Left, Right, Left, Left], &rows)?;
    output::rest("  ", jumps.len(), LISTED)
}

pub fn print_rewrites(rewrites: &[CacheRewrite]) -> Result<()> {
    if rewrites.is_empty() {
        return Ok(());
    }
    let extra = rewrites.iter().filter_map(|it| it.extra_usd).reduce(|sum, extra| sum + extra);
    let lack = if rewrites.iter().any(|it| it.extra_usd.is_none()) { "+" } else { "" };
    prose!(
        "\nThe context was paid for again in {} that missed the cache{}:",
        counted(rewrites.len(), "request"),
        extra.map(|extra| format!(", at {}{lack} extra", money(extra))).unwrap_or_default()
    )?;
    let mut largest: Vec<&CacheRewrite> = rewrites.iter().collect();
    largest.sort_by_key(|rewrite| std::cmp::Reverse(rewrite.tokens));
    let row = |rewrite: &CacheRewrite| {
        vec![
            local(&rewrite.time),
            match rewrite.cause.parse() {
                Ok(CacheMissCause::Pause) => format!("after {}", spoken(rewrite.pause_ms)),
                Ok(CacheMissCause::ModelChange) => "another model".to_owned(),
                _ => "cause unknown".to_owned(),
            },
            format!("{} tokens", count(rewrite.tokens)),
            rewrite.extra_usd.map(|extra| format!("{} extra", money(extra))).unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = largest.into_iter().take(LISTED).map(row).collect();
    output::table("  ", &[Left, Left, Right, Right], &rows)?;
    output::rest("  ", rewrites.len(), LISTED)
}
