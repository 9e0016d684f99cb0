//! Reads code mode, in which the model calls its tools from a script. The script itself is no call.
//!
//! Some calls inside it leave an event of their own. The others are found in the script's source,
//! once each even if a loop repeats them. A command's exit code is known only if the script prints
//! the command's whole result.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Reader;
use super::calls::{Kind, Named, OpenCall, remember};
use crate::agents::codex::outcomes::Report;
use crate::agents::codex::tools::{SHELL, WORDING};
use crate::classify::ExitOne;
use crate::classify::number_after;
use crate::event::Evidence;
use crate::json;
use crate::record::{Field, Outcome};

const MAX_CALLS: usize = 64;
const STRING: &str = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`"#;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// The calls that leave no event of their own.
    calls: Vec<OpenCall>,
    /// It makes just one call, of whatever kind.
    is_single: bool,
    /// The input of that call, while it is a command whose own row has not come. It is left empty
    /// outside an import, so that no command is saved with a session's state.
    pub(super) untold_command: Option<Map<String, Value>>,
}

impl Script {
    fn runs_a_command(&self) -> bool {
        self.untold_command.is_some()
            || self.calls.iter().any(|call| matches!(call.kind, Kind::Command(_)))
    }
}

/// The tools that a script calls, each with those of its arguments that are plain literals.
fn calls_in(source: &str) -> Vec<(&str, Value)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let call = r"\btools\.(?P<tool>\w+)\s*\(";
        let key = r#"["']?\b(?P<key>cmd|command|session_id|chars|path)["']?\s*:\s*"#;
        let pattern = format!(r"(?s){call}|{key}(?P<value>{STRING}|[0-9]+)|{STRING}|//[^\n]*");
        Regex::new(&pattern).expect("a fixed pattern")
    });
    let mut calls: Vec<(&str, Map<String, Value>)> = Vec::new();
    // Arguments can be written before the first call, and passed by name.
    let mut first_arguments = Map::new();
    for token in TOKEN.captures_iter(source) {
        if let Some(tool) = token.name("tool") {
            calls.push((tool.as_str(), std::mem::take(&mut first_arguments)));
        } else if let Some(key) = token.name("key") {
            let arguments =
                calls.last_mut().map_or(&mut first_arguments, |(_, arguments)| arguments);
            arguments.entry(key.as_str()).or_insert_with(|| literal(&token["value"]));
        }
    }
    calls.into_iter().take(MAX_CALLS).map(|(tool, arguments)| (tool, arguments.into())).collect()
}

/// A string in other quotes than JSON's keeps its escapes, which is enough to name its programs.
fn literal(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.trim_matches(['"', '\'', '`']).into())
}

/// The results of commands that a script has printed whole, in order.
fn printed_reports(blocks: &[Value]) -> Vec<Report> {
    let mut reports = Vec::new();
    for text in blocks.iter().skip(1).map(json::first_text) {
        if text.starts_with("Exit code: ") {
            reports.push(Report::read(text));
        } else if let Ok(json::Parsed { value, .. }) = json::parse::<Value>(text.as_bytes(), false)
        {
            let results = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            reports.extend(results.iter().map(Report::of_object));
        }
    }
    reports.retain(|report| report.exit_code.is_some() || report.process.is_some());
    reports
}

