//! A damaged store loses only what cannot be read, and says what that was.

use std::collections::BTreeSet;

use crate::support::backend::{Backend, Behaviour};
use crate::support::transcript::Transcript;
use crate::support::*;

const PAGE: usize = 2048;
const CALLS: usize = 40;

/// A stopped home with a forgotten session, imported records, calls that were sent, and as many that
/// wait for the backend.
fn used_home(backend: &Backend) -> Sandbox {
    let sandbox = Sandbox::exporting(&backend.url, "signals = ['logs']\n[store]\ncontent = 'full'");
    for session in ["gone", "kept"] {
        Transcript::new(session, "2026-03-01T10:00:00Z")
            .prompt("words")
            .answer([1, 1])
            .save(&sandbox);
    }
    sandbox.import();
    sandbox.run(&["forget", "--session", "gone", "--yes"]).ok();
    for number in 0..CALLS {
        if number == CALLS / 2 {
            sandbox.flush();
            backend.always(Behaviour::status(503, "down"));
        }
        // Some take more than a page.
        let command = format!("echo {}", "word ".repeat(if number % 10 == 0 { 900 } else { 1 }));
        sandbox.spool("claude-code", now(), &bash("PreToolUse", &format!("c{number}"), &command));
    }
    sandbox.events();
    sandbox.run(&["stop"]).ok();
    backend.always(Behaviour::Accept);
    sandbox
}

fn ids(records: &[Value]) -> BTreeSet<String> {
    records.iter().map(|it| text(it, "event_id").to_owned()).collect()
}

pub fn zero_page(sandbox: &Sandbox, number: usize) {
    let mut bytes = sandbox.read_bytes("home/state/store.db");
    bytes[(number - 1) * PAGE..number * PAGE].fill(0);
    sandbox.write("home/state/store.db", bytes);
}

fn copy_of(original: &Sandbox, backend: &Backend) -> Sandbox {
    let copy = Sandbox::exporting(&backend.url, "signals = ['logs']");
    let mut copying = copy.as_user("cp");
    copying.arg("-a").arg(original.path("home/state")).arg(copy.path("home"));
    assert!(copying.status().unwrap().success());
    copy
}

#[test]
fn any_one_zeroed_page_costs_no_more_than_its_own_records() {
    let original = used_home(&Backend::start());
    let stored = ids(&original.events());
    let waiting = ids(&original.events()[stored.len() - CALLS / 2..]);
    let sql = "SELECT pageno, name = 'records' AND pagetype != 'internal' FROM dbstat";
    let store = original.store();
    let mut pages = store.prepare(sql).unwrap();
    let pages = pages.query_map([], |row| <(usize, bool)>::try_from(row)).unwrap();
    for (number, holds_records) in pages.map(Result::unwrap).chain([(2, false)]) {
        println!("page {number}");
        let backend = Backend::start();
        let sandbox = copy_of(&original, &backend);
        zero_page(&sandbox, number);
        sandbox.run(&["doctor"]);
        sandbox.flush();
        let left = &ids(&sandbox.events()) & &stored;
        let lost = stored.len() - left.len();
        assert!(lost <= if holds_records { 6 } else { 0 }, "{lost} were lost");
        assert!(ids(&backend.records()).is_superset(&(&waiting & &left)));

        let status = sandbox.status();
        let unreadable = status["store"]["unreadable"]["records"].as_u64().unwrap_or(0);
        let told = status["records"]["lost"].as_u64().unwrap_or(0) + unreadable;
        assert!(told >= lost as u64 && (told == 0 || holds_records), "{status}");
        Transcript::new("gone", "2026-03-01T10:00:00Z")
            .prompt("words")
            .answer([1, 1])
            .save(&sandbox);
        assert_eq!(sandbox.import()["sessions_forgotten"], 1);
        sandbox.run(&["stop"]).ok();
        let verdict: String =
            sandbox.store().query_one("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok");
    }
}

