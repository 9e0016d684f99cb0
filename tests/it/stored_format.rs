//! What earlier versions stored opens whole. The fixtures are never rewritten: a new format gets a new folder.

use std::path::Path;

use crate::support::backend::Backend;
use crate::support::*;

#[test]
fn format_1_keeps_its_records_open_calls_spool_and_backlog() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1");
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "[store]\nmax_age = '100years'");
    sandbox.write("home/state/store.db", std::fs::read(fixture.join("store.db")).unwrap());
    for file in std::fs::read_dir(fixture.join("spool")).unwrap().map(Result::unwrap) {
        sandbox.write(
            &format!("home/state/spool/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    sandbox.finish();

    let (records, stored) =
        (sandbox.events(), std::fs::read_to_string(fixture.join("records.jsonl")).unwrap());
    for line in stored.lines() {
        assert!(records.contains(&serde_json::from_str(line).unwrap()), "{line}");
    }
    let calls: Vec<Value> =
        closings(&records).iter().map(|it| json!([it["bash_cli"], it["outcome"]])).collect();
    assert_eq!(
        calls,
        [json!(["cargo", "error"]), json!(["git", "ok"]), json!(["make", "abandoned"])]
    );
    assert_eq!(of_type(&records, "Stop").len(), 2);
    let turns = of_type(&records, "TurnSummary");
    let turn = turns.iter().find(|turn| turn["session_id"] == "claude-1").unwrap();
    assert_eq!(
        json!([turn["turn_calls"], turn["turn_failures"], turn["outcome"]]),
        json!([2, 1, "ok"])
    );
    assert_eq!(sandbox.logs_account()["delivered"], records.len());
}
