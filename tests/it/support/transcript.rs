//! Writes a Claude Code transcript step by step, with a clock that the test moves.

use super::*;

pub struct Transcript {
    session: String,
    pub folder: String,
    pub branch: &'static str,
    pub model: &'static str,
    time: jiff::Timestamp,
    turn: usize,
    pub rows: Vec<Value>,
}

impl Transcript {
    pub fn new(session: &str, start: &str) -> Transcript {
        let time = start.parse().unwrap();
        Transcript {
            session: session.to_owned(),
            folder: "/nowhere/shop".to_owned(),
            branch: "main",
            model: "test-model",
            time,
            turn: 0,
            rows: Vec::new(),
        }
    }

    pub fn pause(&mut self, seconds: i64) -> &mut Self {
        self.time = jiff::Timestamp::from_second(self.time.as_second() + seconds).unwrap();
        self
    }

    pub fn second(&self) -> i64 {
        self.time.as_second()
    }

    fn next_id(&self, prefix: &str) -> String {
        format!("{prefix}-{}-{}", self.session, self.rows.len())
    }

    /// Adds a row, a second after the one before it.
    pub fn row(&mut self, mut row: Value) -> &mut Self {
        self.pause(1);
        let place = json!({
            "sessionId": self.session, "uuid": self.next_id("row"), "timestamp": self.time.to_string(),
            "cwd": self.folder, "gitBranch": self.branch, "version": "2.1.358",
            "promptId": format!("turn-{}", self.turn),
        });
        row.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
        self.rows.push(row);
        self
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.turn += 1;
        self.row(json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    /// `tokens` are those that the request read from the cache, and those that it wrote there.
    fn reply(&mut self, block: Value, stop_reason: &str, tokens: [i64; 2]) -> &mut Self {
        let usage = json!({
            "input_tokens": 0, "output_tokens": 0,
            "cache_read_input_tokens": tokens[0], "cache_creation_input_tokens": tokens[1],
        });
        let message = json!({
            "id": self.next_id("message"), "model": self.model, "content": [block],
            "stop_reason": stop_reason, "usage": usage,
        });
        self.row(
            json!({"type": "assistant", "requestId": self.next_id("request"), "message": message}),
        )
    }

    pub fn answer(&mut self, tokens: [i64; 2]) -> &mut Self {
        self.reply(json!({"type": "text", "text": "Done."}), "end_turn", tokens)
    }

    /// A request and the call that it makes, which has failed if its output starts with an exit code.
    pub fn call(&mut self, tokens: [i64; 2], name: &str, input: Value, output: &str) -> &mut Self {
        let id = self.next_id("call");
        self.reply(
            json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            "tool_use",
            tokens,
        );
        let has_failed = output.starts_with("Exit code");
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": has_failed});
        self.row(json!({"type": "user", "message": {"role": "user", "content": [result]}}))
    }

    /// Makes the last call's result come so much later, as that of a command that was seen to run.
    pub fn taking(&mut self, seconds: i64) -> &mut Self {
        let result = self.rows.pop().unwrap();
        let id = result["message"]["content"][0]["tool_use_id"].clone();
        let data = json!({"type": "bash_progress", "elapsedTimeSeconds": 1});
        self.row(json!({"type": "progress", "parentToolUseID": id, "data": data}))
            .pause(seconds - 2);
        self.row(result)
    }

    pub fn command(&mut self, tokens: [i64; 2], command: &str, output: &str) -> &mut Self {
        self.call(tokens, "Bash", json!({"command": command}), output)
    }

    pub fn save(&self, sandbox: &Sandbox) {
        sandbox.write_rows(&format!("claude/projects/shop/{}.jsonl", self.session), &self.rows);
    }
}

/// A million tokens cost $1 to read from the cache, and $10 to write there.
pub const PRICED: &str = "[store]\nmax_age = '100y'\n\
    [prices]\ntest-model = { input = 5.0, output = 5.0, cache_read = 1.0, cache_write = 10.0 }\n";
