//! Tells a person's prompt from what agents send to the model in the same way.

use super::{Classifier, Wording};
use crate::event::{Evidence, notice};
use crate::record::{Field, Record, event_type};

/// The `trigger` of a prompt that a person wrote.
pub const PERSON: &str = "user";
/// The `trigger` of a title that the agent chose.
pub const AGENT: &str = "agent";

/// Sets a prompt's sender and size. The record must already say which thread it is in.
pub fn describe(wording: &Wording, record: &mut Record, prompt: &str) {
    let known = wording.senders.iter().find(|(start, _)| prompt.trim_start().starts_with(start));
    let sender = match known {
        _ if record.has(Field::AgentId) => "parent_agent",
        Some((_, sender)) => sender,
        None => PERSON,
    };
    record.set(Field::Trigger, sender);
    record.set(Field::InputBytes, prompt.len());
}

impl Classifier {
    /// Sets all that follows from a prompt's text.
    pub fn describe_prompt(&self, wording: &Wording, record: &mut Record, prompt: &str) {
        describe(wording, record, prompt);
        self.privacy.set_line(record, Field::Summary, prompt);
        self.privacy.add_detail(record, "prompt", &prompt.into());
    }

    /// A title is content, so there is no record of it at the metadata level. `author` is
    /// [`PERSON`] or [`AGENT`].
    pub fn title(&self, place: &Record, title: &str, author: &str) -> Option<Evidence> {
        let key = self.fingerprint(author, &title.into());
        let mut record = notice(place, event_type::SESSION_TITLED, &key);
        record.set(Field::Trigger, author);
        self.privacy.set_line(&mut record, Field::Summary, title);
        // A file can open with its title, before any row that has a time.
        let is_placed = record.time > 0 && record.has(Field::SessionId);
        (is_placed && record.has(Field::Summary)).then_some(Evidence::Derived(record))
    }
}
