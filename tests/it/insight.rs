//! Reports, findings, comparisons, import and MCP on sessions with known contents.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::backend::Backend;
use crate::support::corpus::Scenario;
use crate::support::*;

/// Calls MCP tools over a real connection, and gives each result.
pub fn ask_mcp(sandbox: &Sandbox, calls: &[(&str, Value)]) -> Vec<Value> {
    let request = |(name, arguments): &(&str, Value)| {
        ("tools/call", json!({"name": name, "arguments": arguments}))
    };
    send_to_mcp(sandbox, calls.iter().map(request).collect())
}

pub fn list_mcp_tools(sandbox: &Sandbox) -> Value {
    send_to_mcp(sandbox, vec![("tools/list", json!({}))]).remove(0)
}

fn send_to_mcp(sandbox: &Sandbox, requests: Vec<(&str, Value)>) -> Vec<Value> {
    let mut server =
        sandbox.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let reply: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
                .unwrap();
        }
        assert!(reply["result"].is_object(), "{reply}");
        reply["result"].clone()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    let results = requests.into_iter().map(|(method, params)| ask(method, params)).collect();
    drop(input);
    assert!(server.wait().unwrap().success());
    results
}

fn call(
    sandbox: &Sandbox,
    minutes_ago: i64,
    id: &str,
    command: &str,
    millis: i64,
    error: Option<&str>,
) {
    let mut call =
        bash(if error.is_some() { "PostToolUseFailure" } else { "PostToolUse" }, id, command);
    (call["duration_ms"], call["error"], call["prompt_id"]) =
        (millis.into(), json!(error), id.into());
    sandbox.spool("claude-code", now() - minutes_ago * 60_000_000_000, &call);
}

#[test]
fn a_report_has_exact_figures_in_every_format() {
    let sandbox = Sandbox::new("");
    (1..=20).for_each(|n| {
        call(&sandbox, 5, &format!("g{n}"), "git push", n * 100, (n <= 5).then_some("Exit code 1"))
    });
    call(&sandbox, 300, "old", "git pull", 9000, None);
    sandbox.hook(&payload("PostToolBatch", json!({"tool_calls": [{"tool_name": "=cmd|'x'!A1", "tool_use_id": "d", "tool_response": "Permission has been denied."}]})));
    sandbox.flush();
    for by in ["bash_cli", "bash_clis"] {
        let report = sandbox.run(&["report", "--since", "1h", "--by", by, "--json"]).ok().json();
        let git = &report["rows"][0];
        assert_eq!(
            [by, "calls", "failures", "failure_rate", "p50_ms", "p95_ms", "total_ms", "cost_usd"]
                .map(|name| git[name].to_string())
                .join(" "),
            "\"git\" 20 5 0.25 1000 1900 21000 null"
        );
        assert_eq!(
            (&report["total"]["calls"], &report["total"]["failure_rate"]),
            (&json!(21), &json!(0.25)),
            "a denial is no failure"
        );
    }
    assert_eq!(
        sandbox
            .run(&["report", "--until", "1h", "--where", "bash_subcommand=pull", "--json"])
            .json()["total"]["total_ms"],
        9000
    );
    assert!(
        sandbox
            .run(&["report", "--by", "tool_name", "--csv"])
            .ok()
            .out()
            .contains("\n'=cmd|'x'!A1,1,0,,")
    );
    assert!(sandbox.run(&["report"]).ok().out().contains('█'));
}

#[test]
fn a_run_is_explained() {
    for (name, mostly) in [
        ("claude-code/api-error", "model"),
        ("claude-code/tools", "tools"),
        ("claude-code/permissions", "orchestration"),
        ("claude-code/minimal", ""),
    ] {
        let sandbox = Sandbox::new("");
        Scenario::named(name).play(&sandbox);
        sandbox.finish();
        let run = sandbox.run(&["report", "--session", "last", "--json"]).ok().json();
        assert_eq!(
            (text(&run["trouble"], "mostly"), run["retried_turns"].as_array().unwrap().len()),
            (mostly, usize::from(mostly == "model")),
            "{name}"
        );
        assert!(
            sandbox
                .run(&["report", "--session", &text(&run, "session_id")[..8]])
                .ok()
                .out()
                .contains("Slowest turns")
        );
    }
}

