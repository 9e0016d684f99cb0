//! The real agents' output, replayed: classification, closing records, tokens, turns and traces.

use std::collections::{BTreeMap, HashSet};

use crate::support::backend::Backend;
use crate::support::corpus::Scenario;
use crate::support::loki::pairs;
use crate::support::*;

const TOKENS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];

fn played(name: &str, native: bool) -> Vec<Value> {
    let (sandbox, scenario) = (Sandbox::new(""), Scenario::named(name));
    scenario.play(&sandbox);
    if native {
        scenario.post_native(&sandbox);
    }
    sandbox.finish();
    assert_eq!(sandbox.status()["payloads"]["settling"], 0);
    sandbox.events()
}

fn words(records: &[&Value], fields: &[&str]) -> String {
    let word = |record: &&Value| {
        fields
            .iter()
            .filter(|field| !record[**field].is_null())
            .map(|field| record[*field].to_string().replace('"', ""))
            .collect::<Vec<_>>()
            .join(":")
    };
    records.iter().map(word).collect::<Vec<_>>().join(" ")
}

/// Each call's outcome, in the order in which the hooks first named the calls.
fn outcomes(name: &str, records: &[Value]) -> String {
    let hooks = Scenario::named(name).hooks();
    let ids =
        hooks.iter().filter(|hook| hook["hook_event_name"] != "PreSkillShellCommand").flat_map(
            |hook| [hook].into_iter().chain(hook["tool_calls"].as_array().into_iter().flatten()),
        );
    let mut seen = HashSet::new();
    let ids: Vec<&str> =
        ids.filter_map(|call| call["tool_use_id"].as_str()).filter(|id| seen.insert(*id)).collect();
    let mut closed = closings(records);
    // The provider runs a search, so no hook names it.
    closed.retain(|call| call["tool_name"] != "web_search");
    assert_eq!(closed.len(), ids.len(), "{name}: one closing record a call");
    for call in &closed {
        assert!(
            call["duration_ms"].is_i64()
                && (call["event_type"] == "PostToolUse")
                    == ["ok", "unknown"].contains(&text(call, "outcome")),
            "{call}"
        );
    }
    closed.sort_by_key(|call| ids.iter().position(|id| call["tool_use_id"] == *id));
    words(&closed, &["outcome", "error_type", "exit_code"])
}

fn totals(records: &[&Value], fields: [&str; 4]) -> [i64; 4] {
    fields.map(|field| records.iter().filter_map(|record| record[field].as_i64()).sum())
}

#[test]
fn no_payload_is_unparsed() {
    let sandbox = Sandbox::new("");
    for scenario in Scenario::all() {
        let payloads = [scenario.lines("hooks.jsonl"), scenario.lines("notify.jsonl")].concat();
        let records = sandbox
            .pipe(
                &["classify", "--agent", scenario.agent],
                payloads.iter().map(|it| format!("{it}\n")).collect::<String>(),
            )
            .ok()
            .lines();
        let titles = payloads
            .iter()
            .filter(|it| text(it, "last-assistant-message").starts_with("{\"title"))
            .count();
        assert!(of_type(&records, "Unparsed").is_empty());
        assert_eq!(
            records.len() - of_type(&records, "SkillActivated").len(),
            payloads.len() - titles
        );
    }
    assert!(!sandbox.path("home/state").exists(), "classify stores nothing");
}

#[test]
fn every_call_closes_once_with_its_true_outcome() {
    let codex =
        "ok ok:0 error:exit_code:3 ok:0 ok error:invalid_input ok error:tool_error ok:0 ok ok ok:0";
    let invalid = "error:invalid_input";
    let tools = format!(
        "ok error:exit_code:3 ok ok ok ok ok ok error:not_found ok ok {invalid} {invalid} {invalid} ok ok ok"
    );
    for (name, expected, native) in [
        ("claude-code/tools", &*tools, false),
        ("claude-code/tools", &tools, true),
        ("claude-code/permissions", "denied denied denied", false),
        ("claude-code/permissions", "denied denied denied", true),
        ("claude-code/interactive", "ok denied", false),
        ("claude-code/control", "interrupted", false),
        ("claude-code/parallel", "ok ok ok ok ok", false),
        ("claude-code/skills", "ok ok ok ok error:invalid_input", false),
        ("codex/default", codex, false),
        ("codex/default", codex, true),
        ("codex/direct", codex, false),
        ("codex/approval", "denied", false),
        ("codex/long-command", "ok:0 abandoned", false),
        ("codex/odd-tools", "ok:0 ok ok ok", false),
    ] {
        assert_eq!(outcomes(name, &played(name, native)), expected, "{name}, native: {native}");
    }
}

