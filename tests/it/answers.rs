//! The questions of a working day, asked of sessions with known contents.

use crate::insight::{ask_mcp, list_mcp_tools};
use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const SECOND: i64 = 1_000_000_000;
const TAX: &str = "aaaa1111-0000-4000-8000-000000000001";
const MENU: &str = "bbbb2222-0000-4000-8000-000000000002";

fn rows(list: &Value, fields: &[&str]) -> Value {
    table(&Vec::from_iter(list.as_array().unwrap()), fields)
}

#[track_caller]
fn ask(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    sandbox.run(&[arguments, &["--json"]].concat()).ok().json()
}

/// One session fixes the tax late on a Sunday and opens a pull request. Another mends that on Monday.
fn two_imported_sessions(config: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!("{PRICED}{config}"));
    let mut tax = Transcript::new(TAX, "2026-11-01T22:00:00Z");
    let edit =
        json!({"file_path": "/nowhere/shop/tax.py", "old_string": "a\nb", "new_string": "a\nB\nc"});
    tax.prompt("Round the tax properly")
        .command([0, 20_000], "cat big.log", &"x".repeat(9000))
        .command([20_000, 180_000], "pytest", "Exit code 1\nKeyError: 'tax'")
        .call([200_000, 0], "Edit", edit, "Updated.")
        .answer([200_000, 0])
        .row(json!({"type": "ai-title", "aiTitle": "Tax rounding fix"}))
        .pause(600)
        .prompt("Ship it");
    tax.branch = "fix/tax";
    tax.command([0, 200_000], "git commit -am Tax", "[fix/tax 1a2b3c4] Tax")
        .command([200_000, 0], "gh pr create --fill", "https://example.com/pat/shop/pull/12")
        .row(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}}))
        .answer([0, 10_000])
        .save(&sandbox);
    let mut menu = Transcript::new(MENU, "2026-11-02T09:00:00Z");
    menu.branch = "fix/tax";
    menu.prompt("<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>the menu</command-args>")
        .command([0, 100_000], "cat log.txt", "[main 9f9f9f9] Not a commit of this session")
        .answer([100_000, 0])
        .save(&sandbox);
    sandbox.import();
    sandbox
}

#[test]
fn spend_is_told_by_local_day_branch_and_pull_request() {
    let sandbox = two_imported_sessions("");
    let by_time = |zone: &str, unit: &str| {
        let mut command = sandbox.command(&["report", "--by", unit, "--json"]);
        let report = Ran(command.env("TZ", zone).output().unwrap()).ok().json();
        rows(&report["rows"], &[unit, "cost_usd"])
    };
    assert_eq!(by_time("UTC0", "day"), json!([["2026-11-01", 4.72], ["2026-11-02", 1.1]]));
    assert_eq!(by_time("UTC0", "week"), json!([["2026-10-26", 4.72], ["2026-11-02", 1.1]]));
    assert_eq!(by_time("JST-9", "day"), json!([["2026-11-02", 5.82]]));

    let branches = ask(&sandbox, &["report", "--by", "month,git_branch", "--sort", "cost"]);
    assert_eq!(
        rows(&branches["rows"], &["month", "git_branch", "cost_usd"]),
        json!([["2026-11", "fix/tax", 3.4], ["2026-11", "main", 2.42]])
    );
    let pulls = ask(&sandbox, &["report", "--by", "pull_request"]);
    assert_eq!(
        rows(&pulls["rows"], &["project", "pull_request", "cost_usd"]),
        json!([["shop", "12", 5.82]])
    );
    let of_one = ask(&sandbox, &["report", "--where", "pull_request=12"]);
    assert_eq!(of_one["total"], pulls["total"]);
    let skills = ask(&sandbox, &["report", "--by", "skill"]);
    assert_eq!(rows(&skills["rows"], &["skill", "skill_activations"])[0], json!(["review", 1]));
    assert_eq!(ask(&sandbox, &["report", "--since", "yesterday"])["total"]["calls"], 0);
}

#[test]
fn a_pull_request_from_another_branch_takes_none_of_this_ones_cost() {
    let sandbox = Sandbox::new(PRICED);
    let mut transcript = Transcript::new(TAX, "2026-11-01T22:00:00Z");
    transcript.branch = "fix/tax";
    transcript
        .prompt("Mend the library too")
        .command([0, 100_000], "git commit -q -m Tax", "")
        .command(
            [0, 100_000],
            "gh pr create --repo a/lib --head pat:round",
            "https://example.com/a/lib/pull/900",
        )
        .command([0, 100_000], "gh pr create", "https://example.com/pat/shop/pull/12")
        .save(&sandbox);
    sandbox.import();
    let changes = &ask(&sandbox, &["show", TAX])["changes"];
    assert_eq!(
        rows(&changes["by_pull_request"], &["pull_request", "cost_usd"]),
        json!([["12", 3.0], ["900", null]])
    );
    assert_eq!(changes["commits_without_hash"], 1);
}

