//! The spool's logs.

use crate::support::spool_logs::log_entry;
use crate::support::*;

fn note(number: i64) -> Value {
    payload("Note", json!({"tool_use_id": number.to_string(), "padding": "raw ".repeat(100)}))
}

/// The notes' numbers, in the order in which they were stored.
fn stored_numbers(sandbox: &Sandbox) -> Vec<i64> {
    let mut records = sandbox.events();
    records.sort_by_key(|record| record["id"].as_i64());
    of_type(&records, "Note").iter().map(|it| text(it, "tool_use_id").parse().unwrap()).collect()
}

#[test]
fn logs_and_files_are_stored_in_order_of_time_exactly_once_however_often_the_daemon_is_killed() {
    const COUNT: i64 = 3000;
    let sandbox = Sandbox::new("[store]\nmax_size = '4MiB'");
    let start = now();
    let mut logs = [sandbox.spool_logs(), sandbox.spool_logs()];
    for number in 0..COUNT {
        match number % 100 {
            0 => sandbox.spool("claude-code", start + number, &note(number)),
            other => logs[other as usize % 2].add("claude-code", start + number, &note(number)),
        }
    }
    logs.iter_mut().for_each(|log| log.seal());
    // A small store takes small transactions, so most of them end in the middle of a log.
    let stored = || sandbox.status()["payloads"]["stored"].as_i64().unwrap();
    let mut kills = 0;
    while stored() < COUNT {
        let before = stored();
        let mut daemon =
            sandbox.command(&["serve"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        let store = || {
            rusqlite::Connection::open_with_flags(
                sandbox.path("home/state/store.db"),
                rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
            )
        };
        let count =
            || store()?.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0));
        eventually("a transaction is committed", || count().is_ok_and(|count| count > before));
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        kills += 1;
        let spooled = sandbox.status()["payloads"]["spooled"].as_i64().unwrap();
        assert_eq!(spooled + stored(), COUNT);
    }
    assert!(kills > 1, "the daemon was never killed halfway");
    sandbox.flush();
    assert_eq!(stored_numbers(&sandbox), Vec::from_iter(0..COUNT));
    assert_eq!(sandbox.status()["payloads"]["received"], COUNT);
    eventually("no raw payload is left", || !contains(&sandbox.kept_bytes(), "raw raw"));
}

#[test]
fn a_log_that_a_power_cut_has_torn_loses_only_its_torn_entries() {
    let sandbox = Sandbox::new("");
    let [first, second, third] =
        [1, 2, 3].map(|number| log_entry("claude-code", now() + number, &note(number)));
    sandbox
        .write("home/state/spool/open", [&first[..], &second[..100], &third, &[0; 5000]].concat());
    sandbox.hook(&note(4));
    assert_eq!(stored_numbers(&sandbox), [1, 3, 4]);
    assert_eq!(sandbox.status()["payloads"]["unparsed"], 2);
}

#[test]
fn a_log_that_a_power_cut_has_emptied_leaves_a_trace() {
    let sandbox = Sandbox::new("");
    sandbox.write(&format!("home/state/spool/{:016x}{:016x}.log", now(), 1), "");
    assert_eq!(of_type(&sandbox.events(), "Unparsed").len(), 1);
}

#[test]
fn a_hook_that_is_stopped_with_the_lock_holds_up_neither_other_hooks_nor_the_daemon() {
    let sandbox = Sandbox::new("");
    let log = sandbox.write("home/state/spool/open", log_entry("claude-code", now(), &note(1)));
    assert_eq!(sandbox.status()["payloads"]["spooled"], 1);
    let held = std::fs::File::open(log).unwrap();
    held.lock().unwrap();
    sandbox.hook(&note(2));
    assert_eq!(stored_numbers(&sandbox), [1, 2]);
}

#[test]
fn hooks_seal_full_logs_while_no_daemon_stores_and_a_raw_payload_goes_once_it_is_stored() {
    let sandbox = Sandbox::new("");
    let daemon_lock = std::fs::File::open(sandbox.write("home/state/daemon.lock", "")).unwrap();
    daemon_lock.lock().unwrap();
    for number in 0..10 {
        let size = if number == 5 { 20_000 } else { 10_000 };
        let more = json!({"tool_use_id": number.to_string(), "padding": "raw ".repeat(size)});
        sandbox.hook(&payload("Note", more));
    }
    // The largest has its own file, and the others fill two logs and begin a third.
    assert_eq!(std::fs::read_dir(sandbox.path("home/state/spool")).unwrap().count(), 4);
    assert_eq!(sandbox.status()["payloads"]["spooled"], 10);
    daemon_lock.unlock().unwrap();
    sandbox.flush();
    assert!(!contains(&sandbox.kept_bytes(), "raw raw"));
    assert_eq!(stored_numbers(&sandbox), Vec::from_iter(0..10));
}
