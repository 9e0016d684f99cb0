//! Defines one text of a session, whether it comes from its history or from the store.

use crate::agents;
use crate::model::event::{Evidence, Note, Place, Quote, TextKind};
use crate::model::record::{EventId, Field, Record, ToolType, event_type};

/// The titles of the parts of a `detail`.
const PARTS: [(&str, TextKind); 5] = [
    ("[prompt]\n", TextKind::Prompt),
    ("[reply]\n", TextKind::Reply),
    ("[input]\n", TextKind::Input),
    ("[output]\n", TextKind::Output),
    ("[error]\n", TextKind::Error),
];

/// What a passage is a text of. The several texts of a call have the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Call(String),
    Record(EventId),
    Unknown,
}

impl Origin {
    pub fn of(record: &Record) -> Origin {
        Origin::by_ids(record.text(Field::ToolUseId), record.event_id())
    }

    fn by_ids(call: Option<&str>, event: Option<EventId>) -> Origin {
        let of_record = event.map_or(Origin::Unknown, Origin::Record);
        call.map_or(of_record, |id| Origin::Call(id.to_owned()))
    }
}

pub struct Passage {
    pub kind: TextKind,
    /// It is not redacted yet.
    pub text: String,
    pub origin: Origin,
    pub place: Place,
}

impl Passage {
    pub fn all_in(evidence: Evidence) -> Vec<Passage> {
        let note: Note = match evidence {
            Evidence::Event(event) => event.into(),
            Evidence::Derived(note) => note,
            Evidence::CallEnded(ending) | Evidence::CommandEnded(ending) => ending.call.into(),
            Evidence::Request(report) => Note::clone(&report.request),
            _ => return Vec::new(),
        };
        let Note { quotes, place, details, event_id, .. } = note;
        let origin = Origin::by_ids(details.text(Field::ToolUseId), event_id);
        let passage = |Quote { kind, text }| Passage {
            kind,
            text,
            origin: origin.clone(),
            place: place.clone(),
        };
        quotes.into_iter().map(passage).collect()
    }

    /// A record's texts. Of two of one kind, the fuller comes first.
    pub fn all_stored_in(record: &Record) -> Vec<Passage> {
        let lines = [
            kind_of_summary(record).zip(record.text(Field::Summary)),
            Some(TextKind::Path).zip(record.text(Field::Files)),
            Some(TextKind::Error).zip(record.text(Field::Error)),
        ];
        let texts =
            parts_of(record.str(Field::Detail)).into_iter().chain(lines.into_iter().flatten());
        let place = Place::from(record.clone());
        let passage = |(kind, text): (TextKind, &str)| Passage {
            kind,
            text: text.to_owned(),
            origin: Origin::of(record),
            place: place.clone(),
        };
        texts.map(passage).collect()
    }
}

fn kind_of_summary(record: &Record) -> Option<TextKind> {
    let names_path = || {
        let tools = agents::named(record.str(Field::AgentTool)).map(|agent| &agent.tools);
        let name = record.str(Field::ToolName);
        tools.is_some_and(|it| it.editing.contains(&name) || it.reading.contains(&name))
    };
    Some(match (record.event_type(), record.tool_type()) {
        (event_type::SESSION_TITLED, _) => TextKind::Title,
        (event_type::PROMPT, _) => TextKind::Prompt,
        (event_type::STOP | event_type::SUBAGENT_STOP | event_type::REPLY, _) => TextKind::Reply,
        (_, Some(ToolType::Bash)) => TextKind::Command,
        (_, Some(_)) if names_path() => TextKind::Path,
        (_, Some(_)) => TextKind::Input,
        (_, None) => return None,
    })
}

/// Splits a `detail` at its titles.
fn parts_of(detail: &str) -> Vec<(TextKind, &str)> {
    let mut parts = Vec::new();
    let mut rest = detail;
    let titled = |text: &str| PARTS.into_iter().find(|(title, _)| text.starts_with(title));
    while let Some((title, kind)) = titled(rest) {
        let text = &rest[title.len()..];
        let mut breaks = text.match_indices("\n\n[").map(|(at, _)| at + "\n\n".len());
        let end = breaks.find(|at| titled(&text[*at..]).is_some()).unwrap_or(text.len());
        parts.push((kind, text[..end].trim_end()));
        rest = &text[end..];
    }
    parts
}
