//! Makes up Copilot CLI's hook payloads and transcript rows.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::{Session, new_id};

pub struct CopilotCli;

fn hook(session: &mut Session, details: Value) {
    let common = json!({
        "sessionId": session.id, "cwd": session.folder, "timestamp": session.timestamp(),
        "transcriptPath": session.transcript,
    });
    session.send(joined(common, details));
}

fn row(session: &mut Session, row_type: &str, data: Value) {
    let id = new_id(session.random);
    session.write_row(json!({"type": row_type, "id": id, "data": data}));
}

fn tool_of(call: &Call) -> Value {
    let name = match call.work {
        Work::Command => "bash",
        Work::Read => "view",
        Work::Search => "grep",
        Work::Edit => "edit",
        Work::Skill => "skill",
        Work::Mcp { server, tool } => &format!("{server}-{tool}"),
    };
    json!({"toolName": name, "toolArgs": call.input("skill")})
}

impl Sender for CopilotCli {
    fn flag(&self) -> &'static str {
        "copilot-cli"
    }

    fn transcript_name(&self) -> &'static str {
        "events.jsonl"
    }

    fn start_session(&mut self, session: &mut Session) {
        row(session, "session.start", json!({"sessionId": session.id}));
        hook(session, json!({"source": "new"}));
    }

    fn prompt(&mut self, session: &mut Session, text: &str) {
        hook(session, json!({"prompt": text}));
        row(session, "user.message", json!({"content": text, "interactionId": session.turn_id}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        let millis = session.pass(REQUEST_MS);
        let usage = json!({
            "model": "gpt-5.5", "inputTokens": request.cached + request.fresh,
            "cacheReadTokens": request.cached, "outputTokens": request.output, "duration": millis,
        });
        row(session, "session.usage_record", json!({"usage": usage}));
    }

    fn start_call(&mut self, session: &mut Session, call: &Call) {
        let tool = tool_of(call);
        let mut start = json!({"toolCallId": call.id, "toolName": tool["toolName"], "arguments": tool["toolArgs"]});
        if let Work::Mcp { server, tool } = call.work {
            start = joined(start, json!({"mcpServerName": server, "mcpToolName": tool}));
        }
        hook(session, tool);
        row(session, "tool.execution_start", start);
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, _millis: i64) {
        // It calls a command that failed a success.
        if let Some(error) = call.error.filter(|_| call.work != Work::Command) {
            hook(session, joined(tool_of(call), json!({"error": error})));
            let end = json!({"toolCallId": call.id, "error": {"message": error}});
            return row(session, "tool.execution_complete", end);
        }
        let output = call.error.unwrap_or_default();
        let text = format!("{output}\n<completed with exit code {}>", call.exit_code());
        hook(session, joined(tool_of(call), json!({"toolResult": {"textResultForLlm": text}})));
        let end = json!({"toolCallId": call.id, "success": true, "result": {"content": text}});
        row(session, "tool.execution_complete", end);
    }

    fn end_turn(&mut self, session: &mut Session) {
        hook(session, json!({"stopReason": "end_turn"}));
    }

    fn end_session(&mut self, session: &mut Session) {
        hook(session, json!({"reason": "complete"}));
    }
}
