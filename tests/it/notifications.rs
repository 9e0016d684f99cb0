//! Sessions that wait: their states, following them, and being told of them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::insight::ask_mcp;
use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
const TELL: &str = "[notifications]\ncommand = ['tell']\n";

/// The user's own folder of programs has a notifier that keeps what it reads.
fn told_by(config: &str) -> Sandbox {
    let sandbox = Sandbox::new(config);
    sandbox.write("told", "");
    sandbox.write_program(".local/bin/tell", r#"cat >> "$HOME/told""#);
    sandbox
}

/// All notices so far, once there are at least `count`.
#[track_caller]
fn notices(sandbox: &Sandbox, count: usize) -> Vec<Value> {
    eventually("a notice", || sandbox.read("told").matches('\n').count() >= count);
    sandbox.read("told").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn told(sandbox: &Sandbox, count: usize, fields: &[&str]) -> Value {
    table(&Vec::from_iter(&notices(sandbox, count)), fields)
}

/// Leaves a session's events in the spool, as of `age` ago.
fn play(sandbox: &Sandbox, session: &str, age: i64, events: &[Value]) {
    for event in events {
        let mut event = event.clone();
        event["session_id"] = session.into();
        sandbox.spool("claude-code", now() - age, &event);
    }
}

fn plain(event: &str) -> Value {
    payload(event, json!({}))
}

fn prompt(text: &str) -> Value {
    payload("UserPromptSubmit", json!({"prompt": text}))
}

fn turn() -> Vec<Value> {
    vec![prompt("Round the tax"), plain("Stop")]
}

fn asking(tool: &str, input: Value) -> Vec<Value> {
    let call = json!({"tool_name": tool, "tool_use_id": "c1", "tool_input": input});
    vec![prompt("Ship it"), payload("PreToolUse", call.clone()), payload("PermissionRequest", call)]
}

fn asking_to_edit() -> Vec<Value> {
    asking("Edit", json!({"file_path": "/nowhere/shop/tax.py"}))
}

/// Notices come in order, so once this one has come, none is owed for what went before.
fn end_with_a_last_turn(sandbox: &Sandbox) {
    sandbox.flush();
    play(sandbox, "latest", 0, &turn());
    sandbox.flush();
}

fn states(sandbox: &Sandbox, more: &[&str]) -> Value {
    let listed = sandbox.run(&[&["sessions", "--json"], more].concat()).ok().json();
    let state = |it: &Value| (text(it, "session_id").to_owned(), it["state"].clone());
    listed.as_array().unwrap().iter().map(state).collect()
}

#[test]
fn a_session_that_awaits_a_prompt_is_idle_unless_it_is_closed_imported_or_long_dead() {
    let sandbox = Sandbox::new(PRICED);
    play(&sandbox, "dead", 25 * HOUR, &turn());
    play(&sandbox, "rests", HOUR, &turn());
    play(&sandbox, "closed", 0, &[prompt("Go"), plain("Stop"), plain("SessionEnd")]);
    play(&sandbox, "overtaken", 0, &[prompt("Go"), plain("SessionEnd"), plain("Stop")]);
    let next = |event| payload(event, json!({"prompt_id": "t2"}));
    play(&sandbox, "again", 0, &[prompt("Go"), plain("Stop"), next("UserPromptSubmit")]);
    play(&sandbox, "back", 0, &[plain("SessionEnd"), next("UserPromptSubmit"), next("Stop")]);
    let lately = jiff::Timestamp::from_second(now() / SECOND - 60).unwrap().to_string();
    Transcript::new("imported", &lately).prompt("Go").answer([1, 1]).save(&sandbox);
    sandbox.import();
    let expected = json!({
        "dead": "stopped", "rests": "idle", "closed": "stopped", "overtaken": "stopped",
        "again": "running", "back": "idle", "imported": "stopped",
    });
    assert_eq!(states(&sandbox, &[]), expected);
    let idle = &sandbox.run(&["sessions", "--json", "--where", "session_id=rests"]).json()[0];
    assert_eq!([&idle["idle_since"], &idle["waits_for"]], [&idle["last_time"], &Value::Null]);
}

#[test]
fn a_session_is_idle_only_from_when_its_last_subagent_ends() {
    let sandbox = Sandbox::new("");
    let of_subagent = |event| payload(event, json!({"agent_id": "a1", "agent_type": "Explore"}));
    play(&sandbox, "s1", HOUR, &[prompt("Go"), of_subagent("SubagentStart"), plain("Stop")]);
    assert_eq!(states(&sandbox, &[]), json!({"s1": "running"}));
    play(&sandbox, "s1", 0, &[of_subagent("SubagentStop")]);
    let session = &sandbox.run(&["sessions", "--json"]).json()[0];
    assert_eq!(session["idle_since"], session["last_time"]);
}

#[test]
fn a_condition_on_the_state_chooses_sessions_and_is_refused_elsewhere() {
    let sandbox = Sandbox::new("");
    play(&sandbox, "asks", 0, &asking_to_edit());
    play(&sandbox, "rests", 0, &turn());
    play(&sandbox, "runs", 0, &[prompt("Go")]);
    let chosen = |condition| states(&sandbox, &["--where", "project=shop", "--where", condition]);
    assert_eq!(chosen("state=waiting"), json!({"asks": "waiting"}));
    assert_eq!(chosen("state=waiting,idle"), json!({"asks": "waiting", "rests": "idle"}));
    assert_eq!(chosen("state!=waiting"), json!({"rests": "idle", "runs": "running"}));
    for (command, condition, advice) in [
        ("sessions", "state=wating", "state is one of waiting, running, idle, stopped, verified"),
        ("sessions", "state~wait", "only = and !="),
        ("report", "state=waiting", "only `sessions` takes it"),
    ] {
        let refused = sandbox.run(&[command, "--where", condition]);
        assert!(refused.code() == 2 && refused.all().contains(advice), "{}", refused.all());
    }

    let (url, token) = sandbox.serve();
    let bearer = format!("Bearer {token}");
    let get = |path: &str| http(&format!("{url}/api/{path}"), &[("Authorization", &bearer)], None);
    for path in ["sessions?where=state%3Didle", "sessions?state=idle"] {
        let page = get(path).json();
        assert_eq!([&page["total"], &page["rows"][0]["session_id"]], [&json!(1), &json!("rests")]);
    }
    for path in ["sessions?state=wating", "report?where=state%3Didle", "feed?state=idle"] {
        assert_eq!(get(path).status, 400, "{path}");
    }

    let calls = ["sessions", "report"].map(|tool| (tool, json!({"where": ["state=idle"]})));
    let answers = ask_mcp(&sandbox, &calls);
    let found = answers[0].to_string();
    assert!(found.contains("rests") && !found.contains("asks"), "{found}");
    assert!(answers[1].to_string().contains("only `sessions` takes it"));
}

#[test]
fn the_table_names_its_period_and_the_tool_that_is_waited_for() {
    let sandbox = Sandbox::new("");
    play(&sandbox, "edits", 0, &asking_to_edit());
    play(&sandbox, "files", 0, &asking("mcp__tracker__create_issue", json!({})));
    let text = sandbox.run(&["sessions", "--since", "2026-02-03", "--sort", "cost"]).ok().out();
    assert!(text.starts_with("From 2026-02-03"), "{text}");
    assert!(text.contains("\nsession  cost  state"), "{text}");
    assert!(text.contains("for permission to use Edit: /nowhere/shop/tax.py"), "{text}");
    assert!(text.contains("for permission to use tracker's create_issue"), "{text}");
}

#[test]
fn in_80_columns_each_session_keeps_one_line_with_its_cost_and_title() {
    let sandbox = Sandbox::new(PRICED);
    let title = "Round the tax half to even, and then mend every test that this breaks";
    Transcript::new("s1", "2026-02-03T10:00:00Z").prompt(title).answer([0, 200_000]).save(&sandbox);
    sandbox.import();
    let text =
        Ran(sandbox.command(&["sessions"]).env("COLUMNS", "80").output().unwrap()).ok().out();
    let row = text.lines().last().unwrap();
    assert!(row.starts_with("s1 ") && row.contains("$2.00  Round the tax half"), "{text}");
    assert!(row.ends_with('…') && row.chars().count() == 80, "{text}");
}

/// `sessions --watch`, into a pipe.
struct Watching(Child, mpsc::Receiver<String>);

impl Watching {
    fn start(sandbox: &Sandbox, more: &[&str]) -> Watching {
        let mut command = sandbox.command(&[&["sessions", "--watch"], more].concat());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Watching(child, receiver)
    }

    fn line(&self) -> String {
        self.1.recv_timeout(Duration::from_secs(40)).unwrap()
    }

    fn change(&self) -> Value {
        let change: Value = serde_json::from_str(&self.line()).unwrap();
        json!([change["session_id"], change["previous_state"], change["state"]])
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn watching_prints_each_change_into_and_out_of_the_chosen_states() {
    let sandbox = Sandbox::new("");
    play(&sandbox, "closed", 0, &[prompt("Go"), plain("SessionEnd")]);
    play(&sandbox, "asks", 0, &asking_to_edit());
    sandbox.flush();
    let words = Watching::start(&sandbox, &[]);
    let waits = Watching::start(&sandbox, &["--json", "--where", "state=waiting"]);
    let needs =
        "  asks  waiting   claude-code  shop  needs permission to use Edit: /nowhere/shop/tax.py";
    assert!(words.line().ends_with(needs));
    assert_eq!(waits.change(), json!(["asks", null, "waiting"]));

    play(&sandbox, "rests", 0, &turn());
    sandbox.flush();
    while !words.line().ends_with("  rests  idle      claude-code  shop  Round the tax") {}
    play(&sandbox, "asks", 0, &[plain("SessionEnd")]);
    sandbox.flush();
    assert_eq!(waits.change(), json!(["asks", "waiting", "stopped"]));
}

#[test]
fn each_wait_is_told_once_also_after_a_restart_and_none_that_is_old_or_over() {
    let sandbox = told_by(&format!("{TELL}after = '0s'"));
    play(&sandbox, "old", HOUR, &asking_to_edit());
    play(&sandbox, "answered", 50 * SECOND, &asking("Bash", json!({"command": "make"})));
    play(&sandbox, "answered", 45 * SECOND, &[bash("PostToolUse", "c1", "make")]);
    play(&sandbox, "closed", 40 * SECOND, &[prompt("Go"), plain("Stop"), plain("SessionEnd")]);
    play(&sandbox, "edits", 30 * SECOND, &asking_to_edit());
    let question = json!({"mcp_server_name": "tracker", "message": "Which team?"});
    play(&sandbox, "asks", 20 * SECOND, &[prompt("File it"), payload("Elicitation", question)]);
    sandbox.flush();
    let first = &notices(&sandbox, 2)[0];
    assert_eq!(first["title"], "claude-code in shop waits for you");
    assert_eq!([&first["session_title"], &first["waits_for"]["tool_name"]], ["Ship it", "Edit"]);

    sandbox.run(&["stop"]).ok();
    end_with_a_last_turn(&sandbox);
    notices(&sandbox, 3);
    play(&sandbox, "latest", 0, &[payload("Stop", json!({"prompt_id": "t2"}))]);
    sandbox.flush();
    let expected = json!([
        ["edits", "permission", "It needs permission to use Edit: /nowhere/shop/tax.py"],
        ["asks", "question", "It needs an answer to tracker: Which team?"],
        ["latest", "prompt", "It has ended its turn: Round the tax"],
        ["latest", "prompt", "It has ended its turn: Round the tax"],
    ]);
    assert_eq!(told(&sandbox, 4, &["session_id", "kind", "message"]), expected);
}

#[test]
fn a_wait_is_told_only_once_it_has_lasted_and_the_daemon_stays_for_that() {
    let sandbox = told_by("");
    sandbox.flush();
    play(&sandbox, "young", 0, &turn());
    play(&sandbox, "ripening", 58 * SECOND + SECOND / 2, &turn());
    sandbox.flush();
    sandbox.configure(&format!("idle_timeout = '200ms'\n{TELL}after = '1m'"));
    assert_eq!(told(&sandbox, 1, &["session_id"]), json!([["ripening"]]));
}

#[test]
fn a_wait_whose_end_only_the_transcript_tells_is_not_told() {
    let sandbox = told_by("");
    let lately = jiff::Timestamp::from_second(now() / SECOND - 10).unwrap().to_string();
    let mut transcript = Transcript::new("s1", &lately);
    transcript.prompt("Ship it").save(&sandbox);
    let mut events = asking("Bash", json!({"command": "make"}));
    for event in &mut events {
        event["transcript_path"] = json!(sandbox.path("claude/projects/shop/s1.jsonl"));
        event["prompt_id"] = "turn-1".into();
    }
    play(&sandbox, "s1", 9 * SECOND, &events);
    assert_eq!(states(&sandbox, &[]), json!({"s1": "waiting"}));
    let result =
        json!({"type": "tool_result", "tool_use_id": "c1", "content": "No.", "is_error": true});
    transcript
        .pause(3)
        .row(json!({"type": "user", "message": {"role": "user", "content": [result]}}));
    transcript.save(&sandbox);
    play(&sandbox, "latest", 0, &turn());
    sandbox.configure(&format!("{TELL}after = '0s'"));
    assert_eq!(told(&sandbox, 1, &["session_id"]), json!([["latest"]]));
}

#[test]
fn notices_are_off_until_set_and_then_follow_the_level_of_content() {
    let sandbox = told_by("[notifications]\nafter = '0s'");
    play(&sandbox, "s1", 0, &asking("Bash", json!({"command": "make launch-plan"})));
    sandbox.flush();
    assert_eq!(sandbox.read("told"), "");
    sandbox.configure(&format!("[store]\ncontent = 'metadata'\n{TELL}after = '0s'"));
    assert_eq!(told(&sandbox, 1, &["message"]), json!([["It needs permission to use make"]]));
    let all = sandbox.read("told");
    assert!(!all.contains("launch-plan") && !all.contains("Ship it"), "{all}");
}

#[test]
fn text_reaches_the_desktop_and_the_command_as_text() {
    let config = "[notifications]\ndesktop = true\nafter = '0s'\ncommand = ['~/keep', '$HOME; *']";
    let sandbox = Sandbox::new(config);
    for name in [".local/bin/notify-send", ".local/bin/osascript", "keep"] {
        let kept = if name == "keep" { "own" } else { "shown" };
        let script =
            format!(r#"cd "$HOME"; printf '%s\n' "$@" > {kept}.new; mv {kept}.new {kept}"#);
        sandbox.write_program(name, &script);
    }
    let command = r#"echo "$(date)" <b> & \n"#;
    play(&sandbox, "s1", 0, &asking("Bash", json!({"command": command})));
    sandbox.flush();
    eventually("both ran", || sandbox.path("own").exists() && sandbox.path("shown").exists());
    assert_eq!(sandbox.read("own"), "$HOME; *\n");
    let escaped = r#"echo "$(date)" &lt;b&gt; &amp; \\n"#;
    let body = if cfg!(target_os = "macos") { command } else { escaped };
    let shown = sandbox.read("shown");
    let start = "\n--\nclaude-code in shop waits for you\nIt needs permission to use ";
    assert!(shown.contains(start) && shown.ends_with(&format!(": {body}\n")), "{shown}");
}

#[test]
fn a_notifier_that_is_missing_or_fails_shows_in_the_status_until_it_works() {
    let sandbox = Sandbox::new(&format!("{TELL}after = '0s'"));
    let shows = |words: &str| sandbox.status()["now"]["problems"].to_string().contains(words);
    sandbox.flush();
    eventually("missing", || shows("tell is not found"));
    sandbox.write_program(".local/bin/tell", "echo no route >&2; exit 3");
    play(&sandbox, "first", 0, &turn());
    sandbox.flush();
    eventually("failed", || shows("tell failed (exit status: 3): no route"));
    assert!(sandbox.read("home/state/daemon.log").contains("no route"));
    sandbox.write_program(".local/bin/tell", "");
    end_with_a_last_turn(&sandbox);
    eventually("mended", || !shows("notifications fail"));
}

#[test]
fn a_notifier_that_hangs_holds_up_no_capture_and_ends_with_the_daemon() {
    let sandbox = Sandbox::new(&format!("{TELL}after = '0s'"));
    let pipe = sandbox.path("pipe");
    assert!(sandbox.as_user("mkfifo").arg(&pipe).status().unwrap().success());
    sandbox.write_program(".local/bin/tell", r#"sleep 600 > "$HOME/pipe" & wait"#);
    play(&sandbox, "first", 0, &turn());
    sandbox.flush();
    let mut held_by_its_child = std::fs::File::open(pipe).unwrap();
    play(&sandbox, "second", 0, &[prompt("Go")]);
    assert_eq!(states(&sandbox, &[]), json!({"first": "idle", "second": "running"}));
    sandbox.run(&["stop"]).ok();
    assert_eq!(std::io::copy(&mut held_by_its_child, &mut std::io::sink()).unwrap(), 0);
}

#[test]
fn a_budget_is_told_once_when_near_and_once_when_passed_but_not_for_an_import() {
    let sandbox =
        told_by(&format!("{PRICED}[budget]\ndaily_usd = 1\nsession_usd = 1\n{TELL}after = '0s'"));
    let lately = jiff::Timestamp::from_second(now() / SECOND - 3).unwrap().to_string();
    Transcript::new("imported", &lately).prompt("Go").answer([0, 200_000]).save(&sandbox);
    sandbox.import();
    end_with_a_last_turn(&sandbox);
    assert_eq!(told(&sandbox, 1, &["kind"]), json!([["prompt"]]));

    let spend = |request: &str, cents: i64| {
        let usage = json!({"input_tokens": 0, "output_tokens": cents * 2000});
        let more = json!({"request_id": request, "model": "test-model", "status": "completed", "token_usage": usage});
        sandbox.hook_bytes("codex", payload("PostModelRequest", more).to_string());
        sandbox.flush();
    };
    spend("first", 85);
    notices(&sandbox, 3);
    spend("second", 5);
    sandbox.run(&["stop"]).ok();
    spend("third", 20);
    let expected = json!([
        ["prompt", null, null],
        ["daily_budget", "passed", 2.85],
        ["session_budget", "near", 0.85],
        ["session_budget", "passed", 1.1],
    ]);
    assert_eq!(told(&sandbox, 4, &["kind", "level", "cost_usd"]), expected);
}

#[test]
fn a_plans_limit_is_told_once_when_near_and_once_when_reached() {
    let sandbox = told_by(&format!("{TELL}after = '1h'"));
    let row = |row_type: &str, payload: Value| {
        let timestamp = jiff::Timestamp::from_nanosecond(now().into()).unwrap().to_string();
        json!({"timestamp": timestamp, "type": row_type, "payload": payload})
    };
    let mut rows = vec![row("session_meta", json!({"id": "s1", "cwd": "/nowhere/shop"}))];
    let resets_at = now() / SECOND + 9000;
    let mut report = |percent: i64| {
        let window = json!({"used_percent": percent, "window_minutes": 300, "resets_at": resets_at + percent});
        let limits = json!({"limit_id": "codex", "primary": window});
        rows.push(row(
            "event_msg",
            json!({"type": "token_count", "info": null, "rate_limits": limits}),
        ));
        let name = "codex/sessions/rollout-s1.jsonl";
        sandbox.write_rows(name, &rows);
        let more = json!({"turn_id": percent.to_string(), "transcript_path": sandbox.path(name)});
        sandbox.hook_bytes("codex", payload("UserPromptSubmit", more).to_string());
        sandbox.flush();
    };
    report(79);
    report(85);
    notices(&sandbox, 1);
    report(90);
    report(100);
    let expected = json!([["plan_limit", "near", 85], ["plan_limit", "passed", 100]]);
    assert_eq!(told(&sandbox, 2, &["kind", "level", "used_percent"]), expected);
}
