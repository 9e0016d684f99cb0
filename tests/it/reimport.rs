//! Importing again corrects an earlier import, and fills in a captured session.

use std::path::{Path, PathBuf};

use crate::histories::{answered, called, returned, said};
use crate::support::backend::Backend;
use crate::support::history::*;
use crate::support::*;

/// The histories that version 0.1.1 imported into the fixture. Each got ids of its own, by the
/// replacements in [`copy_cases`].
const MISREAD: [&str; 9] = [
    "outcome-codex-polled-command",
    "project-deleted-worktree",
    "prompts-claude-injected",
    "sessions-claude-first-row",
    "sessions-codex-old-subagent",
    "time-codex-request-zero",
    "tokens-claude-btw-replay",
    "tokens-codex-fork-replay",
    "turn-claude-old-subagent",
];

fn copy_cases(sandbox: &Sandbox) {
    for (number, name) in MISREAD.iter().enumerate() {
        let case = cases_folder().join(name);
        let apart = |text: &str| {
            text.replace("-8000-0", &format!("-8000-{number}"))
                .replace("req_", &format!("req{number}_"))
                .replace("msg_", &format!("msg{number}_"))
        };
        for file in files_under(&case) {
            let relative = file.strip_prefix(&case).unwrap().to_str().unwrap();
            sandbox.write_old(&apart(relative), apart(&std::fs::read_to_string(&file).unwrap()));
        }
    }
}

/// The records without what differs between two installations.
fn comparable(sandbox: &Sandbox) -> Vec<Value> {
    let mut records = sandbox.events();
    for record in &mut records {
        for field in ["id", "fingerprint", "error_fingerprint"] {
            record.as_object_mut().unwrap().shift_remove(field);
        }
    }
    records.sort_by_key(|record| text(record, "event_id").to_owned());
    records
}

#[test]
fn importing_again_makes_what_0_1_1_imported_equal_to_a_fresh_import() {
    let backend = Backend::start();
    let repaired = Sandbox::exporting(&backend.url, "backfill = true\n[store]\nmax_age = '100y'");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/imported-by-0.1.1.db.gz");
    repaired.write("home/state/store.db", gunzip(&std::fs::read(fixture).unwrap()));
    let fresh = Sandbox::new("");
    copy_cases(&repaired);
    copy_cases(&fresh);
    fresh.import();

    let summary = repaired.import();
    assert!(summary["records_removed"].as_i64() > Some(0), "{summary}");
    assert_eq!(comparable(&repaired), comparable(&fresh));
    let by_session = ["report", "--by", "session_id", "--by", "project", "--json"];
    assert_eq!(repaired.run(&by_session).json(), fresh.run(&by_session).json());
    let [listed, listed_afresh] = [&repaired, &fresh].map(|sandbox| {
        let (url, token) = sandbox.serve();
        let sessions = http(&format!("{url}/api/sessions?token={token}"), &[], None).json();
        let mut sessions = sessions["rows"].as_array().unwrap().clone();
        sessions.sort_by_key(|session| session.to_string());
        sessions
    });
    assert_eq!(listed, listed_afresh);

    repaired.flush();
    assert_eq!(repaired.logs_account()["pending"], 0);
    assert!(backend.records().is_empty());
    assert_eq!(repaired.import()["records_corrected"], 0);
}

#[test]
fn what_came_from_a_file_that_is_gone_stays() {
    for (case, gone) in [
        ("turn-claude-old-subagent", "agent-0000abcd.jsonl"),
        ("sessions-claude-first-row", "00000000-0000-7000-8000-000000000001.jsonl"),
    ] {
        let sandbox = Sandbox::new("");
        sandbox.copy_case(case);
        sandbox.import();
        let before = sandbox.events();
        std::fs::remove_file(sandbox.path("claude/projects/-home-pat-teashop").join(gone)).unwrap();
        sandbox.import();
        assert_eq!(sandbox.events(), before, "{case}");
    }
}

#[test]
fn a_session_that_went_on_after_an_import_is_corrected() {
    let sandbox = Sandbox::new("");
    let rows = [said(0, json!("Tidy the menu.")), called(1, "Read"), returned(2, 1), answered(3)];
    for (length, outcome) in [(2, "abandoned"), (4, "ok")] {
        sandbox.write_rows("claude/projects/p/s1.jsonl", &rows[..length]);
        sandbox.import();
        let records = sandbox.events();
        let ended = [closings(&records), of_type(&records, "TurnSummary")].concat();
        assert_eq!(ended.iter().map(|it| text(it, "outcome")).collect::<Vec<_>>(), [outcome; 2]);
    }
}

