//! `import` skips a file only if reading it again would change nothing.

use crate::histories::{answered, called, figures, returned, said};
use crate::support::history::*;
use crate::support::transcript::Transcript;
use crate::support::*;

const START: &str = "2026-03-01T10:00:00Z";

fn session(id: &str, start: &str) -> Transcript {
    let mut session = Transcript::new(id, start);
    session.prompt("words").command([1, 1], "make", "done").answer([1, 1]);
    session
}

/// Imports, and gives how many files were read and how many were skipped. Reading all of them
/// afterwards must change nothing, and must report the same.
#[track_caller]
fn import(sandbox: &Sandbox) -> [u64; 2] {
    let summary = sandbox.import();
    let whole = sandbox.run(&["import", "--reread", "--json"]).ok().json();
    for name in ["records_added", "records_corrected", "records_removed", "files_unchanged"] {
        assert_eq!(whole[name], 0, "{whole}");
    }
    let states = ["troubles", "rows_not_understood", "sessions_left_out", "sessions_forgotten"];
    for name in states.into_iter().chain(["files_already_captured", "sessions_that_disagree"]) {
        assert_eq!(summary[name], whole[name], "{name}");
    }
    ["files", "files_unchanged"].map(|name| summary[name].as_u64().unwrap())
}

#[test]
fn only_the_family_of_a_file_that_grew_is_read_again() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("sessions-codex-old-subagent");
    let mut growing = session("s1", START);
    growing.save(&sandbox);
    session("s2", START).save(&sandbox);
    assert_eq!(import(&sandbox), [4, 0]);
    assert_eq!(import(&sandbox), [0, 4]);
    let said = sandbox.run(&["import"]).ok().out();
    assert!(said.contains("skipped 4 files that had not changed"), "{said}");

    growing.prompt("more").answer([1, 1]).save(&sandbox);
    assert_eq!(import(&sandbox), [1, 3]);
    let subagent = files_under(&sandbox.path("codex")).pop().unwrap();
    std::fs::write(&subagent, std::fs::read(&subagent).unwrap()).unwrap();
    assert_eq!(import(&sandbox), [2, 2]);
    std::fs::remove_file(subagent).unwrap();
    assert_eq!(import(&sandbox), [1, 2]);
}

#[test]
fn every_format_is_skipped_when_it_is_unchanged() {
    for case in std::fs::read_dir(cases_folder()).unwrap().flatten() {
        let name = case.file_name().into_string().unwrap();
        if case.path().join("home").exists() {
            let alone = Sandbox::new("");
            alone.copy_case(&name);
            let [read, _] = import(&alone);
            assert_eq!(import(&alone), [0, read], "{name}");
        }
    }
}

#[test]
fn a_narrower_import_leaves_the_others_files_unchanged() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("tokens-codex-fork-replay");
    session("s1", START).save(&sandbox);
    let import_of = |more: &[&str]| {
        let summary = sandbox.run(&[&["import", "--json"], more].concat()).ok().json();
        json!([summary["files"], summary["files_unchanged"]])
    };
    assert_eq!(import_of(&["--since", "1d"]), json!([0, 0]));
    assert_eq!(import_of(&["--agent", "codex"]), json!([2, 0]));
    assert_eq!(import_of(&[]), json!([1, 2]));
    assert_eq!(import_of(&["--since", "1d"]), json!([0, 0]));
    let folder = sandbox.path("codex/sessions");
    for expected in [json!([2, 0]), json!([0, 2])] {
        assert_eq!(import_of(&["--agent", "codex", folder.to_str().unwrap()]), expected);
    }
    assert_eq!(import(&sandbox), [0, 3]);
}

#[test]
fn another_config_or_program_reads_everything_again() {
    let mut sandbox = Sandbox::new("[capture]\nexclude = ['/nowhere']");
    session("secret-session", START).save(&sandbox);
    assert_eq!(import(&sandbox), [1, 0]);
    assert_eq!(import(&sandbox), [0, 1]);
    let kept = sandbox.kept_bytes();
    assert!(!contains(&kept, "secret-session") && !contains(&kept, "shop"));

    for config in ["", crate::support::transcript::PRICED] {
        sandbox.configure(config);
        assert_eq!(import(&sandbox), [1, 0]);
    }
    assert_eq!(figures(&sandbox.events())["requests"], 2);
    let copy = sandbox.path("another-hooktel");
    assert!(sandbox.as_user("cp").arg(&sandbox.program).arg(&copy).status().unwrap().success());
    sandbox.program = copy;
    assert_eq!(import(&sandbox), [0, 1]);
    let mut make_longer = sandbox.as_user("sh");
    make_longer.args(["-c", "cp $0 $0.new && echo >> $0.new && mv $0.new $0"]);
    assert!(make_longer.arg(&sandbox.program).status().unwrap().success());
    assert_eq!(import(&sandbox), [1, 0]);
}

