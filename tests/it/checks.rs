//! Checks and their results, from each agent's hooks and from its history.

use crate::support::corpus::Scenario;
use crate::support::recording::{Capture, Recording};
use crate::support::transcript::Transcript;
use crate::support::*;

const SECOND: i64 = 1_000_000_000;
const METADATA_ONLY: &str = "[store]\nmax_age = '100y'\ncontent = 'metadata'";
const PIPED_LINT: &str = "flake8 2>&1 | tail";
const COMPLAINT: &str = "cart.py:2:1: F401 os imported but unused";
const TOKENS: [i64; 2] = [10, 10];

fn checks(records: &[Value]) -> Value {
    let checks = Vec::from_iter(records.iter().filter(|record| record["check"].is_string()));
    table(&checks, &["outcome", "check", "check_outcome", "lint_rules"])
}

fn hidden_failure() -> Value {
    json!(["ok", "lint", "failed", "F401"])
}

fn turns(records: &[Value], field: &str) -> Value {
    of_type(records, "TurnSummary").iter().map(|turn| turn[field].clone()).collect()
}

fn settled(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.finish();
    sandbox.events()
}

/// Sends each of an agent's payloads at its own second.
fn spool(sandbox: &Sandbox, agent: &str, payloads: impl IntoIterator<Item = (i64, Value)>) {
    let start = now() - 1000 * SECOND;
    for (second, payload) in payloads {
        sandbox.spool(agent, start + second * SECOND, &payload);
    }
}

fn command(id: &str, command: &str, response: Value) -> Value {
    let mut post = bash("PostToolUse", id, command);
    post["tool_response"] = response;
    post
}

fn edit(id: &str, path: &str) -> Value {
    let input = json!({"file_path": path, "old_string": "a", "new_string": "b"});
    payload("PostToolUse", json!({"tool_name": "Edit", "tool_use_id": id, "tool_input": input}))
}

#[test]
fn claude_codes_hooks_tell_how_each_check_went() {
    let sandbox = Sandbox::new("[shell.checks]\ntest = ['./do unit']");
    let mut red = bash("PostToolUseFailure", "c", "./do unit");
    red["error"] = "Exit code 1\nNo.".into();
    let mut missing = bash("PostToolUseFailure", "f", "pytest");
    missing["error"] = "Exit code 127\nbash: pytest: command not found".into();
    let payloads = [
        payload("UserPromptSubmit", json!({"prompt": "Go."})),
        bash("PreToolUse", "a", PIPED_LINT),
        command("a", PIPED_LINT, json!({"stdout": "", "stderr": COMPLAINT})),
        command("b", "tsc | head", json!({"stdout": "", "stderr": ""})),
        red,
        command("d", "cargo test", json!({"stdout": "", "backgroundTaskId": "b1"})),
        bash("PreToolUse", "e", "pytest"),
        bash("PermissionDenied", "e", "pytest"),
        missing,
    ];
    spool(&sandbox, "claude-code", (0..).zip(payloads));
    let records = settled(&sandbox);
    let expected = json!([
        hidden_failure(),
        ["ok", "typecheck", "passed", null],
        ["error", "test", "failed", null],
        ["ok", "test", "unknown", null],
    ]);
    assert_eq!(checks(&records), expected);
    assert_eq!(closings(&records)[0]["error"], COMPLAINT);
}

#[test]
fn a_turn_that_a_stop_hook_sends_back_is_judged_whole_and_with_its_subagents() {
    let sandbox = Sandbox::new(METADATA_ONLY);
    let mut by_subagent = edit("a", "/nowhere/shop/cart.py");
    by_subagent["agent_id"] = "helper".into();
    let payloads = [
        (0, payload("UserPromptSubmit", json!({"prompt": "Go."}))),
        (1, payload("SubagentStart", json!({"agent_id": "helper", "agent_type": "coder"}))),
        (2, by_subagent),
        (3, payload("SubagentStop", json!({"agent_id": "helper", "agent_type": "coder"}))),
        (4, payload("Stop", json!({}))),
        (40, bash("PreToolUse", "b", "pytest")),
        (41, command("b", "pytest", json!({}))),
        (42, edit("c", "/nowhere/shop/README.md")),
        (43, payload("Stop", json!({"stop_hook_active": true}))),
    ];
    spool(&sandbox, "claude-code", payloads);
    assert_eq!(turns(&settled(&sandbox), "turn_check"), json!(["none", "passed"]));
}

