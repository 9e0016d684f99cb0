//! Writes to standard output. All text for people passes through here, and loses any terminal
//! escape on the way.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
pub use comfy_table::CellAlignment::{self as Align, Left, Right};
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::enrich::redact::printable;
pub use crate::insight::words::{cents, count, counted, money};
use crate::model::record::time;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

pub fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}

/// Writes one of many lines. It fails once the reader has gone, which ends the command.
pub fn stream(text: &str) -> io::Result<()> {
    HAS_BEGUN.store(true, Ordering::Relaxed);
    writeln!(io::stdout(), "{text}")
}

/// A reader that has gone changes neither what a command does nor its exit code.
fn write(text: &str) -> Result<()> {
    match stream(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn line(text: &str) -> Result<()> {
    write(&printable(text))
}

macro_rules! say {
    ($($format:tt)*) => { $crate::cli::output::line(&format!($($format)*)) };
}
pub(super) use say;

pub fn json(value: &impl Serialize) -> Result<()> {
    write(&serde_json::to_string_pretty(value)?)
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

/// Says how much of a list was left out, if any was.
pub fn rest(indent: &str, length: usize, shown: usize) -> Result<()> {
    match length.saturating_sub(shown) {
        0 => Ok(()),
        left_out => say!("{indent}and {left_out} more, which --json lists"),
    }
}

pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * width as f64 * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// An RFC 3339 time by the user's clock.
pub fn local(moment: &str) -> String {
    or_dash(time::from_rfc3339(moment).map(time::to_local))
}

pub fn ago(at: time::Nanos, now: time::Nanos) -> String {
    format!("{} ago", time::spoken((now - at).max(0) / time::MILLI))
}

/// A text of at most `width` characters, which ends in an ellipsis if it was cut.
pub fn shortened(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.to_owned();
    }
    text.chars().take(width - 1).chain(['…']).collect()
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
