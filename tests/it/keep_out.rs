//! A session that the capture rules leave out leaves nothing but a count, by every route.

use crate::support::backend::Backend;
use crate::support::corpus::Scenario;
use crate::support::recording::{Capture, Recording};
use crate::support::transcript::Transcript;
use crate::support::*;

fn exporting_all(backend: &Backend, rules: &str) -> Sandbox {
    let more = format!(
        "content = 'full'\n[store]\ncontent = 'full'\nmax_age = '100y'\n[capture]\n{rules}"
    );
    Sandbox::exporting(&backend.url, &more)
}

fn prompt(session: &str, folder: &str, words: &str) -> Value {
    payload("UserPromptSubmit", json!({"session_id": session, "cwd": folder, "prompt": words}))
}

fn prompts(sandbox: &Sandbox) -> Value {
    table(&of_type(&sandbox.events(), "UserPromptSubmit"), &["summary"])
}

fn session_of(scenario: &Scenario) -> String {
    text(&scenario.hooks()[0], "session_id").to_owned()
}

#[track_caller]
fn assert_no_trace(sandbox: &Sandbox, backend: &Backend, words: &[&str]) {
    let (kept, sent) = (sandbox.kept_bytes(), backend.all_bytes());
    for word in words {
        assert!(!contains(&kept, word), "{word} is stored");
        assert!(!contains(&sent, word), "{word} was sent");
    }
}

#[test]
fn hooks_and_native_telemetry_leave_only_counts_whichever_comes_first() {
    for (name, is_native_first) in [
        ("claude-code/subagent", true),
        ("claude-code/skills", false),
        ("codex/default", true),
        ("codex/default", false),
    ] {
        let (backend, scenario) = (Backend::start(), Scenario::named(name));
        let sandbox = exporting_all(&backend, "exclude = ['/tmp/demo-*/**']");
        let session = session_of(&scenario);
        let traces = [&session, "demo-cc", "demo-codex", "claude_code.", "codex.", "README"];
        if is_native_first {
            scenario.post_native(&sandbox);
            sandbox.flush();
            assert!(sandbox.status()["capture"]["native_waiting"].as_i64() > Some(0));
            assert_no_trace(&sandbox, &backend, &[&session, "claude_code.", "codex."]);
        }
        scenario.play(&sandbox);
        if !is_native_first {
            scenario.post_native(&sandbox);
        }
        sandbox.finish();

        let status = sandbox.status();
        assert_eq!(status["records"]["total"], 0, "{name}");
        assert_eq!(
            status["payloads"]["dropped"],
            json!({"excluded": status["payloads"]["received"]})
        );
        assert_eq!(status["capture"]["sessions_left_out"], 1, "{name}");
        assert!(status["capture"]["native_left_out"].as_i64() > Some(0));
        let counts = &status["gateway"]["counts"];
        assert_eq!(counts["logs.received"], counts["logs.dropped"]);
        assert_no_trace(&sandbox, &backend, &traces);
    }
}

#[test]
fn a_wanted_session_keeps_the_native_telemetry_that_came_before_its_hooks_and_a_restart() {
    let scenario = Scenario::named("claude-code/subagent");
    let play = |rules: &str| {
        let backend = Backend::start();
        let sandbox = exporting_all(&backend, rules);
        scenario.post_native(&sandbox);
        sandbox.run(&["stop"]).ok();
        scenario.play(&sandbox);
        sandbox.finish();
        let events = sandbox.events();
        let mut costs = table(&of_type(&events, "ModelRequest"), &["request_id", "cost_source"]);
        costs.as_array_mut().unwrap().sort_by_key(Value::to_string);
        (costs, sandbox.status()["gateway"]["counts"].take())
    };
    let without_rules = play("");
    assert!(without_rules.0.to_string().contains("agent"));
    assert_eq!(play("only = ['/tmp/demo-cc']"), without_rules);
}

