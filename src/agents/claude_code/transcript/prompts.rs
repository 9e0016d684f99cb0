//! Reads the rows that are in the user's name. Few of them are a person's prompt.

use super::Reader;
use super::keys::Input;
use super::rows::{Content, Line};
use crate::agents::claude_code::tools::{INTERRUPTION, WORDING};
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::prompts::{PERSON, SYSTEM};
use crate::model::event::{Event, Evidence, Learned, Note, skill_activated};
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
fn prompt_in<'a>(blocks: &'a Content) -> Option<&'a str> {
    let is_note = |text: &&str| NOTES.iter().any(|start| text.starts_with(start));
    let mut texts =
        blocks.iter().map(HasText::text).map(WORDING.typed).filter(|text| !text.is_empty());
    let has_picture = blocks.iter().any(|block| block.r#type == "image");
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
        let content = &line.message.content;
        let results = || content.iter().filter(|block| block.r#type == "tool_result");
        let has_results = results().next().is_some();
        let is_typed = !has_results && !line.is_meta.is_set() && !line.is_compact_summary.is_set();
        let prompt = (is_typed && self.is_on_main_thread()).then(|| prompt_in(content)).flatten();
        if self.relayed.is_none() {
            self.enter_turn(line, prompt.is_some());
            self.memory.request_started = Some(self.at);
            self.note_input(if prompt.is_some() { Input::Prompt } else { Input::Other });
        }
        results().for_each(|result| self.call_result(line, result));
        if !self.is_on_main_thread() {
            return;
        }

        self.memory.sent_back |= content.text().starts_with(SENT_BACK);
        if !has_results && content.text().starts_with(INTERRUPTION) {
            self.evidence.push(Evidence::turn_ended(self.place(), Outcome::Interrupted));
        }
        // A fork rewrites `promptId` on the rows that it copies.
        let ids = line.turn_prompt_id.stated().zip(line.prompt_id.stated());
        let is_copy = ids.is_some_and(|(of_turn, of_row)| of_turn != of_row);
        if let Some(prompt) = prompt.filter(|_| self.context.replaying && !is_copy) {
            let is_own = line.prompt_source == SYSTEM || prompt == "Warmup";
            let sender = line.origin.kind.get().or(is_own.then_some(SYSTEM));
            let turn = self.place().turn.or_empty();
            let start = self.turn_start(prompt, sender, turn);
            let skill = typed_skill(prompt).map(|(skill, _)| skill);
            let activation = skill.map(|skill| skill_activated(self.place(), skill, PERSON, turn));
            self.evidence.push(start);
            self.evidence.extend(activation.map(Evidence::Derived));
        }
    }

    /// Old versions have no id for a turn, so an import names it after its prompt's row.
    fn enter_turn(&mut self, line: &Line, is_prompt: bool) {
        let named = line.turn_prompt_id.stated().or(line.prompt_id.stated());
        let made = line.uuid.get().filter(|_| self.context.replaying && is_prompt);
        self.context.place.turn.update(named.or(made));
    }

    /// A prompt that is typed while the agent works joins the running turn as an attachment.
    pub(super) fn attachment_row(&mut self, line: &Line) {
        let attachment = &line.attachment;
        let is_queued_prompt = attachment.r#type == "queued_command"
            && !attachment.is_meta.is_set()
            && attachment.command_mode.stated().is_none_or(|mode| mode == "prompt");
        if is_queued_prompt
            && self.context.replaying
            && self.is_on_main_thread()
            && let Some(prompt) = prompt_in(&attachment.prompt)
        {
            let key = format!("{} {}", self.place().turn.or_empty(), self.at);
            self.evidence.push(self.turn_start(prompt, attachment.origin.kind.get(), &key));
        }
    }

    fn turn_start(&self, prompt: &str, sender: Option<&str>, key: &str) -> Evidence {
        let mut note = Note::of_step(self.place(), event_type::PROMPT, key);
        self.classifier.describe_prompt(&WORDING, &mut note, prompt);
        // A skill is shown as it was typed, which is also how a hook gets it.
        if let Some((name, arguments)) = typed_skill(prompt) {
            self.classifier.describe_typed(&mut note, &format!("/{name} {arguments}"));
        }
        let details = &mut note.details;
        if let Some(sender) = sender.filter(|kind| *kind != "human")
            && details.str(Field::Trigger) == PERSON
        {
            details.set(Field::Trigger, sender.replace('-', "_"));
        }
        Evidence::Event(Event::TurnStarted(note))
    }
}
