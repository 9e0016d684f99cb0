//! Makes up Codex's hook payloads and rollout rows.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::Session;
use crate::model::record::time::MILLI;

pub struct Codex;

fn hook(session: &mut Session, name: &str, details: Value) {
    let common = json!({
        "hook_event_name": name, "session_id": session.id, "turn_id": session.turn_id,
        "cwd": session.folder, "model": "gpt-5.5", "transcript_path": session.transcript,
    });
    session.send(joined(common, details));
}

/// It reads files, and so skills too, through the shell.
fn tool_of(call: &Call) -> Value {
    let subject = call.subject;
    let command = |text: String| json!({"command": text});
    let (name, input) = match call.work {
        Work::Command => ("Bash", command(subject.to_owned())),
        Work::Read | Work::Search => ("Bash", command(format!("sed -n 1,80p {subject}"))),
        Work::Skill => ("Bash", command(format!("cat .agents/skills/{subject}/SKILL.md"))),
        Work::Edit => ("apply_patch", command(format!("*** Update File: {subject}\n+{}", call.id))),
        Work::Mcp { server, tool } => {
            (&*format!("mcp__{server}__{tool}"), json!({"query": subject}))
        }
    };
    json!({"tool_name": name, "tool_input": input, "tool_use_id": call.id})
}

impl Sender for Codex {
    fn flag(&self) -> &'static str {
        "codex"
    }

    fn start_session(&mut self, session: &mut Session) {
        hook(session, "SessionStart", json!({"source": "startup"}));
    }

    fn prompt(&mut self, session: &mut Session, text: &str) {
        hook(session, "UserPromptSubmit", json!({"prompt": text}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        hook(session, "PreModelRequest", json!({"request_id": request.id}));
        session.pass(REQUEST_MS);
        let usage = json!({
            "input_tokens": request.cached + request.fresh, "cached_input_tokens": request.cached,
            "output_tokens": request.output,
        });
        let end = json!({
            "request_id": request.id, "status": "completed", "attempt_number": 1,
            "token_usage": usage,
        });
        hook(session, "PostModelRequest", end);
    }

    fn start_call(&mut self, session: &mut Session, call: &Call) {
        hook(session, "PreToolUse", tool_of(call));
    }

    fn ask_permission(&mut self, session: &mut Session, call: &Call) -> bool {
        hook(session, "PermissionRequest", tool_of(call));
        true
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, millis: i64) {
        let tool = tool_of(call);
        let is_command = tool["tool_name"] == "Bash";
        let item = json!({
            "type": if is_command { "CommandExecution" } else { "FileChange" },
            "id": call.id,
            "status": if call.error.is_some() { "failed" } else { "completed" },
            "aggregated_output": call.error,
            "stderr": call.error,
            "exit_code": is_command.then_some(call.exit_code()),
            "duration": {"secs": millis / 1000, "nanos": millis % 1000 * MILLI},
        });
        let completion = json!({"type": "item_completed", "item": item});
        session.write_row(json!({"type": "event_msg", "payload": completion}));
        if is_command || call.error.is_none() {
            hook(session, "PostToolUse", tool);
        }
    }

    fn end_turn(&mut self, session: &mut Session) {
        hook(session, "Stop", json!({"last_assistant_message": "Done."}));
    }

    fn end_session(&mut self, session: &mut Session) {
        hook(session, "SessionEnd", json!({"reason": "other"}));
    }
}
