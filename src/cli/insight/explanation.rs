//! Prints the explanation of one run.

use anyhow::Result;

use super::context::{print_jumps, print_rewrites};
use super::figures::{cost, print_gaps, timed_requests, tokens};
use crate::cli::output::{self, Left, Right, bar, counted, or_dash, prose, say};
use crate::insight::figures::Figures;
use crate::insight::percent;
use crate::insight::replay::explanation::{Explanation, Trouble, Turn};
use crate::model::record::time::spoken;

fn print_time_split(run: &Explanation) -> Result<()> {
    let (total, time) = (&run.total, &run.time);
    say!("\nWhere the finished turns' {} went:", spoken(time.wall_ms))?;
    let parts = [
        ("model", time.model_ms, timed_requests(total) > 0),
        ("tools", time.tool_ms, total.timed_calls > 0 || total.untimed_calls == 0),
        ("waiting for you", time.wait_ms, !run.imported),
        ("other", time.other_ms, true),
    ];
    let rows = parts.map(|(name, millis, is_known)| {
        let share = millis as f64 / time.wall_ms as f64;
        if is_known || millis > 0 {
            vec![name.to_owned(), spoken(millis), percent(share), bar(share, 24)]
        } else {
            vec![name.to_owned(), or_dash(None)]
        }
    });
    output::table("  ", &[Left, Right, Right, Left], &rows)
}

/// Nothing takes no time at all, so a sum of zero has no known part.
fn known_time(millis: i64) -> String {
    or_dash((millis > 0).then(|| spoken(millis)))
}

pub fn print_explanation(run: &Explanation) -> Result<()> {
    let (total, time) = (&run.total, &run.time);
    prose!(
        "Session {} ({}, {}, {})",
        run.session_id,
        run.agent_tool,
        run.project.as_deref().unwrap_or("no project"),
        run.state
    )?;
    prose!(
        "{}, {} ({} failed), {} (retries: {}), {} tokens, cost {}",
        counted(run.turns, "finished turn"),
        counted(total.calls, "call"),
        total.failures,
        counted(total.requests, "model request"),
        run.retries,
        tokens(total),
        cost(total)
    )?;
    if time.wall_ms > 0 {
        print_time_split(run)?;
    }
    // The split of time is by the clock, so there a subagent's time does count.
    print_gaps(&Figures { subagent_ms: 0, ..total.clone() })?;
    print_trouble(&run.trouble)?;
    print_jumps(&run.context_jumps)?;
    print_rewrites(&run.cache_rewrites)?;
    print_slowest(run)?;
    say!("\n`hooktel show` lists every turn and call.")
}

fn print_trouble(trouble: &Trouble) -> Result<()> {
    let Some(mostly) = trouble.mostly else {
        return say!("\nNothing failed, was retried or was refused.");
    };
    say!("\nTrouble lay mostly with the {mostly}:")?;
    let losses = [
        ("model", &trouble.model, "requests failed or were retried"),
        ("tools", &trouble.tools, "calls failed"),
        ("orchestration", &trouble.orchestration, "calls were denied, interrupted or abandoned"),
    ];
    let rows = losses.map(|(name, loss, what)| {
        vec![name.to_owned(), known_time(loss.ms), format!("{} {what}", loss.count)]
    });
    output::table("  ", &[Left, Right, Left], &rows)
}

fn print_slowest(run: &Explanation) -> Result<()> {
    let turn = |it: &Turn| {
        let counts = format!(
            "{}, {} failed, retries: {}",
            counted(it.calls, "call"),
            it.failures,
            it.retries
        );
        vec![
            known_time(it.time.wall_ms),
            it.turn_id.clone(),
            counts,
            it.summary.clone().unwrap_or_default(),
        ]
    };
    let calls = run.slowest_calls.iter().map(|it| {
        vec![
            spoken(it.duration_ms),
            it.bash_cli.clone().unwrap_or(it.tool_name.clone()),
            it.outcome.clone(),
            it.summary.clone().unwrap_or_default(),
        ]
    });
    let lists: [(&str, Vec<_>); 3] = [
        ("Slowest turns", run.slowest_turns.iter().map(turn).collect()),
        ("Turns with retries", run.retried_turns.iter().map(turn).collect()),
        ("Slowest calls", calls.collect()),
    ];
    for (title, rows) in lists.iter().filter(|(_, rows)| !rows.is_empty()) {
        say!("\n{title}:")?;
        output::table("  ", &[Right, Left, Left, Left], rows)?;
    }
    Ok(())
}
