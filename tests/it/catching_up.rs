//! History reaches the store without an `import`.

use std::io::Write;

use crate::support::backend::Backend;
use crate::support::transcript::Transcript;
use crate::support::*;

const AUTO: &str = "[import]\nauto = true\n";
const TOKENS: [i64; 2] = [1_000_000, 0];

fn session(id: &str, start: &str) -> Transcript {
    let mut transcript = Transcript::new(id, start);
    transcript.prompt("Tidy the menu.").command(TOKENS, "ls", "menu").answer(TOKENS);
    transcript
}

fn old_session(id: &str) -> Transcript {
    session(id, "2026-03-02T10:00:00Z")
}

fn minutes_ago(minutes: i64) -> String {
    jiff::Timestamp::from_second(now() / 1_000_000_000 - minutes * 60).unwrap().to_string()
}

fn session_ids(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.run(&["sessions", "--json"]).ok().json();
    let mut ids = Vec::from_iter(
        listed.as_array().unwrap().iter().map(|it| text(it, "session_id").to_owned()),
    );
    ids.sort();
    ids
}

/// Unlike a question, this imports nothing.
fn records_kept(sandbox: &Sandbox) -> i64 {
    sandbox.status()["records"]["kept"].as_i64().unwrap()
}

#[test]
fn a_question_reads_the_history_and_says_so_once() {
    let sandbox = Sandbox::new("[import]");
    old_session("first").save(&sandbox);
    let told = sandbox.run(&["report", "--json"]).ok();
    assert_eq!(told.json()["total"]["requests"], 2);
    for words in ["Read 1 file", "~/claude/projects", "~/home/state/store.db", "import.auto"] {
        assert!(told.all().contains(words), "{}", told.all());
    }
    assert!(!sandbox.path("claude/settings.json").exists());

    old_session("second").save(&sandbox);
    let silent = sandbox.run(&["report", "--json"]).ok();
    assert_eq!(silent.json()["total"]["requests"], 4);
    assert_eq!(silent.all(), silent.out());

    std::fs::remove_dir_all(sandbox.path("claude")).unwrap();
    assert_eq!(session_ids(&sandbox), ["first", "second"]);

    sandbox.run(&["uninstall", "--purge"]).ok();
    assert!(!sandbox.path("home/state").exists());
}

#[test]
fn with_nothing_new_a_question_needs_no_daemon_and_with_a_new_row_it_counts_that() {
    let sandbox = Sandbox::new(AUTO);
    let mut transcript = old_session("first");
    transcript.save(&sandbox);
    session_ids(&sandbox);
    sandbox.run(&["stop"]).ok();
    sandbox.configure(&format!("[budget]\ndaily_usd = 5\n{AUTO}"));
    assert_eq!(session_ids(&sandbox), ["first"]);
    assert_eq!(sandbox.daemon_pid(), None);

    transcript.prompt("And the footer.").answer(TOKENS);
    let path = sandbox.path("claude/projects/shop/first.jsonl");
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    transcript.rows[4..].iter().for_each(|row| writeln!(file, "{row}").unwrap());
    assert_eq!(sandbox.run(&["report", "--json"]).json()["total"]["requests"], 3);
}

#[test]
fn a_store_that_was_deleted_is_filled_again() {
    let sandbox = Sandbox::new(AUTO);
    old_session("first").save(&sandbox);
    session_ids(&sandbox);
    sandbox.run(&["stop"]).ok();
    std::fs::remove_file(sandbox.path("home/state/store.db")).unwrap();
    assert_eq!(session_ids(&sandbox), ["first"]);
}

#[test]
fn it_is_off_when_the_config_says_so_or_is_broken_and_for_samples() {
    for config in
        ["[import]\nauto = false", "sample = true\n[import]", "[import]\n[capture]\nexclude = 5"]
    {
        let sandbox = Sandbox::new(config);
        old_session("first").save(&sandbox);
        assert_eq!(session_ids(&sandbox), [""; 0], "{config}");
    }
}

#[test]
fn what_is_kept_out_or_forgotten_stays_out_and_nothing_is_exported() {
    let backend = Backend::start();
    let rules = format!("[capture]\nexclude = ['/nowhere/client']\n{AUTO}");
    let sandbox = Sandbox::exporting(&backend.url, &rules);
    let mut private = old_session("private");
    private.rows.iter_mut().for_each(|row| row["cwd"] = "/nowhere/client".into());
    for transcript in [private, old_session("forgotten"), session("kept", &minutes_ago(5))] {
        transcript.save(&sandbox);
    }
    // No question has read this session yet.
    sandbox.run(&["forget", "--session", "forgotten", "--yes"]).ok();
    old_session("forgotten").prompt("More.").answer(TOKENS).save(&sandbox);
    assert_eq!(session_ids(&sandbox), ["kept"]);
    sandbox.finish();
    assert_eq!(sandbox.logs_account()["delivered"], 0);
}

