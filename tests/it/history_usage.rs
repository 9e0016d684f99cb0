//! All the usage that a history states counts once, whichever of its sources are at hand.

use crate::histories::{answered, called, figures, returned, said};
use crate::support::history::*;
use crate::support::*;

const STORE: &str = ".copilot/session-store.db";
const SESSION: &str = "00000000-0000-7000-8000-000000000001";

fn spent(sandbox: &Sandbox) -> Value {
    let total = sandbox.run(&["report", "--since", "2025-01-01", "--json"]).json()["total"].take();
    json!([total["input_tokens"], total["output_tokens"], total["cost_usd"]])
}

fn transcript() -> String {
    format!(".copilot/session-state/{SESSION}/events.jsonl")
}

/// A session of Copilot CLI's, with a row in each second.
fn copilot(rows: &[(&str, Value)]) -> Sandbox {
    let start = [
        ("session.start", json!({"sessionId": SESSION})),
        ("user.message", json!({"content": "Tidy."})),
    ];
    let rows = start.iter().chain(rows).enumerate().map(|(second, (kind, data))| {
        json!({"type": kind, "id": format!("r{second}"), "timestamp": format!("2026-09-01T10:00:{second:02}Z"), "data": data})
    });
    let sandbox = Sandbox::new("");
    sandbox.write_rows(&transcript(), &Vec::from_iter(rows));
    sandbox
}

fn reply(output: i64) -> (&'static str, Value) {
    ("assistant.message", json!({"model": "own", "outputTokens": output}))
}

fn exit(input: i64, output: i64, cents: f64) -> (&'static str, Value) {
    let metrics = json!({"usage": {"inputTokens": input, "outputTokens": output}, "totalNanoAiu": cents * 1e9});
    ("session.shutdown", json!({"modelMetrics": {"own": metrics}, "totalNanoAiu": cents * 1e9}))
}

#[test]
fn copilots_transcript_gives_what_it_states_and_its_own_cost() {
    let usage = json!({"model": "own", "inputTokens": 900, "outputTokens": 10, "copilotUsage": {"totalNanoAiu": 3e9}});
    let checkpoint =
        |cents: f64| ("session.usage_checkpoint", json!({"totalNanoAiu": cents * 1e9}));
    let compaction = ("session.compaction_complete", json!({"success": true}));
    let resume = ("session.resume", json!({}));
    for (rows, expected) in [
        (
            vec![("session.usage_record", json!({"usage": usage})), reply(10)],
            json!([900, 10, 0.03]),
        ),
        (vec![reply(10), checkpoint(2.0), exit(900, 10, 2.0)], json!([900, 10, 0.02])),
        (
            vec![reply(10), exit(900, 10, 2.0), resume.clone(), reply(5), exit(1000, 15, 3.0)],
            json!([1000, 15, 0.03]),
        ),
        (
            vec![reply(10), reply(20), checkpoint(2.0), reply(5), checkpoint(3.0)],
            json!([0, 35, 0.03]),
        ),
        (vec![reply(10), compaction, reply(5), exit(900, 5, 2.0)], json!([900, 15, 0.02])),
        (vec![reply(10), resume, reply(5), exit(900, 5, 2.0)], json!([900, 15, 0.02])),
    ] {
        let sandbox = copilot(&rows);
        sandbox.import();
        assert_eq!(spent(&sandbox), expected, "{rows:?}");
        assert_eq!(figures(&sandbox.events())["turns"], 1, "{rows:?}");
    }
}

#[test]
fn a_request_that_copilots_database_also_has_counts_once() {
    let usage = json!({"model": "own", "inputTokens": 900, "outputTokens": 10});
    let sandbox = copilot(&[("session.usage_record", json!({"usage": usage})), reply(10)]);
    sandbox.write_database(STORE, &format!(
        "CREATE TABLE assistant_usage_events (id, session_id, model, input_tokens, output_tokens, total_nano_aiu, created_at);
         INSERT INTO assistant_usage_events VALUES
            (1, '{SESSION}', 'own', 900, 10, NULL, '2026-09-01T10:00:02Z'), (2, 'deleted', 'own', 50, 5, 4e9, '2026-09-01 10:00:02')"
    ));
    sandbox.import();
    assert_eq!(spent(&sandbox), json!([950, 15, 0.04]));
    std::fs::remove_file(sandbox.path(&transcript())).unwrap();
    sandbox.import();
    assert_eq!(spent(&sandbox), json!([950, 15, 0.04]));
}

#[test]
fn copilots_database_adds_only_what_a_captured_sum_lacks_and_is_followed_live() {
    for is_there_live in [false, true] {
        let sandbox = Sandbox::with_long_memory();
        sandbox.copy_case("tokens-copilot-compaction-resets-sum");
        if !is_there_live {
            std::fs::remove_file(sandbox.path(STORE)).unwrap();
        }
        let start = nanos("2026-09-01T10:00:00Z");
        for (second, key, value) in
            [(0, "source", "new"), (1, "prompt", "Tidy the menu."), (31, "reason", "complete")]
        {
            let time = start + second * 1_000_000_000;
            let hook = json!({"sessionId": SESSION, "timestamp": time / 1_000_000, key: value, "transcriptPath": sandbox.path(&transcript())});
            sandbox.spool("copilot-cli", time, &hook);
        }
        sandbox.finish();
        assert_eq!(spent(&sandbox)[0], if is_there_live { 20_000 } else { 11_000 });
        let _ = std::fs::remove_file(sandbox.path(STORE));
        sandbox.copy_case("tokens-copilot-compaction-resets-sum");
        sandbox.import();
        assert_eq!(spent(&sandbox)[0], 20_000);
    }
}