#[test]
fn native_telemetry_that_no_hook_places_is_dropped_and_counted() {
    let (backend, scenario) = (Backend::start(), Scenario::named("claude-code/skills"));
    let sandbox = exporting_all(&backend, "exclude = ['/elsewhere']");
    scenario.post_native(&sandbox);
    let waiting = sandbox.status()["capture"]["native_waiting"].take();
    sandbox.finish();
    let capture = &sandbox.status()["capture"];
    assert_eq!([&capture["native_unplaced"], &capture["native_waiting"]], [&waiting, &json!(0)]);
    assert_no_trace(&sandbox, &backend, &[&session_of(&scenario), "claude_code."]);
}

#[test]
fn one_request_with_several_sessions_is_split() {
    let backend = Backend::start();
    let sandbox = exporting_all(&backend, "exclude = ['/clients']");
    sandbox.hook(&prompt("wanted", "/work/shop", "a"));
    sandbox.hook(&prompt("unwanted", "/clients/acme", "b"));
    sandbox.flush();
    let attribute = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    let point = |session: &str, amount: i64| json!({"attributes": [attribute("session.id", session)], "asInt": amount.to_string()});
    let points = [point("wanted", 2), point("unwanted", 40), point("wanted", 3)];
    let metric =
        json!({"name": "lines", "sum": {"aggregationTemporality": 1, "dataPoints": points}});
    let resource = json!({"attributes": [attribute("service.name", "claude-code")]});
    let body = json!({"resourceMetrics": [{"resource": resource, "scopeMetrics": [{"metrics": [metric]}]}]});
    let (url, token) = sandbox.serve();
    let json_type = [("content-type", "application/json")];
    http(&format!("{url}/v1/metrics?token={token}"), &json_type, Some(body.to_string().into()));
    sandbox.flush();
    let received = backend.received();
    let (_, total) = received.metrics.iter().find(|(_, metric)| metric.name == "lines").unwrap();
    assert!(format!("{total:?}").contains("AsInt(5)"), "{total:?}");
}

#[test]
fn the_other_agents_are_left_out_live_and_by_import() {
    for name in ["gemini-cli/subagent", "copilot-cli/subagent", "opencode/subagent"] {
        for rules in ["exclude = ['/**']", "only = ['/elsewhere']"] {
            let sandbox = Sandbox::new(&format!("[capture]\n{rules}"));
            Recording::named(name).play(&sandbox, Capture::Live);
            sandbox.finish();
            assert_eq!(sandbox.import()["sessions_left_out"], 1, "{name}");
            assert_eq!(sandbox.status()["records"]["total"], 0, "{name}");
        }
    }
}

#[test]
fn a_tilde_is_the_home_of_the_user_whose_hook_starts_the_daemon() {
    let backend = Backend::start();
    let sandbox = exporting_all(&backend, "exclude = ['~/clients/**']");
    let folder = |name: &str| sandbox.path(name).to_str().unwrap().to_owned();
    sandbox.hook(&prompt("s1", &folder("clients/acme"), "merger"));
    sandbox.hook(&prompt("s2", &folder("work/shop"), "tax"));
    let broken = format!("{{\"cwd\": {:?}, \"prompt\": \"merger", folder("clients/acme"));
    sandbox.hook_bytes("claude-code", broken);
    sandbox.flush();
    let (url, token) = sandbox.serve();
    let posted = json!({
        "source_app": "acme", "session_id": "s3", "hook_event_type": "UserPromptSubmit",
        "payload": prompt("s3", &folder("clients/acme"), "merger"),
    });
    let reply = http(&format!("{url}/events?token={token}"), &[], Some(posted.to_string().into()));
    assert!(reply.status == 200 && reply.json()["ignored"].is_string());
    sandbox.finish();
    assert_eq!(prompts(&sandbox), json!([["tax"]]));
    assert_no_trace(&sandbox, &backend, &["merger", "acme"]);
}

