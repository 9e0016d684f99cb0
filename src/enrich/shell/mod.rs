//! Finds the program that does the work in a shell command. It only reads the command, and never
//! runs any of it.

pub mod checks;
mod cmd;
mod commands;
mod joints;
mod language;
mod powershell;
mod programs;
mod risks;
mod secrets;
mod subcommands;
mod variables;
mod words;

use std::collections::BTreeSet;

use crate::enrich::redact::{self, Redactor};
use crate::model::record::Risk;
use crate::system::config::Vocabulary;
use checks::Checks;
use commands::{Setting, Walker};
pub use joints::{Joint, Redirection};
pub use language::Language;
pub use programs::Program;
pub use risks::holds_secrets;
use secrets::SafeNames;

/// The longest command that is read whole.
pub const MAX_COMMAND: usize = 1 << 20;
const MAX_LISTED: usize = 16;
pub const UNKNOWN: &str = "unknown";

#[derive(Debug, Default, PartialEq)]
pub struct Analysis {
    pub cli: String,
    pub subcommand: Option<String>,
    pub runner: Option<String>,
    pub risks: BTreeSet<Risk>,
    /// The distinct programs, glue aside, `cli` first.
    pub clis: Vec<String>,
    /// The distinct subcommands of those programs, `subcommand` first.
    pub subcommands: Vec<String>,
    pub checks: Checks,
    /// The command went past a limit of size or nesting, and only part of it was read.
    pub cut: bool,
}

pub fn analyse(
    command: &str,
    language: Language,
    vocabulary: &Vocabulary,
    redactor: &Redactor,
) -> Analysis {
    let kept = &command[..command.floor_char_boundary(MAX_COMMAND)];
    let mut walker = Walker::new(vocabulary);
    walker.script(kept, &Setting::of(language));
    let mut found = walker.programs();
    let checks = Checks::among(&found, kept, vocabulary);
    let safe = SafeNames::in_command(kept, redactor);
    let mut risks = risks::find(kept, &found, &walker.variables);
    if safe.hides_any() && redact::has_credential(kept) {
        risks.insert(Risk::SecretInText);
    }
    let is_our_word =
        |name: &str| name == UNKNOWN || vocabulary.aliases.values().any(|alias| alias == name);
    found.retain(|program| is_our_word(&program.family) || safe.allows(&program.family));
    for program in &mut found {
        program.subcommand = program.subcommand.take().filter(|word| safe.allows(word));
    }
    let working = || found.iter().filter(|program| !program.is_glue);
    let main: Option<&Program> = working()
        .find(|program| !program.substituted)
        .or_else(|| working().next())
        .or_else(|| found.iter().find(|program| !matches!(&*program.family, "cd" | "Set-Location")))
        .or(found.first())
        .map(|first| subcommands::most_telling(first, &found));
    let listed = || main.filter(|program| !program.is_glue).into_iter().chain(working());
    let mut clis = distinct(listed().map(|program| &program.family));
    let mut subcommands = distinct(listed().filter_map(|program| program.subcommand.as_ref()));
    let has_too_many = clis.len().max(subcommands.len()) > MAX_LISTED;
    clis.truncate(MAX_LISTED);
    subcommands.truncate(MAX_LISTED);
    Analysis {
        cli: main.map_or(UNKNOWN, |program| &program.family).to_owned(),
        subcommand: main.and_then(|program| program.subcommand.clone()),
        runner: main.and_then(|program| program.runner.clone()),
        risks,
        clis,
        subcommands,
        checks,
        cut: walker.cut || kept.len() < command.len() || has_too_many,
    }
}

fn distinct<'a>(words: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    words.filter(|word| seen.insert(*word)).cloned().collect()
}

/// The programs of a command in source order, glue included and substitutions aside. They are not
/// redacted, so they must not be stored.
pub fn programs_in(command: &str, vocabulary: &Vocabulary) -> Vec<Program> {
    let mut walker = Walker::new(vocabulary);
    walker.script(
        &command[..command.floor_char_boundary(MAX_COMMAND)],
        &Setting::of(Language::Posix),
    );
    walker.programs().into_iter().filter(|program| !program.substituted).collect()
}

/// A list of arguments as the one line that [`analyse`] reads.
pub fn join<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(arguments).unwrap_or_default()
}

/// The arguments in a part of a line that has nothing but words and quotes.
pub fn split(arguments: &str) -> Option<Vec<String>> {
    shlex::split(arguments)
}

#[cfg(test)]
mod tests;
