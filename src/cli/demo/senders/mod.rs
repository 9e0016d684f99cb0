//! Says each step of the demo's script in the payloads and rows of each agent.

mod claude_code;
mod codex;
mod copilot_cli;
mod cursor;
mod gemini_cli;
mod opencode;

use serde_json::{Value, json};

use super::session::Session;
pub use claude_code::ClaudeCode;
pub use codex::Codex;
pub use copilot_cli::CopilotCli;
pub use cursor::Cursor;
pub use gemini_cli::GeminiCli;
pub use opencode::OpenCode;

/// About how long a model takes to answer, in milliseconds.
const REQUEST_MS: i64 = 2200;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Command,
    Read,
    Search,
    Edit,
    Skill,
    Mcp { server: &'static str, tool: &'static str },
}

pub struct Call {
    pub id: String,
    pub work: Work,
    pub subject: &'static str,
    /// It is there if the call fails.
    pub error: Option<&'static str>,
}

impl Call {
    fn exit_code(&self) -> i64 {
        i64::from(self.error.is_some())
    }

    /// Its id stands for the arguments in which one read or edit of a file differs from the next.
    fn input(&self, skill_key: &str) -> Value {
        match self.work {
            Work::Command => json!({"command": self.subject}),
            Work::Read | Work::Edit => json!({"file_path": self.subject, "part": self.id}),
            Work::Skill => json!({skill_key: self.subject}),
            Work::Search | Work::Mcp { .. } => json!({"query": self.subject}),
        }
    }
}

pub struct Request {
    pub id: String,
    pub cached: i64,
    pub fresh: i64,
    pub output: i64,
}

/// A step that an agent does not report has an empty default.
pub trait Sender {
    fn flag(&self) -> &'static str;
    fn transcript_name(&self) -> &'static str {
        "transcript.jsonl"
    }
    fn start_session(&mut self, session: &mut Session);
    fn prompt(&mut self, _session: &mut Session, _text: &str) {}
    /// It moves the clock on by the time that the model takes.
    fn request(&mut self, session: &mut Session, request: &Request);
    fn start_call(&mut self, _session: &mut Session, _call: &Call) {}
    /// Says whether the user has been asked.
    fn ask_permission(&mut self, _session: &mut Session, _call: &Call) -> bool {
        false
    }
    fn end_call(&mut self, session: &mut Session, call: &Call, millis: i64);
    /// Says whether a subagent has started, whose calls then follow.
    fn start_subagent(&mut self, _session: &mut Session) -> bool {
        false
    }
    fn end_subagent(&mut self, _session: &mut Session) {}
    fn end_turn(&mut self, session: &mut Session);
    fn end_session(&mut self, session: &mut Session);
}

/// Both are objects.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}
