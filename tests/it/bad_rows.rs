//! No single row of the store stops anything.

use crate::support::backend::{Backend, Behaviour};
use crate::support::*;

const BACK_TO_FORMAT_5: &str =
    "DROP TRIGGER edits_follow_records; DROP TABLE edits; DROP TABLE folders;
     DROP TABLE import_ledger; ALTER TABLE sessions DROP COLUMN revisions;
     ALTER TABLE timeline DROP COLUMN cache_write_1h; ALTER TABLE timeline DROP COLUMN searches;
     PRAGMA user_version = 5";

/// Stops the daemon and changes its store.
fn damage(sandbox: &Sandbox, sql: &str) {
    sandbox.run(&["stop"]).ok();
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    store.execute_batch(sql).unwrap();
}

fn sync(sandbox: &Sandbox) {
    sandbox.run(&["flush", "--timeout", "1s"]);
    eventually("the spool is stored", || sandbox.status()["payloads"]["spooled"] == 0);
}

fn request(id: &str) -> String {
    let usage = json!({"input_tokens": 1000, "output_tokens": 500});
    let more =
        json!({"request_id": id, "model": "mine", "status": "completed", "token_usage": usage});
    payload("PostModelRequest", more).to_string()
}

#[test]
fn a_store_that_an_infinite_price_stopped_works_again() {
    let backend = Backend::start();
    backend.always(Behaviour::status(503, "not yet"));
    let sandbox = Sandbox::exporting(&backend.url, "[prices.mine]\ninput = 1\noutput = 2");
    sandbox.hook_bytes("codex", request("stored"));
    sync(&sandbox);
    sandbox.run(&["stop"]).ok();
    sandbox.hook_bytes("codex", request("still settling"));
    sandbox.events();
    // This is what version 0.1.1 wrote with `input = inf`.
    damage(
        &sandbox,
        r#"UPDATE records SET body = replace(body, '"cost_usd":0.002', '"cost_usd":null');
           UPDATE session_states SET state = replace(state, '"cost_usd":0.002', '"cost_usd":null');
           UPDATE timeline SET cost = 9e999 WHERE cost IS NOT NULL;
           UPDATE series SET value = CAST('{"start":1,"sum":null}' AS BLOB) WHERE key LIKE '%cost%'"#,
    );
    damage(&sandbox, BACK_TO_FORMAT_5);
    backend.always(Behaviour::Accept);
    sandbox.hook_bytes("codex", request("afterwards"));
    sandbox.finish();

    let exported = backend.records();
    let requests = of_type(&exported, "ModelRequest");
    assert_eq!(requests.iter().map(|it| &it["input_tokens"]).collect::<Vec<_>>(), [1000; 3]);
    assert_eq!(json!([requests[0]["cost_usd"], requests[0]["cost_source"]]), json!([null, null]));
    assert_eq!(requests[2]["cost_usd"], 0.002);
    assert_eq!(sandbox.events().len(), exported.len());
    let total = sandbox.run(&["report", "--json"]).ok().json()["total"].take();
    assert_eq!(json!([total["cost_usd"], total["unpriced_requests"]]), json!([0.006, 0]));
    assert_eq!(sandbox.status()["store"]["unreadable"], json!({"metric_totals": 1}));
}

#[test]
fn an_unreadable_row_is_skipped_and_counted_and_the_rest_is_delivered() {
    let backend = Backend::start();
    backend.always(Behaviour::status(503, "not yet"));
    let sandbox = Sandbox::exporting(&backend.url, "");
    let (url, token) = sandbox.serve();
    for id in ["a", "b", "c", "d", "e"] {
        sandbox.hook(&bash("PostToolUse", id, &format!("ls {id}")));
        let log = json!({"attributes": [{"key": "call_id", "value": {"stringValue": id}}]});
        let native = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]});
        let kind = [("content-type", "application/json")];
        let reply =
            http(&format!("{url}/v1/logs?token={token}"), &kind, Some(native.to_string().into()));
        assert_eq!(reply.status, 200);
    }
    sync(&sandbox);
    damage(
        &sandbox,
        "UPDATE records SET body = '{torn' WHERE id = 2;
         UPDATE records SET stamp = 'text' WHERE id = 5;
         UPDATE native SET body = x'ffff' WHERE id = 3;
         UPDATE timeline SET duration = 'long' WHERE id = 1;
         UPDATE shapes SET body = 'torn' || id",
    );
    backend.always(Behaviour::Accept);
    sandbox.flush();

    let ids =
        |records: &[Value]| records.iter().map(|it| text(it, "tool_use_id")).collect::<String>();
    let listed = sandbox.run(&["events", "--json"]).ok();
    assert_eq!([ids(&backend.records()), ids(&listed.lines())], ["acd", "acd"]);
    assert!(listed.all().contains("cannot be read were left out: 2"), "{}", listed.all());
    assert_eq!(sandbox.run(&["report", "--json"]).ok().json()["total"]["calls"], 3);
    let (url, token) = sandbox.serve();
    let recent = http(&format!("{url}/events/recent?token={token}"), &[], None).json();
    assert_eq!(ids(recent.as_array().unwrap()), "acd");
    assert_eq!(http(&format!("{url}/events/filter-options?token={token}"), &[], None).status, 200);
    let status = sandbox.status();
    assert_eq!(status["store"]["unreadable"], json!({"native_batches": 1, "records": 2}));
    for (stream, delivered, rejected) in [("logs", 3, 2), ("traces", 3, 2), ("native_logs", 4, 1)] {
        let account = &status["exporters"]["main"]["streams"][stream];
        assert_eq!(
            [&account["delivered"], &account["rejected"]],
            [delivered, rejected],
            "{stream}"
        );
    }
}

#[test]
fn an_unreadable_session_state_is_counted_with_the_payloads_that_it_held() {
    let sandbox = Sandbox::new("");
    // A payload from a clock that is ahead waits in its session for as long as the test needs.
    sandbox.spool("codex", now() + 3_600_000_000_000, &bash("PostToolUse", "held", "ls"));
    sandbox.events();
    assert_eq!(sandbox.status()["payloads"]["settling"], 1);
    damage(&sandbox, "UPDATE session_states SET state = '{torn'");
    sandbox.finish();
    let status = sandbox.status();
    assert_eq!(status["payloads"]["dropped"], json!({"unreadable_state": 1}));
    assert_eq!(status["store"]["unreadable"], json!({"session_states": 1}));
}

#[test]
fn a_total_that_has_a_secret_for_a_label_is_sent_no_more() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "signals = ['metrics']");
    sandbox.hook(&bash("PostToolUse", "c1", "rsync"));
    sandbox.flush();
    damage(&sandbox, "UPDATE series SET key = replace(key, 'rsync', 'q7XvB2nLp9ZtR4wKc8Jd')");
    damage(&sandbox, BACK_TO_FORMAT_5);
    sandbox.hook(&bash("PostToolUse", "c2", "terraform"));
    sandbox.flush();
    let sent = backend.all_bytes();
    assert!(contains(&sent, "terraform") && !contains(&sent, "q7XvB2nL"));
}
