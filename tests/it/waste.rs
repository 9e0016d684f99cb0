//! Each kind of waste is found at the stake that its method gives, and no money is counted twice.

use crate::support::transcript::Transcript;
use crate::support::*;

/// A million tokens cost $1 to read from the cache, $10 to write there, and $16 to keep for an hour.
const CONFIG: &str = "[store]\nmax_age = '100y'\n[prices]\n\
    test-model = { input = 5.0, output = 5.0, cache_read = 1.0, cache_write = 10.0, cache_write_1h = 16.0 }\n\
    other-model = { input = 5.0, output = 5.0, cache_read = 1.0, cache_write = 10.0, cache_write_1h = 16.0 }\n";
const K: i64 = 1000;

/// Imports so many sessions, each of which goes as `play` says.
fn imported(sessions: usize, play: impl Fn(&mut Transcript)) -> Sandbox {
    let sandbox = Sandbox::new(CONFIG);
    for number in 1..=sessions {
        let start = format!("2026-03-{number:02}T10:00:00Z");
        let mut transcript = Transcript::new(&format!("session-{number}"), &start);
        play(transcript.prompt("Round the tax"));
        transcript.save(&sandbox);
    }
    sandbox.import();
    sandbox
}

fn findings(sandbox: &Sandbox) -> Vec<Value> {
    let found = sandbox.run(&["findings", "--all", "--since", "2026-01-01", "--json"]).ok().json();
    found.as_array().unwrap().clone()
}

#[track_caller]
fn finding(sandbox: &Sandbox, kind: &str) -> Value {
    let found = findings(sandbox);
    let wanted = found.iter().find(|it| it["finding"] == kind);
    wanted.unwrap_or_else(|| panic!("no {kind} in {found:#?}")).clone()
}

fn stakes(sandbox: &Sandbox) -> Value {
    findings(sandbox).iter().map(|it| (text(it, "finding"), it["stake_usd"].clone())).collect()
}

fn edit(transcript: &mut Transcript, tokens: [i64; 2], path: &str) {
    let input = json!({"file_path": path, "old_string": "a", "new_string": "b"});
    transcript.call(tokens, "Edit", input, "The file has been updated.");
}

fn read_large_file(transcript: &mut Transcript, tokens: [i64; 2], name: &str) {
    let input = json!({"file_path": format!("/nowhere/shop/src/{name}")});
    transcript.call(tokens, "Read", input, &"let tax = 1;\n".repeat(10_000));
}

