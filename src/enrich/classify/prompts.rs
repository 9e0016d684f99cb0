//! Tells a person's prompt from what agents send to the model in the same way.

use super::{Classifier, Wording, risks};
pub use crate::model::event::PERSON;
use crate::model::event::{Evidence, Note, Place, TextKind};
use crate::model::record::{Field, event_type};

/// The `trigger` of a title that the agent chose.
pub const AGENT: &str = "agent";
pub const PARENT_AGENT: &str = "parent_agent";
/// The `trigger` of a prompt with which the agent or its editor sets itself to work.
pub const SYSTEM: &str = "system";

/// What is left of a text after the elements with these tags that stand at its start.
pub fn after_elements<'a>(text: &'a str, tags: &[&str]) -> &'a str {
    let mut rest = text.trim_start();
    while let Some(name) = rest.strip_prefix('<').and_then(|it| it.split([' ', '>']).next())
        && tags.contains(&name)
        && let Some((_, after)) = rest.split_once(&format!("</{name}>"))
    {
        rest = after.trim_start();
    }
    rest
}

/// The text of the first element with this tag. It need not be closed.
pub fn inside<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.split(&format!("</{tag}>")).next()?.trim())
}

/// A path can start with a slash too, but it has another one or a dot.
fn is_slash_command(typed: &str) -> bool {
    let name = typed.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(|name| !name.is_empty() && !name.contains(['/', '.', '*']))
}

impl Wording {
    /// The `trigger` of a prompt, as far as its text tells.
    pub fn sender_of(&self, prompt: &str) -> &'static str {
        let texts = [prompt, (self.typed)(prompt)].map(str::trim_start);
        let fits = |(start, _): &&(&str, &str)| texts.iter().any(|text| text.starts_with(start));
        self.senders.iter().find(fits).map_or(PERSON, |(_, sender)| sender)
    }
}

impl Classifier {
    /// Sets all that follows from a prompt's text. The note must already say which thread it is in.
    pub fn describe_prompt(&self, wording: &Wording, note: &mut Note, prompt: &str) {
        let sender =
            if note.place.is_on_main_thread() { wording.sender_of(prompt) } else { PARENT_AGENT };
        self.describe_typed(note, (wording.typed)(prompt));
        let details = &mut note.details;
        details.set(Field::Trigger, sender);
        details.set(Field::InputBytes, prompt.len());
        risks::describe_prompt(details, prompt);
        self.privacy.add_text(details, "prompt", prompt);
    }

    /// Sets what follows from a prompt as it was typed, before the agent expanded it.
    pub fn describe_typed(&self, note: &mut Note, typed: &str) {
        self.quote(note, TextKind::Prompt, typed);
        let details = &mut note.details;
        self.privacy.set_line(details, Field::Summary, typed);
        details.set_some(Field::SlashCommand, is_slash_command(typed).then_some(true));
    }

    /// A title is content, so there is no record of it at the metadata level. `author` is
    /// [`PERSON`] or [`AGENT`].
    pub fn title(&self, place: &Place, title: &str, author: &str) -> Option<Evidence> {
        let key = self.fingerprint(author, &title.into());
        let mut note = Note::once(place, event_type::SESSION_TITLED, &key);
        note.details.set(Field::Trigger, author);
        self.privacy.set_line(&mut note.details, Field::Summary, title);
        // A file can open with its title, before any row that has a time.
        let is_placed = place.time > 0 && place.session.is_some();
        (is_placed && note.details.has(Field::Summary)).then_some(Evidence::Derived(note))
    }
}
