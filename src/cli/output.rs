//! Writes to standard output. All text for people passes through here, and loses any terminal
//! escape on the way.

use std::io::Write;

use anyhow::Result;
pub use comfy_table::CellAlignment::{self as Align, Left, Right};
use comfy_table::{Table, presets};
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

/// Prints rows in columns that line up on a terminal, with one alignment for each column.
pub fn table(indent: &str, columns: &[Align], rows: &[Vec<String>]) -> Result<()> {
    lined_up(columns, rows).iter().try_for_each(|row| say!("{indent}{row}"))
}

fn lined_up(columns: &[Align], rows: &[Vec<String>]) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        // What a cell loses on its way out must not count towards its width.
        table.add_row(row.iter().map(|cell| printable(cell).into_owned()));
    }
    for (column, align) in table.column_iter_mut().zip(columns) {
        column.set_cell_alignment(*align);
        column.set_padding((0, 2));
    }
    table.lines().map(|row| row.trim_end().to_owned()).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_after_wide_and_combining_characters() {
        let rows = [["茶屋", "7"], ["cafe\u{301}", "12"], ["teashop", "130"]];
        let rows = rows.map(|row| row.map(str::to_owned).to_vec());
        let expected = ["茶屋       7", "cafe\u{301}      12", "teashop  130"];
        assert_eq!(lined_up(&[Left, Right], &rows), expected);
    }
}
