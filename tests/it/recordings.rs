//! Recorded sessions of Gemini CLI, Copilot CLI and OpenCode give the numbers that are true of them.

use std::collections::BTreeSet;

use crate::support::recording::{Capture, Recording, opencode_database};
use crate::support::*;

const TOKENS: [&str; 3] = ["input_tokens", "output_tokens", "cache_read_tokens"];
/// These are the same however a record came to be.
const SHARED_FIELDS: &[&str] =
    &["event_id", "session_id", "turn_id", "agent_id", "in_subagent_type", "tool_type", "bash_cli"];

fn played(recording: &Recording, capture: Capture) -> Sandbox {
    // The recordings grow older every day.
    let sandbox = Sandbox::new("[store]\nmax_age = '36500d'");
    recording.play(&sandbox, capture);
    if matches!(capture, Capture::Nothing) {
        sandbox.run(&["import"]).ok();
    }
    sandbox.finish();
    sandbox
}

fn check_calls(recording: &Recording, records: &[Value]) {
    let name = &recording.name;
    let mut closed = closings(records);
    for call in recording.truth().calls {
        let is_its_own = |record: &&Value| match &call.id {
            Some(id) => text(record, "tool_use_id").ends_with(id),
            None => record["tool_name"] == call.fields["tool_name"],
        };
        let place = closed.iter().position(is_its_own);
        let record = closed.remove(place.unwrap_or_else(|| panic!("{name} lacks {:?}", call.id)));
        for (field, value) in &call.fields {
            assert_eq!(&record[field], value, "{name}: {field} of {record}");
        }
        assert_eq!(record["agent_id"].is_string(), call.in_subagent, "{name}: {record}");
        assert!(record["post_missing"].is_null(), "{name}: {record}");
    }
    assert_eq!(closed, Vec::<&Value>::new(), "{name}");
}

fn check_tokens(recording: &Recording, records: &[Value]) {
    let requests = recording.truth().requests.into_iter().filter(|it| !it.is_in_no_history);
    let mut served: Vec<[i64; 3]> = requests.map(|request| request.tokens).collect();
    let answered = of_type(records, "ModelRequest").into_iter().filter(|it| it["outcome"] == "ok");
    let tokens_of = |request: &Value| TOKENS.map(|field| request[field].as_i64().unwrap());
    let mut counted: Vec<[i64; 3]> = answered.map(tokens_of).collect();
    served.sort();
    counted.sort();
    assert_eq!(counted, served, "{}", recording.name);

    let summaries = of_type(records, "TurnSummary");
    let in_turns = |field| summaries.iter().filter_map(|it| it[field].as_i64()).sum::<i64>();
    let output: i64 = served.iter().map(|tokens| tokens[1]).sum();
    let expected = (output, closings(records).len() as i64);
    assert_eq!(
        (in_turns("turn_output_tokens"), in_turns("turn_calls")),
        expected,
        "{}",
        recording.name
    );
}

fn identities(records: &[Value]) -> BTreeSet<String> {
    let counted = closings(records).into_iter().chain(of_type(records, "ModelRequest"));
    counted.map(|record| table(&[record], SHARED_FIELDS).to_string()).collect()
}

fn every_way_gives_the_truth(agent: &str) {
    let recordings = Recording::all_of(agent);
    assert!(recordings.len() >= 9);
    for recording in recordings {
        let mut of_each_way = Vec::new();
        for capture in [Capture::Live, Capture::Backlog, Capture::Nothing] {
            let sandbox = played(&recording, capture);
            let records = sandbox.events();
            let strangers = records.iter().filter(|record| record["agent_tool"] != agent);
            assert_eq!(strangers.count(), 0, "{}", recording.name);
            check_calls(&recording, &records);
            check_tokens(&recording, &records);
            let prompts = of_type(&records, "UserPromptSubmit");
            let typed = prompts.iter().filter(|prompt| prompt["trigger"] == "user").count();
            assert_eq!(typed, of_type(&records, "TurnSummary").len(), "{}", recording.name);
            let import = sandbox.run(&["import", "--json"]).ok().json();
            assert_eq!(import["records_added"], 0, "{}", recording.name);
            let status = sandbox.status();
            assert_eq!(status["transcripts"], json!({}), "{}", recording.name);
            assert_eq!(status["late_evidence"], 0, "{}", recording.name);
            of_each_way.push(identities(&records));
        }
        assert_eq!(of_each_way[0], of_each_way[1], "{}", recording.name);
        assert_eq!(of_each_way[0], of_each_way[2], "{}", recording.name);
    }
}

#[test]
fn gemini_cli_is_counted_truly_live_from_a_backlog_and_by_import() {
    every_way_gives_the_truth("gemini-cli");
}

#[test]
fn copilot_cli_is_counted_truly_live_from_a_backlog_and_by_import() {
    every_way_gives_the_truth("copilot-cli");
}

#[test]
fn opencode_is_counted_truly_live_from_a_backlog_and_by_import() {
    every_way_gives_the_truth("opencode");
}

#[test]
fn gemini_cli_in_a_terminal_shows_its_waits_its_turns_and_a_typed_skill() {
    // A live replay would date the hooks today, and the rows at the time of the recording.
    let capture = Capture::Backlog;
    let records = played(&Recording::named("gemini-cli/interactive"), capture).events();
    let outcomes = table(&of_type(&records, "TurnSummary"), &["outcome"]);
    let expected = ["ok", "interrupted", "interrupted", "error", "ok", "ok"];
    assert_eq!(outcomes, expected.map(|outcome| json!([outcome])).into_iter().collect::<Value>());
    let skills = table(&of_type(&records, "SkillActivated"), &["skill", "trigger"]);
    assert_eq!(skills, json!([["release-notes", "user"]]));
    assert_eq!(of_type(&records, "PermissionRequest").len(), 3);
}

#[test]
fn an_event_that_also_comes_through_claude_codes_settings_counts_once() {
    let sandbox = played(&Recording::named("copilot-cli/claude-settings"), Capture::Live);
    let records = sandbox.events();
    let once = ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"];
    assert_eq!(once.map(|event| of_type(&records, event).len()), [1; 4]);
    assert_eq!(of_type(&records, "PreToolUse").len(), 3);
    assert_eq!(sandbox.status()["payloads"]["dropped"]["duplicate"], 10);
}

#[test]
fn an_import_leaves_opencodes_database_as_it_was_and_its_credentials_unread() {
    let sandbox = Sandbox::new("");
    Recording::named("opencode/minimal").play(&sandbox, Capture::Nothing);
    let database = opencode_database(&sandbox);
    // Any query of these views fails.
    for table in ["account", "control_account", "credential", "session_share"] {
        database.execute(&format!("CREATE VIEW {table} AS SELECT * FROM absent"), []).unwrap();
    }
    let path = database.path().unwrap().to_owned();
    let before = std::fs::read(&path).unwrap();
    let said = sandbox.run(&["import"]).ok().all();
    assert_eq!(closings(&sandbox.events()).len(), 1, "{said}");
    assert_eq!(std::fs::read(&path).unwrap(), before);
}
