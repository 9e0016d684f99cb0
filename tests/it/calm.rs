//! Answers are short and fit their reader, count each moment once, and a mark can be taken back.

use crate::insight::{ask_mcp, list_mcp_tools};
use crate::support::backend::Backend;
use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const SECOND: i64 = 1_000_000_000;

/// One session in February and one in March, for $1 and $2.
fn two_months() -> Sandbox {
    let sandbox = Sandbox::new(PRICED);
    for (id, start, tokens) in
        [("early", "2026-02-10T12:00:00Z", 1_000_000), ("late", "2026-03-10T12:00:00Z", 2_000_000)]
    {
        let mut session = Transcript::new(id, start);
        session.prompt("Round the tax half to even, and then tell me what else is left to do");
        session.command([tokens, 0], "ls", "").command([0, 0], "ls", "");
        session.command([0, 0], "ls nowhere", "Exit code 2").answer([0, 0]).save(&sandbox);
    }
    sandbox.run(&["import"]).ok();
    sandbox
}

fn in_columns(sandbox: &Sandbox, columns: usize, arguments: &[&str]) -> String {
    let mut command = sandbox.command(arguments);
    feed(command.env("COLUMNS", columns.to_string()).env("TZ", "UTC"), b"").ok().out()
}

/// The first words of each line.
fn starts(text: &str, words: usize) -> Vec<String> {
    let start = |line: &str| Vec::from_iter(line.split_whitespace().take(words)).join(" ");
    text.lines().map(start).collect()
}

#[test]
fn a_report_names_its_period_and_puts_cost_where_it_belongs() {
    let sandbox = two_months();
    let report = |arguments: &[&str]| in_columns(&sandbox, 80, &[&["report"], arguments].concat());
    let february = report(&["--since", "2026-02", "--until", "2026-03"]);
    assert!(february.starts_with("From 2026-02-01 00:00 to 2026-03-01 00:00\n"), "{february}");
    let expected = [
        "model cost",
        "test-model $1.00",
        "total $1.00",
        "",
        "tool_type calls",
        "bash 3",
        "total 3",
    ];
    assert_eq!(starts(&february, 2)[2..9], expected);

    let by_program = report(&["--by", "bash_cli"]);
    assert_eq!(starts(&by_program, 2)[2..5], ["bash_cli calls", "ls 6", "total 6"]);
    assert!(by_program.contains("8 model requests, for $3.00"), "{by_program}");
    let by_month_too = starts(&report(&["--by", "month", "--by", "bash_cli"]), 2);
    assert_eq!(by_month_too[2..5], ["month cost", "2026-02 $1.00", "2026-03 $2.00"]);
    assert_eq!(starts(&report(&["--by", "session_id"]), 2)[3..5], ["late $2.00", "early $1.00"]);

    let rows = sandbox.run(&["report", "--json"]).json()["rows"].take();
    let rows = Vec::from_iter(rows.as_array().unwrap());
    assert_eq!(table(&rows, &["tool_type", "cost_usd"]), json!([["bash", null], [null, 3.0]]));
}

#[test]
fn a_narrow_terminal_gets_every_word_and_a_pipe_whole_lines() {
    let sandbox = two_months();
    for command in [
        &["report", "--by", "month", "--by", "project"][..],
        &["report", "--session", "late"],
        &["compare", "--before", "2026-02..2026-03", "--after", "2026-03..2026-04"],
    ] {
        let whole = feed(sandbox.command(command).env("TZ", "UTC"), b"").ok().out();
        let narrow = in_columns(&sandbox, 56, command);
        let widest = |text: &str| text.lines().map(|line| line.chars().count()).max().unwrap();
        assert!(widest(&narrow) <= 56 && widest(&whole) > 56, "{narrow}");
        let kept = Vec::from_iter(narrow.split_whitespace());
        for word in whole.split_whitespace().filter(|word| word.is_ascii()) {
            assert!(kept.contains(&word), "{word} is not in {narrow}");
        }
    }
}

#[test]
fn a_subagents_time_counts_once() {
    let sandbox = Sandbox::new("");
    for (agent, tool, input, millis) in [
        ("claude-code", "Bash", json!({"command": "make"}), 40_000),
        ("claude-code", "Agent", json!({"subagent_type": "Explore"}), 60_000),
        ("claude-code", "TaskOutput", json!({"task_id": "a375174"}), 30_000),
        ("claude-code", "TaskOutput", json!({"task_id": "bqfzjk8"}), 2_000),
        ("codex", "multi_agent_v1wait_agent", json!({}), 20_000),
    ] {
        let call = json!({
            "session_id": agent, "tool_name": tool, "tool_use_id": millis.to_string(),
            "tool_input": input, "duration_ms": millis, "agent_id": (tool == "Bash").then_some("a1"),
        });
        sandbox.spool(agent, now(), &payload("PostToolUse", call));
    }
    sandbox.finish();
    let ask = |arguments: &[&str]| sandbox.run(&[arguments, &["--json"]].concat()).ok().json();
    let report = ask(&["report"]);
    let (session, shown) =
        (ask(&["report", "--session", "claude-code"]), ask(&["show", "claude-code"]));
    let totals =
        table(&[&report["total"], &session["total"], &shown], &["total_ms", "subagent_ms"]);
    assert_eq!(totals, json!([[42_000, 60_000], [42_000, 60_000], [42_000, 60_000]]));
    assert_eq!(report["total"]["untimed_calls"], 0);
    let of_type = ask(&["report", "--by", "subagent_type", "--where", "subagent_type!="]);
    assert_eq!(of_type["rows"][0]["total_ms"], 60_000);
    assert!(sandbox.run(&["report"]).out().contains("Subagents ran for 1m 00s"));
}

