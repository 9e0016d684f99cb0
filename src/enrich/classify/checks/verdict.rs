//! Weighs a command's exit code and its output, to say how its checks went.

use super::reading::{Printed, Reading};
use super::signs::Sign;
use crate::enrich::shell::checks::{Checks, Echo, Filter, Run, Voice};
use crate::model::record::Check;
use crate::model::record::CheckOutcome::{self, Failed, Passed, Unknown};

/// An agent trims the blank lines around an output, so `head` may have kept a few more.
const TRIMMED_LINES: usize = 3;
/// A runner says that it has failed within so many lines of its end.
const LAST_WORDS: usize = 3;
/// A check that could not start has little to say.
const MAX_LINES_WITHOUT_RUN: usize = 25;

/// How a command ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Succeeded,
    Failed,
    /// It has ended by itself, and no source says with what exit code.
    Unstated,
    /// It was stopped, or it goes on running.
    Unfinished,
}

/// Gives `None` if no check came to run.
pub fn judge(checks: &Checks, end: End, printed: Printed) -> Option<CheckOutcome> {
    let is_proven = |run: &&Run| run.is_required && end == End::Succeeded;
    let open: Vec<&Run> = checks.runs.iter().filter(|run| !is_proven(run)).collect();
    if open.is_empty() && !checks.are_in_doubt {
        return Some(Passed);
    }
    let reading = Reading::of(printed, &checks.echoes);
    if checks.are_in_doubt && !reading.signs().any(is_result) {
        return None;
    }
    if could_not_start(&reading) {
        return (checks.runs.len() > 1).then_some(Unknown);
    }
    if end == End::Failed && checks.own_the_exit_code {
        return Some(Failed);
    }
    let evidence = Evidence { checks, end, reading };
    let outcomes = Vec::from_iter(open.iter().map(|run| evidence.outcome_of(run)));
    Some([Failed, Unknown].into_iter().find(|it| outcomes.contains(it)).unwrap_or(Passed))
}

fn is_result(sign: Sign) -> bool {
    matches!(sign, Sign::Failed | Sign::Finding(_) | Sign::Passed(_) | Sign::PartPassed)
}

fn could_not_start(reading: &Reading) -> bool {
    let has_run =
        |sign| matches!(sign, Sign::Failed | Sign::Passed(_) | Sign::PartPassed | Sign::Count);
    reading.has(Sign::NotRun)
        && reading.lines <= MAX_LINES_WITHOUT_RUN
        && !reading.signs().any(has_run)
}

struct Evidence<'a> {
    checks: &'a Checks,
    end: End,
    reading: Reading,
}

