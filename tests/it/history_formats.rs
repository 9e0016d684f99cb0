//! The places and formats in which the agents keep, or have kept, their sessions.

use crate::histories::{answered, figures, said};
use crate::scripts::codex_row;
use crate::support::history::*;
use crate::support::*;

const AT: &str = "2026-09-01T10:00:00Z";
const MILLIS: i64 = 1_788_256_800_000;

/// Imports what the sandbox has, which must be without trouble and give nothing new a second time.
#[track_caller]
fn check(sandbox: &Sandbox, expected: Value) {
    let summary = sandbox.import();
    assert_eq!(json!([summary["troubles"], summary["rows_not_understood"]]), json!([[], 0]));
    let found = figures(&sandbox.events());
    let names = expected.as_object().unwrap().keys();
    assert_eq!(names.map(|name| (name, found[name].clone())).collect::<Value>(), expected);
    let again = sandbox.import();
    assert_eq!(
        ["records_added", "records_corrected", "records_removed"].map(|it| &again[it]),
        [0, 0, 0]
    );
}

#[test]
fn each_folder_that_an_app_or_a_sandbox_gives_an_agent_is_read() {
    let task =
        "Library/Application Support/Claude/local-agent-mode-sessions/a/b/agent/local_1/.claude";
    for (case, own, elsewhere) in [
        ("claude-new-row-kinds", "claude", ".config/claude"),
        (
            "claude-new-row-kinds",
            "claude",
            "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig",
        ),
        ("claude-new-row-kinds", "claude", task),
        ("prompts-codex-ide-context", "codex", ".cache/JetBrains/Rider2026.1/aia/codex"),
        ("prompts-codex-ide-context", "codex", "snap/codex/current"),
        ("project-gemini-copied-chats", ".gemini", ".cache/.gemini"),
        ("tokens-copilot-session-store", ".copilot", ".local/state/.copilot"),
        ("tokens-opencode-steps", ".local/share", ".var/app/ai.opencode.opencode/data"),
    ] {
        let sandbox = Sandbox::new("");
        sandbox.copy_case(case);
        std::fs::create_dir_all(sandbox.path(elsewhere).parent().unwrap()).unwrap();
        std::fs::rename(sandbox.path(own), sandbox.path(elsewhere)).unwrap();
        check(&sandbox, json!({"sessions": 1, "user_prompts": 1}));
    }
}

#[test]
fn a_cowork_task_belongs_to_the_folder_that_it_was_given() {
    for (config, projects) in
        [("", json!(["menus"])), ("[capture]\nexclude = ['/gone/menus']", json!([]))]
    {
        let sandbox = Sandbox::new(config);
        sandbox.copy_case("lost-claude-cowork");
        let description = json!({"userSelectedFolders": ["/gone/menus"]}).to_string();
        sandbox.write(
            ".config/Claude/local-agent-mode-sessions/org/account/local_1.json",
            description,
        );
        check(&sandbox, json!({"projects": projects}));
    }
}

#[test]
fn claude_codes_old_database_gives_the_sessions_that_have_no_transcript() {
    let sandbox = Sandbox::new("");
    sandbox.write_rows("claude/projects/p/s1.jsonl", &[said(0, json!("Tidy.")), answered(1)]);
    let reply = answered(7)["message"].take();
    sandbox.write_database("claude/__store.db", &format!(
        r#"CREATE TABLE base_messages (uuid, session_id, timestamp, message_type, cwd, version, isSidechain);
           CREATE TABLE user_messages (uuid, message);
           CREATE TABLE assistant_messages (uuid, message, is_api_error_message);
           INSERT INTO base_messages VALUES ('a', 's0', 1746000000, 'user', '/gone/old', '0.2.100', 0),
               ('b', 's0', 1746000003, 'assistant', '/gone/old', '0.2.100', 0), ('c', 's1', 1790000001, 'assistant', '/', '', 0);
           INSERT INTO user_messages VALUES ('a', '{{"content": "Brew."}}');
           INSERT INTO assistant_messages VALUES ('b', '{reply}', 0), ('c', '{reply}', 0)"#
    ));
    check(
        &sandbox,
        json!({"requests_by_session": {"s0": 1, "s1": 1}, "prompts": ["Brew.", "Tidy."], "projects": ["old", "teashop"]}),
    );
}

