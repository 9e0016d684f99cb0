//! Each folder in `tests/data/histories` is one way in which real transcripts are misread, with the
//! right figures in its `expected.json`. Each is imported, and captured live.

use std::collections::BTreeSet;

use crate::support::corpus::Scenario;
use crate::support::history::*;
use crate::support::*;

/// The figures that a case can expect, from the stored records.
pub fn figures(records: &[Value]) -> Value {
    let values = |rows: &[&Value], field: &str| -> Vec<Value> {
        rows.iter().map(|row| row[field].clone()).filter(|value| !value.is_null()).collect()
    };
    let words = |rows: &[&Value], field: &str| -> Vec<String> {
        values(rows, field).iter().map(|value| value.as_str().unwrap().to_owned()).collect()
    };
    let distinct = |rows: &[&Value], field: &str| BTreeSet::from_iter(words(rows, field));
    let sum = |rows: &[&Value], field: &str| -> i64 {
        values(rows, field).iter().filter_map(Value::as_i64).sum()
    };
    let (requests, turns, calls) =
        (of_type(records, "ModelRequest"), of_type(records, "TurnSummary"), closings(records));
    let by_call = |field: &str| -> Value {
        let having = calls.iter().filter(|call| !call[field].is_null());
        having.map(|call| (text(call, "tool_use_id"), call[field].clone())).collect()
    };
    let mut unpriced = requests.clone();
    unpriced.retain(|request| request["cost_usd"].is_null() && request["outcome"] == "ok");
    let cost: f64 = values(&requests, "cost_usd").iter().filter_map(Value::as_f64).sum();
    let sessions = words(&requests, "session_id");
    let by_session = sessions.iter().map(|id| {
        (&id[id.len().saturating_sub(4)..], sessions.iter().filter(|it| *it == id).count())
    });
    let mut tool_names = words(&calls, "tool_name");
    tool_names.sort();
    let senders = words(&of_type(records, "UserPromptSubmit"), "trigger");
    let outcomes = words(&calls, "outcome");
    let outcome_counts =
        outcomes.iter().map(|it| (it, outcomes.iter().filter(|other| *other == it).count()));
    json!({
        "outcome_counts": outcome_counts.collect::<Value>(),
        "without_project": calls.iter().chain(&requests).filter(|it| it["project"].is_null()).count(),
        "tool_types": values(&calls, "tool_type"),
        "prompts": values(&of_type(records, "UserPromptSubmit"), "summary"),
        "subagent_calls": values(&calls, "agent_id").len(),
        "input_tokens": sum(&requests, "input_tokens"),
        "output_tokens": sum(&requests, "output_tokens"),
        "sessions": distinct(&Vec::from_iter(records), "session_id").len(),
        "projects": distinct(&[&calls[..], &requests].concat(), "project"),
        "requests": requests.len(),
        "requests_by_session": by_session.collect::<Value>(),
        "request_ms": values(&requests, "duration_ms"),
        "request_error_types": values(&requests, "error_type"),
        "cost_usd": (cost * 1e4).round() / 1e4,
        "requests_without_cost": unpriced.len(),
        "unpriced_models": distinct(&unpriced, "model"),
        "calls": calls.len(),
        "outcomes": by_call("outcome"),
        "error_types": by_call("error_type"),
        "tool_names": tool_names,
        "bash_clis": values(&calls, "bash_cli"),
        "mcp_servers": distinct(&calls, "mcp_server"),
        "user_prompts": senders.iter().filter(|sender| *sender == "user").count(),
        "turns": turns.len(),
        "turn_outcomes": values(&turns, "outcome"),
        "turn_output_tokens": sum(&turns, "turn_output_tokens"),
        "turn_model_ms": sum(&turns, "turn_model_ms"),
        "subagent_requests": values(&requests, "agent_id").len(),
        "subagent_types": distinct(&requests, "in_subagent_type"),
    })
}

fn differences(case: &str, how: &str, found: &Value) -> Vec<String> {
    let expected = rows_of(&cases_folder().join(case).join("expected.json")).remove(0);
    let wrong = expected.as_object().unwrap().iter().filter(|(name, right)| found[name] != **right);
    wrong
        .map(|(name, right)| format!("{case}, {how}: {name} is {}, not {right}", found[name]))
        .collect()
}

