//! What Codex's rollouts say of commands, in scripts and outside them.

use crate::support::*;

pub fn codex_row(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-09-01T10:00:00Z", "type": kind, "payload": payload})
}

/// The closing records of one call and its output.
fn imported(mut call: Value, output: Value) -> Vec<Value> {
    call["call_id"] = "c1".into();
    let answer = json!({"type": "function_call_output", "call_id": "c1", "output": output});
    let meta = json!({"id": "s1", "git": {"branch": "main"}});
    let rows = [
        codex_row("session_meta", meta),
        codex_row("response_item", call),
        codex_row("response_item", answer),
    ];
    let sandbox = Sandbox::new("");
    sandbox.write_rows("codex/sessions/rollout-s1.jsonl", &rows);
    sandbox.import();
    let mut calls: Vec<Value> = closings(&sandbox.events()).into_iter().cloned().collect();
    calls.sort_by_key(|call| text(call, "tool_use_id").to_owned());
    calls
}

fn script(source: &str, status: &str, printed: &[&str]) -> Vec<Value> {
    let heading = format!("Script {status}\nWall time 0.4 seconds\nOutput:\n");
    let blocks =
        [&[heading.as_str()], printed].concat().into_iter().map(|text| json!({"text": text}));
    imported(json!({"type": "custom_tool_call", "name": "exec", "input": source}), blocks.collect())
}

fn columns(calls: &[Value], fields: &[&str]) -> Value {
    table(&Vec::from_iter(calls), fields)
}

const PASSED: &str = "Exit code: 0\nWall time: 0.1 seconds\nOutput:\nfine";
const FAILED: &str = "Exit code: 2\nWall time: 0.1 seconds\nOutput:\nbroken";

#[test]
fn a_scripts_commands_have_the_outcomes_that_it_shows() {
    let each = |tool: &str, key: &str| {
        ["ls", "make", "du"]
            .map(|it| format!("text(await tools.{tool}({{{key}: '{it}'}}));"))
            .concat()
    };
    let (throwing, returning) = (each("shell_command", "command"), each("exec_command", "cmd"));
    let thrown = format!("Script error:\n{FAILED}");
    let joined = format!(
        "Warning: truncated output (original token count: 9)\nTotal output lines: 9\n\n{PASSED}\n{thrown}"
    );
    let blocked = "Script error:\nCommand blocked by PreToolUse hook: No. Command: make";
    let looped = "for (const it of all) text(await tools.exec_command({cmd: `cat ${it}`}))";
    let [zero, two] =
        [0, 2].map(|code| json!({"chunk_id": "a", "exit_code": code, "output": "x"}).to_string());
    let cut = format!(
        "Warning: truncated output (original token count: 9)\nTotal output lines: 1\n\n{}",
        &two[..two.len() - 2]
    );
    let caught = "try { await tools.shell_command({command: 'make'}) } catch (error) {}";
    let parallel = format!("await Promise.all([{}])", throwing.replace(';', ","));
    let listed = "for (const cmd of ['ls', 'make']) text(await tools.exec_command({cmd}))";
    let swapped = "a = await tools.exec_command({cmd: 'ls'}); b = await tools.exec_command({cmd: 'make'}); text(b); text(a)";
    let one = "text(await tools.exec_command({cmd: 'make'}))";
    for (source, status, printed, expected) in [
        (&*throwing, "completed", vec![], "ls ok, make ok, du ok"),
        (&throwing, "failed", vec![PASSED, &thrown], "ls ok, make error"),
        (&throwing, "failed", vec![&joined], "ls ok, make error"),
        (&throwing, "failed", vec![blocked], "ls ok, make denied"),
        (&parallel, "failed", vec![&thrown], "ls unknown, make unknown, du unknown"),
        (&returning, "completed", vec![&zero, &two, &zero], "ls ok, make error, du ok"),
        (&returning, "completed", vec!["x"], "ls unknown, make unknown, du unknown"),
        (looped, "completed", vec![&zero, &two, &zero], "cat ok, cat error, cat ok"),
        (one, "completed", vec![&cut], "make error"),
        (listed, "completed", vec![&zero, &two], "ls ok, make error"),
        (listed, "failed", vec![&zero, blocked], "ls ok, make denied"),
        (looped, "failed", vec![&zero, blocked], "cat ok, cat denied"),
        (swapped, "completed", vec![&two, &zero], "ls unknown, make unknown"),
        (
            "if (x) await tools.shell_command({command: 'make'})",
            "completed",
            vec![],
            "make unknown",
        ),
        (one, "terminated", vec![], "make interrupted"),
        (one, "failed", vec!["Script error:\nTypeError: no such thing"], "make unknown"),
        (caught, "completed", vec![], "make unknown"),
    ] {
        let calls = script(source, status, &printed);
        let found =
            calls.iter().map(|it| format!("{} {}", text(it, "bash_cli"), text(it, "outcome")));
        assert_eq!(Vec::from_iter(found).join(", "), expected, "{source} {printed:?}");
    }
}

