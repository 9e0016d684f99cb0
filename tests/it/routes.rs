//! An event that comes by several routes counts once.

use crate::support::corpus::Scenario;
use crate::support::*;

/// Posts a payload in the envelope of the `send_event.py` scripts.
fn post(address: &(String, String), hook: &Value) {
    let (url, token) = address;
    let envelope = json!({
        "source_app": "project", "session_id": hook["session_id"],
        "hook_event_type": hook["hook_event_name"], "payload": hook,
    });
    let reply =
        http(&format!("{url}/events?token={token}"), &[], Some(envelope.to_string().into()));
    assert_eq!(reply.status, 200);
}

fn counts(sandbox: &Sandbox) -> Value {
    sandbox.finish();
    let events = sandbox.events();
    let fields = ["event_type", "outcome", "turn_calls", "turn_output_tokens", "output_tokens"];
    let mut rows = table(&Vec::from_iter(&events), &fields);
    rows.as_array_mut().unwrap().sort_by_key(Value::to_string);
    rows
}

#[test]
fn a_script_that_posts_beside_the_hook_changes_no_count_whichever_is_first() {
    for name in ["claude-code/subagent", "claude-code/permissions"] {
        let scenario = Scenario::named(name);
        let hooks_alone = Sandbox::new("");
        scenario.hooks().iter().for_each(|hook| hooks_alone.hook(hook));
        for is_script_first in [false, true] {
            let both = Sandbox::new("");
            let address = both.serve();
            for hook in scenario.hooks() {
                if is_script_first {
                    post(&address, &hook);
                    both.hook(&hook);
                } else {
                    both.hook(&hook);
                    post(&address, &hook);
                }
            }
            assert_eq!(counts(&both), counts(&hooks_alone), "{name} {is_script_first}");
            assert_eq!(both.status()["payloads"]["dropped"]["duplicate"], scenario.hooks().len());
        }
    }
}

#[test]
fn hooks_of_three_scopes_change_no_count() {
    for name in ["claude-code/skills", "codex/default"] {
        let scenario = Scenario::named(name);
        let (one, three) = (Sandbox::new(""), Sandbox::new(""));
        for hook in scenario.hooks() {
            one.hook_bytes(scenario.agent, hook.to_string());
            for scope in [&[][..], &["--scope", "project"], &["--scope", "managed"]] {
                let arguments = [&["hook", "--agent", scenario.agent], scope].concat();
                three.pipe(&arguments, hook.to_string()).ok();
            }
        }
        assert_eq!(counts(&three), counts(&one), "{name}");
    }
}

#[test]
fn equal_events_that_each_come_by_both_routes_are_not_merged() {
    let sandbox = Sandbox::new("");
    let address = sandbox.serve();
    let notice = payload("Notification", json!({"message": "Waiting"}));
    for _ in 0..40 {
        sandbox.hook(&notice);
    }
    for _ in 0..40 {
        post(&address, &notice);
    }
    assert_eq!(of_type(&sandbox.events(), "Notification").len(), 40);
}
