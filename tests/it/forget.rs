//! `forget` deletes the bytes, keeps the accounts whole, and is not undone by `import`.

use crate::support::backend::{Backend, Behaviour};
use crate::support::corpus::Scenario;
use crate::support::transcript::Transcript;
use crate::support::*;

const KEEPS_ALL: &str = "[store]\ncontent = 'full'\nmax_age = '100y'";

fn forget(sandbox: &Sandbox, subject: &[&str]) -> Value {
    sandbox.run(&[&["forget", "--yes", "--json"], subject].concat()).ok().json()
}

fn hook_in(sandbox: &Sandbox, session: &str, project: &str, mut payload: Value) {
    payload["session_id"] = session.into();
    payload["cwd"] = format!("/nowhere/{project}").into();
    sandbox.hook(&payload);
}

#[track_caller]
fn assert_gone(sandbox: &Sandbox, words: &[&str]) {
    let kept = sandbox.kept_bytes();
    for word in words {
        assert!(!contains(&kept, word), "{word} is still there");
    }
}

#[test]
fn a_session_goes_from_the_store_its_log_and_the_queues_and_is_never_sent() {
    for (name, project) in [("claude-code/skills", "demo-cc"), ("codex/default", "demo-codex")] {
        let backend = Backend::start();
        backend.always(Behaviour::status(503, "down"));
        let sandbox = Sandbox::exporting(&backend.url, &format!("content = 'full'\n{KEEPS_ALL}"));
        let (unwanted, other) = (Scenario::named(name), Scenario::named("codex/minimal"));
        unwanted.play(&sandbox);
        unwanted.post_native(&sandbox);
        hook_in(&sandbox, "kept", "shop", bash("PostToolUse", "c1", "cargo test"));
        let hooks = unwanted.hooks();
        let session = text(&hooks[0], "session_id");
        let call = hooks.iter().find_map(|hook| hook["tool_use_id"].as_str()).unwrap();
        assert!(contains(&sandbox.kept_bytes(), session));

        let outcome = forget(&sandbox, &["--session", &session[..14]]);
        assert_eq!(json!([outcome["sessions"], outcome["already_sent"]]), json!([1, {"main": 0}]));
        assert_gone(&sandbox, &[session, call, project]);
        let status = sandbox.status();
        assert_eq!(status["records"]["forgotten"], outcome["records"]);

        backend.received().requests.clear();
        backend.always(Behaviour::Accept);
        other.post_native(&sandbox);
        sandbox.finish();
        let sent = backend.all_bytes();
        assert!(
            !contains(&sent, session) && !contains(&sent, call) && contains(&sent, "cargo test")
        );
        let status = sandbox.status();
        let queue = &status["exporters"]["main"]["streams"]["native_logs"];
        let accounted = queue["delivered"].as_i64().unwrap() + queue["filtered"].as_i64().unwrap();
        assert_eq!(status["gateway"]["counts"]["logs.queued"], accounted);

        let transcripts = unwanted.transcripts();
        let import = ["import", "--json", "--agent", unwanted.agent, transcripts.to_str().unwrap()];
        let summary = sandbox.run(&import).ok().json();
        assert_eq!([&summary["records_added"], &summary["sessions_forgotten"]], [0, 1]);
        unwanted.post_native(&sandbox);
        sandbox.finish();
        assert_gone(&sandbox, &[session, call]);
    }
}

#[test]
fn a_record_without_a_span_has_not_been_sent_to_a_backend_of_traces() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, &format!("signals = ['traces']\n{KEEPS_ALL}"));
    hook_in(&sandbox, "s1", "shop", payload("SessionStart", json!({})));
    hook_in(&sandbox, "s1", "shop", bash("PostToolUse", "c1", "cargo test"));
    sandbox.finish();
    let outcome = forget(&sandbox, &["--session", "s1"]);
    // The call and its turn have spans, and the session's start has none.
    assert_eq!(json!([outcome["records"], outcome["already_sent"]]), json!([3, {"main": 2}]));
}

