//! A risk is on the one record that stands for its call or its prompt, live and in an import.

use crate::support::transcript::Transcript;
use crate::support::*;

fn token() -> String {
    ["ghp_", "q7Zk2Xv9", "Lm4Rw8Tb", "Yc3Hn6Jd", "Pf5Gs1Ka"].concat()
}

/// Its risks come after the part that `summary` keeps.
fn long_command() -> String {
    format!("git commit --no-verify -m '{}' && git push --force", "Mend the cart. ".repeat(30))
}

fn risks(sandbox: &Sandbox) -> Value {
    let records = sandbox.run(&["events", "--json", "--where", "risk!="]).ok().lines();
    table(&Vec::from_iter(&records), &["event_type", "risk"])
}

#[test]
fn hooks_give_risks_at_the_metadata_level() {
    let sandbox = Sandbox::new("[store]\ncontent = 'metadata'");
    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": format!("use {}", token())})));
    for event in ["PreToolUse", "PermissionRequest", "PostToolUse"] {
        sandbox.hook(&bash(event, "a", &long_command()));
    }
    sandbox.hook(&bash("PreToolUse", "b", "rm -rf docs"));
    sandbox.hook(&bash("PermissionDenied", "b", "rm -rf docs"));
    sandbox.finish();
    let expected = json!([
        ["UserPromptSubmit", "secret_in_text"],
        ["PostToolUse", "force_push,skip_checks"],
        ["PostToolUseFailure", "recursive_delete"],
    ]);
    assert_eq!(risks(&sandbox), expected);
    let denied = sandbox.run(&["events", "--json", "--where", "risk=recursive_delete"]).ok().json();
    assert_eq!(denied["outcome"], "denied");
    assert!(!contains(&sandbox.kept_bytes(), &token()));
}

#[test]
fn an_import_gives_risks() {
    let sandbox = Sandbox::with_long_memory();
    let mut transcript = Transcript::new("one", "2026-09-01T10:00:00Z");
    transcript.prompt(&format!("{} and use {}", "Mend the cart. ".repeat(2000), token()));
    transcript.command([0, 0], &long_command(), "");
    for (tool, path) in
        [("Read", "/shop/.env"), ("Read", "/shop/.env.example"), ("Write", "/shop/.env")]
    {
        transcript.call([0, 0], tool, json!({"file_path": path}), "");
    }
    transcript.answer([0, 0]).save(&sandbox);
    sandbox.import();
    let expected = json!([
        ["UserPromptSubmit", "secret_in_text"],
        ["PostToolUse", "force_push,skip_checks"],
        ["PostToolUse", "secret_file"],
    ]);
    assert_eq!(risks(&sandbox), expected);
    assert_eq!(
        sandbox.run(&["events", "--json", "--where", "risk=skip_checks"]).ok().lines().len(),
        1
    );
}

#[test]
fn each_agents_tool_for_reading_is_known() {
    let hook = |event, tool, input| payload(event, json!({"tool_name": tool, "tool_input": input}));
    let state = json!({"status": "completed", "input": {"filePath": ".env"}});
    let part = json!({"type": "tool", "tool": "read", "callID": "a", "state": state});
    let result = json!({"resultType": "success"});
    for (agent, sent) in [
        ("codex", hook("PostToolUse", "Bash", json!({"command": "cat .env"}))),
        ("gemini-cli", hook("AfterTool", "read_file", json!({"file_path": ".env"}))),
        ("cursor", hook("postToolUse", "Read", json!({"file_path": ".env"}))),
        ("opencode", json!({"opencode_event": "call.ended", "session": {"id": "s"}, "part": part})),
        (
            "copilot-cli",
            json!({"sessionId": "s", "timestamp": 1, "toolName": "view", "toolArgs": {"path": ".env"}, "toolResult": result}),
        ),
    ] {
        let ran = Sandbox::new("").pipe(&["classify", "--agent", agent], sent.to_string());
        assert_eq!(ran.ok().lines()[0]["risk"], "secret_file", "{agent}");
    }
}
