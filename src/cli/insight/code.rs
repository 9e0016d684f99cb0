//! Says in words what became of a session's code.

use anyhow::Result;

use crate::cli::output::{self, Left, Right, counted, prose, say};
use crate::insight::fate::{Code, Commit, Lines};
use crate::insight::percent;
use crate::model::record::Fate;

/// What follows "Its code".
pub fn in_words(fate: Fate) -> Option<&'static str> {
    Some(match fate {
        Fate::Landed => "landed",
        Fate::Reverted => "landed, and was reverted",
        Fate::Committed => "is committed, but not on the default branch",
        Fate::Uncommitted => "is not committed",
        Fate::Discarded => "was discarded",
        Fate::NoCode | Fate::Unknown => return None,
    })
}

fn counts(lines: Lines) -> String {
    let parts = [
        (lines.landed, "landed"),
        (lines.reverted, "reverted"),
        (lines.committed, "committed elsewhere"),
        (lines.uncommitted, "uncommitted"),
        (lines.gone, "changed or dropped"),
        (lines.unknown, "not known"),
    ];
    let parts = parts.iter().filter(|it| it.0 > 0).map(|(count, state)| format!("{count} {state}"));
    format!("Of {}: {}.", counted(lines.total(), "line"), Vec::from_iter(parts).join(", "))
}

fn print_commits<'a>(heading: &str, commits: impl Iterator<Item = &'a Commit>) -> Result<()> {
    let row = |it: &Commit| {
        vec![it.short_hash().to_owned(), output::local(&it.time), counted(it.lines, "line")]
    };
    let rows = Vec::from_iter(commits.map(row));
    if !rows.is_empty() {
        say!("{heading}")?;
    }
    output::table("  ", &[Left, Left, Right], &rows)
}

pub fn print_code(code: &Code) -> Result<()> {
    let share = code.landed_share.filter(|_| code.fate == Fate::Landed).map(percent);
    let verdict = match (in_words(code.fate), code.cause) {
        (Some(words), _) => {
            format!("Its code {words}{}.", share.map(|it| format!(" ({it})")).unwrap_or_default())
        }
        (None, Some(cause)) => format!("What became of its code is not known: {cause}."),
        (None, None) => return Ok(()),
    };
    let has_counts = code.lines.total() > code.lines.unknown;
    prose!("\n{verdict} {}", if has_counts { counts(code.lines) } else { String::new() })?;
    print_commits("Landed in:", code.commits.iter().filter(|it| it.on_default_branch))?;
    let elsewhere =
        code.commits.iter().filter(|it| !it.on_default_branch && code.lines.committed > 0);
    print_commits("On other branches in:", elsewhere)
}
