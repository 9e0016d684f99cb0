//! Sessions like real ones: four at a time, one of them Codex's, each with a transcript that grows.
//!
//! The sizes of inputs and outputs follow the calls in claude-code-log's public sample projects.

use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::support::{Value, json};

const SESSIONS_AT_ONCE: usize = 4;
const TURNS_IN_SESSION: usize = 20;
/// The time from one event to the next in a backlog: each session sends one a second.
pub const PACE: i64 = 250_000_000;
/// Ten equally likely sizes in bytes, for a call's output and for an edit's text.
const OUTPUT_SIZES: [usize; 10] = [60, 170, 340, 590, 1000, 1550, 2500, 4900, 10_500, 30_000];
const EDIT_SIZES: [usize; 10] = [150, 220, 300, 400, 500, 650, 800, 1200, 1800, 5000];
/// Outputs are cut from real text, with its quotes and line breaks.
const TEXT: &str = concat!(
    include_str!("../../scripts/update_prices.py"),
    include_str!("../../tests/agents/test_agents.py"),
    include_str!("../../LICENSE"),
    include_str!("../../web/tests/page.test.js"),
    include_str!("../../tests/it/support/backend.rs"),
);
const COMMANDS: [&str; 8] = [
    "git status --short",
    "cd services/api && cargo test -p checkout N 2>&1 | tail -40",
    "rg -n 'apply_discount_N' src --type rust",
    "uv run pytest -q tests/billing -k rounding_N",
    "git diff HEAD~N -- src/cart.rs | head -200",
    "npm run lint",
    "sed -n '1,Np' src/checkout/total.ts && ls -la src/checkout",
    "git add -A && git commit -m \"Round the total half to even (N)\"",
];

/// One hook's payload.
pub struct Hook {
    pub agent: &'static str,
    pub payload: Value,
}

/// A hook, and the rows that its agent writes just before it.
struct Step {
    rows: Vec<Value>,
    payload: Value,
}

struct Session {
    id: String,
    is_codex: bool,
    cwd: String,
    transcript: PathBuf,
    turns: usize,
    turn_id: String,
    tokens: u64,
    rows: Vec<Value>,
    steps: VecDeque<Step>,
    random: fastrand::Rng,
}

pub struct Workload {
    root: PathBuf,
    sessions: Vec<Session>,
    random: fastrand::Rng,
}

impl Workload {
    /// The transcripts go where a sandbox with this root has its agents' folders.
    pub fn new(seed: u64, root: &Path) -> Workload {
        let mut random = fastrand::Rng::with_seed(seed);
        let sessions = (0..SESSIONS_AT_ONCE).map(|place| Session::new(place, root, random.fork()));
        Workload { root: root.to_owned(), sessions: sessions.collect(), random }
    }

    /// Writes the rows that precede the next hook, and gives that hook.
    pub fn next(&mut self, time: i64) -> Hook {
        let place = self.random.usize(..SESSIONS_AT_ONCE);
        let session = &mut self.sessions[place];
        if session.steps.is_empty() && session.turns == TURNS_IN_SESSION {
            *session = Session::new(place, &self.root, self.random.fork());
        }
        if session.steps.is_empty() {
            session.plan_turn();
        }
        let Step { rows, payload } = session.steps.pop_front().unwrap();
        session.write(rows, time);
        Hook { agent: if session.is_codex { "codex" } else { "claude-code" }, payload }
    }
}

fn with(mut object: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("not an object") };
    object.as_object_mut().unwrap().extend(more);
    object
}

