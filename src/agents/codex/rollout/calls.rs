//! Reads the calls that the model makes itself, and what it is told of them.
//!
//! A slow command is answered twice: first with the id of its process, and later with its exit
//! code, in the answer to a poll. A poll is no call of its own, as no hook reports it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Reader;
use super::scripts::Script;
use crate::agents::codex::hooks;
use crate::agents::codex::outcomes::Report;
use crate::agents::codex::tools::{QUESTIONS, SHELL, WORDING};
use crate::agents::codex::wire::{Call, Hook};
use crate::agents::kit::history::timing::{Asking, call_duration};
use crate::enrich::classify::{ExitOne, command_line};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Certainty, Ending, Event, Evidence, beside};
use crate::model::record::time::{MILLI, Nanos};
use crate::model::record::{Field, Outcome, Record, Source, event_type};
use crate::system::checkouts;
use crate::system::queue::push_bounded;

const MAX_REMEMBERED: usize = 64;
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    /// The calls that have had no output yet.
    open: VecDeque<OpenCall>,
    /// The commands that go on running, by process, and the scripts that do, by cell.
    processes: VecDeque<(i64, OpenCall)>,
    pub(super) cells: VecDeque<(i64, OpenCall)>,
    /// An event has just told of a hosted search, whose own row comes next.
    pub(super) search_was_told: bool,
    /// The latest command that may change the branch. Only an import needs it.
    #[serde(skip)]
    branch_switch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    /// Empty for a call inside a script, whose hooks have an id that the rollout lacks.
    pub id: String,
    pub kind: Kind,
    pub started: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Command(ExitOne),
    Poll {
        process: i64,
        interrupts: bool,
    },
    Script(Script),
    /// A wait for a script that goes on running.
    Wait {
        cell: i64,
    },
    /// It waits for the user's answer.
    Question,
    Mcp,
    Builtin,
}

pub fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    push_bounded(latest, MAX_REMEMBERED, item);
}

pub fn take_running(running: &mut VecDeque<(i64, OpenCall)>, number: i64) -> Option<OpenCall> {
    let place = running.iter().rposition(|(known, _)| *known == number)?;
    running.remove(place).map(|(_, call)| call)
}

/// A command as the model wrote it, without the shell that Codex hands it to.
pub fn script_of(command: &Value) -> Option<String> {
    let words: Vec<&str> =
        command.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    match words[..] {
        [shell, .., "-c" | "-lc" | "-Command", script] if shell.to_lowercase().contains("sh") => {
            Some(script.to_owned())
        }
        _ => (!command.is_null()).then(|| command_line(command)),
    }
}

/// A call as the hooks would have named it.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub tool_name: String,
    pub input: Value,
}