#[test]
fn what_is_older_than_the_store_keeps_comes_only_by_an_import() {
    let sandbox = Sandbox::new(&format!("[store]\nmax_age = '7d'\n{AUTO}"));
    old_session("old").save(&sandbox);
    session("new", &minutes_ago(60)).save(&sandbox);
    assert_eq!(session_ids(&sandbox), ["new"]);
    assert_eq!(sandbox.import()["files"], 1);
    assert_eq!(session_ids(&sandbox), ["new", "old"]);
}

#[test]
fn the_daemon_catches_up_in_the_folders_that_a_shell_has_named() {
    let sandbox = Sandbox::new(AUTO);
    old_session("first").save(&sandbox);
    session_ids(&sandbox);
    sandbox.run(&["stop"]).ok();
    let of_one = records_kept(&sandbox);

    old_session("second").save(&sandbox);
    // The shell has moved the agent's folder, so this one is not its history.
    sandbox.write_rows(".claude/projects/shop/other.jsonl", &old_session("other").rows);
    sandbox.flush();
    eventually("the daemon has imported", || records_kept(&sandbox) == 2 * of_one);
    assert_eq!(sandbox.import()["files"], 0);
    assert_eq!(session_ids(&sandbox), ["first", "second"]);
}

#[test]
fn a_shell_without_the_variables_finds_the_same_files_and_reads_none_again() {
    let sandbox = Sandbox::new(AUTO);
    old_session("first").save(&sandbox);
    session_ids(&sandbox);
    let mut import = sandbox.command(&["import", "--json"]);
    let summary = Ran(import.env_remove("CLAUDE_CONFIG_DIR").output().unwrap()).json();
    assert_eq!([&summary["files"], &summary["files_unchanged"]], [0, 1]);
}

#[test]
fn questions_at_once_count_everything_once() {
    let sandbox = Sandbox::new(AUTO);
    (0..20).for_each(|number| old_session(&format!("s{number}")).save(&sandbox));
    let requests = || sandbox.run(&["report", "--json"]).json()["total"]["requests"].take();
    std::thread::scope(|scope| {
        for asking in [(); 4].map(|()| scope.spawn(requests)) {
            assert_eq!(asking.join().unwrap(), 40);
        }
    });
}

#[test]
fn an_event_that_was_imported_before_its_hook_came_is_exported_and_counts_once() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, AUTO);
    let mut transcript = session("s1", &minutes_ago(1));
    transcript.save(&sandbox);
    let imported = sandbox.events();
    assert!(imported.iter().all(|record| record["imported"] == true));

    sandbox.spool_hooks_of(&imported);
    sandbox.finish();
    // The agent writes on, which has the next question look at the session again.
    transcript.row(json!({"type": "system", "subtype": "informational"})).save(&sandbox);
    let records = sandbox.events();
    let counted = [
        closings(&records),
        of_type(&records, "ModelRequest"),
        of_type(&records, "UserPromptSubmit"),
        of_type(&records, "TurnSummary"),
    ];
    assert_eq!(counted.each_ref().map(Vec::len), [1, 2, 1, 1], "{records:#?}");
    assert!(counted.iter().flatten().all(|record| record["imported"].is_null()), "{records:#?}");
    assert_eq!(sandbox.logs_account()["delivered"], records.len());
}

#[test]
fn a_link_is_followed_and_a_circle_of_links_ends() {
    let sandbox = Sandbox::new(AUTO);
    old_session("first").save(&sandbox);
    std::fs::create_dir(sandbox.path("elsewhere")).unwrap();
    for (link, target) in
        [("claude/projects/linked", "elsewhere"), ("elsewhere/back", "claude/projects")]
    {
        std::os::unix::fs::symlink(sandbox.path(target), sandbox.path(link)).unwrap();
    }
    assert_eq!(session_ids(&sandbox), ["first"]);
    sandbox.write_rows("elsewhere/second.jsonl", &old_session("second").rows);
    assert_eq!(session_ids(&sandbox), ["first", "second"]);
}

