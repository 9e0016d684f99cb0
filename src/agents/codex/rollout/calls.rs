//! Reads the calls that the model makes itself.

use serde_json::{Value, json};

use super::Reader;
use super::open_calls::{Command, Named, OpenCall, Work};
use super::rows::ResponseItem;
use crate::agents::codex::outcomes::command_in;
use crate::agents::codex::tools::{QUESTIONS, SHELL, describe_tool, fails_silently};
use crate::enrich::classify::command_line;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{CallAccount, CallStart, Event, Evidence};
use crate::model::record::time::Nanos;
use crate::system::checkouts;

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

/// A tool's name, with its server or its namespace.
fn whole_name(item: &ResponseItem) -> String {
    let name = item.name.get().unwrap_or("local_shell");
    match item.namespace.get().filter(|namespace| *namespace != "functions") {
        Some(server) if server.starts_with("mcp__") => {
            format!("{}__{name}", server.trim_end_matches("__"))
        }
        Some(namespace) => format!("{namespace}.{name}"),
        None => name.to_owned(),
    }
}

fn arguments_of(item: &ResponseItem) -> Value {
    if let Some(input) = item.input.get() {
        return json!({"command": input});
    }
    let parsed = json::parse(item.arguments.str().as_bytes(), false);
    parsed.map_or_else(|_| item.action.clone(), |parsed| parsed.value)
}

/// The event of a call's start.
pub fn started(call: CallAccount) -> Evidence {
    let start = CallStart { fails_silently: fails_silently(&call), ..CallStart::default() };
    Evidence::Event(Event::CallStarted(call, start))
}

impl Reader<'_> {
    pub(super) fn call(&mut self, item: &ResponseItem) {
        let Some(id) = item.call_id.get() else {
            return self.report("call without call_id".to_owned());
        };
        let (kind, named) = match (whole_name(item).as_str(), item.input.get()) {
            ("exec", Some(source)) => (Work::Script(self.script(id, source)), None),
            (name, _) => self.recognise(name, arguments_of(item)),
        };
        let checks = named.as_ref().map(|it| it.checks(self.classifier)).unwrap_or_default();
        if let Some(named) = named.filter(|_| self.context.replaying) {
            if named.input.text("command").is_some_and(checkouts::may_switch) {
                self.memory.calls.branch_switch = Some(id.to_owned());
            }
            self.evidence.push(started(self.start_of(id, &named, self.at)));
        }
        if matches!(kind, Work::Command(_)) && !self.memory.is_paginated {
            self.evidence.push(Evidence::ResultWillFollow(id.into()));
        }
        self.memory.calls.add(OpenCall { id: id.to_owned(), kind, started: self.at, checks });
    }

    /// Says what a call does, and how it is named if it counts as one.
    pub(super) fn recognise(&self, name: &str, arguments: Value) -> (Work, Option<Named>) {
        let named = |tool_name: &str, input| Some(Named { tool_name: tool_name.to_owned(), input });
        match name {
            "exec_command" | "shell" | "shell_command" | "local_shell" | "container.exec" => {
                let command = command_in(&arguments);
                let kind = Work::Command(if self.context.replaying {
                    Command::read_later(command)
                } else {
                    Command::read_now(self.classifier, command)
                });
                (kind, named(SHELL, json!({"command": script_of(command)})))
            }
            "write_stdin" => {
                let process = arguments.int("session_id").unwrap_or_default();
                let interrupts = arguments.text("chars").is_some_and(|keys| keys.contains('\u{3}'));
                (Work::Poll { process, interrupts }, None)
            }
            "wait" if arguments.get("cell_id").is_some() => {
                (Work::Wait { cell: arguments.int("cell_id").unwrap_or_default() }, None)
            }
            _ if QUESTIONS.contains(&name) => (Work::Question, named(name, arguments)),
            _ if name.starts_with("mcp__") => (Work::Mcp, named(name, arguments)),
            _ => (Work::Builtin, named(name, arguments)),
        }
    }

    pub(super) fn start_of(&self, id: &str, named: &Named, at: Nanos) -> CallAccount {
        let mut call = CallAccount::start(self.place(), id);
        call.place.time = at;
        self.classifier.privacy.add_detail(&mut call.details, "input", &named.input);
        describe_tool(self.classifier, &named.tool_name, &named.input, &mut call);
        call
    }
}