#[test]
fn a_project_takes_its_open_calls_totals_findings_and_set_up_with_it() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, KEEPS_ALL);
    sandbox.write("acme/.claude/skills/takeover/SKILL.md", "Bid.");
    let in_acme = |mut payload: Value| {
        payload["cwd"] = sandbox.path("acme").to_str().unwrap().into();
        sandbox.hook(&payload);
    };
    in_acme(payload("SessionStart", json!({"source": "startup"})));
    for number in 0..12 {
        let mut call = bash("PostToolUseFailure", &format!("c{number}"), "mergerctl bid");
        call["error"] = "Exit code 1\nthe bid is too low".into();
        in_acme(call);
    }
    in_acme(bash("PreToolUse", "open", "mergerctl wait"));
    hook_in(&sandbox, "s2", "shop", bash("PostToolUse", "c1", "cargo test"));
    hook_in(&sandbox, "s2", "acme", bash("PostToolUse", "c2", "mergerctl peek"));
    sandbox.flush();
    assert!(!of_type(&sandbox.events(), "Finding").is_empty());
    let traces = ["acme", "mergerctl", "takeover", "too low"];
    assert!(traces.iter().all(|word| contains(&sandbox.kept_bytes(), word)));

    hook_in(&sandbox, "s2", "shop", payload("SessionEnd", json!({})));
    sandbox.flush();
    let outcome = forget(&sandbox, &["--project", "acme"]);
    assert_eq!([&outcome["sessions"], &outcome["sessions_in_part"]], [1, 1]);
    assert_eq!(outcome["already_sent"]["main"], outcome["records"]);
    assert_gone(&sandbox, &traces);
    assert_eq!(table(&closings(&sandbox.events()), &["summary"]), json!([["cargo test"]]));

    in_acme(bash("PostToolUse", "later", "git status"));
    sandbox.finish();
    assert_eq!(closings(&sandbox.events()).len(), 2);
    assert_eq!(sandbox.logs_account()["pending"], 0);
}

#[test]
fn all_before_a_time_goes_and_a_session_that_spans_it_keeps_the_rest() {
    let sandbox = Sandbox::new(KEEPS_ALL);
    let mut spanning = Transcript::new("spanning", "2026-03-01T10:00:00Z");
    spanning.prompt("early words").command([5, 5], "earlytool", "ok").answer([1, 1]);
    spanning.pause(7200).prompt("late words").command([7, 7], "git log", "ok").answer([2, 2]);
    spanning.save(&sandbox);
    Transcript::new("ancient", "2026-01-01T10:00:00Z").prompt("old").answer([1, 1]).save(&sandbox);
    sandbox.import();
    let is_late = |record: &&Value| text(record, "time") > "2026-03-01T11";
    let late: Vec<Value> = sandbox.events().iter().filter(is_late).cloned().collect();

    let outcome = forget(&sandbox, &["--before", "2026-03-01T11:00:00Z"]);
    assert_eq!([&outcome["sessions"], &outcome["sessions_in_part"]], [1, 1]);
    let summary = sandbox.import();
    assert_eq!([&summary["records_added"], &summary["records_removed"]], [0, 0]);
    assert_eq!(sandbox.events(), late);
    assert_gone(&sandbox, &["early words", "earlytool", "ancient"]);

    // Retention takes the empty rows, which must count once.
    sandbox.configure("[store]\nmax_age = '1ms'");
    eventually("all expires", || sandbox.status()["records"]["kept"] == 0);
    sandbox.configure(KEEPS_ALL);
    sandbox.import();
    assert_eq!(sandbox.events().len(), late.len());
}

#[test]
fn it_asks_first_and_says_what_a_backend_has() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    sandbox.hook(&payload("SessionStart", json!({"prompt_id": null})));
    sandbox.finish();
    for answer in ["", "n\n", "\n", "yes please\n"] {
        let asked = sandbox.pipe(&["forget", "--project", "shop"], answer);
        assert_eq!((asked.code(), sandbox.events().len()), (1, 1), "{answer}");
        let warning = format!("(now {}/otlp) was already sent 1 of these records", backend.url);
        assert!(asked.all().contains(&warning), "{}", asked.all());
    }
    for slip in [["--project", "shp"], ["--session", "s2"]] {
        let refused = sandbox.run(&[&["forget", "--yes"], &slip[..]].concat());
        assert!(refused.code() == 1 && refused.all().contains("the store has no"));
    }
    assert_eq!(sandbox.run(&["forget", "--yes"]).code(), 2);
    let done = sandbox.pipe(&["forget", "--session", "last"], "Y\n").ok();
    assert!(done.out().starts_with("Deleted 1 record of 1 session."), "{}", done.out());
    assert_eq!(sandbox.events().len(), 0);
}