impl Reader<'_> {
    pub(super) fn script(&mut self, id: &str, source: &str) -> Script {
        let found = calls_in(source);
        let mut script = Script { is_single: found.len() == 1, ..Script::default() };
        for (number, (tool, arguments)) in found.into_iter().enumerate() {
            let (kind, named) = self.recognise(tool, arguments);
            let leaves_event = match kind {
                Kind::Command(_) | Kind::Poll { .. } => self.memory.is_paginated,
                Kind::Mcp => true,
                _ => matches!(tool, "apply_patch" | "web__run"),
            };
            let mut call = OpenCall { id: String::new(), kind, started: self.at };
            if script.is_single && leaves_event && matches!(call.kind, Kind::Command(_)) {
                let input = named.as_ref().and_then(|named| named.input.as_object());
                let kept = input.filter(|_| self.context.replaying);
                script.untold_command = Some(kept.cloned().unwrap_or_default());
            }
            if leaves_event {
                continue;
            }
            if let Some(mut named) = named.filter(|_| self.context.replaying) {
                // The hooks put nothing between a namespace and a name.
                named.tool_name = named.tool_name.replace("__", "");
                call.id = format!("{id}.{number}");
                let mut start = self.start_of(&call.id, &named, self.place());
                // Calls whose input is not known must not look like repeats of one.
                if !named.input["command"].is_string() {
                    start.record.remove(Field::Fingerprint);
                }
                self.evidence.push(Evidence::Replayed(Box::new(start)));
            }
            script.calls.push(call);
        }
        script
    }

    pub(super) fn script_output(&mut self, call: OpenCall, output: &Value) {
        let status = json::first_text(output);
        if let Some(cell) = number_after(status, "Script running with cell ID ") {
            return remember(&mut self.memory.calls.cells, (cell, call));
        }
        let duration = self.elapsed(&call);
        let Kind::Script(script) = call.kind else { return };
        let blocks = output.as_array().map_or(&[][..], Vec::as_slice);
        let error =
            blocks.iter().find_map(|it| json::first_text(it).strip_prefix("Script error:\n"));
        if let Some(cause) = error.filter(|cause| cause.starts_with("apply_patch")) {
            self.failed_patch(&call.id, cause);
        }

        if let Some(refusal) = error.map(Report::read).filter(Report::is_refusal) {
            self.refused_command(&call.id, &script, &refusal);
        }

        let is_command =
            |call: &OpenCall| matches!(call.kind, Kind::Command(_) | Kind::Poll { .. });
        let (mut commands, mut untold): (Vec<_>, Vec<_>) =
            script.calls.into_iter().partition(is_command);
        let reports = printed_reports(blocks);
        // Live, a result names no call, so only a script's single command can be matched to its
        // hooks.
        if reports.len() == commands.len() && (self.context.replaying || script.is_single) {
            for (command, report) in commands.drain(..).zip(&reports) {
                self.command_output(command, report);
            }
        }
        untold.append(&mut commands);

        let has_completed = status.starts_with("Script completed");
        for inner in untold.iter().filter(|inner| !inner.id.is_empty()) {
            let mut record = self.ending_of(&inner.id);
            record.set_some(Field::DurationMs, duration.filter(|_| script.is_single));
            let is_stated = match error {
                // A tool that fails ends the script, but a command's exit code does not.
                _ if has_completed && is_command(inner) => false,
                _ if has_completed => {
                    record.close_with(Outcome::Ok);
                    true
                }
                Some(cause) if script.is_single => {
                    if !Report::read(cause).close(self.classifier, &mut record, ExitOne::Failure) {
                        self.classifier.fail_call(&WORDING, &mut record, cause, None);
                    }
                    true
                }
                Some(_) => false,
                None => Report::read(status).close(self.classifier, &mut record, ExitOne::Failure),
            };
            self.end_by_wording(record, is_stated, false);
        }
    }

    /// In older versions a command that is refused leaves no event. Live, its hooks have another
    /// id.
    fn refused_command(&mut self, script_id: &str, script: &Script, refusal: &Report) {
        let mut record = self.ending_of("");
        if self.context.replaying {
            let Some(input) = script.untold_command.clone() else { return };
            let command = Named { tool_name: SHELL.to_owned(), input: input.into() };
            let start = self.start_of(script_id, &command, self.place());
            self.evidence.push(Evidence::Replayed(Box::new(start)));
            record.set(Field::ToolUseId, script_id);
        } else if !script.runs_a_command() {
            return;
        }
        record.set(Field::ToolName, SHELL);
        refusal.close(self.classifier, &mut record, ExitOne::Failure);
        self.end_by_wording(record, true, false);
    }

    /// A patch that fails verification leaves no event. Live, its hooks have another id.
    fn failed_patch(&mut self, script_id: &str, cause: &str) {
        let id = if self.context.replaying { script_id } else { "" };
        let mut record = self.ending_of(id);
        record.set(Field::ToolName, "apply_patch");
        self.classifier.fail_call(&WORDING, &mut record, cause, None);
        if self.context.replaying {
            let patch = Named { tool_name: "apply_patch".to_owned(), input: json!(null) };
            let mut start = self.start_of(id, &patch, self.place());
            // Patches that differ must not look like one that is tried again and again.
            start.record.remove(Field::Fingerprint);
            self.evidence.push(Evidence::Replayed(Box::new(start)));
        }
        self.end_by_wording(record, true, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_found_outside_strings_and_comments_only() {
        let source = r#"
            const patch = "+ await tools.fake({cmd: \"no\"})"; // tools.gone()
            const [a, b] = await Promise.all([
                tools.exec_command({"cmd": "rg \"tea\" src", workdir: '/x'}),
                tools.write_stdin({ session_id: 7, chars: '' }),
            ]);
            text(await tools.exec_command({cmd: `git status`}));"#;
        assert_eq!(
            json!(calls_in(source)),
            json!([
                ["exec_command", {"cmd": "rg \"tea\" src"}],
                ["write_stdin", {"session_id": 7, "chars": ""}],
                ["exec_command", {"cmd": "git status"}],
            ])
        );
    }
}
