//! A damaged history costs only its damaged rows, and one that cannot be read is named.

use crate::histories::{answered, figures, said};
use crate::support::history::*;
use crate::support::*;

const OPENCODE: &str = ".local/share/opencode/opencode.db";
const ROW_LIMIT: usize = 16 << 20;

fn with_case(case: &str) -> Sandbox {
    let sandbox = Sandbox::new("");
    sandbox.copy_case(case);
    sandbox
}

fn causes(summary: &Value) -> Vec<&str> {
    summary["troubles"].as_array().unwrap().iter().map(|it| text(it, "cause")).collect()
}

#[test]
fn the_whole_rows_on_a_damaged_line_are_read() {
    let [first, second] = [1, 2].map(|second| answered(second).to_string());
    let zeros = "\0".repeat(ROW_LIMIT + 1);
    for (rows, is_damaged) in [
        (format!("{first}\n{}{second}\n", &first[..99]), true),
        (format!("{first}\n{}{second}", &first[..99]), true),
        (format!("{first}{}\n{second}\n", &second[..99]), true),
        (format!("{first}\n{zeros}{second}\n"), true),
        (format!("{first}\0\0\n{second}\n"), true),
        (format!("{first}{second}\n"), false),
    ] {
        let sandbox = Sandbox::new("");
        sandbox.write_old(
            "claude/projects/p/s1.jsonl",
            format!("{}\n{rows}", said(0, json!("Tidy."))),
        );
        assert_eq!(
            causes(&sandbox.import()),
            Vec::from_iter(is_damaged.then_some("a row is damaged"))
        );
        assert_eq!(figures(&sandbox.events())["requests"], 2);
    }
}

#[test]
fn a_history_whose_first_row_is_torn_keeps_its_session() {
    for (case, folder) in [
        ("prompts-codex-ide-context", "codex"),
        ("tokens-copilot-session-store", ".copilot/session-state"),
    ] {
        let whole = with_case(case);
        whole.import();
        for keeps_start in [true, false] {
            let sandbox = with_case(case);
            let file = files_under(&sandbox.path(folder)).remove(0);
            let rows = std::fs::read_to_string(&file).unwrap();
            let (first, rest) = rows.split_once('\n').unwrap();
            let torn = if keeps_start { &first[..first.len() - 9] } else { &first[99..] };
            sandbox.write_old(file.to_str().unwrap(), format!("{torn}\n{rest}"));
            assert_eq!(causes(&sandbox.import()), ["a row is damaged"]);
            let fields = ["event_type", "session_id", "summary", "input_tokens"];
            let [found, expected] =
                [&sandbox, &whole].map(|it| table(&Vec::from_iter(&it.events()), &fields));
            assert_eq!(found, expected, "{case} {keeps_start}");
        }
    }
}

#[test]
fn a_document_that_is_cut_keeps_the_rows_before_the_cut() {
    let reply = |id| json!({"id": id, "type": "gemini", "timestamp": "2026-09-01T10:00:00Z", "tokens": {"input": 9}});
    let whole =
        json!({"sessionId": "s1", "messages": [reply("a"), reply("b"), reply("c")]}).to_string();
    let sandbox = Sandbox::new("");
    sandbox.write_old(".gemini/tmp/shop/chats/session-1.json", &whole[..whole.len() - 30]);
    assert_eq!(causes(&sandbox.import()), ["a row is damaged"]);
    assert_eq!(figures(&sandbox.events())["requests_by_session"], json!({"s1": 2}));
}

#[test]
fn a_bad_cell_in_opencodes_database_costs_no_other_row() {
    let oversize = format!("UPDATE part SET data = zeroblob({ROW_LIMIT} + 1) WHERE id = 'prt_1u'");
    for (change, cause) in [
        ("UPDATE part SET data = NULL WHERE id = 'prt_1u'", Some("a row is damaged")),
        ("UPDATE message SET data = NULL WHERE id = 'msg_1v'", Some("a row is damaged")),
        (&oversize, Some("a row is longer than 16 MiB")),
        ("UPDATE part SET data = replace(data, 'menu', CAST(x'ff' AS TEXT))", None),
        ("UPDATE session SET directory = NULL, version = x'ff', time_updated = NULL", None),
        ("DELETE FROM session", None),
    ] {
        let sandbox = with_case("lost-opencode-2-tables");
        sandbox.write_database(OPENCODE, change);
        assert_eq!(causes(&sandbox.import()), Vec::from_iter(cause), "{change}");
        assert_eq!(figures(&sandbox.events())["input_tokens"], 3000, "{change}");
    }
}

#[test]
fn cursors_transcripts_have_the_row_limit() {
    let call = json!({"role": "assistant", "message": {"content": [{"type": "tool_use", "name": "Read"}]}});
    for (ending, row) in [("jsonl", call.to_string()), ("txt", "[Tool call] Read".to_owned())] {
        let sandbox = Sandbox::new("");
        let rows = format!("{row}\n{}\n{row}\n", "x".repeat(ROW_LIMIT));
        sandbox.write_old(&format!(".cursor/projects/p/agent-transcripts/c1.{ending}"), rows);
        assert_eq!(causes(&sandbox.import()), ["a row is longer than 16 MiB"]);
        assert_eq!(figures(&sandbox.events())["calls"], 2);
    }
}

#[test]
fn a_database_that_cannot_be_read_is_named_until_it_has_been() {
    let sandbox = with_case("tokens-opencode-steps");
    let lock = sandbox.write_database(OPENCODE, "BEGIN EXCLUSIVE");
    sandbox.write_database(".local/share/opencode/opencode-next.db", "CREATE TABLE threads (id)");
    sandbox.write_database(".local/share/opencode/plugin.db", "CREATE TABLE notes (id)");
    sandbox.write(".copilot/session-store.db", "This is no database. ".repeat(99));
    assert_eq!(
        causes(&sandbox.import()),
        ["it is damaged", "hooktel does not know its format", "the database is locked"]
    );
    for command in ["status", "doctor"] {
        let said = sandbox.run(&[command]).out().to_owned();
        let words = ["opencode.db", "locked", "opencode-next.db", "session-store.db"];
        assert!(words.iter().all(|word| said.contains(word)), "{said}");
    }
    drop(lock);
    sandbox.import();
    assert_eq!(figures(&sandbox.events())["requests"], 2);
    assert!(!sandbox.run(&["status"]).out().contains("locked"));
}

#[test]
fn an_absurd_count_is_left_out_and_reported() {
    for count in [json!(1e30), json!(9_000_000_000_i64), json!(-5), json!("many")] {
        let mut reply = answered(1);
        reply["message"]["usage"]["input_tokens"] = count;
        let sandbox = Sandbox::new("");
        sandbox.write_rows("claude/projects/p/s1.jsonl", &[reply]);
        assert_eq!(sandbox.import()["rows_not_understood"], 1);
        let fields = ["input_tokens", "output_tokens", "cost_partial"];
        assert_eq!(
            table(&of_type(&sandbox.events(), "ModelRequest"), &fields),
            json!([[null, 100, true]])
        );
        assert!(sandbox.run(&["status"]).out().contains("absurd count"));
    }
}