#[test]
fn each_request_behind_a_relay_counts_whatever_ids_it_reuses() {
    let long = "chatcmpl-4f0c1a9be27d";
    for (request_id, message_id) in [
        (json!(null), json!(long)),
        (json!(""), json!("1")),
        (json!(null), json!(null)),
        (json!("req_1"), json!("msg_1")),
    ] {
        let sandbox = Sandbox::new("");
        for (session, start) in [("s1", 0), ("s2", 100)] {
            let mut rows = [
                said(start, json!("Tidy.")),
                called(start + 1, "Read"),
                returned(start + 2, start + 1),
                answered(start + 3),
                said(start + 4, json!("Again.")),
                answered(start + 5),
            ];
            for (number, row) in rows.iter_mut().enumerate() {
                row["sessionId"] = session.into();
                if row["type"] == "assistant" {
                    (row["requestId"], row["message"]["id"]) =
                        (request_id.clone(), message_id.clone());
                    row["message"]["usage"] =
                        json!({"input_tokens": number.min(3), "output_tokens": start + 1});
                }
            }
            sandbox.write_rows(&format!("claude/projects/p/{session}.jsonl"), &rows);
        }
        sandbox.import();
        assert_eq!(
            figures(&sandbox.events())["requests_by_session"],
            json!({"s1": 3, "s2": 3}),
            "{message_id}"
        );
    }
}

#[test]
fn replies_that_a_resume_writes_again_count_once_behind_a_relay() {
    let mut rows = Vec::new();
    for start in [0, 100] {
        for second in [1, 2] {
            let mut row = answered(start + second);
            (row["requestId"], row["message"]) = (Value::Null, answered(second)["message"].take());
            row["message"]["id"] = format!("msg_2025103009180{second}").into();
            rows.push(row);
        }
    }
    let sandbox = Sandbox::new("");
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    sandbox.import();
    assert_eq!(figures(&sandbox.events())["requests"], 2);
}

#[test]
fn a_history_that_an_editors_resume_writes_again_in_one_burst_counts_once() {
    let note = said(0, json!("<ide_opened_file>menu.md</ide_opened_file>"));
    let mut rows =
        vec![note, said(1, json!("Tidy.")), called(2, "Read"), returned(3, 2), answered(4)];
    for (number, mut row) in rows.clone().into_iter().enumerate() {
        (row["uuid"], row["timestamp"]) =
            (format!("again{number}").into(), answered(99)["timestamp"].take());
        row["promptId"] = "t2".into();
        rows.push(row);
    }
    let sandbox = Sandbox::new("");
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    sandbox.import();
    let found = figures(&sandbox.events());
    assert_eq!(json!([found["user_prompts"], found["calls"], found["requests"]]), json!([1, 1, 2]));
}

#[test]
fn a_partial_cost_says_so() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("cost-codex-search-unpriced");
    sandbox.import();
    let report =
        sandbox.run(&["report", "--by", "model", "--since", "2025-01-01"]).out().to_owned();
    assert!(report.contains("$0.0032+") && report.contains("a search's fee"), "{report}");
    assert_eq!(of_type(&sandbox.events(), "TurnSummary")[0]["cost_partial"], true);
}

#[test]
fn a_session_that_opencode_2_has_copied_and_continued_counts_once() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("lost-opencode-2-tables");
    let time = json!({"created": 1_788_256_900_000_i64, "completed": 1_788_256_901_000_i64});
    let command = json!({"type": "tool", "id": "c2", "name": "shell", "time": time,
        "state": {"status": "completed", "input": {"command": "make"}, "metadata": {"exit": 2}}});
    let refused = json!({"type": "tool", "id": "c3", "name": "edit", "time": time,
        "state": {"status": "error", "error": {"type": "permission.rejected", "message": "Not that."}}});
    let reply = json!({"content": [command, refused], "tokens": {"input": 500}, "time": time});
    sandbox.write_database(".local/share/opencode/opencode.db", &format!(
        "ALTER TABLE session_v2 ADD tokens_input; ALTER TABLE session_v2 ADD tokens_output;
         UPDATE session_v2 SET tokens_input = 2040, tokens_output = 200;
         INSERT INTO session_v2 (id, time_created) SELECT id, time_created FROM session;
         INSERT INTO session_message SELECT id, session_id, data ->> 'role', 1, time_created, 0, data FROM message;
         INSERT INTO session_message VALUES ('msg_3', 'ses_old', 'assistant', 9, 1788256900000, 0, '{reply}')"
    ));
    std::fs::copy(
        sandbox.path(".local/share/opencode/opencode.db"),
        sandbox.path(".local/share/opencode/opencode-dev.db"),
    )
    .unwrap();
    sandbox.import();
    let found = figures(&sandbox.events());
    assert_eq!(
        json!([found["input_tokens"], found["user_prompts"], found["calls"], found["projects"]]),
        json!([3540, 2, 3, ["teashop"]])
    );
    assert_eq!(found["outcomes"], json!({"c1": "ok", "c2": "error", "c3": "denied"}));
}

#[test]
fn doctor_says_that_opencode_2_loads_no_plugin() {
    for (case, is_version_2) in [("tokens-opencode-steps", false), ("lost-opencode-2-tables", true)]
    {
        let sandbox = Sandbox::new("");
        sandbox.copy_case(case);
        sandbox.run(&["init", "--agent", "opencode"]);
        assert_eq!(sandbox.run(&["doctor"]).out().contains("OpenCode 2"), is_version_2);
    }
}