#[test]
fn codexs_early_files_give_their_prompts_and_calls_once() {
    let typed =
        |text: &str| json!({"type": "message", "role": "user", "content": [{"text": text}]});
    let call = |id: &str| {
        let output = json!({"output": "", "metadata": {"exit_code": 2}}).to_string();
        [
            json!({"type": "function_call", "id": id, "call_id": id, "name": "shell", "arguments": r#"{"command":["make"]}"#}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ]
    };
    let sandbox = Sandbox::new("");
    let context =
        typed("<environment_context>\n  <cwd>/gone/teashop</cwd>\n</environment_context>");
    let start = [
        json!({"id": "s1", "timestamp": AT}),
        json!({"record_type": "state"}),
        context,
        typed("One."),
    ];
    sandbox.write_rows(
        "codex/sessions/rollout-s1.jsonl",
        &[&start[..], &call("c1"), &[typed("Two.")]].concat(),
    );
    let items = [&[typed("Three.")][..], &call("c2"), &[typed("Four.")]].concat();
    for length in [3, 4] {
        let saved = json!({"session": {"id": format!("d{length}"), "timestamp": format!("2025-04-20T10:00:0{length}Z")}, "items": items[..length]});
        sandbox.write_old(&format!("codex/sessions/rollout-d{length}.json"), format!("{saved:#}"));
    }
    check(
        &sandbox,
        json!({"sessions": 2, "user_prompts": 4, "calls": 2, "outcomes": {"c1": "error", "c2": "error"}, "projects": ["teashop"], "turns": 0}),
    );
    assert!(sandbox.events().iter().all(|record| record["duration_ms"].is_null()));
}

#[test]
fn a_codex_thread_counts_its_own_turns_after_imported_ones_and_names_their_senders() {
    let event = |payload| codex_row("event_msg", payload);
    let turn = |id: &str, trigger: &str, message: Value| {
        let start = json!({"type": "task_started", "turn_id": id, "turn_attribution": {"turn_trigger": trigger}});
        [event(start), message, event(json!({"type": "task_complete", "turn_id": id}))]
    };
    let typed = || event(json!({"type": "user_message", "message": "Tidy."}));
    let delegated = json!({"type": "function_call_output", "name": "create_thread", "output": "<codex_delegation><input>Go.</input>"});
    let turns = [
        turn("external-import-turn-1", "", typed()),
        turn("t1", "composer", typed()),
        turn("t2", "automation_cron_scheduled", typed()),
        turn("t3", "", codex_row("response_item", delegated)),
    ];
    let sandbox = Sandbox::new("");
    sandbox.write_rows(
        "codex/sessions/rollout-s1.jsonl",
        &[&[codex_row("session_meta", json!({"id": "s1"}))], turns.as_flattened()].concat(),
    );
    check(&sandbox, json!({"turns": 3}));
    assert_eq!(
        table(&of_type(&sandbox.events(), "UserPromptSubmit"), &["trigger"]),
        json!([["user"], ["schedule"], ["parent_agent"]])
    );
}

#[test]
fn a_gemini_chat_is_placed_by_its_hash_and_counts_only_typed_prompts() {
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, b"/gone/teashop"));
    let row = |id: &str, second: i64, kind: &str, more: Value| {
        let mut row =
            json!({"id": id, "type": kind, "timestamp": format!("2026-09-01T10:00:0{second}Z")});
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    let says = |id, second, text: &str| row(id, second, "user", json!({"content": text}));
    for (registry, path) in
        [(json!({"/gone/teashop": "tea"}), "menu.md"), (json!({}), "/gone/teashop/a/menu.md")]
    {
        let call = json!({"id": "c1", "name": "read_file", "status": "success", "args": {"file_path": path}});
        let rows = [
            json!({"sessionId": "s1", "projectHash": hash}),
            says("a", 1, "Here is the user's editor context as a JSON object."),
            says("b", 1, "<hook_context>Be brief.</hook_context>\n\nTidy."),
            row("c", 2, "gemini", json!({"tokens": {"input": 9}, "toolCalls": [call]})),
            says("d", 3, "<state_snapshot>"),
            says("e", 3, "<hook_context>Be brief.</hook_context>\n\nTidy."),
        ];
        let sandbox = Sandbox::new("");
        sandbox.write(".gemini/projects.json", json!({"projects": registry}).to_string());
        sandbox.write_rows(&format!(".gemini/tmp/{hash}/chats/session-1.jsonl"), &rows);
        check(
            &sandbox,
            json!({"prompts": ["Tidy."], "projects": ["teashop"], "without_project": 0}),
        );
    }
}

#[test]
fn copilots_first_documents_are_read() {
    let result = json!({"type": "failure", "log": "no rule\n<exited with exit code 2>"});
    let timeline = [
        json!({"id": "a", "timestamp": AT, "type": "user", "text": "Tidy."}),
        json!({"id": "b", "timestamp": AT, "type": "tool_call_completed", "callId": "c1", "name": "bash", "arguments": {"command": "make"}, "result": result}),
        json!({"id": "c", "timestamp": AT, "type": "copilot", "text": "Done."}),
    ];
    let sandbox = Sandbox::new("");
    sandbox.write_old(
        ".copilot/history-session-state/session_s1_1.json",
        json!({"sessionId": "s1", "startTime": AT, "timeline": timeline}).to_string(),
    );
    check(
        &sandbox,
        json!({"prompts": ["Tidy."], "outcomes": {"c1": "error"}, "turn_outcomes": ["ok"]}),
    );
}

#[test]
fn opencodes_files_give_the_sessions_that_its_database_lacks() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("tokens-opencode-steps");
    let write = |name: &str, value: Value| {
        sandbox.write_old(&format!(".local/share/opencode/{name}.json"), format!("{value:#}"))
    };
    let time = json!({"created": MILLIS, "completed": MILLIS + 900});
    write("storage/project/p", json!({"worktree": "/gone/menus"}));
    for (id, parent) in [("ses_a", None), ("ses_b", None), ("ses_c", Some("ses_b"))] {
        let folder = "/home/pat/.local/share/opencode/worktree/p/calm-newt";
        write(
            &format!("storage/session/p/{id}"),
            json!({"parentID": parent, "directory": folder, "time": time}),
        );
        write(&format!("storage/message/{id}/{id}1"), json!({"role": "user", "time": time}));
        write(&format!("storage/part/{id}1/1"), json!({"type": "text", "text": "Brew."}));
        write(
            &format!("storage/message/{id}/{id}2"),
            json!({"role": "assistant", "time": time, "tokens": {"input": 10}}),
        );
    }
    let call = json!({"toolInvocation": {"state": "result", "toolCallId": "c1", "toolName": "bash", "args": {"command": "make"}}});
    let reply = json!({"modelID": "gpt-4.1", "path": {"cwd": "/gone/old"}, "tokens": {"input": 9, "output": 7, "reasoning": 3, "cache": {"read": 4}}});
    let metadata = json!({"time": time, "assistant": reply, "tool": {"c1": {"exit": 2}}});
    write("project/old/storage/session/info/ses_d", json!({"version": "0.1.174", "time": time}));
    write(
        "project/old/storage/session/message/ses_d/1",
        json!({"role": "assistant", "parts": [call], "metadata": metadata}),
    );
    check(
        &sandbox,
        json!({"sessions": 3, "user_prompts": 2, "subagent_requests": 1, "input_tokens": 2225, "output_tokens": 457, "outcomes": {"c1": "error"}, "projects": ["menus", "old", "teashop"]}),
    );
}

#[test]
fn the_database_of_opencodes_predecessor_gives_calls_and_a_cost() {
    let sandbox = Sandbox::new("");
    let call = json!([{"type": "tool_call", "data": {"id": "c1", "name": "bash", "input": r#"{"command":"make"}"#}}]);
    let result = json!([{"type": "tool_result", "data": {"tool_call_id": "c1", "content": "no rule\nExit code 2"}}]);
    sandbox.write_database(".local/share/opencode/opencode.db", &format!(
        "CREATE TABLE sessions (id, parent_session_id, created_at, updated_at, cost);
         CREATE TABLE messages (id, session_id, role, model, created_at, finished_at, parts);
         INSERT INTO sessions VALUES ('s1', NULL, 1751570582, 1751570590, 0.25);
         INSERT INTO messages VALUES ('a', 's1', 'assistant', 'gpt-4o', 1751570582, 1751570585, '{call}'),
             ('b', 's1', 'tool', '', 1751570585, NULL, '{result}')"
    ));
    check(&sandbox, json!({"outcomes": {"c1": "error"}}));
    assert_eq!(
        sandbox.run(&["report", "--since", "2025-01-01", "--json"]).json()["total"]["cost_usd"],
        0.25
    );
}

const CURSOR_SESSION: &str = "00000000-0000-7000-8000-000000000001";

#[test]
fn a_cursor_transcript_has_its_own_times_and_only_a_persons_prompts() {
    let says = |text: &str| json!({"role": "user", "message": {"content": [{"text": text}]}});
    let rows = [
        says("<user_info>Linux</user_info>"),
        says(
            "<timestamp>Tuesday, Sep 1, 2026, 6:00 AM (UTC-4)</timestamp>\n<user_query>\nTidy.\n</user_query>",
        ),
        says("<system_notification>Done.</system_notification>\n<user_query>Go on.</user_query>"),
    ];
    let sandbox = Sandbox::new("");
    let folder = sandbox.write("my tea.shop/menu.md", "").with_file_name("");
    let words = folder
        .to_str()
        .unwrap()
        .split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    sandbox.write_rows(
        &format!(".cursor/projects/{}/agent-transcripts/c1.jsonl", Vec::from_iter(words).join("-")),
        &rows,
    );
    check(&sandbox, json!({"user_prompts": 1}));
    assert_eq!(
        table(&[&sandbox.events()[0]], &["time", "project", "summary"]),
        json!([["2026-09-01T10:00:00.000Z", "my tea.shop", "Tidy."]])
    );
}

#[test]
fn a_cursor_subagent_that_was_taken_for_a_session_moves_to_its_parent() {
    let sandbox = Sandbox::new("");
    sandbox.copy_case("sessions-cursor-subagent");
    let files = files_under(&sandbox.path(".cursor"));
    let subagent =
        files.iter().find(|file| file.with_file_name("").ends_with("subagents")).unwrap();
    let beside = subagent.ancestors().nth(3).unwrap().join(subagent.file_name().unwrap());
    std::fs::rename(subagent, &beside).unwrap();
    check(&sandbox, json!({"sessions": 2, "calls": 2}));
    std::fs::rename(beside, subagent).unwrap();
    check(&sandbox, json!({"sessions": 1, "calls": 2, "user_prompts": 1}));
    assert!(sandbox.events().iter().any(|record| record["in_subagent_type"] == "explore"));
}

#[test]
fn cursors_databases_take_the_place_of_its_transcript_and_what_they_told_stays() {
    let messages = [
        json!({"role": "user", "content": [{"type": "text", "text": "<user_query>Tidy the menu.</user_query>"}]}),
        json!({"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a", "toolName": "Shell", "args": {"command": "ls"}}]}),
        json!({"role": "tool", "content": [{"type": "tool-result", "toolCallId": "a", "result": "Exit code: 2\nno"}]}),
    ];
    let description =
        json!({"agentId": CURSOR_SESSION, "latestRootBlobId": "root", "createdAt": MILLIS});
    let of_cli = format!(
        "CREATE TABLE meta (key, value); CREATE TABLE blobs (id, data);
         INSERT INTO meta VALUES ('0', hex('{description}'));
         INSERT INTO blobs VALUES ('root', x'0a01010a01020a0103'), ('01', '{}'), ('02', '{}'), ('03', '{}')",
        messages[0], messages[1], messages[2]
    );
    let call = json!({"name": "run_terminal_cmd", "status": "completed", "rawArgs": r#"{"command":"ls"}"#, "result": r#"{"exitCode":2}"#});
    let reply = json!({"bubbleId": "b", "type": 2, "toolFormerData": call, "tokenCount": {"inputTokens": 900}});
    let conversation = json!({"createdAt": MILLIS, "conversation": [{"type": 1, "text": "Tidy the menu."}], "fullConversationHeadersOnly": [{"bubbleId": "b"}]});
    let of_editor = format!(
        "CREATE TABLE cursorDiskKV (key, value);
         INSERT INTO cursorDiskKV VALUES ('composerData:{CURSOR_SESSION}', '{conversation}'),
             ('bubbleId:{CURSOR_SESSION}:b', '{reply}'), ('composerData:draft', '{{}}'), ('composerData:gone', NULL)"
    );
    for (name, sql, tokens) in [
        (".cursor/chats/a/b/store.db", of_cli, 0),
        (".config/Cursor/User/globalStorage/state.vscdb", of_editor, 900),
    ] {
        let sandbox = Sandbox::new("");
        sandbox.copy_case("project-cursor-trust-file");
        check(&sandbox, json!({"outcome_counts": {"unknown": 1}}));
        sandbox.write_database(name, &sql);
        let expected = json!({"outcome_counts": {"error": 1}, "user_prompts": 1, "projects": ["tea.shop"], "input_tokens": tokens});
        check(&sandbox, expected.clone());
        std::fs::remove_file(sandbox.path(name)).unwrap();
        check(&sandbox, expected);
    }
}

#[test]
fn a_repeat_after_an_edit_of_unknown_outcome_is_no_loop() {
    let call = |name: &str, input: Value| json!({"role": "assistant", "message": {"content": [{"type": "tool_use", "name": name, "input": input}]}});
    for (edits, loops) in [(true, 0), (false, 1)] {
        let mut rows = Vec::new();
        for round in 0..6 {
            rows.push(call("Shell", json!({"command": "make"})));
            rows.extend(edits.then(|| call("Write", json!({"path": round.to_string()}))));
        }
        let sandbox = Sandbox::new("");
        sandbox.write_rows(".cursor/projects/p/agent-transcripts/c1.jsonl", &rows);
        sandbox.import();
        let found = sandbox.run(&["findings", "--all", "--since", "2025-01-01"]).out().to_owned();
        assert_eq!(found.matches("the same call").count(), loops, "{found}");
    }
}
