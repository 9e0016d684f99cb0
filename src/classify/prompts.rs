//! Tells a person's prompt from what agents send to the model in the same way.

use super::{Classifier, Wording};
use crate::record::{Field, Record};

/// The `trigger` of a prompt that a person wrote.
pub const PERSON: &str = "user";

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
}