#[test]
fn of_a_database_that_has_changed_each_session_that_went_on_is_read() {
    let sandbox = Sandbox::new(AUTO);
    let database = sandbox.write_database(
        ".copilot/session-store.db",
        "PRAGMA journal_mode = WAL;
         CREATE TABLE assistant_usage_events (id, session_id, model, input_tokens, output_tokens, created_at)",
    );
    for (id, session) in [(1, "s1"), (2, "s1"), (3, "s2"), (4, "s2"), (5, "s1")] {
        let sql = "INSERT INTO assistant_usage_events VALUES (?1, ?2, 'own', ?1, 1, '2026-09-01T10:00:0' || ?1 || 'Z')";
        database.execute(sql, rusqlite::params![id, session]).unwrap();
        assert_eq!(sandbox.run(&["report", "--json"]).json()["total"]["requests"], id);
    }
}

#[test]
fn a_second_folder_is_told_of_and_its_sessions_resume_from_any_shell() {
    let sandbox = Sandbox::new(AUTO);
    old_session("first").save(&sandbox);
    session_ids(&sandbox);
    sandbox.write_rows("work/projects/shop/second.jsonl", &old_session("second").rows);
    let mut at_work = sandbox.command(&["sessions"]);
    let told = Ran(at_work.env("CLAUDE_CONFIG_DIR", sandbox.path("work")).output().unwrap()).all();
    assert!(told.contains("in ~/work/projects"), "{told}");

    let shown = sandbox.run(&["show", "second", "--json"]).json();
    let setting = format!("CLAUDE_CONFIG_DIR={}", sandbox.path("work").display());
    let words = shlex::split(text(&shown, "resume")).unwrap();
    assert_eq!(words[3..], ["env", &setting, "claude", "--resume", "second"]);
}

#[test]
fn a_turn_without_hooks_that_follows_one_with_hooks_at_once_is_taken() {
    let sandbox = Sandbox::new(AUTO);
    let mut transcript = old_session("s1");
    transcript.prompt("And the footer.").command(TOKENS, "pwd", "/").answer(TOKENS).save(&sandbox);
    let time_of = |row: usize| history::nanos(text(&transcript.rows[row], "timestamp"));
    for (row, event) in [(0, "UserPromptSubmit"), (3, "Stop"), (3, "SessionEnd")] {
        sandbox.spool("claude-code", time_of(row), &payload(event, json!({"prompt_id": "turn-1"})));
    }
    sandbox.finish();
    let records = sandbox.events();
    assert_eq!(of_type(&records, "UserPromptSubmit").len(), 2);
    assert_eq!(table(&closings(&records), &["bash_cli"]), json!([["pwd"]]));
}

#[test]
fn a_session_that_began_hours_later_in_anothers_file_has_its_replies() {
    let sandbox = Sandbox::new(AUTO);
    let mut host = old_session("host");
    host.rows.extend(session("guest", "2026-03-02T15:00:00Z").rows);
    host.save(&sandbox);
    assert!(sandbox.run(&["show", "guest"]).ok().out().contains("agent: Done."));
}

#[test]
fn another_users_store_gets_this_ones_history_only_when_asked() {
    let sandbox = Sandbox::new(AUTO);
    old_session("theirs").save(&sandbox);
    session_ids(&sandbox);
    sandbox.run(&["stop"]).ok();
    sandbox.write_rows("guest/.claude/projects/shop/mine.jsonl", &old_session("mine").rows);
    let as_guest = |arguments: &[&str]| {
        let mut command = sandbox.command(arguments);
        command.env("HOME", sandbox.path("guest")).env_remove("CLAUDE_CONFIG_DIR");
        Ran(command.output().unwrap()).ok()
    };
    let asked = as_guest(&["report", "--json"]);
    assert_eq!(asked.json()["total"]["requests"], 2);
    assert!(asked.all().contains("`hooktel import` adds yours"), "{}", asked.all());
    as_guest(&["import"]);
    let asked = as_guest(&["report", "--json"]);
    assert_eq!(asked.json()["total"]["requests"], 4);
    assert!(!asked.all().contains("adds yours"), "{}", asked.all());
}

#[test]
fn the_store_of_each_release_keeps_its_records_when_history_is_added() {
    let of_0_1_1 = include_bytes!("../data/format-1/store.db").to_vec();
    let of_0_2_0 = gunzip(include_bytes!("../data/format-4/store.db.gz"));
    for store in [of_0_1_1, of_0_2_0] {
        let sandbox = Sandbox::new("");
        sandbox.write("home/state/store.db", &store);
        let before = sandbox.events();
        assert!(!before.is_empty());

        let sandbox = Sandbox::new(AUTO);
        sandbox.write("home/state/store.db", &store);
        session("new", &minutes_ago(5)).save(&sandbox);
        let after = sandbox.events();
        assert!(before.iter().all(|record| after.contains(record)));
        assert!(after.iter().any(|record| record["session_id"] == "new"));
    }
}
