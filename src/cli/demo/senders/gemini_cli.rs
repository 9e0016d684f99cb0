//! Makes up Gemini CLI's hook payloads and chat rows.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::Session;

#[derive(Default)]
pub struct GeminiCli {
    /// The row of the latest reply, which is written again when its call ends.
    reply: Value,
}

fn hook(session: &mut Session, name: &str, details: Value) {
    let common = json!({
        "hook_event_name": name, "session_id": session.id, "cwd": session.folder,
        "timestamp": session.timestamp(), "transcript_path": session.transcript,
    });
    session.send(joined(common, details));
}

fn tool_of(call: &Call) -> Value {
    let mut tool = json!({"tool_input": call.input("name")});
    tool["tool_name"] = match call.work {
        Work::Command => "run_shell_command".into(),
        Work::Read => "read_file".into(),
        Work::Search => "grep_search".into(),
        Work::Edit => "replace".into(),
        Work::Skill => "activate_skill".into(),
        Work::Mcp { server, tool: name } => {
            tool["mcp_context"] = json!({"server_name": server, "tool_name": name});
            format!("mcp_{server}_{name}").into()
        }
    };
    tool
}

impl Sender for GeminiCli {
    fn flag(&self) -> &'static str {
        "gemini-cli"
    }

    fn start_session(&mut self, session: &mut Session) {
        hook(session, "SessionStart", json!({"source": "startup"}));
    }

    fn prompt(&mut self, session: &mut Session, text: &str) {
        hook(session, "BeforeAgent", json!({"prompt": text}));
        session.write_row(json!({"id": session.turn_id, "type": "user", "content": text}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        session.pass(REQUEST_MS);
        let prompt = request.cached + request.fresh;
        let tokens = json!({"input": prompt, "cached": request.cached, "output": request.output});
        self.reply = json!({
            "id": request.id, "type": "gemini", "model": "gemini-3.1-pro-preview", "tokens": tokens,
            "timestamp": session.timestamp(),
        });
        session.rows.push(self.reply.clone());
    }

    fn start_call(&mut self, session: &mut Session, call: &Call) {
        hook(session, "BeforeTool", tool_of(call));
    }

    fn ask_permission(&mut self, session: &mut Session, _call: &Call) -> bool {
        hook(session, "Notification", json!({"notification_type": "ToolPermission"}));
        true
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, _millis: i64) {
        // It calls a command that failed a success.
        let tool_error = call.error.filter(|_| call.work != Work::Command);
        let text = match call.error {
            Some(error) if tool_error.is_some() => error.to_owned(),
            Some(error) => format!("Output: {error}\nExit Code: 1\nProcess Group PGID: 7"),
            None => "Output: (empty)\nProcess Group PGID: 7".to_owned(),
        };
        let tool = tool_of(call);
        let row = json!({
            "id": call.id, "name": tool["tool_name"], "args": tool["tool_input"],
            "status": if tool_error.is_some() { "error" } else { "success" },
            "timestamp": session.timestamp(),
            "result": [{"functionResponse": {"response": {"output": text}}}],
        });
        let error = tool_error.map(|error| json!({"message": error}));
        let response = json!({"tool_response": {"llmContent": text, "error": error}});
        hook(session, "AfterTool", joined(tool, response));
        session.rows.push(joined(self.reply.clone(), json!({"toolCalls": [row]})));
    }

    fn end_turn(&mut self, session: &mut Session) {
        hook(session, "AfterAgent", json!({"prompt_response": "Done."}));
    }

    fn end_session(&mut self, session: &mut Session) {
        hook(session, "SessionEnd", json!({"reason": "exit"}));
    }
}