#[test]
fn a_session_is_left_out_from_its_first_step_into_an_excluded_folder_until_that_rule_goes() {
    let sandbox = Sandbox::new("[capture]\nonly = ['/work']\nexclude = ['/work/acme']");
    for (folder, words) in
        [("/work/shop", "one"), ("/tmp", "two"), ("/work/acme", "three"), ("/work/shop", "four")]
    {
        sandbox.hook(&prompt("s1", folder, words));
    }
    sandbox.hook(&prompt("s2", "/play", "five"));
    sandbox.hook(&prompt("s2", "/work/shop", "six"));
    sandbox.flush();
    sandbox.configure("[capture]\nexclude = ['/work/acme', '/other']");
    sandbox.hook(&prompt("s1", "/work/shop", "seven"));
    sandbox.flush();
    sandbox.configure("[capture]\nexclude = ['/other']");
    sandbox.hook(&prompt("s1", "/work/shop", "eight"));
    sandbox.finish();
    assert_eq!(prompts(&sandbox), json!([["one"], ["two"], ["eight"]]));
    assert_eq!(sandbox.status()["payloads"]["dropped"], json!({"excluded": 5}));
}

#[test]
fn the_call_and_the_turn_that_step_into_an_excluded_folder_have_unknown_outcomes() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/clients']");
    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": "go"})));
    sandbox.hook(&bash("PreToolUse", "c1", "cd /clients/acme"));
    let mut end = bash("PostToolUse", "c1", "cd /clients/acme");
    end["cwd"] = "/clients/acme".into();
    sandbox.hook(&end);
    sandbox.finish();
    let events = sandbox.events();
    assert_eq!(table(&closings(&events), &["outcome"]), json!([["unknown"]]));
    assert_eq!(table(&of_type(&events, "TurnSummary"), &["outcome"]), json!([["unknown"]]));
}

#[test]
fn a_folder_with_brackets_or_braces_in_its_name_is_excluded_by_that_name() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/work/[NDA] Acme/**', '/*/{old}']");
    sandbox.hook(&prompt("s1", "/work/[NDA] Acme/api", "merger"));
    sandbox.hook(&prompt("s2", "/work/{old}", "lawsuit"));
    sandbox.hook(&prompt("s3", "/work/shop", "tax"));
    assert_eq!(prompts(&sandbox), json!([["tax"]]));
}

#[test]
fn any_root_of_a_cursor_workspace_gets_its_session_excluded_and_so_does_its_shell() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/clients']");
    for (words, roots, cwd) in [
        ("merger", json!(["/work/shop", "/clients/acme"]), ""),
        ("lawsuit", json!(["/work/shop"]), "/clients/acme"),
        ("tax", json!(["/work/shop", "/work/docs"]), "/tmp"),
    ] {
        let hook = json!({
            "hook_event_name": "postToolUse", "conversation_id": words, "cursor_version": "3.20.1",
            "workspace_roots": roots, "cwd": cwd, "tool_use_id": "c1", "tool_name": "Shell",
            "tool_input": {"command": format!("cat {words}")},
        });
        sandbox.hook_bytes("cursor", hook.to_string());
    }
    sandbox.finish();
    assert_eq!(table(&closings(&sandbox.events()), &["summary"]), json!([["cat tax"]]));
}

/// Makes a link, and gives the real path that an agent reports when it is started there.
fn link(sandbox: &Sandbox, name: &str, target: &str) -> String {
    let link_path = sandbox.path(name);
    std::fs::create_dir_all(link_path.parent().unwrap()).unwrap();
    let target_path = sandbox.path("").canonicalize().unwrap().join(target);
    std::os::unix::fs::symlink(&target_path, link_path).unwrap();
    target_path.to_str().unwrap().to_owned()
}

