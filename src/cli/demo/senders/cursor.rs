//! Makes up Cursor's hook payloads. It reports only the ends of calls, and a sum of a turn's tokens.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::Session;

#[derive(Default)]
pub struct Cursor {
    prompt_tokens: i64,
    cached_tokens: i64,
    output_tokens: i64,
}

fn hook(session: &mut Session, name: &str, details: Value) {
    let common = json!({
        "hook_event_name": name, "conversation_id": session.id, "generation_id": session.turn_id,
        "workspace_roots": [session.folder], "model": "claude-opus-5-6", "cursor_version": "3.20.1",
    });
    session.send(joined(common, details));
}

fn tool_of(call: &Call) -> Value {
    let name = match call.work {
        Work::Command => "Shell",
        Work::Read | Work::Skill => "Read",
        Work::Search => "Grep",
        Work::Edit => "Write",
        Work::Mcp { tool, .. } => &format!("MCP:{tool}"),
    };
    let input = match call.work {
        Work::Skill => json!({"file_path": format!(".cursor/skills/{}/SKILL.md", call.subject)}),
        _ => call.input("name"),
    };
    json!({"tool_name": name, "tool_input": input, "tool_use_id": call.id})
}

impl Sender for Cursor {
    fn flag(&self) -> &'static str {
        "cursor"
    }

    fn start_session(&mut self, session: &mut Session) {
        hook(session, "sessionStart", json!({}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        session.pass(REQUEST_MS);
        self.prompt_tokens += request.cached + request.fresh;
        self.cached_tokens += request.cached;
        self.output_tokens += request.output;
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, millis: i64) {
        if let Work::Mcp { server, tool } = call.work {
            let served = json!({"mcp_server_name": server, "tool_name": tool, "duration": millis});
            hook(session, "afterMCPExecution", served);
        }
        let name = if call.error.is_some() { "postToolUseFailure" } else { "postToolUse" };
        let end = json!({"duration": millis, "error_message": call.error});
        hook(session, name, joined(tool_of(call), end));
    }

    fn end_turn(&mut self, session: &mut Session) {
        let Cursor { prompt_tokens, cached_tokens, output_tokens } = std::mem::take(self);
        let stop = json!({
            "status": "completed", "input_tokens": prompt_tokens,
            "cache_read_tokens": cached_tokens, "output_tokens": output_tokens,
        });
        hook(session, "stop", stop);
    }

    fn end_session(&mut self, session: &mut Session) {
        hook(session, "sessionEnd", json!({"reason": "completed"}));
    }
}