impl Reader<'_> {
    /// Says what kind of call this is, and how it is named if it counts as one.
    pub(super) fn recognise(&self, name: &str, arguments: Value) -> (Kind, Option<Named>) {
        let named = |tool_name: &str, input| Some(Named { tool_name: tool_name.to_owned(), input });
        match name {
            "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec" => {
                let command = arguments.get("cmd").unwrap_or(&arguments["command"]);
                let kind = Kind::Command(ExitOne::of(self.classifier, command));
                (kind, named(SHELL, json!({"command": script_of(command)})))
            }
            "write_stdin" => {
                let process = arguments.int("session_id").unwrap_or_default();
                let interrupts = arguments.text("chars").is_some_and(|keys| keys.contains('\u{3}'));
                (Kind::Poll { process, interrupts }, None)
            }
            "wait" if arguments.get("cell_id").is_some() => {
                (Kind::Wait { cell: arguments.int("cell_id").unwrap_or_default() }, None)
            }
            _ if QUESTIONS.contains(&name) => (Kind::Question, named(name, arguments)),
            _ if name.starts_with("mcp__") => (Kind::Mcp, named(name, arguments)),
            _ => (Kind::Builtin, named(name, arguments)),
        }
    }

    pub(super) fn call(&mut self, item: &Value) {
        let Some(id) = item.text("call_id") else {
            return self.report("call without call_id".to_owned());
        };
        let name = item.text("name").unwrap_or("local_shell");
        let name = match item.text("namespace").filter(|namespace| *namespace != "functions") {
            Some(server) if server.starts_with("mcp__") => {
                format!("{}__{name}", server.trim_end_matches("__"))
            }
            Some(namespace) => format!("{namespace}.{name}"),
            None => name.to_owned(),
        };
        let (kind, named) = match (name.as_str(), item.text("input")) {
            ("exec", Some(source)) => (Kind::Script(self.script(id, source)), None),
            (_, Some(input)) => self.recognise(&name, json!({"command": input})),
            (_, None) => {
                let written = item.text("arguments").unwrap_or_default();
                let parsed = json::parse(written.as_bytes(), false).map(|parsed| parsed.value);
                self.recognise(&name, parsed.unwrap_or_else(|_| item["action"].clone()))
            }
        };
        if let Some(named) = named.filter(|_| self.context.replaying) {
            if named.input.text("command").is_some_and(checkouts::may_switch) {
                self.memory.calls.branch_switch = Some(id.to_owned());
            }
            let start = self.start_of(id, &named, self.place());
            self.evidence.push(Evidence::Replayed(Box::new(start)));
        }
        if matches!(kind, Kind::Command(_)) && !self.memory.is_paginated {
            self.evidence.push(Evidence::ResultWillFollow { tool_use_id: id.to_owned() });
        }
        let call = OpenCall { id: id.to_owned(), kind, started: self.at };
        remember(&mut self.memory.calls.open, call);
    }

    pub(super) fn start_of(&self, id: &str, named: &Named, place: &Record) -> Event {
        let tool_name = Some(named.tool_name.as_str());
        let call = Call { id: Some(id), tool_name, input: &named.input, ..Call::default() };
        let hook = Hook { name: event_type::PRE_TOOL, call, ..Hook::default() };
        hooks::replay(self.classifier, &hook, id, place)
    }

    /// The start of a record that says how the call with this id ended.
    pub(super) fn ending_of(&self, id: &str) -> Record {
        let mut record = beside(self.place(), event_type::POST_TOOL, Source::Transcript);
        record.set(Field::ToolUseId, id);
        record
    }

    pub(super) fn call_output(&mut self, item: &Value) {
        let Some(id) = item.text("call_id") else {
            return self.report("output without call_id".to_owned());
        };
        let open = &mut self.memory.calls.open;
        let known = open.iter().position(|call| call.id == id).and_then(|place| open.remove(place));
        let output = &item["output"];
        let text = json::first_text(output);
        // The call's own row may be in a part of the file that an earlier version has read.
        let call = known.unwrap_or_else(|| {
            let is_script = text.starts_with("Script ");
            let kind = if is_script {
                Kind::Script(Script::default())
            } else {
                Kind::Command(ExitOne::Failure)
            };
            OpenCall { id: id.to_owned(), kind, started: self.at }
        });
        match call.kind {
            Kind::Script(_) => self.script_output(call, output),
            Kind::Wait { cell } => {
                if let Some(script) = take_running(&mut self.memory.calls.cells, cell) {
                    self.script_output(script, output);
                }
            }
            Kind::Command(_) | Kind::Poll { .. } => self.command_output(call, &Report::read(text)),
            Kind::Question | Kind::Mcp | Kind::Builtin => self.tool_output(&call, output),
        }
    }

    pub(super) fn command_output(&mut self, call: OpenCall, report: &Report) {
        if self.memory.calls.branch_switch.as_ref() == Some(&call.id) {
            self.enter_branch(checkouts::switched_to(&report.output));
        }
        let at = self.at;
        let processes = &mut self.memory.calls.processes;
        match (&call.kind, report.process) {
            (Kind::Command(_), Some(process)) => {
                self.evidence.push(Evidence::CallRunsOn { tool_use_id: call.id.clone() });
                let started = at - report.wall_ms.unwrap_or(0) * MILLI;
                remember(processes, (process, OpenCall { started, ..call }));
            }
            (Kind::Command(exit_one), None) => {
                let mut record = self.ending_of(&call.id);
                let duration = report.wall_ms.filter(|millis| *millis > 0);
                // The rows around a script's command are the whole script's.
                let by_rows = self.elapsed(&call).filter(|_| !report.lacks_output);
                record.set_some(Field::DurationMs, duration.or(by_rows));
                let is_stated = report.close(self.classifier, &mut record, *exit_one);
                self.end_command(record, is_stated);
            }
            (&Kind::Poll { process, interrupts }, _) => {
                if report.exit_code.is_some()
                    && let Some(command) = take_running(processes, process)
                {
                    self.end_polled(&command, report, interrupts);
                }
            }
            _ => {}
        }
    }

    fn end_polled(&mut self, command: &OpenCall, report: &Report, was_interrupted: bool) {
        let Kind::Command(exit_one) = command.kind else { return };
        let mut record = self.ending_of(&command.id);
        if was_interrupted && report.exit_code != Some(0) {
            record.close_with(Outcome::Interrupted);
        } else {
            report.close(self.classifier, &mut record, exit_one);
        }
        if report.wall_ms >= Some(SHORTEST_TRUE_WAIT_MS) {
            let duration = call_duration(self.at - command.started, Asking::RuledOut);
            record.set_some(Field::DurationMs, duration);
        }
        self.end_command(record, true);
    }

    fn end_command(&mut self, mut record: Record, is_stated: bool) {
        if !record.has(Field::ToolUseId) {
            record.set(Field::ToolName, SHELL);
        }
        let post_follows = record.has(Field::ExitCode);
        self.end_by_wording(record, is_stated, post_follows);
    }

    /// Live, a call whose output says nothing is left to its hooks.
    pub(super) fn end_by_wording(
        &mut self,
        mut record: Record,
        is_stated: bool,
        post_follows: bool,
    ) {
        if !is_stated {
            if !self.context.replaying {
                return;
            }
            record.close_with(Outcome::Unknown);
        }
        let is_unnamed_command =
            !record.has(Field::ToolUseId) && record.str(Field::ToolName) == SHELL;
        let ending = Ending { record, certainty: Certainty::Worded, post_follows };
        self.evidence.push(if is_unnamed_command {
            Evidence::CommandEnded(ending)
        } else {
            Evidence::CallEnded(ending)
        });
    }

    fn tool_output(&mut self, call: &OpenCall, output: &Value) {
        let text = json::first_text(output);
        let report = Report::read(text);
        let data = json::parse::<Value>(text.as_bytes(), false).ok().map(|parsed| parsed.value);
        if let Some(agent_id) = data.as_ref().and_then(|data| data.text("agent_id")) {
            self.evidence.push(Evidence::Spawned {
                agent_id: agent_id.to_owned(),
                tool_use_id: call.id.clone(),
            });
        }
        let mut record = self.ending_of(&call.id);
        // A built-in tool that fails answers with a sentence. An MCP tool's text can say anything.
        let is_success = call.kind != Kind::Mcp
            && report.exit_code.is_none()
            && (data.is_some()
                || text.is_empty()
                || SUCCESSES.iter().any(|start| text.starts_with(start)));
        let is_servers_text = call.kind == Kind::Mcp
            && (output.is_array() || !MCP_NOTICES.iter().any(|start| text.starts_with(start)));
        let stated_error = data.as_ref().and_then(|data| data.text("error"));
        let is_stated = if let Some(cause) = stated_error.filter(|_| is_success) {
            self.classifier.fail_call(&WORDING, &mut record, cause, None);
            true
        } else if is_success {
            record.close_with(Outcome::Ok);
            true
        } else {
            !is_servers_text && report.close(self.classifier, &mut record, ExitOne::Failure)
        };
        // A patch is reported like a command, but it has no exit code of its own.
        if record.outcome() == Some(Outcome::Ok) {
            record.remove(Field::ExitCode);
        }
        let duration = report.wall_ms.filter(|millis| *millis > 0).or_else(|| self.elapsed(call));
        record.set_some(Field::DurationMs, duration.filter(|_| self.context.replaying));
        let post_follows = record.outcome() == Some(Outcome::Ok);
        self.end_by_wording(record, is_stated, post_follows);
    }

    /// A command has left a row of its own, so no open script has to report it.
    pub(super) fn note_command_row(&mut self, has_run: bool) {
        for call in &mut self.memory.calls.open {
            if let Kind::Script(script) = &mut call.kind {
                script.note_command_row(has_run);
            }
        }
    }

    /// The time since the row of a call that has had no output yet, unless that could hold a wait.
    pub(super) fn elapsed_in_open(&self, id: &str) -> Option<i64> {
        self.elapsed(self.memory.calls.open.iter().find(|call| call.id == id)?)
    }

    /// A call's duration by the times of its rows, unless that could hold a wait.
    /// Live, the hooks have better times.
    pub(super) fn elapsed(&self, call: &OpenCall) -> Option<i64> {
        if !self.context.replaying || self.memory.early.is_some() {
            return None;
        }
        let is_unattended = self.memory.never_asks && call.kind != Kind::Question;
        let asking = if is_unattended { Asking::RuledOut } else { Asking::Possible };
        call_duration(self.at - call.started, asking)
    }
}
