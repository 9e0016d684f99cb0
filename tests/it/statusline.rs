//! The status line: what it shows, how `init` wires it, and the limits that it records.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const SETTINGS: &str = "claude/settings.json";
const LOCAL: &str = "project/.claude/settings.local.json";
const NOTHING: &str = "hooktel: nothing to show yet\n";
const HOUR: i64 = 3600;

fn seconds() -> i64 {
    now() / 1_000_000_000
}

/// What Claude Code gives its status line, without limits.
fn input(session: &str) -> Value {
    json!({
        "session_id": session,
        "cwd": "/nowhere/shop",
        "cost": {"total_cost_usd": 1.374},
        "context_window": {"used_percentage": 42},
    })
}

fn with_limit(session: &str, percent: f64, resets_at: i64) -> Value {
    let mut input = input(session);
    input["rate_limits"] =
        json!({"five_hour": {"used_percentage": percent, "resets_at": resets_at}});
    input
}

fn answered_at(mut input: Value, moment: i64) -> Value {
    input["prompt_cache"] = json!({"ttl": "5m", "expires_at": moment + 300});
    input
}

fn draw(sandbox: &Sandbox, input: &Value) -> String {
    sandbox.pipe(&["statusline"], input.to_string()).ok().all()
}

fn as_json(sandbox: &Sandbox, input: &Value) -> Value {
    sandbox.pipe(&["statusline", "--json"], input.to_string()).ok().json()
}

fn windows(sandbox: &Sandbox) -> Value {
    sandbox.run(&["budget", "--json"]).ok().json()["plan_windows"].take()
}

fn ask_permission(sandbox: &Sandbox, session: &str, project: &str) {
    for event in ["UserPromptSubmit", "PreToolUse", "PermissionRequest"] {
        let mut payload = bash(event, "c1", "make deploy");
        payload["session_id"] = session.into();
        sandbox.pipe(&["hook", "--source-app", project], payload.to_string()).ok();
    }
}

fn setting(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str::<Value>(&sandbox.read(file)).unwrap()["statusLine"].take()
}

fn init(sandbox: &Sandbox, more: &[&str]) -> String {
    sandbox.run(&[&["init", "--agent", "claude-code"], more].concat()).ok().out()
}

/// Runs a file's status line as the agent does.
fn run_wired(sandbox: &Sandbox, file: &str, input: &Value) -> String {
    let mut shell = sandbox.as_user("sh");
    shell.args(["-c", text(&setting(sandbox, file), "command")]).env_remove("HOOKTEL_HOME");
    feed(&mut shell, format!("{input}\n").as_bytes()).ok().all()
}

#[test]
fn it_shows_what_it_is_told_and_leaves_out_the_rest() {
    let sandbox = Sandbox::new("");
    assert_eq!(draw(&sandbox, &input("s1")), "~$1.37 · context 42%\n");
    assert!(!sandbox.path("home/state").exists());

    let mut whole = answered_at(with_limit("s1", 85.9, seconds() + 2 * HOUR + 650), seconds() - 5);
    whole["rate_limits"]["seven_day"] = json!({"used_percentage": 99, "resets_at": seconds() - 1});
    assert_eq!(
        draw(&sandbox, &whole),
        "~$1.37 · context 42% · cache 4m left · \x1b[33m5h 85% (resets in 2h10m)\x1b[0m\n"
    );
    assert!(draw(&sandbox, &answered_at(input("s1"), seconds() - 400)).contains("cache expired"));
    let odd = json!({"cost": {"total_cost_usd": -1}, "context_window": {"used_percentage": null},
        "prompt_cache": {"expires_at": 1e300}, "rate_limits": {"five_hour": [], "seven_day": "x"}});
    assert_eq!(draw(&sandbox, &odd), NOTHING);
}

