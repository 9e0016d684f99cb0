//! Reads what the model is told of its calls.
//!
//! A slow command is answered twice: first with the id of its process, and later with its exit
//! code, in the answer to a poll. A poll is no call of its own, as no hook reports it.

use serde_json::Value;

use super::Reader;
use super::open_calls::{Command, OpenCall, Script, Work};
use super::rows::{Output, ResponseItem};
use crate::agents::codex::outcomes::Report;
use crate::agents::codex::tools::{SHELL, WORDING};
use crate::agents::kit::history::timing::{Asking, call_duration};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::{ExitOne, Printed};
use crate::enrich::json::{self, Lenient};
use crate::enrich::shell::checks::Checks;
use crate::model::event::{CallAccount, Certainty, Ending, Evidence, TextKind};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Outcome, Source};
use crate::system::checkouts;

/// A poll that returns sooner found its process already ended, at a time that is not known.
const SHORTEST_TRUE_WAIT_MS: i64 = 50;
/// How built-in tools say that they succeeded, where they do not answer with data.
const SUCCESSES: &[&str] = &["Plan updated", "attached local image", "Success"];
/// How Codex's own answers to an MCP call start. Any other text is the server's.
const MCP_NOTICES: &[&str] = &[
    "aborted",
    "err: ",
    "failed to parse",
    "tool call error",
    "Tool call blocked",
    "unsupported call",
    "user cancelled",
    "user rejected",
];

