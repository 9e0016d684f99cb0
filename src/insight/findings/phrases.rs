//! Names commands and lists them, for messages and lines of instructions.

use crate::enrich::shell;
use crate::insight::history::Step;
use crate::model::record::Field;
use crate::system::platform;

/// A condition as it is typed in a shell. A name can hold anything.
pub fn condition(field: Field, value: &str) -> String {
    let quoted = platform::quote(&[value]).unwrap_or_else(|_| "NAME".to_owned());
    format!("{}={quoted}", field.name())
}

/// A shell call's program with its subcommand.
pub fn command_name(call: &Step) -> Option<String> {
    let program = call.text(Field::BashCli).filter(|program| *program != shell::UNKNOWN)?;
    Some(Vec::from_iter([program].into_iter().chain(call.text(Field::BashSubcommand))).join(" "))
}

/// A command without the `cd` before it, and without what only filters its output. Gives `None` if
/// more work follows that, or if the summary does not have all of it.
pub fn bare_command(summary: &str) -> Option<&str> {
    let after_cd = summary.strip_prefix("cd ").and_then(|rest| rest.split_once(" && "));
    let command = after_cd.map_or(summary, |(_, rest)| rest);
    let end = [" 2>", " >", " |", ";"].iter().filter_map(|mark| command.find(mark)).min();
    let (bare, rest) = command.split_at(end.unwrap_or(command.len()));
    let goes_on = rest.replace("; echo", "").contains(';') || rest.contains("&&");
    Some(bare.trim()).filter(|bare| !bare.is_empty() && !goes_on && !summary.ends_with('…'))
}

/// Such as "`a`, `b` and `c`".
pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let quoted: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    match quoted.split_last() {
        Some((last, earlier)) if !earlier.is_empty() => {
            format!("{} and {last}", earlier.join(", "))
        }
        _ => quoted.concat(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bare_command_is_the_one_that_does_the_work() {
        for (summary, bare) in [
            ("cd /home/pat/shop && cargo test 2>&1 | tail -5", "cargo test"),
            ("npm run lint && npm test || true", "npm run lint && npm test"),
            ("pytest; echo $?", "pytest"),
        ] {
            assert_eq!(super::bare_command(summary), Some(bare));
        }
        assert_eq!(super::bare_command("ruff check 2>&1; pytest"), None);
    }
}
