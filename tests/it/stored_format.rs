//! What earlier versions stored opens whole. The fixtures are never rewritten: a new format gets a
//! new folder.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::backend::Backend;
use crate::support::*;

/// Whether a fixture's turns get a `CodeFate` depends on today's date.
fn apart_from_fates(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.events().into_iter().filter(|record| record["event_type"] != "CodeFate").collect()
}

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
    for record in &records {
        let by_id = format!("event_id={}", text(record, "event_id"));
        assert_eq!(sandbox.run(&["events", "--json", "--where", &by_id]).json(), *record);
    }
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    let sql = "SELECT * FROM pragma_integrity_check, pragma_page_size, pragma_journal_mode";
    let facts: (String, i64, String) = store.query_row(sql, [], |row| row.try_into()).unwrap();
    assert_eq!(facts, ("ok".to_owned(), 2048, "wal".to_owned()));
}

#[test]
fn a_question_migrates_format_1_and_starts_no_daemon() {
    let sandbox = Sandbox::new("");
    let store = include_bytes!("../data/format-1/store.db");
    sandbox.write("home/state/store.db", store);
    let stored = include_str!("../data/format-1/records.jsonl");
    let stored: Vec<Value> =
        stored.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(sandbox.status()["records"]["kept"], stored.len());
    assert_eq!(sandbox.events(), stored);
    let by_id =
        |id: &str| sandbox.run(&["events", "--json", "--where", &format!("event_id={id}")]).ok();
    assert_eq!(by_id(text(&stored[0], "event_id")).json(), stored[0]);
    assert_eq!(by_id(&"0".repeat(32)).out(), "");
    assert_eq!(sandbox.daemon_pid(), None);
}

/// Version 0.1.1 had read each transcript up to a call that was still running.
#[test]
fn format_1_goes_on_in_each_transcript_where_it_had_stopped() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1-following");
    let read = |name: &str| std::fs::read(fixture.join(name)).unwrap();
    let sandbox = Sandbox::new("[store]\nmax_age = '100years'");
    let store = sandbox.write("home/state/store.db", gunzip(&read("store.db.gz")));
    for session in ["claude-2", "codex-2"] {
        let name = format!("{session}.jsonl");
        let path = sandbox.write(&name, read(&name));
        let sql = "UPDATE sessions SET state = json_set(state, '$.transcripts[0].path', ?, '$.transcripts[0].file_id', ?)
                   WHERE session_id = ?";
        let file = (path.to_str(), path.metadata().unwrap().ino(), session);
        rusqlite::Connection::open(&store).unwrap().execute(sql, file).unwrap();
    }
    sandbox.finish();

    let records = sandbox.events();
    let mut requests: Vec<String> = of_type(&records, "ModelRequest")
        .iter()
        .map(|it| format!("{} {} {}", text(it, "model"), text(it, "turn_id"), it["input_tokens"]))
        .collect();
    requests.sort();
    let expected = [
        "claude-opus-5-6 t1 100",
        "claude-opus-5-6 t1 200",
        "gpt-5.1-codex-max t1 1000",
        "gpt-5.1-codex-max t1 2000",
    ];
    assert_eq!(requests, expected);
    let mut exit_codes =
        Vec::from_iter(closings(&records).iter().map(|it| it["exit_code"].as_i64()));
    exit_codes.sort();
    assert_eq!(exit_codes, [Some(2), Some(3)]);
    let status = sandbox.status();
    assert_eq!([&status["transcripts"], &status["store"]["unreadable"]], [&json!({}); 2]);
}

/// Three calls were open in a state that was saved as its changes. Their ends wait in a sealed log
/// and in the open one.
#[test]
fn format_2_keeps_its_records_open_calls_logs_and_backlog() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-2");
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "[store]\nmax_age = '100years'");
    sandbox.write("home/state/store.db", include_bytes!("../data/format-2/store.db"));
    for file in std::fs::read_dir(fixture.join("spool")).unwrap().map(Result::unwrap) {
        let name = format!("home/state/spool/{}", file.file_name().display());
        sandbox.write(&name, std::fs::read(file.path()).unwrap());
    }
    sandbox.finish();

    let records = sandbox.events();
    for line in include_str!("../data/format-2/records.jsonl").lines() {
        assert!(records.contains(&serde_json::from_str(line).unwrap()), "{line}");
    }
    let calls: Vec<Value> =
        closings(&records).iter().map(|it| json!([it["bash_cli"], it["outcome"]])).collect();
    assert_eq!(
        calls,
        [json!(["cargo", "error"]), json!(["git", "ok"]), json!(["make", "abandoned"])]
    );
    assert_eq!(of_type(&records, "TurnSummary")[0]["turn_calls"], 3);
    assert_eq!(sandbox.logs_account()["delivered"], records.len());
}

#[test]
fn format_2_answers_the_newer_questions_from_its_narrow_rows() {
    let sandbox = Sandbox::with_long_memory();
    let store = sandbox.write("home/state/store.db", include_bytes!("../data/format-2/store.db"));
    let ask = |question: &[&str]| sandbox.run(&[question, &["--json"]].concat()).ok().json();
    let comparison =
        ask(&["compare", "--before", "2020-01-01..2021-01-01", "--after", "2021-01-01.."]);
    assert_eq!(comparison["after"]["calls"], ask(&["sessions", "--sort", "failures"])[0]["calls"]);
    assert!(ask(&["show", "last"])["title"].is_string());
    let sql = "SELECT count(*), count(links) FROM timeline WHERE kind BETWEEN 1 AND 4";
    let store = rusqlite::Connection::open(store).unwrap();
    let (rows, linked): (i64, i64) = store.query_row(sql, [], |row| row.try_into()).unwrap();
    assert!(rows > 0 && linked == rows, "{linked} of {rows}");
}

