//! What a person says to set an agent right is kept, live and in an import.

use crate::support::transcript::Transcript;
use crate::support::*;

const REFUSED: &str = "The user doesn't want to proceed with this tool use. The tool use was \
    rejected (eg. if it was a file edit, the new_string was NOT written to the file).";

fn refusal(reason: &str) -> String {
    format!("{REFUSED} To tell you how to proceed, the user said:\n{reason}")
}

/// Each correction's kind, with the person's words.
fn corrections(sandbox: &Sandbox) -> Vec<String> {
    let words = |record: &Value| match text(record, "correction") {
        "refusal" => Some(format!("refusal: {}", text(record, "error"))),
        "interrupt" => Some(format!("interrupt: {}", text(record, "summary"))),
        _ => None,
    };
    sandbox.events().iter().filter_map(words).collect()
}

fn deny(transcript: &mut Transcript, notice: &str) {
    transcript.command([0, 0], "npm install", notice);
    transcript.rows.last_mut().unwrap()["message"]["content"][0]["is_error"] = true.into();
}

fn interrupt(transcript: &mut Transcript) -> &mut Transcript {
    let message = json!({"role": "user", "content": "[Request interrupted by user]"});
    transcript.row(json!({"type": "user", "message": message}))
}

fn imported(config: &str) -> Vec<String> {
    let sandbox = Sandbox::new(&format!("[store]\nmax_age = '100y'\n{config}"));
    let mut transcript = Transcript::new("one", "2026-09-01T10:00:00Z");
    interrupt(&mut transcript).prompt("Carry out the plan");
    deny(&mut transcript, &refusal("use pnpm\n\nNote: The user's next message may say more."));
    deny(&mut transcript, &refusal("The user wants to clarify these questions."));
    deny(
        &mut transcript,
        "Permission to use Bash with command echo the user said: no has been denied.",
    );
    deny(&mut transcript, REFUSED);
    interrupt(&mut transcript).prompt("<task-notification>done</task-notification>").answer([0, 0]);
    transcript.prompt("install nothing").answer([0, 0]).prompt("thanks");
    let skill = "<command-message>review</command-message><command-name>/review</command-name>";
    interrupt(&mut transcript).prompt(skill).answer([0, 0]).prompt("now commit");
    interrupt(&mut transcript).prompt("<command-name>/model</command-name>");
    transcript.prompt("/src/cart.py comes first").answer([0, 0]).save(&sandbox);
    sandbox.import();
    corrections(&sandbox)
}

#[test]
fn an_import_keeps_only_what_a_person_typed() {
    let expected =
        ["refusal: use pnpm", "interrupt: install nothing", "interrupt: /src/cart.py comes first"];
    assert_eq!(imported(""), expected);
}

#[test]
fn the_metadata_level_keeps_corrections_without_their_words() {
    assert_eq!(imported("content = 'metadata'"), ["refusal: ", "interrupt: ", "interrupt: "]);
}

#[test]
fn hooks_alone_tell_of_corrections() {
    let sandbox = Sandbox::new("");
    let prompt =
        |turn, words| payload("UserPromptSubmit", json!({"prompt_id": turn, "prompt": words}));
    let call =
        json!({"tool_name": "Bash", "tool_use_id": "a", "tool_response": refusal("use pnpm")});
    sandbox.hook(&prompt("1", "add the package"));
    sandbox.hook(&bash("PreToolUse", "a", "npm install"));
    sandbox.hook(&payload("PostToolBatch", json!({"tool_calls": [call]})));
    sandbox.flush();
    sandbox.hook(&payload("Interrupt", json!({"prompt_id": "1", "reason": "stop"})));
    sandbox.hook(&prompt("2", "not that package"));
    sandbox.hook(&payload("Interrupt", json!({"prompt_id": "2", "reason": "stop"})));
    sandbox.hook(&prompt("3", "/review"));
    sandbox.finish();
    assert_eq!(corrections(&sandbox), ["refusal: use pnpm", "interrupt: not that package"]);
}

#[test]
fn an_interrupt_that_only_the_transcript_has_is_read_before_the_next_prompt() {
    let sandbox = Sandbox::new("");
    let start = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(4);
    let mut transcript = Transcript::new("one", &start.to_string());
    transcript.prompt("add the package").save(&sandbox);
    let path = sandbox.path("claude/projects/shop/one.jsonl");
    let prompt = |turn, words| {
        let own = json!({"session_id": "one", "transcript_path": path, "prompt_id": turn, "prompt": words});
        payload("UserPromptSubmit", own)
    };
    sandbox.spool(
        "claude-code",
        start.as_nanosecond() as i64,
        &prompt("turn-1", "add the package"),
    );
    sandbox.flush();
    interrupt(&mut transcript).save(&sandbox);
    sandbox.hook(&prompt("turn-2", "not that package"));
    sandbox.finish();
    assert_eq!(corrections(&sandbox), ["interrupt: not that package"]);
}

#[test]
fn each_agents_wording_is_taken_off_a_reason() {
    let copilot = |tool, kind, notice| {
        let result = json!({"resultType": kind, "textResultForLlm": notice});
        json!({"sessionId": "s", "timestamp": 1, "toolName": tool, "toolArgs": {}, "toolResult": result})
    };
    let opencode = |error| {
        let state = json!({"status": "error", "input": {}, "error": error});
        let part = json!({"type": "tool", "tool": "bash", "callID": "a", "state": state});
        json!({"opencode_event": "call.ended", "session": {"id": "s"}, "part": part})
    };
    let gemini = |notice| {
        let call = json!({"tool_name": "exit_plan_mode", "tool_input": {}, "tool_response": {"llmContent": notice}});
        payload("AfterTool", call)
    };
    let rejected = "The user rejected permission to use this specific tool call";
    let plan = "Plan not approved. User feedback:\n\nuse pnpm\n\nPlease update the plan based on this feedback and try again.";
    for (agent, sent, has_reason) in [
        (
            "copilot-cli",
            copilot("bash", "denied", "The user rejected this tool call. User feedback: use pnpm"),
            true,
        ),
        ("copilot-cli", copilot("bash", "denied", "The user rejected this tool call."), false),
        ("copilot-cli", copilot("exit_plan_mode", "success", plan), true),
        ("opencode", opencode(format!("{rejected} with the following feedback: use pnpm")), true),
        ("opencode", opencode(format!("{rejected}.")), false),
        (
            "gemini-cli",
            gemini("Plan rejected. User feedback: use pnpm\n\nThe plan is stored at: a.md"),
            true,
        ),
        ("gemini-cli", gemini("Plan rejected. No feedback provided."), false),
    ] {
        let ran = Sandbox::new("").pipe(&["classify", "--agent", agent], sent.to_string());
        let call = ran.ok().lines().remove(0);
        assert_eq!(call["outcome"], "denied", "{call}");
        assert_eq!(call["correction"] == "refusal", has_reason, "{call}");
        assert_eq!(call["error"] == "use pnpm", has_reason, "{call}");
    }
}

#[test]
fn a_cursor_transcript_tells_of_an_interrupt() {
    let sandbox = Sandbox::with_long_memory();
    let prompt =
        |words| json!({"role": "user", "message": {"content": [{"type": "text", "text": words}]}});
    let end = |status| json!({"type": "turn_ended", "status": status});
    let rows =
        [prompt("add it"), end("aborted"), prompt("not there"), end("success"), prompt("thanks")];
    sandbox.write_rows(".cursor/projects/shop/agent-transcripts/one/one.jsonl", &rows);
    sandbox.import();
    assert_eq!(corrections(&sandbox), ["interrupt: not there"]);
}
