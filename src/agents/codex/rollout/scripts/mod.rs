//! Reads code mode, in which the model calls its tools from a script. The script itself is no call.
//!
//! A call that leaves no event of its own is found in the script's source, and its outcome in what
//! the script printed or threw.

mod printed;
mod source;

use serde_json::json;

use super::Reader;
use super::calls::started;
use super::open_calls::{InnerInput, Named, OpenCall, Script, Work};
use super::rows::Output;
use crate::agents::codex::outcomes::Report;
use crate::agents::codex::tools::{SHELL, plain_name};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::{ExitOne, number_after};
use crate::model::event::Learned;
use crate::model::record::Outcome;
use crate::model::record::time::Nanos;
use printed::Printed;
use source::Source;

const PATCH: &str = "apply_patch";
/// How the errors begin of a command that could not be started.
const START_FAILURES: &[&str] =
    &["exec_command failed", "execution error", "Failed to create unified exec"];

/// How far a script has come.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Completed,
    Failed,
    Terminated,
    /// It never began, as when it was aborted.
    Other,
}

impl Script {
    fn input_of(&self, id: &str) -> Option<&InnerInput> {
        self.inputs.iter().find(|input| input.id == id)
    }

    /// A loop that has printed more results than the script has commands ran one command for each.
    fn repeat_in_loop(&mut self, commands: &mut Vec<OpenCall>, times: usize) {
        let [command] = &commands[..] else { return };
        let Some(input) = self.input_of(&command.id).filter(|_| self.flow.has_loop).cloned() else {
            return;
        };
        let command = command.clone();
        for round in 1..times {
            let id = format!("{}.{round}", command.id);
            self.inputs.push(InnerInput { id: id.clone(), has_started: false, ..input.clone() });
            commands.push(OpenCall { id, ..command.clone() });
            self.is_single = false;
        }
    }

    /// The place among `commands` of the one that has thrown an error, if that can be told.
    fn thrower(&self, commands: &[OpenCall], printed: &Printed) -> Option<usize> {
        let error = printed.error?;
        let report = Report::read(error);
        let is_of_command = report.exit_code.is_some() && self.commands_throw
            || report.is_refusal() && refused_tool(error) == SHELL
            || START_FAILURES.iter().any(|start| error.starts_with(start));
        let is_named = |call: &OpenCall| {
            let command = self.input_of(&call.id).map(|input| &input.named.input["command"]);
            command.is_some_and(|it| it.as_str().is_some() && it.as_str() == blocked_command(error))
        };
        let is_in_order = !self.flow.is_parallel && !printed.is_cut && !printed.reports.is_empty();
        let next = (is_in_order || commands.len() == 1).then_some(printed.reports.len());
        let place = commands.iter().position(is_named).or(next);
        place.filter(|place| is_of_command && *place < commands.len())
    }

    /// The result of each command, as far as it is known. Those after a thrower never ran.
    fn results(
        &self,
        commands: &mut Vec<OpenCall>,
        printed: &Printed,
        status: Status,
    ) -> Vec<Option<Report>> {
        let mut results: Vec<Option<Report>> = printed.reports.iter().cloned().map(Some).collect();
        let passed = self.commands_throw && !self.flow.catches && !self.flow.has_branch;
        let passed = passed.then(|| Report::of_exit_code(0));
        if let Some(place) = self.thrower(commands, printed) {
            if self.flow.is_parallel {
                results = vec![None; commands.len()];
            } else {
                commands.truncate(place + 1);
                if results.len() != place {
                    results = vec![passed; place];
                }
                results.push(None);
            }
            results[place] = printed.error.map(Report::read);
            return results;
        }
        // A command's output can quote other results.
        if commands.len() == 1 {
            results.truncate(1);
        }
        let are_alike =
            printed.reports.windows(2).all(|pair| pair[0].exit_code == pair[1].exit_code);
        if results.len() == commands.len() && (are_alike || !self.flow.reorders) {
            return results;
        }
        let have_all_passed =
            status == Status::Completed && printed.reports.iter().all(|it| it.exit_code == Some(0));
        vec![passed.filter(|_| have_all_passed); commands.len()]
    }
}

fn is_command(call: &OpenCall) -> bool {
    matches!(call.kind, Work::Command(_) | Work::Poll { .. })
}

fn blocked_command(error: &str) -> Option<&str> {
    Some(error.strip_prefix("Command blocked")?.split_once(". Command: ")?.1)
}

fn refused_tool(error: &str) -> &str {
    let is_patch = blocked_command(error).is_some_and(|it| it.starts_with("*** Begin Patch"));
    match error.strip_prefix("Tool call blocked").and_then(|rest| rest.rsplit_once(". Tool: ")) {
        Some((_, tool)) => tool.trim(),
        None if is_patch || error.starts_with("patch rejected") => PATCH,
        None => SHELL,
    }
}

