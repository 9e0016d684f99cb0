//! Histories in the forms that older versions of Gemini CLI, Copilot CLI and OpenCode wrote.

use crate::support::recording::insert_opencode_row;
use crate::support::*;

const USAGE: &[&str] = &["trigger", "input_tokens", "output_tokens", "cache_read_tokens"];

fn imported(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.run(&["import"]).ok();
    sandbox.events()
}

fn at(second: usize) -> String {
    format!("2026-03-01T10:00:{second:02}.000Z")
}

#[test]
fn a_gemini_chat_that_is_one_document_is_read() {
    let sandbox = Sandbox::new("");
    let output = "Command: make\nOutput: No rule.\nError: (none)\nExit Code: 2\nSignal: (none)\n\
        Background PIDs: (none)\nProcess Group PGID: 7";
    let call = json!({
        "id": "c1", "name": "run_shell_command", "args": {"command": "make"}, "status": "success",
        "timestamp": at(3), "result": [{"functionResponse": {"response": {"output": output}}}],
    });
    let tokens = json!({"input": 900, "cached": 600, "output": 20, "thoughts": 5, "tool": 0});
    let messages = json!([
        {"id": "m1", "timestamp": at(0), "type": "user", "content": "Build it."},
        {"id": "m2", "timestamp": at(2), "type": "gemini", "content": "", "tokens": tokens,
            "model": "gemini-2.5-pro", "toolCalls": [call]},
    ]);
    let chat = json!({"sessionId": "s1", "startTime": at(0), "messages": messages});
    sandbox.write(".gemini/tmp/shop/chats/session-2026-03-01T10-00-s1.json", format!("{chat:#}"));
    let records = imported(&sandbox);
    let calls = table(&closings(&records), &["project", "outcome", "exit_code"]);
    assert_eq!(calls, json!([["shop", "error", 2]]));
    assert_eq!(table(&of_type(&records, "ModelRequest"), USAGE), json!([[null, 300, 25, 600]]));
}

/// Two runs of one session, whose replies have 10 and 30 output tokens.
fn copilot_sums(stated_by_second_run: [i64; 2]) -> Value {
    let shutdown = |[input, output]: [i64; 2]| {
        let usage = json!({"inputTokens": input, "outputTokens": output, "cacheReadTokens": 0});
        ("session.shutdown", json!({"modelMetrics": {"gpt-5.1": {"usage": usage}}}))
    };
    let rows = [
        ("session.start", json!({"sessionId": "s1", "copilotVersion": "1.0.20"})),
        ("user.message", json!({"content": "One."})),
        ("assistant.message", json!({"outputTokens": 10})),
        shutdown([100, 10]),
        ("session.resume", json!({})),
        ("user.message", json!({"content": "Two."})),
        ("assistant.message", json!({"outputTokens": 30})),
        shutdown(stated_by_second_run),
    ];
    let lines = rows.iter().enumerate().map(|(number, (kind, data))| {
        let id = format!("row-{number}");
        format!("{}\n", json!({"type": kind, "id": id, "timestamp": at(number), "data": data}))
    });
    let sandbox = Sandbox::new("");
    sandbox.write(".copilot/session-state/s1/events.jsonl", lines.collect::<String>());
    table(&of_type(&imported(&sandbox), "ModelRequest"), USAGE)
}

#[test]
fn copilots_sums_count_once_whether_or_not_they_run_on_across_a_resume() {
    let expected = json!([["sum", 100, 10, 0], ["sum", 300, 30, 0]]);
    assert_eq!(copilot_sums([300, 30]), expected);
    assert_eq!(copilot_sums([400, 40]), expected);
}

#[test]
fn an_opencode_fork_repeats_no_request_and_reasoning_counts_once() {
    let sandbox = Sandbox::new("");
    let start = 1_772_359_200_000_i64;
    for (id, created) in [("original", start), ("fork", start + 9000)] {
        let session = json!({
            "id": id, "directory": "/a/shop", "version": "1.2.0",
            "time_created": created, "time_updated": created,
        });
        insert_opencode_row(&sandbox, "session", &session);
        let tokens = json!({"total": 130, "input": 100, "output": 30, "reasoning": 20});
        let time = json!({"created": start + 1000, "completed": start + 2000});
        let reply = json!({"role": "assistant", "time": time, "tokens": tokens, "finish": "stop"});
        let message = json!({
            "id": format!("of-{id}"), "session_id": id, "time_created": created + 1000, "data": reply,
        });
        insert_opencode_row(&sandbox, "message", &message);
    }
    let records = imported(&sandbox);
    assert_eq!(table(&of_type(&records, "ModelRequest"), USAGE), json!([[null, 100, 30, 0]]));
}