impl Evidence<'_> {
    fn outcome_of(&self, run: &Run) -> CheckOutcome {
        let has = |sign| self.reading.has(sign);
        if let Some(outcome) = self.echoed_outcome(run) {
            return outcome;
        }
        let lists_files = run.checker.voice == Voice::Lists && has(Sign::File);
        let has_only_checks = !self.checks.share_the_output;
        if has(Sign::Failed) || has_only_checks && (has(Sign::TaskFailed) || lists_files) {
            return Failed;
        }
        if self.has_clean_summary(run) && !has(Sign::TaskFailed) {
            return Passed;
        }
        if has(Sign::TaskFailed) {
            return if run.checker.voice == Voice::Announces { Failed } else { Unknown };
        }
        if self.is_without_complaint(run) {
            return Passed;
        }
        let has_failed = self.has_finding(run) || has_only_checks && self.has_broken_off(run);
        if has_failed { Failed } else { Unknown }
    }

    /// Whether the output shows or counts a finding of this run.
    fn has_finding(&self, run: &Run) -> bool {
        let is_its_own = |kinds: &[Check]| run.checker.kinds.iter().any(|it| kinds.contains(it));
        let have_tests_passed = self.reading.has(Sign::Passed(&[Check::Test]));
        self.reading.signs().any(|sign| match sign {
            // A test that passes can print the same.
            Sign::Finding(kinds) if have_tests_passed && kinds.contains(&Check::Test) => false,
            Sign::Finding(kinds) => is_its_own(kinds),
            Sign::Count => run.view.counts_failures && !self.checks.share_the_output,
            _ => false,
        })
    }

    fn is_alone(&self) -> bool {
        self.checks.runs.len() == 1 && !self.checks.share_the_output
    }

    /// Whether a run that gave no known summary has failed, by signs that any tool can give.
    fn has_broken_off(&self, run: &Run) -> bool {
        let has_trouble = self.reading.has(Sign::Trouble);
        if !self.shows_unfiltered_end_of(run) {
            // Tests log errors as they go.
            return has_trouble && !run.checker.kinds.contains(&Check::Test);
        }
        let ends_in_failure = self.reading.lines_after_failure.is_some_and(|it| it < LAST_WORDS);
        run.checker.voice != Voice::Announces && (has_trouble || ends_in_failure)
    }

    fn echoed_outcome(&self, run: &Run) -> Option<CheckOutcome> {
        let printed =
            |wanted| self.reading.echoed.iter().filter(move |(it, _)| Some(*it) == wanted);
        let mut codes = Vec::from_iter(printed(run.echo_of_code).filter_map(|(_, code)| *code));
        // Any program can print a bare number, so only the last is taken for the code.
        if run.echo_of_code == Some(Echo::of_line("")) {
            codes = Vec::from_iter(codes.pop());
        }
        if codes.iter().any(|code| *code != 0) || printed(run.echo_of_failure).next().is_some() {
            return Some(Failed);
        }
        // In a loop, a line can be printed for one round and not for another.
        let has_passed =
            printed(run.echo_of_pass).next().is_some() && !self.reading.has(Sign::Failed);
        (has_passed || !codes.is_empty()).then_some(Passed)
    }

    /// Whether a limit on the lines has had nothing to drop.
    fn is_within(&self, limit: Option<usize>) -> bool {
        let lines = self.reading.lines;
        lines == 0 || limit.is_none_or(|most| lines + TRIMMED_LINES < most)
    }

    fn shows_end_of(&self, run: &Run) -> bool {
        self.reading.has_end && self.end != End::Unfinished && self.is_within(run.view.first_lines)
    }

    fn shows_unfiltered_end_of(&self, run: &Run) -> bool {
        self.shows_end_of(run) && run.view.filter == Filter::None
    }

    fn has_clean_summary(&self, run: &Run) -> bool {
        let is_its_own = |kinds: &[Check]| run.checker.kinds.iter().all(|it| kinds.contains(it));
        let would_show_failure = self.shows_end_of(run) && run.view.filter <= Filter::KeepsFailures;
        // A task can print a summary for each of its packages.
        let is_cut = run.view.first_lines.is_some_and(|most| self.reading.lines >= most);
        let may_have_more = is_cut || self.end == End::Unfinished;
        self.reading.signs().any(|sign| match sign {
            Sign::Passed(kinds) => is_its_own(kinds) && !may_have_more,
            Sign::PartPassed => {
                is_its_own(&[Check::Test]) && would_show_failure && !self.checks.have_time_limit
            }
            _ => false,
        })
    }

    /// Whether it has ended in plain sight, without the words that it would have failed with.
    fn is_without_complaint(&self, run: &Run) -> bool {
        // After a failure of something else, it may never have started.
        let has_run = self.end != End::Failed && !self.reading.has(Sign::NotRun);
        if !has_run || !self.shows_unfiltered_end_of(run) || self.checks.have_time_limit {
            return false;
        }
        let has = |sign| self.reading.has(sign);
        let is_test = run.checker.kinds.contains(&Check::Test);
        let has_last_words = run.view.last_lines.is_none_or(|kept| kept >= LAST_WORDS);
        // A build stops at its error, while a linter can end on any line of its report.
        let shows_enough =
            run.checker.kinds == [Check::Build] || self.is_within(run.view.last_lines);
        match run.checker.voice {
            Voice::Announces if has_last_words && !self.reading.is_blank => !has(Sign::Trouble),
            _ if is_test => false,
            _ if self.reading.is_blank => true,
            Voice::Silent if self.is_alone() => false,
            _ => shows_enough && !has(Sign::Doubt) && !has(Sign::File) && !has(Sign::Trouble),
        }
    }
}
