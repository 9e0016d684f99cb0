//! Makes up the payloads of hooktel's plugin for OpenCode.

use serde_json::{Value, json};

use super::{Call, REQUEST_MS, Request, Sender, Work, joined};
use crate::cli::demo::session::Session;
use crate::model::record::time::MILLI;

const MODEL: &str = "claude-sonnet-4-5";

pub struct OpenCode;

fn send(session: &mut Session, name: &str, details: Value) {
    let about = json!({"id": session.id, "directory": session.folder});
    let common = json!({"opencode_event": name, "session": about, "turnID": session.turn_id, "model": MODEL});
    session.send(joined(common, details));
}

fn part_of(call: &Call, state: Value) -> Value {
    let (tool, servers) = match call.work {
        Work::Command => ("bash", vec![]),
        Work::Read => ("read", vec![]),
        Work::Search => ("grep", vec![]),
        Work::Edit => ("edit", vec![]),
        Work::Skill => ("skill", vec![]),
        Work::Mcp { server, tool } => (&*format!("{server}_{tool}"), vec![server]),
    };
    let state = joined(json!({"input": call.input("name")}), state);
    json!({"part": {"callID": call.id, "tool": tool, "state": state}, "servers": servers})
}

/// The times of something that took `millis` and has just ended.
fn times_of(session: &Session, millis: i64) -> (i64, i64) {
    let now = session.clock / MILLI;
    (now - millis, now)
}

impl Sender for OpenCode {
    fn flag(&self) -> &'static str {
        "opencode"
    }

    fn start_session(&mut self, session: &mut Session) {
        send(session, "session.created", json!({}));
    }

    fn prompt(&mut self, session: &mut Session, text: &str) {
        send(session, "prompt", json!({"text": text}));
    }

    fn request(&mut self, session: &mut Session, request: &Request) {
        let millis = session.pass(REQUEST_MS);
        let (created, completed) = times_of(session, millis);
        let cache = json!({"read": request.cached, "write": request.fresh});
        let message = json!({
            "id": request.id, "modelID": MODEL, "time": {"created": created, "completed": completed},
            "tokens": {"input": 6, "output": request.output, "cache": cache},
        });
        send(session, "reply.completed", json!({"message": message}));
    }

    fn start_call(&mut self, session: &mut Session, call: &Call) {
        send(session, "call.started", part_of(call, json!({})));
    }

    fn ask_permission(&mut self, session: &mut Session, call: &Call) -> bool {
        send(session, "permission.asked", json!({"callID": call.id}));
        true
    }

    fn end_call(&mut self, session: &mut Session, call: &Call, millis: i64) {
        let (start, end) = times_of(session, millis);
        // It calls a command completed whatever its exit code.
        let state = match call.error.filter(|_| call.work != Work::Command) {
            Some(error) => json!({"status": "error", "error": error}),
            None => json!({
                "status": "completed", "output": call.error, "metadata": {"exit": call.exit_code()},
            }),
        };
        let state = joined(state, json!({"time": {"start": start, "end": end}}));
        send(session, "call.ended", part_of(call, state));
    }

    fn end_turn(&mut self, session: &mut Session) {
        send(session, "turn.ended", json!({}));
    }

    fn end_session(&mut self, session: &mut Session) {
        send(session, "session.ended", json!({}));
    }
}