#[test]
fn without_a_rollout_codex_outcomes_come_from_native_events_or_stay_unknown() {
    for (native, expected) in [
        (true, "ok ok:0 error:exit_code:3 ok:0 ok error:invalid_input ok error:tool_error"),
        (false, "ok unknown unknown unknown ok error:tool_error ok error:tool_error"),
    ] {
        let (sandbox, scenario) = (Sandbox::new(""), Scenario::named("codex/default"));
        if native {
            scenario.post_native(&sandbox);
        }
        scenario.lines("hooks.jsonl").iter().for_each(|hook| {
            sandbox.hook_bytes("codex", hook.to_string().replace("/var/tmp/", "/nowhere/"))
        });
        sandbox.finish();
        assert!(
            outcomes("codex/default", &sandbox.events()).starts_with(expected),
            "{}",
            outcomes("codex/default", &sandbox.events())
        );
        assert!(sandbox.status()["transcripts"]["missing"].as_i64() >= Some(1));
    }
}

#[test]
fn mcp_servers_have_their_configured_names() {
    let named = |name| {
        words(
            &closings(&played(name, false))
                .into_iter()
                .filter(|call| call["tool_type"] == "mcp")
                .collect::<Vec<_>>(),
            &["mcp_server", "mcp_tool"],
        )
    };
    let demo = "demo-server_one";
    assert_eq!(
        named("claude-code/mcp"),
        format!(
            "{demo}:echo {demo}:fail {demo}:ns__get_item {demo}:ask my.docs v2:echo team__db:echo plugin:demo-kit:store:echo {demo}"
        )
    );
    assert_eq!(named("codex/default"), "demo-tracker:get_issue demo-tracker:close_issue");
}

#[test]
fn each_skill_activation_counts_once() {
    for (name, expected) in [
        (
            "claude-code/skills",
            "changes:user demo-kit:tidy:model greet:model greet:user survey:model",
        ),
        ("claude-code/mcp", ""),
        ("codex/default", "release-notes:user style-guide:model"),
    ] {
        let records = played(name, true);
        let mut activations = of_type(&records, "SkillActivated");
        activations.sort_by_key(|it| (text(it, "skill"), text(it, "trigger")));
        assert_eq!(words(&activations, &["skill", "trigger"]), expected);
    }
}

#[test]
fn subagents_are_told_from_main_threads_and_from_compaction() {
    let records = played("claude-code/subagent", false);
    let dispatched: Vec<&Value> =
        closings(&records).into_iter().filter(|call| call["tool_type"] == "agent").collect();
    assert_eq!(
        words(&dispatched, &["subagent_type", "background"]),
        "demo-reviewer general-purpose demo-kit:scout:true"
    );
    assert_eq!(
        words(&of_type(&records, "SubagentStop"), &["parent_tool_use_id"]),
        words(&dispatched, &["tool_use_id"])
    );
    assert_eq!(
        words(&of_type(&records, "UserPromptSubmit"), &["trigger"]),
        "user task_notification"
    );
    let inside = |records: &[Value]| {
        of_type(records, "ModelRequest")
            .iter()
            .filter(|it| it["in_subagent_type"].is_string())
            .count()
    };
    assert_eq!(inside(&records), 7);
    assert!(
        played("claude-code/control", false)
            .iter()
            .all(|record| record["in_subagent_type"].is_null()),
        "--agent is no subagent"
    );
    assert!(
        played("claude-code/session", false).iter().all(|record| record["subagent_type"].is_null()),
        "compaction is no subagent"
    );
    let codex = played("codex/default", false);
    assert_eq!((inside(&codex), of_type(&codex, "TurnSummary").len()), (2, 3));
}

#[test]
fn claude_tokens_equal_what_the_model_reported() {
    for (name, native) in ["tools", "subagent", "skills", "session", "api-error", "permissions"]
        .into_iter()
        .flat_map(|name| [(name, false), (name, true)])
    {
        let name = format!("claude-code/{name}");
        let mut served = Scenario::named(&name).lines("api.jsonl");
        // A transcript has no row for the two compaction requests. Only native telemetry knows
        // them.
        let is_compaction = |request: &Value| {
            name.ends_with("session")
                && ["0005", "0006"].iter().any(|end| text(request, "request_id").ends_with(end))
        };
        served.retain(|request| request["status"] == 200 && (native || !is_compaction(request)));
        let usage: Vec<&Value> = served.iter().map(|request| &request["usage"]).collect();
        let records = played(&name, native);
        let requests: Vec<&Value> = of_type(&records, "ModelRequest")
            .into_iter()
            .filter(|it| it["outcome"] == "ok")
            .collect();
        assert_eq!(requests.len(), served.len(), "{name}, native: {native}");
        assert_eq!(
            totals(&requests, TOKENS),
            totals(
                &usage,
                [
                    "input_tokens",
                    "output_tokens",
                    "cache_read_input_tokens",
                    "cache_creation_input_tokens"
                ]
            )
        );
        assert!(requests.iter().all(|it| it["turn_id"].is_string()
            && it["duration_ms"].is_i64()
            && it["cost_usd"].is_f64()));
        assert!(records.iter().all(|it| it["event_type"] == "ModelRequest"
            || it["input_tokens"].is_null() && it["cost_usd"].is_null()));
    }
}