impl Reader<'_> {
    /// The start of an account of how the call with this id ended.
    pub(super) fn ending_of(&self, id: &str) -> CallAccount {
        CallAccount::end(self.place(), id, Source::Transcript)
    }

    pub(super) fn call_output(&mut self, item: &ResponseItem) {
        let Some(id) = item.call_id.get() else {
            return self.report("output without call_id".to_owned());
        };
        let output = &item.output;
        // The call's own row may be lost, or before the part of the file that was read.
        let call = self.memory.calls.take(id).unwrap_or_else(|| {
            let kind = if output.text().starts_with("Script ") {
                Work::Script(Script::default())
            } else {
                Work::Command(Command::default())
            };
            OpenCall { id: id.to_owned(), kind, started: self.at, checks: Checks::default() }
        });
        match call.kind {
            Work::Script(_) => self.script_output(call, output),
            Work::Wait { cell } => {
                if let Some(script) = self.memory.calls.cells.take(cell) {
                    self.script_output(script, output);
                }
            }
            Work::Command(_) | Work::Poll { .. } => {
                self.command_output(call, &Report::read(output.text()))
            }
            Work::Question | Work::Mcp | Work::Builtin => self.tool_output(&call, output),
        }
    }

    pub(super) fn command_output(&mut self, call: OpenCall, report: &Report) {
        if self.memory.calls.branch_switch.as_ref() == Some(&call.id) {
            self.enter_branch(checkouts::switched_to(&report.output));
        }
        match (&call.kind, report.process) {
            (Work::Command(_), Some(process)) => {
                self.evidence.push(Evidence::CallRunsOn(call.id.as_str().into()));
                let started = self.at - report.wall_ms.unwrap_or(0) * MILLI;
                self.memory.calls.processes.add(process, OpenCall { started, ..call });
            }
            (Work::Command(command), None) => {
                let mut ending = self.ending_of(&call.id);
                // The rows around a script's command are the whole script's.
                let by_rows = self.elapsed(&call).filter(|_| !report.lacks_output);
                ending.duration_ms = report.wall_ms.filter(|millis| *millis > 0).or(by_rows);
                let exit_one = command.exit_one(self.classifier, report.exit_code);
                report.close(self.classifier, &mut ending, exit_one);
                self.classifier.judge_checks(&mut ending, &call.checks, report.printed());
                self.end_command(ending);
            }
            (&Work::Poll { process, interrupts }, _) => {
                if report.exit_code.is_some()
                    && let Some(command) = self.memory.calls.processes.take(process)
                {
                    self.end_polled(&command, report, interrupts);
                }
            }
            _ => {}
        }
    }

    fn end_polled(&mut self, command: &OpenCall, report: &Report, was_interrupted: bool) {
        let Work::Command(polled) = &command.kind else { return };
        let exit_one = polled.exit_one(self.classifier, report.exit_code);
        let mut ending = self.ending_of(&command.id);
        if was_interrupted && report.exit_code != Some(0) {
            ending.close_with(Outcome::Interrupted);
        } else {
            report.close(self.classifier, &mut ending, exit_one);
            // The earlier answers had the rest of its output.
            self.classifier.judge_checks(
                &mut ending,
                &command.checks,
                Printed::Part(&report.output),
            );
        }
        if report.wall_ms >= Some(SHORTEST_TRUE_WAIT_MS) {
            ending.duration_ms = call_duration(self.at - command.started, Asking::RuledOut);
        }
        self.end_command(ending);
    }

    fn end_command(&mut self, mut ending: CallAccount) {
        if ending.id.is_none() {
            ending.tool.name = Some(SHELL.into());
        }
        let post_follows = ending.details.has(Field::ExitCode);
        self.end_by_wording(ending, post_follows);
    }

    /// Live, a call whose output gives no outcome is left to its hooks.
    pub(super) fn end_by_wording(&mut self, mut call: CallAccount, post_follows: bool) {
        if call.outcome.is_none() {
            if !self.context.replaying {
                return;
            }
            call.close_with(Outcome::Unknown);
        }
        let is_unnamed_command = call.id.is_none() && call.tool.name.as_deref() == Some(SHELL);
        let ending = Ending { call, certainty: Certainty::Worded, post_follows };
        self.evidence.push(if is_unnamed_command {
            Evidence::CommandEnded(ending)
        } else {
            Evidence::CallEnded(ending)
        });
    }

    fn tool_output(&mut self, call: &OpenCall, output: &Output) {
        let text = output.text();
        let report = Report::read(text);
        let data = json::parse::<Value>(text.as_bytes(), false).ok().map(|parsed| parsed.value);
        if let Some(subagent) = data.as_ref().and_then(|data| data.text("agent_id")) {
            self.evidence.push(Evidence::spawned(subagent, &call.id));
        }
        // A built-in tool that fails answers with a sentence. An MCP tool's text can say anything.
        let is_success = call.kind != Work::Mcp
            && report.exit_code.is_none()
            && (data.is_some()
                || text.is_empty()
                || SUCCESSES.iter().any(|start| text.starts_with(start)));
        let is_servers_text = call.kind == Work::Mcp
            && (output.is_list || !MCP_NOTICES.iter().any(|start| text.starts_with(start)));
        let mut ending = self.ending_of(&call.id);
        self.classifier.quote(&mut ending, TextKind::Output, text);
        match data.as_ref().and_then(|data| data.text("error")) {
            Some(cause) if is_success => {
                self.classifier.fail_call(&WORDING, &mut ending, cause, None)
            }
            _ if is_success => ending.close_with(Outcome::Ok),
            _ if is_servers_text => {}
            _ => _ = report.close(self.classifier, &mut ending, ExitOne::Failure),
        }
        let has_passed = ending.outcome == Some(Outcome::Ok);
        // A patch is reported like a command, but it has no exit code of its own.
        if has_passed {
            ending.details.remove(&[Field::ExitCode]);
        }
        let duration = report.wall_ms.filter(|millis| *millis > 0).or_else(|| self.elapsed(call));
        ending.duration_ms = duration.filter(|_| self.context.replaying);
        self.end_by_wording(ending, has_passed);
    }

    /// A call's duration by the times of its rows, unless that could hold a wait.
    /// Live, the hooks have better times.
    pub(super) fn elapsed(&self, call: &OpenCall) -> Option<i64> {
        if !self.context.replaying || self.memory.early.is_some() {
            return None;
        }
        let is_unattended = self.memory.never_asks && call.kind != Work::Question;
        let asking = if is_unattended { Asking::RuledOut } else { Asking::Possible };
        call_duration(self.at - call.started, asking)
    }
}
