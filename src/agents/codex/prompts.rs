//! Tells a person's words from all else that Codex and its apps send as a user's message.

use crate::enrich::classify::prompts::{PARENT_AGENT, SYSTEM, after_elements, inside};

/// An editor puts open tabs, files and comments first, and one of these before what was typed.
const HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];
const AUTOMATION_ID: &str = "Automation ID: ";

pub const SENDERS: &[(&str, &str)] = &[
    ("<subagent_notification", "task_notification"),
    ("<heartbeat", "schedule"),
    (AUTOMATION_ID, "schedule"),
    ("<hook_prompt", "hook"),
    ("<codex_delegation", PARENT_AGENT),
    ("<agent_message_board_notification", "teammate"),
    ("<codex_internal_context", SYSTEM),
    ("<goal_context", SYSTEM),
    ("<turn_aborted", SYSTEM),
    ("<user_shell_command", SYSTEM),
    ("<user_action", SYSTEM),
    ("<environment_context", SYSTEM),
    ("<user_instructions", SYSTEM),
    ("<recommended_plugins", SYSTEM),
    ("<skill>", SYSTEM),
    ("# AGENTS.md instructions", SYSTEM),
    ("<realtime_delegation>\n  <source>transcript_tail_flush", SYSTEM),
    // The apps ask these in threads of their own.
    ("You are a helpful assistant. You will be presented with a user prompt", SYSTEM),
    ("Generate a concise UI title", SYSTEM),
    ("Generate a concise, single-line task title", SYSTEM),
    ("You are in a fork of an existing Codex thread.", SYSTEM),
    ("You are an expert at upholding safety and compliance standards for Codex", SYSTEM),
    ("# Overview\n\nGenerate 0 to 3 hyperpersonalized suggestions", SYSTEM),
    ("The following is the Codex agent history", SYSTEM),
    ("## Memory Writing Agent:", SYSTEM),
];

pub fn typed(message: &str) -> &str {
    let text = after_elements(message, &["system-reminder"]);
    if text.starts_with("<realtime_delegation>") || text.starts_with("<codex_delegation>") {
        return inside(text, "input").unwrap_or(text);
    }
    if text.starts_with("Automation: ") {
        return text.find(AUTOMATION_ID).map_or(text, |start| &text[start..]);
    }
    let has_preamble = text.starts_with(['#', '<']) || text.starts_with("The attached pasted");
    let split = HEADINGS.iter().filter_map(|heading| text.rsplit_once(heading));
    match split.max_by_key(|(preamble, _)| preamble.len()).filter(|_| has_preamble) {
        // A person can send comments on a diff, and nothing more.
        Some((preamble, words)) if words.trim().is_empty() => {
            preamble.rsplit_once("\nComment:\n").map_or("", |(_, comment)| comment.trim())
        }
        Some((_, words)) => words.trim(),
        None => text,
    }
}

/// The sender that a turn's `turn_trigger` stands for, unless that is a person.
pub fn sender_of_turn(trigger: &str) -> Option<&'static str> {
    match trigger {
        "goal" | "guardian_review" => Some(SYSTEM),
        _ if trigger.starts_with("automation_") => Some("schedule"),
        _ if trigger.starts_with("app_tool_") => Some(PARENT_AGENT),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::agents::codex::tools::WORDING;

    #[test]
    fn a_message_gives_its_sender_and_the_typed_words() {
        for (message, sender, words) in [
            (
                "# Files mentioned by the user:\n\n## a: /a\n\n## My request for Codex:\nTidy.\n",
                "user",
                "Tidy.",
            ),
            (
                "\n<in-app-browser-context>x</in-app-browser-context>\n\n## My request:\nTidy.",
                "user",
                "Tidy.",
            ),
            ("# Diff comments:\n\nFile: a\nComment:\nTidy.\n\n## My request:\n\n", "user", "Tidy."),
            ("Why does ## My request: show?", "user", "Why does ## My request: show?"),
            (
                "<realtime_delegation>\n  <input>Tidy.</input>\n</realtime_delegation>",
                "user",
                "Tidy.",
            ),
            (
                "<codex_delegation>\n  <input>Tidy.</input>\n</codex_delegation>",
                "parent_agent",
                "Tidy.",
            ),
            ("Automation: Menu\nAutomation ID: menu", "schedule", "Automation ID: menu"),
            ("Automation: can we add some?", "user", "Automation: can we add some?"),
        ] {
            assert_eq!((WORDING.sender_of(message), (WORDING.typed)(message)), (sender, words));
        }
    }
}