#[test]
fn the_price_table_agrees_with_the_agent() {
    let costs = [false, true].map(|native| {
        words(
            &of_type(&played("claude-code/subagent", native), "TurnSummary"),
            &["turn_calls", "turn_requests", "turn_cost_usd"],
        )
    });
    assert_eq!(costs[0], costs[1]);
    assert!(costs[0].starts_with("7:11:0.2"), "{}", costs[0]);
}

#[test]
fn codex_tokens_count_once_and_exclude_the_cache() {
    for native in [false, true] {
        let records = played("codex/default", native);
        let hooks = Scenario::named("codex/default").hooks();
        let usage: Vec<&Value> = hooks.iter().map(|hook| &hook["token_usage"]).collect();
        let [input, output, cached, written] = totals(
            &usage,
            ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"],
        );
        let (requests, turns) =
            (of_type(&records, "ModelRequest"), of_type(&records, "TurnSummary"));
        assert_eq!(
            (requests.len(), totals(&requests, TOKENS)),
            (16, [input - cached, output, cached, written])
        );
        assert_eq!(
            totals(
                &turns,
                [
                    "turn_input_tokens",
                    "turn_output_tokens",
                    "turn_cache_read_tokens",
                    "turn_cache_write_tokens"
                ]
            ),
            totals(&requests, TOKENS)
        );
        assert_eq!(
            words(&turns, &["outcome", "turn_calls", "turn_failures"]),
            "ok:8:3 ok:4:0 error:0:0"
        );
        let cost: f64 = requests.iter().filter_map(|it| it["cost_usd"].as_f64()).sum();
        let list_price = ((input - cached) * 80 + cached * 4 + output * 400) as f64 / 1e7;
        assert!((cost - list_price).abs() < 1e-9, "{cost}, not {list_price}");
    }
}

#[test]
fn retries_and_failed_requests_are_recorded() {
    let mut records = played("claude-code/api-error", true);
    records.sort_by_key(|record| text(record, "request_id").to_owned());
    assert_eq!(
        words(&of_type(&records, "ModelRequest"), &["outcome", "attempts", "status_code"]),
        "ok:2 error:1:400"
    );
    assert_eq!(words(&of_type(&records, "TurnSummary"), &["outcome", "turn_retries"]), "error:1");
    assert_eq!(
        words(&of_type(&played("codex/interrupt", false), "ModelRequest"), &["outcome"]),
        "interrupted"
    );
}

#[test]
fn stop_and_notify_are_one_record_and_the_title_thread_is_none() {
    for (name, stops, sessions) in [
        ("codex/default", "Stop:hook SubagentStop:hook Stop:hook", 1),
        ("codex/interactive", "Stop:hook Stop:hook", 2),
    ] {
        let records = played(name, false);
        let found: Vec<&Value> =
            records.iter().filter(|it| text(it, "event_type").ends_with("Stop")).collect();
        assert_eq!(words(&found, &["event_type", "source"]), stops);
        assert_eq!(
            records.iter().map(|it| text(it, "session_id")).collect::<HashSet<_>>().len(),
            sessions
        );
    }
    let sandbox = Sandbox::new("");
    Scenario::named("codex/default")
        .lines("notify.jsonl")
        .iter()
        .for_each(|notice| _ = sandbox.pipe(&["notify"], notice.to_string()).ok());
    eventually("they are released without a flush", || {
        words(
            &sandbox.events().iter().filter(|it| it["source"] == "notify").collect::<Vec<_>>(),
            &["event_type"],
        ) == "Stop SubagentStop Stop"
    });
}

#[test]
fn a_backlog_settles_as_the_live_run_did_across_restarts() {
    let (sandbox, scenario) =
        (Sandbox::new("[store]\nmax_age = '100y'"), Scenario::named("claude-code/subagent"));
    for (hook, arrival) in scenario.hooks().iter().zip(scenario.lines("arrivals.jsonl")) {
        sandbox.spool("claude-code", arrival["unix_nano"].as_i64().unwrap(), hook);
    }
    sandbox.finish();
    let restarted = Sandbox::new("");
    for (number, hook) in scenario.hooks().iter().enumerate() {
        restarted.hook(hook);
        if number % 9 == 4 {
            restarted.events();
            restarted.signal_daemon(rustix::process::Signal::KILL);
        }
    }
    restarted.finish();
    let derived = |sandbox: &Sandbox| {
        let records = sandbox.events();
        let settled = [
            closings(&records),
            of_type(&records, "ModelRequest"),
            of_type(&records, "TurnSummary"),
        ]
        .concat();
        settled
            .iter()
            .map(|it| words(&[it], &["event_id", "outcome", "output_tokens", "turn_calls"]))
            .collect::<HashSet<_>>()
    };
    assert_eq!(derived(&sandbox), derived(&restarted));
    for turn in of_type(&sandbox.events(), "TurnSummary") {
        assert_eq!(
            turn["turn_wall_ms"],
            totals(&[turn], ["turn_model_ms", "turn_tool_ms", "turn_wait_ms", "turn_other_ms"])
                .iter()
                .sum::<i64>()
        );
    }
}