impl Reader<'_> {
    pub(super) fn script(&mut self, script_id: &str, text: &str) -> Script {
        let Source { sites, flow } = Source::read(text);
        let uses = |tool| sites.iter().any(|site| site.tool == tool);
        let commands_throw = uses("shell_command") && !uses("exec_command") && !uses("write_stdin");
        let mut script =
            Script { is_single: sites.len() == 1, flow, commands_throw, ..Script::default() };
        for (number, site) in sites.into_iter().enumerate() {
            let (kind, named) = self.recognise(site.tool, site.arguments.into());
            let is_command = matches!(kind, Work::Command(_));
            let leaves_event = match kind {
                Work::Command(_) | Work::Poll { .. } => self.memory.is_paginated,
                Work::Mcp => true,
                _ => matches!(&*plain_name(site.tool), PATCH | "web.run"),
            };
            let named = named.filter(|_| self.context.replaying && (is_command || !leaves_event));
            let id = if named.is_some() && !leaves_event {
                format!("{script_id}.{number}")
            } else {
                String::new()
            };
            let is_exact = is_command && !site.is_computed;
            let checks = named.as_ref().map(|it| it.checks(self.classifier)).unwrap_or_default();
            script.inputs.extend(named.map(|named| InnerInput {
                id: id.clone(),
                named,
                is_exact,
                has_started: false,
            }));
            script.events_due += usize::from(leaves_event && is_command);
            if !leaves_event {
                script.calls.push(OpenCall { id, kind, started: self.at, checks });
            }
        }
        // Only the script's end shows whether it came to the others.
        let first = script.calls.first().map(|call| call.id.clone());
        self.start_inner(&mut script, &first.unwrap_or_default(), self.at);
        script
    }

    fn start_inner(&mut self, script: &mut Script, id: &str, at: Nanos) {
        let is_due =
            |input: &&mut InnerInput| input.id == id && !id.is_empty() && !input.has_started;
        let Some(input) = script.inputs.iter_mut().find(is_due) else { return };
        input.has_started = true;
        let mut call = self.start_of(id, &input.named, at);
        // Calls whose input is not known whole must not look like repeats of one.
        if !input.is_exact {
            call.tool.fingerprint = None;
        }
        self.evidence.push(started(call));
    }

    pub(super) fn script_output(&mut self, mut call: OpenCall, output: &Output) {
        let heading = output.text();
        let duration = self.elapsed(&call);
        let Work::Script(script) = &mut call.kind else { return };
        if let Some(cell) = number_after(heading, "Script running with cell ID ") {
            for inner in script.calls.clone() {
                self.start_inner(script, &inner.id, inner.started);
            }
            return self.memory.calls.cells.add(cell, call);
        }
        let status = match heading.lines().next().unwrap_or_default() {
            "Script completed" => Status::Completed,
            "Script failed" => Status::Failed,
            "Script terminated" => Status::Terminated,
            _ => Status::Other,
        };
        let printed = Printed::read(output, status == Status::Failed);
        if let Some(error) = printed.error {
            self.untold_failure(&call.id, script, error);
        }

        let (mut commands, mut untold): (Vec<_>, Vec<_>) =
            std::mem::take(&mut script.calls).into_iter().partition(is_command);
        let has_thrown = printed.error.is_some_and(|it| {
            Report::read(it).exit_code.is_some() || blocked_command(it).is_some()
        });
        script.repeat_in_loop(&mut commands, printed.reports.len() + usize::from(has_thrown));
        let results = script.results(&mut commands, &printed, status);
        for inner in commands.iter().chain(&untold) {
            self.start_inner(script, &inner.id, inner.started);
        }
        // Live, a result names no call, so only a script's single command can be matched to its
        // hooks. A refusal has been told already.
        let can_match = |report: &Report| script.is_single && !report.is_refusal();
        for (command, result) in commands.into_iter().zip(results) {
            match result.filter(|report| self.context.replaying || can_match(report)) {
                Some(report) => self.command_output(command, &report),
                None => untold.push(command),
            }
        }

        for inner in untold.iter().filter(|inner| !inner.id.is_empty()) {
            let mut ending = self.ending_of(&inner.id);
            ending.duration_ms = duration.filter(|_| script.is_single);
            match (status, printed.error.filter(|_| script.is_single)) {
                // Any other tool that fails ends the script.
                (Status::Completed, _) if !is_command(inner) && !script.flow.catches => {
                    ending.close_with(Outcome::Ok)
                }
                (Status::Failed, Some(cause)) if !is_command(inner) => {
                    Report::close_by_error(self.classifier, &mut ending, cause)
                }
                (Status::Terminated, _) if script.is_single => {
                    ending.close_with(Outcome::Interrupted)
                }
                (Status::Other, _) => {
                    _ = Report::read(heading).close(self.classifier, &mut ending, ExitOne::Failure)
                }
                _ => {}
            }
            self.end_by_wording(ending, false);
        }
    }

    /// A call that is refused leaves no event, nor does a patch that fails verification. Live, its
    /// hooks have another id.
    fn untold_failure(&mut self, script_id: &str, script: &Script, error: &str) {
        let tool_name = match error {
            _ if error.starts_with(PATCH) => PATCH,
            _ if Report::read(error).is_refusal() => refused_tool(error),
            _ => return,
        };
        let lacks_event = !script.has_told_refusal
            && (script.events_seen < script.events_due
                || script.events_due > 0 && blocked_command(error).is_some());
        let is_untold = match tool_name {
            SHELL => lacks_event || !self.context.replaying && script.calls.iter().any(is_command),
            PATCH => !error.starts_with("patch rejected by user"),
            other => other.starts_with("mcp__"),
        };
        if !is_untold {
            return;
        }
        let mut ending = self.ending_of("");
        ending.tool.name.update(Some(tool_name));
        if self.context.replaying {
            let next =
                script.inputs.iter().filter(|input| input.id.is_empty()).nth(script.events_seen);
            let input = match blocked_command(error) {
                Some(command) => json!({"command": command}),
                None => next.filter(|_| tool_name == SHELL).map(|it| it.named.input.clone()).into(),
            };
            let named = Named { tool_name: tool_name.to_owned(), input };
            self.evidence.push(started(self.start_of(script_id, &named, self.at)));
            ending.id = Some(script_id.into());
        }
        Report::close_by_error(self.classifier, &mut ending, error);
        self.end_by_wording(ending, false);
    }
}