/// Version 0.1.1 was killed after it had stored a payload, and before it had deleted the file.
#[test]
fn format_1_does_not_take_a_spool_file_twice() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1");
    let sandbox = Sandbox::with_long_memory();
    let store = sandbox.write("home/state/store.db", include_bytes!("../data/format-1/store.db"));
    let mut taken = Vec::new();
    for file in std::fs::read_dir(fixture.join("spool")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        sandbox.write(&format!("home/state/spool/{name}"), std::fs::read(file.path()).unwrap());
        taken.extend(hex::decode(name).unwrap());
    }
    let sql = "INSERT OR REPLACE INTO notes VALUES ('taken from the spool', ?)";
    rusqlite::Connection::open(&store).unwrap().execute(sql, [taken]).unwrap();
    let received = || sandbox.status()["payloads"]["received"].take();
    let before = received();
    sandbox.flush();
    assert_eq!(received(), before);
}

/// A session had failed five times in a row, and was waiting for permission.
#[test]
fn format_3_keeps_its_records_links_and_wait() {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", gunzip(include_bytes!("../data/format-3/store.db.gz")));
    let session = sandbox.run(&["sessions", "--json"]).ok().json();
    assert_eq!(session[0]["waits_for"]["summary"], "make");
    let findings =
        sandbox.run(&["findings", "--all", "--since", "2026-01-01", "--json"]).ok().json();
    assert_eq!(
        json!([findings[0]["finding"], findings[0]["evidence"]["count"]]),
        json!(["loop", 5])
    );

    sandbox.finish();
    let records = sandbox.events();
    for line in include_str!("../data/format-3/records.jsonl").lines() {
        assert!(records.contains(&serde_json::from_str(line).unwrap()), "{line}");
    }
    assert_eq!(closings(&records).len(), 6);
}

/// One session was kept, one forgotten and one left out, and native metrics waited for a hook.
#[test]
fn format_4_keeps_its_records_its_counts_and_what_was_forgotten() {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", gunzip(include_bytes!("../data/format-4/store.db.gz")));
    assert_eq!(sandbox.status()["capture"]["native_waiting"], 5);
    let mut forgotten = transcript::Transcript::new("gone", "2026-03-01T10:00:00Z");
    forgotten.prompt("words").answer([1, 1]).save(&sandbox);
    assert_eq!(sandbox.import()["sessions_forgotten"], 1);
    sandbox.finish();

    let stored = include_str!("../data/format-4/records.jsonl").lines();
    let stored: Vec<Value> = stored.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(apart_from_fates(&sandbox), stored);
    let status = sandbox.status();
    assert_eq!(status["records"]["forgotten"], 3);
    let capture = &status["capture"];
    assert_eq!([&capture["sessions_left_out"], &capture["native_unplaced"]], [1, 5]);
}

/// Two calls waited for a backend, with an imported turn between them.
#[test]
fn format_5_keeps_its_records_and_sends_only_those_that_were_captured() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    sandbox.write("home/state/store.db", gunzip(include_bytes!("../data/format-5/store.db.gz")));
    sandbox.finish();

    let stored = include_str!("../data/format-5/records.jsonl").lines();
    let stored: Vec<Value> = stored.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(apart_from_fates(&sandbox), stored);
    let (account, fates) = (sandbox.logs_account(), of_type(&sandbox.events(), "CodeFate").len());
    assert_eq!([&account["delivered"], &account["filtered"]], [2 + fates, 3]);
}

/// Its sessions hold calls in each stage, a wait, a subagent, a failed request, a notify payload and
/// hooks without ids. The records are those that the version which saved it went on to make.
fn assert_unsettled_work_settles(store: &[u8], records: &str) {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", gunzip(store));
    sandbox.finish();

    let expected = records.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(apart_from_fates(&sandbox), Vec::from_iter(expected));
    assert_eq!(sandbox.status()["store"]["unreadable"], json!({}));
}

#[test]
fn format_4_settles_all_that_its_sessions_held() {
    assert_unsettled_work_settles(
        include_bytes!("../data/format-4-unsettled/store.db.gz"),
        include_str!("../data/format-4-unsettled/records.jsonl"),
    );
}

#[test]
fn format_6_settles_all_that_its_sessions_held() {
    assert_unsettled_work_settles(
        include_bytes!("../data/format-6/store.db.gz"),
        include_str!("../data/format-6/records.jsonl"),
    );
}

/// It has a cache miss, and a call with a check and a risk.
#[test]
fn format_7_keeps_its_records() {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", gunzip(include_bytes!("../data/format-7/store.db.gz")));
    let stored = include_str!("../data/format-7/records.jsonl").lines();
    let stored: Vec<Value> = stored.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(sandbox.events(), stored);
}

/// It has a session's edits and its folder, both encrypted with its installation's key, and a
/// `CodeFate` record. That session's repository is gone.
#[test]
fn format_8_keeps_its_records_and_edits() {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", gunzip(include_bytes!("../data/format-8/store.db.gz")));
    sandbox.write(
        "home/state/installation.json",
        include_bytes!("../data/format-8/installation.json"),
    );
    let stored = include_str!("../data/format-8/records.jsonl").lines();
    let stored: Vec<Value> = stored.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(sandbox.events(), stored);
    let code = &sandbox.run(&["show", "last", "--json"]).json()["code"];
    assert_eq!(json!([code["doubt"], code["lines"]["unknown"]]), json!(["no_repository", 6]));
}