#[test]
fn a_session_is_found_by_cost_or_by_words_in_any_order() {
    let sandbox = two_imported_sessions("");
    let listed = |more: &[&str]| {
        rows(
            &ask(&sandbox, &[&["sessions"], more].concat()),
            &["short_id", "title", "cost_usd", "failures"],
        )
    };
    let (tax, menu) = (
        json!(["aaaa1111", "Tax rounding fix", 4.72, 1]),
        json!(["bbbb2222", "/review the menu", 1.1, 0]),
    );
    assert_eq!(listed(&[]), json!([menu, tax]));
    assert_eq!(listed(&["--sort", "cost"]), json!([tax, menu]));
    assert_eq!(listed(&["--search", "SHIP rounding"]), json!([tax]));
    assert_eq!(listed(&["--search", "ship menu"]), json!([]));
    assert_eq!(listed(&["--where", "outcome=error"]), json!([tax]));
    assert_eq!(listed(&["--since", "2026-11-01T22:05:00Z", "--until", "2026-11-02"]), json!([tax]));
    assert!(sandbox.run(&["sessions", "--limit", "1"]).ok().out().contains("1 of 2 sessions"));
}

#[test]
fn a_session_is_retold_with_its_context_and_its_changes() {
    let sandbox = two_imported_sessions("");
    let shown = ask(&sandbox, &["show", "aaaa1111"]);
    assert_eq!(
        rows(&shown["steps"], &["kind", "name", "outcome"]),
        json!([
            ["prompt", "user", null],
            ["call", "cat", "ok"],
            ["call", "pytest", "error"],
            ["call", "Edit", "ok"],
            ["reply", null, null],
            ["turn_ended", null, "ok"],
            ["prompt", "user", null],
            ["call", "git", "ok"],
            ["call", "gh", "ok"],
            ["compaction", "auto", null],
            ["reply", null, null],
            ["turn_ended", null, "ok"],
        ])
    );
    let (context, changes) = (&shown["context"], &shown["changes"]);
    assert_eq!(rows(&context["jumps"], &["tokens", "requests"]), json!([[180_000, 5]]));
    assert_eq!(context["jumps"][0]["causes"][0]["summary"], "cat big.log");
    assert_eq!(rows(&context["cache_rewrites"], &["tokens", "extra_usd"]), json!([[200_000, 1.8]]));
    assert_eq!(
        rows(&changes["files"], &["path", "lines_added", "lines_removed"]),
        json!([["/nowhere/shop/tax.py", 2, 1]])
    );
    assert_eq!(
        rows(&changes["commits"], &["commit", "git_branch"]),
        json!([["1a2b3c4", "fix/tax"]])
    );
    assert_eq!(changes["pull_requests"], json!([12]));
    assert_eq!(ask(&sandbox, &["show", "bbbb2222"])["changes"]["commits"], json!([]));
    for command in [&["show", "aaaa1111"][..], &["report", "--session", "aaaa1111"]] {
        let text = sandbox.run(command).ok().out();
        assert!(text.contains("+180.0k tokens") && text.contains("$1.80 extra"), "{text}");
    }
}

#[test]
fn a_waiting_session_comes_first_whatever_the_range_until_it_is_answered_or_resumed() {
    let sandbox = Sandbox::new("");
    let send = |session: &str, seconds_ago: i64, mut event: Value| {
        event["session_id"] = session.into();
        sandbox.spool("claude-code", now() - seconds_ago * SECOND, &event);
    };
    let server = json!({"mcp_server_name": "tracker", "message": "Which team?"});
    send("asks", 7203, payload("UserPromptSubmit", json!({"prompt": "Deploy"})));
    send("asks", 7202, bash("PreToolUse", "a", "make deploy"));
    send("asks", 7200, bash("PermissionRequest", "a", "make deploy"));
    send("elicits", 3602, payload("UserPromptSubmit", json!({"prompt": "File it"})));
    send("elicits", 3600, payload("Elicitation", server.clone()));
    send("runs", 1, payload("UserPromptSubmit", json!({"prompt": "Tidy"})));
    let states = || rows(&ask(&sandbox, &["sessions", "--since", "10m"]), &["session_id", "state"]);
    assert_eq!(states(), json!([["asks", "waiting"], ["elicits", "waiting"], ["runs", "running"]]));
    let text = sandbox.run(&["sessions"]).ok().out();
    assert!(
        text.contains("asks has waited 2h 00m for permission to use make: make deploy"),
        "{text}"
    );
    assert!(text.contains("for an answer to tracker: Which team?"), "{text}");

    send("elicits", 0, payload("ElicitationResult", server));
    send("asks", 0, payload("SessionStart", json!({"source": "resume", "prompt_id": null})));
    assert_eq!(states(), json!([["asks", "stopped"], ["elicits", "running"], ["runs", "running"]]));
}

