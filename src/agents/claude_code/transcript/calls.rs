//! Reads the rows of tool calls and their results.

use serde::{Deserialize, Serialize};

use super::Reader;
use super::rows::{Block, Line};
use crate::agents::claude_code::tools::{
    EDITING_TOOLS, Invocation, QUESTIONS, WORDING, close_by_wording, describe_tool, typed_reason,
};
use crate::agents::kit::history::timing::{Asking, call_duration};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::privacy::clean_id;
use crate::enrich::shell::checks::Checks;
use crate::model::event::{
    CallAccount, Certainty, Ending, Event, Evidence, Learned, Note, TextKind,
};
use crate::model::record::time::{HOUR, MILLI, Nanos, SECOND};
use crate::model::record::{Field, Outcome, Source, event_type};
use crate::system::queue::push_bounded;

const MAX_OPEN: usize = 64;
const LONGEST_SUBAGENT: Nanos = 2 * HOUR;
/// How the result of a call starts that Claude Code refused before any hook ran.
const REFUSED: &str = "<tool_use_error>";
/// Their results are most of a transcript's text, and never tell of a commit that they made.
const READING_TOOLS: &[&str] = &["Read", "Grep", "Glob"];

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
    #[serde(default, skip_serializing_if = "Checks::is_empty")]
    checks: Checks,
}

fn cleaned(id: &str) -> String {
    let mut id = id.to_owned();
    clean_id(&mut id);
    id
}

impl Reader<'_> {
    pub(super) fn call_block(&mut self, block: &Block) {
        let (Some(id), Some(name)) = (block.id.get(), block.name.get()) else {
            return self.report("tool_use without id or name".to_owned());
        };
        let tool = Invocation { name: Some(name), mcp_server: None, input: &block.input };
        let open = OpenCall {
            id: cleaned(id),
            tool_name: self.classifier.privacy.redactor.line(name, 128),
            thread: self.place().subagent.or_empty().to_owned(),
            started: self.at,
            is_start_known: false,
            checks: tool.checks(self.classifier),
        };
        let open_calls = &mut self.memory.open_calls;
        open_calls.retain(|earlier| earlier.id != open.id);
        push_bounded(open_calls, MAX_OPEN, open);
        if self.context.replaying {
            let mut call = CallAccount::start(self.place(), id);
            self.classifier.privacy.add_detail(&mut call.details, "input", tool.input);
            describe_tool(self.classifier, tool, &mut call);
            self.evidence.push(Evidence::Event(Event::call_started(call)));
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

    pub(super) fn call_result(&mut self, line: &Line, result: &Block) {
        let Some(id) = result.tool_use_id.get() else {
            return self.report("tool_result without tool_use_id".to_owned());
        };
        let mut call = CallAccount::end(self.place(), id, Source::Transcript);
        let open = self.take_open(id);
        self.close(line, result, open.as_ref().map(|it| it.tool_name.as_str()), &mut call);
        if let Some(open) = &open {
            let text = result.content.text();
            line.tool_use_result.judge_checks(self.classifier, &mut call, &open.checks, text);
        }
        if let Some(subagent) = line.tool_use_result.agent_id.get() {
            self.evidence.push(Evidence::spawned(subagent, id));
        }

        if let Some(open) = open.as_ref().filter(|_| self.context.replaying) {
            call.duration_ms = self.duration_of(open, line);
            self.let_siblings_start(open, call.duration_ms.is_some());
            self.note_prompt(line, open, id);
        }

        let was_refused = result.content.text().starts_with(REFUSED);
        let post_follows = match call.outcome {
            Some(Outcome::Error) => !was_refused,
            other => other == Some(Outcome::Ok),
        };
        let mut ending = Ending { call, certainty: Certainty::Stated, post_follows };
        match open.filter(|_| was_refused && !self.context.replaying) {
            Some(open) => {
                // The call's input is content, so it was not kept.
                let tool = Invocation { name: Some(&open.tool_name), ..Invocation::default() };
                describe_tool(self.classifier, tool, &mut ending.call);
                ending.call.details.remove(&[Field::InputBytes]);
                self.evidence.push(Evidence::CallNeverStarted(ending));
            }
            None => self.evidence.push(Evidence::CallEnded(ending)),
        }
    }

    /// Recent versions say that the user decided, but not when the prompt was shown or answered.
    fn note_prompt(&mut self, line: &Line, call: &OpenCall, id: &str) {
        if line.permission_decision.source.str().starts_with("user") {
            let mut note = Note::of_step(self.place(), event_type::PERMISSION_REQUEST, id);
            note.details.set(Field::ToolUseId, id);
            note.details.set(Field::ToolName, call.tool_name.as_str());
            self.evidence.push(Evidence::Derived(note));
        }
    }

    fn take_open(&mut self, id: &str) -> Option<OpenCall> {
        let id = cleaned(id);
        let open_calls = &mut self.memory.open_calls;
        open_calls.remove(open_calls.iter().position(|call| call.id == id)?)
    }

    fn close(&self, line: &Line, result: &Block, tool: Option<&str>, call: &mut CallAccount) {
        let (text, stated) = (result.content.text(), &line.tool_use_result);
        if stated.interrupted.is_set() || line.tool_call_ended.str().starts_with("stopped") {
            call.close_with(Outcome::Interrupted);
        } else if !result.is_error.is_set() {
            call.close_with(Outcome::Ok);
            self.classifier.quote(call, TextKind::Output, stated.fullest(text));
            let details = &mut call.details;
            details.set(Field::OutputBytes, result.content.size);
            stated.describe_edit(self.classifier, details);
            if tool.is_none_or(|tool| !READING_TOOLS.contains(&tool)) {
                stated.describe_git_output(details, text);
            }
            let is_launch = text.starts_with("Async agent launched")
                || text.starts_with("Command running in background")
                || stated.background_task_id.get().is_some();
            details.set_some(Field::Background, is_launch.then_some(true));
        } else if line.tool_denial_kind.stated().is_some() {
            self.classifier.refuse_call(call, "", typed_reason(text));
        } else if !close_by_wording(self.classifier, call, text) {
            // Old versions give a failed command's output without its exit code.
            let some_code = (tool == Some("Bash")).then_some(1);
            self.classifier.fail_call(&WORDING, call, text, some_code);
            call.details.remove(&[Field::ExitCode]);
        }
    }

    fn duration_of(&self, call: &OpenCall, line: &Line) -> Option<i64> {
        let stated = &line.tool_use_result;
        let seconds = stated.duration_seconds.float().map(|seconds| (seconds * 1000.0) as i64);
        let own = stated.duration_ms.int().or(stated.total_duration_ms.int()).or(seconds);
        let elapsed = self.at - call.started;
        let by_rule = line.permission_decision.source == "config";
        let needs_no_permission = by_rule || self.memory.bypasses_permissions;
        let is_unattended = needs_no_permission && !QUESTIONS.contains(&call.tool_name.as_str());
        let asking =
            if call.is_start_known || is_unattended { Asking::RuledOut } else { Asking::Possible };
        // A subagent's own duration includes the waits inside it, so it can span a night too.
        let believable = |millis: &i64| {
            let is_subagents = stated.total_duration_ms.int().is_some();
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