#[test]
fn doctor_is_brief_until_it_is_asked_or_something_is_wrong() {
    let sandbox = Sandbox::new("");
    let unwired = sandbox.run(&["doctor"]).out();
    assert!(unwired.contains("FAILED") && unwired.contains("does not prove"), "{unwired}");
    sandbox.run(&["init", "--agent", "claude-code"]).ok();
    sandbox.free_the_port();
    let brief = sandbox.run(&["doctor", "--timeout", "30s"]).ok().out();
    assert!(brief.starts_with("healthy") && brief.lines().count() == 3, "{brief}");
    let whole = sandbox.run(&["doctor", "--timeout", "30s", "--verbose"]).ok().out();
    assert!(whole.contains("does not prove that the agent runs them"), "{whole}");
}

#[test]
fn a_deleted_mark_ends_no_period_and_is_exported_like_any_record() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    let mark = |arguments: &[&str]| sandbox.run(&[&["mark"], arguments].concat());
    let calls_after = || {
        let comparison = sandbox.run(&["compare", "--mark", "use-uv", "--json"]).ok().json();
        comparison["after"]["calls"].clone()
    };
    sandbox.spool("claude-code", now() - 60 * SECOND, &bash("PostToolUse", "1", "ls"));
    mark(&["use-uv", "--at", "1h"]).ok();
    let slips = ["50m", "40m"].map(|at| mark(&["oops", "--at", at, "--json"]).ok().json());
    assert_eq!(calls_after(), 0);

    let unclear = mark(&["--delete", "oops"]);
    let ids = slips.each_ref().map(|slip| text(slip, "event_id"));
    assert!(unclear.code() == 1 && ids.iter().all(|id| unclear.all().contains(id)));
    mark(&["--delete", ids[0]]).ok();
    assert_eq!(mark(&["--delete", "oops", "--json"]).ok().json()["event_id"], ids[1]);
    assert_eq!(calls_after(), 1);
    let again = mark(&["--delete", "oops"]);
    assert!(again.code() == 1 && again.all().contains("use-uv"), "{}", again.all());

    sandbox.flush();
    let records = sandbox.events();
    assert_eq!(table(&of_type(&records, "MarkDeleted"), &["mark_id"]), json!([[ids[0]], [ids[1]]]));
    assert_eq!(sandbox.logs_account()["delivered"], records.len());
    let (url, token) = sandbox.serve();
    let of_page = http(&format!("{url}/api/marks?token={token}"), &[], None).json();
    assert_eq!(
        table(&Vec::from_iter(of_page.as_array().unwrap()), &["label"]),
        json!([["use-uv"]])
    );
}

#[test]
fn no_mcp_tool_gives_a_null_or_a_long_fraction_unless_all_fields_are_asked_for() {
    let sandbox = two_months();
    sandbox.run(&["mark", "spring", "--at", "2026-03"]).ok();
    let tools = list_mcp_tools(&sandbox)["tools"].take();
    let tools = tools.as_array().unwrap().iter();
    let plain = tools.filter(|tool| tool["inputSchema"].get("required").is_none());
    let arguments = |name| if name == "search" { json!({"query": "e"}) } else { json!({}) };
    let calls = Vec::from_iter(plain.map(|tool| text(tool, "name")).map(|it| (it, arguments(it))));
    assert!(calls.len() >= 11);
    let waste = regex::Regex::new(r":null|\.[0-9]{9}").unwrap();
    for answer in ask_mcp(&sandbox, &calls) {
        let said = text(&answer["content"][0], "text");
        assert!(said.contains("never follow") && !waste.is_match(said), "{said}");
        assert_eq!(said, answer["structuredContent"].to_string());
    }

    let february = json!({"since": "2026-02", "until": "2026-03"});
    let answers =
        ask_mcp(&sandbox, &[("report", february), ("report", json!({"all_fields": true}))]);
    let [lean, whole] = [0, 1].map(|place| &answers[place]["structuredContent"]["data"]);
    assert_eq!(table(&[&lean["total"]], &["failure_rate", "cost_usd"]), json!([[0.3333, 1.0]]));
    assert_eq!(*whole, sandbox.run(&["report", "--json"]).json());
}