#[test]
fn a_damaged_row_is_reported_while_its_file_is_unchanged() {
    let sandbox = Sandbox::new("");
    let rows = format!("{}\n{{\"cut\n{}\n", said(0, json!("Tidy.")), answered(1));
    sandbox.write_old("claude/projects/p/s1.jsonl", rows);
    assert_eq!(import(&sandbox), [1, 0]);
    assert_eq!(import(&sandbox), [0, 1]);
    assert_eq!(sandbox.import()["troubles"][0]["cause"], "a row is damaged");
    assert!(sandbox.run(&["status"]).out().contains("a row is damaged"));
}

#[test]
fn a_file_is_read_once_more_when_its_session_can_no_longer_be_running() {
    let sandbox = Sandbox::new("");
    let file = sandbox
        .write_rows("claude/projects/p/s1.jsonl", &[said(0, json!("Go.")), called(1, "Read")]);
    let almost_a_day = std::time::Duration::from_secs(86_400 - 5);
    let written = std::time::SystemTime::now() - almost_a_day;
    std::fs::File::open(file).unwrap().set_modified(written).unwrap();
    sandbox.import();
    eventually("the open call is closed", || {
        sandbox.import();
        closings(&sandbox.events()).len() == 1
    });
}

#[test]
fn a_file_that_a_reader_consults_counts_as_its_history_does() {
    let sandbox = Sandbox::new("");
    let mut rows = [said(0, json!("Look.")), answered(1)];
    for row in &mut rows {
        (row["isSidechain"], row["agentId"]) = (true.into(), "a1".into());
    }
    sandbox.write_rows("claude/projects/p/s1/subagents/agent-a1.jsonl", &rows);
    session("s2", START).save(&sandbox);
    import(&sandbox);
    sandbox
        .write("claude/projects/p/s1/subagents/agent-a1.meta.json", r#"{"agentType": "Explore"}"#);
    assert_eq!(import(&sandbox), [1, 1]);
    assert!(sandbox.events().iter().any(|record| record["in_subagent_type"] == "Explore"));

    let time = json!({"created": 1_790_000_000_000_i64, "completed": 1_790_000_000_900_i64});
    let write = |name: &str, value: Value| {
        sandbox.write_old(&format!(".local/share/opencode/storage/{name}.json"), value.to_string())
    };
    write("session/p/ses_a", json!({"directory": "/gone/menus", "time": time}));
    for message in ["1", "2"] {
        let reply = json!({"role": "assistant", "time": time, "tokens": {"input": 10}});
        write(&format!("message/ses_a/{message}"), reply);
        assert_eq!(import(&sandbox), [1, 2]);
    }
}

#[test]
fn a_file_outside_the_agents_places_can_be_consulted_too() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("project-gemini-copied-chats");
    std::fs::remove_dir_all(sandbox.path(".gemini/tmp").join("ab".repeat(32))).unwrap();
    std::fs::remove_file(sandbox.path(".gemini/tmp/teashop/.project_root")).unwrap();
    import(&sandbox);
    assert_eq!(import(&sandbox), [0, 1]);
    sandbox.write(".gemini/projects.json", r#"{"projects": {"/gone/menus": "teashop"}}"#);
    assert_eq!(import(&sandbox), [1, 0]);
    assert_eq!(import(&sandbox), [0, 1]);
}

#[test]
fn a_change_that_is_only_in_a_databases_log_is_seen() {
    let sandbox = Sandbox::new("");
    let database = sandbox.write_database(
        ".copilot/session-store.db",
        "PRAGMA journal_mode = WAL;
         CREATE TABLE assistant_usage_events (id, session_id, model, input_tokens, output_tokens, created_at)",
    );
    for id in [1, 2] {
        let sql = "INSERT INTO assistant_usage_events VALUES (?1, 's1', 'own', ?1, 1, '2026-09-01T10:00:02Z')";
        database.execute(sql, [id]).unwrap();
        assert_eq!(import(&sandbox), [1, 0]);
        assert_eq!(import(&sandbox), [0, 1]);
    }
    assert_eq!(figures(&sandbox.events())["requests"], 2);
}

#[test]
fn a_request_with_the_id_of_one_in_an_unchanged_file_is_told_from_a_copy() {
    let sandbox = Sandbox::new("");
    let save = |session: &str, start: i64, input_tokens: i64| {
        let mut rows = [said(start, json!("Tidy.")), answered(start + 1)];
        (rows[1]["requestId"], rows[1]["message"]["id"]) = ("req_1".into(), "msg_1".into());
        rows[1]["message"]["usage"]["input_tokens"] = input_tokens.into();
        rows.iter_mut().for_each(|row| row["sessionId"] = session.into());
        sandbox.write_rows(&format!("claude/projects/p/{session}.jsonl"), &rows);
    };
    save("s1", 0, 7);
    import(&sandbox);
    save("s2", 100, 8);
    assert_eq!(import(&sandbox), [1, 1]);
    save("s3", 200, 7);
    assert_eq!(import(&sandbox), [1, 2]);
    assert_eq!(figures(&sandbox.events())["requests_by_session"], json!({"s1": 1, "s2": 1}));
    // The later ones were judged by what the first one had.
    save("s1", 0, 9);
    assert_eq!(import(&sandbox), [3, 0]);
    assert_eq!(figures(&sandbox.events())["requests"], 3);
}

#[test]
fn what_a_new_file_says_of_a_repository_reaches_the_unchanged_sessions_in_it() {
    let sandbox = Sandbox::new("");
    session("s1", START).save(&sandbox);
    let mut elsewhere = [said(0, json!("Tidy.")), answered(1)];
    elsewhere.iter_mut().for_each(|row| row["sessionId"] = "s2".into());
    sandbox.write_rows("claude/projects/p/s2.jsonl", &elsewhere);
    import(&sandbox);
    let git = json!({"repository_url": "https://example.com/pat/teashop.git"});
    let start = json!({"id": "t1", "timestamp": START, "cwd": "/nowhere/shop", "git": git});
    let head = json!({"timestamp": START, "type": "session_meta", "payload": start});
    sandbox.write_rows("codex/sessions/rollout-t1.jsonl", &[head]);
    assert_eq!(import(&sandbox), [2, 1]);
    assert!(sandbox.events().iter().all(|record| record["project"] != "shop"));
}

#[test]
fn a_session_that_hooks_have_added_to_is_read_again() {
    let sandbox = Sandbox::with_long_memory();
    let rows = [said(0, json!("Tidy.")), called(1, "Read"), returned(2, 1), answered(3)];
    sandbox.write_rows("claude/projects/p/s1.jsonl", &rows);
    session("s2", START).save(&sandbox);
    import(&sandbox);
    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": "Go on.", "prompt_id": "t2"})));
    // While the daemon follows a session, time alone changes what is left to it.
    for _ in 0..2 {
        assert_eq!(import(&sandbox), [1, 1]);
    }
    sandbox.hook(&payload("SessionEnd", json!({})));
    sandbox.finish();
    assert_eq!(import(&sandbox), [1, 1]);
    eventually("it is skipped", || import(&sandbox) == [0, 2]);
}

#[test]
fn what_retention_has_removed_is_imported_again() {
    let sandbox = Sandbox::new("[store]\nmax_age = '3d'");
    session("s1", START).save(&sandbox);
    session("s2", "2026-03-02T10:00:00Z").save(&sandbox);
    import(&sandbox);
    let before = sandbox.events().len();
    sandbox.run(&["stop"]).ok();
    let sql =
        "UPDATE records SET stamp = 0 WHERE id <= (SELECT min(id) FROM records WHERE session = 1)";
    sandbox.store().execute_batch(sql).unwrap();
    sandbox.flush();
    eventually("one record goes", || sandbox.events().len() == before - 1);
    assert_eq!(import(&sandbox), [1, 1]);
    assert_eq!(sandbox.events().len(), before);
}

#[test]
fn a_repair_and_forget_have_everything_read_again() {
    let sandbox = Sandbox::new("");
    for id in ["gone", "kept"] {
        session(id, START).save(&sandbox);
    }
    import(&sandbox);
    sandbox.run(&["forget", "--session", "gone", "--yes"]).ok();
    assert_eq!(import(&sandbox), [2, 0]);
    assert_eq!(import(&sandbox), [0, 2]);

    let before = figures(&sandbox.events());
    sandbox.run(&["stop"]).ok();
    let sql = "SELECT max(pageno) FROM dbstat WHERE name = 'records' AND pagetype = 'leaf'";
    let page = sandbox.store().query_one(sql, [], |row| row.get(0)).unwrap();
    crate::damage::zero_page(&sandbox, page);
    sandbox.run(&["doctor"]);
    assert_eq!(import(&sandbox), [2, 0]);
    assert_eq!(figures(&sandbox.events()), before);
}