#[test]
fn a_call_that_cannot_be_read_has_no_fingerprint() {
    for command in ["command", "command: `${tool} x`", "command: 'ls ' + name", "command: next()"] {
        let calls = script(&format!("await tools.shell_command({{{command}}})"), "completed", &[]);
        assert_eq!(columns(&calls, &["fingerprint"]), json!([[null]]), "{command}");
    }
    for (name, arguments) in
        [("exec_command", "{\"cmd\": \"ls"), ("exec_command", "{}"), ("update_plan", "{")]
    {
        let calls = imported(
            json!({"type": "function_call", "name": name, "arguments": arguments}),
            json!(""),
        );
        assert_eq!(columns(&calls, &["fingerprint"]), json!([[null]]), "{arguments}");
    }
    let calls = script("await tools.shell_command({command: 'ls'})", "completed", &[]);
    assert!(calls[0]["fingerprint"].is_string());
}

#[test]
fn a_commit_is_filed_as_one_under_the_branch_that_git_printed() {
    let line = format!("git add -A && git commit -m '{}' && git push", "Tidy. ".repeat(99));
    let call = json!({"type": "function_call", "name": "exec_command", "arguments": json!({"cmd": line}).to_string()});
    let output = format!(
        "Command: sh -c {line}\nChunk ID: 1\nProcess exited with code 0\nOutput:\n[fix/tax 0a1b2c3] Tidy."
    );
    let fields = ["outcome", "bash_subcommand", "bash_subcommands", "git_branch"];
    assert_eq!(
        columns(&imported(call, json!(output)), &fields),
        json!([["ok", "commit", "commit,add,push", "fix/tax"]])
    );

    let call = json!({"type": "function_call", "name": "exec_command", "arguments": r#"{"cmd": "cat log"}"#});
    assert_eq!(imported(call, json!(output))[0]["git_branch"], "main");
}

#[test]
fn a_filter_finds_each_subcommand_of_a_call() {
    let sandbox = Sandbox::new("");
    let input = json!({"command": "git add -A && git commit -m x && git push"});
    let call = json!({"tool_name": "Bash", "tool_use_id": "c1", "tool_input": input});
    sandbox.hook_bytes("claude-code", payload("PostToolUse", call).to_string());
    sandbox.finish();
    for (subcommand, calls) in [("push", 1), ("add", 1), ("pull", 0)] {
        let condition = format!("bash_subcommands={subcommand}");
        assert_eq!(
            sandbox.run(&["report", "--json", "--where", &condition]).json()["total"]["calls"],
            calls
        );
    }
}

#[test]
fn a_tool_has_one_name_however_its_namespace_is_spelt() {
    for (namespace, name, plain) in [
        ("multi_agent_v1", "wait_agent", "wait_agent"),
        ("codex_app", "read_thread", "codex_app.read_thread"),
    ] {
        let call = json!({"type": "function_call", "namespace": namespace, "name": name, "arguments": "{}"});
        assert_eq!(imported(call, json!("{}"))[0]["tool_name"], plain);
        assert_eq!(
            script(&format!("await tools.{namespace}__{name}({{}})"), "completed", &[])[0]["tool_name"],
            plain
        );

        let sandbox = Sandbox::new("");
        let hook = json!({"tool_name": format!("{namespace}{name}"), "tool_use_id": "c1"});
        sandbox.hook_bytes("codex", payload("PostToolUse", hook).to_string());
        sandbox.finish();
        assert_eq!(closings(&sandbox.events())[0]["tool_name"], plain);
    }
}
