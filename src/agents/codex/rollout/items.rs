//! Reads the rows in which Codex states how a call ended: a paginated file's items, and the older
//! events.

use serde_json::{Value, json};

use super::Reader;
use super::calls::{Named, script_of};
use crate::agents::codex::outcomes::{Report, close_by_exit_code};
use crate::agents::codex::tools::{SHELL, WORDING, describe_tool};
use crate::enrich::classify::edits::{FileChange, Lines};
use crate::enrich::classify::{ExitOne, note_git_output};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{CallStart, Certainty, Ending, Evidence, Kind};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Outcome, Record};
use crate::system::checkouts;

pub const WEB_SEARCH: &str = "web_search";
pub const IMAGE_GENERATION: &str = "image_generation";

/// How the id of a call inside a script starts.
const IN_SCRIPT: &str = "exec-";
/// The exit code that some versions give a command which they kill as the session ends.
const KILLED: i64 = 137;
/// Items that hold nothing to count, or nothing that other rows lack.
const PASSIVE_ITEMS: &[&str] = &[
    "AgentMessage",
    "CollabAgentToolCall",
    "ContextCompaction",
    "DynamicToolCall",
    "EnteredReviewMode",
    "ExitedReviewMode",
    "Extension",
    "FunctionCallOutput",
    "HookPrompt",
    "ImageGeneration",
    "ImageView",
    "Plan",
    "Reasoning",
    "Sleep",
    "SubAgentActivity",
];

fn stated_duration(item: &Value) -> Option<i64> {
    let duration = &item["duration"];
    Some(duration.int("secs")? * 1000 + duration.int("nanos").unwrap_or(0) / MILLI)
}

fn file_changes(changes: &Value) -> Vec<FileChange<'_>> {
    let lines_of = |change: &Value| match (change.text("type")?, change["content"].as_str()) {
        ("add", Some(content)) => Some(Lines::of_new_file(content)),
        ("delete", Some(content)) => Some(Lines { added: 0, removed: content.lines().count() }),
        _ => {
            let diff = change["unified_diff"].as_str()?.lines();
            Some(Lines::of_hunks(diff.skip_while(|line| !line.starts_with("@@"))))
        }
    };
    let files = changes.as_object().into_iter().flatten();
    files.map(|(path, change)| FileChange { path, lines: lines_of(change) }).collect()
}

