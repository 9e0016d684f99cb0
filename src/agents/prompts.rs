//! Tells a person's prompt from what agents send to the model in the same way.

/// The `trigger` of a prompt that a person wrote.
pub const PERSON: &str = "user";

/// How the other prompts start, each with its `trigger`.
const SENDERS: &[(&str, &str)] = &[
    ("<task-notification", "task_notification"),
    ("<bash-notification", "task_notification"),
    ("<agent-notification", "task_notification"),
    ("<subagent_notification", "task_notification"),
    ("<teammate-message", "teammate"),
    ("<cross-session-message", "teammate"),
    ("<channel ", "channel"),
    ("<scheduled-task", "schedule"),
    ("<heartbeat", "schedule"),
    ("<tick>", "schedule"),
    ("<hook_prompt", "hook"),
];

/// The `trigger` of a prompt on a session's main thread.
pub fn sender_of(prompt: &str) -> &'static str {
    let known = SENDERS.iter().find(|(start, _)| prompt.trim_start().starts_with(start));
    known.map_or(PERSON, |(_, sender)| sender)
}
