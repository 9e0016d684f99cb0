//! Writes to standard output. All text for people passes through here, and loses any terminal escape on the way.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::record::time;
use crate::redact::printable;

pub fn line(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", printable(text))?)
}

macro_rules! say {
    ($($format:tt)*) => { $crate::cli::output::line(&format!($($format)*)) };
}
pub(super) use say;

pub fn json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Aligns columns. `layout` has a letter for each: `l` for left, `r` for right.
pub fn table(indent: &str, layout: &str, rows: &[Vec<String>]) -> Result<()> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..layout.len()).map(width).collect();
    rows.iter().try_for_each(|row| {
        let cell = |((cell, width), side): ((&String, &usize), char)| {
            if side == 'r' { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        };
        let cells: Vec<String> = row.iter().zip(&widths).zip(layout.chars()).map(cell).collect();
        say!("{indent}{}", cells.join("  ").trim_end())
    })
}

pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * width as f64 * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

pub fn money(dollars: f64) -> String {
    if dollars < 0.1 { format!("${dollars:.4}") } else { format!("${dollars:.2}") }
}

pub fn count(number: i64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.2}M", number as f64 / 1e6),
    }
}

/// A number and a noun whose plural ends in s.
pub fn counted(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub fn ago(at: time::Nanos, now: time::Nanos) -> String {
    format!("{} ago", time::spoken((now - at).max(0) / time::MILLI))
}

pub fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}