fn cases(with_steps: bool) -> Vec<String> {
    let folders = std::fs::read_dir(cases_folder()).unwrap().map(|entry| entry.unwrap().path());
    let chosen = folders.filter(|folder| folder.join("steps.jsonl").exists() == with_steps);
    let names: Vec<String> =
        chosen.map(|it| it.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    assert!(!names.is_empty());
    names
}

#[test]
fn each_history_gives_its_figures_on_import_and_live() {
    let mut wrong = Vec::new();
    for case in cases(false) {
        let imported = Sandbox::with_long_memory();
        imported.copy_case(&case);
        let summary = imported.import();
        let records = imported.events();
        let mut found = figures(&records);
        found["files_read"] = summary["files"].clone();
        found["rows_not_understood"] = summary["rows_not_understood"].clone();
        wrong.extend(differences(&case, "imported", &found));
        let damaged_files = usize::from(case == "lost-copilot-spliced-row");
        assert_eq!(summary["troubles"].as_array().unwrap().len(), damaged_files, "{case}");
        assert_eq!(summary["rows_not_understood"], 0, "{case}");
        let again = imported.import();
        let changes =
            ["records_added", "records_corrected", "records_removed"].map(|it| &again[it]);
        assert_eq!(changes, [0, 0, 0], "{case}");

        // Codex compresses only rollouts that are no longer written to, and the hooks that are
        // made up here are those of the two agents that have folders of their own in a case.
        if case != "lost-codex-zst" && !cases_folder().join(&case).join("home").exists() {
            let live = Sandbox::with_long_memory();
            live.copy_case(&case);
            live.spool_hooks_of(&records);
            live.finish();
            let mut found = figures(&live.events());
            let checks = live.run(&["status", "--json"]).json()["understanding"].take();
            let shapes = checks
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["unknown_shapes"].as_object().unwrap().len());
            found["rows_not_understood"] = shapes.sum::<usize>().into();
            wrong.extend(differences(&case, "live", &found));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_history_with_steps_gives_its_figures_live_and_on_import() {
    let check = |case: String| {
        let (live, imported) = (Sandbox::new(""), Sandbox::new(""));
        live.play_steps(&case);
        imported.copy_case(&case);
        imported.import();
        let mut wrong = differences(&case, "live", &figures(&live.events()));
        wrong.extend(differences(&case, "imported", &figures(&imported.events())));
        wrong
    };
    let players: Vec<_> =
        cases(true).into_iter().map(|case| std::thread::spawn(move || check(case))).collect();
    let wrong: Vec<String> =
        players.into_iter().flat_map(|player| player.join().unwrap()).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_command_that_outlives_its_turn_does_not_reopen_it() {
    let sandbox = Sandbox::new("");
    for file in files_under(&Scenario::named("codex/long-command").transcripts()) {
        sandbox.write_old("codex/sessions/rollout.jsonl", std::fs::read(file).unwrap());
    }
    sandbox.import();
    assert_eq!(figures(&sandbox.events())["turn_outcomes"], json!(["ok"]));
}

/// A row of Claude Code's, some seconds into a session.
pub fn claude_row(second: i64, kind: &str, more: Value) -> Value {
    let time = jiff::Timestamp::from_second(1_790_000_000 + second).unwrap();
    let mut row = json!({
        "type": kind, "uuid": format!("u{second}"), "timestamp": time.to_string(), "sessionId": "s1",
        "version": "2.1.358", "promptId": "t1", "cwd": "/gone/teashop",
    });
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

pub fn said(second: i64, content: Value) -> Value {
    claude_row(second, "user", json!({"message": {"content": content}}))
}

pub fn replied(second: i64, block: Value) -> Value {
    let stop_reason = if block["type"] == "text" { "end_turn" } else { "tool_use" };
    let message = json!({
        "id": format!("m{second}"), "model": "claude-opus-5-5", "content": [block], "stop_reason": stop_reason,
        "usage": {"input_tokens": 1000 + second, "output_tokens": 100},
    });
    claude_row(second, "assistant", json!({"requestId": format!("r{second}"), "message": message}))
}

pub fn answered(second: i64) -> Value {
    replied(second, json!({"type": "text", "text": "Done."}))
}

pub fn called(second: i64, tool: &str) -> Value {
    replied(
        second,
        json!({"type": "tool_use", "id": format!("c{second}"), "name": tool, "input": {}}),
    )
}

pub fn returned(second: i64, called_at: i64) -> Value {
    said(
        second,
        json!([{"type": "tool_result", "tool_use_id": format!("c{called_at}"), "content": "fine"}]),
    )
}

#[test]
fn time_that_could_be_a_wait_is_no_tools_time() {
    let with = |mut row: Value, key: &str, value: Value| {
        row[key] = value;
        row
    };
    let night = 35 * 3600;
    let sandbox = Sandbox::new("");
    let rows = [
        said(0, json!("Tidy the menu.")),
        called(1, "Read"),
        returned(2, 1),
        called(3, "Edit"),
        returned(93, 3),
        called(100, "WebFetch"),
        with(returned(160, 100), "toolUseResult", json!({"durationMs": 700})),
        called(200, "Bash"),
        with(returned(230, 200), "permissionDecision", json!({"source": "config"})),
        called(300, "Write"),
        with(returned(night, 300), "permissionDecision", json!({"source": "config"})),
        answered(night + 1),
    ];
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    sandbox.import();

    let records = sandbox.events();
    let times: Vec<Value> = closings(&records)
        .iter()
        .map(|it| json!([it["tool_name"], it["outcome"], it["duration_ms"]]))
        .collect();
    assert_eq!(
        json!(times),
        json!([
            ["Read", "ok", 1000],
            ["Edit", "ok", null],
            ["WebFetch", "ok", 700],
            ["Bash", "ok", 30_000],
            ["Write", "ok", null]
        ])
    );
    let total = sandbox.run(&["report", "--json"]).json()["total"].take();
    assert_eq!(json!([total["total_ms"], total["untimed_calls"]]), json!([31_700, 2]));
    let table = sandbox.run(&["report", "--by", "tool_name"]).out();
    let edit = table.lines().find(|line| line.starts_with("Edit")).unwrap();
    assert_eq!(Vec::from_iter(edit.split_whitespace().take(7)).join(" "), "Edit 1 0 0% - - -");
    assert!(table.contains("31.7s+") && table.contains("lacks 2 calls"), "{table}");
}

#[test]
fn a_turn_that_a_slow_stop_hook_continues_has_one_summary() {
    let rows = [
        said(0, json!("Tidy the menu.")),
        answered(2),
        claude_row(
            40,
            "user",
            json!({"isMeta": true, "message": {"content": "Stop hook feedback:\nRun the tests."}}),
        ),
        claude_row(
            41,
            "system",
            json!({"subtype": "stop_hook_summary", "hookErrors": ["Run the tests."]}),
        ),
        called(45, "Read"),
        returned(46, 45),
        answered(50),
        claude_row(52, "system", json!({"subtype": "stop_hook_summary", "hookErrors": []})),
    ];
    let (live, imported) = (Sandbox::with_long_memory(), Sandbox::new(""));
    imported.write_rows("claude/projects/p/s1.jsonl", &rows);
    imported.import();

    let transcript = live.write_rows("claude/projects/p/s1.jsonl", &rows);
    let call = json!({"tool_name": "Read", "tool_use_id": "c45"});
    for (second, event, mut more) in [
        (0, "SessionStart", json!({"source": "startup"})),
        (0, "UserPromptSubmit", json!({})),
        (3, "Stop", json!({})),
        (45, "PreToolUse", call.clone()),
        (46, "PostToolUse", call),
        (51, "Stop", json!({"stop_hook_active": true})),
    ] {
        more["transcript_path"] = json!(transcript);
        live.spool("claude-code", (1_790_000_000 + second) * 1_000_000_000, &payload(event, more));
    }
    eventually("the turn is summarised", || !of_type(&live.events(), "TurnSummary").is_empty());
    for sandbox in [live, imported] {
        let found = figures(&sandbox.events());
        assert_eq!(json!([found["turns"], found["turn_output_tokens"]]), json!([1, 300]));
    }
}

#[test]
fn a_fork_that_renames_its_copy_counts_it_once_in_whichever_order_they_are_imported() {
    let original =
        [said(0, json!("Tidy the menu.")), called(1, "Read"), returned(2, 1), answered(3)];
    let mut fork = original.to_vec();
    fork.extend([said(10, json!("Again.")), answered(11)]);
    for (number, row) in fork.iter_mut().enumerate() {
        row["sessionId"] = "s2".into();
        row["promptId"] = if number < original.len() { "t1" } else { "t2" }.into();
    }
    let files =
        [("claude/projects/p/s1.jsonl", &original[..]), ("claude/projects/p/s2.jsonl", &fork[..])];
    for (order, keeps_first) in [([0, 1], true), ([1, 0], true), ([0, 1], false)] {
        let sandbox = Sandbox::new("");
        for (name, rows) in order.map(|place| files[place]) {
            let path = sandbox.write_rows(name, rows);
            sandbox.import();
            if !keeps_first {
                std::fs::remove_file(path).unwrap();
            }
        }
        let records = sandbox.events();
        let counts = ["ModelRequest", "PostToolUse", "UserPromptSubmit", "TurnSummary"]
            .map(|event_type| of_type(&records, event_type).len());
        assert_eq!(counts, [3, 1, 2, 2], "{order:?}, {keeps_first}");
    }
}

#[test]
fn a_codex_fork_is_told_from_its_copy_by_its_turn_ids_when_no_pause_parts_them() {
    let case = cases_folder().join("tokens-codex-fork-replay/codex");
    let fork = files_under(&case).pop().unwrap();
    let text = std::fs::read_to_string(fork)
        .unwrap()
        .replace("00000000-0000-7000-8000-000000000101", "019f0000-0001-7000-8000-000000000101")
        .replace("00000000-0000-7000-8000-000000000002", "019f0000-0002-7000-8000-000000000002")
        .replace("00000000-0000-7000-8000-000000000102", "019f0000-0003-7000-8000-000000000102")
        .replace("10:10:01.010", "10:10:00.011");
    let sandbox = Sandbox::new("");
    sandbox.write_old("codex/sessions/rollout-fork.jsonl", &text);
    sandbox.write_old("codex/archived_sessions/rollout-fork.jsonl", &text);
    sandbox.import();
    let found = figures(&sandbox.events());
    assert_eq!(json!([found["requests"], found["calls"], found["user_prompts"]]), json!([1, 0, 1]));
}

#[test]
fn an_old_file_that_ends_in_half_a_row_is_named() {
    let sandbox = Sandbox::new("");
    let path = sandbox
        .write_old("claude/projects/p/s1.jsonl", format!("{}\n{{\"type\":\"assis", answered(1)));
    let summary = sandbox.import();
    assert_eq!(
        json!([summary["records_added"], summary["files_with_trouble"]]),
        json!([1, [path]])
    );
}

fn imported_figures(file: &str, rows: &[Value]) -> Value {
    let sandbox = Sandbox::new("");
    sandbox.write_rows(file, rows);
    sandbox.import();
    figures(&sandbox.events())
}

#[test]
fn a_prompt_can_follow_notes_in_the_same_text() {
    let notes =
        "<system-reminder>Be brief.</system-reminder>\n<ide_opened_file>a.rs</ide_opened_file>";
    for (text, prompts) in [(format!("{notes} Tidy the menu."), 1), (notes.to_owned(), 0)] {
        let rows = [said(0, json!(text)), answered(1)];
        assert_eq!(imported_figures("claude/projects/p/s1.jsonl", &rows)["user_prompts"], prompts);
    }
}

#[test]
fn replies_to_which_a_gateway_gives_one_id_are_requests_of_their_own() {
    let mut rows =
        [said(0, json!("Tidy the menu.")), called(1, "Read"), returned(2, 1), answered(3)];
    for row in rows.iter_mut().filter(|row| row["type"] == "assistant") {
        row["requestId"] = Value::Null;
        row["message"]["id"] = "chatcmpl-1".into();
    }
    assert_eq!(imported_figures("claude/projects/p/s1.jsonl", &rows)["requests"], 2);
}

#[test]
fn a_fork_that_says_so_leaves_the_history_to_a_longer_original() {
    let original = [
        said(0, json!("Tidy the menu.")),
        answered(1),
        said(20, json!("More. ".repeat(200))),
        answered(21),
    ];
    let mut fork =
        vec![original[0].clone(), original[1].clone(), said(10, json!("Again.")), answered(11)];
    for row in &mut fork {
        row["sessionId"] = "s2".into();
        row["forkedFrom"] = json!({"sessionId": "s1"});
    }
    let sandbox = Sandbox::new("");
    sandbox.write_rows("claude/projects/p/s1.jsonl", &original);
    sandbox.write_rows("claude/projects/p/s2.jsonl", &fork);
    sandbox.import();
    assert_eq!(figures(&sandbox.events())["requests_by_session"], json!({"s1": 2, "s2": 1}));
}

#[test]
fn a_codex_call_has_the_outcome_that_its_answer_states() {
    let command = |line: &str| ("exec_command", json!({"cmd": line}));
    let exit_one = "Process exited with code 1\nOutput:\n";
    let cases = [
        (command("git grep oolong"), exit_one, "ok"),
        (command("cd src && rg oolong"), exit_one, "ok"),
        (command("npm test | grep FAIL"), exit_one, "ok"),
        (command("npm test && grep done log"), exit_one, "error"),
        (command("false && grep done log"), exit_one, "error"),
        (command("git log --grep oolong"), exit_one, "error"),
        (("mcp__lint__run", json!({})), "Found 3 errors", "unknown"),
        (("mcp__lint__run", json!({})), "tool call error: no such tool", "error"),
        (("close_agent", json!({})), r#"{"error": "no such agent"}"#, "error"),
    ];
    let row = |kind: &str, payload: Value| json!({"timestamp": "2026-09-01T10:00:00Z", "type": kind, "payload": payload});
    for ((name, arguments), output, outcome) in cases {
        let call = json!({"type": "function_call", "call_id": "c1", "name": name, "arguments": arguments.to_string()});
        let rows = [
            row("session_meta", json!({"id": "s1"})),
            row("response_item", call),
            row(
                "response_item",
                json!({"type": "function_call_output", "call_id": "c1", "output": output}),
            ),
        ];
        let found = imported_figures("codex/sessions/rollout-s1.jsonl", &rows);
        assert_eq!(found["outcomes"]["c1"], outcome, "{arguments} {output}");
    }
}
