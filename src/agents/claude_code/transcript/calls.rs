//! Reads the rows of tool calls and their results.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Line, Reader};
use crate::agents::claude_code::hooks;
use crate::agents::claude_code::tools::{
    EDITING_TOOLS, QUESTIONS, WORDING, close_by_wording, describe_effects, describe_tool,
};
use crate::agents::claude_code::wire::{Call, Hook};
use crate::agents::kit::history::timing::{Asking, call_duration};
use crate::enrich::classify::privacy::clean_id;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Certainty, Ending, Evidence, beside, rebuilt};
use crate::model::record::time::{HOUR, MILLI, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Record, Source, event_type};
use crate::system::queue::push_bounded;

const MAX_OPEN: usize = 64;
const LONGEST_SUBAGENT: Nanos = 2 * HOUR;
/// How the result of a call starts that Claude Code refused before any hook ran.
const REFUSED: &str = "<tool_use_error>";

/// A call whose result has not come yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    id: String,
    tool_name: String,
    thread: String,
    /// The earliest time at which it can have begun to run.
    started: Nanos,
    /// A progress row has given the time at which it really began.
    is_start_known: bool,
}

fn cleaned(id: &str) -> String {
    let mut id = id.to_owned();
    clean_id(&mut id);
    id
}

impl Reader<'_> {
    pub(super) fn call_block(&mut self, call: &Value) {
        let (Some(id), Some(name)) = (call.text("id"), call.text("name")) else {
            return self.report("tool_use without id or name".to_owned());
        };
        let open = OpenCall {
            id: cleaned(id),
            tool_name: self.classifier.privacy.redactor.line(name, 128),
            thread: self.place().str(Field::AgentId).to_owned(),
            started: self.at,
            is_start_known: false,
        };
        let open_calls = &mut self.memory.open_calls;
        open_calls.retain(|earlier| earlier.id != open.id);
        push_bounded(open_calls, MAX_OPEN, open);
        if self.context.replaying {
            let call = Call {
                id: Some(id),
                tool_name: Some(name),
                input: &call["input"],
                ..Call::default()
            };
            let hook = Hook { name: event_type::PRE_TOOL, call, ..Hook::default() };
            let start = hooks::replay(self.classifier, &hook, id, self.place());
            self.evidence.push(Evidence::Replayed(Box::new(start)));
        }
    }

    /// A slow command's progress rows say how long it has run.
    pub(super) fn note_running(&mut self, id: &str, seconds: i64) {
        let mut open_calls = self.memory.open_calls.iter_mut();
        if let Some(call) = open_calls.find(|call| call.id == id && !call.is_start_known) {
            call.started = call.started.max(self.at.saturating_sub(seconds.saturating_mul(SECOND)));
            call.is_start_known = true;
        }
    }

    pub(super) fn call_result(&mut self, line: &Line, result: &Value) {
        let Some(id) = result.text("tool_use_id") else {
            return self.report("tool_result without tool_use_id".to_owned());
        };
        let mut record = beside(self.place(), event_type::POST_TOOL, Source::Transcript);
        record.set(Field::ToolUseId, id);
        let text = json::first_text(&result["content"]);
        let open = self.take_open(id);
        let is_command = open.as_ref().is_some_and(|call| call.tool_name == "Bash");
        self.close(line, result, is_command, &mut record);
        if let Some(agent_id) = line.tool_use_result.text("agentId") {
            self.evidence.push(Evidence::Spawned {
                agent_id: agent_id.to_owned(),
                tool_use_id: id.to_owned(),
            });
        }

        if let Some(call) = open.as_ref().filter(|_| self.context.replaying) {
            let duration = self.duration_of(call, line);
            record.set_some(Field::DurationMs, duration);
            self.let_siblings_start(call, duration.is_some());
            self.note_prompt(line, call, id);
        }

        let was_refused = text.starts_with(REFUSED);
        let post_follows = match record.outcome() {
            Some(Outcome::Error) => !was_refused,
            other => other == Some(Outcome::Ok),
        };
        let mut ending = Ending { record, certainty: Certainty::Stated, post_follows };
        match open.filter(|_| was_refused && !self.context.replaying) {
            Some(call) => {
                // The call's input is content, so it was not kept.
                let named = Call { tool_name: Some(&call.tool_name), ..Call::default() };
                describe_tool(self.classifier, &named, &mut ending.record);
                ending.record.remove(Field::InputBytes);
                self.evidence.push(Evidence::CallNeverStarted(ending));
            }
            None => self.evidence.push(Evidence::CallEnded(ending)),
        }
    }

    /// Recent versions say that the user decided, but not when the prompt was shown or answered.
    fn note_prompt(&mut self, line: &Line, call: &OpenCall, tool_use_id: &str) {
        if line.permission_decision.text("source").is_some_and(|source| source.starts_with("user"))
        {
            let mut request = rebuilt(self.place(), event_type::PERMISSION_REQUEST, tool_use_id);
            request.set(Field::ToolUseId, tool_use_id);
            request.set(Field::ToolName, call.tool_name.as_str());
            self.evidence.push(Evidence::Derived(request));
        }
    }

    fn take_open(&mut self, id: &str) -> Option<OpenCall> {
        let id = cleaned(id);
        let open_calls = &mut self.memory.open_calls;
        open_calls.remove(open_calls.iter().position(|call| call.id == id)?)
    }

    fn close(&self, line: &Line, result: &Value, is_command: bool, record: &mut Record) {
        let text = json::first_text(&result["content"]);
        let details = &line.tool_use_result;
        let was_stopped = details.is_true("interrupted")
            || line.tool_call_ended.as_str().is_some_and(|how| how.starts_with("stopped"));
        if was_stopped {
            record.close_with(Outcome::Interrupted);
        } else if !result.is_true("is_error") {
            record.close_with(Outcome::Ok);
            record.set(Field::OutputBytes, json::text_size(&result["content"]));
            describe_effects(record, details, text);
            let is_launch = text.starts_with("Async agent launched")
                || text.starts_with("Command running in background")
                || details.text("backgroundTaskId").is_some();
            record.set_some(Field::Background, is_launch.then_some(true));
        } else if line.tool_denial_kind.is_string() {
            record.close_with(Outcome::Denied);
        } else if !close_by_wording(self.classifier, record, text) {
            // Old versions give a failed command's output without its exit code.
            let some_code = is_command.then_some(1);
            self.classifier.fail_call(&WORDING, record, text, some_code);
            record.remove(Field::ExitCode);
        }
    }

    fn duration_of(&self, call: &OpenCall, line: &Line) -> Option<i64> {
        let details = &line.tool_use_result;
        let seconds = details["durationSeconds"].as_f64().map(|seconds| (seconds * 1000.0) as i64);
        let own = details.int("durationMs").or(details.int("totalDurationMs")).or(seconds);
        let elapsed = self.at - call.started;
        let by_rule = line.permission_decision.text("source") == Some("config");
        let needs_no_permission = by_rule || self.memory.bypasses_permissions;
        let is_unattended = needs_no_permission && !QUESTIONS.contains(&call.tool_name.as_str());
        let asking =
            if call.is_start_known || is_unattended { Asking::RuledOut } else { Asking::Possible };
        // A subagent's own duration includes the waits inside it, so it can span a night too.
        let believable = |millis: &i64| {
            let is_subagents = details.int("totalDurationMs").is_some();
            *millis >= 0 && (!is_subagents || *millis <= LONGEST_SUBAGENT / MILLI)
        };
        match own {
            Some(millis) => Some(millis).filter(believable),
            None => call_duration(elapsed, asking),
        }
    }

    /// The calls after one that changes things, or that may have waited, begin only when it ends.
    fn let_siblings_start(&mut self, ended: &OpenCall, is_timed: bool) {
        let name = ended.tool_name.as_str();
        if is_timed && name != "Bash" && !EDITING_TOOLS.contains(&name) {
            return;
        }
        for call in &mut self.memory.open_calls {
            if call.thread == ended.thread && call.started >= ended.started && !call.is_start_known
            {
                call.started = self.at;
            }
        }
    }
}
