//! Providers that use one `tool_use_id` for several calls.

use std::collections::BTreeSet;

use crate::support::backend::Backend;
use crate::support::*;

fn programs_and_outcomes(records: &[Value], id: &str) -> Vec<String> {
    let calls = closings(records).into_iter().filter(|call| call["tool_use_id"] == id);
    calls.map(|call| format!("{} {}", text(call, "bash_cli"), text(call, "outcome"))).collect()
}

#[test]
fn each_call_is_closed_once_even_if_every_hook_runs_twice() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    let twice = |event: &str, id: &str, command: &str| {
        (0..2).for_each(|_| sandbox.spool("claude-code", now(), &bash(event, id, command)));
    };
    let call = |post: &str, id: &str, command: &str| {
        twice("PreToolUse", id, command);
        twice(post, id, command);
    };
    call("PostToolUseFailure", "call_0", "make");
    call("PostToolUse", "call_0", "make");
    // Two at once, which end in the other order.
    twice("PreToolUse", "call_0", "git log");
    twice("PreToolUse", "call_0", "ls");
    sandbox.spool("claude-code", now(), &bash("PostToolUse", "call_0", "ls"));
    sandbox.spool("claude-code", now(), &bash("PostToolUseFailure", "call_0", "git log"));
    // More calls than a session remembers.
    (0..300).for_each(|number| call("PostToolUse", &format!("other_{number}"), "true"));
    call("PostToolUse", "call_0", "cargo test");
    sandbox.finish();

    let records = sandbox.events();
    let expected = ["make error", "make ok", "ls ok", "git error", "cargo ok"];
    assert_eq!(programs_and_outcomes(&records, "call_0"), expected);
    assert_eq!(of_type(&records, "TurnSummary")[0]["turn_calls"], 305);
    assert_eq!(sandbox.status()["payloads"]["dropped"], json!({"duplicate": 303}));
    let spans: BTreeSet<_> =
        backend.received().spans.iter().map(|(_, span)| span.span_id.clone()).collect();
    assert_eq!(spans.len(), 305 + 1);
}

#[test]
fn a_sender_of_posts_alone_gets_each_calls_own_record() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    for program in ["make", "git"] {
        let body = bash("PostToolUse", "call_0", program).to_string().into();
        assert_eq!(
            http(&format!("{url}/events?token={token}"), &[], Some(body)).json()["bash_cli"],
            program
        );
    }
    assert_eq!(programs_and_outcomes(&sandbox.events(), "call_0"), ["make ok", "git ok"]);
}

#[test]
fn import_counts_each_use_once_and_a_copy_of_its_rows_not_at_all() {
    let sandbox = Sandbox::new("");
    let row = |second: usize, kind: &str, block: Value| {
        let message = json!({"id": format!("m{second}"), "content": [block]});
        let timestamp = format!("2026-01-01T00:00:{second:02}Z");
        json!({"type": kind, "sessionId": "s", "timestamp": timestamp, "message": message})
            .to_string()
            + "\n"
    };
    let mut rows = String::new();
    for (number, failed) in [true, false, false].into_iter().enumerate() {
        let call = json!({"type": "tool_use", "id": "call_0", "name": "Bash", "input": {"command": "make"}});
        let result = json!({"type": "tool_result", "tool_use_id": "call_0", "is_error": failed, "content": "Exit code 1"});
        rows += &row(10 * number, "assistant", call);
        rows += &row(10 * number + 1, "user", result);
    }
    sandbox.write("claude/projects/shop/s.jsonl", rows.repeat(2));
    for _ in 0..2 {
        sandbox.run(&["import", "--since", "2025-01-01"]).ok();
        assert_eq!(
            programs_and_outcomes(&sandbox.events(), "call_0"),
            ["make error", "make ok", "make ok"]
        );
    }
}
