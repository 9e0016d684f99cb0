//! Writes to standard output. All text for people passes through here, and loses any terminal
//! escape on the way.

mod fitting;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
pub use comfy_table::CellAlignment::{self as Align, Left, Right};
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

/// How many columns a line may take. A pipe has no limit, unless `COLUMNS` sets one.
pub fn width() -> Option<usize> {
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let of_terminal = || Some(terminal_size::terminal_size_of(io::stdout())?.0.0.into());
    chosen.filter(|columns| *columns > 0).or_else(of_terminal)
}

/// A text in lines that fit the terminal, of which the first starts with `lead` and the others with
/// `indent`.
pub fn wrapped(text: &str, lead: &str, indent: &str) -> String {
    let (text, lead) = (printable(text), printable(lead));
    match width() {
        Some(width) => fitting::wrap(&text, width, &lead, indent),
        None => format!("{lead}{text}"),
    }
}

/// Prints a text after `lead`, and wraps it beneath its own start.
pub fn hanging(lead: &str, text: &str) -> Result<()> {
    write(&wrapped(text, lead, &" ".repeat(textwrap::core::display_width(lead))))
}

/// Prints sentences, and wraps them. What is to be copied goes through [`say`], which never wraps.
macro_rules! prose {
    ($($format:tt)*) => { $crate::cli::output::hanging("", &format!($($format)*)) };
}
pub(super) use prose;

/// Prints rows in columns that line up and fit the terminal, with one alignment for each column.
pub fn table(indent: &str, columns: &[Align], rows: &[Vec<String>]) -> Result<()> {
    let room = width().map_or(usize::MAX, |width| width.saturating_sub(indent.len()));
    let lines = fitting::table(columns, rows, room);
    lines.iter().try_for_each(|row| line(format!("{indent}{row}").trim_end()))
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
