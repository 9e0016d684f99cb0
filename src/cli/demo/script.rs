//! Makes up sessions of both agents, as the hook payloads and transcripts that real ones produce.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::record::time::{self, MILLI, MINUTE, Nanos, SECOND};

/// When the team mended its Git instructions. Before that, Git fails a lot.
pub const CHANGED_MINUTES_AGO: i64 = 28;

pub struct Payload {
    pub time: Nanos,
    pub agent: &'static str,
    pub json: String,
}

/// A tool, its subject, its usual milliseconds, and its error when it fails.
type Action = (&'static str, &'static str, i64, &'static str);

const GIT: [Action; 3] = [
    (
        "Bash",
        "git pull --rebase origin main",
        9000,
        "error: cannot pull with rebase: You have unstaged changes.",
    ),
    ("Bash", "git push origin HEAD", 7000, "error: failed to push some refs"),
    (
        "Bash",
        "cd services/api && git fetch --all",
        8000,
        "fatal: could not read from remote repository",
    ),
];
const WORK: [Action; 9] = [
    ("Read", "src/checkout/cart.rs", 12, "File does not exist."),
    ("Read", "src/checkout/tax.rs", 9, "File does not exist."),
    ("Grep", "apply_discount", 60, "Path does not exist."),
    ("Edit", "src/checkout/cart.rs", 20, "File has been modified since it was read."),
    ("Bash", "cargo test -p checkout", 6500, "test cart::rounds_half_even ... FAILED"),
    ("Bash", "uv run pytest -q tests/billing", 4200, "1 failed, 41 passed"),
    ("Bash", "rg -n discount src", 70, "src: No such file or directory"),
    ("mcp__tracker__get_issue", "SHOP-412", 650, "No such issue."),
    ("mcp__docs__search", "rounding rules", 900, "The request timed out."),
];
const PROMPTS: [&str; 6] = [
    "Fix the rounding bug in the cart total",
    "Rebase onto main and push",
    "Add a test for stacked discounts",
    "Why is the billing suite slow?",
    "Review the change before I open a PR",
    "Update the changelog for the release",
];

struct Player<'a> {
    random: &'a mut fastrand::Rng,
    payloads: &'a mut Vec<Payload>,
    agent: &'static str,
    session: String,
    project: &'static str,
    transcript: PathBuf,
    rows: Vec<Value>,
    clock: Nanos,
    turn: String,
    subagent: Option<String>,
    context: i64,
}