#[test]
fn it_names_a_backend_that_takes_only_metrics() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "signals = ['metrics']");
    sandbox.hook(&bash("PostToolUse", "c1", "bidctl raise"));
    sandbox.finish();
    assert!(contains(&backend.all_bytes(), "bidctl"));
    let said = sandbox.run(&["forget", "--yes", "--project", "shop"]).ok().out();
    assert!(said.contains("takes only metrics") && !said.contains("No backend"), "{said}");
}

#[test]
fn it_refuses_while_events_wait_in_the_spool_and_drops_those_that_come_late() {
    let sandbox = Sandbox::new("");
    sandbox.hook(&payload("SessionStart", json!({"prompt_id": null})));
    sandbox.flush();
    let before_forgetting = jiff::Timestamp::now().as_nanosecond() as i64;
    sandbox.configure("[capture]\nexclude = ['/clients'");
    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": "merger"})));
    let refused = sandbox.run(&["forget", "--yes", "--project", "shop"]);
    assert!(refused.code() == 1 && refused.all().contains("nothing was deleted"));

    sandbox.configure("");
    forget(&sandbox, &["--project", "shop"]);
    sandbox.spool("claude-code", before_forgetting, &bash("PreToolUse", "c1", "bidctl raise"));
    sandbox.hook(&payload("SessionEnd", json!({})));
    sandbox.finish();
    assert_gone(&sandbox, &["merger", "bidctl"]);
    assert_eq!(sandbox.status()["payloads"]["dropped"], json!({"forgotten": 1}));
}

#[test]
fn a_store_of_the_released_format_can_be_forgotten_whole() {
    let sandbox = Sandbox::with_long_memory();
    sandbox.write("home/state/store.db", include_bytes!("../data/format-1/store.db"));
    forget(&sandbox, &["--before", "now"]);
    sandbox.finish();
    assert_eq!(sandbox.status()["records"]["kept"], 0);
    assert_gone(&sandbox, &["claude-1", "cargo"]);
}

#[test]
fn a_running_session_that_is_forgotten_in_part_keeps_no_text_of_that_part() {
    for subject in [["--project", "acme"], ["--before", "cut"]] {
        let sandbox = Sandbox::new("");
        hook_in(&sandbox, "s1", "shop", payload("SessionStart", json!({"prompt_id": null})));
        hook_in(&sandbox, "s1", "acme", payload("UserPromptSubmit", json!({"prompt": "merger"})));
        hook_in(&sandbox, "s1", "acme", bash("PreToolUse", "c1", "bidctl raise"));
        let cut = jiff::Timestamp::now().to_string();
        hook_in(&sandbox, "s1", "shop", bash("PreToolUse", "c2", "cargo test"));
        forget(&sandbox, &subject.map(|word| if word == "cut" { &cut } else { word }));
        assert_gone(&sandbox, &["merger", "bidctl", "acme"]);

        hook_in(&sandbox, "s1", "shop", bash("PostToolUse", "c2", "cargo test"));
        hook_in(&sandbox, "s1", "shop", payload("Stop", json!({})));
        sandbox.finish();
        assert_gone(&sandbox, &["merger", "bidctl", "acme"]);
        let calls = table(&closings(&sandbox.events()), &["summary", "outcome"]);
        assert_eq!(calls, json!([["cargo test", "ok"]]));
        sandbox.status();
    }
}