impl Reader<'_> {
    pub(super) fn item(&mut self, payload: &Value) {
        let item = &payload["item"];
        let id = item.text("id").unwrap_or_default();
        let started = item.text("agent_thread_id").filter(|_| item["kind"] == "started");
        let spawned =
            item["receiver_thread_ids"][0].as_str().filter(|_| item["tool"] == "spawn_agent");
        self.note_spawn(started.or(spawned), id);
        match item.text("type").unwrap_or_default() {
            "UserMessage" => {
                // The row that says so may be lost.
                self.memory.is_paginated = true;
                self.prompt(&item["content"]);
            }
            "CommandExecution" => self.command_ended(id, item),
            "FileChange" => {
                let span =
                    payload["completed_at_ms"].as_i64().zip(payload["started_at_ms"].as_i64());
                self.patch_ended(id, item, span.and_then(|(end, start)| end.checked_sub(start)));
            }
            "McpToolCall" => self.mcp_call_ended(id, item, item),
            "WebSearch" => self.search_ended(id, item),
            "Extension" if item["kind"] == "web.search" && id.starts_with(IN_SCRIPT) => {
                self.search_ended(id, item)
            }
            other if PASSIVE_ITEMS.contains(&other) => {}
            other => self.report(format!("item {other}")),
        }
    }

    /// Reads one of the older events about a call, and says whether it was one.
    pub(super) fn call_event(&mut self, kind: &str, event: &Value) -> bool {
        let id = event.text("call_id").unwrap_or_default();
        match kind {
            "exec_command_end" => self.command_ended(id, event),
            "patch_apply_end" => self.patch_ended(id, event, None),
            "mcp_tool_call_end" => self.mcp_call_ended(id, &event["invocation"], event),
            "web_search_end" => self.search_ended(id, event),
            "collab_agent_spawn_end" => self.note_spawn(event.text("new_thread_id"), id),
            "sub_agent_activity" => {
                let started = event.text("agent_thread_id").filter(|_| event["kind"] == "started");
                self.note_spawn(started, event.text("event_id").unwrap_or(id));
            }
            "dynamic_tool_call_response" => {
                let mut record = self.ending_of(id);
                record.set_some(Field::DurationMs, stated_duration(event));
                self.close_by_status(&mut record, event, event.text("error").unwrap_or_default());
                self.end_stated(record, None, Certainty::Stated);
            }
            _ => return false,
        }
        true
    }

    fn note_spawn(&mut self, agent_id: Option<&str>, tool_use_id: &str) {
        if let Some(agent_id) = agent_id {
            let (agent_id, tool_use_id) = (agent_id.to_owned(), tool_use_id.to_owned());
            self.evidence.push(Evidence::Spawned { agent_id, tool_use_id });
        }
    }

    fn command_ended(&mut self, id: &str, command: &Value) {
        // The user can run a command with `!`, which is no work of the agent's.
        if command.text("source") == Some("user_shell") {
            return;
        }
        self.note_command_row(
            command.int("exit_code").is_some() && command["status"] != "declined",
        );
        let mut record = self.ending_of(id);
        // Codex starts its own stopwatch only once the shell is up.
        record.set_some(Field::DurationMs, stated_duration(command).max(self.elapsed_in_open(id)));
        let output = json::first_text(&command["aggregated_output"]);
        let mut certainty = Certainty::Stated;
        match command.int("exit_code").filter(|_| command["status"] != "declined") {
            Some(KILLED) if self.memory.is_between_turns => record.close_with(Outcome::Abandoned),
            Some(code) => {
                let exit_one = match code {
                    1 => ExitOne::of(self.classifier, &command["command"]),
                    _ => ExitOne::Failure,
                };
                close_by_exit_code(self.classifier, &mut record, code, output, exit_one);
            }
            None => {
                self.close_by_status(&mut record, command, output);
                // A command that never started may have been refused, which only its hooks tell.
                if record.outcome() == Some(Outcome::Error) {
                    certainty = Certainty::Inferred;
                }
            }
        }
        let script = script_of(&command["command"]);
        if script.as_deref().is_some_and(checkouts::may_switch) {
            self.enter_branch(checkouts::switched_to(output));
        }
        let named = Named { tool_name: SHELL.to_owned(), input: json!({"command": script}) };
        self.end_stated(record, Some(named), certainty);
    }

    fn patch_ended(&mut self, id: &str, patch: &Value, duration: Option<i64>) {
        let mut record = self.ending_of(id);
        record.set_some(Field::DurationMs, duration.filter(|_| self.memory.never_asks));
        self.close_by_status(&mut record, patch, json::first_text(&patch["stderr"]));
        let changes = &patch["changes"];
        self.classifier.describe_patch(&mut record, &file_changes(changes));
        let first_path = changes.as_object().and_then(|files| files.keys().next());
        let input = json!({"path": first_path, "changes": changes});
        let named = Named { tool_name: "apply_patch".to_owned(), input };
        self.end_stated(record, Some(named), Certainty::Stated);
    }

    fn mcp_call_ended(&mut self, id: &str, invocation: &Value, end: &Value) {
        let [server, tool] = ["server", "tool"].map(|key| invocation.text(key).unwrap_or_default());
        let mut record = self.ending_of(id);
        record.set(Field::McpServer, server);
        record.set_some(Field::DurationMs, stated_duration(end));
        let result = end["result"].get("Ok").unwrap_or(&end["result"]);
        let error = [&end["error"], &end["result"]["Err"]].into_iter().find(|it| !it.is_null());
        let text = json::first_text(error.unwrap_or(result));
        note_git_output(&mut record, text);
        if error.is_some() {
            // Codex's own error can be the user's refusal.
            if !Report::read(text).close(self.classifier, &mut record, ExitOne::Failure) {
                self.classifier.fail_call(&WORDING, &mut record, text, None);
            }
        } else if result.is_true("isError") || result.is_true("is_error") {
            self.classifier.fail_call(&WORDING, &mut record, text, None);
        } else if end["result"].get("Ok").is_some() {
            record.close_with(Outcome::Ok);
        } else {
            self.close_by_status(&mut record, end, text);
        }
        let tool_name = format!("mcp__{server}__{tool}").replace('-', "_");
        let named = Named { tool_name, input: invocation["arguments"].clone() };
        self.end_stated(record, Some(named), Certainty::Stated);
    }

    fn close_by_status(&mut self, record: &mut Record, end: &Value, cause: &str) {
        match (end.text("status"), end["success"].as_bool()) {
            (Some("declined"), _) => record.close_with(Outcome::Denied),
            (Some("completed"), _) | (None, Some(true)) => record.close_with(Outcome::Ok),
            (Some("failed"), _) | (None, Some(false)) => {
                self.classifier.fail_call(&WORDING, record, cause, None)
            }
            (status, _) => self.report(format!("call with status {}", status.unwrap_or("none"))),
        }
    }

    /// A call inside a script has no row for its start, so an import makes one from its end.
    fn end_stated(&mut self, record: Record, named: Option<Named>, certainty: Certainty) {
        let (Some(id), Some(outcome)) = (record.text(Field::ToolUseId), record.outcome()) else {
            return;
        };
        if let Some(named) = named.filter(|_| self.context.replaying) {
            let started = self.at - record.span_of(Field::DurationMs);
            let mut start =
                self.start_of(id, &named, &Record { time: started, ..self.place().clone() });
            start.kind = Kind::CallStarted(CallStart { is_rebuilt: true, ..CallStart::default() });
            self.evidence.push(Evidence::Replayed(Box::new(start)));
        }
        let post_follows = record.has(Field::ExitCode) || outcome == Outcome::Ok;
        self.evidence.push(Evidence::CallEnded(Ending { record, certainty, post_follows }));
    }

    fn search_ended(&mut self, id: &str, search: &Value) {
        self.memory.calls.search_was_told = !id.starts_with(IN_SCRIPT);
        let mut record = self.hosted(id, WEB_SEARCH, &search["action"]);
        record.close_with(Outcome::Ok);
        self.end_hosted(record);
    }

    /// The provider runs these tools itself, while it replies.
    pub(super) fn hosted_call(&mut self, kind: &str, item: &Value) {
        let is_search = kind == "web_search_call";
        let has_failed = item["status"] == "failed";
        // Opening a page is free, and a search has a fee.
        if is_search && !has_failed && item["action"]["type"] == "search" {
            self.memory.requests.web_searches += 1;
        }
        if is_search && std::mem::take(&mut self.memory.calls.search_was_told) {
            return;
        }
        let name = if is_search { WEB_SEARCH } else { IMAGE_GENERATION };
        let id = item
            .text("id")
            .map_or_else(|| format!("{name}-{}", self.context.offset), str::to_owned);
        let mut record = self.hosted(&id, name, &item["action"]);
        if has_failed {
            self.classifier.fail_call(&WORDING, &mut record, "", None);
        } else {
            record.close_with(Outcome::Ok);
        }
        self.end_hosted(record);
    }

    fn hosted(&self, id: &str, name: &str, input: &Value) -> Record {
        let mut record = self.ending_of(id);
        record.fill_from(self.place(), &[Field::Model]);
        describe_tool(self.classifier, name, input, &mut record);
        // Calls that the row does not describe must not look like repeats of one.
        if input.as_object().is_none_or(|keys| keys.len() < 2) {
            record.remove(Field::Fingerprint);
        }
        record
    }

    /// The record describes its call, so it needs no start. Inside a script, hooks may report it
    /// too.
    fn end_hosted(&mut self, record: Record) {
        let post_follows = record.str(Field::ToolUseId).starts_with(IN_SCRIPT);
        self.evidence.push(Evidence::CallEnded(Ending {
            record,
            certainty: Certainty::Stated,
            post_follows,
        }));
    }
}
