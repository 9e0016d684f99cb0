//! Finds the checks in a command, and what its exit code and its output can tell of each.

mod echoes;
mod tasks;
mod tools;
mod views;

use serde::{Deserialize, Serialize};

use super::programs::listed;
use super::{Joint, Program, Vocabulary};
use crate::model::record::Check;
pub use echoes::Echo;
use echoes::Quoted;
use tools::Checker;
pub use tools::Voice;
pub use views::{Filter, View};

/// In a longer script, nothing is looked for.
const MAX_PROGRAMS: usize = 200;
/// Programs that hardly ever fail, and that print nothing of their own when they do not.
const HARMLESS: &str = "cd pushd popd export unset set true : sleep echo printf mkdir rm head tail tee \
    set-location write-host write-output select-object out-string tee-object";
/// Programs that print only what a pipe gives them.
const FILTERS: &str = "grep egrep rg select-string sed awk cut tr sort uniq wc cat";
/// Programs that can fail, but that print nothing such as a check would.
const QUIET: &str = "cp mv ln touch chmod source . pwd date";

/// All that must be known of a command to judge its checks. It holds none of the command's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    pub runs: Vec<Run>,
    /// If the command fails, then one of its checks has.
    pub own_the_exit_code: bool,
    /// Other programs may add to the output.
    pub share_the_output: bool,
    /// A time limit may end a check before it has said anything.
    pub have_time_limit: bool,
    /// They count as checks only if the output shows a result.
    #[serde(default)]
    pub are_in_doubt: bool,
    pub echoes: Vec<Echo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub checker: Checker,
    pub view: View,
    /// The command cannot succeed unless this has passed.
    pub is_required: bool,
    /// The line that holds its exit code.
    pub echo_of_code: Option<Echo>,
    /// The line that is printed only if it has passed.
    pub echo_of_pass: Option<Echo>,
    pub echo_of_failure: Option<Echo>,
}

/// Programs that pipes join.
struct Pipeline<'a> {
    programs: &'a [Program],
    /// What follows it. After `set -e`, a semicolon counts as `&&`.
    joint: Joint,
    /// It fails if any of its programs does, and not only with the last.
    has_pipefail: bool,
}

fn is_among(list: &str, program: &Program) -> bool {
    listed(list, &program.family.to_lowercase())
}

/// `place` is the program's in its pipeline.
fn adds_to_output(program: &Program, place: usize) -> bool {
    let is_filter = place > 0 && is_among(FILTERS, program);
    let edits_in_place =
        program.family == "sed" && program.arguments.iter().any(|it| it.starts_with("-i"));
    // A check is often tried without the changes, between two of these.
    let is_stash = program.subcommand.as_deref() == Some("stash");
    !(is_filter || edits_in_place || is_stash || is_among(QUIET, program))
}

fn pipelines(programs: &[Program]) -> Vec<Pipeline<'_>> {
    let (mut has_pipefail, mut exits_on_error) = (false, false);
    let mut pipelines = Vec::new();
    for programs in programs.split_inclusive(|program| program.joint != Joint::Pipe) {
        let last = &programs[programs.len() - 1];
        if last.family == "set" {
            let sets =
                |sign| last.arguments.iter().any(|it| it.starts_with(sign) && it.contains('e'));
            exits_on_error = (exits_on_error || sets('-')) && !sets('+');
            if last.arguments.iter().any(|word| word == "pipefail") {
                has_pipefail = !last.arguments.iter().any(|word| word == "+o");
            }
        }
        let joint = match last.joint {
            Joint::Sequence if exits_on_error => Joint::And,
            joint => joint,
        };
        pipelines.push(Pipeline { programs, joint, has_pipefail });
    }
    pipelines
}

impl Pipeline<'_> {
    /// The place of the first program whose failure is the pipeline's.
    fn first_deciding(&self) -> usize {
        if self.has_pipefail { 0 } else { self.programs.len() - 1 }
    }

    fn echo(&self) -> Option<Echo> {
        Echo::by(&self.programs[0])
    }
}

/// The pipelines at the end that `&&` joins, which must all pass for the command to succeed.
fn start_of_last_chain(pipelines: &[Pipeline]) -> usize {
    let before_last = &pipelines[..pipelines.len().saturating_sub(1)];
    before_last.iter().rposition(|it| it.joint != Joint::And).map_or(0, |at| at + 1)
}