#[test]
fn a_captured_session_gets_the_tokens_and_the_earlier_turns_that_it_lacks() {
    let sandbox = Sandbox::with_long_memory();
    let mut rows =
        vec![said(0, json!("Before capture.")), called(1, "Grep"), returned(2, 1), answered(3)];
    for row in &mut rows {
        row["promptId"] = "t0".into();
    }
    rows.extend([
        said(100, json!("Tidy the menu.")),
        called(101, "Read"),
        returned(102, 101),
        answered(103),
    ]);
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    let call = json!({"tool_name": "Read", "tool_use_id": "c101"});
    for (second, event, more) in [
        (100, "UserPromptSubmit", json!({})),
        (101, "PreToolUse", call.clone()),
        (102, "PostToolUse", call),
        (103, "Stop", json!({})),
    ] {
        sandbox.spool(
            "claude-code",
            (1_790_000_000 + second) * 1_000_000_000,
            &payload(event, more),
        );
    }
    sandbox.finish();
    assert_eq!(sandbox.status()["understanding"][0]["turns_without_requests"], 1);

    for _ in 0..2 {
        sandbox.import();
        let run = sandbox.run(&["report", "--session", "s1", "--json"]).json();
        assert_eq!(
            json!([run["turns"], run["total"]["calls"], run["total"]["requests"]]),
            json!([2, 2, 4])
        );
        let records = sandbox.events();
        let turns = of_type(&records, "TurnSummary");
        assert_eq!(
            turns.iter().map(|it| &it["turn_output_tokens"]).collect::<Vec<_>>(),
            [200, 200]
        );
        assert_eq!(of_type(&records, "UserPromptSubmit").len(), 2);
        assert_eq!(sandbox.status()["understanding"], json!([]));
    }
}

#[test]
fn a_carried_row_leaves_the_calls_and_turns_of_its_own_session_alone() {
    let first = [said(0, json!("Plan the menu.")), called(1, "Read"), returned(2, 1), answered(3)];
    let mut next = vec![first[2].clone(), first[3].clone()];
    for mut row in [said(10, json!("Carry out the plan.")), answered(11)] {
        row["sessionId"] = "s2".into();
        row["promptId"] = "t2".into();
        next.push(row);
    }
    let sandbox = Sandbox::new("");
    let first_file = sandbox.write_rows("claude/projects/p/s1.jsonl", &first);
    sandbox.write_rows("claude/projects/p/s2.jsonl", &next);
    sandbox.import();
    let before = sandbox.events();
    std::fs::remove_file(first_file).unwrap();
    sandbox.import();
    assert_eq!(sandbox.events(), before);
}

#[test]
fn a_carried_row_loses_its_stored_prompt_only_if_it_is_no_prompt() {
    let sandbox = Sandbox::new("");
    let prompts_after_import = |carried_text: &str| {
        let mut rows = vec![said(5, json!(carried_text))];
        for mut row in [said(10, json!("Carry out the plan.")), answered(11)] {
            row["sessionId"] = "s2".into();
            row["promptId"] = "t2".into();
            rows.push(row);
        }
        sandbox.write_rows("claude/projects/p/s2.jsonl", &rows);
        sandbox.import();
        of_type(&sandbox.events(), "UserPromptSubmit").len()
    };
    assert_eq!(prompts_after_import("Plan the menu."), 2);
    assert_eq!(prompts_after_import("Plan the menu."), 2);
    // The store now has a prompt for this row, as it has after an import by version 0.1.1.
    assert_eq!(prompts_after_import("[Request interrupted by user for tool use]"), 1);
}

#[test]
fn a_subagents_file_alone_changes_nothing_that_its_session_gave() {
    for case in ["tokens-claude-btw-replay", "turn-claude-old-subagent"] {
        let sandbox = Sandbox::new("");
        sandbox.copy_case(case);
        sandbox.import();
        let before = sandbox.events();
        let is_subagents = |file: &&PathBuf| file.to_str().unwrap().contains("/agent-");
        let files = files_under(&sandbox.path("claude"));
        let file = files.iter().find(is_subagents).unwrap();
        sandbox.run(&["import", "--agent", "claude-code", file.to_str().unwrap()]).ok();
        assert_eq!(sandbox.events(), before, "{case}");
    }
}

#[test]
fn a_project_that_the_disk_gave_outlives_its_worktree() {
    let sandbox = Sandbox::new("");
    let pointer = sandbox.write("scratch/3/.git", "gitdir: /gone/teashop/.git/worktrees/3\n");
    let mut rows =
        [said(0, json!("Tidy the menu.")), called(1, "Read"), returned(2, 1), answered(3)];
    for row in &mut rows {
        row["cwd"] = json!(pointer.parent().unwrap());
    }
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows[..2]);
    sandbox.import();
    std::fs::remove_dir_all(sandbox.path("scratch")).unwrap();
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    sandbox.import();
    let records = sandbox.events();
    assert_eq!(records.iter().map(|it| text(it, "project")).collect::<Vec<_>>(), ["teashop"; 5]);
}