#[test]
fn live_work_has_its_branch_lines_and_commit() {
    let sandbox = Sandbox::new("");
    let in_project = |mut event: Value, response: Value| {
        event["cwd"] = json!(sandbox.path("project"));
        event["tool_response"] = response;
        sandbox.hook(&event);
        sandbox.flush();
    };
    sandbox.write("project/.git/HEAD", "ref: refs/heads/main\n");
    let write =
        json!({"tool_name": "Write", "tool_use_id": "w", "tool_input": {"file_path": "a.py"}});
    in_project(payload("PostToolUse", write), json!({"type": "create", "content": "a\nb\n"}));
    sandbox.write("project/.git/HEAD", "ref: refs/heads/fix/tax\n");
    in_project(
        bash("PostToolUse", "c", "git commit -m Tax"),
        json!({"stdout": "[fix/tax 1a2b3c4] Tax"}),
    );
    let edit = json!({"tool_name": "Edit", "tool_use_id": "e", "tool_input": {"old_string": "a", "new_string": "b"}});
    in_project(payload("PostToolUseFailure", edit), Value::Null);
    assert_eq!(
        table(&closings(&sandbox.events()), &["git_branch", "lines_added", "commit"]),
        json!([["main", 2, null], ["fix/tax", null, "1a2b3c4"], ["fix/tax", null, null]])
    );
}

#[test]
fn prompts_are_counted_and_only_safe_commands_that_were_always_granted_get_a_rule() {
    let sandbox = Sandbox::new("");
    let mut time = now() - 3000 * SECOND;
    let mut prompt = |command: &str, seconds: i64, answer: &str| {
        let id = time.to_string();
        sandbox.spool("claude-code", time, &bash("PreToolUse", &id, command));
        sandbox.spool("claude-code", time + 1, &bash("PermissionRequest", &id, command));
        let mut end = bash(answer, &id, command);
        end["duration_ms"] = 0.into();
        sandbox.spool("claude-code", time + 1 + seconds * SECOND, &end);
        time += (seconds + 5) * SECOND;
    };
    for number in 0..3 {
        prompt("npm test", 100, "PostToolUse");
        prompt("rm -rf build", 20, "PostToolUse");
        prompt(&format!("git status -- part{number}"), 10, "PostToolUse");
        prompt("cargo test", 5, "PostToolUse");
        prompt(&format!("git diff part{number}"), 0, "PostToolUse");
    }
    prompt("cargo test", 5, "PermissionDenied");
    sandbox.finish();
    let answer = ask(&sandbox, &["permissions"]);
    assert_eq!(
        rows(&answer["rows"], &["command", "prompts", "denied", "wait_ms", "allow_rules"]),
        json!([
            ["npm test", 3, 0, 300_000, ["Bash(npm test)"]],
            ["rm", 3, 0, 60_000, []],
            ["git status", 3, 0, 30_000, ["Bash(git status *)"]],
            ["cargo test", 4, 1, 20_000, []],
            ["git diff", 3, 0, 0, []],
        ])
    );
    assert!(!sandbox.path("claude").exists() && !sandbox.path("project/.claude").exists());
    assert_eq!(
        rows(&ask(&sandbox, &["findings", "--all"]), &["finding", "stake_ms", "cost_ms"]),
        json!([["permission_waits", 330_000, 410_000]])
    );
    let advice = sandbox.run(&["report", "--where", "event_type=PermissionRequest"]).ok().out();
    assert!(advice.contains("hooktel permissions") && !advice.contains("import"), "{advice}");
}

