//! Makes up Claude Code's hook payloads and transcript rows.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::{Session, new_id};

const MODEL: &str = "claude-opus-5-6";
const REVIEWER: &str = "code-reviewer";

#[derive(Default)]
pub struct ClaudeCode {
    subagent: Option<Subagent>,
}

struct Subagent {
    id: String,
    /// The call that started it.
    dispatch: Value,
}

impl ClaudeCode {
    fn hook(&self, session: &mut Session, name: &str, details: Value) {
        let common = json!({
            "hook_event_name": name, "session_id": session.id, "prompt_id": session.turn_id,
            "cwd": session.folder, "model": MODEL,
        });
        let thread = match &self.subagent {
            Some(subagent) => json!({"agent_id": subagent.id, "agent_type": REVIEWER}),
            None => json!({"transcript_path": session.transcript}),
        };
        session.send(joined(joined(common, thread), details));
    }
}

fn tool_of(call: &Call) -> Value {
    let name = match call.work {
        Work::Command => "Bash",
        Work::Read => "Read",
        Work::Search => "Grep",
        Work::Edit => "Edit",
        Work::Skill => "Skill",
        Work::Mcp { server, tool } => &format!("mcp__{server}__{tool}"),
    };
    json!({"tool_name": name, "tool_input": call.input("skill"), "tool_use_id": call.id})
}

impl Sender for ClaudeCode {
    fn flag(&self) -> &'static str {
        "claude-code"
    }

    fn start_session(&mut self, session: &mut Session) {
        self.hook(session, "SessionStart", json!({"source": "startup"}));
    }

    fn prompt(&mut self, session: &mut Session, text: &str) {
        self.hook(session, "UserPromptSubmit", json!({"prompt": text}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        let asking =
            json!({"type": "user", "promptId": session.turn_id, "message": {"content": []}});
        session.write_row(asking);
        let is_retried = session.random.u8(..25) == 0;
        if is_retried {
            session.write_row(json!({"type": "system", "subtype": "api_error"}));
            session.pass(5000);
        }
        session.pass(REQUEST_MS);
        let usage = json!({
            "input_tokens": 6, "cache_creation_input_tokens": request.fresh,
            "cache_read_input_tokens": request.cached, "output_tokens": request.output,
        });
        let message = json!({"model": MODEL, "stop_reason": "tool_use", "usage": usage});
        session
            .write_row(json!({"type": "assistant", "requestId": request.id, "message": message}));
    }

    fn start_call(&mut self, session: &mut Session, call: &Call) {
        self.hook(session, "PreToolUse", tool_of(call));
    }

    fn ask_permission(&mut self, session: &mut Session, call: &Call) -> bool {
        self.hook(session, "PermissionRequest", tool_of(call));
        true
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, millis: i64) {
        let name = if call.error.is_some() { "PostToolUseFailure" } else { "PostToolUse" };
        let heading = if call.work == Work::Command { "Exit code 1\n" } else { "" };
        let error = call.error.map(|error| format!("{heading}{error}"));
        let end = json!({"duration_ms": millis, "error": error});
        self.hook(session, name, joined(tool_of(call), end));
    }

    fn start_subagent(&mut self, session: &mut Session) -> bool {
        let input = json!({"subagent_type": REVIEWER, "description": "Review the diff"});
        let call_id = new_id(session.random);
        let dispatch = json!({"tool_name": "Agent", "tool_input": input, "tool_use_id": call_id});
        self.hook(session, "PreToolUse", dispatch.clone());
        self.subagent = Some(Subagent { id: new_id(session.random), dispatch });
        self.hook(session, "SubagentStart", json!({}));
        true
    }

    fn end_subagent(&mut self, session: &mut Session) {
        self.hook(session, "SubagentStop", json!({}));
        if let Some(Subagent { id, dispatch }) = self.subagent.take() {
            let response = json!({"tool_response": {"agentId": id}});
            self.hook(session, "PostToolUse", joined(dispatch, response));
        }
    }

    fn end_turn(&mut self, session: &mut Session) {
        self.hook(session, "Stop", json!({"last_assistant_message": "Done."}));
    }

    fn end_session(&mut self, session: &mut Session) {
        self.hook(session, "SessionEnd", json!({"reason": "other"}));
    }
}