#[test]
fn links_that_are_made_while_the_daemon_runs_are_followed() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['~/clients/**', '~/vault']");
    sandbox.hook(&prompt("s1", "/work/shop", "tax"));
    sandbox.flush();
    sandbox.write("disk/acme/README", "");
    sandbox.write("volume/README", "");
    let inside_the_folder = link(&sandbox, "clients/acme", "disk/acme");
    let the_folder_itself = link(&sandbox, "vault", "volume");
    let above_the_folder = link(&sandbox, "clients/up", "");
    sandbox.hook(&prompt("s2", &inside_the_folder, "merger"));
    sandbox.hook(&prompt("s3", &the_folder_itself, "lawsuit"));
    sandbox.hook(&prompt("s4", &above_the_folder, "dotfiles"));
    assert_eq!(prompts(&sandbox), json!([["tax"], ["dotfiles"]]));
}

#[test]
fn a_link_inside_a_wanted_folder_lets_nothing_more_in() {
    let sandbox = Sandbox::new("[capture]\nonly = ['~/work']");
    sandbox.write("diary/README", "");
    sandbox.write("work/shop/README", "");
    let linked_folder = link(&sandbox, "work/diary", "diary");
    sandbox.hook(&prompt("s1", &linked_folder, "private"));
    sandbox.hook(&prompt("s2", sandbox.path("work/shop").to_str().unwrap(), "tax"));
    assert_eq!(prompts(&sandbox), json!([["tax"]]));
}

#[test]
fn an_import_follows_a_link_to_a_volume_that_is_not_mounted() {
    let sandbox = Sandbox::new("[store]\nmax_age = '100y'\n[capture]\nexclude = ['~/clients']");
    let missing_volume = link(&sandbox, "clients", "volume");
    let mut transcript = Transcript::new("s1", "2026-03-01T10:00:00Z");
    transcript.prompt("merger").answer([1, 1]);
    for row in &mut transcript.rows {
        row["cwd"] = format!("{missing_volume}/acme").into();
    }
    transcript.save(&sandbox);
    assert_eq!(sandbox.import()["sessions_left_out"], 1);
    assert!(!contains(&sandbox.kept_bytes(), "merger"));
}

#[test]
fn a_running_daemon_drops_the_hash_of_a_session_after_90_days() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/work/acme']");
    sandbox.hook(&prompt("old", "/work/acme", "one"));
    sandbox.flush();
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    let age_by_91_days = "UPDATE placements SET time = time - 91 * 86400 * 1000000000";
    assert_eq!(store.execute(age_by_91_days, []).unwrap(), 1);

    sandbox.hook(&prompt("new", "/work/shop", "two"));
    sandbox.flush();
    let count = |sql| store.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    eventually("the old hash goes", || {
        count("SELECT count(*) FROM placements WHERE NOT is_kept") == 0
    });
    assert_eq!(count("SELECT count(*) FROM placements WHERE is_kept"), 1);
}

#[test]
fn the_audit_of_a_run_that_was_left_out_names_the_rules() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/clients']");
    sandbox.hook(&prompt("s1", "/clients/acme", "merger"));
    let audit = sandbox.run(&["audit", "--expect-command", "true"]);
    assert!(audit.code() == 1 && audit.out().contains("[capture] rules"), "{}", audit.all());
}

#[test]
fn a_fault_elsewhere_in_the_config_lets_nothing_in() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/clients']\n[store]\nmax_agee = '1d'");
    sandbox.hook(&prompt("s1", "/clients/acme", "merger"));
    assert_eq!(sandbox.events(), Vec::<Value>::new());
}

