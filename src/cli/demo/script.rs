//! Makes up an hour of a team's work, with sessions of every agent.

use std::path::Path;

use anyhow::Result;

use super::senders::{
    Call, ClaudeCode, Codex, CopilotCli, Cursor, GeminiCli, OpenCode, Request, Sender, Work,
};
use super::session::{Payload, Session, new_id};
use crate::model::record::time::{MINUTE, Nanos, SECOND};

/// When the team mended its Git instructions. Before that, Git fails a lot.
pub const CHANGED_MINUTES_AGO: i64 = 28;

#[derive(Clone, Copy)]
struct Action {
    work: Work,
    subject: &'static str,
    usual_ms: i64,
    /// What it says when it fails.
    error: &'static str,
}

const fn action(work: Work, subject: &'static str, usual_ms: i64, error: &'static str) -> Action {
    Action { work, subject, usual_ms, error }
}

const GIT: [Action; 3] = [
    action(
        Work::Command,
        "git pull --rebase origin main",
        9000,
        "error: cannot pull with rebase: You have unstaged changes.",
    ),
    action(Work::Command, "git push origin HEAD", 7000, "error: failed to push some refs"),
    action(
        Work::Command,
        "cd services/api && git fetch --all",
        8000,
        "fatal: could not read from remote repository",
    ),
];
const READ: Action = action(Work::Read, "src/checkout/cart.rs", 12, "File does not exist.");
const SEARCH: Action = action(Work::Search, "apply_discount", 60, "Path does not exist.");
const TEST: Action =
    action(Work::Command, "cargo test -p checkout", 6500, "test cart::rounds_half_even ... FAILED");
const OTHER_WORK: [Action; 9] = [
    READ,
    action(Work::Read, "src/checkout/tax.rs", 9, "File does not exist."),
    SEARCH,
    action(Work::Edit, "src/checkout/cart.rs", 20, "File has been modified since it was read."),
    TEST,
    action(Work::Command, "uv run pytest -q tests/billing", 4200, "1 failed, 41 passed"),
    action(Work::Command, "rg -n discount src", 70, "src: No such file or directory"),
    action(Work::Mcp { server: "tracker", tool: "get_issue" }, "SHOP-412", 650, "No such issue."),
    action(
        Work::Mcp { server: "docs", tool: "search" },
        "rounding rules",
        900,
        "The request timed out.",
    ),
];
const SKILL: Action = action(Work::Skill, "release-notes", 8, "");
const DEPLOY: Action = action(Work::Command, "kubectl rollout restart deploy/shop", 0, "");
const PROMPTS: [&str; 6] = [
    "Fix the rounding bug in the cart total",
    "Rebase onto main and push",
    "Add a test for stacked discounts",
    "Why is the billing suite slow?",
    "Review the change before I open a PR",
    "Update the changelog for the release",
];

struct Player<'a> {
    session: Session<'a>,
    sender: Box<dyn Sender>,
    context_tokens: i64,
}

