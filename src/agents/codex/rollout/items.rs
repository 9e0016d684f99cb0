//! Reads the rows in which Codex states how a call ended: a paginated file's items, and the older
//! events.

use serde_json::{Value, json};

use super::Reader;
use super::calls::script_of;
use super::open_calls::Named;
use super::rows::{Completion, Item, ResponseItem};
use crate::agents::codex::outcomes::{Report, close_by_exit_code};
use crate::agents::codex::tools::{SHELL, WORDING, describe_tool};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::edits::{Change, FileChange};
use crate::enrich::classify::{ExitOne, Printed, note_git_output};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{
    CallAccount, CallStart, Certainty, Ending, Event, Evidence, Learned, TextKind,
};
use crate::model::record::time::MILLI;
use crate::model::record::{Field, Outcome};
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

fn file_changes(changes: &Value) -> Vec<FileChange<'_>> {
    let files = changes.as_object().into_iter().flatten();
    files.map(|(path, told)| FileChange { path, change: change_in(told) }).collect()
}

fn change_in(told: &Value) -> Change<'_> {
    match (told.text("type"), told["content"].as_str(), told["unified_diff"].as_str()) {
        (Some("add"), Some(content), _) => Change::Content(content),
        (Some("delete"), content @ Some(_), _) => Change::Deleted(content),
        (Some(_), _, Some(diff)) => {
            Change::Hunks(diff.lines().skip_while(|line| !line.starts_with("@@")).collect())
        }
        _ => Change::Untold,
    }
}

