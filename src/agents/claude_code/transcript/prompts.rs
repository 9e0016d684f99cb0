//! Reads the rows that are in the user's name. Few of them are a person's prompt.

use serde_json::Value;

use super::keys::Input;
use super::{Line, Reader};
use crate::agents::claude_code::hooks;
use crate::agents::claude_code::tools::{INTERRUPTION, WORDING};
use crate::agents::claude_code::wire::Hook;
use crate::enrich::classify::prompts::{PERSON, SYSTEM};
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Evidence, skill_activated};
use crate::model::record::{Field, Outcome, event_type};

const SENT_BACK: &str = "Stop hook feedback";
/// How the texts start that Claude Code adds for the model's information. None asks for a reply.
const NOTES: &[&str] = &[
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<bash-exit-code>",
    // A built-in command such as /compact starts with its name, and a skill with its message.
    "<command-name>",
    "<ide_",
    "<local-command",
    "<system-reminder>",
    "<user-memory-input>",
    "<user-prompt-submit-hook>",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Base directory for this skill:",
    "Operation stopped by hook",
    "Unknown command: ",
    "Unknown skill: ",
    "Unknown slash command: ",
    INTERRUPTION,
    SENT_BACK,
];

/// The prompt in a message's content, which can have notes around it.
fn prompt_in(content: &Value) -> Option<&str> {
    let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    let is_note = |text: &&str| NOTES.iter().any(|start| text.starts_with(start));
    let mut texts =
        blocks.iter().map(json::first_text).map(WORDING.typed).filter(|text| !text.is_empty());
    let has_picture = blocks.iter().any(|block| block["type"] == "image");
    texts.find(|text| !is_note(text)).or(has_picture.then_some(""))
}

/// The skill that a prompt calls for with a slash, and its arguments.
fn typed_skill(prompt: &str) -> Option<(&str, &str)> {
    let tagged = prompt.strip_prefix("<command-message>")?;
    let (name, _) = tagged.split_once("<command-name>/")?.1.split_once('<')?;
    let arguments = tagged.split_once("<command-args>").map_or("", |(_, rest)| rest);
    Some((name, arguments.trim_end().trim_end_matches("</command-args>")))
}

impl Reader<'_> {
    pub(super) fn user_row(&mut self, line: &Line) {
        let content = &line.message["content"];
        let blocks = line.message.items("content").iter();
        let results: Vec<&Value> = blocks.filter(|block| block["type"] == "tool_result").collect();
        let is_typed =
            results.is_empty() && line.is_meta != true && line.is_compact_summary != true;
        let prompt = prompt_in(content).filter(|_| is_typed && self.is_on_main_thread());
        if self.relayed.is_none() {
            self.enter_turn(line, prompt.is_some());
            self.memory.request_started = Some(self.at);
            self.note_input(if prompt.is_some() { Input::Prompt } else { Input::Other });
        }
        for result in &results {
            self.call_result(line, result);
        }
        if !self.is_on_main_thread() {
            return;
        }

        let text = json::first_text(content);
        self.memory.sent_back |= text.starts_with(SENT_BACK);
        if results.is_empty() && text.starts_with(INTERRUPTION) {
            let outcome = Outcome::Interrupted;
            self.evidence.push(Evidence::TurnEnded {
                turn_id: self.turn_id(),
                at: self.at,
                outcome,
            });
        }
        // A fork rewrites `promptId` on the rows that it copies.
        let is_copy = line.turn_prompt_id.is_string()
            && line.prompt_id.is_string()
            && line.turn_prompt_id != line.prompt_id;
        if let Some(prompt) = prompt.filter(|_| self.context.replaying && !is_copy) {
            let is_own = line.prompt_source == SYSTEM || prompt == "Warmup";
            let sender = line.origin.text("kind").or(is_own.then_some(SYSTEM));
            self.replay_prompt(prompt, sender, &self.turn_id());
            self.replay_skill(prompt);
        }
    }

    /// Old versions have no id for a turn, so an import names it after its prompt's row.
    fn enter_turn(&mut self, line: &Line, is_prompt: bool) {
        let named = line.turn_prompt_id.as_str().or(line.prompt_id.as_str());
        let made = line.uuid.as_str().filter(|_| self.context.replaying && is_prompt);
        self.context.place.set_some(Field::TurnId, named.or(made));
    }

    /// A prompt that is typed while the agent works joins the running turn as an attachment.
    pub(super) fn attachment_row(&mut self, line: &Line) {
        let attachment = &line.attachment;
        let is_queued_prompt = attachment.r#type == "queued_command"
            && attachment.is_meta != true
            && attachment.command_mode.as_str().is_none_or(|mode| mode == "prompt");
        if is_queued_prompt
            && self.context.replaying
            && self.is_on_main_thread()
            && let Some(prompt) = prompt_in(&attachment.prompt)
        {
            let key = format!("{} {}", self.turn_id(), self.at);
            self.replay_prompt(prompt, attachment.origin.text("kind"), &key);
        }
    }

    fn replay_prompt(&mut self, prompt: &str, sender: Option<&str>, key: &str) {
        let text = Value::from(prompt);
        // The hook gets a skill as it was typed.
        let as_typed = typed_skill(prompt).map(|(name, arguments)| format!("/{name} {arguments}"));
        let hook = Hook {
            name: event_type::PROMPT,
            prompt: &text,
            summary: as_typed.as_deref().or(Some(prompt)),
            ..Hook::default()
        };
        let mut replayed = hooks::replay(self.classifier, &hook, key, self.place());
        if let Some(sender) = sender.filter(|kind| *kind != "human")
            && replayed.record.str(Field::Trigger) == PERSON
        {
            replayed.record.set(Field::Trigger, sender.replace('-', "_"));
        }
        self.evidence.push(Evidence::Replayed(Box::new(replayed)));
    }

    fn replay_skill(&mut self, prompt: &str) {
        if let Some((skill, _)) = typed_skill(prompt) {
            let activation = skill_activated(self.place(), skill, PERSON, &self.turn_id());
            self.evidence.push(Evidence::Derived(activation));
        }
    }
}