#[test]
fn an_import_counts_the_prompts_that_a_transcript_tells_of_and_gives_them_no_time() {
    let sandbox = Sandbox::new(PRICED);
    let mut transcript = Transcript::new(TAX, "2026-11-01T22:00:00Z");
    transcript.prompt("Test it");
    for source in ["user_temporary", "user_temporary", "config", "user_permanent"] {
        transcript.command([0, 100], "make test", "Fine.");
        let result = transcript.rows.last_mut().unwrap();
        result["permissionDecision"] = json!({"decision": "accept", "source": source});
    }
    transcript.save(&sandbox);
    sandbox.import();
    assert_eq!(
        rows(&ask(&sandbox, &["permissions"])["rows"], &["prompts", "wait_ms", "allow_rules"]),
        json!([[3, null, ["Bash(make test)"]]])
    );
}

#[test]
fn what_is_set_up_and_never_used_is_listed_for_the_agents_that_have_run() {
    let sandbox = Sandbox::new("");
    let servers = json!({"mcpServers": {"my.tracker": {"command": "a"}, "wiki": {"command": "b"}}});
    sandbox.write("project/.mcp.json", servers.to_string());
    sandbox.write("claude/skills/tidy/SKILL.md", "Tidy up.");
    sandbox.write("project/.claude/commands/ship.md", "Ship it.");
    sandbox.write("project/.claude/agents/one.md", "---\nname: scout\n---\nLook around.");
    sandbox.write("codex/config.toml", "[mcp_servers.docs]\ncommand = 'c'");
    sandbox.write(".cursor/mcp.json", "{ broken");
    for (event, mut more) in [
        ("PostToolUse", json!({"tool_name": "mcp__my_tracker__get", "tool_use_id": "a"})),
        ("UserPromptExpansion", json!({"expansion_type": "slash_command", "command_name": "ship"})),
    ] {
        more["cwd"] = json!(sandbox.path("project"));
        sandbox.hook(&payload(event, more));
    }
    sandbox.flush();
    let answer = ask(&sandbox, &["unused"]);
    assert_eq!(
        rows(&answer["unused"], &["kind", "name", "scope"]),
        json!([
            ["mcp_server", "wiki", "project"],
            ["skill", "tidy", "user"],
            ["subagent", "scout", "project"]
        ])
    );
    assert_eq!(json!([answer["used"], answer["not_judged"]]), json!([2, 1]));
    assert!(answer["unreadable"][0].as_str().unwrap().contains("mcp.json, line 1"), "{answer}");
}

#[test]
fn a_day_and_a_session_over_budget_are_findings() {
    let sandbox = two_imported_sessions("[budget]\ndaily_usd = 4\nsession_usd = 2.5");
    let mut command = sandbox.command(&["findings", "--since", "2026-11-01T22:30:00Z", "--json"]);
    let later = Ran(command.env("TZ", "UTC0").output().unwrap()).ok().json();
    assert_eq!(
        rows(&later, &["finding", "subject", "cost_usd"]),
        json!([["over_budget", "2026-11-01", 0.72]])
    );
    let mut all = ask(&sandbox, &["findings", "--since", "2026-10-01"]);
    all.as_array_mut().unwrap().retain(|it| it["finding"] == "over_budget");
    assert_eq!(rows(&all, &["session_id", "cost_usd"])[0], json!([TAX, 2.22]));
    assert!(of_type(&sandbox.events(), "Finding").is_empty(), "an import raises none");
}

#[test]
fn the_daemon_raises_live_spend_over_budget_once_and_a_question_tool_is_a_wait() {
    let sandbox = Sandbox::new("[budget]\ndaily_usd = 1\nsession_usd = 0.5");
    let send = |event, more| sandbox.hook_bytes("codex", payload(event, more).to_string());
    for request in ["first", "second"] {
        let usage = json!({"input_tokens": 200_000, "output_tokens": 200_000});
        let model = "gpt-5.1-codex-max";
        send(
            "PostModelRequest",
            json!({"request_id": request, "model": model, "status": "completed", "token_usage": usage}),
        );
        sandbox.flush();
    }
    let records = sandbox.events();
    let of_session = of_type(&records, "Finding").into_iter().filter(|it| it["session_id"] == "s1");
    assert_eq!(table(&Vec::from_iter(of_session), &["finding"]), json!([["over_budget"]]));
    assert!(
        of_type(&records, "Finding").iter().any(|it| text(it, "message").contains("daily budget"))
    );

    let question = json!({"turn_id": "t", "tool_name": "request_user_input", "tool_use_id": "q"});
    send("PreToolUse", question);
    assert_eq!(ask(&sandbox, &["sessions"])[0]["waits_for"]["kind"], "question");
}

