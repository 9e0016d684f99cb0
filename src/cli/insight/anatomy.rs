//! Prints what a session's money paid for.

use anyhow::Result;

use crate::cli::output::{self, Left, Right, bar, cents, count, or_dash, say};
use crate::insight::percent;
use crate::insight::replay::anatomy::{Anatomy, PaidFor, Tokens};

const BAR_WIDTH: usize = 16;
/// A smaller part is only the rounding of the others.
const LEAST_PART: f64 = 1e-6;

pub fn print_anatomy(anatomy: &Anatomy) -> Result<()> {
    if let Some(paid_for) = &anatomy.paid_for {
        print_paid_for(paid_for)?;
    }
    if anatomy.token_kinds.is_empty() {
        return Ok(());
    }
    say!("\nBy model and kind of token:")?;
    let row = |it: &Tokens| {
        let cost = or_dash(it.cost_usd.map(cents));
        vec![or_dash(it.model.clone()), or_dash(it.token_kind.clone()), count(it.tokens), cost]
    };
    let rows: Vec<_> = anatomy.token_kinds.iter().map(row).collect();
    output::table("  ", &[Left, Left, Right, Right], &rows)
}

fn print_paid_for(paid: &PaidFor) -> Result<()> {
    let mut parts = vec![
        ("the fixed start", paid.fixed_start),
        ("large results", paid.large_results),
        ("the conversation", paid.conversation),
        ("cache misses", paid.cache_misses),
        ("the model's output", paid.output),
        ("other", paid.other),
    ];
    parts.retain(|(_, cost)| *cost >= LEAST_PART);
    if !parts.is_empty() {
        say!("\nWhat the money paid for:")?;
    }
    let total: f64 = parts.iter().map(|(_, cost)| cost).sum();
    let row = |(name, cost): &(&str, f64)| {
        vec![(*name).to_owned(), cents(*cost), percent(cost / total), bar(cost / total, BAR_WIDTH)]
    };
    output::table("  ", &[Left, Right, Right, Left], &Vec::from_iter(parts.iter().map(row)))
}