#[test]
fn a_running_turn_that_began_after_the_time_stays_whole() {
    let sandbox = Sandbox::new("");
    let in_turn = |turn: &str, mut hook: Value| {
        hook["prompt_id"] = turn.into();
        sandbox.hook(&hook);
    };
    in_turn("first", payload("UserPromptSubmit", json!({"prompt": "merger"})));
    in_turn("first", payload("Stop", json!({})));
    let cut = jiff::Timestamp::now().to_string();
    in_turn("second", payload("UserPromptSubmit", json!({"prompt": "tax"})));
    in_turn("second", bash("PreToolUse", "c1", "cargo test"));
    in_turn("second", bash("PreToolUse", "c2", "cargo build"));
    forget(&sandbox, &["--before", &cut]);
    assert_gone(&sandbox, &["merger"]);

    in_turn("second", bash("PostToolUse", "c1", "cargo test"));
    sandbox.finish();
    let events = sandbox.events();
    let calls = table(&closings(&events), &["summary", "outcome"]);
    assert_eq!(calls, json!([["cargo test", "ok"], ["cargo build", "abandoned"]]));
    let turns = table(&of_type(&events, "TurnSummary"), &["summary", "turn_calls"]);
    assert_eq!(turns, json!([["tax", 2]]));
    let audit = sandbox.run(&["audit", "--expect-command", "true"]);
    assert!(audit.code() == 1 && audit.all().contains("a part of that session was forgotten"));
}

#[test]
fn the_summary_of_a_turn_that_spans_the_time_goes_with_its_prompt() {
    let sandbox = Sandbox::new(KEEPS_ALL);
    let mut transcript = Transcript::new("s1", "2026-03-01T10:59:00Z");
    transcript.prompt("merger").pause(120).command([7, 7], "git log", "ok").answer([2, 2]);
    transcript.save(&sandbox);
    sandbox.import();
    forget(&sandbox, &["--before", "2026-03-01T11:00:00Z"]);
    assert_eq!(sandbox.import()["records_added"], 0);
    assert_gone(&sandbox, &["merger"]);
    assert_eq!(closings(&sandbox.events()).len(), 1);
}

#[test]
fn a_project_takes_its_torn_payloads_marks_path_and_backups_with_it() {
    let sandbox = Sandbox::new(KEEPS_ALL);
    let project = sandbox.path("falcon");
    sandbox.write("falcon/.git/HEAD", "ref: refs/heads/main");
    sandbox.write("falcon/.claude/settings.local.json", r#"{"env": {"CLIENT": "osprey"}}"#);
    sandbox
        .write("codex/config.toml", format!("[projects.{project:?}]\ntrust_level = 'trusted'\n"));
    for scope in ["user", "local"] {
        let mut init = sandbox.command(&["init", "--scope", scope]);
        Ran(init.current_dir(&project).output().unwrap()).ok();
    }
    sandbox.free_the_port();
    let mut call = bash("PostToolUse", "c1", "ls");
    call["cwd"] = json!(project);
    sandbox.hook(&call);
    sandbox.hook_bytes("claude-code", r#"{"prompt": "the merger with kestrel"#);
    for label in ["Falcon goes live", "faster tests"] {
        sandbox.run(&["mark", label]).ok();
    }
    sandbox.command(&["doctor"]).current_dir(&project).output().unwrap();

    let outcome = forget(&sandbox, &["--project", "falcon"]);
    assert_gone(&sandbox, &["falcon", "Falcon", "osprey", "kestrel"]);
    assert_eq!(of_type(&sandbox.events(), "Mark")[0]["label"], "faster tests");
    assert!(outcome["still_wired"].to_string().contains("falcon/.claude/settings.local.json"));
    sandbox.run(&["uninstall"]).ok();
    assert!(!sandbox.path("claude/settings.json").exists());
    let codex = sandbox.read("codex/config.toml");
    assert!(codex.contains("trusted") && !codex.contains("otel"), "{codex}");
}

#[test]
fn an_automatic_mark_goes_with_its_session() {
    let sandbox = Sandbox::new(KEEPS_ALL);
    let start = |session: &str| {
        let started =
            json!({"session_id": session, "cwd": sandbox.path("project"), "source": "startup"});
        sandbox.hook(&payload("SessionStart", started));
        sandbox.flush();
    };
    start("first");
    sandbox.write("project/.claude/skills/osprey/SKILL.md", "words");
    start("second");
    assert_eq!(of_type(&sandbox.events(), "Mark").len(), 1);
    forget(&sandbox, &["--session", "second"]);
    assert!(of_type(&sandbox.events(), "Mark").is_empty());
}
