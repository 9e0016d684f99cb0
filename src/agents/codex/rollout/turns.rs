//! Reads the rows that start and end a turn, and its prompts.

use super::Reader;
use super::rows::{Notice, ResponseItem};
use crate::agents::codex::prompts::sender_of_turn;
use crate::agents::codex::tools::WORDING;
use crate::agents::kit::shapes::HasText;
use crate::enrich::classify::prompts::PERSON;
use crate::model::event::{Event, Evidence, Learned, Note, known, skill_activated};
use crate::model::record::{Field, Outcome, event_type, time};

impl Reader<'_> {
    pub(super) fn turn_started(&mut self, event: &Notice) {
        let memory = &mut *self.memory;
        memory.marks_turns = true;
        memory.is_between_turns = false;
        memory.prompts_in_turn = 0;
        memory.has_failed = false;
        memory.turn_sender = event.turn_attribution.turn_trigger.get().and_then(sender_of_turn);
        self.begin_request();
        self.note_window(event.model_context_window);
        let place = &mut self.context.place;
        place.turn.update(event.turn_id.get());
        if !place.is_on_main_thread() {
            place.root_turn.update(event.root_turn_id.get());
        }
        if let Some((turn, trace)) = place.turn.clone().zip(event.trace_id.get()) {
            self.evidence.push(Evidence::TurnTraced { turn, trace: trace.into() });
        }
    }

    pub(super) fn turn_ended(&mut self, event: &Notice, outcome: Outcome) {
        self.memory.is_between_turns = true;
        let turn = known(event.turn_id.get()).or_else(|| self.place().turn.clone());
        self.evidence.push(Evidence::TurnEnded { turn: turn.clone(), at: self.at, outcome });
        self.evidence.push(Evidence::TurnClosed { turn, at: self.at });
    }

    /// Where no row marks a turn's end, a reply does. A call that follows reopens the turn.
    pub(super) fn reply(&mut self, text: &str) {
        self.memory.has_failed = false;
        if !self.context.replaying {
            return;
        }
        self.evidence.extend(self.classifier.reply(self.place(), text));
        if !self.memory.marks_turns {
            self.evidence.push(Evidence::turn_ended(self.place(), Outcome::Ok));
        }
    }

    pub(super) fn prompt(&mut self, text: &str) {
        if !self.context.replaying {
            return;
        }
        if !self.memory.marks_turns {
            let turn = match self.memory.early {
                Some(_) => format!("row-{}", self.memory.rows),
                None => time::to_rfc3339(self.at),
            };
            self.context.place.turn.update(Some(&turn));
            self.memory.prompts_in_turn = 0;
            self.begin_request();
        }
        // A person can add to a turn while it runs.
        let turn = self.place().turn.or_empty();
        let key = match self.memory.prompts_in_turn {
            0 => turn.to_owned(),
            earlier => format!("{turn} {earlier}"),
        };
        self.memory.prompts_in_turn += 1;
        let mut note = Note::of_step(self.place(), event_type::PROMPT, &key);
        self.classifier.describe_prompt(&WORDING, &mut note, text);
        let sender = self.memory.turn_sender.take();
        if note.details.str(Field::Trigger) == PERSON {
            note.details.set_some(Field::Trigger, sender);
        }
        self.evidence.push(Evidence::Event(Event::TurnStarted(note)));
    }

    pub(super) fn skill_message(&mut self, message: &ResponseItem) {
        let rest = message.content.text().strip_prefix("<skill>\n<name>");
        let name = rest.and_then(|rest| rest.split_once('<'));
        if let Some((skill, _)) = name.filter(|_| message.role == "user") {
            let turn = self.place().turn.or_empty();
            let activation = skill_activated(self.place(), skill, PERSON, turn);
            self.evidence.push(Evidence::Derived(activation));
        }
    }
}
