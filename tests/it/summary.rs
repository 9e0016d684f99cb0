//! What `hooktel` says with no command.

use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const DAY: i64 = 86_400;

fn user() -> Sandbox {
    Sandbox::new(&format!("{PRICED}[import]"))
}

fn transcript(id: &str, seconds_ago: i64) -> Transcript {
    let start = jiff::Timestamp::from_second(now() / 1_000_000_000 - seconds_ago).unwrap();
    Transcript::new(id, &start.to_string())
}

fn screen(sandbox: &Sandbox) -> String {
    let shown = Ran(sandbox.command(&[]).env("COLUMNS", "80").output().unwrap()).ok().out();
    assert!(shown.lines().count() <= 24, "{shown}");
    assert!(shown.lines().all(|line| line.chars().count() <= 80), "{shown}");
    shown
}

#[track_caller]
fn assert_says(shown: &str, phrases: &[&str]) {
    let unwrapped = Vec::from_iter(shown.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(unwrapped.contains(phrase), "{phrase:?} is not in:\n{shown}");
    }
}

#[test]
fn with_no_history_it_says_how_to_begin_and_leaves_nothing_behind() {
    let sandbox = user();
    assert_says(&screen(&sandbox), &["No agent's work was found", "hooktel init", "hooktel demo"]);
    assert_eq!(sandbox.daemon_pid(), None);
    assert_eq!(sandbox.run(&["--json"]).ok().json()["recent"], Value::Null);
    assert_eq!(sandbox.run(&["--json", "report"]).code(), 2);
}

#[test]
fn its_spend_is_that_of_the_reports() {
    let sandbox = user();
    for (number, days) in [0, 1, 6, 20, 29, 45].into_iter().enumerate() {
        let mut session = transcript(&format!("s{number}"), days * DAY + 10);
        session.prompt("Go.").answer([1_000_000 << number, 0]).save(&sandbox);
    }
    let summary = sandbox.run(&["--json"]).ok().json();
    let first_day = text(&summary["recent"], "first_day");
    for (period, since) in [
        ("today", "today"),
        ("this_week", "monday"),
        ("this_month", "this-month"),
        ("recent", first_day),
    ] {
        let report = sandbox.run(&["report", "--since", since, "--json"]).json();
        assert_eq!(summary[period]["cost_usd"], report["total"]["cost_usd"], "{period}");
    }
    let daily = summary["recent"]["daily_usd"].as_array().unwrap();
    assert_eq!(daily.len(), 30);
    assert_eq!(summary["recent"]["cost_usd"], daily.iter().filter_map(Value::as_f64).sum::<f64>());
    assert_says(&screen(&sandbox), &["in the last 30 days", "hooktel init"]);
    assert!(!sandbox.path("claude/settings.json").exists());
}

#[test]
fn after_a_long_pause_it_judges_the_last_days_with_work() {
    let sandbox = user();
    let mut session = Transcript::new("s1", "2026-03-02T12:00:00Z");
    session.prompt("Rename it.");
    for file in 0..12 {
        let edit = json!({"file_path": format!("/nowhere/shop/{file}.rs"), "old_string": "a", "new_string": "b"});
        session.call([1_000_000, 0], "Edit", edit, "Edited.");
    }
    session.model = "unheard-of";
    session.answer([5, 0]).save(&sandbox);
    let phrases = [
        "today $0.00",
        "$12.00+ in the 30 days to 2026-03-02",
        "A price is missing for 1 request",
        "Have it send such edits together",
        "hooktel findings --since 2026-02-01",
    ];
    assert_says(&screen(&sandbox), &phrases);
}

#[test]
fn it_names_who_waits_and_what_is_wrong() {
    let sandbox = user();
    sandbox.run(&["init", "--agent", "claude-code"]).ok();
    assert_says(&screen(&sandbox), &["No agent waits for you"]);

    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": "Publish it."})));
    sandbox.hook(&bash("PreToolUse", "c1", "git push"));
    sandbox.hook(&bash("PermissionRequest", "c1", "git push"));
    sandbox.flush();
    sandbox.write("claude/settings.json", "{}");
    let phrases = [
        "Waiting for you",
        "s1 in shop has waited",
        "git push",
        "Trouble",
        "claude-code",
        "hooktel init",
    ];
    assert_says(&screen(&sandbox), &phrases);
}