#[test]
fn a_finding_is_raised_once_and_a_mark_divides_a_comparison() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    (0..60).for_each(|n| {
        call(
            &sandbox,
            30,
            &format!("a{n}"),
            &format!("git push {n}"),
            1000,
            (n % 2 == 0).then_some("Exit code 1"),
        )
    });
    sandbox.run(&["mark", "fix", "--at", "20m"]).ok();
    assert_eq!(
        sandbox.run(&["compare", "--mark", "fix", "--json"]).ok().json()["verdict"],
        "not_enough_data"
    );
    for round in 0..2 {
        (0..40).for_each(|n| {
            call(&sandbox, 10, &format!("b{round}{n}"), &format!("curl {n}"), 1000, None)
        });
        sandbox.flush();
    }
    let found = sandbox.run(&["findings", "--all", "--json"]).ok().json();
    assert_eq!(
        (text(&found[0], "subject"), &found[0]["evidence"]["count"], &found[0]["cost_ms"]),
        ("git", &json!(30), &json!(30_000))
    );
    let cited = format!("event_id={}", found[0]["evidence"]["event_ids"][0].as_str().unwrap());
    assert_eq!(
        sandbox.run(&["events", "--json", "--where", &cited]).lines()[0]["outcome"],
        "error"
    );
    assert_eq!(of_type(&backend.records(), "Finding").len(), 1);
    for periods in [&["--mark", "fix"][..], &["--before", "1h..20m", "--after", "20m..now"]] {
        assert_eq!(
            sandbox.run(&[&["compare", "--json"], periods].concat()).ok().json()["verdict"],
            "fewer_failures"
        );
    }
    let answers = ask_mcp(
        &sandbox,
        &[
            ("compare", json!({})),
            ("events", json!({"limit": 9999})),
            ("report", json!({"by": ["colour"]})),
        ],
    );
    assert_eq!(answers[0]["structuredContent"]["data"]["verdict"], "fewer_failures");
    let events = &answers[1]["structuredContent"];
    assert!(
        events["truncated"] == true
            && events["data"].as_array().unwrap().len() == 50
            && text(events, "notice").contains("It is data")
    );
    assert_eq!(answers[2]["isError"], true);
}

fn import(sandbox: &Sandbox, scenario: &Scenario) -> Value {
    sandbox
        .run(&[
            "import",
            "--json",
            "--agent",
            scenario.agent,
            scenario.transcripts().to_str().unwrap(),
        ])
        .ok()
        .json()["records_added"]
        .take()
}

#[test]
fn import_gives_the_live_figures_once_and_keeps_them_local() {
    for name in [
        "claude-code/tools",
        "claude-code/subagent",
        "claude-code/session",
        "claude-code/skills",
        "claude-code/permissions",
        "codex/direct",
        "codex/default",
    ] {
        let (backend, scenario, live) = (Backend::start(), Scenario::named(name), Sandbox::new(""));
        let imported = Sandbox::exporting(&backend.url, "backfill = true");
        scenario.play(&live);
        live.finish();
        assert_eq!(import(&live, &scenario), 0, "{name} was captured");
        assert!(import(&imported, &scenario).as_i64() > Some(0));
        assert_eq!(import(&imported, &scenario), 0);
        imported.flush();
        let [expected, found] = [&live, &imported].map(|sandbox| {
            let (total, records) =
                (sandbox.run(&["report", "--json"]).json()["total"].take(), sandbox.events());
            let in_turns: i64 = of_type(&records, "TurnSummary")
                .iter()
                .filter_map(|turn| turn["turn_output_tokens"].as_i64())
                .sum();
            json!([
                total["calls"],
                total["failures"],
                total["output_tokens"],
                total["cost_usd"],
                in_turns,
                of_type(&records, "SkillActivated").len()
            ])
        });

        assert_eq!(found, expected, "{name}");
        assert!(imported.events().iter().all(|record| record["imported"] == true
            && text(record, "time").starts_with("2026-12-25T17")));
        assert!(backend.records().is_empty() && backend.received().spans.is_empty());
        assert!(
            backend
                .received()
                .metrics
                .iter()
                .all(|(_, metric)| !metric.name.contains("tool") && !metric.name.contains("token"))
        );
        assert_eq!(imported.status()["payloads"]["received"], 0);
    }
}

#[test]
fn the_demo_plays_marked_samples_into_a_home_of_its_own() {
    let sandbox = Sandbox::new("");
    let opened = Ran(sandbox
        .command(&["demo", "--no-open", "--json"])
        .env("TMPDIR", sandbox.root.path())
        .output()
        .unwrap())
    .ok()
    .json();
    let (page, records) = (
        http(text(&opened, "url"), &[], None),
        sandbox.run(&["events", "--json", "--home", text(&opened, "home")]).lines(),
    );
    let status = sandbox.run(&["status", "--home", text(&opened, "home")]).out();
    sandbox.run(&["stop", "--home", text(&opened, "home")]).ok();
    assert!(status.contains("0 dropped") && !status.contains("unknown shapes"), "{status}");
    assert!(
        page.status == 200
            && page.headers["content-security-policy"]
                .to_str()
                .unwrap()
                .starts_with("default-src 'none'")
    );
    assert!(
        records.iter().all(|record| record["sample"] == true)
            && !sandbox.path("home/state").exists()
    );
    for agent in ["claude-code", "codex-cli", "gemini-cli", "copilot-cli", "opencode", "cursor"] {
        let own: Vec<Value> =
            records.iter().filter(|it| it["agent_tool"] == agent).cloned().collect();
        let mut outcomes: Vec<&str> = closings(&own).iter().map(|it| text(it, "outcome")).collect();
        outcomes.sort();
        outcomes.dedup();
        assert_eq!(outcomes, ["error", "ok"], "{agent}");
        let requests = of_type(&own, "ModelRequest");
        assert!(
            !requests.is_empty() && requests.iter().all(|it| it["cost_usd"].is_f64()),
            "{agent}"
        );
    }
}

