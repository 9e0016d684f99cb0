//! A condition means the same to every reader of the store.

use crate::support::*;

fn two_calls() -> Sandbox {
    let sandbox = Sandbox::new("");
    for (session, command, millis) in [("first-session", "make Migrate", 9000), ("other", "ls", 80)]
    {
        let mut call = bash("PostToolUse", "a", command);
        call["session_id"] = session.into();
        call["duration_ms"] = millis.into();
        sandbox.hook(&call);
    }
    sandbox.finish();
    sandbox
}

#[test]
fn a_part_or_a_bound_is_never_taken_for_a_whole_value() {
    let sandbox = two_calls();
    for (condition, expected) in [
        ("summary~migrate", vec!["make"]),
        ("summary!~migrate", vec!["ls"]),
        ("duration_ms>900", vec!["make"]),
        ("duration_ms<=80", vec!["ls"]),
        ("session_id~T-SESSION", vec!["make"]),
        ("session_id~last", vec![]),
        ("agent_tool~code", vec!["make", "ls"]),
    ] {
        let records = sandbox.run(&["events", "--json", "--where", condition]).ok().lines();
        let programs = Vec::from_iter(closings(&records).iter().map(|it| text(it, "bash_cli")));
        assert_eq!(programs, expected, "{condition}");
        let question = ["sessions", "--json", "--where", "tool_type=bash", "--where", condition];
        let sessions = sandbox.run(&question).ok().out();
        assert_eq!(sessions.contains("first-session"), expected.contains(&"make"), "{condition}");
    }
}

#[test]
fn a_search_that_cannot_see_everything_is_no_all_clear() {
    let sandbox = two_calls();
    let wildcard = sandbox.run(&["events", "--where", "summary=*force*"]);
    assert_ne!(wildcard.code(), 0);
    assert!(wildcard.all().contains("use summary~force"), "{}", wildcard.all());
    let search = sandbox.run(&["events", "--where", "summary~force"]).ok().all();
    assert!(search.contains("at most 200 bytes"), "{search}");
}

#[test]
fn the_pages_questions_take_any_condition() {
    let sandbox = two_calls();
    let (url, token) = sandbox.serve();
    let ask = |query| http(&format!("{url}/api/sessions?token={token}&{query}"), &[], None);
    let found = ask("where=bash_cli~a&where=duration_ms%3E900").json();
    assert_eq!(found["rows"].as_array().unwrap().len(), 1);
    assert_eq!(found["rows"][0]["session_id"], "first-session");
    assert_eq!(ask("where=summary%3E1").status, 400);
}