impl Reader<'_> {
    pub(super) fn item(&mut self, completion: &Completion) {
        let item = &completion.item;
        let id = item.id.str();
        let receiver = item.receiver_thread_ids.first().and_then(|thread| thread.get());
        self.note_spawn(
            item.started_subagent().or(receiver.filter(|_| item.tool == "spawn_agent")),
            id,
        );
        match item.r#type.str() {
            "UserMessage" => {
                // The row that says so may be lost.
                self.memory.is_paginated = true;
                self.prompt(item.content.text());
            }
            "CommandExecution" => self.command_ended(id, item),
            "FileChange" => {
                let span = completion.completed_at_ms.float().zip(completion.started_at_ms.float());
                self.patch_ended(id, item, span.map(|(end, start)| (end - start) as i64));
            }
            "McpToolCall" => {
                self.mcp_call_ended(id, [item.server.str(), item.tool.str()], &item.arguments, item)
            }
            "WebSearch" => self.search_ended(id, item),
            "Extension" if item.kind == "web.search" && id.starts_with(IN_SCRIPT) => {
                self.search_ended(id, item)
            }
            other if PASSIVE_ITEMS.contains(&other) => {}
            other => self.report(format!("item {other}")),
        }
    }

    /// Reads one of the older events about a call.
    pub(super) fn call_event(&mut self, event: &Item) {
        let id = event.call_id.str();
        match event.r#type.str() {
            "exec_command_end" => self.command_ended(id, event),
            "patch_apply_end" => self.patch_ended(id, event, None),
            "mcp_tool_call_end" => {
                let asked = &event.invocation;
                let names = [asked.server.str(), asked.tool.str()];
                self.mcp_call_ended(id, names, &asked.arguments, event);
            }
            "web_search_end" => self.search_ended(id, event),
            "collab_agent_spawn_end" => self.note_spawn(event.new_thread_id.get(), id),
            "sub_agent_activity" => {
                self.note_spawn(event.started_subagent(), event.event_id.get().unwrap_or(id))
            }
            "dynamic_tool_call_response" => {
                let mut call =
                    CallAccount { duration_ms: event.duration_ms(), ..self.ending_of(id) };
                self.close_by_status(&mut call, event, event.error_text().unwrap_or_default());
                self.end_stated(call, None, Certainty::Stated);
            }
            other => self.report(format!("row event_msg/{other}")),
        }
    }

    fn note_spawn(&mut self, subagent: Option<&str>, call: &str) {
        self.evidence.extend(subagent.map(|subagent| Evidence::spawned(subagent, call)));
    }

    fn command_ended(&mut self, id: &str, command: &Item) {
        // The user can run a command with `!`, which is no work of the agent's.
        if command.source == "user_shell" {
            return;
        }
        let exit_code = command.exit_code.int().filter(|_| command.status != "declined");
        self.memory.calls.note_command_row(exit_code.is_some());
        let mut call = self.ending_of(id);
        // Codex starts its own stopwatch only once the shell is up.
        let by_rows = self.memory.calls.find(id).and_then(|open| self.elapsed(open));
        call.duration_ms = command.duration_ms().max(by_rows);
        let output = command.aggregated_output.text();
        let mut certainty = Certainty::Stated;
        match exit_code {
            Some(KILLED) if self.memory.is_between_turns => call.close_with(Outcome::Abandoned),
            Some(code) => {
                let exit_one = match code {
                    1 => ExitOne::of(self.classifier, &command.command),
                    _ => ExitOne::Failure,
                };
                close_by_exit_code(self.classifier, &mut call, code, output, exit_one);
            }
            None => {
                self.close_by_status(&mut call, command, output);
                // A command that never started may have been refused, which only its hooks tell.
                if call.outcome == Some(Outcome::Error) {
                    certainty = Certainty::Inferred;
                }
            }
        }
        let script = script_of(&command.command);
        if script.as_deref().is_some_and(checkouts::may_switch) {
            self.enter_branch(checkouts::switched_to(output));
        }
        let named = Named { tool_name: SHELL.to_owned(), input: json!({"command": script}) };
        self.classifier.judge_checks(
            &mut call,
            &named.checks(self.classifier),
            Printed::All(output),
        );
        self.end_stated(call, Some(named), certainty);
    }

    fn patch_ended(&mut self, id: &str, patch: &Item, duration: Option<i64>) {
        let mut call = self.ending_of(id);
        call.duration_ms = duration.filter(|_| self.memory.never_asks);
        self.close_by_status(&mut call, patch, patch.stderr.text());
        let changes = &patch.changes;
        self.classifier.describe_patch(&mut call.details, &file_changes(changes));
        let first_path = changes.as_object().and_then(|files| files.keys().next());
        let input = json!({"path": first_path, "changes": changes});
        let named = Named { tool_name: "apply_patch".to_owned(), input };
        self.end_stated(call, Some(named), Certainty::Stated);
    }

    fn mcp_call_ended(&mut self, id: &str, [server, tool]: [&str; 2], input: &Value, end: &Item) {
        let mut call = CallAccount { duration_ms: end.duration_ms(), ..self.ending_of(id) };
        call.tool.server.update(Some(server));
        let result = end.result.get("Ok").unwrap_or(&end.result);
        let wrapped_error = Some(&end.result["Err"]).filter(|error| !error.is_null());
        let error = end.error_text().or(wrapped_error.map(json::first_text));
        let text = error.unwrap_or(json::first_text(result));
        note_git_output(&mut call.details, text);
        self.classifier.quote(&mut call, TextKind::Output, text);
        if error.is_some() {
            // Codex's own error can be the user's refusal.
            Report::close_by_error(self.classifier, &mut call, text);
        } else if result.is_true("isError") || result.is_true("is_error") {
            self.classifier.fail_call(&WORDING, &mut call, text, None);
        } else if end.result.get("Ok").is_some() {
            call.close_with(Outcome::Ok);
        } else {
            self.close_by_status(&mut call, end, text);
        }
        let tool_name = format!("mcp__{server}__{tool}").replace('-', "_");
        self.end_stated(call, Some(Named { tool_name, input: input.clone() }), Certainty::Stated);
    }

    fn close_by_status(&mut self, call: &mut CallAccount, end: &Item, cause: &str) {
        match (end.status.get(), end.success.0) {
            (Some("declined"), _) => call.close_with(Outcome::Denied),
            (Some("completed"), _) | (None, Some(true)) => call.close_with(Outcome::Ok),
            (Some("failed"), _) | (None, Some(false)) => {
                self.classifier.fail_call(&WORDING, call, cause, None)
            }
            (status, _) => self.report(format!("call with status {}", status.unwrap_or("none"))),
        }
    }

    /// A call inside a script has no row for its start, so an import makes one from its end.
    fn end_stated(&mut self, call: CallAccount, named: Option<Named>, certainty: Certainty) {
        let (Some(id), Some(outcome)) = (&call.id, call.outcome) else { return };
        if let Some(named) = named.filter(|_| self.context.replaying) {
            let length =
                call.duration_ms.unwrap_or(0).saturating_mul(MILLI).clamp(0, self.at.max(0));
            let start = CallStart { is_rebuilt: true, ..CallStart::default() };
            let event = Event::CallStarted(self.start_of(id, &named, self.at - length), start);
            self.evidence.push(Evidence::Event(event));
        }
        let post_follows = call.details.has(Field::ExitCode) || outcome == Outcome::Ok;
        self.evidence.push(Evidence::CallEnded(Ending { call, certainty, post_follows }));
    }

    fn search_ended(&mut self, id: &str, search: &Item) {
        self.memory.calls.search_was_told = !id.starts_with(IN_SCRIPT);
        let mut call = self.hosted(id, WEB_SEARCH, &search.action);
        call.close_with(Outcome::Ok);
        self.end_hosted(call);
    }

    /// The provider runs these tools itself, while it replies.
    pub(super) fn hosted_call(&mut self, kind: &str, item: &ResponseItem) {
        let is_search = kind == "web_search_call";
        let has_failed = item.status == "failed";
        // Opening a page is free, and a search has a fee.
        if is_search && !has_failed && item.action["type"] == "search" {
            self.memory.requests.web_searches += 1;
        }
        if is_search && std::mem::take(&mut self.memory.calls.search_was_told) {
            return;
        }
        let name = if is_search { WEB_SEARCH } else { IMAGE_GENERATION };
        let by_offset = || format!("{name}-{}", self.context.offset);
        let id = item.id.get().map_or_else(by_offset, str::to_owned);
        let mut call = self.hosted(&id, name, &item.action);
        if has_failed {
            self.classifier.fail_call(&WORDING, &mut call, "", None);
        } else {
            call.close_with(Outcome::Ok);
        }
        self.end_hosted(call);
    }

    fn hosted(&self, id: &str, name: &str, input: &Value) -> CallAccount {
        let mut call = self.ending_of(id);
        call.place.model.clone_from(&self.place().model);
        describe_tool(self.classifier, name, input, &mut call);
        // Calls that the row does not describe must not look like repeats of one.
        if input.as_object().is_none_or(|keys| keys.len() < 2) {
            call.tool.fingerprint = None;
        }
        call
    }

    /// The account describes its call, so it needs no start. Inside a script, hooks may report it
    /// too.
    fn end_hosted(&mut self, call: CallAccount) {
        let post_follows = call.id.or_empty().starts_with(IN_SCRIPT);
        let certainty = Certainty::Stated;
        self.evidence.push(Evidence::CallEnded(Ending { call, certainty, post_follows }));
    }
}