fn uuid(random: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

impl Session {
    fn new(place: usize, root: &Path, mut random: fastrand::Rng) -> Session {
        let id = uuid(&mut random);
        let is_codex = place == 0;
        let transcript = root.join(if is_codex {
            format!("codex/sessions/rollout-2026-12-01T09-00-00-{id}.jsonl")
        } else {
            format!("claude/projects/-home-dev-project-{place}/{id}.jsonl")
        });
        std::fs::create_dir_all(transcript.parent().unwrap()).unwrap();
        let cwd = format!("/home/dev/project-{place}");
        let meta = json!({"id": id, "cwd": cwd, "cli_version": "0.150.0"});
        let rows =
            Vec::from_iter(is_codex.then(|| json!({"type": "session_meta", "payload": meta})));
        let (turn_id, steps) = Default::default();
        let mut session = Session {
            id,
            is_codex,
            cwd,
            transcript,
            turns: 0,
            turn_id,
            tokens: 15_000,
            rows,
            steps,
            random,
        };
        session.hook("SessionStart", json!({"source": "startup"}));
        session
    }

    fn write(&mut self, rows: Vec<Value>, time: i64) {
        let timestamp = format!("{:.3}", jiff::Timestamp::from_nanosecond(time.into()).unwrap());
        let mut text = String::new();
        for mut row in rows {
            row["timestamp"] = timestamp.as_str().into();
            if !self.is_codex {
                let ids = json!({"parentUuid": uuid(&mut self.random), "uuid": uuid(&mut self.random), "sessionId": self.id});
                let place = json!({"cwd": self.cwd, "version": "2.1.358", "gitBranch": "main", "isSidechain": false, "userType": "external"});
                row = with(with(row, ids), place);
            }
            text += &format!("{row}\n");
        }
        let file = OpenOptions::new().create(true).append(true).open(&self.transcript);
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn hook(&mut self, name: &str, more: Value) {
        let mut payload = json!({
            "session_id": self.id, "transcript_path": self.transcript, "cwd": self.cwd,
            "permission_mode": "default", "model": self.model(), "hook_event_name": name,
        });
        payload[if self.is_codex { "turn_id" } else { "prompt_id" }] = self.turn_id.as_str().into();
        let rows = std::mem::take(&mut self.rows);
        self.steps.push_back(Step { rows, payload: with(payload, more) });
    }

    fn model(&self) -> &'static str {
        if self.is_codex { "gpt-5.1-codex-max" } else { "claude-opus-5-6" }
    }

    fn text(&mut self, sizes: &[usize]) -> &'static str {
        let size = sizes[self.random.usize(..sizes.len())];
        let start = TEXT.floor_char_boundary(self.random.usize(..TEXT.len() - size));
        &TEXT[start..TEXT.floor_char_boundary(start + size)]
    }

    fn short_id(&mut self, prefix: &str) -> String {
        let letters = std::iter::repeat_with(|| self.random.alphanumeric());
        format!("{prefix}_{}", String::from_iter(letters.take(24)))
    }

    fn command(&mut self) -> String {
        let number = self.random.u16(1..400).to_string();
        COMMANDS[self.random.usize(..COMMANDS.len())].replace('N', &number)
    }

    fn codex_row(&mut self, row_type: &str, payload: Value) {
        self.rows.push(json!({"type": row_type, "payload": payload}));
    }

    fn plan_turn(&mut self) {
        self.turns += 1;
        self.turn_id = uuid(&mut self.random);
        let prompt =
            format!("Fix rounding bug {} in the cart total, and add a test.", self.random.u16(..));
        let answer = "Done. The total now rounds half to even, and a test covers it.";
        if self.is_codex {
            self.codex_row("event_msg", json!({"type": "task_started", "turn_id": self.turn_id}));
            self.codex_row("turn_context", json!({"turn_id": self.turn_id, "model": self.model()}));
            self.codex_row("event_msg", json!({"type": "user_message", "message": prompt}));
        } else {
            let message = json!({"role": "user", "content": prompt});
            self.rows.push(json!({"type": "user", "promptId": self.turn_id, "message": message}));
        }
        self.hook("UserPromptSubmit", json!({"prompt": prompt}));
        for _ in 0..self.random.usize(2..14) {
            if self.is_codex { self.plan_codex_call() } else { self.plan_claude_call() }
        }
        if self.is_codex {
            self.codex_row("event_msg", json!({"type": "task_complete", "turn_id": self.turn_id}));
        } else {
            self.claude_reply(json!({"type": "text", "text": answer}), "end_turn");
            self.rows.push(json!({"type": "system", "subtype": "turn_duration"}));
        }
        self.hook("Stop", json!({"last_assistant_message": answer, "stop_hook_active": false}));
    }

    fn claude_reply(&mut self, block: Value, stop_reason: &str) {
        let written = self.random.u64(100..2000);
        let usage = json!({
            "input_tokens": 6, "cache_creation_input_tokens": written, "cache_read_input_tokens": self.tokens,
            "output_tokens": self.random.u16(40..900), "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": written},
        });
        self.tokens += written;
        let message = json!({
            "id": self.short_id("msg"), "type": "message", "role": "assistant", "model": self.model(),
            "content": [block], "stop_reason": stop_reason, "stop_sequence": null, "usage": usage,
        });
        let row =
            json!({"type": "assistant", "requestId": self.short_id("req"), "message": message});
        self.rows.push(row);
    }

    fn plan_claude_call(&mut self) {
        let path = format!("{}/src/module_{}.rs", self.cwd, self.random.u8(..));
        let (name, input) = match self.random.u8(..10) {
            0..3 => ("Read", json!({"file_path": path})),
            3..5 => (
                "Edit",
                json!({"file_path": path, "old_string": self.text(&[80]), "new_string": self.text(&EDIT_SIZES)}),
            ),
            5 => (
                "mcp__tracker__get_issue",
                json!({"query": format!("SHOP-{}", self.random.u16(..))}),
            ),
            _ => ("Bash", json!({"command": self.command(), "description": "Check the change"})),
        };
        let id = self.short_id("toolu");
        let output = self.text(&OUTPUT_SIZES);
        let has_failed = name == "Bash" && self.random.u8(..8) == 0;
        let told = if has_failed { format!("Exit code 1\n{output}") } else { output.to_owned() };
        let response = json!({"stdout": output, "stderr": "", "interrupted": false});
        let call = json!({"tool_name": name, "tool_input": input, "tool_use_id": id});

        self.claude_reply(
            json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            "tool_use",
        );
        self.hook("PreToolUse", call.clone());
        let timed = with(call.clone(), json!({"duration_ms": self.random.u16(5..900)}));
        if has_failed {
            self.hook("PostToolUseFailure", with(timed, json!({"error": told})));
        } else {
            self.hook("PostToolUse", with(timed, json!({"tool_response": response})));
        }
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": told, "is_error": has_failed});
        let message = json!({"role": "user", "content": [result]});
        self.rows.push(json!({"type": "user", "promptId": self.turn_id, "message": message, "toolUseResult": response}));
        self.hook(
            "PostToolBatch",
            json!({"tool_calls": [with(call, json!({"tool_response": told}))]}),
        );
    }

    fn plan_codex_call(&mut self) {
        let [request_id, response_id, call_id] =
            ["req", "resp", "call"].map(|it| self.short_id(it));
        let (command, output) = (self.command(), self.text(&OUTPUT_SIZES));
        let usage = json!({"input_tokens": self.tokens + 900, "cached_input_tokens": self.tokens, "output_tokens": 300});
        self.tokens += 900;
        let request = json!({"request_id": request_id, "attempt_number": 1, "kind": "turn"});
        let call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": call_id});

        self.hook("PreModelRequest", request.clone());
        let arguments = json!({"cmd": command}).to_string();
        self.codex_row("response_item", json!({"type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": call_id}));
        self.codex_row("token_usage_record", json!({"response_id": response_id, "usage": usage}));
        self.hook(
            "PostModelRequest",
            with(
                request,
                json!({"status": "completed", "response_id": response_id, "token_usage": usage}),
            ),
        );
        self.hook("PreToolUse", call.clone());
        let exit_code = if self.random.u8(..8) == 0 { 2 } else { 0 };
        let told = format!(
            "Wall time: 0.31 seconds\nProcess exited with code {exit_code}\nOutput:\n{output}"
        );
        self.codex_row(
            "response_item",
            json!({"type": "function_call_output", "call_id": call_id, "output": told}),
        );
        self.hook("PostToolUse", with(call, json!({"tool_response": output})));
    }
}