#[test]
fn an_import_judges_turns_and_corrects_one_that_has_grown() {
    let sandbox = Sandbox::new(METADATA_ONLY);
    let write = |path: &str| json!({"file_path": path, "content": "a"});
    let mut session = Transcript::new("s1", "2026-09-01T10:00:00Z");
    session.prompt("Plan.").call(TOKENS, "Write", write("plan.md"), "Done.").answer(TOKENS);
    session.prompt("Code.").call(TOKENS, "Write", write("cart.py"), "Done.");
    session.command(TOKENS, PIPED_LINT, COMPLAINT).command(TOKENS, "pytest", "").answer(TOKENS);
    session.prompt("Mend.").call(TOKENS, "Write", write("cart.py"), "Done.").answer(TOKENS);
    session.save(&sandbox);
    sandbox.import();
    let records = sandbox.events();
    assert_eq!(checks(&records), json!([hidden_failure(), ["ok", "test", "passed", null]]));
    assert_eq!(turns(&records, "turn_check"), json!([null, "failed", "none"]));
    assert!(!contains(&sandbox.kept_bytes(), "imported but unused"));

    session.command(TOKENS, "./do unit", "").answer(TOKENS).save(&sandbox);
    sandbox.import();
    sandbox.configure(&format!("{METADATA_ONLY}\n[shell.checks]\ntest = ['./do unit']"));
    sandbox.import();
    assert_eq!(turns(&sandbox.events(), "turn_check"), json!([null, "failed", "passed"]));
}

#[test]
fn recorded_agents_tell_of_a_hidden_failure_live_and_imported() {
    let changes =
        [("sleep 0.3; echo twin", PIPED_LINT), ("twin", COMPLAINT), ("notes.txt", "cart.py")];
    for agent in ["copilot-cli", "gemini-cli", "opencode"] {
        for capture in [Capture::Backlog, Capture::Nothing] {
            let sandbox = Sandbox::new(METADATA_ONLY);
            Recording::named(&format!("{agent}/tools")).play_changed(&sandbox, capture, &changes);
            if matches!(capture, Capture::Nothing) {
                sandbox.import();
            }
            let records = settled(&sandbox);
            assert_eq!(checks(&records), json!([hidden_failure(), hidden_failure()]), "{agent}");
            assert_eq!(turns(&records, "turn_check"), json!(["failed"]), "{agent}");
        }
    }
}

const CODEX_SESSION: &str = "00000000-0000-7000-8000-000000000001";
const PATCH: &str = "*** Begin Patch\n*** Add File: cart.py\n+import os\n*** End Patch";
/// The second prints a clean summary, and fails all the same.
const CODEX_COMMANDS: [(&str, i64, &str); 2] =
    [(PIPED_LINT, 0, COMPLAINT), ("pytest --cov", 1, "2 passed in 0.01s")];

fn write_rollout(sandbox: &Sandbox, start: i64) -> std::path::PathBuf {
    let mut rows = vec![
        (
            "session_meta",
            json!({"id": CODEX_SESSION, "cwd": "/nowhere/shop", "cli_version": "0.63.0"}),
        ),
        ("event_msg", json!({"type": "task_started", "turn_id": "t1"})),
        ("event_msg", json!({"type": "user_message", "message": "Go."})),
        (
            "response_item",
            json!({"type": "custom_tool_call", "call_id": "p", "name": "apply_patch", "input": PATCH}),
        ),
        (
            "response_item",
            json!({"type": "custom_tool_call_output", "call_id": "p", "output": "Success."}),
        ),
    ];
    for (command, code, output) in CODEX_COMMANDS {
        let (id, arguments) = (format!("c{code}"), json!({"cmd": command}).to_string());
        let output = format!("Process exited with code {code}\nOutput:\n{output}");
        let call = json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments});
        rows.push(("response_item", call));
        rows.push((
            "response_item",
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ));
    }
    rows.push(("event_msg", json!({"type": "task_complete", "turn_id": "t1"})));
    let row = |(second, (kind, payload)): (i64, (&str, Value))| {
        let time = jiff::Timestamp::from_second(start / SECOND + second).unwrap();
        json!({"timestamp": time.to_string(), "type": kind, "payload": payload})
    };
    let name =
        format!("codex/sessions/2026/09/01/rollout-2026-09-01T10-00-00-{CODEX_SESSION}.jsonl");
    sandbox.write_rows(&name, &Vec::from_iter((0..).zip(rows).map(row)))
}

fn spool_codex_hooks(sandbox: &Sandbox, rollout: Option<&std::path::Path>) {
    let hook = |event: &str, mut more: Value| {
        more["session_id"] = CODEX_SESSION.into();
        more["turn_id"] = "t1".into();
        more["transcript_path"] = json!(rollout);
        more["hook_event_name"] = event.into();
        more
    };
    let mut hooks = vec![hook("UserPromptSubmit", json!({"prompt": "Go."}))];
    let commands =
        CODEX_COMMANDS.map(|(command, code, output)| (format!("c{code}"), "Bash", command, output));
    for (id, tool, command, output) in
        [("p".to_owned(), "apply_patch", PATCH, "")].into_iter().chain(commands)
    {
        let mut call =
            json!({"tool_use_id": id, "tool_name": tool, "tool_input": {"command": command}});
        hooks.push(hook("PreToolUse", call.clone()));
        call["tool_response"] = output.into();
        hooks.push(hook("PostToolUse", call));
    }
    hooks.push(hook("Stop", json!({})));
    spool(sandbox, "codex", (2..).zip(hooks));
}