#[test]
fn a_plans_window_is_shown_until_it_starts_anew() {
    let sandbox = Sandbox::new("");
    let seconds = now() / SECOND;
    let row = |ago: i64, row_type: &str, payload: Value| {
        let timestamp = jiff::Timestamp::from_second(seconds - ago).unwrap().to_string();
        json!({"timestamp": timestamp, "type": row_type, "payload": payload})
    };
    let limits = |ago: i64, weekly: f64| {
        let primary =
            json!({"used_percent": 99.0, "window_minutes": 300, "resets_at": seconds - 5});
        let secondary =
            json!({"used_percent": weekly, "window_minutes": 10_080, "resets_at": seconds + 9000});
        let limits = json!({"limit_id": "codex", "primary": primary, "secondary": secondary});
        row(ago, "event_msg", json!({"type": "token_count", "info": null, "rate_limits": limits}))
    };
    let meta = row(99, "session_meta", json!({"id": "c1", "cwd": "/nowhere/shop"}));
    sandbox.write_rows(
        "codex/sessions/rollout-c1.jsonl",
        &[meta, limits(60, 79.0), limits(50, 85.0), limits(40, 85.4)],
    );
    sandbox.import();
    assert_eq!(of_type(&sandbox.events(), "PlanLimit").len(), 3);
    let windows = &ask(&sandbox, &["budget"])["plan_windows"];
    assert_eq!(rows(windows, &["window_ms", "used_percent"]), json!([[604_800_000, 85]]));
    assert_eq!(rows(&ask(&sandbox, &["findings"]), &["finding"]), json!([["near_plan_limit"]]));
}

#[test]
fn a_printed_id_is_unique_and_works_everywhere() {
    let sandbox = Sandbox::new("");
    let ids = ["019b6a10-1111-7000-8000-00000000000a", "019b6a10-1111-7abc-8000-00000000000b"];
    for id in ids {
        sandbox.hook_bytes(
            "codex",
            payload("UserPromptSubmit", json!({"session_id": id})).to_string(),
        );
    }
    let listing = sandbox.run(&["events"]).ok().out();
    let printed: Vec<&str> =
        listing.lines().map(|line| line.split_whitespace().nth(3).unwrap()).collect();
    assert_eq!(printed, ["019b6a10-1111-70", "019b6a10-1111-7a"]);
    let (url, token) = sandbox.serve();
    for (short, id) in printed.into_iter().zip(ids) {
        let condition = format!("session_id={short}");
        assert_eq!(ask(&sandbox, &["events", "--where", &condition])["session_id"], id);
        assert_eq!(ask(&sandbox, &["show", short])["session_id"], id);
        let of_page =
            http(&format!("{url}/api/sessions?{condition}&token={token}"), &[], None).json();
        assert_eq!(rows(&of_page["rows"], &["session_id"]), json!([[id]]));
    }
    let shared = sandbox.run(&["events", "--where", "session_id=019b6a10"]);
    assert!(shared.code() == 1 && shared.all().contains("019b6a10-1111-7a"), "{}", shared.all());
}

#[test]
fn the_command_mcp_and_the_page_give_the_same_answers() {
    let sandbox = two_imported_sessions("");
    let (url, token) = sandbox.serve();
    for (command, mut arguments, query) in [
        (&["sessions", "--sort", "cost"][..], json!({"sort": "cost"}), "sort=cost".to_owned()),
        (&["show", TAX], json!({"session": TAX, "full": true}), format!("session_id={TAX}")),
        (
            &["report", "--by", "day", "--by", "model"],
            json!({"by": ["day", "model"]}),
            "by=day&by=model".to_owned(),
        ),
        (&["permissions"], json!({}), String::new()),
        (&["budget"], json!({}), String::new()),
    ] {
        let (name, printed) = (command[0], ask(&sandbox, command));
        arguments["all_fields"] = true.into();
        assert_eq!(
            ask_mcp(&sandbox, &[(name, arguments)])[0]["structuredContent"]["data"],
            printed
        );
        let of_page =
            |route| http(&format!("{url}/api/{route}?{query}&token={token}"), &[], None).json();
        match name {
            "sessions" => assert_eq!(of_page(name)["rows"], printed),
            "show" => {
                let session = of_page("session");
                // The page has only what is stored.
                let mut steps = printed["steps"].as_array().unwrap().clone();
                steps.retain(|step| step["event_id"].is_string());
                steps.iter_mut().for_each(|step| _ = step.as_object_mut().unwrap().remove("text"));
                assert_eq!(session["replay"]["rows"], json!(steps));
                for part in ["context", "changes", "subagents"] {
                    assert_eq!(session[part], printed[part]);
                }
            }
            _ => assert_eq!(of_page(name), printed),
        }
    }
    assert_eq!(http(&format!("{url}/api/report?by=dya&token={token}"), &[], None).status, 400);
}

