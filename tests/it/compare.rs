//! `compare` sets a skill, or two values of a field, beside like turns.

use crate::insight::ask_mcp;
use crate::support::*;

/// Plays ten sessions of three turns. Each turn has four calls, of which `failures` fail.
fn play(sandbox: &Sandbox, model: &str, skill: Option<&str>, failures: usize) {
    let mut time = now() - 3_600_000_000_000;
    for turn in 0..30 {
        let id = format!("{model}-{}-{turn}", skill.unwrap_or("plain"));
        let mut events = vec![payload("UserPromptSubmit", json!({"prompt": "Go"}))];
        events.extend(skill.map(|skill| {
            let call =
                json!({"tool_name": "Skill", "tool_use_id": id, "tool_input": {"skill": skill}});
            payload("PostToolUse", call)
        }));
        events.extend((0..4).map(|number| {
            let event = if number < failures { "PostToolUseFailure" } else { "PostToolUse" };
            bash(event, &format!("{id}-{number}"), if number % 2 == 0 { "git push" } else { "ls" })
        }));
        events.push(payload("Stop", json!({})));
        for mut event in events {
            event["session_id"] = format!("{model}-{skill:?}-{}", turn / 3).into();
            (event["prompt_id"], event["model"]) = (id.as_str().into(), model.into());
            time += 1_000_000_000;
            sandbox.spool("claude-code", time, &event);
        }
    }
}

#[test]
fn a_skill_and_two_models_are_set_beside_like_turns() {
    let sandbox = Sandbox::new("");
    play(&sandbox, "large", None, 0);
    play(&sandbox, "large", Some("tidy"), 2);
    play(&sandbox, "small", None, 3);
    sandbox.finish();
    let ask =
        |arguments: &[&str]| sandbox.run(&[&["compare", "--json"], arguments].concat()).ok().json();
    let summary = |answer: &Value| {
        let side = |key: &str| {
            let side = &answer[key];
            json!([side["name"], side["compared_calls"], side["failure_rate"]["value"]])
        };
        json!([answer["verdict"], side("before"), side("after")])
    };

    let of_skill = json!(["more_failures", ["without tidy", 120, 0.0], ["with tidy", 120, 0.5]]);
    assert_eq!(summary(&ask(&["--skill", "tidy"])), of_skill, "the small model's turns are unlike");
    let of_models = json!(["fewer_failures", ["small", 120, 0.75], ["large", 270, 0.222222222]]);
    assert_eq!(summary(&ask(&["--by", "model", "small", "large"])), of_models);
    let of_programs = ask(&["--by", "bash_cli", "git", "ls"]);
    assert_eq!(
        json!([of_programs["before"]["failures"], of_programs["after"]["failures"]]),
        json!([90, 60])
    );

    let answers = ask_mcp(
        &sandbox,
        &[
            ("compare", json!({"skill": "tidy"})),
            ("compare", json!({"by": "model", "values": ["small", "large"], "all_fields": true})),
            ("compare", json!({"skill": "tidy", "mark": "any"})),
        ],
    );
    assert_eq!(summary(&answers[0]["structuredContent"]["data"]), of_skill);
    assert_eq!(summary(&answers[1]["structuredContent"]["data"]), of_models);
    assert_eq!(answers[2]["isError"], true);

    let printed = sandbox.run(&["compare", "--skill", "tidy"]).ok().out();
    assert!(printed.contains("This is a correlation"), "{printed}");
    let findings = sandbox.run(&["findings", "--all", "--json"]).ok().out();
    assert!(
        findings.contains("the failure rate is 50% with tidy, and 0% without tidy"),
        "{findings}"
    );

    for (arguments, advice) in [
        (&["--skill", "tiddy"][..], "has tidy"),
        (&["--by", "model"], "has large, small"),
        (&["--by", "model", "large", "huge"], "nothing has model=huge"),
        (&["--by", "summary", "a", "b"], "cannot divide the work"),
        (&["--since", "1d"], "go only with"),
    ] {
        let refused = sandbox.run(&[&["compare"], arguments].concat());
        assert!(refused.code() != 0 && refused.all().contains(advice), "{}", refused.all());
    }
}