#[test]
fn while_the_rules_cannot_be_read_events_wait_and_none_is_lost() {
    for broken in
        ["exclude = ['/clients', 'other']", "exclued = ['/clients']", "exclude = ['/clients'"]
    {
        let sandbox = Sandbox::new("");
        let (url, token) = sandbox.serve();
        sandbox.configure(&format!("[capture]\n{broken}"));
        sandbox.hook(&prompt("s1", "/clients/acme", "merger"));
        sandbox.hook(&prompt("s2", "/work/shop", "tax"));
        let listed = sandbox.run(&["events", "--json"]).ok();
        assert!(listed.out().is_empty() && listed.all().contains("[capture] rules cannot be read"));
        let posted = prompt("s3", "/clients/acme", "merger").to_string();
        assert_eq!(
            http(&format!("{url}/events?token={token}"), &[], Some(posted.into())).status,
            503
        );
        assert_eq!(sandbox.run(&["flush"]).code(), 1);

        sandbox.configure("[capture]\nexclude = ['/clients']");
        sandbox.finish();
        assert_eq!(prompts(&sandbox), json!([["tax"]]));
    }
}

#[test]
fn a_new_exclusion_does_not_make_a_wanted_session_begin_again() {
    let sandbox = Sandbox::new("[capture]\nonly = ['/work']");
    sandbox.hook(&prompt("s1", "/work/shop", "one"));
    sandbox.flush();
    sandbox.configure("[capture]\nonly = ['/work']\nexclude = ['/clients']");
    sandbox.hook(&prompt("s1", "/tmp", "two"));
    assert_eq!(prompts(&sandbox), json!([["one"], ["two"]]));
}

#[test]
fn a_longer_only_list_judges_no_running_session_by_where_it_happens_to_be() {
    let sandbox = Sandbox::new("[store]\nmax_age = '100y'\n[capture]\nonly = ['/work']");
    sandbox.hook(&prompt("wanted", "/work/shop", "one"));
    sandbox.hook(&prompt("unwanted", "/clients/acme", "merger"));
    sandbox.hook(&prompt("now-wanted", "/oss/tool", "two"));
    sandbox.flush();
    sandbox.configure("[store]\nmax_age = '100y'\n[capture]\nonly = ['/work', '/oss']");
    sandbox.hook(&prompt("wanted", "/tmp", "three"));
    sandbox.hook(&prompt("unwanted", "/work/shop", "lawsuit"));
    assert_eq!(prompts(&sandbox), json!([["one"], ["three"]]));

    let mut transcript = Transcript::new("now-wanted", "2026-03-01T10:00:00Z");
    transcript.prompt("two").answer([1, 1]);
    for row in &mut transcript.rows {
        row["cwd"] = "/oss/tool".into();
    }
    transcript.save(&sandbox);
    sandbox.import();
    assert_eq!(prompts(&sandbox), json!([["two"], ["one"], ["three"]]));
}

#[test]
fn an_import_leaves_a_session_out_and_what_is_stored_alone() {
    let sandbox = Sandbox::with_long_memory();
    let save = |session: &str, folders: [&str; 2]| {
        let mut transcript = Transcript::new(session, "2026-03-01T10:00:00Z");
        transcript.prompt(&format!("words of {session}")).answer([1, 1]);
        for (row, folder) in transcript.rows.iter_mut().zip(folders) {
            row["cwd"] = folder.into();
        }
        transcript.save(&sandbox);
    };
    save("earlier", ["/clients/acme", "/clients/acme"]);
    sandbox.import();
    sandbox.configure(
        "[store]\nmax_age = '100y'\n[capture]\nexclude = ['/clients']\nonly = ['/work']",
    );
    save("wanted", ["/work/shop", "/tmp"]);
    save("strayed", ["/work/shop", "/clients/acme"]);
    save("outsider", ["/play", "/work/shop"]);
    let summary = sandbox.import();
    assert_eq!([&summary["sessions_left_out"], &summary["records_removed"]], [3, 0]);
    assert_eq!(prompts(&sandbox), json!([["words of earlier"], ["words of wanted"]]));
    let kept = sandbox.kept_bytes();
    assert!(!contains(&kept, "strayed") && !contains(&kept, "outsider"));
}