#[test]
fn codexs_rollout_outranks_what_its_hooks_make_of_an_output() {
    for is_live in [true, false] {
        let sandbox = Sandbox::new(METADATA_ONLY);
        let rollout = write_rollout(&sandbox, now() - 1000 * SECOND);
        match is_live {
            true => spool_codex_hooks(&sandbox, Some(&rollout)),
            false => drop(sandbox.import()),
        }
        let records = settled(&sandbox);
        let expected = json!([hidden_failure(), ["error", "test", "failed", null]]);
        assert_eq!(checks(&records), expected, "{is_live}");
        assert_eq!(turns(&records, "turn_check"), json!(["failed"]), "{is_live}");
    }
}

#[test]
fn without_a_rollout_codexs_checks_are_judged_by_their_output() {
    let sandbox = Sandbox::new(METADATA_ONLY);
    spool_codex_hooks(&sandbox, None);
    let expected =
        json!([["unknown", "lint", "failed", "F401"], ["unknown", "test", "passed", null]]);
    assert_eq!(checks(&settled(&sandbox)), expected);
}

#[test]
fn cursors_hooks_tell_of_a_hidden_failure() {
    let sandbox = Sandbox::new(METADATA_ONLY);
    let hook = |event: &str, mut more: Value| {
        more["hook_event_name"] = event.into();
        more["conversation_id"] = "c1".into();
        more["generation_id"] = "g1".into();
        more["cursor_version"] = "3.20.1".into();
        more
    };
    let call = |tool: &str, input: Value, output: Value| {
        let output = output.to_string();
        let call = json!({"tool_use_id": tool, "tool_name": tool, "tool_input": input, "tool_output": output});
        hook("postToolUse", call)
    };
    let streams = json!({"exitCode": 0, "stdout": COMPLAINT, "stderr": "A notice."});
    let hooks = [
        call("Write", json!({"file_path": "/a/shop/cart.py"}), json!({})),
        call("Shell", json!({"command": PIPED_LINT}), streams),
        hook("stop", json!({"status": "completed"})),
    ];
    spool(&sandbox, "cursor", (0..).zip(hooks));
    let records = settled(&sandbox);
    assert_eq!(checks(&records), json!([hidden_failure()]));
    assert_eq!(turns(&records, "turn_check"), json!(["failed"]));
}

#[test]
fn cursors_history_tells_of_a_hidden_failure() {
    let sandbox = Sandbox::new(METADATA_ONLY);
    let arguments = json!({"command": PIPED_LINT}).to_string();
    let result = json!({"exitCode": 0, "output": COMPLAINT}).to_string();
    let call = json!({"name": "run_terminal_cmd", "status": "completed", "rawArgs": arguments, "result": result});
    let messages = json!([{"type": 1, "text": "Go."}, {"type": 2, "toolFormerData": call}]);
    let conversation =
        json!({"createdAt": now() / 1_000_000 - 86_400_000, "conversation": messages});
    let sql = format!(
        "CREATE TABLE cursorDiskKV (key, value);
         INSERT INTO cursorDiskKV VALUES ('composerData:c1', '{conversation}')"
    );
    sandbox.write_database(".config/Cursor/User/globalStorage/state.vscdb", &sql);
    sandbox.import();
    assert_eq!(checks(&sandbox.events()), json!([hidden_failure()]));
}

#[test]
fn a_turn_names_each_skill_that_was_typed_or_chosen_in_it() {
    let scenario = Scenario::named("claude-code/skills");
    let sandbox = Sandbox::new(METADATA_ONLY);
    scenario.play(&sandbox);
    let records = settled(&sandbox);
    let activations = of_type(&records, "SkillActivated");
    assert!(activations.iter().any(|activation| activation["trigger"] == "user"));
    for turn in of_type(&records, "TurnSummary") {
        let own = activations.iter().filter(|it| it["turn_id"] == turn["turn_id"]);
        let skills = std::collections::BTreeSet::from_iter(own.map(|it| text(it, "skill")));
        assert_eq!(text(turn, "turn_skills"), Vec::from_iter(skills).join(","));
    }
}

#[test]
fn a_turns_skills_are_sorted_distinct_redacted_and_forgotten() {
    let sandbox = Sandbox::new("[store]\nmax_age = '100y'\n[redact]\npatterns = ['acme']");
    let mut session = Transcript::new("s1", "2026-09-01T10:00:00Z");
    session.prompt("Go.");
    for skill in ["tidy", "ship-acme", "tidy"] {
        session.call(TOKENS, "Skill", json!({"skill": skill}), "Launching.");
    }
    session.answer(TOKENS).save(&sandbox);
    sandbox.import();
    assert_eq!(turns(&sandbox.events(), "turn_skills"), json!(["ship-[REDACTED],tidy"]));
    sandbox.run(&["forget", "--yes", "--session", "s1"]).ok();
    assert!(!contains(&sandbox.kept_bytes(), "tidy"));
}