#[test]
fn a_longer_cache_is_advised_only_where_it_saves_more_than_it_costs() {
    let with_later_writes = |written| {
        imported(1, |it| {
            it.answer([0, 100 * K]).pause(600).prompt("Ship it");
            it.command([0, 100 * K], "ls", "").answer([100 * K, written]);
        })
    };
    let sandbox = with_later_writes(0);
    let requests = sandbox.run(&["events", "--json", "--where", "cache_miss_cause=pause"]).json();
    assert_eq!(requests["cache_miss_tokens"], 100 * K);
    // The miss cost $0.90 extra, and keeping the first 100,000 tokens for an hour costs $0.60 more.
    let expired = finding(&sandbox, "cache_expired");
    assert_eq!([&expired["stake_usd"], &expired["cost_usd"]], [0.3, 0.9]);
    assert_eq!(expired["paste"]["text"], r#""promptCacheTtl": "1h""#);
    assert_eq!(expired["evidence"]["session_ids"], json!(["session-1"]));

    let not_worth_it = with_later_writes(60 * K);
    assert_eq!(stakes(&not_worth_it), json!({"cache_misses": null}));
    assert_eq!(finding(&not_worth_it, "cache_misses")["paste"], Value::Null);
}

#[test]
fn a_live_miss_is_marked_also_after_a_restart() {
    let sandbox = Sandbox::new("");
    for (minutes_ago, cached) in [(30, 40 * K), (29, 50 * K), (1, 5 * K)] {
        let usage =
            json!({"input_tokens": 50 * K, "cached_input_tokens": cached, "output_tokens": 9});
        let more = json!({"request_id": minutes_ago.to_string(), "status": "completed", "token_usage": usage});
        sandbox.spool(
            "codex",
            now() - minutes_ago * 60_000_000_000,
            &payload("PostModelRequest", more),
        );
        sandbox.flush();
        sandbox.run(&["stop"]).ok();
    }
    let misses = table(
        &of_type(&sandbox.events(), "ModelRequest"),
        &["cache_miss_cause", "cache_miss_tokens"],
    );
    assert_eq!(misses, json!([[null, null], [null, null], ["pause", 45 * K]]));
}

#[test]
fn compacting_before_a_break_or_another_model_is_priced_with_its_summary() {
    let sandbox = imported(1, |it| {
        it.command([0, 10 * K], "ls", "").answer([10 * K, 180 * K]);
        it.pause(7200).prompt("Back again").answer([0, 190 * K]);
        it.model = "other-model";
        it.prompt("Try harder").command([0, 190 * K], "ls", "").answer([0, 190 * K]);
    });
    // 150,000 tokens are not missed, at $9 a million. The summary costs $0.025, and reading for it $0.19.
    let expected = json!({"cold_return": 1.135, "model_switch": 1.135, "cache_misses": null});
    assert_eq!(stakes(&sandbox), expected);
    assert_eq!(finding(&sandbox, "cache_misses")["cost_usd"], 1.71);
}

#[test]
fn a_skills_own_model_is_blamed_on_the_skill() {
    let sandbox = imported(3, |it| {
        it.command([0, 10 * K], "ls", "").answer([10 * K, 180 * K]).prompt("Commit it");
        it.call([190 * K, 0], "Skill", json!({"skill": "commit"}), "Launching skill: commit");
        it.model = "other-model";
        it.answer([0, 190 * K]);
    });
    assert_eq!(stakes(&sandbox), json!({"skill_switches_model": 5.13}));
    assert_eq!(finding(&sandbox, "skill_switches_model")["subject"], "commit");
}

#[test]
fn calls_that_fail_side_by_side_are_no_loop() {
    let loops = |is_one_message: bool| {
        let sandbox = imported(1, |it| {
            for number in 0..6 {
                it.command(
                    [0, K],
                    &format!("deploy {number}"),
                    "Exit code 1\nerror: not logged in",
                );
                let reply = it.rows.len() - 2;
                if is_one_message {
                    (it.rows[reply]["requestId"], it.rows[reply]["message"]["id"]) =
                        ("one".into(), "one".into());
                }
            }
        });
        findings(&sandbox).iter().filter(|it| it["finding"] == "loop").count()
    };
    assert_eq!([loops(false), loops(true)], [1, 0]);
}

#[test]
fn a_needless_request_costs_one_more_reading_of_the_context() {
    let sandbox = imported(1, |it| {
        it.command([0, 100 * K], "ls", "");
        it.call([100 * K, 0], "TodoWrite", json!({"todos": []}), "Noted.");
        (0..3).for_each(|number| edit(it, [100 * K, 0], &format!("/nowhere/shop/{number}.md")));
        it.command([100 * K, 0], "ls", "");
        edit(it, [100 * K, 0], "/nowhere/shop/last.md");
        it.answer([100 * K, 0]);
    });
    assert_eq!(stakes(&sandbox), json!({"todo_round_trips": 0.1, "edit_round_trips": 0.2}));
    assert_eq!(finding(&sandbox, "edit_round_trips")["paste"]["place"], "~/.claude/CLAUDE.md");
}

/// 40,000 tokens are written once and read three times, for $0.52. The last request is after a compaction.
fn carry_large_file(transcript: &mut Transcript, name: &str, second_call: &str) {
    read_large_file(transcript, [0, 10 * K], name);
    transcript.call([10 * K, 40 * K], second_call, json!({}), "Noted.");
    (0..3).for_each(|_| _ = transcript.command([50 * K, 0], "ls", ""));
    transcript.answer([10 * K, 5 * K]);
}

#[test]
fn a_large_file_is_named_and_priced_up_to_the_next_compaction() {
    let sandbox = imported(3, |it| carry_large_file(it, "tax.rs", "Glob"));
    let large = finding(&sandbox, "large_files");
    // Half of each $0.52 is saved, and each search reads 10,000 tokens.
    assert_eq!([&large["stake_usd"], &large["cost_usd"]], [0.75, 1.56]);
    assert_eq!([&large["subject"], &large["items"][0]["name"]], ["shop", "src/tax.rs"]);
    assert!(text(&large["paste"], "text").contains("`src/tax.rs`"));

    assert_eq!(stakes(&imported(3, |it| carry_large_file(it, "plan.md", "Glob"))), json!({}));
    assert_eq!(stakes(&imported(1, |it| carry_large_file(it, "tax.rs", "Glob"))), json!({}));
}

#[test]
fn files_of_one_name_in_different_packages_are_not_one_file() {
    let sandbox = imported(2, |it| {
        for package in ["cart", "tax"] {
            carry_large_file(it, &format!("{package}/src/index.ts"), "Glob");
        }
    });
    assert!(findings(&sandbox).iter().all(|it| it["finding"] != "large_files"));
}

#[test]
fn a_request_that_one_finding_spares_carries_nothing_for_another() {
    let sandbox = imported(3, |it| carry_large_file(it, "tax.rs", "TodoWrite"));
    assert_eq!(stakes(&sandbox), json!({"todo_round_trips": 0.15, "large_files": 0.69}));

    let sessions = sandbox.run(&["sessions", "--sort", "waste", "--json"]).ok().json();
    let wastes = Vec::from_iter(sessions.as_array().unwrap().iter().map(|it| &it["waste"]["usd"]));
    assert_eq!(wastes, [0.28; 3]);
}

#[test]
fn a_long_context_is_priced_against_the_compaction_that_would_have_ended_it() {
    let with_requests = |count| {
        imported(1, |it| {
            it.command([0, 10 * K], "ls", "").command([10 * K, 290 * K], "ls", "");
            (0..count).for_each(|n| _ = it.command([300 * K, 0], &format!("ls {n}"), ""));
        })
    };
    // Each later request reads 260,000 tokens less. The compaction costs $0.325, and $0.30 to write what follows.
    let long = finding(&with_requests(10), "long_context");
    assert_eq!(long["stake_usd"], 1.975);
    assert_eq!(long["paste"]["text"], r#""autoCompactWindow": 200000"#);
    assert_eq!(stakes(&with_requests(2)), json!({}));
}

#[test]
fn a_lint_rule_counts_once_it_has_failed_in_three_sessions() {
    const OUTPUT: &str = "tax.py:1:8: F401 [*] `os` imported but unused\nFound 1 error.";
    let play = |it: &mut Transcript| {
        it.command([0, 100 * K], "ruff check . | tail", OUTPUT);
        edit(it, [100 * K, 0], "/nowhere/shop/tax.py");
        it.command([100 * K, 0], "ruff check .", "All checks passed!").answer([100 * K, 0]);
    };
    let lint = finding(&imported(3, play), "lint_rules");
    assert_eq!(json!([lint["items"][0]["name"], lint["stake_usd"]]), json!(["F401", 0.6]));
    assert_eq!(stakes(&imported(2, play)), json!({}));

    let left_alone = imported(3, |it| {
        it.command([0, 100 * K], "ruff check . | tail", OUTPUT);
        edit(it, [100 * K, 0], "/nowhere/shop/notes.md");
        it.command([100 * K, 0], "ruff check . | tail", OUTPUT).answer([100 * K, 0]);
    });
    assert_eq!(stakes(&left_alone), json!({}));
}

#[test]
fn all_but_a_turns_last_run_of_a_slow_suite_could_have_been_narrow() {
    let sandbox = imported(1, |it| {
        for _ in 0..4 {
            it.command([0, K], "cd /nowhere/shop && pytest 2>&1", "90 passed in 99s").taking(100);
        }
        it.command([0, K], "pytest tests/test_tax.py", "2 passed in 9s").taking(10).answer([0, K]);
    });
    let slow = finding(&sandbox, "slow_checks");
    assert_eq!(json!([slow["items"][0]["name"], slow["stake_ms"]]), json!(["pytest", 270_000]));
}

#[test]
fn unchecked_turns_show_everywhere_and_are_told_the_projects_own_check() {
    let sandbox = imported(3, |it| {
        edit(it, [0, K], "/nowhere/shop/tax.py");
        it.command([0, K], "pytest -q | tail", "3 passed in 0.1s")
            .answer([0, K])
            .prompt("And the cart");
        edit(it, [0, K], "/nowhere/shop/cart.py");
        it.answer([0, K]);
    });
    let unchecked = finding(&sandbox, "unchecked_turns");
    assert_eq!([&unchecked["evidence"]["count"], &unchecked["evidence"]["out_of"]], [3, 6]);
    assert!(text(&unchecked["paste"], "text").contains("`pytest -q`"), "{unchecked}");
    let session = &sandbox.run(&["sessions", "--json"]).ok().json()[0];
    assert_eq!(session["turn_checks"], json!({"passed": 1, "failed": 0, "none": 1, "unknown": 0}));
    let shown = sandbox.run(&["show", "session-1"]).ok().out().to_owned();
    for words in ["[test passed]", "No check followed its last edit.", "1 checked, 1 unchecked"] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn red_tests_are_no_tool_failures_whether_they_are_piped_or_not() {
    for (command, start) in [("pytest", "Exit code 1\n"), ("pytest | tail", "")] {
        let sandbox = imported(1, |it| {
            for number in 0..30 {
                edit(it, [0, K], &format!("/nowhere/shop/{number}.py"));
                it.command(
                    [0, K],
                    command,
                    &format!("{start}FAILED test_a.py::test_a\n1 failed in 0.1s"),
                );
            }
        });
        assert_eq!(stakes(&sandbox), json!({}), "{command}");
    }
}

#[test]
fn like_corrections_are_listed_together() {
    let sandbox = imported(1, |it| {
        for words in [
            "Don't commit until I say so",
            "use pnpm, not npm",
            "please continue",
            "we use pnpm and never npm",
        ] {
            it.command([0, K], "ls", "");
            let marker = json!([{"type": "text", "text": "[Request interrupted by user]"}]);
            it.row(json!({"type": "user", "message": {"role": "user", "content": marker}}))
                .prompt(words);
        }
    });
    let items = finding(&sandbox, "corrections")["items"].clone();
    let told = |item: &Value| json!([item["count"], item["name"], item["alike"]]);
    let expected = json!([
        [2, "we use pnpm and never npm", ["use pnpm, not npm"]],
        [1, "Don't commit until I say so", null],
    ]);
    assert_eq!(Value::from_iter(items.as_array().unwrap().iter().map(told)), expected);
}

#[test]
fn long_waits_for_an_answer_have_a_cost_and_no_stake() {
    let sandbox = imported(1, |it| {
        for minutes in [1, 5, 5, 600] {
            it.call([0, K], "AskUserQuestion", json!({}), "Yes").taking(minutes * 60 - 1);
        }
        it.answer([0, K]);
    });
    let waits = finding(&sandbox, "question_waits");
    assert_eq!([&waits["cost_ms"], &waits["stake_ms"]], [25 * 60_000, 0]);
}

#[test]
fn small_findings_are_counted_and_not_listed() {
    let sandbox = imported(3, |it| carry_large_file(it, "tax.rs", "Glob"));
    let ran = sandbox.run(&["findings", "--since", "2026-01-01"]).ok();
    let expected = "Nothing in this period is worth acting on. \
        `--all` lists 1 more finding worth less than a dollar or ten minutes.";
    assert_eq!(Vec::from_iter(ran.out().lines()), ["From 2026-01-01 00:00 to now", expected]);
}

#[test]
fn both_splits_of_a_cost_add_up_to_it() {
    let sandbox = imported(1, |it| {
        read_large_file(it, [0, 10 * K], "tax.rs");
        it.command([10 * K, 40 * K], "ls", "").answer([50 * K, 2 * K]);
        it.pause(600).prompt("Ship it").answer([0, 52 * K]);
        let usage = &mut it.rows.last_mut().unwrap()["message"]["usage"];
        usage["output_tokens"] = (2 * K).into();
        usage["cache_creation"] = json!({"ephemeral_1h_input_tokens": 52 * K});
    });
    let split = |sandbox: &Sandbox| {
        let report = sandbox.run(&["report", "--by", "token_kind", "--json"]).ok().json();
        let rows = report["rows"].as_array().unwrap().iter();
        let costs =
            Value::from_iter(rows.map(|row| (text(row, "token_kind"), row["cost_usd"].clone())));
        json!([costs, report["total"]["cost_usd"], report["total"]["requests"]])
    };
    let expected = json!([{"cache_write": 1.352, "cache_read": 0.06, "output": 0.01}, 1.422, 4]);
    assert_eq!(split(&sandbox), expected);
    let paid_for = json!({
        "fixed_start": 0.13, "large_results": 0.48, "conversation": 0.022,
        "cache_misses": 0.78, "output": 0.01, "other": 0.0,
    });
    assert_eq!(sandbox.run(&["show", "--json"]).ok().json()["anatomy"]["paid_for"], paid_for);

    // A store of format 6 has the one-hour writes only in its records.
    sandbox.run(&["stop"]).ok();
    let sql = "ALTER TABLE timeline DROP COLUMN cache_write_1h; ALTER TABLE timeline DROP COLUMN searches;
               DROP TRIGGER edits_follow_records; DROP TABLE edits; DROP TABLE folders;
               PRAGMA user_version = 6";
    rusqlite::Connection::open(sandbox.path("home/state/store.db"))
        .unwrap()
        .execute_batch(sql)
        .unwrap();
    assert_eq!(split(&sandbox), expected);
}
