//! Keeps whole texts beside what is worked out from them, for `search` and `show`.

use serde_json::Value;

use super::privacy::as_text;
use super::{Classifier, Wording, command_line};
use crate::model::event::{Evidence, Learned, Note, Place, Quote, TextKind};
use crate::model::record::event_type;
use crate::model::record::{Content, Field, ToolType};

impl Classifier {
    /// Makes a classifier whose notes have quotes in place of captured text.
    pub fn quoting(mut self) -> Classifier {
        self.privacy.level = Content::Metadata;
        Classifier { is_quoting: true, ..self }
    }

    /// A later text replaces one of the same kind.
    pub fn quote(&self, note: &mut Note, kind: TextKind, text: &str) {
        if self.is_quoting && !text.trim().is_empty() {
            note.quotes.retain(|quote| quote.kind != kind);
            note.quotes.push(Quote { kind, text: text.trim().to_owned() });
        }
    }

    pub(super) fn quote_input(
        &self,
        wording: &Wording,
        call: &mut Note,
        family: ToolType,
        input: &Value,
    ) {
        if !self.is_quoting {
            return;
        }
        if family == ToolType::Bash {
            self.quote(call, TextKind::Command, &command_line(&input[wording.command_key]));
        }
        self.quote(call, TextKind::Path, wording.path_in(input).unwrap_or_default());
        self.quote(call, TextKind::Input, &as_text(input));
    }

    /// Takes what a tool has answered, for `detail` and for a quote.
    pub fn keep_output(&self, call: &mut Note, output: &str) {
        self.privacy.add_text(&mut call.details, "output", output);
        self.quote(call, TextKind::Output, output);
    }

    /// Only the `full` level makes a record of a reply, since the agent's history has it.
    pub fn reply(&self, place: &Place, text: &str) -> Option<Evidence> {
        let is_wanted = self.is_quoting || self.privacy.level == Content::Full;
        if !is_wanted || text.trim().is_empty() {
            return None;
        }
        // A subagent's rows can be repeated in its parent's file, with another turn and time.
        let moment = match place.subagent.as_deref() {
            Some(subagent) => subagent.to_owned(),
            None => format!("{} {}", place.turn.or_empty(), place.time),
        };
        let mut note =
            Note::once(place, event_type::REPLY, &self.fingerprint(&moment, &text.into()));
        self.privacy.set_line(&mut note.details, Field::Summary, text);
        self.privacy.add_text(&mut note.details, "reply", text);
        self.quote(&mut note, TextKind::Reply, text);
        Some(Evidence::Derived(note))
    }
}