#[test]
fn a_question_that_meets_damage_is_answered_and_status_tells_the_loss() {
    let backend = Backend::start();
    let sandbox = used_home(&backend);
    let before = sandbox.events().len();
    let sql = "SELECT max(pageno) FROM dbstat WHERE name = 'records' AND pagetype = 'leaf'";
    let page = sandbox.store().query_one(sql, [], |row| row.get(0)).unwrap();
    zero_page(&sandbox, page);
    let answer = sandbox.run(&["events", "--json", "--limit", "100"]).ok();
    let lost = before - answer.lines().len();
    let loss = format!("{lost} of {before} records were lost");
    assert!(lost > 0 && answer.all().contains(&loss), "{}", answer.all());

    sandbox.flush();
    let status = sandbox.status();
    assert!(
        status["now"]["state"] == "degraded" && status["now"].to_string().contains(&loss),
        "{status}"
    );
    assert_eq!(sandbox.logs_account()["expired"], lost);
}

#[test]
fn what_only_the_log_had_is_salvaged_too() {
    let running = Sandbox::new("");
    running.hook(&bash("Note", "in the log", "ls"));
    running.flush();
    let sandbox = Sandbox::new("");
    sandbox.write("home/state/store.db", "");
    sandbox.write("home/state/store.db-wal", running.read_bytes("home/state/store.db-wal"));
    assert_eq!(sandbox.events()[0]["tool_use_id"], "in the log");
}

#[test]
fn a_damaged_store_of_each_older_format_is_salvaged() {
    let stores = [
        (
            include_bytes!("../data/format-1/store.db").to_vec(),
            include_str!("../data/format-1/records.jsonl"),
        ),
        (
            include_bytes!("../data/format-2/store.db").to_vec(),
            include_str!("../data/format-2/records.jsonl"),
        ),
        (
            gunzip(include_bytes!("../data/format-4/store.db.gz")),
            include_str!("../data/format-4/records.jsonl"),
        ),
    ];
    for (mut bytes, stored) in stores {
        let sandbox = Sandbox::new("");
        sandbox.write("home/state/store.db", &bytes);
        let sql = "SELECT pgoffset, pgsize FROM dbstat WHERE name = 'timeline'";
        let (start, size): (usize, usize) =
            sandbox.store().query_row(sql, [], |row| row.try_into()).unwrap();
        bytes[start..start + size].fill(0);
        sandbox.write("home/state/store.db", bytes);
        let records = sandbox.events();
        assert!(stored.lines().all(|line| records.contains(&serde_json::from_str(line).unwrap())));
        assert!(sandbox.run(&["status"]).out().contains("nothing was lost"));
    }
}

#[test]
fn a_store_that_was_cut_short_keeps_what_is_left_and_what_was_forgotten() {
    let backend = Backend::start();
    let original = used_home(&backend);
    // So many need pages between the root and the leaves, which come late in the file.
    for number in 0..1500 {
        original.spool("claude-code", now(), &bash("PreToolUse", &format!("d{number}"), "ls"));
    }
    original.flush();
    assert_eq!(original.status()["records"]["forgotten"], 4);
    original.run(&["stop"]).ok();
    let bytes = original.read_bytes("home/state/store.db");
    for pages in [0, 150, bytes.len() / PAGE / 2] {
        let sql = "SELECT total(ncell) FROM dbstat WHERE name = 'records' AND pagetype = 'leaf' AND pageno <= ?";
        let left: f64 = original.store().query_one(sql, [pages], |row| row.get(0)).unwrap();
        let sandbox = copy_of(&original, &backend);
        sandbox.write("home/state/store.db", &bytes[..pages * PAGE]);
        let said = sandbox.run(&["report"]).ok().all();
        assert!(said.contains("were lost"), "{said}");
        // Four rows are those of the forgotten prompt, request, reply and turn.
        let kept = sandbox.events().len();
        assert!(kept as f64 >= left - 4.0, "{kept} of {left} in {pages} pages");
        Transcript::new("gone", "2026-03-01T10:00:00Z")
            .prompt("words")
            .answer([1, 1])
            .save(&sandbox);
        assert_eq!(sandbox.import()["sessions_forgotten"], 1);
    }
}