impl Player<'_> {
    fn has_chance(&mut self, percent: u8) -> bool {
        self.session.random.u8(..100) < percent
    }

    fn think(&mut self) {
        let random = &mut *self.session.random;
        let request = Request {
            id: new_id(random),
            cached: self.context_tokens,
            fresh: random.i64(300..2500),
            output: random.i64(80..900),
        };
        self.sender.request(&mut self.session, &request);
        self.context_tokens += request.fresh;
    }

    fn start_call(&mut self, action: Action, fails: bool) -> Call {
        let id = new_id(self.session.random);
        let error = fails.then_some(action.error);
        let call = Call { id, work: action.work, subject: action.subject, error };
        self.sender.start_call(&mut self.session, &call);
        call
    }

    fn call(&mut self, action: Action, failure_percent: u8) {
        let fails = self.has_chance(failure_percent);
        let call = self.start_call(action, fails);
        if self.has_chance(5) && self.sender.ask_permission(&mut self.session, &call) {
            self.session.pass(14_000);
        }
        let millis = self.session.pass(action.usual_ms);
        self.sender.end_call(&mut self.session, &call, millis);
    }

    fn begin_turn(&mut self, prompt: &str) {
        self.session.turn_id = new_id(self.session.random);
        self.sender.prompt(&mut self.session, prompt);
    }

    fn play_turn(&mut self, prompt: &str, is_mended: bool) {
        self.begin_turn(prompt);
        for _ in 0..self.session.random.usize(4..9) {
            self.think();
            let uses_git = self.has_chance(if is_mended { 10 } else { 40 });
            let actions: &[Action] = if uses_git { &GIT } else { &OTHER_WORK };
            let action = actions[self.session.random.usize(..actions.len())];
            self.call(action, if uses_git && !is_mended { 55 } else { 4 });
        }
        if prompt.starts_with("Review") && self.sender.start_subagent(&mut self.session) {
            for action in [READ, TEST, SEARCH] {
                self.session.pass(2500);
                self.call(action, 0);
            }
            self.sender.end_subagent(&mut self.session);
        } else if prompt.starts_with("Update") {
            self.think();
            self.call(SKILL, 0);
        }
        self.think();
        self.sender.end_turn(&mut self.session);
        self.session.pass(20_000);
    }

    fn wait_for_permission(&mut self) {
        self.begin_turn("Ship it");
        let deploy = self.start_call(DEPLOY, false);
        self.sender.ask_permission(&mut self.session, &deploy);
    }
}

/// Each session's agent, its project, and how many minutes ago it began.
fn sessions() -> Vec<(Box<dyn Sender>, &'static str, i64)> {
    vec![
        (Box::new(ClaudeCode::default()), "shop", 57),
        (Box::new(Codex), "billing", 52),
        (Box::new(GeminiCli::default()), "shop", 48),
        (Box::new(ClaudeCode::default()), "billing", 44),
        (Box::new(CopilotCli), "billing", 40),
        (Box::new(Codex), "shop", 26),
        (Box::new(OpenCode), "billing", 23),
        (Box::new(ClaudeCode::default()), "shop", 20),
        (Box::new(Cursor::default()), "shop", 15),
        (Box::new(ClaudeCode::default()), "shop", 11),
    ]
}

/// Writes the transcripts into `folder`, and gives the payloads. Those of the last session's open
/// turn are dated `now`.
pub fn write(folder: &Path, now: Nanos) -> Result<Vec<Payload>> {
    let mut random = fastrand::Rng::with_seed(4);
    let mut payloads = Vec::new();
    let sessions = sessions();
    let last = sessions.len() - 1;
    for (number, (sender, project, minutes_ago)) in sessions.into_iter().enumerate() {
        let session = Session {
            id: new_id(&mut random),
            random: &mut random,
            agent: sender.flag(),
            turn_id: String::new(),
            folder: format!("/sample/{project}"),
            transcript: folder.join(format!("session-{number}-{}", sender.transcript_name())),
            clock: now - minutes_ago * MINUTE,
            payloads: Vec::new(),
            rows: Vec::new(),
        };
        let mut player = Player { session, sender, context_tokens: 14_000 };
        player.sender.start_session(&mut player.session);
        for prompt in PROMPTS.iter().cycle().skip(number).take(8) {
            if player.session.clock < now - 150 * SECOND {
                player.play_turn(prompt, minutes_ago < CHANGED_MINUTES_AGO);
            }
        }
        if number == last {
            player.session.clock = now;
            player.wait_for_permission();
        } else {
            player.sender.end_session(&mut player.session);
        }
        let lines: String = player.session.rows.iter().map(|row| format!("{row}\n")).collect();
        std::fs::write(&player.session.transcript, lines)?;
        payloads.append(&mut player.session.payloads);
    }
    payloads.sort_by_key(|payload| payload.time);
    Ok(payloads)
}
