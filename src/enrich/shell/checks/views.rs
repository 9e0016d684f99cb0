//! Says how much of a check's output gets past the programs that read it.

use serde::{Deserialize, Serialize};

use crate::enrich::shell::joints::Stream;
use crate::enrich::shell::programs::listed;
use crate::enrich::shell::{Joint, Program};

/// How many lines `head` and `tail` keep unless they are told.
const USUAL_LINES: usize = 10;
/// Programs that pass on all that they get.
const COPYING: &str = "tee cat out-string out-host tee-object get-content";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Filter {
    None,
    /// It drops lines, but not those that tell of a failed test.
    KeepsFailures,
    /// It may drop anything.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub filter: Filter,
    /// Only so many of the first lines are kept.
    pub first_lines: Option<usize>,
    /// Likewise of the last.
    pub last_lines: Option<usize>,
    /// All that is left is the number of lines that tell of a failure.
    #[serde(default)]
    pub counts_failures: bool,
}

/// The file that takes a program's stream.
fn file_of(program: &Program, stream: Stream) -> Option<&str> {
    let redirection = program.redirections.iter().rfind(|it| it.stream == stream)?;
    Some(&redirection.file)
}

fn filter_of_search(arguments: &[String]) -> Filter {
    let is_short_option = |word: &&String| word.starts_with('-') && !word.starts_with("--");
    let has_option =
        |letter| arguments.iter().filter(is_short_option).any(|it| it.contains(letter));
    let ignores_case = has_option('i');
    let choices = arguments.iter().flat_map(|word| word.split('|'));
    let mut choices = choices.map(|choice| choice.trim_matches(['(', ')', '^', '\\']));
    // A longer pattern, such as `FAIL.*Cart`, lets only some failures through.
    let is_failure = |choice: &str| {
        matches!(choice, "FAIL" | "FAILED" | "test result" | "test result:")
            || ignores_case && choice == "fail"
    };
    match has_option('v') {
        false if choices.any(is_failure) => Filter::KeepsFailures,
        _ => Filter::Unknown,
    }
}

/// Whether these readers are such as `grep -c FAIL` or `grep "error TS" | wc -l`.
fn counts_failures(readers: &[Program]) -> bool {
    const FAILURES: [&str; 8] =
        ["FAIL", "FAILED", "--- FAIL", "(fail)", "error TS", ": error", r"error\[", r"error\[E"];
    let (Some(search), Some(last)) = (readers.first(), readers.last()) else { return false };
    let is_failure = |word: &String| FAILURES.contains(&word.trim_start_matches('^'));
    let is_counted = last.family == "wc" || last.arguments.iter().any(|word| word == "-c");
    listed("grep egrep rg", &search.family)
        && search.arguments.iter().any(is_failure)
        && !search.arguments.iter().any(|word| word == "-v")
        && is_counted
}

fn first_number(arguments: &[String]) -> Option<usize> {
    let digits =
        |word: &String| word.trim_start_matches(|it: char| !it.is_ascii_digit()).parse().ok();
    arguments.iter().find_map(digits)
}

impl View {
    pub const WHOLE: View =
        View { filter: Filter::None, first_lines: None, last_lines: None, counts_failures: false };

    /// `pipeline` starts with the check, and `later` are the pipelines that follow it.
    pub fn of(pipeline: &[Program], later: &[&[Program]]) -> View {
        let mut view = View::WHOLE;
        let (Some((check, readers)), Some(last)) = (pipeline.split_first(), pipeline.last()) else {
            return view;
        };
        readers.iter().for_each(|reader| view.pass_through(reader));
        view.counts_failures = counts_failures(readers);
        if file_of(check, Stream::Errors).is_some() || last.joint == Joint::Background {
            view.filter = Filter::Unknown;
        }
        if let Some(file) = pipeline.iter().find_map(|program| file_of(program, Stream::Output)) {
            let reads_it = |readers: &&&[Program]| readers[0].arguments.iter().any(|it| it == file);
            match later.iter().find(reads_it) {
                Some(readers) => readers.iter().for_each(|reader| view.pass_through(reader)),
                None => view.filter = Filter::Unknown,
            }
        }
        view
    }

    fn pass_through(&mut self, reader: &Program) {
        let has = |option: &str| reader.arguments.iter().any(|it| it.eq_ignore_ascii_case(option));
        let keep = |kept: &mut Option<usize>| {
            let lines = first_number(&reader.arguments).unwrap_or(USUAL_LINES);
            *kept = Some(kept.unwrap_or(lines).min(lines));
            Filter::None
        };
        let filter = match reader.family.to_lowercase().as_str() {
            // What `head` has left can no longer be counted.
            _ if self.first_lines.is_some() => Filter::Unknown,
            "head" if !reader.arguments.iter().any(|it| it.starts_with("-c")) => {
                keep(&mut self.first_lines)
            }
            "tail" => keep(&mut self.last_lines),
            "select-object" | "select" if has("-first") => keep(&mut self.first_lines),
            "select-object" | "select" if has("-last") => keep(&mut self.last_lines),
            "grep" | "egrep" | "rg" | "select-string" => filter_of_search(&reader.arguments),
            name if listed(COPYING, name) => Filter::None,
            _ => Filter::Unknown,
        };
        self.filter = self.filter.max(filter);
    }
}