#[test]
fn it_names_the_other_sessions_that_wait_and_passes_on_no_escape() {
    let sandbox = Sandbox::new("");
    ask_permission(&sandbox, "first", "tea");
    ask_permission(&sandbox, "second", "shop");
    sandbox.hook(&payload("UserPromptSubmit", json!({"session_id": "busy"})));
    sandbox.flush();
    let shows = |session: &str, start: &str| {
        eventually(start, || draw(&sandbox, &input(session)).starts_with(start))
    };
    shows("busy", "\x1b[33mtea has waited <1m (+1 more)\x1b[0m · ~$1.37");
    shows("first", "\x1b[33mshop has waited <1m\x1b[0m · ~$1.37");
    let name = "a\x1b]0;title\x07\x1b[2Jb\nc\u{9b}1m\r";
    sandbox.store().execute("UPDATE sessions SET project = ?", [name]).unwrap();
    shows("first", "\x1b[33mab c  has waited <1m\x1b[0m");
    eventually("JSON", || {
        as_json(&sandbox, &input("first"))["waiting"][0]["session_id"] == "second"
    });
}

#[test]
fn bad_input_and_arguments_are_no_error() {
    let sandbox = Sandbox::new("this is [not a config");
    let deep = "[".repeat(100_000);
    for bad in ["", "{\"cost\":", "\u{0}\u{1}", "[1]", "null", &deep] {
        assert_eq!(sandbox.pipe(&["statusline"], bad).ok().all(), NOTHING);
    }
    let mut huge = input("s1");
    huge["more"] = "x".repeat(5 << 20).into();
    assert_eq!(draw(&sandbox, &huge), "~$1.37 · context 42%\n");
    let line = |arguments: &[&str]| sandbox.pipe(arguments, input("s1").to_string()).ok().all();
    assert_eq!(line(&["statusline", "--new", "x", "-z", "--home"]), "~$1.37 · context 42%\n");
    assert_eq!(line(&["statusline", "--agent=nobody"]), NOTHING);

    for (written, shown) in [(input("s1").to_string(), "~$1.37"), (String::new(), NOTHING)] {
        let mut command = sandbox.command(&["statusline"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut left_open = child.stdin.take().unwrap();
        left_open.write_all(written.as_bytes()).unwrap();
        assert!(Ran(child.wait_with_output().unwrap()).ok().out().starts_with(shown));
    }
}

#[test]
fn a_store_that_is_locked_old_or_damaged_is_left_as_it_is() {
    let sandbox = Sandbox::new("");
    ask_permission(&sandbox, "other", "shop");
    sandbox.flush();
    sandbox.run(&["stop"]).ok();
    let does_without = || {
        assert_eq!(draw(&sandbox, &input("s1")), "~$1.37 · context 42%\n");
        assert_eq!(as_json(&sandbox, &input("s1"))["waiting"], Value::Null);
    };
    let store = sandbox.store();
    store.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    does_without();
    store.execute_batch("PRAGMA user_version = 6; COMMIT").unwrap();
    drop(store);
    for bytes in [sandbox.read_bytes("home/state/store.db"), vec![7; 9000]] {
        sandbox.write("home/state/store.db", &bytes);
        does_without();
        assert!(sandbox.read_bytes("home/state/store.db") == bytes);
    }
}

#[test]
fn a_limit_is_recorded_when_it_changes_and_is_no_part_of_a_session() {
    let sandbox = Sandbox::new("");
    ask_permission(&sandbox, "s1", "shop");
    sandbox.flush();
    let sessions = || sandbox.run(&["sessions", "--json"]).ok().out();
    let of_session = || sandbox.run(&["events", "--json", "--where", "session_id=s1"]).ok().out();
    let before = [sessions(), of_session()];
    let resets_at = seconds() + HOUR;
    for percent in [10.0, 10.0, 10.9, 11.0, 11.0, 10.0] {
        draw(&sandbox, &with_limit("s1", percent, resets_at));
    }
    draw(&sandbox, &with_limit("unseen", 12.0, resets_at));
    let events = sandbox.events();
    let fields = ["agent_tool", "limit_window_ms", "limit_used_percent", "session_id", "project"];
    let expected = [10, 11, 10, 12].map(|it| json!(["claude-code", 18_000_000, it, null, null]));
    assert_eq!(table(&of_type(&events, "PlanLimit"), &fields), json!(expected));
    assert_eq!([sessions(), of_session()], before);
    assert_eq!(sandbox.status()["payloads"]["received"], 3 + 4);
}

#[test]
fn an_idle_session_does_not_outdo_a_newer_report() {
    let sandbox = Sandbox::new("");
    let resets_at = seconds() + HOUR;
    draw(&sandbox, &answered_at(with_limit("busy", 60.0, resets_at), seconds()));
    let idle = answered_at(with_limit("idle", 20.0, resets_at), seconds() - HOUR);
    draw(&sandbox, &idle);
    assert_eq!(windows(&sandbox)[0]["used_percent"], 60);
    eventually("the idle session shows it too", || draw(&sandbox, &idle).contains("5h 60%"));
}

#[test]
fn the_capture_rules_hold_for_limits() {
    let sandbox = Sandbox::new("[capture]\nexclude = ['/nowhere/secret']");
    let resets_at = seconds() + HOUR;
    let mut secret = with_limit("s1", 30.0, resets_at);
    secret["cwd"] = "/nowhere/secret/merger".into();
    assert!(draw(&sandbox, &secret).contains("5h 30%"));
    // A session stays out when it moves.
    draw(&sandbox, &with_limit("s1", 31.0, resets_at));
    assert_eq!(windows(&sandbox), json!([]));
    assert_eq!(sandbox.status()["payloads"]["dropped"]["excluded"], 2);
    assert!(!contains(&sandbox.kept_bytes(), "merger"));
    draw(&sandbox, &with_limit("s2", 31.0, resets_at));
    assert_eq!(windows(&sandbox)[0]["used_percent"], 31);
}

#[test]
fn budget_estimates_when_a_limit_is_reached_and_who_used_it() {
    let sandbox = Sandbox::new("");
    let start = seconds();
    // The window began two hours ago.
    for (session, ago, tokens) in
        [("big", 600, 3000), ("small", 900, 1000), ("old", 3 * HOUR, 9000)]
    {
        let timestamp = jiff::Timestamp::from_second(start - ago).unwrap().to_string();
        let usage = json!({"input_tokens": 0, "output_tokens": tokens});
        let message = json!({"id": session, "role": "assistant", "model": "claude-sonnet-4-5",
            "content": [], "stop_reason": "end_turn", "usage": usage});
        let row = json!({"type": "assistant", "sessionId": session, "uuid": session,
            "requestId": session, "timestamp": timestamp, "cwd": "/nowhere/shop", "message": message});
        sandbox.write_rows(&format!("claude/projects/-nowhere-shop/{session}.jsonl"), &[row]);
    }
    sandbox.import();
    let resets_at = start + 3 * HOUR;
    draw(&sandbox, &answered_at(with_limit("small", 20.0, resets_at), start - HOUR));
    draw(&sandbox, &answered_at(with_limit("big", 60.0, resets_at), start));
    let window = windows(&sandbox)[0].take();
    let reached: jiff::Timestamp =
        text(&window["estimated_pace"], "reaches_limit_at").parse().unwrap();
    assert!((reached.as_second() - start - HOUR).abs() < 300, "{window}");
    let top = Vec::from_iter(window["top_sessions"].as_array().unwrap());
    let shares = table(&top, &["session_id", "estimated_share"]);
    assert_eq!(shares, json!([["big", 0.75], ["small", 0.25]]));
    let said = sandbox.run(&["budget"]).ok().out();
    assert!(said.contains("Estimate: at the pace of") && said.contains("75%  big"), "{said}");
}

#[test]
fn init_wires_it_on_request_and_keeps_it() {
    let mut sandbox = Sandbox::new("");
    init(&sandbox, &[]);
    assert!(init(&sandbox, &["--statusline", "--dry-run"]).contains("statusLine"));
    assert_eq!(setting(&sandbox, SETTINGS), Value::Null);
    init(&sandbox, &["--statusline"]);
    assert_eq!(run_wired(&sandbox, SETTINGS, &input("s1")), "~$1.37 · context 42%\n");
    for again in [&["--statusline"][..], &[]] {
        assert!(init(&sandbox, again).contains("Nothing to change"));
    }

    sandbox.program = sandbox.write("it's moved/hooktel", "");
    sandbox.as_user("install").arg(BINARY).arg(&sandbox.program).status().unwrap();
    init(&sandbox, &[]);
    std::fs::remove_file(std::mem::replace(&mut sandbox.program, BINARY.into())).unwrap();
    assert_eq!(run_wired(&sandbox, SETTINGS, &input("s1")), "");
    sandbox.write(SETTINGS, sandbox.read(SETTINGS).replacen('{', "{\"model\": \"opus\",", 1));
    sandbox.run(&["uninstall"]).ok();
    assert_eq!(
        serde_json::from_str::<Value>(&sandbox.read(SETTINGS)).unwrap(),
        json!({"model": "opus"})
    );
}

#[test]
fn the_users_own_line_stays_and_comes_back_exactly() {
    let sandbox = Sandbox::new("");
    let theirs = "cat > ../got; printf \"it's %s\" $((1 + 1)); exit 3 # mine";
    let original = json!({"statusLine": {"type": "command", "command": theirs, "padding": 1}});
    let original = serde_json::to_string_pretty(&original).unwrap();
    sandbox.write(SETTINGS, &original);
    init(&sandbox, &["--statusline"]);
    assert!(init(&sandbox, &["--statusline"]).contains("Nothing to change"));
    let mut input = input("s1");
    input["session_name"] = "a \\n %s $(b) 'c'".into();
    assert_eq!(run_wired(&sandbox, SETTINGS, &input), "it's 2\n~$1.37 · context 42%\n");
    assert_eq!(sandbox.read("got"), format!("{input}\n"));
    sandbox.run(&["uninstall"]).ok();
    assert_eq!(sandbox.read(SETTINGS), original);

    init(&sandbox, &["--statusline"]);
    sandbox.write(SETTINGS, sandbox.read(SETTINGS).replace(BINARY, "/gone/hooktel"));
    assert_eq!(run_wired(&sandbox, SETTINGS, &input), "it's 2\n");
    std::fs::remove_file(sandbox.path("home/state/installed.json")).unwrap();
    sandbox.run(&["uninstall"]).ok();
    assert_eq!(sandbox.read(SETTINGS), original);
}

#[test]
fn a_line_that_runs_hooktel_already_is_the_users() {
    let sandbox = Sandbox::new("");
    let theirs = json!({"type": "command", "command": "hooktel statusline --json | jq .waiting"});
    sandbox.write(SETTINGS, json!({"statusLine": theirs}).to_string());
    init(&sandbox, &["--statusline"]);
    assert_eq!(setting(&sandbox, SETTINGS), theirs);
}

#[test]
fn a_projects_line_is_joined_only_in_the_local_file() {
    let sandbox = Sandbox::new("");
    let shared = "project/.claude/settings.json";
    let teams = |name: &str| json!({"type": "command", "command": format!("echo {name}")});
    sandbox.write(shared, json!({"statusLine": teams("team")}).to_string());
    assert!(init(&sandbox, &["--statusline", "--scope", "project"]).contains("hides yours"));
    assert_eq!(setting(&sandbox, shared), teams("team"));
    init(&sandbox, &["--statusline", "--scope", "local"]);
    assert_eq!(run_wired(&sandbox, LOCAL, &input("s1")), "team\n~$1.37 · context 42%\n");
    sandbox.write(shared, json!({"statusLine": teams("crew")}).to_string());
    init(&sandbox, &["--scope", "local"]);
    assert!(run_wired(&sandbox, LOCAL, &input("s1")).starts_with("crew\n"));
    sandbox.write(LOCAL, sandbox.read(LOCAL).replacen('{', "{\"model\": \"opus\",", 1));
    sandbox.run(&["uninstall", "--scope", "local"]).ok();
    assert_eq!(setting(&sandbox, LOCAL), Value::Null);
    assert!(setting(&sandbox, SETTINGS).is_object());
}

#[test]
fn only_agents_with_such_a_line_get_it() {
    let sandbox = Sandbox::new("");
    let wire = |agent| sandbox.run(&["init", "--statusline", "--agent", agent]).ok().out();
    assert!(wire("codex").contains("No status line was wired"));
    wire("copilot-cli");
    let file = ".copilot/settings.json";
    let context = json!({"used_percentage": 4, "current_context_used_percentage": 10});
    assert_eq!(run_wired(&sandbox, file, &json!({"context_window": context})), "context 10%\n");
    sandbox.run(&["uninstall"]).ok();
    assert!(!sandbox.path(file).exists());
}