#[test]
fn a_list_that_is_cut_says_so_and_mcp_reads_it_to_its_end() {
    let sandbox = Sandbox::new("");
    let time = now() - 60 * SECOND;
    for number in 0..120 {
        sandbox.spool(
            "claude-code",
            time,
            &bash("PostToolUse", &number.to_string(), &format!("tool{number}")),
        );
    }
    assert!(sandbox.run(&["events"]).ok().all().contains("the latest 50"));
    assert!(!sandbox.run(&["events", "--limit", "120"]).ok().all().contains("the latest"));
    for (tool, mut arguments) in
        [("events", json!({"limit": 50})), ("report", json!({"by": ["bash_cli"]}))]
    {
        let mut programs = std::collections::BTreeSet::new();
        for is_last in [false, false, true] {
            let answer =
                ask_mcp(&sandbox, &[(tool, arguments.clone())])[0]["structuredContent"].take();
            let list = answer["data"].get("rows").unwrap_or(&answer["data"]);
            assert!(
                list.as_array()
                    .unwrap()
                    .iter()
                    .all(|row| programs.insert(row["bash_cli"].to_string()))
            );
            assert_eq!(answer["truncated"], !is_last);
            arguments["cursor"] = answer["next_cursor"].clone();
        }
        assert_eq!(programs.len(), 120, "{tool}");
    }
}

#[test]
fn small_mistakes_get_the_advice_that_fits() {
    let empty = Sandbox::new("");
    for command in ["findings", "sessions", "report", "permissions", "unused"] {
        assert!(empty.run(&[command]).ok().out().starts_with("Nothing is stored yet"), "{command}");
    }
    let wrong = empty.run(&["report", "--by", "dya"]).all();
    assert!(wrong.contains("did you mean day") && wrong.len() < 200, "{wrong}");
    assert!(!list_mcp_tools(&empty).to_string().contains(r#""format""#));
    let events = two_imported_sessions("").run(&["events"]).ok().out();
    assert!(
        events.contains("0 in, 0 out, 20.0k cache read, 180.0k cache write, $1.82"),
        "{events}"
    );
}

#[test]
fn a_session_whose_payloads_name_no_turn_runs_waits_and_stops() {
    for agent in ["claude-code", "codex"] {
        let sandbox = Sandbox::new("");
        let state_after = |event: &str| {
            let mut hook = bash(event, "c1", "make");
            hook.as_object_mut().unwrap().remove("prompt_id");
            sandbox.hook_bytes(agent, hook.to_string());
            sandbox.flush();
            sandbox.run(&["sessions", "--json"]).ok().json()[0]["state"].take()
        };
        let events = ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop"];
        let states = ["running", "running", "waiting", "running", "idle"];
        assert_eq!(events.map(state_after), states, "{agent}");
    }
}

#[test]
fn a_skill_in_claude_codes_folder_is_in_use_if_an_agent_that_reads_it_there_has_used_it() {
    let sandbox = Sandbox::new("");
    for skill in ["tidy", "idle"] {
        sandbox.write(&format!("project/.claude/skills/{skill}/SKILL.md"), "words");
    }
    let project = sandbox.path("project");
    let mut own = bash("PostToolUse", "c1", "ls");
    own["cwd"] = json!(project);
    sandbox.hook(&own);
    let borrowed = json!({
        "sessionId": "s2", "timestamp": now() / 1_000_000, "cwd": project, "toolName": "skill",
        "toolArgs": {"skill": "tidy"}, "toolResult": {"resultType": "success", "textResultForLlm": ""},
    });
    sandbox.hook_bytes("copilot-cli", borrowed.to_string());
    sandbox.finish();
    let answer = sandbox.run(&["unused", "--json"]).ok().json();
    let unused = Vec::from_iter(answer["unused"].as_array().unwrap());
    assert_eq!(
        table(&unused, &["name", "agent_tools"]),
        json!([["idle", ["claude-code", "copilot-cli"]]])
    );
}