impl Player<'_> {
    fn is_codex(&self) -> bool {
        self.agent == "codex"
    }

    fn id(&mut self) -> String {
        format!(
            "{:08x}-{:04x}-{:012x}",
            self.random.u32(..),
            self.random.u16(..),
            self.random.u64(..1 << 48)
        )
    }

    /// Moves the clock on by about `millis`, and gives by how much.
    fn pass(&mut self, millis: i64) -> i64 {
        let spent = self.random.i64(millis / 2..=millis * 3 / 2);
        self.clock += spent * MILLI;
        spent
    }

    fn hook(&mut self, name: &str, mut payload: Value) {
        self.clock += 3 * MILLI;
        payload["hook_event_name"] = name.into();
        payload["session_id"] = self.session.as_str().into();
        payload["cwd"] = format!("/sample/{}", self.project).into();
        payload["model"] = if self.is_codex() { "gpt-5.5" } else { "claude-opus-5-6" }.into();
        payload[if self.is_codex() { "turn_id" } else { "prompt_id" }] = self.turn.as_str().into();
        match &self.subagent {
            Some(id) => {
                (payload["agent_id"], payload["agent_type"]) =
                    (id.as_str().into(), "code-reviewer".into())
            }
            None => payload["transcript_path"] = json!(self.transcript),
        }
        self.payloads.push(Payload {
            time: self.clock,
            agent: self.agent,
            json: payload.to_string(),
        });
    }

    fn row(&mut self, mut row: Value) {
        row["timestamp"] = time::to_rfc3339(self.clock).into();
        self.rows.push(row);
    }

    fn think(&mut self) {
        let (id, new, output) = (self.id(), self.random.i64(300..2500), self.random.i64(80..900));
        if self.is_codex() {
            self.hook("PreModelRequest", json!({"request_id": id}));
            self.pass(2200);
            let usage = json!({"input_tokens": self.context + new, "cached_input_tokens": self.context, "output_tokens": output});
            self.hook(
                "PostModelRequest",
                json!({"request_id": id, "status": "completed", "attempt_number": 1, "token_usage": usage}),
            );
        } else {
            self.row(json!({"type": "user", "promptId": self.turn, "message": {"content": []}}));
            if self.random.u8(..25) == 0 {
                self.row(json!({"type": "system", "subtype": "api_error"}));
                self.pass(5000);
            }
            self.pass(2200);
            let usage = json!({"input_tokens": 6, "cache_creation_input_tokens": new, "cache_read_input_tokens": self.context, "output_tokens": output});
            self.row(json!({"type": "assistant", "requestId": id, "message": {"model": "claude-opus-5-6", "stop_reason": "tool_use", "usage": usage}}));
        }
        self.context += new;
    }

    fn call(&mut self, (tool, subject, millis, error): Action, fails: bool, asks: bool) {
        let (tool, input) = match (tool, self.is_codex()) {
            ("Bash", _) => (tool, json!({"command": subject})),
            ("Read" | "Grep", true) => {
                ("Bash", json!({"command": format!("sed -n 1,80p {subject}")}))
            }
            ("Edit", true) => (
                "apply_patch",
                json!({"command": format!("*** Update File: {subject}\n+{}", self.id())}),
            ),
            ("Read" | "Edit", false) => {
                (tool, json!({"file_path": subject, "offset": self.random.u16(..)}))
            }
            ("Skill", _) => (tool, json!({"skill": subject})),
            _ => (tool, json!({"query": subject})),
        };
        let id = self.id();
        let mut call = json!({"tool_name": tool, "tool_input": input, "tool_use_id": id});
        self.hook("PreToolUse", call.clone());
        if asks {
            self.hook("PermissionRequest", json!({"tool_name": tool, "tool_input": input}));
            self.pass(14_000);
        }
        let spent = self.pass(millis);
        if self.is_codex() {
            let kind = if tool == "Bash" { "CommandExecution" } else { "FileChange" };
            let mut item = json!({"type": kind, "id": id, "status": if fails { "failed" } else { "completed" }, "aggregated_output": error, "stderr": error});
            item["exit_code"] = json!((tool == "Bash").then_some(i64::from(fails)));
            item["duration"] = json!({"secs": spent / 1000, "nanos": spent % 1000 * MILLI});
            self.row(
                json!({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}),
            );
            if tool == "Bash" || !fails {
                self.hook("PostToolUse", call);
            }
        } else {
            call["duration_ms"] = spent.into();
            call["error"] = json!(fails.then(|| if tool == "Bash" {
                format!("Exit code 1\n{error}")
            } else {
                error.to_owned()
            }));
            self.hook(if fails { "PostToolUseFailure" } else { "PostToolUse" }, call);
        }
    }

    fn delegate(&mut self) {
        let mut call = json!({"tool_name": "Agent", "tool_input": {"subagent_type": "code-reviewer", "description": "Review the diff"}, "tool_use_id": self.id()});
        self.hook("PreToolUse", call.clone());
        self.subagent = Some(self.id());
        call["tool_response"] = json!({"agentId": self.subagent});
        self.hook("SubagentStart", json!({}));
        for action in [WORK[0], WORK[4], WORK[2]] {
            self.pass(2500);
            self.call(action, false, false);
        }
        self.hook("SubagentStop", json!({}));
        self.subagent = None;
        self.hook("PostToolUse", call);
    }

    fn begin_turn(&mut self, prompt: &str) {
        self.turn = self.id();
        self.hook("UserPromptSubmit", json!({"prompt": prompt}));
    }

    fn play_turn(&mut self, prompt: &str, mended: bool) {
        self.begin_turn(prompt);
        for _ in 0..self.random.usize(4..9) {
            self.think();
            let uses_git = self.random.u8(..10) < if mended { 1 } else { 4 };
            let action = if uses_git {
                GIT[self.random.usize(..GIT.len())]
            } else {
                WORK[self.random.usize(..WORK.len())]
            };
            let (fails, asks) = (
                self.random.u8(..100) < if uses_git && !mended { 55 } else { 4 },
                self.random.u8(..20) == 0,
            );
            self.call(action, fails, asks);
        }
        if !self.is_codex() && prompt.starts_with("Review") {
            self.delegate();
        } else if !self.is_codex() && prompt.starts_with("Update") {
            self.call(("Skill", "release-notes", 8, ""), false, false);
        }
        self.think();
        self.hook("Stop", json!({"last_assistant_message": "Done."}));
        self.pass(20_000);
    }
}

/// Writes the transcripts into `folder`, and gives the payloads. Those of the last session's open
/// turn are dated `now`.
pub fn write(folder: &Path, now: Nanos) -> Result<Vec<Payload>> {
    let (mut random, mut payloads) = (fastrand::Rng::with_seed(4), Vec::new());
    let sessions = [
        ("claude-code", "shop", 57),
        ("codex", "billing", 52),
        ("claude-code", "billing", 44),
        ("codex", "shop", 26),
        ("claude-code", "shop", 20),
        ("claude-code", "shop", 11),
    ];
    for (number, (agent, project, minutes_ago)) in sessions.into_iter().enumerate() {
        let transcript = folder.join(format!("session-{number}.jsonl"));
        let (session, turn, rows, clock) =
            (String::new(), String::new(), Vec::new(), now - minutes_ago * MINUTE);
        let mut player = Player {
            random: &mut random,
            payloads: &mut payloads,
            agent,
            session,
            project,
            transcript,
            rows,
            clock,
            turn,
            subagent: None,
            context: 14_000,
        };
        player.session = player.id();
        player.hook("SessionStart", json!({"source": "startup"}));
        for prompt in PROMPTS.iter().cycle().skip(number).take(8) {
            if player.clock < now - 150 * SECOND {
                player.play_turn(prompt, minutes_ago < CHANGED_MINUTES_AGO);
            }
        }
        if number + 1 < sessions.len() {
            player.hook("SessionEnd", json!({"reason": "other"}));
        } else {
            player.clock = now;
            player.begin_turn("Ship it");
            let deploy = json!({"tool_name": "Bash", "tool_input": {"command": "kubectl rollout restart deploy/shop"}, "tool_use_id": player.id()});
            player.hook("PreToolUse", deploy.clone());
            player.hook("PermissionRequest", deploy);
        }
        std::fs::write(
            &player.transcript,
            player.rows.iter().map(|row| format!("{row}\n")).collect::<String>(),
        )?;
    }
    Ok(payloads)
}
