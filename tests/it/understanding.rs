//! A change in an agent's formats shows as a warning in `status`, `doctor` and `audit`.

use crate::histories::{answered, called, claude_row, returned, said};
use crate::support::*;

/// Captures one turn with a call, and gives the warning that all three commands agree on.
fn warning(rows: &[Value], last_hook: &str) -> Option<String> {
    let sandbox = Sandbox::new("");
    sandbox.run(&["init", "--agent", "claude-code", "--native", "off"]).ok();
    sandbox.free_the_port();
    let transcript = sandbox.write_rows("claude/projects/p/s1.jsonl", rows);
    let call = json!({"tool_name": "Read", "tool_use_id": "c1"});
    for (event, mut more) in [
        ("SessionStart", json!({"source": "startup"})),
        ("UserPromptSubmit", json!({})),
        ("PreToolUse", call.clone()),
        ("PostToolUse", call),
        ("Stop", json!({})),
        (last_hook, json!({})),
    ] {
        more["transcript_path"] = json!(transcript);
        sandbox.hook(&payload(event, more));
    }
    sandbox.finish();

    let [doctor, audit] =
        [&["doctor", "--json"][..], &["audit", "--json", "--expect-command", "true"]].map(
            |command| {
                let judgement = sandbox.run(command).ok().json();
                let mut receipts = judgement["receipts"].as_array().unwrap().iter();
                let receipt =
                    receipts.find(|it| it["name"] == "understood: claude-code 2.1.358")?;
                Some(text(receipt, "evidence").to_owned())
            },
        );
    assert_eq!(doctor, audit);
    let status = sandbox.run(&["status"]).ok().out();
    let shown = doctor.iter().flat_map(|evidence| evidence.split("; "));
    assert!(
        shown.into_iter().all(|part| status.contains(&format!("claude-code 2.1.358: {part}"))),
        "{status}"
    );
    doctor
}

fn turn(stated_input: i64) -> Vec<Value> {
    let usage = json!({"claude-opus-5-5": {"inputTokens": stated_input, "outputTokens": 200}});
    vec![
        said(0, json!("Tidy the menu.")),
        called(1, "Read"),
        returned(2, 1),
        answered(3),
        json!({"type": "cost-state", "sessionId": "s1", "modelUsage": usage}),
    ]
}

#[test]
fn a_session_that_is_understood_raises_nothing() {
    assert_eq!(warning(&turn(2004), "SessionEnd"), None);
}

#[test]
fn unknown_rows_and_hooks_are_counted() {
    let mut rows = turn(2004);
    rows.extend([claude_row(4, "hologram", json!({})), claude_row(5, "hologram", json!({}))]);
    rows[3]["message"]["content"][0]["type"] = "aroma".into();
    assert_eq!(
        warning(&rows, "TeaBreak").unwrap(),
        "unknown shapes: hook TeaBreak (1), reply block aroma (1), row hologram (2)"
    );
}

#[test]
fn tokens_that_differ_from_the_agents_total_are_named() {
    assert_eq!(
        warning(&turn(9000), "SessionEnd").unwrap(),
        "sessions that disagree with the agent's own totals: 1 of 1, with 2204 tokens where it counts 9200"
    );
}

#[test]
fn a_turn_with_calls_but_no_requests_is_named() {
    let found = warning(&[said(0, json!("Tidy the menu."))], "SessionEnd").unwrap();
    assert!(found.starts_with("turns with calls but no model requests"), "{found}");
}

#[test]
fn an_import_is_checked_too_and_counts_nothing_twice() {
    let sandbox = Sandbox::new("");
    let mut rows = turn(9000);
    rows.push(claude_row(4, "hologram", json!({})));
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    for _ in 0..2 {
        let summary = sandbox.import();
        assert_eq!(
            json!([summary["rows_not_understood"], summary["sessions_that_disagree"]]),
            json!([1, 1])
        );
        let version = sandbox.status()["understanding"][0].take();
        assert_eq!(
            json!([version["agent_version"], version["unknown_shapes"], version["tokens_counted"]]),
            json!(["2.1.358", {"row hologram": 1}, 2204])
        );
    }
}

#[test]
fn the_requests_that_an_import_leaves_to_the_daemon_are_not_called_missing() {
    let sandbox = Sandbox::new("");
    let mut rows = turn(2004);
    rows.iter_mut().for_each(|row| row["timestamp"] = jiff::Timestamp::now().to_string().into());
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    sandbox.hook(&payload("UserPromptSubmit", json!({})));
    assert_eq!(sandbox.import()["sessions_that_disagree"], 0);
    assert_eq!(sandbox.status()["understanding"], json!([]));
}