impl Run {
    /// The check is at `place` in the pipeline at `at`.
    fn new(checker: Checker, pipelines: &[Pipeline], at: usize, place: usize) -> Run {
        let (own, later) = (&pipelines[at], &pipelines[at + 1..]);
        let program = &own.programs[place];
        let decides = place >= own.first_deciding() && checker.voice != Voice::Lists;
        let is_fallback = at > 0 && pipelines[at - 1].joint == Joint::Or;
        let is_awaited = pipelines.last().is_some_and(|it| it.joint != Joint::Background);
        let is_chained = at >= start_of_last_chain(pipelines) && is_awaited;

        let next = later.first();
        let quotes_code = |next: &&Pipeline| match echoes::quoted_by(&next.programs[0]) {
            Some(Quoted::FirstOfPipeline) => place == 0 && checker.voice != Voice::Lists,
            Some(Quoted::LastOfPipeline) => decides,
            None => false,
        };
        let chain = pipelines[at..].iter().take_while(|it| it.joint == Joint::And).count();
        let on_success = &later[..chain.min(later.len())];
        let only_echoes = on_success.iter().all(|it| it.echo().is_some());
        let has_alternative = pipelines[at + on_success.len()].joint == Joint::Or;
        let mut before = pipelines[..at].iter().rev().take_while(|it| it.joint != Joint::Sequence);
        let is_sure_to_run = before.all(|it| is_among(HARMLESS, &it.programs[0]));
        let on_failure =
            later.get(chain).filter(|_| is_sure_to_run && only_echoes && has_alternative);
        let readers = Vec::from_iter(later.iter().map(|it| it.programs));
        Run {
            view: View::of(&own.programs[place..], &readers),
            is_required: decides && is_chained && !is_fallback && !program.is_in_loop,
            echo_of_code: next
                .filter(|_| own.joint == Joint::Sequence)
                .filter(quotes_code)
                .and_then(Pipeline::echo),
            echo_of_pass: on_success.iter().find_map(Pipeline::echo).filter(|_| decides),
            echo_of_failure: on_failure.and_then(Pipeline::echo).filter(|_| decides),
            checker,
        }
    }
}

impl Checks {
    /// `programs` are those of `command`, in source order.
    pub(super) fn among(programs: &[Program], command: &str, vocabulary: &Vocabulary) -> Checks {
        if programs.len() > MAX_PROGRAMS {
            return Checks::default();
        }
        let known = |it: &Program| tools::checker(&it.family, &it.arguments, vocabulary);
        let possible = |it: &Program| tools::possible_checker(&it.family, &it.arguments);
        let in_doubt = || {
            let found = Checks::run_directly(programs, command, possible)
                .or_else(|| Checks::captured(programs, known))?;
            Some(Checks { are_in_doubt: true, ..found })
        };
        Checks::run_directly(programs, command, known).or_else(in_doubt).unwrap_or_default()
    }

    /// The checks inside `$(...)`, of whose output the command may print any part.
    fn captured(
        programs: &[Program],
        checker_of: impl Fn(&Program) -> Option<Checker>,
    ) -> Option<Checks> {
        let run = |checker| Run {
            checker,
            view: View { filter: Filter::Unknown, ..View::WHOLE },
            is_required: false,
            echo_of_code: None,
            echo_of_pass: None,
            echo_of_failure: None,
        };
        let captured = programs.iter().filter(|it| it.substituted && !it.is_glue);
        let runs = Vec::from_iter(captured.filter_map(checker_of).map(run));
        (!runs.is_empty()).then(|| Checks { runs, share_the_output: true, ..Checks::default() })
    }

    fn run_directly(
        programs: &[Program],
        command: &str,
        checker_of: impl Fn(&Program) -> Option<Checker>,
    ) -> Option<Checks> {
        let direct = || programs.iter().filter(|program| !program.substituted);
        if direct().all(|it| it.is_glue || checker_of(it).is_none()) {
            return None;
        }
        let programs = Vec::from_iter(direct().cloned());
        let pipelines = pipelines(&programs);
        let last_chain = start_of_last_chain(&pipelines);
        let mut checks = Checks {
            have_time_limit: command
                .split([' ', '\n', ';', '('])
                .any(|it| listed("timeout gtimeout", it)),
            echoes: programs.iter().filter_map(Echo::by).collect(),
            ..Checks::default()
        };
        let (mut check_can_fail_it, mut other_can_fail_it) = (false, false);
        for (at, pipeline) in pipelines.iter().enumerate() {
            for (place, program) in pipeline.programs.iter().enumerate() {
                let can_fail_it = at >= last_chain && place >= pipeline.first_deciding();
                if let Some(checker) = checker_of(program) {
                    check_can_fail_it |= can_fail_it;
                    checks.runs.push(Run::new(checker, &pipelines, at, place));
                } else if !is_among(HARMLESS, program) {
                    other_can_fail_it |= can_fail_it;
                    checks.share_the_output |= adds_to_output(program, place);
                }
            }
        }
        // This wrapper exits with 0 after tests that fail.
        if command.contains("rtk test ") {
            checks.runs.iter_mut().for_each(|run| run.is_required = false);
        }
        checks.own_the_exit_code = check_can_fail_it && !other_can_fail_it;
        Some(checks)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The value of `check`, as far as the command alone tells it.
    pub fn kinds(&self) -> String {
        if self.are_in_doubt { String::new() } else { self.possible_kinds() }
    }

    pub fn possible_kinds(&self) -> String {
        let mut kinds = Vec::from_iter(self.runs.iter().flat_map(|run| &run.checker.kinds));
        kinds.sort();
        kinds.dedup();
        Vec::from_iter(kinds.into_iter().map(<&str>::from)).join(",")
    }

    pub fn include(&self, kind: Check) -> bool {
        self.runs.iter().any(|run| run.checker.kinds.contains(&kind))
    }
}

#[cfg(test)]
mod tests;
