//! Sessions like real ones: turns of five calls with payloads of 0.5 to 2 KB, one session in five from Codex.

use crate::support::{Sandbox, Value, json};

const COMMANDS: [&str; 6] = [
    "git status --short",
    "cd services/api && cargo test -p checkout 2>&1 | tail -40",
    "rg -n 'apply_discount' src --type rust",
    "uv run pytest -q tests/billing -k rounding",
    "git diff HEAD~1 -- src/cart.rs | head -200",
    "npm run lint",
];

pub struct Workload {
    random: fastrand::Rng,
    session: String,
    turns: usize,
    waiting: Vec<(&'static str, Value)>,
}

impl Workload {
    pub fn new(seed: u64) -> Workload {
        Workload {
            random: fastrand::Rng::with_seed(seed),
            session: String::new(),
            turns: 0,
            waiting: Vec::new(),
        }
    }

    fn id(&mut self) -> String {
        format!("{:036x}", self.random.u128(..))
    }

    fn play_turn(&mut self) {
        let (number, is_codex) = (self.turns % 20, self.turns / 20 % 5 == 4);
        if number == 0 {
            self.session = self.id();
        }
        self.turns += 1;
        let common = json!({"session_id": self.session, "prompt_id": self.id(), "cwd": format!("/home/dev/project-{}", self.turns / 20 % 6), "permission_mode": "default", "model": "claude-opus-5-6"});
        let mut events = vec![(
            "UserPromptSubmit",
            json!({"prompt": "Fix the rounding bug in the cart total, and add a test for it."}),
        )];
        for _ in 0..5 {
            let (tool, input) = match self.random.u8(..4) {
                _ if is_codex => {
                    ("apply_patch", json!({"command": "*** Update File: src/cart.rs"}))
                }
                0 => (
                    "Read",
                    json!({"file_path": format!("/home/dev/shop/src/module_{}.rs", self.random.u8(..))}),
                ),
                1 => ("mcp__tracker__get_issue", json!({"query": self.id()})),
                _ => (
                    "Bash",
                    json!({"command": COMMANDS[self.random.usize(..COMMANDS.len())], "description": self.id()}),
                ),
            };
            let call = json!({"tool_name": tool, "tool_input": input, "tool_use_id": self.id()});
            let (mut post, fails) = (call.clone(), !is_codex && self.random.u8(..12) == 0);
            post["duration_ms"] = self.random.u32(..5000).into();
            post[if fails { "error" } else { "tool_response" }] =
                format!("Exit code 1\n{}", "a line of ordinary output\n".repeat(50)).into();
            events.extend([
                ("PreToolUse", call.clone()),
                (if fails { "PostToolUseFailure" } else { "PostToolUse" }, post),
            ]);
            let usage = json!({"input_tokens": 40_000, "cached_input_tokens": 39_000, "output_tokens": 300});
            events.push(if is_codex {
                (
                    "PostModelRequest",
                    json!({"request_id": self.id(), "status": "completed", "token_usage": usage}),
                )
            } else {
                ("PostToolBatch", json!({"tool_calls": [call]}))
            });
        }
        events.push((
            "Stop",
            json!({"last_assistant_message": "Done. The total now rounds half to even."}),
        ));
        for (name, mut payload) in events.into_iter().rev() {
            payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
            payload["hook_event_name"] = name.into();
            self.waiting.push((if is_codex { "codex" } else { "claude-code" }, payload));
        }
    }

    /// Leaves `count` payloads in the spool, evenly spread over a period.
    pub fn spool(&mut self, sandbox: &Sandbox, count: i64, period: std::ops::Range<i64>) {
        for number in 0..count {
            if self.waiting.is_empty() {
                self.play_turn();
            }
            let (agent, payload) = self.waiting.pop().unwrap();
            sandbox.spool(
                agent,
                period.start + (period.end - period.start) / count * number,
                &payload,
            );
        }
    }
}