#[test]
fn each_turn_is_one_whole_trace_that_its_logs_link_to() {
    for (name, nested) in [
        ("claude-code/subagent", "execute_tool Agent"),
        ("codex/default", "execute_tool spawn_agent"),
        ("claude-code/permissions", ""),
    ] {
        let backend = Backend::start();
        let sandbox = Sandbox::exporting(&backend.url, "");
        Scenario::named(name).play(&sandbox);
        sandbox.finish();
        let received = backend.received();
        let spans: BTreeMap<_, _> = received
            .spans
            .iter()
            .map(|(_, span)| ((hex::encode(&span.trace_id), hex::encode(&span.span_id)), span))
            .collect();
        assert_eq!(spans.len(), received.spans.len(), "span ids are unique");
        let roots: Vec<_> = spans.values().filter(|span| span.parent_span_id.is_empty()).collect();
        assert_eq!(roots.len(), spans.keys().map(|(trace, _)| trace).collect::<HashSet<_>>().len());
        assert!(
            roots.iter().all(|root| root.name.starts_with("invoke_agent c"))
                && roots.iter().any(|root| root.links.len() == 1)
        );
        for span in spans.values().filter(|span| !span.parent_span_id.is_empty()) {
            let parent = spans[&(hex::encode(&span.trace_id), hex::encode(&span.parent_span_id))];
            match span.name.split(' ').next().unwrap() {
                "invoke_agent" => assert_eq!(parent.name, nested),
                "permission_wait" => assert!(parent.name.starts_with("execute_tool")),
                operation => assert_eq!(
                    (
                        pairs(&span.attributes)["gen_ai.operation.name"].as_str(),
                        parent.name.starts_with("invoke_agent")
                    ),
                    (operation, true)
                ),
            }
        }
        assert_eq!(
            spans.values().filter(|span| span.name == "permission_wait").count(),
            if nested.is_empty() { 2 } else { 0 }
        );
        for log in received.loki.entries.iter().filter(|log| {
            log.metadata.contains_key("turn_id") && log.metadata["event_type"] != "SessionEnd"
        }) {
            assert!(
                spans.contains_key(&(
                    log.metadata["trace_id"].clone(),
                    log.metadata["span_id"].clone()
                )),
                "{}",
                log.line
            );
        }
    }
}

#[test]
fn a_bad_transcript_costs_only_its_own_facts() {
    let sandbox = Sandbox::new("");
    let request = |id: &str| {
        let message = json!({"model": "m", "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 2}});
        format!(
            "{}\n",
            json!({"type": "assistant", "timestamp": jiff::Timestamp::now().to_string(), "requestId": id, "message": message})
        )
    };
    let stop = |path: &std::path::Path| {
        sandbox.hook(&payload("Stop", json!({"transcript_path": path})));
        sandbox.flush();
    };
    let deep = format!("{{\"x\":{}{}}}\n", "[".repeat(200_000), "]".repeat(200_000));
    let path = sandbox.write(
        "t.jsonl",
        format!(
            "{}garbage\n{deep}{}\n{}{}",
            request("a"),
            "x".repeat(17 << 20),
            request("b"),
            &request("torn")[..60]
        ),
    );
    stop(&path);
    stop(&sandbox.write("t.jsonl", request("a") + &request("c")));
    rustix::fs::mkfifoat(rustix::fs::CWD, sandbox.path("fifo"), rustix::fs::Mode::RWXU).unwrap();
    stop(&sandbox.path("fifo"));
    let (url, token) = sandbox.serve();
    let posted = payload(
        "Stop",
        json!({"transcript_path": sandbox.write("private.jsonl", request("never"))}),
    );
    assert_eq!(
        http(&format!("{url}/events?token={token}"), &[], Some(posted.to_string().into())).status,
        200
    );
    sandbox.finish();
    assert_eq!(words(&of_type(&sandbox.events(), "ModelRequest"), &["request_id"]), "a b c");
    assert_eq!(
        sandbox.status()["transcripts"],
        json!({"not_readable": 1, "oversize_row": 1, "rewritten": 1, "unreadable_row": 1})
    );
}