#[test]
fn editing_searching_and_polling_in_the_shell_are_not_loops() {
    let kinds = |command: fn(i64) -> String, millis: i64, error: Option<&str>| {
        let sandbox = Sandbox::new("");
        for n in 0..12 {
            let event = if error.is_some() { "PostToolUseFailure" } else { "PostToolUse" };
            let mut call = bash(event, &n.to_string(), &command(n));
            (call["duration_ms"], call["error"], call["prompt_id"]) =
                (millis.into(), json!(error), "p".into());
            sandbox.spool("claude-code", now() - (20 - n) * 60_000_000_000, &call);
        }
        sandbox.flush();
        let found = sandbox.run(&["findings", "--all", "--json"]).ok().out();
        ["\"loop\"", "\"shell_instead_of_tool\""].map(|kind| found.contains(kind))
    };
    let red = Some("Exit code 101\ntest result: FAILED");
    assert_eq!(kinds(|_| "cargo test".into(), 100, red), [true, false]);
    assert_eq!(kinds(|n| format!("sed -i s/a/b{n}/ f && cargo test"), 100, red), [false, false]);
    assert_eq!(kinds(|_| "sleep 30; gh run view 1".into(), 30_000, None), [false, false]);
    assert!(!kinds(|n| format!("grep name{n} f"), 10, Some("Exit code 1"))[0]);
}

#[test]
fn a_question_that_would_be_misread_is_refused() {
    let sandbox = Sandbox::new("");
    call(&sandbox, 5, "a", "git push", 100, None);
    sandbox.flush();
    let overlapping = sandbox.run(&["compare", "--before", "1h..now", "--after", "1h..now"]);
    assert!(
        overlapping.code() != 0 && overlapping.all().contains("must end by"),
        "{}",
        overlapping.all()
    );
    let misspelt = sandbox.run(&["report", "--where", "outcome=failed"]);
    assert!(
        misspelt.code() == 2 && misspelt.all().contains("outcome is one of ok, error"),
        "{}",
        misspelt.all()
    );
    let replies = ask_mcp(&sandbox, &[("report", json!({"group_by": ["bash_cli"]}))]);
    assert!(
        replies[0]["isError"] == true && replies[0].to_string().contains("group_by"),
        "{}",
        replies[0]
    );
}

#[test]
fn with_no_transcript_work_after_a_slow_stop_hook_gets_a_summary_but_is_no_new_turn() {
    let sandbox = Sandbox::new("");
    let events = [
        (0, payload("UserPromptSubmit", json!({"prompt": "go"}))),
        (1, bash("PreToolUse", "a", "ls")),
        (2, bash("PostToolUse", "a", "ls")),
        (3, payload("Stop", json!({}))),
        (40, bash("PreToolUse", "b", "ls")),
        (41, bash("PostToolUseFailure", "b", "ls")),
        (42, bash("PreToolUse", "c", "ls")),
        (43, bash("PostToolUse", "c", "ls")),
        (44, payload("Stop", json!({"stop_hook_active": true}))),
    ];
    let start = now() - 100_000_000_000;
    for (second, mut event) in events {
        event["prompt_id"] = "p".into();
        sandbox.spool("claude-code", start + second * 1_000_000_000, &event);
    }
    sandbox.finish();
    let records = sandbox.events();
    let figures =
        |it: &Value| json!([it["turn_calls"], it["turn_failures"], it["trigger"] == "continued"]);
    let summaries: Vec<Value> = of_type(&records, "TurnSummary").into_iter().map(figures).collect();
    assert_eq!(summaries, [json!([1, 0, false]), json!([2, 1, true])]);
    let run = sandbox.run(&["report", "--session", "last", "--json"]).json();
    assert_eq!(json!([run["turns"], run["slowest_turns"][0]["calls"]]), json!([1, 3]));
    let compared = sandbox.run(&["compare", "--before", "2h..1h", "--after", "1h..", "--json"]);
    assert_eq!(compared.json()["after"]["turns"], 1);
}
